"""Layers that skip zeros, against PyTorch's own in float64."""

import copy
import math
import pickle
import platform
import threading

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import thinned.torch as tt
from tests.conftest import run_python
from thinned.torch import buffers, conv, costs, linear, units
from thinned.torch.kernels import product

LAYOUTS = (torch.contiguous_format, torch.channels_last)


def force_kernels(patch):
    """Small tensors then take the paths that large ones do. Gives a list of the kernels that have run."""
    ran = []
    patch.setattr(costs, "_SMALLEST_LAYER", 0)
    patch.setattr(units, "_FEWEST_VALUES", 1)
    patch.setattr(product, "MOST_LISTED", 2**13)
    for module, names in (
        (linear, ["multiply"]),
        (conv, ["convolve", "correlate"]),
        (units.compiled, ["rectify", "pool"]),
    ):
        patch.setattr(module, "cost_to_beat", lambda dtype: math.inf, raising=False)
        for name in names:
            kernel = getattr(module, name)
            patch.setattr(module, name, lambda *given, name=name, kernel=kernel: (ran.append(name), kernel(*given)))
    return ran


@pytest.fixture
def ran(monkeypatch):
    return force_kernels(monkeypatch)


def sparse(*shape, density=0.3):
    return torch.randn(shape) * (torch.rand(shape) < density)


def derivatives(model, x, gradient):
    x = x.detach().requires_grad_()
    y = model(x)
    return [y, *torch.autograd.grad(y, [x, *model.parameters()], gradient.to(y.dtype))]


def assert_like_pytorch(model, x, density=0.3, tolerance=2e-5):
    """In values, in gradients, and in the type and the layout of the output."""
    reference = copy.deepcopy(model)
    expected = copy.deepcopy(model)(x.clone())
    gradient = sparse(*expected.shape, density=density)
    found = derivatives(tt.accelerate(model), x, gradient)
    assert found[0].dtype == expected.dtype and found[0].squeeze().stride() == expected.squeeze().stride()
    for ours, exact in zip(found, derivatives(reference.double(), x.double(), gradient), strict=True):
        torch.testing.assert_close(ours.double(), exact, rtol=0, atol=tolerance * max(exact.abs().max().item(), 1))


def check_linear_layers(count):
    random = np.random.default_rng(0)
    torch.manual_seed(0)
    for _ in range(count):
        n_inputs, n_outputs, n_rows = np.exp(random.uniform(0, 6, 3)).astype(int).tolist()
        shape = [(n_rows,), (), (3, n_rows)][random.integers(3)]
        x = sparse(*shape, 2 * n_inputs, density=random.choice([0, 0.03, 0.4, 1]))
        x = x[..., ::2] if random.integers(2) else x[..., :n_inputs].clone()
        assert_like_pytorch(nn.Linear(n_inputs, n_outputs, bias=random.random() < 0.7), x, random.choice([0.03, 1]))


def check_convolutions(count):
    random = np.random.default_rng(1)
    torch.manual_seed(1)
    for _ in range(count):
        n_inputs, n_outputs = np.exp(random.uniform(0, 4.8, 2)).astype(int).tolist()
        kernel, padding = random.integers(1, 6, 2).tolist(), random.integers(0, 4, 2).tolist()
        sides = (kernel + random.choice([0, 1, 4, 11, 40], 2, p=[0.2, 0.2, 0.3, 0.2, 0.1])).tolist()
        layer = nn.Conv2d(n_inputs, n_outputs, kernel, padding=padding, bias=random.random() < 0.7)
        x = sparse(random.integers(1, 6), n_inputs, *sides, density=random.choice([0, 0.03, 0.4, 1]))
        layer, x = (each.to(memory_format=LAYOUTS[random.integers(2)]) for each in (layer, x))
        assert_like_pytorch(layer, x, random.choice([0.03, 1]))


