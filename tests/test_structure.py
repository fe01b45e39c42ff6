"""Imports point one way, and the manual's examples run."""

import ast
import doctest
import importlib
import re

import pytest

from tests.conftest import ROOT, make_table

# A part may import only from those on later lines.
LAYERS = [
    {"__main__"},
    {"cli"},
    {"paper"},
    {"report", "tuning"},
    {"estimators"},
    {"export", "training"},
    {"model"},
    {"engines"},
    {"torch", "data", "settings"},
    {"nets"},
    {"kernels"},
    {"_support"},
]
SOURCE = ROOT / "src" / "thinned"


def imported_parts(path):
    tree = ast.parse(path.read_text("utf-8"))
    for node in ast.walk(tree):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        yield from (name.split(".")[1] for name in names if name.startswith("thinned."))


def test_imports_point_down():
    height = {part: -i for i, parts in enumerate(LAYERS) for part in parts}
    for path in set(SOURCE.rglob("*.py")) - {SOURCE / "__init__.py"}:
        own = path.relative_to(SOURCE).parts[0].removesuffix(".py")
        for part in set(imported_parts(path)) - {own}:
            assert height.get(part, height["report"]) < height[own], f"{path} imports {part}"  # public names sit high


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_the_manuals_examples_run_and_its_links_lead_somewhere(page, in_tmp):
    text, names = page.read_text("utf-8"), {"__name__": "example"}
    make_table().to_csv("customers.csv", index=False)
    for example in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        exec(compile(example, page.name, "exec"), names)
    assert [link for link in re.findall(r"\]\((?!http)([^)#]+)", text) if not (page.parent / link).exists()] == []


@pytest.mark.parametrize(
    "name", ["nets.convnet", "estimators.classifier", "estimators.regressor", "estimators.autoencoder"]
)
def test_docstring_examples(name):
    failed, tried = doctest.testmod(importlib.import_module(f"thinned.{name}"))
    assert (failed, tried > 0) == (0, True)
