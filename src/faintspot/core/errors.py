"""The errors that a user can correct. The command line prints each as one line."""

from os import PathLike


class FaintspotError(Exception):
    """The user's input is invalid. Exit status 1."""


class UsageError(FaintspotError, ValueError):
    """An option or argument is invalid. Exit status 2."""


class NoDataError(FaintspotError):
    """A frame has no finite pixel, so it is not known to be free of targets."""


class FileError(FaintspotError):
    """One file cannot be read or written."""

    def __init__(self, path: str | PathLike[str], cause: str) -> None:
        # Both go to the base class so that the error can be pickled by a worker process.
        super().__init__(str(path), cause)
        self.path = str(path)
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"
