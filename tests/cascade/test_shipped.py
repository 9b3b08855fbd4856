import json
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pytest

import faintspot as fs
from faintspot.io.model_file import SHIPPED
from faintspot.synthesis.sample import SAMPLE_TARGETS

CANDIDATE = Path(__file__).parents[2] / "recipes/states/cascade-candidate.faintspot"


@pytest.fixture(scope="module")
def detector():
    return fs.load()


def render_sky(shape, targets, peak=15, noise=1, seed=0):
    """A noisy ramp with Gaussian targets at (x, y)."""
    rows, columns = np.arange(shape[0])[:, None], np.arange(shape[1])
    pixels = 1000 + 0.1 * rows + np.random.default_rng(seed).normal(0, noise, shape)
    for x, y in targets:
        pixels += peak * np.exp(-((rows - y) ** 2) / 3.4) * np.exp(-((columns - x) ** 2) / 3.4)
    return pixels


def measure_distances(detections, targets):
    """From each target to the nearest detection."""
    x, y = np.transpose(targets)
    return np.hypot(x[:, None] - detections.x, y[:, None] - detections.y).min(1, initial=np.inf)


def test_default_model_is_cascade_and_under_5_mb(detector):
    assert detector.name == "cascade"
    assert (SHIPPED / "cascade.faintspot").stat().st_size < 5e6


def test_sample_frame_gives_exactly_its_targets(detector):
    detections = detector(fs.sample_frame())
    assert len(detections) == len(SAMPLE_TARGETS)
    assert (
        measure_distances(detections, [(target.x, target.y) for target in SAMPLE_TARGETS]).max()
        < 0.5
    )


@pytest.mark.parametrize("noise", [0, 1])
def test_centroids_have_subpixel_accuracy(detector, noise):
    rng = np.random.default_rng(1)
    targets = np.array([(x, y) for x in (40, 130, 220) for y in (50, 150)]) + rng.random((6, 2))
    detections = detector(render_sky((203, 261), targets, peak=40, noise=noise))
    assert len(detections) == 6
    assert measure_distances(detections, targets).max() < 0.15


def test_targets_at_the_edges_are_detected(detector):
    targets = [(2, 60), (146, 40), (70, 2), (90, 98)]
    assert measure_distances(detector(render_sky((101, 149), targets, peak=30)), targets).max() < 1


@pytest.mark.parametrize("jitter", [0, 16])
def test_a_flock_of_300_is_detected(detector, jitter):
    grid = np.array([(15 + 31 * i, 15 + 33 * j) for i in range(20) for j in range(15)])
    targets = grid + np.random.default_rng(2).uniform(0, jitter, grid.shape)
    detections = detector(render_sky((512, 640), targets))
    assert len(detections) == 300
    assert measure_distances(detections, targets).max() < 1


def test_noise_holds_no_targets(detector):
    assert sum(len(detector(render_sky((512, 640), [], seed=seed))) for seed in range(5)) == 0


@pytest.mark.parametrize("excess", [12, 40, 3000])
def test_hot_pixels_are_no_targets_but_a_sharp_blurred_point_is(detector, excess):
    pixels = render_sky((256, 320), [])
    pixels[40::60, 30::70] += excess
    pixels[69:72, 129:132] += 40 * np.outer(*[[0.25, 1, 0.25]] * 2)
    detections = detector(pixels)
    assert len(detections) == 1
    assert measure_distances(detections, [(130, 70)]) < 0.5


def test_gain_and_offset_change_nothing(detector):
    pixels = fs.sample_frame().pixels
    detections, other = detector(pixels), detector(pixels * 0.013 - 273.15)
    assert np.array_equal(detections.mask(), other.mask())
    assert np.allclose(detections.score, other.score, atol=1e-3)


def test_a_hot_object_far_away_hides_no_faint_target(detector):
    pixels = render_sky((512, 640), [(100, 100)], noise=3, peak=45)
    pixels[440:, 540:] += 12000
    assert measure_distances(detector(pixels), [(100, 100)]) < 1


def test_threshold_selects_rows_and_keeps_their_masks():
    pixels = sum(
        render_sky((128, 384), [(30 + 40 * i, 64)], 3 + 1.5 * i, noise=i == 0) for i in range(9)
    )
    many, few = (fs.detect(pixels, threshold=threshold) for threshold in (0.01, 0.9))
    assert 0 < len(few) < len(many)
    assert np.array_equal(few.mask(), many[many.score >= 0.9].mask())


