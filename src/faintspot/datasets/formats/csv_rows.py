"""The rows of a CSV file of boxes or points, by canonical column name."""

import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from faintspot.core.errors import FileError
from faintspot.datasets.annotations import MAX_TRACK_ID
from faintspot.datasets.formats.fields import quote_value
from faintspot.datasets.geometry import Box
from faintspot.io.csv_text import unescape_cell
from faintspot.io.delimited import parse_number, parse_rows, read_head, read_text

REVIEW_COLUMNS = {"verdict", "complete"}
_SYNONYMS = {
    "source": "source filename file filepath imagename imagepath image img path video clip",
    "frame": "frame frameid frameindex frameno framenumber",
    "class": "class classname label category type",
    "track": "track trackid objectid targetid",
    "x": "x col column",
    "y": "y row",
    "cx": "cx xc xcenter xcentre centerx centrex",
    "cy": "cy yc ycenter ycentre centery centrey",
    "left": "left xmin x1 bbleft bboxx",
    "top": "top ymin y1 bbtop bboxy",
    "right": "right xmax x2",
    "bottom": "bottom ymax y2",
    "width": "bbwidth bboxwidth w width",
    "height": "bbheight bboxheight h height",
    "ignore": "ignore iscrowd difficult",
    **{name: name for name in ("id", "snr", "verdict", "complete", "annotation", "boundary")},
}
# The first complete set is used, so that beside corners a width is not the box's.
_GEOMETRIES = (
    ("left", "top", "right", "bottom"),
    ("left", "top", "width", "height"),
    ("cx", "cy", "width", "height"),
    ("x", "y", "width", "height"),
    ("x", "y"),
    ("cx", "cy"),
)
_MAX_TITLE_LINES = 50


@dataclass(frozen=True)
class CsvRow:
    """One line of a CSV file. `cells` is keyed by canonical column name."""

    path: Path
    line_number: int
    cells: dict[str, str]

    def get_text(self, column: str) -> str:
        return unescape_cell(self.cells.get(column, ""))

    def parse_float(self, column: str, default: float | None = None) -> float:
        """Parse a finite number. With a `default` for a blank cell, NaN is accepted too."""
        cell = self.cells.get(column, "")
        if not cell and default is not None:
            return default
        try:
            value = parse_number(cell if cell[:1] != "'" else self.get_text(column))
            if "_" not in cell and (default is not None or math.isfinite(value)):
                return value
        except ValueError:
            pass
        raise self.create_error(f"{column} is {quote_value(cell)!r}, which is not a number")

    def parse_integer(self, column: str, default: int | None = None) -> int:
        """Parse a frame index or a track ID. A track ID of -1 means no track."""
        value, minimum = self.parse_float(column, default), 0 if column == "frame" else -1
        if not (minimum <= value <= MAX_TRACK_ID and value == int(value)):
            cell = quote_value(self.get_text(column))
            raise self.create_error(
                f"{column} must be an integer from 0 to {MAX_TRACK_ID}, got {cell}"
            )
        return int(value)

    def parse_frame_index(self) -> int:
        return self.parse_integer("frame") if "frame" in self.cells else 0

    def parse_box(self) -> Box | None:
        """Return None for blank coordinates or a box of zeros: a frame without a target."""
        columns = find_geometry_columns(self.cells)
        if not any(map(self.cells.get, columns)):
            return None
        x, y, *extent = map(self.parse_float, columns)
        if not extent:
            return x + 0.5, y + 0.5, x + 0.5, y + 0.5
        if not (x or y or any(extent)):
            return None
        width, height = (extent[0] - x, extent[1] - y) if "right" in columns else extent
        if width < 0 or height < 0:
            raise FileError(self.path, f"{self.format_origin()} has a negative size")
        if "cx" in columns:
            x, y = x + 0.5 - width / 2, y + 0.5 - height / 2
        return x, y, x + width, y + height

    def format_origin(self) -> str:
        """Return the line number, with the frame and the coordinates as they are written."""
        frame = f"frame {self.cells['frame']} at " if "frame" in self.cells else ""
        values = ", ".join([self.cells[column] for column in find_geometry_columns(self.cells)])
        return f"line {self.line_number} ({quote_value(frame + values)})"

    def create_error(self, cause: str) -> FileError:
        return FileError(self.path, f"line {self.line_number}: {cause}")


def find_geometry_columns(columns: Collection[str]) -> tuple[str, ...]:
    """Return the columns that define a box or point, or an empty tuple."""
    return _find_geometry(tuple(columns))


@lru_cache(maxsize=64)
def _find_geometry(columns: tuple[str, ...]) -> tuple[str, ...]:
    return next((names for names in _GEOMETRIES if set(names) <= set(columns)), ())


def read_csv_rows(path: Path) -> tuple[dict[str, int], Iterator[CsvRow]]:
    """Return the column indices and a lazy iterator over the rows below the header.

    The header is the first line that names coordinates. Without one, both results are empty.
    """
    for header_index, line in enumerate(read_head(path).split("\n")[:_MAX_TITLE_LINES]):
        for delimiter in ",;\t|":
            _, header = next(parse_rows([line], delimiter), (0, []))
            if find_geometry_columns(columns := _index_columns(header)):
                return columns, _iterate_rows(path, header_index, delimiter, columns)
    return {}, iter(())


def _index_columns(header: list[str]) -> dict[str, int]:
    """Return the index of each known column, ignoring case, spacing and units."""
    names = [re.sub(r"[(\[].*|[^a-z0-9]", "", name.lower()) for name in header]
    return {
        column: names.index(synonym)
        for column, synonyms in _SYNONYMS.items()
        if (synonym := next((word for word in synonyms.split() if word in names), None))
    }


def _iterate_rows(
    path: Path, header_index: int, delimiter: str, columns: dict[str, int]
) -> Iterator[CsvRow]:
    rows = parse_rows(read_text(path).split("\n")[header_index:], delimiter)
    _, header = next(rows)
    min_cell_count = max(columns[column] for column in find_geometry_columns(columns)) + 1
    for line_number, cells in rows:
        if cells == header or (cells[0].startswith("#") and len(cells) < min_cell_count):
            continue
        named = {name: cells[i] if i < len(cells) else "" for name, i in columns.items()}
        row = CsvRow(path, header_index + line_number, named)
        if any(cells[len(header) :]) or 1 < len(cells) < min_cell_count:
            raise row.create_error(f"it has {len(cells)} values, and the header has {len(header)}")
        yield row
