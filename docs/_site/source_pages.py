"""Gives the site a page for each source file that the manual links to.

A link to a folder becomes plain text, since the site does not hold the whole repository.
"""

from pathlib import Path

from docutils import nodes
from sphinx import addnodes

_linked = set()


def _redirect_links(app, doctree):
    folder = Path(app.env.doc2path(app.env.docname)).parent
    for link in list(doctree.findall(addnodes.pending_xref)):
        if link["reftype"] == "myst" and not link.get("refdomain"):
            target = link["reftarget"]
            if not target.startswith("#") and (folder / target).is_dir():
                link.replace_self(link.children)
    for link in list(doctree.findall(addnodes.download_reference)):
        path = (folder / link["reftarget"]).resolve()
        if not path.is_relative_to(app.confdir):
            _linked.add(path)
            address = link["reftarget"] + ".html"
            link.replace_self(nodes.reference("", "", *link.children, refuri=address))


def _pages(app):
    for path in sorted(_linked):
        name = str(path.relative_to(app.srcdir))
        language = {".c": "c", ".h": "c", ".py": "python"}.get(path.suffix, "text")
        code = app.builder.highlighter.highlight_block(path.read_text(), language)
        yield name, {"title": name, "body": f"<h1>{name}</h1>{code}"}, "page.html"


def setup(app):
    # Before Sphinx notes the files to copy as downloads.
    app.connect("doctree-read", _redirect_links, priority=100)
    app.connect("html-collect-pages", _pages)
