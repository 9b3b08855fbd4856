"""Thresholding a score map into detections."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from faintspot.core.detections import Detections
from faintspot.core.frame import Frame, Mask, ScoreMap
from faintspot.ops.components import find_components

Rule = Literal["sigma", "absolute"]
"""A threshold's unit: standard deviations above the map's mean, or the map's own units."""


@dataclass(frozen=True, eq=False)
class MapEvidence:
    """A method's score map."""

    map: ScoreMap
    scores: ScoreMap
    """`map` on the threshold's scale."""
    class_map: NDArray[np.uint8] | None = None
    """Each pixel's index into `classes`, for a method that classifies pixels."""
    classes: tuple[str, ...] = ()
    frame: int = 0
    time: float | None = None

    @classmethod
    def of(cls, score_map: ScoreMap, rule: Rule) -> Self:
        """Return the evidence of `score_map` for thresholds that follow `rule`."""
        if rule == "absolute":
            return cls(score_map, score_map)
        mean, std = (value.item() for value in cv2.meanStdDev(score_map))
        if std == 0 or score_map.min() == score_map.max():
            # A constant map has no detections at any threshold.
            return cls(score_map, np.full_like(score_map, -np.inf))
        return cls(score_map, (score_map - mean) / std)

    def above(self, threshold: float) -> Detections:
        """Return the components that score at least `threshold`, each with its maximum score."""
        # The comparison is in float64, like a table's scores, so that none is below `threshold`.
        mask = self.scores >= np.float64(threshold)
        if self.class_map is None:
            detections = find_components(mask, self.scores)
        else:
            detections = Detections.concatenate(
                [self._find_class(mask, index) for index in range(len(self.classes))]
            )
        return detections.with_index(self.frame, self.time)

    def with_frame(self, frame: Frame) -> Self:
        """Return the same evidence with the index and the time of `frame`."""
        return replace(self, frame=frame.index, time=frame.time)

    def exclude(self, invalid_mask: Mask) -> Self:
        """Return the evidence with a score of minus infinity where `invalid_mask` is true."""
        return replace(self, scores=np.where(invalid_mask, -np.inf, self.scores))

    def _find_class(self, mask: Mask, index: int) -> Detections:
        detections = find_components(mask & (self.class_map == index), self.scores)
        return replace(detections, label=np.full(len(detections), self.classes[index]))
