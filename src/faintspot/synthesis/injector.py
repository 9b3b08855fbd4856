"""Sampling synthetic targets for real footage, and adding them frame by frame."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from faintspot.core.detections import Detections
from faintspot.core.errors import FileError, UsageError
from faintspot.core.frame import Frame, Mask, Pixels
from faintspot.synthesis.noise import estimate_noise_sigma
from faintspot.synthesis.paths import MovingTarget, Trajectory, make_random_path
from faintspot.synthesis.targets import GaussianTarget, add_targets

DEFAULT_SNRS = (2, 3, 4, 6, 8, 12, 16, 32, 64, 128)
TARGET_LIFETIME = 50
"""The number of frames after which the targets of a sequence are replaced by new ones."""
_TURN_RATE_AND_SPEED_FACTOR = {"straight": (0.0, 1.0), "weave": (0.08, 1.0), "hover": (0.0, 0.0)}
_VALID_RANGES = {"snr": (0.1, 1e4), "blur": (0.5, 20), "speed": (0, 100), "targets": (1, 1000)}
_MAX_ATTEMPTS_PER_TARGET = 30
_MAX_CONSECUTIVE_FAILURES = 20
"""After this many targets in a row cannot be placed, the frame is considered full."""
_MIN_SEPARATION = 8
_SEPARATION_SIGMAS = 6
_MIN_CLIPPED_REGION = np.ones((5, 5), np.uint8)


@dataclass(frozen=True)
class InjectionConfig:
    """The parameters of `inject`. Targets cycle through `snr`, and sample `blur` and `path`."""

    snr: tuple[float, ...] = DEFAULT_SNRS
    blur: tuple[float, ...] = (1.2,)
    path: tuple[str, ...] = ("straight",)
    speed: float = 2.0
    targets: int = 5
    noise: float | None = None
    dark: bool = False

    def __post_init__(self) -> None:
        for name, (low, high) in _VALID_RANGES.items():
            values = np.atleast_1d(getattr(self, name))
            if not (values.size and np.all((low <= values) & (values <= high))):
                raise UsageError(f"{name} must be from {low} to {high:g}, got {values.tolist()}")
        if not self.path or set(self.path) - set(_TURN_RATE_AND_SPEED_FACTOR):
            names = ", ".join(_TURN_RATE_AND_SPEED_FACTOR)
            raise UsageError(f"path must be among {names}, got {list(self.path)}")
        if self.noise is not None and not 0 < self.noise < np.inf:
            raise UsageError(f"noise must be positive and finite, got {self.noise}")

    def get_label(self, path_type: str) -> str:
        """Return a target's class: its path type, if there is more than one."""
        return path_type if len(set(self.path)) > 1 else "target"


