"""FLIR's FFF container: alone (.fff), in sequences (.seq, .csq), and inside a JPEG."""

import io
import re
import struct
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from faintspot.core.errors import FileError
from faintspot.core.frame import Frame
from faintspot.io.errors import check_damage, wrap_read_errors
from faintspot.io.stills import decode_image
from faintspot.io.timeline import Timeline
from faintspot.io.validation import MAX_PIXELS, check_size

Counts = NDArray[np.uint16]
_RAW_RECORD, _CAMERA_RECORD = 1, 32
_HEADER_SIZE = _ENTRY_SIZE = _RAW_HEADER_SIZE = 32
_MAX_ENTRY_COUNT = 1024
_CAPTURE_TIME_OFFSET = 0x384
_MAX_UTC_OFFSET_MINUTES = 14 * 60
_SEARCH_BLOCK_SIZE = 2**16
# The magic, the creator's name, and a version from 100 to 199 in either byte order.
_HEADER = re.compile(rb"FFF\0.{16}(?:(?P<big>\0\0\0[\x64-\xc7])|[\x64-\xc7]\0\0\0)", re.DOTALL)
_JPEG_END = b"\xff\xd9"
_JPEG_LS_FRAME_MARKER = b"\xff\xf7"


class FffContainer(NamedTuple):
    """The location of one frame's records in a file."""

    size: int
    records: dict[int, tuple[int, int]]
    """The file offset and the size of each record, by its type."""

    def read_record(self, file: IO[bytes], record_type: int) -> bytes:
        offset, size = self.records.get(record_type, (0, 0))
        size = min(size, file.seek(0, io.SEEK_END) - offset)
        file.seek(offset)
        return file.read(max(size, 0))


def read_embedded_counts(data: bytes, path: Path) -> Counts | None:
    """Return the counts in a JPEG's FFF container, or None if that has no raw record."""
    file = io.BytesIO(data)
    if (container := _parse_container(file, 0)) is None:
        raise FileError(path, "has damaged FLIR data")
    if _RAW_RECORD not in container.records:
        return None
    return _decode_raw_record(container.read_record(file, _RAW_RECORD), path)


def read_flir_frames(path: Path, start: int = 0) -> Iterator[Frame]:
    """Yield the decodable frames from index `start`, then raise `DamagedFramesError` for others."""
    timeline = Timeline()
    damaged_indices: list[int] = []
    index = -1
    with path.open("rb") as file:
        for index, container in enumerate(find_containers(file)):
            capture_time = container and _read_capture_time(file, container)
            time = timeline.advance(capture_time.timestamp()) if capture_time else None
            if index < start:
                continue
            try:
                with wrap_read_errors(path):
                    record = container.read_record(file, _RAW_RECORD) if container else b""
                    counts = _decode_raw_record(record, path)
            except FileError:
                damaged_indices.append(index)
            else:
                yield Frame(counts, str(path), index, time)
    if index < 0:
        raise FileError(path, "is not a FLIR recording, or is truncated: it has no FFF frame")
    check_damage(path, damaged_indices, None, index + 1)


def find_containers(file: IO[bytes]) -> Iterator[FffContainer | None]:
    """Yield the container of each frame, or None for a frame whose header is damaged."""
    file_size = file.seek(0, io.SEEK_END)
    position = expected_start = frame_size = 0
    while (start := _find_header(file, position)) is not None:
        container = _parse_container(file, start)
        position = start + 1
        if container is None or _RAW_RECORD not in container.records:
            expected_start += container.size if container else 0
            continue
        yield from [None] * max(round((start - expected_start) / (frame_size or container.size)), 0)
        yield container
        expected_start, frame_size = start + container.size, container.size
        # A frame that was cut short overlaps the next, which is then searched for from its start.
        file.seek(expected_start)
        if _HEADER.match(file.read(_HEADER_SIZE)):
            position = expected_start
    if frame_size:
        yield from [None] * max(round((file_size - expected_start) / frame_size), 0)


def read_capture_times(path: Path, max_count: int) -> list[datetime]:
    """Return the recorded capture times of the first `max_count` frames."""
    with path.open("rb") as file:
        containers = filter(None, islice(find_containers(file), max_count))
        return [time for container in containers if (time := _read_capture_time(file, container))]


