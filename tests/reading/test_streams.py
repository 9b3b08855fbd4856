import io
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise

import numpy as np
import pytest

import faintspot as fs
from faintspot import FileError, UsageError, read_frames
from faintspot.io import connections, frame_queue
from faintspot.io.streams import LiveStream
from reading.scenes import make_scene
from reading.servers import (
    HOST,
    TEST_TIMEOUT,
    find_free_port,
    make_responder,
    publish_video,
    send_video,
    serve_tcp,
    wait_until,
)
from reading.videos import write_video

FRAMES = [make_scene(index, position=(20, 10 + index)) for index in range(40)]
READ_STDIN = """
import sys, time, faintspot as fs
raw = fs.RawLayout((48, 64), ">u2") if sys.argv[1] == "raw" else None
for frame in fs.read_frames("-", raw):
    time.sleep(1.2 * (frame.index == 0 and raw is None))
    print(frame.index, frame.time, frame.pixels.sum(), flush=True)
"""


def encode_clip(container_format, frames=FRAMES, **arguments):
    return write_video(
        io.BytesIO(), frames, container_format=container_format, **arguments
    ).getvalue()


def make_sender(container_format, frame_count=None, header=b"", codec="libx264"):
    def send(connection):
        connection.sendall(header)
        with connection.makefile("wb", buffering=0) as file:
            send_video(file, container_format, threading.Event(), frame_count, codec)

    return send


def get_error(address):
    with pytest.raises((FileError, UsageError)) as caught:
        next(read_frames(address))
    assert caught.value.__cause__ is caught.value.__context__ is None
    assert "s3cret" not in "".join(traceback.format_exception(caught.value))
    return str(caught.value)


@pytest.fixture
def no_drops(monkeypatch):
    monkeypatch.setattr(frame_queue, "MAX_DELAY", TEST_TIMEOUT)


def test_tcp_stream_has_sender_times_and_ends_at_duration(no_drops):
    def send_and_wait(connection):
        connection.sendall(encode_clip("mpegts"))
        connection.recv(1)

    before = datetime.now(UTC)
    with serve_tcp(send_and_wait) as port, LiveStream(f"tcp://{HOST}:{port}", duration=1) as stream:
        frames = list(stream)
    assert [frame.time for frame in frames] == pytest.approx(np.arange(25) / 25)
    assert (stream.dropped_frame_count, stream.frame_rate) == (0, pytest.approx(25))
    assert before - timedelta(seconds=2) < stream.start_clock.value < datetime.now(UTC)


def test_udp_stream_is_read():
    address = f"udp://{HOST}:{find_free_port(socket.SOCK_DGRAM)}"
    with publish_video(f"{address}?pkt_size=188", "mpegts"):
        frames = list(islice(read_frames(address), 5))
    assert [frame.shape for frame in frames] == [(48, 64)] * 5


def test_http_mjpeg_frames_are_timed_by_arrival_or_fps(no_drops):
    header = b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=ffmpeg\r\n\r\n"
    with serve_tcp(make_sender("mpjpeg", header=header, codec="mjpeg")) as port:
        times = [frame.time for frame in islice(read_frames(f"http://{HOST}:{port}/"), 8)]
        nominal = [frame.time for frame in islice(read_frames(f"http://{HOST}:{port}/", fps=5), 3)]
    assert all(earlier < later for earlier, later in pairwise(times))
    assert nominal == pytest.approx([0, 0.2, 0.4])


def test_each_lost_connection_is_recorded_as_a_gap(no_drops):
    with serve_tcp(make_sender("mpegts", 10)) as port, LiveStream(f"tcp://{HOST}:{port}") as stream:
        items = list(islice(stream.read_with_losses(), 27))
    frames = [item for item in items if item is not None][:25]
    assert {index for index, item in enumerate(items) if item is None} <= {10, 20, 21}
    assert [frame.index for frame in frames] == list(range(25))
    gaps = [gap for gap in stream.gaps if gap.cause == "the stream ended"][:2]
    assert [gap.start for gap in gaps] == pytest.approx([frames[i].time + 0.04 for i in (9, 19)])
    assert [gap.end for gap in gaps] == pytest.approx([frames[i].time for i in (10, 20)])


def test_loss_is_signalled_once_and_an_open_gap_ends_at_duration(no_drops):
    clips = [encode_clip("mpegts", FRAMES[:10])]
    with (
        serve_tcp(lambda connection: connection.sendall(clips.pop() if clips else b"")) as port,
        LiveStream(f"tcp://{HOST}:{port}", duration=1.5) as stream,
    ):
        items = list(stream.read_with_losses())
    assert [item and item.index for item in items] == [*range(10), None]
    assert stream.gaps == [(0.4, 1.5, "the stream ended")]


