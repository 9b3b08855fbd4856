"""LabelMe JSON, one file per image."""

from pathlib import Path
from typing import Any

import numpy as np

from faintspot.core.errors import FileError
from faintspot.datasets.annotations import AnnotationSet, LabelTable
from faintspot.datasets.formats.fields import parse_image_shape, quote_value
from faintspot.datasets.geometry import Annotation, compute_polygon_box

_CIRCLE_VERTEX_COUNT = 32


def is_labelme(document: Any) -> bool:
    return isinstance(document, dict) and isinstance(document.get("shapes"), list)


def parse_labelme(document: dict[str, Any], path: Path) -> LabelTable:
    """Parse polygons, circles, rectangles and points. The coarsest of them sets the kind."""
    shape = parse_image_shape(document.get("imageHeight"), document.get("imageWidth"))
    shape_types = {entry.get("shape_type") or "polygon" for entry in document["shapes"]}
    annotations = AnnotationSet(path, "mask", shape=shape, is_displayed=True)
    if shape_types & {"point", "rectangle"}:
        annotations.kind = "point" if "point" in shape_types else "box"
    try:
        for index, entry in enumerate(document["shapes"]):
            annotations.add(_parse_shape(entry, f"shapes[{index}]", path))
    except FileError as error:
        annotations.error = error
    return LabelTable(path, {"": annotations}, has_frame_indices=False)


def _parse_shape(entry: dict[str, Any], name: str, path: Path) -> Annotation:
    shape_type = entry.get("shape_type") or "polygon"
    if shape_type not in ("polygon", "circle", "rectangle", "point"):
        raise FileError(path, f"{name} has the unsupported shape_type {quote_value(shape_type)}")
    points = np.array(entry["points"], float).reshape(-1, 2)
    if shape_type == "circle":
        angles = np.linspace(0, 2 * np.pi, _CIRCLE_VERTEX_COUNT, endpoint=False)
        radius = np.linalg.norm(points[1] - points[0])
        points = points[0] + radius * np.column_stack([np.cos(angles), np.sin(angles)])
    label = str(entry.get("label") or "").strip()
    return Annotation(
        compute_polygon_box((points,)),
        label,
        polygons=(points,) if shape_type in ("polygon", "circle") else (),
        is_ignored=label == "__ignore__" or bool(entry.get("difficult")),
        origin=f"{name} (points {quote_value(entry['points'])})",
    )
