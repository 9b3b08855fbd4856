"""Decoding a TIFF page without the 85 MB `imagecodecs` package, with the libtiff in Pillow.

Pillow reads few sample types. So it only decompresses, and NumPy interprets the bytes.
"""

import io
import struct
from collections.abc import Sequence
from itertools import accumulate, batched
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.TiffImagePlugin import TiffImageFile
from tifffile import COMPRESSION, DATATYPE, PREDICTOR, TIFF, TiffPage

from faintspot.core.errors import FileError

_SLOW_OR_MISSING_CODECS = {COMPRESSION.LZW, COMPRESSION.PACKBITS}
_BYTE_CODECS = _SLOW_OR_MISSING_CODECS | {
    *(COMPRESSION.NONE, COMPRESSION.ADOBE_DEFLATE, COMPRESSION.DEFLATE),
    *(COMPRESSION.LZMA, COMPRESSION.ZSTD),
}
_IMAGE_CODECS = {
    *(COMPRESSION.JPEG, COMPRESSION.CCITTRLE, COMPRESSION.CCITTFAX3, COMPRESSION.CCITTFAX4)
}
_PREDICTORS = PREDICTOR.NONE, PREDICTOR.HORIZONTAL, PREDICTOR.FLOATINGPOINT
_HEADER = struct.Struct("<2sHI")
_ENTRY = struct.Struct("<HHI4s")
_LIMIT_LOCK = Lock()
_VERSION, _INLINE_SIZE = 42, 4
_IMAGE_TAGS = {
    *("ImageWidth", "ImageLength", "BitsPerSample", "Compression", "PhotometricInterpretation"),
    *("FillOrder", "SamplesPerPixel", "RowsPerStrip", "PlanarConfiguration", "ExtraSamples"),
    *("T4Options", "T6Options", "TileWidth", "TileLength", "JPEGTables", "YCbCrSubSampling"),
}


