import copy
import math
import pickle

import pytest
import scipy.stats
import torch
from torch import nn

import thinned.torch as tt

DTYPES = [torch.float32, torch.float64, torch.bfloat16, torch.float16]
SIZES = [100, 5003, 140_001]  # a stored mask, a key, and a key with recycled memory
LAYOUTS = {
    "contiguous": lambda x: x,
    "channels last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "transposed": lambda x: x.transpose(0, 2).contiguous().transpose(0, 2),
    "strided": lambda x: x.repeat_interleave(2, -1)[..., ::2],
    "expanded": lambda x: x[:1].expand_as(x),
}


def assert_share(events, probability):
    assert scipy.stats.binomtest(int(events.sum()), events.numel(), probability).pvalue > 1e-4


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("size", SIZES)
def test_survivors_and_their_gradients_are_scaled(dtype, size):
    x, gradient = (torch.rand(size) + 1).to(dtype).requires_grad_(), torch.randn(size).to(dtype)
    y = tt.Dropout(0.3)(x)
    y.backward(gradient)
    assert_share(y == 0, 0.3)
    exact = {"rtol": 0, "atol": 0} if size > 256 else {}  # a stored mask holds a rounded gain
    torch.testing.assert_close(y, x * (1 / 0.7) * (y != 0), **exact)
    torch.testing.assert_close(x.grad, gradient * (1 / 0.7) * (y != 0), **exact)


def test_the_worked_example_occurs_and_the_mean_is_the_input():
    x = torch.tensor([2.0, 4, 1, 3])
    y = tt.dropout(x.expand(20_000, 4), 0.5)
    assert_share((y == torch.tensor([4.0, 0, 2, 0])).all(1), 1 / 16)
    torch.testing.assert_close(y.mean(0), x, rtol=0.03, atol=0)
    assert tt.dropout(x, 0.5, training=False) is x


def test_masks_follow_the_seed_and_are_independent_between_calls():
    x = torch.ones(20_000)
    torch.manual_seed(1)
    first, second = tt.dropout(x), tt.dropout(x)
    torch.manual_seed(1)
    assert torch.equal(tt.dropout(x), first)
    assert_share(first == second, 0.5)


def test_classic_scaling_scales_in_evaluation_only():
    layer, x = tt.Dropout(0.25, scaling="classic"), torch.ones(1000)
    assert layer(x).unique().tolist() == [0, 1]
    assert layer.eval()(x).unique().tolist() == [0.75]


@pytest.mark.parametrize("size", SIZES)
def test_rate_one_gives_zeros_in_training_and_the_input_in_evaluation(size):
    x = torch.randn(size, requires_grad=True)
    y = tt.Dropout(1)(x)
    y.sum().backward()
    assert not y.any() and not x.grad.any()
    assert tt.Dropout(1).eval()(x) is x


@pytest.mark.parametrize("p", [-0.1, 1.1, math.nan, "0.5", None])
@pytest.mark.parametrize("call", [tt.Dropout, tt.GaussianDropout, tt.ChannelDropout, lambda p: tt.dropout(None, p)])
def test_a_rate_must_be_a_probability(call, p):
    with pytest.raises(ValueError, match=f"p must be .* got {p!r}"):
        call(p)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scaling": "none"}, "scaling must be"),
        ({"noise": "uniform"}, "noise must be"),
        ({"noise": "gaussian", "scaling": "classic"}, "mean is already 1"),
        ({"noise": "gaussian", "p": 1}, "below 1"),
        ({"shared_axes": 2}, "shared_axes must be from -2 to 1"),
    ],
)
def test_impossible_settings_are_errors(settings, message):
    with pytest.raises(ValueError, match=message):
        tt.dropout(torch.ones(2, 2), **settings)


def test_integers_are_an_error():
    with pytest.raises(TypeError, match="int64"):
        tt.dropout(torch.arange(4))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("length", [2, 100])
@pytest.mark.parametrize("layer", [tt.Dropout(), tt.ChannelDropout()])
@pytest.mark.parametrize("value", [math.inf, math.nan])
def test_dropped_elements_are_zero_whatever_they_held(dtype, length, layer, value):
    y = layer(torch.full((4, 25, length), value, dtype=dtype))
    assert_share(y[..., 0] == 0, 0.5)
    torch.testing.assert_close(y[y != 0], torch.full_like(y[y != 0], value), equal_nan=True)


