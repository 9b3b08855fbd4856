import subprocess
import sys
import threading

import av
import cv2
import numpy as np
import pytest

import faintspot as fs
from faintspot import FileError, read_frame, read_frames
from faintspot.io.frames import get_frame_count, get_frame_rate, is_sequence
from faintspot.io.inputs import find_inputs
from faintspot.io.prefetch import prefetch_items
from reading.scenes import collect_until_error, make_scene, save_file
from reading.videos import write_video

FRAMES = [make_scene(seed) for seed in range(8)]
DEEP_FRAMES = [frame.astype(np.uint16) * 60 + 17 for frame in FRAMES]


@pytest.mark.parametrize("suffix", ["MKV", "AVI"])
def test_16_bit_counts_are_preserved(suffix, tmp_path):
    path = write_video(tmp_path / f"a.{suffix.lower()}", DEEP_FRAMES, "ffv1", "gray16le")
    path = path.rename(tmp_path / f"12:30 %d 热.{suffix}")
    frames = list(read_frames(path))
    np.testing.assert_array_equal([frame.pixels for frame in frames], DEEP_FRAMES)
    assert [frame.time for frame in frames] == pytest.approx(np.arange(8) / 25)
    assert (get_frame_count(path), get_frame_rate(path)) == (8, 25)


@pytest.mark.parametrize("pixel_format", ["gray", "yuv420p", "yuv422p10le", "bgr0", "gray12le"])
def test_each_pixel_format_gives_the_scene(pixel_format, tmp_path):
    frames = list(read_frames(write_video(tmp_path / "a.avi", FRAMES[:2], "ffv1", pixel_format)))
    assert np.corrcoef(frames[1].pixels.ravel(), FRAMES[1].ravel())[0, 1] > 0.999


@pytest.mark.parametrize("pixel_format", ["yuyv422", "uyvy422", "yvyu422", "nv12", "nv21"])
def test_packed_yuv_keeps_all_256_luma_levels(pixel_format, tmp_path):
    ramp = np.tile(np.arange(256, dtype=np.uint8), (16, 1))
    chroma = np.full_like(ramp, 128)
    if pixel_format.startswith("nv"):
        data = ramp.tobytes() + chroma[:8].tobytes()
    else:
        data = np.dstack([chroma, ramp] if pixel_format == "uyvy422" else [ramp, chroma]).tobytes()
    with av.open(tmp_path / "a.nut", "w") as container:
        stream = container.add_stream("rawvideo", 25, width=256, height=16, pix_fmt=pixel_format)
        packet = av.Packet(data)
        packet.stream, packet.pts, packet.dts, packet.is_keyframe = stream, 0, 0, True
        container.mux(packet)
    np.testing.assert_array_equal(next(read_frames(tmp_path / "a.nut")).pixels, ramp)


@pytest.mark.parametrize(
    ("name", "codec", "container_format"),
    [
        *(("a.hevc", "libx265", "hevc"), ("a.h265", "libx265", "hevc")),
        *(("a.264", "libx264", "h264"), ("a.3gp", "libx264", "3gp")),
        *(("a.m2v", "mpeg2video", "mpeg2video"), ("a.vob", "mpeg2video", "vob")),
        *(("a.mp4", "mjpeg", "mjpeg"), ("a.y4m", "wrapped_avframe", "yuv4mpegpipe")),
    ],
)
def test_recorder_suffixes_are_listed_and_decoded(name, codec, container_format, tmp_path):
    path = write_video(tmp_path / name, FRAMES, codec, container_format=container_format)
    assert [item.path for item in find_inputs([tmp_path])] == [path]
    assert [frame.index for frame in read_frames(path)] == list(range(8))


@pytest.mark.parametrize("image_format", ["PNG", "JPEG", "TIFF"])
def test_image_with_video_suffix_is_read_as_image(image_format, tmp_path):
    expected = read_frame(save_file(tmp_path / "a.png", format=image_format)).pixels
    path = save_file(tmp_path / "a.mp4", format=image_format)
    np.testing.assert_array_equal(read_frame(path).pixels, expected)
    assert not is_sequence(path)


@pytest.mark.parametrize("container_format", ["mp4", "mpegts", "h264", "flv"])
def test_video_with_image_suffix_is_read_as_video(container_format, tmp_path):
    path = write_video(tmp_path / "a.png", FRAMES, container_format=container_format)
    assert len(list(read_frames(path))) == 8


