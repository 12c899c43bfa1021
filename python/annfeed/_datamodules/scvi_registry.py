"""Gives a model of scvi-tools the genes and category codes that it was made with."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import torch

COVARIATES = "extra_categorical_covs"


class RegistryAdapter:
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

    def genes(self, X: torch.Tensor) -> torch.Tensor:
        return X if self._genes is None else X[:, self._genes]

    def codes(self, codes: Mapping[str, torch.Tensor], X: torch.Tensor) -> dict[str, torch.Tensor]:
        """Return scVI's entries for a batch's codes."""
        found = dict.fromkeys(self._wanted, X.new_zeros(len(X), dtype=torch.int64))
        for role, table in self._codes.items():
            key, values = self._columns[role]
            found[role] = table.to(X.device)[codes[key]]
            if (found[role] < 0).any():
                raise ValueError(
                    f"the model does not know {values[codes[key][found[role].argmin()]]!r} in the "
                    f"obs column {key!r}: leave out those cells, or adapt the model to them with "
                    "SCVI.load_query_data"
                )
        entries = {role: found.pop(role).unsqueeze(1) for role in ("batch", "labels")}
        return entries | ({COVARIATES: torch.stack([*found.values()], dim=1)} if found else {})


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
