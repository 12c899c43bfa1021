"""Loaders as the loops of Hugging Face's Trainer need them.

Ranks wait for each other at every step. One that is a batch short takes a filler in the last step,
which changes no weight and is in no result.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from accelerate.utils import find_batch_size, recursively_apply

from annfeed._datamodules.model_inputs import ModelInputs
from annfeed.loader import Loader


class Filler(dict[str, Any]):
    """A model's inputs that must not count."""


class Steps:
    """A rank's `share` of `whole`, in as many steps as the other ranks take."""

    def __init__(
        self, share: Loader, whole: Loader, steps: int, rows: int, convert: ModelInputs
    ) -> None:
        self.share, self._whole, self._steps, self._convert = share, whole, steps, convert
        self.dataset = range(rows)  # The trainer reports its length.
        self._epoch = self._taken = self._skipped = 0

    def __len__(self) -> int:
        return self._steps

    def set_epoch(self, epoch: int) -> None:
        self.share.set_epoch(epoch)
        self._epoch, self._taken = epoch, 0

    def skip(self, steps: int) -> None:
        """Shorten the next pass, for which `share` has been given a position."""
        self._skipped = steps

    def next_step(self) -> tuple[int, int]:
        """Return its epoch, and its number in that."""
        return divmod(self._epoch * self._steps + self._taken, self._steps)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        self._taken, self._skipped, own = self._skipped, 0, len(self.share)
        batches = iter(self.share if self._taken < own else ())
        while self._taken < self._steps:
            self._taken += 1
            if self._taken <= own:
                yield self._convert(next(batches), self._epoch, self._taken)
            else:
                yield Filler(self._convert(next(iter(self._whole)), self._epoch, self._taken))


class EvaluationSteps:
    """Steps whose results are gathered from the ranks without padding or fillers."""

    def __init__(self, steps: Steps, trainer: Any) -> None:
        self._steps, self._trainer = steps, trainer
        self.dataset, self._rows = steps.dataset, 0
        self.end_of_dataloader, self.remainder = False, -1  # as on Accelerate's dataloaders

    def __len__(self) -> int:
        return len(self._steps)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        with self._in_charge():
            for step, inputs in enumerate(self._steps, start=1):
                self._rows = 0 if isinstance(inputs, Filler) else _rows_in(inputs)
                self.end_of_dataloader = step == len(self)
                yield inputs

    @contextmanager
    def _in_charge(self) -> Iterator[None]:
        trainer, state = self._trainer, self._trainer.accelerator.gradient_state
        gather, dataloaders = trainer.gather_function, state.dataloader_references
        averages = trainer.args.average_tokens_across_devices
        trainer.gather_function = partial(recursively_apply, self._gather, error_on_other_type=True)
        state.dataloader_references = [*dataloaders, self]  # Metrics by batch ask it for the end.
        # Each rank's loss is weighted by its rows, so it must be the mean over its own tokens.
        trainer.args.average_tokens_across_devices = False
        try:
            yield
        finally:
            trainer.gather_function, state.dataloader_references = gather, dataloaders
            trainer.args.average_tokens_across_devices = averages

    def _gather(self, values: torch.Tensor) -> Any:
        values, accelerator = values if values.ndim else values[None], self._trainer.accelerator
        # A loss comes repeated for a full batch, however many rows there were.
        is_cut = not self._rows or len(values) == self._trainer.args.eval_batch_size
        count = min(self._rows, len(values)) if is_cut else len(values)
        padded = accelerator.pad_across_processes(values)
        is_real = torch.arange(len(padded), device=padded.device) < count
        return accelerator.gather(padded)[accelerator.gather(is_real)]


def _rows_in(inputs: dict[str, Any]) -> int:
    return int(find_batch_size([value for value in inputs.values() if torch.is_tensor(value)]))


def without_gradient(model: Any, inputs: Any, outputs: Any) -> None:
    """A forward hook. The backward pass still runs, since the ranks exchange gradients in it."""

    def zero(output: torch.Tensor) -> torch.Tensor:
        if output.requires_grad:
            output.register_hook(torch.zeros_like)  # type: ignore[no-untyped-call]
        return output

    recursively_apply(zero, outputs)
