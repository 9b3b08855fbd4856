"""Shrinkage operators: of entries for sparsity, and of singular values for low rank."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
ShrinkageRule = Callable[[Array], Array]
"""A function from singular values, descending along the last axis, to their shrunk values."""

_OVERSAMPLING = 6
_EPSILON = 1e-30


def soft_threshold(values: Array, shrinkage_threshold: Any) -> Array:
    """Move each value towards zero by `shrinkage_threshold`, stopping at zero."""
    return values - np.clip(values, -shrinkage_threshold, shrinkage_threshold)


def soft_threshold_positive(values: Array, shrinkage_threshold: Any) -> Array:
    """Apply `soft_threshold`, and set negative values to zero."""
    return np.maximum(values - shrinkage_threshold, 0)


def make_nuclear_rule(shrinkage_threshold: float, unpenalized_count: int = 0) -> ShrinkageRule:
    """Return the rule that soft-thresholds all but the `unpenalized_count` largest values."""

    def rule(values: Array) -> Array:
        shrunk = soft_threshold_positive(values, shrinkage_threshold)
        shrunk[..., :unpenalized_count] = values[..., :unpenalized_count]
        return shrunk

    return rule


def compute_singular_values(matrix: Array) -> Array:
    """Return the singular values in descending order, from the smaller Gram matrix."""
    wide = matrix if matrix.shape[-2] <= matrix.shape[-1] else matrix.mT
    return np.sqrt(np.linalg.eigvalsh(_compute_gram(_to_double(wide)))[..., ::-1].clip(0))


def count_leading_values(values: Array, ratio: float) -> int:
    """Count the singular values that reach `ratio` of the largest."""
    return int(np.count_nonzero(values >= ratio * values[0]))


class SingularValueShrinker:
    """Shrinks the singular values of a matrix, or of a stack of them, once in each iteration.

    The matrix changes little between iterations. So while the rank is low, one step of subspace
    iteration from the last call's singular vectors replaces a full SVD.
    """

    def __init__(self, single_precision: bool = False) -> None:
        self._single_precision = single_precision
        """Whether singular values below a thousandth of the largest may be inexact."""
        self.rank = 0
        """The number of nonzero singular values after the last call."""
        self._rows: Array | None = None
        self._rng = np.random.default_rng(0)

    def __call__(self, matrix: Array, rule: ShrinkageRule) -> Array:
        is_tall = matrix.shape[-2] > matrix.shape[-1]
        wide = matrix.mT if is_tall else matrix
        left, right = self._update_subspace(wide, rule) or self._decompose_fully(wide, rule)
        return right.mT @ left.mT if is_tall else left @ right

    def shrink_unfolding(self, axis: int, tensor: Array, rule: ShrinkageRule) -> Array:
        """Shrink the unfolding of `tensor` that has one row for each index along `axis`."""
        transposed = np.moveaxis(tensor, axis, 0)
        shrunk = self(transposed.reshape(len(transposed), -1), rule)
        return np.moveaxis(shrunk.reshape(transposed.shape), 0, axis)

    def _update_subspace(self, wide: Array, rule: ShrinkageRule) -> tuple[Array, Array] | None:
        if self._rows is None:
            return None
        span = (self._rows.conj() @ wide.mT).mT
        missing_count = self._get_subspace_size() - span.shape[-1]
        if missing_count > 0:
            random_vectors = self._rng.standard_normal(
                (*span.shape[:-1], missing_count), np.float32
            )
            span = np.concatenate([span, random_vectors], axis=-1)
        basis = np.linalg.qr(span).Q
        projected = basis.conj().mT @ wide
        vectors, gains = self._compute_gains(projected, rule)
        if self.rank > basis.shape[-1] - _OVERSAMPLING // 2:
            return None  # The rank may exceed the size of the subspace.
        return self._store_factors(basis @ vectors, gains, vectors.conj().mT @ projected)

    def _decompose_fully(self, wide: Array, rule: ShrinkageRule) -> tuple[Array, Array]:
        # Squaring would put all but the largest singular values below single precision.
        vectors, gains = self._compute_gains(
            wide if self._single_precision else _to_double(wide), rule
        )
        vectors = vectors.astype(wide.dtype)
        if self._is_subspace_faster(wide.shape[-2]):
            vectors = vectors[..., : self._get_subspace_size()]
            return self._store_factors(vectors, gains, vectors.conj().mT @ wide)
        self._rows = None
        kept = vectors[..., : self.rank]
        return (kept * gains.astype(wide.real.dtype)[..., None, :]) @ kept.conj().mT, wide

    def _compute_gains(self, wide: Array, rule: ShrinkageRule) -> tuple[Array, Array]:
        """Return the left singular vectors, and each nonzero shrunk value over its original."""
        squares, vectors = np.linalg.eigh(_compute_gram(wide))
        values = np.sqrt(squares[..., ::-1].clip(_EPSILON), dtype=np.float64)
        gains = rule(values) / values
        self.rank = int(np.count_nonzero(gains, axis=-1).max())
        return np.ascontiguousarray(vectors[..., ::-1]), gains[..., : self.rank]

    def _store_factors(self, vectors: Array, gains: Array, rows: Array) -> tuple[Array, Array]:
        is_tracked = self._is_subspace_faster(vectors.shape[-2])
        self._rows = rows[..., : self._get_subspace_size(), :] if is_tracked else None
        gains = gains.astype(rows.real.dtype)[..., None, :]
        return vectors[..., : self.rank] * gains, rows[..., : self.rank, :]

    def _get_subspace_size(self) -> int:
        return self.rank + self.rank // 3 + _OVERSAMPLING

    def _is_subspace_faster(self, size: int) -> bool:
        return self._get_subspace_size() <= size // 2


class TubalShrinker(SingularValueShrinker):
    """Shrinks the slices of a tensor after a Fourier transform along axis 0."""

    def __call__(self, matrix: Array, rule: ShrinkageRule) -> Array:
        slices = super().__call__(np.fft.rfft(matrix, axis=0), rule)
        return np.fft.irfft(slices, len(matrix), axis=0)


def _compute_gram(wide: Array) -> Array:
    return wide @ wide.conj().mT


def _to_double(matrix: Array) -> Array:
    return matrix.astype(np.result_type(matrix, np.float64), copy=False)
