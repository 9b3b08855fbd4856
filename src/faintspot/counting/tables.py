"""The table of crossings, and the table of counts that sums it by period and class."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faintspot.core.errors import UsageError
from faintspot.counting.boundaries import Boundary
from faintspot.counting.crossings import find_crossings
from faintspot.counting.paths import NO_MATCH, PathTable
from faintspot.counting.run_table import Indices
from faintspot.counting.timelines import Ticks, TimeAxis

type Record = dict[str, Any]

MAX_COUNT_ROWS = 1_000_000
CROSSING_COLUMNS = (
    *("name", "direction", "source", "frame", "time", "clock"),
    *("x", "y", "track", "class"),
)
DIRECTIONS = {"in": 1, "out": -1}


@dataclass(frozen=True, eq=False)
class CrossingTable:
    """All crossings, in the order of time. `sample` is an index into `paths`."""

    axis: TimeAxis
    paths: PathTable
    boundaries: Sequence[Boundary]
    boundary_index: Indices
    sample: Indices
    direction: NDArray[np.int64]
    time: NDArray[np.float64]
    timeline: Indices
    tick: Ticks

    @cached_property
    def class_index(self) -> Indices:
        return self.paths.class_index[self.sample]


def find_all_crossings(
    axis: TimeAxis, paths: PathTable, boundaries: Sequence[Boundary], dead_band: float
) -> CrossingTable:
    results = [
        find_crossings(paths.x, paths.y, paths.is_start, boundary, dead_band)
        for boundary in boundaries
    ]
    sample, direction = map(np.concatenate, zip(*results, strict=True))
    boundary_index = np.repeat(np.arange(len(results)), [len(samples) for samples, _ in results])
    row, run_frame = paths.row[sample], paths.run_frame[sample]
    time = axis.run.interpolate_times(run_frame)
    time[row != NO_MATCH] = axis.run.columns["time"][row[row != NO_MATCH]]
    timeline, tick = axis.locate(run_frame, time)
    order = np.lexsort((tick, timeline))
    columns: tuple[Any, ...] = (boundary_index, sample, direction, time, timeline, tick)
    return CrossingTable(axis, paths, boundaries, *(column[order] for column in columns))


def list_crossings(crossings: CrossingTable) -> Iterator[Record]:
    """Yield one record with `CROSSING_COLUMNS` for each crossing."""
    run, paths, sample = crossings.axis.run, crossings.paths, crossings.sample
    inputs = run.find_inputs(paths.run_frame[sample])
    columns = (
        crossings.boundary_index,
        crossings.direction,
        inputs,
        paths.run_frame[sample] - run.input_starts[inputs],
        crossings.time,
        paths.x[sample],
        paths.y[sample],
        np.append(run.columns["track"], NO_MATCH)[paths.row[sample]],
        crossings.class_index,
    )
    for values in zip(*(column.tolist() for column in columns), strict=True):
        boundary_index, direction, input_index, frame, time, x, y, track, class_index = values
        time = None if np.isnan(time) else round(time, 3)
        clock = run.sequences[run.input_sequence[input_index]].clock
        yield {
            "name": crossings.boundaries[boundary_index].name,
            "direction": "in" if direction > 0 else "out",
            "source": run.inputs[input_index].source,
            "frame": frame,
            "time": time,
            "clock": None if clock is None or time is None else clock + timedelta(seconds=time),
            "x": x,
            "y": y,
            "track": None if track == NO_MATCH else track,
            "class": paths.classes[class_index],
        }


def tabulate_counts(
    crossings: CrossingTable, period_ticks: int | None, by_class: bool = False
) -> list[Record]:
    """Return one record for each boundary and period, and with `by_class` for each class too."""
    class_names = crossings.paths.classes
    class_indices = sorted(set(crossings.paths.class_index[crossings.paths.is_start].tolist()))
    classes = {class_names[index]: index for index in class_indices}
    groups = dict(sorted(classes.items())) or {"": 0}
    rows_per_period = len(crossings.boundaries) * (len(groups) if by_class else 1)
    max_period_count = MAX_COUNT_ROWS // rows_per_period
    periods, period_index = _assign_periods(crossings, period_ticks, max_period_count)

    def sum_selected(is_selected: NDArray[np.bool_]) -> list[Record]:
        return _sum_crossings(crossings, np.flatnonzero(is_selected), period_index, len(periods))

    rows = []
    for index, boundary in enumerate(crossings.boundaries):
        is_selected = crossings.boundary_index == index
        totals = sum_selected(is_selected)
        class_totals = {
            name: sum_selected(is_selected & (crossings.class_index == class_index))
            for name, class_index in groups.items()
            if name or by_class
        }
        for number, period in enumerate(periods):
            if by_class:
                for name, counts in class_totals.items():
                    rows.append({"name": boundary.name, "class": name} | counts[number] | period)
            else:
                class_columns = {
                    f"{direction}_{name}": counts[number][direction]
                    for name, counts in class_totals.items()
                    for direction in DIRECTIONS
                }
                rows.append({"name": boundary.name} | totals[number] | period | class_columns)
    return rows


def _assign_periods(
    crossings: CrossingTable, period_ticks: int | None, max_period_count: int
) -> tuple[list[Record], Indices]:
    """Return the columns that describe each period, and the period of each crossing."""
    timelines = crossings.axis.timelines
    period_index = np.zeros(len(crossings.tick), np.intp)
    all_edges: list[Sequence[int]] = [
        timeline.compute_period_edges(period_ticks) if period_ticks else timeline.extent
        for timeline in timelines
    ]
    if (period_count := sum(len(edges) - 1 for edges in all_edges)) > max_period_count:
        raise UsageError(
            f"every gives {period_count:,} periods, and the table may have {MAX_COUNT_ROWS:,} "
            "rows at most: choose a longer period"
        )
    periods: list[Record] = []
    bounds = np.searchsorted(crossings.timeline, np.arange(len(timelines) + 1))
    for timeline, edges, first, last in zip(timelines, all_edges, bounds, bounds[1:], strict=False):
        ticks = crossings.tick[first:last]
        period_index[first:last] = len(periods) + np.searchsorted(edges[1:-1], ticks, "right")
        recorded = timeline.measure_recorded(np.array(edges)).tolist()
        periods += [
            {
                "start": timeline.convert_tick(start),
                "end": timeline.convert_tick(end),
                "recorded": timeline.convert_duration(ticks),
                "coverage": round(ticks / (end - start), 6),
                "unit": timeline.unit,
                "source": timeline.name,
            }
            for start, end, ticks in zip(edges, edges[1:], recorded, strict=False)
        ]
    if period_ticks or len(periods) == 1:
        return periods, period_index
    # The whole run, over sequences that share no clock.
    total = round(sum(period["recorded"] for period in periods), 3)
    blank = {"start": None, "end": None, "coverage": None, "source": ""}
    return [periods[0] | blank | {"recorded": total}], np.zeros_like(period_index)


def _sum_crossings(
    crossings: CrossingTable, selected: Indices, period_index: Indices, period_count: int
) -> list[Record]:
    def convert_time(index: int) -> Any:
        timeline = crossings.axis.timelines[crossings.timeline[index]]
        return timeline.convert_tick(int(crossings.tick[index]))

    bounds = np.searchsorted(period_index[selected], np.arange(period_count + 1))
    nets = np.diff(np.append(0, crossings.direction[selected].cumsum())[bounds]).tolist()
    return [
        {
            "in": (stop - start + net) // 2,
            "out": (stop - start - net) // 2,
            "net": net,
            "first": convert_time(selected[start]) if stop > start else None,
            "last": convert_time(selected[stop - 1]) if stop > start else None,
        }
        for start, stop, net in zip(bounds.tolist(), bounds[1:].tolist(), nets, strict=False)
    ]
