"""`faintspot count`."""

import sys
from pathlib import Path
from typing import Annotated

from faintspot.cli.declarations import Argument, Option


def command(
    run: Annotated[Path, Argument(metavar="RUN", help="The --out directory of `track`.")],
    lines: Annotated[
        list[str] | None,
        Option(
            "--line",
            metavar="[NAME=]X1,Y1,X2,Y2",
            help="A line in pixels. Drawn downwards, left to right is in. May be repeated.",
        ),
    ] = None,
    zones: Annotated[
        list[str] | None,
        Option(
            "--zone",
            metavar="[NAME=]X1,Y1,X2,Y2,X3,Y3...",
            help="A polygon in pixels. Entering is in. May be repeated.",
        ),
    ] = None,
    every: Annotated[
        str | None,
        Option(metavar="PERIOD", help="A row per period: 30s, 15m, 1h, or 500f for frames."),
    ] = None,
    review: Annotated[
        Path | None,
        Option(metavar="FILE", help="Correct the counts by a review.csv from the run's page."),
    ] = None,
    by_class: Annotated[bool, Option("--by-class", help="A row per class.")] = False,
    dead_band: Annotated[
        float | None,
        Option(metavar="PIXELS", help="Hovering within this distance is not counted. [default: 5]"),
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Also write the counts, each crossing, a chart and an image."),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace those files.")] = False,
) -> None:
    """Count the tracks of a run that cross lines or zones, and print the counts as CSV."""
    from faintspot.api.counting import count
    from faintspot.counting.crossings import DEFAULT_DEAD_BAND
    from faintspot.io.csv_text import encode_utf8

    result = count(
        run,
        lines or (),
        zones or (),
        every=every,
        review=review,
        by_class=by_class,
        dead_band=DEFAULT_DEAD_BAND if dead_band is None else dead_band,
        out=out,
        overwrite=overwrite,
    )
    sys.stdout.buffer.write(encode_utf8(result.to_csv()))
