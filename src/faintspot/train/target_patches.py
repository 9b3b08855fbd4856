"""Targets without their background, for copy-paste augmentation: cut from frames, or synthetic."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from faintspot.core.detections import Detections
from faintspot.core.frame import Image, Mask

PATCH_SIZE = 48
PLAIN_PATCH_COUNT = 256
"""A bank starts with this many small Gaussian targets."""
_MAX_TARGET_SIZE = 36
_MIN_CONTRAST = 5
"""Of a target that is cut out: its peak over the standard deviation of the ring around it."""
_REAL_FRACTION = 0.6
_MASK_LEVEL = 0.3
_CENTRE = (PATCH_SIZE - 1) / 2


class TargetPatch(NamedTuple):
    """Two arrays of `PATCH_SIZE` x `PATCH_SIZE` pixels, with the target at the centre."""

    intensity: Image
    """What the target adds to its background, with a peak of 1."""
    mask: Mask


def generate_patch_bank(
    real: Sequence[TargetPatch], weights: np.ndarray, count: int, rng: Generator
) -> Iterator[TargetPatch]:
    """Yield the plain targets, then `count` varied ones, drawing `real` ones by `weights`.

    A network memorises a few hundred real targets, and then misses any that looks new.
    """
    for _ in range(PLAIN_PATCH_COUNT):
        intensity = _render_target(rng, min_sigma=0.55, max_sigma=1.8)
        yield TargetPatch(intensity, intensity > _MASK_LEVEL)
    real_count = round(count * _REAL_FRACTION) if real else 0
    for index in rng.choice(len(real), real_count, p=weights / weights.sum()) if real else ():
        patch = real[index]
        yield patch if rng.random() < 0.4 else _add_neighbour(_zoom_and_rotate(patch, rng), rng)
    for _ in range(count - real_count):
        intensity = _render_target(rng, min_sigma=0.45, max_sigma=float(rng.choice([1.8, 4.2])))
        intensity = _apply_camera_response(intensity, rng)
        yield _add_neighbour(TargetPatch(intensity, intensity > _MASK_LEVEL), rng)


def cut_target_patches(image: Image, targets: Detections) -> Iterator[TargetPatch]:
    """Yield the isolated targets whose contrast lets a plane be fitted and subtracted."""
    all_targets = targets.mask()
    for top, left, target_mask in zip(targets.top, targets.left, targets.masks, strict=True):
        top, left = np.subtract((top, left), (PATCH_SIZE - np.array(target_mask.shape)) // 2)
        window = np.s_[top : top + PATCH_SIZE, left : left + PATCH_SIZE]
        patch, mask = image[window], all_targets[window]
        is_isolated = patch.shape == (PATCH_SIZE,) * 2 and mask.sum() == target_mask.sum()
        if max(target_mask.shape) > _MAX_TARGET_SIZE or not is_isolated:
            continue
        distance = cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 3)
        ring = (distance > 2.5) & (distance < 7)
        basis = np.stack([np.ones_like(patch), *_get_grid()], -1)
        intensity = patch - basis @ np.linalg.lstsq(basis[ring], patch[ring])[0]
        if intensity[mask].max() > _MIN_CONTRAST * intensity[ring].std():
            intensity *= np.clip((4.5 - distance) / 2.5, 0, 1) / intensity[mask].max()
            yield TargetPatch(intensity.astype(np.float32), mask.copy())


@cache
def _get_grid() -> np.ndarray:
    return np.indices((PATCH_SIZE, PATCH_SIZE), np.float32) - PATCH_SIZE // 2


def _render_target(rng: Generator, min_sigma: float, max_sigma: float) -> Image:
    """A profile between a Gaussian and a flat disc or square, at a random sub-pixel offset."""
    rows, columns = _get_grid() + rng.random((2, 1, 1), np.float32) - 0.5
    sigma = float(np.exp(rng.uniform(np.log(min_sigma), np.log(max_sigma))))
    if rng.random() < 0.1:
        intensity = 1.0 * (np.maximum(abs(rows), abs(columns)) <= max(sigma, 1))
    else:
        rotated = (columns + 1j * rows) * complex(np.exp(1j * rng.uniform(0, np.pi)))
        elongation = float(rng.choice([1, rng.uniform(1, min(2.2, 5 / sigma))]))
        distance = np.hypot(rotated.real / elongation, rotated.imag) / sigma
        intensity = np.exp(-np.minimum(distance ** int(rng.choice([2, 2, 2, 3, 5])) / 2, 30))
    return (intensity / intensity.max()).astype(np.float32)


def _apply_camera_response(intensity: Image, rng: Generator) -> Image:
    """Randomly add the dark halo of a sharpening filter, and randomly saturate."""
    halo = rng.uniform(0.3, 0.8) * (rng.random() < 0.4)
    intensity = intensity - halo * cv2.GaussianBlur(intensity, (0, 0), rng.uniform(1, 2.5))
    gain = rng.uniform(1, 2) if rng.random() < 0.3 else 1
    return np.minimum(intensity / intensity.max() * gain, 1)


def _zoom_and_rotate(patch: TargetPatch, rng: Generator) -> TargetPatch:
    """Zoom by a random factor that keeps the target in the patch, and rotate half of the time."""
    radius = np.hypot(*(np.argwhere(patch.mask) - _CENTRE).T).max() + 4
    max_zoom = min(2.2, PATCH_SIZE / 2 / radius)
    min_zoom = 0.8 if radius < 10 else 0.4
    zoom = np.exp(rng.uniform(np.log(min_zoom), np.log(max_zoom)))
    angle = rng.uniform(0, 360) * rng.integers(2)
    warped = _warp_patch(patch, cv2.getRotationMatrix2D((_CENTRE, _CENTRE), angle, zoom))
    return warped if warped.mask.any() else patch


def _add_neighbour(patch: TargetPatch, rng: Generator) -> TargetPatch:
    """Randomly pair a small target with a nearby copy, if their masks stay separate."""
    if rng.random() > 0.2 or patch.mask.sum() > 60:
        return patch
    shift = rng.integers(-6, 7, 2)
    first, second = (_warp_patch(patch, np.c_[np.eye(2), sign * shift]) for sign in (1, -1))
    if cv2.dilate(first.mask.view(np.uint8), np.ones((5, 5), np.uint8))[second.mask].any():
        return patch
    intensity = first.intensity + rng.uniform(0.6, 1) * second.intensity
    return TargetPatch(intensity, first.mask | second.mask)


def _warp_patch(patch: TargetPatch, affine: np.ndarray) -> TargetPatch:
    size = (PATCH_SIZE, PATCH_SIZE)
    intensity = cv2.warpAffine(patch.intensity, affine, size, flags=cv2.INTER_CUBIC)
    coverage = cv2.warpAffine(patch.mask.astype(np.float32), affine, size)
    return TargetPatch(np.asarray(intensity, np.float32), coverage > 0.5)
