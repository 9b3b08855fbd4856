"""Counts that add up across frames and workers, and the metrics derived from them."""

from dataclasses import dataclass, field
from math import nan
from operator import add
from typing import Any

MWIRSTD_IOU_WEIGHT = 0.4
MWIRSTD_PRECISION_WEIGHT = 0.6
"""The challenge's 0.3 PD + 0.3 (1 - FAR), in which PD is pixel precision and FAR is 1 - PD."""


def compute_ratio(numerator: float, denominator: float) -> float:
    """Return the quotient, or NaN if `denominator` is 0, as for Pd on frames with no target."""
    return numerator / denominator if denominator else nan


def make_pixel_fields(intersection: int, predicted: int, true: int) -> dict[str, Any]:
    """Return the fields of `Counts` that follow from one frame's pixel counts."""
    union = predicted + true - intersection
    return {
        "intersection_pixels": intersection,
        "predicted_pixels": predicted,
        "true_pixels": true,
        "frame_iou_sum": intersection / union if union else 0.0,
        "iou_frames": int(union > 0),
    }


@dataclass(frozen=True)
class Counts:
    """The matcher's counts. Add them with `+`, or with `sum(parts, Counts())`.

    Metrics whose names begin with `pixel_`, and `iou`, `niou` and `fa`, count pixels. The others
    count targets. A metric with a denominator of 0 is NaN.
    """

    frames: int = 0
    targets: int = 0
    hits: int = 0
    false_targets: int = 0
    """Unmatched detections in completely labelled frames."""
    rejected: int = 0
    """Detections that match a rejected annotation, in partly reviewed frames."""
    unjudged: int = 0
    """The other unmatched detections in partly reviewed frames. They enter no metric."""
    complete_frames: int = 0
    """Completely labelled frames. Only these contribute to the fields below."""
    pixels: int = 0
    false_pixels: int = 0
    intersection_pixels: int = 0
    predicted_pixels: int = 0
    true_pixels: int = 0
    frame_iou_sum: float = 0.0
    iou_frames: int = 0
    box_iou_sum: float = 0.0
    box_count: int = 0
    """Under the MWIRSTD rule: matched pairs of boxes, plus unmatched boxes."""
    # The scorer adds these at the working threshold only, so they do not affect equality.
    hiou_sum: float = field(default=0.0, compare=False)
    hiou_count: int = field(default=0, compare=False)
    """Under hIoU's own matching: matched pairs, plus unmatched targets and components."""

    def __add__(self, other: Counts) -> Counts:
        return Counts(*map(add, vars(self).values(), vars(other).values(), strict=True))

    @property
    def iou(self) -> float:
        union = self.predicted_pixels + self.true_pixels - self.intersection_pixels
        return compute_ratio(self.intersection_pixels, union)

    @property
    def niou(self) -> float:
        """The mean IoU of the frames that have a true or a predicted pixel."""
        return compute_ratio(self.frame_iou_sum, self.iou_frames)

    @property
    def hiou(self) -> float:
        """Hierarchical IoU: the IoU of targets times the mean pixel IoU of the matched pairs."""
        return compute_ratio(self.hiou_sum, self.hiou_count)

    @property
    def pd(self) -> float:
        return compute_ratio(self.hits, self.targets)

    @property
    def recall(self) -> float:
        """Pd, under the name that the tracking literature uses."""
        return self.pd

    @property
    def fa(self) -> float:
        return compute_ratio(self.false_pixels, self.pixels)

    @property
    def precision(self) -> float:
        return compute_ratio(self.hits, self.hits + self.false_targets + self.rejected)

    @property
    def f1(self) -> float:
        return compute_ratio(
            2 * self.hits, self.targets + self.hits + self.false_targets + self.rejected
        )

    @property
    def false_per_frame(self) -> float:
        return compute_ratio(self.false_targets, self.complete_frames)

    @property
    def pixel_precision(self) -> float:
        return compute_ratio(self.intersection_pixels, self.predicted_pixels)

    @property
    def pixel_recall(self) -> float:
        return compute_ratio(self.intersection_pixels, self.true_pixels)

    @property
    def pixel_f1(self) -> float:
        return compute_ratio(2 * self.intersection_pixels, self.predicted_pixels + self.true_pixels)

    @property
    def box_iou(self) -> float:
        return compute_ratio(self.box_iou_sum, self.box_count)

    @property
    def mwirstd(self) -> float:
        """The MWIRSTD challenge's score. Pixel precision counts as 0 if nothing is predicted."""
        precision = self.pixel_precision if self.predicted_pixels else 0
        return MWIRSTD_IOU_WEIGHT * self.box_iou + MWIRSTD_PRECISION_WEIGHT * precision
