"""The data module for totalVI, which is made from an AnnData and has no `datamodule` argument."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import anndata
import numpy as np
import pandas as pd
import scipy.sparse
import torch
from numpy.typing import NDArray

from annfeed import _arguments
from annfeed._private_apis import frameworks
from annfeed._scvi import panels, registry, schema, stand_in
from annfeed._scvi.module import Data, SCVIDataModule
from annfeed._scvi.schema import BATCH, GENES, LABELS, PANEL, PROTEINS
from annfeed.loader import Loader
from annfeed.samplers import SequentialSampler

_BLOCK_ROWS, _BLOCKS_AHEAD = 1024, 8
_AS_COUNTS: dict[str, Any] = {"dense": True, "dtype": "float32"}


class TOTALVIDataModule(SCVIDataModule):
    """Feeds `scvi.model.TOTALVI` the counts of genes and of proteins.

    It is an `SCVIDataModule`.

    Example:
        >>> data = TOTALVIDataModule("cite.h5mu", proteins="mod/prot/X", batch_key="donor")
        >>> model = scvi.model.TOTALVI(data.sample())
        >>> data.train(model, max_epochs=100)
        >>> latent = model.get_latent_representation(dataloader=data.inference_dataloader())

    Args:
        data: A collection, or one or more paths. `X` must hold the counts of the genes.
        proteins: Where the counts of the proteins are. It is the matrix of a modality, such as
            `"mod/prot/X"`, or `"obsm/NAME"` for an array or a data frame.
        panel_key: The column of `obs` that names the antibody panels. By default each batch is one
            panel.
        **arguments: Any arguments of `SCVIDataModule`.
    """

    def __init__(
        self, data: Data, proteins: str, *, panel_key: str | None = None, **arguments: Any
    ) -> None:
        if not (isinstance(proteins, str) and proteins.startswith(("obsm/", "mod/"))):
            raise ValueError(
                f"proteins must name a matrix, such as 'obsm/protein_expression' or 'mod/prot/X', "
                f"not {proteins!r}"
            )
        self._proteins, self._panel_key = proteins, panel_key
        asked = arguments.pop("arrays", ())
        if not isinstance(asked, Mapping):
            asked = dict.fromkeys(_arguments.names("arrays", asked))
        arrays = {**asked, proteins: _AS_COUNTS}
        super().__init__(data, arrays=arrays, **arguments)

    def sample(self) -> anndata.AnnData:
        """Return a small AnnData that stands for all cells, for `TOTALVI(...)` and `TOTALVI.load`.

        It has all the categories, and makes the model
        :doc:`mask the same proteins </docs/reference/frameworks>` as all the cells would.
        """
        blocks = [*self._sample_blocks()]
        fields: dict[str, Any] = {
            field: torch.cat([block[field] for block in blocks]).numpy()
            for field in (PROTEINS, *self._schema.columns)
        }
        fields[GENES] = scipy.sparse.vstack([block[GENES] for block in blocks], "csr")
        setup = registry.setup_keys(self._schema, without=LABELS) | {"layer": self._layer()}
        key = setup["protein_expression_obsm_key"] = self._proteins.split("/")[1]
        adata = stand_in.as_anndata(self._schema, fields, setup)
        if schema.has_names(names := self._schema.features[PROTEINS]):
            adata.obsm[key] = pd.DataFrame(fields[PROTEINS], adata.obs_names, names)
        with stand_in.without_advice_to_use_mudata():
            stand_in.models().TOTALVI.setup_anndata(adata, **setup)
        return adata

    def train(self, model: Any, max_epochs: int | None = None, **arguments: Any) -> None:
        """Train a model on all the data, and not on the small AnnData that it was made from.

        Args:
            model: A totalVI model.
            max_epochs: The most epochs to train for. Default: as many as totalVI takes for this
                number of cells.
            **arguments: Any arguments of `TOTALVI.train`. Without a holdout, `early_stopping` and
                `reduce_lr_on_plateau` are off.
        """
        self._refuse_other_mask(model)
        cells = self.n_train + self.n_val
        defaults = {
            "max_epochs": max_epochs or stand_in.models().get_max_epochs_heuristic(cells),
            "n_steps_kl_warmup": int(0.75 * cells),
            "early_stopping": self.n_val > 0,
            "reduce_lr_on_plateau": self.n_val > 0,
        }
        with frameworks.scvi_training_from(model, self):
            model.train(**defaults | arguments)

    def _sample_blocks(self) -> Iterator[dict[str, Any]]:
        for entries in map(self._to_schema, self._read(self._sampled, _BLOCK_ROWS)):
            yield entries | {GENES: scipy.sparse.csr_matrix(entries[GENES].numpy())}

    @cached_property
    def _sampled(self) -> NDArray[np.bool_]:
        (key,) = self._keys.get(PANEL) or self._keys.get(BATCH) or [None]
        codes = self._stored_codes[key].cat.codes if key else np.zeros(self.n_obs, np.int8)
        names = self._stored.features[PROTEINS].tolist()
        rows = self.train_mask | self.val_mask if self.n_train else self.test_mask
        found = panels.survey(np.asarray(codes), rows, self._read_proteins, len(names))
        for panel, protein in np.argwhere(found.is_partial):
            where = f"with {key} {self.categories[key][panel]!r} " if key else ""
            raise ValueError(
                f"the protein {names[protein]!r} was measured in only some of the cells {where}"
                "and totalVI would learn the others as zeros: leave those out with mask, or "
                "give a batch_key or a panel_key that tells them apart"
            )
        return found.sample

    def _read_proteins(self, rows: NDArray[np.bool_]) -> Iterator[tuple[Any, Any]]:
        group, name = self._proteins.split("/")[:2]
        # Of an array in a modality's obsm, only obs tells which cells have it.
        has_modality = [f"has_{name}"] if group == "mod" and "/obsm/" in self._proteins else []
        # Scaling leaves 0 for what was not measured, and this one makes every count positive.
        ones = np.ones(len(self._stored.features[PROTEINS]))
        loader = Loader(
            batch_sampler=SequentialSampler(_BLOCK_ROWS, _BLOCKS_AHEAD, _BLOCK_ROWS, mask=rows),
            arrays={self._proteins: _AS_COUNTS | {"scale": (-ones, ones)}},
            return_index=True,
            threads=self._arguments.get("threads"),
        )
        selection: dict[str, Any] = self._selection | {"obs": has_modality}
        batch: Any
        for batch in loader.add_paths(self._paths, **selection):
            numbers, raised = batch["index"], self._take_proteins(batch)
            counts = np.where(raised == 0, np.nan, raised - 1)
            if (is_empty := np.ravel(batch["X"].sum(axis=1)) == 0).any():
                raise ValueError(
                    f"row {numbers[is_empty.argmax()]} has no count of any gene, and totalVI "
                    "cannot learn from such cells: leave them out with mask"
                )
            for column in has_modality:
                counts[~batch["obs"][column].to_numpy(bool)] = np.nan
            yield numbers, counts

    def _refuse_other_mask(self, model: Any) -> None:
        """Refuse data in which a batch lacks other proteins than those that the model masks."""
        wanted, adapt = schema.of_model(model), self._matcher.adapter(model)
        if PROTEINS not in wanted.features:
            raise TypeError("train takes a totalVI model; others have train(datamodule=...)")
        if model.init_params_["non_kwargs"].get("override_missing_proteins"):
            return
        field = PANEL if PANEL in wanted.columns else BATCH
        blocks = (adapt(self._to_schema(each)) for each in self._read(self._sampled, _BLOCK_ROWS))
        counts = pd.concat(
            pd.DataFrame(b[PROTEINS].numpy(), b[field][:, 0].numpy()) for b in blocks
        )
        masks = model.module.protein_batch_mask
        for code, has in counts.groupby(level=0).any().iterrows():
            differs = has.to_numpy() != (True if masks is None else masks.get(str(code)))
            if differs.any():
                names = wanted.categories(field)
                where = f"the {field} {names[0].tolist()[code]!r}" if names else "the data"
                raise ValueError(
                    f"the model was made from other data, and differs from this on whether {where} "
                    f"has the protein {wanted.features[PROTEINS].tolist()[differs.argmax()]!r}: "
                    "make or load it with this data module's sample()"
                )

    def _features(self) -> dict[str, NDArray[Any]]:
        loader = self._in_order(np.arange(1), 1).loader
        var = loader.var_of(self._proteins)
        if var is not None:
            return super()._features() | {PROTEINS: var.index.to_numpy(object)}
        width = self._take_proteins({**next(iter(loader))}).shape[1]
        return super()._features() | {PROTEINS: np.arange(width)}

    def _further_counts(self, entries: dict[str, Any]) -> dict[str, torch.Tensor]:
        # A data frame has NaN for the proteins that an input lacks.
        return {PROTEINS: self._take_proteins(entries).nan_to_num(0, torch.inf, -torch.inf)}

    def _take_proteins(self, entries: dict[str, Any]) -> Any:
        group, _, name = self._proteins.partition("/")
        counts = entries[group].pop(name.removesuffix("/X") if name.count("/") == 1 else name)
        if not entries[group]:
            del entries[group]
        return counts
