"""The position, extent and appearance features of each peak of the network's heat map.

Every feature is a ratio to the noise, the clutter or the candidate's own contrast, so none depends
on the camera's units.
"""

from typing import Any

import numpy as np

from faintspot.methods.motion.region_growing import MAX_RADIUS, MEASURES, WINDOW_SIZE, grow_region
from faintspot.ops.jit import compile_cached

GEOMETRY = ("x", "y", "peak_x", "peak_y", "left", "top", "right", "bottom", "sign", "is_moving")
LOCAL_FEATURES = (
    *("contrast", "contrast_to_range", "contrast_to_scatter", "contrast_to_clutter"),
    *("isolation_near", "isolation_middle", "isolation_far", "drop_near", "drop_middle"),
    *("roundness", "sharpness", "change", "change_fraction", "change_trough", "change_rival"),
    *("sensor_change_fraction", "temporal_to_spatial", "clutter_to_noise", "polarity"),
    *("area", "aspect", "fill", "elongation", "tilt", "region_level", "centroid_offset"),
    "edge_distance",
)
REGION_LEVEL = 0.35
_SEARCH_RADIUS = 2
_RING_RADII = (2, 4, 7, 12)
_RINGS = np.rint(
    [[(r * np.cos(a), r * np.sin(a)) for a in np.arange(16) * np.pi / 8] for r in _RING_RADII]
).astype(np.intp)
_MIN_MOVING_CHANGE = 1.0
_MAX_EDGE_DISTANCE = 12


@compile_cached(fastmath=True)
def sample_smoothed(image: Any, x: int, y: int) -> float:
    """Return the 3 x 3 binomial mean at (`x`, `y`), with coordinates clamped to the image."""
    last_row, last_column = image.shape[0] - 1, image.shape[1] - 1
    x, y = min(max(x, 0), last_column), min(max(y, 0), last_row)
    left, right, up, down = (
        max(x - 1, 0),
        min(x + 1, last_column),
        max(y - 1, 0),
        min(y + 1, last_row),
    )
    sides = image[y, left] + image[y, right] + image[up, x] + image[down, x]
    corners = image[up, left] + image[up, right] + image[down, left] + image[down, right]
    return (4 * image[y, x] + 2 * sides + corners) / 16


@compile_cached(fastmath=True)
def crop_signed(image: Any, x: int, y: int, factor: float) -> Any:
    """Return `factor` times the pixels within `MAX_RADIUS` + 1 of (`x`, `y`)."""
    radius = MAX_RADIUS + 1
    window = image[max(y - radius, 0) : y + radius + 1, max(x - radius, 0) : x + radius + 1]
    patch = np.empty(window.shape, np.float32)
    for v in range(window.shape[0]):
        for u in range(window.shape[1]):
            patch[v, u] = window[v, u] * np.float32(factor)
    return patch


@compile_cached(error_model="numpy")
def describe_peaks(maps: Any, centres: Any, is_faint: Any, noise: float) -> Any:
    """Return the `GEOMETRY` and the `LOCAL_FEATURES` of the target near each (x, y) of `centres`.

    `maps` holds the image, its detail, the residual, the detail of the unregistered neighbour, the
    spatial and temporal scales, and the change SNR, which alone locates a target that `is_faint`.
    """
    image, detail, residual, unregistered, spatial_scale, temporal_scale, snr = maps
    geometry = np.empty((len(centres), len(GEOMETRY)))
    features = np.empty((len(centres), len(LOCAL_FEATURES)), np.float32)
    pixels, visited = np.empty((WINDOW_SIZE**2, 3)), np.zeros((WINDOW_SIZE, WINDOW_SIZE), np.bool_)
    region = np.empty(len(MEASURES))
    for index in range(len(centres)):
        centre_x, centre_y = centres[index]
        row, column = int(centre_y), int(centre_x)
        spatial, temporal = spatial_scale[row, column], temporal_scale[row, column]
        x, y, sign = _find_extremum(detail, residual, centre_x, centre_y, spatial, temporal)
        if is_faint[index]:
            x, y, sign = _find_extremum(snr, snr, centre_x, centre_y, 1.0, 1.0)
        change = sign * sample_smoothed(residual, x, y)
        is_moving = change > _MIN_MOVING_CHANGE * max(temporal - 0.1 * spatial, 0.1 * noise)
        is_moving |= is_faint[index]
        u, v = min(x, MAX_RADIUS + 1), min(y, MAX_RADIUS + 1)
        patch = crop_signed(image, x, y, sign / noise)
        residual_patch = crop_signed(residual, x, y, sign / noise)
        grow_region(patch, residual_patch, is_moving, u, v, REGION_LEVEL, pixels, visited, region)
        output, shape = features[index], geometry[index]
        for k in range(3):
            shape[2 * k + 2 * (k > 0)] = region[2 * k] + x - u
            shape[2 * k + 2 * (k > 0) + 1] = region[2 * k + 1] + y - v
        shape[2], shape[3], shape[8], shape[9] = x, y, sign, is_moving
        offset = np.hypot(shape[0] - centre_x, shape[1] - centre_y)
        if offset > 2 + 0.25 * np.sqrt(region[6]):  # The region includes clutter or a neighbour.
            shape[0], shape[1] = (centre_x + x) / 2, (centre_y + y) / 2
        if is_faint[index]:
            shape[0], shape[1] = _locate_peak(snr, x, y, sign)
        contrast = _describe_contrast(patch, u, v, output)
        height, change = max(abs(contrast), 0.3), change / noise
        output[1], output[3] = 30 * contrast * noise, contrast * noise / spatial
        output[11], output[12] = change * noise / temporal, change / height
        output[13], output[14] = _get_ring_range(residual_patch, u, v, max(change, 0.3))
        sensor_change = sample_smoothed(detail, x, y) - sample_smoothed(unregistered, x, y)
        output[15] = sign * sensor_change / (noise * height)
        output[16], output[17], output[18] = temporal / spatial, spatial / noise, sign
        _describe_region(pixels, region, output[19:25])
        edge_distance = min(x, y, image.shape[1] - 1 - x, image.shape[0] - 1 - y)
        output[25], output[26] = offset, min(edge_distance, _MAX_EDGE_DISTANCE)
    return geometry, features


