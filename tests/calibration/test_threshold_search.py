from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import chi2

import faintspot as fs
from faintspot.metrics.rates import Rate, estimate_burst_size

from .footage import add_target, make_noise_frames


def count_detections(model, frames):
    detector = fs.load(model)
    return sum(len(detector(frame)) for frame in frames)


def test_rate_holds_on_separate_footage():
    footage = make_noise_frames(0, 500)
    result = fs.calibrate(footage, 0.1, "top-hat")
    assert 45 <= result.rate.false == count_detections(result.model, footage) < 50
    assert not result.too_short and not result.likely_targets
    low, high = result.rate.interval
    rate = count_detections(result.model, make_noise_frames(1, 1500)) / 1500
    assert 0.05 < low < rate < high < 0.16


def test_search_skips_thresholds_at_which_the_map_is_one_component():
    footage = make_noise_frames(0, 20)
    detector = fs.load(lambda image: image, threshold=0.01)
    assert count_detections(replace(detector.model, threshold=-9), footage) == 20
    result = fs.calibrate(footage, 2, detector)
    assert result.threshold > 2
    assert 36 <= count_detections(result.model, footage) < 40


class ScoreReader:
    """A detector with one candidate, whose score, x and y are the frame's three pixels."""

    name, threshold = "scores", 0.5

    def evidence(self, frame):
        score, x, y = frame.pixels[0]
        columns = {"x": [x], "y": [y], "left": [0], "top": [0], "score": [score]}
        return fs.Detections.of(frame.shape, [np.ones((1, 1), bool)], **columns)


def encode_scores(scores, repeat_count=1):
    positions = np.random.default_rng(0).uniform(0, 1000, (len(scores), 2))
    return np.column_stack([scores, positions]).repeat(repeat_count, axis=0)[:, None]


def test_threshold_is_just_above_the_deciding_score():
    scores = np.random.default_rng(0).random(200)
    ranked = np.sort(scores)[::-1]
    result = fs.calibrate(encode_scores(scores), 0.05, ScoreReader())
    assert ranked[9] < result.threshold <= ranked[8]
    assert count_detections(result.model, encode_scores(scores)) == 9
    assert "not measured" in str(result.sensitivity)


def test_repeated_frames_reduce_the_independent_frame_count(caplog):
    scores = np.random.default_rng(0).random(20)
    result = fs.calibrate(encode_scores(scores, repeat_count=20), 0.1, ScoreReader())
    assert result.rate.frames == 400
    assert result.rate.independent_frames <= 20
    assert result.too_short and "too short" in caplog.text


def test_footage_shorter_than_the_inverse_rate_is_refused():
    with pytest.raises(fs.FaintspotError, match=r"too short: 30 frames.*at least 100"):
        fs.calibrate(make_noise_frames(0, 30), 0.01, "top-hat")


@pytest.mark.parametrize("from_file", [False, True])
def test_frames_without_data_are_not_counted(tmp_path, caplog, from_file):
    footage = make_noise_frames(0, 120)
    expected = fs.calibrate(footage[1::2], 0.1, "top-hat")
    footage[::2] = np.nan
    np.save(tmp_path / "clip.npy", footage)
    result = fs.calibrate(tmp_path / "clip.npy" if from_file else footage, 0.1, "top-hat")
    assert (result.threshold, result.rate) == (expected.threshold, expected.rate)
    assert result.rate.frames == 60 and "no data" in caplog.text


def test_flat_footage_keeps_the_threshold(caplog):
    result = fs.calibrate([np.zeros((20, 20))] * 10, 0.5, "top-hat")
    assert result.threshold == fs.load("top-hat").threshold
    assert "unchanged" in caplog.text


def test_threshold_above_a_saturated_score_is_reported(caplog):
    assert fs.calibrate(encode_scores(np.ones(10)), 0.2, ScoreReader()).threshold > 1
    assert "will find nothing" in caplog.text


@pytest.mark.parametrize("rate", [0, -1, np.nan, np.inf])
def test_rate_must_be_positive_and_finite(rate):
    with pytest.raises(fs.UsageError):
        fs.calibrate(make_noise_frames(0, 1), rate, "top-hat")


@pytest.mark.parametrize("count", [0, 3, 10, 200])
def test_interval_of_independent_events_matches_poisson(count):
    exact = chi2.ppf(0.025, 2 * count) / 2 if count else 0, chi2.ppf(0.975, 2 * count + 2) / 2
    assert Rate(count, 1).interval == pytest.approx(exact, rel=0.03)


def test_interval_covers_the_true_rate_of_bursts():
    rng = np.random.default_rng(0)
    frame_count, burst_count, length = 5000, 12, 8
    true_rate = burst_count * length / frame_count
    covered_count = poisson_covered_count = 0
    for _ in range(200):
        starts = rng.uniform(
            0, [frame_count - 100, 500, 500], (rng.poisson(burst_count), 3)
        ).round()
        rows = [s + np.array([i, i, 0]) for s in starts for i in range(rng.geometric(1 / length))]
        events = np.array(sorted(map(tuple, rows)))
        low, high = Rate(
            len(events), frame_count, estimate_burst_size(events, frame_count)
        ).interval
        covered_count += low <= true_rate <= high
        low, high = Rate(len(events), frame_count).interval
        poisson_covered_count += low <= true_rate <= high
    assert covered_count >= 186
    assert poisson_covered_count < 120


@pytest.mark.parametrize("method", ["top-hat", "motion"])
def test_tracker_is_calibrated_on_its_reported_rows(method):
    footage = make_noise_frames(0, 72, (64, 80))
    # Six false tracks of 12 rows, each brighter than the last.
    for index, pixels in enumerate(footage):
        add_target(pixels, 8 + index % 12 * 2, 8 + index // 12 * 9, peak=4 + index // 12 * 3)
    result = fs.calibrate(footage, 0.5, method, track=True, assume_empty=True)
    assert result.rate.false == sum(map(len, fs.track(footage, result.model))) < 36
    lower = replace(result.model, threshold=result.threshold * 0.8)
    assert sum(map(len, fs.track(footage, lower))) > result.rate.false
