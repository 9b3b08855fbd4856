"""The shift, gain and blur of a frame relative to the background.

Lucas-Kanade on a sample of tiles, each weighted by its inverse residual to suppress outliers.
"""

from dataclasses import dataclass, field, replace
from functools import cache

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from faintspot.core.frame import ScoreMap

Vector = NDArray[np.float64]
"""An x and a y."""

_TILE_COUNT = 24
_MIN_TILE_COUNT = 5
_MIN_TEXTURE_VARIANCE = 0.13
"""Noise alone gives a smoothed tile a variance of 0.08."""
_STRONG_TEXTURE_VARIANCE = 5.0
_BORDER = 7
_SMOOTH = np.array([1, 4, 6, 4, 1]) / 16
_TAPS = np.arange(-3, 4)
_LAGRANGE = np.linalg.inv(np.vander(_TAPS, increasing=True)).T


@dataclass(frozen=True)
class CameraView:
    """A frame at (x, y) shows `gain` times the background at (x, y) + `shift`."""

    shift: Vector = field(default_factory=lambda: np.zeros(2))
    gain: float = 1.0
    blur: Vector = field(default_factory=lambda: np.zeros(2))
    """Half the variance of the frame's extra blur on each axis, as when the camera jerks."""
    residual_error: float = np.inf
    """The mean log residual of the tiles; infinite if they could not be aligned."""


def make_interpolation_kernel(fraction: float, blur: float = 0) -> NDArray[np.float64]:
    """Return the kernel that resamples a line at an offset of `fraction` pixels."""
    kernel = _LAGRANGE @ fraction ** np.arange(len(_TAPS))
    return np.convolve(kernel, [blur, 1 - 2 * blur, blur], "same") if blur else kernel


