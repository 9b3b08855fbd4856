"""Looking up files by the partial paths that split lists and label tables give."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from faintspot.datasets.items import DatasetItem
from faintspot.io.directories import normalize_name

type _PathParts = tuple[str, ...]


class PathIndex:
    """An index by path suffix: a query may omit leading directories or have extra ones."""

    def __init__(self, items: Iterable[DatasetItem], root: Path) -> None:
        self._files: dict[_PathParts, list[DatasetItem]] = defaultdict(list)
        self._directories: dict[_PathParts, list[DatasetItem]] = defaultdict(list)
        for item in items:
            path = _split_path("/".join(item.path.parts[len(root.parts) :]))
            key = _split_path(item.key)
            for tail in {*_iterate_tails(path), *_iterate_tails(path[:-1] + key[-1:]), key}:
                self._files[tail].append(item)
            for tail in {*_iterate_tails(path[:-1]), key[:-1]}:
                self._directories[tail].append(item)

    def find_files(self, name: str) -> list[DatasetItem]:
        """Return the items with the longest match of `name`, whatever its file extension."""
        parts = _split_path(name)
        for tail in _iterate_tails(parts):
            without_extension = (*tail[:-1], tail[-1].rpartition(".")[0])
            items = self._files.get(tail) or self._files.get(without_extension, [])
            if items := items if tail == parts else _filter_by_depth(items, len(tail)):
                return items
        return []

    def find_directory(self, name: str) -> list[DatasetItem]:
        """Return the items in the directories with the longest match of `name`."""
        parts = _split_path(name)
        partial_matches = (
            _filter_by_depth(self._directories.get(tail, []), len(tail) + 1)
            for tail in _iterate_tails(parts)
        )
        return self._directories.get(parts) or next(filter(None, partial_matches), [])


def _filter_by_depth(items: list[DatasetItem], depth: int) -> list[DatasetItem]:
    """Keep the items whose whole key was matched, so that seq2/5 never matches seq1/5."""
    return [item for item in items if item.key.count("/") < depth]


def _split_path(name: str) -> _PathParts:
    return tuple(
        part for part in re.split(r"[/\\]", normalize_name(name)) if part not in ("", ".", "..")
    )


def _iterate_tails(parts: _PathParts) -> Iterator[_PathParts]:
    return (parts[start:] for start in range(len(parts)))
