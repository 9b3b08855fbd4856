"""The steps that every network's trainer shares, before and after the training loop."""

from typing import Any

from faintspot.core.errors import UsageError
from faintspot.train.job import Job
from faintspot.train.neural.learner import Learner
from faintspot.train.neural.loop import run_training_loop
from faintspot.train.neural.sampling import HardExampleSampler
from faintspot.train.neural.state import get_stored_architecture, load_state, write_state
from faintspot.train.neural.step import BatchFactory, NetworkRecipe, Stepper
from faintspot.train.recipe import load_recipe, merge_tables
from faintspot.train.splitting import Split, split_datasets


def load_network_recipe[R: NetworkRecipe](
    schema: type[R], name: str, job: Job, *profiles: str
) -> R:
    """Return the default recipe with the starting model's architecture and the job's overrides."""
    overrides = merge_tables(get_stored_architecture(job.start or job.state), job.recipe)
    overrides |= {"steps": job.steps} if job.steps else {}
    return load_recipe(schema, name, overrides, *profiles)


def prepare_run(learner: Learner, recipe: NetworkRecipe, job: Job) -> list[Split]:
    """Load the job's float state into `learner`, and split the job's datasets."""
    if job.state:
        load_state(learner, job.state)
    splits = split_datasets(job.datasets, recipe, job.seed, job.threads)
    if not any(split.training for split in splits):
        raise UsageError("hold_out leaves no data to train on")
    return splits


def optimise_network(
    learner: Learner,
    sampler: HardExampleSampler,
    make_batch: BatchFactory,
    recipe: NetworkRecipe,
    job: Job,
) -> dict[str, Any]:
    """Train `learner` in place, write its float state, and return the stage's provenance."""
    steps = run_training_loop(Stepper(learner, sampler, make_batch, recipe), job)
    provenance = {"steps": steps, "recipe": recipe.model_dump(mode="json")}
    write_state(learner, job, provenance)
    return provenance
