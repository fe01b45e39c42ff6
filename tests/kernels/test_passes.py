import numpy as np
import pytest
from scipy import special

from thinned.kernels.passes import all_finite, softmax


@pytest.mark.parametrize("size", [1, 17, 1000])
def test_one_bad_value_is_found_wherever_it_lies(size):
    largest = np.finfo(np.float32).max
    values = np.random.default_rng(size).choice(np.float32([0, 1e-44, -largest, largest]), size)
    assert all_finite(values)
    for position in {0, size // 2, size - 1}:
        for bad in (np.nan, -np.nan, np.inf, -np.inf):
            assert not all_finite(np.where(np.arange(size) == position, np.float32(bad), values))


def test_softmax_matches_scipy_at_any_scale():
    outputs = np.random.default_rng(0).standard_normal((7, 50), np.float32).T * np.float32(2) ** np.arange(50)[:, None]
    np.testing.assert_allclose(softmax(outputs), special.softmax(outputs.astype(float), axis=1), rtol=1e-12)
