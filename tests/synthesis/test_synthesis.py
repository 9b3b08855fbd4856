import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from faintspot.synthesis import standin
from faintspot.synthesis.clips import render_clip
from faintspot.synthesis.noise import estimate_noise_sigma
from faintspot.synthesis.paths import MovingTarget, make_ballistic_path, make_random_path
from faintspot.synthesis.sample import SAMPLE_TARGETS, sample_frame
from faintspot.synthesis.scenes import render_landscape, render_scene
from faintspot.synthesis.sensor import Camera, Sensor
from faintspot.synthesis.targets import GaussianTarget, add_targets

SHAPE = (96, 128)


def make_rng(seed=0):
    return np.random.default_rng(seed)


def render_frames(camera, length=8, targets=(), background=None):
    background = render_landscape((160, 200), make_rng(), 0.5) if background is None else background
    frames, truths = zip(
        *render_clip(background, SHAPE, length, make_rng(), camera, targets), strict=True
    )
    return np.array([frame.pixels for frame in frames], float), truths


@given(st.integers(1, 150), st.integers(1, 150), st.integers(0, 999))
def test_scene_of_any_shape_is_finite_and_determined_by_its_seed(rows, columns, seed):
    scene = render_scene((rows, columns), make_rng(seed))
    assert scene.shape == (rows, columns) and scene.dtype == np.float32
    assert np.isfinite(scene).all()
    assert np.array_equal(scene, render_scene((rows, columns), make_rng(seed)))
    assert not np.array_equal(scene, render_scene((rows, columns), make_rng(seed + 1)))


def test_sample_frame_has_a_peak_at_each_target():
    pixels = sample_frame().pixels
    assert pixels.dtype == np.uint16 and pixels.min() > 255
    for target in SAMPLE_TARGETS:
        window = pixels[round(target.y) - 5 :, round(target.x) - 5 :][:11, :11].astype(float)
        assert np.abs(np.subtract(divmod(window.argmax(), 11), 5)).max() <= 1
        assert window.max() - np.median(window) == pytest.approx(target.snr * Camera.noise, rel=0.3)


@given(st.floats(0, 39), st.floats(0, 29), st.floats(0.5, 4))
def test_target_matches_its_labelled_gaussian(x, y, blur):
    pixels = np.zeros((30, 40))
    label = add_targets(pixels, [GaussianTarget(x, y, 5, blur), GaussianTarget(-3, 10, 5)], noise=2)
    rows, columns = np.indices(pixels.shape)
    gaussian = np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / (2 * blur**2))
    assert pixels == pytest.approx(10 * gaussian, abs=0.01)
    assert (len(label), label.x[0], label.y[0], label.extras["peak"][0]) == (1, x, y, 10)
    unambiguous = np.abs(gaussian - 0.25) > 1e-9
    assert np.array_equal(label.mask()[unambiguous], gaussian[unambiguous] > 0.25)


def test_motion_blur_preserves_peak_and_centre():
    pixels = np.zeros((41, 41))
    label = add_targets(pixels, [GaussianTarget(20, 20, 7, smear=(10, 0))], noise=1)
    assert pixels.max() == pytest.approx(7)
    assert pixels == pytest.approx(pixels[::-1, ::-1], abs=0.01)
    assert label.width[0] >= 11 and label.height[0] <= 5


def test_paths_follow_their_equations():
    steps = np.diff(make_random_path((5, 6), 40, make_rng(), speed=3, turn=0.1), axis=0)
    assert np.hypot(*steps.T) == pytest.approx(3)
    position, velocity = np.array([5.0, 6.0]), np.array([2.0, -8.0])
    for point in make_ballistic_path(position, velocity, 30, gravity=0.2, drag=0.05):
        assert point == pytest.approx(position)
        position, velocity = position + velocity, 0.95 * velocity + (0, 0.2)


def test_clip_has_the_configured_noise_and_gain():
    frames, _ = render_frames(Camera(noise=5, gain_changes=((20, 2.0),)), 40)
    assert frames[:20].var(axis=0, ddof=1).mean() == pytest.approx(25, rel=0.03)
    assert frames[20:].var(axis=0, ddof=1).mean() == pytest.approx(100, rel=0.03)


