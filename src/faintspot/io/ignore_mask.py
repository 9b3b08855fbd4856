"""Reading an ignore mask from an array, or from an image that a user has painted."""

from os import PathLike
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from faintspot.core.errors import FileError, UsageError
from faintspot.core.frame import Frame, Mask
from faintspot.io.masks import read_mask

BACKGROUND_TOLERANCE = 1 / 8
"""The fraction of the value range that JPEG ringing or a nearly black background may span."""
_MAX_STRAY_FRACTION = 0.005
"""The fraction of the pixels that may be textured or isolated in a valid mask."""
_MAX_SHADED_FRACTION = 0.05
_MIN_COLOUR_FRACTION = 0.01
_MAX_FEATHER_RADIUS = 32
_MAX_LABEL_LEVELS = 5
"""An image with no more levels than this is a map of labels, however close they are."""
_MIN_COLOUR_GAP = 1 / 64
_MAX_BACKGROUND_DEVIATION = 1 / 128
_EDGE_KERNEL = np.ones((5, 5), np.uint8)
_JPEG_BLOCK_KERNEL = np.ones((17, 17), np.uint8)
_HIDES_EVERYTHING = (
    "hides the whole frame: it must be black (0) where targets count, and painted elsewhere"
)
_IS_PHOTOGRAPH = (
    "looks like a camera frame, and would hide most of the scene: paint the regions to ignore "
    "in white on a black image of the frame's size, and not on a copy of the frame"
)


def read_ignore_mask(source: Any) -> Mask:
    """Return the mask of `source`, a path or an array: true where no target is to be reported.

    A mask that is painted everywhere is refused, and so is a camera frame, unless the frame is so
    dark that the paint on it is unambiguous.
    """
    if isinstance(source, str | PathLike):
        is_jpeg = Path(source).suffix.lower() in {".jpg", ".jpeg"}
        try:
            return _find_painted_pixels(read_mask(source), is_jpeg)
        except UsageError as error:
            raise FileError(source, str(error)) from None
    values = np.asarray(source.pixels if isinstance(source, Frame) else source)
    if values.ndim not in (2, 3) or values.dtype.kind not in "buif" or not values.size:
        raise UsageError(f"ignore must be a path or a 2-D array, got shape {values.shape}")
    try:
        return _find_painted_pixels(values if values.ndim == 2 else values[..., :3].max(axis=2))
    except UsageError as error:
        raise UsageError(f"ignore {error}") from None


def _find_painted_pixels(values: NDArray[Any], is_jpeg: bool = False) -> Mask:
    levels = np.abs(values.astype(np.float32, order="C"))
    finite = np.isfinite(levels)
    levels[~finite] = levels.max(where=finite, initial=0) or 1
    if levels.min() == levels.max():
        if levels.max() > BACKGROUND_TOLERANCE * 255 * is_jpeg:
            raise UsageError(_HIDES_EVERYTHING)
        return np.zeros(levels.shape, bool)
    levels -= levels.min()
    tolerance = BACKGROUND_TOLERANCE * levels.max()
    distinct_levels, counts = np.unique(levels, return_counts=True)
    mode = distinct_levels[counts.argmax()]
    painted = levels > (tolerance if is_jpeg else mode if mode <= tolerance else 0)
    common_levels = distinct_levels[counts > _MIN_COLOUR_FRACTION * levels.size]
    if (
        _is_textured(levels, levels > tolerance * is_jpeg)
        or (len(distinct_levels) > _MAX_LABEL_LEVELS and _is_shaded(levels, painted, common_levels))
        or not _is_background_flat(levels, painted)
    ):
        return _find_paint_on_dark_frame(levels, tolerance)
    return painted


def _is_shaded(levels: NDArray[np.float32], painted: Mask, common_levels: NDArray[Any]) -> bool:
    """Return whether `painted` holds many levels, too far from full paint to be its soft edge."""
    unpainted = (levels < (1 - BACKGROUND_TOLERANCE) * levels.max()).view(np.uint8)
    distant = cv2.distanceTransform(unpainted, cv2.DIST_L2, 3) > _MAX_FEATHER_RADIUS
    # A paint's level is common, and far from the other common levels.
    separated = (
        np.diff(common_levels, prepend=-np.inf, append=np.inf) > _MIN_COLOUR_GAP * levels.max()
    )
    is_paint = np.isin(levels, common_levels[separated[:-1] & separated[1:]])
    return bool(np.mean(painted & distant & ~is_paint) > _MAX_SHADED_FRACTION)


def _is_background_flat(levels: NDArray[np.float32], painted: Mask) -> bool:
    """Return whether the background has one level, except in the JPEG blocks that hold paint."""
    background = levels[cv2.dilate(painted.view(np.uint8), _JPEG_BLOCK_KERNEL) == 0]
    if not background.size:
        return True
    deviant = np.abs(background - np.median(background)) > _MAX_BACKGROUND_DEVIATION * levels.max()
    return bool(deviant.sum() <= _MAX_SHADED_FRACTION * levels.size)


def _is_textured(levels: NDArray[np.float32], painted: Mask) -> bool:
    """Return whether `painted` holds noise. Flat or feathered paint has no local minima."""
    interior = cv2.morphologyEx(painted.view(np.uint8), cv2.MORPH_CLOSE, _EDGE_KERNEL)
    interior = cv2.erode(interior, _JPEG_BLOCK_KERNEL).astype(bool)
    minima = np.logical_and(
        interior, cv2.morphologyEx(levels, cv2.MORPH_CLOSE, _EDGE_KERNEL) > levels
    )
    return bool(minima.mean() > max(_MAX_STRAY_FRACTION, interior.mean() / 10))


def _find_paint_on_dark_frame(levels: NDArray[np.float32], tolerance: float) -> Mask:
    """Return the flat, bright regions, if almost all other pixels are within `tolerance` of 0."""
    flat = cv2.morphologyEx((levels == levels.max()).view(np.uint8), cv2.MORPH_OPEN, _EDGE_KERNEL)
    near_paint, bright = cv2.dilate(flat, _EDGE_KERNEL).astype(bool), levels > tolerance
    if not flat.any() or np.mean(np.logical_and(bright, ~near_paint)) > _MAX_STRAY_FRACTION:
        raise UsageError(_IS_PHOTOGRAPH)
    return np.logical_and(bright, near_paint)
