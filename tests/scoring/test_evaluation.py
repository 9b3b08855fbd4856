import json
import pickle
from dataclasses import replace
from math import inf, isnan
from types import SimpleNamespace

import numpy as np
import pytest

import faintspot as fs
from faintspot.api.scored_methods import TrackerMethod
from faintspot.core.frame import Frame
from faintspot.core.truth import Truth
from faintspot.datasets.dataset import Dataset, Sample
from faintspot.metrics.contrast import measure_contrasts, measure_enhancement
from faintspot.metrics.curves import make_threshold_grid
from faintspot.metrics.matching import match
from faintspot.metrics.summary import summarise_evaluation
from faintspot.metrics.tracks import TrackScorer
from faintspot.ops.components import find_components
from faintspot.report.tables import format_tables
from scoring import SHAPE, IdentityDetector, make_boxes, make_dataset, make_points, render_frame

CHECKERBOARD = np.indices(SHAPE).sum(axis=0) % 2 * 2.0 - 1


def test_frames_are_scored_at_their_own_size():
    # Shrunk to 256 px, the two would be 1 px apart and count as a hit.
    predicted, true = (
        make_points(point, shape=(1024, 1024)).mask() for point in [(500, 500), (504, 500)]
    )
    result = fs.evaluate(IdentityDetector(0.5), make_dataset((predicted, true)))
    assert (result.pd, result.fa) == (0, 1 / 1024**2)


def test_metrics_use_model_threshold_and_not_the_test_optimum():
    target = make_points((10, 10)).mask()
    result = fs.evaluate(IdentityDetector(8), make_dataset((target * 5.0, target)), curves=True)
    assert (result.threshold, result.pd) == (8, 0)
    assert max(counts.pd for _, counts in result.curve) == 1


def test_a_curve_analyses_each_frame_once():
    class CountingDetector(IdentityDetector):
        calls = 0

        def evidence(self, frame):
            self.calls += 1
            return super().evidence(frame)

    detector, target = CountingDetector(2), make_points((10, 10)).mask()
    result = fs.evaluate(detector, make_dataset(*[(target * 5.0, target)] * 3), curves=True)
    assert detector.calls == 3
    assert dict(result.curve)[2] == result.counts


def test_curve_omits_thresholds_at_which_a_frame_was_not_matched():
    dense = np.zeros((100, 100))
    dense[::2, ::2] = 4
    empty = np.zeros((100, 100), bool)
    result = fs.evaluate(
        IdentityDetector(8), make_dataset((dense, empty), (empty, empty)), curves=True
    )
    assert min(threshold for threshold, _ in result.curve) > 4


@pytest.mark.parametrize("threshold", [-3, 0, 1e-4, 0.5, 0.999, 1, 40])
def test_threshold_grid_extends_to_both_sides_of_any_threshold(threshold):
    grid = make_threshold_grid(threshold)
    assert grid == sorted(set(grid))
    assert 8 <= grid.index(threshold) < len(grid) - 8


def test_pd_breakdowns_and_error_examples():
    targets = make_boxes(
        (5, 5, 2, 2), (30, 5, 2, 2), (5, 30, 4, 4), extras={"snr": [2.0, 2.0, 6.0]}
    )
    pixels = np.where(targets.mask(), targets.paint(np.array([2.5, 4, 15])), CHECKERBOARD)
    pixels[38, 58], pixels[38, 54] = 11, 12
    result = fs.evaluate(IdentityDetector(10), make_dataset((pixels, Truth(targets))))
    assert [(b.label, b.targets, b.pd) for b in result.by_size] == [
        ("0 to <5", 2, 0),
        ("10 to <20", 1, 1),
    ]
    assert [(b.low, b.pd) for b in result.by_contrast] == [(2, 0), (3, 0), (12, 1)]
    assert [(b.low, b.targets, b.pd) for b in result.by_snr] == [(2, 2, 0), (6, 1, 1)]
    assert [miss.x for miss in result.misses] == [30.5, 5.5]
    assert [false_alarm.value for false_alarm in result.false_alarms] == [12, 11]
    example = result.false_alarms[0]
    assert example.crop[round(example.y) - example.top, round(example.x) - example.left] == 12


def test_contrast_gain_and_suppression_of_a_known_map():
    target = make_boxes((29, 19, 2, 2))
    frame, score_map = (
        np.where(target.mask(), 4, CHECKERBOARD),
        np.where(target.mask(), 24, CHECKERBOARD),
    )
    assert measure_contrasts(frame, target)[0].ratio == pytest.approx(4)
    assert measure_enhancement(frame, score_map, target) == [pytest.approx((6, 5))]
    assert measure_enhancement(frame * 3 + 7, score_map / 1000, target) == [pytest.approx((6, 5))]
    assert measure_enhancement(frame, target.mask() * 1.0, target) == [(inf, inf)]
    frame[:2] = np.nan
    assert measure_contrasts(-frame, target)[0].ratio == pytest.approx(4)


def test_summary_is_strict_json_when_metrics_are_undefined():
    empty = np.zeros(SHAPE, bool)
    result = pickle.loads(
        pickle.dumps(fs.evaluate(IdentityDetector(1), make_dataset((empty, empty))))
    )
    summary = json.loads(json.dumps(summarise_evaluation(result), allow_nan=False))
    assert (summary["iou"], summary["pd"], summary["fa"]) == (None, None, 0)


def test_unreadable_sample_raises_file_error():
    def read_frames():
        raise fs.FileError("a.png", "has no mask")

    with pytest.raises(fs.FileError, match=r"a\.png"):
        fs.evaluate(IdentityDetector(1), Dataset("synthetic", (Sample("a", "a.png", read_frames),)))


