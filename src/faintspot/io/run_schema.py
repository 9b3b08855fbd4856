"""The file names and table columns of a run directory. Writers and readers both use these.

Format 1 has no spans.csv, and lacks the columns after `score` or `class` in detections.csv, after
`score` in tracks.csv and after `error` in inputs.csv. Readers give those their defaults.
"""

from datetime import datetime
from typing import NamedTuple

FORMAT = 2
RECORD = "run.json"
INPUTS = "inputs.csv"
DETECTIONS = "detections.csv"
TRACKS = "tracks.csv"
SPANS = "spans.csv"
COCO = "coco.json"
COCO_RESULTS = "coco_results.json"
RUN_MANIFEST = ".faintspot-run-manifest"
"""Lists the files that the run wrote in its subdirectories."""

DETECTION_COLUMNS = ("source", "frame", "x", "y", "left", "top", "width", "height", "area", "score")
"""The leading columns of detections.csv."""
TRACKING_COLUMNS = ("track", "class")
TIME_COLUMNS = ("time", "clock")
SEEN_COLUMN = "seen"


def get_detection_columns(tracked: bool, feature_names: tuple[str, ...] = ()) -> tuple[str, ...]:
    """Return the header of detections.csv. `feature_names` are the columns of `explain`."""
    if tracked:
        return *DETECTION_COLUMNS, *TRACKING_COLUMNS, *TIME_COLUMNS, SEEN_COLUMN
    return *DETECTION_COLUMNS, *feature_names, *TIME_COLUMNS


class InputRow(NamedTuple):
    """A row of inputs.csv, which is written after all other rows of its sequence."""

    source: str
    name: str
    """The stem of its masks and overlay."""
    bytes: int
    frames: int = 0
    """The index of its last frame, plus 1."""
    width: int = 0
    height: int = 0
    """The size of its first frame, in pixels."""
    detections: int = 0
    tracks: int = 0
    """The number of tracks that start in it."""
    error: str = ""
    sequence: str = ""
    """The `name` of the first input of its sequence. Track IDs and times are per sequence."""
    start_time: float | None = None
    """Seconds from the start of the sequence to its frame 0."""
    start_clock: datetime | None = None
    """The clock at its frame 0, without a zone where none is known."""
    clock_origin: str = ""
    frame_rate: float | None = None
    """The mean number of frames per second."""
    spans: int = 0
    """The number of its rows in spans.csv."""
    analysed_frames: int = 0
    """`frames`, less those that were lost, dropped or without data."""
    damaged_frames: int = 0
    dropped_frames: int = 0
    size_changes: str = ""
    """Each change of frame size as FRAME:WIDTHxHEIGHT, separated by spaces."""
    checksum: str = ""
    """Identifies its content for a resumed run."""


class SpanRow(NamedTuple):
    """A row of spans.csv: an interval of one input that was recorded without a gap."""

    source: str
    first_frame: int
    last_frame: int
    start_time: float | None = None
    """The time of `first_frame`, in seconds from the start of the sequence."""
    end_time: float | None = None
    """The time of `last_frame` plus one frame interval."""
    start_clock: datetime | None = None
    end_clock: datetime | None = None
    gap_cause: str = ""
    """Why the time after it was not recorded, or "" if no gap follows."""


class TrackRow(NamedTuple):
    """A row of tracks.csv. The field `label` is the column `class`."""

    source: str
    """The input that contains `first_frame`."""
    track: int
    first_frame: int
    last_frame: int
    frames: int
    path_length: float
    speed: float
    label: str
    score: float
    first_time: float | None = None
    last_time: float | None = None
    first_clock: datetime | None = None
    last_clock: datetime | None = None
    start_x: float | None = None
    start_y: float | None = None
    end_x: float | None = None
    end_y: float | None = None
    heading: float | None = None
    """Degrees clockwise from the top of the image, from the start point to the end point."""
    speed_per_second: float | None = None
    clip: str = ""
    """The path of its event clip, relative to the run directory."""
    last_source: str = ""
    """The input that contains `last_frame`."""


def get_columns(row_type: type[InputRow | SpanRow | TrackRow]) -> tuple[str, ...]:
    """Return the header of the table whose rows are of `row_type`."""
    return tuple("class" if field == "label" else field for field in row_type._fields)
