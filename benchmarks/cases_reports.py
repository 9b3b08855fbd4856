"""Counting a run, writing the HTML pages, and using the largest of them in Chromium."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from timing import Case, run_command

import faintspot as fs
from faintspot.io.csv_text import format_row
from faintspot.io.run_files import read_inputs, read_record
from faintspot.io.run_schema import DETECTIONS, INPUTS, InputRow, get_columns
from faintspot.report.evaluation import write_evaluation_report
from faintspot.report.runs import write_run_report
from faintspot.synthesis.scenes import render_scene

SHAPE = (256, 320)
ROWS_PER_TRACK = 100
LINE, ZONE = "exit=160,0,160,256", "roost=40,40,120,30,140,200,30,180"
WAIT_FOR_PAINT = "() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def cases(scratch: Path, scale: int) -> Iterator[Case]:
    directory = scratch / "reports"
    directory.mkdir()
    page, footage = directory / "page.html", directory / "flock.npy"
    np.save(footage, render_flock(400 * scale))
    run = directory / "detect"
    run_command("detect", footage, "--method", "top-hat", "--threshold", 4, "--out", run)
    row_count = read_record(run)["detections"]
    yield Case(f"report of {row_count:,} detections", lambda: write_run_report(run, page))
    yield Case(
        "detect --sample --report",
        lambda: run_command("detect", "--sample", "--report", page, "--overwrite"),
    )

    footage = directory / "sky.npy"
    np.save(footage, np.random.default_rng(0).integers(20, 30, (400, *SHAPE), np.uint8))
    tracks = directory / "track"
    run_command("track", footage, "--method", "top-hat", "--fps", 25, "--out", tracks)
    write_random_tracks(tracks, 1000 * scale)
    yield Case(
        f"count of {1000 * scale * ROWS_PER_TRACK:,} rows, a line and a zone",
        lambda: run_command("count", tracks, "--line", LINE, "--zone", ZONE, "--every", "1s"),
    )
    write_random_tracks(tracks, 200 * scale)
    writing = Case(f"report of {200 * scale:,} tracks", lambda: write_run_report(tracks, page))
    yield writing
    if executable := shutil.which("chromium"):
        writing.run()
        yield from list_browser_cases(page, executable)

    (directory / "stills").mkdir()
    still = render_scene(SHAPE, np.random.default_rng(0))
    for index in range(10 * scale):
        np.save(directory / "stills" / f"{index}.npy", still)
    fs.inject(directory / "stills", directory / "set")
    result = fs.evaluate(fs.load("top-hat"), fs.open_dataset(directory / "set", "all"), curves=True)
    yield Case("report of an evaluation", lambda: write_evaluation_report([result], page))


def render_flock(frame_count: int) -> np.ndarray:
    """Return noise with a grid of 250 bright points, each of which is one detection."""
    pixels = np.random.default_rng(0).integers(20, 30, (frame_count, *SHAPE), np.uint8)
    grid = pixels[:, 12:250:25, 10:310:12]
    grid[:] = np.random.default_rng(1).integers(150, 255, grid.shape)
    return pixels


def write_random_tracks(run: Path, track_count: int) -> None:
    """Replace the detections of `run` by nearly straight tracks between random points."""
    [input_row] = read_inputs(run)
    rng = np.random.default_rng(0)
    starts, ends = rng.uniform(5, np.subtract(SHAPE[::-1], 5), (2, track_count, 2))
    points = np.linspace(starts, ends, ROWS_PER_TRACK, axis=1).reshape(-1, 2)
    points += rng.normal(0, 0.3, points.shape)
    first_frames = np.sort(rng.integers(input_row.frames - ROWS_PER_TRACK, size=track_count))
    frames = (first_frames[:, None] + np.arange(ROWS_PER_TRACK)).ravel()
    order, scores = np.argsort(frames, kind="stable"), rng.uniform(0.5, 1, track_count)
    header = (run / DETECTIONS).read_text().partition("\n")[0]
    columns = frames[order].tolist(), points[order].tolist(), (order // ROWS_PER_TRACK).tolist()
    with (run / DETECTIONS).open("w") as file:
        print(header, file=file)
        file.writelines(
            f"{input_row.source},{frame},{x:.3f},{y:.3f},{x - 1:.0f},{y - 1:.0f},3,3,9,"
            f"{scores[track]:.6g},{track + 1},,{frame / 25:.3f},,1\n"
            for frame, (x, y), track in zip(*columns, strict=True)
        )
    cells = ["" if cell is None else cell for cell in input_row._replace(detections=len(frames))]
    (run / INPUTS).write_text(format_row(*get_columns(InputRow)) + format_row(*cells))


def list_browser_cases(page: Path, executable: str) -> Iterator[Case]:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=["--disable-gpu"])
        tab = browser.new_page()

        def open_page() -> None:
            tab.goto(page.as_uri(), wait_until="commit")
            tab.wait_for_selector("#timeline .bars", state="attached")
            tab.evaluate(WAIT_FOR_PAINT)

        def reject_track() -> None:
            tab.keyboard.press("w")
            tab.evaluate(WAIT_FOR_PAINT)

        open_page()
        tab.evaluate("(spec) => replaceBoundary(null, parseBoundary('line', spec))", LINE)
        half = "run.tracks.slice(run.tracks.length / 2)"
        tab.evaluate(f"store.edit({half}.map((track) => annotateTracks([track], 'right')))")
        yield Case("open it in Chromium, half reviewed and with a line", open_page)
        yield Case("reject a track in it, until painted", reject_track)
