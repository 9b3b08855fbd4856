"""Every form of method and of frame, through the public calls."""

import io
import sys
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

import faintspot as fs
from faintspot.core.sequences import FrameEvidence
from faintspot.io.no_data import skip_frames_without_data
from faintspot.methods.enlargement import FACTORS
from faintspot.synthesis.targets import GaussianTarget, add_targets


def make_frame(*positions, seed=0, shape=(48, 64)):
    pixels = np.random.default_rng(seed).normal(1000, 4, shape)
    add_targets(pixels, [GaussianTarget(x, y, 40) for x, y in positions], noise=4)
    return pixels.round().astype(np.uint16)


class BrightestPixel:
    """A user's detector with only the members of the protocol."""

    name, threshold = "brightest", 60.0

    def evidence(self, frame):
        y, x = np.unravel_index(frame.pixels.argmax(), frame.shape)
        score = frame.pixels.max() - np.median(frame.pixels)
        columns = {"x": [x], "y": [y], "left": [x], "top": [y], "score": [score]}
        return fs.Detections.of(frame.shape, [np.ones((1, 1), bool)], **columns)

    def __call__(self, frame):
        return self.evidence(frame).above(self.threshold)


class OpaqueEvidence(BrightestPixel):
    def evidence(self, frame):
        return SimpleNamespace(above=super().evidence(frame).above)


@pytest.mark.parametrize("detector", [BrightestPixel(), OpaqueEvidence()])
def test_user_class_works_in_every_call(detector, tmp_path):
    pixels = make_frame((20, 30))
    assert fs.detect(pixels, detector).xyxy.tolist() == [[20, 30, 21, 31]]
    assert fs.detect(~pixels, detector, polarity="dark").x.tolist() == [20]
    assert not len(fs.detect(pixels, detector, threshold=1000))
    assert not len(fs.detect(pixels, detector, ignore=pixels > 1100))

    clip = [make_frame((10 + 2 * index, 20), seed=index) for index in range(5)]
    tables = list(fs.track(clip, detector))
    assert [(table.frame, table.track.tolist()) for table in tables] == [(i, [1]) for i in range(5)]

    result = fs.calibrate([make_frame(seed=seed) for seed in range(20)], 0.2, detector)
    assert 12 < fs.load(result.model).threshold < 20
    with pytest.raises(fs.UsageError, match="cannot hold"):
        result.save(tmp_path / "model")

    np.save(tmp_path / "sky.npy", make_frame())
    fs.inject(tmp_path / "sky.npy", tmp_path / "dataset", snr=40, targets=1)
    assert fs.evaluate(detector, fs.open_dataset(tmp_path / "dataset")).pd == 1


def test_user_sequence_detector_is_tracked_and_calibrated():
    class Difference:
        name, threshold, previous = "difference", 60.0, 1000.0

        def start_sequence(self, limits):
            return Difference()

        def update(self, frame, elapsed):
            difference, self.previous = frame.pixels - self.previous, frame.pixels.astype(float)
            return [FrameEvidence(frame, BrightestPixel().evidence(fs.Frame(difference)))]

        def flush(self):
            return []

    clip = [make_frame((10 + 4 * index, 20), seed=index) for index in range(4)]
    assert [table.x.tolist() for table in fs.track(clip, Difference())] == [[10], [14], [18], [22]]
    quiet = [make_frame(seed=seed) for seed in range(20)]
    assert 15 < fs.calibrate(quiet, 0.25, Difference()).threshold < 30


def test_motion_loads_but_needs_a_sequence():
    detector = fs.load("motion", threshold=0.6)
    assert (fs.Tracker(detector).name, fs.Tracker(detector).threshold) == ("motion", 0.6)
    for method in ("motion", detector):
        with pytest.raises(fs.UsageError, match="needs a sequence"):
            fs.detect(make_frame(), method)


def test_loaded_detector_is_reused_or_reconfigured():
    detector = fs.load("top-hat", size=5, threads=2, polarity="dark")
    assert fs.load(detector) is detector
    other = fs.load(detector, threshold=3)
    assert (other.threshold, other.polarity, other.runtime.threads) == (3, "dark", 2)
    assert other.model.parameters == {"size": 5}


@pytest.mark.parametrize(
    ("method", "message"),
    [(BrightestPixel, "an instance"), (3, "got int"), (SimpleNamespace(evidence=0), "lacks name")],
)
def test_invalid_method_is_refused(method, message):
    with pytest.raises(fs.UsageError, match=message):
        fs.load(method)


def test_torch_module_is_refused_with_the_export_call(monkeypatch):
    module_type = type("Module", (), {"__call__": None})
    monkeypatch.setitem(
        sys.modules, "torch", SimpleNamespace(nn=SimpleNamespace(Module=module_type))
    )
    with pytest.raises(fs.UsageError, match=r"torch\.onnx\.export"):
        fs.load(module_type())


@pytest.mark.parametrize("method", ["cascade", "top-hat", BrightestPixel(), OpaqueEvidence()])
def test_detections_carry_the_index_and_time_of_their_frame(method):
    detector, frame = fs.load(method), fs.Frame(make_frame((20, 30)), index=7, time=0.28)
    detections = detector(frame)
    assert (len(detections), detections.frame, detections.time) == (1, 7, 0.28)
    assert detector.evidence(frame).above(detector.threshold) == detections
    assert detector.warm_up((40, 40))(frame) == detections


def test_opencv_arrays_and_files_in_memory_equal_the_file(tmp_path):
    pixels = (make_frame((20, 30)) - 950).astype(np.uint8)
    cv2.imwrite(str(tmp_path / "frame.png"), pixels)
    content, detector = (tmp_path / "frame.png").read_bytes(), fs.load("top-hat", threshold=10)
    expected = detector(tmp_path / "frame.png")
    assert len(expected) == 1
    bgr = cv2.imread(str(tmp_path / "frame.png"))
    for source in (bgr, pixels[..., None], content, io.BytesIO(content)):
        assert detector(source) == expected


@pytest.mark.parametrize("pixels", [np.full((40, 40), np.nan), np.ma.masked_all((40, 40), int)])
def test_frame_without_data_is_not_empty_footage(pixels):
    with pytest.raises(fs.FaintspotError, match="no data"):
        fs.detect(pixels, "top-hat")


def test_frames_without_data_are_skipped_and_reported_last():
    frames = [fs.Frame(np.full((2, 2), x), index=i) for i, x in enumerate([1, np.nan, np.inf, 1])]
    indices = []
    with pytest.raises(fs.FileError, match=r"clip: has frames with no data \(all NaN\): 1 to 2"):
        indices.extend(frame.index for frame in skip_frames_without_data(frames, "clip"))
    assert indices == [0, 3]


def test_enlarged_frame_is_analysed_at_its_native_size():
    pixels, ignore = make_frame((40, 30), (120, 90), shape=(120, 160)), np.zeros((240, 320), bool)
    ignore[150:] = True
    expected = fs.detect(pixels)
    detector = replace(fs.load(ignore=ignore))
    logits = 20.0 * np.equal([FACTORS], 2)
    vars(detector)["_enlargement_network"] = lambda patches: [logits]
    detections = detector(pixels.repeat(2, axis=0).repeat(2, axis=1))
    assert (len(expected), detections.shape) == (2, (240, 320))
    assert detections.x == pytest.approx(2 * expected.x[expected.y < 60] + 0.5, abs=0.1)
