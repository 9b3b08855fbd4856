"""Joining the records of consecutive segments into those of one pass through the recording."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from faintspot.batch.interrupts import stop_event
from faintspot.batch.segments.plan import RecordingPlan, Segment
from faintspot.batch.segments.records import (
    DamageRecord,
    FailureRecord,
    FrameRecord,
    Record,
    SeamRecord,
)

_TIME_DECIMALS = 6
_TIME_ROUNDING = 1.5 * 10**-_TIME_DECIMALS


class LeadInRecord(NamedTuple):
    """Precedes a segment's frames: its own results for the last frames of the previous one."""

    file: int
    frames: list[FrameRecord]


type JoinedRecord = FrameRecord | DamageRecord | FailureRecord | LeadInRecord


def join_segments(
    plan: RecordingPlan,
    segments: Iterator[Iterator[Record]],
    analyse_here: Callable[[Segment], Iterator[Record]],
) -> Iterator[JoinedRecord]:
    """Yield the records of `segments` without overlap, with the indices and times of one pass.

    If a segment has not read the same first frame as its predecessor, `analyse_here` repeats it
    with no seek. If that happens twice in a row, it also takes the rest of the recording.
    """
    seam: SeamRecord | None = None
    finished_file, was_repeated = -1, False
    for index, records in enumerate(segments):
        lead_in, start = _read_lead_in(records) if index else ([], None)
        if stop_event.is_set():
            return
        segment = plan.make_segment(index)
        is_repeated = seam is not None and (
            not isinstance(start, SeamRecord) or start[1:4] != seam[1:4]
        )
        if is_repeated:
            deque(records, 0)
            segment = plan.make_segment(index, to_end=was_repeated, from_start=True)
            records = analyse_here(segment)
            lead_in, start = _read_lead_in(records)
            start = start or FailureRecord(0, None, "changed while it was read", is_final=True)
        was_repeated = is_repeated
        if isinstance(start, FailureRecord):
            yield start._replace(file=seam.file if seam else finished_file + 1)
            return
        if start:
            yield LeadInRecord(start.file, lead_in)
        previous_seam, seam = seam, None
        for record in records:
            if record.file <= finished_file:
                continue  # An earlier segment has met an error that ended this input.
            if start and previous_seam and record.file == start.file:
                record = _align_record(record, start, previous_seam)
            if isinstance(record, SeamRecord):
                seam = record
            else:
                yield record
        if segment.end is None:
            return
        if seam is None:
            finished_file = segment.first_file + len(segment.inputs) - 1
            if finished_file == len(plan.inputs) - 1:
                return


def _read_lead_in(
    records: Iterator[Record],
) -> tuple[list[FrameRecord], SeamRecord | FailureRecord | None]:
    """Return the frames before the first seam, and that seam or the failure that came first."""
    frames: list[FrameRecord] = []
    for record in records:
        if isinstance(record, SeamRecord | FailureRecord):
            return frames, record
        if isinstance(record, FrameRecord):
            frames.append(record)
    return frames, None


def _align_record(record: Record, start: SeamRecord, expected: SeamRecord) -> Record:
    """Shift indices and times by the amount that makes the frame `start` equal to `expected`."""
    index_shift = expected.frame_index - start.frame_index
    if isinstance(record, DamageRecord):
        return record._replace(damage=record.damage.shift(index_shift))
    if isinstance(record, FailureRecord):
        return record
    time, time_shift = record.time, (expected.time or 0) - (start.time or 0)
    if time is not None and abs(time_shift) > _TIME_ROUNDING:
        time = round(time + time_shift, _TIME_DECIMALS)
    return record._replace(frame_index=record.frame_index + index_shift, time=time)
