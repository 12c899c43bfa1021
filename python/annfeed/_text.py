"""Text from files may hold anything, and goes into messages only through here."""

import re
from collections.abc import Callable, Mapping

# Control codes, what separates or reorders a line, and the surrogates that stand for bad bytes.
_UNSAFE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def printable(text: str) -> str:
    """Escape all that could command a terminal, as the program does."""
    return _UNSAFE.sub(_escape, text)


def call_text(owner: object, facts: Callable[[], Mapping[str, object]]) -> str:
    """Return a repr in the form of a call. It never raises, not even for a half-made object."""
    try:
        text = ", ".join(f"{name}={value!r}" for name, value in facts().items())
    except Exception:
        text = "..."
    return printable(f"{type(owner).__name__}({text})")


def _escape(match: re.Match[str]) -> str:
    character = match[0]
    return f"\\x{ord(character):02x}" if character.isascii() else f"\\u{ord(character):04x}"
