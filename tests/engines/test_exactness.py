import numpy as np
import pytest
import torch

from tests.oracle import assert_matches_reference, engine_run, make_examples, make_recipe, schedule
from thinned.engines import Examples, make_engine
from thinned.engines.sparse import updates_lazily

SOLVERS = [{"solver": "sgd", "learning_rate_init": 0.02}, {"solver": "adam", "learning_rate_init": 0.002}]
OPTIONS = [
    {},
    {"dropout": 0.5},
    {"dropout": [0.8, 0.1], "input_dropout": 0.2},
    {"dropout": 0.4, "input_dropout": 0.2, "scaling": "classic"},
    {"dropout": 0.3, "input_dropout": 0.2, "noise": "gaussian"},
    {"l2": 0.05},
    {"weight_decay": 2.0},
    {"l1": 0.003},
    {"max_norm": 0.95},
    {"momentum": 0.0},
    {"learning_rate_init": [0.004, 0.0, 0.001]},
    {"activation": "logistic", "dropout": 0.5},
    {"activation": "tanh", "dropout": 0.5},
    {"activation": "identity", "dropout": 0.2, "noise": "gaussian"},
    {
        "dropout": 0.5,
        "input_dropout": 0.2,
        "scaling": "classic",
        "l2": 0.01,
        "weight_decay": 1,
        "l1": 0.001,
        "max_norm": 1.2,
    },
]


@pytest.mark.parametrize("engine", ["sparse", "torch"])
@pytest.mark.parametrize("solver", SOLVERS, ids=["sgd", "adam"])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_every_option_matches_autograd(options, solver, engine):
    recipe = make_recipe(hidden_layer_sizes=(129, 7), batch_size=16, engine=engine, **solver | options)
    assert_matches_reference(recipe, make_examples(65, 70, 3, "softmax"))  # a last batch of one


@pytest.mark.parametrize("loss", ["softmax", "binary", "squared"])
@pytest.mark.parametrize(
    ("n_inputs", "hidden", "n_outputs"), [(1, (1,), 2), (7, (1000, 129), 40), (1000, (7, 1, 33), 17), (129, (), 200)]
)
def test_awkward_shapes_match_autograd(n_inputs, hidden, n_outputs, loss):
    regularizers = {"dropout": 0.3, "max_norm": 1.0} if hidden else {}
    recipe = make_recipe(hidden_layer_sizes=hidden, batch_size=70, input_dropout=0.1, **regularizers, **SOLVERS[0])
    assert_matches_reference(recipe, make_examples(211, n_inputs, n_outputs, loss))


@pytest.mark.parametrize("engine", ["sparse", "torch"])
@pytest.mark.parametrize("solver", SOLVERS, ids=["sgd", "adam"])
@pytest.mark.parametrize("n_outputs", [1, 37])
@pytest.mark.parametrize("loss", ["pinball", "poisson", "gamma"])
def test_the_losses_for_quantiles_counts_and_amounts_match_autograd(loss, n_outputs, solver, engine):
    recipe = make_recipe(hidden_layer_sizes=(70, 9), batch_size=16, dropout=0.3, engine=engine, **solver)
    assert_matches_reference(recipe, make_examples(65, 20, n_outputs, loss))


@pytest.mark.parametrize("seed", range(40))
def test_random_shapes_and_options_match_autograd(seed):
    random = np.random.default_rng(seed)

    def size(most):
        return int(np.exp(random.uniform(0, np.log(most))))

    hidden = tuple(size(300) for _ in range(random.integers(1, 4)))
    options = {"activation": random.choice(["relu", "logistic", "tanh", "identity"]), "batch_size": size(400)}
    for name, value in [("dropout", 0.5), ("input_dropout", 0.3), ("l2", 0.01), ("l1", 0.002), ("max_norm", 1.0)]:
        if random.random() < 0.5:
            options[name] = value
    recipe = make_recipe(hidden_layer_sizes=hidden, solver="sgd", learning_rate_init=0.003, **options)
    n_inputs, density = [(size(200), None), (size(200), 0.3), (2048 + size(3000), 0.01)][seed % 3]
    loss = random.choice(["softmax", "binary", "squared"])
    assert_matches_reference(recipe, make_examples(3 * recipe.batch_size + 1, n_inputs, 1 + size(70), loss, density))


@pytest.mark.parametrize("solver", SOLVERS, ids=["sgd", "adam"])
def test_very_wide_sparse_input_with_a_penalty_follows_the_dense_rule(solver):
    recipe = make_recipe(hidden_layer_sizes=(40,), batch_size=8, dropout=0.5, input_dropout=0.3, l2=0.01, **solver)
    assert_matches_reference(recipe, make_examples(33, 70_000, 3, "softmax", density=0.001))


def test_lazy_updates_are_sparse_adam_with_exact_decay():
    recipe = make_recipe(hidden_layer_sizes=(), batch_size=8, learning_rate_init=0.01, weight_decay=0.5)
    data = make_examples(64, 12_000, 3, "softmax", density=0.01)
    assert updates_lazily(recipe, data)
    start, engine, _ = engine_run(recipe, data)

    weights = torch.tensor(start.weights[0].astype(float), requires_grad=True)
    bias = torch.zeros(3, dtype=torch.float64, requires_grad=True)
    optimizers = [torch.optim.SparseAdam([weights], eps=1e-10), torch.optim.Adam([bias])]
    for step, factor in enumerate(schedule(recipe, data)):
        rows = slice(8 * step, 8 * step + 8)
        outputs = torch.tensor(data.X[rows].toarray()).double() @ weights + bias
        losses = torch.nn.functional.cross_entropy(outputs, torch.tensor(data.targets[rows]).long(), reduction="none")
        dense, bias.grad = torch.autograd.grad((losses * torch.tensor(data.weights[rows])).mean(), [weights, bias])
        weights.grad = dense.to_sparse(1)
        weights.data *= 1 - 0.01 * factor * 0.5
        optimizers[0].param_groups[0]["eps"] = 1e-8 * (1 - 0.999 ** (step + 1)) ** 0.5  # SparseAdam adds it elsewhere
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = 0.01 * factor
            optimizer.step()
    np.testing.assert_allclose(engine.network().weights[0], weights.detach(), atol=2e-6)


