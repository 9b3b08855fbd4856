import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from faintspot.methods.cascade.patches import select_patches


@given(st.integers(1, 40), st.integers(1, 40), st.floats(0, 1), st.integers(0, 99))
def test_every_seed_is_covered_by_a_bounded_number_of_patches(rows, columns, density, seed):
    rng = np.random.default_rng(seed)
    is_seed = rng.random((rows, columns)) < density**3
    corners = select_patches((is_seed * rng.uniform(0.5, 1, is_seed.shape)).astype(np.float32))
    is_covered = np.zeros_like(is_seed)
    for top, left in corners:
        is_covered[max(top + 1, 0) : top + 7, max(left + 1, 0) : left + 7] = True
    assert is_covered[is_seed].all()
    assert len(corners) <= np.ceil(rows / 6) * np.ceil(columns / 6)


def test_one_centred_patch_holds_a_whole_target():
    probability = np.zeros((30, 30), np.float32)
    probability[10:14, 20:24] = 0.9
    assert select_patches(probability).tolist() == [[8, 18]]


def test_map_without_seeds_gives_no_patch():
    assert select_patches(np.full((20, 20), 1e-3, np.float32)).shape == (0, 2)
