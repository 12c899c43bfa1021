"""Fails if a C file includes a header from a layer above its own, or from outside its reach."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = [
    "base",
    "kernel",
    "codec",
    "store",
    "array",
    "gene_file",
    "anndata",
    "join",
    "mixing",
    "sampler",
    "load",
    "parallel",
    "extsort",
    "collection",
    "shuffle",
    "verify",
]
PUBLIC_API_ONLY = ["bench", "cli", "examples", "include", "python"]
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def faults(path: Path, forbidden: list[str]) -> Iterator[str]:
    for number, line in enumerate(path.read_text().splitlines(), start=1):
        if match := INCLUDE.match(line):
            header = Path(match[1])
            if ".." in header.parts or header.is_absolute() or header.parts[0] in forbidden:
                yield f"{path}:{number}: may not include {header}"


def all_faults() -> Iterator[str]:
    for path in Path("src").rglob("*.[ch]"):
        if path.parts[1] in LAYERS:
            yield from faults(path, LAYERS[LAYERS.index(path.parts[1]) + 1 :])
        else:
            yield f"{path}: is in no layer"
    for folder in PUBLIC_API_ONLY:
        for path in Path(folder).rglob("*.[ch]"):
            yield from faults(path, LAYERS)


if __name__ == "__main__":
    sys.exit("\n".join(sorted(all_faults())) or None)
