"""The dropout paper's experiments, written on the public API alone."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path

from thinned._support.files import replacing
from thinned.paper import combinations, results, studies
from thinned.paper.lab import Lab
from thinned.paper.outcome import Outcome
from thinned.report.plots import png

__all__ = ["EXPERIMENTS", "run_experiment"]

EXPERIMENTS: dict[str, Callable[[Lab], Outcome]] = {
    "mnist": results.mnist,
    "regularizers": results.regularizers,
    "noise": results.noise,
    "pretraining": results.pretraining,
    "cifar10": results.cifar10,
    "cifar100": results.cifar100,
    "svhn": results.svhn,
    "imagenet": results.imagenet,
    "speech": results.speech,
    "text": results.text,
    "robustness": studies.robustness,
    "features": studies.features,
    "sparsity": studies.sparsity,
    "rate": studies.rate,
    "data-size": studies.data_size,
    "averaging": studies.averaging,
    "decay": combinations.decay,
    "l1": combinations.l1,
    "bias-variance": combinations.bias_variance,
}


def run_experiment(
    name: str,
    data: Path | None,
    output: Path,
    scale: str = "laptop",
    settings: Mapping[str, object] | None = None,
    log: Callable[[str], None] = lambda line: None,
) -> str:
    """Run or resume an experiment, and write NAME.json, NAME.md and perhaps NAME.png. Returns the Markdown.

    `scale` is "quick", "laptop" or "full"; `settings`, such as the device, go to every estimator.
    """
    lab = Lab(data, output, scale, dict(settings or {}), log)
    outcome = EXPERIMENTS[name](lab)
    if scale == "quick":
        outcome = outcome.without_the_paper()
    seconds = None if None in lab.seconds else round(sum(filter(None, lab.seconds)))
    record = {"experiment": name, "scale": scale, "seconds": seconds, "note": outcome.note, "rows": outcome.rows}
    contents = {"json": json.dumps(record, indent=1).encode(), "md": outcome.markdown().encode()}
    if outcome.figure:
        contents["png"] = png(outcome.figure)
    for suffix, content in contents.items():
        with replacing(output / f"{name}.{suffix}") as temporary:
            temporary.write_bytes(content)
    return outcome.markdown()
