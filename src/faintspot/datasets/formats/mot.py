"""MOTChallenge text."""

from pathlib import Path

from faintspot.core.errors import FileError
from faintspot.datasets.annotations import AnnotationSet, LabelTable
from faintspot.datasets.formats.csv_rows import CsvRow
from faintspot.datasets.geometry import Annotation
from faintspot.io.delimited import detect_delimiter, parse_rows, read_text

_COLUMNS = ("frame", "track", "left", "top", "width", "height", "confidence")


def read_mot(path: Path) -> LabelTable:
    """Read rows of `_COLUMNS`. Frames and pixels count from 1. Confidence 0 is an ignored box."""
    lines, annotations = read_text(path).split("\n"), AnnotationSet(path, first_frame_number=1)
    for line_number, cells in parse_rows(lines, detect_delimiter(lines)):
        if len(cells) < len(_COLUMNS) - 1:
            cause = f"has {len(cells)} values, and MOTChallenge needs {', '.join(_COLUMNS[:-1])}"
            raise FileError(path, f"line {line_number} {cause}")
        row = CsvRow(path, line_number, dict(zip(_COLUMNS, cells, strict=False)))
        if row.parse_frame_index() < 1:
            raise row.create_error("MOTChallenge frames count from 1")
        if (box := row.parse_box()) is not None:
            left, top, right, bottom = (edge - 1 for edge in box)
            annotation = Annotation(
                (left, top, right, bottom),
                track=row.parse_integer("track"),
                is_ignored=not row.parse_float("confidence", 1),
                origin=row.format_origin(),
            )
            annotations.add(annotation, row.parse_frame_index() - 1)
    return LabelTable(path, {"": annotations})
