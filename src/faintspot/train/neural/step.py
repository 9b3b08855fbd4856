"""One optimiser step, which a GPU replays as a CUDA graph."""

from collections.abc import Callable
from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from faintspot.train.neural.learner import Learner
from faintspot.train.neural.muon import Muon
from faintspot.train.neural.sampling import CropOrigins, HardExampleSampler
from faintspot.train.recipe import Recipe

type BatchFactory = Callable[[], tuple[Any, CropOrigins]]

_STEPS_BEFORE_CAPTURE = 3
_MAX_GRADIENT_NORM = 5
_LOSS_SMOOTHING = 0.02


class NetworkRecipe(Recipe):
    """The optimisation settings that every network has."""

    steps: PositiveInt
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat


class Stepper:
    """Holds the optimisers, and trains on one batch at a time."""

    def __init__(
        self,
        learner: Learner,
        sampler: HardExampleSampler,
        make_batch: BatchFactory,
        recipe: NetworkRecipe,
    ) -> None:
        self.device = sampler.tiles.errors.device
        self.learner = learner.to(self.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        for teacher in learner.teachers:
            teacher.to(self.device, memory_format=torch.channels_last)
        self.sampler, self.make_batch, self.recipe = sampler, make_batch, recipe
        on_gpu = self.device.type == "cuda"
        # Without hardware support, bfloat16 is many times slower than float32.
        self.use_bfloat16 = on_gpu or torch.cpu._is_avx512_bf16_supported()
        self.learning_rate = torch.zeros((), device=self.device)
        self.mean_loss = torch.zeros((), device=self.device)
        filters = [weights for weights in learner.parameters() if _is_filter(weights)]
        others = [weights for weights in learner.parameters() if not _is_filter(weights)]
        dtype = torch.bfloat16 if self.use_bfloat16 else torch.float32
        self.optimisers = (
            Muon(filters, self.learning_rate, recipe.weight_decay, dtype),
            torch.optim.AdamW(
                others, self.learning_rate, (0.9, 0.99), 1e-8, 0, fused=True, capturable=on_gpu
            ),
        )
        self.graph: torch.cuda.CUDAGraph | None = None
        self.stream = torch.cuda.Stream() if on_gpu else None
        self.step_count = 0
        if self.stream:
            torch.cuda.synchronize()

    def run_step(self, rate_fraction: float) -> None:
        """Train on one batch at `rate_fraction` of the recipe's learning rate."""
        with torch.cuda.stream(self.stream):
            self.learning_rate.fill_(self.recipe.learning_rate * rate_fraction)
            if self.stream and self.step_count == _STEPS_BEFORE_CAPTURE:
                self.graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(self.graph, stream=self.stream):
                    self._optimise_batch()
            self.graph.replay() if self.graph else self._optimise_batch()
        self.step_count += 1

    def _optimise_batch(self) -> None:
        batch, origins = self.make_batch()
        self.learner.zero_grad()
        with torch.autocast(
            self.device.type, torch.bfloat16, self.use_bfloat16, cache_enabled=False
        ):
            loss, errors = self.learner.compute_loss(batch)
        self.sampler.update_errors(origins, *errors)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.learner.parameters(), _MAX_GRADIENT_NORM)
        for optimiser in self.optimisers:
            optimiser.step()
        self.mean_loss.lerp_(loss.detach(), max(_LOSS_SMOOTHING, float(self.step_count == 0)))

    def read_loss(self) -> float:
        """Wait for the device, and return the moving average of the loss."""
        with torch.cuda.stream(self.stream):
            return self.mean_loss.item()

    def get_checkpoint(self) -> dict[str, Any]:
        return {
            "weights": self.learner.state_dict(),
            "optimisers": [optimiser.state_dict() for optimiser in self.optimisers],
            "errors": [self.sampler.targets.errors, self.sampler.tiles.errors],
            "random": (torch.cuda if self.stream else torch).get_rng_state(),
        }

    def restore_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.learner.load_state_dict(checkpoint["weights"])
        self.sampler.targets.errors.copy_(checkpoint["errors"][0])
        self.sampler.tiles.errors.copy_(checkpoint["errors"][1])
        for optimiser, saved in zip(self.optimisers, checkpoint["optimisers"], strict=True):
            optimiser.load_state_dict(saved)
        # Loading replaced the shared learning rate tensor with a copy.
        self.optimisers[1].param_groups[0]["lr"] = self.learning_rate
        (torch.cuda if self.stream else torch).set_rng_state(checkpoint["random"])
        if self.stream:
            torch.cuda.synchronize()


def _is_filter(parameter: Tensor) -> bool:
    return parameter.ndim == 4 and len(parameter) > 1
