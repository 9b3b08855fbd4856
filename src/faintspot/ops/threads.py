"""Limiting the thread pools of OpenCV and BLAS."""

from collections.abc import Generator
from contextlib import contextmanager

import cv2
from threadpoolctl import threadpool_limits


@contextmanager
def limit_threads(threads: int) -> Generator[None]:
    """Within the block, OpenCV and BLAS use at most `threads` threads, in the whole process."""
    previous_count = cv2.getNumThreads()
    cv2.setNumThreads(threads)
    try:
        with threadpool_limits(threads):
            yield
    finally:
        cv2.setNumThreads(previous_count)
