"""The interface of a method's candidates, features, score and mask, and those of `lci-plus`."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from faintspot.methods.lci.candidates import get_max_candidates, select_top_regions
from faintspot.methods.lci.context_features import compute_context_features
from faintspot.methods.lci.feature_maps import (
    FeatureMaps,
)
from faintspot.methods.lci.features import (
    FeatureColumns,
    compute_convergence_features,
    compute_geometry_features,
    stack_features,
)
from faintspot.methods.lci.intensity_features import (
    compute_core_statistics,
)
from faintspot.methods.lci.mask_features import compute_pixel_features
from faintspot.methods.lci.regions import NestedRegions
from faintspot.methods.lci.roi_mosaic import RoiMosaic, RoiPixels
from faintspot.methods.lci.screening import compute_screening_features, find_regions
from faintspot.ops.activations import apply_sigmoid
from faintspot.ops.trees import Trees

_MIN_SCREEN_LOGIT = -3.5
_MIN_MASK_LOGIT = -0.2


class Stages(Protocol):
    @property
    def min_score(self) -> float:
        """Candidates that score less get no mask, and are not reported."""
        ...

    def find_candidates(self, maps: FeatureMaps) -> NestedRegions: ...

    def compute_features(self, maps: FeatureMaps, mosaic: RoiMosaic) -> FeatureColumns: ...

    def compute_scores(self, sums: ArrayLike) -> NDArray[np.float64]:
        """Map the sum of the classifier's trees to a score between 0 and 1."""
        ...

    def segment_candidates(self, maps: FeatureMaps, mosaic: RoiMosaic) -> RoiPixels:
        """Return the pixels of each candidate's mask."""
        ...


@dataclass(frozen=True)
class PlusStages:
    """Top-hat candidates, screened by a small tree ensemble, and a learned mask."""

    screen: Trees
    mask: Trees
    min_score = 0.01
    max_per_peak = 5

    def find_candidates(self, maps: FeatureMaps, min_count: int = 10) -> NestedRegions:
        """The best `min_count` regions always pass the screen, so that training sees negatives."""
        regions = find_regions(maps)
        logits = self.screen.predict(stack_features(compute_screening_features(maps, regions)))
        keep = logits >= np.sort(logits)[-min_count:].min(initial=_MIN_SCREEN_LOGIT)
        max_count = get_max_candidates(maps)
        return select_top_regions(regions[keep], logits[keep], self.max_per_peak, max_count)

    def compute_features(self, maps: FeatureMaps, mosaic: RoiMosaic) -> FeatureColumns:
        return (
            compute_screening_features(maps, mosaic.regions)
            | compute_core_statistics(maps, mosaic)
            | compute_geometry_features(mosaic)
            | compute_convergence_features(maps, mosaic)
            | compute_context_features(maps, mosaic)
        )

    def compute_scores(self, sums: ArrayLike) -> NDArray[np.float64]:
        return apply_sigmoid(np.asarray(sums, np.float64))

    def segment_candidates(self, maps: FeatureMaps, mosaic: RoiMosaic) -> RoiPixels:
        pixels, columns = compute_pixel_features(maps, mosaic)
        logits = self.mask.predict(stack_features(columns))
        # Pixels within one logit of the region's maximum are always kept, so no mask is empty.
        return pixels.select(logits > np.minimum(pixels.broadcast_max(logits) - 1, _MIN_MASK_LOGIT))
