"""Muon (Jordan et al., 2024): momentum whose update is made orthogonal, for the convolutions."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


class Muon(torch.optim.Optimizer):
    """Its update has the size of AdamW's, so the two share a learning rate.

    torch's own Muon takes only matrices, one at a time. This one batches the filters that have
    the same number of outputs, which saves most of a GPU step's kernel launches.
    """

    def __init__(
        self,
        filters: Iterable[Tensor],
        learning_rate: Tensor,
        weight_decay: float,
        dtype: torch.dtype,
    ):
        groups = defaultdict(list)
        for weights in filters:
            groups[len(weights)].append(weights)
        super().__init__([{"params": group} for group in groups.values()], {})
        self.learning_rate, self.weight_decay, self.dtype = learning_rate, weight_decay, dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            filters = group["params"]
            # Zeros that pad a matrix stay zeros, and change nothing else.
            gradient = pad_sequence(
                [_view_as_matrix(w.grad).T for w in filters], batch_first=True
            ).mT
            state = self.state[filters[0]]
            if not state:
                state["momentum"] = torch.zeros_like(gradient)
            momentum = state["momentum"].lerp_(gradient, 1 - _MOMENTUM)
            update = _orthogonalize(gradient.lerp(momentum, _MOMENTUM).to(self.dtype))
            update = update.float() * self.learning_rate
            torch._foreach_mul_(filters, 1 - self.learning_rate * self.weight_decay)
            for weights, change in zip(filters, update, strict=True):
                matrix = _view_as_matrix(weights)
                matrix.sub_(change[:, : matrix.shape[1]], alpha=0.2 * max(matrix.shape) ** 0.5)


def _view_as_matrix(filters: Tensor) -> Tensor:
    """A view of channels-last filters with one row for each output."""
    return filters.permute(0, 2, 3, 1).view(len(filters), -1)


def _orthogonalize(matrices: Tensor) -> Tensor:
    a, b, c = _NEWTON_SCHULZ
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(5):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=b, alpha=c), matrices, beta=a)
    return matrices
