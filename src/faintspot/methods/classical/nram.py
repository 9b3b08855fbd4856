"""Non-convex rank approximation minimisation, with an l2,1 norm for strong edges.

Zhang, Peng, Zhang, Cao and Peng, "Infrared small target detection via non-convex rank
approximation minimization joint l2,1 norm", Remote Sensing 10(11), 2018.
"""

import math

import numpy as np

from faintspot.core.frame import Image, ScoreMap
from faintspot.methods.classical.shared.patches import BlockSize, PatchGrid, apply_by_blocks
from faintspot.methods.classical.shared.shrinkage import (
    Array,
    ShrinkageRule,
    soft_threshold_positive,
)
from faintspot.methods.classical.shared.solver import (
    SolverIterator,
    compute_norm,
    iterate_penalties,
    run_solver,
)
from faintspot.methods.classical.shared.warm_start import LazySubspaceShrinker
from faintspot.methods.parameters import Count, Fraction, PatchSize, Positive
from faintspot.ops.jit import compile_cached

_SUBSPACE_UPDATES = (3, 16, 64)
_MAX_DC_STEPS = 100
_DC_TOLERANCE = 1e-6
_REWEIGHTING_OFFSET = 0.04


def compute_nram(
    image: Image,
    patch: PatchSize = 50,
    step: Count = 10,
    sparsity: Positive = 1.0,
    edges: Positive = 3.0,
    gamma: Fraction = 0.002,
    tolerance: Fraction = 1e-7,
    iterations: Count = 1000,
    block: BlockSize = 256,
) -> ScoreMap:
    """Return the sparse part of the matrix of patches; a third part absorbs strong edges.

    The sparse and edge terms weigh `sparsity` and `edges` over sqrt(the matrix's shorter side).
    The smaller `gamma` is, the nearer the background's penalty is to its rank.
    """

    def decompose_block(part: Image) -> ScoreMap:
        patches = PatchGrid.from_image(part, patch, step)
        data = patches.extract_patches(part).reshape(-1, patches.patch_size**2)
        return patches.merge_mean(
            run_solver(_iterate_solver(data, sparsity, edges, gamma, tolerance), iterations)
        )

    return apply_by_blocks(decompose_block, image, block)


def _iterate_solver(
    data: Array, sparsity: float, edges: float, gamma: float, tolerance: float
) -> SolverIterator:
    data_norm, shrunk_values = compute_norm(data), np.zeros(min(data.shape))
    shrinker = LazySubspaceShrinker(_SUBSPACE_UPDATES)
    point, (targets, multiplier) = data.copy(), np.zeros((2, *data.shape), np.float32)
    for penalty, rescale in iterate_penalties(3 * math.sqrt(max(data.shape)), 1.1):
        background = shrinker(point, _make_gamma_norm_rule(shrunk_values, gamma, penalty))
        thresholds = sparsity / 2.5 / penalty, edges / math.sqrt(min(data.shape)) / penalty, rescale
        residual = _update_in_place(
            data, background, point, targets, multiplier, *map(np.float32, thresholds)
        )
        yield targets, residual < tolerance * data_norm


def _make_gamma_norm_rule(shrunk_values: Array, gamma: float, penalty: float) -> ShrinkageRule:
    """Return difference-of-convex steps that start from `shrunk_values`, and update it."""

    def rule(values: Array) -> Array:
        current = shrunk_values[: len(values)]
        for _ in range(_MAX_DC_STEPS):
            updated = soft_threshold_positive(
                values, (1 + gamma) * gamma / (gamma + current) ** 2 / penalty
            )
            change, current[:] = np.sum((updated - current) ** 2), updated
            if change < _DC_TOLERANCE:
                break
        return current

    return rule


@compile_cached(fastmath=True, error_model="numpy")
def _update_in_place(
    data: Array,
    background: Array,
    point: Array,
    targets: Array,
    multiplier: Array,
    sparse_threshold: np.float32,
    edge_threshold: np.float32,
    rescale: np.float32,
) -> float:
    """Update targets, edges and multiplier, a patch at a time, and return the residual.

    The edges are held in `point`: data less targets, edges and multiplier.
    """
    remainder, residual = np.empty(data.shape[1], np.float32), 0.0
    for i in range(data.shape[0]):
        energy = row_residual = np.float32(0)
        for j in range(data.shape[1]):
            target = targets[i, j] + (point[i, j] - background[i, j])
            shrinkage_threshold = sparse_threshold / (abs(target) + np.float32(_REWEIGHTING_OFFSET))
            targets[i, j] = max(target - shrinkage_threshold, np.float32(0))
            remainder[j] = data[i, j] - background[i, j] - targets[i, j] - multiplier[i, j]
            energy += remainder[j] ** 2
        fraction = edge_threshold / max(np.sqrt(energy), edge_threshold)
        for j in range(data.shape[1]):
            edge_step = -fraction * remainder[j]
            difference = edge_step - multiplier[i, j]
            row_residual += difference**2
            multiplier[i, j] = edge_step * rescale
            point[i, j] = background[i, j] - difference - edge_step * rescale
        residual += float(row_residual)
    return math.sqrt(residual)
