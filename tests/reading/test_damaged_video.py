import pickle

import av
import numpy as np
import pytest

from faintspot import FileError, read_frames
from faintspot.io.errors import format_index_ranges
from faintspot.io.frames import read_frames_at
from reading.scenes import collect_until_error, make_scene, save_file
from reading.videos import write_video

FRAME_COUNT = 60
FRAMES = [make_scene(index // 2, position=(20, index)) for index in range(FRAME_COUNT)]
TRANSPORT_PACKET_SIZE = 188
ENCODINGS = {
    "ffv1.mkv": ("ffv1", "gray", {"level": "3"}),
    "ffv1.avi": ("ffv1", "gray", {"level": "3"}),
    "mjpeg.avi": ("mjpeg", None, {}),
    "h264.mp4": ("libx264", None, {"crf": "8"}),
    "h264.ts": ("libx264", None, {"crf": "8"}),
    "hevc.ts": ("libx265", None, {"crf": "8"}),
    "mpeg2.ts": ("mpeg2video", None, {}),
}


def write_clip(directory, name):
    codec, pixel_format, options = ENCODINGS[name]
    return write_video(
        directory / name,
        FRAMES,
        codec,
        pixel_format,
        options={"g": "10", **options},
        container_options={"movflags": "faststart"} if name.endswith("mp4") else None,
    )


def assert_unlisted_frames_are_exact(frames, error, originals):
    assert [frame.time for frame in frames] == pytest.approx([f.index / 25 for f in frames])
    for frame in frames:
        if frame.index not in error.indices:
            np.testing.assert_array_equal(frame.pixels, originals[frame.index].pixels)


@pytest.mark.parametrize("name", ENCODINGS)
def test_reading_continues_after_damage_with_correct_indices(name, tmp_path, capfd):
    path = write_clip(tmp_path, name)
    originals, data = list(read_frames(path)), path.read_bytes()
    size = 8 * TRANSPORT_PACKET_SIZE
    capfd.readouterr()
    for fraction in np.arange(0.3, 0.62, 0.04):
        start = int(len(data) * fraction) // TRANSPORT_PACKET_SIZE * TRANSPORT_PACKET_SIZE
        replacement = b"" if name.endswith("ts") else bytes(size)
        save_file(path, data[:start] + replacement + data[start + size :])
        frames, error = collect_until_error(read_frames(path))
        assert frames[-1].index == FRAME_COUNT - 1
        assert 0 < len(error.indices) <= 25
        assert {frame.index for frame in frames} | set(error.indices) == set(range(FRAME_COUNT))
        assert format_index_ranges(list(error.indices)) in str(error)
        assert_unlisted_frames_are_exact(frames, error, originals)
    assert [frame.index for frame in read_frames_at(path, [59, 2])] == [2, 59]
    assert pickle.loads(pickle.dumps(error)).indices == error.indices
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", ENCODINGS)
def test_truncated_video_yields_its_start_and_reports_its_end(name, tmp_path):
    path = write_clip(tmp_path, name)
    originals, data = list(read_frames(path)), path.read_bytes()
    for fraction in (0.5, 0.6, 0.71, 0.9):
        frames, error = collect_until_error(
            read_frames(save_file(path, data[: int(len(data) * fraction) | 1]))
        )
        assert 0 < len(frames) < FRAME_COUNT
        assert_unlisted_frames_are_exact(frames, error, originals)
        assert "truncated" in str(error)
        assert "it ended at frame" in str(error)


def test_truncation_between_frames_is_reported(tmp_path):
    data = write_clip(tmp_path, "ffv1.avi").read_bytes()
    last_chunk = data.rindex(b"00dc", 0, data.rindex(b"idx1"))
    frames, error = collect_until_error(
        read_frames(save_file(tmp_path / "a.avi", data[:last_chunk]))
    )
    assert len(frames) == FRAME_COUNT - 1
    assert "ended at frame 59" in str(error)


def test_mp4_without_index_is_reported(tmp_path):
    data = write_video(tmp_path / "a.mp4", FRAMES, "mpeg4").read_bytes()
    with pytest.raises(FileError, match=r"lacks the MP4 index.*frame 0"):
        next(read_frames(save_file(tmp_path / "a.mp4", data[: len(data) // 2])))


@pytest.mark.parametrize("codec", ["libx264", "libx265", "mpeg2video"])
def test_joined_segments_are_read_whole_with_increasing_times(codec, tmp_path):
    segments = [write_video(tmp_path / "a.ts", FRAMES[:n], codec).read_bytes() for n in (7, 30, 12)]
    frames = list(read_frames(save_file(tmp_path / "a.ts", b"".join(segments))))
    assert [frame.index for frame in frames] == list(range(49))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(49) / 25)


@pytest.mark.parametrize("name", ["a.h264", "a.ts"])
def test_frame_size_can_change(name, tmp_path):
    larger = [np.kron(frame, np.ones((2, 2), np.uint8)) for frame in FRAMES[:5]]
    parts = [write_video(tmp_path / name, frames).read_bytes() for frames in (FRAMES[:5], larger)]
    frames = list(read_frames(save_file(tmp_path / name, b"".join(parts))))
    assert [frame.shape for frame in frames] == [(48, 64)] * 5 + [(96, 128)] * 5
    assert [frame.index for frame in frames] == list(range(10))


def test_joined_segments_with_different_packet_identifiers_are_read_and_reported(tmp_path):
    segments = [
        write_video(tmp_path / "a.ts", FRAMES[:9], container_options=options).read_bytes()
        for options in ({}, {"mpegts_start_pid": "300"})
    ]
    frames, error = collect_until_error(
        read_frames(save_file(tmp_path / "a.ts", b"".join(segments)))
    )
    assert len(frames) == 17
    assert "a frame was lost where the packet identifier changed" in str(error)


@pytest.mark.parametrize("name", ["a.mp4", "a.flv"])
def test_unreadable_appended_file_is_reported(name, tmp_path):
    data = write_video(tmp_path / name, FRAMES[:9]).read_bytes()
    _, error = collect_until_error(read_frames(save_file(tmp_path / name, 2 * data)))
    assert "has another file appended, which must be read on its own: it ended at frame 9" in str(
        error
    )


def test_index_ranges_are_abbreviated():
    assert format_index_ranges([3, 15, 16, 17, 40]) == "3, 15 to 17, 40"
    assert format_index_ranges(list(range(0, 100, 2))).endswith("38 and 30 more")


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.h264", "libx264", {"bf": "0"}),
        ("b.h264", "libx264", {}),
        ("a.hevc", "libx265", {}),
        ("a.m2v", "mpeg2video", {"bf": "2"}),
    ],
)
def test_frames_lost_from_a_bare_stream_keep_later_indices(name, codec, options, tmp_path):
    scene = [make_scene(position=(20, index)) for index in range(FRAME_COUNT)]
    path = write_video(tmp_path / name, scene, codec, options={"g": "20", **options})
    originals, data = list(read_frames(path)), path.read_bytes()
    with av.open(path) as container:
        offsets = [packet.pos for packet in container.demux(video=0)]
    for start, stop in [(25, 26), (27, 30)]:
        path.write_bytes(data[: offsets[start]] + data[offsets[stop] :])
        frames, error = collect_until_error(read_frames(path, fps=25))
        assert frames[-1].index == FRAME_COUNT - 1
        assert_unlisted_frames_are_exact(frames, error, originals)


@pytest.mark.parametrize("fill_size", [0, 1])
def test_frames_lost_from_wmv_are_told_from_a_pause(fill_size, tmp_path):
    noise = np.random.default_rng(0).integers(0, 255, (FRAME_COUNT, 96, 128), np.uint8)
    times = [(index + 9 * (index > 50)) / 25 for index in range(FRAME_COUNT)]
    path = write_video(tmp_path / "a.wmv", noise, "wmv2", times=times)
    originals, data = list(read_frames(path)), path.read_bytes()
    with av.open(path) as container:
        start, stop = np.array([packet.pos for packet in container.demux(video=0)])[[20, 24]]
    path.write_bytes(data[:start] + bytes(fill_size * (stop - start)) + data[stop:])
    frames, error = collect_until_error(read_frames(path))
    assert {21, 22, 23} <= set(error.indices) < set(range(12, 40))
    assert all(frame.time == originals[frame.index].time for frame in frames)
