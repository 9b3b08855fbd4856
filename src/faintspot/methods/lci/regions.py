"""The connected components of a map at every level at once, from one pass of union-find."""

from dataclasses import dataclass, replace
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from faintspot.core.frame import ScoreMap
from faintspot.ops.jit import compile_cached

GROWTH_LEVELS = 2
_REGION = np.dtype(
    [(name, np.int32) for name in ("start", "area", "level", "grown_area", "peak")]
    + [(name, np.int32) for name in ("left", "top", "width", "height")]
    + [(name, np.float32) for name in ("x", "y", "xx", "xy", "yy", "mean", "std", "inward")]
)


@dataclass(frozen=True, eq=False)
class NestedRegions:
    """Nested 8-connected regions, as the rows of `table`. Index it to select rows.

    A region's pixels are `pixels[start : start + area]`, as flat indices. `grown_area` is its area
    `GROWTH_LEVELS` levels lower. `xx`, `xy` and `yy` are its central second moments. `peak` (a flat
    index), `mean` and `std` are of the thresholded map. `inward` is the weighted mean cosine
    between the image's gradient and the direction to the centroid.
    """

    pixels: NDArray[np.int32]
    table: NDArray[Any]

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: Any) -> Self:
        # For rows with named fields, `take` is many times faster than indexing.
        return type(self)(self.pixels, self.table.take(np.arange(len(self))[rows]))

    def get_centroid_offsets(self, width: int) -> NDArray[np.int64]:
        """Return the flat index of the pixel nearest each centroid, in a frame of `width`."""
        return (self.table["y"] + 0.5).astype(int) * width + (self.table["x"] + 0.5).astype(int)

    def sample_at_centroids(self, values: NDArray[Any]) -> NDArray[np.float32]:
        return values.take(self.get_centroid_offsets(values.shape[1]))


def find_nested_regions(levels: NDArray[np.uint8], min_area: int, max_area: int) -> NestedRegions:
    """Return each distinct component of `levels >= k`, for k from 1, within the area limits."""
    padded = cv2.copyMakeBorder(levels, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=0)
    flat: NDArray[Any] = padded.ravel()
    offsets = np.flatnonzero(flat > 0).astype(np.int32)
    offsets = offsets[np.argsort(~flat[offsets], kind="stable")]
    parent = np.zeros(flat.size, np.int32)
    size, successor, last = np.empty((3, flat.size), np.int32)
    components = np.empty((len(offsets), 4), np.int32)
    count = _merge_components(
        flat,
        padded.shape[1],
        offsets,
        min_area,
        max_area,
        parent,
        size,
        successor,
        last,
        components,
    )
    pixels = np.empty_like(offsets)
    position = last
    _flatten_lists(offsets, padded.shape[1], parent, successor, pixels, position)
    table = np.zeros(count, _REGION)
    first, table["area"], table["level"], table["grown_area"] = components[:count].T
    table["start"] = position[first]
    return NestedRegions(pixels, table)


def measure_regions(
    regions: NestedRegions, values: ScoreMap, gradients: tuple[ScoreMap, ScoreMap]
) -> NestedRegions:
    """Return `regions` with their position, moments and statistics of `values`."""
    table = regions.table.copy()
    rows, columns = np.divmod(regions.pixels, np.int32(values.shape[1]))
    samples = (plane.take(regions.pixels) for plane in (values, *gradients))
    _compute_moments(table, regions.pixels, columns, rows, *samples)
    return replace(regions, table=table)


@compile_cached(inline="always")
def _find_root(parent: Any, offset: Any) -> Any:
    while parent[offset] != offset:
        parent[offset] = parent[parent[offset]]
        offset = parent[offset]
    return offset


