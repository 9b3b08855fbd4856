import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from faintspot import FileError, UsageError, read_frame, read_frames
from faintspot.io.frames import get_frame_count, is_sequence, read_frames_at
from faintspot.io.raw import RawLayout
from reading.scenes import collect_until_error, make_scene, save_file

GREY = make_scene()
COUNTS = GREY.astype(np.uint16) * 50 + 3001
STACK = np.stack([COUNTS + n for n in range(6)])


def write_paletted(path):
    order = np.random.default_rng(0).permutation(256).astype(np.uint8)
    image = Image.fromarray(np.argsort(order).astype(np.uint8)[GREY])
    image.putpalette(np.repeat(order, 3))
    image.save(path)


def make_tiff_writer(pixels, **options):
    return lambda path: tifffile.imwrite(path, pixels, **options)


ENCODINGS = {
    "grey.png": (save_file, GREY),
    "ÜBER 热 =1.PNG": (save_file, GREY),
    "png-called.jpg": (lambda p: save_file(p, format="PNG"), GREY),
    "palette.png": (write_paletted, GREY),
    "palette.tif": (write_paletted, GREY),
    "palette.bmp": (write_paletted, GREY),
    "rgb.png": (lambda p: save_file(p, np.dstack([GREY] * 3)), GREY),
    "rgba.png": (lambda p: save_file(p, np.dstack([GREY] * 3 + [GREY // 2])), GREY),
    "grey-alpha.png": (lambda p: save_file(p, np.dstack([GREY, ~GREY])), GREY),
    "deep.png": (lambda p: save_file(p, COUNTS), COUNTS),
    "deep-rgb.png": (lambda p: cv2.imwrite(str(p), np.dstack([COUNTS] * 3)), COUNTS),
    "grey.bmp": (save_file, GREY),
    "grey.gif": (save_file, GREY),
    "lossless.webp": (lambda p: save_file(p, lossless=True), GREY),
    "grey.pgm": (save_file, GREY),
    "rgb.ppm": (lambda p: save_file(p, np.dstack([GREY] * 3)), GREY),
    "14-bit.pgm": (
        lambda p: save_file(p, b"P5\n# x\n64 48\n16383\n" + COUNTS.byteswap().tobytes()),
        COUNTS,
    ),
    "text.pgm": (
        lambda p: save_file(p, "P2 64 48 16383\n" + " ".join(map(str, COUNTS.flat))),
        COUNTS,
    ),
    "big-endian.tif": (make_tiff_writer(COUNTS, byteorder=">"), COUNTS),
    "tiled.tif": (make_tiff_writer(COUNTS, tile=(32, 32), compression="zlib"), COUNTS),
    "lzw.tif": (make_tiff_writer(COUNTS, compression="lzw", predictor=True), COUNTS),
    "zstd.tif": (make_tiff_writer(COUNTS, compression="zstd"), COUNTS),
    "big.tif": (make_tiff_writer(COUNTS, bigtiff=True), COUNTS),
    "signed.tif": (make_tiff_writer(COUNTS.astype("i2") - 9000), COUNTS.astype("i2") - 9000),
    "wide.tif": (make_tiff_writer(COUNTS.astype("u4") << 16), COUNTS.astype("u4") << 16),
    "float.tif": (make_tiff_writer(COUNTS / 7, compression="zlib", predictor=True), COUNTS / 7),
    "white.tif": (make_tiff_writer(65535 - COUNTS, photometric="miniswhite"), COUNTS),
    "white-float.tif": (make_tiff_writer(COUNTS / -2, photometric="miniswhite"), COUNTS / 2),
    "planar.tif": (
        make_tiff_writer(np.stack([COUNTS] * 3), photometric="rgb", planarconfig="separate"),
        COUNTS,
    ),
    "float-rgb.tif": (make_tiff_writer(np.dstack([COUNTS / 7] * 3), photometric="rgb"), COUNTS / 7),
    "array.npy": (lambda p: np.save(p, COUNTS.astype(">u2")), COUNTS),
    "fortran.npy": (lambda p: np.save(p, np.asfortranarray(COUNTS)), COUNTS),
    "channel.npy": (lambda p: np.save(p, COUNTS[..., None]), COUNTS),
}


@pytest.mark.parametrize("name", ENCODINGS)
def test_each_encoding_gives_the_stored_counts(name, tmp_path, capfd):
    write, expected = ENCODINGS[name]
    write(tmp_path / name)
    pixels = read_frame(tmp_path / name).pixels
    np.testing.assert_array_equal(pixels, expected)
    assert pixels.dtype == expected.dtype
    assert pixels.flags.writeable
    assert not is_sequence(tmp_path / name)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", [*ENCODINGS, "plain.jpg", "progressive.jpg"])
@pytest.mark.parametrize("fraction", [0.01, 0.5, 0.9])
def test_truncated_file_gives_a_one_line_error(name, fraction, tmp_path, capfd):
    path = tmp_path / name
    ENCODINGS[name][0](path) if name in ENCODINGS else save_file(path, progressive="prog" in name)
    data = path.read_bytes()
    path.write_bytes(data[: int(len(data) * fraction)])
    with pytest.raises(FileError) as caught:
        read_frame(path)
    assert name in str(caught.value)
    assert "\n" not in str(caught.value)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("tail", [b"\xff\xd9", bytes(3000)])
def test_truncated_jpeg_with_end_marker_or_padding_is_rejected(tail, tmp_path):
    data = save_file(tmp_path / "a.jpg", quality=95).read_bytes()
    with pytest.raises(FileError, match="truncated"):
        read_frame(save_file(tmp_path / "a.jpg", data[: len(data) * 2 // 3] + tail))


def test_jpeg_with_a_few_extraneous_bytes_is_read(tmp_path):
    clean = save_file(tmp_path / "a.jpg")
    padded = save_file(tmp_path / "b.jpg", clean.read_bytes()[:-2] + bytes(20) + b"\xff\xd9")
    np.testing.assert_array_equal(read_frame(padded).pixels, np.array(Image.open(clean)))


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "No such file"), (b"", "is empty"), (b"BMW parts list", "is not an image")],
)
def test_non_image_file_error_names_the_cause(content, cause, tmp_path):
    path = tmp_path / "a.png" if content is None else save_file(tmp_path / "a.png", content)
    with pytest.raises(FileError, match=cause):
        read_frame(path)


def write_oversized_png(path):
    data = bytearray(save_file(path).read_bytes())
    data[16:24] = struct.pack(">II", 60000, 60000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    save_file(path, bytes(data))


def write_oversized_tiff(path):
    tifffile.imwrite(path, COUNTS, metadata=None)
    with tifffile.TiffFile(path, mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            file.pages[0].tags[tag].overwrite(60000)


def write_oversized_npy(path):
    with path.open("wb") as file:
        header = {"descr": "<u2", "fortran_order": False, "shape": (60000, 60000)}
        np.lib.format.write_array_header_1_0(file, header)


def make_patched_writer(old, new):
    return lambda path: save_file(path, save_file(path).read_bytes().replace(old, new, 1))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.png", write_oversized_png),
        ("a.tif", write_oversized_tiff),
        ("a.npy", write_oversized_npy),
        ("a.pgm", make_patched_writer(b"64 48", b"60000 60000")),
        (
            "a.jpg",
            make_patched_writer(struct.pack(">HH", 48, 64), struct.pack(">HH", 60000, 60000)),
        ),
        (
            "a.bmp",
            make_patched_writer(struct.pack("<II", 64, 48), struct.pack("<II", 60000, 60000)),
        ),
    ],
)
def test_oversized_frame_is_rejected_by_its_header(name, write, tmp_path):
    write(tmp_path / name)
    with pytest.raises(FileError, match="60000 x 60000 pixels, over the limit"):
        read_frame(tmp_path / name)


def test_image_copied_in_strips_is_complete(tmp_path):
    pixels = np.tile(COUNTS, (50, 40))
    path = save_file(tmp_path / "a.png", pixels, compress_level=1)
    np.testing.assert_array_equal(read_frame(path).pixels, pixels)


def write_pages(path, **options):
    with tifffile.TiffWriter(path) as file:
        for page in STACK:
            file.write(page, metadata=None, **options)


STACKS = {
    "block.tif": make_tiff_writer(STACK),
    "imagej.tif": make_tiff_writer(STACK, imagej=True),
    "one-header.tif": make_tiff_writer(STACK, imagej=True, truncate=True),
    "pages.tif": write_pages,
    "packed.tif": lambda path: write_pages(path, compression="lzw"),
    "opencv.tif": lambda path: cv2.imwritemulti(str(path), list(STACK)),
    "stack.npy": lambda path: np.save(path, STACK),
}


@pytest.mark.parametrize("name", STACKS)
def test_truncated_stack_yields_the_frames_before_the_truncation(name, tmp_path, capfd):
    path = tmp_path / name
    STACKS[name](path)
    np.testing.assert_array_equal([frame.pixels for frame in read_frames(path)], STACK)
    assert (get_frame_count(path), is_sequence(path)) == (6, True)
    assert [frame.pixels[0, 0] - COUNTS[0, 0] for frame in read_frames_at(path, [4, 1])] == [1, 4]
    with pytest.raises(FileError, match="sequence"):
        read_frame(path)
    data = path.read_bytes()
    for size in np.linspace(0.3, 0.93, 12) * len(data):
        frames, error = collect_until_error(read_frames(save_file(path, data[: int(size)])))
        assert 0 < len(frames) < 6
        np.testing.assert_array_equal([frame.pixels for frame in frames], STACK[: len(frames)])
        assert f"frame {len(frames)}" in str(error)
    assert capfd.readouterr().err == ""


def test_thumbnail_is_skipped_and_multiple_bands_are_rejected(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(COUNTS)
        file.write(COUNTS[::4, ::4], subfiletype=1)
    np.testing.assert_array_equal(read_frame(tmp_path / "a.tif").pixels, COUNTS)
    bands = np.dstack([COUNTS] * 5)
    tifffile.imwrite(tmp_path / "b.tif", bands, photometric="minisblack", planarconfig="contig")
    with pytest.raises(FileError, match="5 bands"):
        read_frame(tmp_path / "b.tif")


def write_subifd(path):
    with tifffile.TiffWriter(path) as file:
        file.write(GREY[::4, ::4], subfiletype=1, subifds=1, metadata=None)
        file.write(COUNTS, metadata=None)


def write_preview(preview, path):
    with tifffile.TiffWriter(path) as file:
        file.write(preview, metadata=None)
        file.write(COUNTS, metadata=None)


@pytest.mark.parametrize("preview", [None, COUNTS[::4, ::4], np.dstack([GREY] * 3)])
def test_image_is_read_instead_of_its_preview(preview, tmp_path):
    path = tmp_path / "a.tif"
    write_subifd(path) if preview is None else write_preview(preview, path)
    np.testing.assert_array_equal(read_frame(path).pixels, COUNTS)
    assert not is_sequence(path)


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}, {}])
def test_hyperstack_with_several_channels_is_rejected(options, tmp_path):
    path, channels = tmp_path / "a.tif", np.stack([STACK, STACK // 2], axis=1)
    tifffile.imwrite(path, channels, metadata={"axes": "TCYX"}, **options)
    with pytest.raises(FileError, match="6 x 2 pages of several channels"):
        next(read_frames(path))
    tifffile.imwrite(path, channels[:, :1], metadata={"axes": "TCYX"}, **options)
    np.testing.assert_array_equal([frame.pixels for frame in read_frames(path)], STACK)


@pytest.mark.parametrize("frame_count", [3, 4])
def test_short_stack_tagged_as_rgb_is_read_as_frames(frame_count, tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, STACK[:frame_count], photometric="rgb", planarconfig="separate")
    np.testing.assert_array_equal([f.pixels for f in read_frames(path)], STACK[:frame_count])
    assert get_frame_count(path) == frame_count


def test_gdal_no_data_value_becomes_nan(tmp_path):
    pixels = COUNTS.astype(np.int16)
    pixels[:5] = -9999
    tifffile.imwrite(tmp_path / "a.tif", pixels, extratags=[(42113, "s", 0, "-9999")])
    expected = np.where(pixels < 0, np.nan, pixels)
    np.testing.assert_array_equal(read_frame(tmp_path / "a.tif").pixels, expected)


def test_object_array_is_never_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.full((2, 2), None))
    with pytest.raises(FileError, match="not frames of real numbers"):
        read_frame(tmp_path / "a.npy")


def test_raw_frames_require_a_matching_layout(tmp_path):
    path = save_file(tmp_path / "a.raw", STACK.astype(">u2").tobytes())
    frames = read_frames(path, RawLayout((48, 64), ">u2"))
    np.testing.assert_array_equal([frame.pixels for frame in frames], STACK)
    with pytest.raises(FileError, match="shape and dtype"):
        read_frame(path)
    with pytest.raises(FileError, match="no whole number"):
        read_frame(path, RawLayout((50, 64)))
    for shape, dtype in [((0, 4), "u2"), ((4, 4), "sixteen"), ((4, 4), "O")]:
        with pytest.raises(UsageError):
            RawLayout(shape, dtype)


@pytest.mark.parametrize("name", ["deep.png", "lzw.tif", "tiled.tif", "array.npy", "grey.bmp"])
@given(st.lists(st.tuples(st.integers(0, 300), st.integers(0, 255)), min_size=1, max_size=4))
def test_damaged_header_gives_a_frame_or_a_file_error(name, tmp_path_factory, changes):
    path = tmp_path_factory.getbasetemp() / name
    ENCODINGS[name][0](path)
    data = bytearray(path.read_bytes())
    for offset, value in changes:
        data[offset] = value
    try:
        assert read_frame(save_file(path, bytes(data))).pixels.size
    except FileError as error:
        assert error.path == str(path)
