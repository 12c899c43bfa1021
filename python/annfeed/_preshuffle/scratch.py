"""Temporary files."""

import itertools
import shutil
import tempfile
from pathlib import Path
from typing import Self

from annfeed._arguments import PathLike


class Scratch:
    """A context for temporary files, in a folder that is made only once it is needed."""

    def __init__(self, parent: PathLike | None, *, beside: Path | None) -> None:
        self._parent = beside.parent if parent is None and beside is not None else parent
        self._folder: Path | None = None
        self._numbers = itertools.count()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._folder is not None:
            shutil.rmtree(self._folder, ignore_errors=True)

    def new_path(self, suffix: str = "") -> Path:
        if self._folder is None:
            self._folder = Path(tempfile.mkdtemp(prefix="annfeed-tmp-", dir=self._parent))
        return self._folder / f"{next(self._numbers)}{suffix}"
