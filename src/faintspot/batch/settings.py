"""The settings of a run of `detect` or `track`, which every worker receives."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from faintspot.batch.stages import Stage
from faintspot.io.raw import RawLayout
from faintspot.io.run_schema import get_detection_columns

MASKS, OVERLAYS, MOT, PATHS, CLIPS = MEDIA_OUTPUTS = "masks", "overlays", "mot", "paths", "clips"
"""The subdirectories of a run directory."""
CHECKPOINTS = ".faintspot-segments"
"""The subdirectory with the finished segments of an unfinished run."""


@dataclass(frozen=True)
class RunSettings:
    """How each input is read and analysed, and which outputs are written."""

    stage: Stage
    raw: RawLayout | None = None
    fps: float | None = None
    """Frames per second of inputs without timestamps."""
    start: datetime | None = None
    """The clock at the first frame."""
    duration: float | None = None
    """Seconds of each sequence to read."""
    join: bool = False
    output_directory: Path | None = None
    media: frozenset[str] = frozenset()
    """The members of `MEDIA_OUTPUTS` to write in `output_directory`."""
    coco: bool = False
    events: bool = False
    model_file: Path | None = None
    ignore_file: Path | None = None
    base_directory: Path = field(default_factory=Path)
    """The directory that relative input paths start from."""
    core_count: int = 1

    @property
    def detection_columns(self) -> tuple[str, ...]:
        return get_detection_columns(self.stage.tracked, self.stage.feature_names)
