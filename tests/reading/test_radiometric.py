import io
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from faintspot import FileError, read_frame
from faintspot.io.frames import is_sequence
from reading.flir_files import build_fff
from reading.scenes import make_scene, save_file

COUNTS = make_scene(shape=(160, 240)).astype(np.uint16) * 9 + 7000
CAMERAS = {
    "flir_e40.jpg": ((120, 160), 17059, 18266, 17947),
    "flir_b60.jpg": ((180, 180), 6953, 13994, 7045),
    "flir_ax8.jpg": ((60, 80), 16711, 16876, 16775),
    "dji_xt2.jpg": ((512, 640), 3233, 6859, 3803),
    "dji_h20t.jpg": ((512, 640), 14177, 23246, 21377),
    "dji_m4t.jpg": ((512, 640), 4537, 6262, 4791),
    "radiometric_16bit.tiff": ((512, 640), 6743, 7077, 6791),
    "thermal_16bit.png": ((512, 640), 73, 5331, 240),
}


def encode_image(pixels, format_name):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), format_name)
    return buffer.getvalue()


def build_jpeg(marker, bodies, preview=(160, 240)):
    segments = b"".join(struct.pack(">BBH", 255, marker, len(b) + 2) + b for b in bodies)
    return b"\xff\xd8" + segments + encode_image(make_scene(shape=preview), "JPEG")[2:]


def split_chunks(data):
    return [data[offset : offset + 30000] for offset in range(0, len(data), 30000)]


def build_flir_jpeg(stored, byte_order=">", record_order="<"):
    chunks = split_chunks(build_fff(stored, COUNTS.shape, byte_order, record_order))
    return build_jpeg(
        0xE1, [b"FLIR\0\1" + bytes([n, len(chunks) - 1]) + c for n, c in enumerate(chunks)]
    )


def build_xt_s_jpeg(preview=(160, 240)):
    metadata = b"\xff\xe1\0\x0bExif\0\0DJI" + b"\xff\xe3\x80\x02" + bytes(2**15)
    return b"\xff\xd8" + metadata + build_jpeg(0xE4, split_chunks(COUNTS.tobytes()), preview)[2:]


def build_infiray_jpeg(width, height):
    block = struct.pack("<QHHHH", COUNTS.nbytes, 0, width, height, 16)
    header = b"\xff\xe2\0\x52\0\2\0\1IJPEG\0" + bytes(22) + 2 * block + bytes(16)
    return (
        b"\xff\xd8"
        + header
        + build_jpeg(0xE3, split_chunks(bytes(COUNTS.nbytes) + COUNTS.tobytes()))[2:]
    )


FILES = {
    "plain": build_flir_jpeg(COUNTS.tobytes()),
    "little-endian": build_flir_jpeg(COUNTS.tobytes(), "<"),
    "big-endian record": build_flir_jpeg(COUNTS.byteswap().tobytes(), ">", ">"),
    "swapped PNG": build_flir_jpeg(encode_image(COUNTS.byteswap(), "PNG")),
    "standard PNG": build_flir_jpeg(encode_image(COUNTS, "PNG")),
    "DJI": build_jpeg(0xE3, split_chunks(COUNTS.tobytes())),
    "DJI, enlarged preview": build_jpeg(0xE3, split_chunks(COUNTS.tobytes()), (320, 480)),
    "repeated chunk number": build_flir_jpeg(COUNTS.tobytes()).replace(
        b"FLIR\0\1\1", b"FLIR\0\1\0"
    ),
    "XT S": build_xt_s_jpeg(),
    "XT S, incomplete preview": build_xt_s_jpeg()[:-500],
    "InfiRay": build_infiray_jpeg(240, 160),
    "InfiRay, stacked height": build_infiray_jpeg(240, 320),
    "InfiRay, rotated preview": build_infiray_jpeg(160, 240),
}


@pytest.mark.parametrize("format_name", FILES)
def test_counts_are_read_instead_of_the_preview(format_name, tmp_path):
    np.testing.assert_array_equal(
        read_frame(save_file(tmp_path / "a.jpg", FILES[format_name])).pixels, COUNTS
    )


@pytest.mark.parametrize("name", CAMERAS)
def test_public_camera_files(name, data, tmp_path):
    path = data / "camera-files" / name
    pixels = read_frame(path).pixels
    assert (pixels.shape, pixels.min(), pixels.max(), pixels[0, 0]) == CAMERAS[name]
    assert not is_sequence(path)
    content = path.read_bytes()
    for fraction in (0.3, 0.6, 0.8, 0.97):
        with pytest.raises(FileError, match="truncated"):
            read_frame(save_file(tmp_path / name, content[: int(len(content) * fraction)]))


def test_damaged_counts_never_fall_back_to_the_preview(tmp_path):
    missing_chunk = FILES["plain"].replace(b"FLIR\0\1\1", b"XXXX\0\1\1")
    short = build_flir_jpeg(COUNTS.tobytes()[:-2])
    dji = build_jpeg(0xE3, split_chunks(COUNTS.tobytes())[1:])
    dji = dji[:2] + b"\xff\xe1\0\x0bExif\0\0DJI" + dji[2:]
    for content in (missing_chunk, short, dji):
        with pytest.raises(FileError, match=r"FLIR|DJI"):
            read_frame(save_file(tmp_path / "a.jpg", content))


@pytest.mark.parametrize("format_name", ["plain", "swapped PNG", "DJI"])
@settings(max_examples=150)
@given(st.lists(st.tuples(st.integers(2, 230), st.binary(max_size=4)), min_size=1, max_size=5))
def test_fuzzed_headers_give_a_frame_or_a_file_error(format_name, tmp_path_factory, changes):
    content = bytearray(FILES[format_name])
    for offset, replacement in changes:
        content[offset : offset + max(len(replacement), 1)] = replacement
    path = save_file(tmp_path_factory.getbasetemp() / "fuzzed.jpg", bytes(content))
    try:
        assert read_frame(path).shape == COUNTS.shape
    except FileError as error:
        assert "\n" not in str(error)
