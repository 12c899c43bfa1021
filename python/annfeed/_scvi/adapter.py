"""Gives a model of scvi-tools the genes, proteins and category codes that it was made with."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from annfeed._private_apis import frameworks
from annfeed._scvi import schema
from annfeed._scvi.schema import ARGUMENTS, BATCH, GENES, LABELS, NOUNS, Column, Schema

Entries = Mapping[str, Any]


class Adapter:
    """Turns batches that follow one schema into those of another, by name.

    Making one refuses every mismatch but a category that only rows outside `used` have.
    """

    def __init__(self, ours: Schema, wanted: Schema, *, zero_proteins: bool) -> None:
        self._fields = *ours.features, *ours.columns, BATCH, LABELS
        self._features = {
            field: _feature_positions(field, ours, names, zero_proteins and field != GENES)
            for field, names in wanted.features.items()
        }
        self._columns = {
            field: [_column_maker(field, ours, wanted, column) for column in columns]
            for field, columns in wanted.columns.items()
        }

    def __call__(self, entries: Entries) -> dict[str, Any]:
        X = entries[GENES]
        made = {name: value for name, value in entries.items() if name not in self._fields}
        for field, positions in self._features.items():
            made[field] = _take_features(entries.get(field, X[:, :0]), positions)
        made[BATCH] = made[LABELS] = X.new_zeros((len(X), 1), dtype=torch.int64)
        for field, makers in self._columns.items():
            values = entries[field] if field in entries else made[LABELS]
            made[field] = torch.stack([make(values) for make in makers], dim=1)
        return made


def _positions(names: Any, among: Any) -> torch.Tensor:
    """Return the position of each name, or -1."""
    return torch.as_tensor(pd.Index(among).astype(str).get_indexer(pd.Index(names).astype(str)))


def _some(names: NDArray[Any]) -> str:
    shown = ", ".join(repr(name) for name in names[:3].tolist())
    return shown + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _feature_positions(
    field: str, ours: Schema, wanted: NDArray[Any], may_lack: bool
) -> torch.Tensor | None:
    names = ours.features.get(field, wanted[:0])
    if list(names) == list(wanted):
        return None
    if len(names) and not (schema.has_names(names) and schema.has_names(wanted)):
        if len(names) != len(wanted):
            raise ValueError(
                f"the model has {len(wanted)} {NOUNS[field]}s and the data {len(names)}, and one "
                "of them has no names to match them by: give the model's, in its order"
            )
        return None
    positions = _positions(wanted, names)
    lacking = wanted[positions.numpy() < 0]
    if len(names) and len(lacking) == len(wanted):
        raise ValueError(
            f"the data module has none of the model's {NOUNS[field]}s: the model's are named like "
            f"{_some(wanted)}, and the data's like {_some(names)}"
        )
    if len(lacking) and not may_lack:
        raise ValueError(
            f"the data module lacks the model's {NOUNS[field]} {_some(lacking)}: give it data "
            "that has them, or model=model and missing='zero' to count them as zero"
        )
    return positions


def _take_features(matrix: torch.Tensor, positions: torch.Tensor | None) -> torch.Tensor:
    # Position -1 is the column of zeros.
    return matrix if positions is None else torch.nn.functional.pad(matrix, (0, 1))[:, positions]


def _column_maker(
    field: str, ours: Schema, wanted: Schema, column: Column
) -> Callable[[torch.Tensor], torch.Tensor]:
    """Return what makes one column of the wanted field from our tensor of that field."""
    at = ours.counterpart(field, column)
    unlabeled = wanted.unlabeled if field == LABELS else None
    if at is None and unlabeled is None:
        raise ValueError(
            f"the model was made with the obs column {column.key!r}: give the data module "
            f"model=model, or that column as its {ARGUMENTS[field]}"
        )
    if column.categories is None:
        return operator.itemgetter((slice(None), at))
    no_labels = Column(column.key, np.array([unlabeled], object))
    source = no_labels if at is None else ours.columns[field][at]
    return _Codes(at or 0, source, column.categories, (ours.unlabeled, unlabeled))


class _Codes:
    def __init__(
        self, at: int, source: Column, wanted: NDArray[Any], unlabeled: tuple[Any, Any]
    ) -> None:
        assert source.categories is not None
        self._at, self._key, self._names = at, source.key, source.categories
        self._table = _positions(self._names, wanted)
        if unlabeled[1] is not None:
            code = _positions([unlabeled[1]], wanted)
            self._table[torch.as_tensor(pd.Index(self._names) == unlabeled[0])] = code
            self._table = torch.cat([self._table, code])  # for -1, the code of a missing value
        self._is_whole = bool((self._table >= 0).all())
        if source.used is not None:
            used = _positions(source.used, self._names)
            self._refuse_unknown(used[used >= 0])

    def __call__(self, codes: torch.Tensor) -> torch.Tensor:
        own = codes[:, self._at]
        if not self._is_whole:
            self._refuse_unknown(own.cpu())
        return self._table.to(own.device)[own]

    def _refuse_unknown(self, codes: torch.Tensor) -> None:
        if len(unknown := np.unique(codes[self._table[codes] < 0].numpy())):
            raise ValueError(
                f"the model does not know {_some(self._names[unknown])} in the obs column "
                f"{self._key!r}: leave out those cells with mask, or adapt the model to them with "
                "its load_query_data"
            )


class Matcher:
    """Fits a data module's batches to whichever model asks for them."""

    def __init__(self, ours: Schema, *, zero_proteins: bool) -> None:
        self._ours, self._zero_proteins = ours, zero_proteins
        self._made: tuple[object, Adapter] | None = None

    def batch(self, entries: dict[str, Any]) -> dict[str, Any]:
        if (model := frameworks.scvi_model()) is not None:
            return self.adapter(model)(entries)
        batch = _KeptBatch(entries)
        batch.matcher = self
        return batch

    def adapter(self, model: Any) -> Adapter:
        schema.settle(model, self._ours)
        source = vars(model).get("registry_") or schema.of_model(model)
        if self._made is None or self._made[0] is not source:
            wanted = schema.of_model(model)
            self._made = source, Adapter(self._ours, wanted, zero_proteins=self._zero_proteins)
        return self._made[1]


class _KeptBatch(dict[str, Any]):
    """A batch that no model asked for, as in a list. One that reads it later gets its own view."""

    matcher: Matcher | None = None  # The copies that move a batch to a device have none.

    def _view(self) -> dict[str, Any]:
        entries, model = dict(super().items()), frameworks.scvi_model()
        if self.matcher is None or model is None:
            return entries
        return self.matcher.adapter(model)(entries)

    def __getitem__(self, key: str) -> Any:
        return self._view()[key]

    def get(self, key: str, default: Any = None) -> Any:
        return self._view().get(key, default)

    def keys(self) -> Any:
        return self._view().keys()

    def items(self) -> Any:
        return self._view().items()
