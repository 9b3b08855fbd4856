"""Stream servers on the loopback interface."""

import json
import socket
import socketserver
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from itertools import count

import av
import av.logging
import numpy as np

HOST = "127.0.0.1"
FRAME_RATE = 25
TEST_TIMEOUT = 60


def find_free_port(socket_type=socket.SOCK_STREAM):
    with socket.socket(type=socket_type) as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


def wait_until(condition):
    deadline = time.monotonic() + TEST_TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, "the condition was not met in time"
        time.sleep(0.02)


@contextmanager
def serve_tcp(handle_connection):
    """Call `handle_connection(socket)` for each client, and yield the port."""

    def handle(connection, client_address, server):
        with suppress(OSError, av.FFmpegError):
            handle_connection(connection)

    with socketserver.ThreadingTCPServer((HOST, 0), handle) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def make_responder(header, body=b""):
    """Return a connection handler that answers every request with `header` and `body`."""

    def respond(connection):
        if connection.recv(65536):
            connection.sendall(f"{header}\r\n\r\n".encode() + body)

    return respond


def send_video(destination, container_format, stop, frame_count=None, codec="libx264", **options):
    """Encode frames in real time until `stop` is set."""
    pixels = np.full((48, 64), 60, np.uint8)
    options["flush_packets"] = "1"
    with av.open(destination, "w", container_format, container_options=options) as container:
        codec_options = {"tune": "zerolatency", "g": "5"} if codec == "libx264" else {}
        pixel_format = "yuv420p" if codec == "libx264" else "yuvj420p"
        stream = container.add_stream(
            codec, FRAME_RATE, codec_options, width=64, height=48, pix_fmt=pixel_format
        )
        stream.codec_context.thread_count = 1
        start = time.monotonic()
        for index in count() if frame_count is None else range(frame_count):
            if stop.wait(max(start + index / FRAME_RATE - time.monotonic(), 0)):
                return
            frame = av.VideoFrame.from_ndarray(pixels, "gray")
            frame.pts = index
            container.mux(stream.encode(frame))


@contextmanager
def publish_video(url, container_format, **options):
    """Send video to `url` on a thread, reconnecting as a camera does."""
    stop = threading.Event()

    def publish():
        while not stop.wait(0.05):
            with av.logging.Capture(), suppress(av.FFmpegError, OSError):
                send_video(url, container_format, stop, **options)

    thread = threading.Thread(target=publish, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(TEST_TIMEOUT)


class RtspServer:
    """A mediamtx process that anyone can publish to, and that `viewer` can read."""

    def __init__(self, executable, directory, password, auth_method="basic"):
        self.port = find_free_port()
        self._command = [executable, directory / "mediamtx.yml"]
        disabled = ("api", "metrics", "pprof", "playback", "rtmp", "hls", "webrtc", "srt")
        users = [
            {"user": "any", "permissions": [{"action": "publish"}]},
            {"user": "viewer", "pass": password, "permissions": [{"action": "read"}]},
        ]
        configuration = dict.fromkeys(disabled, False) | {
            "logLevel": "error",
            "rtspTransports": ["tcp"],
            "rtspAddress": f"{HOST}:{self.port}",
            "rtspAuthMethods": [auth_method],
            "authInternalUsers": users,
            "paths": {"all_others": None},
        }
        self._command[1].write_text(json.dumps(configuration))

    def start(self):
        self._process = subprocess.Popen(self._command, cwd=self._command[1].parent)
        wait_until(self._is_listening)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def _is_listening(self):
        assert self._process.poll() is None, "mediamtx exited"
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0
