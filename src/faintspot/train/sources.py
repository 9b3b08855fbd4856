"""Preparing datasets for a trainer: subsampling, scenery, polarity, and checking every file."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from faintspot.core.detections import Detections
from faintspot.core.errors import FaintspotError
from faintspot.core.frame import Frame
from faintspot.core.progress import Progress
from faintspot.core.truth import Truth
from faintspot.datasets.dataset import Dataset, Sample
from faintspot.methods.enlargement import estimate_enlargement, reduce_pixels, rescale_detections
from faintspot.ops.runtime import Graph
from faintspot.ops.scaling import invert_pixels
from faintspot.train.recipe import SourceSettings
from faintspot.train.splitting import LabelledFrame, map_samples

type FrameTransform = Callable[[Frame, Truth], LabelledFrame]


def apply_source_settings(dataset: Dataset, settings: SourceSettings) -> Dataset:
    if settings.max_samples and settings.max_samples < len(dataset):
        indices = (i * len(dataset) // settings.max_samples for i in range(settings.max_samples))
        dataset = replace(dataset, samples=tuple(dataset.samples[index] for index in indices))
    if settings.scenery:
        dataset = replace(_transform_frames(dataset, _ignore_labels), classes=())
    return dataset


def invert_dataset(dataset: Dataset) -> Dataset:
    return _transform_frames(dataset, _invert_frame)


def reduce_dataset(dataset: Dataset, network: Graph) -> Dataset:
    """Reduce the frames that `network` finds enlarged, with their labels, as inference does."""
    return _transform_frames(dataset, partial(_reduce_frame, network))


def check_datasets(
    datasets: Sequence[Dataset], threads: int, progress: Progress
) -> dict[str, dict[str, int]]:
    """Return each dataset's frame and target counts. Log every unusable file, and then raise."""
    sizes, error_count = {}, 0
    for dataset in datasets:
        size = sizes[dataset.name] = {"frames": 0, "targets": 0}
        for index, result in enumerate(map_samples(_count_targets, dataset.samples, threads)):
            if isinstance(result, FaintspotError):
                logging.getLogger("faintspot").warning("%s", result)
                error_count += 1
            else:
                size["frames"] += len(result)
                size["targets"] += sum(result)
            progress(f"checking {dataset.name}", index + 1, len(dataset))
    if error_count:
        raise FaintspotError(
            f"{error_count} of the training files cannot be used; nothing was trained"
        )
    return sizes


def _count_targets(sample: Sample) -> list[int] | FaintspotError:
    try:
        return [len(truth.targets) for _, truth in sample.frames()]
    except FaintspotError as error:
        return error


def _transform_frames(dataset: Dataset, transform: FrameTransform) -> Dataset:
    samples = (replace(s, frames=partial(_read_transformed, s, transform)) for s in dataset.samples)
    return replace(dataset, samples=tuple(samples))


def _read_transformed(sample: Sample, transform: FrameTransform) -> Iterator[LabelledFrame]:
    return (transform(frame, truth) for frame, truth in sample.frames())


def _invert_frame(frame: Frame, truth: Truth) -> LabelledFrame:
    return replace(frame, pixels=invert_pixels(frame.pixels)), truth


def _reduce_frame(network: Graph, frame: Frame, truth: Truth) -> LabelledFrame:
    if (factor := estimate_enlargement(network, frame.pixels)) == 1:
        return frame, truth
    frame = replace(frame, pixels=reduce_pixels(frame.pixels, factor))
    tables: dict[str, Any] = {
        name: rescale_detections(table, frame.shape)
        for name in ("targets", "rejected", "ignored")
        if (table := getattr(truth, name)) is not None
    }
    return frame, replace(truth, boxes=None, **tables)


def _ignore_labels(frame: Frame, truth: Truth) -> LabelledFrame:
    return frame, Truth(Detections.of(frame.shape), ignored=truth.targets)
