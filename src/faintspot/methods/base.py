"""The base class of loaded detectors, single-frame and multi-frame."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self

from faintspot.core.errors import FaintspotError, UsageError
from faintspot.core.frame import Frame, Image, Mask, Pixels
from faintspot.core.model import Model
from faintspot.io.frames import FrameSource, read_frame
from faintspot.ops.no_data import preprocess_pixels
from faintspot.ops.runtime import Runtime
from faintspot.ops.scaling import invert_pixels

Source = FrameSource

DEFAULT_WARM_UP_SHAPE = (512, 640)


@dataclass(frozen=True, eq=False)
class LoadedDetector:
    """A model bound to a runtime. Subclasses build networks and trees in cached properties."""

    model: Model
    runtime: Runtime = field(default_factory=Runtime)
    polarity: str | None = None
    """None is replaced by the model's polarity, or else by `default_polarity`."""
    ignore: Mask | None = field(default=None, repr=False)
    """True where no target is reported."""

    multi_frame: ClassVar[bool] = False
    """Whether it is a `SequenceDetector`."""
    polarities: ClassVar[tuple[str, ...]] = ("bright", "dark")

    def __post_init__(self) -> None:
        polarity = self.polarity or self.model.polarity or self.default_polarity
        if polarity not in self.polarities:
            raise UsageError(
                f"unknown polarity {polarity!r}; the polarities of {self.name} are "
                + ", ".join(self.polarities)
            )
        object.__setattr__(self, "polarity", polarity)

    @property
    def default_polarity(self) -> str:
        return "bright"

    def __reduce__(self) -> tuple[Any, ...]:
        # Inference sessions cannot be pickled, so the receiving process builds its own.
        return type(self), tuple(getattr(self, member.name) for member in fields(self))

    @property
    def name(self) -> str:
        return self.model.method

    @property
    def threshold(self) -> float:
        return self.model.threshold

    @property
    def classes(self) -> tuple[str, ...]:
        return self.model.classes

    def with_threads(self, threads: int) -> Self:
        """Return the same detector with another thread count."""
        if threads == self.runtime.threads:
            return self
        return replace(self, runtime=replace(self.runtime, threads=threads))

    def validate(self) -> None:
        """Build what the method runs on. Damaged weights raise `KeyError` or `ValueError`."""

    def preprocess(self, source: Source) -> tuple[Image, Mask | None]:
        """Return the image that methods take, and its invalid mask if it has one."""
        return preprocess_pixels(self._orient_pixels(self._read_frame(source).pixels), self.ignore)

    def _read_frame(self, source: Source) -> Frame:
        frame = read_frame(source)
        if self.ignore is not None and self.ignore.shape != frame.shape:
            sizes = [f"{shape[1]} x {shape[0]}" for shape in (frame.shape, self.ignore.shape)]
            raise FaintspotError(f"the frame is {sizes[0]}, but the ignore mask is {sizes[1]}")
        return frame

    def _orient_pixels(self, pixels: Pixels) -> Pixels:
        """Return `pixels`, inverted if necessary so that targets are bright."""
        return invert_pixels(pixels) if self.polarity == "dark" else pixels
