"""Whole fits on a GPU, beside a PyTorch loop on the same GPU and the sparse engine on the same machine's cores.

The inputs are random, in the shapes of MNIST and CIFAR-10, and the labels a linear function of them.
"""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from common import arguments, machine, print_header, print_row, race
from torch import nn

from thinned import ConvNet, DropoutClassifier

BATCH, RATE, EPOCHS = 128, 3e-4, 2
# The shape of the data, the channels of the convolutions, and the dense layers.
NETS = {
    "3×1024": ((51_200, 784), (), (1024, 1024, 1024)),
    "2×8192": ((25_600, 784), (), (8192, 8192)),
    "the paper's conv net": ((25_600, 3, 32, 32), (96, 128, 256), (2048, 2048)),
}


def loop(X: np.ndarray, y: np.ndarray, channels: tuple[int, ...], dense: tuple[int, ...]) -> None:
    """With the data on the device and fused Adam; for a conv net, also channels last and bfloat16."""
    layers: list[nn.Module] = [nn.Dropout(0.2)]
    for below, above in pairwise((3, *channels)):
        layers += [nn.Conv2d(below, above, 5, padding=2), nn.ReLU(), nn.MaxPool2d(3, 2, 1), nn.Dropout(0.5)]
    layers.append(nn.Flatten())
    for below, above in pairwise((16 * channels[-1] if channels else X.shape[1], *dense)):
        layers += [nn.Linear(below, above), nn.ReLU(), nn.Dropout(0.5)]
    net = nn.Sequential(*layers, nn.Linear(dense[-1], 10)).cuda().to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(net.parameters(), RATE, fused=True)
    inputs, labels = torch.from_numpy(X).cuda(), torch.from_numpy(y).cuda()
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(y), device="cuda").view(-1, BATCH):
            with torch.autocast("cuda", torch.bfloat16, enabled=bool(channels)):
                outputs = net(inputs[rows])
            optimizer.zero_grad()
            nn.functional.cross_entropy(outputs.float(), labels[rows]).backward()
            optimizer.step()
    net.cpu()


def ours(X: np.ndarray, y: np.ndarray, channels: tuple[int, ...], dense: tuple[int, ...], device: str) -> None:
    net: dict[str, Any] = {"hidden_layer_sizes": dense}
    if channels:
        net = {"network": ConvNet(channels, kernel=5, pooling=3, dense=dense)}
    plain: dict[str, Any] = {"weight_decay": 0.0, "early_stopping": False, "preprocess": None, "batch_size": BATCH}
    DropoutClassifier(
        **net, **plain, input_dropout=0.2, dropout=0.5, learning_rate_init=RATE, max_iter=EPOCHS, device=device
    ).fit(X, y)


if __name__ == "__main__":
    arguments(__doc__, with_data=False).parse_args()
    print(machine(), torch.cuda.get_device_name(), f"PyTorch {torch.__version__}", sep="; ")
    print_header("net", "rows", "thinned on the GPU, s", "PyTorch loop on the GPU, s", "sparse engine, s")
    random = np.random.default_rng(0)
    for name, (shape, channels, dense) in NETS.items():
        X = np.maximum(random.standard_normal(shape, np.float32), 0)
        y = ((X.reshape(len(X), -1) - 0.4) @ random.standard_normal((X[0].size, 10), np.float32)).argmax(axis=1)
        work = X, y, channels, dense
        contestants = {"gpu": partial(ours, *work, "cuda"), "loop": partial(loop, *work)}
        found = race(contestants if channels else contestants | {"cpu": partial(ours, *work, "cpu")})
        print_row([name, f"{len(X):,}", found["gpu"], found["loop"], found.get("cpu", "")])
