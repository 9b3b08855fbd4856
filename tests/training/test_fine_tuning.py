from dataclasses import replace

import numpy as np
import pytest

import faintspot as fs
from faintspot.io.model_file import read_shipped_model
from faintspot.synthesis.scenes import render_scene
from faintspot.synthesis.targets import GaussianTarget, add_targets
from faintspot.train.job import Job
from faintspot.train.neural import fitting
from faintspot.train.neural.quantization import read_float_weights
from faintspot.train.run import train
from training.toy_data import SMALL_BATCHES, TOY, make_dataset, make_still


def fine_tune(dataset, **options):
    return fs.fit(dataset, start="cascade", recipe=SMALL_BATCHES, threads=1, **options)


def shift_biases(monkeypatch, change):
    """Replace the training loop by one change of the score heads' biases."""

    def apply_change(stepper, job):
        stepper.learner.scout.head.bias.data += change
        stepper.learner.refiner.cell_head.bias.data += change
        return 1

    monkeypatch.setattr(fitting, "run_training_loop", apply_change)


def count_plain_targets(model):
    rng = np.random.default_rng(5)
    pixels = rng.normal(size=(200, 260))
    targets = [GaussianTarget(30 + 50 * i, 25 + 50 * j, 25) for i in range(5) for j in range(4)]
    add_targets(pixels, targets, 1)
    return len(fs.detect(pixels, model))


def test_review_of_only_wrong_marks_removes_them_and_keeps_plain_targets():
    frame, truth = make_still(0)
    rejection = fs.Truth(
        fs.Detections.of(frame.shape), "box", complete=False, rejected=truth.targets
    )
    assert len(fs.detect(frame)) == 1
    tuned = fine_tune(make_dataset([(frame, rejection)]), steps=120)
    assert len(fs.detect(frame, tuned)) == 0
    assert count_plain_targets(tuned) == count_plain_targets(None) == 20


def test_model_that_lost_its_plain_targets_is_refused(monkeypatch):
    shift_biases(monkeypatch, -400)
    with pytest.raises(fs.FaintspotError, match=r"made the model worse.*finds 0 of 96 plain"):
        fine_tune(TOY)


def test_few_complete_frames_keep_half_of_the_change(monkeypatch):
    shift_biases(monkeypatch, 1)
    shipped = replace(read_shipped_model("cascade"), polarity="bright")
    tuned = train(Job((TOY,), "cascade", shipped, recipe=SMALL_BATCHES))
    before, after = (read_float_weights(m.weights["scout.onnx"]) for m in (shipped, tuned))
    assert after["head.bias"] - before["head.bias"] == pytest.approx(0.5, abs=1e-4)
    assert tuned.polarity == "bright"
    assert tuned.weights.keys() == shipped.weights.keys()
    assert tuned.provenance["stages"][:-1] == shipped.provenance.get("stages", [shipped.provenance])


def test_few_annotations_add_no_false_alarms_elsewhere():
    frame = fs.sample_frame()
    annotations = fs.Truth(fs.detect(frame)[:2], "box", complete=False)
    tuned = fine_tune(make_dataset([(frame, annotations)]), steps=100)
    scenes = [render_scene((256, 256), np.random.default_rng(seed)) for seed in range(8)]
    before, after = (sum(len(fs.detect(s, model)) for s in scenes) for model in (None, tuned))
    assert after <= before + 3
    assert len(fs.detect(frame, tuned)) >= len(fs.detect(frame))


def test_model_keeps_the_polarity_that_it_was_trained_with():
    dark = [(fs.Frame(-frame.pixels), truth) for frame, truth in TOY]
    tuned = fine_tune(dark, steps=1, polarity="dark")
    assert len(fs.detect(dark[0][0], tuned)) == 1
    assert len(fs.detect(dark[0][0], tuned, polarity="bright")) == 0
