import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import faintspot as fs
from faintspot.core.model import Model, PackedMask
from faintspot.io.atomic import write_atomically
from faintspot.io.model_file import read_model, write_model

MODEL = Model("lci", 0.25, {"size": 3}, ("bird",), {"seed": 1}, {"trees.npz": bytes(range(256))})
FORMAT_1_DIRECTORY = Path(__file__).parent / "format_1"
"""Holds model files that faintspot 0.1.0 wrote."""
IGNORE = np.random.default_rng(0).random((5, 7)) > 0.5
COMPANION = Model("motion", 0.75, weights={"trees.npz": b"other"}, polarity="both")
CALIBRATED = replace(
    MODEL, polarity="dark", ignore=PackedMask.from_array(IGNORE), companion=COMPANION
)


def write_with_header(path, **changes):
    with (
        zipfile.ZipFile(FORMAT_1_DIRECTORY / "weights.faintspot") as original,
        zipfile.ZipFile(path, "w") as archive,
    ):
        header = json.loads(original.read("model.json")) | changes
        archive.writestr("model.json", json.dumps(header))
        archive.writestr("trees.npz", original.read("trees.npz"))
    return path


def test_format_1_is_read_completely():
    assert read_model(FORMAT_1_DIRECTORY / "weights.faintspot") == MODEL


def test_format_1_calibrated_model_keeps_its_settings():
    detector = fs.load(FORMAT_1_DIRECTORY / "calibrated.faintspot")
    assert (detector.polarity, detector.ignore) == ("bright", None)
    assert detector.model.provenance["calibration"]["false"] == 19
    expected = fs.detect(fs.sample_frame(), "top-hat", size=7, threshold=4.2354062500000005)
    assert np.array_equal(detector(fs.sample_frame()).score, expected.score)


def test_format_1_nipps_model_keeps_the_earlier_defaults(tmp_path):
    model = read_model(
        write_with_header(tmp_path / "model", method="nipps", parameters={"step": 8})
    )
    assert model.parameters == {"ratio": 0.005, "pedestal": 0, "step": 8}


@pytest.mark.parametrize("model", [MODEL, CALIBRATED])
def test_model_survives_a_round_trip(tmp_path, model):
    write_model(model, tmp_path / "model")
    assert read_model(tmp_path / "model") == model


def test_packed_mask_survives_a_round_trip():
    assert np.array_equal(PackedMask.from_array(IGNORE).to_array(), IGNORE)


def test_newer_format_is_refused(tmp_path):
    with pytest.raises(fs.FileError, match=r"future: has model format 7.*upgrade"):
        read_model(write_with_header(tmp_path / "future", format=7))


@pytest.mark.parametrize("threshold", [np.nan, np.inf, "nan"])
def test_non_finite_threshold_is_refused(tmp_path, threshold):
    with pytest.raises(fs.FileError, match="threshold must be a finite number"):
        read_model(write_with_header(tmp_path / "model", threshold=threshold))
    with pytest.raises(fs.UsageError, match="threshold must be a finite number"):
        write_model(replace(MODEL, threshold=float(threshold)), tmp_path / "other")
    with pytest.raises(fs.UsageError, match="threshold must be a finite number"):
        fs.load(Model("top-hat", float(threshold)))


def test_damaged_file_is_never_read_as_another_model(tmp_path):
    path = tmp_path / "model"
    write_model(CALIBRATED, path)
    content, rng, refused_count = path.read_bytes(), np.random.default_rng(0), 0
    for index in range(len(content)):
        flipped = bytearray(content)
        flipped[index] ^= rng.integers(1, 256)
        for damaged in (flipped, content[:index]):
            path.write_bytes(damaged)
            try:
                assert read_model(path) == CALIBRATED
            except fs.FileError:
                refused_count += 1
    assert refused_count > len(content)


def test_failed_write_keeps_the_earlier_file(tmp_path):
    path = tmp_path / ("n" * 250)
    path.write_text("earlier")
    with pytest.raises(fs.FileError, match="No space"), write_atomically(path) as partial:
        partial.write_text("half")
        raise OSError(28, "No space left on device")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
