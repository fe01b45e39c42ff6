"""Settings as users give them, the rules that fill in the rest, and the frozen result."""

from thinned.recipe.defaults import Problem, candidates, for_one_pass
from thinned.recipe.resolved import Recipe
from thinned.recipe.settings import Settings, check, is_auto

__all__ = ["Problem", "Recipe", "Settings", "candidates", "check", "for_one_pass", "is_auto"]
