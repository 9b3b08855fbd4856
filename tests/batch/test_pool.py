import faulthandler
import itertools
import multiprocessing
import os
import subprocess
import sys
import threading
import time

import pytest

from faintspot.batch.pool import chain_in_order, map_in_order
from faintspot.core.errors import FaintspotError, FileError

PARENT_STATE = []


def yield_with_slow_first_item(number):
    time.sleep(0.2 * (number == 0))
    for part in range(number % 4):
        yield number, part, bytes(400_000 * (number == 3))


def raise_at_five(number):
    if number == 5:
        raise FileError("five", "is bad")
    return number


def get_process_id(_):
    return os.getpid()


def test_results_keep_their_order_when_later_items_finish_first():
    expected = [result for number in range(90) for result in yield_with_slow_first_item(number)]
    assert list(chain_in_order(yield_with_slow_first_item, range(90), workers=3)) == expected


def get_inherited_state(_):
    return list(PARENT_STATE)


def start_python_thread():
    done = threading.Event()
    thread = threading.Thread(target=done.wait)
    thread.start()
    return lambda: (done.set(), thread.join())


def start_native_thread():
    """The watchdog of faulthandler is a thread that `threading` does not list."""
    faulthandler.dump_traceback_later(3600, file=sys.__stderr__)
    return faulthandler.cancel_dump_traceback_later


@pytest.mark.filterwarnings("error::DeprecationWarning")
@pytest.mark.parametrize("start_thread", [start_python_thread, start_native_thread])
def test_workers_are_not_forked_while_another_thread_runs(start_thread, monkeypatch):
    monkeypatch.setattr(sys.modules[__name__], "PARENT_STATE", ["set in the parent"])
    stop_thread = start_thread()
    try:
        assert list(map_in_order(get_inherited_state, range(2), workers=2)) == [[], []]
    finally:
        stop_thread()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_workers_are_forked_from_a_single_threaded_process():
    code = (
        "from faintspot.batch.pool import map_in_order\n"
        "print(*map_in_order(lambda item: -item, [1, 2], workers=2))"  # Spawn cannot pickle this.
    )
    assert subprocess.check_output([sys.executable, "-Werror", "-c", code], text=True) == "-1 -2\n"


def test_read_ahead_is_bounded_and_close_ends_the_workers():
    source = itertools.count()
    results = map_in_order(abs, source, workers=2, ahead=4)
    assert list(itertools.islice(results, 20)) == list(range(20))
    results.close()
    assert next(source) <= 28
    assert not multiprocessing.active_children()


def test_one_item_needs_no_other_process():
    assert list(map_in_order(get_process_id, [0], workers=8)) == [os.getpid()]


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("in_source", [False, True])
def test_an_error_comes_after_the_results_before_it(workers, in_source):
    function, items = (
        (abs, map(raise_at_five, range(9))) if in_source else (raise_at_five, range(9))
    )
    results = []
    with pytest.raises(FileError, match="five: is bad"):
        results.extend(map_in_order(function, items, workers))
    assert results == [0, 1, 2, 3, 4]


def test_dead_worker_raises_an_error():
    with pytest.raises(FaintspotError, match="worker process died"):
        list(map_in_order(os._exit, [1, 1], workers=2))
