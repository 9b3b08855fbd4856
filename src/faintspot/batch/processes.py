"""Worker processes on this machine.

The standard executors return a task's result whole. A long video needs its rows passed on as they
are produced, so these workers stream their results.
"""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
import traceback
import warnings
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count, islice
from multiprocessing.connection import Connection, wait
from tempfile import SpooledTemporaryFile
from typing import Any

from faintspot.batch.interrupts import stop_event
from faintspot.core.errors import FaintspotError
from faintspot.ops.threads import limit_threads

type _WorkFunction = Callable[[Any], Iterable[Any]]
_RESULT, _ERROR, _DONE = range(3)
_MAX_BACKLOG_MEMORY_BYTES = 2**20
_TERMINATE_TIMEOUT_SECONDS = 2


def run_on_processes(
    function: _WorkFunction, items: Iterable[Any], workers: int, ahead: int
) -> Iterator[Any]:
    """Yield everything that `function` yields for each item, in order."""
    with _start_workers(function, workers) as (tasks, pipes, processes):
        indexed_items, messages, submitted_count = enumerate(items), _ReorderBuffer(pipes), 0
        for index in count():
            for task in islice(indexed_items, index + ahead * workers - submitted_count):
                tasks.put(pickle.dumps(task))
                submitted_count += 1
            if index == submitted_count:
                return
            for message_type, content in messages.read_messages(index):
                if message_type == _DONE:
                    break
                if message_type == _ERROR:
                    raise content
                # On Windows the console sends Ctrl-C to every process.
                for process in processes if stop_event.is_set() and os.name == "posix" else ():
                    os.kill(process.pid, signal.SIGINT)
                yield content


class _ReorderBuffer:
    """Holds the messages of later items until their turn, on disk if they are large."""

    def __init__(self, pipes: list[Connection]) -> None:
        self._pipes = pipes
        self._backlogs: dict[int, SpooledTemporaryFile[bytes]] = defaultdict(
            lambda: SpooledTemporaryFile(_MAX_BACKLOG_MEMORY_BYTES)  # noqa: SIM115
        )

    def read_messages(self, item_index: int) -> Iterator[tuple[int, Any]]:
        if item_index in self._backlogs:
            with self._backlogs.pop(item_index) as backlog, suppress(EOFError):
                backlog.seek(0)
                while True:
                    yield pickle.load(backlog)
        while True:
            # All are stored before any is yielded, because the caller may not resume the generator.
            messages = [self._receive_message(pipe) for pipe in wait(self._pipes)]
            for index, message in messages:
                if index != item_index:
                    self._backlogs[index].write(message)
            yield from (pickle.loads(message) for index, message in messages if index == item_index)

    @staticmethod
    def _receive_message(pipe: Any) -> tuple[int, bytes]:
        try:
            return pipe.recv()
        except EOFError, OSError:
            raise FaintspotError(
                "a worker process died; if memory ran out, use fewer `threads`"
            ) from None


def _is_fork_safe() -> bool:
    """Return whether no other thread, of Python or of a native library, exists during a fork.

    OpenBLAS ends its threads in a fork handler, so they cannot be counted beforehand. Python counts
    after the fork and warns, which a child that exits at once makes a safe test.
    """
    if sys.platform != "linux" or threading.active_count() > 1:
        return False
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if (child := os.fork()) == 0:
            os._exit(0)
    os.waitpid(child, 0)
    return not caught


@contextmanager
def _start_workers(
    function: _WorkFunction, workers: int
) -> Generator[tuple[Any, list[Connection], list[Any]]]:
    processes, pipes = [], []
    with limit_threads(1):
        # A fork starts in milliseconds, with the model loaded.
        context: Any = multiprocessing.get_context("fork" if _is_fork_safe() else "spawn")
        tasks = context.Queue()
        tasks.cancel_join_thread()
        try:
            for _ in range(workers):
                receiver, sender = context.Pipe(duplex=False)
                with sender:
                    process = context.Process(target=_run_worker, args=(function, tasks, sender))
                    process.daemon = True
                    process.start()
                processes.append(process)
                pipes.append(receiver)
            yield tasks, pipes, processes
        finally:
            for process in processes:
                process.terminate()
            for process in processes:
                process.join(_TERMINATE_TIMEOUT_SECONDS)
                process.kill()
            tasks.close()


def _run_worker(function: _WorkFunction, tasks: Any, pipe: Connection) -> None:
    # At Ctrl-C a worker finishes its rows. The parent's SIGTERM lets it close its files.
    signal.signal(signal.SIGINT, _request_stop)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with limit_threads(1):
        while True:
            index, item = pickle.loads(tasks.get())
            try:
                for result in function(item):
                    pipe.send((index, pickle.dumps((_RESULT, result))))
                pipe.send((index, pickle.dumps((_DONE, None))))
            except Exception as error:
                error.add_note(traceback.format_exc())
                pipe.send((index, pickle.dumps((_ERROR, error))))


def _request_stop(*_: object) -> None:
    if not stop_event.is_set():  # A repeated signal must not re-enter the event's lock.
        stop_event.set()


def _exit_with_parent() -> None:
    """After SIGKILL of the parent, an orphan would block forever or write into a resumed run."""
    parent: Any = multiprocessing.parent_process()
    parent.join()
    os._exit(1)
