"""Compilation of numba functions. Importing this module imports numba, which is slow."""

from collections.abc import Callable
from typing import Any

import numba


def compile_cached(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a `numba.njit(**options)` decorator that releases the GIL and caches on disk.

    Where no cache directory is writable (`NUMBA_CACHE_DIR`, the package's `__pycache__`, or the
    user's cache directory), each process compiles the function again.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(function, cache=True, nogil=True, **options)
        except RuntimeError:  # "cannot cache function: no locator available"
            return numba.njit(function, nogil=True, **options)

    return decorate
