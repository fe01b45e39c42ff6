"""Run one of the dropout paper's experiments."""

import argparse
from pathlib import Path

from thinned.cli.console import say

_NAMES = (
    "mnist regularizers noise pretraining cifar10 cifar100 svhn imagenet speech text "
    "robustness features sparsity rate data-size averaging decay"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("experiment", choices=_NAMES.split(), metavar="EXPERIMENT", help=_NAMES.replace(" ", ", "))
    add("--data", type=Path, metavar="DIR", help="the data set; without it, free ones are downloaded to a cache")
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="for the results; a run resumes from it")
    scale = parser.add_mutually_exclusive_group()
    scale.add_argument("--quick", dest="scale", action="store_const", const="quick", help="a trial of under a minute")
    scale.add_argument(
        "--full", dest="scale", action="store_const", const="full", help="the paper's scale: days on a CPU"
    )
    add("--device", default="cpu", metavar="NAME", help="such as cuda")
    add("--threads", type=int, metavar="N", help="threads")
    parser.set_defaults(scale="laptop")


def run(options: argparse.Namespace) -> None:
    from thinned.paper import run_experiment

    settings = {"device": options.device, "n_jobs": options.threads}
    table = run_experiment(options.experiment, options.data, options.output, options.scale, settings, say)
    say()
    for line in table.splitlines():
        say(line)