class Injector:
    """Adds the targets of one configuration to any number of stills and sequences."""

    def __init__(
        self, config: InjectionConfig, rng: np.random.Generator, ignore: Mask | None
    ) -> None:
        self._config, self._rng, self._ignore = config, rng, ignore
        self._snrs = itertools.cycle(config.snr)
        self._separation = _MIN_SEPARATION + _SEPARATION_SIGMAS * max(config.blur)
        self.unplaced_count = 0
        """The number of targets for which there was no free position."""
        self.flat_frame_count = 0
        """The number of frames with no noise to scale a target by, as with a closed shutter."""

    def __call__(self, frames: Iterable[Frame], still: bool) -> Iterator[tuple[Pixels, Detections]]:
        """Yield each frame's pixels with its labels, in floats to avoid rounding and clipping."""
        track_ids = itertools.count(1)
        sign = -1 if self._config.dark else 1
        for index, frame in enumerate(frames):
            valid_mask = self._compute_valid_mask(frame)
            if index % TARGET_LIFETIME == 0:
                moving = self._sample_targets(valid_mask, index, 1 if still else TARGET_LIFETIME)
                tracks = list(zip(moving, track_ids, strict=False))
            targets = filter(
                None, (target.get_frame_target(index, track) for target, track in tracks)
            )
            pixels = frame.pixels.astype(np.result_type(frame.pixels.dtype, np.float32))
            noise_sigma = self._config.noise or estimate_noise_sigma(pixels)
            self.flat_frame_count += noise_sigma == 0
            visible = [
                item for item in targets if noise_sigma > 0 and _is_visible(item, valid_mask)
            ]
            yield pixels, add_targets(pixels, visible, sign * noise_sigma)

    def _compute_valid_mask(self, frame: Frame) -> Mask:
        valid_mask = _find_unclipped_pixels(frame.pixels)
        if self._ignore is None:
            return valid_mask
        if self._ignore.shape != frame.shape:
            sizes = [f"{shape[1]} x {shape[0]}" for shape in (frame.shape, self._ignore.shape)]
            raise FileError(frame.source, f"is {sizes[0]}, but the ignore mask is {sizes[1]}")
        return valid_mask & ~self._ignore

    def _sample_targets(
        self, valid_mask: Mask, first_index: int, length: int
    ) -> list[MovingTarget]:
        """Return targets that never overlap, so that each one's mask and SNR are exact."""
        config, rng = self._config, self._rng
        occupied = np.empty((length, config.targets), complex)
        targets: list[MovingTarget] = []
        failure_count = 0
        for _ in range(config.targets):
            path_type, blur = str(rng.choice(config.path)), float(rng.choice(config.blur))
            path = self._find_free_path(path_type, blur, occupied[:, : len(targets)], valid_mask)
            if path is not None:
                occupied[:, len(targets)], failure_count = path @ (1, 1j), 0
                label = config.get_label(path_type)
                targets.append(MovingTarget(path, next(self._snrs), blur, first_index, label))
            elif (failure_count := failure_count + 1) == _MAX_CONSECUTIVE_FAILURES:
                break
        self.unplaced_count += config.targets - len(targets)
        return targets

    def _find_free_path(
        self, path_type: str, blur: float, occupied: NDArray[np.complex128], valid_mask: Mask
    ) -> Trajectory | None:
        """`occupied` holds x + iy of the other targets, in one row for each frame."""
        length = len(occupied)
        radius = self._separation + 2 * self._config.speed * length
        for _ in range(_MAX_ATTEMPTS_PER_TARGET):
            path = self._sample_path(path_type, length, valid_mask.shape)
            points = path @ (1, 1j)
            nearby = occupied[:, np.abs(occupied[0] - points[0]) < radius]
            is_separate = np.all(np.abs(nearby - points[:, None]) >= self._separation)
            if is_separate and _is_visible(
                GaussianTarget(path[0, 0], path[0, 1], 0, blur), valid_mask
            ):
                return path
        return None

    def _sample_path(self, path_type: str, length: int, shape: tuple[int, ...]) -> Trajectory:
        """Return a path inside the frame or, if it is too long for that, one that starts inside."""
        turn_rate, speed_factor = _TURN_RATE_AND_SPEED_FACTOR[path_type]
        path = make_random_path(
            (0, 0), length, self._rng, speed_factor * self._config.speed, turn_rate
        )
        margin = self._separation / 2
        max_position = np.array(shape[::-1]) - 1 - margin
        min_start, max_start = margin - path.min(axis=0), max_position - path.max(axis=0)
        start = min_start + self._rng.random(2) * (max_start - min_start)
        return path + np.clip(start, margin, max_position)


def _find_unclipped_pixels(pixels: Pixels) -> Mask:
    """Return where the camera could record a target: not on NaN, nor in clipped regions."""
    finite = np.isfinite(pixels)
    values = pixels if finite.all() else pixels[finite]
    if not values.size or (low := values.min()) == (high := values.max()):
        return finite
    extreme = ((pixels == low) | (pixels == high)).view(np.uint8)
    return finite & (cv2.morphologyEx(extreme, cv2.MORPH_OPEN, _MIN_CLIPPED_REGION) == 0)


def _is_visible(target: GaussianTarget, valid_mask: Mask) -> bool:
    shape = valid_mask.shape
    return target.is_inside(shape) and bool(valid_mask[target.get_window(shape)].all())
