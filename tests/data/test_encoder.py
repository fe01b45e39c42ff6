import json
import pickle
import tracemalloc
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from thinned.data import DataWarning, Encoder, fit_encoder


def encode(encoder, X):
    Z = encoder.transform(X)
    assert Z.dtype == np.float32 and Z.shape[1] == encoder.width
    if encoder.is_sparse:
        assert isinstance(Z, sparse.csr_array) and Z.has_canonical_format
        return Z.toarray()
    assert Z.flags.c_contiguous
    return Z


def kinds(encoder):
    return {name: kind for name, kind, _ in encoder.describe()}


@pytest.fixture
def mixed():
    rng, n = np.random.default_rng(0), 120
    words = ["the", "food", "was", "very", "good", "bad", "slow", "kind", "staff"]
    frame = pd.DataFrame(
        {
            "row": rng.permutation(160)[:n],
            "name": [f"Smith, Mr. John{k} Paul" for k in range(n)],
            "real": rng.normal(size=n),
            "whole": pd.array(rng.integers(5, size=n), "Int64"),
            "flag": pd.array(rng.random(n) < 0.5, "boolean"),
            "sex": rng.choice(["male", "female"], n),
            "grade": pd.Categorical(rng.integers(3, size=n)),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=n), "D"),
            "review": [" ".join(rng.choice(words, 5)) for _ in range(n)],
        }
    )
    frame.iloc[::10, 2:] = None
    return frame


def test_each_column_gets_its_kind(mixed):
    encoder = fit_encoder(mixed)
    expected = ["ignore", "ignore", "number", "number", "number", "category", "category", "date", "text"]
    assert list(kinds(encoder).values()) == expected
    assert np.bincount(encoder.output_columns).tolist() == [0, 0, 7, 7, 2, 3, 4, 11, 145]
    assert encoder.has_text and np.isfinite(encode(encoder, mixed)).all()


def test_polars_and_pandas_encode_alike(mixed):
    other = pl.from_pandas(mixed.assign(grade=mixed.grade.astype("string"))).cast({"grade": pl.Categorical})
    assert_array_equal(encode(fit_encoder(other), other), encode(fit_encoder(mixed), mixed))


def test_numbers_follow_the_formula():
    encoder = fit_encoder(np.array([[0.0], [1], [2], [3], [4], [np.nan]]), knots=3)
    z = lambda x: (x - 2) / 2 / np.sqrt(1 + ((x - 2) / 6) ** 2)  # noqa: E731
    share = z(3) / z(4)
    expected = [[z(0), 1, 0, 0, 0], [z(3), 0, 1 - share, share, 0], [3, 0, 0, 1, 0], [0, 0, 0, 0, 1]]
    assert_allclose(encode(encoder, [[0], [3], [1e300], [np.nan]]), expected, atol=1e-6)


def test_two_values_become_zero_and_one():
    X = np.array([[5], [7], [7]])
    assert encode(fit_encoder(X), X).tolist() == [[0], [1], [1]]


def test_a_gap_first_seen_later_is_the_median():
    encoder = fit_encoder(np.arange(9.0)[:, None])
    assert_array_equal(encode(encoder, [[np.nan]]), encode(encoder, [[4]]))


def test_scale_offset_and_outliers_do_no_harm():
    x = np.random.default_rng(0).integers(50, size=(200, 1)).astype(float)
    plain = encode(fit_encoder(x), x)
    for other in (x * 1e-12, x + 1e9):
        assert_allclose(encode(fit_encoder(other), other), plain, atol=1e-5)
    x[x.argmax()] = 1e9
    assert_allclose(np.delete(encode(fit_encoder(x), x) - plain, x.argmax(), 0)[:, 0], 0, atol=1e-6)


def test_constant_and_empty_columns_are_ignored():
    X = pd.DataFrame({"x": [1, 2, 3], "same": 1.0, "void": np.nan, "none": None, "word": "a"})
    assert [note for *_, note in fit_encoder(X).describe()][1:] == [
        "constant",
        "empty",
        "empty",
        "constant",
    ]
    with pytest.raises(ValueError, match="no column can be learnt from"):
        fit_encoder(X.drop(columns="x"))


