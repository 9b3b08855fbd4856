"""The counts of each frame, for per-image tables and for resampling."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from itertools import accumulate, islice

import numpy as np
from numpy.typing import NDArray

from faintspot.metrics.counts import Counts

_IS_INTEGER = [member.type is int for member in fields(Counts)]
_ROW_LENGTH = 1 + len(_IS_INTEGER)


@dataclass
class FrameCounts:
    """A packed table. Iterating yields the sample's name, the frame's index and its `Counts`."""

    samples: list[tuple[str, int]] = field(default_factory=list)
    """The name and the frame count of each still or sequence."""
    _values: array[float] = field(default_factory=lambda: array("d"))

    def append(self, sample_name: str, frame_index: int, counts: Counts) -> None:
        is_same_sample = self.samples and self.samples[-1][0] == sample_name
        self.samples.append((sample_name, 1 + (self.samples.pop()[1] if is_same_sample else 0)))
        self._values.extend([frame_index, *vars(counts).values()])

    def add(self, other: FrameCounts) -> None:
        self.samples += other.samples
        self._values += other._values

    def __iter__(self) -> Iterator[tuple[str, int, Counts]]:
        values = iter(self._values)
        for name, frame_count in self.samples:
            for _ in range(frame_count):
                frame_index, *row = islice(values, _ROW_LENGTH)
                typed = (
                    int(v) if is_int else v for v, is_int in zip(row, _IS_INTEGER, strict=True)
                )
                yield name, int(frame_index), Counts(*typed)  # type: ignore[arg-type]

    def sum_by_sample(self) -> NDArray[np.float64]:
        """Return one row per sample, with the fields of `Counts` as columns."""
        starts = [0, *accumulate(frame_count for _, frame_count in self.samples)][:-1]
        table = np.array(self._values).reshape(-1, _ROW_LENGTH)[:, 1:]
        return np.add.reduceat(table, np.array(starts, np.intp))
