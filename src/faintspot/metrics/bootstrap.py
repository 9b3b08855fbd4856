"""Percentile bootstrap intervals of metrics, and of the paired difference of two methods.

Stills are resampled individually. Sequences are resampled whole, because their frames are
correlated.
"""

from dataclasses import fields
from functools import lru_cache
from math import nan
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from faintspot.metrics.counts import Counts
from faintspot.metrics.frame_counts import FrameCounts

RESAMPLE_COUNT = 1000
CONFIDENCE = 0.95
MIN_SAMPLE_COUNT = 2
_SEED = 0
_METRICS = tuple(name for name, member in vars(Counts).items() if isinstance(member, property))


class Estimate(NamedTuple):
    """A value, with the bounds of its 95% interval."""

    value: float
    low: float
    high: float


def estimate_intervals(counts: FrameCounts) -> dict[str, Estimate]:
    """Return the estimate of each metric of `Counts` that is defined. Empty for one sample."""
    if len(counts.samples) < MIN_SAMPLE_COUNT:
        return {}
    return _compute_percentiles(_resample_metrics(counts.sum_by_sample().tobytes()))


def estimate_differences(first: FrameCounts, second: FrameCounts) -> dict[str, Estimate]:
    """Return the estimates of `first` minus `second`, on the samples that both have in full."""
    first_rows, second_rows = (
        {sample: row for row, sample in enumerate(counts.samples)} for counts in (first, second)
    )
    common = [sample for sample in first_rows if sample in second_rows]
    if len(common) < MIN_SAMPLE_COUNT:
        return {}
    # The seed and the sample count are equal, so both draw the same resamples.
    minuend, subtrahend = (
        _resample_metrics(counts.sum_by_sample()[[rows[sample] for sample in common]].tobytes())
        for counts, rows in [(first, first_rows), (second, second_rows)]
    )
    return _compute_percentiles(minuend - subtrahend)


@lru_cache(maxsize=64)
def _resample_metrics(table_bytes: bytes) -> NDArray[np.float64]:
    """Return `_METRICS` as columns: row 0 for the samples as they are, then one per resample."""
    table = np.frombuffer(table_bytes).reshape(-1, len(fields(Counts)))
    rng, size = np.random.default_rng(_SEED), len(table)
    sums = [table.sum(axis=0)]
    for _ in range(RESAMPLE_COUNT):
        sums.append(np.bincount(rng.integers(size, size=size), minlength=size) @ table)
    resamples = (Counts(*row.tolist()) for row in sums)
    return np.array([[getattr(counts, name) for name in _METRICS] for counts in resamples])


def _compute_percentiles(metrics: NDArray[np.float64]) -> dict[str, Estimate]:
    """A resample in which a metric is undefined, such as one with no target, is excluded."""
    estimates = {}
    ranks = (1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2
    for name, (value, *_), column in zip(_METRICS, metrics[:1].T, metrics[1:].T, strict=True):
        if not np.isnan(value):
            defined = column[~np.isnan(column)]
            low, high = np.quantile(defined, ranks).tolist() if len(defined) else (nan, nan)
            estimates[name] = Estimate(float(value), low, high)
    return estimates
