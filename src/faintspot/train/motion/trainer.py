"""Training the trees and classes of the multi-frame detector on labelled sequences."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faintspot.core.errors import FaintspotError, UsageError
from faintspot.core.model import Model
from faintspot.io.model_file import read_shipped_model
from faintspot.io.warnings import warn_once
from faintspot.methods.motion import MOTION
from faintspot.methods.motion.detector import MotionDetector
from faintspot.methods.motion.weights import NETWORK_MEMBER, MotionWeights, read_frame_offsets
from faintspot.methods.resolution import select_model
from faintspot.methods.table import DEFAULT_METHOD
from faintspot.metrics.counts import Counts
from faintspot.ops.runtime import Runtime
from faintspot.ops.trees import Trees
from faintspot.train.job import Job
from faintspot.train.motion.classes import fit_classes
from faintspot.train.motion.corpus import ClipPlan, plan_clips, record_clips
from faintspot.train.motion.cross_validation import (
    assign_scene_folds,
    predict_held_out,
    sweep_sources,
)
from faintspot.train.motion.fine_tuning import fine_tune_trees
from faintspot.train.motion.recipe import MotionRecipe
from faintspot.train.motion.records import MASK_LEVELS, ClipRecord
from faintspot.train.motion.row_trees import (
    TrainingRows,
    fit_row_trees,
    pack_replay_rows,
    sample_rows,
    unpack_replay_rows,
)
from faintspot.train.motion.tables import ClipTable, build_table
from faintspot.train.recipe import load_recipe
from faintspot.train.validation import Criterion, choose_threshold

NETWORK_METHOD = "motion-network"
THRESHOLDS = (0.25, 0.35, 0.5, 0.6, 0.7, 0.8, 0.87, 0.92, 0.95)
_DEFAULT_THRESHOLD = 0.5
_DEFAULT_MASK_LEVEL = 0.28
_REPLAY_MEMBER = "replay.npy"
_RECORDING_TIME_FRACTION = 0.7
_RECORDING_SETTINGS = {"hold_out", "sources", "max_frames", "synthetic_clips"}
"""The keys of a recipe that change a clip's record. A resumed run may change all the others."""


def train_sequences(job: Job) -> Model:
    """Fine-tune a `motion` model, by default the shipped one, or fit trees to a `motion-network`.

    A `cascade` model as the start becomes the result's companion, for single frames.
    """
    deadline = time.monotonic() + 60 * _RECORDING_TIME_FRACTION * (job.minutes or inf)
    if not any(dataset.sequential for dataset in job.datasets):
        raise UsageError(f"{MOTION} learns from sequences, and these datasets hold only stills")
    start = _resolve_start(job.start)
    recipe = load_recipe(MotionRecipe, MOTION, job.recipe)
    if recipe.refit:
        start = replace(start, method=NETWORK_METHOD)
    elif start.method == MOTION:
        recipe = load_recipe(MotionRecipe, MOTION, job.recipe, "fine_tuning")
    polarity = "both" if job.polarity in (None, "both") else "bright"
    detector = MotionDetector(start, Runtime(job.threads, job.device), polarity)
    plans = plan_clips(job, recipe)
    keep_patches = recipe.class_network_steps > 0
    settings = polarity, keep_patches, recipe.model_dump_json(include=_RECORDING_SETTINGS)
    identity = start.weights[NETWORK_MEMBER] + repr(settings).encode()
    records = record_clips(
        plans, detector.start_candidate_stream, job, identity, deadline, keep_patches
    )
    model = fit_model(start, _build_tables(plans, records, job), recipe, job)
    is_cascade = job.start is not None and job.start.method == DEFAULT_METHOD
    return (
        replace(model, companion=replace(job.start, companion=None))
        if job.start and is_cascade
        else model
    )


def _resolve_start(start: Model | None) -> Model:
    if start and start.method != NETWORK_METHOD:
        start = select_model(start, multi_frame=True)
    if start and start.method not in (MOTION, NETWORK_METHOD, DEFAULT_METHOD):
        raise UsageError(f"a {start.method} model cannot be the start of {MOTION}")
    if start and "frame_offsets" in start.parameters:
        return start
    if start and start.method == MOTION:
        warn_once("a motion model of format 1 has no network, so the shipped model is the start")
    return read_shipped_model(MOTION)


def _build_tables(
    plans: list[ClipPlan], records: dict[str, ClipRecord], job: Job
) -> list[ClipTable]:
    """A single clip is cut in two, so that each half can validate the other."""
    clips = [(plan, records[plan.name]) for plan in plans if plan.name in records]
    if len(clips) == 1 and len(clips[0][1].frames) > 1:
        plan, record = clips[0]
        clips = [
            (replace(plan, scene=f"{plan.scene}/{i}"), half)
            for i, half in enumerate(record.split())
        ]
    tables = []
    for index, (plan, record) in enumerate(clips):
        job.progress("Linking", index, len(clips))
        tables.append(build_table(plan, record))
    return tables


