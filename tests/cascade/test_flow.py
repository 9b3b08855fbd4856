"""The cascade's flow, with stub networks whose outputs are known."""

import numpy as np
import pytest

from faintspot.methods.cascade.detect import Cascade
from faintspot.methods.cascade.networks import Networks
from faintspot.methods.cascade.softness import measure_softness
from faintspot.ops.components import find_components

SECOND_PASS_BIAS = -1


class StubNetworks:
    """A cell's logit is its brightest pixel, or -9 if it is dark. Later passes add a bias."""

    def __init__(self):
        self.scouted_pixel_count = 0
        self.refined_patch_count = 0
        self.bias = 0

    def scout(self, image):
        self.bias = SECOND_PASS_BIAS if self.scouted_pixel_count else 0
        self.scouted_pixel_count += image.size
        return self._pool_cells(image), image

    def refiner(self, image, _context, corners):
        self.refined_patch_count += len(corners)
        padded = np.pad(image[0, 0], 32)
        patches = [
            padded[32 + 4 * row :, 32 + 4 * column :][:32, :32] for _, row, column in corners
        ]
        patches = np.array(patches)[:, None]
        return np.where(patches > 0, 5, -5), self._pool_cells(patches)

    def decoder(self, context):
        return (np.where(context > 0, 5, -5),)

    def _pool_cells(self, images):
        count, _, rows, columns = images.shape
        peaks = images.reshape(count, 1, rows // 4, 4, columns // 4, 4).max((3, 5))
        return np.where(peaks > 0, peaks + self.bias, -9).astype(np.float32)


def detect_logits(image):
    stub = StubNetworks()
    detections = Cascade(Networks(stub.scout, stub.refiner))(image)
    return np.log(detections.score / (1 - detections.score)), stub.scouted_pixel_count


@pytest.mark.parametrize("shape", [(256, 256), (101, 149), (40, 300)])
def test_only_uncertain_targets_are_rescored_at_any_position(shape):
    rng = np.random.default_rng(0)
    inside = rng.integers(np.subtract(shape, 3), size=(10, 2))
    for top, left in [(0, 0), np.subtract(shape, 3), *inside]:
        for level, expected in ((1, 1 + SECOND_PASS_BIAS / 2), (5, 5)):
            image = np.zeros(shape, np.float32)
            image[top : top + 3, left : left + 3] = level
            assert detect_logits(image)[0] == pytest.approx([expected], abs=1e-4)


def test_score_is_halfway_between_mean_and_maximum_logit():
    image = np.zeros((64, 64), np.float32)
    image[20:24, 20:32] = np.repeat([3, 9, 3], 4)
    assert detect_logits(image)[0] == pytest.approx([7], abs=1e-3)


def test_many_uncertain_targets_take_one_whole_frame_pass():
    image = np.zeros((256, 320), np.float32)
    levels = np.random.default_rng(1).uniform(0.5, 2, image[5::13, 6::13].shape)
    image[5::13, 6::13] = image[5::13, 7::13] = levels
    logits, scouted_pixel_count = detect_logits(image)
    assert logits == pytest.approx(levels.ravel() + SECOND_PASS_BIAS / 2, abs=1e-4)
    assert scouted_pixel_count == 2 * image.size


def test_a_crowd_is_whole_and_only_its_uncertain_targets_are_refined():
    image = np.zeros((512, 640), np.float32)
    levels = np.full(image[9::32, 9::32].shape, 6.0)
    levels[3, :5] = 1.5
    image[9::32, 9::32] = image[9::32, 10::32] = levels
    stub = StubNetworks()

    def refine_with_bias(*arguments):
        masks, cells = stub.refiner(*arguments)
        return masks, np.where(cells == 1.5, -8.5, cells)

    detections = Cascade(Networks(stub.scout, refine_with_bias, stub.decoder))(image)
    assert np.array_equal(detections.mask(), image > 0)
    expected = np.where(levels == 1.5, 0.3 * 1.5 + 0.7 * -8.5, 6).ravel()
    assert np.log(detections.score / (1 - detections.score)) == pytest.approx(expected, abs=1e-3)
    assert (stub.refined_patch_count, stub.scouted_pixel_count) == (32, image.size)


@pytest.mark.parametrize(
    ("radius", "is_soft", "expected"), [(4, True, 0), (14, True, 1), (14, False, 0)]
)
def test_only_large_masks_with_a_soft_edge_are_soft(radius, is_soft, expected):
    distance = np.hypot(*(np.indices((64, 64)) - 16))
    image = np.exp(-((distance / radius) ** 2)) if is_soft else distance < radius
    softness = measure_softness(find_components(distance < radius), image.astype(np.float32))
    assert softness.tolist() == [expected]
