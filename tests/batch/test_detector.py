import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import faintspot as fs
from faintspot.io.model_file import read_shipped_model, write_model
from faintspot.ops.no_data import preprocess_pixels
from faintspot.ops.tiles import split_into_tiles

from .scenes import make_scene, save_image

TARGETS = [(90, 20), (30, 60)]


def load_top_hat(**options):
    return fs.load("top-hat", threshold=12, **options)


def assert_positions(detections, targets):
    positions = sorted(
        zip(detections.x.round().tolist(), detections.y.round().tolist(), strict=True)
    )
    assert positions == sorted(targets)


def test_path_array_and_pickled_detector_agree(tmp_path):
    path = save_image(tmp_path / "a.png", make_scene(TARGETS))
    assert_positions(fs.detect(path, "top-hat", threshold=12), TARGETS)
    assert_positions(fs.detect(make_scene(TARGETS), "top-hat", threshold=12), TARGETS)
    assert_positions(pickle.loads(pickle.dumps(load_top_hat()))(str(path)), TARGETS)


def test_modified_model_file_is_read_again(tmp_path):
    path = tmp_path / "own.faintspot"
    for threshold, targets in ((12, TARGETS), (1e9, [])):
        write_model(replace(load_top_hat().model, threshold=threshold), path)
        assert_positions(fs.detect(make_scene(TARGETS), str(path)), targets)


@pytest.mark.parametrize("method", ["top-hat", "cascade"])
@pytest.mark.parametrize(
    ("gain", "offset", "dtype"),
    [(3, -21_000, ">i2"), (1, 2**40, "i8"), (2**-40, 0, "f4"), (1e200, -1e203, "f8")],
)
def test_detections_are_invariant_to_gain_offset_and_dtype(method, gain, offset, dtype):
    pixels = fs.sample_frame().pixels[:200]
    pixels = pixels - pixels.min()
    expected = fs.detect(pixels, method)
    detections = fs.detect((pixels.astype(float) * gain + offset).astype(dtype), method)
    assert len(expected)
    assert np.array_equal(detections.mask(), expected.mask())
    assert detections.score == pytest.approx(expected.score, abs=1e-3)


@pytest.mark.parametrize("method", ["top-hat", "cascade"])
@pytest.mark.parametrize(
    "pixels",
    [
        np.full((40, 40), 7),
        np.zeros((0, 5)),
        np.ones((1, 1), bool),
        np.eye(3),
        np.eye(1, 3000, 77),
    ],
)
def test_flat_and_tiny_frames_have_no_targets(method, pixels):
    detections = fs.detect(pixels, method, threshold=0)
    assert not len(detections)
    assert detections.mask().shape == pixels.shape


@pytest.mark.parametrize("invert", [np.invert, lambda pixels: -pixels.astype(np.float32)])
def test_dark_polarity_inverts_black_hot_frames(invert):
    detections, expected = (
        load_top_hat(polarity="dark")(invert(make_scene(TARGETS))),
        load_top_hat()(make_scene(TARGETS)),
    )
    assert_positions(detections, TARGETS)
    assert np.array_equal(detections.score, expected.score)


@pytest.mark.parametrize("value", [np.nan, np.inf, -9999, 0, -3.4e38])
@pytest.mark.parametrize(
    "window", [np.s_[70:, 60:], np.s_[:, 33], np.s_[5::17, 3::13], np.s_[44, 44], np.s_[:, :20]]
)
def test_invalid_pixels_do_not_affect_valid_ones(value, window):
    pixels = make_scene(TARGETS).astype(np.float32)
    pixels[window] = value
    assert_positions(load_top_hat()(pixels), TARGETS)


def test_invalid_region_does_not_inflate_adjacent_contrast():
    def compute_contrast(image):
        detail = image - cv2.blur(image, (15, 15))
        return detail / np.abs(detail).mean()

    pixels = make_scene([(90, 20)], peak=60).astype(np.float32)
    detector = fs.load(compute_contrast, rule="absolute")
    expected = detector.evidence(pixels).map[20, 90]
    pixels[:, :70] = np.nan
    assert detector.evidence(pixels).map[20, 90] == pytest.approx(expected, rel=0.2)


def test_target_across_a_dead_column_is_one_detection():
    pixels = np.ma.masked_array(make_scene(TARGETS), np.indices((96, 128))[1] == 30)
    assert_positions(load_top_hat()(pixels), TARGETS)