def fit_model(start: Model, tables: Sequence[ClipTable], recipe: MotionRecipe, job: Job) -> Model:
    """Return the model for the network of `start`, fitted to `tables`."""
    job.progress("Fitting", 0, 2)
    folds = assign_scene_folds(tables, recipe.fold_count, job.seed)
    rows = sample_rows(tables, recipe, job.seed)
    if start.method == MOTION:
        weights, threshold = MotionWeights.from_model(start), start.threshold
        replay = unpack_replay_rows(start.weights[_REPLAY_MEMBER], weights.row_trees)
        trees, report = fine_tune_trees(
            weights.row_trees, threshold, tables, folds, rows, replay, recipe, job
        )
        weights = replace(weights, row_trees=trees)
        rows = TrainingRows.concatenate([_thin_rows(rows, len(replay.labels) // 2), replay])
    else:
        trees, threshold, report = _fit_new_trees(tables, folds, rows, recipe, job)
        network, offsets = start.weights[NETWORK_MEMBER], read_frame_offsets(start)
        weights = MotionWeights(network, offsets, trees, _DEFAULT_MASK_LEVEL)
    job.progress("Fitting", 1, 2)
    weights = replace(weights, mask_level=_choose_mask_level(tables) or weights.mask_level)
    weights, report["classes"] = _update_classes(weights, tables, folds, recipe, job)
    job.progress("Fitting", 2, 2)
    report |= {
        "clips": len({table.plan.name for table in tables}),
        "recipe": recipe.model_dump(mode="json"),
    }
    if job.start is None:
        report["stages"] = start.provenance["stages"]
    if recipe.refit:  # The stages that fitted the discarded trees are no part of this model.
        report["stages"] = [s for s in start.provenance.get("stages", ()) if "clips" not in s]
    model = weights.to_model(threshold, report)
    replay_member = pack_replay_rows(rows, trees, recipe.replay_rows, job.seed)
    return replace(model, weights={**model.weights, _REPLAY_MEMBER: replay_member})


def _thin_rows(rows: TrainingRows, max_count: int) -> TrainingRows:
    return rows.select(np.arange(0, len(rows.labels), len(rows.labels) // (max_count + 1) + 1))


def _fit_new_trees(
    tables: Sequence[ClipTable],
    folds: NDArray[np.intp],
    rows: TrainingRows,
    recipe: MotionRecipe,
    job: Job,
) -> tuple[Trees, float, dict[str, Any]]:
    """Return the trees, the threshold and its validation metrics.

    With several labelled datasets, each is held out in turn, as a new camera would be. Otherwise
    scenes are. Synthetic clips are spread over the folds.
    """
    if len(np.unique(rows.labels)) < 2:
        raise FaintspotError("the network's candidates must include both targets and background")
    is_synthetic = np.array([table.plan.is_synthetic for table in tables])
    names = np.array([table.plan.scene.partition("/")[0] for table in tables])
    datasets, dataset_indices = np.unique(names[~is_synthetic], return_inverse=True)
    if len(datasets) > 1:
        folds = np.arange(len(tables)) % len(datasets)
        folds[~is_synthetic] = dataset_indices
    fit = partial(fit_row_trees, recipe=recipe, job=job)
    curves = sweep_sources(tables, predict_held_out(tables, folds, rows, fit), THRESHOLDS)
    criterion = Criterion(name="mean_f1")
    threshold, metrics = choose_threshold(curves, THRESHOLDS, criterion, _DEFAULT_THRESHOLD)
    held_out = "datasets" if len(datasets) > 1 else "scenes"
    return fit(rows), threshold, {"validation": metrics, "held_out": held_out}


def _choose_mask_level(tables: Sequence[ClipTable]) -> float | None:
    """Return the level whose masks fit the labelled ones best, or None without labelled masks."""
    totals = [
        Counts(*row) for row in np.sum([table.record.mask_counts for table in tables], axis=0)
    ]
    if not totals[0].hits:
        return None
    return MASK_LEVELS[int(np.argmax([counts.iou + counts.mwirstd for counts in totals]))]


def _update_classes(
    weights: MotionWeights,
    tables: Sequence[ClipTable],
    folds: NDArray[np.intp],
    recipe: MotionRecipe,
    job: Job,
) -> tuple[MotionWeights, dict[str, Any]]:
    """The start's classes stay if none are learned and the labels do not contradict them."""
    declared = (name for dataset in job.datasets if dataset.sequential for name in dataset.classes)
    names = list(dict.fromkeys(recipe.class_names.get(name, name) for name in declared))
    learned, metrics = fit_classes(names, tables, folds, recipe, job)
    if metrics and not learned.class_names:
        warn_once(
            f"the classes were not learned: {metrics['accuracy']:.0%} of held-out tracks were "
            f"named correctly, and the commonest class has {metrics['majority_rate']:.0%}"
        )
    is_declined = not names and any(len(t.record.class_names) > 1 for t in tables)
    if not (learned.class_names or is_declined) and set(names) <= set(weights.class_names):
        return weights, metrics
    weights = replace(weights, min_class_probability=recipe.min_class_probability)
    return replace(weights, **learned._asdict()), metrics
