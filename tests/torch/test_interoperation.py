"""The layers among PyTorch's other machinery."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import distributed, nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import checkpoint

import thinned.torch as tt

# PyTorch's compiler and forward mode call its own deprecated functions.
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*:DeprecationWarning")
layers = pytest.mark.parametrize(
    "layer", [tt.Dropout(), tt.GaussianDropout(), tt.ChannelDropout(), tt.Dropout(scaling="classic")], ids=repr
)
needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="forks")


@layers
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.float16])
def test_no_tensor_is_saved_for_backward(layer, dtype):
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        layer(torch.ones(4, 10, 10, dtype=dtype, requires_grad=True))
    assert not saved


@pytest.mark.parametrize("reentrant", [True, False])
@pytest.mark.parametrize("rows", [2, 64])
def test_checkpointing_changes_no_gradient(reentrant, rows):
    model = nn.Sequential(nn.Linear(16, 16), tt.Dropout(), nn.Linear(16, 16), tt.GaussianDropout(), nn.Tanh())
    x, gradients = torch.randn(rows, 16, requires_grad=True), []
    for run in (model, lambda x: checkpoint(model, x, use_reentrant=reentrant)):
        torch.manual_seed(1)
        model.zero_grad()
        run(x).sum().backward()
        gradients.append([parameter.grad for parameter in model.parameters()])
    torch.testing.assert_close(*gradients, rtol=0, atol=0)


@layers
@pytest.mark.parametrize("length", [2, 30])
def test_derivatives_match_finite_differences(layer, length):
    def seeded(x):
        torch.manual_seed(1)
        return layer(x).square()

    x = torch.randn(2, 5, length, dtype=torch.float64, requires_grad=True)
    options = {"check_batched_grad": True, "fast_mode": True}
    assert torch.autograd.gradcheck(seeded, x, check_forward_ad=True, **options)
    assert torch.autograd.gradgradcheck(seeded, x, check_fwd_over_rev=True, **options)


@layers
def test_compiles_whole_and_draws_a_new_mask_at_each_call(layer):
    torch.compiler.reset()
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    x = torch.ones(10, 10, 10, requires_grad=True)
    y = compiled(x)
    y.sum().backward()
    assert torch.equal(x.grad, y) and not torch.equal(compiled(x), y)


@layers
def test_function_transforms(layer):
    x = torch.ones(2, 10, 10, 10)
    assert not torch.equal(*torch.vmap(layer, randomness="different")(x))
    assert torch.equal(*torch.vmap(layer, randomness="same")(x))
    assert torch.equal(*torch.func.jvp(layer, (x,), (x,)))
    y, pull_back = torch.func.vjp(layer, x)
    assert torch.equal(pull_back(x)[0], y)


def test_the_fallback_drops_at_the_rate_and_zeroes_infinities():
    y = torch.vmap(tt.Dropout(0.2), randomness="different")(torch.full((2, 20_000), torch.inf, dtype=torch.bfloat16))
    assert y.unique().tolist() == [0, torch.inf] and y.dtype == torch.bfloat16
    assert (y == 0).float().mean() == pytest.approx(0.2, abs=0.008)


@pytest.mark.parametrize(
    "trace",
    [
        lambda model, x: torch.fx.symbolic_trace(model),
        lambda model, x: make_fx(model)(x),
        lambda model, x: torch.export.export(model, (x,)).module(),
        lambda model, x: torch.jit.trace(model, x, check_trace=False),
    ],
    ids=["fx", "make_fx", "export", "jit"],
)
def test_tracers_do_not_freeze_the_mask(trace):
    x = torch.ones(1000)
    traced = trace(nn.Sequential(tt.Dropout()), x)
    assert not torch.equal(traced(x), traced(x))


@pytest.mark.filterwarnings("ignore:The .grad attribute")  # the compiler's own probe
def test_compiled_autograd_meets_the_mask_of_an_eager_forward_pass():
    torch.compiler.reset()
    x = torch.ones(1000, requires_grad=True)
    y = tt.dropout(x)
    with torch._dynamo.config.patch(compiled_autograd=True):
        torch.compile(lambda loss: loss.backward(), backend="eager")(y.sum())
    assert torch.equal(x.grad, y)


def test_tensors_whose_memory_is_not_their_value_are_never_read_directly():
    escaped = []
    torch.func.grad(lambda x: escaped.append(x * 2) or x.sum())(torch.ones(1000))
    negated, without_memory = torch._neg_view(torch.ones(1000)), torch._efficientzerotensor(1000)
    assert [tt.dropout(x).unique().tolist() for x in (*escaped, negated, without_memory)] == [[0, 4], [-2, 0], [0]]


def test_autocast_and_a_following_inplace_operation():
    model = nn.Sequential(nn.Linear(8, 512), tt.Dropout(), nn.ReLU(inplace=True))
    with torch.autocast("cpu", torch.bfloat16):
        y = model(torch.randn(512, 8))
    y.sum().backward()
    assert y.dtype == torch.bfloat16
    torch.testing.assert_close(model[0].bias.grad, 2.0 * (y > 0).sum(0), rtol=0.01, atol=0)


def test_a_thread_may_start_in_inference_mode():
    def run():
        with torch.inference_mode():
            first = tt.dropout(torch.ones(1000))
        return torch.equal(first, tt.dropout(torch.ones(1000)))

    with ThreadPoolExecutor(1) as pool:
        assert not pool.submit(run).result()


def test_recycled_memory_is_never_shared_with_a_live_tensor():
    def run(value):
        x = torch.full((2**16,), value)
        views = [tt.dropout(x)[100:200].detach() for _ in range(10)]
        copies = [view.clone() for view in views]
        for _ in range(20):
            tt.dropout(x)
        return all(map(torch.equal, views, copies, strict=True)) and torch.cat(views).unique().tolist() == [
            0,
            2 * value,
        ]

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(run, [1.0, 2.0, 3.0, 4.0]))


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_loader_workers_return_fresh_masks():
    x = torch.ones(2**17)
    tt.dropout(x)
    loader = torch.utils.data.DataLoader(
        range(4), None, num_workers=1, collate_fn=lambda _: tt.dropout(x), multiprocessing_context="fork", timeout=60
    )
    assert len({int(y.sum()) for y in list(loader)}) == 4


def _train_one_rank(rank, folder):
    torch.set_num_threads(1)
    distributed.init_process_group("gloo", store=distributed.FileStore(f"{folder}/store", 2), rank=rank, world_size=2)
    torch.manual_seed(0)
    model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(8, 64), tt.Dropout()))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    tt.regularize(model, optimizer, l2=0.01, max_norm=1)
    y = model(torch.ones(16, 8))
    y.sum().backward()
    optimizer.step()
    torch.save((y == 0, model.state_dict()), f"{folder}/{rank}.pt")
    distributed.destroy_process_group()


@pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface")
def test_ranks_with_one_seed_share_weights_but_not_masks(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        pool.starmap_async(_train_one_rank, [(0, tmp_path), (1, tmp_path)], chunksize=1).get(timeout=120)
    (mask, weights), (other_mask, other_weights) = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    torch.testing.assert_close(weights, other_weights, rtol=0, atol=0)
    assert (mask == other_mask).float().mean() == pytest.approx(0.5, abs=0.07)


@layers
def test_layers_and_regularizers_never_read_values_from_the_device(layer):
    model = nn.Sequential(nn.Linear(4, 4), layer).to("meta")  # where reading a value is an error
    for optimizer in (torch.optim.SGD(model.parameters(), lr=0.1), torch.optim.Adam(model.parameters())):
        with tt.regularize(model, optimizer, l2=0.1, l1=0.1, max_norm=1):
            model(torch.ones(3, 4, device="meta")).sum().backward()
            assert optimizer.step(lambda: torch.ones((), device="meta")).is_meta


@layers
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_training_and_sampling_on_a_gpu(layer):
    model, x = nn.Sequential(nn.Linear(8, 64), layer).cuda(), torch.randn(32, 8, device="cuda")
    optimizer = torch.optim.AdamW(tt.param_groups(model))
    tt.regularize(model, optimizer, l2=0.01, l1=0.01, max_norm=0.1)
    model(x).sum().backward()
    optimizer.step()
    assert model[0].weight.norm(dim=1).max() <= 0.1001
    assert tt.mc_moments(model, x).std.min() > 0


def test_importing_without_pytorch_gives_the_install_command():
    code = "import sys; sys.modules['torch'] = None; import thinned.torch"
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr.splitlines()[-1]
    assert error.startswith("ImportError") and 'pip install ".[torch]"' in error
