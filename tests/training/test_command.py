import sys

import cv2
import numpy as np
import pytest

import faintspot as fs
from faintspot.cli.main import main
from faintspot.train.arrays import make_dataset


@pytest.fixture
def run_train(monkeypatch, capsys, caplog):
    """Run the command in this process, and return its exit status and messages."""

    def run(*arguments):
        monkeypatch.setattr(
            sys, "argv", ["faintspot", "train", *map(str, arguments), "--threads=1"]
        )
        monkeypatch.setattr("faintspot.cli.main.show_warnings", lambda: None)
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, capsys.readouterr().err + caplog.text

    return run


@pytest.fixture
def stills(tmp_path):
    mask = np.zeros((48, 64), np.uint8)
    mask[20:23, 30:33] = 255
    for directory in ("images", "masks"):
        (tmp_path / "set" / directory).mkdir(parents=True)
    for index in range(5):
        noise = np.random.default_rng(index).integers(0, 20, mask.shape, np.uint8)
        cv2.imwrite(tmp_path / f"set/images/{index}.png", noise + mask // 2)
        cv2.imwrite(tmp_path / f"set/masks/{index}.png", mask)
    return tmp_path / "set"


def test_fine_tuning_writes_a_model_and_replaces_one_only_on_request(run_train, stills, tmp_path):
    output = tmp_path / "site"
    assert run_train(stills, "--from", "cascade", "--steps", 2, "--out", output)[0] == 0
    assert fs.detect(stills / "images/0.png", output).x.round().tolist() == [31]
    before, (status, message) = output.read_bytes(), run_train(stills, "--out", output)
    assert (status, output.read_bytes()) == (1, before)
    assert "overwrite" in message


def test_failed_run_keeps_the_earlier_model_and_checkpoint(run_train, tmp_path):
    files = [tmp_path / name for name in ("model", "model.checkpoint", "model.state")]
    for file in files:
        file.write_text("earlier")
    assert run_train(tmp_path / "tpyo", "--out", files[0], "--overwrite")[0] != 0
    assert [file.read_text() for file in files] == ["earlier"] * 3


def test_output_cannot_replace_an_input(run_train, stills):
    before = (stills / "masks/0.png").read_bytes()
    status, message = run_train(stills, "--out", stills / "masks/0.png", "--overwrite")
    assert (status, (stills / "masks/0.png").read_bytes()) == (2, before)
    assert "would replace the input" in message


def test_every_unusable_file_is_named_before_training(run_train, stills, tmp_path):
    (stills / "masks/1.png").write_text("not an image")
    cv2.imwrite(stills / "masks/2.png", np.zeros((10, 64), np.uint8))
    (stills / "images/4.png").write_bytes(b"")
    status, message = run_train(stills, "--out", tmp_path / "model")
    assert status == 1
    assert all(name in message for name in ("masks/1.png", "masks/2.png", "images/4.png"))
    assert not (tmp_path / "model").exists()


def test_data_without_targets_is_refused(run_train, stills, tmp_path):
    for mask in (stills / "masks").iterdir():
        cv2.imwrite(mask, np.zeros((48, 64), np.uint8))
    status, message = run_train(stills, "--out", tmp_path / "model")
    assert status == 1
    assert "no targets to learn from in set" in message


@pytest.mark.parametrize(
    ("options", "recipe", "expected"),
    [
        (["--method", "top-hat"], "", "cascade, motion, lci"),
        (["--method", "motion", "--single-frames"], "", "learns from sequences"),
        ([], "lerning_rate = 0.1", "lerning_rate: Extra inputs"),
        ([], "\ufeff[batch]\r\nwarp = 2\r\n", "batch.warp: Input should be less"),
        ([], "[sources]\nsett.scenery = true", "settings for sett, but the datasets are set"),
        (["--hold-out", "set"], "", "no data to train on"),
    ],
)
def test_wrong_usage_names_the_cause(run_train, stills, tmp_path, options, recipe, expected):
    (tmp_path / "recipe.toml").write_text(recipe, newline="")
    paths = ["--recipe", tmp_path / "recipe.toml", "--out", tmp_path / "model"]
    status, message = run_train(stills, *options, *paths)
    assert status == 2
    assert expected in message


@pytest.mark.parametrize(
    ("label", "kind", "area"), [([[31, 21]], "point", 1), ([[30, 20, 3, 3]], "box", 9)]
)
def test_point_and_box_arrays_become_labels(label, kind, area):
    ((_, truth),) = make_dataset([(np.zeros((48, 64)), label)], is_sequence=False)
    targets = truth.targets
    assert (truth.kind, *targets.x, *targets.y, *targets.area) == (kind, 31, 21, area)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([], "1 frames but 0 labels"),
        ([np.zeros((10, 10))], "label 0: its shape must be"),
        ([[[70, 5]]], "label 0: a target is empty, or lies outside"),
    ],
)
def test_fit_names_a_wrong_label(labels, expected):
    with pytest.raises(fs.UsageError, match=expected):
        fs.fit([np.zeros((48, 64))], labels)
