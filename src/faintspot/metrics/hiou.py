"""Hierarchical IoU, with the overlap-priority, distance-compensated matching that defines it.

The definition is that of PyIRSTDMetrics 1.0.2. Its matching differs from the rules of `Matcher`,
and enters no other metric.
"""

import numpy as np
from numpy.typing import NDArray

from faintspot.metrics.counts import Counts
from faintspot.metrics.matching import Matcher
from faintspot.metrics.regions import PixelList, Regions, list_pixels
from faintspot.metrics.rules import HIT_DISTANCE, RULES, Assignment
from faintspot.ops.assignment import Indices

MIN_OVERLAP = 0.5
"""The minimum pixel IoU of a pair that is matched by overlap."""
MAX_DENSE_PAIRS = 250_000
"""The optimal assignment takes cubic time, so a frame with more pairs is matched locally."""

type _PairIous = dict[tuple[int, int], float]


def count_hiou(predicted: Regions, pixels: PixelList, matcher: Matcher) -> Counts:
    """Return one frame's `hiou_sum` and `hiou_count`. Both sides must be connected components."""
    true = matcher.true_regions
    ious: _PairIous = {}
    assignment: Assignment = {}
    if len(true) and len(predicted):
        ious = _compute_pair_ious(matcher, matcher.compute_scored_areas(predicted, pixels), pixels)
        is_small = len(true) * len(predicted) <= MAX_DENSE_PAIRS
        assignment = (_match_globally if is_small else _match_locally)(true, predicted, ious)
    is_false = ~matcher.find_ignored(predicted)
    is_false[list(assignment.values())] = False
    return Counts(
        hiou_sum=sum(ious.get(pair, 0.0) for pair in assignment.items()),
        hiou_count=len(true) + int(is_false.sum()),
    )


def _compute_pair_ious(matcher: Matcher, areas: Indices, pixels: PixelList) -> _PairIous:
    """Return the pixel IoU of every (target, component) pair that overlaps."""
    true_pixels = list_pixels(matcher.truth.targets)
    _, in_true, in_predicted = np.intersect1d(
        true_pixels.flat_index, pixels.flat_index, return_indices=True
    )
    keys = true_pixels.region_index[in_true] * len(areas) + pixels.region_index[in_predicted]
    keys, intersection = np.unique(keys, return_counts=True)
    target, region = np.divmod(keys, len(areas))
    iou = intersection / (matcher.true_regions.area[target] + areas[region] - intersection)
    return dict(zip(zip(target.tolist(), region.tolist(), strict=True), iou.tolist(), strict=True))


def _match_globally(true: Regions, predicted: Regions, ious: _PairIous) -> Assignment:
    """Minimise total distance and keep the overlapping pairs; repeat and keep the near pairs."""
    distances = np.linalg.norm(true.centroids[:, None] - predicted.centroids, axis=2)
    pairs = _solve_assignment(distances)
    assignment = dict(pair for pair in pairs if ious.get(pair, 0) >= MIN_OVERLAP)
    targets, regions = _list_unmatched(true, predicted, assignment)
    remaining = distances[np.ix_(targets, regions)]
    if (remaining < HIT_DISTANCE).any():
        for row, column in _solve_assignment(remaining):
            if remaining[row, column] < HIT_DISTANCE:
                assignment[int(targets[row])] = int(regions[column])
    return assignment


def _match_locally(true: Regions, predicted: Regions, ious: _PairIous) -> Assignment:
    """Keep the overlapping pairs, then match the rest by the point rule."""
    overlapping = {region: target for (target, region), iou in ious.items() if iou >= MIN_OVERLAP}
    assignment = {target: region for region, target in overlapping.items()}
    targets, regions = _list_unmatched(true, predicted, assignment)
    near = RULES["point"].match_regions(true.select(targets), predicted.select(regions))
    return assignment | {int(targets[row]): int(regions[column]) for row, column in near.items()}


def _list_unmatched(
    true: Regions, predicted: Regions, assignment: Assignment
) -> tuple[Indices, Indices]:
    return (
        np.delete(np.arange(len(true)), list(assignment)),
        np.delete(np.arange(len(predicted)), list(assignment.values())),
    )


def _solve_assignment(costs: NDArray[np.float64]) -> list[tuple[int, int]]:
    """Return the (row, column) pairs of the linear assignment with the minimum total cost."""
    from lap import lapjv

    _, columns, _ = lapjv(costs, extend_cost=True)
    return [(row, column) for row, column in enumerate(columns.tolist()) if column >= 0]
