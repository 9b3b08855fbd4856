"""The axes on which crossings are counted, and their division into periods.

Positions on an axis are integer *ticks*: milliseconds, or frames for a run with no times.
"""

import math
import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from faintspot.core.errors import UsageError
from faintspot.counting.run_table import Indices, RunSequence, RunTable

type Ticks = NDArray[np.int64]
type Unit = Literal["s", "frame"]

TICKS_PER_SECOND = 1000
ROUND_PERIODS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 86_400)
"""Seconds."""
_TICKS_PER_DAY = 86_400 * TICKS_PER_SECOND
_MILLISECOND = timedelta(milliseconds=1)
ROUNDING_TICKS = 2
"""Timestamps are rounded, so up to this much is neither a gap nor the start of a period."""
_MAX_PERIOD_TICKS = 2**53
_SECONDS_PER_UNIT = {
    name: seconds
    for names, seconds in {
        "ms": 0.001,
        "s sec secs second seconds": 1,
        "m min mins minute minutes": 60,
        "h hr hrs hour hours": 3600,
        "d day days": 86_400,
    }.items()
    for name in names.split()
}
_DURATION_TERM = r"(\d+\.?\d*|\.\d+)\s*([a-z]+)\s*"


class Period(NamedTuple):
    ticks: int
    unit: Unit


@dataclass(frozen=True, eq=False)
class CountingTimeline:
    """The sequences that share a clock, or one sequence that has none."""

    name: str
    """The first source, or "" if the timeline has a clock."""
    unit: Unit
    clock: datetime | None
    """The clock time of tick 0."""
    spans: Ticks
    """The start and end of each recorded interval, disjoint and in ascending order."""

    @property
    def extent(self) -> tuple[int, int]:
        return int(self.spans[0, 0]), int(self.spans[-1, 1])

    def compute_period_edges(self, period_ticks: int) -> range:
        """Periods that divide a day are aligned to midnight, and others to tick 0."""
        phase = 0
        if self.clock and _TICKS_PER_DAY % period_ticks == 0:
            midnight = self.clock.replace(hour=0, minute=0, second=0, microsecond=0)
            phase = (self.clock - midnight) // _MILLISECOND
        start, end = self.extent
        if self.unit == "s":
            end = max(end - ROUNDING_TICKS, start + 1)
        return range(start - (start + phase) % period_ticks, end + period_ticks, period_ticks)

    def measure_recorded(self, edges: Ticks) -> Ticks:
        """Return the recorded ticks between each pair of consecutive `edges`."""
        lengths = self.spans[:, 1] - self.spans[:, 0]
        totals = np.column_stack([lengths.cumsum() - lengths, lengths.cumsum()])
        return np.diff(np.interp(edges, self.spans.ravel(), totals.ravel()).round().astype(int))

    def convert_duration(self, ticks: int) -> float | int:
        return ticks / TICKS_PER_SECOND if self.unit == "s" else ticks

    def convert_tick(self, tick: int) -> datetime | float | int:
        """Return the clock time, or else the seconds or the frame number, of `tick`."""
        return self.clock + tick * _MILLISECOND if self.clock else self.convert_duration(tick)


@dataclass(frozen=True, eq=False)
class TimeAxis:
    """The timelines of a run, and where each sequence lies on them."""

    run: RunTable
    unit: Unit
    timelines: list[CountingTimeline]
    sequence_timeline: Indices
    sequence_offset: Ticks

    def locate(
        self, run_frame: NDArray[np.int64], time: NDArray[np.float64]
    ) -> tuple[Indices, Ticks]:
        """Return the timeline and tick of frames, given their seconds in their sequences."""
        sequence = self.run.input_sequence[self.run.find_inputs(run_frame)]
        ticks = run_frame if self.unit == "frame" else convert_to_ticks(time)
        return self.sequence_timeline[sequence], ticks + self.sequence_offset[sequence]


def convert_to_ticks(seconds: NDArray[np.float64]) -> Ticks:
    return np.floor(seconds * TICKS_PER_SECOND + 0.5).astype(np.int64)