def test_frames_are_matched_by_name(mixed):
    encoder = fit_encoder(mixed)
    other = mixed.iloc[:, :1:-1].rename(columns=lambda name: f" {name.upper()}").assign(extra=1)
    assert_array_equal(encode(encoder, other), encode(encoder, mixed))
    with pytest.raises(ValueError, match="missing columns 'real', 'sex'"):
        encoder.transform(mixed.drop(columns=["sex", "real"]))
    with pytest.raises(ValueError, match="X has 2 features"):
        encoder.transform(np.zeros((3, 2)))


def test_categories_match_across_case_spaces_and_types():
    encoder = fit_encoder(pd.DataFrame({"c": ["01", "1", "male", "None", None]}))
    assert encode(encoder, pd.DataFrame({"c": ["01", "1.0", "Male ", "none", ""]})).argmax(1).tolist() == [
        1,
        2,
        3,
        4,
        0,
    ]
    for one in (1, 1.0):
        assert encode(encoder, pd.DataFrame({"c": [one]})).tolist() == [[0, 0, 1, 0, 0]]
    with pytest.warns(DataWarning, match="100% of the values in column 'c'"):
        assert not encode(encoder, pd.DataFrame({"c": ["new"] * 5})).any()


def test_rare_and_new_categories_share_a_feature():
    encoder = fit_encoder(pd.DataFrame({"c": ["a", "b"] * 50 + [f"rare{k}" for k in range(20)]}))
    assert encode(encoder, pd.DataFrame({"c": ["b", "rare3", "new"]})).tolist() == [[0, 1, 0], [0, 0, 1], [0, 0, 1]]
    assert fit_encoder(pd.DataFrame({"c": [f"v{k}" for k in range(10_500)] * 3})).width == 10_001


def test_strings_that_hold_numbers_or_dates_are_taken_as_such():
    typed = pd.DataFrame({"x": [1.5, np.nan, 1200], "d": [date(2024, 1, 13), date(2024, 2, 1), None]})
    written = pd.DataFrame({"x": ["1,5", "NA", "1.200"], "d": ["13/01/2024", "01/02/2024", ""]})
    encoder = fit_encoder(written)
    assert_array_equal(encode(encoder, written), encode(fit_encoder(typed), typed))
    assert_array_equal(encode(encoder, written[1:]), encode(encoder, typed[1:]))


def test_unusual_column_types_are_understood():
    X = pd.DataFrame(
        {
            "money": [Decimal("1.5"), Decimal(2), None],
            "wait": pd.to_timedelta([1, None, 3], "h"),
            "zoned": pd.date_range("2024-01-01", periods=3, tz="Asia/Tokyo"),
            "band": pd.cut([1, 5, 9], 3),
            "mix": [1, "a", 2.5],
            "list": [[1], [2], [3]],
        }
    )
    with pytest.warns(DataWarning, match="column 'list' is left out"):
        encoder = fit_encoder(X)
    assert list(kinds(encoder).values()) == ["number", "number", "date", "category", "category", "ignore"]
    assert np.isfinite(encode(encoder, X)).all()


def test_dates_a_week_apart_share_their_weekday_features():
    X = pd.DataFrame({"d": pd.date_range("2024-01-01", periods=30)})
    Z = encode(fit_encoder(X, knots=0), X)
    assert Z.shape == (30, 3) and (np.diff(Z[:, 0]) > 0).all()
    assert_array_equal(Z[:23, 1:], Z[7:, 1:])


def test_text_matches_scikit_learn():
    texts = ["The cat sat, the cat slept " * 20, "A dog sat", "Café au lait", ""]
    encoder, reference = fit_encoder(texts), TfidfVectorizer(sublinear_tf=True).fit(texts)
    order = [reference.vocabulary_[word] for word in encoder.columns[0].levels]
    assert_allclose(encode(encoder, texts), reference.transform(texts).toarray()[:, order], atol=1e-6)


