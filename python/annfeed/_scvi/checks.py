"""Refuses values that a model of scvi-tools would turn into NaN, or silently misread."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from annfeed import _arguments
from annfeed._obs import tables
from annfeed._scvi.schema import GENES, NOUNS, PROTEINS, Schema
from annfeed.loader import Loader

_BLOCK_ROWS = 1 << 18
_TRANSFORMS = "normalize_total", "log1p", "scale", "clip", "tokens"
_ADVICE = {
    GENES: "let x name the counts, such as x='layers/counts' or x='raw/X'",
    PROTEINS: "let proteins name the counts, such as 'mod/prot/layers/counts'",
}


def refuse_transforms(arguments: Mapping[str, Any]) -> None:
    for name in _TRANSFORMS:
        if arguments.get(name) is not None and arguments[name] is not False:
            raise ValueError(f"scVI models raw counts: leave out {name}")


def refuse_impossible_counts(entries: Mapping[str, Any], schema: Schema) -> None:
    for field, names in schema.features.items():
        counts = entries[field]
        least, most = counts.aminmax()
        if not (least >= 0) & most.isfinite():
            row, column = ((counts < 0) | ~counts.isfinite()).nonzero()[0].tolist()
            raise ValueError(
                f"scVI models raw counts, but {NOUNS[field]} {names.tolist()[column]!r} has the "
                f"value {counts[row, column]:g} in a row: {_ADVICE[field]}"
            )


def warn_of_fractions(entries: Mapping[str, torch.Tensor], schema: Schema) -> None:
    """Corrected or estimated counts may be meant; scvi-tools warns too."""
    for field in schema.features:
        if entries[field].frac().any():
            _arguments.warn(
                f"scVI models raw counts, but the {NOUNS[field]} matrix holds fractions; if they "
                f"are normalised values, {_ADVICE[field]}"
            )


def refuse_unmeasured_rows(loader: Loader, rows: NDArray[np.bool_]) -> None:
    is_absent = rows & ~np.frombuffer(loader._data.joined().source.measured_rows(), bool)
    if is_absent.any():
        raise ValueError(
            f"{is_absent.sum()} row(s), first row {is_absent.argmax()}, have no measurement of any "
            "gene, as when the genes' modality lacks a cell, and the model would take them for "
            "zeros: leave them out with mask, as by the obs column has_rna"
        )


def refuse_missing_categories(codes: pd.DataFrame) -> None:
    for name, column in codes.items():
        if missing := int(column.isna().sum()):
            raise ValueError(
                f"obs column {name!r} has no value in {missing} row(s), and scVI needs one in "
                "each: give those rows a category such as 'unknown'"
            )


def refuse_impossible_numbers(loader: Loader, size_factors: Sequence[str]) -> None:
    """Check every row of the loader's obs, which holds the covariates and the size factors."""
    table = loader._data.joined().source.obs()
    assert table is not None
    for block in tables.read_blocks(table, _BLOCK_ROWS):
        for name, column in block.items():
            if column.dtype.kind not in "biuf":
                raise ValueError(
                    f"obs column {name!r} must hold numbers, not {column.dtype}: a column of "
                    "categories goes in categorical_covariate_keys"
                )
            values = as_numbers(block, [str(name)])[:, 0]
            is_size = name in size_factors
            if (is_bad := ~np.isfinite(values) | (is_size & (values <= 0))).any():
                row = int(is_bad.argmax())
                raise ValueError(
                    f"obs column {name!r} has the value {column.iloc[row]} in row "
                    f"{block.index[row]!r}, and scVI needs a finite number in each"
                    + (", and a size factor above 0, not its logarithm" if is_size else "")
                )


def as_numbers(obs: pd.DataFrame, keys: Sequence[str]) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        return np.stack([obs[key].to_numpy(np.float32, na_value=np.nan) for key in keys], axis=1)
