"""File readers and the fitted table encoder."""

from thinned.data.encoder import Encoder
from thinned.data.fitting import fit_encoder
from thinned.data.table import KINDS

__all__ = ["KINDS", "Encoder", "fit_encoder"]
