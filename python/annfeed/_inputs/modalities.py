"""The names of modalities' arrays. The library aligns their cells (src/mudata)."""

import re
from typing import Any

from annfeed import _arguments
from annfeed.errors import FormatError


def is_mudata(value: object) -> bool:
    return _arguments.is_instance(value, "mudata", "MuData")


def split(element: str) -> tuple[str | None, str]:
    """Return the modality that an element lies in, if any, and its name there."""
    match = re.fullmatch("/*mod/([^/]+)/(.+)", element, re.DOTALL)
    return (match[1], match[2]) if match else (None, element)


def places_of(array: str, x: str) -> list[str]:
    """Return where to look for one of `arrays`, in order, beside this X."""
    modality = split(x)[0]
    if modality is None or split(array)[0] is not None:
        return [array]
    own = f"mod/{modality}/{array}"
    return [own, array] if array.startswith("obsm/") else [own]


def stored_keys(modality: str, own: str) -> tuple[str, str | None]:
    """Return the keys of a modality's array in a collection's obsm, and of its var in uns."""
    group, *key = own.split("/", 1)
    if group == "obsm":
        return ":".join([modality, *key]), None
    var = "raw:var" if group == "raw" else "var"
    return ":".join(["mod", modality, group, *key]), f"mod:{modality}:{var}"


def check_axis(axis: Any, label: str) -> None:
    if axis == 1:
        raise FormatError(
            f"{label}: its axis is 1, so its modalities share genes and not cells; give each as an "
            "AnnData"
        )
