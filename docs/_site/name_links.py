"""Links code such as `Loader.add_paths` or `annfeed.gene_stats` to its entry in the reference."""

import re

from docutils import nodes
from sphinx.util.nodes import make_refnode

# A bare `mask` may be an argument, and a bare `Trainer` Lightning's.
_UNMISTAKABLE = re.compile(r"annfeed\.[\w.]+|(?!Trainer)[A-Z]\w+(\.\w+)?")


def _link_names(app, doctree, page):
    entries = {}
    for name, entry in app.env.domains["py"].objects.items():
        if not entry.aliased:
            entries[name] = entries[re.sub(r"^([a-z]+\.)+", "", name)] = entry
    for code in list(doctree.findall(nodes.literal)):
        entry = _UNMISTAKABLE.fullmatch(code.astext()) and entries.get(code.astext())
        if entry and isinstance(code.parent, nodes.paragraph):
            link = make_refnode(app.builder, page, entry.docname, entry.node_id, code.deepcopy())
            code.replace_self(link)


def setup(app):
    app.connect("doctree-resolved", _link_names)
