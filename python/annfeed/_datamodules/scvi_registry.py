"""Gives a model of scvi-tools the genes and category codes that it was made with."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import torch

from annfeed._private_apis import frameworks

COVARIATES = "extra_categorical_covs"


class Matcher:
    """Fits a data module's batches to whichever model asks for them."""

    def __init__(self, ours: Mapping[str, Any]) -> None:
        self._ours = ours
        self._adapter = _RegistryAdapter(ours, ours)

    def batch(self, entries: dict[str, Any]) -> dict[str, Any]:
        if (model := frameworks.scvi_model()) is not None:
            return self.for_model(entries, model)
        batch = _KeptBatch(entries)
        batch.matcher = self
        return batch

    def for_model(self, entries: dict[str, Any], model: Any) -> dict[str, Any]:
        # A model without a registry is made for the first data that it sees.
        held = vars(model)
        registry = held.get("registry_") or held.setdefault("_annfeed_registry", self._ours)
        if registry is not self._adapter.model:
            self._adapter = _RegistryAdapter(self._ours, registry)
        return self._adapter.adapt(entries)


class _KeptBatch(dict[str, Any]):
    """A batch that no model asked for, as in a list. One that reads it later gets its own view."""

    matcher: Matcher | None = None  # The copies that move a batch to a device have none.

    def _view(self) -> dict[str, Any]:
        entries, model = dict(super().items()), frameworks.scvi_model()
        if self.matcher is None or model is None:
            return entries
        return self.matcher.for_model(entries, model)

    def __getitem__(self, key: str) -> Any:
        return self._view()[key]

    def get(self, key: str, default: Any = None) -> Any:
        return self._view().get(key, default)

    def items(self) -> Any:
        return self._view().items()


def code_entries(codes: list[torch.Tensor]) -> dict[str, torch.Tensor]:
    """Return scVI's entries for the codes of the batch, the labels and each covariate."""
    entries = {"batch": codes[0].unsqueeze(1), "labels": codes[1].unsqueeze(1)}
    return entries | ({COVARIATES: torch.stack(codes[2:], dim=1)} if codes[2:] else {})


class _RegistryAdapter:
    """Turns batches that follow one registry into those of the model's, by name."""

    def __init__(self, ours: Mapping[str, Any], model: Mapping[str, Any]) -> None:
        self.model = model
        genes, wanted = (_state(registry, "X")["column_names"] for registry in (ours, model))
        self._genes = None
        if list(genes) != list(wanted):
            self._genes = _positions(wanted, genes)
            if (self._genes < 0).any():
                raise ValueError(
                    f"the data module lacks the model's gene {wanted[self._genes.argmin()]!r}: "
                    "give it var=model.get_var_names(), and data that has those genes"
                )
        self._columns = _columns(ours)
        self._wanted = _columns(model)
        self._codes = {}
        for role, (key, values) in self._wanted.items():
            if key is not None:
                if self._columns.get(role, (None,))[0] is None:
                    raise ValueError(
                        f"the model was made with the obs column {key!r}: give the data module "
                        "the model's batch_key, labels_key and categorical_covariate_keys"
                    )
                self._codes[role] = _positions(self._columns[role][1], values)

    def adapt(self, entries: Mapping[str, Any]) -> dict[str, Any]:
        rest = dict(entries)
        if self._genes is not None:
            rest["X"] = rest["X"][:, self._genes]
        columns = [rest.pop(name) for name in ("batch", "labels", COVARIATES) if name in rest]
        codes = dict(zip(self._columns, torch.cat(columns, dim=1).unbind(1), strict=True))
        found = dict.fromkeys(self._wanted, torch.zeros_like(codes["batch"]))
        for role, table in self._codes.items():
            key, values = self._columns[role]
            found[role] = table.to(codes[role].device)[codes[role]]
            if (found[role] < 0).any():
                raise ValueError(
                    f"the model does not know {values[codes[role][found[role].argmin()]]!r} in "
                    f"the obs column {key!r}: leave out those cells, or adapt the model to them "
                    "with SCVI.load_query_data"
                )
        return rest | code_entries([*found.values()])


def _state(registry: Mapping[str, Any], field: str) -> Any:
    return registry["field_registries"].get(field, {}).get("state_registry", {})


def _positions(names: Any, among: Any) -> torch.Tensor:
    """Return the position of each name, or -1."""
    return torch.as_tensor(pd.Index(among).astype(str).get_indexer(pd.Index(names).astype(str)))


def _columns(registry: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """Return the obs column and the categories for the batch, the labels and each covariate."""
    columns = {}
    for role in "batch", "labels":
        state = _state(registry, role)
        key = state.get("original_key")
        columns[role] = None if key == f"_scvi_{role}" else key, state.get("categorical_mapping")
    state = _state(registry, COVARIATES)
    keys = state.get("field_keys", ())
    return columns | {f"covariate {key}": (key, state["mappings"][key]) for key in keys}
