import gzip
from datetime import UTC, datetime, timedelta

import imagecodecs
import numpy as np
import pytest
from cptv import CPTVWriter
from cptv.frame import Frame as CptvFrame

from faintspot import FileError, read_frame, read_frames
from faintspot.io.clocks import read_start_clock
from faintspot.io.frames import get_frame_count, get_frame_rate
from faintspot.io.inputs import find_sequences
from reading.flir_files import build_fff
from reading.scenes import collect_until_error, make_scene, save_file

COUNTS = [make_scene(seed, (120, 160)).astype(np.uint16) * 9 + 7000 for seed in range(6)]
TIMES = [0, 0.1, 0.2, 0.3, 5, 5.1]
START = datetime(2026, 6, 1, 19, 30, tzinfo=UTC)
ENCODERS = {"a.seq": np.ndarray.tobytes, "a.csq": imagecodecs.jpegls_encode}


def build_containers(encode=np.ndarray.tobytes):
    return [
        build_fff(bytes(encode(counts)), counts.shape, capture_time=START.timestamp() + time)
        for counts, time in zip(COUNTS, TIMES, strict=True)
    ]


def assert_frames_match(frames, indices):
    assert [frame.index for frame in frames] == list(indices)
    assert [frame.time for frame in frames] == pytest.approx([TIMES[i] for i in indices])
    np.testing.assert_array_equal([frame.pixels for frame in frames], [COUNTS[i] for i in indices])


@pytest.mark.parametrize("name", ENCODERS)
@pytest.mark.parametrize("padding", [b"", bytes(100)])
def test_flir_recording_has_counts_times_and_clock(name, padding, tmp_path):
    path = save_file(tmp_path / name, padding + padding.join(build_containers(ENCODERS[name])))
    assert_frames_match(list(read_frames(path)), range(6))
    assert (get_frame_count(path), get_frame_rate(path)) == (6, pytest.approx(10, abs=1e-3))
    assert read_start_clock(path).value.isoformat() == "2026-06-01T21:30:00+02:00"


def test_flir_frame_is_decoded_if_only_its_end_marker_is_missing(tmp_path):
    data = b"".join(build_containers(imagecodecs.jpegls_encode))
    assert_frames_match(list(read_frames(save_file(tmp_path / "a.csq", data[:-2]))), range(6))


@pytest.mark.parametrize("name", ENCODERS)
@pytest.mark.parametrize("index", [2, 5])
@pytest.mark.parametrize("damage", [lambda data: data[:-900], lambda data: bytes(99) + data[99:]])
def test_damaged_flir_frame_is_named_and_the_others_are_kept(name, index, damage, tmp_path):
    containers = build_containers(ENCODERS[name])
    containers[index] = damage(containers[index])
    frames, error = collect_until_error(
        read_frames(save_file(tmp_path / name, b"".join(containers)))
    )
    assert_frames_match(frames, [i for i in range(6) if i != index])
    assert error.indices == (index,)


def test_directory_of_fff_files_is_one_timed_sequence(tmp_path):
    for index, container in enumerate(build_containers()):
        save_file(tmp_path / f"{index}.fff", container)
    assert [item.path for item in find_sequences([tmp_path])] == [tmp_path]
    assert_frames_match(list(read_frames(tmp_path)), range(6))
    assert read_start_clock(tmp_path).value == START
    np.testing.assert_array_equal(read_frame(tmp_path / "3.fff").pixels, COUNTS[3])


def test_seq_file_of_another_maker_is_rejected(tmp_path):
    with pytest.raises(FileError, match="not a FLIR recording"):
        next(read_frames(save_file(tmp_path / "a.seq", b"\xed\xfe\0\0" + bytes(2000))))


def write_cptv(path):
    with path.open("wb") as file:
        writer = CPTVWriter(file)
        writer.timestamp = START
        writer.background_frame = CptvFrame(COUNTS[0] // 2, timedelta(), timedelta(), 0, 0, True)
        writer.write_header()
        for counts, time in zip(COUNTS, TIMES, strict=True):
            writer.write_frame(CptvFrame(counts, timedelta(seconds=60 + time), timedelta(), 0, 0))
        writer.close()
    return path


def test_cptv_recording_has_counts_times_and_clock(tmp_path):
    path = write_cptv(tmp_path / "a.cptv")
    assert_frames_match(list(read_frames(path)), range(6))
    assert read_start_clock(path) == (START, "CPTV header")
    assert get_frame_rate(path) == pytest.approx(10)


def test_truncated_cptv_yields_its_start_and_reports_its_end(tmp_path):
    data = write_cptv(tmp_path / "a.cptv").read_bytes()
    for truncated in (
        data[: len(data) // 2],
        data[:-8],
        gzip.compress(gzip.decompress(data)[:-99]),
    ):
        frames, error = collect_until_error(read_frames(save_file(tmp_path / "a.cptv", truncated)))
        assert_frames_match(frames, range(len(frames)))
        assert f"ended at frame {len(frames)}" in str(error)
