"""Delayed scoring, so that a track is reported from before its confirmation."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from faintspot.core.frame import Frame, Mask

DELAY = 12
"""Frames that are read before a frame's targets are given."""
MAX_FILLED = 4
"""The longest run of missed frames that is interpolated."""
MIN_SCORE = 0.05
"""A track that stays below this is not reported at any threshold."""


class Observation(NamedTuple):
    """A track in one frame, with its score and class up to that frame."""

    x: float
    y: float
    left: int
    top: int
    mask: Mask
    score: float
    label: str


@dataclass(frozen=True, eq=False)
class FrameObservations:
    """One frame's observations, by track ID."""

    frame: Frame
    observations: dict[int, Observation]
    camera: NDArray[np.float64]
    invalid_mask: Mask | None = None

    @cached_property
    def reportable(self) -> set[int]:
        return {track for track, seen in self.observations.items() if seen.score >= MIN_SCORE}


class ConfirmationBuffer:
    """Delays frames by `DELAY`, and scores each observation by the continuation of its track."""

    def __init__(self) -> None:
        self.pending: deque[FrameObservations] = deque()
        self._past: deque[FrameObservations] = deque(maxlen=MAX_FILLED)

    def pop(self) -> tuple[Frame, dict[int, Observation], dict[int, Observation]]:
        """Remove the oldest frame; return it with its observed and its interpolated tracks."""
        pending, now = self.pending, self.pending.popleft()
        # Most tracks are noise and never reach `LEAST_SCORE`.
        reportable = (
            now.reportable.union(*(each.reportable for each in pending)) & now.observations.keys()
        )
        rescored = {
            track: _rescore(track, now.observations[track], pending) for track in sorted(reportable)
        }
        filled = dict(_interpolate_gaps(self._past, now, pending))
        self._past.appendleft(replace(now, observations=rescored))
        return now.frame, rescored, filled


def _rescore(track: int, seen: Observation, later: Iterable[FrameObservations]) -> Observation:
    """Score an observation by its track's third highest score, or else by its own, cubed."""
    continuation = [
        (k, m.observations[track]) for k, m in enumerate(later, 1) if track in m.observations
    ]
    score = seen.score**3
    if len(continuation) >= 2 and (
        seen.score > 0.5 or _is_on_path(seen, continuation[0], continuation[:4][-1])
    ):
        score = max(score, sorted([seen.score, *(each.score for _, each in continuation)])[-3])
    return seen._replace(
        score=score, label=continuation[-1][1].label if continuation else seen.label
    )


def _is_on_path(
    seen: Observation, near: tuple[int, Observation], far: tuple[int, Observation]
) -> bool:
    """Whether it lies on the line through two later observations, as noise would not."""
    (soon, first), (late, last) = near, far
    fraction = soon / (late - soon)
    back_x, back_y = fraction * (first.x - last.x), fraction * (first.y - last.y)
    error = math.hypot(first.x + back_x - seen.x, first.y + back_y - seen.y)
    return error < 2.5 + 0.25 * math.hypot(back_x, back_y)


def _interpolate_gaps(
    past: Sequence[FrameObservations], now: FrameObservations, later: Sequence[FrameObservations]
) -> Iterator[tuple[int, Observation]]:
    """Yield the tracks that were observed shortly before and after `now`, interpolated."""
    done = set(now.observations)
    for since, before in enumerate(past, 1):
        for track in sorted(before.observations.keys() - done):
            done.add(track)
            for until, after in enumerate(islice(later, MAX_FILLED + 1 - since), 1):
                if track in after.observations:
                    first, last = before.observations[track], after.observations[track]
                    start = before.camera + first[:2]
                    position = start + (after.camera + last[:2] - start) * since / (since + until)
                    score = min(
                        first.score, _rescore(track, last, islice(later, until, None)).score
                    )
                    if moved := _move_observation(
                        first._replace(score=score), position - now.camera, now
                    ):
                        yield track, moved
                    break


def _move_observation(
    seen: Observation, position: NDArray[np.float64], now: FrameObservations
) -> Observation | None:
    """Return the observation moved to `position`, or None if that is outside or masked."""
    x, y = position.tolist()
    left, top = seen.left + round(x - seen.x), seen.top + round(y - seen.y)
    rows, columns = np.subtract(now.frame.shape, seen.mask.shape)
    if not (0 <= left <= columns and 0 <= top <= rows):
        return None
    if (
        now.invalid_mask is not None
        and now.invalid_mask[top + round(seen.y - seen.top), left + round(seen.x - seen.left)]
    ):
        return None
    return seen._replace(x=x, y=y, left=left, top=top)
