"""Warming up a live run's method without delaying the error for a wrong address."""

import signal
from _thread import interrupt_main
from collections.abc import Callable
from threading import Event, Thread

from faintspot.io.streams import LiveStream

CONNECT_DELAY = 1.5
"""Seconds of warm-up after which the stream connects. A shorter warm-up leaves no backlog."""
_POLL_INTERVAL = 0.1


def run_warm_up(warm_up: Callable[[], object], stream: LiveStream) -> None:
    """Call `warm_up` on the main thread, and abort it with the error of a `stream` that fails.

    The stream connects only once, because a TCP sender may accept only one client.
    """
    finished = Event()

    def watch_connection() -> None:
        if finished.wait(CONNECT_DELAY):
            return
        stream.connect()
        while not finished.wait(_POLL_INTERVAL):
            if stream.connection_error:
                interrupt_main()  # Repeatedly, because some libraries' imports suppress it.

    def handle_interrupt(*_: object) -> None:
        if not (finished.is_set() and stream.connection_error):
            raise KeyboardInterrupt

    previous_handler = signal.signal(signal.SIGINT, handle_interrupt)
    # The warm-up is not the one on a thread: exiting during a compilation can crash the process.
    watcher = Thread(target=watch_connection, name="faintspot-connect", daemon=True)
    watcher.start()
    try:
        warm_up()
    except BaseException:  # An interrupted import can raise another type than KeyboardInterrupt.
        if stream.connection_error is None:
            raise
    finally:
        finished.set()
        watcher.join()
        signal.signal(signal.SIGINT, previous_handler)
    if stream.connection_error:
        raise stream.connection_error
