"""The training loop that every network shares: its schedule, time budget and checkpoints."""

import hashlib
import math
import pickle
import time
from pathlib import Path
from typing import Any

import torch

from faintspot.core.errors import FaintspotError, FileError
from faintspot.io.atomic import write_atomically
from faintspot.train.job import Job
from faintspot.train.neural.step import Stepper

CHECKPOINT_INTERVAL_SECONDS = 30
_WARM_UP_FRACTION, _MAX_WARM_UP_STEPS, _DECAY_FRACTION = 0.02, 200, 0.7
_TRAINING_TIME_FRACTION = 0.93
"""The rest of a time budget is left for the export and the validation."""
_GPU_STEPS_PER_SYNC = 20


def configure_torch(job: Job) -> None:
    if job.device == "cuda" and not torch.cuda.is_available():
        raise FaintspotError(
            "device 'cuda' is not available: it needs an NVIDIA GPU and CUDA torch"
        )
    torch.set_num_threads(job.threads)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False  # The input normalisation needs full float32.
    torch.manual_seed(job.seed)


def run_training_loop(stepper: Stepper, job: Job) -> int:
    """Train until the recipe's steps or `job.minutes` are used up.

    The learning rate follows whichever limit is nearer, so a run that time cuts short still
    converges. Returns the number of steps taken.
    """
    budget = math.inf
    if job.minutes is not None:
        budget = max(
            60 * job.minutes * _TRAINING_TIME_FRACTION - time.monotonic() + job.start_time, 1
        )
    digest, steps, elapsed = _compute_run_digest(stepper, job), 0, 0.0
    if job.resume and job.checkpoint and job.checkpoint.exists():
        checkpoint = _read_checkpoint(job.checkpoint, digest)
        stepper.restore_checkpoint(checkpoint)
        steps, elapsed = checkpoint["steps"], checkpoint["seconds"]
    loop_start, last_saved = time.monotonic() - elapsed, elapsed
    while (progress := max(steps / stepper.recipe.steps, elapsed / budget)) < 1:
        stepper.run_step(_compute_rate_fraction(steps, stepper.recipe.steps, progress))
        steps += 1
        if stepper.stream and steps % _GPU_STEPS_PER_SYNC:
            continue
        if not math.isfinite(stepper.read_loss()):
            raise FaintspotError(f"training diverged at step {steps}: lower learning_rate")
        job.progress("training", progress * 100, 100)
        elapsed = time.monotonic() - loop_start
        if job.checkpoint and elapsed - last_saved >= CHECKPOINT_INTERVAL_SECONDS:
            position = {"identity": digest, "steps": steps, "seconds": elapsed}
            with write_atomically(job.checkpoint) as path, path.open("wb") as file:
                torch.save(stepper.get_checkpoint() | position, file)
            last_saved = elapsed
    stepper.read_loss()
    job.progress("training", 100, 100)
    return steps


def _compute_rate_fraction(step: int, step_limit: int, progress: float) -> float:
    """A linear warm-up, a plateau, and a linear decay to zero.

    The warm-up counts steps, because a GPU's slow first steps would use up one that counts time.
    """
    warm_up = (step + 0.5) / min(_WARM_UP_FRACTION * step_limit, _MAX_WARM_UP_STEPS)
    return min(warm_up, 1, (1 - progress) / _DECAY_FRACTION)


def _compute_run_digest(stepper: Stepper, job: Job) -> str:
    """A digest of the data, settings and initial weights, which a resumed run must share."""
    settings = job.method, job.seed, job.device, job.polarity, stepper.recipe, job.data_sizes
    digest = hashlib.sha256(repr(settings).encode())
    sampler = stepper.sampler
    for tensor in (sampler.targets.positions, sampler.tiles.positions):
        digest.update(tensor.cpu().numpy().tobytes())
    for tensor in stepper.learner.state_dict().values():
        digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()


def _read_checkpoint(path: Path, digest: str) -> dict[str, Any]:
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, EOFError, RuntimeError, pickle.UnpicklingError) as error:
        raise FileError(path, "is damaged, or is not a checkpoint") from error
    if checkpoint.get("identity") != digest:
        raise FileError(path, "is of a run with other data or settings")
    return checkpoint
