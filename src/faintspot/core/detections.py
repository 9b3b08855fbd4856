"""The table of detections that every method returns."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from faintspot.core.frame import Frame, Mask, ScoreMap

NO_TRACK = -1
_COLUMN_TYPES = {
    "x": np.float64,
    "y": np.float64,
    "left": np.int64,
    "top": np.int64,
    "score": np.float64,
    "track": np.int64,
    "label": np.str_,
}
_EXPORTED_COLUMNS = ("x", "y", "left", "top", "width", "height", "area", "score", "track", "label")
_MAX_PRINTED_ROWS = 10


@dataclass(frozen=True, eq=False, repr=False)
class Detections:
    """The detections of one frame, as read-only columns. Index it like an array to select rows.

    Attributes
    ----------
    shape : (int, int)
        The frame's rows and columns.
    x, y : float arrays
        The centre's column and row in pixels; (0, 0) is the centre of the top-left pixel.
    left, top, width, height : int arrays
        The bounding box, in pixels.
    area : int array
        The number of pixels in the mask.
    score : float array
        On the scale of the method's threshold.
    track : int array
        The track's ID, or -1.
    label : str array
        The class's name, or "".
    masks : tuple of bool arrays
        Each detection's pixels, within its box.
    extras : mapping of str to arrays
        Further columns by name, such as the features behind a score.
    frame : int
        The frame's index in its sequence.
    time : float or None
        The frame's time in seconds from the start of its sequence, if known.
    """

    shape: tuple[int, int]
    x: NDArray[np.float64]
    y: NDArray[np.float64]
    left: NDArray[np.int64]
    top: NDArray[np.int64]
    score: NDArray[np.float64]
    track: NDArray[np.int64]
    label: NDArray[np.str_]
    masks: tuple[Mask, ...]
    extras: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    frame: int = 0
    time: float | None = None

    def __post_init__(self) -> None:
        for name, dtype in _COLUMN_TYPES.items():
            object.__setattr__(self, name, self._make_column(name, getattr(self, name), dtype))
        extras = {name: self._make_column(name, values) for name, values in self.extras.items()}
        object.__setattr__(self, "extras", extras)

    def _make_column(self, name: str, values: ArrayLike, dtype: Any = None) -> NDArray[Any]:
        column = np.array(values, dtype)
        if column.shape != (len(self),):
            raise ValueError(f"column {name!r} has shape {column.shape} for {len(self)} targets")
        column.flags.writeable = False
        return column

    @classmethod
    def of(
        cls,
        shape: tuple[int, ...],
        masks: Sequence[Mask] = (),
        extras: Mapping[str, NDArray[Any]] | None = None,
        **columns: Any,
    ) -> Self:
        """Build a table from `masks` and the columns `x`, `y`, `left`, `top` and `score`.

        `track` and `label` are optional. With only `shape`, the table is empty.
        """
        row_count = len(masks)
        defaults: dict[str, Any] = {} if row_count else dict.fromkeys(_COLUMN_TYPES, ())
        defaults |= {"track": [NO_TRACK] * row_count, "label": [""] * row_count}
        return cls(
            (shape[0], shape[1]), masks=tuple(masks), extras=extras or {}, **(defaults | columns)
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Return the rows of one or more tables of the same frame, in order."""
        parts = [part for part in parts if len(part)] or [parts[0]]
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in _COLUMN_TYPES
        }
        extras = {
            name: np.concatenate([part.extras[name] for part in parts]) for name in parts[0].extras
        }
        masks = tuple(mask for part in parts for mask in part.masks)
        return replace(parts[0], masks=masks, extras=extras, **columns)

    @property
    def width(self) -> NDArray[np.int64]:
        return np.array([mask.shape[1] for mask in self.masks], np.int64)

    @property
    def height(self) -> NDArray[np.int64]:
        return np.array([mask.shape[0] for mask in self.masks], np.int64)

    @property
    def area(self) -> NDArray[np.int64]:
        return np.array([np.count_nonzero(mask) for mask in self.masks], np.int64)

    @property
    def xyxy(self) -> NDArray[np.float64]:
        """The boxes, of shape (N, 4): `left`, `top`, `left + width` and `top + height`."""
        edges = [self.left, self.top, self.left + self.width, self.top + self.height]
        return np.stack(edges, axis=1, dtype=np.float64)

    @property
    def map(self) -> ScoreMap:
        """A full frame with each row's score on its mask, and zero elsewhere."""
        ascending = self[self.score.argsort()]
        return ascending.paint(ascending.score.astype(np.float32))

    def __len__(self) -> int:
        return len(self.masks)

    def __getitem__(self, rows: ArrayLike | slice) -> Self:
        indices = np.atleast_1d(np.arange(len(self))[rows])  # type: ignore[index]
        return replace(
            self,
            masks=tuple(self.masks[index] for index in indices.tolist()),
            extras={name: column[indices] for name, column in self.extras.items()},
            **{name: getattr(self, name)[indices] for name in _COLUMN_TYPES},
        )

    def __eq__(self, other: object) -> bool:
        """Compare every attribute by value. NaN equals NaN."""
        if not isinstance(other, Detections):
            return NotImplemented
        if self._get_key() != other._get_key() or self.extras.keys() != other.extras.keys():
            return False
        pairs = [(getattr(self, name), getattr(other, name)) for name in _COLUMN_TYPES]
        pairs += [(column, other.extras[name]) for name, column in self.extras.items()]
        pairs += zip(self.masks, other.masks, strict=True)
        return all(np.array_equal(a, b, a.dtype.kind == b.dtype.kind == "f") for a, b in pairs)

    def __hash__(self) -> int:
        return hash(self._get_key())

    def _get_key(self) -> tuple[Any, ...]:
        return self.shape, self.frame, self.time, self.left.tobytes(), self.top.tobytes()

    def __repr__(self) -> str:
        head = self[:_MAX_PRINTED_ROWS]
        rows = [
            f"\n  x={x:.2f} y={y:.2f} area={area} score={score:.3f}"
            for x, y, area, score in zip(head.x, head.y, head.area, head.score, strict=True)
        ]
        ellipsis = "\n  ..." if len(self) > len(rows) else ""
        return f"Detections: {len(self)} in frame {self.frame}{''.join(rows)}{ellipsis}"

    def to_dict(self) -> dict[str, NDArray[Any]]:
        """Return copies of the columns, for `pandas.DataFrame` or `polars.DataFrame`.

        Returns
        -------
        dict of str to 1-D array
            `frame`, `time` (seconds; NaN if unknown), `x`, `y`, `left`, `top`, `width`, `height`,
            `area` (pixels), `score`, `track`, `label`, and then the `extras`.
        """
        columns: dict[str, NDArray[Any]] = {
            "frame": np.full(len(self), self.frame, np.int64),
            "time": np.full(len(self), np.nan if self.time is None else self.time, np.float64),
        }
        columns |= {name: getattr(self, name).copy() for name in _EXPORTED_COLUMNS}
        return columns | {
            name: column.copy() for name, column in self.extras.items() if name not in columns
        }

    def to_supervision(self, classes: Sequence[str] = ()) -> Any:
        """Return a `supervision.Detections`. That package must be installed.

        Parameters
        ----------
        classes : sequence of str, optional
            The names that get `class_id` 1, 2, ..., such as `detector.model.classes`. Every other
            label gets 0.

        Returns
        -------
        supervision.Detections
            With `xyxy`, `confidence` (the score), `class_id`, `data["class_name"]`, and
            `tracker_id` if every row has a track.
        """
        import supervision

        class_ids = {name: index for index, name in enumerate(classes, 1)}
        return supervision.Detections(
            xyxy=self.xyxy,
            confidence=self.score.copy(),
            class_id=np.array([class_ids.get(label, 0) for label in self.label], np.int64),
            tracker_id=None if NO_TRACK in self.track else self.track.copy(),
            data={"class_name": self.label.copy()},
        )

    def above(self, threshold: float) -> Self:
        """Return the rows that score at least `threshold`."""
        return self[self.score >= threshold]

    def exclude(self, invalid_mask: Mask) -> Self:
        """Return the rows whose centre is not on a true pixel of `invalid_mask`."""
        rows = np.rint(self.y).astype(int).clip(0, invalid_mask.shape[0] - 1)
        columns = np.rint(self.x).astype(int).clip(0, invalid_mask.shape[1] - 1)
        return self[~invalid_mask[rows, columns]]

    def with_frame(self, frame: Frame) -> Self:
        """Return the same rows with the index and the time of `frame`."""
        return self.with_index(frame.index, frame.time)

    def with_index(self, index: int, time: float | None) -> Self:
        """Return the same rows for the frame at `index` and at `time` seconds."""
        if (index, time) == (self.frame, self.time):
            return self
        result = copy(self)  # Shares the read-only columns, and skips their validation.
        result.__dict__.update(frame=index, time=time)
        return result

    def translate(self, right: int, down: int, shape: tuple[int, int]) -> Self:
        """Return the rows in a frame of `shape` that holds this one at (`right`, `down`)."""
        x, y, left, top = self.x + right, self.y + down, self.left + right, self.top + down
        return replace(self, shape=shape, x=x, y=y, left=left, top=top)

    def paint(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return a full frame with each row's value on its mask, and zero elsewhere."""
        canvas = np.zeros(self.shape, values.dtype)
        for left, top, mask, value in zip(self.left, self.top, self.masks, values, strict=True):
            canvas[top : top + mask.shape[0], left : left + mask.shape[1]][mask] = value
        return canvas

    def mask(self) -> Mask:
        """Return a full frame that is true on the detections."""
        return self.paint(np.ones(len(self), bool))
