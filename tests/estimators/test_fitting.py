import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_multilabel_classification
from sklearn.metrics import log_loss
from sklearn.neural_network import BernoulliRBM, MLPClassifier

from tests.conftest import PLAIN, assert_same_weights, make_classes, make_table, make_values
from thinned import DenoisingAutoencoder, DivergenceError, DropoutClassifier, DropoutRegressor

X, y = make_classes()


def fitted(X=X, y=y, sample_weight=None, **settings):
    return DropoutClassifier(**PLAIN | settings).fit(X, y, sample_weight)


def test_one_rate_is_that_rate_for_each_layer():
    assert_same_weights(*(fitted(hidden_layer_sizes=(8, 8, 8), dropout=rate) for rate in (0.3, [0.3] * 3)))


@pytest.mark.parametrize("labels", [("no", "yes"), (5, 7), (-1, 1), (False, True)])
@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
def test_labels_of_any_kind_give_the_same_fit_and_come_back(labels, shape):
    numbers = (y == 0).astype(int)
    reference, model = fitted(y=numbers), fitted(y=np.array(labels)[numbers].reshape(shape))
    assert_same_weights(model, reference)
    assert model.predict(X).tolist() == [labels[i] for i in reference.predict(X)]


def test_class_weights_are_sample_weights():
    labels = np.where(y == 0, "b", "a")
    weighted = fitted(y=labels, class_weight={"a": 1, "b": 9}, early_stopping=True)
    assert_same_weights(weighted, fitted(y=labels, sample_weight=np.where(y == 0, 9, 1), early_stopping=True))
    assert np.mean(weighted.predict(X) == "b") > np.mean(fitted(y=labels).predict(X) == "b")
    balanced = fitted(y=labels, class_weight="balanced")
    np.testing.assert_allclose(
        balanced.coefs_[0],
        fitted(y=labels, sample_weight=1 / np.where(y, np.sum(y > 0), np.sum(y == 0))).coefs_[0],
        atol=1e-5,
    )
    with pytest.raises(ValueError, match=r"class_weight has labels \['c'\]"):
        fitted(y=labels, class_weight={"c": 2})


def test_rows_of_weight_zero_have_no_say():
    weights = np.arange(len(y)) % 3 > 0
    assert_same_weights(fitted(y=np.where(weights, y, 0), sample_weight=weights), fitted(X[weights], y[weights]))


@pytest.mark.parametrize("solver", ["adam", "sgd"])
@pytest.mark.parametrize("kind", [DropoutClassifier, DropoutRegressor])
@pytest.mark.parametrize("settings", [PLAIN, {}, PLAIN | {"activation": "tanh"}, PLAIN | {"engine": "torch"}])
def test_divergence_stops_the_first_epoch_and_names_a_remedy(solver, kind, settings):
    with pytest.raises(DivergenceError, match=r"diverged in epoch 1:.*Lower learning_rate_init"):
        kind(**settings | {"learning_rate_init": 1e6, "solver": solver}).fit(X, y)


@pytest.mark.parametrize("patience", [5, 1000])
def test_the_best_epoch_is_kept_whatever_ends_the_run(patience):
    X_val, y_val = make_classes(seed=1)
    settings = PLAIN | {"schedule": "constant", "hidden_layer_sizes": (128,), "dropout": 0.1}
    model = DropoutClassifier(**settings | {"early_stopping": True, "max_iter": 60, "n_iter_no_change": patience})
    history = model.fit(X, y, X_val=X_val, y_val=y_val).history_
    best = int(history.epoch[history.validation_loss.idxmin()])
    assert best < model.n_iter_ == min(best + patience, 60)
    assert_same_weights(model, fitted(**settings | {"max_iter": best}))
    assert history.validation_loss.min() == pytest.approx(log_loss(y_val, model.predict_proba(X_val)), rel=1e-5)


@pytest.mark.parametrize("scaling", ["inverted", "classic"])
def test_the_gap_is_zero_when_validating_on_the_training_set(scaling):
    X, y = make_classes(3000)
    model = DropoutClassifier(**PLAIN | {"dropout": 0.5, "l2": 0.01, "max_iter": 2, "scaling": scaling})
    history = model.fit(X, y, X_val=X, y_val=y).history_
    np.testing.assert_array_equal(history.train_loss, history.validation_loss)
    assert history.train_loss.iloc[-1] == pytest.approx(log_loss(y, model.predict_proba(X)), rel=1e-5)


