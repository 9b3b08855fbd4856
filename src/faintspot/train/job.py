"""The inputs of a trainer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from faintspot.core.model import Model
from faintspot.core.progress import Progress, no_progress
from faintspot.datasets.dataset import Dataset


@dataclass(frozen=True)
class Job:
    """The data and settings of one training run. A trainer turns it into a `Model`."""

    datasets: tuple[Dataset, ...]
    method: str
    start: Model | None = None
    """The model to fine-tune, or None."""
    polarity: str | None = None
    """The polarity of the data; by default that of `start`. Dark data is inverted for trainers."""
    seed: int = 0
    steps: int | None = None
    """The number of optimiser steps or boosting rounds, in place of the recipe's."""
    minutes: float | None = None
    """The time budget."""
    threads: int = 1
    device: str = "cpu"
    checkpoint: Path | None = None
    """Where an unfinished run is saved."""
    resume: bool = True
    """Whether to go on from `checkpoint` if it exists. If not, the first save replaces it."""
    progress: Progress = no_progress
    recipe: Mapping[str, Any] = field(default_factory=dict)
    """Overrides of the method's default recipe."""
    state: Model | None = None
    """The float state of an earlier stage, to go on from at the full learning rate."""
    state_output: Path | None = None
    """Where a network's float state is written, unless the run is a fine-tune."""
    start_time: float = 0
    """The `time.monotonic` from which `minutes` counts. `train` fills this in."""
    data_sizes: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    """The frame and target counts of each dataset. `train` fills this in."""