@pytest.mark.parametrize("shared_axes", [(), (0,), (1,), (2, 3), (0, 2), (-1, 1), (0, 1, 2, 3)])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_of_input_and_gradient_meets_the_same_mask(layout, shared_axes):
    x = LAYOUTS[layout](torch.rand(8, 9, 10, 11) + 1).requires_grad_()
    y = tt.dropout(x, 0.5, shared_axes=shared_axes)
    kept = y != 0
    assert torch.equal(y, 2 * x * kept)
    mask = kept
    for axis in shared_axes:
        mask = mask.narrow(axis, 0, 1)
    assert torch.equal(kept, mask.expand_as(kept))
    assert_share(mask, 0.5)
    assert all(mask.diff(dim=axis).any() for axis in range(4) if mask.shape[axis] > 1)
    for arrange in LAYOUTS.values():
        gradient = arrange(torch.randn(x.shape))
        assert torch.equal(torch.autograd.grad(y, x, gradient, retain_graph=True)[0], 2 * gradient * kept)


@pytest.mark.parametrize("layer", [tt.Dropout(), tt.ChannelDropout()])
def test_channels_last_stays_channels_last(layer):
    x = torch.ones(4, 32, 32, 32).contiguous(memory_format=torch.channels_last)
    assert layer(x).stride() == x.stride()


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2)])
def test_scalars_and_empty_tensors(shape):
    x = torch.ones(shape, requires_grad=True)
    tt.dropout(x).sum().backward()
    assert x.grad.shape == shape


def test_inplace_writes_into_the_input():
    x = torch.ones(1000, requires_grad=True)
    hidden = x * 1
    assert tt.Dropout(inplace=True)(hidden) is hidden
    hidden.sum().backward()
    assert hidden.unique().tolist() == [0, 2] and torch.equal(x.grad, hidden)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_gaussian_noise_has_the_moments_of_dropout(dtype):
    x = torch.ones(50_000, dtype=dtype, requires_grad=True)
    y = tt.GaussianDropout(0.2)(x)
    y.sum().backward()
    assert scipy.stats.kstest(y.detach(), scipy.stats.norm(1, 0.5).cdf).pvalue > 1e-4
    assert torch.equal(x.grad, y)


@pytest.mark.parametrize(
    ("settings", "varying"),
    [({}, [0, 1]), ({"channel_axis": -1}, [0, 2]), ({"channel_axis": 0, "batch_axis": None}, [0])],
)
def test_channel_dropout_uses_the_stated_axes(settings, varying):
    y = tt.ChannelDropout(**settings)(torch.ones(20, 20, 20))
    assert [axis for axis in range(3) if y.diff(dim=axis).any()] == varying


def test_channel_dropout_refuses_axes_that_do_not_fit():
    with pytest.raises(ValueError, match="channel_axis must be"):
        tt.ChannelDropout()(torch.ones(5))
    with pytest.raises(ValueError, match="same axis"):
        tt.ChannelDropout(channel_axis=-2)(torch.ones(5, 5))


def test_accelerate_keeps_rates_modes_hooks_and_subclasses():
    class Custom(nn.Dropout):
        pass

    shared, calls = nn.Dropout(0.3).eval(), []
    shared.register_forward_hook(lambda *_: calls.append(1))
    model = nn.Sequential(shared, nn.Sequential(shared), Custom(), nn.Dropout1d())
    assert tt.accelerate(model) is model
    assert [type(layer) for layer in model] == [tt.Dropout, nn.Sequential, Custom, nn.Dropout1d]
    assert model[1][0] is model[0] and (model[0].p, model[0].training) == (0.3, False)
    model(torch.ones(2, 2))
    assert len(calls) == 2


def test_layers_survive_copying_and_pickling():
    model = nn.Sequential(tt.accelerate(nn.Dropout()), tt.ChannelDropout(0.1, scaling="classic", channel_axis=-1))
    assert repr(pickle.loads(pickle.dumps(model))) == repr(copy.deepcopy(model)) == repr(model)
    assert "scaling='classic', channel_axis=-1" in repr(model)
