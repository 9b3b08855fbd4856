"""The in-memory form of a dataset, independent of its layout on disk."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from faintspot.core.frame import Frame
from faintspot.core.truth import Truth


@dataclass(frozen=True)
class Sample:
    """A labelled still or sequence: the unit of parallel work and of validation splits.

    Parameters
    ----------
    name
        A name that is unique in the dataset.
    path
        The image, clip, or directory of stills.
    frames
        A picklable callable that yields each frame with its truth, in order. It raises
        `FileError` for unreadable frames or labels.
    stills
        The file of each frame, for a sequence that is made of stills.
    mask
        The ground-truth mask file of a still.
    is_still
        True if the sample is known to be one independent image, which cannot be tracked. A
        dataset can hold both stills and sequences.
    """

    name: str
    path: Path
    frames: Callable[[], Iterator[tuple[Frame, Truth]]]
    stills: tuple[Path, ...] = ()
    mask: Path | None = None
    is_still: bool = False


@dataclass(frozen=True)
class Dataset:
    """One split of a labelled set. Iterating yields every frame with its truth.

    Parameters
    ----------
    name
        The name shown in tables and stored in a model's provenance.
    samples
        The stills and sequences. `len` counts these, not frames.
    sequential
        Whether any sample is a sequence.
    classes
        The names of classes 1, 2, ..., if the labels have classes.
    """

    name: str
    samples: tuple[Sample, ...]
    sequential: bool = False
    classes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.samples)

    def __iter__(self) -> Iterator[tuple[Frame, Truth]]:
        for sample in self.samples:
            yield from sample.frames()
