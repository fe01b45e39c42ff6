"""Settings as users give them, the rules that fill in the rest, and the frozen result."""

from thinned.recipe.defaults import Problem, candidates
from thinned.recipe.resolved import Recipe
from thinned.recipe.settings import Settings, check, is_auto

__all__ = ["Problem", "Recipe", "Settings", "candidates", "check", "is_auto"]
