"""Sets of cells from one group each, with a matched control for every cell."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from annfeed import _arguments, _core, _requests
from annfeed._inputs import row_names
from annfeed._obs import conditions
from annfeed.samplers._planned import PlannedSampler
from annfeed.types import LoadRequest

_CHUNKS_IN_A_SET = 16
_MAX_CHUNK_SIZE = 64
_WINDOW_ROWS = 16_384
_NAMED_GROUPS = 5
GROUP, MATCH, FALLBACK = range(3)  # the fields of an annfeed_set_class


class SetSampler(PlannedSampler):
    """Gives sets of cells from one group each, with a matched control for every cell.

    An epoch holds every selected row that is not a control at least once.
    :doc:`The guide </docs/guides/sets>` has an example.

    Args:
        obs: A data frame for all rows of the data, with the columns that the other arguments name.
            It is matched by row name. A missing value counts as one more value.
        by: The columns on which the cells of a set agree.
        set_size: Cells in a set.
        sets_per_batch: Sets in a batch, which holds them end to end. The last batch may have fewer.
        control: Conditions that say which rows are controls, such as `{"drug": "DMSO"}`. Batches
            then have `batch["control"]`. Only the controls that `mask` selects are drawn.
        match: The columns on which a cell and its control agree. By default any control will do.
        fallback: Those columns of `match` that are enough for a cell which no control matches on
            all of them. With `[]` such a cell takes any control. By default it is an error.
        mask: The rows that take part, as for `Loader`. Default: all rows.
        rng: A NumPy generator, from which the seed is drawn once.
        drop_last: Whether to leave out the last batch if it has fewer sets.
        chunk_size: The number of neighbouring cells of a group, or of neighbouring controls, that
            are drawn and read together. With 1, each is drawn alone. Default: a sixteenth of a set,
            and at most 64.
        preload_nchunks: The number of chunks in a window, counting controls. A window has at least
            one batch, and the loader holds two windows. Default: as many as make 16,384 rows.
    """

    def __init__(
        self,
        obs: pd.DataFrame,
        *,
        by: str | Iterable[str],
        set_size: int,
        sets_per_batch: int,
        control: conditions.Conditions = None,
        match: str | Iterable[str] | None = None,
        fallback: str | Iterable[str] | None = None,
        mask: slice | ArrayLike | None = None,
        rng: np.random.Generator | None = None,
        drop_last: bool = False,
        chunk_size: int | None = None,
        preload_nchunks: int | None = None,
    ) -> None:
        self._set_size = _arguments.positive("set_size", set_size)
        self._by = _arguments.names("by", by)
        self._match = _arguments.names_or_none("match", match) or ()
        self._fallback = _arguments.names_or_none("fallback", fallback)
        self._has_controls = control is not None
        self._check_matching(control)
        columns = _checked_columns(
            obs,
            by=self._by,
            match=self._match,
            control=conditions.columns_named("control", control),
        )
        # A class is the rows that agree on all these columns, so the rest is work on a few rows.
        classes = _numbered(obs, columns)
        self._classes = obs[columns].iloc[_a_row_of_each(classes)].reset_index(drop=True)
        self._codes = row_names.with_names(pd.Series(classes, obs.index, copy=False), classes)
        self._roles = self._roles_of_classes(control)
        chunk_size = _arguments.positive_or_0("chunk_size", chunk_size) or min(
            max(self._set_size // _CHUNKS_IN_A_SET, 1), _MAX_CHUNK_SIZE
        )
        super().__init__(
            chunk_size,
            max(_WINDOW_ROWS // chunk_size, 1) if preload_nchunks is None else preload_nchunks,
            self._set_size * _arguments.positive("sets_per_batch", sets_per_batch),
            drop_last=drop_last,
            mask=mask,
            rng=rng,
        )

    def _check_matching(self, control: conditions.Conditions) -> None:
        if control is None and (self._match or self._fallback is not None):
            raise ValueError("match and fallback choose among controls: give control too")
        if isinstance(control, Mapping) and not control:
            raise ValueError('control is empty: give one such as {"drug": "DMSO"}, or None')
        if self._fallback is not None and not set(self._fallback) < set(self._match):
            raise ValueError(
                f"fallback must be some but not all of the columns in match, {list(self._match)}, "
                f"not {list(self._fallback)}"
            )

    def _roles_of_classes(self, control: conditions.Conditions) -> NDArray[np.int32]:
        """Return an annfeed_set_class for each."""
        roles = np.full((len(self._classes), 3), -1, np.int32)
        for field, columns in (GROUP, self._by), (MATCH, self._match), (FALLBACK, self._fallback):
            if columns is not None:
                roles[:, field] = _numbered(self._classes, columns)
        if control is not None:
            is_control = conditions.met_in_frame("control", control, self._classes)
            if not is_control.any():
                raise ValueError(f"no row of obs is a control by control={control!r}")
            roles[is_control, GROUP] = -1
        return roles

    @property
    def _batch_size(self) -> int:
        return self._sets_per_batch * self._set_size

    @_batch_size.setter
    def _batch_size(self, rows: int) -> None:
        self._sets_per_batch = max(rows // self._set_size, 1)

    def _sizes_of_sets(self) -> dict[str, int]:
        return {"set_size": self._set_size, "sets_per_batch": self._sets_per_batch}

    def _repr_facts(self) -> dict[str, Any]:
        matching = {"match": list(self._match)} if self._has_controls else {}
        return {"by": list(self._by)} | matching | self._sizes_of_sets() | super()._repr_facts()

    def _describe(self, n_obs: int) -> dict[str, Any]:
        return self._sizes_of_sets() | super()._describe(n_obs)

    def _classes_of_rows(self, n_obs: int) -> NDArray[np.int32]:
        try:
            return self._in_order("each column of obs", self._codes, n_obs)
        except ValueError as error:
            advice = str(error).replace("give its .values", "give obs.reset_index(drop=True)")
            raise ValueError(f"{advice}. obs must have all rows; choose some with mask=") from None

    def _groups_of_rows(self, n_obs: int) -> NDArray[np.int32]:
        """Return each row's group, or -1 for a control, whatever the mask."""
        groups: NDArray[np.int32] = self._roles[self._classes_of_rows(n_obs), GROUP]
        return groups

    def _arrays(self, n_obs: int) -> tuple[NDArray[Any] | None, ...]:
        return None, self._classes_of_rows(n_obs), None, self._roles, np.array(self._set_size)

    def _check_rows(self, first: int, end: int, *arrays: NDArray[Any] | None) -> None:
        unmatched = np.frombuffer(_core.Population.unmatched_classes(first, end, *arrays), np.bool_)
        if not unmatched.any():
            return
        needed = self._match if self._fallback is None else self._fallback
        groups = self._classes.loc[unmatched, [*dict.fromkeys(self._by + needed)]].drop_duplicates()
        names = [
            f"({', '.join(f'{column}={value!r}' for column, value in group.items())})"
            for group in groups.head(_NAMED_GROUPS).to_dict("records")
        ] + ["..."] * (len(groups) > _NAMED_GROUPS)
        agreeing = f" that agrees on {' and '.join(needed)}" if needed else ""
        raise ValueError(
            f"{len(groups):,} group(s) have no selected control{agreeing}: {', '.join(names)}. "
            "Keep their controls in the mask, mask these groups out, or give a looser fallback"
        )

    def _request_for(self, rows: NDArray[np.int64]) -> LoadRequest:
        if not self._has_controls:
            return super()._request_for(rows)
        request = _requests.request_for(rows, self._chunk_size, 2 * self._batch_size)
        cells, controls = zip(*(np.split(both, 2) for both in request["splits"]), strict=True)
        return {**request, "splits": list(cells), "controls": list(controls)}


