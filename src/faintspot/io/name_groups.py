"""Partitioning a directory's file names into numbered series."""

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from itertools import pairwise

from faintspot.io.directories import get_suffix, normalize_name

# A date, a time of day, a decimal time or an integer.
_NUMBER = re.compile(
    r"(\d{4}[-_.]\d\d[-_.]\d\d(?!\d)|\d\d[-_.:h]\d\d[-_.:m]\d\d(?:[._-]\d+)?(?!\d)"
    r"|(?<![^\W\d_])\d+[.,]\d+|\d{6,}(?:[.,]\d+)?|(?<=t)\d+[.,]\d+|\d+)"
)
_CAMERA = re.compile(
    r"(?<![a-z])(?:left|right|front|rear|north|south|east|west|thermal|visible|rgb|ir"
    r"|(?:cam|camera|ch|channel)[ _-]?\d{1,2}(?=\D+[\d*]|$))(?![a-z])"
)
_MAX_IDENTIFIER_DIGITS = 4
_MIN_CLOCK_DIGITS = 6


def group_by[Key: Hashable](names: Iterable[str], get_key: Callable[[str], Key]) -> list[list[str]]:
    """Return `names` in groups of equal keys, keeping their order."""
    groups: dict[Key, list[str]] = defaultdict(list)
    for name in names:
        groups[get_key(name)].append(name)
    return list(groups.values())


def get_stem(name: str) -> str:
    return normalize_name(name.rpartition(".")[0])


def get_template(name: str) -> str:
    """Return the stem with * in place of each number."""
    return _NUMBER.sub("*", get_stem(name))


def split_series(names: list[str]) -> list[list[str]]:
    """Partition `names` by their text, such as left and right, and by clip or camera numbers."""
    groups = group_by(names, get_template)
    if len(groups) > 1 and _has_shared_counter(names):
        return [names]
    return [series for group in groups for series in _split_by_identifier(group)]


def split_cameras(names: list[str]) -> list[list[str]]:
    """Partition the names of recordings into those of each camera.

    Cameras differ by a word such as left or cam2, or by other text around the same numbers.
    """
    cameras = []
    for group in group_by(names, _find_camera_words):
        series = group_by(group, lambda name: get_template(name) or get_template(f"{name}."))
        ranges = sorted(filter(None, map(_get_number_range, series)))
        is_parallel = any(later[0] <= earlier[1] for earlier, later in pairwise(ranges))
        cameras += series if is_parallel else [group]
    return cameras


def _find_camera_words(name: str) -> tuple[str, ...]:
    """A file's only number counts its parts, as in cam_1.mp4. A directory's names a camera."""
    return tuple(_CAMERA.findall(f"{stem}." if (stem := get_stem(name)) else name.lower()))


def _get_number_range(names: list[str]) -> tuple[list[int], list[int]] | None:
    """Return the lowest and highest numbers in `names`. A pattern's * stands for every number."""
    numbers = [list(map(int, re.findall(r"\d+", get_stem(name) or name))) for name in names]
    if any("*" in name for name in names):
        return [], [sys.maxsize]
    return (min(numbers), max(numbers)) if all(numbers) else None


def build_pattern(names: list[str]) -> str:
    """Return the first of `names` with * in place of the numbers that differ between them."""
    splits = [_NUMBER.split(name.rpartition(".")[0]) for name in names]
    columns = zip(*splits, strict=False)
    parts = (c[0] if len(set(map(normalize_name, c))) == 1 else "*" for c in columns)
    suffixes = set(map(get_suffix, names))
    return "".join(parts) + (names[0][names[0].rfind(".") :] if len(suffixes) == 1 else ".*")


def _has_shared_counter(names: list[str]) -> bool:
    """Return whether the names begin alike, with a number that identifies each."""
    splits = [_NUMBER.split(get_stem(name), 1) for name in names]
    numbers = {split[1] for split in splits if len(split) > 1}
    return len(numbers) == len(names) and len({split[0] for split in splits}) == 1


def _split_by_identifier(names: list[str]) -> list[list[str]]:
    """Split names of one template, such as clip1_001 and clip2_001, or 001_cam0 and 001_cam1."""
    texts = _NUMBER.split(get_stem(names[0]))[::2]
    if len(texts) < 3:
        return [names]
    numbers = {name: _NUMBER.findall(get_stem(name)) for name in names}
    columns = [set(column) for column in zip(*numbers.values(), strict=True)]
    varying = [index for index, column in enumerate(columns) if len(column) > 1]
    if len(varying) < 2:
        return [names]
    previous, last = varying[-2:]
    by_last = group_by(names, lambda name: numbers[name][last])
    by_others = group_by(names, lambda name: tuple(numbers[name][:last]))
    if max(len(by_last), len(by_others)) == len(set(map(get_stem, names))):
        return [names]

    def is_identifier(index: int) -> bool:
        is_short = max(map(len, columns[index])) <= _MAX_IDENTIFIER_DIGITS
        return is_short and texts[index][-1:].isalpha()

    if len(by_last) < len(by_others) and is_identifier(last):
        return by_last
    restarts = all(_is_counter([numbers[name][last] for name in group], 1) for group in by_others)
    values = sorted(columns[previous])
    is_clock = len(values[0]) >= _MIN_CLOCK_DIGITS and _is_counter(values[:2], None)
    return by_others if is_identifier(previous) or (restarts and not is_clock) else [names]


def _is_counter(values: list[str], max_start: int | None) -> bool:
    """Return whether `values` mostly increase by 1, from at most `max_start`."""
    if not all(value.isdecimal() for value in values):
        return False
    integers = sorted(set(map(int, values)))
    step_count = sum(later - earlier == 1 for earlier, later in pairwise(integers))
    return 2 * step_count >= len(integers) - 1 and (max_start is None or integers[0] <= max_start)
