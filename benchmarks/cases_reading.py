"""Reading each format, listing directories, and opening each label format."""

import io
import json
import struct
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import av
import cv2
import imagecodecs
import numpy as np
import tifffile
from cptv import CPTVWriter
from cptv.frame import Frame as CptvFrame
from timing import Case

import faintspot as fs
from faintspot.datasets.predictions import open_predictions
from faintspot.io.inputs import find_inputs, find_sequences

ROWS, COLUMNS = 512, 640
CPTV_ROWS, CPTV_COLUMNS = 120, 160
MAX_SEGMENT_SIZE = 65532


def cases(scratch: Path, scale: int) -> Iterator[Case]:
    yield from _make_still_cases(scratch, _make_counts(ROWS * scale))
    yield from _make_sequence_cases(scratch, 25 * scale)
    yield from _make_dataset_cases(scratch, 100 * scale)
    directory = _make_directory(scratch / "many")
    for number in range(count := 5000 * scale):
        (directory / f"frame {number}.png").touch()
    yield Case("list a directory", partial(_consume, find_inputs, [directory]), count)
    yield Case(
        "find a directory's sequences", partial(_consume, find_sequences, [directory]), count
    )


def _make_counts(rows: int, seed: int = 0) -> np.ndarray:
    """Noise determines the cost of decompression, so the sky has a camera's noise level."""
    sky = cv2.resize(np.random.default_rng(0).uniform(7000, 8000, (6, 8)), (COLUMNS, rows))
    return (sky + np.random.default_rng(seed).normal(0, 8, sky.shape)).astype(np.uint16)


def _convert_to_uint8(counts: np.ndarray) -> np.ndarray:
    return cv2.normalize(counts, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)


def _make_still_cases(scratch: Path, counts: np.ndarray) -> Iterator[Case]:
    grey = _convert_to_uint8(counts)
    images = {
        "8-bit.png": grey,
        "16-bit.png": counts,
        "tinted.png": (grey[..., None] * [0.7, 0.9, 1]).astype(np.uint8),
        "false-colour.png": cv2.applyColorMap(grey, cv2.COLORMAP_JET),
        "8-bit.jpg": grey,
        "8-bit.bmp": grey,
        "16-bit.pgm": counts,
        "LZW.tif": counts,
    }
    for name, pixels in images.items():
        cv2.imwrite(scratch / name, pixels)
    tifffile.imwrite(scratch / "float.tif", counts.astype(np.float32))
    np.save(scratch / "16-bit.npy", counts)
    np.savetxt(scratch / "temperatures.csv", counts / 100 - 50, "%.2f", ";")
    preview, data = (scratch / "8-bit.jpg").read_bytes(), counts.tobytes()
    chunks = iter(partial(io.BytesIO(data).read, MAX_SEGMENT_SIZE), b"")
    segments = b"".join(b"\xff\xe3" + (len(chunk) + 2).to_bytes(2) + chunk for chunk in chunks)
    (scratch / "radiometric.jpg").write_bytes(preview[:2] + segments + preview[2:])
    for name in [*images, "float.tif", "16-bit.npy", "temperatures.csv", "radiometric.jpg"]:
        yield Case(f"read {name}", partial(fs.read_frame, scratch / name))
    yield Case("read JPEG bytes", partial(fs.read_frame, preview))
    yield Case("convert a BGR array", partial(fs.read_frame, np.dstack([grey] * 3)))


