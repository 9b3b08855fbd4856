"""Sampling and weighting the rows of clips, and fitting the trees that score rows."""

import io
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from faintspot.methods.motion.track_features import LOGIT_SUM_DECAY
from faintspot.methods.motion.track_stream import ROW_FEATURES
from faintspot.ops.trees import Trees
from faintspot.train.boosting import fit_lightgbm
from faintspot.train.job import Job
from faintspot.train.motion.recipe import BoostingSettings, MotionRecipe
from faintspot.train.motion.tables import BACKGROUND, UNLABELLED, ClipTable

_MAX_TARGET_ROWS_PER_FRAME = 2.5
_WEAK_ROW_PROBABILITY = 0.1
_STRONG_LOGIT_SUM = 12.0
_REVIEWED_TARGET_WEIGHT = 4.0
"""A review overrepresents false tracks, and losing a target costs more than keeping one."""
_MAX_LEAF_STEP = 3.0
_LOGIT_SCALES = {
    **dict.fromkeys(
        ("logit", "mean_logit", "network_logit", "mean_network_logit", "max_logit", "future_logit"),
        1.0,
    ),
    **dict.fromkeys(("logit_sum", "past_logit_sum"), 0.0),
}
"""The features that rise with the network's logits. A sum's scale depends on the track's age."""


class TrainingRows(NamedTuple):
    features: NDArray[np.float32]
    labels: NDArray[np.float32]
    """The probability that the row is a target."""
    weights: NDArray[np.float64]
    groups: NDArray[np.intp]
    """The index of the row's clip, or -1 for a replayed row."""

    @classmethod
    def concatenate(cls, parts: Sequence[TrainingRows]) -> TrainingRows:
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def select(self, indices: NDArray[Any]) -> TrainingRows:
        return TrainingRows._make(column[indices] for column in self)


def sample_rows(tables: Sequence[ClipTable], recipe: MotionRecipe, seed: int) -> TrainingRows:
    """Return the rows to train on. A source's total weight follows the root of its frame count."""
    rng, frame_counts = np.random.default_rng(seed), Counter[str]()
    for table in tables:
        frame_counts[table.plan.source] += len(table.frames)
    scale = frame_counts.total() / sum(count**0.5 for count in frame_counts.values())
    parts = []
    for index, table in enumerate(tables):
        is_target = table.assignments >= 0
        # A flock's rows are subsampled without compensation, or they would outweigh all others.
        target_probability = (
            _MAX_TARGET_ROWS_PER_FRAME * len(table.frames) / max(int(is_target.sum()), 1)
        )
        strengths = table.get_column("logit_sum") / _STRONG_LOGIT_SUM
        probabilities = np.where(is_target, 1, strengths.clip(_WEAK_ROW_PROBABILITY, 1))
        is_kept = rng.random(len(is_target)) < probabilities * min(target_probability, 1)
        is_kept &= table.assignments != UNLABELLED
        if recipe.ignore_unlabelled_movers and not table.plan.is_synthetic:
            is_kept &= ~((table.assignments == BACKGROUND) & _is_clear_mover(table))
        features = _perturb_logits(table, recipe.logit_noise, rng)[is_kept]
        weights = scale / frame_counts[table.plan.source] ** 0.5 / probabilities[is_kept]
        if not table.record.frames["is_complete"].all():
            weights *= np.where(is_target[is_kept], _REVIEWED_TARGET_WEIGHT, 1)
        labels = is_target[is_kept].astype(np.float32)
        parts.append(TrainingRows(features, labels, weights, np.full(len(labels), index)))
    return TrainingRows.concatenate(parts)


def _is_clear_mover(table: ClipTable) -> NDArray[np.bool_]:
    """Whether each row's track is strong, isolated, and crosses both the scene and the sensor."""
    column = table.get_column
    is_moving = np.minimum(column("scene_range"), column("sensor_range")) > 5
    is_smooth = (column("straightness") > 0.8) & (column("jitter_to_speed") < 0.8)
    is_strong = (column("mean_logit") > 0.3) & (column("hits") > 5)
    is_strong &= column("mean_contrast_to_range") > 1.6  # 8% of the frame's range.
    return is_moving & is_smooth & is_strong & (column("mean_saddle") < 0.6)


def _perturb_logits(table: ClipTable, sigma: float, rng: Generator) -> NDArray[np.float32]:
    """Return the features with a random offset to the logits of each track."""
    features = table.features.copy()
    offsets = rng.normal(0, sigma, table.tracks.max(initial=0) + 1)[table.tracks]
    for name, scale in _LOGIT_SCALES.items():
        hits = table.get_column("past_hits" if name.startswith("past") else "hits")
        factors = scale or (1 - LOGIT_SUM_DECAY**hits) / (1 - LOGIT_SUM_DECAY)
        features[:, ROW_FEATURES.index(name)] += factors * offsets
    return features


def fit_trees(rows: TrainingRows, settings: BoostingSettings, job: Job, **options: Any) -> Trees:
    """Fit boosted trees to `rows`. `options` are those of `fit_lightgbm`."""
    return fit_lightgbm(
        *(rows.features, rows.labels, rows.weights),
        feature_names=ROW_FEATURES,
        seed=job.seed,
        threads=job.threads,
        **(settings.model_dump() | options),
    )


def fit_row_trees(
    rows: TrainingRows, recipe: MotionRecipe, job: Job, start: Trees | None = None
) -> Trees:
    """Return the trees that score rows, or those to add to `start`."""
    return fit_trees(
        *(rows, recipe.rows, job),
        tree_count=job.steps or recipe.rows.tree_count,
        offsets=start.predict(rows.features) if start else None,
        max_delta_step=_MAX_LEAF_STEP,
        monotone_constraints=[int(name in _LOGIT_SCALES) for name in ROW_FEATURES],
    )


def pack_replay_rows(rows: TrainingRows, trees: Trees, count: int, seed: int) -> bytes:
    """Serialise the features of about `count` rows: targets, and background near the threshold."""
    rng, is_target = np.random.default_rng(seed), rows.labels > 0.5
    scores = trees.predict_probability(rows.features)
    interest = np.where(is_target, 1.3 - scores, 0.03 + scores)
    budgets = np.where(is_target, 0.7 / interest[is_target].sum(), 0.3 / interest[~is_target].sum())
    features = rows.features[rng.random(len(scores)) < count * interest * budgets]
    table = np.zeros(len(features), [(name, np.float16) for name in ROW_FEATURES])
    table.view(np.float16)[:] = features.ravel()
    content = io.BytesIO()
    np.save(content, table)
    return content.getvalue()


def unpack_replay_rows(content: bytes, trees: Trees) -> TrainingRows:
    """Return the stored rows, labelled with the probabilities that `trees` give them."""
    table = np.load(io.BytesIO(content))
    features = np.column_stack([table[name] for name in ROW_FEATURES]).astype(np.float32)
    labels = trees.predict_probability(features).astype(np.float32)
    return TrainingRows(features, labels, np.ones(len(labels)), np.full(len(labels), -1))
