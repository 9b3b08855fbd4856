"""Scoring each clip with trees that were fitted without its fold."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from faintspot.ops.trees import Trees
from faintspot.train.motion.row_trees import TrainingRows
from faintspot.train.motion.tables import ClipTable
from faintspot.train.splitting import assign_folds
from faintspot.train.validation import Curve, add_curves

type Logits = NDArray[np.float64]


def assign_scene_folds(tables: Sequence[ClipTable], fold_count: int, seed: int) -> NDArray[np.intp]:
    """Return each clip's fold. Every dataset's scenes are spread over the folds."""
    folds = np.zeros(len(tables), np.intp)
    scenes = np.array([table.plan.scene for table in tables])
    datasets = np.array([scene.partition("/")[0] for scene in scenes])
    for offset, dataset in enumerate(np.unique(datasets)):
        groups = np.unique(scenes[datasets == dataset], return_inverse=True)[1]
        folds[datasets == dataset] = (assign_folds(groups, fold_count, seed) + offset) % fold_count
    return folds


def predict_held_out(
    tables: Sequence[ClipTable],
    folds: NDArray[np.intp],
    rows: TrainingRows,
    fit: Callable[[TrainingRows], Trees],
) -> list[Logits]:
    """Return the logits of each clip's rows. Replayed rows belong to no fold."""
    row_folds, trees = np.where(rows.groups < 0, -1, folds[rows.groups]), {}
    for fold in set(folds.tolist()):
        is_training = row_folds != fold
        trees[fold] = fit(rows.select(is_training) if is_training.any() else rows)
    return [trees[fold].predict(table.features) for table, fold in zip(tables, folds, strict=True)]


def sweep_sources(
    tables: Sequence[ClipTable], logits: Sequence[Logits], thresholds: Sequence[float]
) -> dict[str, Curve]:
    """Return the curve of each source, without its augmented clips."""
    curves = defaultdict(list)
    for table, table_logits in zip(tables, logits, strict=True):
        if table.plan.is_real or table.plan.is_synthetic:
            curves[table.plan.source].append(table.sweep(table_logits, thresholds))
    return {source: add_curves(parts) for source, parts in curves.items()}
