"""The callback through which long computations report their progress."""

from collections.abc import Callable

Progress = Callable[[str, float, float | None], None]
"""Called with the stage's name, the completed count, and the total where it is known."""


def no_progress(stage: str, done: float, total: float | None) -> None:
    """The default for library calls, which report nothing."""
