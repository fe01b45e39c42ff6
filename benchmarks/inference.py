"""Prediction, Monte-Carlo samples, and wide sparse and streamed training, each beside its fastest peer."""

import subprocess
import sys
import tempfile
import warnings
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
import torch
from common import arguments, machine, mnist, peak_growth, print_header, print_row, race
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from tables import split

from thinned import DropoutClassifier

PLAIN: dict[str, Any] = {"dropout": 0.5, "early_stopping": False, "preprocess": None, "batch_size": 128}
PICKLED = (
    "import sys, joblib, pandas as pd; pd.DataFrame(joblib.load('p').predict_proba(pd.read_csv('x.csv'))).to_csv('q')"
)


def report(work: str, ours: Any, with_memory: bool = True, **peers: Any) -> None:
    times = race(contestants := {"thinned": ours} | peers)
    peaks = {name: round(peak_growth(each) / 1e6) if with_memory else "" for name, each in contestants.items()}
    for name in peers:
        megabytes = peaks["thinned"], peaks[name]
        print_row([work, 1e3 * times["thinned"], name, 1e3 * times[name], times[name] / times["thinned"], *megabytes])


def in_numpy(layers: list[Any], X: np.ndarray) -> np.ndarray:
    for level, (weights, bias) in enumerate(layers):
        X = (np.maximum(X, 0, out=X) if level else X) @ weights
        X += bias
    X = np.exp(X - X.max(axis=1, keepdims=True))
    return X / X.sum(axis=1, keepdims=True)


@torch.no_grad()
def samples_in_torch(layers: list[Any], X: Any) -> list[Any]:
    """Nothing is dropped from the inputs, so the first layer is computed once. A sample's rows share its mask."""
    first, samples = torch.addmm(layers[0][1], X, layers[0][0]), []
    for _ in range(50):
        h = first
        for weights, bias in layers[1:]:
            h = torch.addmm(bias, h.relu() * (2.0 * (torch.rand(h.shape[1]) < 0.5)), weights)
        samples.append(h.softmax(1))
    return samples


def prediction(X: np.ndarray, y: np.ndarray) -> None:
    for hidden in [(100,), (300, 300), (1024,) * 3]:
        model = DropoutClassifier(hidden, **PLAIN, max_iter=3).fit(X, y)
        mlp = MLPClassifier(hidden, max_iter=1).fit(X[:200], y[:200])
        mlp.coefs_, mlp.intercepts_, name = model.coefs_, model.intercepts_, "-".join(map(str, hidden))
        arrays = list(zip(model.coefs_, model.intercepts_, strict=True))
        for size, rows in (("1 row", X[:1]), ("10,000 rows", X[:10_000])):
            peers = {"NumPy": partial(in_numpy, arrays, rows), "scikit-learn": partial(mlp.predict_proba, rows)}
            report(f"predict, {name}, {size}", partial(model.predict_proba, rows), **peers)
        layers = [(torch.tensor(w), torch.tensor(b)) for w, b in arrays]
        peer = partial(samples_in_torch, layers, torch.tensor(X[:1000]))
        report(f"50 samples, {name}, 1,000 rows", partial(model.predict_samples, X[:1000]), PyTorch=peer)


def wide_text(folder: Path) -> None:
    table = pd.read_csv(folder / "reuters-r52" / "train.csv.gz")
    X = TfidfVectorizer(ngram_range=(1, 2), min_df=2, dtype=np.float32).fit_transform(table.text)
    y = pd.factorize(table.label)[0]
    bag, head = torch.nn.EmbeddingBag(X.shape[1], 128, mode="sum", sparse=True), torch.nn.Linear(128, y.max() + 1)
    optimizers = [torch.optim.SparseAdam(bag.parameters()), torch.optim.Adam(head.parameters(), fused=True)]
    batches = [
        [torch.tensor(a) for a in (X[i:j].indices, X[i:j].indptr[:-1], X[i:j].data, y[i:j])]
        for i, j in pairwise([*range(0, len(y), 128), len(y)])
    ]

    def in_torch() -> None:
        for *inputs, labels in 2 * batches:
            torch.nn.functional.cross_entropy(head(torch.dropout(bag(*inputs).relu(), 0.5, True)), labels).backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()

    ours, mlp = DropoutClassifier((128,), **PLAIN, max_iter=2), MLPClassifier((128,), batch_size=128, max_iter=2)
    report(
        f"2 epochs on {X.shape[1]:,} sparse columns",
        partial(ours.fit, X, y),
        PyTorch=in_torch,
        MLP=partial(mlp.fit, X, y),
    )


def streaming(X: np.ndarray, y: np.ndarray) -> None:
    for hidden, n_rows in [((100,), 32), ((512, 512), 32), ((512, 512), 2048)]:
        models = DropoutClassifier(hidden, **PLAIN), MLPClassifier(hidden, batch_size=min(n_rows, 128))
        ours, peer = (partial(model.partial_fit, X[:n_rows], y[:n_rows], classes=np.unique(y)) for model in models)
        report(f"`partial_fit`, {'-'.join(map(str, hidden))}, {n_rows:,} rows", ours, **{"scikit-learn": peer})


def whole_process(folder: Path) -> None:
    X, X_test, y, _ = split(folder, "credit-g", 0)
    encoder = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    with tempfile.TemporaryDirectory() as scratch:
        DropoutClassifier().fit(X, y).save(Path(scratch, "m"))
        joblib.dump(make_pipeline(encoder, MLPClassifier(max_iter=5)).fit(X, y), Path(scratch, "p"))
        X_test[:100].to_csv(Path(scratch, "x.csv"), index=False)
        ours, peer = (
            partial(subprocess.run, [sys.executable, *command], cwd=scratch, check=True)
            for command in (["-m", "thinned", "predict", "m", "x.csv", "-o", "o"], ["-c", PICKLED])
        )
        report("`thinned predict`, 100 rows", ours, False, **{"a pickled pipeline": peer})


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("parts", nargs="*", default=["prediction", "text", "streaming", "process"])
    options = parser.parse_args()
    warnings.filterwarnings("ignore", message="Stochastic Optimizer")
    images = mnist(options.data)
    print(machine())
    print_header("work", "thinned, ms", "peer", "ms", "speed-up", "MB", "peer's MB")
    parts = {
        "prediction": partial(prediction, *images),
        "text": partial(wide_text, options.data),
        "streaming": partial(streaming, *images),
        "process": partial(whole_process, options.data),
    }
    for part in options.parts:
        parts[part]()
