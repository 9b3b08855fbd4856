"""From a job to a trained multi-frame network, which `motion` is then fitted on."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np
import torch

from faintspot.core.detections import Detections
from faintspot.core.frame import Frame
from faintspot.core.model import Model
from faintspot.core.truth import Truth
from faintspot.datasets.dataset import Dataset, Sample
from faintspot.synthesis.scenes import render_landscape
from faintspot.train.job import Job
from faintspot.train.motion_network.batches import make_batch
from faintspot.train.motion_network.corpus import (
    ClipCorpus,
    RegisteredClip,
    pack_clips,
    prepare_clip,
)
from faintspot.train.motion_network.export import make_input_quantized
from faintspot.train.motion_network.graph_rewriting import rewrite_for_inference
from faintspot.train.motion_network.learner import MotionLearner
from faintspot.train.motion_network.recipe import MotionNetworkRecipe
from faintspot.train.neural.export import export_graphs
from faintspot.train.neural.fitting import load_network_recipe, optimise_network, prepare_run
from faintspot.train.neural.loop import configure_torch
from faintspot.train.recipe import SourceSettings
from faintspot.train.splitting import map_samples

_STEPS_PER_SYNTHETIC_SCENE = 50
_CALIBRATION_CROPS = 192


def train_motion_network(job: Job) -> Model:
    """Train from scratch or from `job.state`. The held-out scenes are left for `motion`'s trees."""
    configure_torch(job)
    recipe = load_network_recipe(MotionNetworkRecipe, "motion_network", job, job.device)
    learner = MotionLearner(recipe.architecture)
    splits = prepare_run(learner, recipe, job)
    corpus = _build_corpus([split.training for split in splits], recipe, job)
    batches = partial(make_batch, corpus, recipe.batch)
    provenance = optimise_network(learner, corpus.sampler, batches, recipe, job)
    batch_count = -(-min(_CALIBRATION_CROPS, 8 * provenance["steps"]) // recipe.batch.crop_count)
    inputs = torch.cat([batches()[0].inputs for _ in range(batch_count)])
    graphs = export_graphs(learner, torch.cat([inputs[:1], inputs[1:2]], 3), inputs[:, None])
    weights = {
        name: rewrite_for_inference(make_input_quantized(graph)) for name, graph in graphs.items()
    }
    parameters = {"frame_offsets": list(recipe.architecture.frame_offsets)}
    return Model(job.method, 0.5, parameters, provenance=provenance, weights=weights)


def _build_corpus(datasets: Sequence[Dataset], recipe: MotionNetworkRecipe, job: Job) -> ClipCorpus:
    def prepare_dataset(dataset: Dataset) -> Iterator[RegisteredClip]:
        frame_count = recipe.get_source(dataset.name).frames_per_clip or recipe.frames_per_clip

        def prepare_sample(sample: Sample) -> RegisteredClip:
            return prepare_clip(islice(sample.frames(), frame_count))

        for index, clip in enumerate(map_samples(prepare_sample, dataset.samples, job.threads)):
            job.progress(f"registering {dataset.name}", index + 1, len(dataset))
            yield clip

    sources = [(recipe.get_source(dataset.name), prepare_dataset(dataset)) for dataset in datasets]
    scene_count = min(recipe.steps // _STEPS_PER_SYNTHETIC_SCENE, recipe.synthetic_scenes)
    sources.append((SourceSettings(), _render_empty_scenes(scene_count, job.seed)))
    return pack_clips(sources, recipe.architecture.frame_offsets, job.seed, job.device)


def _render_empty_scenes(count: int, seed: int) -> Iterator[RegisteredClip]:
    """Noise-free landscapes: each batch adds its own sensor noise."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        frame = Frame(render_landscape((384, 384), rng))
        yield prepare_clip([(frame, Truth(Detections.of(frame.shape)))])
