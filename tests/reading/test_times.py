import threading
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from faintspot import FileError, UsageError, read_frames
from faintspot.io.clocks import parse_container_clock, read_start_clock, read_start_timestamp
from faintspot.io.frames import get_frame_rate
from faintspot.io.timeline import Timeline
from reading.scenes import make_scene, save_file
from reading.videos import write_video

FRAMES = [make_scene(seed) for seed in range(30)]
WRAP_PERIOD = 2**33 / 90_000


def read_times(path, **arguments):
    return [frame.time for frame in read_frames(path, **arguments)]


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_variable_rates_and_pauses_are_preserved(suffix, tmp_path):
    times = np.cumsum([0] + [0.04] * 9 + [0.1] * 10 + [120] + [0.02] * 9)
    path = write_video(tmp_path / f"a.{suffix}", FRAMES, times=times + 5)
    assert read_times(path, fps=1) == pytest.approx(times, abs=1e-3)
    assert [frame.index for frame in read_frames(path)] == list(range(30))
    assert read_start_timestamp(path) == pytest.approx(5, abs=0.2)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_frame_rate_is_the_mean_despite_jitter(suffix, tmp_path):
    times = np.arange(30) / 15 + np.random.default_rng(0).integers(0, 3, 30) / 100
    path = write_video(tmp_path / f"a.{suffix}", FRAMES, times=times, options={"bf": "0"})
    assert get_frame_rate(path) == pytest.approx(15, rel=0.03)


@pytest.mark.parametrize("starts", [(WRAP_PERIOD - 0.5, 0), (50_000, 0), (90_000, 20), (5, 0)])
def test_transport_stream_wrap_and_reset_add_no_time(starts, tmp_path):
    segments = [
        write_video(tmp_path / "a.ts", FRAMES, times=start + np.arange(30) / 25).read_bytes()
        for start in starts
    ]
    times = read_times(save_file(tmp_path / "a.ts", b"".join(segments)))
    assert times == pytest.approx(np.arange(60) / 25, abs=1e-4)


def test_timeline_unwraps_any_number_of_times():
    timeline = Timeline(wrap_period=100)
    assert [timeline.advance((7 * n + 50) % 100) for n in range(99)] == [7 * n for n in range(99)]


@given(st.lists(st.none() | st.sampled_from([0, 0.04, 1]) | st.floats(0, 1e5), max_size=40))
def test_timeline_is_strictly_increasing(timestamps):
    timeline = Timeline(25)
    assert (np.diff([timeline.advance(timestamp) for timestamp in timestamps]) > 0).all()


@pytest.mark.parametrize(("name", "codec"), [("a.h264", "libx264"), ("a.mjpeg", "mjpeg")])
def test_bare_stream_has_times_only_from_fps(name, codec, tmp_path):
    path = write_video(tmp_path / name, FRAMES[:3], codec)
    assert (read_times(path), get_frame_rate(path)) == ([None] * 3, None)
    assert (read_times(path, fps=8), get_frame_rate(path, 8)) == ([0, 0.125, 0.25], 8)
    assert read_times(path, fps=8, duration=0.2) == [0, 0.125]
    with pytest.raises(FileError, match="requires fps"):
        read_times(path, duration=1)


def test_directory_has_times_from_fps_or_epoch_names(tmp_path):
    for name in (
        "a/1",
        "a/2",
        "b/1700000000.2",
        "b/1700000000.04",
        "b/1700000000",
        "c/t1700000000500",
    ):
        save_file(tmp_path / f"{name}.png")
    assert (read_times(tmp_path / "a"), read_start_clock(tmp_path / "a")) == ([None, None], None)
    assert read_times(tmp_path / "a", fps=4) == [0, 0.25]
    assert read_times(tmp_path / "b") == [0, 0.04, 0.2]
    assert read_start_clock(tmp_path / "b").value == datetime(2023, 11, 14, 22, 13, 20, tzinfo=UTC)
    assert read_start_clock(tmp_path / "c").value.microsecond == 500_000


@pytest.mark.parametrize("arguments", [{"fps": 0}, {"fps": float("nan")}, {"duration": -1}])
def test_invalid_timing_is_a_usage_error(arguments, tmp_path):
    with pytest.raises(UsageError, match=next(iter(arguments))):
        read_times(save_file(tmp_path / "a.png"), **arguments)


def test_stop_event_ends_a_file(tmp_path):
    stop = threading.Event()
    frames = read_frames(write_video(tmp_path / "a.mkv", FRAMES[:3]), stop=stop)
    next(frames)
    stop.set()
    assert list(frames) == []


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize("time", ["2026-06-01T19:30:00+00:00", "2000-01-01T00:00:09+00:00", None])
def test_container_clock_is_used_unless_it_is_unset(suffix, time, tmp_path):
    metadata = {"creation_time": time} if time else None
    clock = read_start_clock(write_video(tmp_path / f"a.{suffix}", FRAMES[:2], metadata=metadata))
    assert (clock and clock.value.isoformat()) == (time if time and time > "2026" else None)


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({}, "2026-06-01T19:30:00"),
        ({"com.android.version": "14"}, "2026-06-01T19:29:00+00:00"),
        (
            {"com.apple.quicktime.creationdate": "2026-06-01T21:29:58+0200"},
            "2026-06-01T21:29:58+02:00",
        ),
    ],
)
def test_camera_mp4_clock_has_a_zone_only_if_that_is_known(tags, expected):
    tags = {"creation_time": "2026-06-01T19:30:00.000000Z", **tags}
    assert parse_container_clock(tags, "mov,mp4", 60).value.isoformat() == expected


@pytest.mark.parametrize("offset", ["", "+02:00"])
def test_exif_clock_has_a_zone_only_if_one_is_recorded(offset, tmp_path):
    exif = Image.Exif()
    exif[0x8769] = {0x9003: "2026:06:01 21:30:00", 0x9011: offset or "   :  "}
    clock = read_start_clock(save_file(tmp_path / "a.jpg", exif=exif))
    assert clock.value.isoformat() == f"2026-06-01T21:30:00{offset}"
