"""Checking that fine-tuning has not cost a single-frame model its plain targets."""

from collections.abc import Iterable

import numpy as np

from faintspot.core.detector import Detector
from faintspot.core.frame import Frame
from faintspot.core.truth import Truth
from faintspot.metrics.counts import Counts
from faintspot.metrics.matching import match
from faintspot.ops.no_data import preprocess_pixels
from faintspot.ops.windows import crop_square
from faintspot.synthesis.targets import GaussianTarget, add_targets
from faintspot.train.splitting import LabelledFrame

_PROBE_SIZE = 192
_PROBE_COUNT = 12
_GRID_FRACTIONS = (0.27, 0.73)
_MIN_RETAINED_RECALL = 0.9
_MAX_F1_LOSS = 0.05


def make_probe_frames(frames: Iterable[Frame], seed: int) -> list[LabelledFrame]:
    """Return crops of `frames`, and as many noisy skies, each with four plain Gaussian targets."""
    rng = np.random.default_rng(seed)
    images = [preprocess_pixels(frame.pixels)[0] for frame in frames]
    probes = []
    for index in range(_PROBE_COUNT):
        image = images[index * len(images) // _PROBE_COUNT]
        centre_x, centre_y = rng.random(2) * image.shape[::-1]
        crop = crop_square(image, centre_x, centre_y, _PROBE_SIZE)[0].copy()
        sky = rng.normal(0, 0.02, (_PROBE_SIZE, _PROBE_SIZE)).astype(np.float32)
        for background in (crop, sky):
            height, width = background.shape
            targets = [
                GaussianTarget(x * width, y * height, rng.uniform(0.3, 0.8), rng.uniform(0.9, 2))
                for x in _GRID_FRACTIONS
                for y in _GRID_FRACTIONS
            ]
            added = add_targets(background, targets, 1)
            probes.append((Frame(background), Truth(added, complete=False)))
    return probes


def find_regression(
    start: Detector, tuned: Detector, probes: list[LabelledFrame], validation: list[LabelledFrame]
) -> str | None:
    """Describe how `tuned` is worse than `start`, or return None if it is not."""
    before, after = (_count_matches(detector, probes) for detector in (start, tuned))
    if after.hits < _MIN_RETAINED_RECALL * before.hits:
        return (
            f"it finds {after.hits} of {after.targets} plain targets, and its start {before.hits}"
        )
    before, after = (_count_matches(detector, validation) for detector in (start, tuned))
    # One error is allowed, since a small validation set cannot resolve less.
    if before.targets and after.f1 < before.f1 - max(_MAX_F1_LOSS, 1 / before.targets):
        return f"its F1 on the held-out frames is {after.f1:.2f}, and its start's {before.f1:.2f}"
    return None


def _count_matches(detector: Detector, frames: Iterable[LabelledFrame]) -> Counts:
    return sum((match(detector(frame), truth).counts for frame, truth in frames), Counts())
