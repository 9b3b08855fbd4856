"""The peaks of the network's heat map, merged with those of the matched filter."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from faintspot.core.frame import ScoreMap
from faintspot.methods.motion.change_detection import (
    MAX_CHANGE_SNR,
    MIN_CHANGE_SNR,
    find_change_peaks,
)
from faintspot.methods.motion.network import HEATMAP_STRIDE
from faintspot.ops.jit import compile_cached

PEAK_FEATURES = ("logit", "network_logit", "logit_drop", "change_snr")
"""`logit` is the network's, or one derived from `change_snr` if that is higher."""
MIN_LOGIT = -2.4
_LOGITS_PER_SNR = 0.8
_MAX_CHANGE_LOGIT = -0.6
_SAME_PEAK_RADIUS = 3.0
_MIN_PIXELS_PER_CANDIDATE = 100


def collect_peaks(logits: ScoreMap, snr: ScoreMap, is_gaussian: bool) -> NDArray[np.float64]:
    """Return x, y and the `PEAK_FEATURES` of both maps' peaks, in descending order of logit."""
    peaks = np.empty((logits.size // 4 + 1, 4))
    peaks = peaks[: _find_peaks(logits, peaks)]
    if is_gaussian and len(extra := find_change_peaks(snr)):
        extra = extra[~_is_near(extra, peaks)]
        cell_x, cell_y = (extra // HEATMAP_STRIDE).T
        peaks = np.vstack([peaks, np.column_stack([extra, logits[cell_y, cell_x], 0 * cell_x])])
    table = _add_change_features(peaks, snr)
    return np.asarray(table)[
        np.argsort(-table[:, 2], kind="stable")[: snr.size // _MIN_PIXELS_PER_CANDIDATE + 1]
    ]


@compile_cached(error_model="numpy")
def _find_peaks(logits: Any, peaks: Any) -> int:
    """Write x, y, the logit and its drop to the mean neighbour of each maximum."""
    (height, width), count = logits.shape, 0
    for y in range(height):
        for x in range(width):
            peak = logits[y, x]
            if peak <= MIN_LOGIT or count == len(peaks):
                continue
            is_peak, total, weights, x_sum, y_sum = True, 0.0, 0.0, 0.0, 0.0
            for k in range(9):
                v, u = (
                    min(max(y + k // 3 - 1, 0), height - 1),
                    min(max(x + k % 3 - 1, 0), width - 1),
                )
                is_peak = logits[v, u] <= peak
                if not is_peak:
                    break
                weight = np.exp(logits[v, u] - peak)
                total, weights = total + logits[v, u], weights + weight
                x_sum, y_sum = x_sum + weight * u, y_sum + weight * v
            if is_peak:
                peaks[count, 0] = HEATMAP_STRIDE * x_sum / weights + 0.5
                peaks[count, 1] = HEATMAP_STRIDE * y_sum / weights + 0.5
                peaks[count, 2], peaks[count, 3] = peak, peak - total / 9
                count += 1
    return count


@compile_cached()
def _is_near(points: Any, peaks: Any) -> Any:
    """Return which `points` coincide with one of `peaks`, which are in raster order."""
    is_near = np.zeros(len(points), np.bool_)
    # A peak's centroid is within one cell of its row.
    radius = _SAME_PEAK_RADIUS + 2 * HEATMAP_STRIDE
    for index in range(len(points)):
        x, y = points[index, 0], points[index, 1]
        low, high = 0, len(peaks)
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if peaks[middle, 1] < y - radius else (low, middle)
        while low < len(peaks) and peaks[low, 1] <= y + radius:
            is_near[index] |= (
                max(abs(peaks[low, 0] - x), abs(peaks[low, 1] - y)) <= _SAME_PEAK_RADIUS
            )
            low += 1
    return is_near


@compile_cached()
def _add_change_features(peaks: Any, snr: Any) -> Any:
    table = np.empty((len(peaks), 2 + len(PEAK_FEATURES)))
    for index in range(len(peaks)):
        x, y, change = round(peaks[index, 0]), round(peaks[index, 1]), 0.0
        for v in range(max(y - 1, 0), min(y + 2, snr.shape[0])):
            for u in range(max(x - 1, 0), min(x + 2, snr.shape[1])):
                change = max(change, abs(snr[v, u]))
        logit = min(MIN_LOGIT + _LOGITS_PER_SNR * (change - MIN_CHANGE_SNR), _MAX_CHANGE_LOGIT)
        row, peak = table[index], peaks[index]
        row[0], row[1], row[3], row[4] = peak[0], peak[1], peak[2], peak[3]
        row[2] = max(peak[2], logit if change < MAX_CHANGE_SNR else MIN_LOGIT)
        row[5] = np.arcsinh(change)
    return table
