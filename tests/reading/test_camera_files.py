"""Public camera files, with values from their makers' tools and from ExifTool."""

import numpy as np
import pytest

import faintspot as fs
from faintspot.io.clocks import read_start_clock
from faintspot.io.frames import get_frame_rate
from reading.scenes import collect_until_error

EXPECTED = {
    "flir_2frames.seq": (2, (480, 640), (17220, 20817)),
    "flir_2frames.csq": (2, (768, 1024), (13721, 16295)),
    "cacophony_v2.cptv": (100, (120, 160), (2654, 2948)),
    "dji_xts.jpg": (1, (512, 640), (3750, 6107)),
    "flir_repeated_chunk_number.jpg": (1, (120, 160), (17059, 18266)),
    "yuyv422.avi": (2, (16, 256), (0, 255)),
    "p2pro_recreated.jpg": (1, (192, 256), None),
    "bare.hevc": (6, (64, 80), None),
    "joined.ts": (120, (256, 320), None),
    "size_change.h264": (60, (96, 160), None),
    "image_in_subifd.tif": (1, (64, 80), None),
    "three_frames.tif": (3, (64, 80), None),
    "dark_with_caption.jpg": (1, (512, 512), None),
}


@pytest.fixture
def files(data):
    return data / "odd-files"


@pytest.mark.parametrize("name", EXPECTED)
def test_frame_count_shape_and_range(name, files):
    frame_count, shape, value_range = EXPECTED[name]
    frames = list(fs.read_frames(files / name))
    assert [frame.index for frame in frames] == list(range(frame_count))
    assert frames[0].shape == shape
    assert value_range in (None, (frames[0].pixels.min(), frames[0].pixels.max()))


def test_lost_packet_costs_no_frame_and_is_named(files):
    frames, error = collect_until_error(fs.read_frames(files / "lost_packet.ts"))
    assert [frame.index for frame in frames] == list(range(301))
    assert error.indices == tuple(range(15, 30))


def test_times_and_rates(files):
    assert get_frame_rate(files / "rate15_jitter.mp4") == pytest.approx(15, rel=0.01)
    assert get_frame_rate(files / "cacophony_v2.cptv") == pytest.approx(9, rel=0.01)
    assert [frame.time for frame in fs.read_frames(files / "flir_2frames.csq")] == [0, 0.034]
    assert read_start_clock(files / "dji_xts.jpg").value.tzinfo is None


def test_targets_are_detected_once(files):
    detector = fs.load()
    target = detector(fs.read_frame(files / "p2pro_recreated.jpg"))
    np.testing.assert_allclose([target.x, target.y], [[100], [70]], atol=0.5)
    assert len(detector(fs.read_frame(files / "lepton_telemetry.png"))) == 1
    frames = fs.read_frames(files / "interlaced_12px.mp4")
    assert [len(detector(frame)) for frame in frames] == [1] * 22
