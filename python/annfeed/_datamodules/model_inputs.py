"""From a loader's batch to the keyword arguments of a model of Hugging Face."""

import random
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from annfeed._datamodules.tensors import as_tensors

_IGNORED_LABEL = -100
_TOKEN_NAMES = {"ids": "input_ids", "mask": "attention_mask"}


@dataclass
class ModelInputs:
    """Names a batch's entries, leaves out those that the model lacks, and collates them."""

    accepted: Collection[str] | None  # None for all
    collate: Callable[[list[dict[str, Any]]], Any] | None
    seed: tuple[int, ...]

    def __call__(self, batch: Any, epoch: int, step: int) -> dict[str, Any]:
        if not isinstance(batch, Mapping):
            raise TypeError(
                f"the loader's transform must return a dict of the model's arguments, not a "
                f"{type(batch).__name__}"
            )
        offered = _named_for_models(as_tensors(dict(batch)))
        inputs = {k: v for k, v in offered.items() if self.accepted is None or k in self.accepted}
        if not inputs.keys() - {"labels"}:
            raise ValueError(
                f"the model takes {sorted(self.accepted or ())}, but the batches have "
                f"{list(offered)}: give the loader tokens=, or a transform= that returns the "
                "model's arguments"
            )
        if self.collate is None:
            return inputs
        # A resumed trainer restores the global generators only after it has fetched batches.
        with _own_draws(
            int(np.random.SeedSequence((*self.seed, epoch, step)).generate_state(1)[0])
        ):
            return dict(self.collate(_rows_of(inputs)))


@contextmanager
def _own_draws(seed: int) -> Iterator[None]:
    """Seed the global generators, and then put them back as they were."""
    python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        with torch.random.fork_rng(devices=[]):
            random.seed(seed)
            np.random.seed(seed)  # noqa: NPY002
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002


def _named_for_models(batch: dict[str, Any]) -> dict[str, Any]:
    tokens, codes = batch.pop("tokens", {}), batch.pop("codes", {})
    named = {_TOKEN_NAMES.get(name, name): values for name, values in tokens.items()} | codes
    if "attention_mask" in named:
        named["attention_mask"] = named["attention_mask"].long()
    if len(codes) == 1:
        [labels] = codes.values()
        named["labels"] = labels.masked_fill(labels < 0, _IGNORED_LABEL)
    return {**named, **batch}


def _rows_of(values: Any) -> list[Any]:
    if isinstance(values, Mapping):
        columns = map(_rows_of, values.values())
        return [dict(zip(values, row, strict=True)) for row in zip(*columns, strict=True)]
    if isinstance(values, pd.DataFrame):
        return values.to_dict("records")
    return list(values.to_dense() if hasattr(values, "to_dense") else values)
