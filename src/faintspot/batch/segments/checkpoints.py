"""Storing the records of finished segments, so that a resumed run does not analyse them again."""

import hashlib
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

from faintspot.batch.interrupts import stop_event
from faintspot.batch.segments.plan import Segment
from faintspot.batch.segments.records import FailureRecord, encode_record
from faintspot.batch.segments.worker import SegmentWorker
from faintspot.batch.settings import CHECKPOINTS, RunSettings
from faintspot.io.atomic import write_atomically

_BATCH_SECONDS = 0.1
_BATCH_BYTES = 2**16


class _IncompleteSegmentError(Exception):
    """Discards the temporary file of a segment that was interrupted or has failed."""


def get_checkpoint_name(segment: Segment, checksums: Sequence[str]) -> str:
    """Return a name that identifies the segment's bounds and the content of its inputs."""
    checksums = checksums[segment.first_file : segment.first_file + len(segment.inputs)]
    names = [item.name for item in segment.inputs]
    key = names, checksums, segment.lead_in.number, segment.lead_in.keyframe, *segment[3:]
    return hashlib.sha256(repr(key).encode()).hexdigest()


def process_segment(settings: RunSettings, task: tuple[Segment, str]) -> Iterator[str | None]:
    """Yield the encoded records of a segment in batches, and then None.

    `task` has the segment and the name of its checkpoint, which is used if it exists.
    """
    segment, name = task
    path = settings.output_directory and settings.output_directory / CHECKPOINTS / name
    if path is None:
        yield from (batch for batch, _ in _analyse_segment(settings, segment))
    elif path.exists():
        with path.open() as file:
            while lines := file.readlines(_BATCH_BYTES):
                yield "".join(lines)
    else:
        yield from _analyse_and_store(settings, segment, path)
    yield None


def _analyse_and_store(settings: RunSettings, segment: Segment, path: Path) -> Iterator[str]:
    """The last batch is yielded after the rename, because the consumer may not resume after it."""
    held = ""
    with suppress(_IncompleteSegmentError), write_atomically(path) as temporary:
        is_complete = True
        with temporary.open("w") as file, closing(_analyse_segment(settings, segment)) as batches:
            for batch, has_failure in batches:
                yield held
                file.write(held := batch)
                is_complete &= not has_failure
        if stop_event.is_set() or not is_complete:
            raise _IncompleteSegmentError
    yield held


def _analyse_segment(settings: RunSettings, segment: Segment) -> Generator[tuple[str, bool]]:
    """Yield batches of lines, each with whether there was a failure, which may not recur."""
    lines, has_failure, batch_time = [], False, time.monotonic()
    with closing(iter(SegmentWorker(settings, segment))) as records:
        for record in records:
            lines.append(encode_record(record))
            has_failure |= isinstance(record, FailureRecord)
            if time.monotonic() - batch_time > _BATCH_SECONDS:
                yield "".join(lines), has_failure
                lines, batch_time = [], time.monotonic()
    yield "".join(lines), has_failure
