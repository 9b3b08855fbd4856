"""What the training loop and the exporter need of a network."""

import copy
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional


class CropErrors(NamedTuple):
    """The network's error on each crop, from 0 to 1."""

    misses: Tensor
    """One minus the score of its worst target."""
    false_alarms: Tensor
    """Its highest score on background."""

    @classmethod
    def measure(cls, probability: Tensor, target: Tensor, background: Tensor) -> Self:
        """From maps of the scores, of the targets, and of the known background."""
        probability = probability.detach()
        best = functional.max_pool2d(probability * target, (1, 9), 1, (0, 4))
        best = functional.max_pool2d(best, (9, 1), 1, (4, 0))
        maps = (1 - best) * target, probability * background
        return cls(*(torch.amax(errors, (1, 2, 3)) for errors in maps))


class GraphSignature(NamedTuple):
    """The interface of one exported network."""

    dynamic_axes: dict[str, tuple[int, ...]]
    """For each input by name, in order, the axes whose length is free."""
    outputs: tuple[str, ...]


class Learner(nn.Module):
    """Networks with their loss. Each child module becomes the ONNX graph of its name."""

    signatures: dict[str, GraphSignature]
    teachers: tuple[Any, ...] = ()
    """Empty, or a frozen copy. The tuple keeps it from being a child, trained and exported."""

    def freeze_teacher(self) -> None:
        """From now on, distil the present outputs wherever the labels say nothing.

        Otherwise a few annotated targets, with no background, make the network fire everywhere.
        """
        self.teachers = (copy.deepcopy(self).requires_grad_(False),)

    @torch.no_grad()
    def interpolate_weights(self, other: Self, fraction: float) -> None:
        """Move the weights `fraction` of the way to those of `other`."""
        for weights, other_weights in zip(self.parameters(), other.parameters(), strict=True):
            weights.lerp_(other_weights.to(weights.device), fraction)

    def compute_loss(self, batch: Any) -> tuple[Tensor, CropErrors]:
        """Return the loss and errors, using only fixed shapes and no host synchronisation."""
        raise NotImplementedError

    def make_graph_inputs(self, inputs: Tensor) -> dict[str, tuple[Tensor, ...]]:
        """Return the arguments of each child, given a batch of one network input."""
        return dict.fromkeys(self.signatures, (inputs,))


def compute_distillation_loss(logits: Tensor, teacher_logits: Tensor, weight: Tensor) -> Tensor:
    """A weighted sum whose gradient is zero where the logits equal the teacher's."""
    expected = teacher_logits.float().sigmoid()
    return functional.binary_cross_entropy_with_logits(logits, expected, weight, reduction="sum")


def compute_soft_iou(probability: Tensor, target: Tensor, axes: tuple[int, ...]) -> Tensor:
    intersection = (probability * target).sum(axes)
    return (intersection + 0.5) / ((probability + target).sum(axes) - intersection + 0.5)
