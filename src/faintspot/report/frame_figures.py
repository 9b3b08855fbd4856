"""Figures of frames by method: detections with their errors marked, and 3-D response plots."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faintspot.api.frame_selection import FrameComparison
from faintspot.api.scored_methods import AnalysedFrame
from faintspot.core.frame import Pixels
from faintspot.metrics.matching import MISSED, match
from faintspot.metrics.scorer import get_response_map
from faintspot.ops.drawing import stretch_contrast
from faintspot.report.curves import create_figure
from faintspot.report.names import make_printable

# The Okabe-Ito colours and the shapes are distinguishable with any colour vision.
_MARKERS = {"hit": ("o", "#009e73"), "miss": ("s", "#56b4e9"), "false alarm": ("D", "#e69f00")}
_CELL_INCHES = 2.0
_MARGIN_INCHES = 0.4
_MAX_IMAGE_SIZE = 400
"""In pixels. Larger frames are max-pooled, which keeps every target visible."""
_MAX_SURFACE_SIZE = 56
_DPI = 200
_FONT_SIZE = 9


def draw_frame_grid(
    path: Path, comparisons: Sequence[FrameComparison], labels: Mapping[str, str]
) -> None:
    """Write one row per frame: the image, its ground truth, and each method's detections."""
    titles = ["input", "ground truth", *labels.values()]
    with create_figure(*_compute_size(comparisons, titles)) as figure:
        for comparison, cells in _add_cells(figure, comparisons, titles):
            first = next(iter(comparison.by_method.values()))
            _show_image(cells[0], stretch_contrast(first.frame.pixels))
            _show_image(cells[1], first.truth.targets.mask() * np.uint8(255))
            for axes, method in zip(cells[2:], labels, strict=True):
                if method in comparison.by_method:
                    _show_detections(axes, comparison.by_method[method], comparison.rule)
        handles = [_plot_markers(cells[0], [], [], outcome) for outcome in _MARKERS]
        figure.legend(handles, _MARKERS, loc="lower center", ncols=len(handles), frameon=False)
        figure.savefig(path, dpi=_DPI)


def draw_response_surfaces(
    path: Path, comparisons: Sequence[FrameComparison], labels: Mapping[str, str]
) -> None:
    """Write one row per frame: the image and each method's response, each scaled to 0 to 1."""
    titles = ["input", *labels.values()]
    with create_figure(*_compute_size(comparisons, titles)) as figure:
        for comparison, cells in _add_cells(figure, comparisons, titles, projection="3d"):
            first = next(iter(comparison.by_method.values()))
            _plot_surface(cells[0], first.frame.pixels)
            for axes, method in zip(cells[1:], labels, strict=True):
                if item := comparison.by_method.get(method):
                    response = get_response_map(item.evidence)
                    if response is None:
                        response = item.detections.paint(item.detections.score)
                    _plot_surface(axes, response)
        figure.savefig(path, dpi=_DPI)


def _compute_size(rows: Sequence[Any], columns: Sequence[Any]) -> tuple[float, float]:
    width, height = _CELL_INCHES * len(columns), _CELL_INCHES * len(rows)
    return width + _MARGIN_INCHES, height + 2 * _MARGIN_INCHES


def _add_cells(
    figure: Any, comparisons: Sequence[FrameComparison], titles: Sequence[str], **options: Any
) -> Iterator[tuple[FrameComparison, list[Any]]]:
    """Yield each frame with its row of axes. A fixed layout is much faster than a computed one."""
    width, height = figure.get_size_inches()
    cell_width, cell_height = _CELL_INCHES / width, _CELL_INCHES / height
    lefts = _MARGIN_INCHES / width + cell_width * np.arange(len(titles))
    top = 1 - _MARGIN_INCHES / height
    style = {"ha": "center", "va": "center", "fontsize": _FONT_SIZE}
    for left, title in zip(lefts, titles, strict=True):
        figure.text(left + cell_width / 2, (1 + top) / 2, make_printable(title), **style)
    for row, comparison in enumerate(comparisons, 1):
        bottom = top - row * cell_height
        label = "\n".join(map(make_printable, [comparison.dataset, comparison.name]))
        figure.text(lefts[0] / 2, bottom + cell_height / 2, label, rotation=90, **style)
        size = 0.97 * cell_width, 0.97 * cell_height
        cells = [figure.add_axes((left, bottom, *size), **options) for left in lefts]
        for axes in cells:
            axes.set_axis_off()
        yield comparison, cells


def _pool_maximum(values: NDArray[Any], max_size: int) -> NDArray[Any]:
    step = -(-max(values.shape) // max_size)
    for axis in (0, 1):
        values = np.fmax.reduceat(values, np.arange(0, values.shape[axis], step), axis)
    return values


def _show_image(axes: Any, image: NDArray[np.uint8]) -> None:
    extent = -0.5, image.shape[1] - 0.5, image.shape[0] - 0.5, -0.5
    axes.imshow(_pool_maximum(image, _MAX_IMAGE_SIZE), "gray", vmin=0, vmax=255, extent=extent)
    axes.autoscale(False)


def _show_detections(axes: Any, item: AnalysedFrame, rule: str | None) -> None:
    targets, detections = item.truth.targets, item.detections
    matched = match(detections, item.truth, rule)
    _show_image(axes, detections.mask() * np.uint8(255))
    is_hit = matched.hit_by != MISSED
    groups = targets[is_hit], targets[~is_hit], detections[matched.false]
    for outcome, rows in zip(_MARKERS, groups, strict=True):
        _plot_markers(axes, rows.x, rows.y, outcome)


def _plot_markers(axes: Any, x: Any, y: Any, outcome: str) -> Any:
    marker, colour = _MARKERS[outcome]
    style = {"markersize": 11, "fillstyle": "none", "mew": 1, "clip_on": False}
    return axes.plot(x, y, marker, color=colour, **style)[0]


def _plot_surface(axes: Any, values: Pixels) -> None:
    height, width = values.shape
    z = _pool_maximum(np.where(np.isfinite(values), values, np.nan), _MAX_SURFACE_SIZE)
    z = np.nan_to_num((z - np.nanmin(z)) / (np.nanmax(z) - np.nanmin(z) or 1))
    x, y = np.meshgrid(np.linspace(0, width, z.shape[1]), np.linspace(0, height, z.shape[0]))
    axes.plot_surface(x, y, z, cmap="viridis", rstride=1, cstride=1, antialiased=False)
    axes.set_axis_on()
    axes.set(xticks=[0, width // 2], yticks=[height // 2, height], zticks=[0, 1])
    axes.set(zlim=(0, 1), ylim=(height, 0))
    axes.set_box_aspect(None, zoom=0.92)
    axes.tick_params(labelsize=6, pad=-3)
