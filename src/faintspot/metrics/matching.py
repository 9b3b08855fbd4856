"""The one matcher, from which every metric is computed."""

from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from faintspot.core.detections import Detections
from faintspot.core.errors import UsageError
from faintspot.core.frame import Mask
from faintspot.core.truth import Truth
from faintspot.metrics.counts import Counts, make_pixel_fields
from faintspot.metrics.regions import (
    PixelList,
    Regions,
    convert_rows,
    list_pixels,
    merge_rows,
    sort_unique,
)
from faintspot.metrics.rules import BOX_MARGIN, RULES, Assignment, compute_box_iou, find_rule
from faintspot.ops.assignment import Indices

MISSED = -1
_IGNORE_KERNEL = np.ones((2 * int(BOX_MARGIN) + 1,) * 2, np.uint8)


@dataclass(frozen=True)
class Match:
    """The result of matching one frame. Merged rows are represented by the highest-scoring one."""

    hit_by: Indices
    """For each true target, the row of the detection that hit it, or -1."""
    false: Indices
    """The rows of the false detections."""
    counts: Counts


def match(detections: Detections, truth: Truth, rule: str | None = None) -> Match:
    """Match one frame's detections to its true targets.

    Parameters
    ----------
    detections : Detections
        The detections, in a frame of the same shape as the labels.
    truth : Truth
        The labels. An unmatched detection on one of its ignored regions is not a false alarm.
    rule : {"centroid", "box", "point", "mwirstd"}, optional
        The default depends on `truth.kind`: centroid for masks, box for boxes, point for points.

    Returns
    -------
    Match
        `hit_by` has the row that hit each target, or -1. `false` has the rows of the
        false detections. `counts` adds up across frames, and has the metrics as properties.
    """
    return Matcher(truth, rule)(detections)


class Matcher:
    """A frame's truth, preprocessed once for the detections of any number of thresholds."""

    def __init__(self, truth: Truth, rule: str | None = None) -> None:
        self.truth = truth
        self.rule = find_rule(rule, truth.kind)
        self.true_regions = convert_rows(truth.targets)
        if truth.boxes is not None:
            self.true_regions = replace(self.true_regions, boxes=truth.boxes.reshape(-1, 4))
        self.true_pixels = sort_unique(list_pixels(truth.targets).flat_index)
        self.ignored_mask: Mask | None = None
        """True on the pixels of ignored regions that belong to no target."""
        self._scored_pixel_count = truth.targets.shape[0] * truth.targets.shape[1]
        if truth.ignored:
            self.ignored_mask = truth.ignored.mask()
            self._ignored_zone = cv2.dilate(self.ignored_mask.view(np.uint8), _IGNORE_KERNEL) > 0
            self.ignored_mask.flat[self.true_pixels] = False
            self._scored_pixel_count -= int(np.count_nonzero(self.ignored_mask))

    def __call__(self, detections: Detections) -> Match:
        return self.match_regions(detections, *self.find_regions(detections))

    def find_regions(self, detections: Detections) -> tuple[Regions, PixelList]:
        """Return the regions that the rule matches, with their pixels."""
        if detections.shape != self.truth.targets.shape:
            raise UsageError(
                f"the detections have frame shape {detections.shape}, "
                f"but the labels have shape {self.truth.targets.shape}"
            )
        pixels = list_pixels(detections)
        if self.rule.merges_rows:
            return merge_rows(detections, pixels)
        return convert_rows(detections), pixels

    def match_regions(self, detections: Detections, regions: Regions, pixels: PixelList) -> Match:
        """Match the result of `find_regions(detections)`."""
        assignment = self.rule.match_regions(self.true_regions, regions)
        matched = list(assignment.values())
        hit_by = np.full(len(self.true_regions), MISSED)
        hit_by[list(assignment)] = regions.row[matched]
        is_unmatched = ~self.find_ignored(regions)
        is_unmatched[matched] = False
        false = unmatched = is_unmatched.nonzero()[0]
        if self.truth.complete:
            fields = self._count_false(regions, pixels, false)
            fields |= self._count_boxes(regions, assignment, false)
            fields |= self._count_pixels(detections, pixels)
        else:
            false = self._find_rejected(regions, unmatched)
            fields = {"rejected": len(false), "unjudged": len(unmatched) - len(false)}
        counts = Counts(frames=1, targets=len(hit_by), hits=len(assignment), **fields)
        return Match(hit_by, regions.row[false], counts)

    def find_ignored(self, regions: Regions) -> NDArray[np.bool_]:
        """Return whether each centroid is within `BOX_MARGIN` pixels of an ignored region."""
        if self.ignored_mask is None:
            return np.zeros(len(regions), bool)
        height, width = self.ignored_mask.shape
        x, y = np.rint(regions.centroids).clip(0, [width - 1, height - 1]).astype(np.intp).T
        return self._ignored_zone[y, x]

    def compute_scored_areas(self, regions: Regions, pixels: PixelList) -> Indices:
        """Return each region's area without its ignored pixels."""
        if self.ignored_mask is None:
            return regions.area
        is_scored = ~self.ignored_mask.take(pixels.flat_index)
        return np.bincount(pixels.region_index[is_scored], minlength=len(regions))

    def _find_rejected(self, regions: Regions, unmatched: Indices) -> Indices:
        """Return those of the `unmatched` regions that match a rejected annotation."""
        if not self.truth.rejected:
            return unmatched[:0]
        rejected = convert_rows(self.truth.rejected)
        assignment = RULES["box"].match_regions(rejected, regions.select(unmatched))
        return unmatched[sorted(assignment.values())]

    def _count_false(self, regions: Regions, pixels: PixelList, false: Indices) -> dict[str, Any]:
        return {
            "complete_frames": 1,
            "pixels": self._scored_pixel_count,
            "false_targets": len(false),
            "false_pixels": int(self.compute_scored_areas(regions, pixels)[false].sum()),
        }

    def _count_boxes(
        self, regions: Regions, assignment: Assignment, false: Indices
    ) -> dict[str, Any]:
        if self.rule.name != "mwirstd":
            return {}
        true_boxes = self.true_regions.boxes
        iou = compute_box_iou(
            true_boxes[list(assignment)], regions.boxes[list(assignment.values())]
        )
        return {"box_iou_sum": float(iou.sum()), "box_count": len(true_boxes) + len(false)}

    def _count_pixels(self, detections: Detections, pixels: PixelList) -> dict[str, Any]:
        """Compare masks with masks and boxes with boxes. Point labels have no pixel counts."""
        if self.truth.kind == "point":
            return {}
        if self.truth.kind == "box":
            pixels = list_pixels(detections, fill_boxes=True)
        predicted, true = sort_unique(pixels.flat_index), self.true_pixels
        if self.ignored_mask is not None:
            predicted = predicted[~self.ignored_mask.take(predicted)]
        intersection = int(
            (predicted.searchsorted(true, side="right") - predicted.searchsorted(true)).sum()
        )
        return make_pixel_fields(intersection, len(predicted), len(true))
