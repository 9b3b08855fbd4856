"""The mask that is reported for a target.

Noise makes a grown region ragged. So where a Gaussian fits to within the noise, its contour is
used, at a size that is smoothed along the track.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from faintspot.core.frame import Mask
from faintspot.methods.motion.gaussian import fit_gaussian
from faintspot.methods.motion.region_growing import MAX_RADIUS, MEASURES, WINDOW_SIZE, grow_region
from faintspot.ops.jit import compile_cached

_MAX_RESIDUAL = 4.0
_SIZE_RATE = 0.25


def make_ellipse_mask(left: int, top: int, right: int, bottom: int) -> tuple[int, int, Mask]:
    """The left, top and mask of the ellipse that fills a box."""
    return left, top, _make_ellipse(bottom - top + 1, right - left + 1)


@cache
def _make_ellipse(rows: int, columns: int) -> Mask:
    y, x = np.ogrid[1 - rows : rows : 2, 1 - columns : columns : 2]
    ellipse = (y / rows) ** 2 + (x / columns) ** 2 <= 1
    ellipse[rows // 2] = ellipse[:, columns // 2] = True
    ellipse.flags.writeable = False
    return ellipse


@compile_cached(error_model="numpy")
def compute_mask(
    image: Any,
    residual: Any,
    is_moving: bool,
    x: int,
    y: int,
    level: float,
    track_size: float = 0.0,
) -> tuple[int, int, Mask, float]:
    """Return the left, top and mask of the target that peaks at (`x`, `y`), and its size.

    `level` is a fraction of the peak. Pass the size as `track_size` in the next frame.
    """
    pixels, visited = np.empty((WINDOW_SIZE**2, 3)), np.zeros((WINDOW_SIZE, WINDOW_SIZE), np.bool_)
    measures = np.empty(len(MEASURES))
    source, base, ring_std = grow_region(
        image, residual, is_moving, x, y, level, pixels, visited, measures
    )
    area = int(measures[6])
    variance = max((track_size if track_size else area / -math.log(level)) / (2 * np.pi), 1.0)
    radius = min(int(3 * variance**0.5) + 3, MAX_RADIUS)
    u, v = min(x, radius), min(y, radius)
    window = source[y - v : y + radius + 1, x - u : x + radius + 1]
    patch = np.empty(window.shape, np.float32)
    for row in range(patch.shape[0]):
        for column in range(patch.shape[1]):
            patch[row, column] = window[row, column] - np.float32(base)
    gaussian, residual_error = fit_gaussian(patch, float(u), float(v), variance, max(ring_std, 1.0))
    if residual_error < _MAX_RESIDUAL and gaussian[v, u] >= level:
        size = gaussian.sum()
        track_size = track_size * (size / track_size) ** _SIZE_RATE if track_size else size
        min_value, area = min(level ** (track_size / size), gaussian[v, u]), 0
        for row in range(patch.shape[0]):
            for column in range(patch.shape[1]):
                if gaussian[row, column] >= min_value:
                    pixels[area, 0], pixels[area, 1] = x - u + column, y - v + row
                    area += 1
    left, top, mask = _draw_pixels(pixels, area)
    return left, top, mask, track_size


@compile_cached()
def _draw_pixels(pixels: Any, count: int) -> tuple[int, int, Mask]:
    """Return the left, top and mask of the first `count` rows of x and y."""
    left = right = int(pixels[0, 0])
    top = bottom = int(pixels[0, 1])
    for index in range(count):
        x, y = int(pixels[index, 0]), int(pixels[index, 1])
        left, top, right, bottom = min(left, x), min(top, y), max(right, x), max(bottom, y)
    mask = np.zeros((bottom - top + 1, right - left + 1), np.bool_)
    for index in range(count):
        mask[int(pixels[index, 1]) - top, int(pixels[index, 0]) - left] = True
    return left, top, mask