def score_tracks(frames):
    scorer = TrackScorer()
    for predicted, targets in frames:
        scorer.update(predicted, targets, match(predicted, Truth(targets)))
    return scorer.compute_counts()


def test_id_switch_is_counted_across_a_gap():
    targets = make_points((10, 10), (30, 30), track=[1, 2])
    unchanged, swapped = (make_points((10, 10), (30, 30), track=ids) for ids in ([7, 8], [8, 7]))
    assert (
        score_tracks(
            [(unchanged, targets), (make_boxes(), targets), (unchanged, targets)]
        ).id_switches
        == 0
    )
    assert (
        score_tracks(
            [(unchanged, targets), (make_boxes(), targets), (swapped, targets)]
        ).id_switches
        == 2
    )
    assert score_tracks([(unchanged, make_points((10, 10)))]).id_switches is None


def test_class_accuracy_is_per_track_beside_the_majority_rate():
    points = [(10, 10), (20, 10), (30, 10), (40, 10)]
    targets = make_points(*points, label=["bird", "bird", "bird", "drone"])
    predicted = make_points(*points, track=[1, 2, 3, 4], label=["bird", "drone", "", "drone"])
    counts = score_tracks([(predicted, targets)] + [(predicted[:1], targets)] * 9)
    assert (counts.class_accuracy, counts.majority_rate) == (0.5, 0.75)
    assert isnan(score_tracks([(make_points(*points, track=[1, 2, 3, 4]), targets)]).class_accuracy)


@pytest.fixture(scope="module")
def clip():
    """A target at constant velocity, and a transient false false_alarm in frame 9."""
    rng = np.random.default_rng(0)
    frames = [
        (
            Frame(render_frame(rng, [(10 + 2 * k, 20)] + [(60, 50)] * (k == 9)), "clip", k),
            Truth(make_boxes((8 + 2 * k, 18, 5, 5), shape=(64, 80), track=[1]), "box"),
        )
        for k in range(20)
    ]
    return Dataset("clip", (Sample("clip", "clip", lambda: iter(frames)),), sequential=True)


def test_sequences_are_scored_on_their_tracks(clip):
    detector = fs.load("top-hat", threshold=10)
    tracked, single = fs.evaluate(detector, clip), fs.evaluate(detector, clip, single_frames=True)
    assert (tracked.rule, tracked.recall, tracked.precision) == ("box", 1, 20 / 21)
    assert (tracked.tracks.id_switches, single.tracks.id_switches) == (0, None)
    assert single.counts == tracked.counts


def test_tracker_curve_equals_separate_runs_at_each_threshold(clip):
    curve = fs.evaluate(fs.load("top-hat", threshold=10), clip, curves=True).curve
    assert {counts.hits for _, counts in curve} >= {0, 20}
    for threshold, counts in curve:
        assert fs.evaluate(fs.load("top-hat", threshold=threshold), clip).counts == counts


def test_the_multi_frame_method_refuses_stills(clip):
    with pytest.raises(fs.UsageError, match="needs sequences"):
        fs.evaluate("motion", replace(clip, sequential=False))


def test_recurring_false_alarm_is_kept_once_at_its_highest_score():
    def frames():
        for k, score in enumerate([3.0, 5.0, 4.0]):
            pixels = make_points((10 + k, 10), (50, 30)).paint(np.array([score, 2 * (k == 0)]))
            yield Frame(pixels, "clip", k), Truth(make_boxes())

    dataset = Dataset("clip", (Sample("clip", "clip", frames),), sequential=True)
    result = fs.evaluate(IdentityDetector(1), dataset, single_frames=True)
    assert [(false_alarm.frame, false_alarm.value) for false_alarm in result.false_alarms] == [
        (1, 5),
        (0, 2),
    ]


class MinimalDetector:
    """Only the members of the protocol, with evidence of its own type."""

    name, threshold = "minimal", 12_000

    def evidence(self, frame):
        return SimpleNamespace(above=lambda threshold: find_components(frame.pixels >= threshold))

    def __call__(self, frame):
        return self.evidence(frame).above(self.threshold)


@pytest.mark.parametrize("single_frames", [False, True])
def test_any_class_that_meets_the_detector_protocol_is_scored(clip, single_frames):
    result = fs.evaluate(MinimalDetector(), clip, curves=True, single_frames=single_frames)
    assert (result.method, result.recall, result.counts.false_targets) == ("minimal", 1, 1)
    assert result.roc.find_best_pd("false_per_frame", 0.1) == 1
    assert "lower bound from" in format_tables([result])


def test_time_of_a_buffering_tracker_is_divided_among_its_frames(clip, monkeypatch):
    clock = SimpleNamespace(seconds=0.0)

    def sweep_after_last_frame(frames, thresholds):
        frames = list(frames)
        clock.seconds += 0.5 * len(frames)
        yield from ((frame, [fs.Detections.of(frame.shape)]) for frame in frames)

    monkeypatch.setattr("faintspot.api.scored_methods.perf_counter", lambda: clock.seconds)
    method = TrackerMethod(SimpleNamespace(threshold=0, sweep=sweep_after_last_frame))
    assert {item.seconds for item in method.analyse_sample(clip.samples[0])} == {0.5}


def test_multi_frame_method_refuses_sequences_mixed_with_stills(clip):
    mixed = replace(clip, samples=(*clip.samples, replace(clip.samples[0], is_still=True)))
    with pytest.raises(fs.UsageError, match="independent stills"):
        fs.evaluate("motion", mixed)
