import numpy as np
import pytest
import torch

import faintspot as fs
from faintspot.ops.components import find_components
from faintspot.train.single_frame import pasting
from faintspot.train.single_frame.crops import Crops
from faintspot.train.target_patches import (
    PLAIN_PATCH_COUNT,
    cut_target_patches,
    generate_patch_bank,
)
from training.toy_data import make_corpus


def make_bar_on_gradient():
    mask = np.zeros((80, 80), bool)
    mask[38:41, 30:39] = True
    return (np.linspace(0.1, 0.4, 80) + 0.5 * mask).astype(np.float32), mask


def make_flat_crops(level):
    image = torch.full((32, 1, 128, 128), level)
    return Crops(image, torch.zeros_like(image), torch.ones_like(image))


@pytest.fixture(scope="module")
def corpus():
    image, mask = make_bar_on_gradient()
    return make_corpus([(fs.Frame(image), fs.Truth(find_components(mask)))])


def test_cut_patch_is_the_target_without_its_background():
    image, mask = make_bar_on_gradient()
    (patch,) = cut_target_patches(image, find_components(mask))
    assert patch.mask.sum() == 27
    assert np.allclose(patch.intensity, patch.mask, atol=1e-4)


def test_patch_masks_cover_their_intensity_and_borders_are_zero():
    image, mask = make_bar_on_gradient()
    real = list(cut_target_patches(image, find_components(mask)))
    bank = list(generate_patch_bank(real, np.ones(1), 600, np.random.default_rng(0)))
    assert len(bank) == PLAIN_PATCH_COUNT + 600
    for intensity, patch_mask in bank:
        assert intensity[patch_mask].min() > 0.1
        assert intensity[~patch_mask].max() < 0.65
        assert abs(np.r_[intensity[[0, -1]], intensity.T[[0, -1]]]).max() < 0.05
    assert {len(find_components(patch.mask)) for patch in bank} == {1, 2}
    assert max(patch.mask.sum() for patch in bank[PLAIN_PATCH_COUNT:][:360]) > 2 * 27


def test_pasted_targets_are_labelled_and_saturate(corpus):
    torch.manual_seed(0)
    crops = pasting.paste_targets(make_flat_crops(0.6), corpus, probability=1, min_peak=0.1)
    assert crops.target.amax((1, 2, 3)).min() == 1
    assert crops.image[crops.target > 0].min() > 0.6
    assert crops.image.max() == 1


def test_no_target_is_labelled_on_a_saturated_background(corpus):
    torch.manual_seed(0)
    assert not pasting.paste_targets(make_flat_crops(0.99), corpus, 1, 0.1).target.any()
    assert not pasting.paste_flocks(make_flat_crops(0.99), corpus).target.any()


def test_flock_labels_lie_on_raised_pixels(corpus):
    torch.manual_seed(0)
    crops = pasting.paste_flocks(make_flat_crops(0.3), corpus)
    assert max(len(find_components(mask.numpy() > 0)) for mask in crops.target[:, 0]) > 40
    assert (crops.image[crops.target > 0] > 0.3).float().mean() > 0.99
