"""Non-negative infrared patch-image model with a partial sum of singular values.

Dai, Wu, Song and Guo, "Non-negative infrared patch-image model: robust target-background
separation via partial sum minimization of singular values", Infrared Physics & Technology 81, 2017.
"""

import math
from typing import Annotated

from faintspot.core.frame import Image, ScoreMap
from faintspot.methods.classical.shared.patches import BlockSize, PatchGrid, apply_by_blocks
from faintspot.methods.classical.shared.shrinkage import (
    Array,
    SingularValueShrinker,
    compute_singular_values,
    count_leading_values,
    make_nuclear_rule,
    soft_threshold_positive,
)
from faintspot.methods.classical.shared.solver import SolverIterator, iterate_admm, run_solver
from faintspot.methods.parameters import Constraint, Count, Fraction, PatchSize, Positive

Pedestal = Annotated[float, Constraint("a number from 0 to 10", lambda x: 0 <= x <= 10)]


def compute_nipps(
    image: Image,
    patch: PatchSize = 50,
    step: Count = 10,
    sparsity: Positive = 2.0,
    ratio: Fraction = 0.2,
    pedestal: Pedestal = 0.25,
    tolerance: Fraction = 1e-5,
    iterations: Count = 100,
    block: BlockSize = 256,
) -> ScoreMap:
    """Return the non-negative sparse part of the matrix of patches.

    Singular values of at least `ratio` of the largest are not penalised. The weight of the sparse
    term is `sparsity` / sqrt(the matrix's shorter side). `pedestal` is added to the image,
    so that the largest singular value is the background's even where the background is flat.
    """

    def decompose_block(part: Image) -> ScoreMap:
        patches = PatchGrid.from_image(part, patch, step)
        data = patches.extract_patches(part + pedestal).reshape(-1, patches.patch_size**2)
        steps = _iterate_solver(data, sparsity / math.sqrt(min(data.shape)), ratio, tolerance)
        return patches.merge_mean(run_solver(steps, iterations))

    return apply_by_blocks(decompose_block, image, block)


def _iterate_solver(data: Array, weight: float, ratio: float, tolerance: float) -> SolverIterator:
    values, shrinker = compute_singular_values(data), SingularValueShrinker()
    unpenalized_count, initial_penalty = count_leading_values(values, ratio), 1.25 / values[0]

    def shrink_background(remainder: Array, penalty: float) -> Array:
        # Once the rank exceeds `unpenalized_count`, it grows too fast for subspace iteration.
        active_shrinker = (
            shrinker if 1 / penalty > values[unpenalized_count - 1] else SingularValueShrinker()
        )
        return active_shrinker(remainder, make_nuclear_rule(1 / penalty, unpenalized_count))

    for targets, _, residual in iterate_admm(
        data,
        lambda remainder, penalty: soft_threshold_positive(remainder, weight / penalty),
        shrink_background,
        penalty=initial_penalty,
        growth=1.5,
        initial_multiplier_scale=float(1 / (initial_penalty * max(values[0], data.max() / weight))),
    ):
        yield targets, residual < tolerance
