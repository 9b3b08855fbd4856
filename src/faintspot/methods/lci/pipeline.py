"""From an image to scored detections: candidates, features, classification and masks."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faintspot.core.detections import Detections
from faintspot.core.frame import Image
from faintspot.methods.lci.candidates import BOX_COLUMNS, suppress_non_maxima
from faintspot.methods.lci.feature_maps import FeatureMaps
from faintspot.methods.lci.features import FeatureColumns, stack_features
from faintspot.methods.lci.mask_shrinking import shrink_masks
from faintspot.methods.lci.quantization import drop_quantization_artefacts
from faintspot.methods.lci.roi_mosaic import RoiMosaic
from faintspot.methods.lci.stages import Stages
from faintspot.ops.centroids import refine_centroids
from faintspot.ops.trees import Trees


@dataclass(frozen=True)
class LciPipeline:
    """A method's stages and classifier. A call returns the candidates above `min_score`."""

    stages: Stages
    classifier: Trees
    explain: bool = False
    """Whether to add each feature and its contribution to `Detections.extras`."""
    full_mask_score: float = 0
    """The score below which a mask keeps only its central pixels."""
    drops_artefacts: bool = True
    """Whether to apply `drop_quantization_artefacts`, which models of revision 1 do not."""

    def __call__(self, image: Image) -> Detections:
        maps = FeatureMaps(image)
        mosaic = RoiMosaic(self.stages.find_candidates(maps), image.shape)
        return self.classify(maps, mosaic, compute_feature_matrix(self.stages, maps, mosaic))

    def classify(
        self, maps: FeatureMaps, mosaic: RoiMosaic, features: NDArray[np.float32]
    ) -> Detections:
        """Score the candidates, suppress non-maxima, and segment those that remain."""
        shape = maps.image.shape
        scores = self.stages.compute_scores(
            self.classifier.predict(features) if len(features) else ()
        )
        order = np.argsort(-scores, kind="stable")[: np.sum(scores >= self.stages.min_score)]
        if not len(order):
            no_rows = np.empty((0, len(self.classifier.feature_names)))
            return Detections.of(shape, extras=self._explain_scores(no_rows))
        order = order[suppress_non_maxima(shape, mosaic.regions[order].table)]
        mosaic = RoiMosaic(mosaic.regions[order], shape)
        detections, rows = mosaic.extract_detections(self.stages.segment_candidates(maps, mosaic))
        order = order[rows]
        extras = self._explain_scores(features[order])
        detections = replace(detections, score=scores[order], extras=extras)
        # Two candidates on one target can have the same mask.
        detections = refine_centroids(suppress_detections(detections), maps.image)
        if self.drops_artefacts:
            detections = drop_quantization_artefacts(detections, maps)
        return shrink_masks(detections, self.full_mask_score)

    def _explain_scores(self, features: NDArray[Any]) -> Mapping[str, NDArray[Any]]:
        """Return the features and contributions. Those and the base sum to the score."""
        if not self.explain:
            return {}
        contributions = self.classifier.compute_contributions(features)
        bias, total = self.classifier.bias, contributions.sum(axis=1)
        base_score = self.stages.compute_scores(bias)
        # Contributions in logits are rescaled to sum to the change in probability.
        score_change = self.stages.compute_scores(bias + total) - base_score
        contributions *= (score_change / np.where(total == 0, 1, total))[:, None]
        columns: FeatureColumns = {"base_contribution": np.full(len(features), base_score)}
        for index, name in enumerate(self.classifier.feature_names):
            columns |= {name: features[:, index], f"{name}_contribution": contributions[:, index]}
        return columns


def get_box_columns(detections: Detections) -> dict[str, NDArray[Any]]:
    return {name: getattr(detections, name) for name in BOX_COLUMNS}


def suppress_detections(detections: Detections) -> Detections:
    """Apply non-maximum suppression to detections that are in order of priority."""
    if len(detections) < 2:
        return detections
    kept = suppress_non_maxima(detections.shape, get_box_columns(detections))
    return detections if len(kept) == len(detections) else detections[kept]


def compute_feature_matrix(
    stages: Stages, maps: FeatureMaps, mosaic: RoiMosaic
) -> NDArray[np.float32]:
    """Return the classifier's input, with one row per candidate."""
    if not len(mosaic.regions):
        return np.empty((0, 0), np.float32)
    return stack_features(stages.compute_features(maps, mosaic))
