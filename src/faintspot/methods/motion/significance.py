"""Which peaks of a sequence of SNR maps are significant, alone or on a straight path.

Gaussian noise passes the test about once in 100 frames of 640 x 512.
"""

from collections import deque
from typing import Any

import numpy as np

from faintspot.core.frame import Mask, ScoreMap
from faintspot.methods.motion.change_detection import MIN_CHANGE_SNR, find_extrema
from faintspot.methods.motion.local_mean import CELL_SIZE
from faintspot.ops.jit import compile_cached

_MIN_SINGLE_SNR = 6.0
MIN_COMPRESSED_SNR, _MIN_COMPRESSED_STEP = 7.7, 3
"""Compression artefacts have heavy tails and last for several frames, but do not move."""
_MIN_PATH_SNR = 12.0
"""The sum over three frames, for a step of up to `_SLOW_STEP` pixels a frame."""
_SLOW_STEP, _MAX_STEP = 4, 100
_SNR_PER_LOG_STEP = 0.55
"""Keeps the false alarm rate level as the search area grows."""
_PATH_TOLERANCE = 1
_MIN_PIXELS_PER_PEAK = 2000
"""Denser peaks form paths by chance, at a cost that is quadratic in their number."""


class SignificanceTest:
    """Holds the last three SNR maps of a sequence."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._maps = deque(np.zeros((3, *shape), np.float32), 3)
        self._peaks = np.zeros((0, 2), np.intp)

    def get_next_map(self) -> ScoreMap:
        """Return the buffer to fill before `mark_cells`."""
        return self._maps[0]

    def mark_cells(self, is_compressed: bool) -> Mask:
        """Return which cells of the next map hold a significant peak, and advance."""
        self._maps.rotate(-1)
        snr = self._maps[-1]
        cells = np.zeros([-(-length // CELL_SIZE) for length in snr.shape], bool)
        earlier_peaks, self._peaks = self._peaks, find_extrema(snr, MIN_CHANGE_SNR)
        if len(earlier_peaks) * _MIN_PIXELS_PER_PEAK > snr.size:
            earlier_peaks = earlier_peaks[:0]
        limits = (
            (MIN_COMPRESSED_SNR, _MIN_COMPRESSED_STEP) if is_compressed else (_MIN_SINGLE_SNR, 0)
        )
        _mark_changes(tuple(self._maps), earlier_peaks, self._peaks, *limits, cells)
        return cells


@compile_cached(fastmath=True)
def _mark_changes(
    maps: Any, earlier_peaks: Any, peaks: Any, min_snr: float, min_step: int, cells: Any
) -> None:
    """Mark the significant `peaks` of the last of three `maps`. Peaks are in raster order."""
    (first, second, third), start = maps, 0
    for index in range(len(peaks)):
        x, y = peaks[index, 0], peaks[index, 1]
        sign, magnitude = np.sign(third[y, x]), abs(third[y, x])
        cell = y // CELL_SIZE, x // CELL_SIZE
        cells[cell] |= magnitude > min_snr
        while start < len(earlier_peaks) and earlier_peaks[start, 1] < y - _MAX_STEP:
            start += 1
        for other in range(start, len(earlier_peaks)):
            u, v = earlier_peaks[other, 0], earlier_peaks[other, 1]
            if cells[cell] or v > y + _MAX_STEP:
                break
            step = max(abs(x - u), abs(y - v))
            if not min_step <= step <= _MAX_STEP or sign * second[v, u] < 0:
                continue
            best = np.float32(0)
            top, left = 2 * v - y - _PATH_TOLERANCE, 2 * u - x - _PATH_TOLERANCE
            for row in range(max(top, 0), min(top + 2 * _PATH_TOLERANCE + 1, first.shape[0])):
                for column in range(
                    max(left, 0), min(left + 2 * _PATH_TOLERANCE + 1, first.shape[1])
                ):
                    best = max(best, sign * first[row, column])
            # One strong peak must not make a path out of two noise peaks.
            total = magnitude + min(sign * second[v, u], magnitude + 1) + min(best, magnitude + 1)
            penalty = _SNR_PER_LOG_STEP * np.log(max(step / _SLOW_STEP, 1.0))
            cells[cell] = total > _MIN_PATH_SNR + penalty
