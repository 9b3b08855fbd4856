import io

import cv2
import numpy as np
import pytest

from faintspot import FileError, RawLayout, UsageError, read_frame
from reading.scenes import make_scene, save_file

GREY = make_scene()
COUNTS = GREY.astype(np.uint16) + 8000
IMAGES = {
    "grey.png": GREY,
    "counts.png": COUNTS,
    "counts.tif": COUNTS,
    "counts.pgm": COUNTS,
    "tinted.bmp": (GREY[..., None] * [0.6, 0.8, 1]).astype(np.uint8),
    "alpha.png": np.dstack([GREY] * 3 + [~GREY]),
    "jet.png": cv2.applyColorMap(GREY, cv2.COLORMAP_JET),
    "grey.jpg": GREY,
}


@pytest.mark.parametrize("name", IMAGES)
def test_arrays_and_files_in_memory_equal_the_file_on_disk(name, tmp_path):
    path = tmp_path / name
    cv2.imwrite(path, IMAGES[name])
    expected, data = read_frame(path).pixels, path.read_bytes()
    arrays = [cv2.imread(path, cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH), cv2.imread(path, -1)]
    with path.open("rb") as file:
        buffers = [data, bytearray(data), memoryview(data), io.BytesIO(data), file]
        for source in [*buffers, *arrays, np.atleast_3d(arrays[1])]:
            np.testing.assert_array_equal(read_frame(source).pixels, expected, strict=True)
        assert not file.closed


def test_numpy_raw_and_csv_files_are_read_from_memory(tmp_path):
    np.save(buffer := io.BytesIO(), np.asfortranarray(COUNTS))
    np.testing.assert_array_equal(read_frame(buffer.getvalue()).pixels, COUNTS)
    np.testing.assert_array_equal(read_frame(COUNTS.tobytes(), RawLayout((48, 64))).pixels, COUNTS)
    np.savetxt(tmp_path / "a.csv", COUNTS, "%d", ",")
    with (tmp_path / "a.csv").open("rb") as file:
        for source in (file, (tmp_path / "a.csv").read_bytes()):
            np.testing.assert_array_equal(read_frame(source).pixels, COUNTS)


def test_masked_pixels_become_nan():
    pixels = read_frame(np.ma.masked_greater(GREY, 150)).pixels
    np.testing.assert_array_equal(pixels, np.where(GREY > 150, np.nan, GREY))


def test_invalid_sources_are_rejected_with_their_cause(tmp_path):
    for array in (np.zeros(9), np.zeros((3, 48, 64)), np.zeros((4, 4), complex), None):
        with pytest.raises(UsageError, match="2-D array"):
            read_frame(array)
    with pytest.raises(UsageError, match="text mode"):
        read_frame(io.StringIO())
    data = save_file(tmp_path / "a.png").read_bytes()
    for content, cause in (
        (b"", "is empty"),
        (b"<html>", "not an image"),
        (data[:999], "truncated"),
    ):
        with pytest.raises(FileError, match=f"<bytes>: .*{cause}"):
            read_frame(content)


@pytest.mark.parametrize("row_count", [1, 2, 3, 4])
@pytest.mark.parametrize("step", [1, -1], ids=["footer", "header"])
@pytest.mark.parametrize("word_count", [12, 64])
def test_telemetry_rows_are_replaced_by_the_adjacent_row(row_count, step, word_count, tmp_path):
    telemetry = np.zeros((row_count, 64), np.uint16)
    telemetry[0, :word_count] = np.random.default_rng(0).integers(1, 65535, word_count)
    stored = np.vstack([COUNTS, telemetry])[::step]
    expected = np.pad(COUNTS, ((0, row_count), (0, 0)), "edge")[::step]
    for source in (save_file(tmp_path / "a.png", stored), stored):
        np.testing.assert_array_equal(read_frame(source).pixels, expected)
    np.testing.assert_array_equal(stored[::step][48:], telemetry)


def test_horizon_padding_and_noise_are_not_telemetry():
    noise = np.random.default_rng(0).integers(0, 65535, (48, 64), np.uint16)
    for pixels in (np.vstack([COUNTS, 3 * COUNTS[:2]]), np.pad(COUNTS, ((2, 2), (0, 0))), noise):
        np.testing.assert_array_equal(read_frame(pixels).pixels, pixels)