def test_lazy_decay_does_not_depend_on_how_steps_are_grouped():
    recipe = make_recipe(hidden_layer_sizes=(8,), batch_size=1, learning_rate_init=0.01, weight_decay=1.0)
    data = make_examples(3000, 12_000, 2, "softmax", density=0.001)
    start, whole, _ = engine_run(recipe, data)
    parts = make_engine(recipe, data, start, 1234, 1)
    for rows in np.array_split(np.arange(3000), 7):
        parts.train(data, rows, schedule(recipe, data)[rows])
    np.testing.assert_array_equal(parts.network().weights[0], whole.network().weights[0])


@pytest.mark.parametrize(("n_inputs", "density"), [(300, None), (20_000, 0.002)])
@pytest.mark.parametrize("options", [{"solver": "sgd", "max_norm": 1.0}, {"noise": "gaussian", "weight_decay": 0.1}])
def test_the_thread_count_changes_no_result(options, n_inputs, density):
    recipe = make_recipe(hidden_layer_sizes=(600, 20, 500), batch_size=300, dropout=0.4, input_dropout=0.1, **options)
    data = make_examples(1501, n_inputs, 5, "softmax", density)
    one, *others = (engine_run(recipe, data, n_threads)[1].state() for n_threads in (1, 2, 5))
    for other in others:
        for name, array in one.items():
            np.testing.assert_array_equal(other[name], array)


@pytest.mark.parametrize(("n_inputs", "density"), [(50, 0.1), (300, 0.02), (3000, 0.05)])
@pytest.mark.parametrize("width", [20, 70])
def test_sparse_input_gives_the_bits_of_its_dense_twin(n_inputs, density, width):
    recipe = make_recipe(hidden_layer_sizes=(width,), batch_size=16, dropout=0.5, input_dropout=0.2)
    data = make_examples(100, n_inputs, 3, "softmax", density)
    twin = Examples(data.X.toarray(), data.targets, data.weights, data.loss, 3)
    np.testing.assert_array_equal(*(engine_run(recipe, each)[1].network().weights[0] for each in (data, twin)))


@pytest.mark.parametrize("loss", ["softmax", "binary", "squared"])
def test_maxout_matches_autograd_and_predicts_without_torch(loss):
    recipe = make_recipe(hidden_layer_sizes=(9, 5), activation="maxout", dropout=0.3, max_norm=0.9, **SOLVERS[0])
    data = make_examples(50, 12, 3, loss)
    assert_matches_reference(recipe, data)
    engine = engine_run(recipe, data)[1]
    np.testing.assert_allclose(engine.network().outputs(data.X), engine.outputs(data, np.arange(50)), atol=1e-5)


@pytest.mark.parametrize("rate", [0.0, 0.65, 0.83, 0.95], ids=["dense", "small groups", "middling", "large groups"])
def test_a_batch_of_several_groups_matches_autograd(rate):
    options = SOLVERS[1] if rate == 0.65 else SOLVERS[0] | {"max_norm": 1.0}
    recipe = make_recipe(
        hidden_layer_sizes=(270, 383), activation="tanh", dropout=rate, input_dropout=rate, batch_size=601, **options
    )
    assert_matches_reference(recipe, make_examples(1300, 67, 18, "softmax"))


@pytest.mark.parametrize(("n_inputs", "width", "batch_size"), [(128, 128, 64), (150, 330, 139), (64, 45, 70)])
def test_dense_inputs_below_few_deltas_match_autograd(n_inputs, width, batch_size):
    recipe = make_recipe(hidden_layer_sizes=(width,), dropout=0.8, batch_size=batch_size, max_norm=1.0, **SOLVERS[0])
    assert_matches_reference(recipe, make_examples(3 * batch_size + 9, n_inputs, 4, "softmax"))


@pytest.mark.parametrize("activation", ["relu", "logistic"])
def test_a_row_gets_the_same_bits_alone_in_a_batch_and_on_any_thread(activation):
    recipe = make_recipe(hidden_layer_sizes=(300, 200), activation=activation, dropout=0.3)
    network = engine_run(recipe, make_examples(40, 150, 3, "softmax"))[1].network()
    X = np.random.default_rng(0).standard_normal((6001, 150), np.float32)
    whole = network.outputs(X)
    np.testing.assert_array_equal(np.vstack([network.outputs(X[i : i + 1]) for i in range(9)]), whole[:9])
    np.testing.assert_array_equal(network.outputs(X, n_threads=3), whole)
    np.testing.assert_array_equal(*(list(network.samples(X[:2500], range(14), n)) for n in (1, 3)))


def test_a_row_that_overflows_leaves_no_trace_on_later_ones():
    network = engine_run(make_recipe(hidden_layer_sizes=(130, 40)), make_examples(40, 9, 3, "softmax"))[1].network()
    X = np.random.default_rng(0).standard_normal((8, 9), np.float32)
    before = network.outputs(X)
    assert not np.isfinite(network.outputs(np.full_like(X, np.inf))).any()
    np.testing.assert_array_equal(network.outputs(X), before)
