"""The steps that harmonise a study, done in anndata."""

import anndata as ad
import numpy as np
import pandas as pd
import scipy.sparse as sp

import support

LAYOUTS = {"csr": sp.csr_matrix, "csc": sp.csc_matrix, "dense": np.asarray}


def study(values, genes, layout="csr", dtype="float32", seed=0, **var):
    adata = support.make_adata(
        X=LAYOUTS[layout](np.array(values, dtype=dtype)), genes=genes, seed=seed
    )
    for name, column in var.items():
        adata.var[name] = column
    return adata


def _summed(matrix, names):
    sums = pd.DataFrame(support.dense(matrix).T).groupby(np.asarray(names), sort=False).sum()
    values = sums.to_numpy().T.astype(matrix.dtype)
    return sp.csr_matrix(values) if sp.issparse(matrix) else values


def _with_genes_settled(adata, column, repeated_genes):
    if column is not None:
        labels = adata.var[column].astype(object).to_numpy()
        adata.var_names = pd.Index(np.where(pd.isna(labels), adata.var_names, labels), dtype=str)
    if repeated_genes == "unique":
        adata.var_names_make_unique()
    settled = adata[:, ~adata.var_names.duplicated()].copy()
    if repeated_genes == "sum":
        settled.X = _summed(adata.X, adata.var_names)
        for name in filter(None, adata.layers):
            settled.layers[name] = _summed(adata.layers[name], adata.var_names)
    return settled


def harmonise(adata, column=None, repeated_genes=None, dtype=None):
    with support.quietly():
        copy = adata.copy()
        if dtype is not None:
            copy.X = copy.X.astype(dtype)
            for name in filter(None, list(copy.layers)):
                copy.layers[name] = copy.layers[name].astype(dtype)
        settled = _with_genes_settled(copy, column, repeated_genes)
        if adata.raw is not None:
            raw = ad.AnnData(adata.raw.X.copy(), obs=adata.obs[[]], var=adata.raw.var.copy())
            settled.raw = _with_genes_settled(raw, column, repeated_genes)
    return settled
