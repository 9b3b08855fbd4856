"""A matched filter on the residual, which finds movers too faint for the network."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from faintspot.core.frame import ScoreMap
from faintspot.methods.motion.local_mean import (
    average_cells,
    interpolate_columns,
    interpolate_row,
    smooth_cells,
)
from faintspot.methods.motion.median import get_median
from faintspot.ops.jit import compile_cached

_FILTER = cv2.getGaussianKernel(7, 1.1).astype(np.float32).ravel()
FILTER_GAIN = 0.26
"""The standard deviation of filtered white noise of unit variance."""
MEAN_TO_SIGMA = 1.25
_SAMPLE_COUNT = 3000
_MIN_SAMPLE_STRIDE = 3
"""Closer samples are correlated by the filter."""
_MIN_ERROR_REDUCTION = 0.97
MIN_CHANGE_SNR = 3.5
MAX_CHANGE_SNR = 10.0
"""The network has judged any stronger change."""
_MIN_MEDIAN_SNR = 0.45
"""Gaussian noise has 0.67. Lossy compression removes faint targets with the noise, and has less."""
_MIN_PIXELS_PER_PEAK = 2000
_BORDER = 10
"""Nearer the edge, the box mean of a moving scene differs between frames."""
_STENCIL = ((0, 0), (0, -1), (0, 1), (-1, 0), (1, 0))
_PEAK_RADIUS = 2


def apply_matched_filter(values: ScoreMap, output: ScoreMap | None = None) -> ScoreMap:
    """Return `values` filtered by the Gaussian of a point target."""
    return np.asarray(cv2.sepFilter2D(values, -1, _FILTER, _FILTER, output), np.float32)


def compute_change_snr(
    detail: ScoreMap, residual: ScoreMap, min_noise: float, change: ScoreMap, scratch: ScoreMap
) -> ScoreMap:
    """Return the filtered `residual` in units of its local standard deviation.

    `min_noise` is the lower bound on the pixel noise that quantisation sets. The result is written
    to `change`, and `scratch` is overwritten.
    """
    if (kernel := _fit_resampling_error(detail, residual)) is not None:
        cv2.filter2D(np.subtract(detail, residual, out=change), -1, kernel, scratch)
        residual = np.subtract(residual, scratch, out=scratch)
    apply_matched_filter(residual, change)
    cells = smooth_cells(average_cells(change, _BORDER * (min(change.shape) > 4 * _BORDER)))
    sigmas = np.float32(MEAN_TO_SIGMA) * cells + np.float32(FILTER_GAIN * min_noise)
    divide_by_cells(change, interpolate_columns(sigmas))
    return change


def has_gaussian_noise(snr: ScoreMap) -> bool:
    sample = np.abs(snr[::7, ::7])
    return bool(2 * np.count_nonzero(sample >= _MIN_MEDIAN_SNR) >= sample.size)


def find_change_peaks(snr: ScoreMap) -> NDArray[np.intp]:
    """Return the (x, y) of the faint extrema of `snr`, strongest first."""
    peaks = find_extrema(snr, MIN_CHANGE_SNR)
    values = np.abs(snr[peaks[:, 1], peaks[:, 0]])
    is_inside = ((peaks >= _BORDER) & (peaks < np.subtract(snr.shape[::-1], _BORDER))).all(axis=1)
    is_valid = is_inside & (values < MAX_CHANGE_SNR)
    return peaks[is_valid][np.argsort(-values[is_valid])[: snr.size // _MIN_PIXELS_PER_PEAK + 2]]


@compile_cached(fastmath={"nnan", "contract"}, error_model="numpy")
def divide_by_cells(values: Any, strips: Any) -> None:
    """Divide `values` in place by the map whose `interpolate_columns` is `strips`."""
    divisors = np.empty(values.shape[1], np.float32)
    for y in range(values.shape[0]):
        interpolate_row(strips, y, divisors)
        for x in range(values.shape[1]):
            values[y, x] /= divisors[x]


def find_extrema(values: ScoreMap, min_magnitude: float) -> NDArray[np.intp]:
    """Return the (x, y) of the maxima of the magnitude over 5 x 5 that exceed `min_magnitude`."""
    peaks = np.empty((values.size // _PEAK_RADIUS**2 + 1, 2), np.intp)
    return peaks[: _find_extrema(values, np.float32(min_magnitude), peaks)].copy()


@compile_cached(fastmath=True)
def _find_extrema(values: Any, min_magnitude: Any, peaks: Any) -> int:
    (height, width), count, run = values.shape, 0, 64
    for y in range(height):
        for left in range(0, width, run):
            # Most runs hold no peak, which a vectorised test finds out.
            start, has_peak = np.uintp(left), np.int32(0)
            for k in range(np.uintp(min(run, width - left))):
                has_peak |= np.int32(abs(values[y, start + k]) > min_magnitude)
            for x in range(left, min(left + run, width) if has_peak else left):
                magnitude = abs(values[y, x])
                if magnitude <= min_magnitude or count == len(peaks):
                    continue
                is_peak = True
                for v in range(max(y - _PEAK_RADIUS, 0), min(y + _PEAK_RADIUS + 1, height)):
                    for u in range(max(x - _PEAK_RADIUS, 0), min(x + _PEAK_RADIUS + 1, width)):
                        is_peak &= abs(values[v, u]) <= magnitude
                if is_peak:
                    peaks[count, 0], peaks[count, 1] = x, y
                    count += 1
    return count


def _fit_resampling_error(detail: ScoreMap, residual: ScoreMap) -> ScoreMap | None:
    """Return the 3 x 3 kernel on the scene that predicts `residual`, if it explains a part of it.

    In strong clutter, small errors of gain, shift and blur exceed the noise. The scene is `detail`
    minus `residual`, and the fit is to a sample of both after the matched filter.
    """
    stride = max(_MIN_SAMPLE_STRIDE, int((detail.size / _SAMPLE_COUNT) ** 0.5))
    changes = _sample_filtered(residual, stride)
    terms, values = _sample_filtered(detail, stride) - changes, changes[0]
    error = get_median(np.abs(values))
    weighted = terms * (np.abs(values) < 5 * error)  # Targets are outliers.
    coefficients = np.linalg.lstsq(weighted @ terms.T, weighted @ values)[0]
    if get_median(np.abs(values - coefficients @ terms)) >= _MIN_ERROR_REDUCTION * error:
        return None
    kernel = np.zeros((3, 3), np.float32)
    kernel[tuple(np.transpose(_STENCIL) + 1)] = coefficients
    return kernel


@compile_cached(fastmath=True)
def _sample_filtered(image: Any, stride: int) -> Any:
    """Return the filtered `image` at each offset of `_STENCIL` from a grid of pixels."""
    margin, (height, width) = len(_FILTER) // 2 + 1, image.shape
    grid_y, grid_x = range(margin, height - margin, stride), range(margin, width - margin, stride)
    samples = np.empty((len(_STENCIL), len(grid_y) * len(grid_x)))
    rows, index = np.empty((3, width), np.float32), 0
    for y in grid_y:
        for v in range(3):
            top = np.uintp(y + v - margin)
            for x in range(width):
                total = np.float32(0)
                for k in range(len(_FILTER)):
                    total += _FILTER[k] * image[top + np.uintp(k), x]
                rows[v, x] = total
        for x in grid_x:
            for term in range(len(_STENCIL)):
                dy, dx = _STENCIL[term]
                left, total = np.uintp(x + dx + 1 - margin), np.float32(0)
                for k in range(len(_FILTER)):
                    total += _FILTER[k] * rows[1 + dy, left + np.uintp(k)]
                samples[term, index] = total
            index += 1
    return samples
