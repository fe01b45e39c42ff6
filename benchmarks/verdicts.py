"""`diagnose` on nets made to overfit, to underfit and to fit well, and what following its advice does."""

from common import arguments, machine, mnist, print_header, print_row
from sklearn.base import clone
from tables import split
from tabular import estimator

from thinned import diagnose

DELIBERATE = {
    "overfitting": {
        "hidden_layer_sizes": (256, 256),
        "dropout": 0,
        "weight_decay": 0,
        "early_stopping": False,
        "max_iter": 150,
    },
    "underfitting": {"hidden_layer_sizes": (32,), "dropout": 0.8, "l2": 0.3, "max_iter": 3},
    "good fit": {},
}

if __name__ == "__main__":
    folder = arguments(__doc__).parse_args().data
    sets = {
        name: split(folder, name, 0) for name in ("credit-g", "dna", "letter", "telco-churn", "abalone", "diamonds")
    }
    X, y = mnist(folder)
    sets["mnist"] = [X[:4000], X[-2000:], y[:4000], y[-2000:]]
    print(machine())
    print_header("data", "made for", "verdict", "held-out loss", "after the advice")
    for name, (X, X_test, y, y_test) in sets.items():
        for intended, settings in DELIBERATE.items():
            rows = slice(400 if intended == "overfitting" else 5000)
            model = estimator(name, random_state=0, **settings).fit(X[rows], y[rows])
            found, after = diagnose(model, X_test, y_test), ""
            if found.settings:
                after = diagnose(
                    clone(model).set_params(**found.settings).fit(X[rows], y[rows]), X_test, y_test
                ).held_out_loss
            print_row([name, intended, found.verdict, found.held_out_loss, after])
