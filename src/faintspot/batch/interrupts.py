"""Stopping a run between frames at Ctrl-C or SIGTERM, so that buffered rows are still written."""

import signal
import threading
import time
from collections.abc import Generator
from contextlib import contextmanager

stop_event = threading.Event()
"""Set in each process once it is to stop reading frames."""

_SIGNALS = signal.SIGINT, signal.SIGTERM
_SIGNAL_EXIT_BASE = 128
# `timeout` and other launchers deliver one signal twice: to the process, and to its group.
_DUPLICATE_SIGNAL_SECONDS = 0.5


@contextmanager
def defer_signals(exit_after: bool) -> Generator[None]:
    """Within the block, SIGINT and SIGTERM set `stop_event`; a second signal exits at once.

    With `exit_after`, a deferred signal raises `SystemExit` when the block ends.
    """
    received: list[tuple[int, float]] = []

    def handle_signal(number: int, _: object) -> None:
        received.append((number, time.monotonic()))
        if len(received) == 1:
            stop_event.set()
        elif received[-1][1] - received[0][1] > _DUPLICATE_SIGNAL_SECONDS:
            raise SystemExit(_SIGNAL_EXIT_BASE + number)

    previous_handlers = {number: signal.signal(number, handle_signal) for number in _SIGNALS}
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
        stop_event.clear()
        if received and exit_after:
            raise SystemExit(_SIGNAL_EXIT_BASE + received[0][0])
