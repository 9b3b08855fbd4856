"""Choosing frames of a scored dataset, and analysing them again for the figures."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from heapq import nlargest
from itertools import takewhile
from pathlib import Path

from faintspot.api.evaluation import EvaluationJob
from faintspot.api.scored_methods import AnalysedFrame
from faintspot.core.errors import FaintspotError, UsageError
from faintspot.datasets.dataset import Dataset, Sample
from faintspot.io.warnings import warn_once
from faintspot.metrics.evaluation import Evaluation

DEFAULT_FRAME_COUNT = 3
"""Per dataset."""
MAX_FRAME_COUNT = 24
_MAX_DEFAULT_INDEX = 100
"""A sequence is analysed again from its start, so default frames are chosen below this index."""

type FrameKey = tuple[str, int]
"""A sample's name, and a frame's index in it."""


@dataclass(frozen=True)
class FrameComparison:
    """One frame, as each method analysed it."""

    dataset: str
    name: str
    rule: str | None
    by_method: dict[str, AnalysedFrame]


def find_named_frames(names: Sequence[str], datasets: Sequence[Dataset]) -> list[list[FrameKey]]:
    """Return each dataset's frames for `names`: a still's name, or `SEQUENCE:INDEX`."""
    if len(names) > MAX_FRAME_COUNT:
        raise UsageError(f"frames must name at most {MAX_FRAME_COUNT} frames, got {len(names)}")
    keys: list[list[FrameKey]] = [[] for _ in datasets]
    for name in dict.fromkeys(names):
        matches = [_find_frame(name, dataset) for dataset in datasets]
        if not any(matches):
            example = datasets[0].samples[0].name + ":0" * datasets[0].sequential
            raise UsageError(f"no scored frame is named {name!r}; a frame's name is like {example}")
        for dataset_keys, key in zip(keys, matches, strict=True):
            dataset_keys += [key] if key else []
    return keys


def _find_frame(name: str, dataset: Dataset) -> FrameKey | None:
    sequence, _, index = name.rpartition(":")
    for sample in dataset.samples:
        own_names = {sample.name, Path(sample.path).name, Path(sample.path).stem}
        if name in own_names:
            return sample.name, 0
        is_index = index.isdecimal() and int(index) < (len(sample.stills) or float("inf"))
        if dataset.sequential and sequence in own_names and is_index:
            return sample.name, int(index)
    return None


def select_disputed_frames(results: Sequence[Evaluation]) -> list[FrameKey]:
    """Return frames of different samples in which the methods' error counts differ most."""
    errors: dict[FrameKey, list[int]] = defaultdict(list)
    has_hit: dict[FrameKey, bool] = defaultdict(bool)
    for result in results:
        for name, index, counts in result.per_frame:
            if index < _MAX_DEFAULT_INDEX:
                miss_count = counts.targets - counts.hits
                errors[name, index].append(miss_count + min(counts.false_targets, 1))
                has_hit[name, index] |= counts.hits > 0
    # Ties go to the later frame, since a tracker reports nothing at the start of a sequence.
    best: dict[str, tuple[tuple[bool, int, int], FrameKey]] = {}
    for key, values in errors.items():
        rank = has_hit[key], max(values) - min(values), sum(values)
        if key[0] not in best or rank >= best[key[0]][0]:
            best[key[0]] = rank, key
    return [key for _, key in nlargest(DEFAULT_FRAME_COUNT, best.values(), key=lambda v: v[0])]


def compare_frames(
    job: EvaluationJob, dataset: Dataset, keys: Sequence[FrameKey]
) -> Iterator[FrameComparison]:
    """Yield the frames `keys` that at least one method can analyse."""
    samples = {sample.name: sample for sample in dataset.samples}
    for name, index in keys:
        if by_method := _analyse_frame(job, samples[name], index):
            label = f"{name}:{index}" if dataset.sequential else name
            yield FrameComparison(job.dataset_name, label, job.rule, by_method)
        else:
            warn_once(f"{name} has no readable frame {index}, so the figures omit it")


def _analyse_frame(job: EvaluationJob, sample: Sample, index: int) -> dict[str, AnalysedFrame]:
    by_method = {}
    for name, method in job.methods.items():
        with suppress(FaintspotError):  # Scoring has already reported it.
            for item in takewhile(lambda i: i.frame.index <= index, method.analyse_sample(sample)):
                if item.frame.index == index:
                    by_method[name] = item
                    break
    return by_method
