"""The matrix of temperatures that camera software exports as text."""

import re
from itertools import groupby
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from faintspot.core.errors import FileError
from faintspot.io.delimited import (
    detect_delimiter,
    find_table_header,
    is_number,
    parse_rows,
    read_lines,
)

_UNIT = re.compile(" ?[\N{DEGREE SIGN}\N{REPLACEMENT CHARACTER}][CF]?")
_CORNER = re.compile(r"^[^;]*;(?= ?0; ?1; ?2;| ?1; ?2; ?3;)(?<![\d.];)")
_NO_DATA = {"", "-", "na", "n/a", "#n/a", "null"}
_MIN_FRAME_ROW_COUNT = 8
_SAMPLE_CELL_COUNT = 9
_Rows = list[tuple[int, str]]


def read_matrix(path: Path) -> NDArray[np.float64]:
    """Return the block of numbers, without its title, row labels or row and column numbers."""
    if header := find_table_header(path):
        raise FileError(path, f"is a table ({', '.join(header[:4])[:60]}), not a matrix of pixels")
    rows = _select_data_block(_normalize_rows(read_lines(path)), path)
    return _remove_numbering(_parse_numbers(_remove_row_labels(rows, path), path))


def _normalize_rows(lines: list[str]) -> _Rows:
    """Return each line's number, and its cells with decimal points, joined by semicolons."""
    delimiter = detect_delimiter(lines)
    if delimiter == " " or any('"' in line for line in lines):
        rows = [(line, ";".join(cells)) for line, cells in parse_rows(lines, delimiter)]
    else:
        rows = [(line, text.replace(delimiter, ";")) for line, text in enumerate(lines, 1)]
    return [
        (line, (text if text.isascii() else _convert_to_ascii(text)).replace(",", ".").strip())
        for line, text in rows
        if text.strip()
    ]


def _convert_to_ascii(text: str) -> str:
    return _UNIT.sub("", text).replace("\N{MINUS SIGN}", "-")


def _select_data_block(rows: _Rows, path: Path) -> _Rows:
    """Return the rows from the first wide row of numbers to the last."""
    width = max((text.count(";") for _, text in rows), default=0) + 1
    data_indices = [index for index, (_, text) in enumerate(rows) if _is_data_row(text, width)]
    if len(data_indices) < 2:
        raise FileError(path, "is not an image, or a matrix of numbers")
    end = data_indices[-1] + 1
    # A short row of numbers below the rest indicates truncation, and must fail.
    end += end < len(rows) and _begins_with_number(rows[end][1].removeprefix(";"))
    block = rows[data_indices[0] : end]
    blank_line_counts = [line - index for index, (line, _) in enumerate(block)]
    lengths = [len(list(group)) for _, group in groupby(blank_line_counts)]
    if len(lengths) > 1 and min(lengths) == max(lengths) >= _MIN_FRAME_ROW_COUNT:
        raise _make_second_frame_error(path, block[lengths[0]][0])
    return block


def _is_data_row(text: str, width: int) -> bool:
    """Return False for a title, which is narrow or has words, even if padded with blank cells."""
    if 2 * (text.count(";") + 1) <= width or not text.strip("; "):
        return False
    sample = text.split(";", _SAMPLE_CELL_COUNT)[:_SAMPLE_CELL_COUNT]
    label, *cells = map(str.strip, sample)
    if any(not is_number(cell) and cell.lower() not in _NO_DATA for cell in cells):
        return False
    return is_number(label) or label.lower() in _NO_DATA or all(map(is_number, cells[:4] or [""]))


def _begins_with_number(text: str) -> bool:
    return is_number(text.partition(";")[0].strip())


def _remove_row_labels(rows: _Rows, path: Path) -> _Rows:
    """Drop a first column that has no numbers, and the name in the corner above one that has."""
    if any(_begins_with_number(text) for _, text in rows):
        (line, text), rest = rows[0], rows[1:]
        return [(line, _CORNER.sub(";", text)), *rest]
    labelled = [line for line, text in rows if text[0] != ";"]
    if 1 < len(labelled) < len(rows):
        raise _make_second_frame_error(path, labelled[1])
    return [(line, text.partition(";")[2]) for line, text in rows]


def _make_second_frame_error(path: Path, line: int) -> FileError:
    return FileError(path, f"line {line} begins a second frame: export one frame a file")


def _parse_numbers(rows: _Rows, path: Path) -> NDArray[np.float64]:
    while all(text.endswith(";") for _, text in rows[:-1]):
        rows = [(line, text.removesuffix(";")) for line, text in rows]
    width = rows[0][1].count(";")
    for line, text in rows:
        if text.count(";") != width:
            detail = f"line {line} has {text.count(';') + 1} values, not {width + 1}"
            raise FileError(path, f"is truncated or ragged: {detail}")
    try:
        return np.loadtxt([text for _, text in rows], delimiter=";", comments=None, ndmin=2)
    except ValueError:
        return np.array(
            [[_parse_cell(c, line, path) for c in text.split(";")] for line, text in rows]
        )


def _parse_cell(cell: str, line: int, path: Path) -> float:
    try:
        return np.nan if cell.strip().lower() in _NO_DATA else float(cell)
    except ValueError:
        raise FileError(path, f"line {line}: {cell[:30]!r} is not a number") from None


def _remove_numbering(matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    """Drop a first row or column that increments by 1, unless the next does too, as in a ramp."""

    def is_counter(values: NDArray[np.float64]) -> bool:
        return len(values) > 2 and bool((np.diff(values) == 1).all())

    if is_counter(matrix[0, 1:]) and matrix[0, 1] in (0, 1, 2) and not is_counter(matrix[1, 1:]):
        matrix = matrix[1:]
    if (
        is_counter(matrix[:, 0])
        and matrix[0, 0] in (0, 1)
        and not is_counter(matrix[:, 1:2].ravel())
    ):
        matrix = matrix[:, 1:]
    return np.ascontiguousarray(matrix)
