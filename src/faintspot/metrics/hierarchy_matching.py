"""Matching the regions of all thresholds to the true targets, in one call of the rule."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from faintspot.metrics.matching import Matcher
from faintspot.metrics.regions import Regions
from faintspot.ops.assignment import Indices

_MAX_CANDIDATE_PAIRS = 5_000_000


@dataclass(frozen=True)
class RegionHierarchy:
    """The regions of all thresholds. Region k exists at the levels `start[k]` to `stop[k]` - 1."""

    levels: NDArray[np.float64]
    """The unique scores, in descending order."""
    regions: Regions
    """`area` excludes ignored pixels, and `row` has `Matcher`'s order within each level."""
    start: Indices
    stop: Indices


def match_all_levels(
    hierarchy: RegionHierarchy, matcher: Matcher
) -> tuple[Indices, Indices, Indices] | None:
    """Return the region, start level and stop level of each match; None if there are too many.

    Targets that never compete for a region are independent. Each group of competing targets has
    its levels cut into intervals with constant candidates, and every interval gets its own copy
    of the targets and regions, so that one call of the rule's assignment solves them all.
    """
    empty = np.empty(0, np.intp)
    if not len(matcher.true_regions) or not len(hierarchy.regions):
        return empty, empty, empty
    near = np.unique(matcher.rule.find_candidates(matcher.true_regions, hierarchy.regions)[1])
    if not len(near):
        return empty, empty, empty
    near = near[np.argsort(hierarchy.regions.row[near], kind="stable")]
    target, candidate = matcher.rule.find_candidates(
        matcher.true_regions, hierarchy.regions.select(near)
    )
    stride = len(hierarchy.levels) + 1
    group_offset = _group_competing_targets(target, candidate) * stride
    edges = np.stack([hierarchy.start[near], hierarchy.stop[near]])[:, candidate] + group_offset
    cuts, cut_index = np.unique(edges, return_inverse=True)
    lengths = cut_index[1] - cut_index[0]
    if lengths.sum() > _MAX_CANDIDATE_PAIRS:
        return None
    pair = np.repeat(np.arange(len(target)), lengths)
    interval = np.arange(len(pair)) + (cut_index[1] - lengths.cumsum())[pair]
    assignment = matcher.rule.assign(
        interval * len(matcher.true_regions) + target[pair], interval * len(near) + candidate[pair]
    )
    interval, candidate = np.divmod(np.fromiter(assignment.values(), np.intp), len(near))
    return near[candidate], cuts[interval] % stride, cuts[interval + 1] % stride


def _group_competing_targets(target: Indices, region: Indices) -> Indices:
    """Return, for each pair, the lowest target index in its component of the bipartite graph."""
    group = np.arange(target.max() + 1)
    while True:
        region_group = np.full(region.max() + 1, len(group))
        np.minimum.at(region_group, region, group[target])
        if (region_group[region] == group[target]).all():
            return group[target]
        np.minimum.at(group, target, region_group[region])
        group = group[group]
