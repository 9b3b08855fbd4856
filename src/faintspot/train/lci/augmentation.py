"""Augmented views of training frames, with conditions that the public datasets lack.

Those datasets are 8-bit, and their one or two targets are mostly the strongest responses in the
frame. Raw counts with a hot roof in view, or a flock of unequal targets, are outside that domain.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, SupportsFloat

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from faintspot.core.frame import Image, Mask
from faintspot.core.truth import Truth
from faintspot.methods.lci.feature_maps import FeatureMaps, compute_local_mean
from faintspot.ops.components import find_components
from faintspot.ops.scaling import normalize_range
from faintspot.train.lci.recipe import ViewSettings
from faintspot.train.lci.skies import (
    MAX_LEVEL,
    compress_pixels,
    render_flat_sky,
    sample_flock_positions,
    sample_log_uniform,
)
from faintspot.train.neural.overlays import render_overlay
from faintspot.train.target_patches import PATCH_SIZE, TargetPatch, cut_target_patches

_VIEW_SIZE = 256
_MAX_REAL_PATCHES = 100
_MAX_REAL_TARGETS = 4
_MAX_8_BIT_CONTRAST = 0.7
_MIN_VISIBLE_SNR = 3
_ADJACENT_DISTANCES = (4, 14)
_NOISE_FACTORS = (0.3, 1.5)
_HOT_OBJECT_SIZES = (24, 64)
_HOT_OBJECT_CONTRASTS = (1, 30)
_PADDING = PATCH_SIZE // 2
_SKY_TARGET_PROBABILITY = 0.5
_SKY_COMPRESSION_PROBABILITY = 0.8
_SKY_MIN_PEAKS = (0.06, 0.5)
_DENSE_FLOCK_SIZES = (8, 90)
_MAX_FLOCK_TARGET_AREA = 40
_MIN_FLOCK_SNR = 6
_MIN_FLOCK_PEAK_FACTOR = 0.4
_OVERLAY_INTENSITIES = (0.7, 1)
_OVERLAY_CLEARANCE_KERNEL = np.ones((9, 9), np.uint8)

type _Placement = tuple[TargetPatch, tuple[int, int], float]
"""A patch, the row and column of its centre, and its peak intensity."""


class ViewGenerator:
    """Crops and flips frames, and pastes in synthetic targets and those of earlier frames."""

    def __init__(
        self, settings: ViewSettings, synthetic_patches: Sequence[TargetPatch], rng: Generator
    ) -> None:
        self._settings, self._synthetic_patches, self._rng = settings, synthetic_patches, rng
        self._real_patches = deque[TargetPatch](maxlen=_MAX_REAL_PATCHES)

    def collect_patches(self, image: Image, truth: Truth) -> None:
        self._real_patches.extend(cut_target_patches(image, truth.targets))

    def generate_view(self, image: Image, truth: Truth) -> tuple[Image, Truth]:
        rng, settings = self._rng, self._settings
        if rng.random() < settings.flat_sky:
            return self._generate_sky_view()
        top, left = (rng.integers(max(size - _VIEW_SIZE, 0) + 1) for size in image.shape)
        crop = np.s_[top : top + _VIEW_SIZE, left : left + _VIEW_SIZE]
        flip = np.s_[:, :: rng.choice([-1, 1])]
        image, mask = image[crop][flip].copy(), truth.targets.mask()[crop][flip]
        noise_sigma = FeatureMaps(image).noise_sigma
        is_8_bit = rng.random() >= settings.high_bit_depth
        min_peak = settings.min_contrast if is_8_bit else None
        image, mask = self._paste_targets(image, mask, noise_sigma, min_peak)
        if is_8_bit:
            if rng.random() < settings.overlay:
                self._add_overlay(image, mask)
            image = _quantize_image(image)
        else:
            added_sigma = sample_log_uniform(rng, *_NOISE_FACTORS) * noise_sigma
            image = image + added_sigma * rng.standard_normal(image.shape, np.float32)
            if rng.random() < settings.hot_object:
                self._add_hot_object(image, mask)
        return normalize_range(image), Truth(find_components(mask))

    def _generate_sky_view(self) -> tuple[Image, Truth]:
        """Return a flat sky, mostly compressed, whose rounding steps and blocks are negatives."""
        rng = self._rng
        image = render_flat_sky(rng)
        mask = np.zeros(image.shape, bool)
        if rng.random() < _SKY_TARGET_PROBABILITY:
            min_peak = sample_log_uniform(rng, *_SKY_MIN_PEAKS)
            image, mask = self._paste_targets(image, mask, np.float32(1 / MAX_LEVEL), min_peak)
        pixels = _quantize_image(image)
        if rng.random() < _SKY_COMPRESSION_PROBABILITY:
            pixels = compress_pixels(pixels, rng)
        return normalize_range(pixels), Truth(find_components(mask))

    def _paste_targets(
        self, image: Image, mask: Mask, noise_sigma: np.float32, min_peak: float | None
    ) -> tuple[Image, Mask]:
        """`min_peak` is None for a high bit-depth view, whose targets never saturate."""
        residual = image - compute_local_mean(image, 15)
        local_std = np.sqrt(compute_local_mean(residual**2, 21).clip(0)) + noise_sigma
        # With this padding, the patch centred on pixel (row, column) starts at (row, column).
        canvas, labels = np.pad(image, _PADDING), np.pad(mask, _PADDING)
        is_outside = np.pad(np.zeros_like(mask), _PADDING, constant_values=True)
        interior = np.s_[_PADDING:-_PADDING, _PADDING:-_PADDING]
        is_dense = self._rng.random() < self._settings.dense_flock
        placements = self._place_dense_flock if is_dense else self._place_scattered_targets
        for patch, (row, column), peak in placements(labels[interior], local_std, min_peak):
            window = np.s_[row : row + PATCH_SIZE, column : column + PATCH_SIZE]
            footprint = cv2.dilate(patch.mask.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
            visible_peak = peak if min_peak is None else min(peak, 1 - image[row, column])
            min_snr = _MIN_FLOCK_SNR if is_dense else _MIN_VISIBLE_SNR
            is_occupied = (labels[window] | is_outside[window])[footprint].any()
            if visible_peak > min_snr * local_std[row, column] and not is_occupied:
                canvas[window] += peak * patch.intensity
                labels[window] |= patch.mask
        return canvas[interior], labels[interior]

    def _place_scattered_targets(
        self, mask: Mask, local_std: Image, min_peak: float | None
    ) -> Iterator[_Placement]:
        rng, settings = self._rng, self._settings
        bank: Sequence[TargetPatch] = self._real_patches
        count = int(rng.integers(1, _MAX_REAL_TARGETS + 1))
        if rng.random() < settings.flock:
            bank = self._synthetic_patches
            count = int(sample_log_uniform(rng, 1, settings.max_flock_size))
        for index in rng.integers(len(bank), size=count) if bank else ():
            position = self._sample_position(mask)
            yield bank[index], position, self._sample_peak(local_std[position], min_peak)

    def _place_dense_flock(
        self, mask: Mask, local_std: Image, min_peak: float | None
    ) -> Iterator[_Placement]:
        """Yield small targets of similar intensity, a few pixels apart."""
        rng = self._rng
        count = int(sample_log_uniform(rng, *_DENSE_FLOCK_SIZES))
        positions = sample_flock_positions(local_std, count, rng)
        if not len(positions):
            return
        peak = self._sample_peak(np.median(local_std[*positions.T]), min_peak)
        min_factor = rng.uniform(_MIN_FLOCK_PEAK_FACTOR, 1)
        for row, column in positions.tolist():
            patch = self._small_patches[rng.integers(len(self._small_patches))]
            yield patch, (row, column), peak * rng.uniform(min_factor, 1)

    @cached_property
    def _small_patches(self) -> list[TargetPatch]:
        return [p for p in self._synthetic_patches if p.mask.sum() <= _MAX_FLOCK_TARGET_AREA]

    def _sample_peak(self, std: SupportsFloat, min_peak: float | None) -> float:
        snr = sample_log_uniform(self._rng, self._settings.min_snr, self._settings.max_snr)
        peak = float(std) * snr
        return peak if min_peak is None else min(max(peak, min_peak), _MAX_8_BIT_CONTRAST)

    def _sample_position(self, mask: Mask) -> tuple[int, int]:
        """Return a uniform position or, as in a formation, one close to a target."""
        rng = self._rng
        position = rng.integers(mask.shape)
        if rng.random() < self._settings.adjacent_target and mask.any():
            angle, distance = rng.uniform(0, 2 * np.pi), rng.uniform(*_ADJACENT_DISTANCES)
            offset = distance * np.array([np.sin(angle), np.cos(angle)])
            position = (rng.choice(np.argwhere(mask)) + offset).clip(0, np.array(mask.shape) - 1)
        return int(position[0]), int(position[1])

    def _add_overlay(self, image: Image, mask: Mask) -> None:
        """Burn in text and a reticle, away from the targets. Glyphs resemble a dense flock."""
        opacity = render_overlay(image.shape, self._rng)
        opacity[cv2.dilate(mask.view(np.uint8), _OVERLAY_CLEARANCE_KERNEL) > 0] = 0
        image += opacity * (self._rng.uniform(*_OVERLAY_INTENSITIES) - image)

    def _add_hot_object(self, image: Image, mask: Mask) -> None:
        """Add a blurred rectangle that is too large to be a target, unless it would cover one."""
        rng = self._rng
        rectangle = np.pad(np.ones(rng.integers(*_HOT_OBJECT_SIZES, 2), np.float32), 4)
        if np.greater(rectangle.shape, mask.shape).any():
            return
        top, left = rng.integers(np.subtract(mask.shape, rectangle.shape) + 1)
        window = np.s_[top : top + rectangle.shape[0], left : left + rectangle.shape[1]]
        if not mask[window].any():
            blurred = cv2.GaussianBlur(rectangle, (7, 7), rng.uniform(0.5, 1.5))
            image[window] += sample_log_uniform(rng, *_HOT_OBJECT_CONTRASTS) * blurred


def _quantize_image(image: Image) -> NDArray[Any]:
    return np.rint(MAX_LEVEL * image.clip(0, 1)).astype(np.uint8)
