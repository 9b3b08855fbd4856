"""The parts that decompositions share, against full SVDs and known answers."""

from itertools import count

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from faintspot.methods.classical.shared.patches import PatchGrid, apply_by_blocks
from faintspot.methods.classical.shared.shrinkage import (
    SingularValueShrinker,
    TubalShrinker,
    make_nuclear_rule,
    soft_threshold,
)
from faintspot.methods.classical.shared.solver import iterate_admm, run_solver


def shrink_by_svd(matrix, shrinkage_threshold):
    u, s, vh = np.linalg.svd(matrix, full_matrices=False)
    return u * np.maximum(s - shrinkage_threshold, 0)[..., None, :] @ vh


@pytest.mark.parametrize("shape", [(60, 90), (90, 60), (3, 40, 40)])
def test_shrinkage_tracks_a_changing_matrix_at_every_rank(shape):
    rng = np.random.default_rng(0)
    u, s, vh = np.linalg.svd(rng.standard_normal(shape), full_matrices=False)
    matrix = (u * 100 * 0.8 ** np.arange(s.shape[-1]) @ vh).astype(np.float32)
    shrinker = SingularValueShrinker()
    for shrinkage_threshold in [200, *np.geomspace(90, 20, 12), 0.5, 0.01, 30, 29]:
        matrix += rng.normal(0, 0.01, shape)
        error = shrinker(matrix, make_nuclear_rule(shrinkage_threshold)) - shrink_by_svd(
            matrix.astype(float), shrinkage_threshold
        )
        assert np.linalg.norm(error) < 2e-3 * np.linalg.norm(matrix)


@pytest.mark.parametrize("depth", [4, 5])
def test_tubal_shrinkage_is_that_of_the_block_circulant_matrix(depth):
    tensor = np.random.default_rng(0).standard_normal((depth, 6, 7)).astype(np.float32)
    circulant = np.block([[tensor[(i - j) % depth] for j in range(depth)] for i in range(depth)])
    expected = shrink_by_svd(circulant, 3)[:, :7].reshape(tensor.shape)
    np.testing.assert_allclose(TubalShrinker()(tensor, make_nuclear_rule(3)), expected, atol=1e-5)


def test_known_sparse_matrix_is_recovered():
    rng = np.random.default_rng(0)
    expected = (rng.random((80, 120)) < 0.05) * rng.choice([-5.0, 5.0], (80, 120))
    data = (rng.standard_normal((80, 3)) @ rng.standard_normal((3, 120)) + expected).astype("f")
    shrinker = SingularValueShrinker()
    steps = iterate_admm(
        data,
        lambda remainder, penalty: shrinker(remainder, make_nuclear_rule(1 / penalty)),
        lambda remainder, penalty: soft_threshold(remainder, 120**-0.5 / penalty),
        penalty=0.01,
        growth=1.3,
    )
    actual = run_solver(((sparse, residual < 1e-6) for _, sparse, residual in steps), 100)
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_solver_stops_at_convergence_or_at_the_limit():
    assert run_solver(((k, k == 3) for k in count()), 10) == 3
    assert run_solver(((k, False) for k in count()), 10) == 9


@given(st.integers(2, 40), st.integers(2, 40), st.integers(2, 15), st.integers(1, 20))
def test_patches_cover_the_frame_and_merge_by_mean_or_median(rows, columns, patch_size, step):
    rng = np.random.default_rng(0)
    numbers = np.arange(rows * columns, dtype=np.float32).reshape(rows, columns)
    patches = PatchGrid.from_image(numbers, patch_size, step)
    pixel_indices = patches.extract_patches(numbers)
    stack = soft_threshold(rng.standard_normal(pixel_indices.shape, np.float32), 0.5)
    values_by_pixel = [stack[pixel_indices == number] for number in numbers.flat]
    for merge, reference in (patches.merge_mean, np.mean), (patches.merge_median, np.median):
        np.testing.assert_allclose(
            merge(stack).ravel(), list(map(reference, values_by_pixel)), atol=1e-6
        )


@given(st.integers(8, 700), st.integers(8, 700))
def test_blocks_are_bounded_and_cover_every_pixel(rows, columns):
    image = np.random.default_rng(0).random((rows, columns), np.float32)
    blocks = []
    assert np.array_equal(
        apply_by_blocks(lambda part: blocks.append(part) or part, image, 100), image
    )
    assert max(max(part.shape) for part in blocks) < 150
    assert sum(part.size for part in blocks) < 1.4 * image.size
