"""Reading review.csv, which the run page saves, into columns."""

from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faintspot.core.detections import NO_TRACK
from faintspot.core.errors import FileError
from faintspot.datasets.formats.csv_rows import CsvRow, read_csv_rows
from faintspot.io.errors import wrap_read_errors

RIGHT, UNREVIEWED, WRONG = 1, 0, -1
_VERDICTS = {"right": RIGHT, "wrong": WRONG, "": UNREVIEWED}
_BOOLEANS = dict.fromkeys(("1", "1.0", "true", "yes"), True) | dict.fromkeys(
    ("", "0", "0.0", "false", "no"), False
)
_BOUNDARY_TYPES = ("line", "zone")


class AnnotationType(IntEnum):
    """What a row of a review describes: the values of its `annotation` column."""

    DETECTION = 0
    TRACK = 1
    """One row of a track that was accepted or rejected as a whole."""
    MISSED = 2
    """A target that the run did not find. Rows with the same track ID form a path."""
    PASS = 3
    """One end of a short path that stands for a missed crossing. It is no training label."""
    FRAME = 4
    """A frame with no other row."""


_ROW_TYPE = np.dtype(
    [
        ("source", np.intp),
        ("frame", np.int64),
        ("x", np.float64),
        ("y", np.float64),
        ("box", np.float64, 4),
        ("verdict", np.int8),
        ("complete", np.bool_),
        ("track", np.int64),
        ("class", np.intp),
        ("annotation", np.int8),
    ]
)
_ANNOTATION_TYPES = {member.name.lower(): member for member in AnnotationType}
_NO_BOX = (np.nan,) * 4


@dataclass(frozen=True, eq=False)
class ReviewTable:
    """The content of a review file.

    `source` and `class` in `rows` are indices into `sources` and `classes`, and class 0 is blank.
    `box` is left, top, right and bottom, or NaN.
    """

    path: Path
    rows: NDArray[np.void]
    sources: list[str]
    classes: list[str]
    lines: list[str]
    zones: list[str]

    def resolve_source(self, source: str) -> Path:
        """Return the path of `source`, which may be relative to the review's directory."""
        if source.startswith("file:///"):
            return Path.from_uri(source)
        sibling = self.path.parent / source
        return sibling if sibling.exists() else Path(source)


def format_review_source(path: Path) -> str:
    """Return one spelling of `path` from any directory: a file URI if its name is not UTF-8."""
    # A link to a file keeps its name, whose suffix may decide the format.
    path = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
    try:
        return str(path).encode().decode()
    except UnicodeEncodeError:
        return path.as_uri()


def read_review_table(path: Path) -> ReviewTable:
    """Read a review of any release. Raise `FileError` with the line number for a bad value."""
    sources: dict[str, int] = {}
    classes = {"": 0}
    boundaries: dict[str, list[str]] = {name: [] for name in _BOUNDARY_TYPES}
    records = []
    with wrap_read_errors(path):
        columns, rows = read_csv_rows(path)
        if "source" not in columns or not {"verdict", "complete"} & set(columns):
            raise FileError(path, "is not a review: it needs the columns source, x, y and verdict")
        for row in rows:
            if (annotation := row.get_text("annotation").lower()) in boundaries:
                boundaries[annotation].append(row.get_text("boundary"))
            else:
                records.append(_parse_row(row, sources, classes))
    table = np.array(records, _ROW_TYPE)
    return ReviewTable(path, table, list(sources), list(classes), *boundaries.values())


def _parse_row(row: CsvRow, sources: dict[str, int], classes: dict[str, int]) -> tuple[Any, ...]:
    if not (source := row.get_text("source")):
        raise row.create_error("source is blank")
    box, track = row.parse_box(), row.parse_integer("track", NO_TRACK)
    default_type = AnnotationType.DETECTION if track == NO_TRACK else AnnotationType.TRACK
    annotation = _look_up(row, "annotation", _ANNOTATION_TYPES | {"": default_type})
    if annotation == AnnotationType.TRACK and track == NO_TRACK:
        annotation = AnnotationType.DETECTION
    if annotation == AnnotationType.PASS or (box and row.get_text("x") and row.get_text("y")):
        x, y = row.parse_float("x"), row.parse_float("y")
    elif box:
        x, y = (box[0] + box[2]) / 2 - 0.5, (box[1] + box[3]) / 2 - 0.5
    else:
        x, y, annotation = np.nan, np.nan, AnnotationType.FRAME
    return (
        sources.setdefault(source, len(sources)),
        row.parse_frame_index(),
        x,
        y,
        box or _NO_BOX,
        _look_up(row, "verdict", _VERDICTS),
        _look_up(row, "complete", _BOOLEANS, "1 or 0"),
        track,
        classes.setdefault(row.get_text("class"), len(classes)),
        annotation,
    )


def _look_up[T](row: CsvRow, column: str, values: dict[str, T], expected: str = "") -> T:
    text = row.get_text(column).lower()
    if text not in values:
        expected = expected or f"{', '.join(filter(None, values))} or blank"
        raise row.create_error(f"{column} is {text[:30]!r}; it must be {expected}")
    return values[text]