def _read_capture_time(file: IO[bytes], container: FffContainer) -> datetime | None:
    """Return a frame's capture time in the camera's zone, or None if it is not recorded."""
    record = container.read_record(file, _CAMERA_RECORD)
    layout = struct.Struct(_get_byte_order(record) + "IIh")
    if len(record) < _CAPTURE_TIME_OFFSET + layout.size:
        return None
    seconds, milliseconds, minutes_west = layout.unpack_from(record, _CAPTURE_TIME_OFFSET)
    if not (seconds or milliseconds) or abs(minutes_west) > _MAX_UTC_OFFSET_MINUTES:
        return None
    zone = timezone(timedelta(minutes=-minutes_west))
    return datetime.fromtimestamp(seconds, zone) + timedelta(milliseconds=milliseconds & 0xFFFF)


def measure_roughness(counts: Counts) -> float:
    """Return the mean absolute difference between rows, which a wrong layout makes large."""
    return float(np.abs(np.diff(counts[:, ::4].astype(np.int32), axis=0)).sum()) / counts.size


def _find_header(file: IO[bytes], position: int) -> int | None:
    block_size = 2 * _HEADER_SIZE
    while True:
        file.seek(position)
        block = file.read(block_size)
        if header := _HEADER.search(block):
            return position + header.start()
        if len(block) < block_size:
            return None
        position, block_size = position + block_size - _HEADER_SIZE, _SEARCH_BLOCK_SIZE


def _parse_container(file: IO[bytes], start: int) -> FffContainer | None:
    file.seek(start)
    header = file.read(_HEADER_SIZE)
    if len(header) < _HEADER_SIZE or not (match := _HEADER.match(header)):
        return None
    byte_order = ">" if match["big"] else "<"
    directory_offset, entry_count = struct.unpack_from(byte_order + "II", header, match.end())
    file.seek(start + directory_offset)
    directory = file.read(_ENTRY_SIZE * min(entry_count, _MAX_ENTRY_COUNT))
    if not directory or len(directory) != _ENTRY_SIZE * entry_count:
        return None
    entries = [
        entry for entry in struct.iter_unpack(byte_order + "H10xII12x", directory) if entry[0]
    ]
    ends = (offset + size for _, offset, size in entries)
    records = {record_type: (start + offset, size) for record_type, offset, size in entries[::-1]}
    return FffContainer(max([directory_offset + len(directory), *ends]), records)


def _get_byte_order(record: bytes) -> str:
    """A record begins with the number 2 in its own byte order."""
    return ">" if record.startswith(b"\0\2") else "<"


def _decode_raw_record(record: bytes, path: Path) -> Counts:
    byte_order = _get_byte_order(record)
    columns, rows = struct.unpack_from(byte_order + "HH", record, 2)
    check_size(path, rows, columns)
    data = record[_RAW_HEADER_SIZE:]
    if data.startswith(b"\x89PNG"):
        counts = next(decode_image(io.BytesIO(data), "PNG", path))
        if counts.shape == (rows, columns) and counts.dtype.itemsize == 2:
            # Most cameras swap the bytes, contrary to the PNG standard.
            return min(counts.byteswap(), counts, key=measure_roughness)
    elif data.startswith(b"\xff\xd8\xff"):
        # The file can end just before the last frame's end marker.
        counts = _decode_jpeg_ls(data.removesuffix(b"\xff") + _JPEG_END)
        if counts.shape == (rows, columns):
            return counts
    elif len(data) == 2 * rows * columns and not _HEADER.search(data):
        return np.frombuffer(data, byte_order + "u2").reshape(rows, columns).astype(np.uint16)
    raise FileError(path, "has FLIR raw data that is damaged, or not plain, PNG or JPEG-LS")


def _decode_jpeg_ls(data: bytes) -> Counts:
    import av

    decoder = av.CodecContext.create("jpegls", "r")
    decoder.options = {"err_detect": "explode+bitstream+buffer", "max_pixels": str(MAX_PIXELS)}
    (frame,) = decoder.decode(av.Packet(data))
    # FFmpeg shifts samples of fewer than 16 bits to the most significant ones.
    bit_count = data[data.index(_JPEG_LS_FRAME_MARKER) + 4]
    return (frame.to_ndarray().astype(np.uint16) >> (-bit_count % 8)).view(np.uint16)
