import numpy as np
import pytest
from scipy import stats

from thinned.kernels.elementary import exp, log, logistic, tanh
from thinned.kernels.jit import kernel
from thinned.kernels.masks import normal_weights, training_noise

SHAPE = (1000, 500)


def kept(seed=1, step=0, layer=0, rate=0.5):
    return training_noise(seed, step, layer, SHAPE, rate) != 0


@pytest.mark.parametrize("rate", [0.001, 0.2, 0.5, 0.9])
def test_units_are_dropped_at_the_rate_in_every_row_and_column(rate):
    mask = kept(rate=rate)
    for axis in (None, 0, 1):
        count = mask.size if axis is None else SHAPE[axis]
        low, high = stats.binom.interval(1 - 1e-7, count, 1 - rate)
        assert np.all((low <= mask.sum(axis)) & (mask.sum(axis) <= high))


@pytest.mark.parametrize("change", [{"seed": 2}, {"step": 1}, {"layer": 1}, {"step": 2**40}])
def test_masks_are_independent_across_seeds_steps_and_layers(change):
    assert abs(np.mean(kept() == kept(**change)) - 0.5) < 4.5 * 0.5 / np.sqrt(np.prod(SHAPE))


@pytest.mark.parametrize("axis", [0, 1], ids=["examples", "units"])
def test_every_pair_is_uncorrelated(axis):
    signs = np.moveaxis(2.0 * kept() - 1, axis, 0)
    z = (signs @ signs.T / np.sqrt(signs.shape[1]))[np.triu_indices(len(signs), 1)]
    assert np.abs(z).max() < 5.8
    assert abs(z.std() - 1) < 0.01


def test_runs_of_eight_units_take_all_patterns_equally_often():
    assert stats.chisquare(np.bincount(np.packbits(kept()[:, :496], axis=1).ravel())).pvalue > 1e-4


def test_gaussian_noise_has_the_variance_of_bernoulli_noise():
    noise = training_noise(1, 0, 0, SHAPE, 0.2, gaussian=True)
    assert stats.kstest(noise.ravel(), stats.norm(1, 0.5).cdf).pvalue > 1e-3


def test_part_of_a_batch_gets_the_masks_that_it_has_in_the_whole():
    np.testing.assert_array_equal(training_noise(1, 0, 0, (5, 500), 0.5, first=7) != 0, kept()[7:12])


@kernel
def elementary(x, out):
    for i in range(len(x)):
        out[0, i], out[1, i], out[2, i], out[3, i] = exp(x[i]), logistic(x[i]), tanh(x[i]), log(abs(x[i]))


def test_elementary_functions_are_accurate_to_rounding():
    x = np.outer([-1, 1], np.geomspace(1e-12, 39, 5000)).ravel().astype(np.float32)
    out, exact = np.empty((4, len(x)), np.float32), x.astype(float)
    elementary(x, out)
    np.testing.assert_allclose(out, [np.exp(exact), 1 / (1 + np.exp(-exact)), np.tanh(exact), np.log(abs(exact))], 6e-7)


def test_starting_weights_are_normal_and_of_full_rank():
    weights = normal_weights(3, 0, (400, 100))
    assert stats.kstest(weights.ravel(), stats.norm(scale=400**-0.5).cdf).pvalue > 0.01
    singular = np.linalg.svd(weights, compute_uv=False)  # Marchenko and Pastur's edges are 1 ± √(100 / 400)
    np.testing.assert_allclose(singular[[0, -1]], [1.5, 0.5], atol=0.05)
