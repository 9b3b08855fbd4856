"""The local convergence index filters: how strongly the gradients near a point converge on it.

Each filter casts `RAY_COUNT` rays from a point. The index of a sample on a ray is the cosine
between the Sobel gradient there and the direction to the point (Eq. 6). A band is `BAND_WIDTH`
consecutive samples, 1 px apart, and its radius is that of the first. A response is a mean of
indices: +1 for a bright blob, -1 for a dark one, and about 0 for a ramp or noise, at any contrast.
"""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from faintspot.core.errors import UsageError
from faintspot.core.frame import Frame, Mask, Pixels, ScoreMap
from faintspot.methods.lci.feature_maps import compute_sobel
from faintspot.methods.lci.roi_mosaic import SQUARE_KERNEL, MosaicLayer
from faintspot.ops.jit import compile_cached
from faintspot.ops.scaling import normalize_range

RAY_COUNT = 36
BAND_WIDTH = 2
RADIUS = 5
DRF_RADIUS = 15
_ANGLES = 2 * np.pi * np.arange(RAY_COUNT) / RAY_COUNT
_COSINES, _SINES = np.cos(_ANGLES), np.sin(_ANGLES)
MIN_GRADIENT = 3e-6
"""A gradient below this fraction of the frame's range is rounding error, with no direction."""
TIE_TOLERANCE = 1e-3
"""A band must exceed an inner one by this, so that rounding error never selects the radius."""


class Convergence(NamedTuple):
    """A filter's response, from -1 to 1, and its radius in pixels, with one value per point."""

    response: NDArray[np.float64]
    radius: NDArray[np.float64]


def arf(pixels: Pixels, x: ArrayLike, y: ArrayLike, radius: int = RADIUS) -> Convergence:
    """Apply the adaptive ring filter (Eqs. 7 and 8), which suits round targets.

    Parameters
    ----------
    pixels
        A 2-D frame of any bit depth.
    x, y
        The column and row of one or more points, in pixels.
    radius
        The maximum radius of the ring, in pixels.

    Returns
    -------
    Convergence
        For each point, the `response` and `radius` of the ring with the highest mean index.
    """
    return select_best_ring(_sample_bands_at(pixels, x, y, radius))


def sbf(pixels: Pixels, x: ArrayLike, y: ArrayLike, radius: int = RADIUS) -> Convergence:
    """Apply the sliding band filter (Eqs. 9 to 11), which suits any convex target.

    Parameters
    ----------
    pixels
        A 2-D frame of any bit depth.
    x, y
        The column and row of one or more points, in pixels.
    radius
        The maximum radius of a band, in pixels.

    Returns
    -------
    Convergence
        For each point, the `response` and `radius` of each ray's best band, averaged over the rays.
    """
    return select_best_bands(_sample_bands_at(pixels, x, y, radius), 1, radius)


def drf(pixels: Pixels, region: Mask) -> Convergence:
    """Apply the deformable region filter (Eqs. 12 to 18).

    Parameters
    ----------
    pixels
        A 2-D frame of any bit depth.
    region
        A boolean mask of the frame's shape. It is dilated 3 x 3, and rays start at its centroid.

    Returns
    -------
    Convergence
        The `response` and `radius` of each ray's best band within the dilated region and within
        `DRF_RADIUS` pixels, averaged over the rays.
    """
    if np.shape(region) != np.shape(pixels) or not np.any(region):
        raise UsageError(f"region must be a non-empty mask of shape {np.shape(pixels)}")
    layer = np.pad(np.asarray(region, bool), 1).view(np.uint8)
    x, y, first, last = trace_rays(layer, np.array([0, len(layer)]))
    return select_best_bands(_sample_bands_at(pixels, x - 1, y - 1, DRF_RADIUS), first, last)


def _sample_bands_at(
    pixels: Pixels, x: ArrayLike, y: ArrayLike, radius: int
) -> NDArray[np.float32]:
    x, y = (np.array(axis, np.float64).ravel() for axis in np.broadcast_arrays(x, y))
    pixels = Frame(np.asarray(pixels)).pixels
    if not (radius >= 1 and pixels.size and all(np.isfinite(a).all() for a in (pixels, x, y))):
        raise UsageError(f"pixels, x and y must be finite, and radius at least 1 (got {radius})")
    return sample_bands(
        compute_sobel(normalize_range(pixels)), x, y, np.full((len(x), RAY_COUNT), radius, np.int32)
    )


def sample_bands(
    gradients: tuple[ScoreMap, ScoreMap],
    x: NDArray[np.float64],
    y: NDArray[np.float64],
    max_radii: NDArray[np.int32],
) -> NDArray[np.float32]:
    """Return the mean index of each band, by point, ray and radius, up to `max_radii`."""
    means = np.zeros((len(x), RAY_COUNT, max_radii.max(initial=1)), np.float32)
    _accumulate_bands(*gradients, x, y, max_radii, means)
    return means


