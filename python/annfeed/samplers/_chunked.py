"""Samplers that read rows chunk by chunk, whatever their class."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from annfeed._inputs import row_names
from annfeed.samplers._planned import PlannedSampler


class SequentialSampler(PlannedSampler):
    """Every row once, in stored order.

    Args:
        chunk_size: Neighbouring rows that are read together.
        preload_nchunks: Chunks in a window. The loader holds two windows.
        batch_size: Rows in a batch. Only an epoch's last batch can be short.
        drop_last: Leave out a last batch that is short.
        mask: The rows that take part, as a slice, booleans or row numbers; all by default.
            A Series of booleans goes by the row names in its index.
    """

    def __init__(
        self,
        chunk_size: int,
        preload_nchunks: int,
        batch_size: int,
        *,
        drop_last: bool = False,
        mask: slice | ArrayLike | None = None,
    ) -> None:
        super().__init__(chunk_size, preload_nchunks, batch_size, drop_last=drop_last, mask=mask)

    @property
    def shuffle(self) -> bool:
        """False."""
        return False


class RandomSampler(PlannedSampler):
    """Chunks in random order, with the rows of each window mixed; another order each epoch.

    Args:
        chunk_size: Neighbouring rows that are read together.
        preload_nchunks: Chunks in a window. The loader holds two windows.
        batch_size: Rows in a batch. Only an epoch's last batch can be short.
        replacement: Draw each chunk independently, so that rows can repeat.
        num_samples: Rows in an epoch; by default as many as take part.
        drop_last: Leave out a last batch that is short.
        mask: The rows that take part, as a slice, booleans or row numbers; all by default.
            A Series of booleans goes by the row names in its index.
        rng: Gives the seed, which is drawn here, once.
        weights: One for each row of the data, which is then drawn in proportion to it, with
            replacement. For each row drawn, largest weight / mean weight rows are read, but at
            most 8; heavier rows than that repeat within a window. A Series goes by name.
    """

    def __init__(
        self,
        chunk_size: int,
        preload_nchunks: int,
        batch_size: int,
        *,
        replacement: bool = False,
        num_samples: int | None = None,
        drop_last: bool = False,
        mask: slice | ArrayLike | None = None,
        rng: np.random.Generator | None = None,
        weights: ArrayLike | None = None,
    ) -> None:
        self._weights = (
            None if weights is None else row_names.with_names(weights, np.array(weights, float))
        )
        if self._weights is not None and self._weights.ndim != 1:
            raise ValueError("weights must be a flat array with one number for each row")
        self._replacement = bool(replacement) or weights is not None
        super().__init__(
            chunk_size,
            preload_nchunks,
            batch_size,
            drop_last=drop_last,
            mask=mask,
            rng=rng,
            num_samples=num_samples,
        )

    def _arrays(self, n_obs: int) -> tuple[NDArray[Any] | None, ...]:
        if self._weights is None:
            return super()._arrays(n_obs)
        return self._in_order("weights", self._weights, n_obs), None, None
