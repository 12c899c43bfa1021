"""Sphinx's settings for `make site`.

The source folder is the repository's root, so that a link means the same here as on GitHub.
"""

import re
import sys
from pathlib import Path
from unittest.mock import MagicMock

from pygments.lexers import TextLexer
from sphinx.util.inspect import signature, stringify_signature

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(ROOT / "python"), str(ROOT / "docs/_site")]

project = "annfeed"
release = re.findall(r'ANNFEED_VERSION "(.+)"', (ROOT / "include/annfeed/common.h").read_text())[0]

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx_copybutton",
    "name_links",
    "source_pages",
]
root_doc = "docs/index"
include_patterns = ["docs/**", "README.md", "CHANGELOG.md", "bench/README.md"]
exclude_patterns = ["docs/_site", "build", ".*"]
myst_heading_anchors = 4

default_role = "literal"
# So that the site needs no compiler. Unlike Sphinx's mocks, this one may stand in a union of types.
sys.modules["annfeed._core"] = MagicMock()
autodoc_mock_imports = ["accelerate", "lightning", "scvi", "torch", "transformers"]
# A page has its class's inherited members too, except those of DataModule.
autodoc_default_options = {"members": True, "inherited-members": "DataModule"}
autodoc_inherit_docstrings = False
autodoc_member_order = "groupwise"
autodoc_preserve_defaults = True
autodoc_typehints = "none"
napoleon_custom_sections = [("Attributes", "params_style")]
toc_object_entries_show_parents = "hide"

templates_path = [str(ROOT / "docs/_site/templates")]
html_static_path = ["_site/static"]
html_css_files = ["annfeed.css"]
html_title = f"annfeed {release}"
html_additional_pages = {"index": "start.html"}
html_copy_source = False
html_show_copyright = False
html_theme = "sphinx_book_theme"
html_theme_options = {
    "footer_content_items": [],
    "navbar_persistent": [],
    "show_toc_level": 2,
    "use_download_button": False,
}
copybutton_exclude = ".gp"


def signature_of_init(app, kind, name, thing, options, found, returns):
    """Sphinx would show that of a mocked base class."""
    if kind == "class" and found == "(*args, **kwargs)":
        own = signature(thing.__init__, bound_method=True)
        return stringify_signature(own, show_annotation=False, show_return_annotation=False), None
    return None


def skip_foreign(app, kind, name, member, skip, options):
    """Leave out what a class inherits from another library."""
    module = getattr(getattr(member, "fget", member), "__module__", None) or ""
    return skip or not module.startswith("annfeed")


def setup(app):
    app.connect("autodoc-skip-member", skip_foreign)
    app.connect("autodoc-process-signature", signature_of_init)
    app.add_lexer("hex", TextLexer)
