"""A data module for scvi-tools."""

from collections.abc import Iterable
from importlib import metadata
from typing import Any

import numpy as np
from numpy.typing import NDArray

try:
    _SCVI_VERSION = metadata.version("scvi-tools")
except metadata.PackageNotFoundError as error:
    raise ImportError("annfeed.scvi needs scvi-tools: pip install 'annfeed[scvi]'") from error

import torch

from annfeed import _arguments
from annfeed._arguments import PathLike
from annfeed._datamodules import held_out
from annfeed._datamodules.scvi_registry import COVARIATES, Matcher, code_entries
from annfeed._datamodules.trainer_batches import Batches
from annfeed.collection import DatasetCollection
from annfeed.lightning import DataModule
from annfeed.loader import Loader
from annfeed.types import LoaderOutput

__all__ = ["SCVIDataModule"]

# Batch normalisation fails on a last batch of one row.
_SAMPLING_DEFAULTS = {"batch_size": 128, "drop_last": True}
_FIRST_ROWS = 128
_NAME_THE_COUNTS = "let x name the counts, such as x='layers/counts' or x='raw/X'"


class SCVIDataModule(DataModule):
    """Feeds `scvi.model.SCVI`, in place of an AnnData in memory.

    A model that was made for other data gets its own genes and category codes, matched by name.

    Args:
        data: A collection, or one or more paths. X must hold counts.
        batch_key: The obs column of the batches to correct for.
        labels_key: The obs column of the labels.
        categorical_covariate_keys: Further obs columns to correct for.
        **arguments: Those of `annfeed.lightning.DataModule` but the transforms and `codes`;
            `var` chooses the genes. What `arrays`, `obs` and `return_index` ask for is in each
            batch beside scVI's entries, for a module of your own. By default `batch_size` is 128
            and `drop_last` is True.

    Attributes:
        n_train: The number of training rows.
        n_val: The number of validation rows.

    Example:
        >>> data = SCVIDataModule("atlas.zarr", batch_key="donor", var=genes, holdout=0.1)
        >>> model = scvi.model.SCVI(registry=data.registry)
        >>> model.train(datamodule=data)
        >>> latent = model.get_latent_representation(dataloader=data.inference_dataloader())
    """

    def __init__(
        self,
        data: DatasetCollection | PathLike | Iterable[PathLike],
        *,
        batch_key: str | None = None,
        labels_key: str | None = None,
        categorical_covariate_keys: Iterable[str] = (),
        **arguments: Any,
    ) -> None:
        self._keys = {"batch": batch_key, "labels": labels_key}
        self._covariates = _arguments.names(
            "categorical_covariate_keys", categorical_covariate_keys
        )
        columns = [key for key in (batch_key, labels_key, *self._covariates) if key is not None]
        if arguments.get("normalize_total") or arguments.get("log1p"):
            raise ValueError("scVI models raw counts: leave out normalize_total and log1p")
        if arguments.get("batch_sampler") is None:
            arguments = _SAMPLING_DEFAULTS | arguments
        super().__init__(data, dense=True, dtype="float32", codes=columns, **arguments)
        if self.var is None:
            raise ValueError("scVI needs a matrix with gene names: let x name X, raw/X or a layer")
        self._genes = self.var.index.to_numpy(object)
        self.n_train, self.n_val = int(self.train_mask.sum()), int(self.val_mask.sum())
        # What a model that was made without a registry builds itself from.
        self.n_vars = self.n_var
        self.n_batch, self.n_labels = (len(self._mapping(key)) for key in self._keys.values())
        self.n_cats_per_cov = [len(self._mapping(key)) for key in self._covariates] or None
        if columns:
            self._refuse_missing(columns)
        self._check_first_rows()
        self._matcher = Matcher(self.registry)

    @property
    def registry(self) -> dict[str, Any]:
        """What `SCVI(registry=...)` takes: the genes and categories, as `setup_anndata` has them.

        So the model saves and loads without this object, and also works on an AnnData.
        """
        x = self._selection["x"]
        is_layer = isinstance(x, str) and x.startswith("layers/")
        layer = x.removeprefix("layers/") if is_layer else None
        shape = {"n_obs": self.n_obs, "n_vars": self.n_var, "column_names": self._genes}
        return {
            "scvi_version": _SCVI_VERSION,
            "model_name": "SCVI",
            "setup_method_name": "setup_anndata",
            "setup_args": {
                "layer": layer,
                "batch_key": self._keys["batch"],
                "labels_key": self._keys["labels"],
                "size_factor_key": None,
                "categorical_covariate_keys": list(self._covariates) or None,
                "continuous_covariate_keys": None,
            },
            "field_registries": {
                "X": _field(
                    ("layers" if is_layer else "X", layer),
                    shape,
                    n_cells=self.n_obs,
                    n_vars=self.n_var,
                ),
                **{name: self._category_field(name, key) for name, key in self._keys.items()},
                "size_factor": _field(None, {}),
                COVARIATES: self._covariates_field(),
                "extra_continuous_covs": _field(None, {}, n_extra_continuous_covs=0),
            },
        }

    def inference_dataloader(self) -> Batches:
        """Return all rows in stored order, on every rank, for a model's `dataloader` arguments."""
        return self._in_order(None, self._sampler.batch_size)

    def _refuse_missing(self, columns: list[str]) -> None:
        for name, column in held_out.read_codes(self._open_codes(columns)).items():
            if missing := int(column.isna().sum()):
                raise ValueError(
                    f"obs column {name!r} has no value in {missing} row(s), and scVI needs one in "
                    "each: give those rows a category such as 'unknown'"
                )

    def _check_first_rows(self) -> None:
        loader = Loader(
            batch_size=_FIRST_ROWS,
            chunk_size=_FIRST_ROWS,
            preload_nchunks=1,
            to="torch",
            dense=True,
            dtype="float32",
        )
        X = next(iter(loader.add_paths(self._paths, **self._selection)))["X"]
        self._refuse_impossible_counts(X)
        if X.frac().any():  # Corrected or estimated counts may be meant; scvi-tools warns too.
            _arguments.warn(
                "scVI models raw counts, but the matrix holds fractions; if they are normalised "
                f"values, {_NAME_THE_COUNTS}"
            )

    def _refuse_impossible_counts(self, X: torch.Tensor) -> None:
        least, most = X.aminmax()
        if not (least >= 0) & most.isfinite():
            row, gene = ((X < 0) | ~X.isfinite()).nonzero()[0].tolist()
            raise ValueError(
                f"scVI models raw counts, but gene {self._genes[gene]!r} has the value "
                f"{X[row, gene]:g} in a row: {_NAME_THE_COUNTS}"
            )

    def _mapping(self, key: str | None) -> NDArray[Any]:
        return np.zeros(1, np.int64) if key is None else self.categories[key].to_numpy()

    def _category_field(self, name: str, key: str | None) -> dict[str, Any]:
        column, mapping = f"_scvi_{name}", self._mapping(key)
        state = {"categorical_mapping": mapping, "original_key": key or column}
        return _field(("obs", column), state, **{f"n_{name}": len(mapping)})

    def _covariates_field(self) -> dict[str, Any]:
        if not self._covariates:
            return _field(None, {}, n_extra_categorical_covs=0)
        mappings = {key: self._mapping(key) for key in self._covariates}
        state = {
            "field_keys": list(self._covariates),
            "n_cats_per_key": [len(mappings[key]) for key in self._covariates],
            "mappings": mappings,
            "mapping": mappings,  # its name where scvi-tools decodes a dataloader's batches
        }
        place = "obsm", f"_scvi_{COVARIATES}"
        return _field(place, state, n_extra_categorical_covs=len(self._covariates))

    def _convert(self, batch: LoaderOutput[Any]) -> dict[str, Any]:
        self._refuse_impossible_counts(batch["X"])
        tensors = super()._convert(batch)
        codes, no_column = tensors.pop("codes", {}), batch["X"].new_zeros(len(batch["X"])).long()
        keys = *self._keys.values(), *self._covariates
        entries = code_entries([no_column if key is None else codes[key] for key in keys])
        return self._matcher.batch(tensors | entries)


def _field(
    place: tuple[str, str | None] | None, state: dict[str, Any], **counts: int
) -> dict[str, Any]:
    """`place` is where in an AnnData scvi-tools keeps the field; None for one that is not used."""
    where = {} if place is None else {"attr_name": place[0], "attr_key": place[1]}
    return {"data_registry": where, "state_registry": state, "summary_stats": counts}
