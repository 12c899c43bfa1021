"""What the tensors of a batch stand for, in some data or for a model of scvi-tools."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# The fields, by scvi-tools' names for them. Each is a tensor with a row for each cell.
GENES, PROTEINS = "X", "proteins"
BATCH, LABELS, PANEL, SIZE_FACTOR = "batch", "labels", "panel", "size_factor"
CATEGORICAL, CONTINUOUS = "extra_categorical_covs", "extra_continuous_covs"

# For each field that comes from obs, the argument that names its columns.
ARGUMENTS = {
    BATCH: "batch_key",
    LABELS: "labels_key",
    PANEL: "panel_key",
    SIZE_FACTOR: "size_factor_key",
    CATEGORICAL: "categorical_covariate_keys",
    CONTINUOUS: "continuous_covariate_keys",
}
COVARIATES = CATEGORICAL, CONTINUOUS
NUMBERS = SIZE_FACTOR, CONTINUOUS
NOUNS = {GENES: "gene", PROTEINS: "protein"}


class Column(NamedTuple):
    key: str
    categories: NDArray[Any] | None = None  # None for numbers
    used: NDArray[Any] | None = None  # those of the rows that take part


@dataclass(frozen=True)
class Schema:
    features: dict[str, NDArray[Any]]  # the names of the genes, and of any proteins
    columns: dict[str, list[Column]]  # without the fields that are not used
    unlabeled: Any = None  # scANVI's label for a cell that has none
    layer: str | None = None  # that a model took its counts from

    def keys(self, field: str) -> list[str]:
        return [column.key for column in self.columns.get(field, ())]

    def categories(self, field: str) -> list[Any]:
        return [column.categories for column in self.columns.get(field, ())]

    def counterpart(self, field: str, wanted: Column) -> int | None:
        """Return where a model's column is in a field. Only covariates must have its name."""
        keys = self.keys(field)
        if field in COVARIATES:
            return keys.index(wanted.key) if wanted.key in keys else None
        return 0 if keys else None

    def with_unlabeled_last(self) -> "Schema":
        """Order the labels as scANVI does: the unlabelled category changes place with the last."""
        if LABELS not in self.columns:
            raise ValueError("scANVI needs labels_key: the obs column of the labels")
        (column,) = self.columns[LABELS]
        labels = list(self.categories(LABELS)[0])
        if self.unlabeled not in labels:
            labels.append(self.unlabeled)
        labels[labels.index(self.unlabeled)], labels[-1] = labels[-1], self.unlabeled
        ordered = column._replace(categories=np.array(labels, object))
        return replace(self, columns=self.columns | {LABELS: [ordered]})

    def ordered_like(self, model: "Schema") -> "Schema":
        """Take the model's features and categories. Only labels and proteins may be new to it."""
        for field in self.columns:
            wanted = {self.counterpart(field, each) for each in model.columns.get(field, ())}
            extra = [key for at, key in enumerate(self.keys(field)) if at not in wanted]
            if extra and field != LABELS:
                raise ValueError(
                    f"the model was made without {extra[0]!r} as its {ARGUMENTS[field]}: leave "
                    "that out, since the model's keys are used by default"
                )
        columns = self.columns | {
            field: [self._recoded(field, column) for column in wanted]
            for field, wanted in model.columns.items()
        }
        unlabeled = self.unlabeled if model.unlabeled is None else model.unlabeled
        return Schema(self.features | model.features, columns, unlabeled)

    def _recoded(self, field: str, wanted: Column) -> Column:
        at = self.counterpart(field, wanted)
        if at is None:
            return wanted._replace(used=None)
        return self.columns[field][at]._replace(categories=wanted.categories)


def has_names(features: NDArray[Any]) -> bool:
    """scvi-tools numbers the columns of a plain array."""
    return features.dtype.kind != "i"


def of_registry(registry: Mapping[str, Any]) -> Schema:
    """Read the registry of a model, whether it was made from an AnnData, a MuData or ours."""
    fields = registry["field_registries"]
    states = {name: field["state_registry"] for name, field in fields.items()}
    columns = {}
    for name in BATCH, LABELS, PANEL:
        key = (states.get(name) or {}).get("original_key")
        if key not in (None, f"_scvi_{name}"):
            columns[name] = [Column(key, np.asarray(states[name]["categorical_mapping"]))]
    if key := registry["setup_args"].get(ARGUMENTS[SIZE_FACTOR]):
        columns[SIZE_FACTOR] = [Column(key)]
    if state := states.get(CATEGORICAL):
        mappings = state["mappings"]
        columns[CATEGORICAL] = [Column(k, np.asarray(mappings[k])) for k in state["field_keys"]]
    if state := states.get(CONTINUOUS):
        columns[CONTINUOUS] = [Column(key) for key in state["columns"]]
    features = {name: np.asarray(states[name]["column_names"]) for name in NOUNS if name in states}
    place = fields[GENES]["data_registry"]
    layer = place["attr_key"] if place["attr_name"] == "layers" else None
    return Schema(features, columns, (states.get(LABELS) or {}).get("unlabeled_category"), layer)


def of_model(model: Any) -> Schema:
    held = getattr(model, "__dict__", {})
    if "registry_" in held:
        return of_registry(held["registry_"])
    if "_annfeed_schema" not in held:
        raise TypeError(
            "model must be a model of scvi-tools that knows its genes, such as the result of "
            f"annfeed.scvi.load_model, not this {type(model).__name__}"
        )
    schema: Schema = held["_annfeed_schema"]
    return schema


def settle(model: Any, schema: Schema) -> None:
    """Note for a model without a registry the first data that it sees, for which it is made."""
    if "registry_" in vars(model):
        return
    if SIZE_FACTOR in schema.columns and not model.module.use_size_factor_key:
        raise ValueError(
            "this model would ignore size_factor_key: make it with SCVI(registry=data.registry)"
        )
    vars(model).setdefault("_annfeed_schema", schema)
