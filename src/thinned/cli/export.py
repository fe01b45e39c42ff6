"""Write a model as an ONNX graph, with its encoding of the columns."""

import argparse

from thinned._support.files import is_standard_output
from thinned.cli.console import output_taken, say
from thinned.cli.inputs import check_outputs, read_predictive_model
from thinned.export.graph import to_onnx


def run(options: argparse.Namespace) -> None:

    check_outputs([options.output], [options.model])
    to_onnx(read_predictive_model(options.model).model, options.output, options.coverage)
    with output_taken(is_standard_output(options.output)):
        say(f"Wrote {options.output}.")