def register_frame(
    frame: ScoreMap, detail: ScoreMap, background: ScoreMap, guess: Vector, baseline: float
) -> CameraView:
    """Return the view that best explains `frame`, whose absolute detail is `detail`.

    A coarse search is added only if the fit near `guess` is worse than `baseline`.
    """
    size = min(28, (min(frame.shape) - 2 * _BORDER) // 8 * 2)
    if size < 8:
        return CameraView()
    corners = _select_tiles(detail, size)
    tiles = _subtract_planes(
        _extract_tiles(frame, corners, size, _SMOOTH, _SMOOTH)[:, 1:-1:2, 1:-1:2]
    )
    if np.count_nonzero(np.mean(tiles**2, axis=1) > _MIN_TEXTURE_VARIANCE) < _MIN_TILE_COUNT:
        return CameraView()
    view = _refine_view(tiles, corners, size, background, CameraView(guess))
    if not view.residual_error < baseline + 0.3:
        coarse = _estimate_coarse_shift(frame, background)
        if np.abs(coarse - (view.shift if view.residual_error < np.inf else guess)).max() > 1:
            other = _refine_view(tiles, corners, size, background, CameraView(coarse))
            view = other if other.residual_error < view.residual_error - 0.02 else view
    return view


def _select_tiles(detail: ScoreMap, size: int) -> NDArray[np.intp]:
    """Return the top-left (x, y) of tiles from the more textured half of the frame."""
    rows, columns = ((length - 2 * _BORDER) // size for length in detail.shape)
    inner = detail[_BORDER : _BORDER + rows * size : 2, _BORDER : _BORDER + columns * size : 2]
    texture = cv2.resize(inner, (columns, rows), interpolation=cv2.INTER_AREA)
    ranked = np.argsort(-texture, axis=None, kind="stable")[: max(_TILE_COUNT, texture.size // 2)]
    count = min(_TILE_COUNT, len(ranked))
    # Ranks are sampled more densely at the top, for scenes that are nearly all sky.
    offsets = np.linspace(0, 1, count) ** 3 * (len(ranked) - count)
    y, x = np.divmod(ranked[np.arange(count) + offsets.astype(int)], columns)
    return _BORDER + size * np.column_stack([x, y])


def _extract_tiles(
    image: ScoreMap, corners: NDArray[np.intp], size: int, horizontal: Vector, vertical: Vector
) -> NDArray[np.float32]:
    """Filtered tiles, each with a border of one pixel."""
    size = size + 2 * _BORDER
    x, y = np.clip(corners - _BORDER, 0, np.subtract(image.shape[::-1], size)).T
    stack = sliding_window_view(image, (size, size))[y, x].reshape(-1, size)
    filtered = np.asarray(cv2.sepFilter2D(stack, -1, horizontal, vertical), np.float32)
    inner = slice(_BORDER - 1, 1 - _BORDER)
    return filtered.reshape(-1, size, size)[:, inner, inner]


def _subtract_planes(tiles: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the tiles as rows, each minus its least-squares plane."""
    planes = _make_plane_basis(tiles.shape[-1])
    rows = tiles.reshape(-1, len(planes))
    return (rows - rows @ planes @ planes.T).reshape(*tiles.shape[:-2], -1)


@cache
def _make_plane_basis(size: int) -> NDArray[np.float32]:
    y, x = np.indices((size, size)).reshape(2, -1)
    return np.linalg.qr(np.column_stack([np.ones(size**2), x, y]))[0].astype(np.float32)


def _compute_terms(tiles: NDArray[np.float32], curved: bool = False) -> NDArray[np.float32]:
    """Return each tile's values and gradients, and curvatures if `curved`, at stride 2."""
    middle = tiles[:, 1:-1:2, 1:-1:2]
    left, right = tiles[:, 1:-1:2, :-2:2], tiles[:, 1:-1:2, 2::2]
    up, vertical = tiles[:, :-2:2, 1:-1:2], tiles[:, 2::2, 1:-1:2]
    slopes = [0.56 * (right - left), 0.56 * (vertical - up)]  # Differences understate a fine slope.
    curvatures = [left + right - 2 * middle, up + vertical - 2 * middle] if curved else []
    return _subtract_planes(np.stack([middle, *slopes, *curvatures], axis=1))


def _refine_view(
    tiles: NDArray[np.float32],
    corners: NDArray[np.intp],
    size: int,
    background: ScoreMap,
    view: CameraView,
) -> CameraView:
    energy = np.mean(tiles**2, axis=1)
    # A tile of pure noise would align the sensor's fixed pattern, so it gets a low weight.
    texture_weights = energy / (energy + 1)
    for _ in range(6):
        whole = np.rint(view.shift).astype(np.intp)
        moved = corners + whole
        inside = np.all((moved >= 3) & (moved + size + 3 <= background.shape[::-1]), axis=1)
        horizontal, vertical = (
            np.convolve(make_interpolation_kernel(f), _SMOOTH) for f in view.shift - whole
        )
        expected = _extract_tiles(background, moved, size, horizontal, vertical)
        terms = _compute_terms(expected)
        residuals = tiles - np.float32(view.gain) * terms[:, 0]
        error = np.mean(residuals**2, axis=1) + 0.01
        weights = inside * texture_weights / error
        step = _solve_step(terms, residuals, weights)
        gain = float(np.clip(view.gain + step[0], 0.1, 10))
        move = np.clip(step[1:] / gain, -2, 2)
        view = CameraView(view.shift + move, gain)
        if np.abs(move).max() < 0.07 and abs(step[0]) < 0.02:
            break
    # One target on an empty sky must not be taken for the scene.
    if np.count_nonzero(error < 0.6 * energy) < _MIN_TILE_COUNT:
        return CameraView()
    view = replace(view, residual_error=float(np.mean(np.log(error))))
    if np.count_nonzero(energy > _STRONG_TEXTURE_VARIANCE) < _MIN_TILE_COUNT:
        return view
    residuals -= step.astype(np.float32) @ terms
    return _estimate_blur(view, _compute_terms(expected, curved=True), residuals, weights)


def _estimate_blur(
    view: CameraView, terms: NDArray, residuals: NDArray, weights: NDArray
) -> CameraView:
    """Add a blur to `view` if that reduces the weighted residual by more than 5%."""
    step = _solve_step(terms, residuals, weights)
    before, after = (
        weights @ np.mean(each**2, axis=1)
        for each in (residuals, residuals - step.astype(np.float32) @ terms)
    )
    if after > 0.95 * before:
        return view
    gain = float(np.clip(view.gain + step[0], 0.1, 10))
    return replace(view, gain=gain, blur=np.clip(step[3:] / gain, -0.3, 0.4))


def _solve_step(
    terms: NDArray[np.float32], residuals: NDArray[np.float32], weights: NDArray[np.floating]
) -> NDArray[np.float64]:
    normal = (terms @ terms.transpose(0, 2, 1)).T @ weights.astype(float)
    gradient = weights.astype(float) @ (terms @ residuals[..., None])[..., 0]
    # The damping regularises unobservable motion, such as a shift along a straight horizon.
    return np.linalg.solve(normal + 20 * np.eye(len(normal)), gradient)


def _estimate_coarse_shift(frame: ScoreMap, background: ScoreMap) -> Vector:
    """The shift to within a pixel or two, up to a sixth of the frame."""
    factor = int(np.clip(min(frame.shape) // 100, 1, 4))

    def downsample(image: ScoreMap) -> ScoreMap:
        rows, columns = (length // factor for length in image.shape)
        whole = image[: rows * factor, : columns * factor]
        small = cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA)
        return np.arcsinh((cv2.blur(small, (3, 3)) - cv2.blur(small, (11, 11))) / 2)

    now, before = downsample(frame), downsample(background)
    border = min(now.shape) // 6
    match = cv2.matchTemplate(before, now[border:-border, border:-border], cv2.TM_CCORR_NORMED)
    return factor * (np.array(cv2.minMaxLoc(match)[3], float) - border)
