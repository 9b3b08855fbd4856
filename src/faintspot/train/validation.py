"""The one threshold sweep, and the named criteria that choose a threshold from it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from statistics import median_low
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from faintspot.core.detections import Detections
from faintspot.core.detector import Evidence
from faintspot.core.truth import Truth
from faintspot.metrics.counts import Counts
from faintspot.metrics.matching import Matcher
from faintspot.train.recipe import Settings

type Curve = list[Counts]
"""The counts of one source at each threshold of a grid."""

_METRICS = ("frames", "targets", "iou", "pd", "fa", "f1", "false_per_frame")


class Criterion(Settings):
    """How a threshold is chosen.

    `fewest_errors` minimises misses plus false targets over all sources. `mean_f1` maximises the
    mean F1 of the sources that have targets, each charged with the false targets of the target-free
    ones. `fa_limit` takes the lowest threshold at which a labelled source has at most `max_fa`.
    """

    name: Literal["fewest_errors", "mean_f1", "fa_limit"]
    max_fa: float = 0.0
    """False pixels per pixel."""
    fa_source: Literal["cleanest", "median"] = "cleanest"
    """Which labelled source is held to `max_fa`. In others, unlabelled targets count as false."""


def sweep_thresholds(
    frames: Iterable[tuple[Evidence, Truth]], thresholds: Sequence[float]
) -> Curve:
    """Return the summed counts of `frames` at each threshold."""
    curve = [Counts()] * len(thresholds)
    for evidence, truth in frames:
        matcher, cache = Matcher(truth), dict[int, Counts]()
        for index, threshold in enumerate(thresholds):
            # A threshold only selects rows of a table, so equal row counts give equal matches.
            is_table = isinstance(evidence, Detections)
            key = int((evidence.score >= threshold).sum()) if is_table else index  # type: ignore[attr-defined]
            if key not in cache:
                cache[key] = matcher(evidence.above(threshold)).counts
            curve[index] += cache[key]
    return curve


def add_curves(curves: Iterable[Curve]) -> Curve:
    return [sum(column, Counts()) for column in zip(*curves, strict=True)]


def choose_threshold(
    curves: Mapping[str, Curve], thresholds: Sequence[float], criterion: Criterion, default: float
) -> tuple[float, dict[str, dict[str, float]]]:
    """Return the threshold that `criterion` picks, and each source's metrics at it.

    `thresholds` are rising probabilities. Weak evidence leaves the threshold near `default`, and
    validation data without targets never moves it: it cannot show what a higher one would lose.
    """
    logits, default_logit = _compute_logits(thresholds), _compute_logits([default])
    distance = (logits - default_logit) ** 2
    labelled = [curve for curve in curves.values() if curve[0].targets]
    if not labelled:
        return default, summarise_curves(curves, int(distance.argmin()))
    total = add_curves(curves.values())
    if criterion.name == "fewest_errors":
        errors = [c.targets - c.hits + c.false_targets + c.rejected for c in total]
        best = int(np.argmin(_smooth(errors, logits) + 0.5 * distance))
    elif criterion.name == "mean_f1":
        f1 = _compute_mean_f1(labelled, [c for c in curves.values() if not c[0].targets])
        best = int(np.argmax(_smooth(f1, logits) - 0.5 * distance / total[0].targets))
    else:
        best = _find_fa_limit(labelled, total, criterion)
    return round(float(thresholds[best]), 3), summarise_curves(curves, best)


def summarise_curves(curves: Mapping[str, Curve], index: int) -> dict[str, dict[str, float]]:
    """Return the defined metrics of each non-empty source at one threshold, for the provenance."""
    return {
        name: {
            metric: value if isinstance(value, int) else float(f"{value:.4g}")
            for metric in _METRICS
            if not math.isnan(value := getattr(curve[index], metric))
        }
        for name, curve in curves.items()
        if curve[index].frames
    }


def _compute_logits(probabilities: Sequence[float]) -> NDArray[np.float64]:
    clipped = np.clip(probabilities, 1e-6, 1 - 1e-6)
    return np.log(clipped / (1 - clipped))


def _smooth(values: Sequence[float], logits: NDArray[np.float64]) -> NDArray[np.float64]:
    """Average over about one logit: errors are few, so their curve is noisy."""
    weights = np.exp(-(np.subtract.outer(logits, logits) ** 2))
    return weights @ values / weights.sum(1)


def _compute_mean_f1(labelled: Sequence[Curve], empty: Sequence[Curve]) -> list[float]:
    scores = []
    for index, background in enumerate(add_curves([[Counts()] * len(labelled[0]), *empty])):
        share = Counts(false_targets=background.false_targets // len(labelled))
        scores.append(float(np.mean([(curve[index] + share).f1 for curve in labelled])))
    return scores


def _find_fa_limit(labelled: Sequence[Curve], total: Curve, criterion: Criterion) -> int:
    """Only thresholds within 10% of the best F1 count, in case the limit is out of reach."""
    f1 = np.nan_to_num([counts.f1 for counts in total])
    for index in np.flatnonzero(f1 >= 0.9 * f1.max()).tolist():
        if rates := [curve[index].fa for curve in labelled if curve[index].pixels]:
            rate = min(rates) if criterion.fa_source == "cleanest" else median_low(rates)
            if rate <= criterion.max_fa:
                return index
    return int(f1.argmax())
