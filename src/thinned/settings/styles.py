"""The default recipes, before `defaults.py` fits them to the data. `docs/settings.md` publishes them."""

from typing import NamedTuple


class Style(NamedTuple):
    """A recipe in terms that suit any number of rows."""

    hidden_layer_sizes: tuple[int, ...]
    dropout: float
    learning_rate: float
    shrinkage: float  # learning rate × weight decay, summed over the run
    epochs: int  # for up to 10,000 rows
    fewest_steps: int
    input_dropout: float = 0.0
    most_decay: float = 0.2
    ridge: float = 0.0  # l2 times the rows
    lasso: float = 0.0  # l1 times the rows
    column_shrinkage: float = 0.0  # column decay, summed over the run
    ramp_gain: float = 0.0
    most_knots: int = 32
    averaging: float = 0.0
    patience: float = 1.0  # as a share of the epochs
    least_patience: int = 10
    warmup: float = 0.0

    def for_regression(self) -> Style:
        """Noise blurs a value more than it does a class."""
        return self._replace(
            dropout=round(self.dropout / 3, 2),
            shrinkage=self.shrinkage / 2,
            lasso=self.lasso / 5,
            column_shrinkage=self.column_shrinkage / 4,
            fewest_steps=3 * self.fewest_steps,
            patience=1 / 3,
        )


_TABLE = Style(
    hidden_layer_sizes=(128, 128, 128),
    dropout=0.15,
    learning_rate=0.008,
    shrinkage=4.0,
    epochs=40,
    fewest_steps=650,
    most_decay=2.0,
    ramp_gain=1.3,
    most_knots=16,
    averaging=0.7,
    patience=0.2,
    least_patience=6,
)
FEW_WEIGHTS = _TABLE._replace(lasso=0.4, most_knots=56)
FEW_COLUMNS = _TABLE._replace(shrinkage=3.0, column_shrinkage=12.0, ramp_gain=1.9)
NOISY = _TABLE._replace(dropout=0.2, input_dropout=0.15, learning_rate=0.012, ramp_gain=0.0, patience=0.5)
WIDE = _TABLE._replace(
    hidden_layer_sizes=(256, 256), dropout=0.2, learning_rate=0.014, shrinkage=1.5, ramp_gain=2.0, most_knots=8
)
WORDS = Style((128,), 0.3, 0.012, 0.0, 20, 400, input_dropout=0.1, ridge=0.026)
NOISY_WORDS = Style((128,), 0.5, 0.004, 1.0, 25, 400, input_dropout=0.5, most_decay=2.5)
PIXELS = Style((1024, 1024), 0.3, 0.0015, 1.0, 50, 1000, input_dropout=0.2)
OWN = Style((256, 256), 0.1, 0.004, 1.0, 40, 1000, patience=1 / 3)
CONVOLUTIONS = Style((), 0.2, 0.003, 1.0, 30, 200)
NORMALISED = Style((), 0.3, 0.004, 1.0, 30, 200, most_decay=0.5, warmup=0.15)  # convolutions with batch normalisation
FEATURES = Style((256,), 0.5, 0.002, 1.0, 20, 300, input_dropout=0.3, most_decay=1.0)  # of a frozen pretrained net
FINE_TUNING = Style((), 0.2, 1e-4, 0.01, 5, 100, most_decay=0.05, warmup=0.1)
