"""The data that determines what a detector finds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from faintspot.core.frame import Mask


@dataclass(frozen=True)
class PackedMask:
    """An immutable boolean mask at one bit per pixel, which compares by value."""

    shape: tuple[int, int]
    bits: bytes = field(repr=False)

    def __post_init__(self) -> None:
        rows, columns = self.shape
        if min(rows, columns) < 0 or len(self.bits) != (rows * columns + 7) // 8:
            raise ValueError(f"{len(self.bits)} bytes cannot hold a mask of shape {self.shape}")

    @classmethod
    def from_array(cls, mask: Mask) -> Self:
        return cls((mask.shape[0], mask.shape[1]), np.packbits(mask).tobytes())

    def to_array(self) -> Mask:
        rows, columns = self.shape
        flat = np.unpackbits(np.frombuffer(self.bits, np.uint8), count=rows * columns)
        return flat.view(bool).reshape(self.shape)


@dataclass(frozen=True)
class Model:
    """A method's name with its threshold, parameters and weights.

    Attributes
    ----------
    method : str
        A name from `faintspot methods`.
    threshold : float
        The minimum score of a detection, on the method's own scale.
    parameters : mapping
        The method's parameters that differ from its defaults.
    classes : tuple of str
        The names of classes 1, 2, ..., if the model classifies tracks.
    provenance : mapping
        The data, settings and validation metrics that produced the model.
    weights : mapping of str to bytes
        ONNX graphs and NumPy arrays, by member name.
    polarity : {"bright", "dark", "both"} or None
        The polarity that the model was trained or calibrated with. None is the method's default.
    ignore : PackedMask or None
        The ignore mask that the model was calibrated with.
    companion : Model or None
        The model for the other command: a multi-frame model that `track` uses in place of this
        single-frame one, or the reverse for `detect`.
    """

    method: str
    threshold: float
    parameters: Mapping[str, Any] = field(default_factory=dict)
    classes: tuple[str, ...] = ()
    provenance: Mapping[str, Any] = field(default_factory=dict)
    weights: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    polarity: str | None = None
    ignore: PackedMask | None = None
    companion: Model | None = None

    storable: ClassVar[bool] = True
    """False for the model of a user's function or detector object, which no file can hold."""
