"""Fill the cache of compiled code."""

import argparse

import numpy as np
import pandas as pd

from thinned import DropoutClassifier
from thinned.cli.console import say
from thinned.kernels.disk_cache import folders_in_use


def run(options: argparse.Namespace) -> None:
    """A kernel is compiled when it is first called, so this calls them all on a tiny table."""
    numbers = np.arange(60)
    table = pd.DataFrame({"size": np.sqrt(numbers), "kind": np.where(numbers % 2, "odd", "even")})
    model = DropoutClassifier((8,), n_networks=1, max_iter=1)
    model.fit(table, numbers // 20).explain(table)
    model.set_params(preprocess=None).fit(table[["size"]], numbers // 20)
    say(f"The compiled code is in {' and '.join(map(str, folders_in_use()))}.")
