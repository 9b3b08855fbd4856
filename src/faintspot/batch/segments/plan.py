"""Choosing the segments of a recording. They do not depend on the number of workers."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from math import ceil, inf, sqrt
from typing import NamedTuple

from faintspot.batch.planning import InputGroup
from faintspot.batch.segments.parts import RecordingPart, count_header_frames, index_part
from faintspot.batch.settings import RunSettings
from faintspot.io.frame_ranges import RangeStart
from faintspot.io.frames import get_frame_rate

MIN_RECORDING_FRAMES = 1000
"""A shorter recording is not cut. The segment count grows with the square root of the length."""
MAX_SEGMENT_FRAMES = 3000
SETTLING_FRAMES = 36
"""A tracker starts this many frames, plus `max_gap`, before the first frame of its segment."""
_MAX_OVERLAP_FRACTION = 0.2
_MAX_TRACKER_DELAY = 256
"""Frames after a segment's end that its worker can read."""


class Position(NamedTuple):
    """A bound: the first frame in this file or a later one whose number is at least `number`."""

    file: int
    number: int


class Segment(NamedTuple):
    """The task of one worker: results from `start` up to `end`. None is the recording's limit."""

    first_file: int
    inputs: InputGroup
    """The files from `first_file` on that the worker may need."""
    lead_in: RangeStart
    start: Position | None
    end: Position | None
    duration: float | None
    index_offset: int
    """The frames before `first_file`. A tracker's periodic work follows the frame index."""


@dataclass(eq=False)
class RecordingPlan:
    """The files of a recording, and the frame counts from its start at which it is cut."""

    settings: RunSettings
    inputs: InputGroup
    parts: Sequence[RecordingPart]
    lead_in_frames: int
    bounds: list[int] = field(default_factory=lambda: [0])

    def __post_init__(self) -> None:
        self.offsets = [0, *accumulate(part.frame_count for part in self.parts)]

    def locate(self, frame_count: int) -> Position:
        file = min(bisect_right(self.offsets, frame_count), len(self.parts)) - 1
        return Position(file, frame_count - self.offsets[file])

    def make_segment(self, index: int, to_end: bool = False, from_start: bool = False) -> Segment:
        """Return a segment. `from_start` avoids the seek, and `to_end` includes all later ones."""
        is_last = to_end or index + 1 == len(self.bounds)
        start = self.locate(self.bounds[index]) if index else None
        end = None if is_last else self.locate(self.bounds[index + 1])
        file, number = self.locate(self.bounds[index] - self.lead_in_frames) if index else (0, 0)
        last_file, stop = len(self.parts), None
        if not is_last:
            last_file, stop = self.locate(self.bounds[index + 1] + _MAX_TRACKER_DELAY)
        lead_in = self.parts[file].find_start(number, stop if last_file == file else None)
        if from_start:
            lead_in = RangeStart(number, None, lead_in.stills)
        inputs = self.inputs[file : last_file + 1]
        # The time at which a later file starts is not known yet, so the command applies it there.
        duration = None if file else self.settings.duration
        return Segment(file, inputs, lead_in, start, end, duration, self.offsets[file])


def plan_recording(settings: RunSettings, inputs: InputGroup) -> RecordingPlan | None:
    """Return the plan of a recording that is long and can seek, and otherwise None."""
    paths = [settings.base_directory / item.path for item in inputs]
    limit = None
    if settings.duration:
        limit = ceil(settings.duration * (get_frame_rate(paths[0], settings.fps) or 0))
    if min(count_header_frames(paths, settings.raw), inf if limit is None else limit) < (
        MIN_RECORDING_FRAMES
    ):
        return None
    parts, frame_count = [], 0
    for path in paths:
        parts.append(index_part(path, settings, limit and limit - frame_count))
        frame_count += parts[-1].frame_count
    max_gap = settings.stage.get_link_limits().get("max_gap")
    lead_in_frames = 0 if max_gap is None else SETTLING_FRAMES + int(max_gap)
    plan = RecordingPlan(settings, inputs, parts, lead_in_frames)
    frame_count = min(frame_count, limit or frame_count)
    segment_count = _choose_segment_count(frame_count, lead_in_frames)
    for index in range(1, segment_count):
        bound = frame_count * index // segment_count
        file, number = plan.locate(bound - lead_in_frames)
        if parts[file].can_start_at(number, max_skipped_frames=frame_count // segment_count):
            plan.bounds.append(bound)
    return plan if len(plan.bounds) > 1 else None


def _choose_segment_count(frame_count: int, lead_in_frames: int) -> int:
    """Return an even count, so that two cores finish together, or less than 2."""
    if frame_count < MIN_RECORDING_FRAMES:
        return 1
    pair_count = max(
        round(sqrt(frame_count / MIN_RECORDING_FRAMES)), ceil(frame_count / MAX_SEGMENT_FRAMES / 2)
    )
    return 2 * min(
        pair_count, int(_MAX_OVERLAP_FRACTION * frame_count / max(lead_in_frames, 1) / 2)
    )
