"""Reading a run directory of any format. Columns are found by name."""

import csv
import json
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, TextIO, get_args

from faintspot.core.errors import FileError
from faintspot.io.csv_text import unescape_cell
from faintspot.io.run_schema import (
    FORMAT,
    INPUTS,
    RECORD,
    SPANS,
    TRACKS,
    InputRow,
    SpanRow,
    TrackRow,
    get_columns,
)

_PARSERS: dict[type, Callable[[str], Any]] = {str: unescape_cell, datetime: datetime.fromisoformat}


def read_record(run_directory: Path) -> dict[str, Any]:
    """Return the content of run.json. Sources are relative to its `directory`."""
    path = run_directory / RECORD
    try:
        record = json.loads(path.read_bytes())
    except OSError as error:
        raise FileError(path, error.strerror or "cannot be read") from error
    except ValueError as error:
        raise FileError(path, f"is damaged ({error})") from error
    if not isinstance(record, dict) or not {"faintspot", "command", "outputs"} <= set(record):
        raise FileError(path, "is not the record of a faintspot run")
    if record.setdefault("format", 1) not in range(1, FORMAT + 1):
        raise FileError(path, f"has format {record['format']}: it needs a later faintspot")
    return record


@contextmanager
def open_table(path: Path, required: tuple[str, ...]) -> Generator[tuple[list[str], TextIO]]:
    """Yield a table's header and its file, positioned at the first row.

    A missing column of `required`, or a parse error in the block, raises `FileError`.
    """
    try:
        # A file name in another encoding is stored as its own bytes.
        with path.open(newline="", encoding="utf-8-sig", errors="surrogateescape") as file:
            header = next(csv.reader(file), list(required))
            if missing := [name for name in required if name not in header]:
                raise FileError(
                    path, f"has no column {missing[0]!r}: it must be comma-separated UTF-8"
                )
            yield header, file
    except OSError as error:
        raise FileError(path, error.strerror or "cannot be read") from error
    except (csv.Error, ValueError) as error:
        raise FileError(path, f"is damaged ({error})") from error


def read_named_rows(path: Path, required: tuple[str, ...] = ()) -> Iterator[dict[str, str]]:
    """Yield each row of a table as its unparsed cells by column name."""
    with open_table(path, required) as (header, file):
        for cells in filter(None, csv.reader(file)):
            if len(cells) != len(header):
                raise ValueError(f"a row has {len(cells)} cells for {len(header)} columns")
            yield dict(zip(header, cells, strict=True))


def _read_typed_rows[Row: (InputRow, SpanRow, TrackRow)](
    path: Path, row_type: type[Row]
) -> Iterator[Row]:
    columns = dict(zip(row_type._fields, get_columns(row_type), strict=True))
    defaults = row_type._field_defaults
    hints: dict[str, Any] = row_type.__annotations__
    types = {field: next(iter(get_args(hint)), hint) for field, hint in hints.items()}
    for cells in read_named_rows(path, tuple(columns[f] for f in columns if f not in defaults)):
        try:
            yield row_type(
                **{
                    field: _PARSERS.get(types[field], types[field])(cells[column])
                    for field, column in columns.items()
                    if cells.get(column) or field not in defaults
                }
            )
        except ValueError as error:
            raise FileError(path, f"is damaged ({error})") from error


def read_inputs(run_directory: Path) -> Iterator[InputRow]:
    """Yield the completed inputs, in the order of their rows in detections.csv."""
    for row in _read_typed_rows(run_directory / INPUTS, InputRow):
        yield row if row.sequence else row._replace(sequence=row.name, analysed_frames=row.frames)


def read_tracks(run_directory: Path) -> Iterator[TrackRow]:
    """Yield the rows of tracks.csv."""
    for row in _read_typed_rows(run_directory / TRACKS, TrackRow):
        yield row if row.last_source else row._replace(last_source=row.source)


def read_spans(run_directory: Path) -> Iterator[SpanRow]:
    """Yield the recorded spans of the completed inputs, in order.

    An input without timestamps, and so each input of format 1, is one span without times.
    """
    spans = _read_typed_rows(run_directory / SPANS, SpanRow)
    for row in read_inputs(run_directory):
        if row.frames and not row.spans:
            yield SpanRow(row.source, 0, row.frames - 1)
        for _ in range(row.spans):
            span = next(spans, None)
            if span is None or span.source != row.source:
                raise FileError(run_directory / SPANS, f"lacks rows of {row.source}")
            yield span