def test_short_texts_also_give_pairs_of_words_and_runs_of_characters():
    texts = ["The cat sat, the cat slept", "My dog sat", "Café au lait", ""]
    words = TfidfVectorizer(ngram_range=(1, 2)).build_analyzer()
    runs = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4)).build_analyzer()
    reference = TfidfVectorizer(
        analyzer=lambda text: words(text) + [f"[{run}]" for run in runs(text.replace(",", ""))], sublinear_tf=True
    ).fit(texts)
    encoder = fit_encoder(texts)
    assert set(encoder.columns[0].levels) == set(reference.vocabulary_)
    order = [reference.vocabulary_[word] for word in encoder.columns[0].levels]
    assert_allclose(encode(encoder, texts), reference.transform(texts).toarray()[:, order], atol=1e-6)


def test_kinds_can_be_overridden(mixed):
    found = kinds(fit_encoder(mixed, {"ROW": "number", "whole": "category", 8: "ignore"}))
    assert (found["row"], found["whole"], found["review"]) == ("number", "category", "ignore")
    for overrides, message in [
        ({"real": "float"}, "one of number"),
        ({"z": "text"}, "'z'"),
        ({9: "text"}, "no column 9"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit_encoder(mixed, overrides)


def test_inf_is_refused_by_column_and_row(mixed):
    encoder = fit_encoder(mixed)
    mixed.loc[7, "real"] = -np.inf
    for call in (fit_encoder, encoder.transform):
        with pytest.raises(ValueError, match="'real' holds inf in row 7"):
            call(mixed)
    with pytest.raises(ValueError, match="'x150' holds inf in row 2"):
        fit_encoder(sparse.csr_array(([1, np.inf], ([0, 2], [3, 150])), shape=(3, 200)))


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.uint8, object])
def test_any_array_layout_works_and_is_left_alone(dtype):
    X = np.random.default_rng(0).integers(200, size=(9000, 4))
    other = np.asfortranarray(X.astype(dtype))
    other.flags.writeable = False
    assert_array_equal(encode(fit_encoder(other), other), encode(fit_encoder(X), X))


def test_images_keep_their_zeros_and_their_width():
    rng = np.random.default_rng(0)
    pixels = (rng.integers(256, size=(2000, 144)) * (rng.random((2000, 144)) < 0.2)).astype(np.uint8)
    pixels[:, 0] = 0
    for X in (pixels, pd.DataFrame(pixels).add_prefix("p"), sparse.csc_matrix(pixels)):
        encoder = fit_encoder(X)
        assert encoder.is_sparse
        assert_allclose(encode(encoder, X), pixels / 255, rtol=1e-6)


@pytest.mark.parametrize("width", [10, 300])
def test_a_sparse_matrix_matches_its_dense_twin(width):
    X = sparse.random_array((100, width), density=0.1, format="csr", rng=0)
    assert_array_equal(encode(fit_encoder(X), X), encode(fit_encoder(X.toarray()), X.toarray()))


def test_a_huge_sparse_matrix_stays_sparse_and_an_odd_column_gets_its_own_scale():
    columns = np.random.default_rng(0).integers(1, 200_000, size=20_000)
    X = sparse.csr_array(([1e9] + [2] * 19_999, (np.arange(20_000), [0, *columns[1:]])), shape=(20_000, 200_000))
    tracemalloc.start()
    Z = fit_encoder(X).transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e8 and Z.nnz == 20_000 and (Z.data == 1).all()


def test_the_state_survives_json_and_pickle(mixed):
    encoder = fit_encoder(mixed)
    meta, arrays = encoder.state()
    for copy in (Encoder.from_state(json.loads(json.dumps(meta)), arrays), pickle.loads(pickle.dumps(encoder))):
        assert copy.describe() == encoder.describe()
        assert_array_equal(encode(copy, mixed), encode(encoder, mixed))


def test_a_damaged_state_is_refused(mixed):
    meta, arrays = fit_encoder(mixed).state()
    damaged = [(meta, arrays | {name: array[1:]}) for name, array in arrays.items()]
    damaged += [(meta, arrays | {"n_knots": arrays["n_knots"] + 99}), (meta, arrays | {"scale": 0 * arrays["scale"]})]
    damaged += [
        (meta | {"n_features": 10**12}, arrays),
        (meta | {"columns": {"0": {"kind": "?"}}}, arrays),
        ({}, arrays),
    ]
    for state in damaged:
        with pytest.raises(ValueError, match="the encoder's state"):
            Encoder.from_state(*state)
