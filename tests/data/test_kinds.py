"""A few odd cells never change what a column is, and a column that varies is used, or the user is told."""

import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from thinned.data import DataWarning, fit_encoder, read_dataset

pytestmark = pytest.mark.usefixtures("in_tmp")


def kind_of(values, name="x"):
    return fit_encoder(pd.DataFrame({name: values, "other": np.arange(len(values)) / 7})).describe()[0][1]


def read_column(cells, target=False):
    pd.DataFrame({"x": cells, "other": 0.5}).to_csv("t.csv", index=False)
    return read_dataset("t.csv", "x").y if target else read_dataset("t.csv", None).X["x"]


COLUMNS = {
    "amounts": ("number", lambda random, n: random.lognormal(3, 1, n).round(2)),
    "ratings": ("number", lambda random, n: random.integers(1, 6, n)),
    "powers": ("number", lambda random, n: [f"{k} bhp" for k in random.integers(50, 200, n)]),
    "times": ("number", lambda random, n: [f"{k // 60}:{k % 60:02}" for k in random.integers(1440, size=n)]),
    "days": ("date", lambda random, n: np.datetime64("2020-01-01") + random.integers(900, size=n)),
    "cities": ("category", lambda random, n: random.choice(["Oslo", "Lima", "Rome"], n)),
    "zips": ("category", lambda random, n: random.choice(["01234", "02139", "90210"], n)),
}
ODD_CELLS = [":", "?", "oops", "<1.0", "495.4 p", "007", "1.2.10", "12:30", "2024-01-13", "true", "3.5", "5k", "1,5"]


@pytest.mark.filterwarnings("ignore::thinned.data.DataWarning")
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("name", COLUMNS)
def test_a_few_odd_cells_change_neither_a_columns_kind_nor_its_other_values(name, seed):
    random, (kind, draw) = np.random.default_rng(seed), COLUMNS[name]
    clean = np.array(draw(random, random.choice([60, 400, 5000]))).astype(str).astype(object)
    dirty, is_odd = clean.copy(), random.permutation(len(clean)) < len(clean) // 20
    dirty[is_odd] = random.choice(ODD_CELLS, is_odd.sum())
    assert kind_of(clean) == kind_of(dirty) == kind
    assert read_column(dirty)[~is_odd].tolist() == read_column(clean)[~is_odd].tolist()


@pytest.mark.filterwarnings("ignore:.* is not a number")
@pytest.mark.parametrize("share", [0.2, 0.7])
@pytest.mark.parametrize(("mark", "value"), [(":", np.nan), ("not measured", np.nan), ("<1.0", 0.5), ("7.5 p", 7.5)])
def test_numbers_stay_numbers_however_many_carry_a_mark(share, mark, value):
    numbers = np.random.default_rng(0).uniform(1, 500, 200).round(1)
    is_marked = np.arange(200) < 200 * share
    cells = np.where(is_marked, mark, numbers.astype(str))
    for as_target in (False, True):
        assert_array_equal(read_column(cells, as_target), np.where(is_marked, value, numbers))
    assert fit_encoder(pd.DataFrame({"x": cells})).transform([{"x": mark}]).shape[0] == 1


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["145 bhp", "67.5 bhp", "80"], [145, 67.5, 80]),
        (["1,5 kg", "300 g", "2 kg"], [1.5, 0.3, 2]),
        (["$1.2M", "$300k", "$950"], [1.2e6, 3e5, 950]),
        (["1,200 sq ft", "850 sq ft", "90 sq ft"], [1200, 850, 90]),
        (["1.2 ± 0.1", "3.5 (0.2)", "12 ep", "7*"], [1.2, 3.5, 12, 7]),
        (["5.5 l/100km", "7 l/100km"], [5.5, 7]),
        (["0", "<=5", "12"], [0, 2.5, 12]),
        (["20:24", "6:05 pm", "12:10 AM", "01:10 22 Mar"], [73440, 65100, 600, 4200]),
        (["2h 50m", "19h", "5m", "PT1H30M"], [10200, 68400, 300, 5400]),
        (["0 days 20:24:00", "-1 days +23:00:00", "2 days, 0:00:01.5"], [73440, -3600, 172801.5]),
    ],
)
def test_units_bounds_and_times_are_numbers(cells, numbers):
    assert_allclose(read_column(cells * 3)[: len(cells)], numbers)