def test_high_outliers_hide_no_target():
    pixels = make_scene(TARGETS, (200, 200))
    pixels[150, 150] = 65535
    assert_positions(load_top_hat()(pixels), [*TARGETS, (150, 150)])
    pixels[140:] = 65535
    assert_positions(load_top_hat()(pixels), TARGETS)


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("size", [1, 3])
def test_very_bright_target_is_not_treated_as_no_data(noise, size):
    pixels = np.random.default_rng(0).normal(20, noise, (128, 128))
    pixels[40 - size // 2 : 41 + size // 2, 50 - size // 2 : 51 + size // 2] = 5000
    assert_positions(fs.detect(pixels, "top-hat"), [(50, 40)])


@given(st.integers(0, 2**31), st.integers(1, 40), st.integers(1, 40), st.floats(0, 1))
def test_preprocessed_image_is_finite_and_monotonic_in_valid_pixels(
    seed, rows, columns, invalid_fraction
):
    rng = np.random.default_rng(seed)
    pixels = np.where(
        rng.random((rows, columns)) < invalid_fraction, np.nan, rng.random((rows, columns))
    )
    image, _ = preprocess_pixels(pixels)
    valid = ~np.isnan(pixels)
    assert ((image >= 0) & (image <= 1.0001)).all()
    assert (np.diff(image[valid][np.argsort(pixels[valid])]) >= 0).all()


@pytest.mark.parametrize("name", ["mask.png", "mask.jpg"])
def test_ignore_hides_text_and_targets_under_it(tmp_path, name):
    pixels, mask = make_scene(TARGETS), np.zeros((96, 128), np.uint8)
    pixels[5:25:4, 70:120:3] = 9000
    mask[1:35, 63:125] = 255
    detector = load_top_hat(ignore=save_image(tmp_path / name, mask))
    assert np.array_equal(detector.ignore, mask > 0)
    assert_positions(detector(pixels), [(30, 60)])
    with pytest.raises(
        fs.FaintspotError, match="frame is 50 x 96, but the ignore mask is 128 x 96"
    ):
        detector(pixels[:, :50])


@given(st.integers(1, 3000), st.integers(1, 3000))
def test_tile_cores_cover_each_pixel_once(rows, columns):
    covered = np.zeros((rows, columns), np.uint8)
    for tile in split_into_tiles((rows, columns)):
        covered[tile.window][tile.core_in_window] += 1
    assert (covered == 1).all()


SEAM_TARGETS = [
    (512, 512),
    (1023, 100),
    (1024, 300),
    (509, 40),
    (200, 511),
    (700, 515),
    (1390, 690),
]


@pytest.mark.parametrize("threads", [1, 2])
def test_target_on_a_tile_boundary_is_detected_once(threads):
    pixels, detector = make_scene(SEAM_TARGETS, (700, 1400)), load_top_hat(threads=threads)
    assert_positions(detector(pixels), SEAM_TARGETS)
    assert np.array_equal(detector.evidence(pixels).above(12).mask(), detector(pixels).mask())
    assert detector.evidence(pixels).map.shape == pixels.shape


def test_default_method_detects_a_target_on_a_tile_boundary_once():
    detections = fs.detect(make_scene(SEAM_TARGETS, (700, 1400)), threshold=0.3)
    assert [
        int(np.sum(np.hypot(detections.x - x, detections.y - y) < 3)) for x, y in SEAM_TARGETS
    ] == [1] * 7


def test_distant_tiles_do_not_affect_scores():
    pixels = make_scene([(100, 100), (300, 250)], (400, 1500))
    noisy = pixels.copy()
    noisy[:, 1200:] = np.random.default_rng(0).integers(0, 65535, (400, 300))
    detections, expected = load_top_hat()(noisy), load_top_hat()(pixels)
    assert len(expected) == 2
    assert np.array_equal(detections[detections.x < 1000].score, expected.score)


def test_function_is_a_detector():
    def subtract_mean(image):
        return image - cv2.blur(image, (9, 9))

    assert_positions(fs.detect(make_scene(TARGETS), subtract_mean, threshold=12), TARGETS)


@pytest.mark.parametrize("weights", [{}, {"scout.onnx": b"junk", "refiner.onnx": b"junk"}])
def test_unusable_weights_raise_one_line_with_the_path(tmp_path, weights):
    write_model(replace(read_shipped_model("cascade"), weights=weights), tmp_path / "bad.faintspot")
    with pytest.raises(fs.FileError, match=r"bad\.faintspot: is not a usable model: [^\n]*$"):
        fs.load(tmp_path / "bad.faintspot")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"polarity": "up"}, "bright, dark"),
        ({"threshold": np.nan}, "NaN"),
        ({"explain": True}, "lci and lci-plus can"),
        ({"colour": 1}, "unknown parameter"),
    ],
)
def test_invalid_options_are_refused(options, message):
    with pytest.raises(fs.UsageError, match=message):
        fs.load("top-hat", **options)
