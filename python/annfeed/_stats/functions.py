"""Statistics of genes and cells, and variable genes, from data of any size."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

import numpy as np
import pandas as pd

from annfeed import _arguments, _core
from annfeed._epoch.transforms import Transforms, missing_number
from annfeed._stats.study import Study

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


class _Reading(TypedDict, total=False):
    x: str | Mapping[Any, str]
    var: str | Iterable[str] | None
    mask: slice | ArrayLike | None
    threads: int | None
    client: Any
    storage_options: Mapping[str, Any] | None
    allow_files: _arguments.AllowFiles


def gene_stats(
    data: Any,
    by: str | Iterable[str] | None = None,
    normalize_total: float | None = None,
    log1p: bool = False,
    *,
    median_nonzero: bool = False,
    missing_value: float | None = None,
    **reading: Unpack[_Reading],
) -> pd.DataFrame:
    """Return n_measured, n_nonzero, sum, mean and var (ddof 1) of each gene.

    A gene is left out for the rows whose input did not measure it. Sums are in float64, and no
    result depends on `threads` or `client`.

    Args:
        data: A collection, or what `Loader.add_paths` takes.
        by: Columns of obs. The frame then has a row for each group and gene. Rows that lack a
            value in one of the columns are left out.
        normalize_total: Scale each row to this sum first, as a `Loader` does.
        log1p: Then replace each value x by log(1 + x).
        median_nonzero: Add the median of the non-zero values, to within 1%. It takes more passes.
        missing_value: A stored number that counts as not measured, such as -1 in genotypes.
        **reading: `x`, `var`, `storage_options` and `allow_files` as for `Loader.add_paths`;
            `mask` as for a sampler; `threads`; and a Dask `client`, whose workers then read.
    """
    steps = _transforms(normalize_total, log1p)
    missing = missing_number(missing_value)
    study = Study(data, _arguments.names_or_none("by", by) or (), **reading)
    columns, groups = study.run(
        _core.gene_stats, steps.normalize_total, steps.log1p, bool(median_nonzero), missing
    )
    return pd.DataFrame(columns, _by_group(groups, study.genes), copy=False)


def cell_stats(
    data: Any,
    gene_sets: Mapping[str, Iterable[str] | ArrayLike] | None = None,
    **reading: Unpack[_Reading],
) -> pd.DataFrame:
    """Return n_genes, total_counts and a pct_NAME for each gene set, for each row by its name.

    The total is NaN for a row that measured no gene, such as a cell that the modality lacks.

    Args:
        data: A collection, or what `Loader.add_paths` takes.
        gene_sets: For each name, some genes: their names, or a boolean for each gene. The
            percentage is NaN for a row without counts, or whose input measured none of them.
        **reading: As for `gene_stats`. Only the genes of `var` are counted.
    """
    if not isinstance(gene_sets, Mapping | None):
        raise TypeError("gene_sets must be a dict from a name to genes, as in {'mito': [...]}")
    study, sets = Study(data, (), **reading), dict(gene_sets or {})
    members = b"".join(_members(name, sets[name], study.genes).tobytes() for name in sets)
    columns, _ = study.run(_core.cell_stats, _arguments.names("gene_sets", sets), members)
    return pd.DataFrame(columns, study.row_names(), copy=False)


def highly_variable_genes(
    data: Any,
    n_top_genes: int = 2000,
    flavor: Literal["seurat_v3", "seurat_v3_paper", "seurat", "cell_ranger"] = "seurat_v3",
    batch_key: str | None = None,
    *,
    span: float = 0.3,
    normalize_total: float = 1e4,
    **reading: Unpack[_Reading],
) -> pd.DataFrame:
    """Return the columns that scanpy's function of this name adds to var.

    Args:
        data: Counts, for every flavour: a collection, or what `Loader.add_paths` takes.
        n_top_genes: How many genes to choose.
        flavor: As in scanpy. The first two need scikit-misc, which `annfeed[loess]` installs.
        batch_key: A column of obs. Genes are ranked within each of its values, then merged.
        span: The share of the genes in each local fit of the first two flavours.
        normalize_total: The sum to which the last two scale each row.
        **reading: As for `gene_stats`.
    """
    wanted = flavor, _arguments.positive("n_top_genes", n_top_genes), span
    total = _transforms(normalize_total, False).normalize_total
    study = Study(data, _arguments.names_or_none("batch_key", batch_key) or (), **reading)
    columns, _ = study.run(_core.variable_genes, *wanted, total)
    return pd.DataFrame(columns, study.genes, copy=False)


def _transforms(normalize_total: float | None, log1p: bool) -> Transforms:
    return Transforms.parse(
        None, dense=False, dtype=None, normalize_total=normalize_total, log1p=log1p
    )


def _by_group(groups: list[pd.Index[Any]], genes: pd.Index[Any]) -> pd.Index[Any]:
    if not groups:
        return genes
    factors: list[Any] = [level.factorize() for level in (*groups, genes)]
    codes: list[Any] = [np.repeat(numbers, len(genes)) for numbers, _ in factors[:-1]]
    codes.append(np.tile(factors[-1][0], len(groups[0])))
    return pd.MultiIndex(
        [values for _, values in factors],
        codes,
        names=[*(level.name for level in groups), "gene"],
    )


def _members(name: str, given: Any, genes: pd.Index[Any]) -> NDArray[np.bool_]:
    listed: list[Any] = [given] if isinstance(given, str) else list(given)
    if listed and all(isinstance(item, bool | np.bool_) for item in listed):
        if isinstance(given, pd.Series) and not isinstance(given.index, pd.RangeIndex):
            listed = list(given.index[listed])
        elif len(listed) == len(genes):
            return np.array(listed)
        else:
            raise ValueError(
                f"the gene set {name!r} has {len(listed)} booleans for {len(genes)} genes"
            )
    names = pd.Index(_arguments.names(f"the gene set {name!r}", listed)).unique()
    unknown = names[~names.isin(genes)]
    if len(unknown) == len(names):
        raise ValueError(
            f"the gene set {name!r} has none of the data's genes, whose names are like "
            f"{genes[:3].tolist()}"
        )
    if len(unknown):
        _arguments.warn(
            f"the data lacks {len(unknown)} genes of the set {name!r}, such as {unknown[0]!r}"
        )
    return genes.isin(names)
