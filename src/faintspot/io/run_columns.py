"""Reading detections.csv as NumPy columns."""

import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from faintspot.core.detections import NO_TRACK
from faintspot.core.errors import FileError
from faintspot.io.csv_text import unescape_cell
from faintspot.io.run_files import open_table, read_inputs, read_record
from faintspot.io.run_schema import DETECTIONS, INPUTS, InputRow

_NEWLINE = re.compile("\r\n?")
"""What NumPy reads as a line feed, in a quoted cell too."""
_FLOAT_COLUMNS = {"x", "y", "score", "time"}
_DEFAULTS = {"track": NO_TRACK, "class": 0, "time": np.nan, "seen": 1}
"""The values of columns that a run of `detect`, or of format 1, does not have."""


class DetectionColumns(NamedTuple):
    """The detections of a run's completed inputs, ordered by input and frame."""

    columns: dict[str, NDArray[Any]]
    """By column name. `source` holds indices into `inputs`, and `class` into `classes`."""
    inputs: list[InputRow]
    classes: list[str]
    """The class names. Index 0 is the empty name."""


def read_detection_columns(run_directory: Path, names: Iterable[str]) -> DetectionColumns:
    """Return the columns `source`, `frame` and `names` of detections.csv.

    `x`, `y`, `score` and `time` are float64 and the others int64. An unknown `time` is NaN. `clock`
    is not available: it is the input's `start_clock` plus `time` minus its `start_time`.
    """
    names = list(dict.fromkeys(["source", "frame", *names]))
    path, inputs = run_directory / DETECTIONS, list(read_inputs(run_directory))
    row_counts = [row.detections for row in inputs]
    # An interrupted run ends with rows of an input that inputs.csv does not list.
    max_rows = None if read_record(run_directory).get("complete") else sum(row_counts)
    source_codes: dict[str, int] = defaultdict(count().__next__)
    class_codes: dict[str, int] = defaultdict(count(1).__next__, {"": 0})
    converters: dict[str, Callable[[str], Any]] = {
        "source": source_codes.__getitem__,
        "class": class_codes.__getitem__,
    }
    if any(row.detections and row.start_time is None for row in inputs):
        converters["time"] = lambda cell: cell or "nan"
    columns = _parse_columns(path, names, converters, max_rows)
    if (row_count := len(columns["frame"])) < sum(row_counts):
        raise FileError(path, f"has {row_count} rows, but {INPUTS} lists {sum(row_counts)}")
    for name in columns.keys() & {"x", "y"}:
        if not (is_finite := np.isfinite(columns[name])).all():
            raise FileError(path, f"has no finite {name} in row {is_finite.argmin() + 2}")
    columns["source"] = _get_input_indices(path, columns["source"], list(source_codes), inputs)
    keys = columns["source"] << 32 | columns["frame"]
    if (np.diff(keys) < 0).any():  # The table was sorted in a spreadsheet.
        order = np.argsort(keys, kind="stable")
        columns = {name: column[order] for name, column in columns.items()}
    return DetectionColumns(columns, inputs, list(map(_decode_cell, class_codes)))


def _parse_columns(
    path: Path, names: list[str], converters: dict[str, Any], max_rows: int | None
) -> dict[str, NDArray[Any]]:
    types = {name: np.float64 if name in _FLOAT_COLUMNS else np.int64 for name in names}
    required = tuple(name for name in names if name not in _DEFAULTS)
    with open_table(path, required) as (header, _), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # A table without rows is valid.
        indices = {name: header.index(name) for name in names if name in header}
        table = np.loadtxt(
            # NumPy reads a path in blocks, which is much faster than a file object's lines.
            path.absolute(),
            [(name, types[name]) for name in indices],
            comments=None,
            delimiter=",",
            quotechar='"',
            converters={indices[name]: converters[name] for name in indices.keys() & converters},
            usecols=list(indices.values()),
            ndmin=1,
            skiprows=1,
            max_rows=max_rows,
            encoding="latin-1",
        )
    return {
        name: table[name].copy() if name in indices else np.full(len(table), _DEFAULTS[name], dtype)
        for name, dtype in types.items()
    }


def _decode_cell(cell: str) -> str:
    """Cells are read as Latin-1, which keeps the bytes of a file name in any encoding."""
    return unescape_cell(cell.encode("latin-1").decode(errors="surrogateescape"))


def _get_input_indices(
    path: Path, codes: NDArray[np.int64], cells: list[str], inputs: list[InputRow]
) -> NDArray[np.int64]:
    indices = {_NEWLINE.sub("\n", row.source): index for index, row in enumerate(inputs)}
    if len(indices) < len(inputs):  # A file was given twice, so only row order identifies inputs.
        return np.repeat(np.arange(len(inputs)), [row.detections for row in inputs])
    sources = list(map(_decode_cell, cells))
    if unknown := [source for source in sources if source not in indices]:
        raise FileError(path, f"has rows of {unknown[0]}, which {INPUTS} does not list")
    return np.array([indices[source] for source in sources], np.int64)[codes]
