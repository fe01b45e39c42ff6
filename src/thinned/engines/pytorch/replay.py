"""A training step as a CUDA graph. A GPU finishes most of a step's kernels sooner than Python can launch them."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

_PLAIN_STEPS = 8  # the first makes the optimiser's state, and a recording would not repay a fit of just a few


class Replay:
    """Runs a step a few times, then records its kernels, and from then on launches them all in one call.

    Only tensors may differ from one step to the next, and only in their values. The bits are those of a plain step.
    """

    def __init__(self) -> None:
        self._n_steps = 0
        self._graph = torch.cuda.CUDAGraph()

    def run(self, step: Callable[..., Tensor], inputs: Sequence[Tensor]) -> Tensor:
        """The next call may overwrite the result."""
        self._n_steps += 1
        if self._n_steps <= _PLAIN_STEPS:
            return step(*inputs)
        with torch.cuda.device(inputs[0].device):
            if self._n_steps == _PLAIN_STEPS + 1:
                self._inputs = [tensor.clone() for tensor in inputs]
                # By default, a recording would forbid the user's other threads to use the GPU.
                with torch.cuda.graph(self._graph, stream=torch.cuda.Stream(), capture_error_mode="thread_local"):
                    self._result = step(*self._inputs)
            for recorded, tensor in zip(self._inputs, inputs, strict=True):
                recorded.copy_(tensor)
            self._graph.replay()
        return self._result
