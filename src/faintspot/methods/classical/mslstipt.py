"""Multiple subspace learning on a spatial-temporal patch tensor, with a time window of one frame.

Sun, Yang and An, "Infrared dim and small target detection via multiple subspace learning and
spatial-temporal patch-tensor model", IEEE TGRS 59(5), 2021.
"""

import math
from typing import Annotated

import numpy as np

from faintspot.core.frame import Image, ScoreMap
from faintspot.methods.classical.shared.patches import (
    BlockSize,
    PatchGrid,
    PatchStack,
    apply_by_blocks,
)
from faintspot.methods.classical.shared.shrinkage import (
    Array,
    ShrinkageRule,
    SingularValueShrinker,
    TubalShrinker,
    make_nuclear_rule,
    soft_threshold,
)
from faintspot.methods.classical.shared.solver import (
    SolverIterator,
    iterate_admm,
    iterate_penalties,
    run_solver,
)
from faintspot.methods.parameters import Constraint, Count, Fraction, PatchSize, Positive

Power = Annotated[float, Constraint("a number from 0.1 to 0.99", lambda x: 0.1 <= x <= 0.99)]
_GAP_RATIO = 50
_RELATIVE_GAP_RATIO = 20
_EPSILON = float(np.finfo(np.float64).eps)


def compute_mslstipt(
    image: Image,
    patch: PatchSize = 100,
    step: Count = 100,
    sparsity: Positive = 1.0,
    schatten: Positive = 1e-4,
    power: Power = 0.8,
    tolerance: Fraction = 1e-4,
    iterations: Count = 200,
    block: BlockSize = 256,
) -> ScoreMap:
    """Return the sparse residual of a low-rank representation in a learnt dictionary.

    The coefficients' weighted Schatten norm of order `power` weighs `schatten` x `patch`, and the
    sparse term `sparsity` / sqrt(the tensor's longer side x its depth).
    """

    def decompose_block(part: Image) -> ScoreMap:
        patches = PatchGrid.from_image(part, patch, step)
        data = _interleave_columns(patches.extract_patches(part))
        patch_size, _, count = data.shape
        robust_pca = _iterate_robust_pca(data, sparsity / math.sqrt(patch_size * count), tolerance)
        dictionary = _build_dictionary(run_solver(robust_pca, iterations))
        weight = sparsity / math.sqrt(patch_size * max(patch_size, count))
        steps = _iterate_solver(data, dictionary, weight, schatten * patch_size, power, tolerance)
        return patches.merge_mean(_deinterleave_columns(run_solver(steps, iterations)))

    return apply_by_blocks(decompose_block, image, block)


def _interleave_columns(stack: PatchStack) -> Array:
    """Distribute the patches' columns cyclically over one lateral slice per patch."""
    count, patch_size, _ = stack.shape
    return np.ascontiguousarray(stack.mT.reshape(patch_size, count, patch_size).mT)


def _deinterleave_columns(tensor: Array) -> PatchStack:
    return tensor.mT.reshape(-1, len(tensor), len(tensor)).mT


def _iterate_robust_pca(data: Array, weight: float, tolerance: float) -> SolverIterator:
    """Yield the background by tensor robust PCA."""
    shrinker = TubalShrinker()
    for background, _, residual in iterate_admm(
        data,
        lambda remainder, penalty: shrinker(remainder, make_nuclear_rule(1 / penalty)),
        lambda remainder, penalty: soft_threshold(remainder, weight / penalty),
        penalty=1e-4,
        growth=1.2,
    ):
        yield background, residual < tolerance


def _build_dictionary(background: Array) -> Array:
    """Return each Fourier slice's scaled singular vectors, up to its first spectral gap."""
    vectors, values, _ = np.linalg.svd(np.fft.rfft(background, axis=0), full_matrices=False)
    for row in values:
        row[_find_spectral_gap(row[row > 1e-6 * values.max()]) :] = 0
    rank = max(np.count_nonzero(values, axis=1).max(), 1)
    return (vectors * values[:, None])[..., :rank]


def _find_spectral_gap(values: Array) -> int:
    ratios = values[:-2] / values[1:-1]
    rank = min([len(values), *(np.flatnonzero(ratios > _GAP_RATIO) + 1).tolist()])
    if len(ratios) and len(ratios) * ratios.max() > _RELATIVE_GAP_RATIO * (
        ratios.sum() - ratios.max()
    ):
        return min(rank, int(ratios.argmax()) + 1)
    return rank


def _iterate_solver(
    data: Array, dictionary: Array, weight: float, schatten: float, power: float, tolerance: float
) -> SolverIterator:
    """Low-rank representation by ADMM. The coefficients stay in the Fourier domain throughout."""
    # The dictionary's columns are orthogonal, so its normal equations are diagonal.
    damping = 1 / (1 + np.sum(np.abs(dictionary) ** 2, axis=1))[..., None]
    adjoint, shrinker = dictionary.conj().mT, SingularValueShrinker()
    coefficients, coefficient_multiplier = np.zeros(
        (2, len(dictionary), dictionary.shape[2], data.shape[2]), np.complex64
    )
    targets, background, multiplier = np.zeros((3, *data.shape), np.float32)
    for penalty, rescale in iterate_penalties(1e-4, 1.1):
        coefficient_multiplier += shrinker(
            coefficients - coefficient_multiplier, _make_schatten_rule(schatten / penalty, power)
        )
        shifted_data, previous = data + multiplier, targets
        targets = soft_threshold(shifted_data - background, weight / penalty)
        shifted_data -= targets
        coefficients = damping * (
            coefficient_multiplier + adjoint @ np.fft.rfft(shifted_data, axis=0)
        )
        background = np.fft.irfft(dictionary @ coefficients, len(data), axis=0)
        shifted_data -= background
        yield (
            targets,
            max(np.abs(shifted_data - multiplier).max(), np.abs(targets - previous).max())
            < tolerance,
        )
        coefficient_multiplier, multiplier = (
            (coefficient_multiplier - coefficients) * rescale,
            shifted_data * rescale,
        )


def _make_schatten_rule(shrinkage_threshold: float, power: float) -> ShrinkageRule:
    """Return generalised soft thresholding, reweighted so that large values shrink least."""

    def rule(values: Array) -> Array:
        shrunk = values
        for _ in range(3):
            weights = shrinkage_threshold / (shrunk ** (1 / power) + _EPSILON)
            knee = (2 * weights * (1 - power)) ** (1 / (2 - power))
            is_nonzero = values > knee + power * weights * knee ** (power - 1)
            shrunk = values
            for _ in range(2):
                shrunk = values - is_nonzero * power * weights * shrunk ** (power - 1)
            shrunk = shrunk * is_nonzero
        return shrunk

    return rule
