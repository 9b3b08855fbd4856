"""Finding where paths cross a line or a zone's outline, with hysteresis.

A sample is *stable* if it is farther from the boundary than the dead band. The intersections
between two consecutive stable samples are summed, so jitter about the boundary cancels.

`report/web/run/crossings.js` is the same algorithm for the page. The two must agree bit for bit, so
both use the same floating-point operations in the same order.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from faintspot.counting.boundaries import Boundary, Point

type Floats = NDArray[np.float64]
type Indices = NDArray[np.intp]
type Flags = NDArray[np.bool_]

DEFAULT_DEAD_BAND = 5.0
"""Pixels on each side of a boundary."""


class _Samples(NamedTuple):
    x: Floats
    y: Floats
    is_start: Flags
    """True for the first sample of each path."""
    origin: Indices
    """The index into the caller's arrays."""


def find_crossings(
    x: Floats, y: Floats, is_start: Flags, boundary: Boundary, dead_band: float
) -> tuple[Indices, NDArray[np.int64]]:
    """Return the index of the first sample past each crossing, and its direction: 1 in, -1 out.

    `x` and `y` hold the paths one after another, and `is_start` marks the start of each.
    """
    if boundary.type == "zone":
        # A narrow zone must still have stable samples inside it.
        dead_band = min(dead_band, boundary.compute_area() / boundary.compute_length() / 2)
    samples = _select_nearby(_Samples(x, y, is_start, np.arange(len(x))), boundary, dead_band)
    if not len(samples.origin):
        return samples.origin, np.zeros(0, np.int64)
    if boundary.type == "zone":
        samples = _subdivide_steps(samples, boundary)
        is_inside = _is_in_polygon(samples, boundary)
    else:
        is_inside = _compute_cross_product(*boundary.edges[0], samples.x, samples.y) < 0
    transitions = np.where(samples.is_start, 0, np.diff(is_inside.astype(np.int64), prepend=0))
    if boundary.type == "line":
        transitions[1:] *= _is_between_endpoints(samples, *boundary.edges[0])
    distance = _compute_distance(samples, boundary)
    steps, directions = _debounce(
        transitions, np.where(is_inside, distance, -distance), samples.is_start, dead_band
    )
    return samples.origin[steps], directions


def _select_nearby(samples: _Samples, boundary: Boundary, dead_band: float) -> _Samples:
    """Keep the steps that may touch the boundary's bounding box, enlarged by `dead_band`."""
    margin = dead_band + 1
    left, top = np.min(boundary.points, axis=0) - margin
    right, bottom = np.max(boundary.points, axis=0) + margin
    sides = (samples.x < left, samples.x > right, samples.y < top, samples.y > bottom)
    is_step_kept = ~samples.is_start
    for is_beyond in sides:
        is_step_kept[1:] &= ~(is_beyond[1:] & is_beyond[:-1])
    kept = np.flatnonzero(is_step_kept | np.roll(is_step_kept, -1))
    return _Samples(samples.x[kept], samples.y[kept], ~is_step_kept[kept], samples.origin[kept])


def _subdivide_steps(samples: _Samples, zone: Boundary) -> _Samples:
    """Add a sample between the first two intersections of a step that passes through `zone`."""
    first, second = np.full((2, len(samples.x) - 1), np.inf)
    for start, end in zone.edges:
        cross = _compute_cross_product(start, end, samples.x, samples.y)
        changes_side = ((cross[1:] < 0) != (cross[:-1] < 0)) & ~samples.is_start[1:]
        steps = np.flatnonzero(changes_side & _is_between_endpoints(samples, start, end))
        fraction = cross[steps] / (cross[steps] - cross[steps + 1])
        second[steps] = np.minimum(second[steps], np.maximum(first[steps], fraction))
        first[steps] = np.minimum(first[steps], fraction)
    steps = np.flatnonzero(np.isfinite(second))
    fraction = (first[steps] + second[steps]) / 2
    x, y = (values[steps] + fraction * np.diff(values)[steps] for values in samples[:2])
    return _Samples(
        np.insert(samples.x, steps + 1, x),
        np.insert(samples.y, steps + 1, y),
        np.insert(samples.is_start, steps + 1, False),
        np.insert(samples.origin, steps + 1, samples.origin[steps + 1]),
    )


def _debounce(
    transitions: NDArray[np.int64], signed_distance: Floats, is_start: Flags, dead_band: float
) -> tuple[Indices, NDArray[np.int64]]:
    """Return one crossing for each interval between stable samples whose transitions do not cancel.

    A path may start or end inside the dead band, as at the frame's edge. That interval counts only
    if its other end is stable and it moves strictly one way, which a hovering target does not.
    """
    is_stable = np.abs(signed_distance) > dead_band
    knots = np.flatnonzero(is_stable | is_start | np.roll(is_start, -1))
    starts, ends = knots[:-1], knots[1:]

    def sum_intervals(step_values: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.diff(np.cumsum(step_values)[knots])

    directions = np.sign(sum_intervals(transitions))
    progress = sum_intervals(np.sign(np.diff(signed_distance, prepend=0)).astype(np.int64))
    is_monotonic = progress * directions == ends - starts
    is_off_boundary = (signed_distance[starts] != 0) & (signed_distance[ends] != 0)
    stable_count = is_stable[starts].astype(int) + is_stable[ends]
    is_counted = (stable_count == 2) | ((stable_count == 1) & is_monotonic & is_off_boundary)
    is_counted &= directions != 0
    steps = np.flatnonzero(transitions)
    last_steps = steps[np.searchsorted(steps, ends[is_counted], "right") - 1]
    return last_steps, directions[is_counted]


def _compute_cross_product(start: Point, end: Point, x: Floats, y: Floats) -> Floats:
    return (end[0] - start[0]) * (y - start[1]) - (end[1] - start[1]) * (x - start[0])


def _is_between_endpoints(samples: _Samples, start: Point, end: Point) -> Flags:
    """Return for each step whether the line through it separates `start` from `end`."""
    x, y, dx, dy = samples.x[:-1], samples.y[:-1], np.diff(samples.x), np.diff(samples.y)
    start_side, end_side = (dx * (point[1] - y) - dy * (point[0] - x) for point in (start, end))
    return start_side * end_side <= 0


def _is_in_polygon(samples: _Samples, zone: Boundary) -> Flags:
    """Apply the even-odd rule."""
    is_inside = np.zeros(len(samples.x), bool)
    for start, end in zone.edges:
        spans_row = (start[1] <= samples.y) != (end[1] <= samples.y)
        cross = _compute_cross_product(start, end, samples.x, samples.y)
        is_inside ^= spans_row & ((cross < 0) == (start[1] < end[1]))
    return is_inside


def _compute_distance(samples: _Samples, boundary: Boundary) -> Floats:
    squared_distance = np.full(len(samples.x), np.inf)
    for (x1, y1), (x2, y2) in boundary.edges:
        dx, dy, x, y = x2 - x1, y2 - y1, samples.x - x1, samples.y - y1
        fraction = np.clip((x * dx + y * dy) / (dx * dx + dy * dy or 1), 0, 1)
        x, y = x - fraction * dx, y - fraction * dy
        np.minimum(squared_distance, x * x + y * y, out=squared_distance)
    return np.sqrt(squared_distance)
