"""A few of a loader's inputs that stand for all: what joins with them joins with the rest."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from annfeed import _core, _tables
from annfeed._inputs import Input

if TYPE_CHECKING:
    from annfeed._core import _Values

# The rules for aligning genes change from one list to two, and not after that.
_TELLING_LISTS = 2


@dataclass
class Witnesses:
    """Of the first `count` inputs. The dicts have an item for X and for each further array."""

    count: int = 0
    inputs: list[Input] = field(default_factory=list)
    _kinds: set[Hashable] = field(default_factory=set)
    _lists: dict[str, tuple[_Values, ...]] = field(default_factory=dict)
    _shared_genes: dict[str, frozenset[str]] = field(default_factory=dict)

    def extended(self, more: Sequence[Input], *, intersect: bool) -> Witnesses:
        result = Witnesses(
            self.count + len(more),
            self.inputs.copy(),
            self._kinds.copy(),
            self._lists.copy(),
            self._shared_genes.copy(),
        )
        for entry in more:
            result._meet(entry, intersect=intersect)
        return result

    def speak_for_genes(self, arrays: Iterable[str]) -> bool:
        """Return whether the genes of all inputs can be aligned if those of the witnesses can."""
        has_layers = any(name.startswith("layers/") for name in arrays)
        if has_layers and not all(entry.has_layer_genes for entry in self.inputs):
            return False
        return all(self._shared_genes.values())

    def _meet(self, entry: Input, *, intersect: bool) -> None:
        kinds: set[Hashable] = {
            (entry.labelled, entry.obs is None, entry.var is None, entry.has_layer_genes)
        }
        for name, dataset in {"X": entry.dataset, **entry.arrays}.items():
            genes = _core.Source((dataset,), "match", None).genes()
            lists = self._lists.get(name, ())
            if genes is None:
                kinds.add((name, None))
            elif genes not in lists:
                if len(lists) < _TELLING_LISTS:
                    self._lists[name] = (*lists, genes)
                    kinds.add((name, len(lists)))
                if intersect:
                    own = frozenset(_tables.to_index(genes).tolist())
                    self._shared_genes[name] = self._shared_genes.get(name, own) & own
        if not kinds <= self._kinds:
            self._kinds |= kinds
            self.inputs.append(entry)
