"""The measurements behind the paper's Tables 3 to 6, on one dataset. `Matcher` scores them all."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score, roc_curve

from faintspot.core.detections import Detections
from faintspot.core.errors import FaintspotError
from faintspot.core.model import Model
from faintspot.core.progress import Progress
from faintspot.datasets.dataset import Dataset
from faintspot.methods.lci.candidates import suppress_non_maxima
from faintspot.methods.lci.detect import build_pipeline, get_feature_names
from faintspot.methods.lci.feature_maps import FeatureMaps
from faintspot.methods.lci.paper_stages import PaperStages
from faintspot.methods.lci.pipeline import compute_feature_matrix, get_box_columns
from faintspot.methods.lci.roi_mosaic import RoiMosaic
from faintspot.methods.lci.stages import Stages
from faintspot.metrics.counts import Counts, compute_ratio
from faintspot.metrics.matching import Matcher
from faintspot.ops.no_data import preprocess_pixels
from faintspot.train.boosting import fit_rusboost
from faintspot.train.job import Job
from faintspot.train.lci.examples import ExampleTable, extract_paper_examples
from faintspot.train.lci.frames import FoldedFrames, TrainingFrame
from faintspot.train.lci.recipe import load_lci_recipe

_INTENSITY = ("mean", "deviation", "skewness", "entropy", "energy", "contrast")
_GEOMETRY = ("rectangularity", "roundness", "solidity", "eccentricity")
FEATURE_SUBSETS = {
    "IF": _INTENSITY,
    "GF": _GEOMETRY,
    "IF + GF": _INTENSITY + _GEOMETRY,
    **{
        f"IF + GF + {name.upper()}": (*_INTENSITY, *_GEOMETRY, name, f"{name}_radius")
        for name in ("arf", "sbf", "drf")
    },
    "All": get_feature_names("lci")["classifier"],
}


@dataclass(frozen=True)
class StageResults:
    """The results of `lci` on one split, stage by stage."""

    candidate_recall: float
    false_candidates: float
    """The mean per frame, after non-maximum suppression."""
    counts: Counts
    seconds: NDArray[np.float64]
    """The mean CPU time per frame of candidates, features, and classification with masks."""


class RocCurve(NamedTuple):
    false_positive_rate: NDArray[Any]
    true_positive_rate: NDArray[Any]
    auc: float


class _FrameCandidates(NamedTuple):
    masks: Detections
    features: NDArray[np.float32]
    matcher: Matcher
    fold: int


def measure_stages(model: Model, dataset: Dataset, progress: Progress) -> StageResults:
    """Measure Tables 3, 5 and 6."""
    pipeline = build_pipeline(model)
    stages, counts, durations, hit_count, false_count = pipeline.stages, Counts(), [], 0, 0
    for index, sample in enumerate(dataset.samples, 1):
        for frame, truth in sample.frames():
            maps, matcher = FeatureMaps(preprocess_pixels(frame.pixels)[0]), Matcher(truth)
            times = [time.process_time()]
            mosaic = RoiMosaic(stages.find_candidates(maps), frame.shape)
            times.append(time.process_time())
            features = compute_feature_matrix(stages, maps, mosaic)
            times.append(time.process_time())
            detections = pipeline.classify(maps, mosaic, features).above(model.threshold)
            durations.append(np.diff([*times, time.process_time()]))
            counts += matcher(detections).counts
            hits, false = _match_candidates(_segment_all(stages, maps, mosaic)[0], matcher)
            hit_count, false_count = hit_count + hits, false_count + false
        progress(f"{dataset.name}: detecting", index, len(dataset))
    recall = compute_ratio(hit_count, counts.targets)
    return StageResults(recall, false_count / counts.frames, counts, np.mean(durations, axis=0))


def measure_feature_subsets(dataset: Dataset, progress: Progress) -> dict[str, RocCurve]:
    """Measure Table 4 and Figure 7: each feature subset's ROC, cross-validated by scene."""
    job = Job((dataset,), "lci", progress=progress)
    recipe = load_lci_recipe(job)
    tables: list[ExampleTable] = []
    candidates = []
    for frame in FoldedFrames(job, recipe).iterate_frames(f"{dataset.name}: describing"):
        tables += extract_paper_examples([frame], recipe.examples)
        candidates.append(_describe_candidates(frame))
    examples = ExampleTable.concatenate(tables)
    curves: dict[str, RocCurve] = {}
    for subset, names in FEATURE_SUBSETS.items():
        columns = [FEATURE_SUBSETS["All"].index(name) for name in names]
        scored = []
        for fold in sorted({frame.fold for frame in candidates}):
            rows = examples[examples.fold != fold]
            rows.check_class_counts()
            trees = fit_rusboost(rows.features[:, columns], rows.label)
            validation = (c for c in candidates if c.fold == fold and len(c.masks))
            scored += [(c, trees.predict(c.features[:, columns])) for c in validation]
        curves[subset] = _compute_roc(scored)
        progress(f"{dataset.name}: feature subsets", len(curves), len(FEATURE_SUBSETS))
    return curves


