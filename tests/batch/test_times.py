"""Times, clocks, joined files, event clips and events."""

import json
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from faintspot.core.detections import Detections
from faintspot.io.name_groups import split_cameras
from faintspot.ops.overlay import Overlay, format_time_caption
from faintspot.tracking.summary import TrackSummarizer

from .scenes import (
    TOP_HAT,
    decode_video,
    get_video_duration,
    make_passes,
    parse_rows,
    read_files,
    read_table,
    save_image,
    save_video,
    select_columns,
)

START = "2026-06-01T21:30:00+02:00"


def read_record(directory="run"):
    return json.loads(Path(directory, "run.json").read_text())


@pytest.mark.parametrize("command", ["detect", "track"])
def test_time_and_clock_follow_timestamps_through_rate_changes_and_pauses(cli, command):
    times = [*np.arange(8) * 0.04, *(0.4 + np.arange(6) * 0.1), *(3600.5 + np.arange(6) * 0.04)]
    save_video("a.mkv", make_passes(20, (0, 20)), times=times)
    result = cli(command, "a.mkv", *TOP_HAT, "--start", START, "--out", "run")
    rows = read_table("run/detections.csv")
    assert [float(row["time"]) for row in rows] == pytest.approx(times, abs=1e-6)
    assert select_columns(rows, "clock")[::19] == [
        ("2026-06-01T21:30:00.000+02:00",),
        ("2026-06-01T22:30:00.700+02:00",),
    ]
    spans = read_table("run/spans.csv")
    assert select_columns(spans, "first_frame", "last_frame", "gap_cause") == [
        ("0", "13", "pause"),
        ("14", "19", ""),
    ]
    assert read_record()["gaps"][0]["end_time"] == 3600.5
    assert read_record()["clock_origin"] == "--start"
    assert "clock from --start" in result.err


def test_fps_is_reported_as_unused_for_a_file_with_timestamps(cli, tmp_path):
    path = save_video(tmp_path / "a.mkv", make_passes(2, (0, 20)))
    result = cli("detect", path, *TOP_HAT, "--fps", 10)
    assert "has timestamps, so --fps is not used" in result.err
    assert ",0.040," in result.out


def test_summary_separates_inputs_with_damaged_frames_from_failed_inputs(cli):
    frames = np.stack(make_passes(3, (0, 20))).astype(np.float32)
    frames[1] = np.nan
    np.save("a.npy", frames)
    result = cli("detect", "a.npy", "missing.npy", *TOP_HAT, "--out", "run")
    assert "2 inputs (1 failed, 1 with damaged frames)" in result.err


@pytest.mark.parametrize(
    ("file_clock", "arguments", "expected"),
    [
        ("2026-06-01T19:30:00Z", [], "2026-06-01T19:30:00.000+00:00"),
        ("2026-06-01T19:30:00Z", ["--start", "2026-06-02 03:00"], "2026-06-02T03:00:00.000"),
        ("1970-01-01T00:00:05Z", [], ""),
        (None, [], ""),
    ],
)
def test_clock_comes_from_start_then_from_a_valid_file_clock(cli, file_clock, arguments, expected):
    save_video("a.mkv", make_passes(2, (0, 20)), clock=file_clock)
    cli("detect", "a.mkv", *TOP_HAT, *arguments, "--out", "run")
    assert read_table("run/detections.csv")[0]["clock"] == expected
    assert bool(read_record()["clock_origin"]) == bool(expected)


@pytest.mark.parametrize("command", ["detect", "track"])
def test_fps_times_a_directory_of_frames(cli, command):
    for index, pixels in enumerate(make_passes(6, (0, 20))):
        save_image(f"in/{index}.png", pixels)
    assert set(select_columns(parse_rows(cli(command, "in", *TOP_HAT).out), "time")) == {("",)}
    assert cli(command, "in", *TOP_HAT, "--start", START).status == 2
    rows = parse_rows(cli(command, "in", *TOP_HAT, "--fps", 4, "--duration", 1.1).out)
    assert [float(row["time"]) for row in rows] == [0, 0.25, 0.5, 0.75, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        *((["--start", text], "ISO 8601") for text in ("dusk", "01/06/2026 21:30", "2026-06-01")),
        *((["--fps", text], "--fps") for text in ("0", "nan", "inf")),
        (["--duration", "-1"], "--duration"),
        (["--clips"], "--clips needs --out"),
        (["--max-gap", "-1"], "max_gap"),
        (["b.mkv", "--start", START], "--join"),
    ],
)
def test_bad_timing_option_is_one_line(cli, arguments, message):
    result = cli("track", "a.mkv", *TOP_HAT, *arguments)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err


