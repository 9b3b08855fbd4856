"""Formatting results as lines of CSV and of the MOTChallenge format."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path

from faintspot.core.detections import Detections
from faintspot.io.run_schema import InputRow, SpanRow, TrackRow

type Cell = str | int | float | datetime | None

_ESCAPED = re.compile(r"' *[-=+@\t\r']")
_NEEDS_ESCAPE = re.compile(rf"(?!-\Z) *[-=+@\t\r]|{_ESCAPED.pattern}")  # "-" is stdin.
# Spreadsheets in some locales split fields at semicolons or tabs.
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')
_HALF_MILLISECOND = timedelta(microseconds=500)


def format_source_path(path: Path) -> str:
    """Return a spelling of `path` that needs no escaping, so that the cell still opens the file."""
    name = path.as_posix()
    return f"./{name}" if name == "-" or _NEEDS_ESCAPE.match(name) else name


def escape_cell(text: str) -> str:
    """Return `text` as a CSV field that a spreadsheet does not evaluate as a formula."""
    if _NEEDS_ESCAPE.match(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def unescape_cell(field: str) -> str:
    """Invert `escape_cell`, for a field as a CSV reader returns it."""
    return field[1:] if _ESCAPED.match(field) else field


def format_seconds(seconds: float | None) -> str:
    """Return `seconds` to the microsecond with at least three decimals, or "" for None."""
    if seconds is None:
        return ""
    text = f"{seconds:.6f}"
    return text[:-3] + text[-3:].rstrip("0")


def format_clock(clock: datetime | None) -> str:
    """Return `clock` in ISO 8601, rounded to the millisecond, or "" for None."""
    return "" if clock is None else (clock + _HALF_MILLISECOND).isoformat(timespec="milliseconds")


def format_row(*values: Cell) -> str:
    """Return one line of CSV. Floats have 6 significant digits, and None is blank."""
    return ",".join(map(_format_cell, values)) + "\n"


def format_named_row(row: InputRow | SpanRow | TrackRow) -> str:
    """Return one line of CSV, in which the fields that hold times keep their microseconds."""
    cells = (
        format_seconds(getattr(row, name)) if name.endswith("_time") else _format_cell(value)
        for name, value in zip(row._fields, row, strict=True)
    )
    return ",".join(cells) + "\n"


def _format_cell(value: Cell) -> str:
    if isinstance(value, str):
        return escape_cell(value)
    if isinstance(value, float):
        return f"{value:.6g}"
    return format_clock(value) if value is None or isinstance(value, datetime) else str(value)


def encode_utf8(text: str) -> bytes:
    """Encode `text` as UTF-8. A file name in another encoding keeps its original bytes."""
    return text.encode(errors="surrogateescape")


def format_detection_rows(
    detections: Detections,
    columns: Sequence[str],
    source: str,
    frame_index: int = 0,
    time: float | None = None,
    clock: datetime | None = None,
) -> str:
    """Return one frame's lines of detections.csv, with the cells of `columns`."""
    constants = {
        "source": escape_cell(source),
        "frame": str(frame_index),
        "time": format_seconds(time),
        "clock": format_clock(clock),
    }
    cells = (
        [constants[name]] * len(detections)
        if name in constants
        else _format_column(detections, name)
        for name in columns
    )
    return "".join(",".join(row) + "\n" for row in zip(*cells, strict=True))


def _format_column(detections: Detections, name: str) -> list[str]:
    if name in detections.extras:
        return list(map(_format_cell, detections.extras[name].tolist()))
    values = getattr(detections, "label" if name == "class" else name).tolist()
    return list(map("{:.3f}".format if name in ("x", "y") else _format_cell, values))


def format_mot_rows(detections: Detections) -> str:
    """Return one frame's lines in the MOTChallenge format, which counts from 1."""
    box = detections.left + 1, detections.top + 1, detections.width, detections.height
    columns = detections.track, *box, detections.score
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return "".join(format_row(detections.frame + 1, *row, -1, -1, -1) for row in rows)
