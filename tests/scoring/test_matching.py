import tracemalloc
from math import isnan

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

from faintspot import UsageError
from faintspot.core.truth import Truth
from faintspot.metrics.counts import Counts
from faintspot.metrics.matching import match
from faintspot.ops.components import find_components
from scoring import make_boxes, make_points

seeds = st.integers(0, 10**6)


def make_random_boxes(rng, count):
    corners, sizes = rng.integers(0, 30, (count, 2)), rng.integers(1, 6, (count, 2))
    return make_boxes(*np.hstack([corners, sizes]), score=rng.random(count))


def test_metrics_equal_manually_computed_values():
    truth = Truth(make_boxes((10, 10, 3, 3), (30, 30, 2, 2)))
    matched = match(make_boxes((50, 5, 5, 1), (11, 10, 3, 3)), truth)
    assert matched.hit_by.tolist() == [1, -1]
    assert matched.false.tolist() == [0]
    counts = matched.counts
    assert (counts.iou, counts.pd, counts.fa) == (6 / 21, 0.5, 5 / 2400)
    assert (counts.precision, counts.f1, counts.false_per_frame) == (0.5, 0.5, 1)


@pytest.mark.parametrize(("predicted", "hits"), [((12, 12), 1), ((13, 10), 0), ((10, 7), 0)])
def test_hit_requires_distance_below_three_pixels(predicted, hits):
    assert match(make_points(predicted), Truth(make_points((10, 10)))).counts.hits == hits


def test_centroid_rule_matches_first_component_in_raster_order():
    assert match(make_points((10, 10), (10, 8)), Truth(make_points((10, 10)))).hit_by.tolist() == [
        1
    ]


def test_false_component_counts_when_its_area_equals_a_matched_area():
    counts = match(
        make_boxes((10, 10, 2, 2), (30, 30, 2, 2)), Truth(make_boxes((10, 10, 2, 2)))
    ).counts
    assert counts.false_pixels == 4


def test_target_free_dataset_has_false_alarms_and_undefined_pd():
    counts = (
        match(make_points((5, 5)), Truth(make_boxes())).counts
        + match(make_boxes(), Truth(make_boxes())).counts
    )
    assert isnan(counts.pd)
    assert (counts.fa, counts.false_per_frame) == (1 / 4800, 0.5)


def test_iou_pools_pixels_and_niou_averages_non_empty_frames():
    large = match(make_boxes((0, 0, 9, 1)), Truth(make_boxes((0, 0, 9, 1)))).counts
    small = match(make_boxes(), Truth(make_points((5, 5)))).counts
    total = sum([large, small, match(make_boxes(), Truth(make_boxes())).counts], Counts())
    assert (total.iou, total.niou, total.frames) == (0.9, 0.5, 3)


@given(seeds, st.sampled_from(["centroid", "mwirstd"]))
def test_adjacent_rows_score_the_same_as_their_saved_mask(seed, rule):
    rng = np.random.default_rng(seed)
    predicted, truth = (
        make_random_boxes(rng, 14),
        Truth(find_components(make_random_boxes(rng, 8).mask())),
    )
    assert (
        match(predicted, truth, rule).counts
        == match(find_components(predicted.mask()), truth, rule).counts
    )


def test_adjacent_rows_of_different_classes_are_not_merged():
    pair = make_boxes((10, 10, 8, 2), (18, 10, 8, 2), label=["rocket", "debris"])
    assert match(pair, Truth(pair)).hit_by.tolist() == [0, 1]


@pytest.mark.parametrize(("x", "hits"), [(8.2, 1), (8.1, 0), (22.7, 1), (22.8, 0)])
def test_box_rule_adds_two_pixel_margin_to_exact_edges(x, hits):
    truth = Truth(make_boxes((11, 11, 10, 4)), "box", np.array([[10.2, 10.5, 20.7, 14.5]]))
    assert match(make_points((x, 12)), truth).counts.hits == hits


def test_second_detection_in_one_box_is_false():
    matched = match(make_points((11, 11), (15, 15)), Truth(make_boxes((10, 10, 11, 11)), "box"))
    assert (matched.hit_by.tolist(), matched.false.tolist()) == ([1], [0])


