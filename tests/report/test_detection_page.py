"""The page of a `detect` run, in headless Chromium."""

import shlex

import numpy as np
import pytest
from click.testing import CliRunner
from counting.synthetic_runs import SyntheticSequence, SyntheticTrack, write_run
from playwright.sync_api import expect
from report.page_helpers import (
    MARKUP,
    click_pixel,
    load_review,
    locate_total,
    move_slider,
    press_keys,
    read_csv,
    reload_page,
    save_review,
    write_report,
)

import faintspot as fs
from faintspot.cli.main import app
from faintspot.report.run_commands import build_training_commands
from faintspot.report.runs import write_run_report
from faintspot.synthesis.targets import GaussianTarget, add_targets


def save_still(path, *targets):
    pixels = np.random.default_rng(len(path.name)).normal(5000, 4, (96, 128))
    add_targets(pixels, [GaussianTarget(*target) for target in targets], 4)
    np.save(path, pixels.astype(np.uint16))


def detect(stills, threshold=6):
    run = stills.parent / f"run-{threshold}"
    options = ["--method", "top-hat", "--threshold", str(threshold), "--threads", "1"]
    CliRunner().invoke(app, ["detect", str(stills), *options, "--out", str(run), "--overwrite"])
    return write_report(run), read_csv(run / "detections.csv")


@pytest.fixture
def stills(tmp_path):
    directory = tmp_path / "stills"
    directory.mkdir()
    save_still(directory / f"{MARKUP}.npy", (30, 20, 200), (100, 70, 40))
    save_still(directory / "b.npy", (64, 48, 120), (3, 90, 70))
    save_still(directory / "empty.npy")
    (directory / "<i>broken.png").write_bytes(b"not an image")
    return directory


def test_slider_filters_detections_and_viewer_marks_their_position(open_page, stills):
    path, rows = detect(stills)
    page, counts = open_page(path), set()
    for fraction in (0.9, 0.6, 0.3, 0):
        threshold = move_slider(page, fraction)
        kept = [row for row in rows if float(row["score"]) >= threshold]
        counts.add(len(kept))
        expect(locate_total(page, "Detections")).to_have_text(str(len(kept)))
        frame_count = len({row["source"] for row in kept})
        expect(locate_total(page, "Frames with any")).to_have_text(f"{frame_count} of 3")
        expect(page.locator(".card")).to_have_count(len(kept))
    assert max(counts) == 4 and len(counts) >= 3
    expect(page.locator("#left-out")).to_have_count(0)
    expect(page.locator("#failures")).to_contain_text("<i>broken.png")

    page.set_viewport_size({"width": 600, "height": 600})
    page.locator(".open").first.click()
    expect(page.locator("#viewer-title")).to_contain_text(MARKUP)
    frame = page.locator("#viewer-frame img").bounding_box()
    ring = page.locator(".ring.chosen").bounding_box()
    for start, extent, size, centre in [("x", "width", 128, 30), ("y", "height", 96, 20)]:
        fraction = (ring[start] + ring[extent] / 2 - frame[start]) / frame[extent]
        assert fraction * size - 0.5 == pytest.approx(centre, abs=0.5)
    button = page.locator("#viewer-verdict .right")
    expect(button).to_be_in_viewport(ratio=1)
    button.click()
    expect(button).to_be_focused()
    page.keyboard.press("ArrowRight")
    reload_page(page)
    expect(page.locator("#viewer-title")).to_contain_text("b.npy")


