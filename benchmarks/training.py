"""Training speed beside JAX and PyTorch, in milliseconds per step.

Ours is the whole `fit` call over its steps, with set-up and each epoch's evaluation. The peers' is their steps
alone, after compilation. Memory is the peak growth while a net is built and trained.
"""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from common import arguments, machine, mnist, peak_growth, print_header, print_row, race
from limits import shares_of_limits
from peers import Case, jax_steps, torch_steps
from scipy import sparse

from thinned import DropoutClassifier

Data = tuple[Any, np.ndarray]
SOLVERS = ("sgd", "adam")
PAPER = [Case(hidden, 0.5, 0.2, max_norm=2.0) for hidden in [(1024,) * 3, (2048,) * 3, (4096,) * 2]]
ORDINARY = [
    Case(hidden, 0.5, 0.2, solver=solver) for hidden in [(1024,) * 3, (2048,) * 3, (4096,) * 2] for solver in SOLVERS
]
MIDDLE = [Case((width, width), 0.4, solver="adam") for width in (500, 1000)]
DENSE = [
    Case((1024, 1024), 0.0),
    Case((1024, 1024), 0.0, activation="logistic"),
    Case((1024, 1024), 0.5, 0.2, activation="logistic"),
    Case((1024, 1024), 0.5, 0.2, noise="gaussian"),
    Case((200, 200), 0.0, solver="adam", activation="logistic"),
]


def table(n_columns: int, seed: int, density: float = 1) -> Data:
    """Inputs of either sign, with labels from a random net, so that there is something to learn."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((30_000, n_columns), np.float32)
    X[random.random(X.shape, np.float32) > density] = 0
    hidden = np.tanh(X @ random.standard_normal((n_columns, 32), np.float32) / (density * n_columns) ** 0.5)
    scores = hidden @ random.normal(size=(32, 5))
    return sparse.csr_array(X) if density < 1 else X, (scores + random.normal(size=scores.shape)).argmax(axis=1)


def half_zeros() -> Data:
    X, y = table(500, seed=0)
    return np.maximum(X, 0), y


def drawn(seed: int, count: int, images: Data) -> Iterator[tuple[Case, Data]]:
    random = np.random.default_rng(seed)

    def between(low: int, high: int) -> int:
        return round(math.exp(random.uniform(math.log(low), math.log(high))))

    for i in range(count):
        hidden = (between(50, 4096),) * int(random.integers(1, 4))
        case = Case(hidden, round(random.uniform(0, 0.8), 1), 0.0, between(16, 1024), random.choice(SOLVERS))
        if i % 3 == 0:
            yield case, table(between(10, 300), i)
        else:
            yield case, images if i % 3 == 1 else table(between(500, 4000), i, density=between(5, 50) / 1000)


def measure(case: Case, data: Data, with_compiled: bool, with_bf16: bool) -> dict[str, object]:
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
    dense = X.toarray() if sparse.issparse(X) else X
    makers: dict[str, Any] = {"thinned": partial(partial, model.fit, X[:n_rows], y[:n_rows])}
    for precision, bf16 in [("fp32", False), ("bf16", True)][: 1 + with_bf16]:
        shared = (case, dense, y, n_peer_steps, bf16)
        makers[f"JAX {precision}"] = partial(jax_steps, *shared)
        makers[f"PyTorch {precision}"] = partial(torch_steps, *shared, compiled=False)
        if with_compiled:
            makers[f"compiled {precision}"] = partial(torch_steps, *shared, compiled=True)
    if sparse.issparse(X):
        makers["sparse"] = partial(torch_steps, case, X, y, n_peer_steps, bf16=False, compiled=False)
    torch.compiler.reset()
    contestants: dict[str, Any] = {}

    def start(name: str) -> None:
        contestants[name] = makers[name]()
        contestants[name]()

    megabytes = {name: round(peak_growth(partial(start, name)) / 1e6) for name in makers}
    steps = dict.fromkeys(contestants, n_peer_steps) | {"thinned": 3 * math.ceil(n_rows / case.batch_size)}
    times = {name: 1e3 * time / steps[name] for name, time in race(contestants).items()}
    fastest = min(list(times)[1:], key=times.__getitem__)
    speed_up = times[fastest] / times["thinned"]
    times["PyTorch fp32"] = min(times["PyTorch fp32"], times.pop("sparse", math.inf))
    arithmetic, traffic = shares_of_limits(case, model, dense[:1000], times["thinned"] / 1e3)
    return times | {
        "speed-up": speed_up,
        "MB": megabytes["thinned"],
        "fastest peer's MB": megabytes[fastest],
        "of peak": f"{arithmetic:.0%}",
        "of bandwidth": f"{traffic:.0%}",
    }


def describe(case: Case, data: Data) -> str:
    sizes = "-".join(map(str, (data[0].shape[1], *case.hidden, data[1].max() + 1)))
    unusual = [value for value in (case.activation, case.noise) if value not in ("relu", "bernoulli")]
    unusual += ["CSR"] * sparse.issparse(data[0])
    return ", ".join([sizes, f"rate {case.dropout:g}", f"batch {case.batch_size}", case.solver, *unusual])


def main(folder: Path, suites: list[str], seed: int, count: int, with_compiled: bool, with_bf16: bool) -> None:
    images = mnist(folder)
    cases = {
        "headline": [(PAPER[0], images)],
        "large": [(case, images) for case in PAPER[1:]],
        "ordinary": [(case, images) for case in ORDINARY],
        "middle": ((case, half_zeros()) for case in MIDDLE * 3),
        "dense": [(case, images) for case in DENSE],
        "drawn": drawn(seed, count, images),
    }
    DropoutClassifier((8,), max_iter=1, preprocess=None).fit(*(part[:200] for part in images))  # loads the kernels
    print(machine())
    for suite in suites:
        for i, (case, data) in enumerate(cases[suite]):
            figures = measure(case, data, with_compiled, with_bf16)
            if i == 0:
                print_header(suite, *figures)
            print_row([describe(case, data), *figures.values()])


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("suites", nargs="*", default=["headline", "large", "ordinary", "middle", "dense", "drawn"])
    parser.add_argument("--seed", type=int, default=0, help="of the drawn shapes")
    parser.add_argument("--count", type=int, default=10, help="of the drawn shapes")
    parser.add_argument("--eager", action="store_true", help="leave out torch.compile, which takes long to start")
    parser.add_argument("--fp32", action="store_true", help="leave out bfloat16")
    options = parser.parse_args()
    main(options.data, options.suites, options.seed, options.count, not options.eager, not options.fp32)
