"""The rules that decide which detection hits which true target."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from faintspot.core.errors import UsageError
from faintspot.metrics.regions import Regions
from faintspot.ops.assignment import Indices, assign_greedily, find_neighbours

HIT_DISTANCE = 3.0
"""In pixels. The centroid and point rules match below this distance."""
BOX_MARGIN = 2.0
"""In pixels. The box rule grows each true box by this much."""

type Assignment = dict[int, int]
"""The index of the matched region, by target index."""


@dataclass(frozen=True)
class MatchingRule:
    """A test for admissible pairs, and a one-to-one assignment among them."""

    name: str
    find_candidates: Callable[[Regions, Regions], tuple[Indices, Indices]]
    """From true and predicted regions to the admissible index pairs, in order of preference."""
    assign: Callable[[Indices, Indices], Assignment]
    merges_rows: bool
    """Whether it matches the components of the mask, and not the rows as reported."""

    def match_regions(self, true: Regions, predicted: Regions) -> Assignment:
        """Return the one-to-one assignment of predicted regions to true ones."""
        if not len(true) or not len(predicted):
            return {}
        return self.assign(*self.find_candidates(true, predicted))


def compute_box_iou(first: NDArray[np.float64], second: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the IoU of two arrays of boxes, row by row."""
    sizes = np.minimum(first[:, 2:], second[:, 2:]) - np.maximum(first[:, :2], second[:, :2])
    intersection = sizes.clip(0).prod(axis=1)
    areas = [(boxes[:, 2:] - boxes[:, :2]).prod(axis=1) for boxes in (first, second)]
    return intersection / (areas[0] + areas[1] - intersection)


def _find_centroid_candidates(true: Regions, predicted: Regions) -> tuple[Indices, Indices]:
    """Order the pairs by index: each target in turn takes the first unused component."""
    target, region = _find_point_candidates(true, predicted)
    order = np.lexsort((region, target))
    return target[order], region[order]


def _find_point_candidates(true: Regions, predicted: Regions) -> tuple[Indices, Indices]:
    target, region = find_neighbours(true.centroids, predicted.centroids, HIT_DISTANCE)
    return _sort_by_distance(true, predicted, target, region, HIT_DISTANCE)


def _find_box_candidates(true: Regions, predicted: Regions) -> tuple[Indices, Indices]:
    centres, sizes = _measure_boxes(true)
    centroids = predicted.centroids
    # One pixel is added so that rounding cannot exclude a centroid on the box's edge.
    target, region = find_neighbours(centres, centroids, sizes / 2 + BOX_MARGIN + 1)
    low, high = true.boxes[target, :2] - BOX_MARGIN, true.boxes[target, 2:] + BOX_MARGIN
    is_inside = ((low <= centroids[region]) & (centroids[region] <= high)).all(axis=1)
    return _sort_by_distance(true, predicted, target[is_inside], region[is_inside], np.inf)


def _find_overlap_candidates(true: Regions, predicted: Regions) -> tuple[Indices, Indices]:
    """Search from the larger box of each pair, so that one huge box widens only its own query."""
    (true_centres, true_sizes), (centres, sizes) = _measure_boxes(true), _measure_boxes(predicted)
    from_targets = np.array(find_neighbours(true_centres, centres, true_sizes))
    from_regions = np.array(find_neighbours(centres, true_centres, sizes)[::-1])
    target, region = np.hstack([from_targets, from_regions])
    # A pair that both searches return is harmless: the assignment skips its second copy.
    iou = compute_box_iou(true.boxes[target], predicted.boxes[region])
    order = np.lexsort((region, target, -iou))[: np.count_nonzero(iou)]
    return target[order], region[order]


def _measure_boxes(regions: Regions) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return each box's centre and the length of its longer side."""
    low, high = regions.boxes[:, :2], regions.boxes[:, 2:]
    return (low + high) / 2, (high - low).max(axis=1)


def _sort_by_distance(
    true: Regions, predicted: Regions, target: Indices, region: Indices, max_distance: float
) -> tuple[Indices, Indices]:
    """Return the pairs that are less than `max_distance` apart, nearest first."""
    dx, dy = true.x[target] - predicted.x[region], true.y[target] - predicted.y[region]
    distance = np.sqrt(dx**2 + dy**2)
    order = np.lexsort((predicted.x[region], target, distance))
    order = order[distance[order] < max_distance]
    return target[order], region[order]


def _assign_maximum(targets: Indices, regions: Indices) -> Assignment:
    """Assign greedily, then extend to a maximum-cardinality matching by augmenting paths."""
    assignment = assign_greedily(targets, regions)
    candidates = defaultdict(list)
    for target, region in zip(targets.tolist(), regions.tolist(), strict=True):
        candidates[target].append(region)
    target_of = {region: target for target, region in assignment.items()}
    exhausted: set[int] = set()
    for target in sorted(candidates.keys() - assignment.keys()):
        _augment_matching(target, candidates, assignment, target_of, exhausted)
    return assignment


def _augment_matching(
    start: int,
    candidates: dict[int, list[int]],
    assignment: Assignment,
    target_of: dict[int, int],
    exhausted: set[int],
) -> None:
    """Search breadth-first for an augmenting path from the target `start`, and apply it.

    The regions of a failed search lie on no later augmenting path, so they join `exhausted`.
    """
    predecessor: dict[int, int] = {}
    queue = [start]
    for target in queue:
        for region in candidates[target]:
            if region in predecessor or region in exhausted:
                continue
            predecessor[region] = target
            if region in target_of:
                queue.append(target_of[region])
                continue
            while region >= 0:
                new_target = target_of[region] = predecessor[region]
                assignment[new_target], region = region, assignment.get(new_target, -1)
            return
    exhausted.update(predecessor)


RULES = {
    rule.name: rule
    for rule in (
        MatchingRule("centroid", _find_centroid_candidates, assign_greedily, merges_rows=True),
        MatchingRule("box", _find_box_candidates, _assign_maximum, merges_rows=False),
        MatchingRule("point", _find_point_candidates, _assign_maximum, merges_rows=False),
        MatchingRule("mwirstd", _find_overlap_candidates, assign_greedily, merges_rows=True),
    )
}


def find_rule(name: str | None, label_type: str = "mask") -> MatchingRule:
    """Return the rule `name`, or the default rule of `label_type` if `name` is None."""
    if name is None:
        return RULES["centroid" if label_type == "mask" else label_type]
    if name not in RULES:
        raise UsageError(f"unknown rule {name!r}; the rules are {', '.join(RULES)}")
    if name == "mwirstd" and label_type == "point":
        raise UsageError("the mwirstd rule compares boxes and pixels, but the labels are points")
    return RULES[name]
