"""Infrared patch-image model.

Gao, Meng, Yang, Wang, Zhou and Hauptmann, "Infrared patch-image model for small target detection
in a single image", IEEE TIP 22(12), 2013.
"""

import math

import numpy as np

from faintspot.core.frame import Image, ScoreMap
from faintspot.methods.classical.shared.patches import BlockSize, PatchGrid, apply_by_blocks
from faintspot.methods.classical.shared.shrinkage import (
    Array,
    SingularValueShrinker,
    compute_singular_values,
    make_nuclear_rule,
)
from faintspot.methods.classical.shared.solver import SolverIterator, run_solver
from faintspot.methods.parameters import Count, Fraction, PatchSize, Positive
from faintspot.ops.jit import compile_cached

_MIN_REGULARIZATION_RATIO = 0.005
_CONTINUATION_FACTOR = 0.9
_STABLE_ITERATIONS = 10
_STABLE_COUNT_CHANGE = 20


def compute_ipi(
    image: Image,
    patch: PatchSize = 50,
    step: Count = 10,
    sparsity: Positive = 1.0,
    max_rank: Fraction = 0.3,
    tolerance: Fraction = 1e-6,
    iterations: Count = 1000,
    block: BlockSize = 256,
) -> ScoreMap:
    """Return the sparse part of the matrix of patches, by accelerated proximal gradient.

    The weight of the sparse term is `sparsity` / sqrt(the frame's longer side). The solver stops
    early once the background has more than `max_rank` of the full rank.
    """

    def decompose_block(part: Image) -> ScoreMap:
        patches = PatchGrid.from_image(part, patch, step)
        data = patches.extract_patches(part).reshape(-1, patches.patch_size**2)
        steps = _iterate_solver(data, sparsity / math.sqrt(max(part.shape)), max_rank, tolerance)
        return patches.merge_median(run_solver(steps, iterations))

    return apply_by_blocks(decompose_block, image, block)


def _iterate_solver(
    data: Array, weight: float, max_rank: float, tolerance: float
) -> SolverIterator:
    values = np.r_[compute_singular_values(data), 0, 0, 0]
    regularization, min_regularization = values[1], _MIN_REGULARIZATION_RATIO * values[3]
    shrinker, momentum_term = SingularValueShrinker(), 1.0
    point, targets, difference = data / 2, np.zeros_like(data), np.zeros_like(data)
    last_rank = count_at_change = stable_count = 0
    while True:
        background = shrinker(point, make_nuclear_rule(regularization / 2))
        next_momentum_term = (1 + math.sqrt(1 + 4 * momentum_term**2)) / 2
        shrinkage_threshold, momentum = (
            np.float32(weight * regularization / 2),
            np.float32((momentum_term - 1) / next_momentum_term),
        )
        count, change = _update_in_place(
            data, background, point, targets, difference, shrinkage_threshold, momentum
        )
        regularization, momentum_term = (
            max(_CONTINUATION_FACTOR * regularization, min_regularization),
            next_momentum_term,
        )
        if shrinker.rank == last_rank:
            stable_count += 1
        else:
            last_rank, count_at_change, stable_count = shrinker.rank, count, 0
        is_stable = (
            stable_count > _STABLE_ITERATIONS
            and abs(count - count_at_change) < _STABLE_COUNT_CHANGE
        )
        yield targets, is_stable or change <= tolerance or last_rank > max_rank * min(data.shape)


@compile_cached(fastmath=True)
def _update_in_place(
    data: Array,
    background: Array,
    point: Array,
    targets: Array,
    difference: Array,
    shrinkage_threshold: np.float32,
    momentum: np.float32,
) -> tuple[int, float]:
    """Update the last three arrays in one pass; return the targets' count and the relative change.

    The gradient steps of background and targets add up to the data, so `point`, the background's,
    holds both, and it depends only on `difference`: background minus targets.
    """
    count, squared_change, squared_norm = 0, 0.0, 0.0
    for i in range(data.shape[0]):
        row_count = row_change = row_norm = np.float32(0)
        for j in range(data.shape[1]):
            remainder = data[i, j] - point[i, j]
            target = remainder - min(max(remainder, -shrinkage_threshold), shrinkage_threshold)
            new_difference = background[i, j] - target
            row_count += np.float32(target != 0)
            row_change += (point[i, j] - remainder - new_difference) ** 2
            row_norm += background[i, j] ** 2 + target**2
            extrapolated = new_difference + momentum * (new_difference - difference[i, j])
            point[i, j] = (data[i, j] + extrapolated) * np.float32(0.5)
            targets[i, j], difference[i, j] = target, new_difference
        count += int(row_count)
        squared_change += float(row_change)
        squared_norm += float(row_norm)
    return count, math.sqrt(squared_change / 2 / max(squared_norm, 1.0))
