"""Settings as users give them, and the frozen recipe that results. `defaults.py` fills in the rest.

What this imports stays light, since the command line builds its options from it.
"""

from thinned.settings.declarations import Settings, check, values_of
from thinned.settings.recipe import Recipe
from thinned.settings.values import is_auto

__all__ = ["Recipe", "Settings", "check", "is_auto", "values_of"]
