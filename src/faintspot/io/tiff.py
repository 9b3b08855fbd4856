"""TIFF images and stacks, page by page."""

import json
import logging
import math
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import PHOTOMETRIC, TiffFile, TiffPage

from faintspot.core.errors import FileError
from faintspot.io.raw import Stack
from faintspot.io.tiff_codecs import decode_page
from faintspot.io.validation import check_size

# tifffile logs the damage that is raised here, and a logger with no handler prints.
logging.getLogger("tifffile").addHandler(logging.NullHandler())
_MAX_PARSED_PAGES = 200
_MAX_CHANNEL_COUNT = 3
_GDAL_NO_DATA = 42113
_COLOUR_SPACES = (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
_MIN_FALSE_COLOUR_DIFFERENCE = 24
"""The median difference between 8-bit planes above which they are colour channels."""


def count_tiff_frames(path: Path) -> int:
    with _open_tiff(path) as tiff:
        if not tiff.pages.is_multipage:
            return len(_read_planes_as_frames(tiff, path)) or _get_declared_count(tiff)
        # Thumbnails come early, and parsing every header of a long stack is slow.
        count = sum(1 for _ in islice(_select_pages(tiff), _MAX_PARSED_PAGES))
        return count if count < _MAX_PARSED_PAGES else len(tiff.pages)


def read_tiff_frames(path: Path, start: int = 0) -> Iterator[NDArray[Any]]:
    """Yield each image that is not a thumbnail, from index `start`."""
    with _open_tiff(path) as tiff:
        first, declared_count = tiff.pages.first, _get_declared_count(tiff)
        if declared_count > 1 or tiff.pages.is_multipage:
            _check_single_channel(tiff, path)
        if planes := _read_planes_as_frames(tiff, path):
            yield from planes[start:]
        elif declared_count > 1 and first.is_final and not tiff.pages.is_multipage:
            # ImageJ and tifffile store a stack's pixels in one block, with the other pages'
            # headers after it or omitted.
            dtype = np.dtype(tiff.byteorder + np.dtype(first.dtype).char)
            stack = Stack(path, first.dataoffsets[0], declared_count, first.shape, dtype)
            yield from (_apply_photometric(pixels, first) for pixels in stack.read_frames(start))
        else:
            for page in islice(_select_pages(tiff), start, None):
                _check_page(page, path)
                yield _apply_photometric(decode_page(page, path), page)
            if _has_missing_pages(tiff):
                raise FileError(path, "is truncated")


@contextmanager
def _open_tiff(path: Path) -> Iterator[TiffFile]:
    with (
        path.open("rb") as file,
        TiffFile(file, is_ome=False, is_lsm=False, is_ndpi=False, is_scanimage=False) as tiff,
    ):
        if not tiff.pages:
            raise FileError(path, "is truncated")
        yield tiff


def _select_pages(tiff: TiffFile) -> Iterator[TiffPage]:
    """Yield the pages that are frames. Not every writer flags its thumbnails."""
    pages = _parse_pages(tiff)
    first_pages = list(islice(pages, 2)) if len(tiff.pages) == 2 else []
    if len(first_pages) == 2:
        preview, image = sorted(first_pages, key=lambda page: (page.bitspersample, page.nbytes))
        is_thumbnail = 2 * preview.imagewidth <= image.imagewidth
        if is_thumbnail or preview.bitspersample <= 8 < image.bitspersample:
            first_pages = [image]
    return chain(first_pages, pages)


def _parse_pages(tiff: TiffFile) -> Iterator[TiffPage]:
    offsets = set()
    for stored_page in tiff.pages:
        page = stored_page.aspage()
        if page.offset in offsets:
            raise ValueError("its pages form a loop")
        offsets.add(page.offset)
        if page.is_reduced and page.pages:  # As in DNG, the image is a child of its thumbnail.
            page = max((child.aspage() for child in page.pages), key=lambda child: child.size)
        if not (page.is_reduced or page.is_mask) or not tiff.pages.is_multipage:
            yield page
    if len(offsets) < len(tiff.pages):
        raise ValueError("a page's header cannot be read")


def _parse_array_description(page: TiffPage) -> dict[str, Any]:
    """Return the shape and other metadata that tifffile stores with an array."""
    return json.loads(page.description) if (page.shaped_description or "").startswith("{") else {}


def _get_declared_count(tiff: TiffFile) -> int:
    """Return the frame count in the description, unless an editor copied that to a single page."""
    first = tiff.pages.first
    if first.is_imagej:
        count = int((tiff.imagej_metadata or {}).get("images", 1))
    else:
        count = math.prod(_parse_array_description(first).get("shape", ())) // max(first.size, 1)
    is_single_page = not tiff.pages.is_multipage and not _has_missing_pages(tiff)
    return 1 if is_single_page and tiff.filehandle.size < 1.5 * first.nbytes else max(count, 1)


def _check_single_channel(tiff: TiffFile, path: Path) -> None:
    """Reject a hyperstack, whose pages interleave channels or slices with times."""
    first = tiff.pages.first
    if first.is_imagej:
        metadata = tiff.imagej_metadata or {}
        sizes = [int(metadata.get(axis, 1)) for axis in ("frames", "slices", "channels")]
        # tifffile calls the only axis of a plain ImageJ stack "channels" by default.
        channel_count = sizes[2] if sizes[2] <= _MAX_CHANNEL_COUNT else 1
    elif ome_sizes := dict(re.findall(r'\bSize([TZC])="(\d+)"', first.description)):
        # OME writers call the only axis of a plain stack C by default.
        channel_count = 1
        sizes = [int(ome_sizes.get(axis, 1)) for axis in "TZC"]
        sizes[2] //= first.samplesperpixel
    else:
        description = _parse_array_description(first)
        sizes = description.get("shape", [])[: -first.ndim]
        channel_count = dict(zip(description.get("axes", ""), sizes, strict=False)).get("C", 1)
    sizes = [size for size in sizes if size > 1]
    if len(sizes) > 1 or channel_count > 1:
        layout = " x ".join(map(str, sizes))
        raise FileError(
            path,
            f"has {layout} pages of several channels or slices: save the thermal channel alone",
        )


def _read_planes_as_frames(tiff: TiffFile, path: Path) -> list[NDArray[Any]]:
    """Return the frames of an array of 3 or 4, which tifffile's defaults tag as planar RGB."""
    page = tiff.pages.first
    description = _parse_array_description(page)
    if page.axes != "SYX" or page.photometric != PHOTOMETRIC.RGB or tiff.pages.is_multipage:
        return []
    if not description or "S" in description.get("axes", ""):
        return []
    _check_page(page, path)
    planes = decode_page(page, path)
    is_grey = (planes[1:3] == planes[0]).all()
    is_colour = planes.dtype == np.uint8 and (
        np.median(np.ptp(planes[:3], axis=0)) > _MIN_FALSE_COLOUR_DIFFERENCE
    )
    return [] if is_grey or is_colour else list(planes)


def _has_missing_pages(tiff: TiffFile) -> bool:
    """Return whether the last readable page points to another."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    return tiff.filehandle.read(tiff.tiff.offsetsize) != struct.pack(tiff.tiff.offsetformat, 0)


def _check_page(page: TiffPage, path: Path) -> None:
    check_size(path, page.imagelength, page.imagewidth)
    if page.is_tiled:
        check_size(path, page.tilelength * page.tiledepth, page.tilewidth)
    band_count = page.samplesperpixel * page.imagedepth
    max_band_count = 4 if page.photometric in _COLOUR_SPACES else 1 + any(page.extrasamples)
    if band_count > max_band_count:
        raise FileError(path, f"has {band_count} bands: save the thermal band alone")
    ends = np.add(page.dataoffsets, page.databytecounts)
    if len(ends) < math.prod(page.chunked) or ends.max() > page.parent.filehandle.size:
        raise FileError(path, "is truncated")


def _apply_photometric(pixels: NDArray[Any], page: TiffPage) -> NDArray[Any]:
    """Convert stored samples to values that increase with brightness, with any channels last."""
    if page.axes.startswith("S"):
        pixels = np.moveaxis(pixels, 0, -1)
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        if not page.is_imagej:  # ImageJ's lookup table is for display only.
            colours = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
            return colours.astype(np.uint8)[pixels]
    elif page.photometric == PHOTOMETRIC.MINISWHITE:
        if pixels.dtype.kind == "u":
            return (2**page.bitspersample - 1) - pixels
        return -pixels if pixels.dtype.kind == "f" else ~pixels
    elif _GDAL_NO_DATA in page.tags and pixels.ndim == 2:
        is_missing = pixels == np.array(float(page.tags[_GDAL_NO_DATA].value)).astype(pixels.dtype)
        if is_missing.any():
            pixels = pixels.astype(np.result_type(pixels.dtype, np.float32), copy=False)
            pixels[is_missing] = np.nan
    return pixels
