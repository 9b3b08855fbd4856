"""Scoring methods and saved predictions on labelled data."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

from faintspot.api.loading import is_model_path
from faintspot.api.scored_methods import SavedMethod, ScoredMethod, load_scored_method
from faintspot.core.errors import FaintspotError, FileError, UsageError
from faintspot.core.progress import Progress, no_progress
from faintspot.datasets.dataset import Dataset, Sample
from faintspot.datasets.layouts import open_dataset
from faintspot.datasets.predictions import open_predictions
from faintspot.methods.table import list_methods
from faintspot.metrics.evaluation import Evaluation
from faintspot.metrics.rules import find_rule
from faintspot.metrics.scorer import SampleScorer
from faintspot.metrics.target_roc import discard_unused_steps

type Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
"""`map`, or a parallel function that returns the same results in the same order."""

_TIMED_FRAME_COUNT = 50


def evaluate(
    method: Any,
    dataset: Dataset | str | PathLike[str],
    rule: str | None = None,
    *,
    curves: bool = False,
    single_frames: bool = False,
    threshold: float | None = None,
    progress: Progress = no_progress,
) -> Evaluation:
    """Score a method, or a directory of saved predictions, on a labelled dataset.

    Parameters
    ----------
    method : str, path, Model, function, detector or Tracker
        Anything that `load` takes, a `Tracker`, or a directory of masks, probabilities or logits
        that are named like the dataset's images.
    dataset : Dataset or path
        A path stands for its test split.
    rule : {"centroid", "box", "point", "mwirstd"}, optional
        Which detection hits which target. The default depends on the type of the labels.
    curves : bool, optional
        Also compute `curve`, `roc`, `pixel_roc`, `pixel_auc`, `parameter_count` and `flops`.
    single_frames : bool, optional
        Score sequences frame by frame. By default they are scored on what `track` reports.
    threshold : float, optional
        The minimum score of a detection, on the method's scale. The default is the model's; for
        saved predictions it is 0.5 for probabilities and 0 for logits.
    progress : callable, optional
        Called with the dataset's name, the number of finished samples, and their total.

    Returns
    -------
    Evaluation
        `iou`, `niou`, `fa`, `pixel_precision`, `pixel_recall` and `pixel_f1` are fractions of
        pixels. `pd`, `precision` and `f1` are fractions of targets, and `hiou` combines both.
        `false_per_frame` is in targets per frame, `intervals` has the 95% bootstrap intervals, and
        `per_frame` the counts of each frame.

    Raises
    ------
    FileError
        If a frame, its labels or its prediction cannot be read.
    """
    if not isinstance(dataset, Dataset):
        dataset = open_dataset(dataset)
    scored: ScoredMethod
    if _is_prediction_directory(method):
        scored, name = SavedMethod(open_predictions(method, dataset, threshold)), str(method)
    else:
        scored = load_scored_method(method, dataset, single_frames, threshold=threshold)
        name = scored.name
    job = EvaluationJob({name: scored}, dataset.name, dataset.sequential, rule, curves)
    results = score_dataset(job, dataset, map, progress, keep_going=False)
    if curves:
        add_complexity(job, results)
    return results[0]


def _is_prediction_directory(method: Any) -> bool:
    """A method's name has priority. `results/UNet` may stand for `results/DATASET/UNet`."""
    if not isinstance(method, str | PathLike):
        return False
    path = Path(method)
    if path.exists() or not is_model_path(method):
        return path.is_dir() and method not in [
            row.name for row in list_methods(include_multi_frame=True)
        ]
    return path.parent.is_dir() and any((d / path.name).is_dir() for d in path.parent.iterdir())


@dataclass(frozen=True)
class EvaluationJob:
    """Scores one sample with each of several methods. It can be sent to a worker."""

    methods: Mapping[str, ScoredMethod]
    """By the name of their rows."""
    dataset_name: str
    sequential: bool
    rule: str | None
    curves: bool

    def create_results(self) -> list[Evaluation]:
        """Return an empty evaluation for each method."""
        return [
            Evaluation(name, self.dataset_name, method.threshold)
            for name, method in self.methods.items()
        ]

    def __call__(self, sample: Sample) -> list[Evaluation]:
        if not self.sequential:
            sample = _cache_frames(sample)
        pairs = zip(self.methods.values(), self.create_results(), strict=True)
        return [self._score_sample(method, sample, result) for method, result in pairs]

    def _score_sample(self, method: ScoredMethod, sample: Sample, result: Evaluation) -> Evaluation:
        """Record an unreadable file in `result.failed`, and keep the frames before it."""
        grid = method.make_grid() if self.curves else []
        scorer = SampleScorer(result, sample.name, self.rule, grid)
        try:
            for frame, truth, detections, evidence, seconds in method.analyse_sample(sample, grid):
                scorer.add_frame(frame, truth, detections, evidence)
                if seconds is not None:
                    result.seconds.append(seconds)
            if self.sequential and grid and not result.seconds:
                # A tracker is slower with many thresholds, so it is timed in a separate run.
                for item in islice(method.analyse_sample(sample), _TIMED_FRAME_COUNT):
                    if item.seconds is None:
                        break
                    result.seconds.append(item.seconds)
        except UsageError:
            raise
        except FileError as error:
            result.failed.append(error)
        except FaintspotError as error:
            result.failed.append(FileError(sample.path, str(error)))
        return scorer.finish()


def score_dataset(
    job: EvaluationJob, dataset: Dataset, mapper: Mapper, progress: Progress, keep_going: bool
) -> list[Evaluation]:
    """Sum the job's results in the dataset's order, so that every `mapper` gives the same sums."""
    find_rule(job.rule)
    totals = job.create_results()
    progress(dataset.name, 0, len(dataset))
    for done_count, parts in enumerate(mapper(job, dataset.samples), 1):
        for total, part in zip(totals, parts, strict=True):
            if part.failed and not keep_going:
                raise part.failed[0]
            total.add(part)
        progress(dataset.name, done_count, len(dataset))
    for total in totals:
        discard_unused_steps(total.target_steps, total.counts)
    return totals


def add_complexity(job: EvaluationJob, results: Iterable[Evaluation]) -> None:
    """Set `parameter_count` and `flops` in those of the job's results that scored a frame."""
    for result in results:
        if result.counts.frames:
            result.parameter_count, result.flops = job.methods[result.method].measure_complexity()


def _cache_frames(still: Sample) -> Sample:
    """Decode the still once for all methods: decoding takes longer than the fastest of them."""
    read_frames = cache(lambda: list(still.frames()))
    return replace(still, frames=lambda: iter(read_frames()))
