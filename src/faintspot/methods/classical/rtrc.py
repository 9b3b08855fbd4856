"""Robust tensor ring completion, with every entry observed.

Huang, Liu, Long and Zhu, "Robust low-rank tensor ring completion", IEEE Transactions on
Computational Imaging 6, 2020.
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
    SingularValueShrinker,
    make_nuclear_rule,
    soft_threshold,
)
from faintspot.methods.classical.shared.solver import (
    SolverIterator,
    compute_norm,
    iterate_penalties,
    run_solver,
)
from faintspot.methods.parameters import Count, Fraction, PatchSize, Positive

# A ring of rows, columns and patches has two balanced unfoldings: by patch, and by row.
_AXES = (0, 1)


def compute_rtrc(
    image: Image,
    patch: PatchSize = 40,
    step: Count = 40,
    sparsity: Positive = 1.0,
    tolerance: Fraction = 1e-8,
    iterations: Count = 100,
    block: BlockSize = 256,
) -> ScoreMap:
    """Return the sparse part of a stack of patches that has a low tensor-ring rank.

    The weight of the sparse term is `sparsity` times the sum, over the unfoldings, of
    1 / sqrt(the longer side).
    """

    def decompose_block(part: Image) -> ScoreMap:
        patches = PatchGrid.from_image(part, patch, step)
        return patches.merge_mean(
            run_solver(
                _iterate_solver(
                    patches.extract_patches(part * MAX_GREY_LEVEL), sparsity, tolerance
                ),
                iterations,
            )
        )

    return apply_by_blocks(decompose_block, image, block)


def _iterate_solver(data: PatchStack, sparsity: float, tolerance: float) -> SolverIterator:
    longer_sizes = [max(data.shape[axis], data.size // data.shape[axis], 2) for axis in _AXES]
    weight = sparsity * sum(1 / math.sqrt(size) for size in longer_sizes)
    # An unfolding is weighted inversely to its sample complexity: size x rank x log^2.5.
    sample_counts = [data.size * math.log(size) ** 2.5 for size in longer_sizes]
    fractions = [
        1 / sample_count / sum(1 / other for other in sample_counts)
        for sample_count in sample_counts
    ]
    shrinkers, background = [SingularValueShrinker(), SingularValueShrinker()], data
    targets, residual, *multipliers = np.zeros((4, *data.shape), np.float32)
    for penalty, rescale in iterate_penalties(1e-4, 1.1):
        for axis, shrinker, fraction, multiplier in zip(
            _AXES, shrinkers, fractions, multipliers, strict=True
        ):
            multiplier += shrinker.shrink_unfolding(
                axis, background - multiplier, make_nuclear_rule(fraction / penalty)
            )
        shifted_data, previous = data - residual, targets
        background = (multipliers[0] + multipliers[1] + shifted_data - targets) / 3
        shifted_data -= background
        targets = soft_threshold(shifted_data, weight / penalty)
        residual = (targets - shifted_data) * rescale
        for multiplier in multipliers:
            multiplier -= background
            multiplier *= rescale
        yield targets, compute_norm(targets - previous) < tolerance * compute_norm(previous)
