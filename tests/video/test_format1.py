import csv
from pathlib import Path

import numpy as np
import pytest

import faintspot as fs
from faintspot.methods.motion.format1.background import Background
from faintspot.methods.motion.format1.sensor import BadPixels
from faintspot.methods.motion.masks import compute_mask
from faintspot.methods.motion.noise import estimate_noise
from video.scenes import (
    NOISE,
    make_line,
    render_clip,
    render_gaussian,
)


def subtract_background(frames):
    images = [((frame - 20_000.0) / NOISE).astype(np.float32) for frame in frames]
    background = Background(images[0])
    return [background.subtract_frame(image, 0.05, None) for image in images]


@pytest.mark.parametrize("pattern", [0, 1])
def test_pan_and_shake_are_measured_to_a_fraction_of_a_pixel(pattern):
    views = make_line((0, 0), (0.7, -0.3), 25) + np.random.default_rng(1).normal(0, 1, (25, 2))
    views[15:] += (11, -8)
    layers = subtract_background(render_clip(clutter=20, views=views, pattern=pattern))
    assert np.abs([layer.camera for layer in layers] - (views - views[0])).max() < 0.15


def test_panning_clutter_is_removed_down_to_the_noise():
    layers = subtract_background(render_clip(clutter=60, views=make_line((0, 0), (0.37, 0.21), 25)))
    # White noise through a Gaussian of sigma 1.1 keeps 1 / (2.2 sqrt(pi)) of its deviation.
    assert layers[-1].noise < 1.25 / (2.2 * np.sqrt(np.pi))


def test_single_target_does_not_capture_registration():
    layers = subtract_background(render_clip([make_line((20, 20), (2, 1), 20)], snr=200, length=20))
    assert not layers[-1].camera.any()


def test_the_noise_is_measured_beside_a_saturated_area():
    image = np.random.default_rng(0).normal(0.5, 0.01, (200, 200)).astype(np.float32)
    image[:120] = 1
    assert estimate_noise(image)[0] == pytest.approx(0.01, rel=0.1)


def test_bad_pixels_are_repaired_and_a_sharp_spot_is_not():
    image = (100 * render_gaussian((32, 32), 8, 8, 0.55)).astype(np.float32)
    faulty = image.copy()
    faulty[20, 20], faulty[0, 5] = 100, -50
    np.testing.assert_allclose(BadPixels(image.shape).repair(faulty, 1), image, atol=1e-3)


@pytest.mark.parametrize("clutter", [0, 40])
def test_mask_covers_the_target_above_the_level(clutter):
    path = make_line((20.3, 30.2), (4, 1), 16)
    layers = subtract_background(render_clip([path], snr=150, length=16, clutter=clutter))[-1]
    left, top, mask, _ = compute_mask(layers.image, layers.residual, True, 80, 45, 0.3)
    painted = np.zeros(layers.image.shape, bool)
    painted[top : top + mask.shape[0], left : left + mask.shape[1]] = mask
    assert np.count_nonzero(painted ^ (render_gaussian(painted.shape, *path[-1]) >= 0.3)) <= 1


def test_model_of_format_1_gives_the_rows_of_its_release():
    """Version 0.1 wrote both files. The model has classes, and embeds top-hat under still/."""
    directory = Path(__file__).with_name("data")
    paths = [make_line((20, 85), (0, -2.4), 30), make_line((40, 30), (1.2, 0), 30)]
    views = make_line((0, 0), (0.3, 0.1), 30)
    frames = np.array(render_clip(paths, length=30, clutter=5, views=views, seed=20))
    frames[12:15] = frames[11]
    tables = list(fs.track(frames, directory / "format1.faintspot"))
    expected = list(csv.reader((directory / "format1_rows.csv").read_text().splitlines()[1:]))
    columns = [[np.full(len(t), t.frame), t.track, t.x, t.y, t.area, t.score] for t in tables]
    np.testing.assert_allclose(
        np.hstack(columns).T, np.array(expected)[:, :6].astype(float), atol=2e-3
    )
    assert [label for rows in tables for label in rows.label] == [row[6] for row in expected]
