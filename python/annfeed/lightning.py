"""A data module for PyTorch Lightning."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

try:
    from lightning.fabric.plugins.environments.lightning import LightningEnvironment
    from lightning.pytorch import LightningDataModule
except ImportError as error:
    raise ImportError(
        f"this part of annfeed needs Lightning: pip install 'annfeed[lightning]' ({error})"
    ) from error

from annfeed import _arguments, _core
from annfeed._arguments import PathLike
from annfeed._datamodules import held_out, set_parts, shares
from annfeed._datamodules.tensors import as_tensors
from annfeed._datamodules.trainer_batches import Batches, TrainingBatches
from annfeed._datamodules.turns import Turns
from annfeed.abc import Sampler
from annfeed.collection import DatasetCollection
from annfeed.loader import Loader
from annfeed.samplers import SetSampler
from annfeed.samplers._choice import SAMPLER_DEFAULTS
from annfeed.samplers._distributed import planned_part
from annfeed.samplers._position import Ranks
from annfeed.types import LoaderOutput

__all__ = ["DataModule"]

_SAMPLING = [*SAMPLER_DEFAULTS, "batch_sampler", "shuffle", "drop_last", "rng", "mask"]
_OF_DATALOADER = "num_workers", "persistent_workers", "prefetch_factor", "pin_memory"


class DataModule(LightningDataModule):
    """Feeds a Lightning trainer that trains, validates, tests or predicts, on any number of ranks.

    Each epoch has a new order, and checkpoints hold the position in it.
    :doc:`The guide </docs/guides/lightning>` has a whole example.

    Example:
        >>> data = DataModule("atlas.zarr", holdout=0.1, holdout_by="donor", batch_size=512)
        >>> trainer.fit(model, data)

    Args:
        data: A `DatasetCollection`, or one or more paths or URLs. Only a collection can bring
            `storage_options` along.
        holdout: The rows to validate on. Give a fraction, some values of `holdout_by`, booleans, or
            a dict of conditions as for `DatasetCollection.mask`. By default there is no validation.
        test: The rows to test on, in the same forms. They are in no other part, and 1.0 takes all
            rows.
        holdout_by: Columns of `obs` whose groups, such as donors, each go to one part whole.
        holdout_seed: The seed that decides which rows or groups make up a fraction.
        x: The matrix to load, as for `Loader.add_paths`.
        obs: The columns of `batch["obs"]`. By default there are none, and None gives all. To get
            labels as tensors, use `codes`.
        var: The genes to load, as for `Loader.add_paths`.
        missing: With `"zero"`, a gene in `var` that no input has keeps its column.
        allow_files: Further folders from which the files may take values.
        evaluation: The arguments of `Loader` that differ outside training, such as
            `{"thin": None}`.
        **arguments: Any arguments of `Loader`. By default the rows are shuffled, with seed 0. A
            `batch_sampler` draws the training rows, and its mask holds for all parts.

    Attributes:
        train_mask: For each row, whether it is for training.
        val_mask: For each row, whether it is for validation.
        test_mask: For each row, whether it is for testing.
        n_obs: The number of rows in the data.
        n_var: The number of genes, as in `Loader.n_var`.
        var: The data frame of the genes, as in `Loader.var`.
        categories: What the codes stand for, as in `Loader.categories`.
    """

    def __init__(
        self,
        data: DatasetCollection | PathLike | Iterable[PathLike],
        *,
        holdout: held_out.Part = None,
        test: held_out.Part = None,
        holdout_by: str | Iterable[str] | None = None,
        holdout_seed: int = 0,
        x: str | Mapping[Any, str] = "X",
        obs: Iterable[str] | None = (),
        var: Literal["union", "intersection"] | Iterable[str] | None = None,
        missing: Literal["zero"] | None = None,
        allow_files: _arguments.AllowFiles = None,
        evaluation: Mapping[str, Any] | None = None,
        **arguments: Any,
    ) -> None:
        super().__init__()
        if arguments.setdefault("to", "torch") != "torch":
            raise ValueError(f"Lightning takes tensors, so to cannot be {arguments['to']!r}")
        if given := [name for name in _OF_DATALOADER if name in arguments]:
            raise TypeError(
                f"leave out {', '.join(given)}: {type(self).__name__} uses no DataLoader, but "
                "reads ahead on threads of its own, whose number threads= sets"
            )
        sampling = {name: arguments.pop(name) for name in _SAMPLING if name in arguments}
        self._sampler = _training_sampler(sampling)
        self._paths = held_out.as_paths(data)
        allowed = _arguments.folders(allow_files) + getattr(data, "_allowed", ())
        selection = {"x": x, "obs": obs, "var": var, "missing": missing, "allow_files": allowed}
        self._selection, self._arguments = _reusable(selection), _reusable(arguments)
        self._evaluation = _reusable(dict(evaluation or {}))
        if fixed := [name for name in self._evaluation if name in (*_SAMPLING, "to")]:
            raise ValueError(f"evaluation changes how rows are loaded, so it cannot have {fixed}")
        Loader(**self._arguments | self._evaluation)  # A wrong one shows now, not after an epoch.

        whole = self._open(self._sampler)
        self.n_obs, self.n_var = whole.n_obs, whole.n_var
        self.var: pd.DataFrame | None = whole.var
        self.categories: dict[str, pd.Index[Any]] = whole.categories
        groups = self._open_codes(() if holdout_by is None else holdout_by)
        parts = {"holdout": holdout, "test": test}
        held = held_out.choose(groups, self._paths, parts, holdout_seed, self._open_obs)
        self._members = shares.selected(whole, whole.batch_sampler.mask)
        self.train_mask, self.val_mask, self.test_mask = self._divide(*held)
        if self.train_mask.any():
            self._restrict_sampler()
        self._training: dict[tuple[int, int], TrainingBatches] = {}

    def __str__(self) -> str:
        """Give the numbers of rows and genes, and the batch size."""
        tested = f", {self.test_mask.sum()} test" if self.test_mask.any() else ""
        return (
            f"{type(self).__name__}: {self.train_mask.sum()} training{tested} and "
            f"{self.val_mask.sum()} validation rows of {self.n_var} genes, in batches of "
            f"{self.batch_size}"
        )

    @property
    def batch_size(self) -> int:
        """The rows in a batch. You can set it for the dataloaders that are asked for next."""
        return self._sampler.batch_size or len(self._turns().first_batches(self.n_obs)[0])

    @batch_size.setter
    def batch_size(self, value: int) -> None:
        size, planned = _arguments.positive("batch_size", value), planned_part(self._sampler)
        # Lightning's tuner goes past the number of rows, where drop_last would leave no batch.
        limit = self._epoch_rows() if planned and planned._drop_last else size
        shares.resize(self._sampler, min(size, limit))

    def train_dataloader(self) -> TrainingBatches:
        """Return this rank's training batches. All ranks have the same number of them."""
        if not self.train_mask.any():
            raise ValueError("test takes all the rows, and leaves none for training")
        ranks = self._ranks()
        batches = earlier = self._training.get(ranks)
        if batches is None or batches.loader.batch_sampler.batch_size != self._sampler.batch_size:
            batches = self._training[ranks] = self._training_batches(*ranks)
            if earlier is not None:
                batches.follow(earlier)
        batches.serve(self.trainer)
        return batches

    def val_dataloader(self) -> Batches | list[Batches]:
        """Return this rank's validation batches, in stored order or as sets.

        Each row is on one rank, and all ranks have the same number of batches.
        """
        return self._to_evaluate(self.val_mask) if self.val_mask.any() else []

    def test_dataloader(self) -> Batches:
        """Return this rank's test batches, which are made like those for validation."""
        if not self.test_mask.any():
            raise ValueError(
                "the DataModule has no test rows: give it test=, such as 0.1, or 1.0 for all rows"
            )
        return self._to_evaluate(self.test_mask)

    def predict_dataloader(self) -> Batches:
        """Return this rank's share of the rows of all parts, with `batch["index"]`."""
        return self._to_evaluate(self._members, return_index=True)

    def state_dict(self) -> dict[str, Any]:
        """Return the position in the training data, which Lightning puts in its checkpoints."""
        if not self.train_mask.any():
            return {}
        batches = self._training.get(self._ranks())
        return (self.train_dataloader() if batches is None else batches).state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Go on from the position in `state_dict`, unless the model is only being evaluated."""
        if self.trainer is None or self.trainer.state.fn in (None, "fit"):
            self.train_dataloader().load_state_dict(state_dict)

    def _convert(self, batch: LoaderOutput[Any]) -> Any:
        return as_tensors(batch)

    def _divide(self, val: shares.Rows, test: shares.Rows) -> list[shares.Rows]:
        sets, cells = None, self._members
        if isinstance(self._sampler, SetSampler):
            sets, self._groups = self._sampler, self._sampler._groups_of_rows(self.n_obs)
            cells = cells & (self._groups >= 0)
        parts = []
        for name, rows, is_wanted in [
            ("training", ~val & ~test, not test.all()),
            ("validation", val & ~test, val.any()),
            ("testing", test, test.any()),
        ]:
            if is_wanted and not (rows & cells).any():
                raise ValueError(f"the mask and the held-out rows leave no rows for {name}")
            parts.append(self._members & rows)
        self._training_cells = int((parts[0] & cells).sum())
        return set_parts.with_controls(sets, parts) if sets else parts

    def _restrict_sampler(self) -> None:
        is_own = planned_part(self._sampler) is None
        if not is_own or self._allowed() is not None:
            self._sampler.mask = self.train_mask
        try:
            if is_own:
                self._turns().first_batches(self.n_obs)
            batches = self._sampler.n_batches(self.n_obs)
        except (AttributeError, TypeError) as error:
            error.add_note("To hold rows out, DataModule sets a sampler's mask to booleans.")
            raise
        if batches == 0:
            raise ValueError("the training rows do not fill a batch: lower batch_size")

    def _allowed(self) -> shares.Rows | None:
        return self.train_mask if self.val_mask.any() or self.test_mask.any() else None

    def _turns(self) -> Turns:
        return Turns(self._sampler, Ranks(), self._allowed())

    def _epoch_rows(self) -> int:
        planned = planned_part(self._sampler)
        return (planned._num_samples if planned else 0) or self._training_cells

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

    def _open(self, sampler: Sampler, **changes: Any) -> Loader:
        arguments = self._arguments | changes
        if arguments.get("threads") is None:
            arguments["threads"] = self._default_threads()
        return Loader(batch_sampler=sampler, **arguments).add_paths(self._paths, **self._selection)

    def _open_codes(self, columns: str | Iterable[str]) -> Loader:
        return Loader(codes=columns).add_paths(self._paths, **self._selection)

    def _open_obs(self, columns: Iterable[str]) -> Loader:
        selection: dict[str, Any] = self._selection | {"obs": columns}
        return Loader().add_paths(self._paths, **selection)

    def _in_order(self, rows: NDArray[np.int64] | None, batch_size: int) -> Batches:
        loader = self._open(shares.in_order(self._sampler, rows, batch_size), **self._evaluation)
        return Batches(loader, self._convert, self.n_obs if rows is None else len(rows))

    def _to_evaluate(self, mask: shares.Rows, **changes: Any) -> Batches:
        (rank, total), rows = self._ranks(), np.flatnonzero(mask)
        if isinstance(self._sampler, SetSampler):
            size = self._sampler._set_size
            share, sets = set_parts.share_of_rank(self._groups, mask, size, Ranks(rank, total))
            sampler: Sampler = set_parts.fixed(self._sampler, share, Ranks(), seed=rank)
            in_batch = _even_batch_size(sets, total, self._sampler._sets_per_batch)
            shares.resize(sampler, in_batch * size)
        elif len(rows) < total:
            raise ValueError(f"{len(rows)} row(s) to evaluate are too few for {total} ranks")
        else:
            batch_size = _even_batch_size(len(rows), total, self.batch_size)
            rows = np.array_split(rows, total)[rank]
            sampler = shares.in_order(self._sampler, rows, batch_size, rank)
        return Batches(self._open(sampler, **self._evaluation | changes), self._convert, len(rows))

    def _training_batches(self, rank: int, total: int) -> TrainingBatches:
        share = shares.for_training(
            self._open(self._sampler),
            self._sampler,
            Ranks(rank, total, equal=True) if self.trainer and total > 1 else Ranks(),
            lambda state: self.trainer.strategy.broadcast(state) if self.trainer else state,
            self._allowed(),
        )
        return TrainingBatches(share, self._convert, self._epoch_rows(), total)


def _training_sampler(sampling: dict[str, Any]) -> Sampler:
    if sampling.get("batch_sampler") is None:
        sampling = {"shuffle": True, "rng": np.random.default_rng(0)} | sampling
    return shares.undivided(Loader(**sampling))


def _reusable(arguments: dict[str, Any]) -> dict[str, Any]:
    return {
        name: tuple(value) if isinstance(value, Iterator) else value
        for name, value in arguments.items()
    }


def _even_batch_size(rows: int, ranks: int, wanted: int) -> int:
    """Return a size, `wanted` or just below, at which shares a row apart have as many batches."""
    share, left_over = divmod(rows, ranks)
    sizes = itertools.chain(range(wanted, 0, -1), itertools.count(wanted + 1))
    return next(size for size in sizes if not left_over or share % size)
