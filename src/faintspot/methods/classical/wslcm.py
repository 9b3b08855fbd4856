"""Weighted strengthened local contrast measure.

Han, Moradi, Faramarzi et al., "Infrared small target detection based on the weighted
strengthened local contrast measure", IEEE GRSL 18(9), 2021.
"""

import cv2
import numpy as np

from faintspot.core.frame import Image, ScoreMap
from faintspot.methods.classical.shared.cells import (
    compute_cell_contrast,
    compute_cell_means,
    compute_core_mean,
    compute_maximum,
    convert_to_grey_levels,
    crop_margin,
    get_neighbour_cells,
    pad_edges,
)
from faintspot.methods.classical.shared.ranks import BrightestCount, compute_brightest_means
from faintspot.methods.parameters import Positive, WindowSize


def compute_wslcm(
    image: Image,
    sizes: tuple[WindowSize, ...] = (5, 7, 9, 11),
    brightest: BrightestCount = 9,
    floor: Positive = 5.0,
) -> ScoreMap:
    """Return the contrast of `tllcm`, weighted by how much more peaked a cell is than others.

    `floor` is the minimum standard deviation of the neighbouring cells, in grey levels.
    """
    grey, margin = convert_to_grey_levels(image), max(sizes)
    padded_grey, core_mean = pad_edges(grey, margin), compute_core_mean(grey)
    return compute_maximum(
        _compute_weight(cells - compute_cell_means(padded_grey, size), margin, size, floor)
        * compute_cell_contrast(core_mean, get_neighbour_cells(cells, margin, size))
        for size, cells in compute_brightest_means(padded_grey, sizes, brightest).items()
    )


def _compute_weight(peakedness: Image, margin: int, size: int, floor: float) -> ScoreMap:
    centre, neighbours = (
        crop_margin(peakedness, margin),
        get_neighbour_cells(peakedness, margin, size),
    )
    total, squares = np.zeros((2, *centre.shape), np.float32)
    for cell in neighbours:
        cv2.accumulate(cell, total)
        cv2.accumulateSquare(cell, squares)
    variance = cv2.addWeighted(squares, 1 / 7, np.square(total, out=total), -1 / 56, 0, squares)
    weight = np.maximum(centre - compute_maximum(neighbours), 0, out=total)
    weight *= centre
    weight /= np.sqrt(np.maximum(variance, floor**2, out=variance), out=variance)
    return weight
