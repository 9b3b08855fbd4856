"""Running a segmentation network from an ONNX graph, at the frame's own size."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from faintspot.core.detector import Analyse
from faintspot.core.errors import FaintspotError, UsageError
from faintspot.core.frame import Image
from faintspot.core.model import Model
from faintspot.methods.parameters import Count, Positive
from faintspot.ops.activations import apply_sigmoid
from faintspot.ops.class_scores import PROBABILITY_THRESHOLD, exclude_ties, reduce_channels
from faintspot.ops.runtime import Runtime
from faintspot.ops.threshold import MapEvidence
from faintspot.ops.windows import apply_by_windows

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

Scaling = Literal["raw", "unit", "byte", "standard"]
Padding = Literal["zero", "edge"]
_DTYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}
_PROBABILITY_TOLERANCE = 1e-3
_WINDOW_OVERLAP_DIVISOR = 8


def scale_image(image: Image, scaling: Scaling) -> Image:
    """Apply `scaling`. `image` has the frame's own values for "raw", and spans 0 to 1 otherwise."""
    if scaling == "standard":
        return (image - image.mean()) / (image.std() or 1)
    return image * 255 if scaling == "byte" else image


def build(
    model: Model,
    runtime: Runtime,
    scaling: Scaling | None = None,
    mean: tuple[float, ...] = (0.0,),
    std: tuple[Positive, ...] = (1.0,),
    output: Literal["probability", "logit"] = "probability",
    multiple: Count = 32,
    padding: Padding | None = None,
    classes: tuple[str, ...] = (),
) -> Analyse:
    """Return the analysis of a network whose input is `(scale_image(image, scaling) - mean) / std`.

    `mean` and `std` have one value, or one per channel. That input is then padded at the bottom
    and right to a multiple of `multiple` pixels; the default `padding` is "zero" for "raw" and
    "edge" otherwise. `classes` names the output channels, without a leading background channel.
    """
    if "network.onnx" not in model.weights:
        raise ValueError("it holds no network.onnx")
    session = runtime.create_session(model.weights["network.onnx"])
    padding = padding or ("zero" if scaling == "raw" else "edge")
    network = _OnnxNetwork.from_session(model.method, session, multiple, padding)
    if scaling is None:
        raise UsageError(
            f"state the input scaling that {model.method} was trained with: set scaling to raw "
            "(the file's values), unit (each frame stretched to 0 to 1), byte (stretched to 0 to "
            "255) or standard (mean 0, deviation 1), and mean and std if any"
        )
    if {len(mean), len(std)} - {1, network.channel_count}:
        raise UsageError(
            f"mean and std take one value, or one per channel ({network.channel_count})"
        )
    offset, divisor = (np.array(values, np.float32).reshape(-1, 1, 1) for values in (mean, std))

    def analyse(image: Image) -> MapEvidence:
        channels = network.infer_frame((scale_image(image, scaling) - offset) / divisor)
        return _convert_output(channels, model.method, output == "logit", classes or model.classes)

    return analyse


def _convert_output(
    channels: NDArray[np.float32], name: str, is_logit: bool, classes: tuple[str, ...]
) -> MapEvidence:
    low, high = channels.min(), channels.max()
    if np.isnan(low):
        raise FaintspotError(f"{name} returned NaN")
    if not is_logit and not -_PROBABILITY_TOLERANCE <= low <= high <= 1 + _PROBABILITY_TOLERANCE:
        raise UsageError(
            f"{name} returned {low:.3g} to {high:.3g}, not probabilities: "
            "if these are logits, set output to logit"
        )
    try:
        scores, class_map = reduce_channels(channels, len(classes), is_logit)
    except FaintspotError as error:
        raise UsageError(f"the output of {name} {error}") from None
    scores = exclude_ties(apply_sigmoid(scores) if is_logit else scores, PROBABILITY_THRESHOLD)
    classes = () if class_map is None else classes
    return MapEvidence(scores, scores, class_map=class_map, classes=classes)


@dataclass(frozen=True)
class _OnnxNetwork:
    """An inference session, with the input layout that its graph declares."""

    name: str
    session: InferenceSession
    channel_count: int
    channels_last: bool
    fixed_shape: tuple[int | None, ...]
    """The input's rows and columns, where the graph fixes them."""
    multiple: int
    padding: Padding

    @classmethod
    def from_session(
        cls, name: str, session: InferenceSession, multiple: int, padding: Padding
    ) -> Self:
        first, *others = session.get_inputs() or [None]
        if first is None or others or len(first.shape) != 4 or first.type not in _DTYPES:
            raise ValueError("the network must have one input, of floats in four dimensions")
        _, *shape = (size if isinstance(size, int) and size > 0 else None for size in first.shape)
        channels_last = shape[0] not in (1, 3) and shape[2] in (1, 3)
        channel_count = shape.pop(2 if channels_last else 0) or 1
        return cls(name, session, channel_count, channels_last, tuple(shape), multiple, padding)

    def infer_frame(self, planes: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return (channel, row, column) outputs. A fixed input is padded, or moved in windows."""
        height, width = planes.shape[1:]
        rows, columns = (
            fixed or -(-size // self.multiple) * self.multiple
            for size, fixed in zip((height, width), self.fixed_shape, strict=True)
        )
        widths = (0, 0), (0, max(rows - height, 0)), (0, max(columns - width, 0))
        planes = np.pad(planes, widths, "edge" if self.padding == "edge" else "constant")
        overlap = min(rows, columns) // _WINDOW_OVERLAP_DIVISOR
        channels = apply_by_windows(self._infer_window, planes, (rows, columns), overlap)
        return np.ascontiguousarray(channels[:, :height, :width])

    def _infer_window(self, planes: NDArray[np.float32]) -> NDArray[Any]:
        shape, declared = planes.shape[1:], self.session.get_inputs()[0]
        planes = np.broadcast_to(planes, (self.channel_count, *shape))
        batch = (np.moveaxis(planes, 0, -1) if self.channels_last else planes)[None]
        feed = {declared.name: np.ascontiguousarray(batch, _DTYPES[declared.type])}
        try:
            output = np.asarray(self.session.run(None, feed)[0])
        except Exception as error:  # ONNX Runtime's errors share no narrower base class.
            cause = " ".join(str(error).split())
            raise FaintspotError(f"{self.name} failed on input {batch.shape}: {cause}") from error
        if output.ndim == 4 and output.shape[1:3] == shape:
            is_last = self.channels_last or output.shape[2:] != shape
            output = np.moveaxis(output, -1, 1) if is_last else output
        if output.shape[-2:] != shape:
            raise FaintspotError(
                f"{self.name} must give one value a pixel and class, "
                f"not {output.shape} for {batch.shape}"
            )
        return output.reshape(-1, *shape)
