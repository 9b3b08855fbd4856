"""Find small, faint targets in infrared images and video."""

import os

import lazy_loader

# ONNX Runtime reads this once, when it is imported. Every module of the package is imported after
# this one, and worker processes inherit the environment.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# Names load on first use, so that `faintspot --help` does not import NumPy and OpenCV.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
