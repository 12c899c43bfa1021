"""Describes data as the `setup_anndata` of scVI or scANVI would."""

from collections.abc import Iterator
from importlib import metadata
from typing import Any

import numpy as np

from annfeed._private_apis import frameworks
from annfeed._scvi.schema import (
    ARGUMENTS,
    BATCH,
    CATEGORICAL,
    CONTINUOUS,
    COVARIATES,
    GENES,
    LABELS,
    PANEL,
    SIZE_FACTOR,
    Schema,
    of_model,
    of_registry,
)


class Registry(dict[str, Any]):
    """Notices when `from_scvi_model` unpacks it, which copies weights by position alone."""

    def __iter__(self) -> Iterator[str]:  # Without this, `**` would not call `keys`.
        return super().__iter__()

    def keys(self) -> Any:
        if (pretrained := frameworks.scvi_argument("from_scvi_model", "scvi_model")) is not None:
            _refuse_other_order(of_registry(self), of_model(pretrained))
        return super().keys()

    def __reduce__(self) -> tuple[Any, ...]:
        """Save a model in a form that loads without annfeed."""
        return dict, (list(self.items()),)


def _refuse_other_order(ours: Schema, model: Schema) -> None:
    def orders(schema: Schema) -> dict[str, list[Any]]:
        return {
            "genes": schema.features[GENES].tolist(),
            "batches": [each.tolist() for each in schema.categories(BATCH)],
            "covariates": [
                *(schema.keys(field) for field in COVARIATES),
                *(each.tolist() for each in schema.categories(CATEGORICAL)),
            ],
        }

    for name, order in orders(model).items():
        if orders(ours)[name] != order:
            raise ValueError(
                f"the scVI model has other {name} than this registry, or another order of them: "
                "give the data module that model as model="
            )


def setup_keys(schema: Schema, without: str) -> dict[str, Any]:
    """Return the arguments of `setup_anndata` that name obs columns, but that of one field."""
    return {
        argument: (schema.keys(field) or None)
        if field in COVARIATES
        else next(iter(schema.keys(field)), None)
        for field, argument in ARGUMENTS.items()
        if field != without
    }


def describe(schema: Schema, n_obs: int, layer: str | None) -> dict[str, Any]:
    genes = schema.features[GENES]
    shape = {"n_obs": n_obs, "n_vars": len(genes), "column_names": genes}
    matrix = "X" if layer is None else "layers", layer
    size_factor = next((("obs", key) for key in schema.keys(SIZE_FACTOR)), None)
    fields = {
        GENES: _field(matrix, shape, n_cells=n_obs, n_vars=len(genes)),
        BATCH: _category_field(schema, BATCH),
        LABELS: _category_field(schema, LABELS),
        SIZE_FACTOR: _field(size_factor, {}),
        CATEGORICAL: _covariates_field(schema, CATEGORICAL),
        CONTINUOUS: _covariates_field(schema, CONTINUOUS),
    }
    arguments = {"layer": layer} | setup_keys(schema, without=PANEL)
    if schema.unlabeled is not None:
        arguments["unlabeled_category"] = schema.unlabeled
        fields[LABELS]["state_registry"]["unlabeled_category"] = schema.unlabeled
        # Only with an AnnData does scANVI take the unlabelled category off its number of classes.
        fields[LABELS]["summary_stats"]["n_labels"] -= 1
    return Registry(
        scvi_version=metadata.version("scvi-tools"),
        model_name="SCVI" if schema.unlabeled is None else "SCANVI",
        setup_method_name="setup_anndata",
        setup_args=arguments,
        field_registries=fields,
    )


def _category_field(schema: Schema, field: str) -> dict[str, Any]:
    column = f"_scvi_{field}"
    (key,) = schema.keys(field) or [column]
    (mapping,) = schema.categories(field) or [np.zeros(1, np.int64)]
    state = {"categorical_mapping": mapping.copy(), "original_key": key}
    return _field(("obs", column), state, **{f"n_{field}": len(mapping)})


def _covariates_field(schema: Schema, field: str) -> dict[str, Any]:
    keys = schema.keys(field)
    if not keys:
        return _field(None, {}, **{f"n_{field}": 0})
    state: dict[str, Any] = {"columns": np.array(keys, object)}
    if field == CATEGORICAL:
        mappings = dict(zip(keys, schema.categories(field), strict=True))
        state = {
            "field_keys": keys,
            "n_cats_per_key": [len(mapping) for mapping in mappings.values()],
            "mappings": mappings,
            "mapping": mappings,  # its name where scvi-tools decodes a dataloader's batches
        }
    return _field(("obsm", f"_scvi_{field}"), state, **{f"n_{field}": len(keys)})


def _field(
    place: tuple[str, str | None] | None, state: dict[str, Any], **counts: int
) -> dict[str, Any]:
    """`place` is where in an AnnData scvi-tools keeps the field; None for one that is not used."""
    where = {} if place is None else {"attr_name": place[0], "attr_key": place[1]}
    return {"data_registry": where, "state_registry": state, "summary_stats": counts}
