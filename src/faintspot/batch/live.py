"""A run of `detect` or `track` on a live stream: connecting, and claiming the directory."""

from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path

from faintspot.batch.interrupts import defer_signals, stop_event
from faintspot.batch.planning import make_untimed_start_error
from faintspot.batch.record import RunTotals, build_run_record
from faintspot.batch.replacement import check_replaceable
from faintspot.batch.run import RunCallbacks
from faintspot.batch.run_directory import RunDirectory
from faintspot.batch.settings import RunSettings
from faintspot.batch.stream_processor import StreamProcessor
from faintspot.batch.warm_up import run_warm_up
from faintspot.core.errors import FileError, UsageError
from faintspot.io.addresses import get_stream_name, redact_address
from faintspot.io.atomic import lock_directory
from faintspot.io.inputs import Input
from faintspot.io.streams import LiveStream
from faintspot.ops.threads import limit_threads

_WARM_UP_SHAPE = (96, 128)


def run_live(
    settings: RunSettings, address: str, callbacks: RunCallbacks, overwrite: bool
) -> RunTotals:
    """Process `address` until it ends, `settings.duration` has passed, or a signal arrives.

    The output directory changes only once the first frame has arrived.
    """
    source, directory = redact_address(address), None
    with ExitStack() as stack:
        if (path := settings.output_directory) is not None:
            directory = RunDirectory(path, settings, build_run_record(settings, [source], True))
            if not path.exists():
                stack.callback(_remove_if_empty, path)
            stack.enter_context(lock_directory(path))
            earlier = directory.read_earlier_record()
            if earlier and not overwrite:
                raise UsageError(
                    f"{path} holds the results of an earlier run, and a stream cannot be resumed: "
                    "set `overwrite`, or choose another `output_directory`"
                )
            directory.check_outputs_are_free(earlier)
            check_replaceable(path, settings, [])
        options = {"fps": settings.fps, "duration": settings.duration}
        stream = stack.enter_context(LiveStream(address, settings.raw, **options, stop=stop_event))
        stream.check_server()
        stack.enter_context(limit_threads(1))
        method = settings.stage.method
        shape = _WARM_UP_SHAPE if method.ignore is None else method.ignore.shape
        run_warm_up(lambda: method.warm_up(shape), stream)
        stack.enter_context(defer_signals(exit_after=False))
        frames = stream.read_with_losses()
        if (first := next(frames, None)) is None:
            raise FileError(source, "gave no frame before the run ended")
        if settings.start is not None and first.time is None:
            raise make_untimed_start_error(source)
        if directory:
            if earlier:
                directory.delete_run()
            directory.write_record(complete=False)
            stack.enter_context(directory.tables.open())
        name = get_stream_name(address)
        run = StreamProcessor(settings, stream, Input(Path(name), name), directory, callbacks)
        return run.process(chain([first], frames))


def _remove_if_empty(path: Path) -> None:
    with suppress(OSError):
        path.rmdir()
