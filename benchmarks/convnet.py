"""The paper's conv net on CIFAR-10, beside a plain PyTorch loop and one with channels last and bfloat16."""

from functools import partial
from typing import Any

import numpy as np
import torch
from common import arguments, machine, print_header, print_row, seconds
from torch import nn

from thinned import ConvNet, DropoutClassifier
from thinned.data import read_dataset

RATES, BATCH, RATE = (0.1, 0.25, 0.25, 0.5, 0.5, 0.5), 128, 3e-4


def loop(train: Any, validation: Any, epochs: int, tuned: bool, seed: int, losses: list[float]) -> None:
    """The same net, start, optimiser and schedule. It validates after each epoch, as `fit` does."""
    torch.manual_seed(seed)
    layers: list[nn.Module] = []
    for rate, below, above in zip(RATES, (3, 96, 128), (96, 128, 256), strict=False):
        layers += [nn.Dropout(rate), nn.Conv2d(below, above, 5, padding=2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    layers.append(nn.Flatten())
    for below, above in ((4096, 2048), (2048, 2048), (2048, 10)):
        layers += [nn.Dropout(0.5), nn.Linear(below, above), nn.ReLU()]
    net, layout = nn.Sequential(*layers[:-1]), torch.channels_last if tuned else torch.contiguous_format
    for parameter in net.to(memory_format=layout).parameters():
        nn.init.normal_(parameter, std=parameter[0].numel() ** -0.5 if parameter.ndim > 1 else 0)
    optimizer = torch.optim.Adam(net.parameters(), RATE, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, epochs * len(train[1]) // BATCH)

    def loss(X: Any, y: Any, rows: Any) -> Any:
        with torch.autocast("cpu", torch.bfloat16, enabled=tuned):
            outputs = net(torch.from_numpy(X[rows]).contiguous(memory_format=layout))
        return nn.functional.cross_entropy(outputs.float(), torch.from_numpy(y[rows]))

    for _ in range(epochs):
        net.train()
        for rows in torch.randperm(len(train[1])).view(-1, BATCH).numpy():
            optimizer.zero_grad()
            loss(*train, rows).backward()
            optimizer.step()
            schedule.step()
        with torch.no_grad():
            net.eval()
            last = np.mean(
                [loss(*validation, rows).item() for rows in np.arange(len(validation[1])).reshape(-1, BATCH)]
            )
    losses.append(float(last))


def ours(train: Any, validation: Any, epochs: int, seed: int, losses: list[float]) -> None:
    model = DropoutClassifier(
        network=ConvNet((96, 128, 256), kernel=5, pooling=3, dense=(2048, 2048)),
        input_dropout=RATES[0],
        dropout=RATES[1:],
        weight_decay=0.0,
        learning_rate_init=RATE,
        schedule="linear",
        batch_size=BATCH,
        max_iter=epochs,
        early_stopping=False,
        preprocess=None,
        random_state=seed,
    )
    losses.append(model.fit(*train, X_val=validation[0], y_val=validation[1]).history_.validation_loss.iloc[-1])


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--batches", type=int, default=100, help="in an epoch; all of CIFAR-10 is 390")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    pixels, names, _ = read_dataset(options.data / "cifar10", None)
    X, y = (pixels - np.float32(120)) / np.float32(64), np.unique(names, return_inverse=True)[1]
    data = (
        (X[: options.batches * BATCH], y[: options.batches * BATCH]),
        (X[-4 * BATCH :], y[-4 * BATCH :]),
        options.epochs,
    )
    contestants = {
        "thinned": partial(ours, *data),
        "plain loop": partial(loop, *data, False),
        "channels last and bfloat16": partial(loop, *data, True),
    }
    times, losses = ({name: [] for name in contestants} for _ in range(2))
    for seed in range(options.rounds):
        for name, work in contestants.items():
            times[name].append(seconds(partial(work, seed, losses[name])) / options.epochs)
    print(machine())
    print_header("trainer", "seconds an epoch", "over ours", "validation loss")
    for name in contestants:
        print_row([name, np.mean(times[name]), np.mean(times[name]) / np.mean(times["thinned"]), np.mean(losses[name])])
