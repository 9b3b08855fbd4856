"""Annotated frames: rings, trails, enlarged crops and the time, and a plot of all paths."""

from collections import deque
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import accumulate

import cv2
import numpy as np

from faintspot.core.detections import NO_TRACK, Detections
from faintspot.core.frame import Pixels
from faintspot.ops.drawing import (
    BLACK,
    WHITE,
    Canvas,
    Colour,
    ColourImage,
    draw_text,
    measure_text_width,
    scale_full_range,
)
from faintspot.ops.windows import crop_square

_CROP_SIZE = 60
_CROP_PITCH = _CROP_SIZE + 4
_CROP_ROW_HEIGHT = _CROP_SIZE + 16
_MIN_CROP_SOURCE_SIZE = 15
_MAX_CROP_LABEL_LENGTH = 9
_CAPTION_HEIGHT = 14
_TRAIL_FRAMES = 50
_TRAIL_CLEARANCE = 6
"""Pixels between a target and the end of its trail."""
_TRACK_COLOURS = (
    (0, 220, 255),
    (80, 255, 80),
    (255, 110, 255),
    (255, 230, 0),
    (0, 140, 255),
    (255, 150, 90),
    (110, 90, 255),
)


def format_time_caption(index: int | None, time: float | None, clock: datetime | None) -> list[str]:
    """Return the known parts of a frame's time as text, the most useful first."""
    parts = []
    if clock is not None:
        parts += [f"{clock:%H:%M:%S.%f}"[:-4], f"{clock:%Y-%m-%d %:z}".strip()]
    if time is not None:
        minutes, centiseconds = divmod(round(time * 100), 6000)
        parts.append(f"+{minutes // 60}:{minutes % 60:02}:{centiseconds / 100:05.2f}")
    return parts if index is None else [*parts, f"frame {index}"]


def _get_track_colour(track: int) -> Colour:
    return _TRACK_COLOURS[0 if track == NO_TRACK else (track - 1) % len(_TRACK_COLOURS)]


class Overlay:
    """Draws consecutive frames. With `crops`, a footer has enlarged targets and the caption."""

    def __init__(self, crops: bool = True) -> None:
        self._has_crops = crops
        self._trails: dict[int, deque[tuple[int, float, float]]] = {}

    def draw(
        self, pixels: Pixels, detections: Detections, caption: Sequence[str] = ()
    ) -> ColourImage:
        if self._has_crops:
            canvas = Canvas(pixels, _CROP_ROW_HEIGHT + _CAPTION_HEIGHT, _CROP_ROW_HEIGHT)
        else:
            canvas = Canvas(pixels, 0)
        _draw_caption(canvas.image, caption)
        self._draw_trails(canvas, detections)
        sizes = np.maximum(detections.width, detections.height).tolist()
        tracks = detections.track.tolist()
        ranking = np.argsort(-detections.score, kind="stable").tolist()
        names = {row: str(rank) for rank, row in enumerate(ranking, 1)}
        names |= {row: str(track) for row, track in enumerate(tracks) if track != NO_TRACK}
        for row in ranking:
            x, y, label = detections.x[row], detections.y[row], detections.label[row]
            colour = _get_track_colour(tracks[row])
            canvas.draw_ring(x, y, sizes[row], colour, f"{names[row]} {label}".strip())
        slot_count = canvas.footer.shape[1] // _CROP_PITCH if self._has_crops else 0
        # Ordered by track, a crop keeps its position from one frame to the next.
        for slot, row in enumerate(sorted(ranking[:slot_count], key=tracks.__getitem__)):
            left = 2 + slot * _CROP_PITCH
            crop = _enlarge_target(pixels, detections.x[row], detections.y[row], sizes[row])
            canvas.footer[2 : 2 + _CROP_SIZE, left : left + _CROP_SIZE] = crop
            text = f"{names[row]}: {detections.score[row]:.2f}"[:_MAX_CROP_LABEL_LENGTH]
            colour = _get_track_colour(tracks[row])
            draw_text(canvas.footer, text, left, _CROP_ROW_HEIGHT - 3, colour)
        return canvas.image

    def _draw_trails(self, canvas: Canvas, detections: Detections) -> None:
        for track, x, y in zip(detections.track.tolist(), detections.x, detections.y, strict=True):
            if track != NO_TRACK:
                self._trails.setdefault(track, deque()).append((detections.frame, x, y))
        for track, trail in list(self._trails.items()):
            while trail and trail[0][0] < detections.frame - _TRAIL_FRAMES:
                trail.popleft()
            if not trail:
                del self._trails[track]
                continue
            points = np.array(trail)[:, 1:]
            is_clear = np.abs(points - points[-1]).max(axis=1) > _TRAIL_CLEARANCE
            if is_clear.any():
                canvas.draw_polyline(points[is_clear], _get_track_colour(track))


def _draw_caption(image: ColourImage, parts: Sequence[str]) -> None:
    """Draw as many leading `parts` as fit along the bottom edge, outlined for any background."""
    texts = list(accumulate(parts, "{}  {}".format))
    fitting = [text for text in texts if measure_text_width(text) + 2 < image.shape[1]]
    for text in fitting[-1:] or texts[:1]:
        draw_text(image, text, 3, image.shape[0] - 3, BLACK)
        draw_text(image, text, 2, image.shape[0] - 4, WHITE)


def _enlarge_target(pixels: Pixels, x: float, y: float, size: int) -> ColourImage:
    """Return the pixels around a target, enlarged and scaled to their own range."""
    source_size = max(_MIN_CROP_SOURCE_SIZE, 2 * size + 1)
    grey = scale_full_range(crop_square(pixels, x, y, source_size)[0])
    enlarged = cv2.resize(grey, (_CROP_SIZE, _CROP_SIZE), interpolation=cv2.INTER_NEAREST_EXACT)
    return cv2.cvtColor(enlarged, cv2.COLOR_GRAY2BGR)


class PathPlot:
    """All tracks of a sequence, drawn incrementally over its first frame."""

    def __init__(self, first_pixels: Pixels) -> None:
        self._canvas, self._shape = Canvas(first_pixels), first_pixels.shape
        self.image = self._canvas.image
        self.image //= 2
        self._last_points: dict[int, tuple[float, float]] = {}

    def add(self, detections: Detections, ended: Iterable[int]) -> None:
        """Draw one frame's rows, scaled to the first frame's size, and forget the IDs `ended`."""
        xs = detections.x * (self._shape[1] / detections.shape[1])
        ys = detections.y * (self._shape[0] / detections.shape[0])
        for track, x, y in zip(detections.track.tolist(), xs, ys, strict=True):
            colour = _get_track_colour(track)
            if track in self._last_points:
                self._canvas.draw_polyline([self._last_points[track], (x, y)], colour)
            else:
                self._canvas.draw_ring(x, y, 0, colour, str(track))
            self._last_points[track] = x, y
        for track in ended:
            del self._last_points[track]
