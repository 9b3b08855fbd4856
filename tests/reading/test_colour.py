import cv2
import numpy as np
import pytest

from faintspot import FileError, read_frame
from faintspot.io.colour import convert_to_grey
from reading.scenes import make_scene, save_file

GREY = cv2.normalize(make_scene(shape=(96, 128)), None, 0, 255, cv2.NORM_MINMAX)
DIM = np.where(GREY > 230, GREY, GREY // 20)


def apply_palette(grey, name):
    return cv2.applyColorMap(grey, getattr(cv2, f"COLORMAP_{name.upper()}"))[..., ::-1].copy()


@pytest.mark.parametrize("grey", [GREY, DIM], ids=["bright", "dim"])
@pytest.mark.parametrize("name", ["jet", "turbo", "inferno", "magma", "viridis", "hot"])
def test_known_palette_is_inverted(name, grey, tmp_path, caplog):
    pixels = read_frame(save_file(tmp_path / "a.png", apply_palette(grey, name))).pixels
    assert np.abs(pixels - grey.astype(int)).max() <= 1
    assert f"as the {name} palette" in caplog.text


def test_compressed_monotonic_palette_is_inverted_and_rainbow_is_rejected(tmp_path):
    pixels = read_frame(
        save_file(tmp_path / "a.jpg", apply_palette(GREY, "inferno"), quality=90)
    ).pixels
    assert np.abs(pixels - GREY.astype(int)).mean() < 2
    with pytest.raises(FileError, match="false-colour"):
        read_frame(save_file(tmp_path / "b.jpg", apply_palette(GREY, "jet"), quality=80))


@pytest.mark.parametrize(("name", "grey"), [("rainbow", GREY), ("rainbow", DIM), ("hsv", GREY)])
def test_unknown_palette_is_rejected(name, grey):
    with pytest.raises(FileError, match="false-colour"):
        convert_to_grey(apply_palette(grey, name))


@pytest.mark.parametrize("tint", [(1, 0.85, 0.6), (0.2, 1, 0.2), (0.7, 0.8, 1), (1, 0.97, 0.95)])
def test_tinted_image_is_read_as_luma(tint):
    pixels = convert_to_grey((GREY[..., None] * np.array(tint)).astype(np.uint8))
    assert np.corrcoef(pixels.ravel(), GREY.ravel())[0, 1] > 0.999


@pytest.mark.parametrize("grey", [GREY, DIM, GREY // 12, DIM // 13 * 13, GREY * 0])
def test_grey_with_coloured_caption_is_read_with_a_warning(grey, caplog):
    image = np.dstack([grey] * 3)
    image[:4, :30], image[:4, 60:90] = (255, 0, 0), (0, 255, 0)
    np.testing.assert_array_equal(convert_to_grey(image)[4:], grey[4:])
    assert "strong colour" in caplog.text


def test_tinted_public_frames_are_read_without_warnings(data, caplog):
    for path in (data / "NUAA-SIRST" / "images").iterdir():
        expected = cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2GRAY)
        np.testing.assert_array_equal(read_frame(path).pixels, expected)
    assert not caplog.text
