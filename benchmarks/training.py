"""Training speed beside JAX and PyTorch, in milliseconds per step.

Ours is the whole `fit` call over its steps, with set-up and each epoch's evaluation. The peers' is their steps
alone, after compilation.
"""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from common import arguments, machine, mnist, print_header, print_row, race
from peers import Case, jax_steps, torch_steps

from thinned import DropoutClassifier

Data = tuple[np.ndarray, np.ndarray]
PAPER = [Case(hidden, 0.5, 0.2, max_norm=2.0) for hidden in [(1024,) * 3, (2048,) * 3, (4096,) * 2]]
DENSE = [
    Case((1024, 1024), 0.0),
    Case((1024, 1024), 0.0, activation="logistic"),
    Case((1024, 1024), 0.5, 0.2, activation="logistic"),
    Case((1024, 1024), 0.5, 0.2, noise="gaussian"),
    Case((200, 200), 0.0, solver="adam", activation="logistic"),
]


def table(n_columns: int, seed: int) -> Data:
    """Dense inputs of either sign, with labels from a random net, so that there is something to learn."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((30_000, n_columns), np.float32)
    scores = np.tanh(X @ random.normal(size=(n_columns, 32)) / n_columns**0.5) @ random.normal(size=(32, 5))
    return X, (scores + random.normal(size=scores.shape)).argmax(axis=1)


def drawn(seed: int, count: int, images: Data) -> Iterator[tuple[Case, Data]]:
    random = np.random.default_rng(seed)

    def between(low: int, high: int) -> int:
        return round(math.exp(random.uniform(math.log(low), math.log(high))))

    for i in range(count):
        hidden = (between(50, 4096),) * int(random.integers(1, 4))
        case = Case(hidden, round(random.uniform(0.2, 0.8), 1), 0.0, between(16, 1024), random.choice(["sgd", "adam"]))
        yield case, images if i % 2 else table(between(10, 300), i)


def measure(case: Case, data: Data, with_compiled: bool) -> dict[str, float]:
    X, y = data
    work = sum(map(math.prod, case.shapes(X, y))) * (case.batch_size + 64)
    n_peer_steps = int(np.clip(2e10 // work, 2, 500))
    # Three epochs, on fewer rows where the net is large.
    n_rows = min(len(y), max(case.batch_size * int(3e11 // work), 40 * case.batch_size))
    settings = case._asdict()
    if case in PAPER:
        settings |= {"learning_rate_init": [0.1] * len(case.hidden) + [0.01], "momentum": 0.95, "warmup": 0.1}
    model = DropoutClassifier(
        settings.pop("hidden"),
        **{"learning_rate_init": case.learning_rate} | settings,
        weight_decay=0.0,
        max_iter=3,
        early_stopping=False,
        preprocess=None,
    )
    contestants = {"thinned": partial(model.fit, X[:n_rows], y[:n_rows])}
    for precision, bf16 in (("fp32", False), ("bf16", True)):
        contestants[f"JAX {precision}"] = jax_steps(case, X, y, n_peer_steps, bf16)
        contestants[f"PyTorch {precision}"] = torch_steps(case, X, y, n_peer_steps, bf16, compiled=False)
        if with_compiled:
            contestants[f"compiled {precision}"] = torch_steps(case, X, y, n_peer_steps, bf16, compiled=True)
    torch.compiler.reset()
    steps = dict.fromkeys(contestants, n_peer_steps) | {"thinned": 3 * math.ceil(n_rows / case.batch_size)}
    return {name: 1e3 * time / steps[name] for name, time in race(contestants).items()}


def describe(case: Case, data: Data) -> str:
    sizes = "-".join(map(str, (data[0].shape[1], *case.hidden, data[1].max() + 1)))
    unusual = [value for value in (case.activation, case.noise) if value not in ("relu", "bernoulli")]
    return ", ".join([sizes, f"rate {case.dropout:g}", f"batch {case.batch_size}", case.solver, *unusual])


def main(folder: Path, suites: list[str], seed: int, count: int, with_compiled: bool) -> None:
    images = mnist(folder)
    cases = {
        "headline": [(PAPER[0], images)],
        "large": [(case, images) for case in PAPER[1:]],
        "dense": [(case, images) for case in DENSE],
        "drawn": drawn(seed, count, images),
    }
    print(machine())
    for suite in suites:
        for i, (case, data) in enumerate(cases[suite]):
            times = measure(case, data, with_compiled)
            if i == 0:
                print_header(suite, *times, "speed-up")
            fastest_peer = min(time for name, time in times.items() if name != "thinned")
            print_row([describe(case, data), *times.values(), fastest_peer / times["thinned"]])


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("suites", nargs="*", default=["headline", "large", "dense", "drawn"])
    parser.add_argument("--seed", type=int, default=0, help="of the drawn shapes")
    parser.add_argument("--count", type=int, default=10, help="of the drawn shapes")
    parser.add_argument("--eager", action="store_true", help="leave out torch.compile, which takes long to start")
    options = parser.parse_args()
    main(options.data, options.suites, options.seed, options.count, not options.eager)
