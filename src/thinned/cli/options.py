"""The commands and their options. This imports nothing heavy, so that `--help` is quick."""

import argparse
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import thinned
from thinned.cli.console import complain
from thinned.cli.setting_options import add_settings

_EXPERIMENTS = (
    "mnist regularizers noise pretraining cifar10 cifar100 svhn imagenet speech text "
    "robustness features sparsity rate data-size averaging decay l1 bias-variance"
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        complain("error", f"{message} (see {self.prog} --help)")
        sys.exit(2)


class _Version(argparse.Action):
    def __call__(self, *_: object, **__: object) -> NoReturn:
        print(f"thinned {thinned.__version__}")
        sys.exit()


def build_parser() -> argparse.ArgumentParser:
    """The `command` that it parses is the name of a module in this folder, with a function `run`."""
    parser = _Parser(prog="thinned", description="Neural networks that don't overfit.", allow_abbrev=False)
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", dest="command", required=True)
    for add_options in (_demo, _fit, _predict, _evaluate, _export, _compile, _paper):
        name, text = add_options.__name__.lstrip("_"), add_options.__doc__
        add_options(commands.add_parser(name, help=text, description=text, allow_abbrev=False))
    return parser


def _demo(parser: argparse.ArgumentParser) -> None:
    """See what dropout and weight decay do, on handwritten digits that need no download."""
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="of the split and the nets")


def _fit(parser: argparse.ArgumentParser) -> None:
    """Train a model on a data file, and save it."""
    add = parser.add_argument
    add("data", type=Path, help="a table, an npz or svmlight file, or a folder of images; - is standard input")
    add("--target", action="append", metavar="COLUMN", help="the column to predict; repeat it for several")
    add("-o", "--output", type=Path, default=Path("model.thinned"), metavar="MODEL", help="default: %(default)s")
    add("--task", choices=["classification", "regression"], help="by default inferred from the target")
    kinds = "number, category, date, text or ignore"
    add("--column", action="append", type=_column_kind, default=[], metavar="NAME=KIND", help=kinds)
    add("--test", type=Path, metavar="DATA", help="held-out data to score the model on")
    add("--validation", type=Path, metavar="DATA", help="data to stop and calibrate on, in place of held-out rows")
    add("--group", metavar="COLUMN", help="such as a patient: hold groups out whole, to fit and score for new ones")
    add("--time", metavar="COLUMN", help="dates or numbers: hold the later rows out, to fit and score for the future")
    add("--weight", metavar="COLUMN", help="how much each row counts")
    add("--tune", type=float, metavar="SECONDS", help="search for better settings for this long")
    add("--scoring", metavar="NAME", help="what the search maximises: a scikit-learn scorer, such as average_precision")
    add("--storage", metavar="URL", help="a file or database in which searches resume, and share their trials")
    add("--report", type=Path, metavar="FILE.html", help="write a page on how well the model fits")
    add("--compare", action="store_true", help="in the report, also train with no and with other regularisers")
    add("--checkpoint", type=Path, metavar="PATH", help="keep the state here; the same command resumes from it")
    add("-q", "--quiet", action="store_true", help="show no progress bar")
    add_settings(parser)
    _add_reading_options(parser)


def _predict(parser: argparse.ArgumentParser) -> None:
    """Write a prediction for each row of a data file, as CSV."""
    add = parser.add_argument
    add("model", type=Path)
    add("data", type=Path, help="- is standard input")
    add("-o", "--output", type=Path, default=Path("-"), metavar="OUT.csv", help="default: standard output")
    add("--coverage", type=float, metavar="SHARE", help="add intervals or sets of labels that are right this often")
    threshold = "predict the class that is looked for, or this LABEL, from that probability on"
    add("--threshold", type=_threshold, metavar="[LABEL=]P", help=threshold)
    add("--explain", action="store_true", help="add each column's part of the prediction, or of the log-odds")
    add("--id", "--keep", dest="keep", action="append", default=[], metavar="COLUMN", help="a column to carry through")
    _add_reading_options(parser)


def _evaluate(parser: argparse.ArgumentParser) -> None:
    """Score a model on labelled data."""
    add = parser.add_argument
    add("model", type=Path)
    add("data", type=Path, help="- is standard input; of a folder that has both, the test part is used")
    add("--target", action="append", metavar="COLUMN", help="if not named as it was in training")
    add("--json", action="store_true", help="print the scores as JSON")
    _add_reading_options(parser)


def _export(parser: argparse.ArgumentParser) -> None:
    """Write a model as an ONNX graph, with its encoding of the columns."""
    parser.add_argument("model", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE.onnx")
    parser.add_argument("--coverage", type=float, metavar="SHARE", help="add a regressor's intervals of this coverage")


def _compile(parser: argparse.ArgumentParser) -> None:
    """Compile ahead of time, as in a container's build, so that no first fit or prediction waits."""


def _paper(parser: argparse.ArgumentParser) -> None:
    """Run one of the dropout paper's experiments."""
    add = parser.add_argument
    add("experiment", choices=_EXPERIMENTS.split(), metavar="EXPERIMENT", help=_EXPERIMENTS.replace(" ", ", "))
    add("--data", type=Path, metavar="DIR", help="the data set; without it, free ones are downloaded to a cache")
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="for the results; a run resumes from it")
    scale = parser.add_mutually_exclusive_group()
    for name, text in (("quick", "a trial of under a minute"), ("full", "the paper's scale: days on a CPU")):
        scale.add_argument(f"--{name}", dest="scale", action="store_const", const=name, default="laptop", help=text)
    add("--device", default="cpu", metavar="NAME", help="such as cuda")
    add("--threads", type=int, metavar="N", help="threads")


def _add_reading_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("for ambiguous files").add_argument
    add("--header", action=argparse.BooleanOptionalAction, help="the first row holds the columns' names")
    add("--separator", type=_separator, metavar="CHAR", help="between cells; also 'tab' or 'space'")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark")
    add("--day-first", action="store_const", const=True, help="01/02 is the first of February")
    add("--month-first", dest="day_first", action="store_const", const=False, help="01/02 is in January")
    add("--encoding", metavar="NAME", help="the text encoding")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")


def _separator(text: str) -> str:
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)


def _threshold(text: str) -> tuple[str, float]:
    label, _, number = text.rpartition("=")
    with suppress(ValueError):
        if 0 < float(number) < 1:
            return label, float(number)
    raise argparse.ArgumentTypeError(f"{number!r} is not a probability between 0 and 1")


def _column_kind(text: str) -> tuple[str, str]:
    name, equals, kind = text.rpartition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not like NAME=KIND")
    return name, kind
