"""The local-contrast window: a square cell on each pixel, with eight neighbouring cells."""

from collections.abc import Iterable

import cv2
import numpy as np

from faintspot.core.frame import Image
from faintspot.methods.classical.shared import MAX_GREY_LEVEL

# Clockwise, so that cells four apart are opposite.
_NEIGHBOUR_OFFSETS = ((-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1))


def convert_to_grey_levels(image: Image) -> Image:
    """Return grey levels from 1 to 256, which are safe to divide by."""
    return image * MAX_GREY_LEVEL + 1


def pad_edges(image: Image, margin: int) -> Image:
    """Return `image` with its edge pixels repeated, so that any window fits any frame."""
    return np.asarray(
        cv2.copyMakeBorder(image, margin, margin, margin, margin, cv2.BORDER_REPLICATE)
    )


def compute_cell_means(image: Image, size: int) -> Image:
    return np.asarray(cv2.blur(image, (size, size), borderType=cv2.BORDER_REPLICATE))


def crop_margin(cells: Image, margin: int, down: int = 0, right: int = 0) -> Image:
    """Return the part of a padded map that covers the frame, shifted by (`down`, `right`)."""
    rows, columns = cells.shape
    return cells[margin + down : rows - margin + down, margin + right : columns - margin + right]


def get_neighbour_cells(cells: Image, margin: int, size: int) -> list[Image]:
    """Return a padded map's values on each pixel's eight neighbouring cells."""
    return [
        crop_margin(cells, margin, down * size, right * size) for down, right in _NEIGHBOUR_OFFSETS
    ]


def compute_maximum(maps: Iterable[Image]) -> Image:
    """Return the element-wise maximum of `maps`."""
    maps = iter(maps)
    result = next(maps).copy()
    for score_map in maps:
        cv2.max(result, score_map, result)
    return result


def compute_core_mean(grey: Image) -> Image:
    """Return the 3 x 3 Gaussian mean, which is matched to a target's peak."""
    return np.asarray(cv2.GaussianBlur(grey, (3, 3), 0, borderType=cv2.BORDER_REPLICATE))


def compute_cell_contrast(core_mean: Image, neighbours: list[Image]) -> Image:
    """Return the ratio-difference contrast against the brightest neighbour, clipped at 0."""
    ratio = core_mean / compute_maximum(neighbours)
    ratio -= 1
    ratio *= core_mean
    return np.maximum(ratio, 0, out=ratio)
