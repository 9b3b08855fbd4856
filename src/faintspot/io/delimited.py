"""Text decoding, and CSV with title rows, semicolons or decimal commas."""

import csv
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from faintspot.core.errors import FileError

MAX_BYTES = 2**30
_HEAD_CHARACTERS = 2**16
_SPACE_SEPARATED = re.compile(r"\s*(\S*[^\s,] +)+[^\s,]\S*\s*")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)


def check_file_size(path: Path, max_bytes: int) -> None:
    if (size := path.stat().st_size) > max_bytes:
        limit = f"the limit of {max_bytes >> 20:,} MiB for a file of its type"
        raise FileError(path, f"has {size:,} bytes, over {limit}")


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    """Decode a UTF-8 file strictly, so that distinct names are never merged."""
    check_file_size(path, max_bytes)
    try:
        return _reject_nul(path, path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise FileError(path, f"is not UTF-8 text (line {line_number}): save it as UTF-8") from None


def read_head(path: Path) -> str:
    """Return the start of any file, to identify its format. Invalid bytes become U+FFFD."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(_HEAD_CHARACTERS)


def read_lines(path: Path) -> list[str]:
    """Return the lines of a numeric matrix. Invalid bytes, as in its title, become U+FFFD."""
    check_file_size(path, MAX_BYTES)
    return _reject_nul(path, path.read_text(encoding="utf-8-sig", errors="replace")).split("\n")


def _reject_nul(path: Path, text: str) -> str:
    if "\0" in text:
        raise FileError(path, "is not UTF-8 text: save it as CSV UTF-8")
    return text


def detect_delimiter(lines: Sequence[str]) -> str:
    """Return the delimiter of most lines. The comma is tried last, as it may be a decimal comma."""
    non_blank = [line for line in lines if line.strip()]
    sample = [re.sub('"[^"]*"', "q", line) for line in non_blank[:: 1 + len(non_blank) // 40]]
    for delimiter in ";\t|":
        if 2 * sum(delimiter in line for line in sample) > len(sample):
            return delimiter
    spaced_count = sum(bool(_SPACE_SEPARATED.fullmatch(line)) for line in sample)
    text_count = sum("," in line and bool(re.search(r"[^\W\deE]", line)) for line in sample)
    return " " if 2 * (spaced_count - text_count) > len(sample) else ","


def parse_rows(lines: Sequence[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the stripped cells of each non-blank row."""
    if delimiter == " ":
        lines = [line.strip() for line in lines]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        if any(cells):
            yield reader.line_num, cells


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def parse_number(cell: str) -> float:
    """Parse a number with a decimal point or a decimal comma."""
    return float(cell.replace(",", "."))


def is_narrow_list(path: Path) -> bool:
    """Return whether there are far more rows than columns, as in a list of times or boxes."""
    rows = _read_first_rows(path)
    return len(rows) > 20 and max(map(len, rows)) <= min(10, len(rows) // 3)


def _read_first_rows(path: Path) -> list[list[str]]:
    lines = _reject_nul(path, read_head(path)).split("\n")
    # Use the longest lines, as title lines may outnumber the rows that were read.
    delimiter = detect_delimiter(sorted(lines, key=len)[-9:])
    return [cells for _, cells in parse_rows(lines[:60], delimiter)]


def find_table_header(path: Path) -> list[str] | None:
    """Return the column names, if the file is a table and not a matrix with a title."""
    rows = _read_first_rows(path)
    non_blank = [[cell for cell in cells if cell] for cells in rows]
    max_cell_count = max(map(len, non_blank), default=0)
    for cells in non_blank:
        if 2 * len(cells) > max_cell_count:
            if sum(map(is_number, cells)) * 2 > len(cells):
                return None
            # Names such as "col 1, col 2" only number a matrix's columns.
            name_patterns = {re.sub(r"\d+", "", cell) for cell in cells}
            if len(cells) >= max(max_cell_count - 2, 2) and 4 * len(name_patterns) > len(cells):
                return cells
    return None