@pytest.mark.parametrize(
    "extreme",
    [
        {"dropout": 0.95},
        {"input_dropout": 0.9},
        {"dropout": 0.95, "noise": "gaussian"},
        {"l2": 1},
        {"l1": 0.5},
        {"weight_decay": 30},
        {"max_norm": 0.01},
    ],
    ids=str,
)
def test_each_regulariser_at_an_extreme_worsens_the_training_fit(extreme):
    assert log_loss(y, fitted(**extreme).predict_proba(X)) > 1.2 * log_loss(y, fitted().predict_proba(X))


@pytest.mark.parametrize("settings", [{"max_iter": 3}, {"hidden_layer_sizes": (700, 700), "max_iter": 1}])
def test_a_seed_fixes_the_model_whatever_the_threads(settings):
    X, y = make_classes(2000)
    before = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(
            lambda n: DropoutClassifier(**settings, random_state=1, n_jobs=n).fit(X, y), [1, 2, 2]
        )
    for other in others:
        assert_same_weights(first, other)
    assert not np.array_equal(first.predict_proba(X), DropoutClassifier(**settings).fit(X, y).predict_proba(X))
    assert before == (random.getstate(), np.random.get_state()[1].tolist())  # noqa: NPY002


@pytest.mark.parametrize("preprocess", ["auto", None])
def test_a_huge_sparse_matrix_is_never_made_dense(preprocess):
    generator = np.random.default_rng(0)
    labels, columns = generator.integers(2, size=20_000), generator.integers(2, 200_000, size=(20_000, 10))
    columns[:, 0] = labels
    wide = sparse.csr_array((np.ones(columns.size), columns.ravel(), np.arange(20_001) * 10), (20_000, 200_000))
    tracemalloc.start()
    score = fitted(wide, labels, hidden_layer_sizes=(16,), max_iter=1, preprocess=preprocess).score(wide, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert score > 0.99
    assert peak < 1e9


@pytest.mark.parametrize("preprocess", ["auto", None])
def test_a_small_sparse_matrix_matches_its_dense_twin(preprocess):
    dense = X * (X > 0.3)
    assert_same_weights(
        *(fitted(data, preprocess=preprocess, input_dropout=0.2) for data in (dense, sparse.coo_array(dense)))
    )


def test_a_class_with_one_row_trains_in_every_network():
    rare_X, rare_y = np.vstack([X, np.full(6, 9.0)]), np.append(y, 7)
    model = fitted(rare_X, rare_y, n_networks=5, max_iter=40)
    assert model.classes_.tolist() == [0, 1, 2, 7]
    assert [network.outputs(rare_X[-1:]).argmax() for network in model.networks_] == [3] * 5


def test_tiny_data_fits_and_one_class_does_not():
    assert DropoutClassifier(random_state=0).fit(X[:5], [0, 1, 0, 1, 1]).score(X[:5], [0, 1, 0, 1, 1]) == 1
    assert fitted(X[:5], [0, 1, 0, 1, 1], early_stopping=True).n_iter_ > 0
    assert fitted(X[:33], y[:33]).n_iter_ == 10
    with pytest.raises(ValueError, match="only one class"):
        fitted(y=np.zeros(len(X)))


@pytest.mark.parametrize(("solver", "rate"), [("sgd", 0.02), ("adam", 0.01)])
def test_strong_l1_zeroes_the_weights_of_noise_columns(solver, rate):
    data = np.random.default_rng(0).normal(size=(1000, 50))
    model = fitted(data, data[:, :5].sum(axis=1) > 0, l1=0.01, solver=solver, learning_rate_init=rate, max_iter=30)
    assert np.mean(model.coefs_[0][5:] == 0) > 0.8
    assert model.coefs_[0][:5].any(axis=1).all()


@pytest.mark.parametrize("preprocess", ["auto", None])
@pytest.mark.parametrize(
    "convert", [np.asfortranarray, np.float64, np.int16, np.float32, lambda a: np.repeat(a, 2, 1)[:, ::2]]
)
def test_arrays_of_any_layout_work_and_are_left_alone(convert, preprocess):
    whole = np.round(3 * X)
    data = convert(whole.copy())
    data.flags.writeable = False
    assert_same_weights(fitted(data, preprocess=preprocess), fitted(whole, preprocess=preprocess))
    np.testing.assert_array_equal(data, whole)


def test_multilabel_and_multi_output_targets():
    counts, labels = make_multilabel_classification(400, n_classes=4, random_state=0)
    assert np.mean(DropoutClassifier(random_state=0, max_iter=20).fit(counts, labels).predict(counts) == labels) > 0.8
    targets = np.column_stack([X[:, 0] * 1e-3, 1e9 + 10 * X[:, 1]])
    errors = DropoutRegressor(random_state=0, max_iter=40).fit(X, targets).predict(X) - targets
    assert (errors.std(axis=0) < 0.15 * targets.std(axis=0)).all()


def test_a_gap_or_inf_is_named_by_column_and_row():
    table = make_table()
    with pytest.raises(ValueError, match=r"'spend' has a gap .* row 7"):
        DropoutRegressor().fit(table[["age"]], table.spend.mask(table.index == 7))
    for preprocess in ("auto", None):
        with pytest.raises(ValueError, match=r"(?=.*inf)(?=.*spend).*row 4"):
            fitted(
                table[["visits", "spend"]].assign(spend=table.spend.mask(table.index == 4, np.inf)),
                preprocess=preprocess,
            )


def test_validation_data_does_not_shape_the_encoder():
    X_val = np.vstack([X[:20], np.full(6, 1e9)])
    plain, validated = (
        DropoutClassifier((8,), max_iter=1).fit(X, y, **extra) for extra in ({}, {"X_val": X_val, "y_val": y[:21]})
    )
    np.testing.assert_equal(plain.encoder_.state(), validated.encoder_.state())


@pytest.mark.parametrize("preprocess", ["auto", None])
def test_columns_are_matched_by_name(preprocess):
    frame = pd.DataFrame(X, columns=list("abcdef"))
    model = fitted(frame, preprocess=preprocess)
    np.testing.assert_array_equal(model.predict_proba(frame.iloc[:, ::-1].assign(y=1)), model.predict_proba(X))
    with pytest.raises(ValueError, match="'c'"):
        model.predict(frame.drop(columns="c"))


def test_networks_are_averaged_and_have_no_single_coefs():
    model = DropoutRegressor(**PLAIN | {"n_networks": 3}).fit(*make_values())
    inputs = make_values(seed=1)[0]
    by_hand = [np.maximum(inputs @ n.weights[0] + n.biases[0], 0) @ n.weights[1] + n.biases[1] for n in model.networks_]
    np.testing.assert_allclose(model.predict(inputs), np.mean(by_hand, axis=0)[:, 0], atol=1e-5)
    assert model.history_.groupby("network").size().tolist() == [10] * 3
    with pytest.raises(AttributeError, match="networks_"):
        _ = model.coefs_


def test_activations_take_raw_data():
    table = make_table()
    model = fitted(table[["age", "city"]], table.churn, preprocess="auto", activation="tanh", hidden_layer_sizes=(5, 3))
    encoded = sparse.csr_array(model.encoder_.transform(table))
    expected = np.tanh(encoded @ model.coefs_[0] + model.intercepts_[0])
    np.testing.assert_allclose(model.networks_[0].activations(table, 0), expected, atol=1e-6)


@pytest.mark.parametrize("engine", ["sparse", "torch"])
def test_a_warm_start_goes_on_exactly(engine):
    settings = {"schedule": "constant", "dropout": 0.3, "max_norm": 1.0, "engine": engine}
    model = fitted(**settings, max_iter=4, warm_start=True).fit(X, y)
    assert_same_weights(model, fitted(**settings, max_iter=8))
    assert model.history_.epoch.tolist() == list(range(1, 9))
    with pytest.raises(ValueError, match="hidden_layer_sizes"):
        model.set_params(hidden_layer_sizes=(5,)).fit(X, y)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_iter", 5),
        ("schedule", "linear"),
        ("warmup", 0.1),
        ("validation_fraction", 0.2),
        ("n_iter_no_change", 3),
        ("recalibrate", True),
    ],
)
def test_partial_fit_warns_of_a_setting_that_it_cannot_obey(name, value):
    with pytest.warns(UserWarning, match=f"{name}={value!r} has no effect: partial_fit") as caught:
        DropoutClassifier(**{name: value}).partial_fit(X, y, classes=[0, 1, 2])
    assert [warning.filename for warning in caught] == [__file__]


