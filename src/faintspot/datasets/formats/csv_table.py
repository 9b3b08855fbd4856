"""CSV tables of boxes or points."""

import math
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Literal

from faintspot.core.detections import NO_TRACK
from faintspot.core.errors import FileError
from faintspot.datasets.annotations import AnnotationSet, LabelTable
from faintspot.datasets.formats.csv_rows import CsvRow, find_geometry_columns, read_csv_rows
from faintspot.datasets.formats.fields import parse_image_shape
from faintspot.datasets.geometry import Annotation
from faintspot.io.delimited import is_number

_FIRST_NAMED_TRACK_ID = 10**9
"""Tracks with names are numbered from here, clear of the numeric IDs in the same file."""
_MAX_FRACTION = 1.5
_MIN_IMAGE_SIZE = 8
_FALSE_FLAGS = ("", "0", "0.0", "false", "no")

type _Shapes = dict[str, tuple[int, int]]


def read_csv_table(path: Path) -> LabelTable:
    """Read a CSV file of boxes or points, in pixels."""
    columns, row_iterator = read_csv_rows(path)
    if not columns:
        raise FileError(path, "has no header with x,y or x,y,w,h or xmin,ymin,xmax,ymax")
    rows = list(row_iterator)
    geometry, shapes = find_geometry_columns(columns), _find_image_shapes(rows, columns)
    if not shapes or "width" not in geometry:
        return _build_table(path, rows, columns, "box" if len(geometry) == 4 else "point", shapes)
    points = _build_table(path, [_drop_size(row) for row in rows], columns, "point", shapes)
    # Boxes give their size after their position, and never without one.
    has_size_only = any(row.get_text("width") and not row.get_text(geometry[0]) for row in rows)
    if has_size_only or columns["width"] < columns[geometry[0]]:
        return points
    boxes = _build_table(path, rows, columns, "box", {})
    for source, annotations in boxes.by_source.items():
        annotations.as_points = points.by_source[source]
    return boxes


def _build_table(
    path: Path,
    rows: list[CsvRow],
    columns: dict[str, int],
    kind: Literal["box", "point"],
    shapes: _Shapes,
) -> LabelTable:
    track_column = "track" if "track" in columns or not _has_repeated_ids(rows) else "id"
    by_source = {} if "source" in columns else {"": AnnotationSet(path, kind, {}, shapes.get(""))}
    named_tracks: dict[str, int] = {}
    for row in rows:
        if (source := row.get_text("source")) not in by_source:
            if not source:
                raise row.create_error("it names no file")
            by_source[source] = AnnotationSet(path, kind, {}, shapes.get(source))
        if (box := row.parse_box()) is not None:
            annotation = Annotation(
                box,
                row.get_text("class"),
                _parse_track_id(row, track_column, named_tracks),
                row.parse_float("snr", math.nan),
                is_ignored=row.get_text("ignore").lower() not in _FALSE_FLAGS,
                origin=row.format_origin(),
            )
            by_source[source].add(annotation, row.parse_frame_index())
    table = LabelTable(path, by_source, has_frame_indices="frame" in columns)
    _check_pixel_units(table)
    return table


def _find_image_shapes(rows: list[CsvRow], columns: dict[str, int]) -> _Shapes:
    """Return each source's width and height if those columns can be the image's size.

    They must be constant for each source, and must contain all of its coordinates.
    """
    geometry = find_geometry_columns(columns)
    if not {"width", "height"} <= columns.keys() or geometry[:3] == ("left", "top", "width"):
        return {}
    shapes: dict[str, set[tuple[int, int] | None]] = defaultdict(set)
    for row in rows:
        if not any(map(row.get_text, ("width", "height"))):
            continue
        shape = parse_image_shape(row.parse_float("height", 0), row.parse_float("width", 0))
        if shape is None or min(shape) < _MIN_IMAGE_SIZE:
            return {}
        x, y = (row.parse_float(column, 0) for column in geometry[:2])
        is_box_size = "right" in geometry and abs(row.parse_float("right", 0) - x - shape[1]) <= 1
        shapes[source := row.get_text("source")].add(shape)
        if is_box_size or x > shape[1] or y > shape[0] or len(shapes[source]) > 1:
            return {}
    return {source: shape for source, (shape,) in shapes.items() if shape}


def _drop_size(row: CsvRow) -> CsvRow:
    cells = {name: cell for name, cell in row.cells.items() if name not in ("width", "height")}
    return replace(row, cells=cells)


def _check_pixel_units(table: LabelTable) -> None:
    edges = [edge for s in table.by_source.values() for a in s.get_all() for edge in a.box]
    if edges and max(edges) <= _MAX_FRACTION and any(edge % 0.5 for edge in edges):
        raise FileError(table.path, "has coordinates between 0 and 1: give them in pixels")


def _has_repeated_ids(rows: list[CsvRow]) -> bool:
    """Return whether the `id` column holds track IDs, as opposed to row numbers."""
    ids = [row.get_text("id") for row in rows if "frame" in row.cells and row.get_text("id")]
    return len(set(ids)) < len(ids)


def _parse_track_id(row: CsvRow, column: str, named_tracks: dict[str, int]) -> int:
    name = row.get_text(column)
    if not name or is_number(name):
        return row.parse_integer(column, NO_TRACK)
    return named_tracks.setdefault(name, _FIRST_NAMED_TRACK_ID + len(named_tracks))
