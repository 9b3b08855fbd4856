"""From a job to a trained, exported and validated single-frame network."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from faintspot.api.loading import load, load_model
from faintspot.core.errors import FaintspotError, UsageError
from faintspot.core.model import Model
from faintspot.methods.enlargement import ENLARGEMENT_GRAPH
from faintspot.ops.activations import apply_sigmoid
from faintspot.ops.runtime import Runtime
from faintspot.train.cascade.learner import CascadeLearner, CascadeRecipe
from faintspot.train.cascade.mining import mine_false_alarms
from faintspot.train.job import Job
from faintspot.train.neural.export import export_graphs, load_graph_weights
from faintspot.train.neural.fitting import load_network_recipe, optimise_network, prepare_run
from faintspot.train.neural.learner import Learner
from faintspot.train.neural.loop import configure_torch
from faintspot.train.neural.state import get_stored_architecture
from faintspot.train.regression import find_regression, make_probe_frames
from faintspot.train.segmenters.networks import Acm, AlcNet, SegmenterLearner
from faintspot.train.single_frame.batches import make_batch
from faintspot.train.single_frame.corpus import FrameCorpus
from faintspot.train.single_frame.reading import build_corpus, read_frames
from faintspot.train.single_frame.recipe import SingleFrameRecipe
from faintspot.train.sources import reduce_dataset
from faintspot.train.splitting import LabelledFrame, Split
from faintspot.train.validation import choose_threshold, sweep_thresholds

type ValidationFrames = Mapping[str, Iterable[LabelledFrame]]
"""By dataset name."""

THRESHOLDS = apply_sigmoid(np.arange(-3, 5.01, 0.25)).tolist()
_FULL_RETENTION_FRAMES = 100
_CALIBRATION_CROPS = 96
_MAX_REGRESSION_RETRIES = 2


def train_network(job: Job) -> Model:
    """Train `cascade`, `acm` or `alcnet`: from scratch, from `job.state`, or from `job.start`."""
    configure_torch(job)
    recipe = select_recipe(job)
    learner = create_learner(job, recipe)
    splits = prepare_run(learner, recipe, job)
    datasets = [split.training for split in splits]
    enlargement = _get_enlargement_member(recipe, job)
    for graph in map(Runtime().load_graph, enlargement.values()):
        datasets = [reduce_dataset(dataset, graph) for dataset in datasets]
    corpus = build_corpus(datasets, recipe, job)
    if job.start and not corpus.complete:
        learner.freeze_teacher()
    if job.state and isinstance(learner, CascadeLearner):
        mine_false_alarms(learner.scout, corpus, job.progress)
    batches = partial(make_batch, corpus, recipe.batch)
    provenance = optimise_network(learner, corpus.sampler, batches, recipe, job)
    validation = {split.validation.name: read_frames(split.validation, recipe) for split in splits}
    export = partial(_export_and_validate, learner, corpus, enlargement, recipe, job)
    if job.start:
        model = _finish_fine_tuning(learner, corpus, splits, validation, export, recipe, job)
    else:
        model = export(validation)
    return replace(model, provenance=provenance | dict(model.provenance))


def select_recipe(job: Job) -> SingleFrameRecipe:
    family = "cascade" if job.method == "cascade" else "segmenter"
    profiles = [family, f"{family}-{job.device}"]
    if job.start:
        profiles += ["fine-tune", f"{family}-fine-tune"]
        if not get_stored_architecture(job.start):
            profiles.append(f"{family}-format1")
    schema = CascadeRecipe if job.method == "cascade" else SingleFrameRecipe
    return load_network_recipe(schema, "single_frame", job, *profiles)


def create_learner(job: Job, recipe: SingleFrameRecipe) -> Learner:
    learner: Learner
    if isinstance(recipe, CascadeRecipe):
        learner = CascadeLearner(recipe)
    else:
        learner = SegmenterLearner({"acm": Acm, "alcnet": AlcNet}[job.method])
    if job.start:
        try:
            load_graph_weights(learner, job.start.weights)
        except (KeyError, RuntimeError) as error:
            raise UsageError(f"the model to start from holds no {job.method} network") from error
    return learner


def _get_enlargement_member(recipe: SingleFrameRecipe, job: Job) -> dict[str, bytes]:
    """Return the enlargement estimator that the new model holds, if any. It is not trained here."""
    if not isinstance(recipe, CascadeRecipe) or not recipe.enlargement_model:
        return {}
    weights = (job.start or load_model(recipe.enlargement_model)).weights
    return {name: graph for name, graph in weights.items() if name == ENLARGEMENT_GRAPH}


def _export_and_validate(
    learner: Learner,
    corpus: FrameCorpus,
    members: dict[str, bytes],
    recipe: SingleFrameRecipe,
    job: Job,
    validation: ValidationFrames,
) -> Model:
    batch_count = -(-_CALIBRATION_CROPS // recipe.batch.crop_count)
    crops = torch.cat([make_batch(corpus, recipe.batch)[0].image for _ in range(batch_count)])
    weights = export_graphs(learner, torch.cat([crops[:1], crops[1:2]], 3), crops[:, None])
    model = Model(job.method, 0.5, weights=weights | members)
    if job.start:
        model = replace(model, threshold=job.start.threshold, parameters=job.start.parameters)
    elif isinstance(recipe, CascadeRecipe):
        parameters = {"soft_blob_penalty": recipe.soft_blob_penalty, "reflects_border": True}
        model = replace(model, parameters=parameters)
    detector, curves = load(model, threads=job.threads), {}
    for index, (name, frames) in enumerate(validation.items()):
        job.progress("validating", index, len(validation))
        evidence = ((detector.evidence(frame), truth) for frame, truth in frames)
        curves[name] = sweep_thresholds(evidence, THRESHOLDS)
    threshold, metrics = choose_threshold(curves, THRESHOLDS, recipe.criterion, model.threshold)
    return replace(model, threshold=threshold, provenance={"validation": metrics})


def _finish_fine_tuning(
    learner: Learner,
    corpus: FrameCorpus,
    splits: list[Split],
    validation: ValidationFrames,
    export: Callable[[ValidationFrames], Model],
    recipe: SingleFrameRecipe,
    job: Job,
) -> Model:
    """Export, moving the weights back towards the start while the model is worse than that."""
    assert job.start is not None
    initial = create_learner(job, recipe)
    if corpus.complete:  # A few frames hold too little clutter to prevent forgetting.
        scale = min(_FULL_RETENTION_FRAMES / len(corpus.frames), 1)
        learner.interpolate_weights(initial, recipe.start_retention * scale)
    samples = [sample for split in splits for sample in split.training.samples]
    first_frames = (next(iter(s.frames()))[0] for s in samples[:: len(samples) // 12 + 1])
    probes = make_probe_frames(first_frames, job.seed)
    validation = {name: list(frames) for name, frames in validation.items()}
    held_out = [frame for frames in validation.values() for frame in frames]
    # Dark data is inverted already, and an ignore mask need not fit these frames.
    start = load(
        replace(job.start, polarity=None, ignore=None, companion=None), threads=job.threads
    )
    for _ in range(_MAX_REGRESSION_RETRIES + 1):
        model = export(validation)
        regression = find_regression(start, load(model, threads=job.threads), probes, held_out)
        if regression is None:
            return model
        learner.interpolate_weights(initial, 0.5)
    raise FaintspotError(
        f"fine-tuning made the model worse, so none was written: {regression}. Label more true "
        "targets, and check that the detections marked wrong differ visibly from targets"
    )
