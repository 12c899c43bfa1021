"""A data module for PyTorch Lightning."""

import copy
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

try:
    import torch
    from lightning.fabric.plugins.environments.lightning import LightningEnvironment
    from lightning.pytorch import LightningDataModule
except ImportError as error:
    raise ImportError(
        f"this part of annfeed needs Lightning: pip install 'annfeed[lightning]' ({error})"
    ) from error

from annfeed import _arguments, _core
from annfeed._arguments import PathLike
from annfeed._datamodules import held_out
from annfeed._datamodules.trainer_batches import Batches, TrainingBatches
from annfeed.abc import Sampler
from annfeed.collection import DatasetCollection
from annfeed.loader import Loader
from annfeed.samplers import DistributedSampler, SequentialSampler
from annfeed.samplers._choice import SAMPLER_DEFAULTS
from annfeed.samplers._distributed import planned_part
from annfeed.samplers._planned import PlannedSampler
from annfeed.types import LoaderOutput

__all__ = ["DataModule"]

_SAMPLING = [*SAMPLER_DEFAULTS, "batch_sampler", "shuffle", "drop_last", "rng"]


class DataModule(LightningDataModule):
    """Training and validation batches for a `Trainer`, on any number of ranks.

    Each epoch has a new order, and checkpoints hold the position in it. A batch is the loader's,
    as torch tensors, without `var` and without the entries that are None.

    Args:
        data: A collection, or one or more paths.
        holdout: The fraction of the rows to validate on, or the values of `holdout_by` whose rows
            are those. By default there is no validation.
        holdout_by: obs columns whose groups, such as donors, each go to one side whole.
        holdout_seed: Decides which rows or groups make up a fraction.
        x: As for `Loader.add_paths`.
        obs: The columns of `batch["obs"]`: none by default, and all with None. `codes` gives
            labels as tensors.
        var: As for `Loader.add_paths`.
        allow_files: As for `Loader.add_paths`.
        **arguments: Those of `Loader`. By default it shuffles, with seed 0. A `batch_sampler` must
            be one of annfeed's; it draws the training rows, and its mask holds for both sides.

    Attributes:
        train_mask: For each row, whether it is for training.
        val_mask: For each row, whether it is for validation.
        n_obs: The number of rows in the data.
        n_var: As for `Loader`, like `var` and `categories`.

    Example:
        >>> data = DataModule("atlas.zarr", holdout=0.1, holdout_by="donor", batch_size=512)
        >>> trainer.fit(model, data)
    """

    def __init__(
        self,
        data: DatasetCollection | PathLike | Iterable[PathLike],
        *,
        holdout: float | Iterable[Any] | None = None,
        holdout_by: str | Iterable[str] | None = None,
        holdout_seed: int = 0,
        x: str | Mapping[Any, str] = "X",
        obs: Iterable[str] | None = (),
        var: Literal["union", "intersection"] | Iterable[str] | None = None,
        allow_files: _arguments.AllowFiles = None,
        **arguments: Any,
    ) -> None:
        super().__init__()
        if arguments.setdefault("to", "torch") != "torch":
            raise ValueError(f"Lightning takes tensors, so to cannot be {arguments['to']!r}")
        sampling = {name: arguments.pop(name) for name in _SAMPLING if name in arguments}
        self._sampler = _training_sampler(sampling)
        self._paths = held_out.as_paths(data)
        allowed = _arguments.folders(allow_files) + getattr(data, "_allowed", ())
        self._selection = _reusable({"x": x, "obs": obs, "var": var, "allow_files": allowed})
        self._arguments = _reusable(arguments)

        whole = self._open(self._sampler)
        self.n_obs, self.n_var = whole.n_obs, whole.n_var
        self.var: pd.DataFrame | None = whole.var
        self.categories: dict[str, pd.Index[Any]] = whole.categories
        groups = self._open_codes(() if holdout_by is None else holdout_by)
        held = held_out.choose(groups, self._paths, holdout, holdout_seed)
        members = _members(self._sampler, self.n_obs)
        self.train_mask, self.val_mask = members & ~held, members & held
        if not self.train_mask.any() or (held.any() and not self.val_mask.any()):
            raise ValueError("the holdout leaves no rows for training, or none for validation")
        self._sampler.mask = self.train_mask
        if self._sampler.n_batches(self.n_obs) == 0:
            raise ValueError("the training rows do not fill a batch: lower batch_size")
        self._training: dict[tuple[int, int], TrainingBatches] = {}

    def __str__(self) -> str:
        """Give the numbers of rows and genes, and the batch size."""
        return (
            f"{type(self).__name__}: {self.train_mask.sum()} training and {self.val_mask.sum()} "
            f"validation rows of {self.n_var} genes, in batches of {self.batch_size}"
        )

    @property
    def batch_size(self) -> int:
        """The rows in a batch. A new value holds for the dataloaders that are asked for next."""
        return self._sampler.batch_size

    @batch_size.setter
    def batch_size(self, value: int) -> None:
        size = _arguments.positive("batch_size", value)
        # Lightning's tuner goes past the number of rows, where drop_last would leave no batch.
        limit = self._epoch_rows() if self._sampler._drop_last else size
        self._sampler._batch_size = min(size, limit)

    def train_dataloader(self) -> TrainingBatches:
        """Return this rank's training batches. All ranks have the same number of them."""
        ranks = self._ranks()
        batches = earlier = self._training.get(ranks)
        if batches is None or batches.loader.batch_sampler.batch_size != self.batch_size:
            batches = self._training[ranks] = self._training_batches(ranks)
            if earlier is not None:
                batches.follow(earlier)
        batches.trainer = self.trainer
        return batches

    def val_dataloader(self) -> Batches | list[Batches]:
        """Return this rank's validation batches, in stored order.

        Each row is on exactly one rank, and all ranks have the same number of batches.
        """
        rows = np.flatnonzero(self.val_mask)
        if not len(rows):
            return []
        rank, total = self._ranks()
        if len(rows) < total:
            raise ValueError(f"{len(rows)} validation row(s) are too few for {total} ranks")
        batch_size = _even_batch_size(len(rows), total, self._sampler.batch_size)
        return self._in_order(np.array_split(rows, total)[rank], batch_size)

    def state_dict(self) -> dict[str, Any]:
        """Return the position in the training data, which Lightning puts in its checkpoints."""
        batches = self._training.get(self._ranks())
        return (self.train_dataloader() if batches is None else batches).state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Go on from a position, unless the checkpoint is loaded only to evaluate its model."""
        if self.trainer is None or self.trainer.state.fn in (None, "fit"):
            self.train_dataloader().load_state_dict(state_dict)

    def _convert(self, batch: LoaderOutput[Any]) -> dict[str, Any]:
        # Lightning looks for the batch size in every entry, and complains of all but tensors.
        kept = {key: value for key, value in batch.items() if value is not None and key != "var"}
        if "raw" in kept:
            kept["raw"] = {"X": batch["raw"]["X"]}
        if "index" in kept:
            kept["index"] = torch.as_tensor(kept["index"])
        return kept

    def _epoch_rows(self) -> int:
        return self._sampler._num_samples or int(self.train_mask.sum())

    def _ranks(self) -> tuple[int, int]:
        # Not the world size: ranks that share one copy of a model must get the same batches.
        found = self.trainer.distributed_sampler_kwargs if self.trainer else None
        return (found["rank"], found["num_replicas"]) if found else (0, 1)

    def _default_threads(self) -> int | None:
        # The C library learns from other launchers how many ranks share the machine.
        environment = self.trainer and getattr(self.trainer.strategy, "cluster_environment", None)
        if self.trainer is None or not isinstance(environment, LightningEnvironment):
            return None
        return max(1, _core.default_threads() // self.trainer.num_devices)

    def _open(self, sampler: Sampler) -> Loader:
        arguments = dict(self._arguments)
        if arguments.get("threads") is None:
            arguments["threads"] = self._default_threads()
        return Loader(batch_sampler=sampler, **arguments).add_paths(self._paths, **self._selection)

    def _open_codes(self, columns: str | Iterable[str]) -> Loader:
        return Loader(codes=columns).add_paths(self._paths, **self._selection)

    def _in_order(self, rows: NDArray[np.int64] | None, batch_size: int) -> Batches:
        settings = self._sampler._settings()
        window = settings["chunk_size"], settings["preload_nchunks"]
        return Batches(self._open(SequentialSampler(*window, batch_size, mask=rows)), self._convert)

    def _training_batches(self, ranks: tuple[int, int]) -> TrainingBatches:
        if self.trainer is None or ranks[1] == 1:
            loader = self._open(copy.deepcopy(self._sampler))
            return TrainingBatches(loader, self._convert, self._epoch_rows())
        loader = self._open(DistributedSampler(self._sampler, dist_info=lambda: ranks))
        # This brings the first rank's seed, and refuses other data, arguments or holdouts.
        first = self.trainer.strategy.broadcast(loader.state_dict())
        try:
            loader.load_state_dict(first)
        except ValueError as error:
            raise ValueError(
                f"rank {ranks[0]} has other data or another holdout than rank 0: give all ranks "
                "the same DataModule arguments"
            ) from error
        loader.batch_sampler.validate(self.n_obs)
        return TrainingBatches(loader, self._convert, self._epoch_rows())


def _training_sampler(sampling: dict[str, Any]) -> PlannedSampler:
    if sampling.get("batch_sampler") is None:
        sampling = {"shuffle": True, "rng": np.random.default_rng(0)} | sampling
    sampler = Loader(**sampling).batch_sampler
    planned = planned_part(sampler)
    if planned is None or planned is not sampler:
        raise TypeError(
            "batch_sampler must be one of annfeed's own, and not a DistributedSampler: the "
            "DataModule gives it the training rows and shares it out among the ranks"
        )
    return copy.deepcopy(planned)


def _reusable(arguments: dict[str, Any]) -> dict[str, Any]:
    return {
        name: tuple(value) if isinstance(value, Iterator) else value
        for name, value in arguments.items()
    }


def _members(sampler: PlannedSampler, n_obs: int) -> NDArray[np.bool_]:
    first, end, chosen = sampler._members(n_obs)
    members = np.zeros(n_obs, bool)
    members[first:end] = True if chosen is None else chosen
    return members


def _even_batch_size(rows: int, ranks: int, wanted: int) -> int:
    """Return a size, `wanted` or just below, at which shares a row apart have as many batches."""
    share, left_over = divmod(rows, ranks)
    sizes = itertools.chain(range(wanted, 0, -1), itertools.count(wanted + 1))
    return next(size for size in sizes if not left_over or share % size)
