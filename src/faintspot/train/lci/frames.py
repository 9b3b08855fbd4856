"""The training frames of the lci methods, in cross-validation folds."""

import math
import time
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from faintspot.core.frame import Image
from faintspot.core.truth import Truth
from faintspot.datasets.dataset import Dataset
from faintspot.ops.no_data import preprocess_pixels
from faintspot.train.job import Job
from faintspot.train.lci.augmentation import ViewGenerator
from faintspot.train.lci.recipe import LciRecipe
from faintspot.train.splitting import (
    MIN_SAMPLE_COUNT,
    LabelledFrame,
    assign_folds,
    group_scenes,
    select_hold_out,
    subsample_frames,
)
from faintspot.train.target_patches import PLAIN_PATCH_COUNT, generate_patch_bank

HOLD_OUT_FOLD = -1
"""The fold of samples that match `hold_out`. No ensemble is trained on them."""
_MAX_SCENE_FRACTION = 0.8
_MIN_PASS_FRAMES = 30
"""A pass reads this many frames whatever its deadline, so that there is something to fit."""


class TrainingFrame(NamedTuple):
    """A preprocessed frame or augmented view, with its labels."""

    image: Image
    truth: Truth
    source: str
    fold: int
    source_weight: float
    """Keeps a large dataset from outweighing a small one."""
    is_view: bool = False


class FoldedFrames:
    """A job's frames. Stills are read again in each pass, and the frames of clips are cached."""

    def __init__(self, job: Job, recipe: LciRecipe) -> None:
        self._job, self._recipe = job, recipe
        self._clip_frames: dict[tuple[int, int], list[LabelledFrame]] = {}
        self._samples = [(d, s) for d, data in enumerate(job.datasets) for s in range(len(data))]
        self._splits_by_time = len(self._samples) < MIN_SAMPLE_COUNT

    def iterate_frames(
        self, stage: str, view_count: int = 0, deadline: float = math.inf, validate: bool = False
    ) -> Iterator[TrainingFrame]:
        """Yield the frames in a seeded order, each followed by `view_count` augmented views.

        The pass ends early at `deadline`, a `time.monotonic` value. Held-out samples are included
        only with `validate`.
        """
        rng = np.random.default_rng(self._job.seed)
        order = rng.permutation(len(self._samples))
        bank = generate_patch_bank((), np.zeros(0), PLAIN_PATCH_COUNT // 2, rng)
        synthetic_patches = list(bank) if view_count else []
        # Patches are pasted within their fold, so that no target leaks into its own validation.
        generators: dict[tuple[str, int], ViewGenerator] = {}
        frame_count = 0
        for position, index in enumerate(order, 1):
            dataset_index, sample_index = self._samples[index]
            for frame in self._read_sample(dataset_index, sample_index, validate):
                if (
                    frame_count := frame_count + 1
                ) > _MIN_PASS_FRAMES and time.monotonic() > deadline:
                    return
                yield frame
                if view_count and self._can_augment(frame):
                    new = ViewGenerator(self._recipe.augmentation, synthetic_patches, rng)
                    generator = generators.setdefault((frame.source, frame.fold), new)
                    generator.collect_patches(frame.image, frame.truth)
                    for _ in range(view_count):
                        image, truth = generator.generate_view(frame.image, frame.truth)
                        yield frame._replace(image=image, truth=truth, is_view=True)
            self._job.progress(stage, position, len(order))

    @cached_property
    def _folds(self) -> list[NDArray[np.intp]]:
        """The fold of each sample of each dataset."""
        job, fold_count, folds = self._job, self._recipe.fold_count, []
        for index, is_held_out in enumerate(select_hold_out(job.datasets, self._recipe)):
            groups = self._group_samples(job.datasets[index])
            # The rotation spreads datasets with few scenes over different folds.
            rotated = (assign_folds(groups, fold_count, job.seed) + index) % fold_count
            folds.append(np.where(is_held_out, HOLD_OUT_FOLD, rotated))
        return folds

    def _group_samples(self, dataset: Dataset) -> NDArray[np.intp]:
        """Group by scene, unless holding out the largest scene would leave almost nothing."""
        scenes = group_scenes(dataset.samples, self._job.threads)
        is_dominated = np.bincount(scenes).max() > _MAX_SCENE_FRACTION * len(scenes)
        return np.arange(len(scenes)) if is_dominated else scenes

    def _read_sample(
        self, dataset_index: int, sample_index: int, validate: bool
    ) -> Iterator[TrainingFrame]:
        dataset, recipe = self._job.datasets[dataset_index], self._recipe
        sample, fold = dataset.samples[sample_index], int(self._folds[dataset_index][sample_index])
        if fold == HOLD_OUT_FOLD and not validate:
            return
        if dataset.sequential and not sample.is_still:
            if (key := (dataset_index, sample_index)) not in self._clip_frames:
                max_count = (
                    recipe.get_source(dataset.name).frames_per_clip or recipe.frames_per_clip
                )
                self._clip_frames[key] = subsample_frames(sample, max_count)
            frames = self._clip_frames[key]
        else:
            frames = list(sample.frames())
        for index, (frame, truth) in enumerate(frames):
            if self._splits_by_time and len(frames) > 1 and fold != HOLD_OUT_FOLD:
                fold = index * recipe.fold_count // len(frames)
            weight = recipe.source_weights.get(dataset.name, 1)
            weight /= math.sqrt(len(dataset) * len(frames) * frame.pixels.size)
            yield TrainingFrame(
                preprocess_pixels(frame.pixels)[0], truth, dataset.name, fold, weight
            )

    def _can_augment(self, frame: TrainingFrame) -> bool:
        """A view needs every pixel's label. Scenery only supplies negatives."""
        truth = frame.truth
        has_masks = truth.complete and (truth.kind == "mask" or not len(truth.targets))
        return has_masks and not truth.ignored and not self._recipe.get_source(frame.source).scenery