@pytest.mark.skipif(
    "CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="there is a GPU"
)
def test_cuda_without_a_gpu_is_a_clear_error():
    with pytest.raises(fs.FaintspotError, match="needs an NVIDIA GPU"):
        fs.load(device="cuda")


def test_detecting_imports_no_training_library():
    script = "import sys, faintspot as fs; fs.detect(fs.sample_frame()); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "onnxruntime" in loaded
    assert not {"torch", "sklearn", "scipy", "numba"} & set(loaded)


def test_false_targets_on_empty_scenes_are_rare(detector, data):
    result = fs.evaluate(detector, fs.open_dataset(data / "empty-scenes", "test"))
    assert result.false_per_frame <= 0.11


@pytest.mark.parametrize("name", ["NUAA-SIRST", "NUDT-SIRST", "IRSTD-1K"])
def test_recorded_figures_are_reproduced(detector, data, name):
    """The tolerance allows for rounding that differs between CPUs."""
    recorded = json.loads((Path(__file__).parents[2] / "docs/figures.json").read_text())["cascade"]
    result = fs.evaluate(detector, fs.open_dataset(data / name, "test"))
    expected = recorded[name]["iou"], recorded[name]["pd"]
    assert (100 * result.iou, 100 * result.pd) == pytest.approx(expected, abs=1)
    assert 1e6 * result.fa == pytest.approx(recorded[name]["fa"], abs=2.5)


KNOWN_MISS = pytest.mark.xfail(strict=True, reason="a known failure in the model card")


@pytest.mark.parametrize("diameter", [12, *(pytest.param(d, marks=KNOWN_MISS) for d in (20, 34))])
def test_hot_disc_is_one_detection(detector, diameter):
    rows, columns = np.ogrid[:256, :320]
    disc = np.hypot(rows - 100, columns - 150) < diameter / 2
    detections = detector(render_sky((256, 320), []) + 200 * cv2.blur(disc * 1.0, (3, 3)))
    assert len(detections) == 1
    assert measure_distances(detections, [(150, 100)]) < 1.5


@pytest.mark.parametrize("diameter", [12, 20, 34])
def test_the_candidate_model_finds_hot_discs(diameter):
    test_hot_disc_is_one_detection(fs.load(CANDIDATE), diameter)


def test_the_candidate_model_finds_a_crowd_and_targets_at_the_edges():
    candidate = fs.load(CANDIDATE)
    test_a_flock_of_300_is_detected(candidate, jitter=16)
    test_targets_at_the_edges_are_detected(candidate)


def test_aircraft_with_two_hot_engines_is_one_detection(detector):
    aircraft = np.zeros((256, 320))
    aircraft[99:103, 135:165], aircraft[94:101, 149:152] = 50, 50
    aircraft[101:105, 141:145] = aircraft[101:105, 155:159] = 200
    detections = detector(render_sky((256, 320), []) + cv2.GaussianBlur(aircraft, (0, 0), 0.8))
    assert len(detections) == 1


@pytest.mark.parametrize("quality", [30, 60, 90])
@pytest.mark.parametrize("noise", [0.3, 1.5])
def test_compression_artefacts_on_a_flat_sky_are_no_targets(detector, quality, noise):
    sky = (render_sky((256, 320), [], noise=noise) - 940).round().astype(np.uint8)
    encoded = cv2.imencode(".jpg", sky, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    assert len(detector(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE))) == 0


@pytest.mark.parametrize("interpolation", [cv2.INTER_CUBIC, cv2.INTER_LINEAR, cv2.INTER_NEAREST])
@pytest.mark.parametrize("factor", [2, 3, 4])
def test_enlarged_frame_gives_the_native_targets(detector, factor, interpolation):
    pixels = fs.sample_frame().pixels
    detections = detector(cv2.resize(pixels, None, None, factor, factor, interpolation))
    expected = (np.array([(target.x, target.y) for target in SAMPLE_TARGETS]) + 0.5) * factor - 0.5
    assert len(detections) == len(expected)
    assert measure_distances(detections, expected).max() < 0.5 * factor
    assert detections.mask().shape == (512 * factor, 640 * factor)


def test_a_saturated_flock_is_not_taken_for_missing_data(detector):
    pixels = render_sky((512, 640), []).astype(np.uint16)
    for row in range(15):
        for column in range(20):
            pixels[15 + 33 * row :][:3, 15 + 31 * column :][:, :3] = 16383
    assert len(detector(pixels)) == 300
