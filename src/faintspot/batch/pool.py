"""An ordered parallel map over processes or Dask workers."""

from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from itertools import chain, islice


def map_in_order[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    workers: int = 1,
    scheduler: str | None = None,
    ahead: int = 16,
) -> Generator[Result]:
    """Apply `function` to `items` on `workers` processes or on a Dask cluster, in order.

    `function`, the items and the results must pickle. At most `ahead` items per process are
    consumed in advance. An exception from `function` or `items` follows the results before it.
    """
    return chain_in_order(partial(_yield_result, function), items, workers, scheduler, ahead)


def chain_in_order[Item, Result](
    function: Callable[[Item], Iterable[Result]],
    items: Iterable[Item],
    workers: int = 1,
    scheduler: str | None = None,
    ahead: int = 16,
) -> Generator[Result]:
    """Like `map_in_order`, for a function that yields many results for each item."""
    errors: list[Exception] = []

    def read_until_error() -> Iterator[Item]:
        try:
            yield from items
        except Exception as error:
            errors.append(error)

    remaining_items = read_until_error()
    first_items = list(islice(remaining_items, workers))
    all_items = chain(first_items, remaining_items)
    if scheduler is not None:
        from faintspot.batch.cluster import run_on_cluster

        yield from run_on_cluster(function, all_items, scheduler)
    elif len(first_items) > 1:
        from faintspot.batch.processes import run_on_processes

        yield from run_on_processes(function, all_items, len(first_items), ahead)
    else:
        for item in all_items:
            yield from function(item)
    if errors:
        raise errors[0]


def _yield_result[Item, Result](function: Callable[[Item], Result], item: Item) -> Iterator[Result]:
    yield function(item)