@given(seeds)
def test_box_rule_finds_maximum_cardinality_matching(seed):
    rng = np.random.default_rng(seed)
    boxes, predicted = make_random_boxes(rng, 40), make_points(*rng.uniform(0, 34, (40, 2)))
    inside = (abs(predicted.x - boxes.x[:, None]) <= boxes.width[:, None] / 2 + 2) & (
        abs(predicted.y - boxes.y[:, None]) <= boxes.height[:, None] / 2 + 2
    )
    hit_by = match(predicted, Truth(boxes, "box")).hit_by
    hit = np.flatnonzero(hit_by >= 0)
    assert len(set(hit_by[hit])) == (maximum_bipartite_matching(csr_array(inside)) >= 0).sum()
    assert len(set(hit_by[hit])) == len(hit)
    assert inside[hit, hit_by[hit]].all()


def test_point_rule_uses_reported_position_and_has_no_iou():
    counts = match(
        make_points((12.9, 10), (33.1, 30)), Truth(make_points((10, 10), (30, 30)), "point")
    ).counts
    assert (counts.hits, counts.false_targets) == (1, 1)
    assert isnan(counts.iou)


def test_mwirstd_score_equals_manually_computed_value():
    truth = Truth(make_boxes((10, 10, 4, 4), (30, 30, 2, 2)))
    counts = match(make_boxes((12, 10, 4, 4), (50, 5, 2, 2)), truth, "mwirstd").counts
    box_iou, precision = (8 / 24 + 0 + 0) / 3, 8 / 20
    assert counts.mwirstd == pytest.approx(0.4 * box_iou + 0.3 * precision + 0.3 * (1 - 12 / 20))
    assert counts.recall == 0.5
    assert match(truth.targets, truth, "mwirstd").counts.mwirstd == 1
    assert match(make_boxes(), truth, "mwirstd").counts.mwirstd == 0


def test_mwirstd_rule_matches_highest_box_iou_first():
    truth = Truth(make_boxes((10, 10, 2, 2), (14, 10, 6, 2)))
    assert match(make_boxes((11, 10, 9, 2)), truth, "mwirstd").hit_by.tolist() == [-1, 0]


def test_partly_reviewed_frame_counts_only_annotated_detections():
    truth = Truth(
        make_boxes((10, 10, 3, 3)), "box", complete=False, rejected=make_boxes((30, 30, 3, 3))
    )
    matched = match(make_points((50, 5), (31, 31), (11, 11)), truth)
    counts = matched.counts
    assert matched.false.tolist() == [1]
    assert (counts.pd, counts.precision, counts.unjudged) == (1, 0.5, 1)
    assert isnan(counts.fa) and isnan(counts.false_per_frame)


def test_invalid_rule_or_shape_raises_usage_error():
    with pytest.raises(UsageError, match="centroid, box, point, mwirstd"):
        match(make_boxes(), Truth(make_boxes()), "nearest")
    with pytest.raises(UsageError, match="points"):
        match(make_boxes(), Truth(make_points((1, 1)), "point"), "mwirstd")
    with pytest.raises(UsageError, match="shape"):
        match(make_boxes(shape=(256, 256)), Truth(make_boxes()))


@pytest.mark.parametrize(
    ("label_type", "rule"), [("mask", None), ("mask", "mwirstd"), ("box", None), ("point", None)]
)
def test_detections_on_ignored_regions_are_neither_hits_nor_false(label_type, rule):
    truth = Truth(make_boxes((5, 5, 3, 3)), label_type, ignored=make_boxes((20, 10, 20, 20)))
    detections = make_boxes((5, 5, 3, 3), (22, 12, 2, 2), (30, 20, 2, 2), (50, 35, 2, 2))
    matched = match(detections, truth, rule)
    assert (matched.hit_by.tolist(), matched.false.tolist()) == ([0], [3])
    assert (matched.counts.precision, matched.counts.fa) == (0.5, 4 / (2400 - 400))
    assert label_type == "point" or matched.counts.iou == 9 / 13


def test_void_border_of_a_target_is_excluded_from_iou_and_keeps_the_hit():
    truth = Truth(make_boxes((10, 10, 3, 3)), ignored=make_boxes((9, 9, 5, 5)))
    counts = match(make_boxes((9, 9, 5, 5)), truth).counts
    assert (counts.pd, counts.iou, counts.false_targets) == (1, 1, 0)


@pytest.mark.parametrize("rule", ["centroid", "box", "point", "mwirstd"])
def test_memory_is_linear_for_a_column_of_targets_and_one_large_detection(rule):
    shape, count = (20_000, 40), 4000
    boxes = [(5, 5 * index, 2, 2) for index in range(count)]
    truth = Truth(make_boxes(*boxes, shape=shape))
    detections = make_boxes(*boxes, (20, 0, 1, 20_000), shape=shape)
    tracemalloc.start()
    counts = match(detections, truth, rule).counts
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (counts.hits, counts.false_targets) == (count, 1)
    assert peak_bytes < count**2
