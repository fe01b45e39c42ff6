"""A fitted model as one PyTorch module."""

import copy
from typing import Any

import thinned.torch as tt  # first, for its message when PyTorch is missing

# isort: split
import torch
from torch import Tensor, nn

from thinned.engines.pytorch.stack import Stack
from thinned.model import Model
from thinned.model.features import FeatureEncoder
from thinned.model.targets import Values
from thinned.nets.losses import ClassLoss
from thinned.nets.network import Network


class ModelModule(nn.Module):
    """Encoded inputs to the networks' mean prediction: a probability for each class, or the values."""

    offset: Tensor
    scale: Tensor
    shares: Tensor

    def __init__(self, model: Model) -> None:
        super().__init__()
        networks: list[Any] = model.networks
        self.networks = nn.ModuleList(
            Stack.of_network(net) if isinstance(net, Network) else copy.deepcopy(net.module).cpu() for net in networks
        )
        self.register_buffer("shares", torch.tensor(model.network_shares)[:, None, None], persistent=False)
        self.loss = model.targets.loss
        self.backbone = copy.deepcopy(model.encoder.backbone) if isinstance(model.encoder, FeatureEncoder) else None
        if isinstance(model.targets, Values):
            self.register_buffer("offset", torch.tensor(model.targets.offset, dtype=torch.float32))
            self.register_buffer("scale", torch.tensor(model.targets.scale, dtype=torch.float32))

    def forward(self, x: Tensor) -> Tensor:
        if self.backbone is not None and x.ndim == 4:  # images, with pixels from 0 to 1
            x = self.backbone(x)
        outputs = torch.stack([network(x) for network in self.networks])
        if not isinstance(self.loss, ClassLoss):
            return (self._average(outputs) * self.scale + self.offset).squeeze(1)
        return self._average(torch.cat([-outputs, outputs], 2) if outputs.shape[2] == 1 else outputs)

    def _average(self, outputs: Tensor) -> Tensor:
        return (self.shares * self.loss.torch_link(outputs)).sum(0)


def to_torch(model: Model) -> nn.Module:
    return tt.revert(ModelModule(model)).eval()
