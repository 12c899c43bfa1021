"""Loaders as Lightning's loops need them.

Lightning calls `iter()` more often than it has epochs, and before it knows which epoch a resumed
run is in. So these iterators are generators, which do nothing until a batch is asked for.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

from lightning.pytorch import Trainer

from annfeed._datamodules import shares
from annfeed._private_apis import frameworks
from annfeed.loader import Loader
from annfeed.samplers._position import Position
from annfeed.types import LoaderOutput

Convert = Callable[[LoaderOutput[Any]], Any]
_SIZES = "batch_size", "sets_per_batch", "n_batches"


class Batches:
    """The converted batches of `loader`."""

    def __init__(self, loader: Loader, convert: Convert, rows: int) -> None:
        self.loader = loader
        self.dataset = range(rows)  # Its length stops Lightning's search for a batch size.
        self._convert = convert

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Any]:
        yield from map(self._convert, self.loader)


class TrainingBatches(Batches):
    """Gives a new epoch at each pass, and can be resumed.

    It counts epochs itself: a new trainer's count starts at 0 again.
    """

    def __init__(self, loader: Loader, convert: Convert, rows: int, ranks: int) -> None:
        super().__init__(loader, convert, rows)
        self._ranks = ranks
        self.trainer: Trainer | None = None
        self._epoch = 0
        self._has_begun = False
        self._is_resumed = False
        # The trainer's count of batches, and its total when the pass began.
        self._counted: tuple[Any, int] | None = None

    def __iter__(self) -> Iterator[Any]:
        goes_on, self._is_resumed, self._counted = self._is_resumed, False, None
        if self.trainer is not None and self.trainer.training:
            counts = frameworks.lightning_batch_counts(self.trainer)
            if counts.current.ready >= self.trainer.num_training_batches:
                return  # resumed after the last batch, to close the epoch
            goes_on = goes_on and counts.current.ready > 0
            self._counted = counts, counts.total.processed
        if self._has_begun and not goes_on:
            self._epoch += 1
        self.loader.set_epoch(self._epoch)
        self._has_begun = True
        yield from super().__iter__()
        self._epoch, self._has_begun = self._epoch + 1, False
        self.loader.set_epoch(self._epoch)

    def serve(self, trainer: Trainer | None) -> None:
        """Attach to a trainer, which is to finish the epoch that a loaded position is in."""
        self.trainer = trainer
        if trainer is not None and self._is_resumed:
            frameworks.lightning_reopen_epoch(trainer)

    def follow(self, earlier: Self) -> None:
        """Begin with the first epoch that the earlier ones have not begun."""
        earlier.loader.set_epoch(earlier._epoch + earlier._has_begun)
        self.load_state_dict(earlier.loader.state_dict())

    def state_dict(self) -> dict[str, Any]:
        """Return the position after the batches that were trained on, not merely fetched."""
        state = self.loader.state_dict()
        if self._counted is not None:
            counts, before = self._counted
            position = state["position"]
            position["batches"] = min(position["batches"], counts.total.processed - before)
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        position = Position.from_state(state["position"])
        # The tuner loads a checkpoint from before it changed the size. Only a count depends on it.
        if not position.has_begun:
            own = self.loader.state_dict()["sampler"]
            sizes = {name: own[name] for name in _SIZES if name in own}
            state = {**state, "sampler": state["sampler"] | sizes}
        self.loader.load_state_dict(state)
        # A loader whose epoch was set takes over only a position within that epoch.
        self.loader.set_epoch(position.epoch)
        self._epoch, self._has_begun = position.epoch, position.has_begun
        self._is_resumed, self._counted = True, None
        self._recount(position)

    def _recount(self, position: Position) -> None:
        """On another number of ranks, the trainer's count of batches would end the epoch early."""
        if self.trainer and position.has_begun and position.runs[-1][0] != self._ranks:
            current = frameworks.lightning_batch_counts(self.trainer).current
            shift = len(self) - shares.batches_left(self.loader) - current.processed
            for name in ("ready", "started", "processed", "completed") if current.ready else ():
                setattr(current, name, getattr(current, name) + shift)
