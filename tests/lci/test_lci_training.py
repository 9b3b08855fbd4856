from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

import faintspot as fs
from faintspot.core.truth import Truth
from faintspot.datasets.dataset import Dataset, Sample
from faintspot.io.model_file import read_shipped_model
from faintspot.ops.components import find_components
from faintspot.ops.trees import Trees
from faintspot.synthesis.targets import GaussianTarget, add_targets
from faintspot.train import boosting
from faintspot.train.job import Job
from faintspot.train.lci import paper, trainer
from faintspot.train.lci.assignment import CandidatePixels, assign_labels
from faintspot.train.lci.frames import HOLD_OUT_FOLD, FoldedFrames
from faintspot.train.lci.paper_tables import format_tables
from faintspot.train.lci.recipe import load_lci_recipe


def generate_still(seed, kind):
    """Round blobs are targets, and equally bright streaks are not."""
    rng = np.random.default_rng(seed)
    pixels = 100 * ndimage.gaussian_filter(rng.normal(size=(72, 96)), 6) + rng.normal(size=(72, 96))
    centres = rng.permutation([[20, 18], [70, 52], [72, 18], [22, 52]]) + rng.uniform(-9, 9, (4, 2))
    streaks = [GaussianTarget(x, y, 30, smear=(6, rng.normal())) for x, y in centres[2:]]
    add_targets(pixels, streaks, 1)
    blobs = [GaussianTarget(x, y, rng.uniform(20, 40)) for x, y in centres[:2]]
    targets = add_targets(pixels, blobs, 1)
    if kind == "box":
        targets = replace(targets, masks=tuple(np.ones_like(mask) for mask in targets.masks))
    if kind == "point":
        masks = (np.ones((1, 1), bool),) * 2
        targets = replace(targets, masks=masks, left=targets.x.round(), top=targets.y.round())
    yield fs.Frame(pixels), Truth(targets, kind)


def create_dataset(seeds, kind="mask"):
    samples = (
        Sample(str(i), Path(), partial(generate_still, s, kind)) for i, s in enumerate(seeds)
    )
    return Dataset("blobs", tuple(samples))


def create_job(method="lci", sample_count=12, kind="mask", **options):
    steps = {"lci": 8, "lci-plus": 100}[method]
    return Job((create_dataset(range(sample_count), kind),), method, **{"steps": steps} | options)


def count_trees(model):
    return len(Trees.from_bytes(model.weights["classifier.trees"]).roots)


@pytest.mark.parametrize(
    ("method", "kind"),
    [("lci", "mask"), ("lci", "point"), ("lci-plus", "mask"), ("lci-plus", "box")],
)
def test_trained_model_separates_blobs_from_streaks_in_new_frames(method, kind):
    job = create_job(method, 25, kind)
    model = trainer.train_lci(job)
    assert fs.evaluate(fs.load(model), create_dataset(range(100, 110))).f1 >= 0.9
    assert model.provenance["cross_validation"]["blobs"]["pd"] >= 0.85
    assert count_trees(model) == model.provenance["recipe"]["classifier"]["tree_count"] == job.steps
    if kind == "box":
        masks = (m.weights["mask.trees"] for m in (model, read_shipped_model(method)))
        np.testing.assert_array_equal(*(Trees.from_bytes(mask).nodes for mask in masks))


@pytest.mark.parametrize("method", ["lci", "lci-plus"])
def test_resumed_run_skips_finished_stages_and_gives_the_same_model(method, tmp_path):
    def interrupt(stage, done, total):
        if (stage, done) == ("fitting", 2):
            raise KeyboardInterrupt

    job, stages = create_job(method, checkpoint=tmp_path / "run.checkpoint", seed=3), set()
    with pytest.raises(KeyboardInterrupt):
        trainer.train_lci(replace(job, progress=interrupt))
    with pytest.raises(fs.FileError, match="cannot be resumed"):
        trainer.train_lci(replace(job, seed=4))
    resumed = trainer.train_lci(replace(job, progress=lambda stage, *_: stages.add(stage)))
    assert stages == {"fitting", "cross-validating"}
    assert resumed == trainer.train_lci(replace(job, resume=False))


