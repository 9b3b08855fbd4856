"""The geometry and local convergence features of the paper's Table 1."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from faintspot.methods.lci import convergence
from faintspot.methods.lci.feature_maps import FeatureMaps
from faintspot.methods.lci.regions import NestedRegions
from faintspot.methods.lci.roi_mosaic import MARGIN, RoiMosaic
from faintspot.ops.jit import compile_cached

FeatureColumns = dict[str, NDArray[Any]]
"""Named columns, with one row per candidate."""
_DIAGONAL = 0.5**0.5
_CROFTON = np.pi / 8 * np.array([[_DIAGONAL, 1, _DIAGONAL], [1, 0, 1], [_DIAGONAL, 1, _DIAGONAL]])


def stack_features(features: FeatureColumns) -> NDArray[np.float32]:
    return np.array(list(features.values()), np.float32).T.copy()


def compute_geometry_features(mosaic: RoiMosaic) -> FeatureColumns:
    """Return the four geometry features. The perimeter is Crofton's, of the filled region."""
    table = mosaic.regions.table
    crossings = cv2.filter2D(1 - mosaic.filled_layer, cv2.CV_32F, _CROFTON)
    hull_areas = np.zeros(len(table))
    _compute_hull_areas(
        mosaic.region_layer,
        mosaic.row_bounds,
        np.empty((3, mosaic.heights.max()), np.int64),
        hull_areas,
    )
    return {
        "rectangularity": compute_rectangularity(mosaic.regions),
        "roundness": table["area"] / mosaic.sum_windows(crossings * mosaic.filled_layer) ** 2,
        "solidity": table["area"] / hull_areas,
        "eccentricity": compute_eccentricity(mosaic.regions),
    }


def compute_rectangularity(regions: NestedRegions) -> NDArray[Any]:
    return regions.table["area"] / (regions.table["width"] * regions.table["height"])


def compute_eccentricity(regions: NestedRegions) -> NDArray[Any]:
    xx, xy, yy = (regions.table[moment] for moment in ("xx", "xy", "yy"))
    gap = np.hypot(xx - yy, 2 * xy)
    return np.sqrt(2 * gap / (xx + yy + gap + 1e-9))


def compute_convergence_features(maps: FeatureMaps, mosaic: RoiMosaic) -> FeatureColumns:
    """Return the three filters' responses and radii, from one sampling of the rays."""
    x, y, first, last = convergence.trace_rays(mosaic.region_layer, mosaic.row_bounds)
    right, down = mosaic.offsets
    means = convergence.sample_bands(
        maps.gradients, x + right, y + down, np.maximum(last, convergence.RADIUS)
    )
    filters = {
        "arf": convergence.select_best_ring(means[..., : convergence.RADIUS]),
        "sbf": convergence.select_best_bands(means, 1, convergence.RADIUS),
        "drf": convergence.select_best_bands(means, first, last),
    }
    return {
        column: values
        for name, result in filters.items()
        for column, values in ((name, result.response), (f"{name}_radius", result.radius))
    }


@compile_cached()
def _compute_hull_areas(layer: Any, row_bounds: Any, scratch: Any, areas: Any) -> None:
    """Compute the convex hull area of each window's pixels, taken as unit squares."""
    width, stack = layer.shape[1], scratch[2]
    for k in range(len(areas)):
        top, height = row_bounds[k] + MARGIN, row_bounds[k + 1] - row_bounds[k] - 2 * MARGIN
        areas[k] = width * height
        # Subtract the area between the hull and each side of the mosaic.
        for side in range(2):
            insets = scratch[side]
            insets[0] = width
            for y in range(height):
                gap = MARGIN
                while not layer[top + y, width - 1 - gap if side else gap]:
                    gap += 1
                insets[y], insets[y + 1] = min(insets[y], gap), gap
            size = 0
            for y in range(height + 1):
                while size > 1:
                    a, b = stack[size - 2], stack[size - 1]
                    if (insets[b] - insets[a]) * (y - a) < (insets[y] - insets[a]) * (b - a):
                        break
                    size -= 1
                stack[size] = y
                size += 1
            for j in range(1, size):
                a, b = stack[j - 1], stack[j]
                areas[k] -= (insets[a] + insets[b]) * (b - a) / 2