def check_sequences(count):
    random = np.random.default_rng(2)
    torch.manual_seed(2)
    for _ in range(count):
        n_channels, size = int(random.choice([5, 16, 21, 40])), random.integers(1, 5, 2)
        settings = size.tolist(), random.integers(1, 4, 2).tolist(), random.integers(0, size // 2 + 1).tolist()
        between = [nn.ReLU(inplace=random.random() < 0.5), nn.MaxPool2d(*settings, ceil_mode=random.random() < 0.5)]
        first = nn.Sequential(nn.Conv2d(3, n_channels, 3, padding="same"), *random.permutation(between))
        model = nn.Sequential(first, nn.Conv2d(n_channels, 7, 1), *[nn.Flatten()] * random.integers(2))
        x = torch.randn(3, 3, *random.integers(4, 12, 2)).to(memory_format=LAYOUTS[random.integers(2)])
        assert_like_pytorch(model, x, density=1)


def test_linear_layers_match_float64(ran):
    check_linear_layers(60)
    assert ran.count("multiply") == 3 * 60


def test_convolutions_match_float64(ran):
    check_convolutions(60)
    assert ran.count("convolve") == 2 * 60 and ran.count("correlate") == 60


@pytest.mark.parametrize("sides", [(1, 1), (2, 1), (1, 6)])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_taps_that_meet_only_padding_are_left_out_exactly(sides, layout, ran):
    layer, x = nn.Conv2d(20, 9, 5, padding=2), torch.randn(3, 20, *sides).relu()
    assert_like_pytorch(layer.to(memory_format=layout), x.to(memory_format=layout), density=1)


def test_sequences_with_pooling_match_float64(ran):
    check_sequences(40)
    assert ran.count("rectify") == 40 and ran.count("pool") > 25


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the other vector width is that of x86")
def test_they_match_with_bounds_checks_and_in_the_other_vector_width():
    """With AVX-512's widths but the host's instructions, or else compiled for AVX2."""
    code = """
        import pytest
        from numba.core.registry import cpu_target
        codegen = cpu_target.target_context.codegen()
        *machine, features = codegen.magic_tuple()
        other = features.replace("+avx512f", "") if "+avx512f" in features else features + ",+avx512f"
        codegen.magic_tuple = lambda: (*machine, other)
        from tests.torch.test_skipping import *
        force_kernels(pytest.MonkeyPatch())
        check_linear_layers(40), check_convolutions(40), check_sequences(20)
    """
    run_python(code, NUMBA_BOUNDSCHECK="1")


@pytest.mark.parametrize(
    "settings",
    [
        {"stride": 2},
        {"dilation": 2},
        {"groups": 2},
        {"padding": 1, "padding_mode": "reflect"},
        {"kernel_size": 2, "padding": "same"},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_a_convolution_that_the_kernels_lack_is_left_as_it_is(ran, settings):
    settings = {"kernel_size": 3} | settings
    layer, ours, x = tt.accelerate(nn.Conv2d(4, 6, **settings)), tt.Conv2d(4, 6, **settings), sparse(2, 4, 9, 9)
    ours.load_state_dict(layer.state_dict())
    assert type(layer) is nn.Conv2d and torch.equal(ours(x), layer(x)) and not ran


def small_net(rate=0.0):
    torch.manual_seed(0)
    images = [nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(3, 2, 1), nn.Dropout(rate), nn.Conv2d(16, 5, 3)]
    return nn.Sequential(*images, nn.Flatten(), nn.Linear(20, 30), nn.ReLU(), nn.Dropout(rate), nn.Linear(30, 2))


def test_the_kernels_are_chosen_for_zeros_and_not_for_dense_values(monkeypatch):
    ran, multiply = [], linear.multiply
    monkeypatch.setattr(linear, "multiply", lambda *given: (ran.append(1), multiply(*given)))
    layer = tt.Linear(1024, 960)
    for density, n_kernels in ((1, 0), (0.1, 3)):
        derivatives(layer, sparse(1024, 1024, density=density), sparse(1024, 960, density=density))
        assert len(ran) == n_kernels


def test_under_autocast_the_output_is_bfloat16_and_the_gradients_are_float32(ran):
    torch.manual_seed(0)
    for layer, x in ((nn.Linear(70, 50), sparse(33, 70)), (nn.Conv2d(9, 20, 3), sparse(2, 9, 7, 8))):
        with torch.autocast("cpu", torch.bfloat16):
            assert_like_pytorch(layer, x, tolerance=0.02)
    model = tt.accelerate(small_net(0.2))
    with torch.autocast("cpu", torch.bfloat16):
        found = derivatives(model, torch.randn(6, 3, 8, 8), torch.randn(6, 2))
    assert [each.dtype for each in found] == [torch.bfloat16] + [torch.float32] * 9 and "pool" in ran


def test_fused_dropout_has_the_rate_and_the_gain_and_follows_the_seed(ran):
    model, x = tt.accelerate(nn.Sequential(nn.ReLU(), nn.Dropout(0.25))), torch.randn(200, 500)
    torch.manual_seed(0)
    y, gradient = derivatives(model, x, torch.ones_like(x))
    assert ran == ["rectify"] and (y[x > 0] == 0).float().mean() == pytest.approx(0.25, abs=0.008)
    torch.testing.assert_close(gradient, (y != 0) / 0.75)
    torch.testing.assert_close(y, x.relu() * gradient)
    assert not torch.equal(model(x), y)
    torch.manual_seed(0)
    assert torch.equal(model(x), y)


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_checkpointing_gives_the_same_gradients(ran, use_reentrant):
    model, x, found = tt.accelerate(small_net(0.3)), torch.randn(6, 3, 8, 8, requires_grad=True), []
    for run in (model, lambda x: checkpoint(model, x, use_reentrant=use_reentrant)):
        torch.manual_seed(1)
        model.zero_grad()
        run(x).square().sum().backward()
        found.append([parameter.grad for parameter in model.parameters()])
    assert all(map(torch.equal, *found, strict=True)) and ran


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is")  # forward mode uses it
def test_second_derivatives_batched_gradients_and_transforms_are_pytorchs(ran):
    x = torch.randn(4, 3, 8, 8, requires_grad=True)

    def results(model):
        (slope,) = torch.autograd.grad(model(x).square().sum(), x, create_graph=True)
        second = torch.autograd.grad(slope.square().sum(), list(model.parameters()))
        batched = torch.autograd.grad(model(x), x, torch.eye(8).view(8, 4, 2), is_grads_batched=True)
        return [second, batched, torch.func.jvp(model, (x,), (x,)), torch.func.grad(lambda x: model(x).sum())(x)]

    torch.testing.assert_close(results(tt.accelerate(small_net())), results(small_net()), rtol=1e-4, atol=1e-6)


def test_compiling_traces_plain_operations(ran):
    model, x = tt.accelerate(small_net()), torch.randn(4, 3, 8, 8)
    torch.testing.assert_close(torch.compile(model, backend="eager", fullgraph=True)(x), small_net()(x))
    torch.testing.assert_close(torch.fx.symbolic_trace(model)(x), small_net()(x))
    assert not ran


def test_hooks_and_unknown_layers_see_what_they_would_in_pytorch(ran):
    class Viewed(nn.Module):
        def forward(self, x):
            return x.view(len(x), -1)  # which fails on channels-last images

    model, x, seen = small_net(), torch.randn(4, 3, 8, 8), []
    model[5] = Viewed()
    model[1].register_forward_hook(lambda layer, inputs, output: seen.append(output))
    expected = model(x)
    torch.testing.assert_close(tt.accelerate(model)(x), expected)
    torch.testing.assert_close(*seen, check_stride=True)


def test_changes_in_place_work_as_before(ran):
    x = torch.randn(40, 30)
    tt.accelerate(nn.Sequential(nn.ReLU(inplace=True), nn.Dropout()))(x)
    assert x.min() == 0
    for model in (nn.Linear(30, 30), nn.Sequential(nn.Linear(30, 30), nn.ReLU(), nn.Dropout())):
        tt.accelerate(model)(x.view(4, 10, 30)).add_(1).sum().backward()


def test_nan_is_not_skipped(ran):
    x = torch.randn(4, 3, 8, 8)
    x[2, 1, 4, 4] = math.nan
    assert tt.accelerate(small_net())(x).isnan().any(dim=1).tolist() == [False, False, True, False]


def test_the_state_and_the_predictions_stay_and_revert_undoes_it(ran):
    plain, x = small_net(0.5).eval(), torch.randn(4, 3, 8, 8)
    model = pickle.loads(pickle.dumps(tt.accelerate(copy.deepcopy(plain))))
    torch.testing.assert_close(model.state_dict(), plain.state_dict(), rtol=0, atol=0)
    assert torch.equal(model(x), plain(x)) and type(model[0]) is tt.Conv2d
    assert list(map(type, tt.revert(model).modules())) == list(map(type, plain.modules()))


def test_bad_input_gets_pytorchs_error(ran):
    for layer, x in ((tt.Linear(5, 3), torch.ones(4, 6)), (tt.Conv2d(2, 3, 5), torch.ones(1, 2, 3, 9))):
        with pytest.raises(RuntimeError, match=r"shapes cannot be multiplied|Kernel size"):
            layer(x)
    with pytest.raises(RuntimeError, match="same dtype"):
        tt.Linear(5, 3)(torch.ones(4, 5, dtype=torch.bfloat16))


def test_threads_that_train_at_once_do_not_share_memory(ran):
    layer, inputs, found = tt.Linear(300, 300), [sparse(400, 300) for _ in range(3)], {}

    def work(i):
        found[i] = [layer(inputs[i]) for _ in range(10)]

    threads = [threading.Thread(target=work, args=(i,)) for i in range(3)]
    for step in ("start", "join"):
        for thread in threads:
            getattr(thread, step)()
    assert all(torch.equal(y, layer(inputs[i])) for i in range(3) for y in found[i])


def test_recycled_memory_is_bounded_and_never_lent_twice(monkeypatch):
    monkeypatch.setattr(buffers, "_MOST_KEPT", 2**22)
    view = buffers.empty_like(torch.empty(2**18))[5:]
    others = [buffers.empty_like(torch.empty(2**18)) for _ in range(10)]
    assert view.untyped_storage().data_ptr() not in [other.data_ptr() for other in others]
    others.clear()
    assert 0 < sum(spare.size for spare in buffers._spares) <= 2**22


@pytest.mark.parametrize("layout", LAYOUTS)
def test_distributed_data_parallel_gets_its_gradients(ran, layout):
    x, plain = torch.randn(4, 3, 8, 8), small_net()
    plain(x).sum().backward()
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        model = nn.parallel.DistributedDataParallel(tt.accelerate(small_net().to(memory_format=layout)))
        model(x).sum().backward()
    finally:
        torch.distributed.destroy_process_group()
    torch.testing.assert_close(*([parameter.grad for parameter in each.parameters()] for each in (model, plain)))
    assert "correlate" in ran
