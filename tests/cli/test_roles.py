"""The options that give a column a role, and those that add to a prediction."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

from tests.conftest import make_days, make_frauds, make_table, make_visits
from thinned import DropoutRegressor, load
from thinned.cli import main

QUICK = "--hidden 16 --epochs 5 --seed 0"


@pytest.fixture
def run(in_tmp, capsys):
    def run(command):
        main(command.split())
        return capsys.readouterr().out

    X, y, patients = make_visits(20)
    X.assign(y=y, patient=[f"P{number}" for number in patients], w=np.arange(400) % 3).to_csv("visits.csv", index=False)
    X, y = make_days(1000)
    X.assign(y=y).to_csv("days.csv", index=False)
    X, y = make_frauds(2000)
    pd.DataFrame(X, columns=list("abc")).assign(y=y).to_csv("frauds.csv", index=False)
    return run


def test_a_group_and_a_weight_reach_the_fit_and_are_no_inputs(run):
    assert "--group 'patient'" in run(f"fit visits.csv --target y {QUICK}")
    table = pd.read_csv("visits.csv")
    table.assign(patient=table.patient.where(table.index % 2 == 0, table.patient.str.lower())).to_csv(
        "cased.csv", index=False
    )
    assert "This holds for new groups" in run(f"fit cased.csv --target y --group Patient --weight w {QUICK}")
    X = table.drop(columns=["y", "patient", "w"])
    expected = DropoutRegressor((16,), max_iter=5, random_state=0).fit(X, table.y, table.w, groups=table.patient)
    np.testing.assert_array_equal(load("model.thinned").predict(X), expected.predict(X))


def test_a_date_gets_both_scores_and_a_time_gets_its_own(run):
    said = run(f"fit days.csv --target y {QUICK}")
    assert "holds for new rows like those in training" in said and "Later dates, on 400 rows" in said
    table = pd.read_csv("days.csv")
    table.assign(day=table.index // 10)[::-1].to_csv("numbered.csv", index=False)
    for name in ("days", "numbered"):
        said = run(f"fit {name}.csv --target y --time day --report page.html {QUICK}")
        assert "Validation, on 500 rows" in said and "holds for rows later" in said and "Later dates" not in said


def test_a_validation_file_is_read_as_the_training_file_was(run):
    table = make_table().assign(day=pd.date_range("2024-01-01", periods=300).strftime("%d/%m/%Y"))
    table.to_csv("train.csv", index=False)
    table[:12].assign(churn=table.churn.str.upper()).to_csv("held.csv", index=False)  # no day above 12
    said = run(f"fit train.csv --target churn --validation held.csv {QUICK}")
    assert "Validation, on 12 rows" in said and "like those of the validation set" in said


def test_a_loss_makes_a_few_counts_a_regression(run):
    make_table().to_csv("table.csv", index=False)
    assert "Poisson deviance" in run(f"fit table.csv --target visits --loss poisson {QUICK}")
    assert "pinball loss" in run(f"fit table.csv --target visits --quantile 0.9 {QUICK}")


@pytest.mark.parametrize(("threshold", "label", "level"), [("0.03", "fraud", 0.03), ("OK=0.98", "ok", 0.98)])
def test_a_threshold_is_for_the_rarer_class_unless_one_is_named(run, threshold, label, level):
    run(f"fit frauds.csv --target y {QUICK}")
    run(f"predict model.thinned frauds.csv --threshold {threshold} --explain -o out.csv")
    out = pd.read_csv("out.csv")
    assert ((out.prediction == label) == (out[f"probability_{label}"] >= level)).all() and out.prediction.nunique() == 2
    assert (out.explained == "fraud").all()
    np.testing.assert_allclose(
        out[["part_a", "part_b", "part_c", "baseline"]].sum(axis=1), logit(out.probability_fraud), atol=1e-4
    )


def test_each_of_several_outputs_is_explained(run):
    run(f"fit days.csv --target y --target stock {QUICK}")
    run("predict model.thinned days.csv --explain -o out.csv")
    out = pd.read_csv("out.csv")
    np.testing.assert_allclose(
        out[["part_day_y", "part_price_y", "baseline_y"]].sum(axis=1), out.prediction_y, atol=1e-6
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit visits.csv --target y --group nurse", "missing column 'nurse'"),
        ("fit visits.csv --target y --time patient", "--time needs dates or numbers"),
        ("fit visits.csv --target y --weight dose", "is negative in row"),
        ("fit visits.csv --target y --weight patient", "--weight needs numbers"),
        ("fit visits.csv --target y --group patient --time w", "not both"),
        ("fit visits.csv --target y --group patient --validation days.csv", "leave out --group"),
        ("fit frauds.csv --target y --task classification --loss gamma", "--loss needs --task regression"),
        ("fit frauds.csv --target y --scoring f1", "--scoring needs --tune"),
        ("predict model.thinned days.csv --threshold 0.3", "needs a classifier"),
        ("predict model.thinned days.csv --threshold 3", "not a probability"),
    ],
)
def test_a_mistake_is_named(run, capsys, command, message):
    run(f"fit days.csv --target y {QUICK}")
    with pytest.raises(SystemExit):
        run(command)
    assert message in capsys.readouterr().err
