"""The parsed annotations of a label file, and their conversion to a frame's `Truth`."""

import math
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from faintspot.core.detections import Detections
from faintspot.core.errors import FileError
from faintspot.core.frame import Frame, Mask
from faintspot.core.truth import Truth
from faintspot.datasets.geometry import Annotation, rasterize_polygons, round_boxes
from faintspot.datasets.items import LabelledFrames, check_aspect_ratio, has_same_aspect_ratio
from faintspot.datasets.orientation import Orientation, read_orientation
from faintspot.io.validation import format_size
from faintspot.io.warnings import warn_once

NORMALIZED_SHAPE = (1, 1)
"""The `shape` of annotations whose coordinates are fractions of the image's size."""
MAX_TRACK_ID = 2**53 - 1
"""The largest integer that is exact in float64, and so in JSON and spreadsheets."""


@dataclass
class AnnotationSet:
    """The annotations of one still or clip, by frame index from 0."""

    path: Path
    kind: Literal["mask", "box", "point"] = "box"
    by_frame: dict[int, list[Annotation]] = field(default_factory=dict)
    shape: tuple[int, int] | None = None
    """The rows and columns of the image that was annotated, if the file states them."""
    is_displayed: bool = False
    """Whether coordinates refer to the image after its EXIF orientation is applied."""
    first_frame_number: int = 0
    """The number that the file gives to frame index 0."""
    frame_count: int | None = None
    """The number of frames, if the format has an entry for each."""
    as_points: AnnotationSet | None = None
    """The same rows read as points with the image's size, used if the frame has that size."""
    error: FileError | None = None
    """Raised on use, so that a bad annotation in a shared file fails one sample only."""

    def add(self, annotation: Annotation, frame_index: int = 0) -> None:
        left, top, right, bottom = annotation.box
        if not (all(map(math.isfinite, annotation.box)) and left <= right and top <= bottom):
            raise self._create_error(annotation, "has a negative size or a non-finite coordinate")
        if not annotation.label.isascii():
            annotation = annotation._replace(label=unicodedata.normalize("NFC", annotation.label))
        self.by_frame.setdefault(frame_index, []).append(annotation)

    def get_all(self) -> list[Annotation]:
        return [annotation for frame in self.by_frame.values() for annotation in frame]

    def select_still(self, frame_index: int | None = None) -> AnnotationSet:
        """Return the annotations of one frame, or of all frames, as those of a still."""
        annotations = self.get_all() if frame_index is None else self.by_frame.get(frame_index, [])
        as_points = self.as_points and self.as_points.select_still(frame_index)
        return replace(self, by_frame={0: annotations}, frame_count=None, as_points=as_points)

    def label_frames(self, frames: Iterator[Frame]) -> LabelledFrames:
        if self.error:
            raise FileError(self.error.path, self.error.cause)
        frame_count = 0
        for frame in frames:
            frame_count = frame.index + 1
            if self.frame_count is None or frame_count <= self.frame_count:
                yield frame, self.build_truth(frame)
        self.check_frame_count(frame_count)

    def check_frame_count(self, frame_count: int) -> None:
        if self.frame_count not in (None, frame_count):
            cause = f"has entries for {self.frame_count} frames, and the sequence has {frame_count}"
            raise FileError(self.path, cause)
        if (last := max(self.by_frame, default=-1)) >= frame_count:
            first = self.first_frame_number
            numbers = f"the frames are numbered {first} to {first + frame_count - 1}"
            cause = f"labels frame {last + first}, and {numbers}"
            raise self._create_error(self.by_frame[last][0], cause)

    def build_truth(self, frame: Frame) -> Truth:
        if (points := self.as_points) and np.greater_equal(points.shape or 0, frame.shape).all():
            return points.build_truth(frame)
        annotations = self.by_frame.get(frame.index, [])
        regions, boxes = self._rasterize(annotations, frame)
        ignored = None
        if any(annotation.is_ignored for annotation in annotations):
            is_ignored = np.array([annotation.is_ignored for annotation in annotations])
            ignored, regions, boxes = regions[is_ignored], regions[~is_ignored], boxes[~is_ignored]
        edges = boxes - 0.5 if self.kind == "box" else None
        return Truth(regions, self.kind, edges, ignored=ignored)

    def _rasterize(
        self, annotations: list[Annotation], frame: Frame
    ) -> tuple[Detections, NDArray[np.float64]]:
        """Return the regions and their exact boxes, in the frame's stored pixel coordinates."""
        orientation = self._get_orientation(frame) if annotations else Orientation()
        shape = orientation.get_displayed_shape(frame.shape)
        for annotation in annotations:
            if (encoded := annotation.run_length_mask) and encoded.shape != shape:
                sizes = f"{format_size(encoded.shape)} pixels, and {frame.source} has"
                raise self._create_error(annotation, f"has a mask of {sizes} {format_size(shape)}")
        scale = self._compute_scale(shape, frame, orientation)
        corners = np.reshape([annotation.box for annotation in annotations], (-1, 2, 2)) * scale
        for index in np.flatnonzero(((corners[:, 0] > shape[::-1]) | (corners[:, 1] < 0)).any(1)):
            cause = f"is outside {frame.source} ({format_size(shape)} pixels)"
            raise self._create_error(annotations[index], cause)
        boxes = np.sort(orientation.transform_points(corners, shape), axis=1).reshape(-1, 4)
        pixel_boxes = round_boxes(boxes, frame.shape)
        masks: list[Mask] = []
        for annotation, pixel_box in zip(annotations, pixel_boxes, strict=True):
            if annotation.run_length_mask:
                masks.append(orientation.transform_array(annotation.run_length_mask.decode_box()))
            else:
                polygons = [
                    orientation.transform_points(p * scale, shape) for p in annotation.polygons
                ]
                masks.append(rasterize_polygons(polygons, pixel_box))
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2 - 0.5
        if self.kind == "mask":
            for centre, pixel_box, mask in zip(centres, pixel_boxes, masks, strict=True):
                centre[:] = np.argwhere(mask).mean(axis=0)[::-1] + pixel_box[:2]
        (x, y), (left, top), score = centres.T, pixel_boxes.T[:2], np.ones(len(masks))
        regions = Detections.of(frame.shape, masks, x=x, y=y, left=left, top=top, score=score)
        return copy_attributes(regions, annotations), boxes

    def _get_orientation(self, frame: Frame) -> Orientation:
        """Return the EXIF orientation, unless the stated `shape` shows that it was not applied."""
        orientation = read_orientation(frame.source) if self.is_displayed else Orientation()
        if self.shape is None or self.shape == NORMALIZED_SHAPE:
            return orientation
        is_applied = has_same_aspect_ratio(self.shape, orientation.get_displayed_shape(frame.shape))
        return orientation if is_applied else Orientation()

    def _compute_scale(
        self, shape: tuple[int, int], frame: Frame, orientation: Orientation
    ) -> NDArray[np.float64]:
        """Return the x and y factors from the annotated image to the displayed `shape`."""
        annotated_shape = self.shape or shape
        if annotated_shape not in (shape, NORMALIZED_SHAPE):
            check_aspect_ratio(self.path, orientation.get_displayed_shape(annotated_shape), frame)
            warn_once(
                f"{self.path}: labels for {format_size(annotated_shape)} pixels "
                f"are scaled to {format_size(shape)}"
            )
        return np.divide(shape, annotated_shape)[::-1]

    def _create_error(self, annotation: Annotation, cause: str) -> FileError:
        return FileError(self.path, f"{annotation.origin or f'the box {annotation.box}'} {cause}")


@dataclass
class LabelTable:
    """A file that holds the annotations of many frames."""

    path: Path
    by_source: dict[str, AnnotationSet]
    """By the file's name for each still, clip or directory, or by "" if it names none."""
    classes: tuple[str, ...] = ()
    lists_empty_frames: bool = False
    """Whether frames without targets are listed, so that an unlisted frame is unlabelled."""
    has_frame_indices: bool = True


def copy_attributes(targets: Detections, annotations: list[Annotation]) -> Detections:
    """Return `targets` with the class, track ID and SNR of one annotation each."""
    snr = np.array([annotation.snr for annotation in annotations])
    pairs = zip(targets.label, annotations, strict=True)
    return replace(
        targets,
        label=np.array([label or annotation.label for label, annotation in pairs], str),
        track=np.array([annotation.track for annotation in annotations]),
        extras={"snr": snr} if np.isfinite(snr).any() else {},
    )