def make_interlaced_frames(first_row, frame_count=16):
    """Return frames whose two fields show a target 6 pixels apart, and its x in the first."""
    rng = np.random.default_rng(0)
    rows, columns = np.indices((64, 240))
    first_field_x = 20 + 12 * np.arange(frame_count)
    offsets = 6 * (rows % 2 != first_row)
    distances = [(rows - 30.5) ** 2 + (columns - x - offsets) ** 2 for x in first_field_x]
    frames = [60 + 100 * np.exp(-d / 4.5) + rng.normal(0, 1.5, d.shape) for d in distances]
    return [frame.astype(np.uint8) for frame in frames], first_field_x


@pytest.mark.parametrize(("first_row", "x264_parameters"), [(0, "tff=1"), (1, "bff=1")])
def test_interlaced_target_is_detected_once_per_frame(first_row, x264_parameters, tmp_path):
    frames, expected_x = make_interlaced_frames(first_row)
    options = {"x264-params": x264_parameters, "crf": "10"}
    path = write_video(tmp_path / "a.mp4", frames, options=options, first_field=first_row)
    detector = fs.load()
    detections = [detector(frame) for frame in read_frames(path)]
    assert [len(table) for table in detections] == [1] * len(frames)
    assert [table.x[0] for table in detections] == pytest.approx(expected_x, abs=0.5)


def test_unflagged_interlacing_is_recognised_from_the_second_frame(tmp_path):
    frames, expected_x = make_interlaced_frames(0)
    path = write_video(tmp_path / "a.avi", frames, "mjpeg", options={"qmax": "2"})
    detector = fs.load()
    detections = [detector(frame) for frame in read_frames(path)][1:]
    assert [len(table) for table in detections] == [1] * 15
    assert [table.x[0] for table in detections] == pytest.approx(expected_x[1:], abs=0.5)


def test_progressive_video_with_stripes_and_row_noise_is_unchanged(tmp_path):
    rng = np.random.default_rng(0)
    frames = [make_scene(index, position=(20, 6 * index)) // 2 for index in range(10)]
    for frame in frames:
        frame += rng.integers(0, 20, (48, 1), np.uint8)
        frame[30:40:2, :20] += 100
    path = write_video(tmp_path / "a.mkv", frames, "ffv1", "gray")
    np.testing.assert_array_equal([frame.pixels for frame in read_frames(path)], frames)


def test_playlist_with_video_suffix_opens_no_other_file(tmp_path):
    write_video(tmp_path / "clip.mkv", FRAMES)
    playlist = save_file(tmp_path / "a.mp4", "ffconcat version 1.0\nfile clip.mkv\n")
    with pytest.raises(FileError):
        next(read_frames(playlist))


def test_false_colour_video_is_inverted_or_rejected(tmp_path):
    def read_coloured(palette):
        frames = [cv2.applyColorMap(frame, palette)[..., ::-1].copy() for frame in FRAMES[:3]]
        return next(read_frames(write_video(tmp_path / "a.mkv", frames, "ffv1")))

    assert np.abs(read_coloured(cv2.COLORMAP_INFERNO).pixels - FRAMES[0].astype(int)).mean() < 2
    with pytest.raises(FileError, match="false-colour"):
        read_coloured(cv2.COLORMAP_HSV)


def test_stills_are_read_without_importing_pyav(tmp_path):
    code = "import sys, faintspot as fs; fs.read_frame(sys.argv[1]); assert 'av' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, save_file(tmp_path / "a.png")], check=True)


def test_prefetch_preserves_order_and_error_and_is_bounded():
    producer_threads = []

    def produce_numbers():
        for number in range(50):
            producer_threads.append(threading.get_ident())
            yield number
        raise FileError("clip", "ends here")

    prefetched = prefetch_items(produce_numbers(), 3)
    assert next(prefetched) == 0
    prefetched.close()
    assert len(producer_threads) <= 4
    assert threading.get_ident() not in producer_threads
    numbers, error = collect_until_error(prefetch_items(produce_numbers()))
    assert (numbers, error.cause) == (list(range(50)), "ends here")


def test_tag_that_is_not_utf8_is_ignored(tmp_path):
    path = write_video(tmp_path / "a.avi", FRAMES, "ffv1", metadata={"title": "Nachtflug"})
    path.write_bytes(path.read_bytes().replace(b"Nachtflug", b"Nachtfl\xfcg"))
    assert len(list(read_frames(path))) == 8
