"""Data that is slow to make, kept outside the checkout."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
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


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder on the cache's disk, as the usual one may be in memory."""
    place("").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=place("")) as folder:
        yield Path(folder)


def cached(name: str, write: Callable[[Path], None]) -> Path:
    """The path of `name`, which `write` makes unless a complete one is there.

    Whatever else `write` leaves in the folder it is given is deleted.
    """
    path = place(name)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            write(Path(folder) / path.name)
            (Path(folder) / path.name).rename(path)
    return path
