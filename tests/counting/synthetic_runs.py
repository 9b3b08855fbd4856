"""Run directories with given tracks, for the tests of counting and of the run page."""

import csv
import json
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np

from faintspot.io import run_schema

WIDTH, HEIGHT = 128, 96


@dataclass
class SyntheticTrack:
    points: list
    first_frame: int = 0
    """Counted over all files of the sequence."""
    label: str = ""
    score: float = 0.9


@dataclass
class SyntheticSequence:
    tracks: list
    sources: tuple = ("clip.npy",)
    """Joined files, of `frame_count` frames each."""
    frame_count: int = 100
    fps: float | None = 10
    clock: str | None = None
    pauses: dict = field(default_factory=dict)
    """Unrecorded seconds before a file, by its index."""


def make_path(start, end, point_count=10):
    return np.linspace(start, end, point_count).tolist()


def write_run(directory, *sequences, footage=False, **record):
    """Write `directory`/run as `track` would, and with `footage` the frames too."""
    tables = {name: [] for name in ("detections", "inputs", "spans", "tracks")}
    run = directory / "run"
    run.mkdir(parents=True, exist_ok=True)
    for sequence in sequences:
        rows = sorted(
            (track.first_frame + offset, track_id, x, y)
            for track_id, track in enumerate(sequence.tracks, 1)
            for offset, (x, y) in enumerate(track.points)
        )
        for index, source in enumerate(sequence.sources):
            first = index * sequence.frame_count
            own = [(f - first, *rest) for f, *rest in rows if 0 <= f - first < sequence.frame_count]
            _add_input(tables, sequence, index, own)
            if footage:
                np.save(directory / source, _render_frames(own, sequence.frame_count))
    headers = {
        "detections": run_schema.get_detection_columns(True),
        "inputs": run_schema.get_columns(run_schema.InputRow),
        "spans": run_schema.get_columns(run_schema.SpanRow),
        "tracks": run_schema.get_columns(run_schema.TrackRow),
    }
    for name, rows in tables.items():
        path = run / f"{name}.csv"
        with path.open("w", newline="", encoding="utf-8", errors="surrogateescape") as file:
            csv.writer(file).writerows([headers[name], *rows])
    defaults = {"faintspot": "0", "format": 2, "command": "track", "method": "motion"}
    defaults |= {"model": "sha256:0", "model_file": None, "threshold": 0.1, "polarity": "bright"}
    defaults |= {"outputs": [], "directory": str(directory), "complete": True}
    (run / "run.json").write_text(json.dumps(defaults | record))
    return run


def _add_input(tables, sequence, index, rows):
    source, fps, frame_count = sequence.sources[index], sequence.fps, sequence.frame_count
    pause = sum(seconds for key, seconds in sequence.pauses.items() if key <= index)
    start = fps and index * frame_count / fps + pause
    for frame, track_id, x, y in rows:
        track, time = sequence.tracks[track_id - 1], fps and f"{start + frame / fps:.3f}"
        box = round(x) - 1, round(y) - 1, 3, 3, 9
        values = *box, track.score, track_id, track.label, time, "", 1
        tables["detections"].append((source, frame, f"{x:.3f}", f"{y:.3f}", *values))
    clock = datetime.fromisoformat(sequence.clock) if sequence.clock and not index else None
    input_row = run_schema.InputRow(source, source, 0, frame_count, WIDTH, HEIGHT, len(rows))
    input_row = input_row._replace(analysed_frames=frame_count)
    tables["inputs"].append(
        input_row._replace(
            sequence=sequence.sources[0], start_time=start, start_clock=clock, spans=int(bool(fps))
        )
    )
    if fps:
        end = start + frame_count / fps
        tables["spans"].append(run_schema.SpanRow(source, 0, frame_count - 1, start, end))


def _render_frames(rows, frame_count):
    frames = np.random.default_rng(0).integers(20, 30, (frame_count, HEIGHT, WIDTH), np.uint8)
    for frame, _, x, y in rows:
        column, row = max(round(x), 1), max(round(y), 1)
        frames[frame, row - 1 : row + 2, column - 1 : column + 2] = 200
    return frames
