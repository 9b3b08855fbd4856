"""Line charts as image files, raster or vector."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle, product
from math import ceil
from pathlib import Path
from typing import Any
from warnings import catch_warnings, filterwarnings

from numpy.typing import ArrayLike

from faintspot.io.atomic import write_atomically
from faintspot.report.names import make_printable

_MAX_COLUMNS = 3
_LINE_STYLES = ("-", "--", ":", "-.")
_PANEL_INCHES = (5.2, 4.2)
_LEGEND_INCHES = 2
_DPI = 110
_STYLE = {
    # A dollar sign in a user's name starts no formula.
    "text.parse_math": False,
    # Publishers refuse Type 3 fonts.
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "faintspot",
}


@dataclass(frozen=True)
class Panel:
    """One chart of fractions, with a line for each name."""

    title: str
    x_label: str
    y_label: str
    lines: Mapping[str, tuple[ArrayLike, ArrayLike]]
    log_x: bool = False
    """Logarithmic above `linear_below`, so that the axis includes zero."""
    linear_below: float = 1.0
    ticks: Sequence[float] = ()
    """The x ticks, if not the default ones."""
    markers: Mapping[str, tuple[float, float]] | None = None
    """A point to mark, for some of the lines."""
    max_x: float | None = None


@contextmanager
def create_figure(width: float, height: float, **options: Any) -> Generator[Any]:
    """Yield a Matplotlib figure of a size in inches. Draw and save it within the block."""
    # Unlike pyplot, `Figure` needs no display. Importing it takes half a second.
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(_STYLE), catch_warnings():  # type: ignore[arg-type]
        filterwarnings("ignore", "Glyph .* missing from font")
        yield Figure(figsize=(width, height), **options)


def draw_curves(
    path: Path, panels: Sequence[Panel], further_paths: Sequence[Path] = (), columns: int = 0
) -> None:
    """Write the panels as one image, in the format of each path's suffix."""
    from matplotlib import colormaps

    names = dict.fromkeys(name for panel in panels for name in panel.lines)
    colours = [colormaps["tab10"](index) for index in range(10)]
    styles = dict(zip(names, cycle(product(_LINE_STYLES, colours))))
    columns = columns or min(len(panels), _MAX_COLUMNS)
    rows = ceil(len(panels) / columns)
    size = _PANEL_INCHES[0] * columns + _LEGEND_INCHES, _PANEL_INCHES[1] * rows
    with create_figure(*size, layout="constrained") as figure:
        handles: dict[str, Any] = {}
        for number, panel in enumerate(panels, 1):
            handles |= _draw_panel(figure.add_subplot(rows, columns, number), panel, styles)
        labels = [make_printable(name) for name in handles]
        figure.legend(handles.values(), labels, loc="outside right upper", frameon=False)
        for output in (path, *further_paths):
            with write_atomically(output) as temporary:
                figure.savefig(temporary, format=output.suffix[1:], dpi=_DPI)
            figure.set_layout_engine(None)  # The other formats reuse the computed layout.


def _draw_panel(axes: Any, panel: Panel, styles: Mapping[str, tuple[str, Any]]) -> dict[str, Any]:
    handles = {}
    for name, (x, y) in panel.lines.items():
        line_style, colour = styles[name]
        (handles[name],) = axes.plot(x, y, linestyle=line_style, color=colour)
        if panel.markers and name in panel.markers:
            axes.plot(*panel.markers[name], "o", color=colour, clip_on=False, zorder=3)
    if panel.log_x:
        axes.set_xscale("symlog", linthresh=panel.linear_below, linscale=0.8)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set_xlim(min(panel.ticks, default=0), panel.max_x)
    if panel.ticks:
        axes.set_xticks(panel.ticks)
    axes.set_title(make_printable(panel.title), y=1)
    axes.set(xlabel=panel.x_label, ylabel=panel.y_label, ylim=(0, 1.02))
    axes.grid(alpha=0.3)
    return handles
