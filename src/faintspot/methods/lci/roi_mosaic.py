"""A mosaic of all candidates' windows, so that one OpenCV call applies morphology to all."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from faintspot.core.detections import Detections
from faintspot.methods.lci.regions import NestedRegions
from faintspot.ops.components import find_components
from faintspot.ops.jit import compile_cached

MARGIN = 8
SECTOR_COUNT = 8
_TAN_HALF_SECTOR = 0.41421
SQUARE_KERNEL = np.ones((3, 3), np.uint8)
MosaicLayer = NDArray[np.uint8]
"""An array of the mosaic's shape that holds 0 and 1."""


class RoiPixels(NamedTuple):
    """The pixels of the frame that lie within `MARGIN` of each filled region, one row each."""

    region_index: NDArray[np.int32]
    """The index of the region."""
    frame_offset: NDArray[np.int32]
    """The flat index in the frame."""
    mosaic_offset: NDArray[np.int32]
    """The flat index in the mosaic."""
    distance: NDArray[np.int32]
    """The chessboard distance from the filled region: 0 on its border, and -1 on its core."""
    sector: NDArray[np.int32]
    """The octant of its direction from the centroid."""

    def select(self, selected: NDArray[np.bool_]) -> RoiPixels:
        rows = np.flatnonzero(selected)
        return RoiPixels(*(column[rows] for column in self))

    def broadcast_max(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return, for each pixel, the maximum of `values` over its region."""
        maxima = np.full(self.region_index.max(initial=0) + 1, -np.inf, values.dtype)
        np.maximum.at(maxima, self.region_index, values)
        return maxima[self.region_index]


@dataclass(frozen=True, eq=False)
class RoiMosaic:
    """One or more regions' boxes, each with a margin, stacked from top to bottom."""

    regions: NestedRegions
    frame_shape: tuple[int, ...]

    @cached_property
    def heights(self) -> NDArray[np.int64]:
        return self.regions.table["height"].astype(np.int64) + 2 * MARGIN

    @cached_property
    def row_bounds(self) -> NDArray[np.int64]:
        """The first row of each window, followed by the mosaic's height."""
        return np.concatenate([[0], self.heights.cumsum()])

    @cached_property
    def offsets(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The x and y translation of each window, from mosaic to frame coordinates."""
        table = self.regions.table
        return table["left"].astype(np.int64) - MARGIN, table["top"] - MARGIN - self.row_bounds[:-1]

    @cached_property
    def region_layer(self) -> MosaicLayer:
        table = self.regions.table
        layer = np.zeros((self.row_bounds[-1], table["width"].max() + 2 * MARGIN), np.uint8)
        _draw_regions(table, self.regions.pixels, self.frame_shape[1], *self.offsets, layer)
        return layer

    @cached_property
    def filled_layer(self) -> MosaicLayer:
        """The regions after a 5 x 5 closing and hole filling, which turn a ring into a disc."""
        layer = cv2.morphologyEx(self.region_layer, cv2.MORPH_CLOSE, SQUARE_KERNEL, iterations=2)
        # Not floodFill, which counts rows in 16 bits.
        background = cv2.connectedComponents(1 - layer, connectivity=4)[1]
        return (background != background[0, 0]).view(np.uint8)

    @cached_property
    def pixels(self) -> RoiPixels:
        distance = cv2.distanceTransform(1 - self.filled_layer, cv2.DIST_C, 3)
        distance -= self.erode(self.filled_layer, SQUARE_KERNEL)
        columns = np.empty((len(RoiPixels._fields), distance.size), np.int32)
        height, width = self.frame_shape
        count = _list_pixels(self.regions.table, self.row_bounds, height, width, distance, columns)
        return RoiPixels(*columns[:, :count])

    def sum_windows(self, values: NDArray[Any]) -> NDArray[np.float32]:
        """Return the sum of a layer over each window."""
        rows = cv2.reduce(values, 1, cv2.REDUCE_SUM, dtype=cv2.CV_32F)
        return np.add.reduceat(rows.ravel(), self.row_bounds[:-1])

    def erode(self, layer: MosaicLayer, kernel: Any) -> MosaicLayer:
        """Erode `layer`, but keep unchanged any window that would become empty."""
        eroded_layer: NDArray[Any] = cv2.erode(layer, kernel)
        is_empty = np.repeat(self.sum_windows(eroded_layer) == 0, self.heights)
        eroded_layer[is_empty] = layer[is_empty]
        return eroded_layer

    def extract_detections(self, selected: RoiPixels) -> tuple[Detections, NDArray[np.intp]]:
        """Return the largest component of each window's `selected` pixels, and its window index."""
        layer = np.zeros(self.region_layer.shape, bool)
        layer.ravel()[selected.mosaic_offset] = True
        components = find_components(layer)
        window_indices = np.searchsorted(self.row_bounds, components.top, "right") - 1
        by_area = np.lexsort((-components.area, window_indices))
        rows, first_indices = np.unique(window_indices[by_area], return_index=True)
        right, down = (offsets[rows] for offsets in self.offsets)
        return components[by_area[first_indices]].translate(right, down, self.frame_shape), rows  # type: ignore[arg-type]


@compile_cached()
def _draw_regions(table: Any, pixels: Any, width: int, right: Any, down: Any, layer: Any) -> None:
    for k in range(len(table)):
        for offset in pixels[table[k].start : table[k].start + table[k].area]:
            layer[offset // width - down[k], offset % width - right[k]] = 1


@compile_cached()
def _list_pixels(
    table: Any, row_bounds: Any, height: int, width: int, distance: Any, out: Any
) -> int:
    count = 0
    for k in range(len(table)):
        left, top = table[k].left - MARGIN, table[k].top - MARGIN
        right = min(left + table[k].width + 2 * MARGIN, width)
        for y in range(max(top, 0), min(top + row_bounds[k + 1] - row_bounds[k], height)):
            row, dy = row_bounds[k] + y - top, y - table[k].y
            for x in range(max(left, 0), right):
                dx = x - table[k].x
                # Sectors are centred on the axes, so that an edge along one fills a single sector.
                u, v = dx + _TAN_HALF_SECTOR * dy, dy - _TAN_HALF_SECTOR * dx
                octant = 2 * ((u < 0) != (v < 0)) + ((abs(v) > abs(u)) != ((u < 0) != (v < 0)))
                out[0, count], out[1, count] = k, y * width + x
                out[2, count] = row * distance.shape[1] + x - left
                out[3, count], out[4, count] = distance[row, x - left], 4 * (v < 0) + octant
                count += out[3, count] <= MARGIN
    return count
