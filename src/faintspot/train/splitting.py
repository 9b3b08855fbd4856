"""The one splitter: it groups samples by scene, so that validation data shows unseen scenes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import batched, islice

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack
from scipy.sparse.csgraph import connected_components

from faintspot.core.errors import UsageError
from faintspot.core.frame import Frame
from faintspot.core.truth import Truth
from faintspot.datasets.dataset import Dataset, Sample
from faintspot.ops.no_data import preprocess_pixels
from faintspot.train.recipe import Recipe

type LabelledFrame = tuple[Frame, Truth]

MIN_SAMPLE_COUNT = 4
"""A dataset with fewer samples is split by time within each clip."""
_MIN_SCENE_CORRELATION = 0.6
_DESCRIPTOR_SIZE = (20, 16)


@dataclass(frozen=True)
class Split:
    """A dataset's training and validation parts."""

    training: Dataset
    validation: Dataset


def split_datasets(
    datasets: Sequence[Dataset], recipe: Recipe, seed: int, threads: int = 1
) -> list[Split]:
    """Hold out what `recipe.hold_out` names or, in other datasets, a fraction of the scenes."""
    splits = []
    for dataset, selected in zip(datasets, select_hold_out(datasets, recipe), strict=True):
        fraction = recipe.get_source(dataset.name).validation_fraction
        fraction = recipe.validation_fraction if fraction is None else fraction
        if selected.any() or not fraction:
            splits.append(_split_by_sample(dataset, selected))
        elif len(dataset) < MIN_SAMPLE_COUNT:
            splits.append(_split_by_time(dataset, fraction))
        else:
            scenes = group_scenes(dataset.samples, threads)
            splits.append(_split_by_sample(dataset, _select_scenes(scenes, fraction, seed)))
    return splits


def select_hold_out(datasets: Sequence[Dataset], recipe: Recipe) -> list[NDArray[np.bool_]]:
    """For each dataset, which samples match a pattern of `recipe.hold_out`."""
    selections = [np.zeros(len(dataset), bool) for dataset in datasets]
    for pattern in recipe.hold_out:
        full_pattern = pattern if "/" in pattern else f"{pattern}/*"
        matches = [
            np.array([fnmatchcase(f"{d.name}/{s.name}", full_pattern) for s in d.samples], bool)
            for d in datasets
        ]
        if not any(match.any() for match in matches):
            names = ", ".join(dataset.name for dataset in datasets)
            raise UsageError(f"hold_out pattern {pattern!r} matches no sample of {names}")
        selections = [old | new for old, new in zip(selections, matches, strict=True)]
    return selections


def group_scenes(samples: Sequence[Sample], threads: int = 1) -> NDArray[np.intp]:
    """Return a scene index for each sample, from the layout of its first frame.

    If all samples show one scene, each gets its own index, so that some can be held out.
    """
    descriptors = np.array(list(map_samples(_describe_scene, samples, threads)))
    # In blocks of rows, so that memory does not grow with the square of the sample count.
    blocks = np.array_split(descriptors, len(descriptors) // 1024 + 1)
    links = vstack([csr_array(block @ descriptors.T > _MIN_SCENE_CORRELATION) for block in blocks])
    scene_count, scenes = connected_components(links, directed=False)
    return scenes if scene_count > 1 else np.arange(len(samples))


def assign_folds(groups: NDArray[np.intp], fold_count: int, seed: int) -> NDArray[np.intp]:
    """Return a fold for each sample. A group (a scene or a source) lies in one fold."""
    _, inverse, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.random.default_rng(seed).permutation(len(sizes))
    folds, fold_sizes = np.empty(len(sizes), np.intp), np.zeros(fold_count, int)
    for group in order[np.argsort(-sizes[order], kind="stable")]:
        folds[group] = fold_sizes.argmin()
        fold_sizes[folds[group]] += sizes[group]
    return folds[inverse]


def map_samples[T](
    function: Callable[[Sample], T], samples: Iterable[Sample], threads: int
) -> Iterator[T]:
    """`map` on a thread pool, in order, with a bounded number of results in memory."""
    with ThreadPoolExecutor(threads) as pool:
        for batch in batched(samples, 4 * threads, strict=False):
            yield from pool.map(function, batch)


def subsample_frames(sample: Sample, max_count: int) -> list[LabelledFrame]:
    """Return at most `max_count` evenly spaced frames of a sample, in one pass."""
    frames, stride = [], 1
    for index, labelled in enumerate(sample.frames()):
        if index % stride == 0:
            frames.append(labelled)
        if len(frames) > 2 * max_count:
            frames, stride = frames[::2], 2 * stride
    count = min(max_count, len(frames))
    return [frames[(2 * index + 1) * len(frames) // (2 * count)] for index in range(count)]


def _describe_scene(sample: Sample) -> NDArray[np.float32]:
    """A unit vector: thumbnails of the first frame's texture and of its band-passed intensity."""
    frame, _ = next(iter(sample.frames()))
    image = cv2.resize(preprocess_pixels(frame.pixels)[0], (160, 128), interpolation=cv2.INTER_AREA)
    texture = np.sqrt(cv2.absdiff(image, cv2.blur(image, (5, 5))))
    parts = []
    for plane in (texture, image):
        thumbnail = cv2.resize(plane, _DESCRIPTOR_SIZE, interpolation=cv2.INTER_AREA)
        band = (thumbnail - cv2.blur(thumbnail, (7, 7))).ravel()
        parts.append(band / (np.linalg.norm(band) or 1))
    return (np.concatenate(parts) / np.sqrt(len(parts))).astype(np.float32)


def _select_scenes(scenes: NDArray[np.intp], fraction: float, seed: int) -> NDArray[np.bool_]:
    """Random scenes with about `fraction` of the samples; at least the smallest scene."""
    sizes = np.bincount(scenes)
    remaining, selected = max(round(len(scenes) * fraction), 1), []
    for scene in np.random.default_rng(seed).permutation(len(sizes)):
        if sizes[scene] <= remaining:
            selected.append(scene)
            remaining -= sizes[scene]
    return np.isin(scenes, selected or [sizes.argmin()])


def _split_by_sample(dataset: Dataset, is_validation: NDArray[np.bool_]) -> Split:
    training, validation = (
        replace(dataset, samples=tuple(dataset.samples[i] for i in np.flatnonzero(selected)))
        for selected in (~is_validation, is_validation)
    )
    return Split(training, validation)


def _split_by_time(dataset: Dataset, fraction: float) -> Split:
    """Hold out the end of each clip. A still is never held out."""
    training, validation = [], []
    for sample in dataset.samples:
        frame_count = sum(1 for _ in sample.frames())
        cut = frame_count - int(frame_count * fraction)
        training.append(slice_sample(sample, 0, cut))
        if cut < frame_count:
            validation.append(slice_sample(sample, cut, frame_count))
    return Split(*(replace(dataset, samples=tuple(part)) for part in (training, validation)))


def slice_sample(sample: Sample, start: int, stop: int) -> Sample:
    """Return the frames of `sample` from index `start` up to `stop` as a sample."""
    return replace(sample, frames=lambda: islice(sample.frames(), start, stop))
