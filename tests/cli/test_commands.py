import io
import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.conftest import make_table, run_python
from tests.paper.formats import write_class_folders, write_mnist
from thinned import load
from thinned.cli import main

QUICK = "--epochs 15 --seed 0 -q"


@pytest.fixture
def thinned(in_tmp, capsys):
    make_table(400).drop(columns="spend").to_csv("churn.csv", index=False)
    make_table(400).drop(columns="churn").to_csv("spend.csv", index=False)
    make_table(200, seed=1).to_csv("new.csv", index=False)

    def run(command, fails=False):
        try:
            main(command.split())
            status = 0
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        assert bool(status) == fails, err
        return out + err if not fails else err

    return run


def test_classification_from_file_to_predictions(thinned):
    output = thinned(f"fit churn.csv --target CHURN -o m --test new.csv --report r.html {QUICK}")
    assert all(
        part in output for part in ("Task: classification", "city", "one-hot", "Test, on 200 rows", "Verdict: good fit")
    )
    assert all(part in output for part in ("ROC AUC", "average precision", "balanced accuracy", "Recall by class: "))
    assert "<h1>Good fit</h1>" in Path("r.html").read_text("utf-8")
    thinned("predict m new.csv -o out.csv --id id --coverage 0.9")
    written, new = pd.read_csv("out.csv"), pd.read_csv("new.csv")
    assert list(written) == ["id", "prediction", "probability_no", "probability_yes", "set"]
    assert written.id.equals(new.id)
    np.testing.assert_allclose(written.probability_yes, load("m").predict_proba(new)[:, 1], rtol=1e-6)
    accuracy = json.loads(thinned("evaluate m new.csv --json"))["accuracy"]
    assert accuracy == np.mean(written.prediction == new.churn) > 0.85


def test_regression_with_intervals(thinned):
    assert "Task: regression" in thinned(f"fit spend.csv --target spend -o m {QUICK}")
    written, truth = pd.read_csv(io.StringIO(thinned("predict m new.csv --coverage 0.9"))), pd.read_csv("new.csv").spend
    assert truth.between(written.lower, written.upper).mean() > 0.8
    assert json.loads(thinned("evaluate m new.csv --json"))["rmse"] == pytest.approx(
        ((written.prediction - truth) ** 2).mean() ** 0.5
    )


def test_several_targets(thinned):
    pd.read_csv("new.csv").assign(old=lambda t: 1 * (t.age > 40), busy=lambda t: 1 * (t.visits > 3)).to_csv(
        "two.csv", index=False
    )
    thinned(f"fit two.csv --target old --target busy -o labels {QUICK}")
    assert thinned("predict labels two.csv").startswith("prediction_old,prediction_busy,probability_old")
    thinned(f"fit two.csv --target spend --target visits -o values {QUICK}")
    assert thinned("predict values two.csv --coverage 0.5").startswith(
        "prediction_spend,lower_spend,upper_spend,prediction_visits"
    )


def test_settings_and_overrides_reach_the_model(thinned):
    options = "--hidden 9,5 --dropout 0.1,0.3 --l2 1e-4 --solver sgd --no-early-stopping"
    options += " --class-weight 3=2 --task classification"
    thinned(f"fit spend.csv --target visits -o m --column age=ignore {options} {QUICK}")
    model = load("m")
    assert (model.recipe_.hidden_layer_sizes, model.recipe_.dropout, model.recipe_.l2) == ((9, 5), (0.1, 0.3), 1e-4)
    assert (model.class_weight, model.encoder_.describe()[1][:2]) == ({3: 2}, ("age", "ignore"))
    assert "Task: regression" in thinned(f"fit spend.csv --target visits --task regression --hidden none {QUICK}")


def test_unlabelled_rows_are_skipped_and_counted(thinned):
    make_table().assign(churn=lambda t: t.churn.mask(t.index < 7)).to_csv("gaps.csv", index=False)
    assert "skipped 7 of 300 rows" in thinned(f"fit gaps.csv --target churn {QUICK}")


def test_labels_stay_text_and_never_become_formulas(thinned):
    labels = ["=1+1", "-1", "01", "1", "None"]
    pd.DataFrame({"x": np.tile(np.arange(5) * 1.5, 30), "y": labels * 30}).to_csv("odd.csv", index=False)
    thinned("fit odd.csv --target y -o m -q")
    assert [line.split(",")[0] for line in thinned("predict m odd.csv").splitlines()[1:6]] == ["'=1+1", *labels[1:]]
    Path("few.csv").write_text("x,y\n4.5,1\n4.5,2\n")
    assert '"accuracy": 0.5' in thinned("evaluate m few.csv --json")


