"""A run of `detect` or `track` on files, with or without a run directory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from faintspot.batch.interrupts import defer_signals
from faintspot.batch.planning import InputGroup, check_start_applies, list_groups
from faintspot.batch.processor import ResultChunk
from faintspot.batch.record import (
    RunTotals,
    build_outcome,
    build_run_record,
    describe_setting_change,
)
from faintspot.batch.replacement import (
    REPLACEMENT,
    check_replaceable,
    discard_replacement,
    replace_run,
)
from faintspot.batch.resume import get_input_key, make_resume_error, plan_resume
from faintspot.batch.run_directory import RunDirectory
from faintspot.batch.scheduling import measure_group, process_groups
from faintspot.batch.settings import RunSettings
from faintspot.core.errors import FileError, UsageError
from faintspot.core.progress import Progress, no_progress
from faintspot.io.atomic import lock_directory
from faintspot.io.coco_results import write_coco
from faintspot.io.csv_text import format_named_row
from faintspot.io.run_files import read_inputs, read_spans
from faintspot.io.run_schema import DETECTIONS, INPUTS, SPANS, TRACKS, InputRow
from faintspot.ops.threads import limit_threads


@dataclass(frozen=True)
class RunCallbacks:
    """How a run reports to its caller."""

    on_chunk: Callable[[ResultChunk], object] = lambda chunk: None
    """Called after the chunk is in the run directory."""
    on_input: Callable[[InputRow], object] = lambda row: None
    progress: Progress = no_progress


def make_existing_run_error(directory: Path) -> UsageError:
    return UsageError(
        f"{directory} holds the results of an earlier run: "
        "set `resume` or `overwrite`, or choose another `output_directory`"
    )


class FileRun:
    """A run on `paths`. Results are in the order of the inputs, on any number of workers."""

    def __init__(
        self,
        settings: RunSettings,
        paths: Sequence[Path],
        callbacks: RunCallbacks,
        scheduler: str | None = None,
    ) -> None:
        self._settings, self._paths = settings, paths
        self._callbacks, self._scheduler = callbacks, scheduler
        self._totals = RunTotals()
        if settings.start is not None:
            check_start_applies(settings, self._list_groups())
        # Inputs are listed twice, because keeping the list would take memory for every file.
        self._input_count = self._group_count = self._total_bytes = 0
        for group in self._list_groups():
            self._input_count += len(group)
            self._group_count += 1
            self._total_bytes += measure_group(settings, group)

    def run(self, resume: bool = False, overwrite: bool = False) -> RunTotals:
        settings, path = self._settings, self._settings.output_directory
        if path is None:
            self._process_groups(self._list_groups(), None)
            return self._totals
        record = build_run_record(settings, [p.as_posix() for p in self._paths], live=False)
        directory = RunDirectory(path, settings, record)
        replacement = RunDirectory(path / REPLACEMENT, settings, record)
        with lock_directory(path):
            earlier, staged = directory.read_earlier_record(), replacement.read_earlier_record()
            if resume and staged and not (earlier and describe_setting_change(staged, record)):
                self._write_run(replacement, resume=True)
                replace_run(directory, replacement)
            elif resume and earlier:
                self._write_run(directory, resume=True)
            elif earlier and not overwrite:
                raise make_existing_run_error(path)
            elif earlier or staged:
                directory.check_outputs_are_free(earlier)
                check_replaceable(path, settings, self._paths)
                discard_replacement(replacement)
                self._write_run(replacement, resume=False)
                replace_run(directory, replacement)
            else:
                directory.check_outputs_are_free(None)
                self._write_run(directory, resume=False)
        return self._totals

    def _list_groups(self) -> Iterator[InputGroup]:
        settings, directory = self._settings, self._settings.output_directory
        results = [directory / n for n in (*settings.media, REPLACEMENT)] if directory else []
        return list_groups(settings, self._paths, results)

    def _write_run(self, directory: RunDirectory, resume: bool) -> None:
        groups = self._prepare_resume(directory) if resume else self._list_groups()
        if not resume:
            directory.delete_checkpoints()
        directory.write_record(complete=False)
        try:
            with directory.tables.open():
                self._process_groups(groups, directory)
        except FileError:
            directory.tables.mark_partial()
            raise
        if resume:
            self._restore_input_order(directory)
        if self._scheduler:
            directory.delete_temporary_files()
        directory.compact_manifest()
        if self._settings.coco:
            write_coco(directory.path, self._settings.raw)
        outcome = build_outcome(self._totals, read_spans(directory.path))
        directory.delete_checkpoints()
        directory.write_record(complete=True, **outcome)

    def _prepare_resume(self, directory: RunDirectory) -> list[InputGroup]:
        """Drop the results that no longer hold, and return the groups that remain to be done."""
        earlier = directory.read_earlier_record()
        assert earlier is not None
        if cause := describe_setting_change(earlier, directory.record):
            raise make_resume_error(directory.path, cause)
        rows = directory.tables.recover()
        same_directory = earlier["directory"] == directory.record["directory"]
        plan = plan_resume(
            self._settings, self._list_groups(), rows, same_directory, self._callbacks.progress
        )
        directory.write_record(complete=False)
        directory.tables.select_inputs(rows, plan.kept_indices)
        directory.delete_media_except(rows[index] for index in plan.kept_indices)
        directory.delete_temporary_files()
        for index in plan.kept_indices:
            self._totals.add(rows[index])
        self._group_count = len(plan.pending_groups)
        self._total_bytes = sum(measure_group(self._settings, g) for g in plan.pending_groups)
        return plan.pending_groups

    def _restore_input_order(self, directory: RunDirectory) -> None:
        keys = (get_input_key(item) for group in self._list_groups() for item in group)
        ranks = {key: rank for rank, key in enumerate(keys)}
        rows = list(read_inputs(directory.path))
        order = sorted(range(len(rows)), key=lambda index: ranks.get(rows[index][:2], len(ranks)))
        directory.tables.select_inputs(rows, order)

    def _process_groups(self, groups: Iterable[InputGroup], directory: RunDirectory | None) -> None:
        settings = replace(self._settings, output_directory=directory.path if directory else None)
        workload = self._group_count, self._total_bytes
        chunks = process_groups(settings, groups, *workload, self._scheduler)
        # Only a tracker buffers rows, and only a local one can be told to stop.
        is_buffered = settings.stage.tracked and not self._scheduler
        signals = defer_signals(exit_after=True) if is_buffered else nullcontext()
        # With more threads BLAS would sum in another order, which changes the last digits.
        with signals, limit_threads(1), closing(chunks):
            for chunk in chunks:
                if chunk.is_interrupted:
                    break
                if directory:
                    _append_chunk(directory, chunk)
                self._report_chunk(chunk)

    def _report_chunk(self, chunk: ResultChunk) -> None:
        callbacks = self._callbacks
        callbacks.on_chunk(chunk)
        if chunk.expected_frame_count != 1:
            callbacks.progress("frames", chunk.frame_count, chunk.expected_frame_count)
        for row in chunk.inputs:
            self._totals.add(row)
            callbacks.on_input(row)
        if chunk.inputs and self._input_count > 1:
            callbacks.progress("inputs", self._totals.input_count, self._input_count)


def _append_chunk(directory: RunDirectory, chunk: ResultChunk) -> None:
    directory.tables.append(DETECTIONS, chunk.detections)
    directory.tables.append(TRACKS, chunk.tracks)
    directory.tables.append(SPANS, "".join(map(format_named_row, chunk.spans)))
    directory.tables.append(INPUTS, "".join(map(format_named_row, chunk.inputs)))
