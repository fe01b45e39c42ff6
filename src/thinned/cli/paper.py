"""Run one of the dropout paper's experiments."""

import argparse

from thinned.cli.console import say
from thinned.paper import run_experiment


def run(options: argparse.Namespace) -> None:

    settings = {"device": options.device, "n_jobs": options.threads}
    table = run_experiment(options.experiment, options.data, options.output, options.scale, settings, say)
    say()
    for line in table.splitlines():
        say(line)
