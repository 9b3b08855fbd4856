"""One frame's hits and false alarms at every threshold, from one pass over its scores."""

from dataclasses import replace
from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faintspot.core.detections import Detections
from faintspot.metrics.hierarchy_matching import RegionHierarchy, match_all_levels
from faintspot.metrics.matching import Matcher
from faintspot.metrics.regions import Regions, convert_rows, list_pixels, offset_by_class
from faintspot.metrics.step_function import StepFunction
from faintspot.ops.assignment import Indices
from faintspot.ops.threshold import MapEvidence

SWEPT_COUNTS = ("hits", "false_targets", "false_pixels")
"""The columns of the step function."""
MAX_FALSE_PIXELS = 16_384
"""A score map is swept down to this many pixels per frame, plus an allowance for its targets."""
_PIXELS_PER_TRUE_PIXEL = 4
_MAX_SEPARATE_LEVELS = 24
"""A table with this few scores is merged once per score, which avoids importing numba."""


def sweep_table(table: Detections, matcher: Matcher) -> StepFunction:
    """Return the `SWEPT_COUNTS` of `table.above(threshold)` as a function of the threshold."""
    negated_levels, level = np.unique(-table.score, return_inverse=True)
    levels = -negated_levels
    if not matcher.rule.merges_rows or not len(table):
        stop = np.full(len(table), len(levels))
        hierarchy = RegionHierarchy(levels, _find_scored_regions(table, matcher), level, stop)
    elif len(levels) <= _MAX_SEPARATE_LEVELS:
        parts = [_find_scored_regions(table.above(score), matcher) for score in levels]
        columns = map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True))
        start = np.repeat(np.arange(len(levels)), [len(part) for part in parts])
        regions = replace(Regions(*columns), row=np.arange(len(start)))
        hierarchy = RegionHierarchy(levels, regions, start, start + 1)
    else:
        hierarchy = _build_hierarchy(*_list_scored_pixels(table), matcher)
    return _count_steps(hierarchy, matcher)


def _find_scored_regions(table: Detections, matcher: Matcher) -> Regions:
    regions, pixels = matcher.find_regions(table)
    return replace(regions, area=matcher.compute_scored_areas(regions, pixels))


def _list_scored_pixels(table: Detections) -> tuple[Indices, Indices, NDArray[np.float64]]:
    """Return x, y offset by class, and score. A pixel in several masks has their highest score."""
    flat_index, row = list_pixels(table)
    y, x = np.divmod(flat_index, table.shape[1])
    y = offset_by_class(y, table.label, row, table.shape[0])
    order = np.argsort(-table.score[row], kind="stable")
    order = order[np.unique((y * table.shape[1] + x)[order], return_index=True)[1]]
    return x[order], y[order], table.score[row[order]]


def sweep_map(evidence: MapEvidence, matcher: Matcher) -> StepFunction:
    """Return the `SWEPT_COUNTS` of `evidence.above(threshold)` as a function of the threshold."""
    height, width = evidence.scores.shape
    scores = evidence.scores.ravel()
    depth = MAX_FALSE_PIXELS + _PIXELS_PER_TRUE_PIXEL * len(matcher.true_pixels)
    # The minimum is excluded too: there the whole frame is one component.
    rank = max(len(scores) - 1 - depth, 0)
    floor = np.partition(scores, rank)[rank]
    flat_index = np.flatnonzero(scores > floor)
    y, x = np.divmod(flat_index, width)
    if evidence.class_map is not None:
        y += evidence.class_map.take(flat_index).astype(np.intp) * (height + 1)
    hierarchy = _build_hierarchy(x, y, scores[flat_index], matcher)
    return _count_steps(hierarchy, matcher, float(floor))


def _build_hierarchy(
    x: Indices, y: Indices, scores: NDArray[np.floating], matcher: Matcher
) -> RegionHierarchy:
    """Return the components of unique pixels, whose `y` may be offset by class."""
    height, width = matcher.truth.targets.shape
    if not len(x):
        return RegionHierarchy(np.empty(0), convert_rows(Detections.of((height, width))), x, x)
    from faintspot.metrics import component_tree as tree

    order = np.argsort(-scores)
    x, y, scores = x[order], y[order], scores[order]
    is_scored = np.ones(len(x), bool)
    if matcher.ignored_mask is not None:
        is_scored = ~matcher.ignored_mask[y % (height + 1), x]
    parent, statistics = tree.build_component_tree(x, y, is_scored, width)
    is_new_level = np.concatenate([[True], scores[1:] != scores[:-1], [True]])
    level = is_new_level.cumsum() - 1
    # A node that a pixel of equal score absorbs exists at no threshold.
    nodes = np.flatnonzero(level[:-1] < level[parent])
    columns = statistics.take(nodes, axis=0).T
    offset = columns[tree.TOP] // (height + 1) * (height + 1)
    area = columns[tree.AREA]
    edges = columns[tree.LEFT] - 0.5, columns[tree.TOP] - offset - 0.5
    boxes = np.stack([*edges, columns[tree.RIGHT] + 0.5, columns[tree.BOTTOM] - offset + 0.5], 1)
    centroid = columns[tree.SUM_X] / area, (columns[tree.SUM_Y] - offset * area) / area
    raster_rank = columns[tree.FIRST_PIXEL] - offset * width
    regions = Regions(*centroid, columns[tree.SCORED_AREA], boxes, raster_rank)
    levels = scores[is_new_level[:-1]].astype(np.float64)
    return RegionHierarchy(levels, regions, level[nodes], level[parent[nodes]])


def _count_steps(hierarchy: RegionHierarchy, matcher: Matcher, floor: float = -inf) -> StepFunction:
    """Count every region as false while it exists, then correct for its matched intervals."""
    matches = match_all_levels(hierarchy, matcher)
    if matches is None:
        return StepFunction()
    region, match_start, match_stop = matches
    size = len(hierarchy.levels) + 1

    def sum_intervals(start: Indices, stop: Indices, weights: Indices | None) -> NDArray[Any]:
        return np.bincount(start, weights, size) - np.bincount(stop, weights, size)

    can_be_false = ~matcher.find_ignored(hierarchy.regions) * int(matcher.truth.complete)
    columns = [sum_intervals(match_start, match_stop, None)]
    for weights in can_be_false, can_be_false * hierarchy.regions.area:
        existing = sum_intervals(hierarchy.start, hierarchy.stop, weights)
        columns.append(existing - sum_intervals(match_start, match_stop, weights[region]))
    increments = np.stack(columns, axis=1)[:-1].astype(np.int64)
    return StepFunction([(hierarchy.levels, increments)], floor, frames=1)
