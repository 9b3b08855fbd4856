"""Local contrast measure.

Chen, Li, Wei et al., "A local contrast method for small infrared target detection", IEEE TGRS
52(1), 2014: equation 3 and algorithm 2.
"""

import cv2
import numpy as np

from faintspot.core.frame import Image, ScoreMap
from faintspot.methods.classical.shared.cells import (
    compute_cell_means,
    compute_maximum,
    convert_to_grey_levels,
    get_neighbour_cells,
    pad_edges,
)
from faintspot.methods.parameters import WindowSize


def compute_lcm(image: Image, sizes: tuple[WindowSize, ...] = (3, 5, 7, 9)) -> ScoreMap:
    """Return a cell's squared peak over its brightest neighbour's mean, maximised over `sizes`."""
    grey = convert_to_grey_levels(image)
    return compute_maximum(_compute_contrast(grey, size) for size in sizes)


def _compute_contrast(grey: Image, size: int) -> ScoreMap:
    peak = cv2.dilate(grey, np.ones((size, size), np.uint8))
    return (
        peak
        * peak
        / compute_maximum(
            get_neighbour_cells(compute_cell_means(pad_edges(grey, size), size), size, size)
        )
    )
