"""Running the scout and the refiner on one image, and blending the refiner's patches."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from faintspot.core.frame import Mask, Pixels, ScoreMap
from faintspot.methods.cascade.patches import (
    CELL,
    PATCH,
    PATCH_BORDER,
    PATCH_CELLS,
    make_seed_mask,
    select_patches,
    select_uncertain_patches,
)
from faintspot.ops.activations import apply_sigmoid
from faintspot.ops.runtime import Graph

_REFINER_BATCH_SIZE = 8  # A larger batch would not fit in the CPU cache.
_MIN_REFINED_PATCHES, _PIXELS_PER_REFINED_PATCH = 32, 10_000
_REFINER_WEIGHT = 0.7
"""The two networks' errors differ, so a blend of their logits ranks better than either."""


def _make_blending_window(size: int, border: int) -> ScoreMap:
    """Return weights that peak at the centre of a square and are zero on its border."""
    distance = np.minimum(np.arange(size), np.arange(size)[::-1]) + 1 - border
    profile = distance.clip(0).astype(np.float32) ** 2
    return np.outer(profile, profile)


_PIXEL_WEIGHTS = _make_blending_window(PATCH, PATCH_BORDER)
_CELL_WEIGHTS = _make_blending_window(PATCH_CELLS, 0)


class NetworkOutput(NamedTuple):
    mask: Mask
    logits: ScoreMap
    """One for each cell."""
    is_refined: bool
    """False if there were too many candidates to refine them all."""


@dataclass(frozen=True)
class Networks:
    """The graphs of a model."""

    scout: Graph
    refiner: Graph
    decoder: Graph | None = None
    """Draws masks from the scout's features alone. Without it, every candidate is refined."""

    def infer(
        self, image: Pixels, shape: tuple[int, ...], seeds: ScoreMap | None = None
    ) -> NetworkOutput | None:
        """Refine the scout's peaks, or else the cells set in `seeds`. None if there are none.

        The sizes of `image` are multiples of `BLOCK`, and past `shape` it is padding.
        """
        image = image[None, None]
        logits, context = self.scout(image)
        logits = logits[0, 0, : -(-shape[0] // CELL), : -(-shape[1] // CELL)]
        seeds = apply_sigmoid(logits) if seeds is None else seeds
        if not len(corners := select_patches(seeds)):
            return None
        max_count = max(image.size // _PIXELS_PER_REFINED_PATCH, _MIN_REFINED_PATCHES)
        if self.decoder is None or len(corners) <= max_count:
            votes, blended = self._refine(image, context, corners, logits, shape)
            return NetworkOutput(votes > 0, blended, is_refined=True)
        corners = select_uncertain_patches(corners, logits, max_count)
        votes, blended = self._refine(image, context, corners, logits, shape)
        is_decoded = (self.decoder(context)[0][0, 0, : shape[0], : shape[1]] > 0) & (votes == 0)
        is_decoded &= make_seed_mask(seeds)[: shape[0], : shape[1]]
        return NetworkOutput((votes > 0) | is_decoded, blended, is_refined=False)

    def _refine(
        self,
        image: Pixels,
        context: ScoreMap,
        corners: NDArray[np.int64],
        logits: ScoreMap,
        shape: tuple[int, ...],
    ) -> tuple[ScoreMap, ScoreMap]:
        """Return each pixel's vote for a mask (0 outside the patches), and the blended logits."""
        indices = np.zeros((len(corners), 3), np.int64)
        indices[:, 1:] = corners
        outputs = [
            self.refiner(image, context, indices[start : start + _REFINER_BATCH_SIZE])
            for start in range(0, len(indices), _REFINER_BATCH_SIZE)
        ]
        masks, cells = (np.concatenate(parts)[:, 0] for parts in zip(*outputs, strict=True))
        votes = _sum_patches(np.tanh(masks / 2) * _PIXEL_WEIGHTS, corners * CELL, shape)
        weights = _sum_patches(np.broadcast_to(_CELL_WEIGHTS, cells.shape), corners, logits.shape)
        refined = _sum_patches(cells * _CELL_WEIGHTS, corners, logits.shape)
        change = (refined - weights * logits) / np.maximum(weights, 1)
        return votes, np.asarray(logits + _REFINER_WEIGHT * change, np.float32)


def _sum_patches(patches: ScoreMap, corners: NDArray[np.int64], shape: tuple[int, ...]) -> ScoreMap:
    """Return the sum of square patches positioned at `corners`, cropped to `shape`."""
    size = patches.shape[-1]
    canvas = np.zeros((shape[0] + 2 * size, shape[1] + 2 * size), np.float32)
    for patch, (top, left) in zip(patches, (corners + size).tolist(), strict=True):
        canvas[top : top + size, left : left + size] += patch
    return canvas[size:-size, size:-size]
