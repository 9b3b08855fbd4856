"""Selecting the items of one split, by a YOLO configuration, by list files or by directories."""

import filecmp
import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from faintspot.core.errors import FileError
from faintspot.datasets.formats.box_list import is_box_list, read_box_list
from faintspot.datasets.formats.yolo import YoloConfig
from faintspot.datasets.index import PathIndex
from faintspot.datasets.inventory import FileInventory
from faintspot.datasets.items import DatasetItem, create_missing_item
from faintspot.datasets.naming import parse_split_name
from faintspot.io.delimited import read_text
from faintspot.io.errors import wrap_read_errors
from faintspot.io.warnings import warn_once

SPLITS = ("train", "val", "test", "all")
_LIST_STEM = re.compile(r"(?i)(trainval|train|val|valid|test)(?:[_-].*)?")
_PREFERRED_LIST_DIRECTORIES = ("img_idx", "idx_427", "50_50", "Segmentation", "Main")

type _Selectors = dict[str, Callable[[], list[DatasetItem]]]
"""For each split that exists, a callable that returns its items."""


def select_split(
    inventory: FileInventory, items: list[DatasetItem], split: str, config: YoloConfig | None = None
) -> list[DatasetItem]:
    """Return the items of `split`, in the order of its list file if it has one."""
    if split == "all":
        return items
    root, selectors = inventory.root, _find_splits(inventory, items, config)
    if not selectors:
        if parse_split_name(root.resolve().name) != split:
            warn_once(f"{root}: has no train and test split, so all of it is used")
        return items
    if split == "test" and "test" not in selectors and "val" in selectors:
        warn_once(f"{root}: has no test split, so its val split is used")
        split = "val"
    if split in selectors:
        return selectors[split]()
    if split == "train":
        held_out = [item for select in selectors.values() for item in select()]
        if remainder := _exclude_items(items, held_out):
            return remainder
    raise FileError(root, f"has no {split} split; it has {', '.join(sorted(selectors))}, all")


def resolve_config_entry(config: YoloConfig, root: Path, entry: str) -> Path | None:
    """Return the path under `root` that the longest suffix of a split entry names."""
    parts = [part for part in entry.split("/") if part not in ("", ".", "..")]
    bases = (config.path.parent / config.root, config.path.parent, root)
    # A relative entry keeps all its parts, so that a missing test/images never matches images.
    is_absolute = entry.startswith("/") or ":" in entry
    for start in range(len(parts) if is_absolute or len(parts) > 2 else 1):
        for base in bases if is_absolute or len(parts) - start > 1 or not start else ():
            path = base.joinpath(*parts[start:]).resolve()
            if path.exists() and path.is_relative_to(root.resolve()):
                return root / path.relative_to(root.resolve())
    return None


def _find_splits(
    inventory: FileInventory, items: list[DatasetItem], config: YoloConfig | None
) -> _Selectors:
    root = inventory.root
    if config and config.splits:
        # Exporters write a test entry whether or not the split exists.
        return {
            split: partial(_select_config_entries, config, root, entries, items)
            for split, entries in config.splits.items()
            if split != "test" or any(resolve_config_entry(config, root, e) for e in entries)
        }
    if lists := _find_list_files(inventory):
        return {split: partial(_select_listed, path, root, items) for split, path in lists.items()}
    by_split = defaultdict(list)
    for item in items:
        by_split[item.split].append(item)
    return {split: members.copy for split, members in by_split.items() if split}


def _select_config_entries(
    config: YoloConfig, root: Path, entries: list[str], items: list[DatasetItem]
) -> list[DatasetItem]:
    selected: dict[Path, DatasetItem] = {}
    for entry in entries:
        path = resolve_config_entry(config, root, entry)
        if path and path.is_file():
            members = _select_listed(path, root, items)
        else:
            members = [item for item in items if path and item.path.is_relative_to(path)]
        if not members:
            raise FileError(config.path, f"names {entry}, which holds no images under {root}")
        selected |= {item.path: item for item in members}
    return list(selected.values())


def _find_list_files(inventory: FileInventory) -> dict[str, Path]:
    """Return the list file of each split, all from the highest-priority directory."""
    frame_keys = {item.key for item in inventory.frames}
    by_directory: dict[Path, list[tuple[str, Path]]] = defaultdict(list)
    for file in inventory.get_sidecars(".txt"):
        # A file such as test_01.txt may instead hold the labels of a frame of that name.
        is_label_file = file.key in frame_keys or file.path.parent.name.lower() == "labels"
        if (match := _LIST_STEM.fullmatch(file.path.stem)) and not is_label_file:
            by_directory[file.path.parent].append((match[1].lower(), file.path))
    if not by_directory:
        return {}
    preferred = {name: rank for rank, name in enumerate(_PREFERRED_LIST_DIRECTORIES)}
    ranks = {d: (preferred.get(d.name, len(preferred)), len(d.parts)) for d in by_directory}
    directory, *tied = (d for d, rank in ranks.items() if rank == min(ranks.values()))
    if tied:
        raise FileError(inventory.root, f"has split lists in both {directory} and {tied[0]}")
    dataset_name = inventory.root.resolve().name.lower()
    lists: dict[str, Path] = {}
    # A list named after the dataset takes priority, and then trainval over train.
    for word, path in sorted(
        by_directory[directory],
        key=lambda pair: (not pair[1].stem.lower().endswith(dataset_name), pair[0] != "trainval"),
    ):
        lists.setdefault(parse_split_name(word), path)
    return lists


def _select_listed(path: Path, root: Path, items: list[DatasetItem]) -> list[DatasetItem]:
    """Each line names a file or a directory of frames, optionally followed by other fields."""
    with wrap_read_errors(path):
        lines = read_box_list(path).by_source if is_box_list(path) else read_text(path).split("\n")
    index = PathIndex(items, root)
    selected: dict[Path, DatasetItem] = {}
    for name in (line.strip().strip('"') for line in lines):
        if name and not name.startswith("#"):
            matches = index.find_directory(name) or index.find_files(name)
            matches = matches or index.find_files(name.split()[0])
            selected |= {item.path: item for item in matches or [create_missing_item(path, name)]}
    if not selected:
        raise FileError(path, "lists nothing")
    return list(selected.values())


def _exclude_items(items: list[DatasetItem], held_out: list[DatasetItem]) -> list[DatasetItem]:
    """Remove `held_out` and byte-identical copies of it, which would leak into training."""
    held_out_paths = {item.path for item in held_out}
    namesakes = defaultdict(list)
    for path in filter(Path.is_file, held_out_paths):
        namesakes[path.name].append(path)
    return [
        item
        for item in items
        if item.path not in held_out_paths
        and not any(filecmp.cmp(item.path, p, False) for p in namesakes.get(item.path.name, ()))
    ]