def test_tuning(thinned):
    assert "at the defaults" in thinned("fit churn.csv --target churn --tune 6 --networks 2 --epochs 5 -q")


def test_an_idx_folder_trains_dense_or_convolutional(thinned):
    write_mnist(Path("digits"))
    assert "sparse engine" in thinned(f"fit digits -o m {QUICK}")
    assert json.loads(thinned("evaluate m digits --json"))["error"] < 0.1
    assert "torch engine" in thinned(f"fit digits -o m --channels 4 --hidden 16 --test digits {QUICK}")


def test_a_folder_of_images_trains_a_convnet(thinned, monkeypatch):
    monkeypatch.setattr("thinned.data.files.images._MOST_IN_MEMORY", 0)  # so that they are streamed
    write_class_folders(Path("photos"))
    thinned(
        f"fit photos -o m --channels 8 --hidden 32 --image-size 8 --batch-size 8 --learning-rate 0.01 "
        f"--report r.html {QUICK}"
    )
    assert "top-1 error" in (scores := thinned("evaluate m photos")) and "top-5 error 0.00%" in scores
    assert thinned("predict m photos/val").splitlines()[1].startswith("class0/0.")
    Image.new("RGB", (40, 40)).save("photos/train/class1/cut.png")
    Path("photos/train/class1/cut.png").write_bytes(Path("photos/train/class1/cut.png").read_bytes()[:50])
    assert "cut.png" in thinned("fit photos -q", fails=True)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit missing.csv --target y", "missing.csv: No such file"),
        ("fit churn.csv", "--target"),
        ("fit churn.csv --target chrun", "chrun"),
        ("fit churn.csv --target churn --dropout 1.5", "dropout=1.5 is not allowed"),
        ("fit churn.csv --target churn --hidden a,b", "--hidden"),
        ("fit churn.csv --target churn --task regression", "numbers"),
        ("fit churn.csv --target churn --learning-rate 1e6 -q", "diverged"),
        ("fit churn.csv --target churn -o churn.csv", "would overwrite"),
        ("fit churn.csv --target churn -o m --report ./m", "would overwrite"),
        ("fit churn.csv --target churn -o nowhere/m", "does not exist"),
        ("fit churn.csv --target churn --compare", "needs --report"),
        ("predict churn.csv new.csv", "not a thinned model"),
        ("predict m new.csv -o new.csv", "would overwrite"),
        ("paper mnist --data . -o out", "train-images-idx3-ubyte"),
        ("paper imagenet -o out", "image-net.org"),
    ],
)
def test_a_mistake_gets_one_line_and_harms_no_file(thinned, command, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    (line,) = [line for line in thinned(command, fails=True).splitlines() if not re.search("compiling|an ID", line)]
    assert line.startswith("thinned: error:") and message in line
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_demo_shows_that_each_regulariser_helps_and_that_both_give_the_least_loss(thinned):
    rows = {line[:12].strip(): line[12:].split() for line in thinned("demo").splitlines()}
    names = ("none", "weight decay", "dropout", "both")
    errors, losses = ([float(rows[name][column].rstrip("%")) for name in names] for column in (2, 3))
    assert errors[0] > 2 * max(errors[1:]) and losses == sorted(losses, reverse=True)


def test_predict_does_not_wait_for_scikit_learn(thinned, in_tmp):
    thinned(f"fit churn.csv --target churn -o m {QUICK}")
    code = "import sys, thinned.cli; thinned.cli.main(sys.argv[1:]); print('sklearn' in sys.modules)"
    assert "False" in run_python(code, "predict", in_tmp / "m", in_tmp / "new.csv", "-o", in_tmp / "out.csv")


def test_help_imports_nothing_heavy():
    assert "False" in run_python("import sys, thinned.cli; thinned.cli.build_parser(); print('numpy' in sys.modules)")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_exits_with_130(thinned):
    command = "fit churn.csv --target churn --epochs 1000000 --no-early-stopping --networks 3 -q"
    with subprocess.Popen(
        [sys.executable, "-m", "thinned", *command.split()],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdout.readline()
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(1)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=120)[1]
    assert process.returncode == 130
