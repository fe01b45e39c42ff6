"""The site: the manual, and an API reference generated from the docstrings."""

from pathlib import Path

from sphinx.application import Sphinx

project = html_title = "thinned"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False

highlight_language = "none"  # a block without a language holds output or a diagram
myst_enable_extensions = ["html_image"]
myst_heading_anchors = 3

default_role = "py:obj"  # a `name` in a docstring is set as code, and linked if the reference has it
autodoc_default_options = {"members": True}
autodoc_inherit_docstrings = False  # those of PyTorch and scikit-learn refer to their own sites
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
autodoc_typehints = "none"  # the docstrings give the types, with their shapes
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_rtype = False
suppress_warnings = ["ref.ref"]  # the inherited `score` refers to a section of scikit-learn's site
toc_object_entries_show_parents = "hide"


def put_readme_first(app: Sphinx, page: str, source: list[str]) -> None:
    """The front page is the README, with its links made relative to this folder."""
    if page == "index":
        readme = (Path(app.srcdir).parent / "README.md").read_text("utf-8")
        readme = readme.replace("](docs/", "](").replace('src="docs/', 'src="').replace("](LICENSE)", "](../LICENSE)")
        source[0] = f"{readme}\n{source[0]}"


def setup(app: Sphinx) -> None:
    app.connect("source-read", put_readme_first)