def test_marks_survive_other_runs_and_open_as_a_dataset(open_page, stills, tmp_path):
    page = open_page(detect(stills)[0])
    page.locator(".card .wrong").last.click()
    page.locator(".open").first.click()
    press_keys(page, "r", "e", "r")  # The second frame still has an unmarked detection.
    expect(page.locator("#complete")).to_be_disabled()
    page.keyboard.press("Escape")
    page.locator(".card .right").first.dblclick()
    page.select_option("#frame-filter", "empty")
    page.click(".thumbnail")
    click_pixel(page, "#viewer-frame img", 80, 10)
    page.check("#complete")

    save_still(stills / "!first.npy", (50, 50, 300))
    page = open_page(detect(stills, threshold=4)[0])
    expect(page.locator("#marks")).to_have_text("2 right, 1 wrong, 1 missed")
    expect(page.locator(".card [aria-pressed=true]")).to_have_text(["Right", "Right", "Wrong"])
    dataset = fs.open_dataset(save_review(page, tmp_path / "review.csv"), "train")
    truths = {frame.source: truth for frame, truth in dataset}
    whole, partial, missed = (truths[str(stills / f"{n}.npy")] for n in (MARKUP, "b", "empty"))
    assert whole.complete and missed.complete and not partial.complete
    assert (*whole.targets.x, *whole.rejected.x) == pytest.approx((30, 100), abs=0.6)
    assert (*partial.targets.x, *partial.targets.y) == pytest.approx((64, 48), abs=0.6)
    assert (*missed.targets.x, *missed.targets.y) == (80, 10)

    page.locator(".card:has(.wrong[aria-pressed=true]) .clear").click()
    rows = read_csv(save_review(page, tmp_path / "cleared.csv"))
    assert [row["complete"] for row in rows if MARKUP in row["source"]] == ["0"]

    # Other footage at the same path does not inherit the marks.
    save_still(stills / "b.npy", (64, 48, 119))
    page = open_page(detect(stills)[0])
    expect(page.locator("#marks")).to_have_text("1 right, 0 wrong, 1 missed")
    (tmp_path / "bad.csv").write_text("source,x,y,verdict\nb.npy,1,2,maybe\n")
    assert "line 2: verdict" in load_review(page, tmp_path / "bad.csv")


def test_large_run_is_counted_whole_and_states_what_is_omitted(open_page, tmp_path):
    rng = np.random.default_rng(0)
    scores = np.round(1 - rng.uniform(0, 0.9, 60) ** 8, 6)
    tracks = [SyntheticTrack(rng.uniform(5, 90, (50, 2)), 10, score=score) for score in scores]
    run = write_run(tmp_path, SyntheticSequence(tracks), footage=True, command="detect")
    text = (run / "detections.csv").read_text()
    (run / "detections.csv").write_text(text.replace(",track,", ",feature,", 1))
    page = open_page(write_report(run, max_frames=8))
    expect(page.locator("#left-out")).to_contain_text("8 of the 100 frames")
    expect(page.locator("#left-out")).to_contain_text("of the 3,000 detections")
    threshold = move_slider(page, 0.3)
    expect(locate_total(page, "Detections")).to_have_text(f"{50 * (scores >= threshold).sum():,}")
    move_slider(page, 0)
    page.click("#more")
    expect(page.locator(".open").nth(96)).to_be_focused()
    headlines = page.locator(".card b").all_inner_texts()
    assert {float(text) for text in headlines if 0.9999 < float(text) < 1}


def test_run_without_detections_or_footage_has_a_page(open_page, tmp_path):
    page = open_page(write_report(write_run(tmp_path, SyntheticSequence([], ("gone.npy",)))))
    expect(locate_total(page, "Detections")).to_have_text("0")
    expect(page.locator("#failures")).to_contain_text("gone.npy")
    expect(page.locator("#save")).to_be_disabled()


def test_report_never_replaces_an_input(tmp_path):
    run = write_run(tmp_path, SyntheticSequence([], frame_count=2), footage=True)
    (tmp_path / "link.html").hardlink_to(tmp_path / "clip.npy")
    for path in (tmp_path / "clip.npy", tmp_path / "link.html", run / "detections.csv"):
        with pytest.raises(fs.UsageError, match="would replace the input"):
            write_run_report(run, path)


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({}, ["motion"]),
        ({"method": "cascade"}, ["cascade"]),
        ({"method": "lci"}, ["motion"]),
        (
            {"model_file": "/my models/a.faintspot"},
            ["/my models/a.faintspot", "--method", "motion"],
        ),
    ],
)
def test_training_command_starts_from_the_reviewed_model(record, expected):
    defaults = {"command": "track", "method": "motion", "model": "sha256:0", "polarity": "dark"}
    commands = build_training_commands(defaults | record)
    model_name = shlex.split(commands["use"])[-1]
    options = [*expected, "--polarity", "dark", "--out", model_name, "--overwrite"]
    assert shlex.split(commands["train"]) == [
        "faintspot",
        "train",
        "review.csv",
        "--from",
        *options,
    ]
