"""Opening a dataset from a directory, a label table, a YOLO configuration or a clip."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from faintspot.core.errors import FileError, UsageError
from faintspot.datasets.association import associate_tables
from faintspot.datasets.dataset import Dataset
from faintspot.datasets.formats.box_list import is_box_list, read_box_list
from faintspot.datasets.formats.csv_rows import REVIEW_COLUMNS, read_csv_rows
from faintspot.datasets.formats.csv_table import read_csv_table
from faintspot.datasets.formats.yolo import YoloConfig, read_yolo_config
from faintspot.datasets.inventory import FileInventory, scan_directory
from faintspot.datasets.items import DatasetItem, TargetFreeLabels
from faintspot.datasets.label_tables import read_json_table
from faintspot.datasets.labelling import ClassNames, collect_classes, label_items
from faintspot.datasets.naming import LABEL_DIRECTORY, LABEL_WORD, get_frame_key
from faintspot.datasets.review import open_review
from faintspot.datasets.sequences import group_samples
from faintspot.datasets.splits import SPLITS, resolve_config_entry, select_split
from faintspot.io.directories import get_suffix, normalize_name
from faintspot.io.errors import wrap_read_errors
from faintspot.io.frames import is_sequence

_YAML_SUFFIXES = (".yaml", ".yml")
_TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".txt")

type _LabelledItems = tuple[list[DatasetItem], ClassNames]


def open_dataset(
    path: str | PathLike[str], split: str = "test", classes: Sequence[str] | None = None
) -> Dataset:
    """Open one split of a labelled set. Its layout and label format are detected.

    Parameters
    ----------
    path
        A directory or a YOLO YAML file; or a label table, review or clip, which is used whole.
    split
        "train", "val", "test" or "all".
    classes
        The names of mask values 1, 2, ..., or of YOLO's class indices 0, 1, ...

    Returns
    -------
    Dataset
        Iterating yields `(frame, truth)` pairs. Frames are decoded on demand.

    Raises
    ------
    FileError
        If the layout is not recognised, or if the labels may be in an unsupported format. An
        error in the labels of one sample is raised when that sample is read.
    """
    names = tuple(map(str.strip, classes.split(",") if isinstance(classes, str) else classes or ()))
    if split not in SPLITS:
        raise UsageError(f"unknown split {split!r}; the splits are {', '.join(SPLITS)}")
    if len(set(names) - {""}) < len(names):
        raise UsageError(f"class names must differ and not be blank: {', '.join(names)}")
    path, config = Path(path), None
    if get_suffix(path.name) in _YAML_SUFFIXES and path.is_file():
        config = _read_config(path)
        root = path.parent / (config.root if config else "")
        path = root if root.is_dir() else path.parent
    if path.is_dir():
        items, names = _open_directory(path, split, names, config)
    else:
        with wrap_read_errors(path):
            path.stat()
            if get_suffix(path.name) == ".csv" and read_csv_rows(path)[0].keys() & REVIEW_COLUMNS:
                return open_review(path)
            is_table = get_suffix(path.name) in _TABLE_SUFFIXES
            items, names = _open_table(path, names) if is_table else _open_clip(path, names)
    samples = group_samples(_disambiguate_keys(items))
    name = path.resolve().name if path.is_dir() else path.stem
    return Dataset(name, tuple(samples), not all(sample.is_still for sample in samples), names)


def _read_config(path: Path) -> YoloConfig | None:
    with wrap_read_errors(path):
        return read_yolo_config(path)


def _find_config(inventory: FileInventory) -> YoloConfig | None:
    """Return the YOLO configuration in a directory. `data.yaml` takes priority over others."""
    paths = [file.path for file in inventory.get_sidecars(*_YAML_SUFFIXES)]
    preferred = [path for path in paths if path.stem.lower() in ("data", "dataset")]
    configs = list(filter(None, map(_read_config, preferred[:1] or paths)))
    with_splits = [config for config in configs if config.splits]
    for other in with_splits[1:]:
        if other.splits != with_splits[0].splits:
            cause = f"and {other.path} define different splits: give the path of one of them"
            raise FileError(with_splits[0].path, cause)
    return next(iter(with_splits or configs), None)


def _open_directory(
    root: Path, split: str, classes: ClassNames, config: YoloConfig | None
) -> _LabelledItems:
    inventory = scan_directory(root)
    if not inventory.frames:
        raise FileError(root, "holds no images or clips")
    if config := config or _find_config(inventory):
        entries = [entry for entries in config.splits.values() for entry in entries]
        list_files = {resolve_config_entry(config, root, entry) for entry in entries}
        inventory.sidecars = [file for file in inventory.sidecars if file.path not in list_files]
    items, classes = label_items(inventory, classes, config)
    return select_split(inventory, items, split, config), classes


def _open_table(path: Path, classes: ClassNames) -> _LabelledItems:
    if get_suffix(path.name) == ".json":
        table = read_json_table(path)
    else:
        table = read_box_list(path, classes) if is_box_list(path) else read_csv_table(path)
    if table is None:
        raise FileError(path, "is not COCO, Anti-UAV or LabelMe JSON")
    in_label_directory = LABEL_DIRECTORY.fullmatch(path.resolve().parent.name)
    root = path.parent / ".." if in_label_directory else path.parent
    inventory = scan_directory(root, strict=False)
    same_files = (
        f for f in inventory.sidecars if f.path.name == path.name and f.path.samefile(path)
    )
    inventory.sidecars = [next(same_files, DatasetItem(path, path.stem))._replace(path=path)]
    items = associate_tables(inventory, [table], require_all=False)
    if not items:
        raise FileError(path, "names no frames")
    return items, collect_classes(items, classes or table.classes)


def _open_clip(path: Path, classes: ClassNames) -> _LabelledItems:
    """Label a clip from the adjacent files that are named after it, or named as labels."""
    if not is_sequence(path):
        raise FileError(path, "is not a dataset: give a directory, a table of labels or a clip")
    inventory = scan_directory(path.parent, strict=False, recursive=False)
    clip, key = DatasetItem(path, path.stem, is_clip=True), normalize_name(path.stem)
    others = [item for item in inventory.frames if item.path.name != path.name]
    other_keys = {normalize_name(item.key) for item in others}
    namesakes = [file for file in inventory.sidecars if get_frame_key(file) == key]
    shared = [
        file
        for file in inventory.sidecars
        if LABEL_WORD.search(file.key) and get_frame_key(file) not in other_keys | {key}
    ]
    masks = [mask for mask in inventory.masks if get_frame_key(mask) == key]
    if not (namesakes or shared or masks):
        for labels in filter(Path.is_dir, path.parent.iterdir()):
            if LABEL_DIRECTORY.fullmatch(labels.name):
                raise FileError(path, f"may have its labels in {labels}: give {path.parent}")
    frames = [clip] if namesakes or masks or not shared else [clip, *others]
    inventory = replace(inventory, frames=frames, masks=masks, sidecars=namesakes or shared)
    items, classes = label_items(inventory, classes)
    return [i for i in items if i.path == path] or [
        clip.with_error("is not in the labels")
    ], classes


def _disambiguate_keys(items: list[DatasetItem]) -> list[DatasetItem]:
    """Prefix duplicate keys with their split. Duplicates within one split fail if labelled."""
    if len({item.key for item in items}) < len(items):
        items = [item._replace(key=f"{item.split}/{item.key}".lstrip("/")) for item in items]
    counts = Counter(item.key for item in items)
    return [
        item.with_error("has the same name as another image, so their labels are ambiguous")
        if counts[item.key] > 1 and not isinstance(item.labels, TargetFreeLabels)
        else item
        for item in items
    ]
