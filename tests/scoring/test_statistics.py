"""Bootstrap intervals, paired differences and seed groups."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

import faintspot as fs
from faintspot.core.frame import Frame
from faintspot.core.truth import Truth
from faintspot.datasets.dataset import Dataset, Sample
from faintspot.metrics.seeds import get_seed_group_names
from scoring import IdentityDetector, make_dataset, make_points

TARGET = make_points((3, 3), shape=(8, 8))


@pytest.fixture(scope="module")
def ramp():
    """100 frames whose targets score 1 to 100."""
    return make_dataset(*[(TARGET.mask() * score, Truth(TARGET)) for score in range(1, 101)])


def test_pd_interval_matches_binomial_quantiles(ramp):
    value, low, high = fs.evaluate(IdentityDetector(30.5), ramp).intervals["pd"]
    assert value == 0.7
    assert [low, high] == pytest.approx(binom.ppf([0.025, 0.975], 100, 0.7) / 100, abs=0.015)


def test_difference_is_paired_by_image(ramp):
    first, second = (fs.evaluate(IdentityDetector(t), ramp) for t in (45.5, 50.5))
    value, low, high = first.compare(second)["pd"]
    assert value == pytest.approx(0.05)
    assert [low, high] == pytest.approx(binom.ppf([0.025, 0.975], 100, 0.05) / 100, abs=0.011)
    assert first.intervals["pd"].low < second.pd
    assert first.compare(first)["iou"] == (0, 0, 0)


def test_difference_uses_only_the_images_that_both_methods_scored(ramp):
    full = fs.evaluate(IdentityDetector(50.5), ramp)
    subset = fs.evaluate(IdentityDetector(50.5), replace(ramp, samples=ramp.samples[30:]))
    assert full.compare(subset)["pd"] == (0, 0, 0)


def test_sequences_are_resampled_whole():
    def make_sample(name, score):
        frames = [(Frame(TARGET.mask() * score, name, k), Truth(TARGET)) for k in range(20)]
        return Sample(name, name, lambda: iter(frames))

    dataset = Dataset("clips", (make_sample("hit", 2), make_sample("miss", 0)), sequential=True)
    result = fs.evaluate(IdentityDetector(1), dataset, single_frames=True)
    assert result.intervals["pd"] == (0.5, 0, 1)
    assert np.sum([counts.hits for name, _, counts in result.per_frame if name == "hit"]) == 20


@pytest.mark.parametrize(
    ("methods", "expected"),
    [
        (["r/UNet_seed0", "r/UNet_seed12", "r/ACM_seed0"], ["r/UNet", "r/UNet", "r/ACM_seed0"]),
        (["/r/UNet/seed-1", "/r/UNet/seed-2"], ["/r/UNet"] * 2),
        (["a-seed=1.onnx", "a-seed=2.onnx", "a#1", "a#2"], ["a.onnx", "a.onnx", "a", "a"]),
        (["ResNet18", "ResNet34", "linseed1", "linseed2"], None),
    ],
)
def test_only_names_that_differ_by_seed_are_grouped(methods, expected):
    assert list(get_seed_group_names(methods).values()) == (expected or methods)
