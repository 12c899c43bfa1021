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
    """Compute the mean, the variance and other statistics of each gene.

    A row does not count for a gene that its input did not measure.
    :doc:`The guide </docs/guides/statistics>` has more examples.

    Example:
        >>> genes = annfeed.gene_stats("atlas.zarr", normalize_total=1e4, log1p=True)
        >>> highest = genes["mean"].nlargest(10)

    Args:
        data: A collection, or any paths that `Loader.add_paths` takes.
        by: Columns of `obs` that divide the rows into groups. The result then has a row for each
            group and gene. Rows that lack a value in one of the columns are left out.
        normalize_total: The sum to which each row is scaled first, as by a `Loader`.
        log1p: Whether to replace each value x by log(1 + x), after `normalize_total`.
        median_nonzero: Whether to add the median of the values that are not zero, to within 1%. It
            takes further passes over the data.
        missing_value: A stored number that counts as not measured, such as -1 in genotypes.
        **reading: `x`, `var`, `storage_options` and `allow_files` are as for `Loader.add_paths`.
            `mask` and `threads` are as for `Loader`. With a Dask `client`, its workers read the
            data.

    Returns:
        A data frame with a row for each gene, and the columns `n_measured`, `n_nonzero`, `sum`,
        `mean` and `var`. The variance divides by n - 1.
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
    """Count the genes and the molecules of each cell, as for quality control.

    Example:
        >>> cells = annfeed.cell_stats("atlas.zarr", gene_sets={"mito": ["gene1", "gene2"]})
        >>> good = (cells["n_genes"] >= 200) & (cells["pct_mito"] < 20)

    Args:
        data: A collection, or any paths that `Loader.add_paths` takes.
        gene_sets: A dict from a name to some genes, given by their names or as a boolean for each
            gene.
        **reading: These are as for `annfeed.gene_stats`. Only the genes in `var` are counted.

    Returns:
        A data frame by row name, with `n_genes`, `total_counts` and a percentage `pct_NAME` for
        each gene set. The total is NaN for a row that measured no gene. A percentage is NaN for a
        row without counts, or whose input measured none of the set.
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
    """Find the most variable genes, as scanpy's function of the same name does.

    Example:
        >>> genes = annfeed.highly_variable_genes("atlas.zarr", n_top_genes=10, flavor="seurat")
        >>> chosen = genes.index[genes["highly_variable"]]

    Args:
        data: A collection, or any paths that `Loader.add_paths` takes. Unlike in scanpy, it must
            hold counts for every flavour.
        n_top_genes: The number of genes to choose.
        flavor: `"seurat_v3"`, `"seurat_v3_paper"`, `"seurat"` or `"cell_ranger"`. The first two
            need scikit-misc, which the extra `loess` installs.
        batch_key: A column of `obs`. The genes are ranked within each of its values, and the
            rankings are then merged.
        span: The share of the genes in each local fit of the two `seurat_v3` flavours.
        normalize_total: The sum to which the other two flavours scale each row.
        **reading: These are as for `annfeed.gene_stats`.

    Returns:
        A data frame with a row for each gene, and the columns that scanpy adds to `var`.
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
