"""Seeds for each purpose, all derived from one `random_state`. No global generator is ever touched."""

import hashlib
import secrets

import numpy as np

from thinned._support.types import RandomState


def root_seed(random_state: RandomState) -> int:
    if random_state is None:
        return secrets.randbits(63)
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int.from_bytes(random_state.bytes(7), "little")
    return int(random_state)


def derive_seed(seed: int, purpose: str, index: int = 0) -> int:
    """A 63-bit seed that is unrelated to any other purpose's or index's."""
    return int.from_bytes(hashlib.blake2b(f"{seed} {purpose} {index}".encode(), digest_size=8).digest(), "little") >> 1
