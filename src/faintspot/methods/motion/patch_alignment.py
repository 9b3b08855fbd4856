"""Sub-pixel refinement of a similarity transform, by Gauss-Newton steps on image patches.

Points are complex numbers x + iy, so a similarity is `scale * point + shift`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from faintspot.core.frame import Image
from faintspot.ops.jit import compile_cached
from faintspot.ops.similarity import Points, Similarity

PATCH_RADIUS = 9
_PATCH_SIZE = 2 * PATCH_RADIUS + 1
_SAMPLED_SIZE = _PATCH_SIZE + 2
"""Gradients need one more pixel on each side."""
_STRIDE = _SAMPLED_SIZE + 3
"""Cubic interpolation reads three more pixels."""
_LENGTH = _SAMPLED_SIZE * _STRIDE
_OFFSETS = np.indices((_SAMPLED_SIZE, _STRIDE), np.float32).reshape(2, -1) - _SAMPLED_SIZE // 2
_INSIDE = (np.abs(_OFFSETS).max(axis=0) <= PATCH_RADIUS + 1).astype(np.float32)
_INTERIOR = (np.abs(_OFFSETS).max(axis=0) <= PATCH_RADIUS).astype(np.float32)
_Y, _X = _OFFSETS * _INSIDE
_MAX_STEPS = 3
_CONVERGED_STEP = 0.05
"""In pixels."""
_MIN_RELATIVE_RESIDUAL = 0.002
_OUTLIER_RESIDUAL = 3.0
_CORRELATED_PIXELS = 14.0
"""The area over which smoothing correlates the noise, which scales the information of a patch."""
_PRIOR_PRECISION = np.array([4.0, 4.0, 1.0, 1.0])
"""Holds still what the patches leave open, such as a shift along a straight horizon."""
_CHI_SQUARE_OF_NOISE = 9.0


class PatchStatistics(NamedTuple):
    """Per-pixel means over each pair of patches, after a plane is subtracted from both."""

    previous_variance: NDArray[np.float64]
    current_variance: NDArray[np.float64]
    residual: NDArray[np.float64]
    """The mean square difference at equal variance; infinite if a patch is outside the frame."""
    hessian: NDArray[np.float64]
    gradient: NDArray[np.float64]


def compare_patches(
    previous: Image, current: Image, points: Points, transform: Similarity
) -> PatchStatistics:
    """Compare `previous` around the integer `points` with `current` at the transformed points."""
    sums = _compare_patches(previous, current, points, transform.apply(points))
    hessian = sums[:, [3, 4, 4, 5]].reshape(-1, 2, 2)
    return PatchStatistics(sums[:, 0], sums[:, 1], sums[:, 2], hessian, sums[:, 6:])


def refine_transform(
    previous: Image, current: Image, points: Points, transform: Similarity
) -> tuple[Similarity, PatchStatistics]:
    """Return the transform that aligns the patches best, each weighted by how well it fits.

    A motion that is not statistically significant is shrunk towards the identity.
    """
    centre, radius = complex(*previous.shape[::-1]) / 2, max(previous.shape) / 2
    x, y = ((points - centre) / radius).view(float).reshape(-1, 2).T
    one, zero = np.ones_like(x), np.zeros_like(x)
    jacobian = np.array([[x, -y, one, zero], [y, x, zero, one]]).transpose(2, 0, 1)
    zoom, shift = (transform.scale - 1) * radius, transform.apply(centre) - centre
    parameters = np.array([zoom, shift]).view(float)

    def make_transform(values: NDArray[np.float64]) -> Similarity:
        scale = 1 + complex(*values[:2]) / radius
        return Similarity(scale, centre + complex(*values[2:]) - scale * centre)

    for _ in range(_MAX_STEPS):
        statistics = compare_patches(previous, current, points, make_transform(parameters))
        weighted = jacobian * _weigh_patches(statistics)[:, None, None]
        information = weighted.reshape(-1, 4).T @ (statistics.hessian @ jacobian).reshape(-1, 4)
        gradient = weighted.reshape(-1, 4).T @ statistics.gradient.ravel()
        step = np.linalg.solve(information + np.diag(_PRIOR_PRECISION), gradient)
        parameters += step.clip(-2, 2)
        if np.abs(step).max() < _CONVERGED_STEP:
            break
    chi_square = parameters @ information @ parameters
    parameters *= max(0.0, 1 - (_CHI_SQUARE_OF_NOISE / (chi_square + 1e-9)) ** 2)
    return make_transform(parameters), statistics


def _weigh_patches(statistics: PatchStatistics) -> NDArray[np.float64]:
    """Return inverse noise variances. No patch weighs much more than the median one."""
    residual, variance = statistics.residual, statistics.previous_variance
    is_correlated = residual < variance
    if not is_correlated.any():
        return np.zeros(len(residual))
    typical = _get_middle_value(residual[is_correlated]) + 1e-30
    noise = residual + 0.5 * typical + _MIN_RELATIVE_RESIDUAL * variance
    # The second factor redescends, so that a patch with text or a target has no pull at all.
    outlier_factors = (
        1 + (noise / (_OUTLIER_RESIDUAL * _get_middle_value(noise[is_correlated]))) ** 2
    )
    return is_correlated * _PATCH_SIZE**2 / _CORRELATED_PIXELS / noise / outlier_factors


def _get_middle_value(values: NDArray[np.float64]) -> float:
    """Return the upper median, at a tenth of the overhead of `np.median`."""
    return np.sort(values)[len(values) // 2]


@compile_cached(fastmath={"reassoc", "contract"}, error_model="numpy")
def _compare_patches(previous: Any, current: Any, points: Any, targets: Any) -> Any:
    """Patches are flat arrays with rows of `_STRIDE`, so that each step is one vectorised loop."""
    sums = np.zeros((len(points), 8))
    first, second = np.empty(_LENGTH, np.float32), np.empty(_LENGTH, np.float32)
    pixels, rows = (
        np.zeros(_LENGTH + 4 * _STRIDE, np.float32),
        np.empty(_LENGTH + 3 * _STRIDE, np.float32),
    )
    for index in range(len(points)):
        sums[index, 2] = np.inf
        if not (
            _sample_patch(previous, points[index], pixels, rows, first)
            and _sample_patch(current, targets[index], pixels, rows, second)
        ):
            continue
        first_variance, second_variance = _subtract_plane(first), _subtract_plane(second)
        if not (first_variance > 0 and second_variance > 0):
            continue
        gain = np.float32(np.sqrt(first_variance / second_variance))
        for k in range(_LENGTH):
            rows[k] = first[k] + gain * second[k]
        residual = xx = xy = yy = x_error = y_error = np.float32(0)
        for k in range(_STRIDE, _LENGTH - _STRIDE):
            error = _INTERIOR[k] * (first[k] - gain * second[k])
            dx = _INTERIOR[k] * (rows[k + 1] - rows[k - 1])
            dy = _INTERIOR[k] * (rows[k + _STRIDE] - rows[k - _STRIDE])
            residual, xx, xy, yy = (
                residual + error * error,
                xx + dx * dx,
                xy + dx * dy,
                yy + dy * dy,
            )
            x_error, y_error = x_error + dx * error, y_error + dy * error
        row, count = sums[index], _PATCH_SIZE**2
        row[0], row[1], row[2] = first_variance, second_variance, residual / count
        # `dx` and `dy` are four times the mean gradient of the two patches.
        row[3], row[4], row[5] = xx / (16 * count), xy / (16 * count), yy / (16 * count)
        row[6], row[7] = x_error / (4 * count), y_error / (4 * count)
    return sums


@compile_cached(fastmath=True)
def _sample_patch(image: Any, centre: complex, pixels: Any, rows: Any, patch: Any) -> bool:
    """Fill `patch` by cubic Lagrange interpolation. Return False if it is not inside `image`."""
    left = int(np.floor(centre.real)) - _SAMPLED_SIZE // 2 - 1
    top = int(np.floor(centre.imag)) - _SAMPLED_SIZE // 2 - 1
    if min(left, top) < 0 or top + _STRIDE > image.shape[0] or left + _STRIDE > image.shape[1]:
        return False
    for v in range(_STRIDE):
        for u in range(_STRIDE):
            pixels[v * _STRIDE + u] = image[np.uintp(top + v), np.uintp(left) + np.uintp(u)]
    a, b, c, d = _get_cubic_weights(centre.real % 1)
    for k in range(_STRIDE**2):
        rows[k] = a * pixels[k] + b * pixels[k + 1] + c * pixels[k + 2] + d * pixels[k + 3]
    a, b, c, d = _get_cubic_weights(centre.imag % 1)
    for k in range(_LENGTH):
        upper = a * rows[k] + b * rows[k + _STRIDE]
        patch[k] = upper + c * rows[k + 2 * _STRIDE] + d * rows[k + 3 * _STRIDE]
    return True


@compile_cached(fastmath=True)
def _get_cubic_weights(t: float) -> Any:
    return (
        np.float32(-t * (t - 1) * (t - 2) / 6),
        np.float32((t + 1) * (t - 1) * (t - 2) / 2),
        np.float32(-(t + 1) * t * (t - 2) / 2),
        np.float32((t + 1) * t * (t - 1) / 6),
    )


@compile_cached(fastmath=True)
def _subtract_plane(patch: Any) -> Any:
    """Subtract the least-squares plane in place, and return the remaining variance."""
    total = x_moment = y_moment = variance = np.float32(0)
    for k in range(_LENGTH):
        total += patch[k] * _INSIDE[k]
        x_moment += patch[k] * _X[k]
        y_moment += patch[k] * _Y[k]
    count = np.float32(_SAMPLED_SIZE**2)
    norm = np.float32(_SAMPLED_SIZE**2 * (_SAMPLED_SIZE**2 - 1) / 12)
    mean, x_slope, y_slope = total / count, x_moment / norm, y_moment / norm
    for k in range(_LENGTH):
        patch[k] = (patch[k] - mean) * _INSIDE[k] - x_slope * _X[k] - y_slope * _Y[k]
        variance += patch[k] * patch[k]
    return variance / count
