from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest

import faintspot as fs
from faintspot.api.loading import load_model
from faintspot.core.truth import Truth
from faintspot.datasets.dataset import Dataset, Sample
from faintspot.io.model_file import read_model, write_model
from faintspot.ops.components import find_components
from faintspot.train.job import Job
from faintspot.train.motion.augmentation import reduce_clip
from faintspot.train.run import train
from video.scenes import NOISE, get_tracked_fraction, make_line, render_clip, render_gaussian

pytest.importorskip("lightgbm")

CLASSES = ("climber", "walker")
SHAPE = (96, 128)


def read_labelled_frames(seed, names=CLASSES, is_review=False):
    """A fast climber and a slow walker, with masks at half their peak."""
    rng = np.random.default_rng(seed)
    paths = [
        make_line((rng.uniform(10, 40), 90), (0, -rng.uniform(2, 2.8)), 24),
        make_line((60, rng.uniform(20, 80)), (rng.uniform(0.8, 1.5), 0), 24),
    ]
    for index, pixels in enumerate(render_clip(paths, length=24, clutter=5, seed=seed)):
        parts = [
            replace(find_components(render_gaussian(SHAPE, *path[index]) > 0.5), label=[name])
            for name, path in zip(names, paths, strict=True)
        ]
        targets = fs.Detections.concatenate(parts)
        review = Truth(targets[:0], "box", complete=False, rejected=targets)
        yield fs.Frame(pixels, index=index), review if is_review else Truth(targets)


def make_dataset(seeds, classes=CLASSES, **options):
    samples = (
        Sample(str(k), Path(str(k)), partial(read_labelled_frames, k, **options)) for k in seeds
    )
    return Dataset("toy", tuple(samples), sequential=True, classes=classes)


def test_training_learns_classes_and_mask_level(tmp_path):
    write_model(train(Job((make_dataset(range(4)),), "motion", steps=20)), tmp_path / "model")
    model = read_model(tmp_path / "model")
    assert (model.classes, model.parameters["mask_level"]) == (CLASSES, 0.5)
    result = fs.evaluate(tmp_path / "model", make_dataset([10, 11]), "mwirstd")
    assert result.recall > 0.9
    assert result.mwirstd > 0.8
    assert result.tracks.class_accuracy == 1


def test_classes_that_do_not_beat_the_commonest_are_dropped():
    parts = [make_dataset([k], names=CLASSES[:: 1 - 2 * (k % 2)]).samples[0] for k in range(2)]
    model = train(Job((replace(make_dataset([]), samples=tuple(parts)),), "motion", steps=5))
    assert model.classes == ()


def test_review_of_rejected_tracks_alone_does_not_blind_the_model():
    start = load_model("motion")
    model = train(Job((make_dataset([0], (), is_review=True),), "motion", start=start, steps=30))
    assert "fine_tuned_from" in model.provenance
    starts = np.random.default_rng(0).uniform((5, 10), (40, 86), (12, 2))
    paths = [make_line(start, (5, 0), 16) for start in starts]
    tables = list(fs.track(render_clip(paths, 30, 16), model))
    assert np.mean([get_tracked_fraction(tables, path) for path in paths]) > 0.8


def test_review_of_dark_targets_is_learned_with_dark_polarity(tmp_path):
    lines = ["source,frame,x,y,left,top,width,height,track,class,verdict"]
    for seed in range(3):
        pairs = list(read_labelled_frames(seed))
        np.save(tmp_path / f"{seed}.npy", [65535 - frame.pixels for frame, _ in pairs])
        for frame, truth in pairs:
            rows = zip(truth.targets.x, truth.targets.y, CLASSES, strict=True)
            for track, (x, y, name) in enumerate(rows, 1):
                box = f"{round(x) - 2},{round(y) - 2},5,5"
                lines.append(f"{seed}.npy,{frame.index},{x},{y},{box},{track},{name},right")
    (tmp_path / "review.csv").write_text("\n".join(lines))
    model = fs.fit(tmp_path / "review.csv", polarity="dark", steps=5, threads=1)
    assert (model.polarity, model.classes) == ("dark", CLASSES)
    frames = [65535 - frame.pixels for frame, _ in read_labelled_frames(10)]
    assert sorted(list(fs.track(frames, model))[12].label) == list(CLASSES)


def test_class_network_is_trained_and_stored(tmp_path):
    pytest.importorskip("torch")
    recipe = {"class_network_steps": 80, "fold_count": 2}
    model = train(Job((make_dataset(range(3)),), "motion", steps=5, recipe=recipe))
    write_model(model, tmp_path / "model")
    assert "classes.onnx" in model.weights
    assert fs.evaluate(tmp_path / "model", make_dataset([10])).tracks.class_accuracy == 1


def test_reduced_clip_keeps_its_labels_on_the_targets():
    for frame, truth in reduce_clip(read_labelled_frames(0), 2):
        x, y = np.rint([truth.targets.x, truth.targets.y]).astype(int)
        assert frame.shape == truth.targets.shape == (48, 64)
        assert (frame.pixels[y, x] > cv2.medianBlur(frame.pixels, 5)[y, x] + 3 * NOISE).all()


@pytest.mark.parametrize(("method", "refit"), [("motion-network", False), ("motion", True)])
def test_trees_are_fitted_to_a_new_network(method, refit):
    network = replace(load_model("motion"), method=method)
    recipe = {
        "refit": refit,
        "synthetic_clips": 3,
        "streamed_clips": 1,
        "augmented_clips": 1,
        "rows": {"min_data_in_leaf": 5},
    }
    model = train(Job((make_dataset([0, 1], ()),), "motion", network, steps=40, recipe=recipe))
    assert "shrinkage" not in model.provenance
    assert fs.evaluate(model, make_dataset([10], ())).f1 > 0.9


def test_time_budget_stops_recording_and_resume_finishes_it(tmp_path):
    job = Job((make_dataset(range(3), ()),), "motion", steps=5, checkpoint=tmp_path / "checkpoint")
    assert train(replace(job, minutes=1e-6)).provenance["clips"] == 1
    counts = []
    resumed = train(replace(job, progress=lambda stage, done, _: counts.append((stage, done))))
    assert ("Finding candidates", 0) not in counts
    assert resumed.weights == train(replace(job, resume=False)).weights
    with pytest.raises(fs.FileError, match="other data, settings or start"):
        train(replace(job, seed=1))


def test_stills_alone_are_refused():
    with pytest.raises(fs.UsageError, match="learns from sequences"):
        train(Job((replace(make_dataset([0]), sequential=False),), "motion"))
