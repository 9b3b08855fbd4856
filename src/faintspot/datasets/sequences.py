"""Grouping stills into sequences, where the layout does not state them."""

import re
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

from faintspot.core.detections import NO_TRACK
from faintspot.datasets.annotations import AnnotationSet
from faintspot.datasets.continuity import find_cuts, measure_continuity
from faintspot.datasets.dataset import Sample
from faintspot.datasets.items import DatasetItem, TargetFreeLabels, create_sequence_sample
from faintspot.datasets.masks import MaskLabels
from faintspot.io.directories import get_natural_sort_key
from faintspot.io.warnings import warn_once

_NUMBERED_STEM = re.compile(r"(.*?)(\d+)(\D*)")
_MIN_RUN_LENGTH = 4

type _Run = list[DatasetItem]
"""Stills whose names differ only in their last number, in the order of that number."""


def group_samples(items: list[DatasetItem]) -> list[Sample]:
    """Return the clips, then the sequences of stills, then the independent stills."""
    clips = [item.to_sample() for item in items if item.is_clip]
    stills = [item for item in items if not item.is_clip]
    unnumbered = [
        s for s in stills if not s.is_numbered and not isinstance(s.labels, TargetFreeLabels)
    ]
    sequences = _group_numbered([s for s in stills if s.is_numbered]) + _infer_sequences(unnumbered)
    sequences.sort(key=lambda sample: get_natural_sort_key(sample.name))
    grouped = {path for sequence in sequences for path in sequence.stills}
    return clips + sequences + [still.to_sample() for still in stills if still.path not in grouped]


def _group_numbered(stills: list[DatasetItem]) -> list[Sample]:
    """Frame indices in the labels imply a sequence, unless it has no tracks and no one scene."""
    directories: dict[Path, _Run] = defaultdict(list)
    for still in sorted(stills, key=lambda still: get_natural_sort_key(still.path.name)):
        directories[still.path.parent].append(still)
    return [
        create_sequence_sample(_get_directory_name(run[0]), run)
        for run in directories.values()
        if any(map(_has_track_ids, run)) or measure_continuity([run], check_targets=False)[0]
    ]


def _has_track_ids(still: DatasetItem) -> bool:
    labels = still.labels.attributes if isinstance(still.labels, MaskLabels) else still.labels
    return isinstance(labels, AnnotationSet) and any(a.track != NO_TRACK for a in labels.get_all())


def _infer_sequences(stills: list[DatasetItem]) -> list[Sample]:
    runs = _find_runs(stills)
    is_one_per_directory = len(runs) == len({still.path.parent for still in stills})
    if is_one_per_directory and all(still.parent_key for still in stills):
        sequences = filter(_is_directory_sequence, runs)
        return [create_sequence_sample(_get_directory_name(run[0]), run) for run in sequences]
    # Frames with box labels are usually sampled sparsely from a video.
    has_masks = any(isinstance(still.labels, MaskLabels) for still in stills)
    long_runs = [run for run in runs if has_masks and len(run) >= _MIN_RUN_LENGTH]
    if 2 * sum(map(len, long_runs)) <= len(stills) or not all(measure_continuity(long_runs)):
        return []
    if is_one_per_directory:
        runs = [part for run in runs for part in _split_at_cuts(run)]
    else:
        runs = [run for run in runs if measure_continuity([run]).is_continuous]
    runs = [run for run in runs if len(run) > 1]
    warn_once(f"{stills[0].path.parent}: the numbered frames are read as {len(runs)} sequence(s)")
    return [create_sequence_sample(run[0].key, run) for run in runs]


def _is_directory_sequence(run: _Run) -> bool:
    """Names that are only numbers suggest a sequence, so less evidence is required of them."""
    if all(still.path.stem.isdecimal() for still in run):
        return len(run) > 1 and measure_continuity([run]).is_continuous
    return len(run) >= _MIN_RUN_LENGTH and all(measure_continuity([run]))


def _get_directory_name(still: DatasetItem) -> str:
    return still.parent_key or still.path.parent.resolve().name


def _find_runs(stills: list[DatasetItem]) -> list[_Run]:
    runs: dict[tuple[Path, str, str], _Run] = defaultdict(list)
    for still in stills:
        if match := _NUMBERED_STEM.fullmatch(still.path.stem):
            runs[still.path.parent, match[1], match[3]].append(still)
    return [sorted(run, key=_parse_frame_number) for run in runs.values()]


def _parse_frame_number(still: DatasetItem) -> int:
    return int(re.findall(r"\d+", still.path.stem)[-1])


def _split_at_cuts(run: _Run) -> list[_Run]:
    """Divide a run whose numbering continues across several sequences."""
    cuts = find_cuts(run, [_parse_frame_number(still) for still in run])
    return [run[start:end] for start, end in pairwise([0, *cuts, len(run)])]
