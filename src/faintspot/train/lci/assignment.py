"""Assigning training labels to candidates. Reported metrics come from `Matcher`, not from here."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from faintspot.core.frame import Image
from faintspot.core.truth import Truth
from faintspot.methods.lci.regions import NestedRegions
from faintspot.ops.components import find_components
from faintspot.train.single_frame.labels import BACKGROUND, TARGET, make_label_plane

_MAX_CENTROID_DISTANCE = 3


class CandidatePixels(NamedTuple):
    """Every pixel of `candidate_count` candidates, one row each."""

    candidate_count: int
    candidate_index: NDArray[np.integer]
    frame_offset: NDArray[np.integer]


class CandidateLabels(NamedTuple):
    """The training label of each candidate of a frame."""

    target_index: NDArray[np.int64]
    """The target that it is assigned to, or -1."""
    quality: NDArray[np.float64]
    """Its IoU with that target, as a fraction of the best IoU among the target's candidates."""
    is_negative: NDArray[np.bool_]
    """Whether it is known to be a false alarm. In an unlabelled region it is neither."""


def list_region_pixels(regions: NestedRegions) -> CandidatePixels:
    start, area = regions.table["start"], regions.table["area"]
    region_index = np.repeat(np.arange(len(regions)), area)
    positions = np.arange(len(region_index)) + (start + area - np.cumsum(area))[region_index]
    return CandidatePixels(len(regions), region_index, regions.pixels[positions])


def assign_labels(pixels: CandidatePixels, image: Image, truth: Truth) -> CandidateLabels:
    """Assign candidates to targets by centroid and IoU. Boxes and points are segmented first."""
    count, candidate_index, frame_offset = pixels
    plane = make_label_plane(image, truth)
    targets = truth.targets if truth.kind == "mask" else find_components(plane == TARGET)
    area = np.maximum(np.bincount(candidate_index, minlength=count), 1)
    coordinates = np.divmod(frame_offset, image.shape[1])
    y, x = (np.bincount(candidate_index, axis, count) / area for axis in coordinates)
    target_index, quality = np.full(count, -1), np.zeros(count)
    target_ids = targets.paint(np.arange(1, len(targets) + 1, dtype=np.int32)).take(frame_offset)
    on_target = np.flatnonzero(target_ids)
    for index, target_area in enumerate(targets.area):
        is_near = np.hypot(x - targets.x[index], y - targets.y[index]) < _MAX_CENTROID_DISTANCE
        overlapping = candidate_index[on_target[target_ids[on_target] == index + 1]]
        intersection = np.bincount(overlapping, minlength=count)
        iou = is_near * intersection / (area + target_area - intersection)
        relative_iou = iou / iou.max(initial=1e-9)
        is_better = relative_iou > quality
        target_index[is_better], quality[is_better] = index, relative_iou[is_better]
    # Under a mask, a fragment far from the centroid is a false alarm. In a box it is a hit.
    at_centroid = plane[np.rint(y).astype(int), np.rint(x).astype(int)]
    is_known = (at_centroid == BACKGROUND) | ((at_centroid == TARGET) & (truth.kind == "mask"))
    return CandidateLabels(target_index, quality, (target_index < 0) & is_known)
