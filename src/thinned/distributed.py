"""This process's place among those that train together. None of this imports PyTorch."""

import sys
from typing import Any, TypeVar

T = TypeVar("T")


def _group() -> Any:
    module = sys.modules.get("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() else None


def rank() -> int:
    return group.get_rank() if (group := _group()) else 0


def n_ranks() -> int:
    return group.get_world_size() if (group := _group()) else 1


def from_first_rank(value: T) -> T:
    """Rank 0's value, on every rank."""
    box = [value]
    if n_ranks() > 1:
        _group().broadcast_object_list(box)
    return box[0]
