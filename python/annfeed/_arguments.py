"""Checks of arguments that several classes take."""

import operator
import os
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias

from annfeed._text import printable

PathLike: TypeAlias = str | os.PathLike[str]
AllowFiles: TypeAlias = PathLike | Iterable[PathLike] | None
Folders: TypeAlias = tuple[str, ...]


def is_instance(value: object, module: str, *classes: str) -> bool:
    """Check a type without importing its module: if that is not loaded, it has no instances."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, c) for c in classes))


def flag(name: str, value: object) -> bool:
    if not (isinstance(value, bool) or is_instance(value, "numpy", "bool_")):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def positive(name: str, value: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}") from None
    if number < 1:
        raise ValueError(f"{name} must be at least 1, not {number}")
    return number


def positive_or_0(name: str, value: int | None) -> int:
    """Return 0 for None, as the C library takes a default."""
    return 0 if value is None else positive(name, value)


def names(argument: str, value: str | Iterable[str]) -> tuple[str, ...]:
    """Return one name or several as a tuple."""
    found: tuple[Any, ...] = (value,) if isinstance(value, str) else tuple(value)
    for name in found:
        if isinstance(name, bool) or is_instance(name, "numpy", "bool_"):
            raise TypeError(
                f"{argument} must hold names, not booleans; give the names that they choose, as "
                "in var.index[booleans]"
            )
        if not isinstance(name, str):
            raise TypeError(f"{argument} must hold names, but it holds {name!r}")
    return found


def names_or_none(argument: str, value: str | Iterable[str] | None) -> tuple[str, ...] | None:
    return None if value is None else names(argument, value)


def folders(allow_files: AllowFiles) -> Folders:
    """Return one folder or several, as paths that mean the same in another process."""
    listed = [allow_files] if isinstance(allow_files, str | os.PathLike) else allow_files or ()
    return tuple(str(Path(folder).absolute()) for folder in listed)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called into this package."""
    package = Path(__file__).parent
    frame, level = sys._getframe(), 1
    while frame.f_back and Path(frame.f_code.co_filename).is_relative_to(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(printable(message), category, stacklevel=level)
