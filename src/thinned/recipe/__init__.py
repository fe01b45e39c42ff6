"""Settings as users give them, the rules that fill in the rest, and the frozen result."""

from thinned.recipe.defaults import Problem, resolve
from thinned.recipe.resolved import Recipe
from thinned.recipe.settings import Settings, check, is_auto

__all__ = ["Problem", "Recipe", "Settings", "check", "is_auto", "resolve"]
