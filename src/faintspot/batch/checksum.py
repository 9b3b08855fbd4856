"""Checksums of inputs, by which a resumed run recognises the footage that it has processed."""

import os
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from faintspot.core.errors import FileError
from faintspot.io.directories import is_still_sequence
from faintspot.io.raw import RawLayout
from faintspot.io.sequences import list_stills

_BLOCK_BYTES = 2**18


class InputSnapshot(NamedTuple):
    """The files of an input with their sizes in bytes, before it is read."""

    files: list[tuple[str, int]]
    is_directory: bool

    def compute_checksum(self, file_count: int | None = None) -> str:
        """Return "crc32:CHECKSUM:FILE_COUNT" of the first `file_count` files, or "" on failure.

        Only the snapshot's bytes count, so a file that has grown since does not match later.
        """
        checksum, files = 0, self.files[:file_count]
        try:
            for name, size in files:
                if self.is_directory:
                    checksum = zlib.crc32(os.fsencode(Path(name).name), checksum)
                with Path(name).open("rb", 0) as file:
                    while block := file.read(min(size, _BLOCK_BYTES)):
                        checksum, size = zlib.crc32(block, checksum), size - len(block)
        except OSError:
            return ""
        return f"crc32:{checksum:08x}:{len(files)}" if files else ""


def get_file_size(path: Path) -> int:
    """Return the size of a file in bytes, or 0 for a directory or a path that cannot be read."""
    try:
        return 0 if path.is_dir() else path.stat().st_size
    except OSError:
        return 0


def measure_input(path: Path) -> int:
    """Return the bytes in a file, or in the directory of a sequence of stills."""
    with suppress(OSError):
        if size := get_file_size(path):
            return size
        if is_still_sequence(path):
            with os.scandir(path if path.is_dir() else path.parent) as entries:
                return sum(entry.stat().st_size for entry in entries if entry.is_file())
    return 0


def take_snapshot(path: Path, raw: RawLayout | None) -> InputSnapshot:
    """List the files that make up the input `path`."""
    try:
        is_directory = is_still_sequence(path)
        files = list_stills(path, raw) if is_directory else [path] if path.is_file() else []
    except FileError, OSError:
        return InputSnapshot([], False)
    return InputSnapshot([(str(file), get_file_size(file)) for file in files], is_directory)


def get_file_count(checksum: str) -> int | None:
    """Return the number of files that `checksum` covers."""
    count = checksum.rpartition(":")[2]
    return int(count) if count.isdecimal() else None
