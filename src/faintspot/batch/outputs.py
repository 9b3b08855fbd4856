"""The files of one sequence beside the tables: masks, overlays, MOT text, paths and clips."""

import os
from collections import Counter
from contextlib import ExitStack
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TextIO

from faintspot.batch.clips import ClipWriter
from faintspot.batch.input_state import InputState
from faintspot.batch.settings import CLIPS, MASKS, MOT, OVERLAYS, PATHS, RunSettings
from faintspot.batch.stages import FrameResult
from faintspot.batch.timeline import FALLBACK_FRAME_RATE
from faintspot.core.errors import FileError
from faintspot.io.atomic import (
    append_to_manifest,
    read_manifest,
    wrap_write_errors,
    write_atomically,
)
from faintspot.io.csv_text import format_mot_rows
from faintspot.io.directories import is_still_sequence
from faintspot.io.run_schema import RUN_MANIFEST
from faintspot.io.sequences import list_stills
from faintspot.io.video_writer import VideoWriter
from faintspot.io.writers import write_image, write_mask
from faintspot.ops.overlay import Overlay, PathPlot, format_time_caption


def list_mask_stems(frame_files: list[Path]) -> list[str]:
    """Return the mask name of each frame file: its stem as in label sets, unless that repeats."""
    counts = Counter(file.stem.casefold() for file in frame_files)
    return [file.stem if counts[file.stem.casefold()] == 1 else file.name for file in frame_files]


class MediaWriter:
    """Consumes the frames of the sequence that starts with the input `first`."""

    def __init__(self, settings: RunSettings, first: InputState) -> None:
        self._settings, self._name = settings, first.item.name
        self._files = ExitStack()
        self._overlay = Overlay()
        self._path_plot: PathPlot | None = None
        self._state: InputState | None = None
        self._video: VideoWriter | None = None
        self._mask_stems: list[str] = []
        self._clips: ClipWriter | None = None
        if CLIPS in settings.media:
            rate = first.nominal_frame_rate or FALLBACK_FRAME_RATE
            self._clips = ClipWriter(f"{CLIPS}/{self._name}", rate, self._claim_path)
            self._files.callback(self._clips.close)
        self._files.callback(self._close_video)

    def assign_clip(self, result: FrameResult) -> str:
        """Return the clip of the tracks that start in `result`, or "". Call it before `add`."""
        return self._clips.assign_clip(result) if self._clips else ""

    def add(self, state: InputState, result: FrameResult, clock: datetime | None) -> None:
        media = self._settings.media
        if state is not self._state:
            self._start_input(state)
        if MASKS in media:
            self._write_mask(state, result)
        if OVERLAYS in media:
            self._write_overlay(state, result, clock)
        if MOT in media:
            with wrap_write_errors(Path(f"{MOT}/{self._name}.txt")):
                self._mot_file.write(format_mot_rows(result.detections))
        if PATHS in media:
            self._path_plot = self._path_plot or PathPlot(result.frame.pixels)
            self._path_plot.add(result.detections, result.ended)
        if self._clips:
            self._clips.add(result, clock)

    def close_clip(self) -> None:
        if self._clips:
            self._clips.close()

    def close(self) -> None:
        """Complete all files."""
        with self._files:
            plot, self._path_plot = self._path_plot, None
            if plot:
                write_image(self._claim_path(f"{PATHS}/{self._name}.png"), plot.image)

    def _claim_path(self, name: str) -> Path:
        """Record `name` in the manifest before it is written, so that a kill cannot orphan it."""
        directory = self._settings.output_directory
        assert directory is not None
        if os.path.lexists(directory / name) and name not in read_manifest(directory, RUN_MANIFEST):
            raise FileError(directory / name, "exists, and faintspot did not write it: move it")
        append_to_manifest(directory, name, RUN_MANIFEST)
        return directory / name

    def _start_input(self, state: InputState) -> None:
        self._close_video()
        self._state, self._mask_stems = state, []
        path = self._settings.base_directory / state.item.path
        if MASKS in self._settings.media and state.is_sequence and is_still_sequence(path):
            self._mask_stems = list_mask_stems(list_stills(path, self._settings.raw))

    def _write_mask(self, state: InputState, result: FrameResult) -> None:
        name = state.item.name
        if state.is_sequence:
            index = result.frame.index - state.index_offset
            name += f"/{self._mask_stems[index] if index < len(self._mask_stems) else index}"
        classes = self._settings.stage.method.model.classes
        write_mask(self._claim_path(f"{MASKS}/{name}.png"), result.detections, classes)

    def _write_overlay(
        self, state: InputState, result: FrameResult, clock: datetime | None
    ) -> None:
        frame, stem = result.frame, f"{OVERLAYS}/{state.item.name}"
        index = frame.index - state.index_offset if state.is_sequence else None
        caption = format_time_caption(index, frame.time, clock)
        image = self._overlay.draw(frame.pixels, result.detections, caption)
        if not state.is_sequence:
            write_image(self._claim_path(f"{stem}.jpg"), image)
            return
        rate = state.nominal_frame_rate or FALLBACK_FRAME_RATE
        self._video = self._video or VideoWriter(self._claim_path(f"{stem}.mp4"), rate)
        self._video.add(image, frame.index / rate if frame.time is None else frame.time)

    def _close_video(self) -> None:
        video, self._video = self._video, None
        if video:
            video.close()

    @cached_property
    def _mot_file(self) -> TextIO:
        path = self._claim_path(f"{MOT}/{self._name}.txt")
        temporary = self._files.enter_context(write_atomically(path))
        with wrap_write_errors(path):
            return self._files.enter_context(temporary.open("w", newline=""))
