"""Detections as sparse pixel lists, so that the cost of scoring is independent of frame size."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from faintspot.core.detections import Detections
from faintspot.ops.assignment import Indices


@dataclass(frozen=True)
class Regions:
    """What a rule matches: the rows of a table, or the connected components of its mask."""

    x: NDArray[np.float64]
    y: NDArray[np.float64]
    area: Indices
    boxes: NDArray[np.float64]
    """Left, top, right and bottom edges, in the coordinates of x and y."""
    row: Indices
    """The highest-scoring table row of each region."""

    def __len__(self) -> int:
        return len(self.x)

    @property
    def centroids(self) -> NDArray[np.float64]:
        return np.stack([self.x, self.y], axis=1)

    def select(self, indices: Indices) -> Self:
        """Return the regions at `indices`."""
        return type(self)(*(column[indices] for column in vars(self).values()))


class PixelList(NamedTuple):
    """The pixels of a set of regions."""

    flat_index: Indices
    """Each pixel's index in the flattened frame."""
    region_index: Indices


def list_pixels(table: Detections, fill_boxes: bool = False) -> PixelList:
    """Return the pixels of each row's mask, or of its bounding box if `fill_boxes`."""
    if not len(table):
        return PixelList(np.empty(0, np.intp), np.empty(0, np.intp))
    height, width = np.array([mask.shape for mask in table.masks]).T
    ends = np.cumsum(height * width)
    is_set = np.concatenate(table.masks, axis=None)
    offsets = np.arange(len(is_set)) if fill_boxes else is_set.nonzero()[0]
    row = ends.searchsorted(offsets, side="right")
    y, x = np.divmod(offsets - (ends - height * width)[row], width[row])
    return PixelList((table.top[row] + y) * table.shape[1] + table.left[row] + x, row)


def sort_unique(indices: Indices) -> Indices:
    """Return the sorted unique values. Several times faster than `np.unique`, which hashes."""
    indices = np.sort(indices)
    return np.concatenate([indices[:1], indices[1:][indices[1:] != indices[:-1]]])


def convert_rows(table: Detections) -> Regions:
    """Return one region for each row, at the position that the method reported."""
    edges = [table.left, table.top, table.left + table.width, table.top + table.height]
    boxes = np.stack(edges, axis=1) - 0.5
    return Regions(table.x, table.y, table.area, boxes, np.arange(len(table)))


def merge_rows(table: Detections, pixels: PixelList) -> tuple[Regions, PixelList]:
    """Return the 8-connected components of the table's mask in raster order, with their pixels.

    These are the components of a saved mask. Rows of different classes are not merged, as in a
    semantic map. `pixels` is `list_pixels(table)`.
    """
    flat_index, row = pixels
    if not len(flat_index):
        return convert_rows(table[:0]), pixels
    y, x = np.divmod(flat_index, table.shape[1])
    component = _label_components(offset_by_class(y, table.label, row, table.shape[0]), x)
    order = np.lexsort((-table.score[row], flat_index, component))
    component, flat_index, row = component[order], flat_index[order], row[order]
    # A pixel that is in several masks counts once.
    is_first = np.ones(len(flat_index), bool)
    is_first[1:] = (flat_index[1:] != flat_index[:-1]) | (component[1:] != component[:-1])
    component, flat_index, row = component[is_first], flat_index[is_first], row[is_first]
    area = np.bincount(component)[1:]
    starts = np.cumsum(area) - area
    positions = np.stack(np.divmod(flat_index, table.shape[1])[::-1], axis=1)
    low, high = np.minimum.reduceat(positions, starts), np.maximum.reduceat(positions, starts)
    centroid_x, centroid_y = np.add.reduceat(positions, starts).T / area
    best_row = row[np.lexsort((-table.score[row], component))[starts]]
    boxes = np.concatenate([low - 0.5, high + 0.5], axis=1)
    raster_order = np.argsort(flat_index[starts], kind="stable")
    regions = Regions(centroid_x, centroid_y, area, boxes, best_row).select(raster_order)
    return regions, PixelList(flat_index, raster_order.argsort()[component - 1])


def offset_by_class(y: Indices, labels: NDArray[np.str_], row: Indices, height: int) -> Indices:
    """Shift the pixels of each class to a band of `height` + 1 rows, to disconnect the classes."""
    if (labels == labels[:1]).all():
        return y
    return y + np.unique(labels, return_inverse=True)[1][row] * (height + 1)


def _label_components(y: Indices, x: Indices) -> NDArray[np.int32]:
    """Return each pixel's component number, from 1."""
    y, x = _compress_gaps(y), _compress_gaps(x)
    canvas = np.zeros((y.max() + 1, x.max() + 1), np.uint8)
    canvas[y, x] = 1
    return np.asarray(cv2.connectedComponents(canvas)[1], np.int32)[y, x]


def _compress_gaps(coordinates: Indices) -> Indices:
    """Return coordinates in which each run of unused values has length 1."""
    is_kept = np.zeros(coordinates.max() + 2, bool)
    is_kept[coordinates] = is_kept[coordinates + 1] = True
    return is_kept.cumsum()[coordinates] - 1
