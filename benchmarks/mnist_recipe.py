"""The best MNIST recipe that ten minutes allow, without augmentation.

Short runs on 50,000 images are compared on the other 10,000. The one with the lowest loss there then gets a long
run on all 60,000, and only that model sees the test set.
"""

from functools import partial
from typing import Any

from common import arguments, machine, mnist, print_header, print_row, seconds

from thinned import DropoutClassifier

SHARED = {"hidden_layer_sizes": (1024, 1024), "learning_rate_init": 0.0015, "weight_decay": 0.05, "batch_size": 256}
SGD = {"solver": "sgd", "learning_rate_init": (0.1, 0.1, 0.01), "momentum": 0.95, "batch_size": 128, "max_norm": 2}
SGD |= {"weight_decay": 0, "schedule": "linear", "warmup": 0.05}
CANDIDATES: list[dict[str, Any]] = [
    {"input_dropout": 0.2, "dropout": 0.5},
    {"input_dropout": 0.4, "dropout": 0.3},
    {"input_dropout": 0.5, "dropout": 0.1},
    {"input_dropout": 0.6, "dropout": 0.0},
    {"input_dropout": 0.5, "dropout": 0.3, "noise": "gaussian"},
    {"input_dropout": 0.7, "dropout": 0.1, "noise": "gaussian"},
    SGD | {"input_dropout": 0.2, "dropout": 0.5, "noise": "gaussian"},
    SGD | {"input_dropout": 0.4, "dropout": 0.3, "noise": "gaussian"},
    SGD | {"input_dropout": 0.4, "dropout": 0.3},
]


def model(settings: dict[str, Any], epochs: int) -> DropoutClassifier:
    return DropoutClassifier(**SHARED | settings, max_iter=epochs, early_stopping=False, random_state=0)


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--choose", action="store_true", help="only compare the candidates")
    parser.add_argument("--candidate", type=int, help="only give this one, counted from 0, its long run")
    parser.add_argument("--epochs", type=int, default=400, help="of the long run")
    options = parser.parse_args()
    (X, y), chosen = mnist(options.data), options.candidate
    print(machine())
    if chosen is None:
        losses = []
        print_header("candidate", "validation loss", "error, %", "seconds")
        for settings in CANDIDATES:
            short = model(settings, 30)
            elapsed = seconds(partial(short.fit, X[:50_000], y[:50_000], X_val=X[50_000:], y_val=y[50_000:]))
            last = short.history_.iloc[-1]
            losses.append(last.validation_loss)
            print_row([settings, last.validation_loss, 100 * last.validation_error, elapsed])
        chosen = losses.index(min(losses))
    if not options.choose:
        final = model(CANDIDATES[chosen], options.epochs)
        elapsed = seconds(partial(final.fit, X, y))
        print_header("recipe", "test error, %", "seconds")
        print_row([CANDIDATES[chosen], 100 * (1 - final.score(*mnist(options.data, "test"))), elapsed])
