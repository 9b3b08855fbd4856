"""Decoding on a background thread, a few frames ahead of the consumer."""

from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

_END: Any = object()


def prefetch_items[Item](items: Iterable[Item], max_pending: int = 4) -> Generator[Item]:
    """Yield `items` in order and raise their error, with at most `max_pending` read in advance.

    Each item must own its memory: a source that reuses one buffer would overwrite pending items.
    """
    source = iter(items)
    executor = ThreadPoolExecutor(1, "faintspot-decode")
    try:
        futures = deque(executor.submit(next, source, _END) for _ in range(max_pending))
        while (item := futures.popleft().result()) is not _END:
            futures.append(executor.submit(next, source, _END))
            yield item
    finally:
        executor.shutdown(cancel_futures=True)