def test_scene_and_targets_share_sub_pixel_camera_motion():
    rows, columns = np.indices((160, 200))
    blob = np.exp(-((columns - 96) ** 2 + (rows - 72) ** 2) / 18, dtype=np.float32)
    camera = Camera(noise=0, span=30000, pedestal=0, pan=(0.3, -0.2), shake=0.5)
    frames, truths = render_frames(
        camera, 8, [MovingTarget(np.tile([60.0, 40.0], (8, 1)), 1)], blob
    )
    for frame, truth in zip(frames, truths, strict=True):
        moments = cv2.moments(frame)
        centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
        assert centre == pytest.approx([truth.targets.x[0], truth.targets.y[0]], abs=0.08)
    assert truths[-1].targets.x[0] < 59.5


def test_freeze_repeats_pixels_and_labels_and_ends_with_a_level_step():
    target = MovingTarget(make_random_path((60, 40), 8, make_rng()), 5)
    frames, truths = render_frames(Camera(freezes=((3, 2),)), 8, [target])
    repeats = [np.array_equal(frames[index], frames[index - 1]) for index in range(1, 8)]
    assert repeats == [False, False, True, True, False, False, False]
    assert truths[4].targets.x == truths[2].targets.x and truths[4].targets.frame == 4
    assert abs(frames[5].mean() - frames[2].mean()) > 1


def test_stuck_pixels_are_fixed_and_some_blink():
    sensor = Sensor(Camera(stuck=6), SHAPE, make_rng())
    frames = np.array([sensor.expose(np.zeros(SHAPE, np.float32)) for _ in range(30)])
    active_fraction = (frames - np.median(frames) > 7 * Camera.noise)[:, *sensor.stuck.T].mean(
        axis=0
    )
    assert (active_fraction > 0.8).sum() == 4 and (active_fraction > 0.2).all()


@pytest.mark.parametrize("seed", range(4))
def test_noise_is_measured_through_clutter_and_column_pattern(seed):
    assert estimate_noise_sigma(render_scene((256, 320), make_rng(seed))) == pytest.approx(
        Camera.noise, rel=0.1
    )


def test_noise_is_measured_through_compression_borders_and_no_data():
    grey = np.rint(
        200 * render_landscape((256, 320), make_rng()) + make_rng().normal(20, 2, (256, 320))
    )
    jpeg = cv2.imencode(".jpg", grey.astype(np.uint8), (cv2.IMWRITE_JPEG_QUALITY, 92))[1]
    assert estimate_noise_sigma(cv2.imdecode(jpeg, 0)) == pytest.approx(2, rel=0.2)
    grey[:110], grey[:, :40] = 0, np.nan
    assert estimate_noise_sigma(grey) == pytest.approx(2, rel=0.2)


def test_noise_is_at_least_the_quantization_noise():
    bands = np.tile(np.arange(128) // 8, (96, 1))
    assert estimate_noise_sigma(bands.astype(np.uint8)) == pytest.approx(12**-0.5)
    assert estimate_noise_sigma((257 * bands).astype(np.uint16)) == pytest.approx(257 * 12**-0.5)


def test_stand_in_classes_have_their_specified_motion():
    lengths = [length for part in standin.LENGTHS.values() for length in part]
    assert (len(lengths), min(lengths), max(lengths), sum(lengths)) == (14, 53, 119, 1053)
    paths = {}
    for pixels, labels in standin.render_sequence(70, make_rng(1)):
        assert pixels.shape == (509, 655) and pixels.dtype == np.uint8 and pixels.max() < 255
        for name, track, x, y in zip(labels.label, labels.track, labels.x, labels.y, strict=True):
            paths.setdefault((name, track), []).append((x, y))
    assert {name for name, _ in paths} == set(standin.CLASSES)
    for (name, _), path in paths.items():
        steps = np.diff(path, axis=0)
        if name == "rocket":
            assert steps[:, 1].mean() < -3
        elif name == "other":
            assert np.hypot(*steps.mean(axis=0)) < 2
        elif len(path) > 24:
            assert steps[-5:, 1].mean() > 0
