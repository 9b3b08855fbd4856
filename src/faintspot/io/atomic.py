"""Safe output: atomic writes, directory locks, and replacement that keeps inputs and user files."""

import json
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Collection, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from faintspot.core.errors import FileError, UsageError

MANIFEST = ".faintspot-manifest"
"""Lists the files that faintspot wrote in a directory: one JSON-encoded relative path a line."""
_LOCK = ".faintspot-lock"
_STAGING = ".faintspot-staging"
# No command reads these from an input directory, so they can be kept and replaced beside footage.
_OUTPUT_ONLY_SUFFIXES = (".faintspot", ".html", ".htm")


@contextmanager
def wrap_write_errors(path: Path) -> Generator[None]:
    """Convert an `OSError` in the block to a `FileError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise FileError(path, f"cannot be written: {error.strerror or error}") from error


@contextmanager
def write_atomically(path: Path) -> Generator[Path]:
    """Yield a temporary path, which is renamed to `path` if the block raises no exception."""
    # The name is hashed because it may already have the maximum length.
    temporary = path.with_name(f".{zlib.crc32(os.fsencode(path.name)):08x}.{os.getpid()}.partial")
    try:
        with wrap_write_errors(path):
            if not (parent := path.parent).is_dir():
                parent.mkdir(parents=True, exist_ok=True)
            yield temporary
            temporary.replace(path)
    except BaseException:
        with suppress(OSError):
            temporary.unlink()
        raise


def check_writable(path: Path, overwrite: bool = True) -> None:
    """Raise `FileError` now if the file `path` could not be written after a long computation."""
    if path.is_dir():
        raise FileError(path, "is a directory, but the output is a file")
    if path.exists() and not overwrite:
        raise FileError(path, "exists already; `overwrite` replaces it")
    with wrap_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()


def check_inputs_preserved(
    outputs: Iterable[str | os.PathLike[str] | None],
    inputs: Iterable[str | os.PathLike[str] | None],
    output_directory: Path | None = None,
) -> None:
    """Raise `UsageError` if writing or deleting one of the files `outputs` would destroy an input.

    Files are compared by device and inode, so any spelling, symbolic link or hard link matches.
    An input directory stands for the files below it, except those in `output_directory` where that
    is the input directory or lies below it. Entries that are None or do not exist are skipped.
    """
    existing = {key: path for path in outputs if path and (key := _get_file_id(path))}
    excluded_id = _get_file_id(output_directory) if output_directory else None
    for root in filter(None, inputs) if existing else ():
        for path in _walk_input_files(Path(root), excluded_id):
            if (key := _get_file_id(path)) in existing:
                raise UsageError(f"the output {existing[key]} would replace the input {path}")


def _get_file_id(path: str | os.PathLike[str]) -> tuple[int, int] | None:
    try:
        status = Path(path).stat()
    except OSError, ValueError:
        return None
    return status.st_dev, status.st_ino


def _walk_input_files(root: Path, excluded_id: tuple[int, int] | None) -> Iterator[Path]:
    yield root
    visited = {excluded_id}
    for directory, subdirectories, names in root.walk(follow_symlinks=True):
        if (key := _get_file_id(directory)) in visited:
            subdirectories.clear()
            continue
        visited.add(key)
        yield from (directory / n for n in names if not n.lower().endswith(_OUTPUT_ONLY_SUFFIXES))


@contextmanager
def lock_directory(directory: Path) -> Generator[None]:
    """Create `directory`, and raise `UsageError` if another process is writing to it."""
    if directory.exists() and not directory.is_dir():
        raise FileError(directory, "cannot be written: it is a file")
    with wrap_write_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
        file = (directory / _LOCK).open("ab")
    with file:
        if not _acquire_lock(file.fileno(), directory / _LOCK):
            raise UsageError(f"{directory} is in use by another run")
        try:
            yield
        finally:
            if sys.platform == "win32":
                file.close()  # Windows cannot delete an open file.
            with suppress(OSError):
                (directory / _LOCK).unlink()


def _acquire_lock(descriptor: int, path: Path) -> bool:
    """Lock the open file `path` until it is closed. Importing filelock would take 60 ms."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        # Some network file systems have no locks, which must not prevent writing to them.
        return not isinstance(error, BlockingIOError | PermissionError)
    status = os.fstat(descriptor)
    # The previous holder may have deleted the file since it was opened.
    return _get_file_id(path) == (status.st_dev, status.st_ino)


