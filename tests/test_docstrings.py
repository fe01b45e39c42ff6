"""Every example in a docstring runs, and every public name is documented in full."""

import doctest
import importlib
import inspect
import re

import pytest

from tests.conftest import ROOT

SOURCE = ROOT / "src"
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((SOURCE / "thinned").rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in map(importlib.import_module, ["thinned", "thinned.data", "thinned.report", "thinned.torch"])
    for name in module.__all__
    if callable(getattr(module, name))
}
# Users get these from `fit_encoder`, and never call the constructor.
NOT_CONSTRUCTED = {"thinned.data.Encoder"}


def sections(documented):
    """The text under each numpydoc heading of an object's own docstring."""
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(documented.__doc__ or ""), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


@pytest.mark.parametrize("name", MODULES_WITH_EXAMPLES)
def test_examples_run(name, in_tmp):
    failed, tried = doctest.testmod(importlib.import_module(name), optionflags=doctest.ELLIPSIS)
    assert failed == 0
    assert tried > 0


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_an_example(name):
    assert ">>> " in sections(PUBLIC[name]).get("Examples", "")


@pytest.mark.parametrize("name", sorted(PUBLIC.keys() - NOT_CONSTRUCTED))
def test_a_public_name_documents_every_parameter(name):
    public = PUBLIC[name]
    is_exception = inspect.isclass(public) and issubclass(public, Exception)
    parameters = set() if is_exception else set(inspect.signature(public).parameters)
    found = sections(public)
    entries = found.get("Parameters") or found.get("Attributes", "")  # a record's fields are its attributes
    headings = re.findall(r"^(\S.*?) : ", entries, flags=re.MULTILINE)
    assert parameters - set(re.findall(r"\w+", " ".join(headings))) == set()
