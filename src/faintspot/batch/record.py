"""The content of run.json: the settings that determine a run's results, and its outcome."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np

from faintspot.batch.settings import RunSettings
from faintspot.core.version import __version__
from faintspot.io.csv_text import format_clock
from faintspot.io.errors import TRUNCATION_PHRASE
from faintspot.io.run_schema import (
    COCO,
    COCO_RESULTS,
    DETECTIONS,
    FORMAT,
    INPUTS,
    SPANS,
    TRACKS,
    InputRow,
    SpanRow,
)

_LOCATION_KEYS = {"directory", "model_file"}
"""These may differ in a resumed run, because the content is compared."""
_MAX_QUOTED_LENGTH = 80
_MAX_LISTED_GAPS = 100


def build_run_record(settings: RunSettings, sources: Sequence[str], live: bool) -> dict[str, Any]:
    """Return the version, model and settings. Equal runs have equal records."""
    stage, raw = settings.stage, settings.raw
    method, model = stage.method, stage.method.model
    weights = (
        part for name in sorted(model.weights) for part in (name.encode(), model.weights[name])
    )
    outputs = [DETECTIONS, INPUTS, SPANS, *[TRACKS] * stage.tracked]
    outputs += [COCO, COCO_RESULTS] * settings.coco
    ignore = None if method.ignore is None else _compute_digest([np.packbits(method.ignore).data])
    record = {
        "format": FORMAT,
        "faintspot": __version__,
        "command": "track" if stage.tracked else "detect",
        "method": model.method,
        "model": _compute_digest(weights) if model.weights else None,
        "model_file": settings.model_file and str(settings.model_file.absolute()),
        "threshold": model.threshold,
        "parameters": dict(model.parameters),
        **stage.get_link_limits(),
        "classes": model.classes,
        "polarity": method.polarity,
        "ignore": ignore,
        "raw": raw and {"shape": raw.shape, "dtype": str(raw.dtype)},
        "start": settings.start and settings.start.isoformat(),
        "fps": settings.fps,
        "duration": settings.duration,
        "join": settings.join,
        "live": live,
        "outputs": sorted([*outputs, *settings.media]),
        "inputs": list(sources),
        "directory": str(settings.base_directory.absolute()),
    }
    return json.loads(json.dumps(record))


def _compute_digest(parts: Iterable[bytes | memoryview]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return f"sha256:{digest.hexdigest()}"


def describe_setting_change(earlier: dict[str, Any], record: dict[str, Any]) -> str | None:
    """Return why a run with `record` cannot continue the run `earlier`, or None if it can."""
    if earlier["format"] != FORMAT:
        return (
            f"faintspot {earlier['faintspot']} wrote it in format {earlier['format']}, which has "
            "no checksums of its inputs and no time columns"
        )
    for key, value in record.items():
        if key not in _LOCATION_KEYS and earlier.get(key) != value:
            old, new = (json.dumps(v)[:_MAX_QUOTED_LENGTH] for v in (earlier.get(key), value))
            return f"its {key} changed from {old} to {new}"
    return None


@dataclass
class RunTotals:
    """Sums over the completed inputs of a run."""

    input_count: int = 0
    failure_count: int = 0
    damaged_input_count: int = 0
    """The failures that were read to their end, past damaged frames."""
    frame_count: int = 0
    dropped_frame_count: int = 0
    detection_count: int = 0
    track_count: int = 0
    clock_origins: set[str] = field(default_factory=set)

    def add(self, row: InputRow) -> Self:
        self.input_count += 1
        self.failure_count += bool(row.error)
        if row.error and row.damaged_frames and row.analysed_frames:
            self.damaged_input_count += TRUNCATION_PHRASE not in row.error
        self.frame_count += row.analysed_frames
        self.dropped_frame_count += row.dropped_frames
        self.detection_count += row.detections
        self.track_count += row.tracks
        if row.clock_origin:
            self.clock_origins.add(row.clock_origin)
        return self

    @property
    def clock_origin(self) -> str | None:
        return ", ".join(sorted(self.clock_origins)) or None


def build_outcome(totals: RunTotals, spans: Iterable[SpanRow]) -> dict[str, Any]:
    """Return the entries of run.json that are known at the end of the run."""
    gaps, gap_count = [], 0
    for span, following in pairwise(chain(spans, [None])):
        if span and span.gap_cause and (gap_count := gap_count + 1) <= _MAX_LISTED_GAPS:
            gaps.append(_describe_gap(span, following))
    return {
        "frames": totals.frame_count,
        "detections": totals.detection_count,
        "failed": totals.failure_count,
        "clock_origin": totals.clock_origin,
        "dropped_frames": totals.dropped_frame_count,
        "gap_count": gap_count,
        "gaps": gaps,
    }


def _describe_gap(before: SpanRow, after: SpanRow | None) -> dict[str, Any]:
    if after and (after.start_time or 0) < (before.end_time or 0):
        after = None  # It starts another sequence.
    return {
        "source": before.source,
        "after_frame": before.last_frame,
        "start_time": before.end_time,
        "end_time": after and after.start_time,
        "start_clock": format_clock(before.end_clock) or None,
        "end_clock": format_clock(after and after.start_clock) or None,
        "cause": before.gap_cause,
    }