def read_manifest(directory: Path, manifest: str = MANIFEST) -> set[str]:
    """Return the relative paths of the files that faintspot wrote in `directory`."""
    names = set()
    with suppress(FileNotFoundError, NotADirectoryError), (directory / manifest).open("rb") as file:
        for line in file:
            with suppress(ValueError):  # A killed process can leave an incomplete line.
                names.add(str(json.loads(line)))
    return {name for name in names if not Path(name).anchor and ".." not in Path(name).parts}


def write_manifest(directory: Path, names: Iterable[str], manifest: str = MANIFEST) -> None:
    """Record `names` as the complete set of files that faintspot wrote in `directory`."""
    with write_atomically(directory / manifest) as temporary:
        temporary.write_text("".join(f"{json.dumps(name)}\n" for name in sorted(names)))


def append_to_manifest(directory: Path, name: str, manifest: str) -> None:
    """Record `name` before its file is written. Several processes may append concurrently."""
    with wrap_write_errors(directory / manifest), (directory / manifest).open("ab", 0) as file:
        file.write(f"\n{json.dumps(name)}\n".encode())


def delete_files(directory: Path, names: Iterable[str]) -> None:
    """Delete the files `names` below `directory`, and the subdirectories that become empty."""
    parents: set[Path] = set()
    for name in names:
        with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
            (directory / name).unlink()
        parents.update(Path(name).parents[:-1])
    for parent in sorted(parents, reverse=True):
        with suppress(OSError):
            (directory / parent).rmdir()


def commit_files(
    staging: Path,
    directory: Path,
    previous: Collection[str],
    manifest: str = MANIFEST,
    marker: str | None = None,
) -> None:
    """Move every file of `staging` into `directory`, and delete the rest of `previous`.

    A destination that exists and is not in `previous` belongs to the user, and raises `UsageError`
    before anything changes. The file `marker` is deleted first and moved last.
    """
    files = (path for path in staging.rglob("*") if path.is_file())
    names = {path.relative_to(staging).as_posix() for path in files} - {manifest, _LOCK}
    for name in sorted(names.difference(previous)):
        if os.path.lexists(directory / name):
            raise UsageError(f"{directory / name} exists, and faintspot did not write it: move it")
    with wrap_write_errors(directory):
        write_manifest(directory, {*previous, *names}, manifest)
        delete_files(directory, {*previous} - (names - {marker}))
        for name in sorted(names, key=lambda name: name == marker):
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(staging / name, directory / name)
        write_manifest(directory, names, manifest)
        shutil.rmtree(staging)


@contextmanager
def replace_files(
    directory: Path,
    inputs: Iterable[str | os.PathLike[str] | None] = (),
    previous: Iterable[str] = (),
) -> Generator[Path]:
    """Lock `directory`, and yield a staging directory whose files replace its earlier outputs.

    Nothing is replaced or deleted unless the block raises no exception. The earlier outputs are
    those in the manifest, plus the relative paths `previous` for a directory that has no manifest.
    Every other file is kept. An earlier output that is one of `inputs` raises `UsageError`.
    """
    staging = directory / _STAGING
    with lock_directory(directory):
        names = read_manifest(directory) or set(previous)
        check_inputs_preserved((directory / name for name in names), inputs, directory)
        try:
            with wrap_write_errors(directory):
                shutil.rmtree(staging, ignore_errors=True)
                staging.mkdir()
                yield staging
            commit_files(staging, directory, names)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
