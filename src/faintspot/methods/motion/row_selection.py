"""From the trees' logits to reported rows: hysteresis along each track, and gap filling."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from faintspot.methods.motion.track_stream import FrameRows

MAX_FILLED_FRAMES = 6
"""The longest run of distinct frames without a detection that is filled by interpolation."""
MIN_REPORTED_LOGIT = -4.0
"""A row below this is not reported at any threshold."""
HYSTERESIS = 3.0
"""A track that has reached a threshold keeps its rows down to this many logits below it."""
LEVEL_DECAY = 0.03
"""Logits per detection by which a track's level falls."""
_SMOOTHING_RATE = 0.2
NOT_DETECTED = -1


class SelectedRow(NamedTuple):
    track: int
    position: complex
    logit: float
    candidate: int
    """The index among the frame's candidates, or `NOT_DETECTED` for a row that fills a gap."""


@dataclass
class _Gap:
    position: complex
    end_position: complex
    remaining_frames: int
    logit: float


@dataclass
class RowSelector:
    """Raises each row's logit towards the level that its track has sustained."""

    _levels: dict[int, tuple[float, float]] = field(default_factory=dict)
    """The smoothed logit of each track, and its decaying maximum."""
    _gaps: dict[int, _Gap] = field(default_factory=dict)
    _rows: list[SelectedRow] = field(default_factory=list)

    def select(self, rows: FrameRows, logits: NDArray[np.float64]) -> list[SelectedRow]:
        """Return the rows of the next frame. A repeated frame has those of the previous one."""
        if rows.candidates.is_repeat:
            return self._rows
        self._rows, positions = self._fill_gaps(rows), rows.candidates.positions
        for index in np.flatnonzero(logits > MIN_REPORTED_LOGIT - HYSTERESIS).tolist():
            track, logit = int(rows.tracks[index]), float(logits[index])
            smoothed, level = self._levels.get(track, (min(logit, 0.0), -np.inf))
            smoothed += _SMOOTHING_RATE * (logit - smoothed)
            level = max(level - LEVEL_DECAY, smoothed)
            self._levels[track] = smoothed, level
            logit = max(logit, min(level, logit + HYSTERESIS))
            if logit > MIN_REPORTED_LOGIT:
                position, offset = complex(positions[index]), int(rows.next_offsets[index])
                self._rows.append(SelectedRow(track, position, logit, index))
                if 1 < offset <= MAX_FILLED_FRAMES + 1:
                    end_position = complex(rows.next_positions[index])
                    self._gaps[track] = _Gap(position, end_position, offset - 1, logit)
        for track in self._levels.keys() - rows.live_tracks:
            del self._levels[track]
        return self._rows

    def _fill_gaps(self, rows: FrameRows) -> list[SelectedRow]:
        """Interpolate linearly in the scene's coordinates."""
        filled, camera = [], rows.candidates.camera
        for track, gap in list(self._gaps.items()):
            start, gap.end_position = camera.apply(gap.position), camera.apply(gap.end_position)
            gap.position = start + (gap.end_position - start) / (gap.remaining_frames + 1)
            gap.remaining_frames -= 1
            filled.append(SelectedRow(track, gap.position, gap.logit, NOT_DETECTED))
            if not gap.remaining_frames:
                del self._gaps[track]
        return filled