def parse_period(every: str | int | timedelta, run: RunTable) -> Period:
    """Parse a duration such as "15m" or "1h30m", or a number of frames such as "500f"."""
    text = f"{every.total_seconds():f}s" if isinstance(every, timedelta) else str(every)
    text = text.strip().lower()
    untimed = run.find_untimed_sequence()
    terms = re.findall(_DURATION_TERM, text) if re.fullmatch(f"({_DURATION_TERM})+", text) else []
    if match := re.fullmatch(r"(\d+)\s*(f|frames?)" + ("?" if untimed else ""), text):
        ticks, unit = float(match[1]), "frame"
    elif terms and all(name in _SECONDS_PER_UNIT for _, name in terms):
        seconds = sum(float(value) * _SECONDS_PER_UNIT[name] for value, name in terms)
        ticks, unit = seconds * TICKS_PER_SECOND, "s"
    else:
        ticks = 0
    if not 1 <= ticks < _MAX_PERIOD_TICKS:
        raise UsageError(
            "every must be a positive duration with its unit, such as 30s, 15m or 1h, "
            f"or a number of frames, such as 500f; got {every!r}"
        )
    if unit == "s" and untimed:
        raise UsageError(
            f"the run has no times for {untimed.name}, so every must be a number of frames, "
            f"such as 500f, got {every!r}; for times, track it again, with its fps if it has no "
            "timestamps"
        )
    return Period(round(ticks), "s" if unit == "s" else "frame")


def choose_period(timeline: CountingTimeline, max_count: int) -> int:
    """Return the shortest round period, in ticks, of which `timeline` spans at most `max_count`."""
    min_ticks = (timeline.extent[1] - timeline.extent[0]) / max_count
    magnitude = 10 ** max(0, math.floor(math.log10(min_ticks)))
    candidates = [factor * magnitude for factor in (1, 2, 5, 10)]
    if timeline.unit == "s":
        candidates = [seconds * TICKS_PER_SECOND for seconds in ROUND_PERIODS] + candidates
    return next(ticks for ticks in candidates if ticks >= min_ticks)


def build_time_axis(run: RunTable, unit: Unit | None = None) -> TimeAxis:
    """Place the sequences of `run` on timelines. `unit` defaults to "s" if all have times."""
    unit = unit or ("frame" if run.find_untimed_sequence() else "s")
    groups: dict[int | str, list[int]] = {}
    for index, sequence in enumerate(run.sequences):
        # Clocks with and without a time zone cannot be compared.
        clock_type = sequence.clock and ("aware" if sequence.clock.tzinfo else "naive")
        if sequence.frame_count:
            groups.setdefault(clock_type if clock_type and unit == "s" else index, []).append(index)
    timelines: list[CountingTimeline] = []
    timeline_indices, offsets = np.zeros((2, len(run.sequences)), np.int64)
    for indices in groups.values():
        timeline_indices[indices] = len(timelines)
        timeline, offsets[indices] = _build_timeline([run.sequences[k] for k in indices], unit)
        timelines.append(timeline)
    return TimeAxis(run, unit, timelines, timeline_indices, offsets)


def _build_timeline(sequences: list[RunSequence], unit: Unit) -> tuple[CountingTimeline, list[int]]:
    """Return the timeline of `sequences`, and the offset of each one's ticks."""
    first = sequences[0]
    if unit == "frame":
        spans = np.array([[0, first.frame_count]])
        return CountingTimeline(first.name, unit, None, spans), [-first.first_frame]
    clocks = [sequence.clock for sequence in sequences if sequence.clock]
    origin = min(clocks, default=None)
    if origin:
        origin -= timedelta(microseconds=origin.microsecond)
    offsets = [round((clock - origin) / _MILLISECOND) for clock in clocks] if origin else [0]
    spans = np.concatenate(
        [
            convert_to_ticks(sequence.spans[:, 2:]) + offset
            for sequence, offset in zip(sequences, offsets, strict=True)
        ]
    )
    return CountingTimeline(
        "" if origin else first.name, unit, origin, _merge_spans(spans)
    ), offsets


def _merge_spans(spans: Ticks) -> Ticks:
    spans = spans[np.argsort(spans[:, 0])]
    ends = np.maximum.accumulate(np.maximum(spans[:, 1], spans[:, 0] + 1))
    is_first = np.append(True, spans[1:, 0] > ends[:-1] + ROUNDING_TICKS)
    return np.column_stack([spans[is_first, 0], ends[np.roll(is_first, -1)]])
