"""The page of a `track` run, in headless Chromium."""

import csv
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from counting.synthetic_runs import SyntheticSequence, SyntheticTrack, make_path, write_run
from playwright.sync_api import expect
from report.page_helpers import (
    MARKUP,
    click_pixel,
    load_review,
    press_keys,
    read_csv,
    reload_page,
    save_review,
    write_report,
)

import faintspot as fs
from faintspot.cli.main import app
from faintspot.report.runs import write_run_report

START = "2026-06-01T23:59:53+02:00"
FORMAT_1 = Path(__file__).parents[1] / "counting" / "format_1"
CLEAR_STORAGE = """() => {
    localStorage.clear();
    store.database.close();
    return awaitRequest(indexedDB.deleteDatabase(DATABASE_NAME)).then(() => {});
}"""


def make_tracks(track_count):
    """Parallel tracks from left to right, which start 3 frames apart with falling scores."""
    rows = 4 + 4 * np.arange(track_count)
    return [
        SyntheticTrack(make_path((19, y), (109, y)), 3 * index, score=0.9 - index / 100)
        for index, y in enumerate(rows)
    ]


def draw_line(page, start=(64, 0), end=(64, 95)):
    page.click("#draw-line")
    for point in (start, end):
        click_pixel(page, "#map", *point)


def expect_totals(page, *cells):
    expect(page.locator("#count-rows .total td")).to_have_text([str(cell) for cell in cells])


def test_two_tabs_share_marks_and_a_saved_review_loads_back(open_page, tmp_path):
    path = write_report(write_run(tmp_path, SyntheticSequence(make_tracks(22))))
    first, second, idle = (open_page(path) for _ in range(3))
    idle.evaluate("store.merge = () => false")  # A frozen tab receives no events.
    second.select_option("#track-order", "doubtful")
    for _ in range(10):
        first.keyboard.press("r")
        second.keyboard.press("w")
    idle.locator(".track-row[role=option]").nth(10).click()
    idle.keyboard.press("w")
    expect(second.locator("#marks")).to_have_text("10 accepted, 11 rejected, 1 to go")
    reload_page(first)
    expect(first.locator("#track-title")).to_have_text("Track 11")
    expect(first.locator("#unsaved")).to_be_visible()
    review = save_review(first, tmp_path / "review.csv")
    expect(second.locator("#unsaved")).to_be_hidden()
    assert [row["verdict"] for row in read_csv(review)] == ["right"] * 100 + ["wrong"] * 110

    second.close()
    idle.close()
    first.evaluate(CLEAR_STORAGE)
    reload_page(first)
    expect(first.locator("#marks")).to_have_text("0 accepted, 0 rejected, 22 to go")
    first.keyboard.press("r")
    assert "1 of its marks differ from unsaved ones" in load_review(first, review)
    expect(first.locator("#marks")).to_have_text("11 accepted, 10 rejected, 1 to go")
    first.keyboard.press("Control+z")
    expect(first.locator("#marks")).to_have_text("1 accepted, 0 rejected, 21 to go")


def test_review_by_track_updates_counts_that_the_command_repeats(open_page, tmp_path, monkeypatch):
    fragments = [
        SyntheticTrack(make_path((10, 80), (55, 80)), 20),
        SyntheticTrack(make_path((75, 80), (120, 80)), 33),
    ]
    sources = (f"{MARKUP}.npy", "b.npy")
    sequence = SyntheticSequence([*make_tracks(3), *fragments], sources, 25, clock=START)
    run = write_run(tmp_path, sequence, footage=True)
    with (run / "tracks.csv").open("a", encoding="utf-8", newline="") as file:
        csv.writer(file).writerow([sources[0], 1, *[0] * 5, "", 0, *[""] * 10, "clips/#1.mp4", ""])
    page = open_page(write_report(run))
    page.set_viewport_size({"width": 600, "height": 700})
    expect(page.locator("#track-verdict")).to_be_in_viewport(ratio=1)
    expect(page.locator("#clip")).to_have_attribute("href", "run/clips/%231.mp4")
    expect(page.locator(".track-row[role=option]").first).to_contain_text("23:59:53")
    expect(page.locator("#player-caption")).to_contain_text(f"frame 3 of {MARKUP}")

    draw_line(page)
    expect_totals(page, "line1", 3, 0, 3)
    page.locator("#track-verdict .wrong").dblclick()
    expect_totals(page, "line1", 2, 0, 2)
    press_keys(page, "w", "z", "c")
    expect(page.locator("#track-title")).to_have_text("Track 2")
    page.keyboard.insert_text(MARKUP)
    press_keys(page, "Enter", "j", "ArrowRight", "j")
    expect(page.locator("#message")).to_contain_text("at the same time")
    click_pixel(page, "#map", 30, 80)
    page.keyboard.press("j")
    timeline = page.locator("#timeline svg")
    timeline.click(position={"x": timeline.bounding_box()["width"] - 30, "y": 50})
    page.keyboard.press("j")
    expect(page.locator("#track-title")).to_have_text("Track 4 + 5")
    expect_totals(page, "line1", 3, 0, 3)

    page.fill("#pass-time", "23:59:57")
    page.click("#pass-out")
    page.locator(".thumbnail").nth(44).click()
    page.check("#link-missed")
    for x in (90, 40):
        click_pixel(page, "#viewer-frame img", x, 50)
        page.keyboard.press("ArrowRight")
    page.keyboard.press("Escape")
    page.fill("#boundaries input", f"{MARKUP}=64,0,64,95")
    page.keyboard.press("Enter")
    expect_totals(page, MARKUP, 3, 2, 1)

    monkeypatch.chdir(tmp_path)
    page.select_option("#period", "5000")
    review = save_review(page, tmp_path / "review.csv")
    arguments = shlex.split(page.inner_text("#count-command"))[1:]
    output = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
    rows = list(csv.DictReader(output.splitlines()))
    expected = [("2", "0", "1"), ("1", "2", "0")]
    assert [(row["in"], row["out"], row[f"in_{MARKUP}"]) for row in rows] == expected
    dataset = fs.open_dataset(review)
    assert dataset.sequential and dataset.classes == (MARKUP,)


