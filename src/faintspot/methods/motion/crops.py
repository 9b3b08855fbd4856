"""Rectangular crops that cover a set of cells, aligned to the network's grid."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from faintspot.core.frame import Mask
from faintspot.methods.motion.local_mean import CELL_SIZE, SIZE_MULTIPLE

CROP_OVERHEAD = 1500
"""The fixed cost of running the network, in pixels."""
_MERGE_WINDOW = 8
"""A box is merged with one of this many before it, which keeps the cost linear."""
_NEIGHBOURHOOD = np.ones((3, 3), np.uint8)

type _Box = tuple[slice, slice]


class Region(NamedTuple):
    """A crop, and masks of its cells. The crop extends at least one cell past them."""

    window: tuple[slice, slice]
    searched: Mask
    """The cells whose candidates are all kept."""
    scanned: Mask
    """The cells whose candidates are kept if they are confident."""
    owned: Mask
    """Those cells and their neighbours. No two regions of a still frame own the same cell."""

    @property
    def origin(self) -> complex:
        return complex(self.window[1].start, self.window[0].start)


def partition_cells(searched: Mask, scanned: Mask, context: Mask) -> list[Region]:
    """Return regions that own disjoint cells: one for each connected group with its margin."""
    labels, boxes = _label_cells(dilate_cells(searched | scanned) | context)
    regions = []
    for label, box in enumerate(boxes, 1):
        cells = _expand_box(box, 0, labels.shape)
        owned = labels[cells] == label
        regions.append(
            Region(_to_window(cells), searched[cells] & owned, scanned[cells] & owned, owned)
        )
    return regions


def cover_cells(searched: Mask, context: Mask) -> list[Region]:
    """Return regions that may overlap, where that is cheaper than one region for both.

    A group of cells that touches `context` gets a margin of two cells, and others of one.
    """
    labels, boxes = _label_cells(searched)
    groups: list[tuple[_Box, list[int]]] = []
    for label, box in enumerate(boxes, 1):
        cells, members = _expand_box(box, 1 + int(context[box].any()), labels.shape), [label]
        for index in reversed(range(len(groups))[-_MERGE_WINDOW:]):
            other = groups[index][0]
            rows, columns = (
                slice(min(a.start, b.start), max(a.stop, b.stop))
                for a, b in zip(cells, other, strict=True)
            )
            growth = labels[rows, columns].size - labels[cells].size - labels[other].size
            if growth * CELL_SIZE**2 <= CROP_OVERHEAD:
                cells, members = (rows, columns), members + groups.pop(index)[1]
        groups.append((cells, members))
    masks = ((labels[cells][..., None] == members).any(axis=-1) for cells, members in groups)
    return [
        Region(_to_window(cells), mask, mask, mask)
        for (cells, _), mask in zip(groups, masks, strict=True)
    ]


def get_cost(regions: Sequence[Region], overhead: int) -> int:
    return sum(region.owned.size * CELL_SIZE**2 + overhead for region in regions)


def dilate_cells(cells: Mask, radius: int = 1) -> Mask:
    return np.asarray(cv2.dilate(cells.view(np.uint8), _NEIGHBOURHOOD, iterations=radius), bool)


def _label_cells(cells: Mask) -> tuple[NDArray[np.int32], list[_Box]]:
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(cells.view(np.uint8))
    boxes = [(slice(y, y + h), slice(x, x + w)) for x, y, w, h, _ in statistics[1:].tolist()]
    return np.asarray(labels, np.int32), boxes


def _expand_box(box: _Box, margin: int, shape: tuple[int, ...]) -> _Box:
    """Grow `box` by `margin` cells and then to the grid of the network's coarsest layer."""
    step, spans = SIZE_MULTIPLE // CELL_SIZE, []
    for span, limit in zip(box, shape, strict=True):
        start, stop = max(span.start - margin, 0), span.stop + margin
        spans.append(slice(start - start % step, min(stop + -stop % step, limit)))
    return spans[0], spans[1]


def _to_window(cells: _Box) -> _Box:
    rows, columns = (slice(CELL_SIZE * span.start, CELL_SIZE * span.stop) for span in cells)
    return rows, columns
