"""The features of `lci-plus` that compare a candidate with its surroundings and its frame."""

import cv2
import numpy as np

from faintspot.core.frame import ScoreMap
from faintspot.methods.lci.feature_maps import FeatureMaps
from faintspot.methods.lci.features import FeatureColumns
from faintspot.methods.lci.regions import NestedRegions
from faintspot.methods.lci.roi_mosaic import RoiMosaic
from faintspot.methods.lci.zones import FAR, HALO, NEAR, TARGET, Column, Zones, ZoneStatistics

_RINGS = {"near": NEAR, "far": FAR}
_CELL_SIZE = 8
_NEARBY_CELLS = 5
_SIMILARITY_RATIO = 0.6003
_SQUARED_RADII = np.add.outer(np.arange(-2, 3) ** 2, np.arange(-2, 3) ** 2)


def compute_context_features(maps: FeatureMaps, mosaic: RoiMosaic) -> FeatureColumns:
    zones = Zones.from_mosaic(mosaic)
    intensity = zones.compute_statistics(maps.image)
    contrast = compute_peak_contrast(maps, intensity)
    planes = {
        "height": maps.top_hat,
        "detail": maps.high_pass,
        "blob": maps.band_pass,
        "knob": maps.line_top_hat,
    }
    columns = _compute_intensity_features(maps, intensity, contrast) | _compute_profile_features(
        maps, mosaic.regions, intensity.mean[NEAR], contrast
    )
    columns |= _compute_texture_features(maps, zones, contrast) | _compute_edge_features(
        maps, zones.compute_statistics(maps.laplacian), contrast
    )
    for name, values in planes.items():
        columns |= _count_similar_cells(name, values, mosaic.regions)
    return columns | {
        name: np.full(len(contrast), value) for name, value in _compute_frame_features(maps).items()
    }


def compute_peak_contrast(maps: FeatureMaps, intensity: ZoneStatistics) -> Column:
    """Return each candidate's peak above its near ring, by which most features are normalised."""
    return np.maximum(intensity.max[TARGET] - intensity.mean[NEAR], 0) + maps.noise_sigma


def _compute_intensity_features(
    maps: FeatureMaps, intensity: ZoneStatistics, contrast: Column
) -> FeatureColumns:
    peak = intensity.max[TARGET]
    step = intensity.sector_means[TARGET] - intensity.sector_means[HALO]
    columns = {
        "peak": peak,
        "rise": contrast,
        "background": intensity.mean[FAR],
        "least_step": step.min(axis=0) / contrast,
        "mean_step": step.mean(axis=0) / contrast,
        "step_snr": step.mean(axis=0) / (step.std(axis=0) + maps.noise_sigma),
        "halo_gap": (peak - intensity.max[HALO]) / contrast,
    }
    for name, ring in _RINGS.items():
        axis_means = (intensity.sector_means[ring][:4] + intensity.sector_means[ring][4:]) / 2
        columns |= {
            f"{name}_snr": (peak - intensity.mean[ring]) / (intensity.std[ring] + maps.noise_sigma),
            f"{name}_gap": (peak - intensity.max[ring]) / contrast,
            f"{name}_dip": (intensity.mean[ring] - intensity.min[ring]) / contrast,
            f"{name}_ridge": np.ptp(axis_means, axis=0) / contrast,
        }
    return columns


def _compute_profile_features(
    maps: FeatureMaps, regions: NestedRegions, background: Column, contrast: Column
) -> FeatureColumns:
    """Return intensities at fixed distances from the centroid, independent of the region."""
    patch = (
        maps.extract_patches(regions.get_centroid_offsets(maps.image.shape[1]), 2) - background
    ) / contrast
    return {
        "centre": patch[2, 2],
        "at_1px": patch[_SQUARED_RADII == 1].mean(axis=0),
        "least_at_1px": patch[_SQUARED_RADII == 1].min(axis=0),
        "at_diagonal": patch[_SQUARED_RADII == 2].mean(axis=0),
        "at_2px": patch[_SQUARED_RADII == 4].mean(axis=0),
        "least_at_2px": patch[_SQUARED_RADII == 4].min(axis=0),
        "upright": patch[:, 2].mean(axis=0) - patch[2].mean(axis=0),
        "asymmetry": np.abs(patch - patch[::-1, ::-1]).mean(axis=(0, 1)),
    }


