"""Reweighted infrared patch-tensor model.

Dai and Wu, "Reweighted infrared patch-tensor model with both nonlocal and local priors for
single-frame small target detection", IEEE JSTARS, 2017.
"""

import math
from typing import Annotated

import numpy as np

from faintspot.core.frame import Image, ScoreMap
from faintspot.methods.classical.shared import MAX_GREY_LEVEL
from faintspot.methods.classical.shared.patches import BlockSize, PatchGrid, apply_by_blocks
from faintspot.methods.classical.shared.shrinkage import (
    Array,
    SingularValueShrinker,
    make_nuclear_rule,
    soft_threshold_positive,
)
from faintspot.methods.classical.shared.solver import (
    SolverIterator,
    compute_norm,
    iterate_penalties,
    run_solver,
)
from faintspot.methods.classical.shared.structure import compute_structure_eigenvalues
from faintspot.methods.parameters import Constraint, Count, Fraction, PatchSize, Positive
from faintspot.ops.scaling import normalize_range

EdgeExponent = Annotated[float, Constraint("a number from 0 to 30", lambda x: 0 <= x <= 30)]
_REWEIGHTING_OFFSET = 0.01


def compute_ript(
    image: Image,
    patch: PatchSize = 30,
    step: Count = 10,
    sparsity: Positive = 0.7,
    edges: EdgeExponent = 1.0,
    tolerance: Fraction = 1e-7,
    iterations: Count = 100,
    block: BlockSize = 256,
) -> ScoreMap:
    """Return the non-negative sparse part of a patch stack whose unfoldings have low rank.

    The weight of the sparse term is `sparsity` / sqrt(the stack's shortest side), and is up to
    exp(`edges`) times as much on edges.
    """

    def decompose_block(part: Image) -> ScoreMap:
        patches, grey = PatchGrid.from_image(part, patch, step), part * MAX_GREY_LEVEL
        larger, smaller = compute_structure_eigenvalues(grey, 1.2, 2)
        weights = patches.extract_patches(np.exp(edges * normalize_range(larger - smaller)))
        weights *= sparsity / math.sqrt(min(weights.shape))
        return patches.merge_mean(
            run_solver(
                _iterate_solver(patches.extract_patches(grey), weights, tolerance), iterations
            )
        )

    return apply_by_blocks(decompose_block, image, block)


def _iterate_solver(data: Array, prior: Array, tolerance: float) -> SolverIterator:
    data_norm = compute_norm(data)
    shrinkers = [SingularValueShrinker(single_precision=True) for _ in data.shape]
    targets, *multipliers = np.zeros((4, *data.shape), np.float32)
    weights, last_count, previous_mean = prior, data.size, targets
    for penalty, rescale in iterate_penalties(1 / (5 * float(data.std())), 1.5):
        # Each multiplier temporarily holds the data minus that unfolding's background.
        for axis, (shrinker, remainder) in enumerate(zip(shrinkers, multipliers, strict=True)):
            remainder += data
            remainder -= shrinker.shrink_unfolding(
                axis, remainder - targets, make_nuclear_rule(1 / penalty)
            )
        mean = (multipliers[0] + multipliers[1] + multipliers[2]) / 3
        targets = soft_threshold_positive(mean, weights / (3 * penalty))
        weights = prior / (targets + _REWEIGHTING_OFFSET)
        for remainder in multipliers:
            remainder -= targets
            remainder *= rescale
        count, mean = int(np.count_nonzero(targets > 0)), mean - targets
        yield (
            targets,
            count == last_count or compute_norm(mean - previous_mean) < tolerance * data_norm,
        )
        last_count, previous_mean = count, mean * rescale
