"""Deciding which results of an earlier run still hold for the inputs as they are now."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from faintspot.batch.checksum import get_file_count, take_snapshot
from faintspot.batch.planning import InputGroup
from faintspot.batch.pool import map_in_order
from faintspot.batch.settings import RunSettings
from faintspot.core.errors import UsageError
from faintspot.core.progress import Progress
from faintspot.io.csv_text import format_source_path
from faintspot.io.inputs import Input
from faintspot.io.raw import RawLayout
from faintspot.io.run_schema import InputRow


class ResumePlan(NamedTuple):
    kept_indices: list[int]
    """The rows of inputs.csv whose results hold, in ascending order."""
    pending_groups: list[InputGroup]


def make_resume_error(directory: Path | None, cause: str) -> UsageError:
    return UsageError(
        f"{directory} cannot be resumed: {cause}; set `overwrite`, or another `output_directory`"
    )


def get_input_key(item: Input) -> tuple[str, str]:
    """Return the `source` and `name` of the input's row."""
    return format_source_path(item.path), item.name


def plan_resume(
    settings: RunSettings,
    groups: Iterable[InputGroup],
    rows: Sequence[InputRow],
    same_directory: bool,
    progress: Progress,
) -> ResumePlan:
    """Compare the inputs `groups` with the completed inputs `rows`.

    A group is processed again if it has a new input, an input that failed, or a directory that
    gained frames. Any other difference raises `UsageError`, because it would discard the results
    of other footage. `same_directory` says whether relative paths start where they did before.
    """
    groups = list(groups)
    paths = {get_input_key(item): item.path for group in groups for item in group}
    # An input that gave no frame has no results to lose.
    indices = [index for index, row in enumerate(rows) if row.frames or not row.error]
    for row in (rows[index] for index in indices if rows[index][:2] not in paths):
        cause = f"its inputs changed: {row.source} is missing, or has another output name"
        raise make_resume_error(settings.output_directory, cause)
    checks = ((settings.base_directory / paths[rows[i][:2]], rows[i].checksum) for i in indices)
    outcomes = map_in_order(partial(_compare_content, settings.raw), checks, settings.core_count)
    valid: dict[tuple[str, str], int] = {}
    for count, (index, outcome) in enumerate(zip(indices, outcomes, strict=True), 1):
        row = rows[index]
        is_repaired = outcome == "changed" and row.error and same_directory
        if outcome in ("changed", "unreadable") and not is_repaired:
            detail = "has other content" if outcome == "changed" else "cannot be read"
            cause = f"its inputs changed: {row.source} {detail}"
            raise make_resume_error(settings.output_directory, cause)
        if outcome == "same" and not row.error:
            valid[row.source, row.name] = index
        progress("checksums", count, len(indices))
    plan = ResumePlan([], [])
    for group in groups:
        if all(get_input_key(item) in valid for item in group):
            plan.kept_indices.extend(valid[get_input_key(item)] for item in group)
        else:
            plan.pending_groups.append(group)
    plan.kept_indices.sort()
    return plan


def _compare_content(raw: RawLayout | None, check: tuple[Path, str]) -> str:
    """Return "same", "extended", "changed" or "unreadable"."""
    path, expected = check
    if not expected:  # It was read from a pipe, or was partly unreadable.
        return "changed"
    snapshot, file_count = take_snapshot(path, raw), get_file_count(expected)
    checksum = snapshot.compute_checksum(file_count)
    if checksum != expected:
        return "changed" if checksum else "unreadable"
    return "same" if len(snapshot.files) == file_count else "extended"
