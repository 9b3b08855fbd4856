"""Multiscale patch-based contrast measure.

Wei, You and Li, "Multiscale patch-based contrast measure for small infrared target detection",
Pattern Recognition, 2016.
"""

from functools import reduce

import numpy as np

from faintspot.core.frame import Image, ScoreMap
from faintspot.methods.classical.shared.cells import (
    compute_cell_means,
    compute_maximum,
    crop_margin,
    get_neighbour_cells,
    pad_edges,
)
from faintspot.methods.parameters import WindowSize


def compute_mpcm(image: Image, sizes: tuple[WindowSize, ...] = (3, 5, 7)) -> ScoreMap:
    """Return the minimum product of a cell's differences from opposite cells, at the best size.

    The product is positive for bright and for dark targets, so both score high.
    """
    return np.maximum(compute_maximum(_compute_contrast(image, size) for size in sizes), 0)


def _compute_contrast(image: Image, size: int) -> ScoreMap:
    means = compute_cell_means(pad_edges(image, size), size)
    centre, neighbours = crop_margin(means, size), get_neighbour_cells(means, size, size)
    return reduce(
        np.minimum, ((centre - neighbours[k]) * (centre - neighbours[k + 4]) for k in range(4))
    )
