"""Distributing the input groups of a run over cores or machines."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby

from faintspot.batch.checksum import measure_input
from faintspot.batch.planning import InputGroup
from faintspot.batch.pool import chain_in_order
from faintspot.batch.processor import ResultChunk, process_inputs
from faintspot.batch.segments.plan import RecordingPlan, plan_recording
from faintspot.batch.settings import RunSettings

_MAX_LARGE_STILL_COUNT = 8
_PENDING_STILLS_PER_WORKER = 256
_MIN_DETECTION_SEGMENTS_PER_CORE = 4
"""With fewer, `detect` balances the cores better by sharing out the frames of each segment."""


def measure_group(settings: RunSettings, group: InputGroup) -> int:
    """Return the size of the group's files in bytes."""
    return sum(measure_input(settings.base_directory / item.path) for item in group)


def process_groups(
    settings: RunSettings,
    groups: Iterable[InputGroup],
    group_count: int,
    total_bytes: int,
    scheduler: str | None,
) -> Generator[ResultChunk]:
    """Yield the results of `groups` in order. They are the same however the work is shared."""
    worker_count = settings.core_count
    if scheduler:
        from faintspot.batch.cluster import count_cluster_threads

        worker_count = count_cluster_threads(scheduler)
        # Dask workers have their own working directories.
        output_directory = settings.output_directory and settings.output_directory.absolute()
        base_directory = settings.base_directory.absolute()
        settings = replace(
            settings, base_directory=base_directory, output_directory=output_directory
        )

    def choose_strategy(group: InputGroup) -> RecordingPlan | bool:
        """Return a plan to share out, or whether the group gets all cores of this machine."""
        fraction = 1 if group_count == 1 else measure_group(settings, group) / max(total_bytes, 1)
        # A group that is a large fraction of the work would leave workers idle at the end.
        if fraction <= 1 / (2 * worker_count):
            return False
        plan = plan_recording(settings, group)
        if not (scheduler or settings.stage.tracked):
            return plan or fraction > 1 / _MAX_LARGE_STILL_COUNT
        is_shared = plan and len(plan.bounds) >= min(1 / fraction, worker_count)
        return plan if plan and is_shared else False

    for strategy, members in groupby(groups, choose_strategy):
        if isinstance(strategy, RecordingPlan):
            yield from _process_plan(strategy, scheduler)
        elif strategy:
            for group in members:
                yield from process_inputs(settings, group)
        else:
            core_count = 1 if scheduler else max(worker_count // max(group_count, 1), 1)
            core_count = core_count if settings.stage.tracked else 1
            process = partial(_process_group, replace(settings, core_count=core_count))
            ahead = _PENDING_STILLS_PER_WORKER
            yield from chain_in_order(process, members, settings.core_count, scheduler, ahead)


def _process_group(settings: RunSettings, group: InputGroup) -> Iterator[ResultChunk]:
    """Process a group in one worker, by the same segments as if they were shared out."""
    if (plan := plan_recording(settings, group)) is None:
        return process_inputs(settings, group)
    from faintspot.batch.segments.run import process_recording

    return process_recording(plan, workers=1)


def _process_plan(plan: RecordingPlan, scheduler: str | None) -> Iterator[ResultChunk]:
    from faintspot.batch.segments.run import process_recording

    core_count, segment_count = plan.settings.core_count, len(plan.bounds)
    has_many = segment_count >= _MIN_DETECTION_SEGMENTS_PER_CORE * core_count
    workers = min(core_count, segment_count) if plan.settings.stage.tracked or has_many else 1
    return process_recording(plan, workers, scheduler)
