from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import faintspot as fs
from faintspot.io.model_file import read_model
from faintspot.methods.enlargement import FACTORS
from faintspot.ops.runtime import Runtime
from faintspot.train.job import Job
from faintspot.train.neural import fitting, loop
from faintspot.train.neural.state import load_state
from faintspot.train.run import train
from faintspot.train.single_frame.trainer import create_learner, select_recipe
from training.toy_data import SMALL_BATCHES, SMALL_CASCADE, TOY, make_dataset, make_still

RECIPES = {
    "cascade": SMALL_CASCADE,
    "acm": SMALL_BATCHES,
    "alcnet": SMALL_BATCHES,
    "motion-network": {"batch": {"crop_count": 8}},
    "enlargement": {"batch_size": 4},
}


@pytest.fixture(scope="module")
def first_stage(tmp_path_factory):
    """A small cascade trained from arrays, and the path of its float state."""
    frames, truths = zip(*TOY, strict=True)
    state = tmp_path_factory.mktemp("stage") / "state"
    masks = [truth.targets.mask() for truth in truths]
    pixels = [frame.pixels for frame in frames]
    return fs.fit(
        pixels, masks, steps=160, recipe=SMALL_CASCADE, threads=1, state_output=state
    ), state


def evaluate_on_new_stills(model):
    return fs.evaluate(fs.load(model), make_dataset(map(make_still, range(100, 110))))


def test_cascade_learns_from_scratch(first_stage):
    model, _ = first_stage
    result = evaluate_on_new_stills(model)
    assert result.pd >= 0.9
    assert result.iou > 0.7
    assert model.provenance["data"] == {"arrays": {"frames": 10, "targets": 10}}
    assert model.provenance["validation"]["arrays"]["frames"] == 1


def test_second_stage_keeps_what_the_first_learnt_and_lists_both(first_stage):
    model = fs.fit(TOY, continue_from=first_stage[1], steps=5, recipe=SMALL_BATCHES, threads=1)
    assert evaluate_on_new_stills(model).pd >= 0.9
    first, second = model.provenance["stages"]
    assert (first["steps"], second["steps"]) == (160, 5)
    for key in ("learning_rate", "architecture"):
        assert second["recipe"][key] == first["recipe"][key]


def test_a_state_continues_into_wider_and_narrower_layers(first_stage):
    state, widths = read_model(first_stage[1]), {"refiner_widths": [8, 16, 32]}
    learners = []
    for overrides in ({}, {"architecture": widths}):
        job = Job((), "cascade", state=state, recipe=overrides)
        learners.append(learner := create_learner(job, select_recipe(job)))
        load_state(learner, state)
    stored, resized = (learner.refiner for learner in learners)
    assert torch.equal(resized.mask_head.weight, stored.mask_head.weight[:, :8])
    assert torch.equal(resized.cell_head.weight[:, :16], stored.cell_head.weight)


def test_model_without_float_state_cannot_be_continued(first_stage):
    with pytest.raises(fs.UsageError, match="holds no float state"):
        train(Job((TOY,), "cascade", state=first_stage[0]))
    with pytest.raises(fs.UsageError, match="cascade state cannot be continued as acm"):
        train(Job((TOY,), "acm", state=read_model(first_stage[1])))


@pytest.mark.parametrize("method", ["acm", "alcnet"])
def test_baseline_exports_and_runs_at_any_size(method):
    model = train(Job((TOY,), method, steps=1, recipe=SMALL_BATCHES))
    probabilities = fs.load(model).evidence(make_still(0)[0].pixels[:61, :83]).map
    assert probabilities.shape == (61, 83)
    assert 0 <= probabilities.min() < probabilities.max() <= 1


def test_motion_network_exports_with_an_8_bit_input():
    model = train(Job((TOY,), "motion-network", steps=1, recipe=RECIPES["motion-network"]))
    inputs = np.full((1, 64, 96, 12), 128, np.uint8)
    assert Runtime().load_graph(model.weights["network.onnx"])(inputs)[0].shape == (1, 1, 32, 48)
    assert len(model.parameters["frame_offsets"]) == 8


def test_enlargement_estimator_exports_for_any_patch_count():
    model = train(Job((TOY,), "enlargement", steps=1, recipe=RECIPES["enlargement"]))
    patches = np.zeros((12, 1, 64, 64), np.float32)
    assert Runtime().load_graph(model.weights["enlargement.onnx"])(patches)[0].shape == (
        12,
        len(FACTORS),
    )


def test_resumed_run_equals_uninterrupted_run(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_SECONDS", 0)
    job = Job((TOY,), "cascade", steps=4, checkpoint=tmp_path / "state", recipe=SMALL_CASCADE)

    def interrupt(stage, done, total):
        if stage == "training" and done >= 50:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(replace(job, progress=interrupt))
    with pytest.raises(fs.FileError, match="other data or settings"):
        train(replace(job, seed=1))
    reports = []
    resumed = train(replace(job, progress=lambda *report: reports.append(report)))
    assert min(done for stage, done, _ in reports if stage == "training") == 50
    assert resumed.weights == train(replace(job, checkpoint=None)).weights


@pytest.mark.parametrize("method", RECIPES)
def test_step_needs_no_host_synchronisation(method, monkeypatch):
    """A CUDA graph cannot capture an operator that reads or writes host memory."""
    operators = set()

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            operators.add(operator.overloadpacket.__name__)
            return operator(*args, **(kwargs or {}))

    def record_second_step(stepper, job):
        stepper.run_step(1)
        with Recorder():
            stepper.run_step(1)
        raise KeyboardInterrupt

    monkeypatch.setattr(fitting, "run_training_loop", record_second_step)
    with pytest.raises(KeyboardInterrupt):
        train(Job((TOY,), method, steps=2, recipe=RECIPES[method]))
    assert "convolution_backward" in operators
    assert not operators & {"_local_scalar_dense", "nonzero", "masked_select", "lift_fresh"}


def test_time_budget_ends_the_run():
    recipe = SMALL_CASCADE | {"synthetic_scenes": 0}
    model = train(Job((TOY,), "cascade", steps=10**6, minutes=0.001, recipe=recipe))
    assert model.provenance["steps"] < 1000


def test_divergence_is_an_error():
    torch.manual_seed(0)
    with pytest.raises(fs.FaintspotError, match="diverged"):
        train(Job((TOY,), "cascade", steps=50, recipe=SMALL_CASCADE | {"learning_rate": 1e30}))
