"""Collections made with random choices equal the same steps done in anndata."""

import numpy as np
import pandas as pd
import pytest

import support
from harmonised import harmonise, study
from shuffled import read_collection, shuffle

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(not unique|no value in|in common|no input|none of the listed):UserWarning"
)

SYMBOLS = [f"S{number}" for number in range(45)] + ["S1-1", "S2-1"]


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def random_study(rng, seed, layouts):
    """Symbols repeat and some are missing, in the index or in a column."""

    def matrix(rows):
        width = int(rng.integers(5, 90))
        counts = rng.poisson(pick(rng, 0.1, 1, 3), (rows, width))
        symbols = rng.choice(SYMBOLS, width).astype(object)
        column = np.where(rng.random(width) < 0.1, None, rng.choice(SYMBOLS, width))
        dtype = pick(rng, "float32", "float64", "int32", "uint16", "int64")
        return study(
            counts, symbols, pick(rng, *layouts), dtype, seed, symbol=pd.Categorical(column)
        )

    adata = matrix(int(rng.integers(20, 60)))
    adata.layers["twice"] = adata.X * 2
    adata.obs["doublet"] = rng.random(adata.n_obs) < 0.2
    adata.obs = adata.obs.rename(columns={"label": pick(rng, "label", "kind")})
    with support.quietly():
        adata.raw = matrix(adata.n_obs)
    return adata


def random_choices(rng, is_dense):
    return {
        "repeated_genes": pick(rng, "sum", "sum", "first", "unique"),
        "dtype": pick(rng, None, "float32", "float64", *([] if is_dense else ["uint16", "int64"])),
        "encoding": pick(rng, "portable", "packed"),
        "dataset_size": pick(rng, 1000, 70),
    }


def random_filters(rng, studies):
    """Each leaves some rows of every study."""
    counts = [support.dense(adata.X) for adata in studies]
    filters = {
        "where": {"kind": ["B", "T"], "number": slice(2, 45)},
        "exclude": {"doublet": [True]},
        "min_genes": int(min(np.median((each > 0).sum(axis=1)) for each in counts)),
        "min_counts": int(min(np.median(each.sum(axis=1)) for each in counts)),
    }
    return {name: rule for name, rule in filters.items() if rule and rng.random() < 0.6}


def filtered(adata, name, filters):
    copy = adata.copy()
    obs = copy.obs = adata.obs.rename(columns={"label": "kind"}).assign(study=name)
    counts = support.dense(adata.X)
    keep = (counts > 0).sum(axis=1) >= filters.get("min_genes", 0)
    keep &= counts.sum(axis=1) >= filters.get("min_counts", 0)
    if "where" in filters:
        keep &= (obs["kind"].isin(["B", "T"]) & obs["number"].between(2, 44)).to_numpy()
    if "exclude" in filters:
        keep &= ~obs["doublet"].to_numpy()
    return copy[keep].copy()


def spread(matrix, own, genes, fill):
    frame = pd.DataFrame(support.dense(matrix).astype(float), columns=own)
    return frame.reindex(columns=genes, fill_value=fill).to_numpy()


@pytest.mark.parametrize("seed", range(16))
def test_a_collection_equals_the_same_steps_in_anndata(tmp_path, seed):
    rng = np.random.default_rng(seed)
    is_dense = seed % 4 == 0
    layouts = [["dense"] if is_dense else ["csr", "csc"]]
    layouts += [["dense"] if is_dense else ["csr", "csc", "dense"]] * 2
    studies = [random_study(rng, number, kinds) for number, kinds in enumerate(layouts)]
    paths = [support.write(adata, tmp_path, name=f"s{i}") for i, adata in enumerate(studies)]
    columns = [pick(rng, None, "symbol") for _ in paths]
    choices = random_choices(rng, is_dense)
    subset = pick(rng, None, None, SYMBOLS[::2])
    first_count = pick(rng, 1, 2, 3)
    gene_order = pick(rng, None, "frequency")
    filters = random_filters(rng, studies)

    for part in filter(None, [range(first_count), range(first_count, 3)]):
        collection = shuffle(
            [paths[i] for i in part],
            tmp_path / "out",
            var_names={paths[i]: columns[i] for i in part if columns[i]},
            var_subset=subset,
            gene_order=gene_order,
            new_genes="add",
            rename_obs={"label": "kind"} if any("label" in studies[i].obs for i in part) else None,
            assign={paths[i]: {"study": paths[i].stem} for i in part},
            **filters,
            **choices,
        )

    studies = [filtered(a, path.stem, filters) for a, path in zip(studies, paths, strict=True)]
    expected = [
        harmonise(adata, column, choices["repeated_genes"], choices["dtype"])
        for adata, column in zip(studies, columns, strict=True)
    ]
    result = read_collection(tmp_path / "out")
    genes = list(support.concat(expected[:first_count], join="outer").var_names)
    old_count = sum(subset is None or gene in subset for gene in genes)
    genes = list(dict.fromkeys(genes + [g for adata in expected for g in adata.var_names]))
    genes = [gene for gene in genes if subset is None or gene in subset]
    assert sorted(result.var_names) == sorted(genes)
    unordered = old_count if gene_order else 0
    assert list(result.var_names[unordered:]) == genes[unordered:]
    assert sorted(result.obs_names) == sorted(name for a in expected for name in a.obs_names)
    assert sorted(result.raw.var_names) == sorted({g for a in expected for g in a.raw.var_names})
    if choices["dtype"]:
        assert result.X.dtype == result.layers["twice"].dtype == choices["dtype"]
    assert is_dense or result.X.has_canonical_format

    fill = np.nan if is_dense else 0
    measured = collection.measured()
    for path, adata in zip(paths, expected, strict=True):
        rows = result[adata.obs_names]
        for column in adata.obs:
            assert list(rows.obs[column]) == list(adata.obs[column])
        for found, wanted, own, joined in [
            (rows.X, adata.X, adata.var_names, result.var_names),
            (rows.layers["twice"], adata.layers["twice"], adata.var_names, result.var_names),
            (rows.raw.X, adata.raw.X, adata.raw.var_names, result.raw.var_names),
        ]:
            np.testing.assert_array_equal(support.dense(found), spread(wanted, own, joined, fill))
        assert list(measured.loc[str(path)]) == list(result.var_names.isin(adata.var_names))