@pytest.mark.parametrize(
    "cells", [["2", "4", "more"], ["1", "2", "3a", "3b"], ["0", "+", "++"], ["1st", "2nd", "3rd"], ["3A", "12B", "7C"]]
)
def test_answers_that_numbers_would_blur_stay_categories(cells):
    assert kind_of(cells * 20) == "category"


@pytest.mark.parametrize("labels", [["<=50K", ">50K"], ["1 star", "2 stars", "3 stars"], ["1", "2", "3+"]])
def test_labels_with_marks_stay_as_they_are_written(labels):
    assert read_column(labels * 20, target=True).tolist() == labels * 20


def test_compact_stamps_are_dates():
    assert read_column(["20140624T000000", "20150102T120000"]).tolist() == [
        pd.Timestamp("2014-06-24"),
        pd.Timestamp("2015-01-02 12:00"),
    ]


def test_quarters_are_dates():
    assert read_column(["2014-Q1", "2014Q3", "Q4 2015"]).dt.strftime("%Y-%m").tolist() == [
        "2014-01",
        "2014-07",
        "2015-10",
    ]


def test_a_later_file_is_read_in_the_unit_of_training():
    pd.DataFrame({"x": ["2 kg", "3 kg", "500 g"]}).to_csv("t.csv", index=False)
    encoder = fit_encoder(read_dataset("t.csv", None).X)
    pd.DataFrame({"x": ["250 g", "750 g"]}).to_csv("t.csv", index=False)
    assert read_dataset("t.csv", None, like=encoder).X["x"].tolist() == [0.25, 0.75]


def draw_column(random, n):
    words = [f"word{letter}{other}" for letter in "abcdef" for other in "abcdef"]
    return [
        np.arange(n) + 1950,
        random.permutation(3 * n)[:n],
        np.where(np.arange(n) % 3, 1, np.nan),
        [f"{k}-{k + 4}" for k in range(n)],
        [f"K{k // 2}" for k in range(n)],
        [" ".join(random.choice(words, 2)).title() for _ in range(n)],
        [random.bytes(8).hex() for _ in range(n)],
        [[k] for k in range(n)],
    ][random.integers(8)]


@pytest.mark.parametrize("seed", range(40))
def test_a_column_that_varies_is_used_or_named_in_a_warning(seed):
    random = np.random.default_rng(seed)
    n, names = random.choice([8, 17, 40, 300]), ["Year", "day", "code", "user_id", "title"]
    X = pd.DataFrame({name: draw_column(random, n) for name in names} | {"size": random.normal(size=n)})
    with warnings.catch_warnings(record=True, action="always") as caught:
        encoder = fit_encoder(X)
    told, Z = " ".join(str(warning.message) for warning in caught), encoder.transform(X)
    Z = Z.toarray() if sparse.issparse(Z) else Z
    for j, name in enumerate(X):
        assert np.ptp(Z[:, encoder.output_columns == j], axis=0).any() != (repr(name) in told)


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("Year", np.arange(1950, 2010), "number"),
        ("day_number", np.arange(500), "number"),
        ("paid", np.arange(100) ** 2, "number"),
        ("age", [f"{5 * k}-{5 * k + 4}" for k in range(17)], "category"),
        ("shop", [f"S{k // 2}" for k in range(200)], "category"),
        ("title", [f"{first} {second}" for first in ("Mario", "Star", "Wii") for second in range(40)], "text"),
        ("PolicyNumber", [*range(300), 1, 2, 3], "ignore"),
        ("userid", np.arange(100), "ignore"),
        ("column1", np.arange(100), "ignore"),
        ("order", [f"ORD-{k}" for k in range(100)], "ignore"),
    ],
)
def test_only_plain_identifiers_are_left_out(name, values, kind):
    assert kind_of(values, name) == kind


