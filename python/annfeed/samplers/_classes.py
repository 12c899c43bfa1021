"""Samplers that draw a class first, for data that is stored in runs of one class."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from annfeed import _arguments, _core
from annfeed._inputs import row_names
from annfeed.samplers import _masks
from annfeed.samplers._planned import PlannedSampler

_NAMED_CLASSES = 10


class ClassSampler(PlannedSampler):
    """Gives batches of one class each, such as one cell type, drawn with replacement.

    Within a class every row is equally likely. The data must lie in runs of one class that are at
    least `chunk_size` rows long, as preshuffling with `groupby` makes them.

    Example:
        >>> grouped = annfeed.DatasetCollection("grouped.zarr")
        >>> grouped.add_adatas("atlas.zarr", groupby="cell_type")
        >>> classes = grouped.obs(["cell_type"])["cell_type"]
        >>> sampler = annfeed.samplers.ClassSampler(16, 256, 512, classes=classes, num_samples=9000)

    Args:
        chunk_size: The number of neighbouring rows that are read together.
        preload_nchunks: The number of chunks in a window. The loader holds two windows.
        batch_size: Rows in a batch. Only the last batch of an epoch can be short.
        classes: A categorical with the class of each row. A Series is matched by row name.
        num_samples: Rows in an epoch.
        class_weights: A number for each category, or a Series indexed by the categories. A class
            without a positive weight is left out. By default all are equally likely.
        mask: The rows that take part, as for `Loader`. Default: all rows.
        drop_last: Whether to leave out the last batch if it is short.
        rng: A NumPy generator, from which the seed is drawn once.
    """

    _replacement = True
    _one_class_per_batch = True

    def __init__(
        self,
        chunk_size: int,
        preload_nchunks: int,
        batch_size: int,
        *,
        classes: "pd.Categorical[Any] | pd.Series[Any]",
        num_samples: int,
        class_weights: ArrayLike | None = None,
        mask: slice | ArrayLike | None = None,
        drop_last: bool = False,
        rng: np.random.Generator | None = None,
    ) -> None:
        if not isinstance(getattr(classes, "dtype", None), pd.CategoricalDtype):
            raise TypeError(f"classes must be a pandas.Categorical, not {type(classes).__name__}")
        labels = pd.Categorical(classes)
        self._categories = labels.categories
        self._codes = row_names.with_names(classes, labels.codes.copy())
        self._class_weights = _checked_weights(class_weights, labels.categories)
        super().__init__(
            chunk_size,
            preload_nchunks,
            batch_size,
            drop_last=drop_last,
            mask=mask,
            rng=rng,
            num_samples=_arguments.positive("num_samples", num_samples),
        )

    def _repr_facts(self) -> dict[str, Any]:
        return super()._repr_facts() | {"classes": len(self._categories)}

    def _arrays(self, n_obs: int) -> tuple[NDArray[Any] | None, ...]:
        codes = self._in_order("classes", self._codes, n_obs)
        return None, codes.astype(np.int32), self._class_weights

    def _use_mask(self, mask: _masks.Mask) -> None:
        # Rows that go by name are known only once there is data.
        if not isinstance(mask, pd.Series) and not isinstance(self._codes, pd.Series):
            n_obs = len(self._codes)
            self._check_rows(*_masks.resolve(mask, n_obs), *self._arrays(n_obs))
            if isinstance(mask, slice):
                mask = slice(mask.start, mask.stop or n_obs, mask.step)
        super()._use_mask(mask)

    def _check_rows(self, first: int, end: int, *arrays: NDArray[Any] | None) -> None:
        shortest = np.frombuffer(_core.Population.shortest_runs(first, end, *arrays), np.int64)
        if not shortest.any():
            raise ValueError("no class with a positive weight has a row that takes part")
        too_short = (shortest > 0) & (shortest < self._chunk_size)
        if too_short.any():
            names = [repr(name) for name in self._categories[too_short].tolist()]
            names[_NAMED_CLASSES:] = ["..."] * (len(names) > _NAMED_CLASSES)
            raise ValueError(
                f"chunk_size is {self._chunk_size}, but these classes have shorter runs: "
                f"{', '.join(names)}. The largest chunk_size that works is "
                f"{shortest[too_short].min()}; or give them weight 0, or preshuffle with groupby"
            )


class WeightedClassSampler(ClassSampler):
    """Gives batches in which the classes are mixed by their weights.

    Each chunk draws its own class, and the rows of a window are mixed. The arguments are those of
    `ClassSampler`.
    """

    _one_class_per_batch = False


def _checked_weights(weights: ArrayLike | None, categories: "pd.Index[Any]") -> NDArray[np.float64]:
    if weights is None:
        return np.ones(len(categories))
    if isinstance(weights, pd.Series):
        if not categories.isin(weights.index).all():
            raise TypeError("a Series of class_weights must have every category in its index")
        weights = weights.reindex(categories)
    array = np.array(weights, np.float64)
    if array.shape != (len(categories),) or np.isposinf(array).any():
        raise ValueError(f"class_weights must be {len(categories)} finite numbers, one a category")
    return array