def select_best_ring(means: NDArray[np.float32]) -> Convergence:
    rings = means.mean(axis=1, keepdims=True)
    return select_best_bands(rings, 1, rings.shape[2])


def select_best_bands(means: NDArray[np.float32], first: ArrayLike, last: ArrayLike) -> Convergence:
    """Average each ray's best band between radii `first` and `last` over the rays."""
    nearest, farthest = (np.full(means.shape[:2], limit, np.int32) for limit in (first, last))
    result = Convergence(*np.zeros((2, len(means))))
    _maximize_bands(means, nearest, farthest, result.response, result.radius)
    return result


def trace_rays(layer: MosaicLayer, row_bounds: NDArray[np.int64]) -> tuple[NDArray[Any], ...]:
    """Return each window's dilated centroid, and each ray's first and last radius within it."""
    x, y = np.zeros((2, len(row_bounds) - 1))
    first, last = np.zeros((2, len(x), RAY_COUNT), np.int32)
    _intersect_rays(cv2.dilate(layer, SQUARE_KERNEL), row_bounds, x, y, first, last)
    return x, y, first, last


@compile_cached(inline="always")
def _interpolate(plane: Any, row: int, column: int, down: float, right: float) -> float:
    upper = plane[row, column] * (1 - right) + plane[row, column + 1] * right
    lower = plane[row + 1, column] * (1 - right) + plane[row + 1, column + 1] * right
    return upper * (1 - down) + lower * down


@compile_cached(error_model="numpy")
def _accumulate_bands(
    gradient_x: Any, gradient_y: Any, xs: Any, ys: Any, max_radii: Any, means: Any
) -> None:
    height, width = gradient_x.shape
    for k in range(len(xs)):
        for ray in range(RAY_COUNT):
            for step in range(1, max_radii[k, ray] + BAND_WIDTH):
                x, y = xs[k] + step * _COSINES[ray], ys[k] + step * _SINES[ray]
                if not (0 <= x < width - 1 and 0 <= y < height - 1):
                    continue
                row, column = int(y), int(x)
                gx = _interpolate(gradient_x, row, column, y - row, x - column)
                gy = _interpolate(gradient_y, row, column, y - row, x - column)
                inward = -(gx * _COSINES[ray] + gy * _SINES[ray])
                index = inward / np.sqrt(gx * gx + gy * gy + MIN_GRADIENT * MIN_GRADIENT)
                for band in range(max(step - BAND_WIDTH, 0), min(step, max_radii[k, ray])):
                    means[k, ray, band] += index / BAND_WIDTH


@compile_cached(error_model="numpy")
def _maximize_bands(means: Any, first: Any, last: Any, response: Any, radius: Any) -> None:
    ray_count = means.shape[1]
    for k in range(len(means)):
        for ray in range(ray_count):
            best = first[k, ray]
            for other in range(best + 1, last[k, ray] + 1):
                if means[k, ray, other - 1] > means[k, ray, best - 1] + TIE_TOLERANCE:
                    best = other
            response[k] += means[k, ray, best - 1] / ray_count
            radius[k] += best / ray_count


@compile_cached(error_model="numpy")
def _intersect_rays(layer: Any, row_bounds: Any, xs: Any, ys: Any, first: Any, last: Any) -> None:
    for k in range(len(xs)):
        top, bottom, width = row_bounds[k], row_bounds[k + 1], layer.shape[1]
        area = sum_x = sum_y = 0
        for y in range(top, bottom):
            for x in range(width):
                is_set = 1 if layer[y, x] else 0
                area, sum_x, sum_y = area + is_set, sum_x + is_set * x, sum_y + is_set * (y - top)
        xs[k], ys[k] = sum_x / area, sum_y / area + top
        for ray in range(RAY_COUNT):
            for step in range(1, DRF_RADIUS + 1):
                # Slightly over 0.5, so that exact halves round the same way in any window.
                x = int(np.floor(xs[k] + step * _COSINES[ray] + 0.500001))
                y = int(np.floor(ys[k] + step * _SINES[ray] + 0.500001))
                if 0 <= x < width and top <= y < bottom and layer[y, x]:
                    first[k, ray], last[k, ray] = first[k, ray] or step, step
        # A ray that misses the region takes the previous ray's range (Eq. 15): loop twice.
        near = far = 1
        for iteration in range(2 * RAY_COUNT):
            ray = iteration % RAY_COUNT
            if last[k, ray]:
                near, far = first[k, ray], last[k, ray]
            elif iteration >= RAY_COUNT:
                first[k, ray], last[k, ray] = near, far
