"""The bounded queue between a stream's decoding thread and its consumer."""

import math
import time
from collections import deque
from threading import Condition

from faintspot.core.frame import Frame

MAX_DELAY = 1.0
"""Seconds for which a live frame can wait before a newer one replaces it."""
_MAX_BYTES = 2**27
_MAX_LIVE_LENGTH = 512
_MAX_LOSSLESS_LENGTH = 4


class FrameQueue:
    """Drops the oldest frames of a live source, and blocks the producer of a lossless one."""

    def __init__(self) -> None:
        self._items: deque[tuple[Frame, float | None]] = deque()
        self._condition = Condition()
        self._byte_count = 0
        self._is_closed = False
        self._extra_delay = 0.0
        self.dropped_count = 0

    def allow_backlog(self) -> None:
        """Keep late frames until the first `get`, and then while the consumer is catching up."""
        self._extra_delay = math.inf

    def put(self, frame: Frame, due_time: float | None) -> None:
        """Add `frame`, which is due at a `time.monotonic()` value, or None if it must be kept."""
        with self._condition:
            if due_time is None:
                self._condition.wait_for(
                    lambda: self._is_closed or len(self._items) < _MAX_LOSSLESS_LENGTH
                )
            self._items.append((frame, due_time))
            self._byte_count += frame.pixels.nbytes
            self._drop_late_frames()
            self._condition.notify_all()

    def get(self, timeout: float) -> Frame | None:
        """Return the next frame, or None after `timeout` seconds or once closed and empty."""
        with self._condition:
            self._condition.wait_for(lambda: self._items or self._is_closed, timeout)
            self._drop_late_frames()
            due_time = self._items[0][1] if self._items else None
            delay = 0 if due_time is None else max(time.monotonic() - due_time, 0)
            self._extra_delay = min(self._extra_delay, delay)
            self._condition.notify_all()
            return self._pop_frame() if self._items else None

    def close(self) -> None:
        """Wake both threads. Queued frames can still be taken."""
        with self._condition:
            self._is_closed = True
            self._condition.notify_all()

    @property
    def is_exhausted(self) -> bool:
        return self._is_closed and not self._items

    def _drop_late_frames(self) -> None:
        deadline = time.monotonic() - MAX_DELAY - self._extra_delay
        while len(self._items) > 1 and (due_time := self._items[0][1]) is not None:
            is_full = self._byte_count > _MAX_BYTES or len(self._items) > _MAX_LIVE_LENGTH
            if due_time >= deadline and not is_full:
                break
            self._pop_frame()
            self.dropped_count += 1
            self._extra_delay = 0

    def _pop_frame(self) -> Frame:
        frame, _ = self._items.popleft()
        self._byte_count -= frame.pixels.nbytes
        return frame
