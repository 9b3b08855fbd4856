"""Matching per-image label files to frames by name, where several directories may compete."""

import filecmp
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from faintspot.core.errors import FileError
from faintspot.datasets.items import DatasetItem
from faintspot.datasets.naming import LABEL_DIRECTORY, LABEL_WORD, get_frame_key, parse_split_name
from faintspot.io.directories import normalize_name


class LabelFileIndex:
    """Label files, indexed by the frames that they are named after.

    Where two directories label the same frame, the lower-priority one is dropped whole, so that
    `point_masks/` never fills a gap in `masks/`.
    """

    def __init__(self, files: Iterable[DatasetItem]) -> None:
        groups: dict[tuple[str, str], list[DatasetItem]] = defaultdict(list)
        for file in files:
            groups[file.split, get_frame_key(file)].append(file)
        superseded: set[Path | None] = set()
        for group in groups.values():
            if len(group) > 1:
                priorities = {f.label_directory: _get_priority(f.label_directory) for f in group}
                highest = max(priorities.values())
                superseded.update(d for d, priority in priorities.items() if priority < highest)
        self._groups = {
            key: remaining
            for key, group in groups.items()
            if (remaining := [file for file in group if file.label_directory not in superseded])
        }
        self.files = [file for group in self._groups.values() for file in group]

    def get_candidates(self, frames: DatasetItem) -> list[DatasetItem]:
        key = normalize_name(frames.key)
        return self._groups.get((frames.split, key)) or self._groups.get(("", key), [])

    def find_file(self, frames: DatasetItem) -> DatasetItem | None:
        """Return the label file of `frames`. Raises `FileError` if two different ones match."""
        if not (candidates := self.get_candidates(frames)):
            return None
        first, *others = candidates
        for other in others:
            if not filecmp.cmp(first.path, other.path, shallow=False):
                raise FileError(
                    frames.path,
                    f"has ambiguous labels, {first.path} and {other.path}: keep one of them",
                )
        return first


def _get_priority(directory: Path | None) -> tuple[int, bool]:
    """Rank `masks` over `labels`, both over a file beside its frame, and all over `point_masks`."""
    match = directory and LABEL_DIRECTORY.fullmatch(directory.name)
    if not match:
        return 1, False
    qualifier = match[1]
    if not qualifier or parse_split_name(qualifier) or LABEL_WORD.fullmatch(qualifier):
        return 2, "mask" in match[0].lower()
    return 0, False
