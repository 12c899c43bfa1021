"""Samplers that read a range of rows chunk by chunk."""

import numpy as np

from annfeed import _arguments, _core
from annfeed.samplers._planned import PlannedSampler


class _ChunkedSampler(PlannedSampler):
    _drop_last: bool
    _replacement: bool = False
    _num_samples: int | None = None

    def _plan(self, n_obs: int) -> _core.Plan:
        first_row, end_row = self._row_range(n_obs)
        return _core.Plan(
            first_row=first_row,
            end_row=end_row,
            batch_size=self._batch_size,
            chunk_size=self._chunk_size,
            preload_nchunks=self._preload_nchunks,
            shuffle=self.shuffle,
            drop_last=self._drop_last,
            replacement=self._replacement,
            num_samples=self._num_samples or 0,
            seed=self._seed,
            epoch=self._epoch,
        )


class SequentialSampler(_ChunkedSampler):
    """Every row once, in stored order.

    Args:
        chunk_size: Neighbouring rows that are read together.
        preload_nchunks: Chunks in a window. The loader holds two windows.
        batch_size: Rows in a batch. Only an epoch's last batch can be short.
        drop_last: Leave out a last batch that is short.
        mask: The range of rows that take part; all by default.
    """

    def __init__(
        self,
        chunk_size: int,
        preload_nchunks: int,
        batch_size: int,
        *,
        drop_last: bool = False,
        mask: slice | None = None,
    ) -> None:
        super().__init__(chunk_size, preload_nchunks, batch_size, mask, None)
        self._drop_last = drop_last

    @property
    def shuffle(self) -> bool:
        """False."""
        return False


class RandomSampler(_ChunkedSampler):
    """Chunks in random order, with the rows of each window mixed; another order each epoch.

    Args:
        chunk_size: Neighbouring rows that are read together.
        preload_nchunks: Chunks in a window. The loader holds two windows.
        batch_size: Rows in a batch. Only an epoch's last batch can be short.
        replacement: Draw each chunk independently, so that rows can repeat.
        num_samples: Rows in an epoch; by default as many as take part.
        drop_last: Leave out a last batch that is short.
        mask: The range of rows that take part; all by default.
        rng: Gives the seed, which is drawn here, once.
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
        mask: slice | None = None,
        rng: np.random.Generator | None = None,
    ) -> None:
        super().__init__(chunk_size, preload_nchunks, batch_size, mask, rng)
        self._drop_last = drop_last
        self._replacement = replacement
        if num_samples is not None:
            self._num_samples = _arguments.positive("num_samples", num_samples)

    @property
    def shuffle(self) -> bool:
        """True."""
        return True
