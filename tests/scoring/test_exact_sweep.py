"""The one-pass sweep against the matcher, called at every unique score."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import faintspot as fs
from faintspot.core.truth import Truth
from faintspot.metrics import exact_sweep, step_function
from faintspot.metrics.counts import Counts
from faintspot.metrics.exact_sweep import SWEPT_COUNTS, sweep_map, sweep_table
from faintspot.metrics.matching import Matcher
from faintspot.metrics.target_roc import BUDGETS
from faintspot.ops.components import find_components
from faintspot.ops.threshold import MapEvidence
from scoring import IdentityDetector, make_boxes, make_dataset, make_points

RULES = ["centroid", "box", "point", "mwirstd"]
SHAPE = (16, 22)


def make_matcher(rng, rule):
    ignored = make_boxes((2, 2, 4, 5), shape=SHAPE) if rng.random() < 0.5 else None
    return Matcher(Truth(find_components(rng.random(SHAPE) < 0.05), ignored=ignored), rule)


def assert_equals_matcher(steps, evidence, matcher):
    thresholds, counts = steps.accumulate()
    expected = [matcher(evidence.above(threshold)).counts for threshold in thresholds]
    assert len(thresholds) > 3
    assert counts.tolist() == [[getattr(c, name) for name in SWEPT_COUNTS] for c in expected]


@pytest.mark.parametrize("rule", RULES)
@settings(max_examples=10)
@given(st.integers(0, 10**6), st.booleans())
def test_map_sweep_equals_matcher_at_every_score(rule, seed, has_classes):
    rng = np.random.default_rng(seed)
    scores = cv2.GaussianBlur(rng.normal(0, 15, SHAPE), (0, 0), 0.8).round().astype(np.float32)
    class_map = (rng.random(SHAPE) < 0.2).astype(np.uint8) if has_classes else None
    evidence = MapEvidence(scores, scores, class_map, ("a", "b") * has_classes)
    matcher = make_matcher(rng, rule)
    assert_equals_matcher(sweep_map(evidence, matcher), evidence, matcher)


@pytest.mark.parametrize("rule", RULES)
@settings(max_examples=10)
@given(st.integers(0, 10**6), st.sampled_from([10, 10**6]))
def test_table_sweep_equals_matcher_at_every_score(rule, seed, max_score):
    rng = np.random.default_rng(seed)
    boxes = np.hstack([rng.integers(0, [19, 13], (30, 2)), rng.integers(1, 4, (30, 2))])
    table = make_boxes(*boxes, shape=SHAPE, score=rng.integers(max_score, size=30))
    matcher = make_matcher(rng, rule)
    assert_equals_matcher(sweep_table(table, matcher), table, matcher)


@pytest.fixture(scope="module")
def faint_targets():
    """Frames whose target and clutter scores all lie within two steps of the threshold grid."""
    rng = np.random.default_rng(0)
    positions = [(10 + 25 * (k % 12), 10 + 25 * (k // 12)) for k in range(12)]
    true = make_points(*positions[:4], shape=(300, 300)).mask()
    tables = [make_points(*positions, shape=true.shape) for _ in range(5)]
    return [(table.paint(rng.uniform(10, 13, 12).astype(np.float32)), true) for table in tables]


def test_best_pd_equals_exhaustive_search(faint_targets):
    roc = fs.evaluate(IdentityDetector(10), make_dataset(*faint_targets), curves=True).roc
    frames = [(MapEvidence(s, s), Matcher(Truth(find_components(t)))) for s, t in faint_targets]
    points = [
        sum((matcher(evidence.above(threshold)).counts for evidence, matcher in frames), Counts())
        for threshold in [*np.unique([scores for scores, _ in faint_targets])[1:], np.inf]
    ]
    for metric, budgets in BUDGETS.items():
        expected = [max(c.pd for c in points if getattr(c, metric) <= b) for b in budgets]
        assert [roc.find_best_pd(metric, budget) for budget in budgets] == expected
        assert len(set(expected)) > 2


@pytest.mark.parametrize("limit", ["depth", "steps"])
def test_limits_drop_low_thresholds_and_keep_the_rest_exact(faint_targets, monkeypatch, limit):
    dataset = make_dataset(*faint_targets)
    full = fs.evaluate(IdentityDetector(10), dataset, curves=True).roc
    if limit == "depth":
        monkeypatch.setattr(exact_sweep, "MAX_FALSE_PIXELS", -10)
    else:
        monkeypatch.setattr(step_function, "MAX_STEPS", 20)
    limited = fs.evaluate(IdentityDetector(10), dataset, curves=True).roc
    assert limited.threshold[:10].tolist() == full.threshold[:10].tolist()
    assert not np.isin(full.threshold, limited.threshold).all()
    for threshold, pd, fa in zip(limited.threshold, limited.pd, limited.fa, strict=True):
        index = np.count_nonzero(full.threshold >= threshold) - 1
        assert (pd, fa) == (full.pd[index], full.fa[index])


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("is_table", [False, True])
def test_grid_counts_from_the_sweep_equal_those_of_the_matcher(rule, is_table):
    rng = np.random.default_rng(0)
    scores = cv2.GaussianBlur(rng.normal(0, 15, SHAPE), (0, 0), 0.8).round().astype(np.float32)
    evidence = find_components(scores > 2, scores) if is_table else MapEvidence(scores, scores)
    truth = Truth(find_components(scores > 7), ignored=make_boxes((2, 2, 9, 5), shape=SHAPE))
    detector = IdentityDetector(4)
    detector.evidence = lambda _: evidence
    curve = fs.evaluate(detector, make_dataset((scores, truth)), rule, curves=True).curve
    assert len(curve) == 27
    for threshold, counts in curve:
        assert counts == Matcher(truth, rule)(evidence.above(threshold)).counts
