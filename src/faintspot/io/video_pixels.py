"""Converting a decoded video frame to grey levels at their stored depth."""

from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from faintspot.core.frame import Pixels
from faintspot.io.colour import Conversion, choose_conversion, compute_luma
from faintspot.io.interlacing import Deinterlacer

_NEUTRAL_CHROMA = range(128 - 6, 128 + 7)
_BOTTOM_FIELD_FIRST = (3, 5)
"""FFmpeg's AV_FIELD_BB and AV_FIELD_BT."""


class PixelConverter:
    """Converts the frames of one video. The first frame with colour selects the palette."""

    def __init__(self, source: str | Path) -> None:
        self._source = source
        self._conversion: Conversion | None = None
        self._deinterlacer = Deinterlacer(source)

    def convert(self, frame: av.VideoFrame, field_order: int) -> Pixels:
        is_interlaced = frame.interlaced_frame
        frame = _convert_to_planar(frame)
        if self._conversion is None and _may_have_colour(frame):
            self._conversion = choose_conversion(frame.to_ndarray(format="rgb24"), self._source)
        if self._conversion in (None, compute_luma):
            pixels = _copy_luma(frame)
        else:
            pixels = self._conversion(frame.to_ndarray(format="rgb24"))
        first_row = int(field_order in _BOTTOM_FIELD_FIRST)
        return self._deinterlacer.apply(pixels, is_interlaced, first_row)


def view_plane(frame: av.VideoFrame, index: int, dtype: str = "u1") -> NDArray[Any]:
    plane = frame.planes[index]
    strides = plane.line_size, np.dtype(dtype).itemsize
    return np.ndarray((plane.height, plane.width), dtype, memoryview(plane), strides=strides)


def _is_planar_yuv(pixel_format: av.VideoFormat) -> bool:
    return pixel_format.name.startswith("yuv") and pixel_format.is_planar


def _convert_to_planar(frame: av.VideoFrame) -> av.VideoFrame:
    """Repack YUYV, NV12, P010 and the like, which changes no luma value."""
    pixel_format = frame.format
    is_yuv = len(pixel_format.components) >= 3 and not pixel_format.is_rgb
    if not is_yuv or _is_planar_yuv(pixel_format):
        return frame
    bits = pixel_format.components[0].bits
    return frame.reformat(format="yuv420p" if bits <= 8 else f"yuv420p{bits}le")


def _may_have_colour(frame: av.VideoFrame) -> bool:
    if frame.format.name.startswith(("gray", "mono")):
        return False
    if not (_is_planar_yuv(frame.format) and frame.format.name.endswith("p")):
        return True
    limits = [value for index in (1, 2) for value in cv2.minMaxLoc(view_plane(frame, index))[:2]]
    return any(int(value) not in _NEUTRAL_CHROMA for value in limits)


def _copy_luma(frame: av.VideoFrame) -> Pixels:
    """Return the stored luma. FFmpeg's conversion to grey would stretch and clip that of YUV."""
    pixel_format = frame.format
    bits = pixel_format.components[0].bits
    if pixel_format.name.startswith("grayf"):
        return frame.to_ndarray(format="grayf32le").copy()
    if pixel_format.name.startswith("gray") or _is_planar_yuv(pixel_format):
        dtype = "u1" if bits <= 8 else ">u2" if pixel_format.is_big_endian else "<u2"
        if frame.planes[0].line_size > 0:
            return view_plane(frame, 0, dtype).astype(dtype[-2:])
    return compute_luma(frame.to_ndarray(format="rgb24" if bits <= 8 else "rgb48le"))
