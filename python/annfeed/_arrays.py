"""The layers, obsm entries and raw that a loader reads beside X."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from annfeed import _arguments, _core, _tables
from annfeed._inputs import Input
from annfeed.errors import FormatError


def parse(arrays: str | Iterable[str]) -> tuple[str, ...]:
    names = ["raw/X" if name == "raw" else name for name in _arguments.names("arrays", arrays)]
    for name in names:
        group, _, key = name.partition("/")
        if name != "raw/X" and not (key and group in ("layers", "obsm")):
            raise ValueError(f"arrays takes 'layers/NAME', 'obsm/NAME' and 'raw/X', not {name!r}")
    return tuple(dict.fromkeys(names))


def datasets(inputs: Sequence[Input], name: str) -> tuple[_core.Dataset, ...]:
    """Return the array of each input, with a blank for one that lacks it."""
    present = [entry.arrays[name] for entry in inputs if name in entry.arrays]
    if not present:
        others = ", nor in any other input" if len(inputs) > 1 else ""
        raise FormatError(
            f"{inputs[0].label}: {name}: there is no such matrix{others}; take it out of arrays= "
            "(`annfeed info` lists the matrices of a file)"
        )
    like = next((each for each in present if each.describe()[0] != "dense"), present[0])

    def blank(entry: Input) -> _core.Dataset:
        # A layer must bring the genes of its X to the join.
        own_genes = name.startswith("layers/") and entry.has_layer_genes
        return _core.blank_matrix(like, entry.n_obs, _genes(entry.dataset if own_genes else like))

    return tuple(entry.arrays.get(name) or blank(entry) for entry in inputs)


def warnings(inputs: Sequence[Input], names: Iterable[str]) -> Iterator[str]:
    for name in names:
        if lacking := next((entry for entry in inputs if name not in entry.arrays), None):
            yield f"{name} is not in {lacking.label}, so its rows are filled with NaN or zeros"


def _genes(dataset: _core.Dataset) -> tuple[str, ...] | None:
    genes = _core.Source((dataset,), "match", None).genes()
    return None if genes is None else tuple(_tables.to_index(genes))
