"""Choosing the label source of each file of frames, whatever the dataset's label format."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Literal

from faintspot.core.errors import FileError
from faintspot.datasets.annotations import AnnotationSet
from faintspot.datasets.association import associate_attributes, associate_tables
from faintspot.datasets.formats.voc import read_voc
from faintspot.datasets.formats.yolo import YoloConfig, read_class_names, read_yolo
from faintspot.datasets.inventory import FileInventory
from faintspot.datasets.items import DatasetItem, InvalidLabels
from faintspot.datasets.label_files import LabelFileIndex
from faintspot.datasets.label_tables import find_attribute_tables, find_label_tables
from faintspot.datasets.mask_detection import separate_paired_masks
from faintspot.datasets.mask_values import infer_mask_encoding
from faintspot.datasets.masks import MaskLabels, MaskPaths, order_by_frame_number
from faintspot.datasets.target_free import CLASS_LIST_NAMES, check_target_free, reject_unread_labels
from faintspot.io.directories import normalize_name
from faintspot.io.errors import wrap_read_errors
from faintspot.io.warnings import warn_once

type ClassNames = tuple[str, ...]

_POINT_MASK_DIRECTORY = re.compile(r"(?i)(?:points?|centroids?|cent(?:re|er)s?)[_ -].*")


def label_items(
    inventory: FileInventory, classes: ClassNames, config: YoloConfig | None = None
) -> tuple[list[DatasetItem], ClassNames]:
    """Return the frames with their labels, and the class names. Masks take priority."""
    classes = classes or _read_class_list(inventory) or (config.classes if config else ())
    if inventory.masks:
        return _label_with_masks(inventory, classes)
    stills = [item for item in inventory.frames if not item.is_clip]
    voc, yolo = (LabelFileIndex(inventory.get_sidecars(suffix)) for suffix in (".xml", ".txt"))
    if tables := find_label_tables(inventory, classes):
        items = associate_tables(inventory, tables)
        classes = classes or tuple(dict.fromkeys(name for t in tables for name in t.classes))
    elif any(map(voc.get_candidates, stills)):
        items = [_label_with_file(item, voc, read_voc) for item in inventory.frames]
    elif any(map(yolo.get_candidates, stills)):
        items = _label_with_yolo(inventory, yolo, classes, config)
    elif paired := separate_paired_masks(inventory):
        return _label_with_masks(paired, classes)
    else:
        check_target_free(inventory)
        return inventory.frames, ()
    _unify_empty_kinds(items)
    return reject_unread_labels(items, inventory), collect_classes(items, classes)


def collect_classes(items: list[DatasetItem], classes: ClassNames) -> ClassNames:
    """Return `classes`, followed by any other names that the annotations use."""
    used = {a.label for labels in _iterate_annotation_sets(items) for a in labels.get_all()} - {""}
    classes = tuple(unicodedata.normalize("NFC", name) for name in classes)
    spellings = defaultdict(list)
    for name in sorted(used):
        spellings[unicodedata.normalize("NFKC", name).casefold().rstrip(".")].append(name)
    for names in spellings.values():
        if len(names) > 1:
            warn_once(
                f"the class names {' and '.join(map(repr, names))} count as different classes"
            )
    return (*classes, *sorted(used.difference(classes))) if used else ()


def _iterate_annotation_sets(items: list[DatasetItem]) -> Iterator[AnnotationSet]:
    return (item.labels for item in items if isinstance(item.labels, AnnotationSet))


def _unify_empty_kinds(items: list[DatasetItem]) -> None:
    """Give files without annotations the kind of the others, so that one rule scores them all."""
    kinds = {labels.kind for labels in _iterate_annotation_sets(items) if labels.get_all()}
    for labels in _iterate_annotation_sets(items) if len(kinds) == 1 else ():
        (labels.kind,) = kinds


def _read_class_list(inventory: FileInventory) -> ClassNames:
    for file in inventory.sidecars:
        if file.path.name.lower() in CLASS_LIST_NAMES:
            with wrap_read_errors(file.path):
                if names := read_class_names(file.path):
                    return names
    return ()


def _label_with_masks(
    inventory: FileInventory, classes: ClassNames
) -> tuple[list[DatasetItem], ClassNames]:
    masks = LabelFileIndex(inventory.masks)
    by_directory = defaultdict(list)
    for mask in masks.files:
        by_directory[mask.split, normalize_name(mask.parent_key)].append(mask.path)
    encoding = infer_mask_encoding([mask.path for mask in masks.files], classes)
    described = associate_attributes(inventory, find_attribute_tables(inventory))
    attributes = {i.path: i.labels for i in described if isinstance(i.labels, AnnotationSet)}
    numbered = {item.path for item in described if item.is_numbered}
    items: list[DatasetItem] = []
    unused = {mask.path for mask in masks.files}
    for item in inventory.frames:
        unused.difference_update(mask.path for mask in masks.get_candidates(item))
        try:
            mask_file = masks.find_file(item)
        except FileError as error:
            items.append(item._replace(labels=InvalidLabels(error)))
            continue
        paths: MaskPaths = ()
        if mask_file:
            paths, item = (mask_file.path,), item._replace(mask=mask_file.path)
        elif item.is_clip:
            paths = order_by_frame_number(by_directory[item.split, normalize_name(item.key)])
            unused.difference_update(paths)
        labels = MaskLabels(paths, encoding, attributes.get(item.path), _get_mask_kind(mask_file))
        item = item._replace(labels=labels, is_numbered=item.path in numbered)
        items.append(item if paths else item.with_error("has no mask"))
    if unused:
        warn_once(f"{min(unused)}: no image goes with this mask ({len(unused)} in all)")
    return items, encoding.classes or collect_classes(described, ())


def _get_mask_kind(mask: DatasetItem | None) -> Literal["mask", "point"]:
    directory = mask and mask.label_directory
    return "point" if directory and _POINT_MASK_DIRECTORY.fullmatch(directory.name) else "mask"


def _label_with_file(
    item: DatasetItem, files: LabelFileIndex, read_labels: Callable[[Path], AnnotationSet]
) -> DatasetItem:
    try:
        if (file := files.find_file(item)) is None:
            return item.with_error("has no label file")
        with wrap_read_errors(file.path):
            return item._replace(labels=read_labels(file.path))
    except FileError as error:
        return item._replace(labels=InvalidLabels(error))


def _label_with_yolo(
    inventory: FileInventory, files: LabelFileIndex, classes: ClassNames, config: YoloConfig | None
) -> list[DatasetItem]:
    """YOLO may omit the label file of an empty frame, but not those of a whole directory."""
    directories = {item.path.parent for item in inventory.frames if files.get_candidates(item)}
    empty = {
        item.path
        for item in inventory.frames
        if item.path.parent in directories and not item.is_clip and not files.get_candidates(item)
    }
    if empty:
        warn_once(f"{min(empty)}: has no YOLO file, so counts as empty ({len(empty)} in all)")
    keypoint_value_count = config.keypoint_value_count if config else 0
    read_labels = partial(read_yolo, classes=classes, keypoint_value_count=keypoint_value_count)
    items = [
        item._replace(labels=AnnotationSet(item.path))
        if item.path in empty
        else _label_with_file(item, files, read_labels)
        for item in inventory.frames
    ]
    if all(a.polygons for labels in _iterate_annotation_sets(items) for a in labels.get_all()):
        for labels in _iterate_annotation_sets(items):
            labels.kind = "mask"
    return items
