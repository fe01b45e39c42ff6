"""Settings as users give them, the rules that fill in the rest, and the frozen result."""

from thinned.settings.declarations import Settings, check, is_auto
from thinned.settings.defaults import Problem, candidates, for_one_pass
from thinned.settings.recipe import Recipe

__all__ = ["Problem", "Recipe", "Settings", "candidates", "check", "for_one_pass", "is_auto"]
