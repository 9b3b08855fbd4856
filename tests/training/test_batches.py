import numpy as np
import pytest
import torch

import faintspot as fs
from faintspot.core.progress import no_progress
from faintspot.ops.components import find_components
from faintspot.ops.scaling import normalize_range
from faintspot.train.cascade.mining import mine_false_alarms
from faintspot.train.neural.centre_index import balance_sources
from faintspot.train.neural.muon import Muon
from faintspot.train.recipe import SourceSettings
from faintspot.train.single_frame.augmentation import blend_crops, warp_crops
from faintspot.train.single_frame.corpus import pack_frames, prepare_frame
from faintspot.train.single_frame.crops import Crops, cut_crops, transform_subset
from faintspot.train.single_frame.labels import BACKGROUND, TARGET, UNKNOWN, make_label_plane
from training.toy_data import TOY, make_corpus


def add_noise(signal):
    return normalize_range(np.random.default_rng(0).normal(size=signal.shape) + signal)


def test_labels_stay_on_targets_after_cropping_and_warping():
    torch.manual_seed(0)
    corpus = make_corpus(TOY)
    crops = cut_crops(corpus, corpus.sampler.targets.positions, torch.tensor(50), 128)
    assert torch.equal(crops.image > 0.5, crops.target > 0)
    assert crops.target.amax((1, 2, 3)).min() == 1
    warped = warp_crops(crops)
    assert warped.image[warped.target > 0.9].min() > 0.6 > warped.image[warped.target == 0].max()


def test_blending_keeps_targets_and_makes_the_added_ones_unknown():
    torch.manual_seed(0)
    corpus = make_corpus(TOY)
    crops = cut_crops(corpus, corpus.sampler.targets.positions, torch.tensor(50), 128)
    blended = blend_crops(crops, corpus)
    assert torch.equal(blended.target, crops.target)
    assert blended.image[blended.target > 0].min() > 0.5
    is_raised = blended.image - crops.image > 0.1
    assert is_raised.any()
    assert not blended.known[is_raised].any()


@pytest.mark.parametrize("fraction", [0, 0.06, 0.5, 1])
def test_transform_subset_changes_the_requested_fraction(fraction):
    torch.manual_seed(0)
    crops = Crops(*torch.zeros(3, 6, 1, 1, 1))
    for _ in range(500):
        transform_subset(crops, lambda part: part._replace(image=part.image + 1), fraction)
    assert crops.image.mean() / 500 == pytest.approx(fraction, abs=0.015)


@pytest.mark.parametrize(
    ("kind", "window"), [("box", np.s_[17:27, 26:39]), ("point", np.s_[21, 33])]
)
def test_loose_box_or_point_gives_the_target_mask(kind, window):
    target, annotation = np.zeros((2, 60, 60), bool)
    target[20:23, 30:35] = annotation[window] = True
    plane = make_label_plane(add_noise(30 * target), fs.Truth(find_components(annotation), kind))
    assert np.array_equal(plane == TARGET, target)


def test_engines_in_one_box_become_one_component():
    engines, box = np.zeros((2, 60, 60), bool)
    engines[28:32, 18:22] = engines[28:32, 38:42] = box[24:36, 14:46] = True
    plane = make_label_plane(add_noise(30 * engines), fs.Truth(find_components(box), "box"))
    assert len(find_components(plane == TARGET)) == 1
    assert (plane[engines] == TARGET).all()


def test_box_around_a_dark_target_is_unknown():
    target, box = np.zeros((2, 60, 60), bool)
    target[20:23, 30:35] = box[17:27, 26:39] = True
    plane = make_label_plane(add_noise(-30 * target), fs.Truth(find_components(box), "box"))
    assert set(plane[box]) == {UNKNOWN}


def test_unreviewed_and_ignored_pixels_are_unknown():
    right, wrong = np.zeros((2, 100, 100), bool)
    right[10:13, 10:13] = wrong[50:53, 50:53] = True
    image, targets = normalize_range(right | wrong), find_components(right)
    reviewed = fs.Truth(targets, "box", complete=False, rejected=find_components(wrong))
    probes = ([11, 51, 90], [11, 51, 20])
    assert make_label_plane(image, reviewed)[probes].tolist() == [TARGET, BACKGROUND, UNKNOWN]
    ignoring = fs.Truth(targets, ignored=find_components(wrong))
    assert make_label_plane(image, ignoring)[probes].tolist() == [TARGET, UNKNOWN, BACKGROUND]


def test_source_weights_follow_the_recipe_or_the_root_of_the_size():
    weights = balance_sources([[1] * 100, [1] * 4, [], [2, 6]], [None, None, None, 0.4])
    assert weights[:100].sum() / weights[100:104].sum() == pytest.approx(5)
    assert weights[104:] == pytest.approx([0.1, 0.3])


def test_muon_steps_along_the_singular_vectors_of_the_gradient():
    torch.manual_seed(0)
    filters = [torch.zeros(4, n, 3, 3).to(memory_format=torch.channels_last) for n in (2, 5)]
    for weights in filters:
        weights.grad = torch.randn_like(weights)
    Muon(filters, torch.tensor(1.0), 0, torch.float32).step()
    for weights in filters:
        left, _, right = torch.linalg.svd(weights.grad.flatten(1), full_matrices=False)
        assert torch.cosine_similarity(-weights.flatten(), (left @ right).flatten(), 0) > 0.97
        assert 0.13 < weights.square().mean().sqrt() < 0.25


def test_mining_marks_the_tiles_with_unlabelled_spots_in_reliable_sources():
    class BrightnessScout(torch.nn.Module):
        def forward(self, image):
            return (40 * (torch.nn.functional.max_pool2d(image, 4) - 0.6),)

    labelled, unlabelled = np.zeros((2, 90, 280), bool)
    labelled[40:43, 40:45] = unlabelled[60:63, 230:235] = True
    frame = prepare_frame(
        fs.Frame(add_noise(30 * (labelled | unlabelled))), fs.Truth(find_components(labelled))
    )
    sources = [(SourceSettings(has_unlabelled_targets=flag), [frame]) for flag in (False, True)]
    corpus = pack_frames(sources, 1, 0, "cpu")
    mine_false_alarms(BrightnessScout(), corpus, no_progress)
    assert corpus.sampler.tiles.errors.tolist() == pytest.approx([0, 0, 1, 0, 0, 0], abs=0.01)