def test_partial_fit_goes_on_from_a_default_fit_and_learns_from_single_classes():
    model = DropoutClassifier(random_state=0, max_iter=5).fit(X, y)
    assert model.set_params(max_iter="auto").partial_fit(X, y).n_iter_ == 6
    stream = DropoutClassifier(**PLAIN | {"max_iter": 1}).partial_fit(X[y == 0], y[y == 0], classes=[0, 1, 2])
    for _ in range(10):
        stream.partial_fit(X, y)
    assert stream.score(X, y) > 0.8
    with pytest.raises(ValueError, match="not among the classes"):
        stream.partial_fit(X, y + 1)


@pytest.mark.parametrize(
    "init", [[(np.ones((5, 32)), np.ones(32))], [(np.ones((6, 32)), np.ones(3))], [(np.ones((6, 9)), np.ones(9))], "he"]
)
def test_a_misshapen_init_is_refused(init):
    with pytest.raises(ValueError, match="init"):
        fitted(init=init)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_fine_tuning_starts_from_scikit_learns_models():
    still = {"solver": "sgd", "learning_rate_init": 1e-20, "max_iter": 1, "dropout": 0.5, "scaling": "classic"}
    mlp = MLPClassifier((7,), activation="tanh", max_iter=20, random_state=0).fit(X, y)
    np.testing.assert_allclose(
        DropoutClassifier(init=mlp, **still).fit(X, y).predict_proba(X), mlp.predict_proba(X), atol=1e-6
    )
    lower = BernoulliRBM(9, n_iter=2, random_state=0).fit(X > 0)
    upper = BernoulliRBM(4, n_iter=2, random_state=0).fit(lower.transform(X > 0))
    network = DropoutClassifier(init=[lower, upper], **still).fit(X > 0, y).networks_[0]
    np.testing.assert_allclose(network.activations(X > 0, 1), upper.transform(lower.transform(X > 0)), atol=1e-6)


