"""Running on the workers of a Dask scheduler. The client opens no listening socket."""

import logging
import pickle
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any

from faintspot.core.errors import FaintspotError, UsageError
from faintspot.core.version import __version__

_MAX_PENDING_ITEMS = 1024
"""The limit on items that are running, or finished and waiting for earlier ones."""
_CONNECT_TIMEOUT_SECONDS = 10
type _WorkFunction = Callable[[Any], Iterable[Any]]


def run_on_cluster(function: _WorkFunction, items: Iterable[Any], address: str) -> Iterator[Any]:
    """Yield everything that `function` yields for each item, in order.

    The scheduler gives a lost worker's items to another, and each is collected once.
    """
    with _connect_client(address) as client:
        # As a task's result the function is sent once, and is recomputed if its worker dies.
        function_future = client.submit(pickle.loads, pickle.dumps(function), pure=False)
        # Items are pickled, so that Dask cannot interpret a tuple as a task.
        submit = partial(client.submit, _collect_results, __version__, function_future, pure=False)
        submitted = (submit(pickle.dumps(item)) for item in items)
        pending = deque(islice(submitted, _MAX_PENDING_ITEMS))
        while pending:
            # One round trip fetches all that are ready.
            ready = [pending.popleft()]
            while pending and pending[0].status == "finished" == ready[0].status:
                ready.append(pending.popleft())
            for results in client.gather(ready, direct=False):
                yield from results
            pending.extend(islice(submitted, len(ready)))


def count_cluster_threads(address: str) -> int:
    """Return the threads of the scheduler's workers, or a large number if none has joined yet."""
    with _connect_client(address) as client:
        if not (thread_count := sum(client.nthreads().values())):
            logging.getLogger("faintspot").warning("waiting for a worker to join %s", address)
    return thread_count or _MAX_PENDING_ITEMS


def _collect_results(version: str, function: _WorkFunction, item: bytes) -> list[Any]:
    if version != __version__:
        raise FaintspotError(f"a worker has faintspot {__version__}, and this is {version}")
    return list(function(pickle.loads(item)))


@contextmanager
def _connect_client(address: str) -> Generator[Any]:
    try:
        from distributed import Client, KilledWorker
        from distributed.client import ClosedClientError
        from distributed.comm import CommClosedError, get_address_host_port
    except ImportError:
        raise UsageError("`scheduler` needs faintspot installed with its cluster extra") from None
    try:
        get_address_host_port(address)
    except ValueError:
        raise UsageError(f"`scheduler` must be tcp://HOST:PORT, got {address!r}") from None
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except OSError:
        raise FaintspotError(f"no Dask scheduler answers at {address}") from None
    # It logs a traceback for a lost scheduler, which is reported below in one line.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    with client:
        try:
            yield client
        except KilledWorker:
            raise FaintspotError("one input has killed several workers: see their logs") from None
        except CancelledError, ClosedClientError, CommClosedError:
            raise FaintspotError(f"lost the Dask scheduler at {address}") from None
