"""thinned.torch.Dropout against eager and compiled nn.Dropout on the CPU, alone and inside a transformer.

    python benchmarks/torch_dropout.py [--only layer|transformer] [--powers 4 14 20] [--no-compile]

Contestants take turns within one run, and each figure is the median of the rounds.
"""

import argparse
import copy
from collections.abc import Callable
from functools import partial

import torch
from common import race
from torch import Tensor, nn

import thinned.torch as tt


def forward_and_backward(layer: Callable[[Tensor], Tensor], x: Tensor, gradient: Tensor) -> None:
    torch.autograd.grad(layer(x), x, gradient)


def compare_layers(powers: list[int], compiled: bool) -> None:
    print("Forward plus backward at rate 0.5, in microseconds\n")
    print("| dtype | elements | eager | compiled | thinned | speed-up |\n|---|---|---|---|---|---|")
    for dtype in (torch.float32, torch.bfloat16):
        for power in powers:
            x, gradient = torch.randn(2**power, dtype=dtype, requires_grad=True), torch.randn(2**power, dtype=dtype)
            layers: dict[str, Callable[[Tensor], Tensor]] = {"eager": nn.Dropout(0.5), "thinned": tt.Dropout(0.5)}
            if compiled:
                torch.compiler.reset()  # past its limit on recompilations, it would fall back to eager
                layers["compiled"] = torch.compile(nn.Sequential(nn.Dropout(0.5)), fullgraph=True, dynamic=False)
            times = race({name: partial(forward_and_backward, f, x, gradient) for name, f in layers.items()}, 11, 0.03)
            speed_up = min(value for name, value in times.items() if name != "thinned") / times["thinned"]
            cells = [f"{times[name] * 1e6:,.1f}" if name in times else "" for name in ("eager", "compiled", "thinned")]
            print(f"| {str(dtype).removeprefix('torch.')} | 2^{power} | {' | '.join(cells)} | {speed_up:.2f}x |")


def saved_bytes(model: nn.Module, x: Tensor) -> int:
    """The memory that a forward pass keeps for the backward pass, parameters apart."""
    storages = {}

    def record(tensor: Tensor) -> Tensor:
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(record, lambda tensor: tensor):
        model(x)
    parameters = {parameter.untyped_storage().data_ptr() for parameter in model.parameters()}
    return sum(storage.nbytes() for address, storage in storages.items() if address not in parameters)


def training_step(model: nn.Module, optimizer: torch.optim.Optimizer, x: Tensor) -> None:
    optimizer.zero_grad()
    model(x)[..., 0].square().mean().backward()
    optimizer.step()


def compare_transformers() -> None:
    print("\nAn AdamW step of nn.TransformerEncoder: 4 layers, width 256, 4 heads, 16 × 128 tokens, rate 0.1\n")
    print("| attention dropout | model | step, ms | saved for backward, MiB |\n|---|---|---|---|")
    x = torch.randn(16, 128, 256)
    for attention_rate in (0.1, 0.0):  # it runs inside PyTorch's attention, out of the reach of `accelerate`
        plain = nn.TransformerEncoder(nn.TransformerEncoderLayer(256, 4, 1024, 0.1, batch_first=True), 4)
        tt.set_dropout(plain, attention_rate, match="*.self_attn")
        models = {"plain": plain, "accelerated": tt.accelerate(copy.deepcopy(plain))}
        times = race({k: partial(training_step, m, torch.optim.AdamW(m.parameters()), x) for k, m in models.items()}, 7)
        for name, model in models.items():
            print(f"| {attention_rate} | {name} | {times[name] * 1e3:.0f} | {saved_bytes(model, x) / 2**20:.0f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=["layer", "transformer"])
    parser.add_argument("--powers", type=int, nargs="+", default=[4, 10, 14, 17, 20, 22], help="sizes, as powers of 2")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile, which is slow to start")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads\n")
    if arguments.only != "transformer":
        compare_layers(arguments.powers, not arguments.no_compile)
    if arguments.only != "layer":
        compare_transformers()
