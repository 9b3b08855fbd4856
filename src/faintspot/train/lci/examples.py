"""Extracting the training rows of each tree ensemble from frames."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from faintspot.core.errors import FaintspotError
from faintspot.methods.lci.feature_maps import FeatureMaps
from faintspot.methods.lci.features import stack_features
from faintspot.methods.lci.mask_features import compute_pixel_features
from faintspot.methods.lci.paper_stages import PaperStages
from faintspot.methods.lci.pipeline import compute_feature_matrix
from faintspot.methods.lci.roi_mosaic import RoiMosaic
from faintspot.methods.lci.screening import compute_screening_features, find_regions
from faintspot.methods.lci.stages import PlusStages
from faintspot.train.lci.assignment import (
    CandidateLabels,
    CandidatePixels,
    assign_labels,
    list_region_pixels,
)
from faintspot.train.lci.frames import TrainingFrame
from faintspot.train.lci.recipe import ExampleSettings

_MIN_CLASS_ROWS = 10
_TARGET_WEIGHT = 3
"""The total weight of one target's positives, where a negative weighs 1."""
_MAX_VIEW_TARGETS = 4
"""All the targets of an augmented view together weigh at most as much as this many."""
_SCREEN_POSITIVE_FACTOR = 10
"""The screen must pass every target, so positives weigh more than for the classifier."""
_SCREEN_CERTAIN_RESPONSE = 45
"""The `height_to_clutter` from which a negative is always sampled."""
_SCREEN_MIN_PROBABILITY = 0.03
_SCREEN_FULL_RATE_PIXELS = 100_000
_MIN_MASK_QUALITY = 0.5
_UNAUGMENTED_CANDIDATE_COUNT = 25
"""Frames with boxes or points have no augmented views, so they supply more negatives."""


@dataclass(frozen=True)
class ExampleTable:
    """Training rows. Index it like an array to select rows."""

    features: NDArray[np.float32]
    label: NDArray[np.bool_]
    weight: NDArray[np.float64]
    source_weight: NDArray[np.float64]
    fold: NDArray[np.int64]

    @classmethod
    def from_frame(cls, frame: TrainingFrame, features: Any, label: Any, weight: ArrayLike) -> Self:
        constants = (weight, frame.source_weight, frame.fold)
        return cls(features, label, *(np.full(len(label), value) for value in constants))

    @classmethod
    def from_candidates(
        cls,
        frame: TrainingFrame,
        features: Any,
        labels: CandidateLabels,
        min_quality: float,
        weight_factor: ArrayLike,
    ) -> Self:
        """Keep positives above `min_quality`, and negatives. A poor match is neither.

        Every target has the same total weight, however many candidates are assigned to it.
        """
        is_positive = labels.quality > min_quality
        positive_counts = np.bincount(labels.target_index + 1, is_positive)[labels.target_index + 1]
        weight = np.where(is_positive, _TARGET_WEIGHT / np.maximum(positive_counts, 1), 1)
        weight *= weight_factor
        table = cls.from_frame(frame, features, is_positive, weight)
        return table[(is_positive | labels.is_negative) & (weight > 0)]

    @classmethod
    def concatenate(cls, tables: Iterable[Self]) -> Self:
        """Return all the rows, with `source_weight` normalised and applied to `weight`."""
        tables = list(tables) or [cls(*(np.zeros(0, int) for _ in fields(cls)))]
        table = cls(*(np.concatenate([getattr(t, f.name) for t in tables]) for f in fields(cls)))
        mean = table.source_weight.mean() if len(table.source_weight) else 1
        return replace(table, weight=table.weight * table.source_weight / mean)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def subsample(self, settings: ExampleSettings, seed: int) -> Self:
        """Sample each class down to its limit in proportion to weight, keeping its total weight."""
        probability = np.ones(len(self.label))
        for label, max_count in (True, settings.max_positives), (False, settings.max_negatives):
            weights = self.weight[rows := self.label == label]
            if max_count and len(weights) > max_count:
                probability[rows] = np.minimum(weights * max_count / weights.sum(), 1)
        is_kept = np.random.default_rng(seed).random(len(probability)) < probability
        return replace(self, weight=self.weight / probability)[is_kept]

    def check_class_counts(self) -> None:
        positive_count = np.count_nonzero(self.label)
        negative_count = len(self.label) - positive_count
        if min(positive_count, negative_count) < _MIN_CLASS_ROWS:
            raise FaintspotError(
                f"too little to learn from: a cross-validation fold has {positive_count} "
                f"candidates on targets and {negative_count} on background, and needs "
                f"{_MIN_CLASS_ROWS} of each; label more stills or sequences, with targets that "
                "are small and brighter than their surroundings"
            )


