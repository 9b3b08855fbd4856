"""Processing a recording by its segments, on this process, on others, or on a Dask cluster."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

from faintspot.batch.checksum import take_snapshot
from faintspot.batch.pool import chain_in_order
from faintspot.batch.processor import ResultChunk, process_inputs
from faintspot.batch.segments.checkpoints import get_checkpoint_name, process_segment
from faintspot.batch.segments.plan import RecordingPlan, Segment
from faintspot.batch.segments.records import Record, decode_record
from faintspot.batch.segments.replay import RecordReplay
from faintspot.batch.segments.seams import JoinedRecord, join_segments
from faintspot.core.errors import FileError
from faintspot.io.frames import read_frames

_PENDING_SEGMENTS_PER_WORKER = 4


def process_recording(
    plan: RecordingPlan, workers: int, scheduler: str | None = None
) -> Generator[ResultChunk]:
    """Yield the results of a recording. The plan's `core_count` is shared among `workers`."""
    settings = plan.settings
    checksums = [
        take_snapshot(part.path, settings.raw).compute_checksum()
        if settings.output_directory
        else ""
        for part in plan.parts
    ]

    def make_task(segment: Segment) -> tuple[Segment, str]:
        return segment, get_checkpoint_name(segment, checksums)

    def analyse_here(segment: Segment) -> Iterator[Record]:
        return _decode_segment(process_segment(settings, make_task(segment)))

    if workers > 1:
        # Forked workers inherit the warnings that this process has printed, and do not repeat them.
        with suppress(FileError):
            next(read_frames(plan.parts[0].path, settings.raw, fps=settings.fps), None)
    core_count = 1 if scheduler else max(settings.core_count // workers, 1)
    analyse = partial(process_segment, replace(settings, core_count=core_count))
    tasks = (make_task(plan.make_segment(index)) for index in range(len(plan.bounds)))
    batches = chain_in_order(analyse, tasks, workers, scheduler, _PENDING_SEGMENTS_PER_WORKER)
    segments = (_decode_segment(batches) for _ in plan.bounds)
    errors: list[Exception] = []
    records = _hold_error(join_segments(plan, segments, analyse_here), errors)
    replay = RecordReplay(plan, records, checksums)
    chunks = process_inputs(settings, plan.inputs, replay.make_reader)
    with closing(batches), closing(replay.pixel_source), closing(chunks):
        for chunk in chunks:
            if errors:
                raise errors[0]
            yield chunk


def _decode_segment(batches: Iterator[str | None]) -> Iterator[Record]:
    for batch in iter(batches.__next__, None):
        yield from map(decode_record, batch.splitlines())


def _hold_error(records: Iterable[JoinedRecord], errors: list[Exception]) -> Iterator[JoinedRecord]:
    """A lost worker or a full disk ends the run. The reader would blame the input for it."""
    try:
        yield from records
    except Exception as error:
        errors.append(error)
