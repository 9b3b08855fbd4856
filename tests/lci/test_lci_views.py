"""Augmented views, masks that shrink with the score, and the quantisation step."""

import numpy as np
import pytest
from scipy import ndimage

from faintspot.core.detections import Detections
from faintspot.core.truth import Truth
from faintspot.methods.lci.mask_shrinking import shrink_masks
from faintspot.methods.lci.quantization import estimate_quantization_step
from faintspot.ops.components import find_components
from faintspot.ops.scaling import normalize_range
from faintspot.train.lci.augmentation import ViewGenerator
from faintspot.train.lci.recipe import LciRecipe
from faintspot.train.recipe import load_recipe
from faintspot.train.target_patches import generate_patch_bank

SHAPE = (160, 200)


def generate_views(count, **probabilities):
    """Return 8-bit views of a ramp, with only the augmentations in `probabilities`."""
    rng = np.random.default_rng(0)
    disabled = dict.fromkeys(("high_bit_depth", "flock", "dense_flock", "flat_sky", "overlay"), 0)
    recipe = load_recipe(LciRecipe, "lci", {"augmentation": disabled | probabilities}, "lci")
    patches = list(generate_patch_bank((), np.zeros(0), 0, rng))
    generator = ViewGenerator(recipe.augmentation, patches, rng)
    ramp = np.broadcast_to(np.linspace(0.1, 0.3, SHAPE[1], dtype=np.float32), SHAPE)
    return [generator.generate_view(ramp, Truth(Detections.of(SHAPE))) for _ in range(count)]


def test_dense_flock_labels_every_pasted_target():
    views = generate_views(6, dense_flock=1)
    assert max(len(truth.targets) for _, truth in views) >= 20
    for image, truth in views:
        height, mask = ndimage.white_tophat(image, 15), truth.targets.mask()
        assert height[mask].mean() > 0.1
        assert height[~mask].max() < 0.6 * height.max()


def test_flat_skies_have_views_with_and_without_targets():
    views = generate_views(12, flat_sky=1, flock=1)
    empty_images = [image for image, truth in views if not len(truth.targets)]
    assert 0 < len(empty_images) < len(views)
    assert min(len(np.unique(image)) for image in empty_images) < 16


def test_overlay_is_background():
    for image, truth in generate_views(3, overlay=1):
        assert ndimage.white_tophat(image, 15).max() > 0.3
        assert len(truth.targets) == 0


@pytest.mark.parametrize(("score", "area"), [(0.95, 81), (0.9, 81), (0.8, 49), (0.65, 2), (0.2, 2)])
def test_mask_area_falls_linearly_below_full_mask_score(score, area):
    square = np.pad(np.ones((9, 9), bool), 5)
    shrunk = shrink_masks(find_components(square, square * score), 0.9)
    assert shrunk.area.tolist() == [area]
    assert ndimage.center_of_mass(shrunk.mask()) == pytest.approx((9, 9), abs=0.5)
    assert shrunk.xyxy.tolist() == find_components(shrunk.mask()).xyxy.tolist()


def test_shrunk_mask_is_one_component():
    ring = np.pad(np.zeros((7, 7), bool), 1, constant_values=True)
    shrunk = shrink_masks(find_components(ring, ring * 0.75), 0.9)
    assert len(find_components(shrunk.mask())) == 1


def test_quantization_step_is_found_only_in_a_flat_frame_with_rounding_steps():
    rng, ramp = np.random.default_rng(0), np.broadcast_to(np.linspace(0, 8, 200), SHAPE)
    assert estimate_quantization_step(normalize_range(ramp.round())) == pytest.approx(1 / 8)
    noisy = (ramp + rng.normal(size=SHAPE)).round()
    equally_spaced_points, rectangle = np.zeros((2, *SHAPE))
    equally_spaced_points[80, 20:120:20] = (50, 100, 150, 200, 250)
    rectangle[100:, 20:180], rectangle[30, 30] = 60, 200
    for pixels in (noisy, equally_spaced_points, rectangle):
        assert estimate_quantization_step(normalize_range(pixels)) == 0
