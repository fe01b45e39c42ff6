"""The best MNIST recipe found for ten minutes: permutation invariant, and without augmentation.

A denoising autoencoder is fine-tuned with Gaussian dropout and decay. The pixels are centred, because
multiplying leaves a zero as it is, and the background would get no noise.
"""

import time

import numpy as np
from common import arguments, machine, mnist, print_header, print_row

from thinned import DenoisingAutoencoder, DropoutClassifier


def fitted(X: np.ndarray, y: np.ndarray, epochs: int, seed: int) -> DropoutClassifier:
    shared = {"noise": "gaussian", "schedule": "linear", "warmup": 0.05, "early_stopping": False, "preprocess": None}
    shared |= {"hidden_layer_sizes": (1024,) * 3, "random_state": seed}
    autoencoder = DenoisingAutoencoder(
        input_dropout=0.5, dropout=0.3, learning_rate_init=0.001, batch_size=128, max_iter=12, **shared
    )
    return DropoutClassifier(
        init=autoencoder.fit(X),
        input_dropout=0.3,
        dropout=(0.3, 0.3, 0.6),
        weight_decay=0.05,
        learning_rate_init=(0.0003, 0.001, 0.0015, 0.0015),  # the lower layers keep more of their pretraining
        batch_size=256,
        max_iter=epochs,
        **shared,
    ).fit(X, y)


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--validate", action="store_true", help="score on the last 10,000 training images instead")
    parser.add_argument("--epochs", type=int, default=100, help="of the fine-tuning")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    (X, y), (X_test, y_test), errors = mnist(options.data), mnist(options.data, "test"), []
    if options.validate:
        X, y, X_test, y_test = X[:50_000], y[:50_000], X[50_000:], y[50_000:]
    print(machine())
    print_header("seed", "error, %", "fit, s")
    for seed in options.seeds:
        began = time.perf_counter()
        model = fitted(X - 0.5, y, options.epochs, seed)
        elapsed = time.perf_counter() - began
        errors.append(100 * (1 - model.score(X_test - 0.5, y_test)))
        print_row([seed, errors[-1], elapsed])
    print_row(["mean", float(np.mean(errors)), ""])
