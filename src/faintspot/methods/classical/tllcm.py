"""Tri-layer local contrast measure.

Han, Moradi, Faramarzi et al., "A local contrast method for infrared small-target detection
utilizing a tri-layer window", IEEE GRSL 17(10), 2020: equations 1 to 4.
"""

from faintspot.core.frame import Image, ScoreMap
from faintspot.methods.classical.shared.cells import (
    compute_cell_contrast,
    compute_core_mean,
    compute_maximum,
    convert_to_grey_levels,
    get_neighbour_cells,
    pad_edges,
)
from faintspot.methods.classical.shared.ranks import BrightestCount, compute_brightest_means
from faintspot.methods.parameters import WindowSize


def compute_tllcm(
    image: Image, sizes: tuple[WindowSize, ...] = (5, 7, 9), brightest: BrightestCount = 9
) -> ScoreMap:
    """Return a smoothed core's contrast to its neighbours' `brightest` pixels, at the best size."""
    grey, margin = convert_to_grey_levels(image), max(sizes)
    peaks = compute_brightest_means(pad_edges(grey, margin), sizes, brightest)
    core_mean = compute_core_mean(grey)
    return compute_maximum(
        compute_cell_contrast(core_mean, get_neighbour_cells(cells, margin, size))
        for size, cells in peaks.items()
    )
