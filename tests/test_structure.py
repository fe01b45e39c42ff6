"""Imports point one way, and the manual's examples run."""

import ast
import graphlib
import re
from collections import defaultdict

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


TREES = {
    ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text("utf-8")
    )
    for path in SOURCE.rglob("*.py")
}


def imported_names(tree):
    """In full, like thinned.model.Model, wherever in the file the import stands."""
    for node in ast.walk(tree):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        yield from (name for name in names if name.startswith("thinned."))


def folder(name):
    return name.split(".")[1]


def test_imports_point_down():
    height = {part: -i for i, parts in enumerate(LAYERS) for part in parts}
    for module in set(TREES) - {"thinned"}:
        for part in set(map(folder, imported_names(TREES[module]))) - {folder(module)}:
            own = height[folder(module)]
            assert height.get(part, height["report"]) < own, f"{module} imports {part}"  # public names sit high


def test_no_modules_import_each_other():
    def home(name):
        return name if name in TREES else name.rpartition(".")[0]

    graph = {module: set(map(home, imported_names(tree))) - {"thinned"} for module, tree in TREES.items()}
    graphlib.TopologicalSorter(graph).prepare()  # raises an error that lists any circle


def test_no_private_name_is_used_across_folders():
    def is_private(name):
        return (
            name.startswith("_") and not name.startswith("__") and name not in ("_replace", "_asdict", "_fields")
        )  # of named tuples

    def attributes(tree):
        return [node for node in ast.walk(tree) if isinstance(node, ast.Attribute) and is_private(node.attr)]

    owners = defaultdict(set)
    for module in set(TREES) - {"thinned"}:
        functions = [node.name for node in ast.walk(TREES[module]) if isinstance(node, ast.FunctionDef)]
        assigned = [node.attr for node in attributes(TREES[module]) if ast.unparse(node.value) == "self"]
        for name in functions + assigned:
            owners[name].add(folder(module))
    for module in set(TREES) - {"thinned"}:
        assert [
            name
            for name in imported_names(TREES[module])
            if is_private(name.rpartition(".")[2]) and name != "thinned._support"
        ] == []
        used = {node.attr for node in attributes(TREES[module])}
        assert [name for name in used if name in owners and folder(module) not in owners[name]] == [], module


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_the_manuals_examples_run_and_its_links_lead_somewhere(page, in_tmp, one_recipe):
    text, names = page.read_text("utf-8"), {"__name__": "example"}
    make_table().to_csv("customers.csv", index=False)
    for example in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        exec(compile(example, page.name, "exec"), names)
    assert [link for link in re.findall(r"\]\((?!http)([^)#]+)", text) if not (page.parent / link).exists()] == []
