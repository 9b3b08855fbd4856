from pathlib import Path

import numpy as np
import pytest

import faintspot as fs
from faintspot.datasets.dataset import Sample
from faintspot.metrics.counts import Counts
from faintspot.metrics.matching import match
from faintspot.ops.components import find_components
from faintspot.synthesis.scenes import render_scene
from faintspot.synthesis.textures import make_fractal_noise
from faintspot.train.recipe import Recipe
from faintspot.train.splitting import assign_folds, split_datasets, subsample_frames
from faintspot.train.validation import Criterion, choose_threshold, sweep_thresholds
from training.toy_data import TOY, make_dataset

THRESHOLDS = [0.1, 0.3, 0.5, 0.7, 0.9]
CLIP = Sample("clip", Path("clip"), list(TOY).__iter__)


def make_curve(targets, hits, false_targets):
    return [
        Counts(1, targets, hit, false, complete_frames=1, pixels=10**6, false_pixels=10 * false)
        for hit, false in zip(hits, false_targets, strict=True)
    ]


@pytest.mark.parametrize("seed", range(3))
def test_frames_of_one_scene_stay_on_one_side(seed):
    rng = np.random.default_rng(seed)
    scenes = [100 * make_fractal_noise((96, 128), rng, 12) for _ in range(8)]
    truth = fs.Truth(fs.Detections.of((96, 128)))
    frames = [(fs.Frame(scene + rng.normal(0, 5, scene.shape)), truth) for scene in scenes * 5]
    (split,) = split_datasets([make_dataset(frames)], Recipe(validation_fraction=0.25), seed)
    training, validation = (
        {int(sample.name) % 8 for sample in part.samples}
        for part in (split.training, split.validation)
    )
    assert (len(training), len(validation), len(training | validation)) == (6, 2, 8)


def test_single_clip_is_split_by_time():
    (split,) = split_datasets([fs.Dataset("clip", (CLIP,), True)], Recipe(), 0)
    assert list(split.training) + list(split.validation) == list(TOY)
    assert len(list(split.validation)) == 1


def test_hold_out_takes_a_whole_source_or_named_samples():
    frame = fs.Frame(render_scene((64, 64), np.random.default_rng(0)))
    other = make_dataset([(frame, fs.Truth(fs.Detections.of((64, 64))))] * 5, "other")
    first, second = split_datasets([TOY, other], Recipe(hold_out=("other", "toy/[37]")), 0)
    assert [sample.name for sample in first.validation.samples] == ["3", "7"]
    assert (len(second.training), len(second.validation)) == (0, 5)
    with pytest.raises(fs.UsageError, match="'tpyo' matches no sample"):
        split_datasets([TOY], Recipe(hold_out=("tpyo",)), 0)


def test_folds_are_balanced_and_never_split_a_group():
    groups = np.repeat(np.arange(9), [6, 5, 4, 3, 3, 3, 2, 2, 2])
    folds = assign_folds(groups, 3, 0)
    assert np.ptp(np.bincount(folds)) <= 2  # The size of the smallest group.
    assert all(len(set(folds[groups == group])) == 1 for group in range(9))


@pytest.mark.parametrize(("count", "expected"), [(1, [4]), (5, [1, 3, 5, 7, 9]), (99, range(10))])
def test_subsampled_frames_are_evenly_spaced(count, expected):
    frames = list(TOY)
    indices = [frames.index(pair) for pair in subsample_frames(CLIP, count)]
    assert indices == pytest.approx(list(expected), abs=4 if count == 1 else 0)


def test_sweep_equals_matching_at_each_threshold():
    rng = np.random.default_rng(0)
    scores = rng.random((40, 40), np.float32)
    evidence = find_components(rng.random((40, 40)) < 0.02, scores)
    truth = fs.Truth(evidence[::2])
    expected = [match(evidence.above(threshold), truth).counts for threshold in THRESHOLDS]
    assert sweep_thresholds([(evidence, truth)], THRESHOLDS) == expected


@pytest.mark.parametrize(
    ("criterion", "expected"),
    [
        (Criterion(name="fewest_errors"), 0.7),
        (Criterion(name="mean_f1"), 0.7),
        (Criterion(name="fa_limit", max_fa=6e-4), 0.5),
    ],
)
def test_criteria_pick_the_expected_threshold(criterion, expected):
    curves = {
        "labelled": make_curve(1000, [1000, 999, 995, 990, 700], [900, 400, 50, 10, 0]),
        "empty": make_curve(0, [0] * 5, [900, 400, 100, 0, 0]),
    }
    threshold, metrics = choose_threshold(curves, THRESHOLDS, criterion, 0.5)
    assert threshold == expected
    assert metrics["labelled"]["targets"] == 1000


def test_validation_without_targets_leaves_the_threshold():
    curves = {"empty": make_curve(0, [0] * 5, [900, 800, 700, 600, 0])}
    assert choose_threshold(curves, THRESHOLDS, Criterion(name="fewest_errors"), 0.4)[0] == 0.4