def _checked_columns(obs: pd.DataFrame, **named: Sequence[str]) -> list[str]:
    if not isinstance(obs, pd.DataFrame):
        raise TypeError(
            f"obs must be a data frame such as collection.obs(columns), not {type(obs).__name__}"
        )
    if not len(obs):
        raise ValueError("obs has no rows")
    for argument, columns in named.items():
        for column in columns:
            if list(obs.columns).count(column) != 1:
                raise ValueError(
                    f"{argument} names the column {column!r}, which obs must have exactly once; "
                    f"it has {list(obs.columns)}"
                )
    return [*dict.fromkeys(column for columns in named.values() for column in columns)]


def _numbered(frame: pd.DataFrame, columns: Sequence[str]) -> NDArray[np.int32]:
    """Number the distinct rows as they first appear, whatever the columns' types or categories."""
    numbers = np.zeros(len(frame), np.int64)
    for column in columns:
        codes, values = frame[column].factorize(use_na_sentinel=False)
        numbers = pd.factorize(numbers * len(values) + codes)[0]
    return numbers.astype(np.int32)


def _a_row_of_each(classes: NDArray[np.int32]) -> NDArray[np.int64]:
    rows = np.empty(classes.max() + 1, np.int64)
    rows[classes] = np.arange(len(classes))
    return rows
