"""The best MNIST recipe found for ten minutes: permutation invariant, and without augmentation.

A denoising autoencoder is fine-tuned with Gaussian dropout and max-norm. The pixels are centred, because
multiplying leaves a zero as it is, and the background would get no noise.
"""

import time

import numpy as np
from common import arguments, machine, mnist, print_header, print_row

from thinned import DenoisingAutoencoder, DropoutClassifier


def fitted(X: np.ndarray, y: np.ndarray, epochs: int, seed: int) -> DropoutClassifier:
    shared = {"noise": "gaussian", "schedule": "linear", "warmup": 0.05, "early_stopping": False, "preprocess": None}
    autoencoder = DenoisingAutoencoder(
        (1024, 1024), input_dropout=0.6, dropout=0.3, learning_rate_init=0.001, batch_size=128, max_iter=12, **shared
    )
    classifier = DropoutClassifier(
        input_dropout=0.35,
        dropout=0.25,
        max_norm=2,
        learning_rate_init=0.0015,
        batch_size=256,
        max_iter=epochs,
        **shared,
    )
    return classifier.set_params(init=autoencoder.set_params(random_state=seed).fit(X), random_state=seed).fit(X, y)


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--validate", action="store_true", help="score on the last 10,000 training images instead")
    parser.add_argument("--epochs", type=int, default=170, help="of the fine-tuning")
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