def test_tracks_table_has_times_points_heading_and_speed(cli):
    save_video("a.mkv", make_passes(30, (5, 20)), rate=10)
    cli("track", "a.mkv", *TOP_HAT, "--start", START, "--out", "run")
    (row,) = read_table("run/tracks.csv")
    expected = {"first_time": 0.5, "last_time": 2.4, "start_x": 10, "start_y": 20, "end_x": 48}
    expected |= {"end_y": 20, "heading": 90, "speed": 2, "speed_per_second": 20}
    assert {name: float(row[name]) for name in expected} == pytest.approx(expected, rel=0.02)
    assert row["last_clock"] == "2026-06-01T21:30:02.400+02:00"


def test_summary_has_path_length_speed_score_and_majority_class():
    summarizer, mask = TrackSummarizer(), [np.ones((1, 1), bool)]
    rows = [(0, 0, 0, 0.2, "bird"), (3, 4, 1, 0.4, "bat"), (9, 12, 5, 0.9, "bat")]
    for x, y, frame, score, label in rows:
        columns = {"x": [x], "y": [y], "left": [x], "top": [y], "score": [score], "label": [label]}
        summarizer.add_rows(Detections.of((20, 20), mask, track=[7], frame=frame, **columns))
    (summary,) = summarizer.end_tracks([7])
    assert (summary.row_count, summary.label, summary.speed_per_second) == (3, "bat", None)
    assert (summary.path_length, summary.speed, summary.score) == pytest.approx((15, 3, 0.5))
    assert (summary.heading, summarizer.open_tracks) == (143.1, {})


def test_max_gap_and_max_speed_limit_tracks(cli):
    frames = make_passes(20, (0, 20))
    frames[8:12] = make_passes(4)
    save_video("a.mkv", frames)

    def count_tracks(*arguments):
        rows = parse_rows(cli("track", "a.mkv", *TOP_HAT, *arguments).out)
        return len({row["track"] for row in rows})

    assert (count_tracks(), count_tracks("--max-gap", 2)) == (1, 2)
    assert count_tracks("--max-speed", 0.1) != 1


@pytest.mark.parametrize("method", [(*TOP_HAT, "--threshold", 5), ()], ids=["top-hat", "motion"])
def test_split_roost_gives_the_tracks_of_the_unsplit_one(cli, method):
    frames = make_passes(90, *((4 * index, 8 + 8 * (index * 2 % 5)) for index in range(17)))
    save_video("whole.mkv", frames)
    cuts = {"part9": (0, 31), "part10": (31, 33), "part11": (33, 90)}
    for name, (first, end) in cuts.items():
        save_video(f"night/{name}.mkv", frames[first:end])
    cli("track", "whole.mkv", *method, "--start", START, "--out", "whole")
    arguments = *method, "--start", START, "--join", "--out"
    assert cli("track", "night", *arguments, "run").status == 0
    rows, expected = read_table("run/detections.csv"), read_table("whole/detections.csv")
    for row in rows:
        row["frame"] = str(int(row["frame"]) + cuts[Path(row["source"]).stem][0])
    columns = [name for name in rows[0] if name != "source"]
    assert select_columns(rows, *columns) == select_columns(expected, *columns)
    tracks, expected = read_table("run/tracks.csv"), read_table("whole/tracks.csv")
    columns = [name for name in tracks[0] if not name.endswith(("source", "_frame"))]
    assert select_columns(tracks, *columns) == select_columns(expected, *columns)
    assert len(tracks) >= 15
    assert any(row["source"] != row["last_source"] for row in tracks)
    assert Path("run/mot/part9.txt").read_text() == Path("whole/mot/whole.txt").read_text()
    cli("track", *sorted(Path("night").iterdir()), *arguments, "glob", "--threads", 2)
    assert read_files("glob")["tracks.csv"] == read_files("run")["tracks.csv"]