@compile_cached(error_model="numpy")
def _find_extremum(
    detail: Any, residual: Any, centre_x: float, centre_y: float, spatial: float, temporal: float
) -> Any:
    """Return the pixel near the centre that deviates most from the background, and its sign."""
    best, best_x, best_y, best_sign = -1.0, 0, 0, 1.0
    left, top = round(centre_x) - _SEARCH_RADIUS, round(centre_y) - _SEARCH_RADIUS
    for y in range(max(top, 0), min(top + 2 * _SEARCH_RADIUS + 1, detail.shape[0])):
        for x in range(max(left, 0), min(left + 2 * _SEARCH_RADIUS + 1, detail.shape[1])):
            value = sample_smoothed(residual, x, y) / temporal
            value += sample_smoothed(detail, x, y) / (2 * spatial + temporal)
            weighted = abs(value) / (1 + 0.03 * ((x - centre_x) ** 2 + (y - centre_y) ** 2))
            if weighted > best:
                best, best_x, best_y, best_sign = weighted, x, y, 1.0 if value >= 0 else -1.0
    return best_x, best_y, best_sign


@compile_cached(error_model="numpy")
def _locate_peak(image: Any, x: int, y: int, sign: float) -> Any:
    """Return the centroid of the 3 x 3 pixels around (`x`, `y`), weighted by their squares."""
    total = x_sum = y_sum = 0.0
    for v in range(max(y - 1, 0), min(y + 2, image.shape[0])):
        for u in range(max(x - 1, 0), min(x + 2, image.shape[1])):
            weight = max(sign * image[v, u], 0.01) ** 2
            total, x_sum, y_sum = total + weight, x_sum + weight * u, y_sum + weight * v
    return x_sum / total, y_sum / total


@compile_cached(error_model="numpy")
def _describe_contrast(patch: Any, x: int, y: int, output: Any) -> float:
    """Write the features that compare the peak with rings around it, and return its contrast."""
    rings = np.empty(_RINGS.shape[:2])
    for ring in range(len(rings)):
        for k in range(rings.shape[1]):
            rings[ring, k] = sample_smoothed(patch, x + _RINGS[ring, k, 0], y + _RINGS[ring, k, 1])
    peak = sample_smoothed(patch, x, y)
    contrast = peak - min(rings[2].mean(), rings[3].mean())
    height = max(contrast, 0.3)
    # Opposite sides are summed, so that a plain slope does not count as clutter.
    output[0], output[2] = contrast, contrast / ((rings[3, :8] + rings[3, 8:]).std() + 0.1)
    for ring in range(3):
        output[4 + ring] = (peak - rings[ring + 1].max()) / height
    output[7], output[8] = (peak - rings[0].mean()) / height, (peak - rings[1].mean()) / height
    drops = 2 * peak - rings[0, :8] - rings[0, 8:]
    output[9] = drops.min() / max(drops.max(), 0.3)
    output[10] = (patch[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2].max() - peak) / height
    return contrast


@compile_cached(error_model="numpy")
def _get_ring_range(patch: Any, x: int, y: int, height: float) -> Any:
    """Return the minimum near the peak, which misregistration lowers, and the maximum beyond."""
    low, high = np.inf, -np.inf
    for k in range(_RINGS.shape[1]):
        for ring in range(2):
            low = min(low, sample_smoothed(patch, x + _RINGS[ring, k, 0], y + _RINGS[ring, k, 1]))
            far = _RINGS[ring + 2, k]
            high = max(high, sample_smoothed(patch, x + far[0], y + far[1]))
    return low / height, high / height


@compile_cached(error_model="numpy")
def _describe_region(pixels: Any, region: Any, output: Any) -> None:
    area = int(region[6])
    width, height = region[4] - region[2] + 1, region[5] - region[3] + 1
    xx, xy, yy = area / 12, 0.0, area / 12
    for k in range(area):
        dx, dy = pixels[k, 0] - region[0], pixels[k, 1] - region[1]
        xx, xy, yy = xx + dx * dx, xy + dx * dy, yy + dy * dy
    output[0], output[1], output[2] = area, np.log(width / height), area / (width * height)
    output[3], output[4] = np.hypot(xx - yy, 2 * xy) / (xx + yy), abs(2 * xy) / (xx + yy)
    output[5] = region[7]
