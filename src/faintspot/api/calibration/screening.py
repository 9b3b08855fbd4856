"""Screening calibration footage for real targets, which must not count as false alarms."""

from collections import defaultdict
from collections.abc import Iterator, Set
from dataclasses import dataclass, field, replace
from functools import partial
from math import hypot
from typing import Any

from faintspot.api.calibration.counter import FalseAlarmCounter
from faintspot.api.calibration.search import SearchResult
from faintspot.api.loading import load_frame_detector
from faintspot.core.detections import Detections
from faintspot.core.errors import FaintspotError
from faintspot.core.frame import Frame, Pixels
from faintspot.methods.table import find_method
from faintspot.ops.windows import crop_square

CONFIDENT_ODDS_RATIO = 4.0
"""A detection is a likely target if its odds are this many times those of the threshold."""
MIN_CONFIDENT_SCORE = 0.95
_WEAK_ODDS_RATIO = 0.1
"""A detection with this ratio is one too, if it continues a likely target in nearby frames."""
_MAX_FRAME_GAP = 3
_MAX_PIXELS_PER_FRAME = 16
_CROP_SIZE = 33
_MAX_CROP_COUNT = 1000


@dataclass(frozen=True)
class LikelyTarget:
    """A detection in calibration footage that is probably a real target.

    Attributes
    ----------
    source : str
        The input's path, or "" for arrays.
    frame : int
        The frame's index in that input.
    x, y : float
        The position in pixels.
    score : float
        The screening detector's probability.
    crop : 2-D array or None
        The pixels around it. Only the first 1,000 have one.
    """

    source: str
    frame: int
    x: float
    y: float
    score: float
    crop: Pixels | None = field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        source = f"{self.source}, " if self.source else ""
        return f"{source}frame {self.frame}, x={self.x:.0f}, y={self.y:.0f}, score {self.score:.3f}"


class TargetsInFootageError(FaintspotError):
    """So many frames hold `likely_targets` that the footage cannot be used for calibration."""

    def __init__(self, message: str, likely_targets: tuple[LikelyTarget, ...] = ()) -> None:
        super().__init__(message)
        self.likely_targets = likely_targets


type TargetsByFrame = dict[int, list[LikelyTarget]]


def find_likely_targets(counter: FalseAlarmCounter, search: SearchResult) -> TargetsByFrame:
    """Return the likely targets by running frame index. Footage with none costs no full pass."""
    screener = counter.detector
    row = find_method(screener.model.method)
    if not row.screens_targets:
        polarity = "dark" if screener.polarity == "dark" else None
        screener = load_frame_detector(polarity=polarity, ignore=screener.ignore)
    threshold = find_method(screener.name).get_default_model().threshold
    if threshold < screener.threshold < 1:
        threshold = screener.threshold
    if screener.multi_frame:
        return _screen_tracks(counter, search, threshold)
    confident = _get_confident_score(threshold)
    if not _affects_threshold(counter, search, screener, confident):
        return {}
    candidates = _detect_candidates(counter, screener, _scale_odds(threshold, _WEAK_ODDS_RATIO))
    scores = [target.score for targets in candidates.values() for target in targets]
    # If most detections are confident ones, the others are probably targets too.
    is_majority = 2 * sum(s >= confident for s in scores) > sum(s >= threshold for s in scores)
    return _apply_hysteresis(candidates, threshold if is_majority else confident)


def _scale_odds(probability: float, ratio: float) -> float:
    return ratio * probability / (ratio * probability + 1 - probability)


def _get_confident_score(threshold: float) -> float:
    return max(_scale_odds(threshold, CONFIDENT_ODDS_RATIO), MIN_CONFIDENT_SCORE)


