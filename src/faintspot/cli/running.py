"""Executing a run of `detect` or `track`: stdout, messages, the report and the exit status."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from click.exceptions import Exit

from faintspot.cli.console import detach_stdout, print_message, show_progress
from faintspot.core.errors import FileError, UsageError
from faintspot.core.progress import no_progress
from faintspot.io.atomic import check_inputs_preserved

if TYPE_CHECKING:
    from faintspot.batch.processor import ResultChunk
    from faintspot.batch.record import RunTotals
    from faintspot.batch.settings import RunSettings
    from faintspot.io.run_schema import InputRow


def execute_run(
    settings: RunSettings,
    inputs: Sequence[str] | None,
    scheduler: str | None,
    report: Path | None,
    resume: bool,
    overwrite: bool,
) -> None:
    """Process `inputs`, or the built-in sample if there are none."""
    if inputs:
        _process_inputs(settings, inputs, scheduler, report, resume, overwrite)
    else:
        _process_sample(settings, scheduler, report, resume, overwrite)


def _process_inputs(
    settings: RunSettings,
    inputs: Sequence[str],
    scheduler: str | None,
    report: Path | None,
    resume: bool,
    overwrite: bool,
) -> None:
    """Process `inputs`, and exit with status 1 if any of them failed."""
    from tempfile import TemporaryDirectory

    from faintspot.batch.run import FileRun, RunCallbacks

    out, address = settings.output_directory, _find_stream_address(inputs, scheduler)
    check_inputs_preserved([report], [*inputs, settings.ignore_file, settings.model_file])
    printer = _ResultPrinter(settings, has_report=report is not None, is_live=address is not None)
    with ExitStack() as stack:
        if report and not out:
            temporary = Path(stack.enter_context(TemporaryDirectory()))
            settings = replace(settings, output_directory=temporary)
        # A bar would garble lines that scroll on the same terminal.
        is_scrolling = printer.is_enabled and sys.stdout.isatty()
        with nullcontext(no_progress) if is_scrolling else show_progress() as progress:
            callbacks = RunCallbacks(printer.print_chunk, _print_input_problems, progress)
            if address is None:
                run = FileRun(settings, list(map(Path, inputs)), callbacks, scheduler)
                totals = run.run(resume, overwrite)
            else:
                from faintspot.batch.live import run_live

                totals = run_live(settings, address, callbacks, overwrite)
        if report and settings.output_directory:
            from faintspot.report.runs import write_run_report

            write_run_report(settings.output_directory, report, temporary_run=not out)
    if out:
        print_message(f"{_format_totals(totals, settings.stage.tracked)}; see {out}")
    if totals.failure_count:
        raise Exit(1)


def check_inputs(inputs: Sequence[str] | None, sample: bool) -> None:
    if bool(inputs) == sample:
        raise UsageError("give either inputs, or --sample for a demo")


def _process_sample(
    settings: RunSettings, scheduler: str | None, report: Path | None, resume: bool, overwrite: bool
) -> None:
    """Process the demo clip, or for `detect` the demo frame, from a temporary directory."""
    from tempfile import TemporaryDirectory

    import numpy as np

    from faintspot.io.writers import write_image
    from faintspot.synthesis.clips import FRAME_RATE
    from faintspot.synthesis.sample import render_sample_clip, sample_frame

    with TemporaryDirectory() as directory:
        settings = replace(settings, base_directory=Path(directory))
        if settings.stage.tracked:
            np.save(path := Path(directory, "sample.npy"), render_sample_clip())
            settings = replace(settings, fps=settings.fps or FRAME_RATE)
        else:
            write_image(path := Path(directory, "sample.png"), sample_frame().pixels)
        _process_inputs(settings, [path.name], scheduler, report, resume, overwrite)


def _find_stream_address(inputs: Sequence[str], scheduler: str | None) -> str | None:
    from faintspot.io.addresses import is_stream_address, parse_address

    address = next(filter(is_stream_address, inputs), None)
    if address is not None:
        source = parse_address(address).source
        if len(inputs) > 1:
            raise UsageError(f"the stream {source} must be the only input: start one run for each")
        if scheduler:
            raise UsageError(f"the stream {source} cannot be read with --scheduler")
    return address


class _ResultPrinter:
    """Prints events, or without an output directory the rows of detections.csv, on stdout."""

    def __init__(self, settings: RunSettings, has_report: bool, is_live: bool) -> None:
        from faintspot.io.csv_text import format_row

        self._prints_events = settings.events
        self._has_directory = settings.output_directory is not None
        self._has_report, self._is_live = has_report, is_live
        self._header = "" if settings.events else format_row(*settings.detection_columns)
        self.is_enabled = settings.events or not self._has_directory

    def print_chunk(self, chunk: ResultChunk) -> None:
        from faintspot.io.csv_text import encode_utf8

        text = self._header + (chunk.events if self._prints_events else chunk.detections)
        if not (self.is_enabled and text):
            return
        self._header = ""
        try:
            sys.stdout.buffer.write(encode_utf8(text))
            sys.stdout.flush()
        except OSError as error:
            detach_stdout()
            if not isinstance(error, BrokenPipeError):
                raise FileError("stdout", f"cannot be written: {error.strerror}") from error
            self._handle_closed_pipe()

    def _handle_closed_pipe(self) -> None:
        """The run continues only for outputs that are still expected."""
        from faintspot.batch.interrupts import stop_event

        self.is_enabled = False
        if self._is_live and not self._has_directory:
            stop_event.set()
        elif not (self._has_directory or self._has_report):
            raise Exit


def _print_input_problems(row: InputRow) -> None:
    if row.error:
        print_message(row.error)
    elif row.damaged_frames:
        print_message(f"{row.source}: {row.damaged_frames:,} frames were damaged or had no data")
    if row.dropped_frames:
        print_message(f"{row.source}: dropped {row.dropped_frames:,} frames to keep up")
    if row.size_changes:
        frame, _, size = row.size_changes.split()[0].partition(":")
        print_message(
            f"{row.source}: the frame size changes from {row.width}x{row.height} to {size} "
            f"at frame {frame}"
        )


def _format_totals(totals: RunTotals, tracked: bool) -> str:
    counts = {"track": totals.track_count} if tracked else {}
    counts |= {
        "detection": totals.detection_count,
        "frame": totals.frame_count,
        "input": totals.input_count,
    }
    text = ", ".join(f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items())
    if totals.failure_count:
        outcomes = {
            "failed": totals.failure_count - totals.damaged_input_count,
            "with damaged frames": totals.damaged_input_count,
        }
        parts = (f"{count:,} {label}" for label, count in outcomes.items() if count)
        text += f" ({', '.join(parts)})"
    if totals.clock_origin:
        return f"{text}; clock from {totals.clock_origin}"
    return f"{text}; no clock (--start sets one)" if tracked else text
