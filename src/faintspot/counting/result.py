"""The result of counting, and its files."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any

from faintspot.counting.tables import CROSSING_COLUMNS, CrossingTable, Record, list_crossings
from faintspot.io.atomic import write_atomically
from faintspot.io.csv_text import encode_utf8, format_row

OUTPUT_NAMES = ("counts.csv", "crossings.csv", "counts.png", "lines.png")


@dataclass(frozen=True, eq=False)
class CountResult:
    """The counts from `faintspot.count`, whose docstring lists the columns.

    Attributes
    ----------
    rows
        One dictionary for each line or zone and period.
    crossings
        One dictionary for each crossing, in the order of time.
    """

    rows: list[Record]
    _crossing_table: CrossingTable = field(repr=False)

    @cached_property
    def crossings(self) -> list[Record]:
        return list(list_crossings(self._crossing_table))

    def to_dict(self) -> dict[str, list[Any]]:
        """Return `rows` as columns, which pandas and Polars take as they are."""
        return {name: [row[name] for row in self.rows] for name in self.rows[0]}

    def to_csv(self) -> str:
        """Return `rows` as the text that `faintspot count` prints."""
        return _format_table(list(self.rows[0]), self.rows)


def write_outputs(result: CountResult, period_ticks: int | None, directory: Path) -> None:
    """Write `OUTPUT_NAMES`. No earlier file is replaced until all are written."""
    from faintspot.counting.figures import draw_boundary_image, draw_count_chart

    contents = (
        encode_utf8(result.to_csv()),
        encode_utf8(_format_table(CROSSING_COLUMNS, result.crossings)),
        draw_count_chart(result._crossing_table, period_ticks),
        draw_boundary_image(result._crossing_table),
    )
    with ExitStack() as stack:
        for name, content in zip(OUTPUT_NAMES, contents, strict=True):
            stack.enter_context(write_atomically(directory / name)).write_bytes(content)


def _format_table(columns: Sequence[str], rows: Iterable[Record]) -> str:
    lines = (format_row(*map(_convert_value, row.values())) for row in rows)
    return format_row(*columns) + "".join(lines)


def _convert_value(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds")
    if isinstance(value, float):
        # `format_row` rounds a float to 6 digits, which a night's seconds exceed.
        return Decimal(f"{value:.12g}")
    return "" if value is None else value
