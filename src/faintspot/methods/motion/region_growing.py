"""A target's region: the pixels connected to its peak that reach a fraction of its contrast."""

from typing import Any

import numpy as np

from faintspot.ops.jit import compile_cached

MAX_RADIUS = 20
"""The maximum distance of a region's pixels from its peak."""
WINDOW_SIZE = 2 * MAX_RADIUS + 1
MEASURES = ("x", "y", "left", "top", "right", "bottom", "area", "level")
"""The centroid, the outermost pixels, the area, and the fraction of the contrast that was used."""
_FAINT_SIGMAS = 3.0
_FAINT_RADIUS = 9
"""The maximum radius for a faint candidate. Most are noise, whose regions would percolate."""
_EDGE = np.array([(k, -3) for k in range(-3, 3)])
_RING = np.concatenate([_EDGE, -_EDGE, _EDGE[:, ::-1] * (-1, 1), _EDGE[:, ::-1] * (1, -1)])


@compile_cached()
def measure_regions(image: Any, residual: Any, peaks: Any, is_moving: Any, level: float) -> Any:
    """Return the `MEASURES` of the target at each (x, y) of `peaks`."""
    pixels, seen = np.empty((WINDOW_SIZE**2, 3)), np.zeros((WINDOW_SIZE, WINDOW_SIZE), np.bool_)
    measures = np.empty((len(peaks), len(MEASURES)))
    for k in range(len(peaks)):
        grow_region(
            image,
            residual,
            is_moving[k],
            peaks[k, 0],
            peaks[k, 1],
            level,
            pixels,
            seen,
            measures[k],
        )
    return measures


@compile_cached(error_model="numpy")
def grow_region(
    image: Any,
    residual: Any,
    is_moving: bool,
    x: int,
    y: int,
    level: float,
    pixels: Any,
    seen: Any,
    out: Any,
) -> Any:
    """Fill `pixels` with the region's x, y and values, and `out` with its `MEASURES`.

    Returns the layer with the higher signal-to-clutter ratio, and the median and standard deviation
    of its surrounding ring.
    """
    source = image
    base, ring_std, top = _measure_ring(image, x, y)
    if is_moving:
        moving = _measure_ring(residual, x, y)
        if moving[2] / moving[1] > 1.2 * top / ring_std:
            source = residual
            base, ring_std, top = moving
    # A faint region is grown on smoothed pixels; a higher level compensates for the widening.
    is_faint = level * (source[y, x] - base) < _FAINT_SIGMAS * ring_std
    height = max(top if is_faint else source[y, x] - base, 1e-3)
    fraction = level**0.8 if is_faint else level
    radius = MAX_RADIUS if top > _FAINT_SIGMAS * ring_std else _FAINT_RADIUS
    while True:
        low = base + fraction * height if fraction < 1 else np.inf
        area = _flood_fill(source, is_faint, x, y, radius, low, base + 2 * height, pixels, seen)
        if area:
            break
        fraction += 0.2
    # Only the upper half counts towards the centroid, since the base may merge with clutter.
    centroid_level, total, horizontal, vertical = base + max(fraction, 0.5) * height, 0.0, 0.0, 0.0
    out[2], out[3], out[4], out[5], out[6], out[7] = x, y, x, y, area, fraction
    for k in range(area):
        u, v, weight = pixels[k, 0], pixels[k, 1], max(pixels[k, 2] - centroid_level, 1e-4 * height)
        total, horizontal, vertical = total + weight, horizontal + weight * u, vertical + weight * v
        out[2], out[3] = min(out[2], u), min(out[3], v)
        out[4], out[5] = max(out[4], u), max(out[5], v)
    out[0], out[1] = horizontal / total, vertical / total
    return source, base, ring_std


@compile_cached()
def _flood_fill(
    source: Any,
    is_faint: bool,
    x: int,
    y: int,
    radius: int,
    low: float,
    high: float,
    pixels: Any,
    seen: Any,
) -> int:
    """Return the region's pixel count, or 0 if it reaches `radius` or a value above `high`."""
    pixels[0, 0], pixels[0, 1] = x, y
    pixels[0, 2] = _smooth_pixel(source, x, y) if is_faint else source[y, x]
    seen[MAX_RADIUS, MAX_RADIUS] = True
    count, done, leaked = 1, 0, False
    while done < count and not leaked:
        for du, dv in ((1, 0), (0, 1), (-1, 0), (0, -1)):
            u, v = int(pixels[done, 0]) + du, int(pixels[done, 1]) + dv
            inside = 0 <= u < source.shape[1] and 0 <= v < source.shape[0]
            if inside and not seen[v - y + MAX_RADIUS, u - x + MAX_RADIUS]:
                value = _smooth_pixel(source, u, v) if is_faint else source[v, u]
                if value >= low:
                    leaked |= value > high or max(abs(u - x), abs(v - y)) == radius
                    seen[v - y + MAX_RADIUS, u - x + MAX_RADIUS] = True
                    pixels[count, 0], pixels[count, 1], pixels[count, 2] = u, v, value
                    count += 1
        done += 1
    for k in range(count):
        seen[int(pixels[k, 1]) - y + MAX_RADIUS, int(pixels[k, 0]) - x + MAX_RADIUS] = False
    return 0 if leaked else count


@compile_cached()
def _measure_ring(source: Any, x: int, y: int) -> tuple[float, float, float]:
    """Return the median and standard deviation of a ring around the target, and its contrast."""
    ring, ranked = np.empty(len(_RING), np.float32), np.empty(len(_RING), np.float32)
    last_row, last_column = source.shape[0] - 1, source.shape[1] - 1
    peak, base, ring_std = _smooth_pixel(source, x, y), 0.0, 0.0
    for step in (2, 3, 5):
        for k in range(len(ring)):
            row = min(max(y + step * _RING[k, 1], 0), last_row)
            ring[k] = source[row, min(max(x + step * _RING[k, 0], 0), last_column)]
        for k in range(len(ring)):  # For 24 values, ranking is faster than a branching sort.
            rank = 0
            for other in range(len(ring)):
                rank += (ring[other] < ring[k]) | ((ring[other] == ring[k]) & (other < k))
            ranked[rank] = ring[k]
        middle, innovation_variance = (
            (ranked[11] + ranked[12]) / 2,
            max((ranked[19] - ranked[4]) / 1.8, 0.3),
        )
        if step > 2 and middle > base - innovation_variance:
            break
        base, ring_std = middle, innovation_variance
    return base, ring_std, peak - base


@compile_cached()
def _smooth_pixel(source: Any, x: int, y: int) -> float:
    left, right = max(x - 1, 0), min(x + 1, source.shape[1] - 1)
    up, vertical = max(y - 1, 0), min(y + 1, source.shape[0] - 1)
    sides = source[y, left] + source[y, right] + source[up, x] + source[vertical, x]
    corners = (
        source[up, left] + source[up, right] + source[vertical, left] + source[vertical, right]
    )
    return (4 * source[y, x] + 2 * sides + corners) / 16
