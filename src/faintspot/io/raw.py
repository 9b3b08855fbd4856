"""Uncompressed frames: headerless raw files, NumPy arrays and PGM."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from faintspot.core.errors import FileError, UsageError
from faintspot.io.memory import MemoryFile
from faintspot.io.validation import MAX_PIXELS, check_size

_PNM_HEADER = re.compile(rb"P([2356])" + rb"(?:\s|#[^\n]*\n)+(\d+)" * 3 + rb"\s")
_MAX_PNM_HEADER_SIZE = 2**16
_PNM_GREY_TYPES, _PNM_BINARY_TYPES = (2, 5), (5, 6)


@dataclass(frozen=True)
class RawLayout:
    """The layout of frames that have no header.

    Parameters
    ----------
    shape : tuple of int
        Rows and columns, in pixels.
    dtype : data-type, default "uint16"
        A NumPy type of real numbers, such as ">u2" for big-endian counts.
    """

    shape: tuple[int, int]
    dtype: DTypeLike = "uint16"

    def __post_init__(self) -> None:
        if len(self.shape) != 2 or min(self.shape) < 1 or math.prod(self.shape) > MAX_PIXELS:
            raise UsageError(
                f"shape must be (rows, columns) with 1 to {MAX_PIXELS:,} pixels, got {self.shape}"
            )
        try:
            is_real = np.dtype(self.dtype).kind in "uif"
        except TypeError, ValueError, SyntaxError:
            is_real = False
        if not is_real:
            raise UsageError(
                f"dtype must be a pixel type such as uint16, >u2 or float32, got {self.dtype!r}"
            )


class Stack(NamedTuple):
    """Frames of one shape and dtype that are contiguous in a file."""

    path: Path
    offset: int
    length: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    is_fortran_order: bool = False

    def read_frames(self, start: int = 0) -> Iterator[NDArray[Any]]:
        """Read from index `start`, a frame at a time: a memory map's resident size would grow."""
        check_size(self.path, *self.shape[:2])
        if self.is_fortran_order:
            yield from (np.array(pixels, order="C") for pixels in self._map_fortran_array()[start:])
            return
        with self.path.open("rb") as file:
            file.seek(self.offset + start * math.prod(self.shape) * self.dtype.itemsize)
            for _ in range(start, self.length):
                pixels = np.empty(self.shape, self.dtype)
                if file.readinto(pixels.reshape(-1).view(np.uint8).data) < pixels.nbytes:
                    raise FileError(self.path, "is truncated")
                yield pixels

    def _map_fortran_array(self) -> NDArray[Any]:
        shape = (self.length, *self.shape)
        if isinstance(self.path, MemoryFile):
            return np.ndarray(shape, self.dtype, self.path.read_bytes(), self.offset, order="F")
        return np.memmap(self.path, self.dtype, "r", self.offset, shape, order="F")


def open_raw_stack(path: Path, layout: RawLayout) -> Stack:
    """Locate the frames of a headerless file. A remainder suggests that `layout` is wrong."""
    dtype, file_size = np.dtype(layout.dtype), path.stat().st_size
    frame_size = math.prod(layout.shape) * dtype.itemsize
    if file_size % frame_size:
        raise FileError(
            path,
            f"has {file_size:,} bytes, which is no whole number of {frame_size:,}-byte frames: "
            "it is truncated, or the raw shape or dtype is wrong",
        )
    return Stack(path, 0, file_size // frame_size, tuple(layout.shape), dtype)


def open_npy_stack(path: Path) -> Stack:
    """Locate the frames of a NumPy file."""
    with path.open("rb") as file:
        if np.lib.format.read_magic(file) == (1, 0):
            shape, is_fortran_order, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, is_fortran_order, dtype = np.lib.format.read_array_header_2_0(file)
        offset = file.tell()
    axis_count = 3 if len(shape) > 2 and shape[-1] in (1, 3, 4) else 2
    if dtype.kind not in "buif" or len(shape) - axis_count not in (0, 1):
        raise FileError(path, f"holds {dtype} of shape {shape}, not frames of real numbers")
    length = math.prod(shape[:-axis_count])
    return Stack(path, offset, length, shape[-axis_count:], dtype, is_fortran_order)


def read_pnm(path: Path) -> Iterator[NDArray[Any]]:
    """Yield a PGM or PPM file's stored counts. Image libraries rescale 12- and 14-bit ones."""
    with path.open("rb") as file:
        header = _PNM_HEADER.match(file.read(_MAX_PNM_HEADER_SIZE))
    if header is None:
        raise FileError(path, "has a damaged PGM header")
    pnm_type, columns, rows, max_value = map(int, header.groups())
    shape = (rows, columns) if pnm_type in _PNM_GREY_TYPES else (rows, columns, 3)
    dtype = np.dtype(">u2" if max_value > 255 else "u1")
    if pnm_type in _PNM_BINARY_TYPES:
        yield from Stack(path, header.end(), 1, shape, dtype).read_frames()
    else:
        check_size(path, rows, columns)
        yield np.array(path.read_bytes()[header.end() :].split(), dtype).reshape(shape)
