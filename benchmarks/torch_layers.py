"""Whole training steps of users' own models, before and after `accelerate`.

Each net first learns for a while, since that changes how many zeros it has. PyTorch runs in float32 in both layouts
and, where the processor has it, in bfloat16. The speed-up is its best over our best.
"""

import copy
import itertools
from collections.abc import Callable, Iterator

import numpy as np
import torch
from common import arguments, machine, mnist, print_header, print_row, race
from torch import Tensor, nn

import thinned.torch as tt
from thinned.data import read_dataset
from thinned.engines.pytorch.devices import CPU, has_bfloat16

BATCH = 128


def mlp(*sizes: int, rate: float) -> nn.Module:
    layers: list[nn.Module] = [nn.Flatten(), nn.Dropout(0.2)]
    for below, above in itertools.pairwise(sizes):
        layers += [nn.Linear(below, above), nn.ReLU(), nn.Dropout(rate)]
    return nn.Sequential(*layers[:-2])


def vgg(*widths: int) -> nn.Module:
    layers: list[nn.Module] = []
    for below, width in itertools.pairwise((3, *widths)):
        layers += [nn.Conv2d(below, width, 3, padding=1), nn.ReLU(), nn.Conv2d(width, width, 3, padding=1), nn.ReLU()]
        layers += [nn.MaxPool2d(2), nn.Dropout(0.25)]
    flat = widths[-1] * (32 >> len(widths)) ** 2
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(flat, 512), nn.ReLU(), nn.Dropout(0.5), nn.Linear(512, 10))


def papers_net() -> nn.Module:
    layers: list[nn.Module] = []
    for rate, below, above in ((0.1, 3, 96), (0.25, 96, 128), (0.25, 128, 256)):
        layers += [nn.Dropout(rate), nn.Conv2d(below, above, 5, padding=2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    layers += [nn.Dropout(0.5), nn.Flatten(), *mlp(4096, 2048, 2048, 10, rate=0.5)[2:]]
    return nn.Sequential(*layers)


class Residual(nn.Module):
    def __init__(self, below: int, above: int) -> None:
        super().__init__()
        stride = above // below
        self.first, self.second = (
            nn.Conv2d(below, above, 3, stride, 1, bias=False),
            nn.Conv2d(above, above, 3, 1, 1, bias=False),
        )
        self.norms = nn.ModuleList(nn.BatchNorm2d(above) for _ in range(2))
        shortcut = [nn.Conv2d(below, above, 1, stride, bias=False), nn.BatchNorm2d(above)] if stride > 1 else []
        self.shortcut = nn.Sequential(*shortcut)

    def forward(self, x: Tensor) -> Tensor:
        inner = self.norms[0](self.first(x)).relu_()
        return (self.norms[1](self.second(inner)) + self.shortcut(x)).relu_()


def resnet18() -> nn.Module:
    stem = [nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    blocks = itertools.starmap(Residual, itertools.pairwise((64, 64, 64, 128, 128, 256, 256, 512, 512)))
    return nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 10))


def transformer() -> nn.Module:
    """On the rows of an MNIST image."""
    layer = nn.TransformerEncoderLayer(128, 4, 512, 0.1, "gelu", batch_first=True)
    return nn.Sequential(nn.Linear(28, 128), nn.TransformerEncoder(layer, 2), nn.Flatten(), nn.Linear(28 * 128, 10))


# How it is built, the shape of an example, and Adam's learning rate.
NETS: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...], float]] = {
    "784-1024-1024-1024-10, rate 0.5": (lambda: mlp(784, 1024, 1024, 1024, 10, rate=0.5), (784,), 1e-3),
    "784-600-350-10, rate 0.3": (lambda: mlp(784, 600, 350, 10, rate=0.3), (784,), 1e-3),
    "the paper's conv net": (papers_net, (3, 32, 32), 3e-4),
    "VGG-like, 32-64-128": (lambda: vgg(32, 64, 128), (3, 32, 32), 1e-3),
    "VGG-like, 48-80": (lambda: vgg(48, 80), (3, 32, 32), 1e-3),
    "ResNet-18": (resnet18, (3, 32, 32), 1e-3),
    "transformer with GELU": (transformer, (28, 28), 1e-3),
}


class Trainer:
    def __init__(self, net: nn.Module, batches: list, rate: float, channels_last: bool, in_bfloat16: bool) -> None:
        self.layout = torch.channels_last if channels_last else torch.contiguous_format
        self.net = net.to(memory_format=self.layout)
        self.optimizer = torch.optim.Adam(net.parameters(), rate, fused=True)
        self.batches: Iterator[tuple[Tensor, Tensor]] = itertools.cycle(batches)
        self.in_bfloat16 = in_bfloat16

    def step(self) -> float:
        x, y = next(self.batches)
        self.optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=self.in_bfloat16):
            loss = nn.functional.cross_entropy(self.net(x.contiguous(memory_format=self.layout)), y)
        loss.backward()
        self.optimizer.step()
        return loss.item()


def measure(name: str, X: np.ndarray, y: np.ndarray, n_steps: int) -> list[object]:
    build, shape, rate = NETS[name]
    torch.manual_seed(0)
    batches = list(zip(torch.tensor(X).view(-1, *shape).split(BATCH), torch.tensor(y).split(BATCH), strict=True))
    net = tt.accelerate(build())
    first = Trainer(net, batches, rate, False, False)
    losses = [first.step() for _ in range(n_steps)]
    has_images = len(shape) == 3
    ways = {"float32": (False, False)} | ({"channels last": (True, False)} if has_images else {})
    ways |= {"bfloat16": (has_images, True)} if has_bfloat16(CPU) else {}
    steps = {}
    for (way, settings), prepare in itertools.product(ways.items(), (tt.revert, tt.accelerate)):
        trainer = Trainer(prepare(copy.deepcopy(net)), batches, rate, *settings)
        trainer.optimizer.load_state_dict(copy.deepcopy(first.optimizer.state_dict()))  # a fresh Adam kills units
        for parameter, state in trainer.optimizer.state.items():
            state.update({key: torch.empty_like(parameter).copy_(state[key]) for key in ("exp_avg", "exp_avg_sq")})
        steps[prepare, way] = trainer.step
    times = race(steps, at_least=1.0)  # long enough for each to have the allocator to itself
    theirs, ours = ([1000 * times[prepare, way] for way in ways] for prepare in (tt.revert, tt.accelerate))
    listed = (", ".join(f"{time:.1f}" for time in each) for each in (theirs, ours))
    return [name, float(np.mean(losses[-10:])), *listed, min(theirs) / min(ours)]


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--only", nargs="*", default=[""], help="parts of the nets' names")
    parser.add_argument("--steps", type=int, default=100, help="of training before the timing")
    options = parser.parse_args()
    pixels, names, _ = read_dataset(options.data / "cifar10", None)
    n_rows = 300 * BATCH
    photos = (pixels[:n_rows] - np.float32(120)) / np.float32(64), np.unique(names, return_inverse=True)[1][:n_rows]
    digits = [part[:n_rows] for part in mnist(options.data)]
    print(machine())
    print_header("net", "training loss", "PyTorch, ms", "accelerated, ms", "speed-up")
    for name, (_, shape, _) in NETS.items():
        if any(part in name for part in options.only):
            X, y = photos if len(shape) == 3 else digits
            print_row(measure(name, X, y.astype(np.int64), options.steps))
