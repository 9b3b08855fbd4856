"""The results of a segment, and their encoding as lines of JSON.

`file` is an input's index in its recording. Indices and times are relative to that input.
"""

import json
from base64 import b64decode, b64encode
from dataclasses import astuple
from typing import Any, NamedTuple

import numpy as np

from faintspot.core.detections import Detections
from faintspot.io.errors import Damage

_COLUMNS = ("x", "y", "left", "top", "score", "track", "label")


class FrameRecord(NamedTuple):
    """One analysed frame. Track IDs are local to the segment."""

    file: int
    number: int
    frame_index: int
    time: float | None
    shape: tuple[int, int]
    detections: Detections | None
    """None if there is no row."""
    ended: tuple[int, ...]


class SeamRecord(NamedTuple):
    """The first frame of a segment, as that segment or the previous one has read it."""

    is_end: bool
    file: int
    number: int
    checksum: int
    """Of the pixels."""
    frame_index: int
    time: float | None


class DamageRecord(NamedTuple):
    """The damage in the segment's part of an input. It follows the frames of that part."""

    file: int
    damage: Damage


class FailureRecord(NamedTuple):
    """An error that ended an input or, with `is_final`, the analysis of the recording."""

    file: int
    path: str | None
    """The file at fault, if it is not the input."""
    cause: str
    is_final: bool


type Record = FrameRecord | SeamRecord | DamageRecord | FailureRecord


def encode_record(record: Record) -> str:
    """Return `record` as one line. JSON keeps every bit of a float."""
    return json.dumps([type(record).__name__, *record], default=_encode_value) + "\n"


def decode_record(line: str) -> Record:
    """Invert `encode_record`."""
    name, *values = json.loads(line)
    if name == FrameRecord.__name__:
        file, number, index, time, (rows, columns), table, ended = values
        detections = table and _decode_detections((rows, columns), table)
        return FrameRecord(file, number, index, time, (rows, columns), detections, tuple(ended))
    if name == DamageRecord.__name__:
        return DamageRecord(values[0], Damage(*values[1]))
    return SeamRecord(*values) if name == SeamRecord.__name__ else FailureRecord(*values)


def _encode_value(value: Detections | Damage) -> Any:
    if isinstance(value, Damage):
        return astuple(value)
    pixels = np.concatenate([mask.ravel() for mask in value.masks])
    return {name: getattr(value, name).tolist() for name in _COLUMNS} | {
        "shapes": [mask.shape for mask in value.masks],
        "pixels": b64encode(np.packbits(pixels).data).decode(),
        "extras": {name: [c.dtype.str, c.tolist()] for name, c in value.extras.items()},
    }


def _decode_detections(shape: tuple[int, int], table: dict[str, Any]) -> Detections:
    pixels = np.unpackbits(np.frombuffer(b64decode(table["pixels"]), np.uint8)).view(bool)
    masks, offset = [], 0
    for rows, columns in table["shapes"]:
        masks.append(pixels[offset : offset + rows * columns].reshape(rows, columns))
        offset += rows * columns
    extras = {name: np.array(values, dtype) for name, (dtype, values) in table["extras"].items()}
    return Detections.of(shape, masks, extras, **{name: table[name] for name in _COLUMNS})