def test_format_1_run_has_a_page_that_loads_its_review(open_page, tmp_path):
    write_run_report(FORMAT_1 / "run", tmp_path / "page.html")
    page = open_page(tmp_path / "page.html")
    load_review(page, FORMAT_1 / "review.csv")
    expect(page.locator("#marks")).to_have_text("1 accepted, 1 rejected, 1 to go")
    page.click("#draw-line")
    for y in (1, 46):
        click_pixel(page, "#map", 32, y, (64, 48))
    expect_totals(page, "line1", 1, 1, 0)


def make_random_tracks(rng, track_count):
    """Whole-pixel walks, which often land exactly on a boundary or a vertex."""
    tracks = []
    for _ in range(track_count):
        steps = rng.normal(0, rng.choice([1, 4, 30]), (rng.integers(1, 25), 2))
        points = (rng.uniform(20, 80, 2) + steps.cumsum(axis=0)).clip(0, 95)
        points = points.round(rng.choice([0, 3]))
        tracks.append(SyntheticTrack(points, rng.integers(150), rng.choice(["", "bat", "bird"])))
    return tracks


RANDOM_EDITS = """(specs) => {
    let seed = 1;
    const pick = (items) => items[(seed = (seed * 48271) % 2147483647) % items.length];
    for (const [type, spec] of specs) replaceBoundary(null, parseBoundary(type, spec));
    store.onChange = resolveReview;
    for (let step = 0; step < 150; step++) {
        const [track, other] = [pick(run.tracks), pick(run.tracks)];
        const row = pick(track.rows);
        const verdict = pick(["right", "wrong"]);
        reportErrors(pick([
            () => setTrackVerdict(track, verdict),
            () => setTrackClass(track, "moth"),
            () => joinTracks(track, other),
            () => store.edit([createAnnotation("detection", [formatDetection(row)], { verdict })]),
            () => addMissedPass(pick(review.boundaries), pick([1, -1]), track.lastFrame, "owl"),
        ]));
    }
    renderReview();
}"""
COUNT_BY_PERIOD = """(period) => review.boundaries.flatMap((boundary) =>
    [...Map.groupBy(listCrossings(boundary), (item) => item.className)].flatMap(([name, group]) =>
        run.timelines
            .flatMap((_, timeline) => countByPeriod(group, timeline, period))
            .map((counts, index) => [boundary.name, name, index, counts.in, counts.out])))"""


@pytest.mark.parametrize(
    ("timing", "every", "period"),
    [({"fps": 29.97, "clock": START, "pauses": {1: 2.5}}, "2s", 2000), ({"fps": None}, "25f", 25)],
)
def test_page_and_command_agree_on_random_reviews(open_page, tmp_path, timing, every, period):
    rng = np.random.default_rng(period)
    tracks = make_random_tracks(rng, 240)
    # Another run of the same footage: some tracks are missing, some cut in two, and all displaced.
    other_tracks = [
        SyntheticTrack(track.points[start:stop] + 0.5, track.first_frame + start, track.label)
        for track in tracks[20:]
        for start, stop in ([(0, 6), (7, None)] if rng.random() < 0.3 else [(0, None)])
    ]
    specs = [
        ("line", "a=50,20,50,70"),
        ("line", "b=0,10.5,127,80.25"),
        ("zone", "c=30,30,70,30,50,45,70,70,30,70"),
        ("zone", "d=40,10,40,90,44,90,44,10"),
    ]
    for run_tracks in (tracks, other_tracks):
        run = write_run(
            tmp_path,
            SyntheticSequence(run_tracks, ("a.npy", "b.npy"), **timing),
            SyntheticSequence(tracks[:20], ("c.npy",), 180, timing["fps"]),
        )
        page = open_page(write_report(run))
        if run_tracks is tracks:
            page.evaluate(RANDOM_EDITS, specs)
        review = save_review(page, tmp_path / "review.csv")
        rows = fs.count(run, every=every, review=review, by_class=True).rows
        periods = list(dict.fromkeys((row["source"], row["start"]) for row in rows))
        expected = [
            [row["name"], row["class"], periods.index((row["source"], row["start"])), *counts]
            for row in rows
            if any(counts := (row["in"], row["out"]))
        ]
        actual = [row for row in page.evaluate(COUNT_BY_PERIOD, period) if any(row[3:])]
        assert len(expected) > 50 and sorted(actual) == sorted(expected)
        totals = fs.count(run, review=review).rows
        expect_totals(page, *(row[key] for row in totals for key in ("name", "in", "out", "net")))
        page.close()
