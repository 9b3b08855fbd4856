"""Mask files as a label source."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from faintspot.core.detections import Detections
from faintspot.core.errors import FileError
from faintspot.core.frame import Frame, Pixels
from faintspot.core.truth import Truth
from faintspot.datasets.annotations import AnnotationSet, copy_attributes
from faintspot.datasets.geometry import Annotation
from faintspot.datasets.items import LabelledFrames, check_aspect_ratio, has_same_aspect_ratio
from faintspot.datasets.mask_values import MaskEncoding
from faintspot.datasets.orientation import read_orientation
from faintspot.io.masks import LabelImage, read_label_image, read_label_images
from faintspot.io.validation import format_size
from faintspot.io.warnings import warn_once

type MaskPaths = tuple[Path | None, ...]
"""One file per frame, or one stack for all frames."""

_ATTRIBUTE_MARGIN = 2
"""How far, in pixels, a table row may lie outside a target's circumscribed circle."""


@dataclass(frozen=True)
class MaskLabels:
    """The masks of one still or clip."""

    paths: MaskPaths
    encoding: MaskEncoding
    attributes: AnnotationSet | None = None
    """Table rows that give the nearest target a track ID, a class or an SNR."""
    kind: Literal["mask", "point"] = "mask"

    def label_frames(self, frames: Iterator[Frame]) -> LabelledFrames:
        for frame, path, image in pair_with_masks(frames, self.paths):
            image = _apply_orientation(image, path, frame)
            targets, ignored = self.encoding.decode(image, path)
            if image.values.shape != frame.shape:
                targets, ignored = self._decode_resized(image, len(targets), path, frame)
            if self.attributes is not None:
                targets = _attach_attributes(targets, self.attributes.by_frame.get(frame.index, []))
            yield frame, Truth(targets, self.kind, ignored=ignored)

    def _decode_resized(
        self, image: LabelImage, target_count: int, path: Path, frame: Frame
    ) -> tuple[Detections, Detections | None]:
        values, void = image
        check_aspect_ratio(path, values.shape, frame)
        void = None if void is None else resize_nearest(void, frame.shape)
        resized = LabelImage(resize_nearest(values, frame.shape), void)
        targets, ignored = self.encoding.decode(resized, path)
        sizes = f"is {format_size(values.shape)} pixels and its image is {format_size(frame.shape)}"
        if len(targets) < target_count:
            raise FileError(path, f"{sizes}: scaling the mask would lose targets")
        warn_once(f"{path}: {sizes}, so the mask is scaled")
        return targets, ignored


def resize_nearest(values: Pixels, shape: tuple[int, int]) -> Pixels:
    """Return the value under the centre of each pixel of `shape`."""
    rows, columns = (
        ((np.arange(new_size) + 0.5) * old_size / new_size).astype(int)
        for old_size, new_size in zip(values.shape, shape, strict=True)
    )
    return values[rows][:, columns]


def pair_with_masks(
    frames: Iterator[Frame], paths: MaskPaths
) -> Iterator[tuple[Frame, Path, LabelImage]]:
    """Yield each frame with the path and contents of its mask."""
    stack = enumerate(read_label_images(paths[0])) if len(paths) == 1 and paths[0] else None
    for frame in frames:
        if stack:
            # A damaged clip skips frame indices, and the stack must skip the same pages.
            path, image = paths[0], next((page for i, page in stack if i == frame.index), None)
        else:
            path = paths[frame.index] if frame.index < len(paths) else None
            image = read_label_image(path) if path else None
        if path is None or image is None:
            raise FileError(frame.source, f"has no mask for frame {frame.index}")
        yield frame, path, image


def order_by_frame_number(paths: Sequence[Path]) -> MaskPaths:
    """Order a clip's masks by the last number in their names, which counts from 0 or from 1."""
    by_number = {int(n[-1]): path for path in paths if (n := re.findall(r"\d{1,7}", path.stem))}
    first = 0 if 0 in by_number else 1
    return tuple(by_number.get(number) for number in range(first, max(by_number, default=0) + 1))


def _apply_orientation(image: LabelImage, path: Path, frame: Frame) -> LabelImage:
    """Rotate a mask that was drawn on the displayed form of a JPEG with an EXIF orientation."""
    if not frame.source.lower().endswith((".jpg", ".jpeg")):
        return image
    orientation = read_orientation(frame.source)
    if not any(orientation) or orientation == read_orientation(path):
        return image
    if not has_same_aspect_ratio(image.values.shape, orientation.get_displayed_shape(frame.shape)):
        return image
    if has_same_aspect_ratio(image.values.shape, frame.shape) and image.values.any():
        cause = "so the mask may be for either orientation: save the image without the tag"
        raise FileError(path, f"is for {frame.source}, which has an EXIF orientation, {cause}")
    void = None if image.void is None else orientation.transform_array(image.void)
    return LabelImage(orientation.transform_array(image.values), void)


def _attach_attributes(targets: Detections, annotations: list[Annotation]) -> Detections:
    """Give each target the attributes of the nearest annotation in or beside its box."""
    if not annotations or not len(targets):
        return targets
    boxes = np.array([annotation.box for annotation in annotations])
    x, y = ((boxes[:, :2] + boxes[:, 2:]) / 2 - 0.5).T
    distances = np.hypot(x - targets.x[:, None], y - targets.y[:, None])
    radii = np.hypot(targets.width, targets.height) / 2 + _ATTRIBUTE_MARGIN
    nearest = zip(distances.argmin(axis=1), distances.min(axis=1) <= radii, strict=True)
    blank = Annotation((0, 0, 0, 0))
    return copy_attributes(
        targets, [annotations[i] if is_near else blank for i, is_near in nearest]
    )
