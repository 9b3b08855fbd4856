"""Choosing the refiner's patches from the scout's probability map."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from faintspot.core.frame import Mask, Pixels, ScoreMap

CELL = 4
"""The size in pixels of one cell of the scout's map."""
PATCH_CELLS = 8
PATCH = CELL * PATCH_CELLS
PATCH_BORDER = 2
"""The pixels at a patch's edge that have too little context to be used."""
BLOCK = 32
"""The scout takes frames whose sizes are multiples of this."""

_MIN_SEED_PROBABILITY = 0.25
_THRESHOLD_LOGIT = 1.5
_INNER_CELLS = PATCH_CELLS - 2
_CENTROID_RADIUS, _MAX_CENTROID_SHIFT = 3, 2


def select_patches(probability: ScoreMap) -> NDArray[np.int64]:
    """Return the top-left cell (row, column) of each patch. Patches may extend past the frame.

    Every cell of at least `_MIN_SEED_PROBABILITY` is covered: there is no cap. Where patches
    centred on the peaks would outnumber a regular grid's, the grid is used, which bounds the time.
    """
    (seeds,) = (probability.ravel() >= _MIN_SEED_PROBABILITY).nonzero()
    seeds = seeds[(-probability.take(seeds)).argsort(kind="stable")]
    cells = np.array(np.divmod(seeds, probability.shape[1])).T
    if not len(cells):
        return cells
    grid_count = math.prod(-(-length // _INNER_CELLS) for length in probability.shape)
    # A margin of one patch keeps every slice below in range.
    margin = PATCH_CELLS
    padded = cv2.copyMakeBorder(probability, margin, margin, margin, margin, cv2.BORDER_CONSTANT)
    is_covered = np.zeros(padded.shape, bool)
    corners: list[tuple[int, int]] = []
    for row, column in (cells + margin).tolist():
        if is_covered[row, column]:
            continue
        if len(corners) == grid_count:
            return np.unique(cells // _INNER_CELLS, axis=0) * _INNER_CELLS - 1
        top, left = _centre_patch(padded, row, column)
        is_covered[top + 1 : top + PATCH_CELLS - 1, left + 1 : left + PATCH_CELLS - 1] = True
        corners.append((top, left))
    return np.array(corners) - margin


def select_uncertain_patches(
    corners: NDArray[np.int64], logits: ScoreMap, count: int
) -> NDArray[np.int64]:
    """Return the `count` patches whose highest logit is nearest to a typical threshold's."""
    peaks = cv2.dilate(logits, np.ones((_INNER_CELLS, _INNER_CELLS), np.uint8))
    rows, columns = (corners + PATCH_CELLS // 2).clip(0, np.subtract(logits.shape, 1)).T
    return corners[abs(peaks[rows, columns] - _THRESHOLD_LOGIT).argsort(kind="stable")[:count]]


def make_seed_mask(probability: ScoreMap) -> Mask:
    """Return the pixels of the cells that `select_patches` covers, and of their neighbours."""
    is_seed = (probability >= _MIN_SEED_PROBABILITY).view(np.uint8)
    is_near = cv2.dilate(is_seed, np.ones((3, 3), np.uint8)).view(bool)
    return is_near.repeat(CELL, 0).repeat(CELL, 1)


def _centre_patch(probability: Pixels, row: int, column: int) -> tuple[int, int]:
    """Return the corner that centres the blob around a cell, so one patch holds a whole target."""
    radius, limit = _CENTROID_RADIUS, _MAX_CENTROID_SHIFT
    window = probability[row - radius : row + radius + 1, column - radius : column + radius + 1]
    moments = cv2.moments(window)
    dy, dx = (min(max(moments[m] / moments["m00"] - radius, -limit), limit) for m in ("m01", "m10"))
    half = (PATCH_CELLS - 1) / 2
    return round(row + dy - half), round(column + dx - half)
