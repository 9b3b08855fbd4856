"""Overwriting a run: the new one is written beside it, and replaces it only if it succeeds."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from faintspot.batch.run_directory import RunDirectory, list_run_files
from faintspot.batch.settings import RunSettings
from faintspot.core.errors import FaintspotError, FileError
from faintspot.io.atomic import check_inputs_preserved, commit_files
from faintspot.io.directories import is_still_sequence
from faintspot.io.run_files import read_inputs
from faintspot.io.run_schema import RECORD, RUN_MANIFEST, InputRow

REPLACEMENT = "replacement.partial"
"""The subdirectory in which the new run is written."""


def check_replaceable(directory: Path, settings: RunSettings, paths: Sequence[Path]) -> None:
    """Raise before any work if one of `paths` is missing, or is a result of the earlier run."""
    earlier_files = (directory / name for name in list_run_files(directory))
    paths = [settings.base_directory / path for path in paths]
    inputs = [*paths, settings.ignore_file, settings.model_file]
    check_inputs_preserved(earlier_files, inputs, directory)
    for path in paths:
        if not (os.path.lexists(path) or is_still_sequence(path)):
            raise FileError(path, f"No such file or directory; the run in {directory} is kept")


def replace_run(earlier: RunDirectory, new: RunDirectory) -> None:
    """Replace the run `earlier` with the finished run `new`.

    An input that failed, and got further or was absent in the earlier run, raises `FaintspotError`
    and leaves the earlier run whole.
    """
    rows = list(read_inputs(new.path))
    if failure_count := _count_new_failures(rows, earlier.path):
        message = (
            f"{failure_count:,} of {len(rows):,} inputs failed, so the earlier run in "
            f"{earlier.path} is kept"
        )
        if any(row.frames for row in rows):
            raise FaintspotError(
                f"{message}; the new results are in {new.path}, and `resume` in place of "
                "`overwrite` tries those inputs again"
            )
        discard_replacement(new)
        raise FaintspotError(message)
    earlier.delete_temporary_files()
    earlier.delete_checkpoints()
    commit_files(new.path, earlier.path, list_run_files(earlier.path), RUN_MANIFEST, RECORD)
    earlier.compact_manifest()


def discard_replacement(new: RunDirectory) -> None:
    new.delete_run()
    with suppress(OSError):
        new.path.rmdir()


def _count_new_failures(rows: Iterable[InputRow], earlier_directory: Path) -> int:
    known: dict[str, int] = {}
    with suppress(FileError):
        known = {row.source: row.frames for row in read_inputs(earlier_directory) if row.error}
    failures = (row for row in rows if row.error)
    return sum(row.source not in known or row.frames < known[row.source] for row in failures)
