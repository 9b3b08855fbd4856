"""The most severe misses and false alarms, with crops for the report."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from heapq import nlargest
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from faintspot.core.detections import Detections
from faintspot.core.frame import Frame, Pixels
from faintspot.ops.windows import crop_square

MAX_EXAMPLES = 24
_CROP_SIZE = 48
_MAX_COUNTERPARTS = 8


@dataclass(frozen=True, eq=False)
class ErrorExample:
    """A missed target or a false alarm, with the camera's counts around it."""

    source: str
    frame: int
    x: float
    y: float
    area: int
    value: float
    """The severity: a missed target's contrast, or a false alarm's score."""
    crop: Pixels
    left: int
    top: int
    """With `left`, the position of the crop in the frame."""
    counterparts: tuple[tuple[float, float], ...] = ()
    """The (x, y) of the errors of the other type in the crop, nearest first.

    A detection that lies just beyond the hit distance is both a miss and a false alarm.
    """


def select_most_severe(examples: Iterable[ErrorExample]) -> tuple[ErrorExample, ...]:
    """Return the `MAX_EXAMPLES` of highest value, in descending order."""
    return tuple(nlargest(MAX_EXAMPLES, examples, key=attrgetter("value")))


def update_examples(
    examples: tuple[ErrorExample, ...],
    frame: Frame,
    table: Detections,
    severities: Mapping[int, float],
    other_errors: NDArray[np.float64],
) -> tuple[ErrorExample, ...]:
    """Return `examples` merged with the rows of `table` that have an entry in `severities`.

    `other_errors` holds the (x, y) of the frame's errors of the other type. An error that recurs
    at the same position in other frames is kept once, at its highest severity.
    """
    for row in nlargest(MAX_EXAMPLES, severities, key=severities.__getitem__):
        if len(examples) == MAX_EXAMPLES and severities[row] <= examples[-1].value:
            break
        new = _make_example(frame, table, row, severities[row], other_errors)
        recurrences = [old for old in examples if _is_recurrence(old, new)]
        if all(old.value < new.value for old in recurrences):
            others = [old for old in examples if old not in recurrences]
            examples = select_most_severe([*others, new])
    return examples


def _make_example(
    frame: Frame, table: Detections, row: int, value: float, other_errors: NDArray[np.float64]
) -> ErrorExample:
    x, y = float(table.x[row]), float(table.y[row])
    crop, left, top = crop_square(frame.pixels, x, y, _CROP_SIZE)
    offsets = other_errors - (left - 0.5, top - 0.5)
    in_crop = other_errors[((offsets >= 0) & (offsets < crop.shape[::-1])).all(axis=1)]
    nearest = in_crop[np.hypot(*(in_crop - (x, y)).T).argsort()[:_MAX_COUNTERPARTS]]
    area, counterparts = int(table.masks[row].sum()), tuple(map(tuple, nearest.tolist()))
    return ErrorExample(
        frame.source, frame.index, x, y, area, value, crop.copy(), left, top, counterparts
    )


def _is_recurrence(first: ErrorExample, second: ErrorExample) -> bool:
    distance = abs(first.x - second.x) + abs(first.y - second.y)
    return first.frame != second.frame and distance < _CROP_SIZE / 2
