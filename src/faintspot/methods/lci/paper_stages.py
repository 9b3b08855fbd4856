"""The candidates, features, score and mask of `lci`, for each revision of its models."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from faintspot.methods.lci.candidates import (
    extract_regions,
    get_max_candidates,
    rank_within_peaks,
    select_top_regions,
)
from faintspot.methods.lci.feature_maps import (
    LOCAL_WINDOW,
    FeatureMaps,
    FloatMap,
    compute_gradient_weight,
    compute_local_mean,
)
from faintspot.methods.lci.features import (
    FeatureColumns,
    compute_convergence_features,
    compute_geometry_features,
)
from faintspot.methods.lci.intensity_features import (
    compute_intensity_features,
    compute_intensity_features_v1,
)
from faintspot.methods.lci.regions import NestedRegions
from faintspot.methods.lci.roi_mosaic import SQUARE_KERNEL, RoiMosaic, RoiPixels

_CROSS_KERNEL = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_AREAS = range(4, 400)
_MAX_ASPECT_RATIO = 4
_WEIGHT_WINDOW = 41
_MIN_SALIENCY = 12
_CERTAIN_SALIENCY = 90
_CERTAIN_INWARD, _CERTAIN_LEVEL_RATIO = 0.75, 8
"""A region above that saliency, or above both of these, is a candidate at any rank in the frame."""
_BASE_RANKED_COUNT = 12
_PIXELS_PER_RANKED_REGION = 5000
_MEAN_WEIGHT_EXPONENT = 0.3


class PaperStages:
    """The paper's stages, with the gradient weighting applied to the top-hat (revision 2)."""

    min_score = 0.2
    local_mean_ratio = 1.5
    max_per_peak = 3
    mask_level = 0.4003
    """The fraction of the top-hat's peak below which a pixel is not part of a mask."""

    def find_candidates(self, maps: FeatureMaps) -> NestedRegions:
        """Return the most salient regions of the frame, and all that are plain blobs."""
        # The top-hat removes step edges, whose gradient would merge with a nearby target's.
        weight = compute_gradient_weight(maps.top_hat)
        regions, local_mean, base_level = self._find_regions(maps, weight)
        table, sample = regions.table, regions.sample_at_centroids
        baseline = sample(compute_local_mean(maps.fourth_difference, LOCAL_WINDOW))
        sharpness = sample(maps.fourth_difference_smoothed) / (baseline + maps.noise_sigma / 16)
        saliency = table["inward"] * np.sqrt(table["area"]) * table["mean"] / local_mean * sharpness
        laplacian = sample(cv2.dilate(maps.laplacian, SQUARE_KERNEL)).clip(0) + maps.noise_sigma / 4
        priority = saliency * np.sqrt(laplacian) * table["mean"] ** _MEAN_WEIGHT_EXPONENT
        rows = np.flatnonzero(saliency > _MIN_SALIENCY)
        rows = rows[rank_within_peaks(regions[rows], priority[rows]) < self.max_per_peak]
        rows = rows[np.argsort(-priority[rows], kind="stable")]
        ranked_count = _BASE_RANKED_COUNT + maps.image.size // _PIXELS_PER_RANKED_REGION
        # A flock has more targets than `ranked_count`, and its local means make none salient.
        is_strong = table["mean"] > _CERTAIN_LEVEL_RATIO * base_level
        is_certain = (saliency > _CERTAIN_SALIENCY) | is_strong & (
            table["inward"] > _CERTAIN_INWARD
        )
        keep = (np.arange(len(rows)) < ranked_count) | is_certain[rows]
        return regions[rows[keep][: get_max_candidates(maps)]]

    def compute_features(self, maps: FeatureMaps, mosaic: RoiMosaic) -> FeatureColumns:
        return (
            self._compute_intensity_features(maps, mosaic)
            | compute_geometry_features(mosaic)
            | compute_convergence_features(maps, mosaic)
        )

    def compute_scores(self, sums: ArrayLike) -> NDArray[np.float64]:
        return np.asarray(sums, np.float64)

    def segment_candidates(self, maps: FeatureMaps, mosaic: RoiMosaic) -> RoiPixels:
        """Drop the dim pixels that the blurred gradient included in the filled region."""
        return self._select_bright_pixels(maps, mosaic.pixels.select(mosaic.pixels.distance <= 0))

    def _select_bright_pixels(self, maps: FeatureMaps, pixels: RoiPixels) -> RoiPixels:
        height = maps.top_hat.take(pixels.frame_offset)
        return pixels.select(height >= self.mask_level * pixels.broadcast_max(height))

    def _find_regions(
        self, maps: FeatureMaps, weight: FloatMap
    ) -> tuple[NestedRegions, NDArray[Any], float]:
        """Return the regions within the paper's limits, their local means, and the base level."""
        local_mean = compute_local_mean(weight, _WEIGHT_WINDOW)
        base_level = 2 * np.sqrt(weight + 1e-10).mean() ** 2
        threshold = self.local_mean_ratio * local_mean
        regions = extract_regions(maps, weight, base_level, threshold, _AREAS)
        width, height = regions.table["width"], regions.table["height"]
        regions = regions[np.maximum(width, height) < _MAX_ASPECT_RATIO * np.minimum(width, height)]
        return regions, regions.sample_at_centroids(local_mean), base_level

    _compute_intensity_features = staticmethod(compute_intensity_features)


class PaperStagesV1(PaperStages):
    """The stages that `lci` models of revision 1 were trained with."""

    min_score = 0.4
    local_mean_ratio = 2
    min_saliency = 11
    max_per_peak = 8
    mask_level = 0.3503

    def find_candidates(self, maps: FeatureMaps) -> NestedRegions:
        regions, local_mean, _ = self._find_regions(maps, compute_gradient_weight(maps.image))
        table = regions.table
        saliency = table["inward"].clip(0) ** 2 * np.sqrt(table["area"]) * table["mean"]
        saliency /= local_mean
        keep, max_count = saliency > self.min_saliency, get_max_candidates(maps)
        return select_top_regions(regions[keep], saliency[keep], self.max_per_peak, max_count)

    def segment_candidates(self, maps: FeatureMaps, mosaic: RoiMosaic) -> RoiPixels:
        layer = mosaic.erode(mosaic.filled_layer, _CROSS_KERNEL)
        inner = mosaic.pixels.select(layer.view(bool).take(mosaic.pixels.mosaic_offset))
        return self._select_bright_pixels(maps, inner)

    _compute_intensity_features = staticmethod(compute_intensity_features_v1)
