"""Deciding which stills of a directory are the frames of which sequence."""

import re
from fnmatch import fnmatchcase
from os import PathLike
from pathlib import Path

import numpy as np

from faintspot.core.errors import FileError
from faintspot.core.frame import Pixels
from faintspot.io.directories import (
    DirectoryListing,
    get_suffix,
    list_directory,
    list_frame_files,
    split_stills,
)
from faintspot.io.errors import wrap_read_errors
from faintspot.io.formats import decode_frames, detect_format, read_stored_frames
from faintspot.io.name_groups import build_pattern, get_stem, get_template, group_by, split_series
from faintspot.io.raw import RawLayout
from faintspot.io.similarity import is_same_image
from faintspot.io.warnings import warn_once

MASK_WORD = re.compile(
    r"(?i)(?<![a-z])(?:masks?|labels?|annotations?|gts?|ground[_ -]?truths?|truths?|pixels0|"
    r"seg|segmentation[a-z]*)(?![a-z])"
)
_MAX_MASK_VALUE_COUNT = 32
_MIN_MASK_BACKGROUND_FRACTION = 0.9
_LOSSY_SUFFIXES = (".jpg", ".jpeg", ".webp", ".gif")


def list_stills(path: str | PathLike[str], raw: RawLayout | None = None) -> list[Path]:
    """Return the file of each frame of a directory or a pattern, by the frame's index."""
    path = Path(path)
    directory = path if path.is_dir() else path.parent
    listing = DirectoryListing(directory, list_directory(directory)[0])
    all_names = split_stills(directory, list_frame_files(listing, raw), raw)[0]
    sequences = group_stills(directory, remove_masks(directory, all_names, raw), raw)
    if directory != path:
        pattern = path.name.replace("[", "[[]")
        names = sequences.get(path.name) or [n for n in all_names if fnmatchcase(n, pattern)]
    elif len(sequences) > 1:
        examples = ", ".join(list(sequences)[:4])
        raise FileError(path, f"holds {len(sequences)} sequences ({examples}): give one's pattern")
    else:
        names = next(iter(sequences.values()), [])
    return [directory / name for name in names]


def group_stills(directory: Path, names: list[str], raw: RawLayout | None) -> dict[str, list[str]]:
    """Return the file names of each sequence by its pattern, which is "" if there is only one."""
    # Among images, a CSV is a sidecar or a second export of one of them.
    names = [name for name in names if get_suffix(name) != ".csv"] or names
    if not names:
        return {}
    series = split_series(names)
    if 2 * sum(len(group) for group in series if len(set(map(get_stem, group))) > 1) < len(names):
        series = [names]
    groups = [group for group in series for group in _split_exports(directory, group, raw)]
    sequences = [group for group in groups if len(group) > 1] or groups[:1]
    if strays := [group[0] for group in groups if len(group) == 1 and group is not sequences[0]]:
        examples = ", ".join(strays[:3])
        warn_once(f"{directory}: skipped {len(strays)} still(s) outside every sequence: {examples}")
    if len(sequences) == 1:
        return {"": sequences[0]}
    return {build_pattern(group): group for group in sequences}


def remove_masks(directory: Path, names: list[str], raw: RawLayout | None) -> list[str]:
    """Return `names` without the masks that lie beside the frames, such as 001_mask.png."""
    if not MASK_WORD.search("/".join(names)):
        return names
    groups = group_by(filter(MASK_WORD.search, names), get_template)
    masks = {name for group in groups if is_mask_file(directory / group[0], raw) for name in group}
    if not masks or len(masks) == len(names):
        return names
    warn_once(f"{directory}: skipped {len(masks)} mask(s), such as {min(masks)}")
    return [name for name in names if name not in masks]


def is_mask_file(path: Path, raw: RawLayout | None) -> bool:
    """Return whether an image has a few unique values or an exactly constant background."""
    try:
        with wrap_read_errors(path):
            format_name = detect_format(path, raw)
            if format_name in ("VIDEO", "FFF", "CPTV"):
                return False
            values = next(read_stored_frames(path, format_name, raw))
    except FileError:
        return False
    counts = np.unique_counts(np.atleast_3d(values)[..., 0]).counts
    is_sparse = counts.max() >= _MIN_MASK_BACKGROUND_FRACTION * counts.sum()
    return bool(
        is_sparse or (len(counts) <= _MAX_MASK_VALUE_COUNT and 2 * counts.max() > counts.sum())
    )


def _split_exports(directory: Path, names: list[str], raw: RawLayout | None) -> list[list[str]]:
    """Separate 001.tif from 001.jpg. Of two exports of the same frames, keep the deeper one."""
    duplicates = next((group for group in group_by(names, get_stem) if len(group) > 1), None)
    if duplicates is None:
        return [names]
    samples = {get_suffix(name): _read_pixels(directory / name, raw) for name in duplicates}
    groups = {get_suffix(group[0]): group for group in group_by(names, get_suffix)}

    def rank(suffix: str) -> tuple[int, int, bool]:
        depth = getattr(samples[suffix], "itemsize", 0)
        return len(groups[suffix]), depth, suffix not in _LOSSY_SUFFIXES

    best, *others = sorted(samples, key=rank, reverse=True)
    for suffix in others:
        first, second = samples[best], samples[suffix]
        if first is not None and second is not None and is_same_image(first, second):
            warn_once(f"{directory}: skipped the {suffix} files, which repeat the {best} frames")
            del groups[suffix]
    return list(groups.values())


def _read_pixels(path: Path, raw: RawLayout | None) -> Pixels | None:
    try:
        with wrap_read_errors(path):
            return next(decode_frames(path, detect_format(path, raw), raw)).pixels
    except FileError:
        return None