@pytest.mark.parametrize("sizes", [(16,), (24, 12)])
def test_an_autoencoder_denoises_and_hands_over_its_code(sizes):
    generator = np.random.default_rng(0)
    data = 100 + 5 * generator.normal(size=(1000, 2)) @ generator.normal(size=(2, 20))
    autoencoder = DenoisingAutoencoder(sizes, input_dropout=0.3, max_iter=30, random_state=0).fit(data)
    damaged = np.where(generator.random(data.shape) < 0.2, 100, data)
    rebuilt = autoencoder.inverse_transform(autoencoder.transform(damaged))
    assert np.square(rebuilt - data).mean() < 0.6 * np.square(damaged - data).mean()
    frozen = [0] * len(sizes) + [0.01]
    tuned = DropoutRegressor(init=autoencoder, learning_rate_init=frozen, max_iter=1).fit(data, data[:, 0])
    np.testing.assert_allclose(tuned.networks_[0].activations(data, -1), autoencoder.transform(data), atol=1e-6)


def test_a_net_too_large_for_memory_is_refused_at_once():
    with pytest.raises(MemoryError, match=r"hidden_layer_sizes=.* GB"):
        fitted(hidden_layer_sizes=(10**7, 10**7))


def test_the_progress_bar_goes_to_standard_error(capsys):
    fitted(verbose=True)
    out, err = capsys.readouterr()
    assert (out, "epoch 10" in err, "100%" in err) == ("", True, True)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_recalibration_lowers_the_loss_of_a_timid_net_on_new_rows(n_classes):
    (X, y), (X_new, y_new) = (make_classes(2000, 6, seed) for seed in (0, 1))
    y, y_new = (labels.clip(max=n_classes - 1) for labels in (y, y_new))
    plain, adjusted = (fitted(X, y, l2=0.03, n_networks=3, early_stopping=True, recalibrate=on) for on in (False, True))
    assert log_loss(y_new, adjusted.predict_proba(X_new)) < 0.9 * log_loss(y_new, plain.predict_proba(X_new))