def test_slow_consumer_loses_old_frames_and_each_is_counted(monkeypatch):
    monkeypatch.setattr(frame_queue, "MAX_DELAY", 0.1)
    with serve_tcp(make_sender("mpegts")) as port, LiveStream(f"tcp://{HOST}:{port}") as stream:
        frames = iter(stream)
        first = next(frames)
        wait_until(lambda: stream.dropped_frame_count >= first.index + 10)
        second = next(frames)
    assert second.index > first.index + 10
    assert stream.dropped_frame_count >= second.index - 1


def test_queue_memory_is_bounded():
    queue, frame = frame_queue.FrameQueue(), fs.Frame(np.zeros((1024, 1024), np.uint16))
    for _ in range(1000):
        queue.put(frame, time.monotonic() + TEST_TIMEOUT)
    queue.close()
    remaining_count = sum(1 for _ in iter(lambda: queue.get(0), None))
    assert (remaining_count, queue.dropped_count) == (64, 1000 - 64)


def test_http_file_loses_no_frame_and_ends(monkeypatch):
    monkeypatch.setattr(frame_queue, "MAX_DELAY", 0)
    body = encode_clip("matroska")
    with serve_tcp(make_responder(f"HTTP/1.0 200 OK\r\nContent-Length: {len(body)}", body)) as port:
        tables = list(fs.track(f"http://{HOST}:{port}/clip.mkv", "top-hat"))
    assert len(tables) == len(FRAMES)


def test_stop_event_ends_a_stalled_stream():
    stop = threading.Event()
    with serve_tcp(lambda connection: stop.set() or connection.recv(1)) as port:
        assert list(read_frames(f"tcp://{HOST}:{port}", stop=stop)) == []


@pytest.mark.parametrize("input_format", ["nut", "raw"])
def test_stdin_loses_no_frame(input_format):
    counts = np.array(FRAMES, np.uint16) * 60
    data = counts.astype(">u2").tobytes()
    if input_format == "nut":
        data = encode_clip("nut", counts, codec="ffv1", pixel_format="gray16le")
    command = [sys.executable, "-c", READ_STDIN, input_format]
    output = subprocess.run(command, input=data, capture_output=True, check=True).stdout.decode()
    times = [None if input_format == "raw" else index / 25 for index in range(40)]
    assert output.splitlines() == [f"{i} {times[i]} {counts[i].sum()}" for i in range(40)]


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_interrupt_ends_a_blocked_read_of_stdin():
    code = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)" + READ_STDIN
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", code, "raw"], **pipes) as process:
        process.stdin.write(bytes(48 * 64 * 2 * 20))
        process.stdin.flush()
        assert process.stdout.readline().startswith(b"0 ")
        process.send_signal(signal.SIGINT)
        assert process.wait(TEST_TIMEOUT) == -signal.SIGINT


@pytest.mark.parametrize("protocol", ["rtsp", "http", "tcp"])
def test_closed_port_and_silent_server_are_reported(protocol, monkeypatch):
    prefix = f"{protocol}://user:s3cret#?@{HOST}"
    assert "refused" in get_error(f"{prefix}:{find_free_port()}/a?password=s3cret")
    monkeypatch.setattr(connections, "TIMEOUT", 0.3)
    with serve_tcp(lambda connection: connection.makefile("rb").read()) as port:
        assert "timed out" in get_error(f"{prefix}:{port}/a")


@pytest.mark.parametrize("protocol", ["rtsp", "http"])
@pytest.mark.parametrize(("status", "cause"), [(401, "authentication failed"), (404, "no stream")])
def test_error_status_is_reported(protocol, status, cause):
    header = f'{protocol.upper()}/1.0 {status} No\r\nCSeq: 1\r\nWWW-Authenticate: Basic realm="a"'
    with serve_tcp(make_responder(header)) as port:
        assert cause in get_error(f"{protocol}://user:s3cret@{HOST}:{port}/a")


def test_redirects_playlists_and_proxies_are_not_followed(monkeypatch):
    other_connections = []
    with serve_tcp(other_connections.append) as other_port:
        other = f"{HOST}:{other_port}"
        monkeypatch.setenv("http_proxy", f"http://{other}")
        monkeypatch.delenv("no_proxy", raising=False)
        for protocol in ("http", "rtsp"):
            header = (
                f"{protocol.upper()}/1.0 302 Found\r\nCSeq: 1\r\nLocation: {protocol}://{other}/"
            )
            with serve_tcp(make_responder(header)) as port:
                assert "redirects" in get_error(f"{protocol}://{HOST}:{port}/a")
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nhttp://{other}/a.ts\n"
        with serve_tcp(make_responder("HTTP/1.0 200 OK", playlist.encode())) as port:
            assert "playlist" in get_error(f"http://{HOST}:{port}/a.m3u8")
    assert not other_connections


def test_missing_camera_device_is_reported():
    assert get_error("/dev/video987").startswith("/dev/video987: cannot be opened")