@pytest.mark.parametrize(
    ("second_clock", "second_timestamp", "expected_start"),
    [
        ("19:30:00", 0, 1),  # Chapters share one clock.
        ("19:30:02", 0, 1),  # Within the rounding of clocks.
        ("19:40:00", 0, 600),
        ("19:30:00", 1, 1),
        ("19:30:00", 31, 31),  # A segment is missing from one running timeline.
    ],
)
def test_only_a_real_gap_between_files_ends_tracks(
    cli, second_clock, second_timestamp, expected_start
):
    frames = make_passes(20, (0, 20))
    save_video("night/a.mkv", frames[:10], 10, clock="2026-06-01T19:30:00Z")
    times = second_timestamp + np.arange(10) / 10
    save_video("night/b.mkv", frames[10:], 10, times, f"2026-06-01T{second_clock}Z")
    cli("track", "night", *TOP_HAT, "--join", "--start", START, "--out", "run")
    row = read_table("run/detections.csv")[10]
    assert (row["source"], row["frame"], float(row["time"])) == ("night/b.mkv", "0", expected_start)
    expected_clock = datetime.fromisoformat(START) + timedelta(seconds=expected_start)
    assert datetime.fromisoformat(row["clock"]) == expected_clock
    has_gap = expected_start > 1
    assert (len(read_table("run/tracks.csv")), read_record()["gap_count"]) == (1 + has_gap, has_gap)


@pytest.mark.parametrize("has_clocks", [False, True])
def test_unreadable_file_in_a_join_never_shifts_later_clocks(cli, has_clocks):
    frames = make_passes(20, (0, 20))
    save_video("night/1.mkv", frames[:10], clock=has_clocks and "2026-06-01T19:30:00Z")
    Path("night/2.mkv").write_bytes(b"no video")
    save_video("night/3.mkv", frames[10:], clock=has_clocks and "2026-06-01T19:35:00Z")
    assert cli("track", "night", *TOP_HAT, "--join", "--start", START, "--out", "run").status == 1
    assert select_columns(read_table("run/tracks.csv"), "source", "first_clock") == [
        ("night/1.mkv", "2026-06-01T21:30:00.000+02:00"),
        ("night/3.mkv", "2026-06-01T21:35:00.000+02:00" if has_clocks else ""),
    ]


@pytest.mark.parametrize(
    ("clock_seconds", "expected_starts"),
    [
        ([0, 0, 0, 60], [0, 5, 10, 60]),  # Three chapters, then another recording.
        ([0, 6, 12, 18], [0, 5, 10, 18]),  # A second is lost after each file.
        ([0, 5, 10, 15], [0, 5, 10, 15]),
    ],
)
def test_clock_errors_do_not_accumulate_over_joined_files(cli, clock_seconds, expected_starts):
    for index, seconds in enumerate(clock_seconds):
        clock = datetime.fromisoformat(START) + timedelta(seconds=seconds)
        save_video(f"night/{index}.mkv", make_passes(5), rate=1, clock=clock.isoformat())
    save_image("night/1 snapshot.png", make_passes(1)[0])
    cli("track", "night", *TOP_HAT, "--join", "--start", START, "--out", "run")
    assert [float(row["start_time"]) for row in read_table("run/inputs.csv")] == expected_starts


def test_join_orders_by_clock_and_keeps_directories_apart(cli):
    frames = make_passes(20, (0, 20))
    for camera in ("east", "west"):
        save_video(f"in/{camera}/z.mkv", frames[:10], 10, clock="2026-06-01T19:30:00Z")
        save_video(f"in/{camera}/a.mkv", frames[10:], 10, clock="2026-06-01T19:30:01Z")
    cli("track", "in", *TOP_HAT, "--join", "--out", "run")
    assert select_columns(read_table("run/tracks.csv"), "source", "track", "frames") == [
        ("in/east/z.mkv", "1", "20"),
        ("in/west/z.mkv", "1", "20"),
    ]


