"""The features from which `lci-plus` classifies each pixel of a target's mask."""

import cv2
import numpy as np

from faintspot.methods.lci import screening
from faintspot.methods.lci.context_features import compute_peak_contrast
from faintspot.methods.lci.feature_maps import FeatureMaps
from faintspot.methods.lci.features import FeatureColumns
from faintspot.methods.lci.roi_mosaic import RoiMosaic, RoiPixels
from faintspot.methods.lci.zones import FAR, HALO, NEAR, Zones

_MAX_DISTANCE = 3


def compute_pixel_features(
    maps: FeatureMaps, mosaic: RoiMosaic
) -> tuple[RoiPixels, FeatureColumns]:
    """Return the pixels that each candidate's mask may contain, and their features."""
    pixels = mosaic.pixels.select(mosaic.pixels.distance <= _MAX_DISTANCE)
    table, region_index = mosaic.regions.table, pixels.region_index
    intensity = Zones.from_mosaic(mosaic).compute_statistics(maps.image)
    background, contrast = intensity.mean[NEAR], compute_peak_contrast(maps, intensity)
    candidate_features = screening.compute_shape_features(maps, mosaic.regions) | {
        "snr": contrast / (intensity.std[FAR] + maps.noise_sigma),
        "halo": (intensity.mean[HALO] - background) / contrast,
        "peak_detail": maps.high_pass.take(table["peak"]) / contrast,
        "peak_crispness": maps.fourth_difference_smoothed.take(table["peak"]) / contrast,
    }
    pixel_contrast = contrast[region_index]
    neighbours = (
        maps.extract_patches(pixels.frame_offset, 1).reshape(9, -1) - background[region_index]
    ) / pixel_contrast
    y, x = np.divmod(pixels.frame_offset, maps.image.shape[1])
    dx, dy = x - table["x"][region_index], y - table["y"][region_index]
    planes = {
        "top_hat": maps.top_hat,
        "detail": maps.high_pass,
        "blobs": maps.band_pass,
        "steepness": maps.gradient_magnitude,
        "knobs": maps.line_top_hat,
        "bend": maps.laplacian,
    }
    return pixels, {
        "grey": neighbours[4],
        "grey_mean": neighbours.mean(axis=0),
        "grey_highest": neighbours.max(axis=0),
        "grey_lowest": neighbours.min(axis=0),
        "side_highest": neighbours[1::2].max(axis=0),
        "side_lowest": neighbours[1::2].min(axis=0),
        "inside": mosaic.region_layer.take(pixels.mosaic_offset),
        "neighbours": cv2.boxFilter(mosaic.region_layer, -1, (3, 3), normalize=False).take(
            pixels.mosaic_offset
        ),
        "distance": pixels.distance,
        "dx": dx,
        "dy": dy,
        "radius": np.hypot(dx, dy) / np.sqrt(table["area"])[region_index],
        **{
            name: plane.take(pixels.frame_offset) / pixel_contrast for name, plane in planes.items()
        },
        **{name: values[region_index] for name, values in candidate_features.items()},
    }