def _make_sequence_cases(scratch: Path, length: int) -> Iterator[Case]:
    frames = [_make_counts(ROWS, seed) for seed in range(5)] * (length // 5)
    grey_frames = [_convert_to_uint8(counts) for counts in frames]
    tifffile.imwrite(scratch / "stack.tif", np.stack(frames))
    np.stack(frames).tofile(scratch / "frames.raw")
    _write_video(scratch / "FFV1.mkv", frames, "ffv1", "gray16le")
    _write_video(scratch / "H264.mp4", grey_frames, "libx264", "yuv420p")
    _write_video(scratch / "YUYV.avi", grey_frames, "rawvideo", "yuyv422")
    _write_flir(scratch / "FLIR.seq", (counts.tobytes() for counts in frames))
    _write_flir(scratch / "FLIR.csq", map(imagecodecs.jpegls_encode, frames))
    _write_cptv(scratch / "160x120.cptv", frames)
    raw = fs.RawLayout((ROWS, COLUMNS))
    for name in (
        *("stack.tif", "frames.raw", "FFV1.mkv", "H264.mp4", "YUYV.avi"),
        *("FLIR.seq", "FLIR.csq", "160x120.cptv"),
    ):
        yield Case(f"read {name}", partial(_consume, fs.read_frames, scratch / name, raw), length)


def _write_video(path: Path, frames: Iterable[np.ndarray], codec: str, pixel_format: str) -> None:
    options = {"preset": "veryfast"} if codec == "libx264" else {}
    with av.open(path, "w") as container:
        stream = container.add_stream(
            codec, 25, options, width=COLUMNS, height=ROWS, pix_fmt=pixel_format
        )
        for pixels in frames:
            source_format = "gray" if pixels.itemsize == 1 else "gray16le"
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format=source_format)))
        container.mux(stream.encode())


def _write_flir(path: Path, encoded_frames: Iterable[bytes]) -> None:
    """Write one FFF container for each frame, with a raw record and no other."""
    with path.open("wb") as file:
        for data in encoded_frames:
            file.write(struct.pack("<4s16xIII", b"FFF", 100, 32, 1))
            file.write(struct.pack("<H10xII12x", 1, 64, 32 + len(data)))
            file.write(struct.pack("<HHH26x", 2, COLUMNS, ROWS) + data)


def _write_cptv(path: Path, frames: Iterable[np.ndarray]) -> None:
    with path.open("wb") as file:
        writer = CPTVWriter(file)
        writer.timestamp = datetime.now(UTC)
        writer.write_header()
        for index, counts in enumerate(frames):
            pixels = counts[:CPTV_ROWS, :CPTV_COLUMNS].copy()
            writer.write_frame(CptvFrame(pixels, timedelta(seconds=index), timedelta(), 0, 0))
        writer.close()


def _make_dataset_cases(scratch: Path, count: int) -> Iterator[Case]:
    names = [f"{number}a" for number in range(count)]
    mask = np.zeros((256, 256), np.uint8)
    mask[99:102, 99:102] = 255
    box = "<xmin>99</xmin><ymin>99</ymin><xmax>101</xmax><ymax>101</ymax>"
    voc = f"<annotation><object><bndbox>{box}</bndbox></object></annotation>"
    coco = {
        "images": [{"id": name, "file_name": f"{name}.png"} for name in names],
        "annotations": [{"image_id": name, "bbox": [99, 99, 3, 3]} for name in names],
    }
    labels = {
        "masks": {f"{name}.png": cv2.imencode(".png", mask)[1].tobytes() for name in names},
        "VOC": {f"{name}.xml": voc.encode() for name in names},
        "YOLO": {f"{name}.txt": b"0 .4 .4 .01 .01" for name in names},
        "COCO": {"all.json": json.dumps(coco).encode()},
        "CSV": {"all.csv": "".join(["file,x,y\n", *(f"{n},99,99\n" for n in names)]).encode()},
    }
    image = cv2.imencode(".png", _convert_to_uint8(_make_counts(256))[:, :256])[1].tobytes()
    for label_format, files in labels.items():
        root = scratch / label_format
        for name in names:
            (_make_directory(root / "images") / f"{name}.png").write_bytes(image)
        for name, content in files.items():
            (_make_directory(root / "labels") / name).write_bytes(content)
        open_dataset = partial(fs.open_dataset, root, "all")
        yield Case(f"open a dataset with {label_format}", open_dataset, count)
        yield Case(f"read a dataset with {label_format}", partial(_consume, open_dataset), count)
    dataset = fs.open_dataset(scratch / "masks", "all")
    match_masks = partial(open_predictions, scratch / "masks" / "labels", dataset)
    yield Case("match predicted masks", match_masks, count)


def _make_directory(path: Path) -> Path:
    path.mkdir(parents=True, exist_ok=True)
    return path


def _consume(produce: Callable[..., Iterable[object]], *arguments: object) -> None:
    deque(produce(*arguments), maxlen=0)
