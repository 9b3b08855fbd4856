"""Expanding the paths that a user gives into files and sequences, each with an output name."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain, count
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from faintspot.core.errors import UsageError
from faintspot.io.addresses import is_stream_address, redact_address
from faintspot.io.directories import (
    get_suffix,
    is_still_sequence,
    list_frame_files,
    normalize_name,
    split_stills,
    walk_directories,
)
from faintspot.io.formats import FRAME_SUFFIXES, is_sequence_file
from faintspot.io.frames import get_frame_count
from faintspot.io.raw import RawLayout
from faintspot.io.sequences import MASK_WORD, group_stills, is_mask_file, remove_masks
from faintspot.io.sequences import list_stills as list_stills
from faintspot.io.warnings import warn_once

_SIDECAR_SUFFIXES = {
    *(".txt", ".md", ".json", ".xml", ".yaml", ".yml", ".srt", ".xmp", ".log", ".ini", ".db"),
}


class Input(NamedTuple):
    """A file, a directory or a pattern. An unreadable one fails when `read_frames` opens it."""

    path: Path
    name: str
    """The unique stem of its outputs, with its subdirectories."""


def find_inputs(
    paths: Iterable[str | PathLike[str]],
    exclude: Collection[Path] = (),
    raw: RawLayout | None = None,
) -> Iterator[Input]:
    """Yield the files in `paths`, and the files of frames in and below its directories."""
    return _expand_paths(paths, exclude, raw, lambda directory, names: names)


def find_sequences(
    paths: Iterable[str | PathLike[str]],
    exclude: Collection[Path] = (),
    raw: RawLayout | None = None,
) -> Iterator[Input]:
    """Yield each video and stack, and each sequence of stills as its directory or its pattern."""
    roots = [Path(path) for path in paths]
    stills = (path for path in roots if path.is_file() and _is_readable_still(path, raw))
    if (still := next(stills, None)) and next(stills, None):
        raise UsageError(f"{still} is one frame: to track through stills, give their directory")

    def select_sequences(directory: Path, names: list[str]) -> list[str]:
        still_names, sequence_names = split_stills(directory, names, raw)
        return [*group_stills(directory, still_names, raw), *sequence_names]

    return _expand_paths(roots, exclude, raw, select_sequences)


def _expand_paths(
    paths: Iterable[str | PathLike[str]],
    exclude: Collection[Path],
    raw: RawLayout | None,
    select: Callable[[Path, list[str]], list[str]],
) -> Iterator[Input]:
    """`select` maps a directory's frame files to its inputs; "" stands for the directory itself."""
    namer = _OutputNamer()
    for root in dict.fromkeys(map(Path, paths)):
        if is_stream_address(root):
            address = redact_address(str(root))
            raise UsageError(
                f"{address} is a stream, where a recording is required: record it first"
            )
        if not root.is_dir():
            yield Input(root, namer.allocate_file_name("", root))
            continue
        has_inputs = False
        prefixes = {root: ""}
        unknown_suffixes: Counter[str] = Counter()
        for listing in walk_directories(root, exclude):
            directory, names = listing.directory, list_frame_files(listing, raw)
            if directory != root:
                prefixes[directory] = namer.allocate_prefix(
                    prefixes[directory.parent], directory.name
                )
            unknown_suffixes.update(_find_unknown_suffixes(listing.names, names))
            names = _remove_labels(root, directory, names, raw)
            for name in [""] if listing.error else select(directory, names):
                has_inputs = True
                path, prefix = directory / name, prefixes[directory]
                yield Input(
                    path,
                    (namer.allocate_file_name if name else namer.allocate_directory_name)(
                        prefix, path
                    ),
                )
        if unknown_suffixes:
            counts = ", ".join(f"{n} {suffix}" for suffix, n in unknown_suffixes.most_common(5))
            warn_once(f"{root}: skipped files in no known format of frames: {counts}")
        if not has_inputs:
            yield Input(root, namer.allocate_directory_name("", root))


def _remove_labels(
    root: Path, directory: Path, names: list[str], raw: RawLayout | None
) -> list[str]:
    """Return `names` without masks. Both the name and the content must be those of a mask."""
    parts = directory.relative_to(root).parts
    label_directory = next(filter(MASK_WORD.search, parts), None)
    if names and label_directory and is_mask_file(directory / names[0], raw):
        warn_once(f"{root}: skipped the masks in {label_directory}")
        return []
    return remove_masks(directory, names, raw)


def _find_unknown_suffixes(names: list[str], frame_names: list[str]) -> Iterator[str]:
    known = _SIDECAR_SUFFIXES | FRAME_SUFFIXES | {"", *map(get_suffix, frame_names)}
    return (suffix for suffix in map(get_suffix, names) if suffix not in known)


def _is_readable_still(path: Path, raw: RawLayout | None) -> bool:
    return not is_sequence_file(path, raw) and get_frame_count(path, raw) == 1


class _OutputNamer:
    """Allocates output names. An input keeps its stem unless an earlier input has it."""

    def __init__(self) -> None:
        self._is_prefix: dict[str, bool] = {}

    def allocate_file_name(self, prefix: str, path: Path) -> str:
        name = path.name
        if "*" in name and is_still_sequence(path):
            stem, _, suffix = name.replace("*", "").rpartition(".")
            name = f"{stem.strip('_-. ') or path.parent.resolve().name}.{suffix}"
        stem, _, suffix = name.rpartition(".")
        if not stem.strip("."):
            return self._allocate_name([prefix + (name.strip(".") or "_")], is_prefix=False)
        return self._allocate_name([prefix + stem, f"{prefix}{stem}_{suffix}"], is_prefix=False)

    def allocate_prefix(self, prefix: str, name: str) -> str:
        """Directories of one name share a prefix, but never with a video's directory of masks."""
        return self._allocate_name([prefix + name], is_prefix=True) + "/"

    def allocate_directory_name(self, prefix: str, directory: Path) -> str:
        """Name a directory that is itself a sequence."""
        name = prefix.removesuffix("/")
        if name and self._is_prefix.get(normalize_name(name + "/")) is None:
            self._is_prefix[normalize_name(name + "/")] = False
            return name
        return self._allocate_name([name or directory.resolve().name or "frames"], is_prefix=False)

    def _allocate_name(self, candidates: list[str], is_prefix: bool) -> str:
        for name in chain(candidates, (f"{candidates[0]}~{number}" for number in count(2))):
            is_used_as_prefix = self._is_prefix.get(normalize_name(name))
            if is_used_as_prefix is None or (is_used_as_prefix and is_prefix):
                break
        self._is_prefix[normalize_name(name)] = is_prefix
        return name
