"""Learning a track's class from its motion and appearance."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from faintspot.methods.motion.class_votes import predict_classes
from faintspot.methods.motion.track_stream import ROW_FEATURES
from faintspot.ops.trees import Trees
from faintspot.train.job import Job
from faintspot.train.motion.recipe import MotionRecipe
from faintspot.train.motion.row_trees import TrainingRows, fit_trees
from faintspot.train.motion.tables import ClipTable

# Only properties of the target: from its surroundings the trees would learn the scene.
_CLASS_FEATURES = (
    *("speed", "mean_speed", "speed_to_size", "straightness", "jitter", "jitter_to_speed"),
    *("horizontal_speed", "vertical_speed", "acceleration", "vertical_acceleration"),
    *("mean_area", "mean_aspect", "mean_fill", "mean_elongation", "mean_tilt", "mean_contrast"),
    *("mean_drop_near", "mean_drop_middle", "mean_roundness", "mean_sharpness"),
    *("flicker_contrast", "flicker_area", "flicker_aspect", "flicker_elongation"),
    "flicker_drop_near",
)
_MIN_TRACK_ROWS = 5
_CLIP_COUNT_EXPONENT = 0.3
"""For the network, a clip's weight falls with this power of the clip count of its scene."""


class LearnedClasses(NamedTuple):
    """The fields of `MotionWeights` that classify."""

    class_names: tuple[str, ...] = ()
    class_trees: tuple[Trees, ...] = ()
    class_network: bytes | None = None


class _ClassRows(NamedTuple):
    rows: TrainingRows
    """The labels are class indices."""
    tracks: NDArray[np.int64]
    patches: NDArray[np.float16]
    """Empty, unless a class network is trained."""


def fit_classes(
    names: Sequence[str],
    tables: Sequence[ClipTable],
    folds: NDArray[np.intp],
    recipe: MotionRecipe,
    job: Job,
) -> tuple[LearnedClasses, dict[str, Any]]:
    """Return a classifier for the classes that occur, and its metrics on held-out tracks.

    It has no classes unless it names more held-out tracks correctly than always naming the
    commonest class does.
    """
    rows, tracks, patches = _collect_rows(names, tables, recipe)
    present, labels = np.unique(rows.labels, return_inverse=True)
    if len(present) < 2:
        return LearnedClasses(), {}
    rows, step_count = rows._replace(labels=labels.astype(np.float32)), recipe.class_network_steps

    def fit(indices: NDArray[np.bool_]) -> Any:
        part = rows.select(indices)
        if step_count:
            from faintspot.train.motion.class_network import fit_class_network

            return fit_class_network(part, patches[indices], len(present), step_count, job)
        part = part._replace(features=part.features * np.isin(ROW_FEATURES, _CLASS_FEATURES))
        parts = (part._replace(labels=part.labels == index) for index in range(len(present)))
        return tuple(fit_trees(binary, recipe.classes, job) for binary in parts)

    probabilities = np.zeros((len(labels), len(present)))
    for fold in np.unique(folds[rows.groups]):
        is_held_out = folds[rows.groups] == fold
        if not is_held_out.all():
            fitted, features = fit(~is_held_out), rows.features[is_held_out]
            probabilities[is_held_out] = (
                fitted.predict(patches[is_held_out], features)
                if step_count
                else predict_classes(fitted, features)
            )
    track_keys = list(zip(rows.groups.tolist(), tracks.tolist(), strict=True))
    metrics = _score_tracks(probabilities, labels, track_keys, recipe.min_class_probability)
    if metrics["accuracy"] <= metrics["majority_rate"]:
        return LearnedClasses(), metrics
    fitted, learned = fit(labels >= 0), LearnedClasses(tuple(names[k] for k in present))
    if step_count:
        return learned._replace(class_network=fitted.export()), metrics
    return learned._replace(class_trees=fitted), metrics


def _collect_rows(
    names: Sequence[str], tables: Sequence[ClipTable], recipe: MotionRecipe
) -> _ClassRows:
    """Return the rows on targets whose class is in `names`."""
    parts, tracks, patches = [], [], []
    clip_counts = Counter(table.plan.scene for table in tables if table.plan.is_real)
    for index, table in enumerate(tables):
        known = [recipe.class_names.get(name, name) for name in table.record.class_names.tolist()]
        lookup = np.array([names.index(name) if name in names else -1 for name in known])
        selected = np.flatnonzero((table.assignments >= 0) & table.plan.is_real)
        classes = np.full(len(table.tracks), -1)
        classes[selected] = lookup[table.record.labels["class_index"][table.assignments[selected]]]
        stored = table.record.patches[classes[table.record.patches["row"]] >= 0]
        if recipe.class_network_steps:
            selected, divisor = stored["row"], clip_counts[table.plan.scene] ** _CLIP_COUNT_EXPONENT
            weights = np.ones(len(selected)) / (len(selected) * divisor or 1)
        else:
            # The rows of a track are nearly alike, so a long track weighs less than in proportion.
            selected = np.flatnonzero(classes >= 0)
            _, inverse, lengths = np.unique(table.tracks[selected], False, True, True)
            weights = 1 / np.sqrt(lengths[inverse], dtype=np.float64)
        groups = np.full(len(selected), index)
        parts.append(TrainingRows(table.features[selected], classes[selected], weights, groups))
        tracks.append(table.tracks[selected])
        patches.append(stored["pixels"])
    rows = TrainingRows.concatenate(parts)
    if len(rows.labels):
        # A rare class gets more weight, but not an equal one: its few tracks are weak evidence.
        totals = np.bincount(rows.labels.astype(np.intp), rows.weights)
        weights = rows.weights / np.sqrt(totals[rows.labels.astype(np.intp)])
        rows = rows._replace(weights=weights / weights.mean())
    return _ClassRows(rows, np.concatenate(tracks), np.concatenate(patches))


def _score_tracks(
    probabilities: NDArray[np.float64],
    classes: NDArray[np.intp],
    track_keys: list[tuple[int, int]],
    min_probability: float,
) -> dict[str, Any]:
    rows_by_track = defaultdict(list)
    for row, key in enumerate(track_keys):
        rows_by_track[key].append(row)
    tracks = [rows for rows in rows_by_track.values() if len(rows) >= _MIN_TRACK_ROWS]
    tracks = tracks or list(rows_by_track.values())
    means = np.array([probabilities[rows].mean(axis=0) for rows in tracks])
    expected = np.array([np.bincount(classes[rows]).argmax() for rows in tracks])
    is_correct = (means.argmax(axis=1) == expected) & means.any(axis=1)
    is_named = means.max(axis=1) >= min_probability
    fractions = {
        "accuracy": is_correct.mean(),
        "majority_rate": max(Counter(expected.tolist()).values()) / len(tracks),
        "named": is_named.mean(),
        "accuracy_of_named": is_correct[is_named].sum() / max(is_named.sum(), 1),
    }
    return {"tracks": len(tracks), **{name: round(float(v), 4) for name, v in fractions.items()}}
