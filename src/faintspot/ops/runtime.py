"""The device and thread count of a method, and ONNX Runtime sessions that use them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from faintspot.core.errors import FaintspotError, UsageError
from faintspot.core.external_data import check_self_contained

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

Graph = Callable[..., Sequence[Any]]
"""A network as a function from its input arrays to its output arrays."""

_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
_NO_GPU_MESSAGE = (
    "device 'cuda' is not available: it needs an NVIDIA GPU, and onnxruntime-gpu in place of "
    "onnxruntime"
)


@dataclass(frozen=True)
class Runtime:
    """Settings that affect speed, but not detections."""

    threads: int = 1
    device: str = "cpu"

    def __post_init__(self) -> None:
        if self.device not in _PROVIDERS:
            raise UsageError(f"unknown device {self.device!r}; the devices are cpu, cuda")
        if self.threads < 1:
            raise UsageError(f"threads must be at least 1, got {self.threads}")

    def create_session(self, graph: bytes) -> InferenceSession:
        """Load an ONNX graph. Raises `ValueError` if it is damaged."""
        import onnxruntime

        check_self_contained(graph)  # External data would be read from the working directory.
        onnxruntime.disable_telemetry_events()  # Windows ETW ignores ORT_DISABLE_TELEMETRY.
        provider = _PROVIDERS[self.device]
        if provider not in onnxruntime.get_available_providers():
            raise FaintspotError(_NO_GPU_MESSAGE)
        if self.device == "cuda":
            onnxruntime.preload_dlls()  # Otherwise it does not find the CUDA that pip installs.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        options.log_severity_level = 4
        # Idle threads that spin would take the core from the decoder.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # TF32 is on by default there, and rounds enough to change a mask's edge.
        settings = {"use_tf32": "0"} if self.device == "cuda" else {}
        try:
            session = onnxruntime.InferenceSession(graph, options, [(provider, settings)])
        except Exception as error:  # Its errors share no narrower base class.
            raise ValueError(f"not a usable ONNX graph: {error}") from error
        # It falls back to the CPU without an error when the GPU cannot start.
        if provider not in session.get_providers():
            raise FaintspotError(_NO_GPU_MESSAGE)
        return session

    def load_graph(self, graph: bytes) -> Graph:
        """Load an ONNX graph as a function of its inputs, in order."""
        session = self.create_session(graph)
        names = [node.name for node in session.get_inputs()]
        return lambda *arrays: session.run(None, dict(zip(names, arrays, strict=True)))
