import cv2
import numpy as np
import pytest

import faintspot as fs
from faintspot.io.ignore_mask import read_ignore_mask

SHAPE = (120, 160)
PAINTED = np.zeros(SHAPE, bool)
PAINTED[:30, 20:140] = True


def write_image(path, pixels):
    cv2.imwrite(str(path), pixels.astype(np.uint8))
    return path


def make_frame(low, high, noise=2):
    gradient = np.linspace(low, high, SHAPE[0])[:, None]
    return (gradient + np.random.default_rng(0).normal(0, noise, SHAPE)).clip(0, 255)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp"])
@pytest.mark.parametrize(("background", "paint"), [(0, 255), (1, 255), (16, 235), (0, 90)])
def test_paint_is_found_on_any_flat_background(tmp_path, suffix, background, paint):
    path = write_image(tmp_path / f"mask{suffix}", np.where(PAINTED, paint, background))
    assert np.array_equal(read_ignore_mask(path), PAINTED)


def test_background_of_one_may_hold_some_zeros():
    values = np.where(PAINTED, 255, 1)
    values[-5:] = 0
    assert np.array_equal(read_ignore_mask(values), PAINTED)


def test_labels_single_pixels_and_feathered_paint_are_kept():
    labels = PAINTED.astype(np.uint8)
    labels[50:70, 50:70], labels[100, 100] = 255, 2
    feathered = cv2.GaussianBlur(PAINTED * np.uint8(255), (0, 0), 6)
    for values in (labels, feathered, PAINTED, ~PAINTED, np.zeros(SHAPE)):
        assert np.array_equal(read_ignore_mask(values), values > 0)


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
@pytest.mark.parametrize("paint", [0, 255])
@pytest.mark.parametrize(("low", "high", "noise"), [(40, 200, 2), (-100, 120, 4), (30, 220, 0)])
def test_paint_on_a_copy_of_the_frame_is_refused(tmp_path, suffix, paint, low, high, noise):
    pixels = np.where(PAINTED, paint, make_frame(low, high, noise))
    with pytest.raises(fs.FileError, match=r"mask.*not on a copy of the frame"):
        fs.load("top-hat", ignore=write_image(tmp_path / f"mask{suffix}", pixels))


def test_white_paint_on_a_uniform_frame_is_unambiguous(tmp_path):
    path = write_image(tmp_path / "mask.png", np.where(PAINTED, 255, make_frame(60, 62, 1)))
    assert np.array_equal(read_ignore_mask(path), PAINTED)


@pytest.mark.parametrize("value", [1, 255])
def test_mask_that_hides_everything_is_refused(tmp_path, value):
    with pytest.raises(fs.FileError, match="hides the whole frame"):
        fs.load("top-hat", ignore=write_image(tmp_path / "mask.png", np.full(SHAPE, value)))
    with pytest.raises(fs.UsageError, match="ignore hides the whole frame"):
        fs.load("top-hat", ignore=np.full(SHAPE, value))