def test_an_id_is_one_still_when_every_row_is_there_twice():
    X = pd.DataFrame({"id": np.arange(200), "x": np.sin(np.arange(200))})
    with pytest.warns(DataWarning, match="column 'id' is left out"):
        fit_encoder(pd.concat([X, X]))
    assert fit_encoder(X.assign(id=X.id // 2)).describe()[0][1] == "number"


@pytest.mark.parametrize(("good", "bad"), [("मीठा", "मोटी"), ("ভালো", "ভুলি"), ("ดีมาก", "แย่มาก"), ("很好", "好很")])
def test_words_of_any_script_are_told_apart(good, bad):
    encoder = fit_encoder([good, bad])
    first, second = encoder.transform([good, bad]).toarray()
    assert first.any() and second.any() and first @ second < 0.9


def test_a_word_is_found_within_a_text_that_has_no_spaces():
    Z = fit_encoder(["อาหารอร่อย", "บริการแย่"]).transform(["ร้านนี้อร่อยจริง", "อาหารอร่อย", "บริการแย่"]).toarray()
    assert Z[0] @ Z[1] > 1.5 * (Z[0] @ Z[2])


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_long_tailed_sparse_amounts_keep_their_zeros_and_their_contrast(form):
    random = np.random.default_rng(0)
    X = random.lognormal(3, 2, (500, 120)) * (random.random((500, 120)) < 0.3)
    Z = sparse.csr_array(fit_encoder(form(X)).transform(form(X))).toarray()
    assert_array_equal(Z > 0, X > 0)
    assert np.quantile(Z[Z > 0], 0.1) > Z.max() / 20


def test_a_few_odd_pixels_do_not_turn_images_into_a_table():
    pixels = np.random.default_rng(0).integers(256, size=(300, 144)).astype(float)
    pixels[0, :3] = np.nan, -1, 999
    assert fit_encoder(pixels).width == 144


@pytest.mark.parametrize("names", [["a", 2020], [2019, 2020], [0, 1], [("a", 1), ("a", 2)]])
def test_names_of_any_type_are_matched(names):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=names)
    encoder = fit_encoder(X)
    assert_array_equal(encoder.transform(X.iloc[:, ::-1]), encoder.transform(X))


def test_arrow_tables_and_records_are_matched_by_name():
    X = pd.DataFrame({"a": [1.5, 2, 4], "b": ["u", "v", "u"]})
    encoder, turned = fit_encoder(pa.table(X)), X[["b", "a"]]
    forms = [pa.table(turned), pa.record_batch(turned), turned.to_dict("records"), turned.to_dict("list")]
    for form in [*forms, turned.to_records(index=False)]:
        assert_array_equal(encoder.transform(form), encoder.transform(X))
    assert_array_equal(encoder.transform({"b": "u", "a": 1.5}), encoder.transform(X[:1]))


def test_a_column_that_is_unlike_it_was_in_training_is_named():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"age": random.normal(40, 10, 400), "hours": random.normal(12, 8, 400)})
    X = X.assign(city=random.choice(["a", "b"], 400), day=pd.date_range("2024", periods=400))
    encoder = fit_encoder(X[:200])
    encoder.transform(X[200:])
    for name in X:
        with pytest.warns(DataWarning, match=f"100% of the values in column '{name}' are gaps"):
            encoder.transform(X.assign(**{name: None}))
    with pytest.warns(DataWarning, match="outside its range") as caught:
        encoder.transform(X.assign(age=X.hours, hours=X.age))
    assert ["'age'" in str(caught[0].message), "'hours'" in str(caught[1].message)] == [True, True]
