"""A fitted model: its encoders of X and y, its nets and its error bars. Nothing here trains."""

from thinned.model.model import Model

__all__ = ["Model"]
