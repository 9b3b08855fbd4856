"""The candidates of `lci-plus`, and the low-cost features by which they are screened."""

import numpy as np

from faintspot.core.frame import ScoreMap
from faintspot.methods.lci.candidates import extract_regions
from faintspot.methods.lci.feature_maps import FeatureMaps
from faintspot.methods.lci.features import (
    FeatureColumns,
    compute_eccentricity,
    compute_rectangularity,
)
from faintspot.methods.lci.regions import NestedRegions

_BASE_LEVEL_SIGMAS = 6
_AREAS = range(2, 800)
_PIXEL_RATIO, _PEAK_RATIO = 1.503, 2.303
"""Minimum ratios to the local mean. They are not round, so that 8-bit values never tie."""
_MAX_BORDER_DISTANCE = 4
"""With a higher cap, the trees learn that the public datasets have no targets near the border."""


def find_regions(maps: FeatureMaps) -> NestedRegions:
    """Return the regions of the top-hat whose peak exceeds its local mean."""
    local_mean = maps.top_hat_local_mean
    regions = extract_regions(
        maps,
        maps.top_hat,
        float(_BASE_LEVEL_SIGMAS * maps.noise_sigma),
        _PIXEL_RATIO * local_mean,
        _AREAS,
    )
    peaks = regions.table["peak"]
    return regions[maps.top_hat.take(peaks) > _PEAK_RATIO * local_mean.take(peaks)]


def compute_shape_features(maps: FeatureMaps, regions: NestedRegions) -> FeatureColumns:
    table = regions.table
    xx, yy = table["xx"] + 1 / 12, table["yy"] + 1 / 12
    return {
        "size": table["area"],
        "aspect": xx / yy,
        "tilt": np.abs(table["xy"]) / (xx + yy),
        "compactness": table["area"] / (xx + yy),
        "growth": table["grown_area"] / table["area"],
        "fullness": table["mean"] / maps.top_hat.take(table["peak"]),
    }


def compute_screening_features(maps: FeatureMaps, regions: NestedRegions) -> FeatureColumns:
    table, peak = regions.table, regions.table["peak"]
    height, high_pass, line_height = (
        values.take(peak) for values in (maps.top_hat, maps.high_pass, maps.line_top_hat)
    )
    band_pass_value, fourth_difference_value = (
        regions.sample_at_centroids(maps.band_pass),
        regions.sample_at_centroids(maps.fourth_difference_smoothed),
    )
    rows, columns = maps.image.shape
    y, x = np.divmod(peak, columns)

    def sample_baseline(values: ScoreMap) -> ScoreMap:
        return values.take(peak) + maps.noise_sigma / 8

    return compute_shape_features(maps, regions) | {
        "box_width": table["width"],
        "box_height": table["height"],
        "rectangularity": compute_rectangularity(regions),
        "eccentricity": compute_eccentricity(regions),
        "inward": table["inward"],
        "border_distance": np.min([x, y, columns - 1 - x, rows - 1 - y], axis=0).clip(
            max=_MAX_BORDER_DISTANCE
        ),
        "height_to_noise": height / maps.noise_sigma,
        "height_to_clutter": height / sample_baseline(maps.clutter),
        "height_to_usual": height / sample_baseline(maps.top_hat_local_mean),
        "height_to_highest": height / (maps.top_hat.max() + maps.noise_sigma),
        "detail_to_height": high_pass / height,
        "detail_to_clutter": high_pass / sample_baseline(maps.clutter),
        "detail_to_highest": high_pass / (maps.high_pass.max() + maps.noise_sigma),
        "blob_to_height": band_pass_value / height,
        "blob_to_usual": band_pass_value / sample_baseline(maps.band_pass_local_mean),
        "blob_to_highest": band_pass_value / (maps.band_pass.max() + maps.noise_sigma),
        "knob_to_height": line_height / height,
        "knob_to_usual": line_height / sample_baseline(maps.line_top_hat_local_mean),
        "crisp_to_height": fourth_difference_value / height,
        "crisp_to_clutter": fourth_difference_value / sample_baseline(maps.clutter),
    }
