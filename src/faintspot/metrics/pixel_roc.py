"""The ROC curve of pixels, pooled over frames, and the area under it."""

from math import nan
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from faintspot.core.frame import ScoreMap
from faintspot.metrics.matching import Matcher
from faintspot.metrics.step_function import StepFunction

_DROPPED_BITS = 12
"""Scores keep 11 of their 23 mantissa bits, which bounds the number of unique thresholds."""
_MIN_SCORE = np.finfo(np.float32).min


class PixelRoc(NamedTuple):
    """The rates at each threshold in descending order, from (0, 0) to (1, 1)."""

    false_positive_rate: NDArray[np.float64]
    true_positive_rate: NDArray[np.float64]

    @property
    def auc(self) -> float:
        """The area under the curve by the trapezoidal rule, or NaN if the curve is empty."""
        if not len(self.true_positive_rate):
            return nan
        return float(np.trapezoid(self.true_positive_rate, self.false_positive_rate))


def count_pixel_scores(scores: ScoreMap, matcher: Matcher) -> StepFunction:
    """Return one frame's true and false positive pixel counts as a function of the threshold."""
    # Adding 0 turns -0.0 into 0.0.
    bits = (np.maximum(scores, _MIN_SCORE, dtype=np.float32) + 0).view(np.uint32)
    quantised = (bits >> _DROPPED_BITS << _DROPPED_BITS).view(np.float32)
    positives = quantised.take(matcher.true_pixels)
    if matcher.ignored_mask is not None:
        quantised = quantised[~matcher.ignored_mask]
    levels, totals = np.unique(quantised, return_counts=True)
    true = np.bincount(levels.searchsorted(positives), minlength=len(levels))
    increments = np.stack([true, totals - true], axis=1)
    return StepFunction([(levels[::-1].astype(np.float64), increments[::-1])], frames=1)


def compute_pixel_roc(pixel_counts: StepFunction) -> PixelRoc:
    """Return the curve, which is empty unless there are both target and background pixels."""
    if pixel_counts.frames:
        counts = pixel_counts.accumulate()[1]
        if len(counts) and counts[-1].all():
            true, false = np.vstack([[0, 0], counts / counts[-1]]).T
            return PixelRoc(false, true)
    return PixelRoc(np.empty(0), np.empty(0))
