"""The solver loop of every decomposition, and the two-block ADMM that several of them use."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from faintspot.methods.classical.shared.shrinkage import Array

SolverIterator = Iterator[tuple[Array, bool]]
"""A solver: after each iteration, its estimate and whether it has converged."""
ProximalOperator = Callable[[Array, float], Array]
"""A proximal step, from an array and the current penalty."""

_MAX_PENALTY = 1e10


def run_solver(solver: SolverIterator, iterations: int) -> Array:
    """Return the first estimate that has converged, or else the last within `iterations`."""
    for estimate, converged in islice(solver, iterations):  # noqa: B007
        if converged:
            break
    return estimate


def iterate_penalties(penalty: float, growth: float) -> Iterator[tuple[float, float]]:
    """Yield the growing penalty of each iteration, and the factor that rescales multipliers."""
    while True:
        next_penalty = min(penalty * growth, _MAX_PENALTY)
        yield float(penalty), float(penalty / next_penalty)
        penalty = next_penalty


def iterate_admm(
    data: Array,
    first_operator: ProximalOperator,
    second_operator: ProximalOperator,
    penalty: float,
    growth: float,
    initial_multiplier_scale: float = 0,
) -> Iterator[tuple[Array, Array, float]]:
    """Split `data` in two by ADMM. Yield both parts and the relative residual.

    The scaled multiplier starts at `initial_multiplier_scale` times the data.
    """
    data_norm = compute_norm(data)
    multiplier, second_part = data * initial_multiplier_scale, np.zeros_like(data)
    for current_penalty, rescale in iterate_penalties(penalty, growth):
        shifted_data = data + multiplier
        first_part = first_operator(shifted_data - second_part, current_penalty)
        shifted_data -= first_part
        second_part = second_operator(shifted_data, current_penalty)
        shifted_data -= second_part
        yield first_part, second_part, compute_norm(shifted_data - multiplier) / data_norm
        multiplier = shifted_data * rescale


def compute_norm(array: Array) -> float:
    flat = array.ravel(order="K")
    return float(np.sqrt(flat @ flat))
