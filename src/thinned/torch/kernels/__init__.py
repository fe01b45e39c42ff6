"""The Numba kernels behind the PyTorch layers. They know arrays, not tensors."""
