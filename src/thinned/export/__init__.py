"""A fitted model for other runtimes: ONNX and PyTorch."""
