"""Properties of every classical method, through the public API."""

import numpy as np
import pytest

import faintspot as fs
from faintspot.methods.method_types import MapMethod
from faintspot.methods.table import list_methods

NAMES = [method.name for method in list_methods() if isinstance(method, MapMethod)]
SOLVERS = [method.name for method in list_methods() if method.description.startswith("low rank")]
TARGET_POSITIONS = [(30, 41), (83, 77)]

pytestmark = pytest.mark.filterwarnings("error")


def make_scene(shape=(110, 120)):
    """Return a background of rank two, two targets and a little noise, in 16-bit counts."""
    y, x = np.indices(shape)
    counts = 6000 + 3 * y + 150 * np.sin(x / 40) * np.cos(y / 50)
    for column, row in TARGET_POSITIONS:
        counts += 900 * np.exp(-((x - column) ** 2 + (y - row) ** 2) / 3)
    return np.rint(counts + np.random.default_rng(0).normal(0, 4, shape)).astype(np.uint16)


@pytest.mark.parametrize("name", NAMES)
def test_defaults_find_exactly_the_targets_at_any_gain(name):
    detector = fs.load(name)
    detections = detector(make_scene())
    assert np.column_stack([detections.x, detections.y]) == pytest.approx(
        np.array(TARGET_POSITIONS), abs=1
    )
    assert (detections.score >= detector.threshold).all()
    assert np.array_equal(detector(make_scene() * 0.25 - 70).mask(), detections.mask())


@pytest.mark.parametrize("noise_sigma", [0, 1, 20])
def test_nipps_finds_targets_on_a_flat_background(noise_sigma):
    y, x = np.indices((70, 80))
    pixels = np.random.default_rng(0).normal(6000, noise_sigma, x.shape)
    for column, row in [(20, 21), (55, 47)]:
        pixels += 900 * np.exp(-((x - column) ** 2 + (y - row) ** 2) / 3)
    assert fs.detect(pixels, "nipps").x.round().tolist() == [20, 55]


def generate_degenerate_frames():
    rng = np.random.default_rng(0)
    yield from (rng.random(shape) for shape in [(1, 1), (3, 50), (8, 8), (9, 70)])
    yield np.eye(20)
    yield np.tile(np.arange(30), (20, 1))
    yield np.indices((24, 24)).sum(axis=0) % 2
    yield np.pad([[1]], [(0, 30), (0, 30)])


@pytest.mark.parametrize("name", NAMES)
def test_tiny_and_degenerate_frames_give_finite_maps(name):
    detector = fs.load(name)
    for frame in generate_degenerate_frames():
        score_map = detector.evidence(frame).map
        assert score_map.shape == frame.shape
        assert np.isfinite(score_map).all()
    flat = detector.evidence(np.full((60, 60), 7))
    assert not flat.map.any()
    assert len(flat.above(-1e9)) == 0


@pytest.mark.parametrize("name", SOLVERS)
@pytest.mark.parametrize(
    "settings",
    [
        {"iterations": 1},
        {"iterations": 400, "tolerance": 1e-300},
        {"sparsity": 1e-6},
        {"sparsity": 1e6},
    ],
    ids=str,
)
def test_unconverged_solver_returns_its_last_estimate(name, settings):
    frame = make_scene()[31:51, 20:40]
    assert np.isfinite(fs.load(name, **settings).evidence(frame).map).all()


def test_target_on_a_block_boundary_is_found():
    frame = np.pad(make_scene(), [(0, 0), (0, 46)], "reflect")[:, :166]
    detections = fs.load("rtrc", block=83, patch=20, step=20)(frame)
    assert [round(x) for x in detections.x[detections.x < 120]] == [30, 83]


def test_too_many_patches_are_refused_before_extraction():
    with pytest.raises(fs.UsageError, match="raise step"):
        fs.load("ipi", step=1)(make_scene((300, 300)))