def _segment_all(
    stages: Stages, maps: FeatureMaps, mosaic: RoiMosaic
) -> tuple[Detections, NDArray[np.intp]]:
    """Return the mask of every candidate, and its row in `mosaic`."""
    if not len(mosaic.regions):
        return Detections.of(maps.image.shape), np.zeros(0, np.intp)
    return mosaic.extract_detections(stages.segment_candidates(maps, mosaic))


def _describe_candidates(frame: TrainingFrame) -> _FrameCandidates:
    stages, maps = PaperStages(), FeatureMaps(frame.image)
    mosaic = RoiMosaic(stages.find_candidates(maps), frame.image.shape)
    masks, rows = _segment_all(stages, maps, mosaic)
    features = compute_feature_matrix(stages, maps, mosaic)[rows]
    return _FrameCandidates(masks, features, Matcher(frame.truth), frame.fold)


def _suppress_rows(masks: Detections, order: NDArray[np.intp]) -> NDArray[np.intp]:
    return order[suppress_non_maxima(masks.shape, get_box_columns(masks[order]))]


def _match_candidates(masks: Detections, matcher: Matcher) -> tuple[int, int]:
    """Return the number of targets that some candidate hits, and that of false candidates.

    Nested candidates cannot be matched together, so they are matched in non-overlapping layers.
    """
    remaining, hit_rows = np.arange(len(masks)), dict[int, int]()
    while len(remaining):
        layer = _suppress_rows(masks, remaining)
        hit_by = matcher(masks[layer]).hit_by.tolist()
        hit_rows = {target: layer[row] for target, row in enumerate(hit_by) if row >= 0} | hit_rows
        remaining = np.setdiff1d(remaining, layer)
    hits_first = np.argsort(~np.isin(np.arange(len(masks)), list(hit_rows.values())), kind="stable")
    return len(hit_rows), len(matcher(masks[_suppress_rows(masks, hits_first)]).false)


def _compute_roc(frames: Iterable[tuple[_FrameCandidates, NDArray[np.float64]]]) -> RocCurve:
    """Suppress non-maxima by score. The matcher's hits are positives, and the rest negatives."""
    positives, negatives = [], []
    for candidates, scores in frames:
        masks = replace(candidates.masks, score=scores)
        kept = masks[_suppress_rows(masks, np.argsort(-scores, kind="stable"))]
        match = candidates.matcher(kept)
        positives += kept.score[match.hit_by[match.hit_by >= 0]].tolist()
        negatives += kept.score[match.false].tolist()
    if not (positives and negatives):
        raise FaintspotError("an ROC curve needs candidates both on targets and on background")
    labels = np.arange(len(positives) + len(negatives)) < len(positives)
    false_positive_rate, true_positive_rate, _ = roc_curve(labels, positives + negatives)
    auc = roc_auc_score(labels, positives + negatives)
    return RocCurve(false_positive_rate, true_positive_rate, auc)
