"""Samplers that read rows chunk by chunk, whatever their class."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from annfeed._inputs import row_names
from annfeed.samplers._planned import PlannedSampler


class SequentialSampler(PlannedSampler):
    """Gives every row once, in stored order.

    Args:
        chunk_size: The number of neighbouring rows that are read together.
        preload_nchunks: The number of chunks in a window. The loader holds two windows.
        batch_size: Rows in a batch. Only the last batch of an epoch can be short.
        drop_last: Whether to leave out the last batch if it is short.
        mask: The rows that take part, as a slice, booleans or row numbers. A Series of booleans is
            matched by row name. Default: all rows.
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
        """Whether the order is random, which here it never is."""
        return False


class RandomSampler(PlannedSampler):
    """Gives the rows in a new random order in each epoch.

    It takes the chunks in random order, and mixes the rows of each window.

    Example:
        >>> train, validation = annfeed.DatasetCollection("atlas.zarr").split()
        >>> sampler = annfeed.samplers.RandomSampler(512, 32, batch_size=4096, mask=train)
        >>> loader = annfeed.Loader(batch_sampler=sampler).add_paths("atlas.zarr")

    Args:
        chunk_size: The number of neighbouring rows that are read together.
        preload_nchunks: The number of chunks in a window. The loader holds two windows.
        batch_size: Rows in a batch. Only the last batch of an epoch can be short.
        replacement: Whether to draw each chunk independently, so that rows can repeat.
        num_samples: Rows in an epoch. Default: as many as take part.
        drop_last: Whether to leave out the last batch if it is short.
        mask: The rows that take part, as for `Loader`. Default: all rows.
        rng: A NumPy generator, from which the seed is drawn once.
        weights: A number for each row of the data. Rows are then drawn with replacement, in
            proportion to their weights. A Series is matched by row name. Uneven weights cost
            :doc:`extra reads </docs/reference/samplers>`.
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
