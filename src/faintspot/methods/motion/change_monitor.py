"""Where a frame differs from the running mean of the frames before it, without registration."""

from collections import deque
from itertools import product
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from faintspot.core.frame import Mask, ScoreMap
from faintspot.methods.motion.change_detection import (
    FILTER_GAIN,
    MEAN_TO_SIGMA,
    apply_matched_filter,
    divide_by_cells,
)
from faintspot.methods.motion.local_mean import (
    average_cells,
    interpolate_columns,
    smooth_cells,
)
from faintspot.methods.motion.median import get_median
from faintspot.methods.motion.significance import MIN_COMPRESSED_SNR, SignificanceTest
from faintspot.ops.jit import compile_cached

_BACKGROUND_LENGTH = 8
"""The time constant of the running mean, in frames."""
_MIN_BACKGROUND_COUNT = 3
_MAX_LOCAL_NOISE = 1.5
"""Relative to the frame's median. More local variance than this is change, and not noise."""
_MAX_NOISE_RISE = 1.3
_BLOCK_SIZE = 128
_WHITENESS_RANGE = (0.5, 1.5)
"""Filtered temporal noise, relative to what white noise at the frame's own level would give."""
_ARTEFACT_MARGIN = 2.0
_ARTEFACT_HISTORY = 16
_MIN_WHITE_NOISE, _ARTEFACT_RANGE = 1.7, (6.0, 18.0)
"""In units of the quantisation noise bound, which is half a count."""
_MAX_CHANGED_FRACTION = 0.1


class Change(NamedTuple):
    cells: Mask | None
    """True for each cell that holds a change, or None if any part of the frame may have changed."""
    is_noisier: bool = False
    """Whether the whole frame differs more than the previous one did, as when a pan starts."""


class ChangeMonitor:
    """Tests the consecutive frames of a still camera."""

    def __init__(self, detail: ScoreMap) -> None:
        self._background, self._difference = detail.copy(), np.empty_like(detail)
        self._test = SignificanceTest(detail.shape)
        self._artefacts: deque[float] = deque(maxlen=_ARTEFACT_HISTORY)
        self._count, self._sigma = 1, np.inf

    def update(
        self, detail: ScoreMap, gain: float, noise: tuple[float, float], is_drifting: bool
    ) -> Change:
        """Add a frame, whose contrast is `gain` times the last one's. See `estimate_noise`."""
        white_sigma, min_sigma = (FILTER_GAIN * value for value in noise)
        self._count += 1
        rate = 1 / min(self._count, _BACKGROUND_LENGTH)
        _subtract_background(
            detail, np.float32(gain), np.float32(rate), self._background, self._difference
        )
        snr = apply_matched_filter(self._difference, self._test.get_next_map())
        sigmas = np.float32(MEAN_TO_SIGMA) * smooth_cells(average_cells(snr))
        median_sigma = get_median(sigmas)
        # Drifting texture inflates the temporal variance, but not the noise of a single frame.
        sigma = max(min(median_sigma, white_sigma) if is_drifting else median_sigma, min_sigma)
        is_noisier, self._sigma = sigma > _MAX_NOISE_RISE * gain * self._sigma, sigma
        artefact = self._estimate_artefact(snr, median_sigma, noise)
        floor = max(min_sigma, artefact / MIN_COMPRESSED_SNR)
        sigmas = np.maximum(np.minimum(sigmas, _MAX_LOCAL_NOISE * sigma), floor)
        divide_by_cells(snr, interpolate_columns(sigmas))
        cells = self._test.mark_cells(artefact > 0)
        is_valid = self._count > _MIN_BACKGROUND_COUNT and cells.mean() <= _MAX_CHANGED_FRACTION
        return Change(cells if is_valid else None, is_noisier)

    def _estimate_artefact(
        self, filtered: ScoreMap, sigma: float, noise: tuple[float, float]
    ) -> float:
        """Return the change that compression artefacts stay below, or 0 for white noise.

        Lossy compression passes the largest noise peaks, for several frames, and removes the rest.
        """
        (pixel_noise, min_noise), level = noise, 0.0
        # A flock has heavy tails too, but it leaves the noise white.
        whiteness = sigma / (FILTER_GAIN * pixel_noise)
        is_white = _WHITENESS_RANGE[0] < whiteness < _WHITENESS_RANGE[1]
        if not is_white or pixel_noise < _MIN_WHITE_NOISE * min_noise:
            block_max = get_median(_find_block_maxima(filtered)) / min_noise
            if block_max < _ARTEFACT_RANGE[1]:
                level = float(np.clip(_ARTEFACT_MARGIN * block_max, *_ARTEFACT_RANGE))
        self._artefacts.append(level)
        return max(self._artefacts) * min_noise


@compile_cached(fastmath=True)
def _subtract_background(detail: Any, gain: Any, rate: Any, background: Any, output: Any) -> None:
    for y in range(detail.shape[0]):
        for x in range(detail.shape[1]):
            level = gain * background[y, x]
            output[y, x] = difference = detail[y, x] - level
            background[y, x] = level + rate * difference


def _find_block_maxima(values: ScoreMap) -> NDArray[np.float64]:
    corners = product(*(range(0, length, _BLOCK_SIZE) for length in values.shape))
    blocks = (values[y : y + _BLOCK_SIZE, x : x + _BLOCK_SIZE] for y, x in corners)
    return np.array([cv2.norm(block, cv2.NORM_INF) for block in blocks])
