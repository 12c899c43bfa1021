"""The data module for scANVI, which takes labelled cells beside each batch of all cells."""

import itertools
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annfeed._datamodules import shares
from annfeed._datamodules.trainer_batches import Batches
from annfeed._private_apis import frameworks
from annfeed._scvi import schema
from annfeed._scvi.module import Data, SCVIDataModule
from annfeed._scvi.schema import ARGUMENTS, GENES, LABELS
from annfeed.abc import Sampler
from annfeed.loader import Loader
from annfeed.samplers import DistributedSampler, RandomSampler

# The labelled batches in one pass of their loader. A resumed run reads and drops fewer than these.
_PASS_BATCHES = 1024


class SCANVIDataModule(SCVIDataModule):
    """Feeds `scvi.model.SCANVI`. Each training step also gets a batch of labelled cells.

    It is an `SCVIDataModule`, whose `registry` is for a scANVI model.

    Example:
        >>> data = SCANVIDataModule(
        ...     "atlas.zarr", model=vae, labels_key="cell_type", unlabeled_category="unknown"
        ... )
        >>> model = scvi.model.SCANVI.from_scvi_model(
        ...     vae, "unknown", labels_key="cell_type", registry=data.registry
        ... )
        >>> model.train(datamodule=data, max_epochs=10)
        >>> labels = model.predict(dataloader=data.inference_dataloader())

    Args:
        data: A collection, or one or more paths. `X` must hold counts.
        unlabeled_category: The label of the cells that have none. Missing values count as this
            label. You must give it and `labels_key`, unless `model` is a scANVI model.
        **arguments: Any arguments of `SCVIDataModule`.
    """

    def __init__(self, data: Data, *, unlabeled_category: Any = None, **arguments: Any) -> None:
        self._unlabeled = unlabeled_category
        self._labelled: _Endless | None = None
        self._inherited_limit: float | None = None
        self._labels_of_model = _known_labels(arguments.get("model"))
        super().__init__(data, **arguments)
        if self._schema.unlabeled is None:
            raise ValueError(
                "scANVI needs unlabeled_category: the label of the cells that have none, such as "
                "'unknown'. No cell has to have it"
            )

    def __getstate__(self) -> dict[str, Any]:
        """A spawned rank has no call of the model's `train` above it to ask."""
        return vars(self) | {"_inherited_limit": self._samples_per_label()}

    def teardown(self, stage: str) -> None:
        """Stop reading labelled cells; Lightning calls this."""
        self._labelled = None

    def _with_labelled(self, batch: dict[str, Any]) -> tuple[Any, Any]:
        assert self.trainer is not None
        model = frameworks.scvi_model()
        if self.trainer.training:
            if self._is_unlabelled_query:
                return batch, None
            self._labelled = self._labelled or _Endless(self._labelled_batches(model))
            step = frameworks.lightning_batch_counts(self.trainer).total.processed
            return batch, self._labelled.at(step)
        rows = batch[LABELS][:, 0] < model.n_labels
        fields = (field for field in (GENES, *ARGUMENTS) if field in batch)
        return batch, {field: batch[field][rows] for field in fields} if rows.any() else None

    @cached_property
    def _is_unlabelled_query(self) -> bool:
        """A model that knows its labels can adapt to cells that have none."""
        if not self._labels_of_model:
            return False
        if LABELS in self._keys:
            return not self._labelled_rows(self._schema.unlabeled).any()
        # If the data has the model's column, labels_key was probably forgotten.
        selection: dict[str, Any] = self._selection | {"obs": None}
        obs = next(iter(Loader(mask=slice(0, 1)).add_paths(self._paths, **selection)))["obs"]
        return obs is None or self._labels_of_model[0] not in obs

    def _labelled_rows(self, unlabeled: Any) -> shares.Rows:
        rows = np.zeros_like(self.train_mask)
        for key in self._keys.get(LABELS, ()):
            labels = self._stored_codes[key]
            rows = (labels.notna() & ~labels.isin([self._unlabeled, unlabeled])).to_numpy()
        return rows & self.train_mask

    def _samples_per_label(self) -> float | None:
        given: float | None = frameworks.scvi_argument("train", "n_samples_per_label")
        return self._inherited_limit if given is None else given

    def _label_weights(self, rows: shares.Rows) -> NDArray[np.float64] | None:
        """Give each row the chance that it has in memory to be among `n_samples_per_label`."""
        if (most := self._samples_per_label()) is None:
            return None
        (key,) = self._keys[LABELS]
        codes = self._stored_codes[key].cat.codes.to_numpy()[rows]
        weights = np.zeros(self.n_obs)
        weights[rows] = np.minimum(1, most / np.bincount(codes)[codes])
        return weights

    def _labelled_batches(self, model: Any) -> Batches:
        if not (rows := self._labelled_rows(schema.of_model(model).unlabeled)).any():
            raise ValueError(
                "scANVI has no labelled training row to learn from: give the data module a "
                "labels_key, whose column has other values than unlabeled_category"
            )
        settings = shares.in_order(self._sampler, None, self.batch_size)._settings()
        seed = self.state_dict()["position"]["seed"]
        sampler: Sampler = RandomSampler(
            settings["chunk_size"],
            settings["preload_nchunks"],
            self.batch_size,
            replacement=True,
            num_samples=_PASS_BATCHES * self.batch_size,
            mask=rows,
            weights=self._label_weights(rows),
            rng=np.random.default_rng(int(seed)),
        )
        if (ranks := self._ranks())[1] > 1:
            sampler = DistributedSampler(sampler, dist_info=lambda: ranks)
        return Batches(self._open(sampler), self._convert, int(rows.sum()))


def _known_labels(model: Any) -> list[str]:
    """Return the column of labels of a scANVI model; nothing for any other."""
    known = None if model is None else schema.of_model(model)
    return [] if known is None or known.unlabeled is None else list(known.keys(LABELS))


class _Endless:
    """One pass after another, so that the number of a training step says which batch it gets."""

    def __init__(self, batches: Batches) -> None:
        self._batches = batches
        self._rest = _passes(batches, 0)
        self._next_step = 0

    def at(self, step: int) -> dict[str, Any]:
        if step != self._next_step:
            first, done = divmod(step, len(self._batches))
            self._rest = itertools.islice(_passes(self._batches, first), done, None)
        self._next_step = step + 1
        return next(self._rest)


def _passes(batches: Batches, first: int) -> Iterator[dict[str, Any]]:
    for epoch in itertools.count(first):
        batches.loader.set_epoch(epoch)
        yield from batches
