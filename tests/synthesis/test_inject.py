import csv
import subprocess
import sys
from collections import Counter

import cv2
import numpy as np
import pytest

import faintspot as fs
from faintspot.api.injection import write_stand_in
from faintspot.io.atomic import MANIFEST
from faintspot.synthesis import standin

NOISE = 4


def make_noise(*shape, level=1000, dtype=np.uint16):
    return np.rint(np.random.default_rng(0).normal(level, NOISE, shape)).astype(dtype)


def save_array(path, pixels):
    path.parent.mkdir(exist_ok=True, parents=True)
    np.save(path, pixels)
    return path


def read_targets(directory):
    with (directory / "targets.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def read_files(directory):
    return {p.relative_to(directory): p.read_bytes() for p in directory.rglob("*") if p.is_file()}


def run_inject(*arguments):
    command = [sys.executable, "-m", "faintspot", "inject", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def still(tmp_path):
    return save_array(tmp_path / "in" / "still.npy", make_noise(160, 200))


@pytest.mark.parametrize(
    ("level", "dtype", "polarity"),
    [(230, np.uint8, "bright"), (30, np.uint8, "dark"), (2e9, np.int32, "bright")],
)
def test_targets_have_the_requested_snr_without_clipping_or_rounding(
    tmp_path, level, dtype, polarity
):
    pixels = make_noise(160, 200, level=level, dtype=dtype)
    source = save_array(tmp_path / "still.npy", pixels)
    fs.inject(source, tmp_path / "out", snr=[0.1, 50], blur=1.5, targets=4, polarity=polarity)
    expected, (rows, columns) = np.zeros(pixels.shape), np.indices(pixels.shape)
    for row in read_targets(tmp_path / "out"):
        peak = float(row["peak"])
        assert peak == pytest.approx(
            float(row["snr"]) * NOISE * (-1 if polarity == "dark" else 1), rel=0.06
        )
        distance = np.hypot(columns - float(row["x"]), rows - float(row["y"]))
        expected += peak * np.exp(-0.5 * (distance / 1.5) ** 2)
    [(frame, truth)] = fs.open_dataset(tmp_path / "out")
    assert frame.pixels - pixels == pytest.approx(expected, abs=0.1)
    assert sorted(truth.targets.extras["snr"]) == [0.1, 0.1, 50, 50]


def test_sequence_opens_with_tracks_classes_and_snr(tmp_path):
    source = save_array(tmp_path / "clip.npy", make_noise(60, 200, 240))
    result = fs.inject(source, tmp_path / "out", snr=[3, 9], path=["weave", "hover"], targets=4)
    dataset = fs.open_dataset(tmp_path / "out")
    assert dataset.sequential and dataset.classes == ("weave", "hover")
    assert (result.frames, result.targets) == (60, 240)
    tracks = {}
    for _, truth in dataset:
        targets = truth.targets
        assert len(targets) == 4
        for index, track in enumerate(targets.track):
            key = (track, targets.label[index], targets.extras["snr"][index])
            tracks.setdefault(key, []).append((targets.x[index], targets.y[index]))
    assert sorted(map(len, tracks.values())) == [10] * 4 + [50] * 4
    assert Counter(snr for _, _, snr in tracks) == {3: 4, 9: 4}
    for (_, name, _), path in tracks.items():
        speed = np.hypot(*np.diff(path, axis=0).T).mean()
        assert speed == pytest.approx(2 * (name == "weave"), abs=0.2)


def test_eval_gives_pd_against_snr(tmp_path, still):
    fs.inject(still, tmp_path / "out", snr=[0.5, 60], targets=16)
    result = fs.evaluate(fs.load("top-hat", threshold=6), fs.open_dataset(tmp_path / "out"))
    assert [(b.low, b.targets, b.pd) for b in result.by_snr] == [(0.5, 8, 0), (60, 8, 1)]


def test_targets_avoid_nan_clipped_and_ignored_regions(tmp_path):
    pixels = make_noise(200, 200).astype(np.float32)
    pixels[:50], pixels[150:], pixels[:, :50] = np.nan, 16383, 0
    ignore = np.zeros(pixels.shape, np.uint8)
    ignore[:, 150:] = 255
    cv2.imwrite(str(tmp_path / "ignore.png"), ignore)
    source = save_array(tmp_path / "still.npy", pixels)
    fs.inject(source, tmp_path / "out", targets=8, ignore=tmp_path / "ignore.png")
    positions = np.array([(row["x"], row["y"]) for row in read_targets(tmp_path / "out")], float)
    assert len(positions) >= 6 and np.abs(positions - 100).max() < 48


def test_unplaced_targets_are_reported(tmp_path, still, caplog):
    result = fs.inject(still, tmp_path / "out", targets=300)
    assert f"{300 - result.targets} targets were left out" in caplog.text
    [(_, truth)] = fs.open_dataset(tmp_path / "out")
    assert len(truth.targets) == result.targets


def test_seed_determines_the_files(tmp_path, still):
    for name, seed in [("a", 1), ("b", 1), ("c", 2)]:
        fs.inject(still, tmp_path / name, seed=seed)
    assert read_files(tmp_path / "a") == read_files(tmp_path / "b") != read_files(tmp_path / "c")


def test_special_characters_give_distinct_output_names(tmp_path):
    for name in ["a/b.npy", "a_b.npy", "=1+1; é.npy", "v1.2.npy"]:
        save_array(tmp_path / "in" / name, make_noise(64, 64))
    fs.inject(tmp_path / "in", tmp_path / "out", snr=7, targets=1)
    truths = [truth for _, truth in fs.open_dataset(tmp_path / "out")]
    assert [truth.targets.extras["snr"].tolist() for truth in truths] == [[7]] * 4
    assert all(row["source"].startswith("images/") for row in read_targets(tmp_path / "out"))


def test_refused_or_failed_run_keeps_the_earlier_dataset(tmp_path, still):
    out = tmp_path / "out"
    fs.inject(still, out)
    (out / "notes.txt").write_text("mine")
    before = read_files(out)
    with pytest.raises(fs.UsageError, match="overwrite"):
        fs.inject(still, out, seed=1)
    with pytest.raises(fs.UsageError, match="lies in the output"):
        fs.inject(out / "images", out, overwrite=True)
    with pytest.raises(fs.FileError, match=r"missing\.png"):
        fs.inject(tmp_path / "missing.png", out, overwrite=True)
    assert read_files(out) == before
    fs.inject(save_array(tmp_path / "other.npy", make_noise(64, 64)), out, overwrite=True)
    assert [path.name for path in (out / "images").iterdir()] == ["other.tiff"]
    assert (out / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("has_manifest", [True, False])
@pytest.mark.parametrize("shape", [(64, 64), (3, 64, 64)])
def test_overwrite_deletes_only_the_files_of_inject(tmp_path, still, has_manifest, shape):
    out = tmp_path / "out"
    fs.inject(save_array(tmp_path / "old.npy", make_noise(*shape)), out)
    if not has_manifest:
        (out / MANIFEST).unlink()
    names = ["images/own.tiff", "masks/own.png", "img_idx/test_own.txt", "masks/old/own.png"]
    for name in names:
        (out / name).parent.mkdir(exist_ok=True)
        (out / name).write_text("user data")
    fs.inject(still, out, overwrite=True)
    written = [MANIFEST, "classes.txt", "targets.csv", "images/still.tiff", "masks/still.png"]
    assert {path.as_posix() for path in read_files(out)} == {*names, *written}
    assert {(out / name).read_text() for name in names} == {"user data"}


def test_second_run_into_one_directory_is_refused(tmp_path, still):
    def start_second_run(*_):
        with pytest.raises(fs.UsageError, match="in use by another run"):
            fs.inject(still, tmp_path / "out", seed=1, overwrite=True)

    fs.inject(still, tmp_path / "out", progress=start_second_run)
    fs.inject(still, tmp_path / "expected")
    assert read_files(tmp_path / "out") == read_files(tmp_path / "expected")


def test_ignore_mask_is_not_replaced(tmp_path, still):
    fs.inject(still, tmp_path / "out")
    with pytest.raises(fs.UsageError, match="would replace the input"):
        fs.inject(still, tmp_path / "out", ignore=tmp_path / "out/masks/still.png", overwrite=True)


def test_no_target_is_placed_where_detect_ignores_it(tmp_path, still):
    layer = np.zeros((160, 200, 4), np.uint8)
    layer[:, :120, 3] = 255  # Black paint on a transparent background.
    cv2.imwrite(str(tmp_path / "ignore.png"), layer)
    fs.inject(still, tmp_path / "out", snr=60, ignore=tmp_path / "ignore.png")
    [(frame, truth)] = fs.open_dataset(tmp_path / "out")
    detections = fs.detect(frame, "top-hat", threshold=8, ignore=tmp_path / "ignore.png")
    assert len(detections) == len(truth.targets) == 5


def test_user_dataset_is_never_replaced(tmp_path, still):
    own = save_array(tmp_path / "own" / "images" / "a.npy", make_noise(9, 9))
    with pytest.raises(fs.UsageError, match="inject did not write it"):
        fs.inject(still, tmp_path / "own", overwrite=True)
    assert own.exists()


@pytest.mark.parametrize(
    "option",
    [{"snr": 0}, {"snr": np.nan}, {"snr": []}, {"blur": 0.1}, {"path": "zigzag"}, {"noise": -1}],
)
def test_invalid_options_are_refused_by_name(tmp_path, still, option):
    with pytest.raises(fs.UsageError, match=next(iter(option))):
        fs.inject(still, tmp_path / "out", **option)
    assert not (tmp_path / "out").exists()


def test_injection_continues_after_blank_frames(tmp_path):
    pixels = make_noise(4, 200, 200)
    pixels[[0, 2]] = 0
    fs.inject(save_array(tmp_path / "clip.npy", pixels), tmp_path / "out")
    assert [len(truth.targets) for _, truth in fs.open_dataset(tmp_path / "out")] == [0, 5, 0, 5]


def test_flat_frame_requires_the_noise_parameter(tmp_path, caplog):
    flat = save_array(tmp_path / "flat.npy", np.zeros((64, 64), np.uint8))
    with pytest.raises(fs.FaintspotError, match="no target could be added"):
        fs.inject(flat, tmp_path / "out")
    assert "set `noise`" in caplog.text
    fs.inject(flat, tmp_path / "out", noise=2, snr=5, targets=1)
    assert read_targets(tmp_path / "out")[0]["peak"] == "10"


def test_command_reports_a_damaged_file_and_processes_the_rest(tmp_path, still):
    (still.parent / "broken.png").write_bytes(b"not a picture")
    result = run_inject(still.parent, "--out", tmp_path / "out", "--snr", "3, 4", "--snr", "5")
    assert result.returncode == 1 and result.stderr.count("broken.png") == 1
    assert [row["snr"] for row in read_targets(tmp_path / "out")] == ["3", "4", "5", "3", "4"]
    assert run_inject(still, "--stand-in", "--out", tmp_path / "other").returncode == 2


def test_stand_in_splits_have_different_backgrounds(tmp_path, monkeypatch):
    monkeypatch.setattr(standin, "LENGTHS", {"train": (41,), "test": (42,)})
    write_stand_in(tmp_path)
    first_frames = []
    for split, length in [("train", 41), ("test", 42)]:
        dataset = fs.open_dataset(tmp_path, split)
        frames, truths = zip(*dataset, strict=True)
        assert dataset.sequential and dataset.classes == standin.CLASSES and len(frames) == length
        assert {"rocket", "other"} <= {name for truth in truths for name in truth.targets.label}
        assert all((truth.targets.track > 0).all() for truth in truths)
        first_frames.append(frames[0].pixels.astype(float))
    assert np.abs(first_frames[0] - first_frames[1]).mean() > 10
