"""Fixed-radius neighbour search and greedy one-to-one assignment."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Indices = NDArray[np.intp]

_MAX_DENSE_PAIRS = 4096
"""Up to this many pairs, testing all of them is faster than building an index."""


def find_neighbours(
    queries: NDArray[np.floating], points: NDArray[np.floating], radius: ArrayLike
) -> tuple[Indices, Indices]:
    """Return the (query, point) index pairs that are at most `radius` apart on both axes.

    `queries` and `points` have one (x, y) per row; `radius` is a scalar or one value per query.
    Pairs are sorted by query. For a bounded density, the cost is linear in the row counts.
    """
    radii = np.broadcast_to(np.asarray(radius, float), len(queries))
    if len(queries) * len(points) <= _MAX_DENSE_PAIRS:
        offsets = np.abs(queries[:, None] - points)
        query, point = np.nonzero(np.maximum(offsets[..., 0], offsets[..., 1]) <= radii[:, None])
        return query, point
    query, point = _search_bands(queries, points, radii)
    offsets = np.abs(queries[query] - points[point])
    is_near = np.maximum(offsets[:, 0], offsets[:, 1]) <= radii[query]
    return query[is_near], point[is_near]


def _search_bands(
    queries: NDArray[np.floating], points: NDArray[np.floating], radii: NDArray[np.float64]
) -> tuple[Indices, Indices]:
    """Return a superset of the neighbour pairs, from points sorted by horizontal band, then x."""
    origin = points.min(axis=0).astype(float)
    extent = points.max(axis=0) - origin
    band_height = max(2 * float(np.sort(radii)[len(radii) // 2]), extent[1] / len(points), 1.0)
    band_stride = extent[0] + 4
    keys = (points[:, 1] - origin[1]) // band_height * band_stride + (points[:, 0] - origin[0])
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    # The margin absorbs rounding errors in `keys`.
    margins = radii[:, None] + 0.01
    low, high = ((queries - origin + sign * margins).clip(-1, extent + 1) for sign in (-1, 1))
    first_band, last_band = ((edge[:, 1] // band_height).astype(np.intp) for edge in (low, high))
    query, band = _expand_ranges(first_band, last_band + 1)
    starts = keys.searchsorted(band * band_stride + low[query, 0])
    stops = keys.searchsorted(band * band_stride + high[query, 0], side="right")
    range_index, position = _expand_ranges(starts, stops)
    return query[range_index], order[position]


def _expand_ranges(starts: Indices, stops: Indices) -> tuple[Indices, Indices]:
    """Return the range index and the value of every integer in the half-open ranges."""
    counts = stops - starts
    range_index = np.repeat(np.arange(len(counts)), counts)
    return range_index, np.arange(len(range_index)) + (stops - counts.cumsum())[range_index]


def assign_greedily(rows: Indices, columns: Indices) -> dict[int, int]:
    """Return {row: column}, accepting each pair in order if both of its members are unassigned."""
    assignment: dict[int, int] = {}
    assigned_columns = set()
    for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
        if row not in assignment and column not in assigned_columns:
            assignment[row] = column
            assigned_columns.add(column)
    return assignment
