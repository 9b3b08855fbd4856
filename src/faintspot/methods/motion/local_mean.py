"""The local mean of absolute values: over 3 x 3 cells, interpolated bilinearly to every pixel."""

from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from faintspot.core.frame import ScoreMap
from faintspot.ops.jit import compile_cached

CELL_SIZE = 16
SIZE_MULTIPLE = 32
"""The network's frames are padded by reflection to a multiple of this, and so are the cells."""


def average_cells(values: ScoreMap, border: int = 0) -> ScoreMap:
    """Return the mean absolute value of each cell.

    Within `border` pixels of an edge, the mirror image of the values further in is used.
    """
    rows, columns = (_get_source_indices(length, border) for length in values.shape)
    return np.asarray(_average_cells(values, rows, columns))


def smooth_cells(cells: ScoreMap) -> ScoreMap:
    """Return the mean over those of the 3 x 3 surrounding cells that exist."""
    total, count = (
        cv2.blur(terms, (3, 3), borderType=cv2.BORDER_CONSTANT)
        for terms in (cells, np.ones_like(cells))
    )
    return np.asarray(total / count, np.float32)


def interpolate_columns(cells: ScoreMap) -> ScoreMap:
    """Return the rows of `cells` at pixel resolution, for `interpolate_row`."""
    size = cells.shape[1] * CELL_SIZE, len(cells)
    return np.asarray(cv2.resize(cells, size, interpolation=cv2.INTER_LINEAR), np.float32)


@compile_cached(fastmath=True)
def interpolate_row(strips: Any, y: int, output: Any) -> None:
    """Write pixel row `y` of the map whose `interpolate_columns` is `strips`."""
    position = min(max((y + 0.5) / CELL_SIZE - 0.5, 0.0), len(strips) - 1)
    upper, lower = int(position), min(int(position) + 1, len(strips) - 1)
    fraction = np.float32(position - upper)
    for x in range(len(output)):
        output[x] = strips[upper, x] + fraction * (strips[lower, x] - strips[upper, x])


@cache
def _get_source_indices(length: int, border: int) -> NDArray[np.uintp]:
    inner = np.arange(border, length - border, dtype=np.uintp)
    return np.pad(np.pad(inner, border, "reflect"), (0, -length % SIZE_MULTIPLE), "reflect")


@compile_cached(fastmath=True)
def _average_cells(values: Any, rows: Any, columns: Any) -> Any:
    cells = np.empty((len(rows) // CELL_SIZE, len(columns) // CELL_SIZE), np.float32)
    sums = np.empty(values.shape[1], np.float32)
    for cell_y in range(cells.shape[0]):
        for x in range(len(sums)):
            sums[x] = 0
        for v in range(CELL_SIZE):
            y = rows[cell_y * CELL_SIZE + v]
            for x in range(len(sums)):
                sums[x] += abs(values[y, x])
        for cell_x in range(cells.shape[1]):
            total = np.float32(0)
            for u in range(CELL_SIZE):
                total += sums[columns[cell_x * CELL_SIZE + u]]
            cells[cell_y, cell_x] = total / CELL_SIZE**2
    return cells
