"""Data that is slow to make, kept outside the checkout."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path


def digest(*files: Path | str) -> str:
    """For a name that changes with the code and the data that something is made from."""
    recipe = hashlib.sha256()
    for file in files:
        recipe.update(Path(file).read_bytes())
    return recipe.hexdigest()[:8]


def place(name: str) -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return home / "annfeed" / "data" / name


def cached(name: str, write: Callable[[Path], None]) -> Path:
    """The path of `name`, which `write` makes unless a complete one is there.

    Whatever else `write` leaves in the folder it is given is deleted.
    """
    path = place(name)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            write(Path(scratch) / path.name)
            (Path(scratch) / path.name).rename(path)
    return path
