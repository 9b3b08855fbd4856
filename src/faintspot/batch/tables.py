"""The CSV tables of a run on disk: appending rows, and selecting inputs after an interruption.

Rows are only appended, and an input's row in inputs.csv comes after all of its other rows. So
whatever a kill leaves can be truncated to the last completed input.
"""

import os
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from faintspot.core.errors import FileError
from faintspot.io.atomic import wrap_write_errors, write_atomically
from faintspot.io.csv_text import encode_utf8, format_row
from faintspot.io.run_files import read_inputs
from faintspot.io.run_schema import DETECTIONS, INPUTS, SPANS, TRACKS, InputRow

PARTIAL_SUFFIX = ".partial"
"""Marks a table after a failure to write."""
_NEXT_SUFFIX = ".next"
"""Marks a rewritten table that is yet to replace the current one."""
_ROW_COUNT_FIELDS = {DETECTIONS: "detections", TRACKS: "tracks", SPANS: "spans"}
_COPY_BLOCK_BYTES = 2**20


def list_table_files(name: str) -> list[str]:
    """Return the names that the table `name` can have on disk."""
    return [name, name + PARTIAL_SUFFIX, name + _NEXT_SUFFIX]


class RunTables:
    """The tables in `directory`. `headers` maps each file name to its columns."""

    def __init__(self, directory: Path, headers: Mapping[str, Sequence[str]]) -> None:
        self._directory = directory
        self._headers = {name: headers[name] for name in sorted(headers, key=INPUTS.__eq__)}
        self._files: dict[str, BinaryIO] = {}

    @contextmanager
    def open(self) -> Generator[None]:
        """Open the tables for `append`, and write the header of each empty one."""
        with ExitStack() as stack:
            for name, columns in self._headers.items():
                with wrap_write_errors(self._directory / name):
                    self._files[name] = stack.enter_context((self._directory / name).open("ab", 0))
                if not self._files[name].tell():
                    self.append(name, format_row(*columns))
            yield

    def append(self, name: str, rows: str) -> None:
        """Append all of `rows` or none, unbuffered, so that the table is valid after a kill."""
        if not rows:
            return
        file, content = self._files[name], encode_utf8(rows)
        start = file.tell()
        with wrap_write_errors(self._directory / name):
            try:
                while content:
                    content = content[file.write(content) :]
            except OSError:
                with suppress(OSError):
                    file.seek(file.truncate(start))
                raise

    def replace(self, name: str, rows: str) -> None:
        """Replace all rows of a table that is not appended to."""
        self._files[name].close()
        with write_atomically(self._directory / name) as temporary:
            temporary.write_bytes(encode_utf8(format_row(*self._headers[name]) + rows))

    def mark_partial(self) -> None:
        """Rename the result tables, so that nothing takes them for complete."""
        for name in self._headers.keys() & {DETECTIONS, TRACKS}:
            with suppress(OSError):
                (self._directory / name).replace(self._directory / (name + PARTIAL_SUFFIX))

    def recover(self) -> list[InputRow]:
        """Undo what a kill or a failure to write left half done. Return the completed inputs."""
        with wrap_write_errors(self._directory):
            self._finish_rewrite()
            for name in self._headers:
                with suppress(FileNotFoundError):
                    (self._directory / (name + PARTIAL_SUFFIX)).replace(self._directory / name)
                (self._directory / name).touch()
            with (self._directory / INPUTS).open("r+b") as file:
                file.truncate(max(_find_row_ends(file), default=0))
        return list(read_inputs(self._directory))

    def select_inputs(self, rows: Sequence[InputRow], indices: Sequence[int]) -> None:
        """Keep only the results of the completed inputs `rows` at `indices`, in that order."""
        offsets = {name: self._find_input_offsets(name, rows) for name in self._headers}
        with wrap_write_errors(self._directory):
            if all(position == index for position, index in enumerate(indices)):
                for name in reversed(offsets):
                    os.truncate(self._directory / name, offsets[name][len(indices)])
                return
            for name, ends in offsets.items():
                ranges = [(0, ends[0]), *((ends[index], ends[index + 1]) for index in indices)]
                with (self._directory / name).open("rb") as file:
                    _copy_ranges(file, ranges, self._directory / (name + _NEXT_SUFFIX))
            self._finish_rewrite()

    def _finish_rewrite(self) -> None:
        """The rewritten inputs.csv is written and renamed last, so it is the commit record."""
        is_committed = (self._directory / (INPUTS + _NEXT_SUFFIX)).exists()
        for name in self._headers:
            path = self._directory / (name + _NEXT_SUFFIX)
            with suppress(FileNotFoundError):
                if is_committed:
                    path.replace(self._directory / name)
                else:
                    path.unlink()

    def _find_input_offsets(self, name: str, rows: Sequence[InputRow]) -> list[int]:
        """Return the byte offsets at which the header, and then each input's rows, end."""
        field = _ROW_COUNT_FIELDS.get(name)
        counts = (getattr(row, field) if field else 1 for row in rows)
        with (self._directory / name).open("rb") as file:
            row_ends = _find_row_ends(file)
            offsets = [next(row_ends, 0)]
            for count in counts:
                offset = next(islice(row_ends, count - 1, None), None) if count else offsets[-1]
                if offset is None:
                    raise FileError(self._directory / name, f"has lost rows that {INPUTS} lists")
                offsets.append(offset)
        return offsets


def _find_row_ends(lines: Iterable[bytes]) -> Iterator[int]:
    offset = quote_count = 0
    for line in lines:
        offset, quote_count = offset + len(line), quote_count + line.count(b'"')
        if quote_count % 2 == 0 and line.endswith(b"\n"):
            yield offset


def _copy_ranges(source: BinaryIO, ranges: Iterable[tuple[int, int]], path: Path) -> None:
    with write_atomically(path) as temporary, temporary.open("wb") as target:
        for start, end in ranges:
            source.seek(start)
            for offset in range(start, end, _COPY_BLOCK_BYTES):
                target.write(source.read(min(_COPY_BLOCK_BYTES, end - offset)))
