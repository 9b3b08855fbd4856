"""Singular value shrinkers that keep the singular vectors of an earlier iteration."""

from typing import Any

import numpy as np

from faintspot.methods.classical.shared.shrinkage import (
    Array,
    ShrinkageRule,
    SingularValueShrinker,
)
from faintspot.methods.classical.shared.solver import compute_norm

_MAX_RELATIVE_DRIFT = 0.8
"""Of the drift's Frobenius norm to that of an orthogonal matrix times the threshold."""
_MIN_RELATIVE_GAP = 0.01
_EPSILON = 1e-9


class PerturbationShrinker(SingularValueShrinker):
    """For a real matrix of high rank, and a rule that removes about `threshold` from each value.

    While the matrix is close to the last one that was decomposed, its Gram matrix is nearly
    diagonal in that basis. The first-order (Daleckii-Krein) expansion then replaces an SVD.
    """

    def __init__(self, threshold: float) -> None:
        super().__init__()
        self._threshold = threshold
        self._reference: Array | None = None
        self._basis: Array = np.zeros(0)

    def __call__(self, matrix: Array, rule: ShrinkageRule) -> Array:
        if matrix.shape[0] > matrix.shape[1]:
            return self(matrix.T, rule).T
        max_drift = _MAX_RELATIVE_DRIFT * self._threshold * len(matrix) ** 0.5
        if self._reference is not None and compute_norm(matrix - self._reference) < max_drift:
            rotated = self._basis.T @ matrix
            removed = self._expand(rotated @ rotated.T, rule) @ rotated
            return np.asarray(matrix - self._basis @ removed)
        shrunk = super().__call__(matrix, rule)
        # At a low rank, subspace iteration is faster still.
        is_complete = self._rows is None and len(self._basis) == len(matrix)
        self._reference = matrix if is_complete else None
        return shrunk

    def _compute_gains(self, wide: Array, rule: ShrinkageRule) -> tuple[Array, Array]:
        vectors, gains = super()._compute_gains(wide, rule)
        self._basis = vectors.astype(np.float32)
        return vectors, gains

    def _expand(self, gram: Array, rule: ShrinkageRule) -> Array:
        """Return the removed fraction as a matrix function of `gram`, to first order."""
        squares = gram.diagonal()
        values = np.sqrt(squares) + np.float32(_EPSILON)
        fractions = np.minimum(self._threshold / values, 1)
        gaps = squares[:, None] - squares
        # The expansion does not hold for two values that are closer than their coupling.
        damping = np.maximum(np.abs(gram), np.outer(_MIN_RELATIVE_GAP * values, values))
        result = (fractions[:, None] - fractions) * (gaps / damping) * (gram / damping)
        result /= 1 + np.square(gaps / damping)
        np.fill_diagonal(result, _get_removed_fractions(squares, rule))
        return np.asarray(result)


def _get_removed_fractions(squares: Array, rule: ShrinkageRule) -> Array:
    values = np.sqrt(squares.clip(_EPSILON))
    return np.asarray(1 - rule(values) / values, np.float32)


class LazySubspaceShrinker(SingularValueShrinker):
    """For a solver whose low-rank part hardly rotates, so that few calls update the subspace."""

    def __init__(self, update_calls: tuple[int, ...]) -> None:
        super().__init__(single_precision=True)
        self._update_calls, self._call_count = update_calls, 0
        self._vectors: Any = None

    def _update_subspace(self, wide: Array, rule: ShrinkageRule) -> tuple[Array, Array] | None:
        self._call_count += 1
        if self._vectors is None or self._call_count in self._update_calls:
            return super()._update_subspace(wide, rule)
        projected = self._vectors.T @ wide
        vectors, gains = self._compute_gains(projected, rule)
        if self.rank == len(projected):
            return None  # The rank may exceed the size of the subspace.
        self._rows, kept = projected, vectors[:, : self.rank]
        return (self._vectors @ kept * gains.astype(np.float32)) @ kept.T, projected

    def _store_factors(self, vectors: Array, gains: Array, rows: Array) -> tuple[Array, Array]:
        self._vectors = np.ascontiguousarray(vectors[:, : self.rank + 2])
        return super()._store_factors(vectors, gains, rows)
