"""Tensor multi-mode expansion sum nuclear norm.

Yang, Kong, Cao and Peng, "Cirrus detection based on tensor multi-mode expansion sum nuclear norm
in infrared imagery", IEEE Access 8, 2020.
"""

import numpy as np

from faintspot.core.frame import Image, ScoreMap
from faintspot.methods.classical.shared import MAX_GREY_LEVEL
from faintspot.methods.classical.shared.patches import BlockSize, apply_by_blocks
from faintspot.methods.classical.shared.shrinkage import (
    Array,
    soft_threshold,
)
from faintspot.methods.classical.shared.solver import (
    SolverIterator,
    compute_norm,
    iterate_penalties,
    run_solver,
)
from faintspot.methods.classical.shared.warm_start import PerturbationShrinker
from faintspot.methods.parameters import Count, Fraction, Positive


def compute_tmesnn(
    image: Image,
    sparsity: Positive = 0.1,
    coupling: Positive = 0.1,
    tolerance: Fraction = 1e-4,
    iterations: Count = 200,
    block: BlockSize = 256,
) -> ScoreMap:
    """Return the sparse part of the frame itself, as a tensor of order two with one expansion.

    `sparsity` is the weight of the sparse term, and `coupling` the penalty that ties the
    background to its low-rank copy.
    """

    def decompose_block(part: Image) -> ScoreMap:
        return run_solver(
            _iterate_solver(part * MAX_GREY_LEVEL, sparsity, coupling, tolerance), iterations
        )

    return apply_by_blocks(decompose_block, image, block)


def _iterate_solver(
    data: Array, weight: float, coupling: float, tolerance: float
) -> SolverIterator:
    def rule(values: Array) -> Array:
        shrunk = values - 1 / coupling
        return np.where(shrunk > 1, shrunk, 0)

    shrinker, background = PerturbationShrinker(1 / coupling + 0.5), data
    targets, background_multiplier, target_multiplier, residual = np.zeros(
        (4, *data.shape), np.float32
    )
    for penalty, rescale in iterate_penalties(1e-3, 1.1):
        # Each shrunk copy is added to its multiplier here; the joint estimate is subtracted below.
        background_multiplier += shrinker(background - background_multiplier, rule)
        target_multiplier += soft_threshold(targets - target_multiplier, weight / penalty)
        # Least squares divides the residual between the copies, according to their penalties.
        correction = (data + residual - background_multiplier - target_multiplier) / (
            2 + penalty / coupling
        )
        previous, background = background, background_multiplier + correction * (penalty / coupling)
        targets = target_multiplier + correction
        background_multiplier -= background
        residual = correction * rescale
        target_multiplier = -residual
        yield targets, compute_norm(background - previous) <= tolerance * compute_norm(previous)
