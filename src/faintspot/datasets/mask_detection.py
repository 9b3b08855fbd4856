"""Recognising masks by their pixels, where they are stored among the frames."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from faintspot.core.errors import FileError
from faintspot.datasets.inventory import FileInventory
from faintspot.datasets.items import DatasetItem
from faintspot.datasets.mask_values import interleave
from faintspot.io.masks import read_mask

_MAX_MASK_COVERAGE = 0.2
_MAX_SPARSE_MASK_COVERAGE = 0.05
_MAX_MASK_LEVELS = 8
_PROBE_COUNT = 8
_LAST_TOKEN = re.compile(r"(.*)[_.-]([^/_.-]+)")


def separate_paired_masks(inventory: FileInventory) -> FileInventory | None:
    """Split pairs such as `007_1.png` and `007_2.png` into frames and masks.

    Return None unless every name has one of two endings, and the files of just one are masks.
    """
    by_ending: dict[str, list[DatasetItem]] = defaultdict(list)
    for item in inventory.frames:
        match = _LAST_TOKEN.fullmatch(item.key)
        if not match or item.is_clip or len(by_ending) > 2:
            return None
        by_ending[match[2]].append(item._replace(key=match[1]))
    if len(by_ending) != 2:
        return None
    frames, masks = sorted(by_ending.values(), key=_compute_mask_fraction)
    is_paired = {item.key for item in frames} & {item.key for item in masks}
    if is_paired and _compute_mask_fraction(frames) == 0 and _compute_mask_fraction(masks) > 0:
        return replace(inventory, frames=frames, masks=masks)
    return None


def find_mask_among_frames(frames: list[DatasetItem]) -> Path | None:
    """Return a mask from among `frames`, if their names follow more than one pattern.

    The largest file of each pattern represents it, and the most compressible are decoded.
    """
    groups: dict[tuple[Path, str], list[Path]] = defaultdict(list)
    for item in frames:
        if not item.is_clip:
            pattern = re.sub(r"^\d+|\d\d+", "#", item.path.name)
            groups[item.path.parent, pattern].append(item.path)
    if len(groups) < 2:
        return None
    largest = (
        max(interleave(g, _PROBE_COUNT)[:_PROBE_COUNT], key=_get_size) for g in groups.values()
    )
    candidates = sorted(largest, key=_get_size)
    mask = next(filter(_is_mask, candidates[:_PROBE_COUNT]), None)
    return mask if mask and not all(map(_is_mask, reversed(candidates[-_PROBE_COUNT:]))) else None


def _compute_mask_fraction(items: list[DatasetItem]) -> float:
    probes = interleave(items, _PROBE_COUNT)[:_PROBE_COUNT]
    return sum(_is_mask(item.path) for item in probes) / len(probes)


def _is_mask(path: Path) -> bool:
    """Return whether an image is mostly zero, and is either very sparse or has few levels."""
    with suppress(FileError):
        values = read_mask(path)
        coverage = float(np.count_nonzero(values) / values.size)
        if 0 < coverage < _MAX_MASK_COVERAGE:
            level_count = len(np.unique(values[values != 0]))
            return coverage < _MAX_SPARSE_MASK_COVERAGE or level_count <= _MAX_MASK_LEVELS
    return False


def _get_size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0
