"""The six intensity features of the paper's Table 1, which it names but does not define."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from faintspot.methods.lci.context_features import compute_peak_contrast
from faintspot.methods.lci.feature_maps import FeatureMaps
from faintspot.methods.lci.features import FeatureColumns
from faintspot.methods.lci.roi_mosaic import SQUARE_KERNEL, RoiMosaic
from faintspot.methods.lci.zones import FAR, HALO, NEAR, TARGET, Zones
from faintspot.ops.jit import compile_cached

_MIN_ENERGY = 1e-12


def compute_intensity_features(maps: FeatureMaps, mosaic: RoiMosaic) -> FeatureColumns:
    """Return the features of revision 2. docs/lci.md defines each."""
    zones, pixels, noise_sigma = Zones.from_mosaic(mosaic), mosaic.pixels, maps.noise_sigma
    intensity, top_hat, laplacian = map(
        zones.compute_statistics, (maps.image, maps.top_hat, maps.laplacian)
    )
    power = laplacian.mean**2 + laplacian.std**2
    undershoot = -np.minimum(laplacian.min[TARGET], laplacian.min[HALO])
    sums = np.zeros((len(mosaic.regions), 6))
    samples = (plane.take(pixels.frame_offset) for plane in (maps.top_hat, maps.fourth_difference))
    _accumulate_moments(pixels.region_index, *samples, sums)
    count, *moments, energy, energy_log = sums.T
    mean, second, third = np.divide(moments, count)
    variance = np.maximum(second - mean**2, 0)
    third_central = third - 3 * mean * variance - mean**3
    return {
        "mean": intensity.mean[TARGET],
        "deviation": top_hat.std[TARGET] / (maps.top_hat.max() + noise_sigma),
        "skewness": third_central / (np.sqrt(variance) + noise_sigma / 100) ** 3,
        "entropy": np.log2(energy / count) - energy_log / energy,
        "energy": power[TARGET] / (power[FAR] + (noise_sigma / 4) ** 2),
        "contrast": undershoot / compute_peak_contrast(maps, intensity),
    }


def compute_intensity_features_v1(maps: FeatureMaps, mosaic: RoiMosaic) -> FeatureColumns:
    """Return the features that models of revision 1 were trained on."""
    core, zones = compute_core_statistics(maps, mosaic), Zones.from_mosaic(mosaic)
    intensity, high_pass = map(zones.compute_statistics, (maps.image, maps.high_pass_magnitude))
    power = high_pass.mean**2 + high_pass.std**2
    regions = mosaic.regions
    centre = regions.sample_at_centroids(cv2.dilate(maps.high_pass, SQUARE_KERNEL)).clip(0)
    frame_max = maps.high_pass.max() + maps.noise_sigma
    return {
        "mean": core["grey_mean"] - intensity.mean[NEAR],
        "deviation": core["grey_deviation"] / (intensity.std[NEAR] + maps.noise_sigma),
        "skewness": core["skewness"],
        "entropy": core["entropy"],
        "energy": power[TARGET] / (power[FAR] + maps.noise_sigma**2),
        "contrast": centre / regions.sample_at_centroids(maps.clutter) * centre / frame_max,
    }


def compute_core_statistics(maps: FeatureMaps, mosaic: RoiMosaic) -> FeatureColumns:
    """Return statistics of the intensity on each region's core."""
    core = mosaic.pixels.select(mosaic.pixels.distance < 0)
    count = np.maximum(np.bincount(core.region_index, minlength=len(mosaic.regions)), 1)

    def average(values: NDArray[Any]) -> NDArray[Any]:
        return np.bincount(core.region_index, values, len(count)) / count

    intensity = maps.image.take(core.frame_offset)
    centred = intensity - average(intensity)[core.region_index]
    std = np.sqrt(average(centred**2))
    # The rounding offset is not 0.5, with which rescaled 8-bit values could tie.
    bins = core.region_index * 256 + (intensity * 255 + 0.4871).astype(np.int32)
    probability = np.bincount(bins)[bins] / count[core.region_index]
    return {
        "grey_mean": average(intensity),
        "grey_deviation": std,
        "skewness": average(centred * centred * centred) / (std + maps.noise_sigma / 100) ** 3,
        "entropy": -average(np.log2(probability)),
        "uniformity": average(probability),
    }


@compile_cached(fastmath=True)
def _accumulate_moments(region_indices: Any, values: Any, amplitudes: Any, sums: Any) -> None:
    """Sum powers 0 to 3 of `values`, and e and e log2 e for the energy e of `amplitudes`."""
    for k in range(len(region_indices)):
        row, value = sums[region_indices[k]], np.float64(values[k])
        energy = np.float32(amplitudes[k] * amplitudes[k] + _MIN_ENERGY)
        row[0] += 1
        row[1] += value
        row[2] += value * value
        row[3] += value * value * value
        row[4] += energy
        row[5] += energy * np.log2(energy)