def decode_page(page: TiffPage, path: Path) -> NDArray[Any]:
    """Return the stored samples, as `page.asarray` does with `imagecodecs` installed."""
    if page.compression in _IMAGE_CODECS and page.bitspersample <= 8:
        return _decode_image_page(page)
    is_packed = page.bitspersample not in (1, 8, 16, 32, 64)
    needs_help = page.compression in _SLOW_OR_MISSING_CODECS or is_packed
    needs_help |= page.predictor == PREDICTOR.FLOATINGPOINT
    is_supported = page.compression in _BYTE_CODECS and page.predictor in _PREDICTORS
    is_supported &= page.fillorder == 1 and isinstance(page.bitspersample, int)
    if not (needs_help and is_supported and all(page.databytecounts)):
        return _decode_with_tifffile(page, path)
    plane_count, _, height, width, sample_count = page.shaped
    rows, columns = page.rowsperstrip, width
    if page.is_tiled:
        rows, columns = page.tilelength, page.tilewidth
    row_size = -(-columns * sample_count * page.bitspersample // 8)
    across, down = -(-width // columns), -(-height // rows)
    shape = down * across * rows if page.is_tiled else height, row_size
    planes = []
    for segments in list(batched(_read_segments(page), down * across, strict=False))[:plane_count]:
        data = _decompress(segments, page.compression, shape, rows)
        samples = _interpret_rows(data, page, columns * sample_count, sample_count)
        if page.is_tiled:
            samples = samples.reshape(down, across, rows, -1).swapaxes(1, 2)
        planes.append(samples.reshape(-1, across * columns, sample_count)[:height, :width])
    return np.array(planes, page.dtype).reshape(page.shape)


def _decode_with_tifffile(page: TiffPage, path: Path) -> NDArray[Any]:
    try:
        return page.asarray(maxworkers=1)
    except (ValueError, NotImplementedError) as error:
        if "imagecodecs" not in str(error):
            raise
        name = getattr(page.compression, "name", page.compression)
        cause = f"has a TIFF encoding ({name}) that needs another package: pip install imagecodecs"
        raise FileError(path, cause) from error


def _read_segments(page: TiffPage) -> list[bytes]:
    file, segments = page.parent.filehandle, []
    for offset, size in zip(page.dataoffsets, page.databytecounts, strict=True):
        file.seek(offset)
        segments.append(file.read(size))
    return segments


def _decompress(
    segments: Sequence[bytes], compression: int, shape: tuple[int, int], rows_per_segment: int
) -> NDArray[np.uint8]:
    """Read `segments` as the strips of an 8-bit image of `shape`."""
    tags: dict[str, Any] = {"ImageLength": shape[0], "ImageWidth": shape[1], "BitsPerSample": 8}
    tags |= {"Compression": compression, "RowsPerStrip": rows_per_segment}
    return _decode_with_libtiff(segments, tags | {"PhotometricInterpretation": 1})


def _decode_with_libtiff(segments: Sequence[bytes], tags: dict[str, Any]) -> NDArray[Any]:
    """Decode a TIFF file in memory that has these `tags`, and `segments` as strips or tiles."""
    *offsets, end = accumulate(map(len, segments), initial=_HEADER.size)
    unit = "Tile" if "TileWidth" in tags else "Strip"
    tags = tags | {f"{unit}Offsets": offsets, f"{unit}ByteCounts": list(map(len, segments))}
    entries, blocks = [], []
    for code, value in sorted((TIFF.TAGS[name], value) for name, value in tags.items()):
        if isinstance(value, bytes):
            field_type, count, data = DATATYPE.UNDEFINED, len(value), value
        else:
            field_type, count = DATATYPE.LONG, np.size(value)
            data = np.array(value, "<u4").tobytes()
        if len(data) > _INLINE_SIZE:
            blocks.append(data)
            data, end = struct.pack("<I", end), end + len(data)
        entries.append(_ENTRY.pack(code, field_type, count, data))
    directory = [struct.pack("<H", len(entries)), *entries, bytes(_INLINE_SIZE)]
    content = b"".join([_HEADER.pack(b"II", _VERSION, end), *segments, *blocks, *directory])
    # The caller has applied `MAX_PIXELS`. Pillow's limit is lower, and here it would count bytes.
    with _LIMIT_LOCK:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return np.asarray(TiffImageFile(io.BytesIO(content)))
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _interpret_rows(
    data: NDArray[np.uint8], page: TiffPage, value_count: int, sample_count: int
) -> NDArray[Any]:
    """Convert each row of bytes to `value_count` values, and undo the predictor."""
    dtype, bit_count = np.dtype(page.dtype), page.bitspersample
    if page.predictor == PREDICTOR.FLOATINGPOINT:
        # A row holds the differences of all most significant bytes, then of the next, and so on.
        data = data.reshape(len(data), -1, sample_count).cumsum(1, np.uint8)
        data = data.reshape(len(data), dtype.itemsize, value_count).swapaxes(1, 2)
        return np.ascontiguousarray(data).view(dtype.newbyteorder(">"))[..., 0]
    if bit_count == 8 * dtype.itemsize:
        values = data.view(dtype.newbyteorder(page.parent.byteorder))
    else:
        bits = np.unpackbits(data, 1, value_count * bit_count).reshape(len(data), -1, bit_count)
        values = bits @ (1 << np.arange(bit_count, dtype=np.uint32)[::-1])
    if page.predictor == PREDICTOR.HORIZONTAL:
        integers = values.astype(dtype).view(f"u{dtype.itemsize}")
        integers = integers.reshape(len(data), -1, sample_count)
        return integers.cumsum(1, integers.dtype).view(dtype).reshape(len(data), -1)
    return values


def _decode_image_page(page: TiffPage) -> NDArray[Any]:
    """Pillow applies the photometric interpretation, which the caller does too."""
    tags = {tag.name: tag.value for tag in page.tags if tag.name in _IMAGE_TAGS}
    pixels = _decode_with_libtiff(_read_segments(page), tags)
    pixels = ~pixels if page.photometric == 0 else pixels
    return np.moveaxis(pixels, -1, 0) if page.axes.startswith("S") else pixels
