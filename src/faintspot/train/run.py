"""The one way into training: check the data, call the method's trainer, record the provenance."""

import hashlib
import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

from faintspot.core.errors import FaintspotError, UsageError
from faintspot.core.model import Model
from faintspot.datasets.dataset import Dataset
from faintspot.datasets.review import ReviewDataset
from faintspot.methods.table import DEFAULT_METHOD
from faintspot.train.job import Job
from faintspot.train.recipe import Recipe, validate_recipe
from faintspot.train.sources import apply_source_settings, check_datasets, invert_dataset

_SINGLE_FRAME_NETWORK = "faintspot.train.single_frame.trainer:train_network"
_MOTION_NETWORK = "faintspot.train.motion_network.trainer:train_motion_network"
_ENLARGEMENT = "faintspot.train.enlargement.trainer:train_enlargement"
_LCI = "faintspot.train.lci.trainer:train_lci"
_TRAINERS = {
    "cascade": _SINGLE_FRAME_NETWORK,
    "motion": "faintspot.train.motion.trainer:train_sequences",
    "lci": _LCI,
    "lci-plus": _LCI,
    "acm": _SINGLE_FRAME_NETWORK,
    "alcnet": _SINGLE_FRAME_NETWORK,
    "motion-network": _MOTION_NETWORK,
    "enlargement": _ENLARGEMENT,
}


def choose_method(datasets: Sequence[Dataset], start: Model | None, single_frames: bool) -> str:
    """Return the method of `start`; without one, `motion` for sequences and else `cascade`."""
    if start:
        return start.method
    has_sequences = any(dataset.sequential for dataset in datasets)
    return "motion" if has_sequences and not single_frames else DEFAULT_METHOD


def train(job: Job) -> Model:
    """Fit a model. Every unusable file is reported before any training starts."""
    _check_settings(job)
    job = replace(job, start_time=time.monotonic())
    try:
        trainer = resolve_name(_TRAINERS[job.method])
    except ModuleNotFoundError as error:
        raise FaintspotError(
            f"training needs {error.name}: install faintspot with its train extra"
        ) from error
    previous = job.start or job.state
    polarity = job.polarity or (previous.polarity if previous else None)
    job = replace(job, datasets=_prepare_datasets(job, polarity), polarity=polarity)
    sizes = check_datasets(job.datasets, job.threads, job.progress)
    # A trained network already knows targets, and can learn from false alarms alone.
    if not any(size["targets"] for size in sizes.values()) and not job.start:
        raise FaintspotError(f"there are no targets to learn from in {', '.join(sizes)}")
    job = replace(job, data_sizes=sizes)
    model = trainer(job)
    ignore = job.start.ignore if job.start else None
    return replace(model, provenance=build_provenance(job, model), polarity=polarity, ignore=ignore)


def build_provenance(job: Job, model: Model) -> dict[str, Any]:
    """This stage's record, with the earlier stages and itself listed under `stages`."""
    stage = {"data": dict(job.data_sizes), "seed": job.seed, "device": job.device}
    if job.start:
        digest = hashlib.sha256(b"".join(job.start.weights.values())).hexdigest()
        stage["fine_tuned_from"] = digest[:16]
    stage |= {key: value for key, value in model.provenance.items() if key != "stages"}
    previous = job.start or job.state
    # A format 1 model has no list: its provenance is its only stage.
    earlier = previous.provenance.get("stages", [dict(previous.provenance)]) if previous else []
    return stage | {"stages": [*model.provenance.get("stages", earlier), stage]}


def _prepare_datasets(job: Job, polarity: str | None) -> tuple[Dataset, ...]:
    shared = {key: value for key, value in job.recipe.items() if key in Recipe.model_fields}
    recipe = validate_recipe(Recipe, shared)
    datasets, name_counts = [], Counter[str]()
    for dataset in job.datasets:
        if isinstance(dataset, ReviewDataset):
            dataset = dataset.as_sequences() if job.method == "motion" else dataset.as_stills()
        dataset = apply_source_settings(dataset, recipe.get_source(dataset.name))
        name_counts[dataset.name] += 1
        if name_counts[dataset.name] > 1:  # Counts and curves are keyed by name.
            dataset = replace(dataset, name=f"{dataset.name} ({name_counts[dataset.name]})")
        datasets.append(invert_dataset(dataset) if polarity == "dark" else dataset)
    if unknown := recipe.sources.keys() - name_counts.keys():
        raise UsageError(
            f"the recipe has settings for {', '.join(sorted(unknown))}, "
            f"but the datasets are {', '.join(name_counts)}"
        )
    return tuple(datasets)


def _check_settings(job: Job) -> None:
    if job.method not in _TRAINERS:
        raise UsageError(f"cannot train {job.method!r}; these can be: {', '.join(_TRAINERS)}")
    if not job.datasets:
        raise UsageError("training needs at least one dataset")
    if job.minutes is not None and not 0 < job.minutes < math.inf:
        raise UsageError(f"minutes must be positive and finite, got {job.minutes}")
    if job.steps is not None and job.steps < 1:
        raise UsageError(f"steps must be at least 1, got {job.steps}")
    polarities = ("bright", "dark", "both") if job.method == "motion" else ("bright", "dark")
    if job.polarity not in (None, *polarities):
        raise UsageError(f"polarity must be one of {', '.join(polarities)}, got {job.polarity!r}")
    if job.start and job.state:
        raise UsageError("a run either fine-tunes a model or continues from a state, not both")
    if job.start and _TRAINERS[job.method] == _LCI:
        raise UsageError(
            f"{job.method} cannot be fine-tuned: train it from scratch on all the data"
        )
    if job.start and _TRAINERS[job.method] in (_MOTION_NETWORK, _ENLARGEMENT):
        raise UsageError(f"{job.method} cannot be fine-tuned: continue from its state instead")
    if job.start and job.start.method != job.method and job.method != "motion":
        raise UsageError(f"a {job.start.method} model cannot be the start of {job.method}")
    if job.state and job.state.method != job.method:
        raise UsageError(f"a {job.state.method} state cannot be continued as {job.method}")
