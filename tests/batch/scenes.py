"""Synthetic footage with known targets, and helpers to run the command line on it."""

import csv
import io
import subprocess
import sys
import time
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

TOP_HAT = ("--method", "top-hat", "--threshold", "12")
SMALL_SHAPE = (48, 64)


def make_scene(targets, shape=(96, 128), seed=0, peak=200):
    """Return a noisy 16-bit gradient with a Gaussian target at each (x, y)."""
    pixels = np.random.default_rng(seed).normal(7000, 4, shape) + np.linspace(0, 60, shape[1])
    for x, y in targets:
        top, left = max(int(y) - 8, 0), max(int(x) - 8, 0)
        window = pixels[top : top + 17, left : left + 17]
        rows, columns = np.indices(window.shape)
        window += peak * np.exp(-((columns + left - x) ** 2 + (rows + top - y) ** 2) / 3)
    return pixels.round().astype(np.uint16)


def make_flight(frame_count):
    """Return frames in which one target moves along row 40, a pixel a frame from column 10."""
    return [make_scene([(10 + index % 100, 40)], seed=index) for index in range(frame_count)]


def make_passes(frame_count, *passes):
    """Return small frames. A pass (first frame, row) lasts 20 frames, at 2 px a frame from x=10."""
    return [
        make_scene(
            [(10 + 2 * (index - first), row) for first, row in passes if 0 <= index - first < 20],
            SMALL_SHAPE,
            seed=index,
        )
        for index in range(frame_count)
    ]


def save_image(path, pixels):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, pixels)[1].tobytes())
    return path


def save_video(path, frames, rate=25, times=None, clock=None):
    """Write lossless Matroska. `times` are seconds, and `clock` is its creation time."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        if clock:
            container.metadata["creation_time"] = clock
        stream = container.add_stream("ffv1", rate)
        stream.codec_context.height, stream.codec_context.width = frames[0].shape
        stream.codec_context.pix_fmt = "gray16le"
        stream.codec_context.time_base = Fraction(1, 1000)
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, format="gray16le")
            frame.pts = round(1000 * (index / rate if times is None else times[index]))
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def decode_video(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="bgr24") for frame in container.decode(video=0)]


def get_video_duration(path):
    with av.open(str(path)) as container:
        return container.duration / av.time_base


def parse_rows(text):
    rows = list(csv.DictReader(io.StringIO(text, newline=""), strict=True))
    assert all(None not in row and None not in row.values() for row in rows)
    return rows


def read_table(path):
    return parse_rows(Path(path).read_bytes().decode())


def select_columns(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


def read_files(directory):
    files = (path for path in Path(directory).rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in files}


def start_command(*arguments, **options):
    """Start the command line in a subprocess."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.Popen([sys.executable, "-m", "faintspot", *map(str, arguments)], **options)


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def count_lines(path):
    return path.read_bytes().count(b"\n") if path.exists() else 0
