"""The tables of a run, compressed for the page. `web/run/data.js` decodes them."""

import json
import zlib
from base64 import b64encode
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faintspot.core.errors import FileError
from faintspot.counting.run_table import POSITION_SCALE, Indices, RunTable
from faintspot.counting.timelines import build_time_axis, convert_to_ticks
from faintspot.datasets.review_table import format_review_source
from faintspot.io.sequences import list_stills
from faintspot.report.run_summary import ScoreIndex

PAGE_COLUMNS = ("left", "top", "width", "height", "area", "score")
"""The columns that the page needs beyond those that counting reads."""
_FINGERPRINT_BYTES = 1 << 16
_COMPRESSION_LEVEL = 1


def pack_rows(scores: ScoreIndex, rows: Indices) -> dict[str, Any]:
    """Return the columns of `rows`. All but the score are integers, stored as differences."""
    run = scores.run
    integers = {
        "runFrame": run.run_frame,
        "tick": convert_to_ticks(np.nan_to_num(run.columns["time"])),
        **{name: np.rint(run.columns[name] * POSITION_SCALE) for name in "xy"},
        **{name: run.columns[name] for name in PAGE_COLUMNS if name != "score"},
        "level": scores.level,
        "track": run.track_index,
    }
    packed = {name: _pack_integers(column[rows]) for name, column in integers.items()}
    return packed | {"score": _pack_array(run.columns["score"][rows].astype("<f4"))}


def pack_metadata(run: RunTable) -> str:
    """Return the inputs, sequences and timelines of `run` as compressed JSON."""
    axis = build_time_axis(run)
    readable_inputs = set(run.list_readable_inputs())
    inputs = [
        {
            "source": row.source,
            "path": format_review_source(run.get_input_path(index)),
            "fingerprint": _compute_fingerprint(run, index)
            if index in readable_inputs
            else str(row.start_clock or ""),
            "start": int(run.input_starts[index]),
            "length": int(run.input_starts[index + 1] - run.input_starts[index]),
            "sequence": int(run.input_sequence[index]),
        }
        for index, row in enumerate(run.inputs)
    ]
    placements = zip(axis.sequence_timeline.tolist(), axis.sequence_offset.tolist(), strict=True)
    metadata = {
        "inputs": inputs,
        "sequences": [{"timeline": timeline, "offset": offset} for timeline, offset in placements],
        "unit": axis.unit,
        "spans": run.spans.tolist() if axis.unit == "s" else [],
        "timelines": [
            {"name": item.name, "spans": item.spans.tolist(), "clock": _convert_clock(item.clock)}
            for item in axis.timelines
        ],
    }
    return _compress(json.dumps(metadata).encode())


def _convert_clock(clock: datetime | None) -> int | None:
    """Return the local time in milliseconds as if it were UTC, so that no browser converts it."""
    return None if clock is None else round(clock.replace(tzinfo=UTC).timestamp() * 1000)


def _compute_fingerprint(run: RunTable, index: int) -> str:
    """Distinguish other footage at the same path, as on a reused memory card. "" if unreadable."""
    path = run.get_input_path(index)
    with suppress(OSError, FileError):
        files: list[Path] = [path] if path.is_file() else list_stills(path, run.raw_layout)
        for file_path in files[:1]:
            with file_path.open("rb") as file:
                return f"{zlib.crc32(file.read(_FINGERPRINT_BYTES)):08x}"
    return ""


def _pack_integers(column: NDArray[Any]) -> dict[str, Any]:
    differences = np.diff(column.astype(np.int64), prepend=0)
    fits_int32 = np.abs(differences).max(initial=0) < 2**31
    return _pack_array(differences.astype("<i4" if fits_int32 else "<f8")) | {"isDelta": True}


def _pack_array(array: NDArray[Any]) -> dict[str, Any]:
    return {"dtype": array.dtype.name, "data": _compress(array.tobytes())}


def _compress(content: bytes) -> str:
    return b64encode(zlib.compress(content, _COMPRESSION_LEVEL)).decode()
