"""The sensor counts that FLIR, DJI and InfiRay cameras store in a JPEG, beside its preview."""

import math
import struct
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from faintspot.core.errors import FileError
from faintspot.io.flir import Counts, measure_roughness, read_embedded_counts

_Segments = dict[int, list[bytes]]
"""The bodies of a JPEG's segments, by marker."""
_APP1, _APP2, _APP3, _APP4, _START_OF_SCAN = 0xE1, 0xE2, 0xE3, 0xE4, 0xDA
_START_OF_FRAME = (0xC0, 0xC1, 0xC2)
_END_OF_IMAGE = b"\xff\xd9"
_MULTI_PICTURE_ENTRY_TAG = 0xB002
_MIN_DJI_SIZE = 2 * 64 * 48
"""Bytes. Other makers store small metadata in the same segments."""
_DJI_SENSOR_SHAPES = {2 * 512 * 640: (512, 640)}
_MAX_ROUGHNESS_RATIO = 0.8
_INFIRAY_HEADER = struct.Struct("<32xQ8xQ2xHH")
"""The size of the grey image, and the size, width and height of the counts that follow it."""


def read_sensor_counts(data: bytes, path: Path) -> Counts | None:
    """Return the raw array of a radiometric JPEG, or None for an ordinary JPEG."""
    segments: _Segments = defaultdict(list)
    for marker, body, end in _parse_segments(data, path):
        segments[marker].append(body)
        if marker == _START_OF_SCAN and data.find(_END_OF_IMAGE, end) < 0:
            # The XT S itself writes some previews incompletely, after complete counts.
            is_xt_s = len(segments[_APP4]) > len(segments[_APP3])
            if is_xt_s and (counts := _read_dji_counts(segments, path)) is not None:
                return counts
            raise FileError(path, "is truncated")
    if chunks := [body for body in segments[_APP1] if body.startswith(b"FLIR\0")]:
        return _read_flir_counts(chunks, path)
    if header := next((body for body in segments[_APP2] if body[4:10] == b"IJPEG\0"), None):
        return _read_infiray_counts(header, b"".join(segments[_APP3]), path)
    counts = _read_dji_counts(segments, path)
    if counts is not None:
        for index in (body[4:] for body in segments[_APP2] if body.startswith(b"MPF\0")):
            _check_appended_images(len(data), index, path)
    return counts


def _parse_segments(data: bytes, path: Path) -> Iterator[tuple[int, bytes, int]]:
    """Yield the marker, body and end offset of each segment before the compressed image."""
    offset, marker = 2, 0
    while marker != _START_OF_SCAN:
        offset = data.find(b"\xff", offset)
        if not 0 <= offset <= len(data) - 4:
            raise FileError(path, "is truncated")
        if data[offset + 1] in (0, 0xFF):
            offset += 1
            continue
        marker, length = struct.unpack_from(">BH", data, offset + 1)
        yield marker, data[offset + 4 : offset + 2 + length], offset + 2 + length
        offset += 2 + length


def _check_appended_images(file_size: int, index: bytes, path: Path) -> None:
    """DJI appends a second image, whose end offset is in the multi-picture `index`."""
    byte_order = "<" if index.startswith(b"II") else ">"
    tag_offset = index.find(struct.pack(byte_order + "HH", _MULTI_PICTURE_ENTRY_TAG, 7))
    if tag_offset < 0:
        return
    length, offset = struct.unpack_from(byte_order + "II", index, tag_offset + 4)
    for size, start in struct.iter_unpack(byte_order + "4xII4x", index[offset : offset + length]):
        if start + size > file_size:
            raise FileError(path, "is truncated")


def _read_flir_counts(chunks: list[bytes], path: Path) -> Counts | None:
    """Join the chunks in file order, because some cameras repeat a chunk's number."""
    last_chunk_number = chunks[0][7]
    if len(chunks) <= last_chunk_number:
        raise FileError(path, f"has {len(chunks)} of {last_chunk_number + 1} chunks of FLIR data")
    return read_embedded_counts(b"".join(chunk[8:] for chunk in chunks), path)


def _read_infiray_counts(header: bytes, data: bytes, path: Path) -> Counts | None:
    image_size, counts_size, columns, rows = _INFIRAY_HEADER.unpack_from(header)
    if not counts_size or not data:
        return None
    stored = data[image_size : image_size + counts_size]
    # The header's size can be that of both blocks stacked, or that of a rotated preview.
    sizes = dict.fromkeys((columns, rows, rows // 2))
    widths = [width for width in sizes if width and counts_size % (2 * width) == 0]
    if len(stored) != counts_size or not widths:
        raise FileError(path, f"has {len(stored):,} bytes of InfiRay counts for {columns} x {rows}")
    counts = np.frombuffer(stored, "<u2").astype(np.uint16)
    declared, *others = (counts.reshape(-1, width) for width in widths)
    max_roughness = _MAX_ROUGHNESS_RATIO * measure_roughness(declared)
    smoother = [layout for layout in others if measure_roughness(layout) < max_roughness]
    return min(smoother, key=measure_roughness, default=declared)


def _read_dji_counts(segments: _Segments, path: Path) -> Counts | None:
    """DJI's counts have no header. They are in APP3, or in APP4 from the XT S."""
    is_dji = any(b"DJI" in body for body in segments[_APP1])
    markers = (_APP3, _APP4) if is_dji else (_APP3,)
    bodies = max((segments[marker] for marker in markers), key=lambda bodies: sum(map(len, bodies)))
    data = b"".join(bodies)
    headers = [body for marker in _START_OF_FRAME for body in segments[marker]]
    if len(data) < _MIN_DJI_SIZE or not headers:
        return None
    # The preview has the sensor's aspect ratio unless it was cropped, and can be enlarged.
    height, width = struct.unpack_from(">HH", headers[0], 1)
    rows = math.isqrt(len(data) // 2 * height // max(width, 1))
    shape = rows, rows * width // max(height, 1)
    if is_dji:
        shape = _DJI_SENSOR_SHAPES.get(len(data), shape)
    if 2 * math.prod(shape) == len(data):
        return np.frombuffer(data, "<u2").reshape(shape).astype(np.uint16)
    if is_dji and len(bodies) > 1:
        raise FileError(path, f"has {len(data):,} bytes of DJI raw data, which fit no frame size")
    return None
