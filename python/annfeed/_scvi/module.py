"""The data module for scVI, on which those for scANVI and totalVI build."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray

from annfeed import _arguments
from annfeed._arguments import PathLike
from annfeed._datamodules import held_out, shares
from annfeed._datamodules.trainer_batches import Batches
from annfeed._private_apis import frameworks
from annfeed._scvi import checks, registry, schema
from annfeed._scvi.adapter import Adapter, Matcher
from annfeed._scvi.schema import (
    ARGUMENTS,
    BATCH,
    CATEGORICAL,
    CONTINUOUS,
    GENES,
    LABELS,
    NUMBERS,
    PANEL,
    SIZE_FACTOR,
    Column,
    Schema,
)
from annfeed.collection import DatasetCollection
from annfeed.lightning import DataModule
from annfeed.loader import Loader
from annfeed.samplers import SequentialSampler
from annfeed.types import LoaderOutput

Data = DatasetCollection | PathLike | Iterable[PathLike]

# Batch normalisation fails on a last batch of one row.
_SAMPLING_DEFAULTS = {"batch_size": 128, "drop_last": True}
_FIRST_ROWS = 128
_READING_ARGUMENTS = "to", "dense", "dtype", "codes", "arrays", "threads"


class SCVIDataModule(DataModule):
    """Feeds `scvi.model.SCVI` from disk, in place of an AnnData in memory.

    It is a `DataModule`. A model that was made for other data gets its own genes and category
    codes, matched by name. :doc:`The guide </docs/guides/scvi>` has more examples.

    Example:
        >>> data = SCVIDataModule("atlas.zarr", batch_key="donor", var=genes, holdout=0.1)
        >>> model = scvi.model.SCVI(registry=data.registry)
        >>> model.train(datamodule=data)
        >>> latent = model.get_latent_representation(dataloader=data.inference_dataloader())

    Args:
        data: A collection, or one or more paths. `X` must hold counts.
        model: A model whose genes and categories the data is to have. A mismatch is then refused at
            once. The model's keys and layer are the defaults for the keys below and for `x`.
        batch_key: The column of `obs` with the batches to correct for.
        labels_key: The column of `obs` with the labels.
        size_factor_key: The column of `obs` whose numbers take the place of a cell's total count.
        categorical_covariate_keys: Further categorical columns of `obs` to correct for.
        continuous_covariate_keys: Columns of numbers in `obs` to correct for.
        **arguments: Any arguments of `DataModule`, except `codes` and the transforms other than
            `thin`. `var` chooses the genes. What `arrays`, `obs` and `return_index` ask for is in
            each batch beside scVI's entries, for a module of your own. By default `batch_size` is
            128 and `drop_last` is True.

    Attributes:
        n_train: The number of training rows.
        n_val: The number of validation rows.
        n_vars: The number of genes. A model that was made without a registry takes its sizes from
            this and the next four.
        n_batch: The number of categories in `batch_key`.
        n_labels: The number of categories in `labels_key`.
        n_cats_per_cov: The number of categories in each categorical covariate.
        n_continuous_cov: The number of continuous covariates.
    """

    _unlabeled: Any = None
    _panel_key: str | None = None

    def __init__(
        self,
        data: Data,
        *,
        model: Any = None,
        batch_key: str | None = None,
        labels_key: str | None = None,
        size_factor_key: str | None = None,
        categorical_covariate_keys: Iterable[str] | None = (),
        continuous_covariate_keys: Iterable[str] | None = (),
        **arguments: Any,
    ) -> None:
        checks.refuse_transforms(arguments)
        checks.refuse_transforms(arguments.get("evaluation") or {})
        wanted = None if model is None else schema.of_model(model)
        given = {
            BATCH: batch_key,
            LABELS: labels_key,
            PANEL: self._panel_key,
            SIZE_FACTOR: size_factor_key,
            CATEGORICAL: categorical_covariate_keys,
            CONTINUOUS: continuous_covariate_keys,
        }
        self._keys = _keys(given, wanted)
        if wanted is not None and arguments.get("var") is None:
            arguments["var"] = wanted.features[GENES].tolist()
        if wanted is not None and wanted.layer is not None:
            arguments.setdefault("x", f"layers/{wanted.layer}")
        self._has_default_size = arguments.keys().isdisjoint({"batch_size", "batch_sampler"})
        if arguments.get("batch_sampler") is None:
            arguments = _SAMPLING_DEFAULTS | arguments
        self._asked_obs = _arguments.names_or_none("obs", arguments.pop("obs", ()))
        numbers, codes = self._keys_in(NUMBERS), self._keys_in(ARGUMENTS.keys() - NUMBERS)
        obs = None if self._asked_obs is None else [*dict.fromkeys([*self._asked_obs, *numbers])]
        super().__init__(data, dense=True, dtype="float32", codes=codes, obs=obs, **arguments)
        self.n_train, self.n_val = int(self.train_mask.sum()), int(self.val_mask.sum())

        self._stored_codes = (
            held_out.read_codes(self._open_codes(codes)) if codes else pd.DataFrame()
        )
        self._stored = self._stored_schema()
        self._schema = self._stored if wanted is None else self._stored.ordered_like(wanted)
        if self._schema.unlabeled is not None:
            self._schema = self._schema.with_unlabeled_last()
        zero_proteins = arguments.get("missing") == "zero"
        self._to_schema = Adapter(self._stored, self._schema, zero_proteins=zero_proteins)
        self._matcher = Matcher(self._schema, zero_proteins=zero_proteins)
        checks.refuse_unmeasured_rows(self._open_obs(()), self._members)
        self._check_obs(numbers)
        self._check_first_rows()

        # What a model that was made without a registry builds itself from.
        batch, labels, covariates = (
            [*map(len, self._schema.categories(field))] for field in (BATCH, LABELS, CATEGORICAL)
        )
        self.n_vars = len(self._schema.features[GENES])
        (self.n_batch,), (self.n_labels,) = batch or [1], labels or [1]
        self.n_cats_per_cov = covariates or None
        self.n_continuous_cov = len(self._schema.keys(CONTINUOUS))

    @property
    def registry(self) -> dict[str, Any]:
        """The genes and categories, in the form that the model's `registry` argument takes.

        It is what `setup_anndata` would record. So the model saves and loads without this object,
        and also works on an AnnData.
        """
        return registry.describe(self._schema, self.n_obs, self._layer())

    def inference_dataloader(self, mask: slice | ArrayLike | None = None) -> Batches:
        """Return batches in stored order, for the `dataloader` argument of a model's methods.

        Every rank gets all of them.

        Args:
            mask: The rows to give, as for `Loader`. Default: all rows.
        """
        rows = None if mask is None else np.flatnonzero(shares.selected(self._open_obs(()), mask))
        return self._in_order(rows, self.batch_size)

    def on_before_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        """Give scANVI, which Lightning is about to step, labelled cells beside the batch."""
        is_semisupervised = hasattr(frameworks.scvi_model(), "unlabeled_category_")
        return self._with_labelled(batch) if is_semisupervised else batch

    def _with_labelled(self, batch: dict[str, Any]) -> tuple[Any, Any]:
        raise ValueError("this model would learn no labels here: train it with SCANVIDataModule")

    def _keys_in(self, fields: Iterable[str]) -> list[str]:
        lists = (keys for field, keys in self._keys.items() if field in fields)
        return [*dict.fromkeys(key for keys in lists for key in keys)]

    def _restrict_sampler(self) -> None:
        if self._has_default_size:
            self.batch_size = self.batch_size  # which lowers it for data with fewer rows
        super()._restrict_sampler()

    def _layer(self) -> str | None:
        x = self._selection["x"]
        return x.removeprefix("layers/") if isinstance(x, str) and x.startswith("layers/") else None

    def _features(self) -> dict[str, NDArray[Any]]:
        if self.var is None:
            raise ValueError("scVI needs a matrix with gene names: let x name X, raw/X or a layer")
        return {GENES: self.var.index.to_numpy(object)}

    def _stored_schema(self) -> Schema:
        columns = {
            field: [Column(key) if field in NUMBERS else self._coded_column(key) for key in keys]
            for field, keys in self._keys.items()
        }
        return Schema(self._features(), columns, self._unlabeled)

    def _coded_column(self, key: str) -> Column:
        used = self._stored_codes[key][self._members].dropna().unique()
        return Column(key, self.categories[key].to_numpy(), np.asarray(used))

    def _check_obs(self, numbers: list[str]) -> None:
        exempt = [*NUMBERS, *([] if self._schema.unlabeled is None else [LABELS])]
        needed = self._keys_in(ARGUMENTS.keys() - exempt)
        checks.refuse_missing_categories(self._stored_codes[needed])
        if numbers:
            size_factors = self._keys.get(SIZE_FACTOR, ())
            checks.refuse_impossible_numbers(self._open_obs(numbers), size_factors)

    def _check_first_rows(self) -> None:
        first = slice(0, min(_FIRST_ROWS, self.n_obs))
        checks.warn_of_fractions(next(self._read(first, _FIRST_ROWS)), self._stored)

    def _read(self, mask: slice | ArrayLike, batch_size: int) -> Iterator[dict[str, Any]]:
        """Give the entries of some rows as they are stored, on the CPU and without any draws."""
        kept = {k: v for k, v in self._arguments.items() if k in _READING_ARGUMENTS}
        sampler = SequentialSampler(batch_size, 1, batch_size, mask=mask)
        loader = Loader(batch_sampler=sampler, **kept).add_paths(self._paths, **self._selection)
        return map(self._stored_entries, loader)

    def _stored_entries(self, batch: LoaderOutput[Any]) -> dict[str, Any]:
        entries: dict[str, Any] = super()._convert(batch)
        codes, obs = entries.pop("codes", {}), entries.pop("obs", None)
        for field, keys in self._keys.items():
            if field in NUMBERS:
                entries[field] = torch.from_numpy(checks.as_numbers(obs, keys)).to(
                    batch["X"].device
                )
            else:
                entries[field] = torch.stack([codes[key] for key in keys], dim=1)
        if obs is not None and self._asked_obs != ():
            entries["obs"] = obs if self._asked_obs is None else obs[[*self._asked_obs]]
        entries |= self._further_counts(entries)
        checks.refuse_impossible_counts(entries, self._stored)
        return entries

    def _further_counts(self, entries: dict[str, Any]) -> dict[str, torch.Tensor]:
        return {}

    def _convert(self, batch: LoaderOutput[Any]) -> dict[str, Any]:
        return self._matcher.batch(self._to_schema(self._stored_entries(batch)))


def _keys(given: Mapping[str, Any], model: Schema | None) -> dict[str, tuple[str, ...]]:
    """Return the obs columns of each field that has any, by default the model's."""
    keys = {}
    for field, value in given.items():
        names = _arguments.names_or_none(ARGUMENTS[field], value)
        if field not in schema.COVARIATES and not isinstance(value, str | None):
            raise TypeError(f"{ARGUMENTS[field]} must be the name of one column, not {value!r}")
        # scANVI embeds and labels cells without their labels.
        if not names and model is not None and (field != LABELS or model.unlabeled is None):
            names = tuple(model.keys(field))
        if names:
            keys[field] = names
    return keys
