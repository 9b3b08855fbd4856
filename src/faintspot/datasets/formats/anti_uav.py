"""Anti-UAV JSON: one box, or none, for each frame of a sequence."""

from pathlib import Path
from typing import Any

from faintspot.core.errors import FileError
from faintspot.datasets.annotations import AnnotationSet, LabelTable
from faintspot.datasets.formats.fields import quote_value
from faintspot.datasets.geometry import Annotation


def is_anti_uav(document: Any) -> bool:
    return isinstance(document, dict) and "gt_rect" in document


def parse_anti_uav(document: dict[str, Any], path: Path) -> LabelTable:
    """Parse `gt_rect` (left, top, width, height) where `exist` is set, as track 1."""
    boxes = document["gt_rect"]
    flags = document.get("exist", [1] * len(boxes))
    if len(flags) != len(boxes):
        raise FileError(path, f"has {len(flags)} entries in exist and {len(boxes)} in gt_rect")
    if invalid := [flag for flag in flags if flag not in (0, 1)]:
        raise FileError(path, f"exist must hold 0 or 1, got {quote_value(invalid[0])}")
    annotations = AnnotationSet(path, frame_count=len(boxes))
    for index, (exists, box) in enumerate(zip(flags, boxes, strict=True)):
        if exists and any(box or ()):
            origin = f"gt_rect[{index}] ({quote_value(box)})"
            if len(box) != 4:
                raise FileError(path, f"{origin} is not left, top, width and height")
            left, top, width, height = map(float, box)
            edges = left, top, left + width, top + height
            annotations.add(Annotation(edges, track=1, origin=origin), index)
    return LabelTable(path, {"": annotations})