def _affects_threshold(
    counter: FalseAlarmCounter, search: SearchResult, screener: Any, min_score: float
) -> bool:
    """Return whether `screener` is confident of any detection that determined the threshold."""
    events = search.deciding_events
    candidates = _detect_candidates(
        counter, screener, min_score, {*events[:, 0].astype(int).tolist()}
    )
    return any(
        hypot(target.x - x, target.y - y) <= _MAX_PIXELS_PER_FRAME
        for index, x, y in events.tolist()
        for target in candidates.get(int(index), ())
    )


def _detect_candidates(
    counter: FalseAlarmCounter, screener: Any, min_score: float, indices: Set[int] | None = None
) -> TargetsByFrame:
    candidates: TargetsByFrame = {}
    function = partial(_screen_frame, screener.with_threads(1), min_score)
    for index, targets in counter.mapper(function, counter.footage.read_frames(indices)):
        if targets:
            candidates[index] = _limit_crops(targets, len(candidates))
        counter.progress("screening", index + 1, counter.footage.frame_count)
    return candidates


def _screen_frame(
    screener: Any, min_score: float, task: tuple[int, Frame]
) -> tuple[int, list[LikelyTarget]]:
    index, frame = task
    return index, list(_describe_rows(frame, screener.evidence(frame).above(min_score)))


def _describe_rows(frame: Frame, detections: Detections) -> Iterator[LikelyTarget]:
    for x, y, score in zip(
        *(c.tolist() for c in (detections.x, detections.y, detections.score)), strict=True
    ):
        crop = crop_square(frame.pixels, x, y, _CROP_SIZE)[0].copy()
        yield LikelyTarget(frame.source, frame.index, x, y, score, crop)


def _limit_crops(targets: list[LikelyTarget], earlier_count: int) -> list[LikelyTarget]:
    if earlier_count < _MAX_CROP_COUNT:
        return targets
    return [replace(target, crop=None) for target in targets]


def _apply_hysteresis(candidates: TargetsByFrame, min_score: float) -> TargetsByFrame:
    """Return the candidates that reach `min_score`, and those connected to them through time."""
    pairs = ((index, target) for index, targets in candidates.items() for target in targets)
    pending = [(index, target) for index, target in pairs if target.score >= min_score]
    accepted = set(pending)
    while pending:
        index, target = pending.pop()
        for gap in range(-_MAX_FRAME_GAP, _MAX_FRAME_GAP + 1):
            for other in candidates.get(index + gap, ()):
                distance = hypot(other.x - target.x, other.y - target.y)
                if (
                    distance <= abs(gap) * _MAX_PIXELS_PER_FRAME
                    and (index + gap, other) not in accepted
                ):
                    accepted.add((index + gap, other))
                    pending.append((index + gap, other))
    return {
        index: kept
        for index, targets in candidates.items()
        if (kept := [target for target in targets if (index, target) in accepted])
    }


def _screen_tracks(
    counter: FalseAlarmCounter, search: SearchResult, threshold: float
) -> TargetsByFrame:
    """Return every row of the tracks that reach a confident score."""
    confident = _get_confident_score(threshold)
    if not search.coarse_alarms.may_reach(confident):
        return {}
    tracks: dict[tuple[int, int], list[tuple[int, LikelyTarget]]] = defaultdict(list)
    index = row_count = 0
    for input_index, frames in enumerate(counter.footage.read_inputs()):
        for frame, [rows] in counter.sweep_frames(
            frames, [_scale_odds(threshold, _WEAK_ODDS_RATIO)]
        ):
            targets = _limit_crops(list(_describe_rows(frame, rows)), row_count)
            for track, target in zip(rows.track.tolist(), targets, strict=True):
                tracks[input_index, track].append((index, target))
            index, row_count = index + 1, row_count + len(rows)
            counter.progress("screening", index, counter.footage.frame_count)
    result: TargetsByFrame = defaultdict(list)
    for track_rows in tracks.values():
        if max(target.score for _, target in track_rows) >= confident:
            for index, target in track_rows:
                result[index].append(target)
    return dict(sorted(result.items()))
