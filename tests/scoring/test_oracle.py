"""Agreement with pyirstdmetrics, an independent implementation of the field's rule."""

from dataclasses import replace

import cv2
import numpy as np
import py_irstd_metrics as oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st

import faintspot as fs
from faintspot.metrics.counts import Counts
from faintspot.metrics.matching import match
from scoring import IdentityDetector, make_boxes, make_dataset


def compute_oracle_metrics(pairs):
    targets = oracle.ProbabilityDetectionAndFalseAlarmRate(num_bins=1, distance_threshold=3)
    handlers = {
        "iou": oracle.IoUHandler(sample_based=False),
        "niou": oracle.IoUHandler(sample_based=True),
        "pixel_precision": oracle.PrecisionHandler(sample_based=False),
        "pixel_recall": oracle.RecallHandler(sample_based=False),
        "pixel_f1": oracle.FmeasureHandler(
            with_dynamic=False, with_binary=True, sample_based=False, beta=1
        ),
    }
    pixels = oracle.CMMetrics(metric_handlers=handlers)
    for predicted, true in pairs:
        targets.update(predicted.astype(float), true)
        pixels.update(predicted.astype(float), true)
    by_target = targets.get()
    metrics = {name: float(value["binary"]) for name, value in pixels.get().items()}
    return metrics | {
        "pd": by_target["probability_detection"].item(),
        "fa": by_target["false_alarm"].item(),
    }


def assert_agrees(counts, pairs):
    expected = compute_oracle_metrics(pairs)
    assert {name: getattr(counts, name) for name in expected} == pytest.approx(expected, rel=1e-6)


@given(st.integers(0, 10**6), st.floats(0.02, 0.3))
def test_dense_random_masks_agree_with_oracle(seed, density):
    rng = np.random.default_rng(seed)
    pairs = [rng.random((2, 14, 19)) < density for _ in range(2)]
    for pair in pairs:
        pair[:, 0, 0] = True
    assert_agrees(fs.evaluate(IdentityDetector(0.5), make_dataset(*pairs)).counts, pairs)


def test_every_point_of_a_curve_has_the_components_of_its_own_threshold():
    rng = np.random.default_rng(1)
    scores = cv2.GaussianBlur(rng.normal(0, 20, (30, 40)).astype(np.float32), (0, 0), 1.2)
    true = scores + rng.normal(0, 0.5, scores.shape) > 7
    curve = fs.evaluate(IdentityDetector(4), make_dataset((scores, true)), curves=True).curve
    assert len({counts.false_targets for _, counts in curve}) > 5
    for threshold, counts in curve:
        if counts.predicted_pixels:
            assert_agrees(counts, [(scores >= threshold, true)])


def test_detector_on_real_frames_agrees_with_oracle(data):
    dataset = fs.open_dataset(data / "NUAA-SIRST")
    dataset = replace(dataset, samples=dataset.samples[::6])
    detector = fs.load("top-hat", threshold=10)
    pairs = [(detector(frame).mask(), truth.targets.mask()) for frame, truth in dataset]
    assert_agrees(fs.evaluate(detector, dataset).counts, pairs)


def test_the_labels_of_a_test_split_match_themselves(data):
    truths = [truth for _, truth in fs.open_dataset(data / "NUAA-SIRST")]
    counts = sum((match(truth.targets, truth).counts for truth in truths), Counts())
    assert (counts.targets, counts.pd, counts.iou, counts.fa) == (263, 1, 1, 0)


def test_oracle_differs_only_where_a_metric_is_undefined():
    empty, full = np.zeros((8, 8), bool), np.eye(8, dtype=bool)
    assert compute_oracle_metrics([(empty, empty)])["pd"] == 0
    assert np.isnan(fs.evaluate(IdentityDetector(0.5), make_dataset((empty, empty))).pd)
    pairs = [(empty, empty), (full, full)]
    assert compute_oracle_metrics(pairs)["niou"] == 0.5
    assert fs.evaluate(IdentityDetector(0.5), make_dataset(*pairs)).niou == 1


def compute_oracle_hiou(pairs):
    metrics = oracle.MatchingBasedMetrics(num_bins=1)
    for predicted, true in pairs:
        metrics.update(predicted.astype(float), true)
    return metrics.get()["hiou"].item()


@given(st.integers(0, 10**6), st.integers(1, 9))
def test_hiou_agrees_with_oracle(seed, target_count):
    rng = np.random.default_rng(seed)
    field = cv2.GaussianBlur(rng.normal(0, 1, (40, 50)), (0, 0), 1.5)
    perturbed = field + cv2.GaussianBlur(rng.normal(0, 0.5, field.shape), (0, 0), 1.5)
    pairs = [[values > np.quantile(values, 1 - target_count / 60) for values in (perturbed, field)]]
    result = fs.evaluate(IdentityDetector(0.5), make_dataset(*pairs))
    assert result.hiou == pytest.approx(compute_oracle_hiou(pairs), rel=1e-6)


def test_hiou_of_a_large_frame_is_matched_locally(monkeypatch):
    true = make_boxes((5, 5, 4, 4), (20, 5, 2, 2), (40, 5, 3, 3)).mask()
    predicted = make_boxes((5, 5, 4, 3), (21, 6, 2, 2), (30, 30, 2, 2)).mask()
    monkeypatch.setattr("faintspot.metrics.hiou.MAX_DENSE_PAIRS", 0)
    result = fs.evaluate(IdentityDetector(0.5), make_dataset((predicted, true)))
    assert result.hiou == pytest.approx((12 / 16 + 1 / 7) / 4)


@pytest.mark.parametrize("level_count", [256, 2**24])
def test_pixel_auc_agrees_with_the_mann_whitney_statistic(level_count):
    rng = np.random.default_rng(0)
    true = rng.random((3, 30, 40)) < 0.05
    scores = (rng.normal(0.4, 0.15, true.shape) + 0.2 * true).clip(0, 1)
    scores = np.rint(scores * (level_count - 1)) / (level_count - 1)
    dataset = make_dataset(*zip(scores, true, strict=True))
    result = fs.evaluate(IdentityDetector(0.5), dataset, curves=True)
    positives, negatives = scores[true][:, None], scores[~true]
    expected = np.mean((positives > negatives) + (positives == negatives) / 2)
    assert result.pixel_auc == pytest.approx(expected, abs=2e-5)


def test_pixel_roc_passes_through_the_oracle_rates():
    rng = np.random.default_rng(0)
    true = rng.random((30, 40)) < 0.1
    scores = (rng.normal(0.4, 0.15, true.shape) + 0.2 * true).clip(0, 1)
    options = {"with_dynamic": True, "with_binary": False}
    handlers = {"fpr": oracle.FPRHandler(**options), "tpr": oracle.TPRHandler(**options)}
    metrics = oracle.CMMetrics(num_bins=9, metric_handlers=handlers)
    metrics.update(scores, true)
    roc = fs.evaluate(IdentityDetector(0.5), make_dataset((scores, true)), curves=True).pixel_roc
    for point in np.transpose([values["dynamic"] for values in metrics.get().values()]):
        assert np.abs(np.transpose(roc) - point).max(axis=1).min() < 1e-6
