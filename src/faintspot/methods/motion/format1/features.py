"""Appearance and motion features of each candidate. Stored trees read them by position.

Each is a ratio to the noise, the clutter or the candidate's own contrast.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from faintspot.methods.motion.format1.background import BackgroundLayers
from faintspot.methods.motion.region_growing import MEASURES

Columns = dict[str, NDArray[Any]]

_ANGLES = np.arange(16) * np.pi / 8
_AROUND = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1), (-1, -1), (1, 1), (1, -1), (-1, 1)])
_RINGS = np.rint([[(r * np.cos(a), r * np.sin(a)) for a in _ANGLES] for r in (2, 3.6, 6, 10)])
_EPSILON = np.float32(1e-3)


def compute_features(
    layers: BackgroundLayers, peaks: NDArray[np.intp], measures: NDArray[np.float64]
) -> Columns:
    """Return the features of the candidates at `peaks`, given the measures of their regions."""
    near, rings = (
        _get_flat_indices(peaks, offsets, layers.image.shape) for offsets in (_AROUND, _RINGS)
    )
    appearance = _describe_appearance(layers, near, rings)
    return (
        appearance
        | _describe_motion(layers, near, rings, appearance["contrast"])
        | _describe_shape(dict(zip(MEASURES, measures.T, strict=True)), peaks, layers.image.shape)
    )


def _get_flat_indices(
    peaks: NDArray[np.intp], offsets: NDArray[Any], shape: tuple[int, ...]
) -> NDArray[Any]:
    """Flat indices of the pixels at `offsets` from each peak. The last axis is the candidate."""
    steps = offsets.astype(np.int32)[..., None]
    x, y = (
        np.clip(peaks[:, axis].astype(np.int32) + steps[..., axis, :], 0, shape[1 - axis] - 1)
        for axis in (0, 1)
    )
    return (y * shape[1] + x).astype(np.intp)


def _describe_appearance(
    layers: BackgroundLayers, near: NDArray[Any], rings: NDArray[Any]
) -> Columns:
    around, ring = layers.smooth.take(near), layers.smooth.take(rings)
    peak, means, highest = around[0], ring.mean(axis=1), ring.max(axis=1)
    contrast = peak - np.minimum(means[2], means[3])
    height = np.maximum(contrast, _EPSILON)
    # Opposite sides are averaged, so that a plain slope does not count as clutter.
    ring_std = (ring[:, :8] + ring[:, 8:]).std(axis=1) + np.float32(0.1)
    raw = layers.image.take(near)
    return {
        "contrast": contrast,
        **{f"over_scatter_{k}": (peak - means[k]) / ring_std[k] for k in (1, 2, 3)},
        **{f"isolation_{k}": (peak - highest[k]) / height for k in (1, 2, 3)},
        **{f"drop_{k}": (peak - means[k]) / height for k in (0, 1, 2)},
        "slope": np.ptp(ring[2], axis=0) / height,
        "roundness": _compute_roundness(peak, ring[0]),
        "sharpness": (raw.max(axis=0) - peak) / height,
        "ring_texture": layers.texture.take(rings[3]).mean(axis=0),
    }


def _describe_motion(
    layers: BackgroundLayers, near: NDArray[Any], rings: NDArray[Any], contrast: Any
) -> Columns:
    change, ring = layers.change.take(near).max(axis=0), layers.change.take(rings)
    height, change_rms = (
        np.maximum(change, _EPSILON),
        np.sqrt(np.mean(ring**2, axis=1)) + np.float32(0.3),
    )
    temporal_variance = np.sqrt(layers.temporal_variance.take(near).mean(axis=0)) + np.float32(0.3)
    ring_temporal_std = np.sqrt(layers.temporal_variance.take(rings[1:]).mean(axis=1)) + np.float32(
        0.3
    )
    raw = layers.residual.take(near)
    return {
        "change": change,
        "change_to_temporal_std": change / temporal_variance,
        "change_to_ring_std": change / ring_temporal_std[1],
        "ring_temporal_std": ring_temporal_std[2],
        "temporal_std_ratio": temporal_variance / ring_temporal_std[1],
        "change_to_rms": change / change_rms[2],
        "change_to_far_rms": change / change_rms[3],
        "change_rms": change_rms[3],
        # Misregistration puts a negative change beside each positive one.
        "near_trough": ring[:2].min(axis=(0, 1)) / height,
        "far_trough": ring[2:].min(axis=(0, 1)) / height,
        "far_peak": ring[2:].max(axis=(0, 1)) / height,
        "change_width": ring[0].mean(axis=0) / height,
        "change_roundness": _compute_roundness(change, ring[0]),
        "change_sharpness": raw.max(axis=0) / (height * layers.noise),
        "change_fraction": change * layers.noise / np.maximum(np.abs(contrast), _EPSILON),
        "age": layers.age.take(near[0]),
    }


def _compute_roundness(peak: NDArray[Any], ring: NDArray[Any]) -> NDArray[Any]:
    """Return the minimum drop across the peak over the maximum: 1 for a disc, 0 for a line."""
    drops = 2 * peak - ring[:8] - ring[8:]
    return drops.min(axis=0) / np.maximum(drops.max(axis=0), _EPSILON)


def _describe_shape(region: Columns, peaks: NDArray[np.intp], shape: tuple[int, ...]) -> Columns:
    width, height = region["right"] - region["left"] + 1, region["bottom"] - region["top"] + 1
    to_edge = np.minimum(peaks, np.subtract(shape[::-1], peaks) - 1).min(axis=1)
    return {
        "area": region["area"],
        "level": region["level"],
        "aspect": width / height,
        "fill": region["area"] / (width * height),
        "centroid_offset": np.hypot(region["x"] - peaks[:, 0], region["y"] - peaks[:, 1]),
        "edge_distance": np.minimum(to_edge, 12),
    }
