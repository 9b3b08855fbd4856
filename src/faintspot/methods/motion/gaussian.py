"""An elliptical Gaussian fit by Bernstein and Jarvis's adaptive moments."""

from typing import Any

import numpy as np

from faintspot.ops.jit import compile_cached

_STEP_COUNT = 6
_MAX_SIGMA = 5.0
_MAX_POWER = 7.0
_MIN_VALUE = np.exp(-_MAX_POWER)
"""The Gaussian is truncated to 0 below this."""


@compile_cached(error_model="numpy", fastmath={"reassoc", "arcp", "contract"})
def fit_gaussian(patch: Any, x: float, y: float, variance: float, noise: float) -> Any:
    """Return the fitted Gaussian with a peak of 1, and its mean square residual / `noise`**2.

    `patch` has its background subtracted; `x`, `y` and `variance` are the initial estimate. The
    residual is infinite if the fit diverges.
    """
    xx, xy, yy = variance, 0.0, variance
    gaussian: Any = np.empty(patch.shape)
    for _ in range(_STEP_COUNT):
        _render_gaussian(gaussian, x, y, xx, xy, yy)
        total = sx = sy = sxx = sxy = syy = 0.0
        for v in range(patch.shape[0]):
            for u in range(patch.shape[1]):
                weight, dx, dy = gaussian[v, u] * patch[v, u], u - x, v - y
                total, sx, sy = total + weight, sx + weight * dx, sy + weight * dy
                sxx, sxy, syy = sxx + weight * dx**2, sxy + weight * dx * dy, syy + weight * dy**2
        # Noise biases a faint target's ellipticity, so that is shrunk towards zero.
        shape_weight = 1 / (1 + 150 * noise**2 * np.pi * np.sqrt(xx * yy) / total**2)
        x, y, size = x + sx / total, y + sy / total, (sxx + syy) / total
        stretch = shape_weight * (sxx - syy) / total
        xx, xy, yy = size + stretch, shape_weight * 2 * sxy / total, size - stretch
        if not (total > 0 and 0.2 < size < _MAX_SIGMA**2 and xx * yy - xy**2 > 0.03):
            return gaussian, np.inf
    _render_gaussian(gaussian, x, y, xx, xy, yy)
    overlap = norm = weights = residual_error = 0.0
    for position in np.ndindex(patch.shape):
        overlap, norm = (
            overlap + gaussian[position] * patch[position],
            norm + gaussian[position] ** 2,
        )
    for position in np.ndindex(patch.shape):
        near = np.sqrt(gaussian[position])
        weights += near
        residual_error += near * (patch[position] - overlap / norm * gaussian[position]) ** 2
    return gaussian, residual_error / (weights * noise**2)


@compile_cached(error_model="numpy", fastmath={"reassoc", "arcp", "contract"})
def _render_gaussian(gaussian: Any, x: float, y: float, xx: float, xy: float, yy: float) -> None:
    """Fill each row outwards from its maximum by a recurrence, which needs two exponentials."""
    scale, width = 0.5 / (xx * yy - xy**2), gaussian.shape[1]
    ratio_step = np.exp(-2 * scale * yy)
    gaussian[:] = 0.0
    for v in range(gaussian.shape[0]):
        dy = v - y
        start = int(min(max(np.rint(x + xy * dy / yy), 0), width - 1))
        dx = start - x
        power = scale * (yy * dx**2 - 2 * xy * dx * dy + xx * dy**2)
        if not power < _MAX_POWER:
            continue
        gaussian[v, start] = peak = np.exp(-power)
        right_ratio = np.exp(-scale * (yy * (2 * dx + 1) - 2 * xy * dy))
        for step, ratio in ((1, right_ratio), (-1, ratio_step / right_ratio)):
            u, value = start + step, peak * ratio
            while 0 <= u < width and value > _MIN_VALUE:
                gaussian[v, u] = value
                ratio *= ratio_step
                u, value = u + step, value * ratio
