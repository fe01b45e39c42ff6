import numpy as np
import pytest

from thinned.engines import Examples
from thinned.nets.losses import SoftmaxEntropy
from thinned.training.splits import split_rows


@pytest.mark.parametrize("seed", range(10))
def test_folds_are_stratified_and_hold_out_each_row_once(seed):
    random = np.random.default_rng(seed)
    n_rows, n_folds = random.integers(200, 2000), random.integers(2, 8)
    labels = random.choice(3, n_rows, p=[0.8, 0.15, 0.05]).astype(np.int32)
    splits = split_rows(
        Examples(None, labels, np.ones(n_rows, np.float32), SoftmaxEntropy(), 3), n_folds, 1 / n_folds, seed
    )
    assert sorted(np.concatenate([held_out for _, held_out in splits])) == list(range(n_rows))
    for training, held_out in splits:
        assert sorted([*training, *held_out]) == list(range(n_rows))
        assert np.abs(np.bincount(labels[held_out], minlength=3) - np.bincount(labels) / n_folds).max() < 3
