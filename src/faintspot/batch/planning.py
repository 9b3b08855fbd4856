"""Grouping the inputs of a run into the units that are read as one sequence."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import groupby, islice
from pathlib import Path

from faintspot.batch.settings import RunSettings
from faintspot.core.errors import FileError, UsageError
from faintspot.io.clocks import read_start_clock
from faintspot.io.directories import get_natural_sort_key
from faintspot.io.frames import get_frame_count, is_sequence, read_frames
from faintspot.io.inputs import Input, find_inputs, find_sequences
from faintspot.io.name_groups import split_cameras
from faintspot.io.warnings import warn_once

type InputGroup = tuple[Input, ...]


def list_groups(
    settings: RunSettings, paths: Sequence[Path], exclude: Sequence[Path]
) -> Iterator[InputGroup]:
    """Yield the inputs in and below `paths`: singly, or with `settings.join` by recording."""
    reads_directories = settings.stage.tracked or settings.fps is not None
    find = find_sequences if reads_directories else find_inputs
    inputs = find(paths, exclude=exclude, raw=settings.raw)
    if not settings.join:
        return ((item,) for item in inputs)
    return _join_inputs(inputs, set(paths), settings)


def _join_inputs(
    inputs: Iterable[Input], named: set[Path], settings: RunSettings
) -> Iterator[InputGroup]:
    """Join the inputs that were named one after another, and those of one camera in a directory."""
    inputs, base = list(inputs), settings.base_directory
    files = {item.path for item in inputs if (base / item.path).is_file()}
    recordings = {path for path in files if is_sequence(base / path, settings.raw)}
    directories = {path.parent for path in recordings - named}

    def is_snapshot(path: Path) -> bool:
        directory = path if (base / path).is_dir() else path.parent
        if path in recordings or directory not in directories:
            return False
        if path in files and get_frame_count(base / path, settings.raw) != 1:
            return False  # It is damaged, and is reported when it is read.
        warn_once(f"{directory}: `join` reads its recordings, and skips the stills beside them")
        return True

    def get_group_key(item: Input) -> object:
        return item.path in named or (item.path.parent, item.path in files)

    for key, members in groupby((i for i in inputs if not is_snapshot(i.path)), get_group_key):
        if key is True:
            yield _sort_recording(list(members), settings)
            continue
        by_name = {item.path.name: item for item in members}
        for names in split_cameras(list(by_name)):
            yield _sort_recording([by_name[name] for name in names], settings)


def _sort_recording(inputs: list[Input], settings: RunSettings) -> InputGroup:
    """Order by the files' clocks where all have one, and otherwise as given."""
    names = [os.fspath(item.path) for item in inputs]
    # A shell expands part* to part1, part10, part2, or in some locales to part10, part1, part2.
    if names in (sorted(names), sorted(names, key=lambda name: name.replace(".", "~"))):
        inputs.sort(key=lambda item: get_natural_sort_key(os.fspath(item.path)))
    clocks = {}
    for item in inputs:
        if (clock := read_start_clock(settings.base_directory / item.path, settings.raw)) is None:
            return tuple(inputs)
        clocks[item] = clock.value
    if len({clock.tzinfo is None for clock in clocks.values()}) == 1:
        inputs.sort(key=clocks.__getitem__)
    return tuple(inputs)


def check_start_applies(settings: RunSettings, groups: Iterable[InputGroup]) -> None:
    """Raise `UsageError` unless `settings.start` gives every frame one right clock."""
    first, *others = islice(groups, 2)
    if others:
        raise UsageError(
            f"`start` is the clock of one recording, but {first[0].path} and {others[0][0].path} "
            "are separate: set `join` for consecutive files or `fps` for a directory of frames, "
            "or run each alone"
        )
    path = settings.base_directory / first[0].path
    with suppress(FileError), closing(read_frames(path, settings.raw, fps=settings.fps)) as frames:
        if next(frames).time is not None or not is_sequence(path, settings.raw):
            return
        raise make_untimed_start_error(first[0].path)


def make_untimed_start_error(source: Path | str) -> UsageError:
    return UsageError(f"`start` needs `fps`, because {source} has no timestamps")
