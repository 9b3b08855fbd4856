"""The detect and track commands with their outputs, and large frames."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
from timing import Case, run_command

import faintspot as fs
from faintspot.io.csv_text import format_detection_rows
from faintspot.io.run_columns import read_detection_columns
from faintspot.io.run_schema import get_detection_columns
from faintspot.io.video_writer import VideoWriter
from faintspot.io.writers import write_image, write_mask
from faintspot.ops.overlay import Overlay


def cases(scratch: Path, scale: int) -> Iterator[Case]:
    pixels, detector = fs.sample_frame().pixels, fs.load()
    detections = detector(pixels)
    yield Case("fs.load", fs.load)
    yield Case("fs.detect, 640 x 512", partial(fs.detect, pixels))
    with_nan = np.where(np.indices(pixels.shape).sum(axis=0) % 500 < 20, np.nan, pixels)
    yield Case("fs.detect, 640 x 512 with NaN", partial(fs.detect, with_nan))
    mosaic = np.tile(pixels, (4 * scale, 4))
    yield Case("fs.detect, a mosaic, per 640 x 512", partial(detector, mosaic), 16 * scale)

    def write_overlay() -> None:
        write_image(scratch / "overlay.jpg", Overlay().draw(pixels, detections))

    def write_video() -> None:
        with closing(VideoWriter(scratch / "overlay.mp4", 25)) as writer:
            for index in range(25 * scale):
                writer.add(Overlay().draw(np.roll(pixels, index, 1), detections), index / 25)

    columns = get_detection_columns(tracked=False)
    yield Case("write a frame's rows", partial(format_detection_rows, detections, columns, "a.png"))
    yield Case("write a mask", partial(write_mask, scratch / "mask.png", detections))
    yield Case("draw and write an overlay", write_overlay)
    yield Case("draw and write overlay video", write_video, 25 * scale)
    yield from _list_command_cases(scratch / "batch", pixels, 50 * scale)


def _list_command_cases(root: Path, pixels: np.ndarray, frame_count: int) -> Iterator[Case]:
    stills, stack = root / "stills", root / "stack.npy"
    frames = [np.roll(pixels, shift, 1) for shift in range(frame_count)]
    for index, frame in enumerate(frames):
        write_image(stills / f"{index}.png", frame)
    np.save(stack, frames)
    detect = partial(partial, run_command, "detect")
    all_outputs = "--out", root / "run", "--overwrite", "--masks", "--overlay", "--coco"
    yield Case("detect --sample", detect("--sample"))
    yield Case("detect stills, one core", detect(stills, "--threads", 1), frame_count)
    yield Case("detect stills, all cores", detect(stills), frame_count)
    yield Case("detect stills, every output", detect(stills, *all_outputs), frame_count)
    yield Case("detect a sequence, one core", detect(stack, "--threads", 1), frame_count)
    yield Case("detect a sequence, all cores", detect(stack), frame_count)
    yield Case(
        "track, every output", partial(run_command, "track", stack, *all_outputs), frame_count
    )
    track = partial(partial, run_command, "track", stack, "--fps", 25, "--out", root / "survey")
    yield Case(
        "track with clips and events", track("--overwrite", "--clips", "--events"), frame_count
    )
    yield Case("resume a complete run", track("--resume", "--clips"), frame_count)
    yield Case("read a run's columns", partial(read_detection_columns, root / "survey", ["x", "y"]))
