"""`fs.fit`: training from Python."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from faintspot.api.loading import MethodSpec, load_model
from faintspot.core.errors import FaintspotError, UsageError
from faintspot.core.model import Model
from faintspot.core.progress import Progress, no_progress
from faintspot.datasets.dataset import Dataset
from faintspot.datasets.layouts import open_dataset
from faintspot.io.model_file import read_model
from faintspot.methods.resolution import select_model
from faintspot.train.arrays import make_dataset
from faintspot.train.job import Job

type FilePath = str | PathLike[str]


def fit(
    data: FilePath | Dataset | Iterable[Any],
    labels: Iterable[Any] | None = None,
    *,
    method: str | None = None,
    start: MethodSpec = None,
    continue_from: FilePath | None = None,
    recipe: FilePath | Mapping[str, Any] | None = None,
    hold_out: Sequence[str] = (),
    steps: int | None = None,
    minutes: float | None = None,
    seed: int = 0,
    single_frames: bool = False,
    classes: str | Sequence[str] | None = None,
    polarity: str | None = None,
    threads: int | None = None,
    device: str = "cpu",
    checkpoint: FilePath | None = None,
    resume: bool = True,
    state_output: FilePath | None = None,
    progress: Progress = no_progress,
) -> Model:
    """Train a model, or fine-tune one. This needs the `train` extra.

    Parameters
    ----------
    data
        The path of a labelled dataset or of a review, a `Dataset`, or a list of these. A path
        gives its train split. With `labels`, or as (frame, label) pairs, the frames themselves:
        2-D arrays, `Frame` objects or paths.
    labels
        One for each frame: a mask of the frame's shape, an (N, 2) array of x and y, an (N, 4)
        array of boxes as left, top, width and height in pixels, or a `Truth`.
    method
        "cascade", "motion", "lci", "lci-plus", "acm", "alcnet", "motion-network" or
        "enlargement". By default that of `start`; without one, "motion" for sequences and
        "cascade" for stills. With "motion", arrays are the consecutive frames of one sequence.
    start
        The model to fine-tune: a shipped method's name, a model file or a `Model`.
    continue_from
        The `state_output` of an earlier run, to go on from at the full learning rate.
    recipe
        A TOML file or a mapping that overrides the method's default settings.
    hold_out
        Glob patterns of `DATASET` or `DATASET/SAMPLE` to validate on, and never train on.
    steps
        The number of optimiser steps or boosting rounds.
    minutes
        The time budget in minutes.
    seed
        Seeds every random choice.
    single_frames
        Learn from the frames of sequences one by one, so that the default method is "cascade".
    classes
        The names of mask values 1, 2, ... An empty list learns no classes.
    polarity
        "dark" for black-hot footage. By default that of `start`. The model stores it.
    threads
        The number of CPU cores; by default all.
    device
        "cpu" or "cuda".
    checkpoint
        A file that the unfinished run is saved to.
    resume
        Go on from `checkpoint` if it exists.
    state_output
        A file for a network's float state. Fine-tuning writes none.
    progress
        Called with a stage's name, the amount done and the total.

    Returns
    -------
    Model
        For `fs.load`, `fs.detect`, `fs.track` and `fs.evaluate`, or to be written by `write_model`.

    Examples
    --------
    >>> model = fs.fit("my-frames", start="cascade", minutes=2)
    >>> detections = fs.detect("frame.tiff", model)
    """
    try:
        from faintspot.train.recipe import read_recipe_file
        from faintspot.train.run import choose_method, train
    except ModuleNotFoundError as error:
        raise FaintspotError(
            f"training needs {error.name}: install faintspot with its train extra"
        ) from error
    initial = None if start is None else load_model(start)
    state = None if continue_from is None else read_model(continue_from)
    previous = initial or state
    is_sequence = not single_frames and (method or (previous and previous.method)) == "motion"
    datasets = _open_datasets(data, labels, classes, is_sequence)
    if initial and initial.companion:  # A model calibrated on a video holds one for each command.
        expected = method or choose_method(datasets, None, single_frames)
        previous = initial = select_model(initial, multi_frame=expected == "motion")
    method = method or choose_method(datasets, previous, single_frames)
    if single_frames and method.startswith("motion"):
        raise UsageError(f"{method} learns from sequences, so single_frames cannot be set")
    overrides = dict(
        read_recipe_file(recipe) if isinstance(recipe, str | PathLike) else recipe or {}
    )
    if hold_out:
        overrides["hold_out"] = [*overrides.get("hold_out", ()), *hold_out]
    job = Job(
        datasets,
        method,
        start=initial,
        polarity=polarity,
        seed=seed,
        steps=steps,
        minutes=minutes,
        threads=threads or os.process_cpu_count() or 1,
        device=device,
        checkpoint=None if checkpoint is None else Path(checkpoint),
        resume=resume,
        progress=progress,
        recipe=overrides,
        state=state,
        state_output=None if state_output is None else Path(state_output),
    )
    return train(job)


def _open_datasets(
    data: Any, labels: Iterable[Any] | None, classes: str | Sequence[str] | None, is_sequence: bool
) -> tuple[Dataset, ...]:
    items: list[Any] = [data] if isinstance(data, str | PathLike | Dataset) else list(data)
    if labels is not None:
        labels = list(labels)
        if len(labels) != len(items):
            raise UsageError(f"there are {len(items)} frames but {len(labels)} labels")
        items = list(zip(items, labels, strict=True))
    if all(isinstance(item, str | PathLike | Dataset) for item in items):
        datasets = [
            item if isinstance(item, Dataset) else open_dataset(item, "train", classes or None)
            for item in items
        ]
    elif all(isinstance(item, tuple) and len(item) == 2 for item in items):
        datasets = [make_dataset(items, is_sequence)]
    else:
        raise UsageError("data must be paths or datasets, or else frames with one label each")
    if classes is not None and not classes:
        datasets = [replace(dataset, classes=()) for dataset in datasets]
    return tuple(datasets)
