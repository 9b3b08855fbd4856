"""The shipped models, as users call them."""

import json
from dataclasses import replace
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy import ndimage

import faintspot as fs
from faintspot.io.model_file import read_shipped_model, write_model
from faintspot.methods.lci.feature_maps import FeatureMaps
from faintspot.synthesis.targets import GaussianTarget, add_targets

pytestmark = pytest.mark.parametrize("method", ["lci", "lci-plus"])
TARGETS = [
    GaussianTarget(40.3, 30.6, 40),
    GaussianTarget(150.8, 61.2, 50, blur=1.6),
    GaussianTarget(91.5, 120.1, 40),
]


def render_sky(targets=TARGETS, shape=(160, 200)):
    """Soft clouds with noise of one count."""
    rng = np.random.default_rng(1)
    pixels = 60 + 500 * ndimage.gaussian_filter(rng.normal(size=shape), 14) + rng.normal(size=shape)
    add_targets(pixels, targets, 1)
    return pixels


def compute_distances(detections, targets=TARGETS):
    return np.array(
        [np.hypot(detections.x - s.x, detections.y - s.y).min(initial=99) for s in targets]
    )


def test_each_target_is_detected_once_without_false_alarms(method):
    detector = fs.load(method)
    detections = detector(render_sky().round().astype(np.uint8))
    assert len(detections) == len(TARGETS)
    assert compute_distances(detections).max() < 0.5
    assert len(detector(render_sky([]))) == 0


def test_targets_are_detected_in_a_14_bit_frame_with_a_hot_object(method):
    counts = 3000 + 8 * render_sky()
    counts += ndimage.gaussian_filter(np.pad(np.full((30, 50), 9000.0), ((130, 0), (150, 0))), 1)
    detections = fs.detect(counts.astype(np.uint16), method=method)
    assert len(detections) == len(TARGETS)
    assert compute_distances(detections).max() < 0.5


def test_detections_are_invariant_to_gain_and_offset(method):
    pixels, detector = render_sky().round().astype(np.uint8), fs.load(method)
    expected = detector(pixels)
    for rescaled in (
        pixels * np.uint16(57) + 2000,
        pixels * np.float32(0.05) + 290,
        pixels * 1e-9 - 1,
    ):
        detections = detector(rescaled)
        np.testing.assert_array_equal(detections.mask(), expected.mask())
        np.testing.assert_allclose(detections.score, expected.score, atol=0.01)


def test_contributions_add_up_to_the_score(method):
    detector = fs.load(method, explain=True)
    detections = detector.evidence(render_sky())
    contributions = [v for name, v in detections.extras.items() if name.endswith("_contribution")]
    np.testing.assert_allclose(np.sum(contributions, axis=0), detections.score, atol=1e-9)
    feature_names = [name for name in detections.extras if not name.endswith("_contribution")]
    assert len(feature_names) == len(contributions) - 1 == {"lci": 16, "lci-plus": 117}[method]
    assert detections.extras["arf"][0] > 0.8
    plain = fs.load(method).evidence(render_sky())
    assert (plain.extras, plain.score.tolist()) == ({}, detections.score.tolist())
    assert detector(np.mgrid[:40, :40][0]).extras.keys() == detections.extras.keys()


@pytest.mark.parametrize("shape", [(8, 8), (8, 90), (90, 8), (33, 31)])
def test_small_and_sparse_frames_give_finite_values(method, shape):
    rng, detector = np.random.default_rng(0), fs.load(method, explain=True)
    corner = np.zeros(shape)
    corner[:2, :2] = 1
    for pixels in (rng.random(shape), rng.random(shape) > 0.97, corner, 1 - corner):
        with np.errstate(divide="raise", invalid="raise"):
            detections = detector.evidence(pixels)
        assert all(
            np.isfinite(column).all()
            for column in (detections.x, detections.score, *detections.extras.values())
        )
        assert detections.mask().shape == shape


