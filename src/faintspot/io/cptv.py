"""The Cacophony Project's thermal video format, CPTV."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

from cptv import CPTVReader

from faintspot.core.frame import Frame
from faintspot.io.timeline import Timeline
from faintspot.io.validation import check_size

# The library logs each header field that it does not know, and a logger with no handler prints.
logging.getLogger("cptv").addHandler(logging.NullHandler())


@contextmanager
def open_cptv(path: Path) -> Iterator[CPTVReader]:
    with path.open("rb") as file:
        reader = CPTVReader(file)
        check_size(path, reader.y_resolution, reader.x_resolution)
        yield reader


def read_cptv_frames(path: Path) -> Iterator[Frame]:
    """Yield each frame but the background estimate with which some recordings begin."""
    with open_cptv(path) as reader:
        timeline = Timeline(reader.fps)
        frames = (frame for frame in reader if not frame.background_frame)
        first_frames = list(islice(frames, 2))
        # Version 1 has no timestamps, and the library returns 0 for a missing one.
        has_timestamps = any(frame.time_on for frame in first_frames)
        for index, frame in enumerate(chain(first_frames, frames)):
            time = timeline.advance(frame.time_on.total_seconds()) if has_timestamps else None
            yield Frame(frame.pix, str(path), index, time)
        reader.s.read(1)  # The library ends silently at a truncation, at which gzip raises.
