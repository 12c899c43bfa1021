"""The pages of the manual, taken apart."""

import re
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[3]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


class Block(NamedTuple):
    page: Path
    line: int  # of its fence
    kind: str
    code: str

    @property
    def file_name(self):
        """A block whose first comment is a file's name is that file."""
        named = re.match(r"(?:#!.*\n)?(?:#|/\*) ([\w-]+\.\w+)(?: \*/)?\n", self.code)
        return named and named[1]


class Table(NamedTuple):
    """The code in its section's heading, its first word, and the code in its rows' first cells."""

    section: str | None
    title: str
    entries: list[str]


@cache
def _tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def name_of(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


def blocks(page):
    """Its code. A fence such as {toctree} is a directive, which the site's build checks."""
    fenced = (token for token in _tokens(page) if token.type in ("fence", "code_block"))
    code = (token for token in fenced if not token.info.startswith("{"))
    return [Block(page, token.map[0] + 1, token.info, token.content) for token in code]


def links(page):
    parts = (part for token in _tokens(page) for part in token.children or ())
    return [target for part in parts if (target := part.attrGet("href") or part.attrGet("src"))]


def anchors(page):
    """As GitHub makes them of the headings."""
    headings = (text for tag, text in pairwise(_tokens(page)) if tag.type == "heading_open")
    texts = ("".join(part.content for part in heading.children) for heading in headings)
    return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in texts}


def _code_in(inline):
    return [part.content for part in inline.children if part.type == "code_inline"]


def inline_code(page):
    return [code for token in _tokens(page) if token.children for code in _code_in(token)]


def tables(page):
    found, section, tokens = [], None, _tokens(page)
    for before, tag, text in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if tag.type == "heading_open":
            section = next(iter(_code_in(text)), None)
        elif (before.type, tag.type) == ("tr_open", "th_open"):
            found.append(Table(section, text.content.partition(" ")[0], []))
        elif (before.type, tag.type) == ("tr_open", "td_open"):
            found[-1].entries.extend(_code_in(text))
    return found


def listed_bytes(block):
    """Of a `hex` block, where "00*30" is 30 zeros and three spaces begin a comment."""
    words = [word for line in block.code.splitlines() for word in line.split("   ")[0].split()]
    return b"".join(bytes.fromhex(word[:2]) * int(word[3:] or 1) for word in words)