def _compute_view_weights(
    frame: TrainingFrame, labels: CandidateLabels, settings: ExampleSettings
) -> ArrayLike:
    """Return each candidate's weight factor. At full weight, flocks make text score high."""
    if not frame.is_view:
        return 1
    target_factor = _MAX_VIEW_TARGETS / max(len(frame.truth.targets), _MAX_VIEW_TARGETS)
    return settings.view_weight * np.where(labels.is_negative, 1, target_factor)


def extract_paper_examples(
    frames: Iterable[TrainingFrame], settings: ExampleSettings
) -> Iterator[ExampleTable]:
    """The paper's candidates are edge regions, so they are labelled by their final masks."""
    stages = PaperStages()
    for frame in frames:
        maps = FeatureMaps(frame.image)
        mosaic = RoiMosaic(stages.find_candidates(maps), frame.image.shape)
        if len(mosaic.regions):
            masks = stages.segment_candidates(maps, mosaic)
            pixels = CandidatePixels(len(mosaic.regions), masks.region_index, masks.frame_offset)
            labels = assign_labels(pixels, frame.image, frame.truth)
            features = compute_feature_matrix(stages, maps, mosaic)
            weight = _compute_view_weights(frame, labels, settings)
            yield ExampleTable.from_candidates(
                frame, features, labels, settings.min_quality, weight
            )


def extract_screen_examples(
    frames: Iterable[TrainingFrame], settings: ExampleSettings, seed: int
) -> Iterator[ExampleTable]:
    """Yield every positive, and an importance sample of the negatives that favours strong ones."""
    rng = np.random.default_rng(seed)
    for frame in frames:
        maps = FeatureMaps(frame.image)
        regions = find_regions(maps)
        columns = compute_screening_features(maps, regions)
        labels = assign_labels(list_region_pixels(regions), frame.image, frame.truth)
        response = columns["height_to_clutter"] / _SCREEN_CERTAIN_RESPONSE
        probability = np.clip(response**2, _SCREEN_MIN_PROBABILITY, 1)
        probability *= min(1, _SCREEN_FULL_RATE_PIXELS / frame.image.size)
        is_sampled = rng.random(len(regions)) < probability
        weight = np.where(labels.is_negative, is_sampled / probability, _SCREEN_POSITIVE_FACTOR)
        features = stack_features(columns)
        yield ExampleTable.from_candidates(frame, features, labels, settings.min_quality, weight)


def extract_plus_examples(
    frames: Iterable[TrainingFrame], settings: ExampleSettings, stages: PlusStages, seed: int
) -> tuple[ExampleTable, ExampleTable]:
    """Return the classifier's rows, and the mask's: the pixels near one candidate per target."""
    rng = np.random.default_rng(seed)
    candidate_tables, pixel_tables = [], []
    for frame in frames:
        maps, shape = FeatureMaps(frame.image), frame.image.shape
        if frame.truth.kind == "mask":
            regions = stages.find_candidates(maps)
        else:
            regions = stages.find_candidates(maps, _UNAUGMENTED_CANDIDATE_COUNT)
        if not len(regions):
            continue
        features = compute_feature_matrix(stages, maps, RoiMosaic(regions, shape))
        labels = assign_labels(list_region_pixels(regions), frame.image, frame.truth)
        weight = _compute_view_weights(frame, labels, settings)
        candidate_tables.append(
            ExampleTable.from_candidates(frame, features, labels, settings.min_quality, weight)
        )
        matched = rng.permutation(np.flatnonzero(labels.quality > _MIN_MASK_QUALITY))
        if len(matched) and frame.truth.kind == "mask" and not frame.is_view:
            one_per_target = matched[np.unique(labels.target_index[matched], return_index=True)[1]]
            pixels, columns = compute_pixel_features(
                maps, RoiMosaic(regions[one_per_target], shape)
            )
            is_target = frame.truth.targets.mask().take(pixels.frame_offset)
            table = ExampleTable.from_frame(frame, stack_features(columns), is_target, 1.0)
            ignored = frame.truth.ignored
            pixel_tables.append(
                table[~ignored.mask().take(pixels.frame_offset)] if ignored else table
            )
    return ExampleTable.concatenate(candidate_tables), ExampleTable.concatenate(pixel_tables)
