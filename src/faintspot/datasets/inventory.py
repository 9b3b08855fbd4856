"""Classifying a dataset's files as frames, masks or other files, by their names."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from faintspot.datasets.items import DatasetItem
from faintspot.datasets.naming import (
    IMAGE_DIRECTORY,
    LABEL_DIRECTORY,
    LABEL_ENDING,
    LABEL_WORD,
    get_frame_key,
    parse_split_name,
)
from faintspot.io.directories import (
    DirectoryListing,
    get_suffix,
    list_frame_files,
    normalize_name,
    split_stills,
    walk_directories,
)

_VISIBLE_CHANNEL = re.compile(r"(?i)(?:rgb|visible)(?:_label)?\.")


@dataclass
class FileInventory:
    """The files in and below a dataset's root directory."""

    root: Path
    frames: list[DatasetItem] = field(default_factory=list)
    masks: list[DatasetItem] = field(default_factory=list)
    sidecars: list[DatasetItem] = field(default_factory=list)
    """Every file that holds no pixels: label files, split lists, logs and documentation."""
    expects_labels: bool = False
    """Whether some directory is named for images or labels."""

    def get_sidecars(self, *suffixes: str) -> list[DatasetItem]:
        return [item for item in self.sidecars if get_suffix(item.path.name) in suffixes]


class _DirectoryRole(NamedTuple):
    role: str
    """One of "images", "labels" and ""."""
    split: str
    key_prefix: str
    label_directory: Path | None


def scan_directory(root: Path, *, strict: bool = True, recursive: bool = True) -> FileInventory:
    """List the files under `root`. With `strict`, an unreadable directory raises `FileError`.

    If some directory is named for images, images in unnamed directories are not frames.
    """
    inventory = FileInventory(root)
    unassigned: list[DatasetItem] = []
    for listing in walk_directories(root):
        if listing.error and strict:
            raise listing.error
        role, split, key_prefix, label_directory = _classify_directory(root, listing.directory)
        inventory.expects_labels |= bool(role)
        images = _list_images(listing, role)
        clips = set(split_stills(listing.directory, images)[1])
        image_names = set(images)
        destination = {"images": inventory.frames, "labels": inventory.masks, "": unassigned}[role]
        for name in _exclude_visible_channel(listing, clips):
            path, key = listing.directory / name, key_prefix + _get_stem(name)
            item = DatasetItem(path, key, split, name in clips, label_directory=label_directory)
            (destination if name in image_names else inventory.sidecars).append(item)
        if not recursive:
            break
    candidates = inventory.frames or unassigned
    keys = {normalize_name(item.key) for item in candidates}
    inventory.frames = []
    for item in candidates:
        is_mask = LABEL_ENDING.search(item.key) and get_frame_key(item) in keys
        (inventory.masks if is_mask else inventory.frames).append(item)
    return inventory


def _list_images(listing: DirectoryListing, role: str) -> list[str]:
    """Return the files that hold pixels. A CSV located or named like labels is never a matrix."""
    names = list_frame_files(listing)
    stems = {_get_stem(name) for name in names if get_suffix(name) != ".csv"}
    return [
        name
        for name in names
        if get_suffix(name) != ".csv"
        or not (role == "labels" or _get_stem(name) in stems or LABEL_WORD.search(name))
    ]


def _exclude_visible_channel(listing: DirectoryListing, clips: set[str]) -> list[str]:
    """Omit a visible-light clip and its labels beside an infrared clip, as Anti-UAV has them."""
    stems = {_get_stem(name).lower() for name in clips}
    if not (stems & {"ir", "infrared"} and stems & {"rgb", "visible"}):
        return listing.names
    return [name for name in listing.names if not _VISIBLE_CHANNEL.match(name)]


def _get_stem(name: str) -> str:
    return name.rpartition(".")[0] or name


def _classify_directory(root: Path, directory: Path) -> _DirectoryRole:
    role, split, key_prefix, label_directory = "", "", "", None
    ancestor = root
    for name in directory.relative_to(root).parts:
        ancestor /= name
        label_match = LABEL_DIRECTORY.fullmatch(name)
        # Below images/, a qualified name such as night_images is the name of a sequence.
        if (match := label_match or IMAGE_DIRECTORY.fullmatch(name)) and not (role and match[1]):
            label_directory = ancestor if label_match else label_directory
            role = "labels" if label_directory else "images"
            split = split or parse_split_name(match[1] or "")
        elif not split and parse_split_name(name):
            # A directory above a split, as in Sequences/test, only groups the splits.
            split, key_prefix = parse_split_name(name), key_prefix if role else ""
        else:
            key_prefix += name + "/"
    return _DirectoryRole(role, split, key_prefix, label_directory)
