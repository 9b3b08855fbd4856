"""The speed and latency measurements of `video.py`: CPU time at 640 x 512 on one thread."""

import tempfile
import time
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
from detectors import load_peer
from video_scenes import NOISE, make_roost_clip

import faintspot as fs
from faintspot.io.frames import read_frames
from faintspot.synthesis.targets import GaussianTarget, add_targets

SHAPE = (512, 640)
QUIET_LENGTH, BUSY_LENGTH = 400, 150
DELAY = 20


def write_video(path, images, crf):
    """Write 8-bit `images` as H.264."""
    with av.open(str(path), "w") as video:
        stream = video.add_stream("h264", 25, {"crf": str(crf), "preset": "veryfast"})
        for index, image in enumerate(images):
            if not index:
                stream.codec_context.height, stream.codec_context.width = image.shape
            video.mux(
                stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "gray"))
            )
        video.mux(stream.encode())
    return path


def render_quiet_sky(length):
    """Yield a fixed camera's sky with thin cloud and a fixed pattern, in units of the noise."""
    rng = np.random.default_rng(0)
    cloud = cv2.GaussianBlur(rng.standard_normal(SHAPE, np.float32), (0, 0), 20)
    sky = np.linspace(0, 30, SHAPE[0], dtype=np.float32)[:, None] + 4 * cloud / cloud.std()
    sky += 0.5 * rng.standard_normal(SHAPE, np.float32)
    return (sky + rng.standard_normal(SHAPE, np.float32) for _ in range(length))


def render_pan(still, length, target_count=5):
    """Yield 8-bit frames that pan over `still` at 2.4 px a frame, with crossing targets."""
    rng = np.random.default_rng(0)
    scene = cv2.resize(still.astype(np.float32), (1050, 700), interpolation=cv2.INTER_CUBIC)
    scene = 20 + 180 * (scene - scene.min()) / np.ptp(scene)
    for index in range(length):
        matrix = np.array([[1, 0, -20 - 2.3 * index], [0, 1, -30 - 0.7 * index]])
        image = cv2.warpAffine(scene, matrix, SHAPE[::-1], flags=cv2.INTER_CUBIC)
        image += 2 * rng.standard_normal(SHAPE, np.float32)
        starts = np.linspace(40, 400, target_count)
        add_targets(
            image, [GaussianTarget(y / 3 + 3 * index, y + index / 2, 40) for y in starts], 1
        )
        yield np.rint(image).clip(0, 255).astype(np.uint8)


def make_clips(data, scratch):
    """Yield the name and the frames of each clip. Reading a file is part of its iteration."""
    for name, dtype, offset, gain in (("16-bit", "u2", 7000, NOISE), ("8-bit", "u1", 60, 2)):
        images = [
            np.rint(offset + gain * sky).astype(dtype) for sky in render_quiet_sky(QUIET_LENGTH)
        ]
        np.save(scratch / "quiet.npy", images)
        yield f"empty sky, raw {name}", read_frames(scratch / "quiet.npy")
    for crf in (18, 23):
        path = write_video(scratch / "quiet.mp4", images, crf)
        yield f"empty sky, H.264 at CRF {crf}", read_frames(path)
    still, _ = next(iter(fs.open_dataset(data / "empty-scenes", "train")))
    path = write_video(scratch / "pan.mp4", render_pan(still.pixels, BUSY_LENGTH), 18)
    yield "pan with 5 targets, H.264", read_frames(path)
    for sample in fs.open_dataset(data / "pan-tilt", "train").samples:
        yield (
            f"pan-tilt {sample.name}",
            (frame for frame, _ in islice(sample.frames(), BUSY_LENGTH)),
        )
    yield "flock", islice(read_frames(data / "flock/birds.avi"), 300)
    for count in (5, 50, 500):
        clip = make_roost_clip(count, 4, np.random.default_rng(0), 60, SHAPE)
        yield f"{count} targets, in memory", [frame for frame, _ in clip]


def measure_speed(tracker, options):
    """The mean time of a frame, with the peer's runs interleaved."""
    peer = load_peer(options.peer) if options.peer else lambda _: None
    tracker.warm_up()
    with tempfile.TemporaryDirectory() as directory:
        for name, frames in make_clips(options.data, Path(directory)):
            peer_times, frame_count, start = [], 0, time.process_time()
            for frame_count, _ in enumerate(fs.track(frames, tracker), 1):
                for _ in range(2 * (frame_count % 40 == 0)):
                    before = time.process_time()
                    peer(None)
                    peer_times.append(time.process_time() - before)
            seconds = (time.process_time() - start - sum(peer_times)) / frame_count
            ratio = f", {seconds / np.median(peer_times):.2f} x the peer" if options.peer else ""
            yield f"Time a frame: {name}", f"{1e3 * seconds:.1f} ms{ratio}"


def measure_latency(tracker, options):
    """The time of each `Tracker.update` after `warm_up`, from the first that returns a table."""
    tracker.warm_up(SHAPE)
    with tempfile.TemporaryDirectory() as directory:
        for name, frames in make_clips(options.data, Path(directory)):
            times = []
            for frame in frames:
                start = time.process_time()
                tracker.update(frame)
                times.append(1e3 * (time.process_time() - start))
            tracker.flush()
            median, percentile = np.percentile(times[DELAY:], [50, 99])
            yield (
                f"Latency: {name}",
                f"median {median:.1f} ms, 99th percentile {percentile:.1f} ms, "
                f"maximum with the first frames {max(times):.1f} ms",
            )
