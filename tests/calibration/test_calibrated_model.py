import cv2
import numpy as np
import pytest

import faintspot as fs

from .footage import add_target, make_noise_frames, run_command

SHAPE = (48, 64)


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("quiet.npy", make_noise_frames(0, 40, SHAPE))
    return tmp_path


@pytest.mark.parametrize("method", [None, "motion"])
def test_one_model_serves_detect_and_track(workspace, method):
    result = fs.calibrate("quiet.npy", 0.1, method)
    result.save("site.faintspot")
    thresholds = {part.model.method: part.threshold for part in (result, result.companion)}
    clip = make_noise_frames(1, 30, SHAPE)
    for index, pixels in enumerate(clip):
        add_target(pixels, 10 + 1.5 * index, 20, peak=5)
    tracked = list(fs.track(clip, "site.faintspot"))
    assert tracked == list(fs.track(clip, "motion", threshold=thresholds["motion"]))
    assert sum(map(len, tracked)) >= 25
    expected = fs.detect(clip[0], threshold=thresholds["cascade"])
    assert fs.detect(clip[0], "site.faintspot") == expected
    assert fs.Tracker("site.faintspot", threshold=0.25).name == "motion"


def test_check_measures_both_methods(workspace):
    options = "--false-per-frame", 0.1, "--threads", 2, "--check", "quiet.npy"
    lines = run_command("calibrate", "quiet.npy", "--out", "site", *options).stdout.splitlines()
    rates = [
        line.split(": ")[1] for line in lines if " footage" in line.split(":")[0] and ":" in line
    ]
    assert len(rates) == 4 and rates[:2] == rates[2:]


def test_stream_is_refused():
    with pytest.raises(fs.UsageError, match="record the stream"):
        fs.calibrate("-")


def test_named_method_serves_both_commands(workspace):
    assert fs.Tracker(fs.calibrate("quiet.npy", 0.1, "top-hat").model).name == "top-hat"


def test_model_holds_polarity_and_ignore_and_options_override_them(workspace):
    ignore = np.zeros(SHAPE, bool)
    ignore[:, :24] = True
    fs.calibrate("quiet.npy", 0.1, polarity="dark", ignore=ignore).save("site.faintspot")
    frame = make_noise_frames(1, 1, SHAPE)[0]
    add_target(add_target(frame, 10, 20, peak=-30), 44, 20, peak=-30)

    def detect_columns(pixels, **options):
        return fs.detect(pixels, "site.faintspot", threshold=0.5, **options).x.round().tolist()

    assert detect_columns(frame) == detect_columns(-frame, polarity="bright") == [44]
    assert sorted(detect_columns(frame, ignore=np.zeros(SHAPE))) == [10, 44]
    tracker = fs.Tracker("site.faintspot")
    assert tracker.detector.polarity == "dark" and np.array_equal(tracker.detector.ignore, ignore)


def test_command_writes_a_model_that_detect_follows(workspace):
    for seed, name in enumerate(("night", "other")):
        (workspace / name).mkdir()
        for index, pixels in enumerate(make_noise_frames(seed, 40, SHAPE)):
            cv2.imwrite(f"{name}/{index}.png", (100 * pixels).astype(np.uint16))
    (workspace / "night" / "7-broken.png").write_bytes(b"no image")
    arguments = "calibrate", "night", "--method", "top-hat", "--false-per-frame", 0.25, "--out"
    result = run_command(*arguments, "two", "--threads", 2, "--check", "other")
    assert result.exit_code == 1 and result.stderr.count("7-broken.png") == 1
    assert "9 false in 40 frames" in result.stdout and "sensitivity: finds" in result.stdout
    row_count = sum(len(fs.detect(path, workspace / "two")) for path in workspace.glob("other/*"))
    assert f"on the other footage: {row_count} false in 40 frames" in result.stdout
    run_command(*arguments, "one", "--threads", 1)
    assert (workspace / "one").read_bytes() == (workspace / "two").read_bytes()
    assert "overwrite" in str(run_command(*arguments, "one").exception)


@pytest.mark.parametrize("out", ["quiet.npy", "link.npy", "other/1.npy", "mask.png"])
def test_model_never_replaces_an_input(workspace, out):
    (workspace / "link.npy").symlink_to("quiet.npy")
    (workspace / "other").mkdir()
    np.save("other/1.npy", np.zeros(SHAPE))
    cv2.imwrite("mask.png", np.zeros(SHAPE, np.uint8))
    content = (workspace / out).read_bytes()
    options = "--check", "other", "--ignore", "mask.png", "--overwrite", "--false-per-frame", 0.1
    result = run_command("calibrate", "quiet.npy", "--out", out, *options)
    assert "would replace the input" in str(result.exception)
    assert (workspace / out).read_bytes() == content


def test_command_shows_likely_targets_and_keeps_the_earlier_model_on_refusal(workspace):
    options = "--method", "top-hat", "--false-per-frame", 0.1, "--threads", 1, "--overwrite"
    options += "--out", "site.faintspot"
    page, footage = workspace / "site.targets.html", np.load("quiet.npy")
    add_target(footage[5], 30, 20)
    np.save("<b>.npy", footage)
    assert "<b>.npy, frame 5, x=30, y=20" in run_command("calibrate", "<b>.npy", *options).stderr
    assert page.read_text().count("<img") == 1 and "<b>" not in page.read_text()

    model = (workspace / "site.faintspot").read_bytes()
    np.save("busy.npy", footage + add_target(np.zeros(SHAPE), 50, 30))
    assert "likely targets" in str(run_command("calibrate", "busy.npy", *options).exception)
    assert (workspace / "site.faintspot").read_bytes() == model
    assert page.read_text().count("<img") == 41

    assert run_command("calibrate", "quiet.npy", *options).exit_code == 0
    assert not page.exists()
    page.write_text("user data")
    run_command("calibrate", "<b>.npy", *options)
    assert page.read_text() == "user data"
