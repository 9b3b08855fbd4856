"""What every network shares: layers, the optimisation loop, float states and ONNX export."""
