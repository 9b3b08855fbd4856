"""The float states in the repository are those of the latest exported networks."""

from pathlib import Path

import numpy as np
import pytest
import torch

from faintspot.io.model_file import SHIPPED, read_model
from faintspot.train.cascade.learner import CascadeLearner, CascadeRecipe
from faintspot.train.job import Job
from faintspot.train.motion_network.learner import MotionLearner
from faintspot.train.motion_network.recipe import MotionNetworkRecipe
from faintspot.train.neural.blocks import fold_batch_norms
from faintspot.train.neural.fitting import load_network_recipe
from faintspot.train.neural.quantization import read_float_weights
from faintspot.train.neural.state import load_state
from faintspot.train.recipe import read_recipe_file

RECIPES = Path(__file__).parents[2] / "recipes"


def load_next_stage(method):
    state = read_model(RECIPES / f"states/{method}.state")
    job = Job((), method, state=state, recipe=read_recipe_file(RECIPES / f"{method}.toml"))
    if method == "cascade":
        learner = CascadeLearner(load_network_recipe(CascadeRecipe, "single_frame", job, "cascade"))
    else:
        recipe = load_network_recipe(MotionNetworkRecipe, "motion_network", job)
        learner = MotionLearner(recipe.architecture)
    load_state(learner, state)
    return learner


@pytest.mark.parametrize(
    ("method", "model"),
    [
        ("cascade", RECIPES / "states/cascade-candidate.faintspot"),
        ("motion-network", SHIPPED / "motion.faintspot"),
    ],
    ids=["cascade", "motion"],
)
@torch.no_grad()
def test_state_folds_to_the_exported_filters(method, model):
    learner = load_next_stage(method)
    fold_batch_norms(learner)
    for name, network in learner.named_children():
        stored = read_float_weights(read_model(model).weights[f"{name}.onnx"])
        for key, weights in network.state_dict().items():
            if weights.ndim == 4:  # To within one step of 7-bit quantisation.
                assert np.allclose(weights, stored[key], atol=float(weights.abs().max()) / 60)
