"""COCO JSON: boxes, polygons and run-length masks."""

from pathlib import Path
from typing import Any

import numpy as np

from faintspot.core.detections import NO_TRACK
from faintspot.core.errors import FileError
from faintspot.datasets.annotations import MAX_TRACK_ID, AnnotationSet, LabelTable
from faintspot.datasets.formats.fields import parse_image_shape, quote_value
from faintspot.datasets.geometry import Annotation, RunLengthMask, compute_polygon_box
from faintspot.io.validation import check_size

_MAX_RUN_BITS = 60


def is_coco(document: Any) -> bool:
    return isinstance(document, dict) and {"images", "annotations"} <= document.keys()


def parse_coco(document: dict[str, Any], path: Path) -> LabelTable:
    """Parse a COCO document. Segmentations are used as masks if every target has one."""
    try:
        return _parse_document(document, path)
    except KeyError as error:
        raise FileError(path, f"is not complete COCO JSON: the key {error} is missing") from None


def _parse_document(document: dict[str, Any], path: Path) -> LabelTable:
    categories = document.get("categories", [])
    names = {category["id"]: str(category["name"] or "").strip() for category in categories}
    targets = [entry for entry in document["annotations"] if not _is_ignored(entry)]
    has_masks = bool(targets) and all(map(_has_segmentation, targets))
    table = LabelTable(path, {}, tuple(names[key] for key in sorted(names)), True)
    images = {}
    for image in document["images"]:
        shape = parse_image_shape(image.get("height"), image.get("width"))
        empty = AnnotationSet(path, "mask" if has_masks else "box", shape=shape, is_displayed=True)
        annotations = table.by_source.setdefault(str(image["file_name"]), empty)
        if image["id"] in images:
            raise FileError(path, f"has two images with the id {quote_value(image['id'])}")
        images[image["id"]] = annotations, int(image.get("frame_id", 0))
    for index, entry in enumerate(document["annotations"]):
        if entry["image_id"] not in images:
            image_id = quote_value(entry["image_id"])
            raise FileError(path, f"has an annotation for image_id {image_id}, and no such image")
        annotations, frame_index = images[entry["image_id"]]
        name = f"annotation id {entry['id']}" if "id" in entry else f"annotations[{index}]"
        try:
            annotation = _parse_geometry(entry, name, has_masks, path)
            label, track = names.get(entry.get("category_id"), ""), _parse_track_id(entry)
            annotations.add(annotation._replace(label=label, track=track), frame_index)
        except (TypeError, ValueError, OverflowError) as error:
            annotations.error = annotations.error or FileError(path, f"{name}: {error}")
        except FileError as error:
            annotations.error = annotations.error or error
    return table


def _is_ignored(entry: dict[str, Any]) -> bool:
    return any(entry.get(flag) not in (None, 0, "0", "") for flag in ("iscrowd", "ignore"))


def _has_segmentation(entry: dict[str, Any]) -> bool:
    return any(entry.get("segmentation") or ())


def _parse_track_id(entry: dict[str, Any]) -> int:
    value = entry.get("track_id", (entry.get("attributes") or {}).get("track_id"))
    if value is None:
        return NO_TRACK
    if not NO_TRACK <= int(value) <= MAX_TRACK_ID:
        raise ValueError(f"track_id must be from 0 to {MAX_TRACK_ID}, got {quote_value(value)}")
    return int(value)


def _parse_geometry(entry: dict[str, Any], name: str, has_masks: bool, path: Path) -> Annotation:
    bbox, is_ignored = entry.get("bbox") or (), _is_ignored(entry)
    # Exporters write a bbox of zeros as a placeholder beside a segmentation.
    if _has_segmentation(entry) and (has_masks or is_ignored or not any(bbox)):
        segmented = _parse_segmentation(entry["segmentation"], path)
        return segmented._replace(is_ignored=is_ignored, origin=name)
    if len(bbox) != 4 or not any(bbox):
        raise ValueError(f"it has no segmentation, and its bbox is {quote_value(bbox)}")
    left, top, width, height = map(float, bbox)
    box = left, top, left + width, top + height
    return Annotation(box, is_ignored=is_ignored, origin=f"{name} (bbox {quote_value(bbox)})")


def _parse_segmentation(segmentation: Any, path: Path) -> Annotation:
    if isinstance(segmentation, list):
        polygons = tuple(np.array(p, float).reshape(-1, 2) for p in segmentation if p)
        return Annotation(compute_polygon_box(polygons), polygons=polygons)
    rows, columns = map(int, segmentation["size"])
    check_size(path, rows, columns)
    counts = segmentation["counts"]
    runs = _decompress_runs(counts) if isinstance(counts, str) else counts
    if sum(runs) != rows * columns or min(runs) < 0 or not any(runs[1::2]):
        raise ValueError(f"its run-length mask is empty, or does not fit size [{rows}, {columns}]")
    mask = RunLengthMask((rows, columns), np.array(runs, np.int64))
    return Annotation(mask.compute_box(), run_length_mask=mask)


def _decompress_runs(text: str) -> list[int]:
    """Decode 5 bits and a continuation bit per character. Later runs are stored as differences."""
    runs: list[int] = []
    value = shift = 0
    for code in (ord(character) - 48 for character in text):
        value |= (code & 31) << shift
        shift += 5
        if shift > _MAX_RUN_BITS:
            raise ValueError("its run-length counts are corrupt")
        if not code & 32:
            value -= (1 << shift) if code & 16 else 0
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs
