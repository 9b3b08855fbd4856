"""The running background, and each frame's difference from it.

It has two layers: the scene, which moves with the camera, and the sensor's fixed pattern, which
does not. The scene is shifted by whole pixels only, so that resampling does not blur it.
"""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from faintspot.core.frame import Mask, ScoreMap
from faintspot.methods.motion.format1.registration import (
    CameraView,
    Vector,
    make_interpolation_kernel,
    register_frame,
)
from faintspot.ops.jit import compile_cached

BACKGROUND_LENGTH = 40
"""Frames over which the background is averaged."""
_EDGE = 4
_EDGE_KERNEL = np.ones((2 * _EDGE - 1, 2 * _EDGE - 1), np.uint8)
_MATCHED_NOISE = 0.25
"""The matched filter's gain for white noise."""


@dataclass(frozen=True, eq=False)
class BackgroundLayers:
    """The decomposition of one frame. Intensities are in units of the noise sigma."""

    image: ScoreMap
    smooth: ScoreMap
    """The image through the filter that matches a point target."""
    detail: ScoreMap
    """`smooth` minus the local mean."""
    texture: ScoreMap
    """The magnitude of `detail`."""
    residual: ScoreMap
    """The image minus the background."""
    change: ScoreMap
    """The residual through the matched filter, in units of `noise`."""
    noise: float
    temporal_variance: ScoreMap
    """The mean square of `change` in earlier frames."""
    age: ScoreMap
    """The number of frames in the background's mean."""
    camera: Vector
    """Added to a position in the frame, it gives that in the scene."""


class Background:
    """The running background of one sequence."""

    def __init__(self, first: ScoreMap) -> None:
        self._scene = first.copy()
        self._pattern = np.zeros_like(first)
        self._temporal_variance = np.ones_like(first)
        self._age = np.zeros_like(first)
        self._origin, self._fraction, self._velocity, self._mean_camera = np.zeros((4, 2))
        self._residual_error, self._noise, self._parallax_sum = np.inf, np.inf, 0.0
        self._started = False

    def subtract_frame(
        self, image: ScoreMap, min_noise: float, invalid_mask: Mask | None
    ) -> BackgroundLayers:
        """Subtract the background from `image`, and then update the background."""
        smooth = _apply_matched_filter(image)
        detail = _subtract_mean(smooth, image, 9)
        texture = np.abs(detail)
        clean = image - self._pattern
        view = self._register_frame(clean, texture) if self._started else CameraView()
        self._started = True
        if invalid_mask is not None:
            self._age[cv2.dilate(invalid_mask.view(np.uint8), _EDGE_KERNEL) > 0] = 0
        residual, level = self._compute_residual(clean, view.gain, np.zeros(2))
        # The scene is updated without the blur, since the two estimates could otherwise diverge.
        known = (
            self._compute_residual(clean, view.gain, view.blur)[0] if view.blur.any() else residual
        )
        known = known * (self._age > 0)
        change = _subtract_mean(_apply_matched_filter(known), known, 15)
        noise = self._estimate_change_noise(change, _MATCHED_NOISE * min_noise)
        change *= 1 / noise
        layers = BackgroundLayers(
            *(
                image,
                smooth,
                detail,
                texture,
                known,
                change,
                noise,
                self._temporal_variance,
                self._age,
            ),
            camera=self._origin + self._fraction,
        )
        self._update_background(residual, change, view.gain, level)
        return layers

    def _compute_residual(
        self, clean: ScoreMap, gain: float, blur: Vector
    ) -> tuple[ScoreMap, float]:
        """Return the frame minus the scene and minus their offset, and that offset."""
        horizontal, vertical = map(make_interpolation_kernel, self._fraction, blur, strict=False)
        residual = clean - cv2.sepFilter2D(self._scene, -1, gain * horizontal, vertical)
        level = float(np.median(_subsample(residual)))
        residual -= level
        return residual, level

    def _register_frame(self, clean: ScoreMap, texture: ScoreMap) -> CameraView:
        """Register the frame, and shift the scene to within half a pixel of it."""
        baseline = self._residual_error if self._residual_error < np.inf else -np.inf
        view = register_frame(
            clean, texture, self._scene, self._fraction + self._velocity, baseline
        )
        if view.residual_error == np.inf:
            view = CameraView(self._fraction)
        else:
            self._residual_error = min(view.residual_error, self._residual_error + 0.1)
        self._velocity += 0.5 * (np.clip(view.shift - self._fraction, -20, 20) - self._velocity)
        whole = np.rint(view.shift).astype(int)
        self._origin, self._fraction = self._origin + whole, view.shift - whole
        if whole.any():
            self._scene = _shift_into(self._scene, whole, clean / np.float32(view.gain))
            self._temporal_variance = _shift_into(
                self._temporal_variance, whole, np.ones_like(clean)
            )
            self._age = _shift_into(self._age, whole, np.zeros_like(clean))
        for lines, speed in zip((self._age.T, self._age), self._velocity, strict=True):
            if abs(speed) > 0.05:  # Interpolation has no samples beyond the edge.
                lines[:_EDGE] = lines[-_EDGE:] = 0
        return view

    def _estimate_change_noise(self, change: ScoreMap, minimum: float) -> float:
        """Return the noise sigma of `change`. A jump in it, as at a cut, resets the ages."""
        sizes = np.abs(_subsample(change))
        sizes = sizes[sizes > 1e-3 * minimum]
        if len(sizes) < 20:
            return minimum
        noise = max(float(np.median(sizes)) / 0.6745, minimum)
        if noise > max(2 * self._noise, 0.4):
            self._age = np.zeros_like(change)
            self._parallax_sum = 0.0
        self._noise = noise
        return noise

    def _update_background(
        self, residual: ScoreMap, change: ScoreMap, gain: float, level: float
    ) -> None:
        # The layers are separable only in proportion to the camera's displacement from its mean.
        camera = self._origin + self._fraction
        parallax = min(1.0, float(np.hypot(*(camera - self._mean_camera))) / 2) ** 2
        self._mean_camera = self._mean_camera + 0.1 * (camera - self._mean_camera)
        self._parallax_sum += parallax
        rate = parallax / min(self._parallax_sum + 2, BACKGROUND_LENGTH)
        self._temporal_variance, self._age = _compute_updates(
            residual, change, self._temporal_variance, self._age, self._pattern, rate
        )
        horizontal, vertical = map(make_interpolation_kernel, -self._fraction)
        step = cv2.sepFilter2D(residual, -1, horizontal, vertical)
        cv2.addWeighted(self._scene, gain, step, 1, level, self._scene)


def _apply_matched_filter(image: ScoreMap) -> ScoreMap:
    return np.asarray(cv2.GaussianBlur(image, (7, 7), 1.1), np.float32)


def _subtract_mean(smooth: ScoreMap, image: ScoreMap, width: int) -> ScoreMap:
    mean = np.asarray(cv2.blur(image, (width, width)), np.float32)
    return np.subtract(smooth, mean, out=mean)


def _subsample(image: ScoreMap) -> ScoreMap:
    stride = max(1, int((image.size / 5000) ** 0.5))
    return image[stride // 2 :: stride, stride // 2 :: stride]


def _shift_into(old: ScoreMap, by: Any, output: ScoreMap) -> ScoreMap:
    """Return `output`, overwritten by `old` as seen from `by` pixels right and down."""
    spans = [(int(np.clip(b, -n, n)), n) for b, n in zip(by[::-1], old.shape, strict=True)]
    source = tuple(slice(max(b, 0), n + min(b, 0)) for b, n in spans)
    output[tuple(slice(max(-b, 0), n - max(b, 0)) for b, n in spans)] = old[source]
    return output


@compile_cached(fastmath=True, error_model="numpy")
def _compute_updates(
    residual: Any, change: Any, temporal_variance: Any, ages: Any, pattern: Any, rate: float
) -> Any:
    """Convert `residual` to the scene's update step and update `pattern`, both in place.

    Returns the next temporal variance and ages.
    """
    one, four, pattern_rate = np.float32(1), np.float32(4), np.float32(rate)
    new_variance, new_ages = np.empty_like(temporal_variance), np.empty_like(ages)
    for y in range(residual.shape[0]):
        for x in range(residual.shape[1]):
            age, before = ages[y, x], temporal_variance[y, x]
            known = min(age, one)
            limit = four * np.sqrt(max(before, one))
            # The step is clipped, so that a bright target leaves no trail.
            step = residual[y, x] * limit / max(known * change[y, x], limit)
            pattern[y, x] += known * pattern_rate * step
            residual[y, x] = step / (age + one)
            size = min(abs(change[y, x]), limit)
            new_variance[y, x] = before + known * (size * size - before) / (age + four)
            new_ages[y, x] = min(age + one, np.float32(BACKGROUND_LENGTH))
    return new_variance, new_ages
