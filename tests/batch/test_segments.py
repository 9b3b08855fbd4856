"""A recording that is cut into segments gives the files of a serial run."""

import shutil
from collections import Counter
from math import inf
from pathlib import Path

import numpy as np
import pytest
import tifffile
from reading.videos import write_video

from faintspot.batch.segments import checkpoints, plan
from faintspot.batch.segments.records import FrameRecord
from faintspot.batch.segments.stitching import TrackStitcher
from faintspot.batch.stages import TrackingStage
from faintspot.core.detections import Detections
from faintspot.io.frame_lookup import _seek_frames
from faintspot.io.frames import read_frames
from faintspot.io.video_decoder import VideoDecoder

from .scenes import TOP_HAT, make_passes, read_files, read_table, save_image, save_video

FRAME_COUNT = 240
COUNTS = make_passes(FRAME_COUNT, (5, 10), (48, 24), (59, 38), (100, 10), (115, 30), (170, 20))
GREY = [((pixels.astype(int) - 6900) // 2).clip(0, 255).astype(np.uint8) for pixels in COUNTS]
B_FRAMES = {"g": "20", "bf": "2", "crf": "10", "sc_threshold": "0"}
MPEG = {"g": "20", "bf": "2", "qmin": "1", "qmax": "2"}
VARIABLE_TIMES = [i * 1001 / 30_000 + 0.1 * (i // 25) + 5 * (i > 150) for i in range(FRAME_COUNT)]


@pytest.fixture
def analysed_segments(monkeypatch):
    """Cut at every 60th frame, and list the segments that this process analyses."""
    monkeypatch.setattr(plan, "MIN_RECORDING_FRAMES", 60)
    monkeypatch.setattr(plan, "SETTLING_FRAMES", 0)
    segments, worker_class = [], checkpoints.SegmentWorker

    def make_worker(settings, segment):
        segments.append(segment)
        return worker_class(settings, segment)

    monkeypatch.setattr(checkpoints, "SegmentWorker", make_worker)
    return segments


@pytest.fixture
def compare_runs(cli, monkeypatch, analysed_segments):
    def run_both(command, *arguments):
        """Assert that the results are equal, and return the rows of inputs.csv."""
        result = cli(command, *arguments, *TOP_HAT, "--out", "run")
        files = read_files("run")
        shutil.rmtree("run")
        with monkeypatch.context() as patch:
            patch.setattr(plan, "MIN_RECORDING_FRAMES", inf)
            expected = cli(command, *arguments, *TOP_HAT, "--out", "run")
        assert (result.status, result.out) == (expected.status, expected.out)
        expected_files = read_files("run")
        assert files.keys() == expected_files.keys()
        for name, content in expected_files.items():
            assert files[name] == content, name
        assert len(read_table("run/detections.csv")) > 30
        return read_table("run/inputs.csv")

    return run_both


@pytest.mark.parametrize(
    ("name", "codec", "options", "times"),
    [
        ("variable.mp4", "libx264", B_FRAMES, VARIABLE_TIMES),
        ("open.mkv", "libx264", B_FRAMES | {"x264-params": "open-gop=1"}, None),
        ("open.ts", "mpeg2video", MPEG, None),
        ("packed.avi", "mpeg4", MPEG, None),
    ],
)
def test_video_segments_give_every_file_of_a_serial_run(
    compare_runs, analysed_segments, name, codec, options, times
):
    write_video(Path(name), GREY, codec, options=options, times=times)
    compare_runs("track", name, "--clips", "--events", "--start", "2026-06-01T21:30:00")
    assert [bool(segment.lead_in.keyframe) for segment in analysed_segments] == [0, 1, 1, 1]


def test_workers_give_the_masks_and_overlay_of_a_serial_run(compare_runs, analysed_segments):
    save_video("night.mkv", COUNTS)
    compare_runs("track", "night.mkv", "--masks", "--overlay", "--coco", "--threads", 2)
    assert not analysed_segments
    assert len(read_table("run/tracks.csv")) == 6


def test_lost_frames_keep_their_indices_in_later_segments(compare_runs, analysed_segments):
    path = write_video(Path("night.ts"), GREY, options=B_FRAMES)
    content = path.read_bytes()
    packet_count = len(content) // 188
    path.write_bytes(content[: packet_count // 10 * 188] + content[packet_count // 8 * 188 : -900])
    (row,) = compare_runs("track", path)
    assert "lost frames" in row["error"] and "truncated" in row["error"]
    assert analysed_segments[-1].lead_in.keyframe


def test_directory_segments_report_the_unreadable_stills(
    compare_runs, analysed_segments, monkeypatch
):
    monkeypatch.setattr(plan, "_MAX_TRACKER_DELAY", 1)  # Still 120 is then the last of its task.
    for index, pixels in enumerate(COUNTS):
        save_image(f"frames/{index}.png", pixels[:40] if index in (48, 49, 200) else pixels)
    for index in (30, 120, 181):
        Path(f"frames/{index}.png").write_bytes(b"broken")
    (row,) = compare_runs("track", "frames", "--fps", 30, "--masks", "--clips")
    assert (row["damaged_frames"], len(analysed_segments)) == ("6", 4)


@pytest.mark.parametrize("name", ["stack.npy", "stack.tif"])
def test_stack_segments_report_the_frames_without_data(compare_runs, analysed_segments, name):
    stack = np.array(COUNTS, np.float32)
    stack[[30, 120, 200]] = np.nan
    np.save("stack.npy", stack)
    tifffile.imwrite("stack.tif", stack, compression="zlib")
    (row,) = compare_runs("track", name)
    assert (row["damaged_frames"], len(analysed_segments)) == ("3", 4)


@pytest.mark.parametrize("arguments", [(), ("--duration", 27)])
def test_joined_files_keep_their_gaps_and_failures(compare_runs, analysed_segments, arguments):
    for start, stop, second in [(0, 50, 0), (50, 125, 2), (125, 175, 25), (175, 240, 27)]:
        clock = f"2026-06-01T21:30:{second:02}Z"
        save_video(f"night/{second}.mkv", COUNTS[start:stop], clock=clock)
    Path("night/26.mkv").write_bytes(b"broken")
    compare_runs("track", "night", "--join", "--clips", *arguments)
    assert len(analysed_segments) > 2


def test_detect_segments_give_the_rows_of_a_serial_run(compare_runs, analysed_segments):
    write_video(Path("night.mp4"), GREY, options=B_FRAMES, times=VARIABLE_TIMES)
    compare_runs("detect", "night.mp4", "--duration", 7)
    assert len(analysed_segments) > 1


@pytest.mark.parametrize(("name", "interval"), [("bare.h264", "20"), ("one-keyframe.mp4", "999")])
def test_video_that_cannot_seek_is_read_from_its_start(
    compare_runs, analysed_segments, name, interval
):
    write_video(Path(name), GREY, options=B_FRAMES | {"g": interval})
    compare_runs("track", name)
    assert not any(segment.lead_in.keyframe for segment in analysed_segments)


def test_timestamps_that_restart_keep_the_time_axis(compare_runs):
    halves = [
        write_video(Path(f"{start}.ts"), GREY[start : start + 120], options=B_FRAMES).read_bytes()
        for start in (0, 120)
    ]
    Path("night.ts").write_bytes(b"".join(halves))
    compare_runs("track", "night.ts")


def test_seek_to_a_wrong_frame_is_detected_and_repaired(
    compare_runs, analysed_segments, monkeypatch
):
    seek = VideoDecoder.seek
    monkeypatch.setattr(
        VideoDecoder,
        "seek",
        lambda self, point: seek(self, point._replace(number=point.number + 1)),
    )
    write_video(Path("night.mp4"), GREY, options=B_FRAMES)
    compare_runs("track", "night.mp4")
    assert (analysed_segments[-1].end, analysed_segments[-1].lead_in.keyframe) == (None, None)


def test_detector_failure_at_the_start_of_a_segment_is_reported(
    cli, analysed_segments, monkeypatch
):
    process = TrackingStage.process

    def process_first_segment_only(*arguments):
        if len(analysed_segments) > 1:
            raise MemoryError("no room")
        return process(*arguments)

    monkeypatch.setattr(TrackingStage, "process", process_first_segment_only)
    result = cli("track", save_video("night.mkv", COUNTS), *TOP_HAT)
    assert result.status == 1 and "MemoryError: no room" in result.err


@pytest.mark.parametrize(("is_replaced", "expected_count"), [(False, 2), (True, 4)])
def test_resume_analyses_only_the_unfinished_segments(
    cli, analysed_segments, monkeypatch, is_replaced, expected_count
):
    arguments = "track", save_video("night.mkv", COUNTS), *TOP_HAT, "--clips", "--out"
    make_worker = checkpoints.SegmentWorker

    def make_two_workers(*worker_arguments):
        if len(analysed_segments) == 2:
            raise SystemExit(137)
        return make_worker(*worker_arguments)

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "SegmentWorker", make_two_workers)
        assert cli(*arguments, "resumed").status == 137
    analysed_segments.clear()
    if is_replaced:
        save_video("night.mkv", COUNTS[::-1])
    assert cli(*arguments, "resumed", "--resume").status == 0
    assert len(analysed_segments) == expected_count
    cli(*arguments, "whole")
    assert read_files("resumed") == read_files("whole")


@pytest.mark.parametrize(("name", "codec"), [("a.ts", "mpeg2video"), ("a.mp4", "libx265")])
def test_seek_for_a_report_gives_the_frames_of_a_serial_read(tmp_path, name, codec):
    path = write_video(tmp_path / name, GREY, codec, options={"g": "20", "bf": "2"})
    expected, indices = list(read_frames(path)), [3, 90, 91, 93, 151, 239]
    remaining = indices[::-1]
    frames = list(_seek_frames(path, remaining, None, FRAME_COUNT))
    assert [frame.index for frame in frames] == indices
    assert all((frame.pixels == expected[frame.index].pixels).all() for frame in frames)


def make_record(number, tracks, label="", ended=()):
    """`tracks` maps an ID to its x."""
    columns = dict.fromkeys(("y", "left", "top", "score"), [0] * len(tracks))
    rows = Detections.of(
        (8, 64),
        [np.ones((1, 1), bool)] * len(tracks),
        x=list(tracks.values()),
        track=list(tracks),
        label=[label] * len(tracks),
        **columns,
    )
    return FrameRecord(0, number, number, None, (8, 64), rows, ended)


def add_record(stitcher, *arguments, **options):
    record = make_record(*arguments, **options)
    return stitcher.add(record, record.detections)


def test_stitcher_pairs_tracks_by_their_last_common_row():
    stitcher = TrackStitcher(overlap=4, is_learned=True)
    for number in range(4):
        add_record(stitcher, number, {1: 10, 2: 20, 3: 30})
    swapped, last = {7: 10, 5: 20}, {5: 10.4, 7: 20}
    stitcher.start_segment([make_record(1, swapped), make_record(2, swapped), make_record(3, last)])
    rows, started, ended = add_record(stitcher, 4, {4: 50, 7: 21, 5: 11})
    assert (rows.track.tolist(), rows.x.tolist()) == ([1, 2, 4], [11, 21, 50])
    assert (started, ended) == ((4,), (3,))


def test_class_is_kept_until_the_segment_has_seen_as_many_rows():
    stitcher = TrackStitcher(overlap=4, is_learned=True)
    for number in range(20):
        add_record(stitcher, number, {1: 10}, "bird")
    stitcher.start_segment([make_record(number, {1: 10}, "drone") for number in range(16, 20)])
    labels = [add_record(stitcher, n, {1: 10}, "drone")[0].label[0] for n in range(20, 40)]
    assert Counter(labels) == {"bird": 12, "drone": 8}