def test_exhausted_time_budget_shortens_passes_and_boosting():
    model = trainer.train_lci(create_job(sample_count=50, steps=None, minutes=1e-6))
    assert model.provenance["cross_validation"]["blobs"]["frames"] == 30
    assert count_trees(model) <= 5


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"device": "cuda"}, "cuda"),
        ({"recipe": {"validation_fraction": 0.2}}, "validation_fraction"),
        ({"recipe": {"sources": {"blobs": {"target_weight": 0.5}}}}, "target_weight"),
        ({"recipe": {"source_weights": {"other": 2}}}, "other"),
        ({"recipe": {"classifier": {"parameters": {"depth": 2}}}}, "depth"),
    ],
)
def test_inapplicable_settings_are_rejected(options, name):
    with pytest.raises(fs.UsageError, match=name):
        trainer.train_lci(create_job(**options))


@pytest.mark.parametrize("method", ["lci", "lci-plus"])
def test_one_frame_is_rejected(method):
    with pytest.raises(fs.FaintspotError, match="too little to learn from"):
        trainer.train_lci(create_job(method, 1))


def test_scenes_and_their_views_stay_in_one_fold():
    job = Job((create_dataset([*range(6), *range(6), 9]),), "lci", recipe={"hold_out": ["*/12"]})
    frames = FoldedFrames(job, load_lci_recipe(job))
    with_views = list(frames.iterate_frames("", view_count=1))
    assert [f.fold for f in with_views[::2]] == [f.fold for f in with_views[1::2]]
    assert len({(f.image.tobytes(), f.fold) for f in with_views[::2]}) == 6
    assert (
        len({f.fold for f in with_views} - {HOLD_OUT_FOLD}) == len({f.fold for f in with_views}) > 1
    )
    assert [f.fold for f in frames.iterate_frames("", validate=True)].count(HOLD_OUT_FOLD) == 1


def test_only_candidates_on_known_background_are_negatives():
    accepted, marked = np.zeros((2, 1, 60), bool)
    accepted[0, 0:4] = marked[0, 20:24] = True
    offsets = np.array([0, 1, 2, 3, 1, 2, 21, 22, 50, 51])
    pixels = CandidatePixels(4, np.repeat([0, 1, 2, 3], [4, 2, 2, 2]), offsets)
    assign = partial(assign_labels, pixels, np.zeros((1, 60), np.float32))
    targets, regions = find_components(accepted), find_components(marked)
    labels = assign(Truth(targets, complete=False, rejected=regions))
    assert labels.quality.tolist() == [1, 0.5, 0, 0]
    assert labels.is_negative.tolist() == [False, False, True, False]
    assert assign(Truth(targets)).is_negative.tolist()[2:] == [True, True]
    assert assign(Truth(targets, ignored=regions)).is_negative.tolist()[2:] == [False, True]


def test_paper_tables_agree_with_evaluate(monkeypatch):
    monkeypatch.setattr(paper, "fit_rusboost", partial(boosting.fit_rusboost, tree_count=8))
    dataset = create_dataset(range(15))
    results = paper.measure_stages(read_shipped_model("lci"), dataset, lambda *_: None)
    curves = paper.measure_feature_subsets(dataset, lambda *_: None)
    assert results.counts.hits == fs.evaluate("lci", dataset).counts.hits
    assert results.candidate_recall == 1
    assert 1.5 <= results.false_candidates <= 4  # The two streaks, and few others.
    assert curves["All"].auc > 0.95
    text = format_tables({"NUAA-SIRST": results}, {"NUAA-SIRST": curves})
    assert "| Recall | 1 | 0.9834 |" in text
    assert f"| All | {curves['All'].auc:.4g} | 0.98882 |" in text
