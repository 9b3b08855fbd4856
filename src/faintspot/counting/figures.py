"""The chart of counts over time, and the image of the lines and zones over the paths."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from typing import Any

import cv2
import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, MultipleLocator
from numpy.typing import NDArray

from faintspot.core.errors import FileError
from faintspot.counting.boundaries import Boundary
from faintspot.counting.tables import DIRECTIONS, CrossingTable
from faintspot.counting.timelines import CountingTimeline, choose_period
from faintspot.io.frames import read_frames
from faintspot.ops.drawing import stretch_contrast

_COLORS = {"in": "#1f9d55", "out": "#d9480f"}
_UNRECORDED_COLOR = "#d0d4da"
_BOUNDARY_COLOR = "#ffd43b"
_PATH_RGB = (110, 200, 255)
_MAX_PANELS = 12
_MAX_BARS = 2000
_DEFAULT_BAR_COUNT = 60
_AXIS_TICK_COUNT = 8
_IMAGE_SIZE = 1200
_ARROW_LENGTH_FRACTION = 0.09
_DPI = 110


def draw_count_chart(crossings: CrossingTable, period_ticks: int | None) -> bytes:
    """Return a PNG with one panel of bars for each boundary and timeline: in up, out down."""
    panels = [
        (boundary_index, timeline_index)
        for timeline_index in range(len(crossings.axis.timelines))
        for boundary_index in range(len(crossings.boundaries))
    ]
    shown_panels = panels[:_MAX_PANELS]
    png = BytesIO()
    with _open_figure(png, 10, 0.6 + 2.6 * len(shown_panels)) as figure:
        for number, panel in enumerate(shown_panels, 1):
            axes = figure.add_subplot(len(shown_panels), 1, number)
            _draw_panel(axes, crossings, *panel, period_ticks)
        if len(panels) > _MAX_PANELS:
            figure.suptitle(f"The first {_MAX_PANELS} of {len(panels)} panels")
    return png.getvalue()


def _draw_panel(
    axes: Any, crossings: CrossingTable, boundary_index: int, index: int, period_ticks: int | None
) -> None:
    timeline = crossings.axis.timelines[index]
    if not period_ticks or len(timeline.compute_period_edges(period_ticks)) > _MAX_BARS:
        period_ticks = choose_period(timeline, _DEFAULT_BAR_COUNT)
    edges = np.array(timeline.compute_period_edges(period_ticks))
    is_selected = (crossings.boundary_index == boundary_index) & (crossings.timeline == index)
    for name, sign in DIRECTIONS.items():
        counts = np.histogram(crossings.tick[is_selected & (crossings.direction == sign)], edges)[0]
        label = f"{name}: {counts.sum():,}"
        axes.stairs(sign * counts, edges, fill=True, color=_COLORS[name], label=label, zorder=2)
    gaps = np.concatenate([edges[:1], timeline.spans.ravel(), edges[-1:]]).reshape(-1, 2)
    if bars := [(start, end - start) for start, end in gaps.tolist() if end > start]:
        style = {"color": _UNRECORDED_COLOR, "label": "not recorded"}
        axes.broken_barh(bars, (0, 1), transform=axes.get_xaxis_transform(), **style)
    title = " in ".join(filter(None, (crossings.boundaries[boundary_index].name, timeline.name)))
    period = f"{timeline.convert_duration(period_ticks):g} {timeline.unit}"
    axes.set(title=title, xlim=edges[[0, -1]], ylabel=f"Crossings per {period}")
    axes.set_ylim(min(axes.get_ylim()[0], -1), max(axes.get_ylim()[1], 1))
    axes.axhline(0, color="black", linewidth=0.6)
    axes.yaxis.set_major_locator(MaxNLocator("auto", integer=True))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda count, _: f"{abs(count):g}"))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    _label_time_axis(axes, timeline)


def _label_time_axis(axes: Any, timeline: CountingTimeline) -> None:
    def format_tick(tick: float, _: int) -> str:
        value: Any = timeline.convert_tick(round(tick))
        return f"{value:%H:%M:%S}" if timeline.clock else f"{value:.10g}"

    step = choose_period(timeline, _AXIS_TICK_COUNT)
    axes.xaxis.set_major_locator(MultipleLocator(step, timeline.compute_period_edges(step).start))
    axes.xaxis.set_major_formatter(FuncFormatter(format_tick))
    unit_name = "Seconds" if timeline.unit == "s" else "Frame"
    axes.set_xlabel(f"Clock, from {timeline.clock.isoformat()}" if timeline.clock else unit_name)


def draw_boundary_image(crossings: CrossingTable) -> bytes:
    """Return a PNG of the counted paths over the first frame, with an "in" arrow per boundary."""
    width, height = crossings.axis.run.frame_size
    png = BytesIO()
    with _open_figure(png, 10, float(np.clip(10 * height / width, 3, 12))) as figure:
        axes = figure.add_subplot()
        axes.imshow(_draw_paths(crossings), extent=(-0.5, width - 0.5, height - 0.5, -0.5))
        axes.autoscale(False)
        for index, boundary in enumerate(crossings.boundaries):
            directions = crossings.direction[crossings.boundary_index == index]
            totals = f"{np.sum(directions > 0):,} in, {np.sum(directions < 0):,} out"
            _draw_boundary(axes, boundary, f"{boundary.name}: {totals}", (width, height))
    return png.getvalue()


def _draw_paths(crossings: CrossingTable) -> NDArray[np.uint8]:
    run, paths = crossings.axis.run, crossings.paths
    width, height = run.frame_size
    background = np.zeros((height, width), np.uint8)
    with suppress(FileError):  # The footage may have been moved, or have been a stream.
        for source in run.list_readable_inputs()[:1]:
            pixels = next(read_frames(run.get_input_path(source), run.raw_layout)).pixels
            background[: pixels.shape[0], : pixels.shape[1]] = stretch_contrast(pixels) * 0.7
    scale = _IMAGE_SIZE / max(width, height)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    image: Any = cv2.cvtColor(cv2.resize(background, size), cv2.COLOR_GRAY2RGB)
    points = ((np.column_stack([paths.x, paths.y]) + 0.5) * scale).astype(np.int32)
    cv2.polylines(image, np.split(points, np.flatnonzero(paths.is_start))[1:], False, _PATH_RGB)
    return image


def _draw_boundary(axes: Any, boundary: Boundary, label: str, frame_size: tuple[int, int]) -> None:
    for start, end in boundary.edges:
        axes.plot(*zip(start, end, strict=True), color=_BOUNDARY_COLOR, linewidth=2.5)
    midpoint, normal = map(np.array, boundary.locate_arrow(*frame_size))
    offset = normal * _ARROW_LENGTH_FRACTION * max(frame_size) / 2
    text_style = {"ha": "center", "va": "center", "weight": "bold", "color": "white"}
    arrow_style = {"arrowstyle": "-|>", "color": "white", "linewidth": 2, "mutation_scale": 22}
    tail, head = midpoint - offset, midpoint + offset
    axes.annotate("", head, tail, arrowprops=arrow_style, annotation_clip=False)
    for name, sign in DIRECTIONS.items():
        box = {"color": _COLORS[name], "boxstyle": "round"}
        axes.text(*(midpoint + 1.5 * sign * offset), name, bbox=box, **text_style)
    label_y = midpoint[1] + (2.6 if abs(normal[1]) > 0.5 else 1.3) * np.hypot(*offset)
    axes.text(
        midpoint[0], label_y, label, bbox={"color": "black", "boxstyle": "round"}, **text_style
    )


@contextmanager
def _open_figure(png: BytesIO, width: float, height: float) -> Iterator[Figure]:
    """Yield a figure of `width` x `height` inches, and save it to `png`."""
    # Names are the user's text: a dollar sign starts no formula, and a glyph may be missing.
    with rc_context({"text.parse_math": False}), warnings.catch_warnings(action="ignore"):
        figure = Figure(figsize=(width, height), layout="constrained")
        yield figure
        figure.savefig(png, format="png", dpi=_DPI)
