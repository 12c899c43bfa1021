"""The base class for samplers of your own."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np

from annfeed import _requests
from annfeed._text import call_text
from annfeed.types import LoadRequest

__all__ = ["Sampler"]


class Sampler(ABC):
    """The base of all samplers, which decide the rows of each batch.

    A sampler of your own defines `batch_size`, `shuffle`, `n_batches`, `validate` and the generator
    `_sample(n_obs)`, which yields a `LoadRequest` for each window of one epoch.
    :doc:`The samplers' rules </docs/reference/samplers>` say what it must do to resume, and to work
    with several processes.
    """

    _mask: Any = slice(0, None)
    _rng: np.random.Generator | None = None
    _mixing_seed: int | None = None

    def __repr__(self) -> str:
        return call_text(self, self._repr_facts)

    def _repr_facts(self) -> dict[str, Any]:
        return {"batch_size": self.batch_size, "shuffle": self.shuffle}

    @property
    def mask(self) -> Any:
        """The rows that take part. You can set it."""
        return self._mask

    @mask.setter
    def mask(self, value: Any) -> None:
        self._mask = value

    @property
    def rng(self) -> np.random.Generator | None:
        """The NumPy generator from which the sampler draws. You can set it."""
        return self._rng

    @rng.setter
    def rng(self, value: np.random.Generator | None) -> None:
        self._rng = value

    @property
    @abstractmethod
    def batch_size(self) -> int | None:
        """The rows in a batch, for requests that have no splits."""

    @property
    @abstractmethod
    def shuffle(self) -> bool:
        """Whether to mix the rows of a request that has no splits."""

    @abstractmethod
    def n_batches(self, n_obs: int) -> int:
        """Return the number of batches in an epoch over data with `n_obs` rows."""

    @abstractmethod
    def validate(self, n_obs: int) -> None:
        """Raise a `ValueError` if the sampler cannot work on data with `n_obs` rows."""

    @abstractmethod
    def _sample(self, n_obs: int) -> Iterator[LoadRequest]:
        """Yield the requests of one epoch, with or without splits."""

    def sample(self, n_obs: int) -> Iterator[LoadRequest]:
        """Check `n_obs`, and then yield the requests of one epoch, each with its splits."""
        self.validate(n_obs)
        requests = self._sample(n_obs)
        try:
            for request in requests:
                yield request if "splits" in request else self._with_splits(request, n_obs)
        finally:
            if isinstance(requests, Generator):
                requests.close()

    def _next_mixing_seed(self) -> int:
        """Return what mixes the next request. A saved state holds it, to go on within that one."""
        if self._mixing_seed is None:
            self._mixing_seed = int((self.rng or np.random).random() * 2**53)
        return self._mixing_seed

    def _with_splits(self, request: LoadRequest, n_obs: int) -> LoadRequest:
        if self.batch_size is None or self.shuffle is None:
            raise ValueError("a sampler whose requests have no splits needs batch_size and shuffle")
        positions = np.arange(len(_requests.requested_rows(request, n_obs)))
        if self.shuffle:
            np.random.default_rng(self._next_mixing_seed()).shuffle(positions)
            self._mixing_seed = None
        return {**request, "splits": _requests.split(positions, self.batch_size)}