@compile_cached()
def _merge_components(
    levels: Any,
    width: int,
    offsets: Any,
    min_area: int,
    max_area: int,
    parent: Any,
    size: Any,
    successor: Any,
    last: Any,
    components: Any,
) -> int:
    """Add pixels from the highest level down, and list each component that a level changed.

    A component's pixels form a linked list that starts at its root. Lists are only concatenated,
    so every earlier component remains one contiguous span of the final list.
    """
    neighbour_steps = (-1, -width - 1, -width, -width + 1, 1, width - 1, width, width + 1)
    count = pending = end = 0
    for level in range(255, -GROWTH_LEVELS, -1):
        begin = end
        while end < len(offsets) and levels[offsets[end]] == level:
            root = offset = offsets[end]
            parent[offset], last[offset], size[offset], successor[offset] = offset, offset, 1, 0
            for step in neighbour_steps:
                other = parent[offset + step]
                if other == 0 or other == root:
                    continue
                other = _find_root(parent, other)
                if other != root:
                    if abs(size[other]) >= abs(size[root]):
                        root, other = other, root
                    parent[other], successor[last[root]], last[root] = root, other, last[other]
                    size[root] = abs(size[root]) + abs(size[other])
            end += 1
        for k in range(begin, end):
            root = _find_root(parent, offsets[k])
            if min_area <= size[root] <= max_area:
                components[count, 0], components[count, 1], components[count, 2] = (
                    root,
                    size[root],
                    level,
                )
                # A negative size marks a component that is listed and has not changed since.
                size[root] = -size[root]
                count += 1
        while pending < count and components[pending, 2] >= level + GROWTH_LEVELS:
            components[pending, 3] = abs(size[_find_root(parent, components[pending, 0])])
            pending += 1
    return count


@compile_cached()
def _flatten_lists(
    offsets: Any, width: int, parent: Any, successor: Any, pixels: Any, position: Any
) -> None:
    """Write the linked lists out consecutively, as flat indices of the unpadded frame."""
    count = 0
    for offset in offsets:
        if parent[offset] == offset:
            while offset:
                pixels[count] = offset - width + 1 - 2 * (offset // width)
                position[offset] = count
                offset = successor[offset]
                count += 1


@compile_cached(fastmath=True, error_model="numpy")
def _compute_moments(
    table: Any, pixels: Any, columns: Any, rows: Any, values: Any, gradient_x: Any, gradient_y: Any
) -> None:
    for region in table:
        span = range(np.uint32(region.start), np.uint32(region.start + region.area))
        left = right = columns[region.start]
        top = bottom = rows[region.start]
        sum_x = sum_y = 0
        total, maximum = np.float32(0), np.float32(-1)
        for k in span:
            left, right = min(left, columns[k]), max(right, columns[k])
            top, bottom = min(top, rows[k]), max(bottom, rows[k])
            sum_x, sum_y, total = sum_x + columns[k], sum_y + rows[k], total + values[k]
            # The tolerance keeps rounding error from breaking ties between equal counts.
            if values[k] > maximum * np.float32(1.001):
                maximum, region.peak = values[k], pixels[k]
        region.left, region.width = left, right - left + 1
        region.top, region.height = top, bottom - top + 1
        region.x, region.y = sum_x / region.area, sum_y / region.area
        region.mean = total / region.area
        x, y, mean = region.x, region.y, region.mean
        xx = xy = yy = squares = inward = magnitude_sum = np.float32(0)
        for k in span:
            dx, dy = x - np.float32(columns[k]), y - np.float32(rows[k])
            xx, xy, yy = xx + dx * dx, xy + dx * dy, yy + dy * dy
            squares += (values[k] - mean) * (values[k] - mean)
            inward += gradient_x[k] * dx + gradient_y[k] * dy
            squared_gradient = gradient_x[k] * gradient_x[k] + gradient_y[k] * gradient_y[k]
            magnitude_sum += np.sqrt(squared_gradient * (dx * dx + dy * dy))
        region.xx, region.xy, region.yy = xx / region.area, xy / region.area, yy / region.area
        region.std = np.sqrt(squares / region.area)
        region.inward = inward / (magnitude_sum + 1e-6)