def test_clips_cover_each_pass_with_margins_and_overlapping_passes_share_one(cli):
    save_video("a.mkv", [f[:47, :63] for f in make_passes(150, (20, 12), (30, 32), (100, 20))], 10)
    cli("track", "a.mkv", *TOP_HAT, "--out", "run", "--clips")
    first, second, third = (row["clip"] for row in read_table("run/tracks.csv"))
    assert first == second != third
    assert {f"clips/{path.name}" for path in Path("run/clips").iterdir()} == {first, third}
    for name, frame_count in ((first, 10 + 30 + 10), (third, 10 + 20 + 10)):
        path = Path("run", name)
        images, content = decode_video(path), path.read_bytes()
        assert (len(images), images[0].shape) == (frame_count, (48, 64, 3))
        assert get_video_duration(path) == pytest.approx(frame_count / 10, abs=0.01)
        assert content.index(b"moov") < content.index(b"mdat")
        assert b"avc1" in content
        has_ring = [np.ptp(image[:34], axis=2).max() > 60 for image in images]
        assert has_ring.index(True) == 10


def test_events_are_json_lines_that_agree_with_the_tracks_table(cli):
    save_video("a.mkv", make_passes(70, (0, 12), (45, 32)), clock="2026-06-01T19:30:00Z")
    out = cli("track", "a.mkv", *TOP_HAT, "--events", "--out", "run").out
    assert out == cli("track", "a.mkv", *TOP_HAT, "--events").out
    events = [json.loads(line) for line in out.splitlines()]
    assert select_columns(events, "event", "track", "frame", "time") == [
        ("start", 1, 0, 0),
        ("end", 1, 19, 0.76),
        ("start", 2, 45, 1.8),
        ("end", 2, 64, 2.56),
    ]
    assert events[3]["clock"] == read_table("run/tracks.csv")[1]["last_clock"]


def test_overlay_plays_at_the_speed_of_jittered_footage(cli):
    times = np.arange(30) / 15 + np.random.default_rng(0).uniform(0, 0.02, 30)
    save_video("a.mkv", make_passes(30), rate=100, times=times)
    cli("detect", "a.mkv", *TOP_HAT, "--out", "run", "--overlay")
    assert get_video_duration("run/overlays/a.mp4") == pytest.approx(2, abs=0.1)
    assert len(decode_video("run/overlays/a.mp4")) == 30


def test_overlay_shows_the_time_outside_the_frame():
    caption = format_time_caption(7, 3725.5, datetime.fromisoformat(START))
    assert caption == ["21:30:00.00", "2026-06-01 +02:00", "+1:02:05.50", "frame 7"]
    pixels = make_passes(1)[0]
    images = [Overlay().draw(pixels, Detections.of(pixels.shape), text) for text in ([], caption)]
    changed_rows = np.flatnonzero((images[0] != images[1]).any(axis=(1, 2)))
    assert changed_rows.min() >= len(pixels)


@pytest.mark.parametrize(
    "cameras",
    [
        [["left.mp4"], ["right.mp4"]],
        [["barn_01.mp4", "barn_02.mp4"], ["pond_02.mp4", "pond_03.mp4"]],
        [["ch01_213000.dav", "ch01_214500.dav"], ["ch02_213002.dav"]],
        [["*_barn.png"], ["*_pond.png"]],
        [["cam0_*.png"], ["cam1_*.png"]],
        [["cam0"], ["cam1"]],
        [["clip1_*.png", "clip2_*.png"]],
        [["GOPR0007.MP4", "GP010007.MP4", "GP020007.MP4"]],
        [["night.mkv", "night (2).mkv", "dawn.mkv"]],
        [["cam_1.mp4", "cam_2.mp4", "cam_3.mp4"]],
        [["ir_001.seq", "ir_002.seq"]],
    ],
    ids=str,
)
def test_recordings_are_grouped_by_camera(cameras):
    assert split_cameras([name for names in cameras for name in names]) == cameras


def test_join_keeps_the_left_and_right_frames_of_a_directory_apart(cli):
    for side, row in [("left", 10), ("right", 30)]:
        for index, pixels in enumerate(make_passes(12, (0, row))):
            save_image(f"frames/{index:03}_{side}.png", pixels)
    cli("track", "frames", "--join", "--fps", 25, *TOP_HAT, "--out", "run")
    assert (
        select_columns(read_table("run/tracks.csv"), "track", "first_time") == [("1", "0.000")] * 2
    )
