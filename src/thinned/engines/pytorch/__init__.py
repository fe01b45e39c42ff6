"""The engine for any device and any `nn.Module`, on one process or many."""

import thinned.torch  # noqa: F401  (first, for its message when PyTorch is missing)
from thinned.engines.pytorch import probes
from thinned.engines.pytorch.engine import TorchEngine
from thinned.engines.pytorch.net import ModuleNet

__all__ = ["ModuleNet", "TorchEngine", "probes"]
