"""The connected components of a score map at every threshold (its max-tree), by union-find."""

import numpy as np
from numpy.typing import NDArray

from faintspot.ops.assignment import Indices
from faintspot.ops.jit import compile_cached

AREA, SCORED_AREA, SUM_X, SUM_Y, LEFT, TOP, FIRST_PIXEL, RIGHT, BOTTOM = range(9)
"""The columns of the node statistics: four sums, three minima and two maxima."""
_COLUMN_COUNT = BOTTOM + 1


@compile_cached()
def build_component_tree(
    x: Indices, y: Indices, is_scored: NDArray[np.bool_], width: int
) -> tuple[Indices, NDArray[np.int64]]:
    """Insert the pixels (`x`, `y`) in order. Node k is the component that pixel k completes.

    Return each node's parent, which is the next node that contains it or else the pixel count,
    and each node's statistics. Connectivity is 8, and the pixels must be unique.
    """
    count = len(x)
    parent = np.full(count, count, np.intp)
    root = np.arange(count)
    statistics = np.empty((count, _COLUMN_COUNT), np.int64)
    # It has a border of one pixel, and holds node index + 1.
    node_at = np.zeros((y.max() + 3, width + 2), np.int32)
    for node in range(count):
        column, row = x[node], y[node]
        total = statistics[node]
        total[AREA], total[SCORED_AREA] = 1, is_scored[node]
        total[SUM_X] = total[LEFT] = total[RIGHT] = column
        total[SUM_Y] = total[TOP] = total[BOTTOM] = row
        total[FIRST_PIXEL] = row * width + column
        for neighbour in range(9):
            child = node_at[row + neighbour // 3, column + neighbour % 3] - 1
            if child < 0:
                continue
            while root[child] != child:
                root[child] = root[root[child]]
                child = root[child]
            if child == node:
                continue
            root[child] = parent[child] = node
            for index in range(LEFT):
                total[index] += statistics[child, index]
            for index in range(LEFT, RIGHT):
                total[index] = min(total[index], statistics[child, index])
            for index in range(RIGHT, _COLUMN_COUNT):
                total[index] = max(total[index], statistics[child, index])
        node_at[row + 1, column + 1] = node + 1
    return parent, statistics
