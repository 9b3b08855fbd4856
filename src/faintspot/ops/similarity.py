"""Similarity transforms of the image plane, on points stored as complex numbers x + iy."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

type Points = NDArray[np.complex128]


class Similarity(NamedTuple):
    """The map from `point` to `scale * point + shift`. The default is the identity."""

    scale: complex = 1
    """Its modulus is the zoom factor, and its argument the roll in radians."""
    shift: complex = 0

    @classmethod
    def from_matrix(cls, matrix: NDArray[Any]) -> Self:
        return cls(complex(*matrix[:2, 0]), complex(*matrix[:2, 2]))

    def to_matrix(self) -> NDArray[np.float64]:
        """Return the equivalent 2 x 3 affine matrix."""
        a, b = self.scale.real, self.scale.imag
        return np.array([[a, -b, self.shift.real], [b, a, self.shift.imag]], float)

    def apply[T: (complex, Points)](self, points: T) -> T:
        return self.scale * points + self.shift

    def compose(self, first: Similarity) -> Similarity:
        """Return the transform that applies `first` and then this one."""
        return Similarity(self.scale * first.scale, self.apply(first.shift))

    def invert(self) -> Similarity:
        return Similarity(1 / self.scale, -self.shift / self.scale)


IDENTITY = Similarity()


def convert_to_xy(points: Points) -> NDArray[np.float64]:
    """Return one (x, y) row per point."""
    return np.ascontiguousarray(points, np.complex128).view(np.float64).reshape(-1, 2)
