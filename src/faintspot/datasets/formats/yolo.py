"""YOLO label files, class lists and the dataset's YAML file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from faintspot.core.errors import FileError
from faintspot.datasets.annotations import NORMALIZED_SHAPE, AnnotationSet
from faintspot.datasets.formats.fields import MAX_IMAGE_LABEL_BYTES, get_class_name, quote_value
from faintspot.datasets.geometry import Annotation, compute_polygon_box
from faintspot.io.delimited import is_number, parse_number, read_text

_MAX_CONFIG_BYTES = 2**20
_MAX_CLASS_COUNT = 10_000
_MAX_FRACTION = 1.5
"""Coordinates may overshoot the image's border. Larger values are pixels, not fractions."""
_VISIBLE_KEYPOINT = 2


@dataclass(frozen=True)
class YoloConfig:
    """The contents of a YOLO dataset's YAML file."""

    path: Path
    classes: tuple[str, ...] = ()
    root: str = ""
    splits: dict[str, list[str]] = field(default_factory=dict)
    """For each split, its image directories or list files."""
    keypoint_value_count: int = 0
    """For pose labels, the number of values that follow the box."""


def read_yolo_config(path: Path) -> YoloConfig | None:
    """Return None for YAML that has no class names and no splits."""
    import yaml

    # The base loader keeps a class called "no" or "null" as text.
    document = yaml.load(read_text(path, _MAX_CONFIG_BYTES), yaml.BaseLoader)
    if not isinstance(document, dict) or not document.keys() & {"names", "nc", "val"}:
        return None
    names = document.get("names", [])
    if isinstance(names, dict):
        by_index = {int(index): name for index, name in names.items()}
        class_count = min(max(by_index, default=-1) + 1, _MAX_CLASS_COUNT)
        names = [by_index.get(index, str(index)) for index in range(class_count)]
    aliases = {"train": "train", "valid": "val", "validation": "val", "val": "val", "test": "test"}
    splits = {
        split: paths for key, split in aliases.items() if (paths := _list_paths(document.get(key)))
    }
    classes = tuple(n for n in names if isinstance(n, str)) if isinstance(names, list) else ()
    if not classes and not splits:
        return None
    keypoint_count, dimensions = map(int, document.get("kpt_shape") or (0, 0))
    root = next(iter(_list_paths(document.get("path"))), "")
    return YoloConfig(path, classes, root, splits, keypoint_count * dimensions)


def _list_paths(value: Any) -> list[str]:
    paths = value if isinstance(value, list) else [value]
    return [
        path.replace("\\", "/")
        for path in paths
        if isinstance(path, str) and path not in ("", "~", "null", "None")
    ]


def read_class_names(path: Path) -> tuple[str, ...]:
    """Read one class name per line."""
    return tuple(filter(None, map(str.strip, read_text(path, _MAX_CONFIG_BYTES).split("\n"))))


def read_yolo(path: Path, classes: tuple[str, ...], keypoint_value_count: int = 0) -> AnnotationSet:
    """Read lines of a class index, then a box with any keypoints, or a polygon, in fractions."""
    annotations = AnnotationSet(path, shape=NORMALIZED_SHAPE, is_displayed=True)
    for line_number, line in enumerate(read_text(path, MAX_IMAGE_LABEL_BYTES).split("\n"), 1):
        if not (cells := line.split()):
            continue
        origin = f"line {line_number} ({quote_value(' '.join(cells))})"
        if len(cells) < 5 or not all(map(is_number, cells)):
            raise FileError(path, f"{origin} is not a YOLO label: class x y width height")
        class_index, *values = map(parse_number, cells)
        label = get_class_name(class_index, classes, path, line_number)
        if keypoint_value_count and len(values) not in (4, 4 + keypoint_value_count):
            cause = f"has {len(values) - 4} keypoint values, and kpt_shape needs"
            raise FileError(path, f"{origin} {cause} {keypoint_value_count}")
        is_polygon = not keypoint_value_count and _is_polygon(values)
        coordinates = values if is_polygon else values[:4]
        if max(coordinates) > _MAX_FRACTION:
            raise FileError(path, f"{origin}: YOLO coordinates are fractions, not pixels")
        if not any(coordinates):
            raise FileError(path, f"{origin} has only zeros: leave the file empty for no target")
        if is_polygon:
            polygons = (np.reshape(values, (-1, 2)),)
            box = compute_polygon_box(polygons)
        else:
            x, y, width, height = coordinates
            box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        annotations.add(
            Annotation(box, label, polygons=polygons if is_polygon else (), origin=origin)
        )
    return annotations


def _is_polygon(values: list[float]) -> bool:
    """Return False for a box, also with a score or with (x, y, visibility) keypoints."""
    visibilities = set(values[6::3])
    is_pose = len(values) % 3 == 1 and {_VISIBLE_KEYPOINT} <= visibilities <= {0, 1, 2}
    return len(values) >= 6 and len(values) % 2 == 0 and not is_pose
