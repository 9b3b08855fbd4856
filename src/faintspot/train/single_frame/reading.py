"""Reading the frames that a single-frame network trains and validates on."""

from collections.abc import Iterator, Sequence

import numpy as np

from faintspot.core.detections import Detections
from faintspot.core.frame import Frame
from faintspot.core.truth import Truth
from faintspot.datasets.dataset import Dataset, Sample
from faintspot.synthesis.scenes import render_scene
from faintspot.train.job import Job
from faintspot.train.recipe import SourceSettings
from faintspot.train.single_frame.corpus import (
    CorpusFrame,
    FrameCorpus,
    pack_frames,
    prepare_frame,
)
from faintspot.train.single_frame.recipe import CorpusRecipe
from faintspot.train.splitting import (
    LabelledFrame,
    map_samples,
    subsample_frames,
)

_STEPS_PER_SYNTHETIC_SCENE = 50
_MIN_PATCH_BANK_SIZE = 1024


def build_corpus(datasets: Sequence[Dataset], recipe: CorpusRecipe, job: Job) -> FrameCorpus:
    def prepare_dataset(dataset: Dataset) -> Iterator[CorpusFrame]:
        def prepare_sample(sample: Sample) -> list[CorpusFrame]:
            frames = subsample_frames(sample, _get_frames_per_clip(dataset, recipe))
            return [prepare_frame(*labelled, recipe.text_overlays) for labelled in frames]

        for index, frames in enumerate(map_samples(prepare_sample, dataset.samples, job.threads)):
            job.progress(f"reading {dataset.name}", index + 1, len(dataset))
            yield from frames

    sources = [(recipe.get_source(dataset.name), prepare_dataset(dataset)) for dataset in datasets]
    scene_count = min(recipe.steps // _STEPS_PER_SYNTHETIC_SCENE, recipe.synthetic_scenes)
    sources.append((SourceSettings(), _render_empty_scenes(scene_count, job.seed)))
    patch_count = min(max(recipe.steps, _MIN_PATCH_BANK_SIZE), recipe.patch_bank_size)
    return pack_frames(sources, patch_count, job.seed, job.device)


def _render_empty_scenes(count: int, seed: int) -> Iterator[CorpusFrame]:
    rng = np.random.default_rng(seed)
    for _ in range(count):
        frame = Frame(render_scene((384, 384), rng))
        yield prepare_frame(frame, Truth(Detections.of(frame.shape)))


def _get_frames_per_clip(dataset: Dataset, recipe: CorpusRecipe) -> int:
    return recipe.get_source(dataset.name).frames_per_clip or recipe.frames_per_clip


def read_frames(dataset: Dataset, recipe: CorpusRecipe) -> Iterator[LabelledFrame]:
    for sample in dataset.samples:
        yield from subsample_frames(sample, _get_frames_per_clip(dataset, recipe))
