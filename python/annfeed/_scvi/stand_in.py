"""Small AnnData objects, for what scvi-tools does only with one: making or loading some models."""

import importlib
import os
import warnings
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

import anndata
import numpy as np
import pandas as pd
import scipy.sparse
from numpy.typing import NDArray

from annfeed._arguments import PathLike
from annfeed._private_apis import frameworks
from annfeed._scvi import schema
from annfeed._scvi.schema import BATCH, GENES, PANEL, PROTEINS, Schema

# scvi-tools warns of a category with fewer.
_CELLS_PER_CATEGORY = 3


def models() -> Any:
    """Importing scvi-tools takes many seconds, so that waits until it is needed."""
    return importlib.import_module("scvi.model")


class _StandIn(anndata.AnnData):
    """Cells that no model is to train on, as they only stand for the data."""

    @property
    def n_obs(self) -> int:
        if frameworks.scvi_is_splitting():
            raise ValueError(
                "this model was made from a sample, and its own train would see no other cells: "
                "train it with data.train(model), where data is the TOTALVIDataModule"
            )
        return int(super().n_obs)


def as_anndata(
    layout: Schema, fields: Mapping[str, Any], setup: Mapping[str, Any]
) -> anndata.AnnData:
    """Put each field's array where these arguments of `setup_anndata` look for it."""
    X = fields[GENES]
    obs = pd.DataFrame(index=np.arange(X.shape[0]).astype(str))
    for field, columns in layout.columns.items():
        for (key, names, _), values in zip(columns, fields[field].T, strict=True):
            obs[key] = values
            if names is not None:
                obs[key] = pd.Categorical.from_codes(values, pd.Index(names))
    adata = _StandIn(X, obs, pd.DataFrame(index=layout.features[GENES]))
    if setup["layer"] is not None:
        adata.layers[setup["layer"]] = X
    if PROTEINS in layout.features:
        adata.obsm[setup["protein_expression_obsm_key"]] = fields[PROTEINS]
        if uns_key := setup.get("protein_names_uns_key"):
            adata.uns[uns_key] = layout.features[PROTEINS]
    return adata


def without_advice_to_use_mudata() -> AbstractContextManager[None]:
    return warnings.catch_warnings(action="ignore", category=DeprecationWarning)


def load_model(path: PathLike, **arguments: Any) -> Any:
    """Load a saved scVI, scANVI or totalVI model without any of its data.

    Its methods then need a `dataloader`, or an AnnData. Saved models are pickles, so load only
    those that you trust.

    Args:
        path: The folder that the model's `save` wrote.
        **arguments: Any arguments of the model's `load`, such as `prefix` and `accelerator`.
    """
    folder = os.fspath(path)
    registry = models().SCVI.load_registry(folder, arguments.get("prefix"))
    name, method = registry["model_name"], registry.get("setup_method_name", "setup_anndata")
    if name not in ("SCVI", "SCANVI", "TOTALVI") or method != "setup_anndata":
        raise ValueError(
            f"{folder} holds a {name} model made with {method}, which only its own class can "
            f"load: use {name}.load with its data"
        )
    layout = schema.of_registry(registry)
    adata = as_anndata(layout, _made_up(layout, registry), registry["setup_args"])
    with without_advice_to_use_mudata():
        model = getattr(models(), name).load(folder, adata, **arguments)
    frameworks.scvi_forget_anndata(model)
    return model


def _made_up(layout: Schema, registry: Mapping[str, Any]) -> dict[str, Any]:
    """Return cells that have every category, and in each panel the proteins that it had."""
    sizes = [
        len(c.categories) for f in layout.columns.values() for c in f if c.categories is not None
    ]
    rows = np.arange(_CELLS_PER_CATEGORY * max(sizes, default=1))

    def values(categories: NDArray[Any] | None) -> NDArray[Any]:
        return np.ones(len(rows), np.float32) if categories is None else rows % len(categories)

    fields: dict[str, Any] = {
        field: np.stack([*map(values, layout.categories(field))], axis=1)
        for field in layout.columns
    }
    shape = len(rows), len(layout.features[GENES])
    fields[GENES] = scipy.sparse.csr_matrix((values(None), (rows, 0 * rows)), shape)
    if PROTEINS in layout.features:
        state = registry["field_registries"][PROTEINS]["state_registry"]
        masks, every = state.get("protein_batch_mask", {}), np.ones(len(layout.features[PROTEINS]))
        panels = fields.get(PANEL, fields.get(BATCH, 0 * rows)).ravel()
        fields[PROTEINS] = np.array([masks.get(str(code), every) for code in panels], np.float32)
    return fields
