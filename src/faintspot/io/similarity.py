"""Comparing two images regardless of their gain and offset."""

import cv2
import numpy as np

from faintspot.core.frame import Image, Pixels

_MIN_COPY_CORRELATION = 0.8
_PAN_WORKING_SIZE = 128
_CELL_SIZE = 8
"""Pixels. Averaging over a cell suppresses noise and small targets."""
_MAX_CELL_COUNT = 16
_MAX_SCENE_CHANGE = 0.6
"""The RMS difference between the cells of one scene, in standard deviations of a frame."""


def is_same_image(first: Pixels, second: Pixels) -> bool:
    """Return whether two images are exports of one frame, possibly at different sizes."""
    size = min(first.shape[::-1], second.shape[::-1])
    correlation = np.mean(_standardize_image(first, size) * _standardize_image(second, size))
    return bool(abs(correlation) >= _MIN_COPY_CORRELATION)


def is_same_scene(first: Pixels, second: Pixels) -> bool:
    """Return whether two images could be consecutive frames, of a fixed or a panning camera."""
    if first.shape != second.shape:
        return False
    first, second = (_standardize_image(pixels, pixels.shape[::-1]) for pixels in (first, second))
    cell_count = min(_MAX_CELL_COUNT, max(2, min(first.shape) // _CELL_SIZE))
    cells = cv2.resize(first - second, (cell_count, cell_count), interpolation=cv2.INTER_AREA)
    if cells.std() < _MAX_SCENE_CHANGE or min(first.shape) < 2 * _CELL_SIZE:
        return True
    size = _PAN_WORKING_SIZE
    first, second = (_standardize_image(image, (size, size)) for image in (first, second))
    window = cv2.createHanningWindow((size, size), cv2.CV_32F)
    (shift_x, shift_y), _ = cv2.phaseCorrelate(first * window, second * window)
    x, y = round(shift_x), round(shift_y)
    return is_same_image(_crop_to_overlap(first, -x, -y), _crop_to_overlap(second, x, y))


def _crop_to_overlap(image: Image, shift_x: int, shift_y: int) -> Image:
    rows, columns = image.shape
    return image[max(shift_y, 0) : rows + shift_y, max(shift_x, 0) : columns + shift_x]


def _standardize_image(pixels: Pixels, size: tuple[int, ...]) -> Image:
    """Resize to `size`, which is width and height, with mean 0 and standard deviation 1."""
    values = pixels.astype(np.float32)
    is_finite = np.isfinite(values)
    values = np.where(is_finite, values - (values[is_finite].mean() if is_finite.any() else 0), 0)
    resized = cv2.resize(values, size, interpolation=cv2.INTER_AREA)
    return (resized / (resized.std() or 1)).astype(np.float32)