def test_candidate_count_is_bounded_in_clutter(method):
    rng, stages = np.random.default_rng(0), fs.load(method).analyse.stages
    points = ndimage.gaussian_filter((rng.random((256, 256)) > 0.99).astype(np.float32), 1)
    for image in (rng.random((256, 256), np.float32), points):
        assert len(stages.find_candidates(FeatureMaps(image / image.max()))) <= 263
    assert len(fs.detect(rng.normal(size=(256, 256)), method=method)) == 0


def test_compressed_flat_skies_have_no_detections(method):
    rng, detector = np.random.default_rng(2), fs.load(method)
    for noise_sigma, quality in product((0.3, 0.6, 1.2, 2.5), (50, 75, 90)):
        sky = np.linspace(40, 46, 200) + rng.normal(0, noise_sigma, (160, 200))
        options = [cv2.IMWRITE_JPEG_QUALITY, quality]
        content = cv2.imencode(".jpg", sky.round().astype(np.uint8), options)[1].tobytes()
        assert len(detector(content)) == 0, (noise_sigma, quality)


def test_a_target_of_12_levels_on_a_compressed_flat_sky_is_detected(method):
    sky = np.linspace(40, 46, 200) + np.random.default_rng(2).normal(0, 0.3, (160, 200))
    add_targets(sky, target := [GaussianTarget(90, 70, 12, blur=1.3)], 1)
    content = cv2.imencode(".jpg", sky.round().astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, 90])[1]
    detections = fs.detect(content.tobytes(), method=method)
    assert len(detections) == 1
    assert compute_distances(detections, target) < 1


def test_most_targets_of_a_flock_are_detected(method):
    rng = np.random.default_rng(3)
    positions = np.mgrid[20:182:18, 20:140:20].reshape(2, -1).T + rng.uniform(-2, 2, (54, 2))
    flock = [GaussianTarget(x, y, rng.uniform(30, 50)) for x, y in positions]
    detections = fs.detect(render_sky(flock).round().astype(np.uint8), method=method)
    assert len(detections) <= len(flock)
    assert np.mean(compute_distances(detections, flock) < 1) >= 0.8


def test_full_mask_score_changes_only_the_masks_of_lower_scores(method):
    pixels = render_sky([GaussianTarget(20 * k, 15 * k, 2 * k, blur=1.5) for k in range(1, 10)])
    full, shrunk = (fs.load(method, full_mask_score=s).evidence(pixels) for s in (0, 1))
    for name in ("x", "y", "score"):
        np.testing.assert_array_equal(getattr(shrunk, name), getattr(full, name))
    assert not (shrunk.mask() & ~full.mask()).any()
    assert 0 < shrunk.area.sum() < full.area.sum()
    with pytest.raises(fs.FaintspotError, match="full_mask_score must be between 0 and 1"):
        fs.load(method, full_mask_score=2)


def test_corrupt_trees_raise_with_the_file_name(method, tmp_path):
    model, path = read_shipped_model(method), tmp_path / "bad.faintspot"
    write_model(replace(model, weights={**model.weights, "classifier.trees": b"\1" * 64}), path)
    with pytest.raises(fs.FileError, match=r"bad\.faintspot.*damaged"):
        fs.load(path)


def test_format_1_model_gives_the_rows_that_it_gave_when_written(method):
    directory = Path(__file__).with_name("format1")
    detector = fs.load(directory / f"{method}.faintspot")
    detections = detector.evidence(render_sky().round().astype(np.uint8))
    rows = np.column_stack([detections.x, detections.y, detections.area, detections.score])
    expected = json.loads((directory / "rows.json").read_text())[method]
    np.testing.assert_allclose(rows, expected, atol=1e-5)


def test_accuracy_on_real_frames(method, data):
    dataset = fs.open_dataset(data / "NUAA-SIRST", "test")
    metrics = fs.evaluate(fs.load(method), replace(dataset, samples=dataset.samples[::3]))
    min_iou, min_pd = {"lci": (0.42, 0.82), "lci-plus": (0.65, 0.9)}[method]
    assert metrics.iou > min_iou
    assert metrics.pd > min_pd
    assert metrics.false_per_frame < 0.1
