"""Listing directories in natural order, without hidden files and the results of earlier runs."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from faintspot.core.errors import FileError
from faintspot.io.delimited import find_table_header, is_narrow_list
from faintspot.io.errors import wrap_read_errors
from faintspot.io.formats import (
    FRAME_SUFFIXES,
    RAW_SUFFIXES,
    STILL_SUFFIXES,
    VIDEO_SUFFIXES,
    is_sequence_file,
)
from faintspot.io.raw import RawLayout
from faintspot.io.run_files import read_record
from faintspot.io.run_schema import COCO, DETECTIONS, INPUTS, RECORD, SPANS, TRACKS

_INTEGER = re.compile(r"(\d+)()")
_DECIMAL = re.compile(r"(\d+)(?:(?<!\d[.,]\d)(?<!\d[.,]\d\d)[.,](\d+)(?![.,]?\d))?")
_FRACTION = re.compile(r"\d[.,](\d+)(?![.,]?\d)")
_SYSTEM_DIRECTORIES = {
    *("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"),
}
_RUN_FILES = {RECORD, INPUTS, DETECTIONS, TRACKS, SPANS, COCO}
_SIMILAR_SIZE_RATIO = 1.25


class DirectoryListing(NamedTuple):
    """A directory's files, as names because 100,000 `Path` objects take much more memory."""

    directory: Path
    names: list[str]
    error: FileError | None = None


def get_natural_sort_key(name: str, has_decimals: bool = True) -> str:
    """Return a key that sorts f2 before F10 and 1.04 before 1.2, equally on every system."""
    number = _DECIMAL if has_decimals else _INTEGER
    return f"{number.sub(_encode_number, normalize_name(name))}\0{name}"


def _encode_number(match: re.Match[str]) -> str:
    integer = str(int(match[1]))
    return f"0{len(integer):03}{integer}{(match[2] or '').rstrip('0')}\1"


def sort_names(names: Collection[str]) -> list[str]:
    """Sort in natural order. In names such as 1.9 and 1.10 the dot separates two integers."""
    fractions = set(_FRACTION.findall("/".join(names)))
    long_fractions = [fraction for fraction in fractions if len(fraction) > 1]
    is_counter = (
        len(set(map(len, fractions))) > 1
        and any(fraction.endswith("0") for fraction in long_fractions)
        and not any(fraction.startswith("0") for fraction in long_fractions)
    )
    has_decimals = bool(fractions) and not is_counter
    return sorted(names, key=partial(get_natural_sort_key, has_decimals=has_decimals))


def normalize_name(name: str) -> str:
    """Return `name` as a file system compares it that ignores case and Unicode normalisation."""
    return unicodedata.normalize("NFC", name).casefold()


def get_suffix(name: str) -> str:
    return name[name.rfind(".") :].lower() if "." in name else ""


def is_still_sequence(path: str | os.PathLike[str]) -> bool:
    """Return whether `path` is a directory, or a pattern with * for some files of a directory."""
    path = Path(path)
    return path.is_dir() or ("*" in path.name and not path.exists() and path.parent.is_dir())


def walk_directories(root: Path, exclude: Collection[Path] = ()) -> Iterator[DirectoryListing]:
    """Yield `root` and each directory below it, except `exclude` and the results of runs."""
    excluded = {path.resolve() for path in exclude}
    stack = [(root, frozenset([root.resolve()]))]
    while stack:
        directory, ancestors = stack.pop()
        try:
            names, subdirectories = list_directory(directory)
        except FileError as error:
            yield DirectoryListing(directory, [], error)
            continue
        yield DirectoryListing(directory, names)
        for name in reversed(subdirectories):
            resolved = (directory / name).resolve()
            # A link to an ancestor would form a cycle.
            if resolved not in excluded and resolved not in ancestors:
                stack.append((directory / name, ancestors | {resolved}))


def list_directory(directory: Path) -> tuple[list[str], list[str]]:
    """Return the sorted names of the files and of the subdirectories."""
    files: set[str] = set()
    subdirectories: set[str] = set()
    with wrap_read_errors(directory), os.scandir(directory) as entries:
        for entry in entries:
            if not entry.name.startswith((".", "~$")) and entry.name not in _SYSTEM_DIRECTORIES:
                (subdirectories if entry.is_dir() else files).add(entry.name)
    if RECORD in files:
        with suppress(FileError):
            results = {*_RUN_FILES, *read_record(directory)["outputs"]}
            files, subdirectories = files - results, subdirectories - results
    return sort_names(files), sort_names(subdirectories)


def list_frame_files(listing: DirectoryListing, raw: RawLayout | None = None) -> list[str]:
    """Return the names of the files that should hold frames, and not labels, logs or notes."""
    suffixes = FRAME_SUFFIXES | RAW_SUFFIXES if raw else FRAME_SUFFIXES
    return [
        name
        for name in listing.names
        if (suffix := get_suffix(name)) in suffixes
        and not (suffix == ".csv" and _is_table(listing.directory / name))
    ]


def split_stills(
    directory: Path, names: Iterable[str], raw: RawLayout | None = None
) -> tuple[list[str], list[str]]:
    """Return the names of the stills, and those of the videos and stacks."""
    stills: list[str] = []
    sequences: list[str] = []
    still_sizes: dict[str, int] = {}
    for name in names:
        suffix = get_suffix(name)
        if not (is_still := suffix in STILL_SUFFIXES):
            path = directory / name
            size = path.stat().st_size if path.is_file() else 0
            # Opening each of 100,000 TIFFs is slow, so one of a known still's size is a still.
            known_size = still_sizes.get(suffix, -1)
            is_still = size / _SIMILAR_SIZE_RATIO <= known_size <= size * _SIMILAR_SIZE_RATIO
            if not is_still:
                is_still = not is_sequence_file(path, raw)
                if is_still and suffix not in VIDEO_SUFFIXES:
                    still_sizes[suffix] = size
        (stills if is_still else sequences).append(name)
    return stills, sequences


def _is_table(path: Path) -> bool:
    """Return whether a CSV file has a header or only a few columns, as labels and logs do."""
    try:
        with wrap_read_errors(path):
            return path.is_file() and (find_table_header(path) is not None or is_narrow_list(path))
    except FileError:
        return False
