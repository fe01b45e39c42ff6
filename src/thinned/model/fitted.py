"""All that a fit learns, and its place in a model file."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from thinned._support.files import prefixed, under
from thinned._support.types import Arrays, RowNumbers
from thinned.data import Encoder
from thinned.engines import net_from_arrays
from thinned.model.calibration import Calibration
from thinned.model.inputs import ArrayEncoder, InputEncoder, input_shape
from thinned.model.targets import Classes, Targets, Values
from thinned.nets.convnet import ConvNet
from thinned.nets.network import Net
from thinned.settings import Recipe

HISTORY_COLUMNS = (
    "network",
    "epoch",
    "train_loss",
    "validation_loss",
    "train_error",
    "validation_error",
    "learning_rate",
)


@dataclass(frozen=True, eq=False)
class Model:
    recipe: Recipe
    encoder: InputEncoder
    targets: Targets
    networks: list[Net]
    history: np.ndarray  # a row per network and epoch, in HISTORY_COLUMNS
    best_epochs: list[int]
    states: list[Arrays | None]  # the engines', where training is to go on
    seed: int
    calibration: Calibration
    held_out: RowNumbers | None = None  # the rows of X that the first network never saw; not saved

    def __post_init__(self) -> None:
        for member, network in enumerate(self.networks):
            self.networks[member] = replace(network, encode=self.encoder.transform)  # type: ignore[type-var]

    def epochs(self, member: int) -> int:
        return int(np.count_nonzero(self.history[:, 0] == member))

    def state(self) -> tuple[dict[str, Any], Arrays]:
        encoder, encoder_arrays = self.encoder.state()
        content = {
            "recipe": self.recipe.to_json(),
            "encoder": {"kind": "table" if isinstance(self.encoder, Encoder) else "array", **encoder},
            "targets": self.targets.to_json(),
            "best_epochs": self.best_epochs,
            "seed": self.seed,
        }
        arrays = {"history": self.history} | prefixed("encoder", encoder_arrays)
        arrays |= prefixed("calibration", self.calibration.arrays())
        for member, (network, state) in enumerate(zip(self.networks, self.states, strict=True)):
            arrays |= prefixed(f"network.{member}", network.arrays()) | prefixed(f"optimizer.{member}", state or {})
        return content, arrays

    @classmethod
    def from_state(cls, content: Mapping[str, Any], arrays: Arrays, network: Any) -> "Model":
        """`network` is the user's own, if the model was built from one."""
        described = content["recipe"]["network"]
        recipe = Recipe.build(content["recipe"] | {"network": network or (described and ConvNet(**described))})
        encoder_class = Encoder if content["encoder"]["kind"] == "table" else ArrayEncoder
        encoder = encoder_class.from_state(content["encoder"], under("encoder", arrays))
        targets = (Classes if "classes" in content["targets"] else Values).from_json(content["targets"])
        best_epochs = list(map(int, content["best_epochs"]))
        networks = [
            net_from_arrays(recipe, input_shape(encoder), targets.n_outputs, under(f"network.{member}", arrays))
            for member in range(len(best_epochs))
        ]
        states = [under(f"optimizer.{member}", arrays) or None for member in range(len(networks))]
        counters = [state[name] for state in states if state for name in ("seed", "step")]
        if not all(each.dtype == np.uint64 and each.shape == () and each < 2**63 for each in counters):
            raise ValueError("the optimiser's seed or step is invalid")
        history, calibration = arrays["history"], Calibration(**under("calibration", arrays))
        if not networks or history.shape[1:] != (len(HISTORY_COLUMNS),) or not np.isfinite(history[:, :2]).all():
            raise ValueError("the networks or their history are missing")
        n_spreads = len(calibration.noise) and targets.n_outputs * isinstance(targets, Values)
        found = calibration.scores.shape[1:], calibration.noise.shape, calibration.gain.shape
        if found != ((max(n_spreads, 1),), (n_spreads,), (n_spreads,)):
            raise ValueError("the calibration does not match the outputs")
        return cls(recipe, encoder, targets, networks, history, best_epochs, states, int(content["seed"]), calibration)
