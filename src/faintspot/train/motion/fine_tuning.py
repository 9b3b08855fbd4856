"""Adding trees to a model without forgetting, and checking the result against its start."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faintspot.io.warnings import warn_once
from faintspot.metrics.counts import Counts
from faintspot.ops.activations import apply_sigmoid
from faintspot.ops.trees import Trees
from faintspot.train.job import Job
from faintspot.train.motion.cross_validation import predict_held_out, sweep_sources
from faintspot.train.motion.recipe import MotionRecipe
from faintspot.train.motion.row_trees import TrainingRows, fit_row_trees
from faintspot.train.motion.tables import ClipTable
from faintspot.train.validation import Curve, summarise_curves

_SHRINKAGE_FACTORS = (1.0, 0.7, 0.45, 0.25)
_CHECK_STRIDE = 4
"""Every fourth replayed row is kept out of training, to measure forgetting."""
_REPLAY_WEIGHTS = (1.0, 4.0)
"""The replayed rows' total weight, as a multiple of the new rows' or their own count."""


def fine_tune_trees(
    start: Trees,
    threshold: float,
    tables: Sequence[ClipTable],
    folds: NDArray[np.intp],
    rows: TrainingRows,
    replay: TrainingRows,
    recipe: MotionRecipe,
    job: Job,
) -> tuple[Trees, dict[str, Any]]:
    """Return `start` plus added trees, and their validation metrics.

    The added trees are scaled down until they keep the recall on the replayed targets, and make no
    more errors than `start` on held-out clips. If no scale does, `start` is returned.
    """
    is_check = np.arange(len(replay.labels)) % _CHECK_STRIDE == 0
    check, replay = replay.select(is_check), replay.select(~is_check)
    check = check.select(check.labels >= threshold)
    fit = partial(fit_row_trees, recipe=recipe, job=job, start=start)
    start_logits = [start.predict(table.features) for table in tables]
    baseline = sweep_sources(tables, start_logits, [threshold])
    report: dict[str, Any] = {"start": summarise_curves(baseline, 0)}
    best = _count_errors(baseline), start, baseline, 0.0
    for replay_weight in _REPLAY_WEIGHTS if len(rows.labels) else ():
        weight = replay_weight * max(1, rows.weights.sum() / max(len(replay.labels), 1))
        mixed = TrainingRows.concatenate([rows, replay._replace(weights=weight * replay.weights)])
        added, held_out = fit(mixed), predict_held_out(tables, folds, mixed, fit)
        for factor in _SHRINKAGE_FACTORS:
            tuned = Trees.concatenate([start, _scale_trees(added, factor)])
            is_lost = apply_sigmoid(tuned.predict(check.features)) < threshold
            if is_lost.sum() > recipe.max_recall_loss * len(is_lost):
                continue
            logits = [old + factor * new for old, new in zip(start_logits, held_out, strict=True)]
            curves = sweep_sources(tables, logits, [threshold])
            if _loses_reviewed_targets(baseline, curves, recipe.max_recall_loss):
                continue
            errors = _count_errors(curves)
            if errors < best[0] or (errors == best[0] and not best[3]):
                best = errors, tuned, curves, factor
            break
        if best[3] == _SHRINKAGE_FACTORS[0]:
            break
    if not best[3]:
        warn_once(
            "fine-tuning did not improve detection on held-out clips, so the model keeps the "
            "detection trees of its start"
        )
    return best[1], report | {"validation": summarise_curves(best[2], 0), "shrinkage": best[3]}


def _scale_trees(trees: Trees, factor: float) -> Trees:
    nodes = trees.nodes.copy()
    nodes["value"] *= factor
    return Trees(nodes, trees.feature_names)


def _sum_counts(curves: dict[str, Curve]) -> Counts:
    return sum((curve[0] for curve in curves.values()), Counts())


def _loses_reviewed_targets(start: dict[str, Curve], tuned: dict[str, Curve], limit: float) -> bool:
    before, after = _sum_counts(start), _sum_counts(tuned)
    return before.rejected > 0 and after.hits < (1 - limit) * before.hits


def _count_errors(curves: dict[str, Curve]) -> int:
    total = _sum_counts(curves)
    return total.targets - total.hits + total.false_targets + total.rejected
