"""Partial sum of the tensor nuclear norm.

Zhang and Peng, "Infrared small target detection based on partial sum of the tensor nuclear
norm", Remote Sensing 11(4), 2019.
"""

import math

import numpy as np

from faintspot.core.frame import Image, ScoreMap
from faintspot.methods.classical.shared import MAX_GREY_LEVEL
from faintspot.methods.classical.shared.patches import (
    BlockSize,
    PatchGrid,
    PatchStack,
    apply_by_blocks,
)
from faintspot.methods.classical.shared.shrinkage import (
    Array,
    TubalShrinker,
    compute_singular_values,
    count_leading_values,
    make_nuclear_rule,
    soft_threshold_positive,
)
from faintspot.methods.classical.shared.solver import SolverIterator, iterate_admm, run_solver
from faintspot.methods.classical.shared.structure import compute_structure_eigenvalues
from faintspot.methods.parameters import Count, Fraction, PatchSize, Positive
from faintspot.ops.scaling import normalize_range

_EPSILON = 1e-12
_REWEIGHTING_OFFSET = 0.01


def compute_pstnn(
    image: Image,
    patch: PatchSize = 40,
    step: Count = 40,
    sparsity: Positive = 0.7,
    ratio: Fraction = 0.1,
    tolerance: Fraction = 1e-3,
    iterations: Count = 500,
    block: BlockSize = 256,
) -> ScoreMap:
    """Return the non-negative sparse part of a stack of patches, with a prior for corners.

    Singular values of at least `ratio` of the largest are not penalised. The weight of the sparse
    term is `sparsity` / sqrt(`patch` x the number of patches).
    """

    def decompose_block(part: Image) -> ScoreMap:
        patches, grey = PatchGrid.from_image(part, patch, step), part * MAX_GREY_LEVEL
        larger, smaller = compute_structure_eigenvalues(grey, 2, 9)
        corners = normalize_range(larger * larger * smaller / (larger + smaller + _EPSILON))
        steps = _iterate_solver(
            patches.extract_patches(grey),
            patches.extract_patches(corners),
            sparsity,
            ratio,
            tolerance,
        )
        return patches.merge_mean(run_solver(steps, iterations))

    return apply_by_blocks(decompose_block, image, block)


def _iterate_solver(
    data: PatchStack, corners: PatchStack, sparsity: float, ratio: float, tolerance: float
) -> SolverIterator:
    count, patch_size, _ = data.shape
    # The rank is estimated from the patches' values, in column order, laid out in `count` rows.
    unpenalized_count = count_leading_values(
        compute_singular_values(data.mT.reshape(-1, count)), ratio
    )
    weight = sparsity / math.sqrt(patch_size * count)
    shrinker, last_count = TubalShrinker(), 0
    weights: Array = np.full_like(data, weight)
    prior = weight * unpenalized_count / (corners + _EPSILON)
    for _, targets, residual in iterate_admm(
        data,
        lambda remainder, penalty: shrinker(
            remainder, make_nuclear_rule(1 / penalty, unpenalized_count)
        ),
        lambda remainder, penalty: soft_threshold_positive(remainder, weights / penalty),  # noqa: B023
        penalty=2e-3,
        growth=1.05,
    ):
        count = int(np.count_nonzero(targets > 0))
        yield targets, residual < tolerance or 0 < count == last_count
        weights, last_count = prior / (targets + _REWEIGHTING_OFFSET), count
