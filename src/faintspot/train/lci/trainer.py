"""Training `lci` and `lci-plus`: fit the trees, cross-validate by scene, choose the threshold."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from faintspot.core.errors import UsageError
from faintspot.core.model import Model
from faintspot.io.model_file import read_shipped_model
from faintspot.methods.lci.detect import (
    CONSTANT_TREES,
    REVISION,
    get_feature_names,
    read_trees,
)
from faintspot.methods.lci.paper_stages import PaperStages
from faintspot.methods.lci.pipeline import LciPipeline
from faintspot.methods.lci.stages import PlusStages, Stages
from faintspot.ops.trees import Trees
from faintspot.train.boosting import fit_lightgbm, fit_rusboost
from faintspot.train.job import Job
from faintspot.train.lci.checkpoint import StageCheckpoint
from faintspot.train.lci.examples import (
    ExampleTable,
    extract_paper_examples,
    extract_plus_examples,
    extract_screen_examples,
)
from faintspot.train.lci.frames import HOLD_OUT_FOLD, FoldedFrames, TrainingFrame
from faintspot.train.lci.recipe import EnsembleSettings, load_lci_recipe
from faintspot.train.validation import (
    Curve,
    choose_threshold,
    summarise_curves,
    sweep_thresholds,
)

THRESHOLDS = (np.arange(30, 100) / 100).tolist()
_DEFAULT_THRESHOLD = 0.6
_MIN_MASK_PIXELS = 2000
_TIMING_TREE_COUNT = 5
_MAX_LEARNING_RATE = 0.3
_DEADLINES = {"screen": 0.1, "examples": 0.45, "classifiers": 0.8, "validation": 1}
"""The fraction of the time budget by which each stage ends."""


def train_lci(job: Job) -> Model:
    return LciTrainer(job).train()


class LciTrainer:
    """One training run. A time budget shortens each pass over the frames, and then the boosting."""

    def __init__(self, job: Job) -> None:
        self._start_time = time.monotonic()
        self._job, self._recipe = job, load_lci_recipe(job)
        self._frames = FoldedFrames(job, self._recipe)
        self._checkpoint = StageCheckpoint(job, self._recipe)
        self._feature_names = get_feature_names(job.method)

    def train(self) -> Model:
        job, recipe = self._job, self._recipe
        stages, examples = self._prepare_paper() if job.method == "lci" else self._prepare_plus()
        classifiers = self._fit_classifiers(examples.subsample(recipe.examples, job.seed))
        curves = self._cross_validate(stages, classifiers)
        selected = {n: curves[n] for n in recipe.threshold_sources or curves if n in curves}
        threshold, _ = choose_threshold(
            selected or curves, THRESHOLDS, recipe.criterion, _DEFAULT_THRESHOLD
        )
        ensembles = dict(vars(stages), classifier=classifiers[HOLD_OUT_FOLD])
        return Model(
            job.method,
            threshold,
            parameters={"revision": REVISION, "full_mask_score": recipe.full_mask_score},
            provenance={
                "recipe": recipe.model_dump(mode="json", exclude_none=True),
                "minutes": job.minutes,
                "folds": len(classifiers) - 1,
                "cross_validation": summarise_curves(curves, THRESHOLDS.index(threshold)),
            },
            weights={f"{name}.trees": trees.to_bytes() for name, trees in ensembles.items()},
        )

    def _prepare_paper(self) -> tuple[Stages, ExampleTable]:
        tables = extract_paper_examples(self._iterate_example_frames(), self._recipe.examples)
        return PaperStages(), self._checkpoint.load_or_extract(
            partial(ExampleTable.concatenate, tables)
        )

    def _prepare_plus(self) -> tuple[Stages, ExampleTable]:
        checkpoint, settings = self._checkpoint, self._recipe.examples
        screen = checkpoint.load_or_fit("screen", self._fit_screen)

        def extract_examples() -> ExampleTable:
            frames, stages = self._iterate_example_frames(), PlusStages(screen, CONSTANT_TREES)
            candidates, pixels = extract_plus_examples(frames, settings, stages, self._job.seed)
            checkpoint.load_or_fit("mask", partial(self._fit_mask, pixels))
            return candidates

        examples = checkpoint.load_or_extract(extract_examples)
        return PlusStages(screen, checkpoint.load_or_fit("mask", self._read_shipped_mask)), examples

    def _iterate_example_frames(self) -> Iterator[TrainingFrame]:
        view_count, deadline = self._recipe.examples.view_count, self._get_deadline("examples")
        return self._frames.iterate_frames("describing candidates", view_count, deadline)

    def _fit_screen(self) -> Trees:
        settings, deadline = self._recipe.examples, self._get_deadline("screen")
        view_count = min(settings.view_count, 1)
        frames = self._frames.iterate_frames("finding candidates", view_count, deadline)
        tables = extract_screen_examples(frames, settings, self._job.seed)
        return self._fit_ensemble("screen", ExampleTable.concatenate(tables))

    def _fit_mask(self, pixels: ExampleTable) -> Trees:
        """Boxes, points or a few masks cannot train a mask, so then the shipped one is kept."""
        has_enough = np.count_nonzero(pixels.label) >= _MIN_MASK_PIXELS
        return self._fit_ensemble("mask", pixels) if has_enough else self._read_shipped_mask()

    def _read_shipped_mask(self) -> Trees:
        return read_trees(read_shipped_model(self._job.method), "mask", self._feature_names["mask"])

    def _fit_classifiers(self, examples: ExampleTable) -> dict[int, Trees]:
        """Return a classifier without each fold. That of `HOLD_OUT_FOLD` has all the rows."""
        folds = [*np.unique(examples.fold).tolist(), HOLD_OUT_FOLD]
        settings = self._fit_settings_to_budget(examples, len(folds))
        classifiers: dict[int, Trees] = {}

        def fit_without(fold: int) -> Trees:
            return self._fit_ensemble("classifier", examples[examples.fold != fold], settings)

        for fold in folds:
            self._job.progress("fitting", len(classifiers), len(folds))
            name = f"classifier_{fold}"
            classifiers[fold] = self._checkpoint.load_or_fit(name, partial(fit_without, fold))
        self._job.progress("fitting", len(folds), len(folds))
        return classifiers

    def _fit_settings_to_budget(self, examples: ExampleTable, fit_count: int) -> EnsembleSettings:
        """Time a few trees. If the rest would overrun, use fewer, at a higher learning rate."""
        settings = self._recipe.classifier
        if self._job.minutes is None or settings.tree_count <= _TIMING_TREE_COUNT:
            return settings
        start = time.monotonic()
        timing_settings = settings.model_copy(update={"tree_count": _TIMING_TREE_COUNT})
        self._fit_ensemble("classifier", examples, timing_settings)
        now = time.monotonic()
        speedup = (self._get_deadline("classifiers") - now) / (now - start + 1e-9) / fit_count
        tree_count = int(
            np.clip(speedup * _TIMING_TREE_COUNT, _TIMING_TREE_COUNT, settings.tree_count)
        )
        scaled_rate = settings.learning_rate * settings.tree_count / tree_count
        learning_rate = max(min(scaled_rate, _MAX_LEARNING_RATE), settings.learning_rate)
        return settings.model_copy(
            update={"tree_count": tree_count, "learning_rate": learning_rate}
        )

    def _fit_ensemble(
        self, member: str, rows: ExampleTable, settings: EnsembleSettings | None = None
    ) -> Trees:
        rows.check_class_counts()
        settings, job = settings or getattr(self._recipe, member), self._job
        fit: Any = (
            fit_rusboost if job.method == "lci" else partial(fit_lightgbm, threads=job.threads)
        )
        options = settings.model_dump(exclude={"parameters"}) | settings.parameters
        names = self._feature_names[member]
        try:
            return fit(
                rows.features,
                rows.label,
                rows.weight,
                feature_names=names,
                seed=job.seed,
                **options,
            )
        except TypeError as error:
            raise UsageError(f"invalid recipe: {member}.parameters: {error}") from None

    def _cross_validate(self, stages: Stages, classifiers: dict[int, Trees]) -> dict[str, Curve]:
        """Return each source's counts. Each frame is scored by trees that did not train on it."""
        results = defaultdict(list)
        deadline = self._get_deadline("validation")
        for frame in self._frames.iterate_frames("cross-validating", 0, deadline, validate=True):
            # A fold that gave no training rows is unseen by the final classifier too.
            classifier = classifiers.get(frame.fold, classifiers[HOLD_OUT_FOLD])
            pipeline = LciPipeline(stages, classifier, full_mask_score=self._recipe.full_mask_score)
            results[frame.source].append((pipeline(frame.image), frame.truth))
        names = (dataset.name for dataset in self._job.datasets if dataset.name in results)
        return {name: sweep_thresholds(results[name], THRESHOLDS) for name in names}

    def _get_deadline(self, stage: str) -> float:
        return self._start_time + 60 * (self._job.minutes or math.inf) * _DEADLINES[stage]
