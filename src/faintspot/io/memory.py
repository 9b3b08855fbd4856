"""Files in memory, read by the same decoders as files on disk."""

import io
import os
import stat
from collections.abc import Buffer
from pathlib import Path
from typing import IO, Any

from faintspot.core.errors import UsageError


class MemoryFile(Path):
    """A path whose content is `data`. Its name appears in messages and is never opened."""

    def __init__(self, name: str, data: bytes) -> None:
        super().__init__(name)
        self._data = data

    def with_segments(self, *segments: str | os.PathLike[str]) -> Any:
        return Path(*segments)

    def open(self, mode: str = "r", buffering: int = -1, **options: Any) -> Any:  # type: ignore[override]
        file = io.BytesIO(self._data)
        return file if "b" in mode else io.TextIOWrapper(file, **options)

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat_result((stat.S_IFREG, 0, 0, 1, 0, 0, len(self._data), 0, 0, 0))

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return True

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return False


def read_memory_file(source: Buffer | IO[bytes]) -> MemoryFile:
    """Wrap an encoded file's bytes, or the rest of a binary file object, which stays open."""
    if isinstance(source, Buffer):
        return MemoryFile("<bytes>", bytes(source))
    if isinstance(source, io.TextIOBase):
        raise UsageError('source is a file in text mode; open it with mode "rb"')
    name = getattr(source, "name", None)
    return MemoryFile(name if isinstance(name, str) and name else "<bytes>", source.read())
