"""MNIST test error of a 2 × 1024 net with dropout and max-norm, over three seeds. Nothing is tuned here."""

from functools import partial

import numpy as np
from common import arguments, machine, mnist, print_header, print_row, seconds

from thinned import DropoutClassifier

if __name__ == "__main__":
    folder = arguments(__doc__).parse_args().data
    train, test, errors = mnist(folder), mnist(folder, "test"), []
    print(machine())
    print_header("seed", "test error, %", "fit, s")
    for seed in range(3):
        model = DropoutClassifier(
            (1024, 1024),
            dropout=0.5,
            input_dropout=0.2,
            max_norm=2,
            solver="sgd",
            learning_rate_init=[0.1, 0.1, 0.01],
            momentum=0.95,
            schedule="linear",
            warmup=0.02,
            batch_size=128,
            max_iter=100,
            early_stopping=False,
            random_state=seed,
        )
        elapsed = seconds(partial(model.fit, *train))
        errors.append(100 * (1 - model.score(*test)))
        print_row([seed, errors[-1], elapsed])
    print_row(["mean", float(np.mean(errors)), ""])
