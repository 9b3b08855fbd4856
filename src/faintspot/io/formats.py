"""Detecting a file's format, and dispatching to its decoder."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from faintspot.core.errors import FileError
from faintspot.core.frame import Frame
from faintspot.io import stills
from faintspot.io.arrays import convert_stored_array
from faintspot.io.errors import wrap_read_errors
from faintspot.io.flir import find_containers, read_flir_frames
from faintspot.io.matrix import read_matrix
from faintspot.io.radiometric import read_sensor_counts
from faintspot.io.raw import RawLayout, open_npy_stack, open_raw_stack, read_pnm
from faintspot.io.validation import describe_size_mismatch

STILL_SUFFIXES = {
    *(".png", ".jpg", ".jpeg", ".rjpg", ".rjpeg", ".bmp", ".pgm", ".ppm", ".pnm", ".csv"),
}
_FLIR_SUFFIXES = {".fff", ".seq", ".csq"}
STACK_SUFFIXES = {".tif", ".tiff", ".btf", ".npy", ".gif", ".webp", ".raw", *_FLIR_SUFFIXES}
"""Files that hold one frame or many."""
_MJPEG_SUFFIXES = {".mjpeg", ".mjpg"}
VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".f4v", ".mj2", ".mkv", ".webm", ".avi"),
    *(".divx", ".wmv", ".asf", ".mpg", ".mpeg", ".m1v", ".m2v", ".mpv", ".vob", ".ts", ".mts"),
    *(".m2ts", ".m2t", ".tod", ".trp", ".flv", ".ogv", ".nut", ".mxf", ".dav", ".dv", ".ivf"),
    *(".y4m", ".h264", ".264", ".avc", ".hevc", ".h265", ".265", ".cptv", *_MJPEG_SUFFIXES),
}
RAW_SUFFIXES = {".raw", ".bin", ".dat", ".y16", ".gray"}
"""In a directory, the files to which a raw layout applies."""
FRAME_SUFFIXES = STILL_SUFFIXES | STACK_SUFFIXES | VIDEO_SUFFIXES
INDEXED_FORMATS = ("RAW", "NPY", "TIFF", "FFF")
"""The formats whose frames can be read from any index."""
_HEAD_SIZE = 768
_MJPEG_SEARCH_SIZE = 2**24
_SIGNATURES = re.compile(
    rb"(?P<PNG>\x89PNG)|(?P<JPEG>\xff\xd8\xff)|(?P<TIFF>II[*+]\0|MM\0[*+])|(?P<NPY>\x93NUMPY)"
    rb"|(?P<PNM>P[2356]\s)|(?P<BMP>BM.{14}\0\0)|(?P<GIF>GIF8)|(?P<WEBP>RIFF....WEBP)"
    rb"|(?P<FFF>FFF\0)|(?P<VIDEO>....ftyp|\x1a\x45\xdf\xa3|RIFF....AVI |\x30\x26\xb2\x75|FLV\x01"
    rb"|OggS|nut/multimedia|DHAV|DKIF|YUV4MPEG2|\0\0\x01[\xba\xb3]"
    rb"|(?:\0{4})?G[\x40-\x5f].[\x10-\x3f].{184}(?:.{4})?G.{187}(?:.{4})?G"  # A transport stream.
    rb"|\0\0\0\x01(?:[\x27\x47\x67][\x42\x4d\x64\x6e\x7a\xf4]|\x40\x01\x0c))",  # H.264, HEVC.
    re.DOTALL,
)
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_NUMERIC_TEXT = re.compile(rb"[-+\d\s.,;e]+")
_GZIP_SIGNATURE = b"\x1f\x8b\x08"


def detect_format(path: Path, raw: RawLayout | None = None) -> str:
    """Return the format's name, from the file's signature or, if it has none, from its suffix."""
    suffix = path.suffix.lower()
    if not path.is_file() and path.exists():
        raise FileError(path, "is a directory" if path.is_dir() else "is not a regular file")
    with path.open("rb", buffering=0) as file:
        head = file.read(_HEAD_SIZE)
    if not head:
        raise FileError(path, "is empty")
    if raw is not None and (suffix in RAW_SUFFIXES or suffix not in FRAME_SUFFIXES):
        return "RAW"
    if signature := _SIGNATURES.match(head):
        is_mjpeg = signature.lastgroup == "JPEG" and suffix in VIDEO_SUFFIXES and _is_mjpeg(path)
        return "VIDEO" if is_mjpeg else str(signature.lastgroup)
    if suffix == ".cptv" or (head.startswith(_GZIP_SIGNATURE) and _is_cptv(path)):
        return "CPTV"
    if suffix in VIDEO_SUFFIXES:
        return "VIDEO"
    if suffix in _FLIR_SUFFIXES:
        return "FFF"
    if suffix in _TEXT_SUFFIXES or (not suffix and _NUMERIC_TEXT.fullmatch(head[-64:])):
        return "MATRIX"
    if suffix in RAW_SUFFIXES:
        raise FileError(path, "has no header: give a raw layout, with the frames' shape and dtype")
    raise FileError(path, "is not an image or a video in a format that faintspot reads")


def decode_frames(
    path: Path, format_name: str, raw: RawLayout | None = None, start: int = 0
) -> Iterator[Frame]:
    """Yield the frames of a file in the format that `detect_format` returned.

    `start` is the first index, which must be 0 except for `INDEXED_FORMATS`.
    """
    if format_name == "VIDEO":
        from faintspot.io.video import read_video_frames

        yield from read_video_frames(path)
    elif format_name == "CPTV":
        from faintspot.io.cptv import read_cptv_frames

        yield from read_cptv_frames(path)
    elif format_name == "FFF":
        yield from read_flir_frames(path, start)
    else:
        shape = None
        for index, array in enumerate(read_stored_frames(path, format_name, raw, start), start):
            if array.shape[:2] != (shape := shape or array.shape[:2]):
                mismatch = describe_size_mismatch(array.shape, shape)
                raise FileError(path, f"has a frame that {mismatch}")
            yield Frame(convert_stored_array(array, path), str(path), index)


def read_stored_frames(
    path: Path, format_name: str, raw: RawLayout | None = None, start: int = 0
) -> Iterator[NDArray[Any]]:
    """Yield the arrays in an image or a stack, with their colour channels."""
    if format_name == "RAW" and raw is not None:
        yield from open_raw_stack(path, raw).read_frames(start)
    elif format_name == "NPY":
        yield from open_npy_stack(path).read_frames(start)
    elif format_name == "PNM":
        yield from read_pnm(path)
    elif format_name == "MATRIX":
        yield read_matrix(path)
    elif format_name == "TIFF":
        from faintspot.io.tiff import read_tiff_frames

        yield from read_tiff_frames(path, start)
    elif format_name == "JPEG":
        data = path.read_bytes()
        counts = read_sensor_counts(data, path)
        yield stills.decode_jpeg(data, path) if counts is None else counts
    elif format_name in ("FFF", "CPTV", "VIDEO"):
        raise FileError(path, "is a recording, where an image or a stack is expected")
    else:
        with path.open("rb") as file:
            yield from stills.decode_image(file, format_name, path)


def read_stored_length(
    path: Path, raw: RawLayout | None = None, max_count: int | None = None
) -> int | None:
    """Return the frame count from the headers alone. Counting may stop at `max_count`."""
    format_name = detect_format(path, raw)
    if format_name == "RAW" and raw is not None:
        return open_raw_stack(path, raw).length
    if format_name == "NPY":
        return open_npy_stack(path).length
    if format_name == "TIFF":
        from faintspot.io.tiff import count_tiff_frames

        return count_tiff_frames(path)
    if format_name == "VIDEO":
        from faintspot.io.video import read_video_frame_count

        return read_video_frame_count(path)
    with path.open("rb") as file:
        if format_name == "FFF":
            return sum(1 for _ in islice(find_containers(file), max_count))
        if format_name in ("PNG", "GIF", "WEBP"):
            return getattr(stills.open_image(file, format_name), "n_frames", 1)
    return None if format_name == "CPTV" else 1


def is_sequence_file(path: Path, raw: RawLayout | None = None) -> bool:
    """Return whether a file is a video or a stack. For an unreadable file the suffix decides."""
    try:
        with wrap_read_errors(path):
            if detect_format(path, raw) in ("VIDEO", "CPTV"):
                return True
            is_recording = path.suffix.lower() in (".seq", ".csq")
            return is_recording or (read_stored_length(path, raw, max_count=2) or 0) > 1
    except FileError:
        return path.suffix.lower() in VIDEO_SUFFIXES


def _is_mjpeg(path: Path) -> bool:
    """Return whether JPEGs follow one another, other than as the images of one multi-picture."""
    if path.suffix.lower() in _MJPEG_SUFFIXES:
        return True
    with path.open("rb") as file:
        data = file.read(_MJPEG_SEARCH_SIZE)
    return b"MPF\0" not in data[: 2**17] and bool(re.search(rb"\xff\xd9\0*\xff\xd8\xff", data))


def _is_cptv(path: Path) -> bool:
    import gzip

    with path.open("rb") as file:
        return gzip.GzipFile(fileobj=file).read(4) == b"CPTV"
