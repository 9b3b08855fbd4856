"""The loss of the multi-frame network."""

import torch
from torch import Tensor
from torch.nn import functional

from faintspot.train.motion_network.batches import StackBatch
from faintspot.train.motion_network.export import INPUT_NAME
from faintspot.train.motion_network.network import MotionNetwork
from faintspot.train.motion_network.recipe import MotionArchitecture
from faintspot.train.neural.learner import CropErrors, GraphSignature, Learner

_BACKGROUND_WEIGHT = 2


class MotionLearner(Learner):
    def __init__(self, architecture: MotionArchitecture) -> None:
        super().__init__()
        self.network = MotionNetwork(
            architecture.stem_width, architecture.widths, architecture.head_width
        )
        self.signatures = {"network": GraphSignature({INPUT_NAME: (2, 3)}, ("logits",))}

    def compute_loss(self, batch: StackBatch) -> tuple[Tensor, CropErrors]:
        """Quality focal loss (Li et al., 2020), in which each target counts about once."""
        inputs, heatmap, known = batch
        logits = self.network(inputs.contiguous(memory_format=torch.channels_last))[0].float()
        probability = logits.sigmoid()
        mass = functional.avg_pool2d(heatmap, 9, 1, 4, divisor_override=1)
        is_background = mass < 0.1
        crowding = (heatmap.sum((1, 2, 3), keepdim=True) / 40).clamp(min=1).sqrt()
        target_weight = 1 / ((mass / 6).clamp(min=1) * crowding)
        weight = known * torch.where(is_background, _BACKGROUND_WEIGHT, target_weight)
        entropy = functional.binary_cross_entropy_with_logits(logits, heatmap, reduction="none")
        loss = (entropy * (probability - heatmap).square() * weight).sum() / len(logits)
        probability = probability.detach()
        false_alarms = (probability * is_background * known).amax((1, 2, 3)).square()
        misses = ((heatmap - probability) * known).amax((1, 2, 3)).clamp(min=0)
        return loss, CropErrors(misses, false_alarms)
