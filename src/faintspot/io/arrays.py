"""Converting decoded arrays to a frame's pixels."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faintspot.core.errors import UsageError
from faintspot.core.frame import Pixels
from faintspot.io.colour import convert_to_grey

ARRAY_SOURCE = "the array"
_MAX_CHANNEL_COUNT = 4


def convert_stored_array(array: NDArray[Any], source: str | Path) -> Pixels:
    """Return grey levels, in a dtype that OpenCV and numba accept, from grey, RGB or RGBA."""
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder())
    if array.dtype in (np.bool_, np.float16):
        array = array.astype(np.uint8 if array.dtype == np.bool_ else np.float32)
    return convert_to_grey(array, source)


def convert_opencv_array(source: Any) -> Pixels:
    """Return grey levels from a grey, BGR or BGRA array. Masked pixels become NaN."""
    array = np.asarray(source)
    has_channels = array.ndim == 3 and 1 <= array.shape[2] <= _MAX_CHANNEL_COUNT and array.size > 0
    if array.dtype.kind not in "buif" or not (array.ndim == 2 or has_channels):
        raise UsageError(
            "a frame must be a 2-D array of real numbers, or have 1 to 4 channels on a last axis; "
            f"got {array.dtype} of shape {array.shape}"
        )
    if has_channels and array.shape[2] >= 3:
        array = np.ascontiguousarray(array[..., 2::-1])
    pixels = convert_stored_array(array, ARRAY_SOURCE)
    if not hasattr(source, "filled"):  # Testing for `np.ma.MaskedArray` would import `np.ma`.
        return pixels
    is_masked = np.atleast_3d(np.ma.getmaskarray(source)).any(axis=2)
    return np.where(is_masked, np.nan, pixels.astype(np.float64))
