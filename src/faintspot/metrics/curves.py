"""Counts at a grid of thresholds, from one analysis of each frame."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import exp, sinh

import numpy as np

from faintspot.core.detections import Detections
from faintspot.core.detector import Evidence
from faintspot.core.frame import ScoreMap
from faintspot.metrics.counts import Counts, make_pixel_fields
from faintspot.metrics.exact_sweep import SWEPT_COUNTS
from faintspot.metrics.matching import Matcher
from faintspot.metrics.step_function import StepFunction

type Curve = tuple[tuple[float, Counts], ...]
"""Thresholds in ascending order, each with its counts."""

MAX_FALSE_TARGETS = 1000
"""A frame is not matched at a threshold that gives more false targets than this."""
_STEPS_PER_OCTAVE = 4
_STEPS_PER_LOGIT = 2


def make_threshold_grid(
    threshold: float, down: int = 10, up: int = 16, stride: int = 1
) -> list[float]:
    """Return ascending thresholds from `down` steps below `threshold` to `up` steps above it."""
    steps = [step for step in range(-down, up + 1) if step and step % stride == 0]
    return sorted({threshold, *(float(f"{_shift_threshold(threshold, k):.5g}") for k in steps)})


def _shift_threshold(threshold: float, steps: float) -> float:
    """Return the threshold `steps` grid steps away, on a scale that suits its magnitude.

    Steps are uniform in logit for a threshold in (0, 1), and geometric above that. For a
    threshold of 0 or less, which may be a logit, they grow with their distance from it.
    """
    if threshold <= 0:
        return threshold + 0.1 * max(-threshold, 1) * sinh(steps / 3)
    if threshold >= 1:
        return threshold * 2 ** (steps / _STEPS_PER_OCTAVE)
    return threshold / (threshold + (1 - threshold) * exp(-steps / _STEPS_PER_LOGIT))


def sweep_grid(
    evidence: Evidence, matcher: Matcher, thresholds: Sequence[float], known: Mapping[float, Counts]
) -> Iterator[tuple[float, Counts]]:
    """Yield the counts at each threshold in descending order, until `MAX_FALSE_TARGETS`.

    Each threshold has its own detections, because a score map's components grow and merge.
    The thresholds in `known` are not matched again.
    """
    previous: Detections | None = None
    counts = Counts()
    for threshold in sorted(thresholds, reverse=True):
        if threshold in known:
            if known[threshold].false_targets > MAX_FALSE_TARGETS:
                return
            yield threshold, known[threshold]
            continue
        detections = evidence.above(threshold)
        if len(detections) > MAX_FALSE_TARGETS + len(matcher.truth.targets):
            return
        if previous is None or not _have_equal_geometry(detections, previous):
            counts = matcher(detections).counts
        previous = detections
        yield threshold, counts


def get_counts_at_thresholds(
    steps: StepFunction, scores: ScoreMap, matcher: Matcher, thresholds: Sequence[float]
) -> dict[float, Counts]:
    """Return the counts at those of `thresholds` that one frame's exact sweep has covered.

    `scores` has the highest score of each pixel. The truth must consist of complete masks.
    """
    if not steps.frames or matcher.rule.name == "mwirstd":
        return {}
    grid = np.array([threshold for threshold in thresholds if threshold > steps.floor])
    levels, totals = steps.accumulate()
    swept = np.vstack([[0, 0, 0], totals])[(-levels).searchsorted(-grid, side="right")]
    is_scored = scores > steps.floor
    if matcher.ignored_mask is not None:
        is_scored &= ~matcher.ignored_mask
    intersections, predicted = (
        (len(values) - np.sort(values).searchsorted(grid)).tolist()
        for values in (scores.take(matcher.true_pixels), scores[is_scored])
    )
    empty = matcher(matcher.truth.targets[:0]).counts
    return {
        threshold: replace(
            empty,
            **dict(zip(SWEPT_COUNTS, row, strict=True)),
            **make_pixel_fields(intersections[index], predicted[index], empty.true_pixels),
        )
        for index, (threshold, row) in enumerate(zip(grid.tolist(), swept.tolist(), strict=True))
    }


def _have_equal_geometry(first: Detections, second: Detections) -> bool:
    return (
        len(first) == len(second)
        and all(
            getattr(first, name).tobytes() == getattr(second, name).tobytes()
            for name in ("x", "y", "left", "top", "label")
        )
        and all(
            mask is other or (mask.shape == other.shape and mask.tobytes() == other.tobytes())
            for mask, other in zip(first.masks, second.masks, strict=True)
        )
    )