def _compute_texture_features(maps: FeatureMaps, zones: Zones, contrast: Column) -> FeatureColumns:
    """Return each map's statistics on the target, and in the rings relative to those."""
    planes = {
        "height": maps.top_hat,
        "roughness": maps.high_pass_magnitude,
        "steepness": maps.gradient_magnitude,
        "crispness": maps.fourth_difference,
        "knobs": maps.line_top_hat,
    }
    epsilon = maps.noise_sigma / 8
    columns = {}
    for name, values in planes.items():
        statistics = zones.compute_statistics(values)
        mean, maximum = statistics.mean[TARGET], statistics.max[TARGET]
        columns[f"spot_{name}"] = mean / contrast
        for zone, ring in _RINGS.items():
            columns[f"{zone}_{name}"] = statistics.mean[ring] / (mean + epsilon)
            columns[f"{zone}_top_{name}"] = statistics.max[ring] / (maximum + epsilon)
        columns[f"{name}_snr"] = (mean - statistics.mean[NEAR]) / (statistics.std[NEAR] + epsilon)
    columns["sharpness"] = columns["spot_roughness"] / (columns["spot_steepness"] + 0.001)
    columns["sharper_than_far"] = columns["far_steepness"] / (columns["far_roughness"] + 0.01)
    return columns


def _compute_edge_features(
    maps: FeatureMaps, laplacian: ZoneStatistics, contrast: Column
) -> FeatureColumns:
    """Return statistics of the Laplacian, which is negative just outside a sharp edge."""
    epsilon = maps.noise_sigma / 4
    peak, undershoot = laplacian.max[TARGET], np.minimum(laplacian.min[TARGET], laplacian.min[HALO])
    near_std = laplacian.std[NEAR] + epsilon
    return {
        "bend": peak,
        "bend_to_rise": peak / contrast,
        "bend_to_highest": peak / (maps.laplacian.max() + maps.noise_sigma),
        "bend_to_far": laplacian.std[TARGET] / (laplacian.std[FAR] + epsilon),
        "far_bend_to_noise": laplacian.std[FAR] / maps.noise_sigma,
        "foot": undershoot,
        "foot_to_rise": undershoot / contrast,
        "foot_to_bend": undershoot / (np.abs(peak) + epsilon),
        "foot_to_lowest": undershoot / (maps.laplacian.min() - maps.noise_sigma),
        "halo_bend": laplacian.mean[HALO] / contrast,
        "halo_bend_spread": laplacian.std[HALO] / contrast,
        "halo_bend_snr": np.sort(laplacian.sector_means[HALO], axis=0)[5] / near_std,
    }


def _count_similar_cells(name: str, values: ScoreMap, regions: NestedRegions) -> FeatureColumns:
    """Return the fraction of cells with a value like the region's, and their count nearby."""
    cell = np.ones((_CELL_SIZE, _CELL_SIZE), np.uint8)
    pooled = cv2.dilate(values, cell, anchor=(0, 0))[::_CELL_SIZE, ::_CELL_SIZE].copy()
    threshold = _SIMILARITY_RATIO * values.take(regions.table["peak"]) + 1e-5
    total_count = pooled.size - np.searchsorted(np.sort(pooled, axis=None), threshold)
    y, x = np.divmod(regions.table["peak"], values.shape[1])
    padded = cv2.copyMakeBorder(pooled, *(_NEARBY_CELLS,) * 4, cv2.BORDER_CONSTANT, value=-1)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (2 * _NEARBY_CELLS + 1,) * 2)
    neighbourhoods = windows[y // _CELL_SIZE, x // _CELL_SIZE]
    return {
        f"{name}_rivals": total_count / pooled.size,
        f"{name}_rivals_nearby": (neighbourhoods > threshold[:, None, None]).sum(axis=(1, 2)),
    }


def _compute_frame_features(maps: FeatureMaps) -> dict[str, float]:
    """Return whole-frame features. In a heavily quantised frame, a faint point is weak evidence."""
    return {
        "frame_noise": float(maps.noise_sigma),
        "frame_flatness": np.count_nonzero(maps.image[1:] == maps.image[:-1]) / maps.image.size,
        "frame_sharpness": float(
            np.abs(maps.laplacian).mean() / (maps.gradient_magnitude.mean() + 1e-6)
        ),
    }
