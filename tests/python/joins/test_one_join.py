"""The same inputs give the same batches as files, as objects and preshuffled."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import annfeed
import support
from shuffled import shuffle, write_inputs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

GENES = np.array(list("mdakzbqe"))
COLUMNS = {
    "text": lambda rng, n: rng.choice(["x", "b", "1", "é"], n),
    "category": lambda rng, n: pd.Categorical(rng.choice(["y", "b"], n), ["y", "unused", "b"]),
    "ordered": lambda rng, n: pd.Categorical(rng.choice(["lo", "hi"], n), ["lo", "hi"], True),
    "numbered": lambda rng, n: pd.Categorical(rng.choice([3, 1], n)),
    "integer": lambda rng, n: rng.integers(0, 4, n).astype(rng.choice(["int8", "uint64"])),
    "large": lambda rng, n: 2**60 + rng.integers(0, 3, n),
    "float": lambda rng, n: rng.choice([1, 0.5, np.nan], n).astype(rng.choice(["f4", "f8"])),
    "boolean": lambda rng, n: rng.random(n) < 0.5,
    "nullable": lambda rng, n: pd.array(rng.choice([1, 2, None], n), dtype="Int32"),
}


def random_genes(rng):
    """All lists share two genes, so that an intersection is never empty."""
    others = rng.choice(GENES[2:], rng.integers(0, 6), replace=False)
    return rng.permutation([*GENES[:2], *others]).tolist()


def random_study(rng, number, layouts, genes=None):
    n, genes = int(rng.integers(1, 12)), genes or random_genes(rng)

    def matrix(width):
        form = {"layout": rng.choice(layouts), "dtype": rng.choice(["f4", "f4", "f8", "i4", "u2"])}
        return support.make_matrix(n, width, density=0.6, seed=rng.integers(10**6), **form)

    obs = {"donor": COLUMNS[rng.choice(list(COLUMNS))](rng, n)}
    if number == 0 or rng.random() < 0.6:
        obs["stage"] = COLUMNS[rng.choice(list(COLUMNS))](rng, n)
    adata = support.make_adata(X=matrix(len(genes)), genes=genes, obs=obs, seed=number)
    if number == 0 or rng.random() < 0.7:
        adata.layers["more"] = matrix(len(genes))
        adata.obsm["place"] = rng.random((n, rng.integers(1, 4))).astype("f4")
        raw_genes = random_genes(rng)
        adata.raw = ad.AnnData(matrix(len(raw_genes)), var=pd.DataFrame(index=raw_genes))
    return adata


def random_studies(rng):
    layouts = [["dense"], ["csr"], ["csr", "csc", "dense"]][rng.integers(3)]
    return [random_study(rng, number, layouts) for number in range(rng.integers(2, 5))]


def random_transforms(rng):
    choices = {"dense": True, "normalize_total": 100, "log1p": True, "dtype": "float64"}
    return {name: value for name, value in choices.items() if rng.random() < 0.6}


def everything(loader, names):
    """Return what the only batch holds, by name, with its rows in the order of `names`."""
    [batch] = loader
    rows = batch["obs"].index.get_indexer(names)
    matrices = {"X": batch["X"], **batch.get("layers", {}), **batch.get("obsm", {})}
    found = {name: support.dense(matrix)[rows] for name, matrix in matrices.items()}
    found["genes"] = batch["var"].index.to_numpy()
    found["obs"] = batch["obs"].drop(columns="src_path", errors="ignore").iloc[rows]
    if "raw" in batch:
        found["raw"] = support.dense(batch["raw"]["X"])[rows]
        found["raw genes"] = batch["raw"]["var"].index.to_numpy()
    for name, codes in batch.get("codes", {}).items():
        found[f"{name} codes"] = codes[rows]
        found[f"{name} labels"] = loader.categories[name].to_numpy()
    return found


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        if name == "obs":
            pd.testing.assert_frame_equal(found[name], values, check_exact=True)
        elif name == "X":
            np.testing.assert_allclose(found[name], values, rtol=1e-6, err_msg=name)
        else:
            np.testing.assert_array_equal(found[name], values, err_msg=name)


def reference_x(adatas, genes, transforms):
    """Transform each study whole, and only then choose its genes."""
    fill = 0 if any(sp.issparse(adata.X) for adata in adatas) else np.nan
    parts = []
    for adata in adatas:
        values = support.dense(adata.X).astype("f8")
        if "normalize_total" in transforms:
            totals = values.sum(axis=1, keepdims=True)
            values *= transforms["normalize_total"] / np.where(totals == 0, 1, totals)
        values = np.log1p(values) if "log1p" in transforms else values
        frame = pd.DataFrame(values, columns=adata.var_names)
        parts.append(frame.reindex(columns=genes, fill_value=fill))
    return pd.concat(parts).to_numpy()


def names_of(adatas):
    return [name for adata in adatas for name in adata.obs_names]


@pytest.mark.parametrize("seed", range(60))
def test_files_objects_and_their_collection_give_the_same_batches(seed, tmp_path):
    rng = np.random.default_rng(seed)
    adatas, transforms = random_studies(rng), random_transforms(rng)
    chosen = random_genes(rng)
    var = ["union", "intersection", chosen][seed % 3]
    arrays = ["layers/more", "obsm/place", "raw"]
    paths = write_inputs(adatas, tmp_path)
    settings = {
        "arrays": arrays,
        "dataset_size": 9,
        "encoding": rng.choice(["portable", "packed"]),
        "var_subset": chosen if var is chosen and seed % 2 else None,
    }
    shuffle(paths if seed % 4 else adatas, tmp_path / "out.zarr", seed, **settings)

    def make():
        return annfeed.Loader(batch_size=99, arrays=arrays, codes=["donor", "stage"], **transforms)

    loaders = [
        make().add_paths(tmp_path / "out.zarr", var=var),
        make().add_adatas(adatas, var=var),
        make().add_paths(paths[0], var=var).add_adata(adatas[1]),
    ]
    for path in paths[2:]:
        loaders[-1].add_paths(path)
    expected = everything(make().add_paths(paths, var=var), names_of(adatas))
    reference = reference_x(adatas, expected["genes"], transforms)
    np.testing.assert_allclose(expected["X"], reference, rtol=1e-5)
    for loader in loaders:
        assert_same(everything(loader, names_of(adatas)), expected)


@pytest.mark.parametrize("seed", range(24))
def test_a_collection_stands_for_its_inputs_in_a_later_join(seed, tmp_path):
    """Whether that is the loader's, an append's or another shuffle's."""
    rng = np.random.default_rng(seed)
    adatas = [random_study(rng, number, [["dense"], ["csr"]][seed % 2]) for number in range(2)]
    known = sorted({*adatas[0].var_names, *adatas[1].var_names})
    adatas.append(random_study(rng, 2, ["csr", "dense"], random_genes(rng) if seed % 3 else known))
    *early, late = write_inputs(adatas, tmp_path)
    transforms, var = random_transforms(rng), ["union", "intersection"][seed // 2 % 2]
    first, second = tmp_path / "first.zarr", tmp_path / "second.zarr"
    shuffle(early, first, obs=[], arrays=[], dataset_size=7)
    shuffle([first, late], second, obs=[], arrays=[])

    def x_of(paths, var):
        loader = annfeed.Loader(batch_size=99, **transforms).add_paths(paths, var=var)
        found = everything(loader, names_of(adatas))
        return {name: found[name] for name in ("X", "genes")}

    expected = x_of([*early, late], var)
    assert_same(x_of([first, late], var), expected)
    assert_same(x_of(second, var), expected)
    shuffle([late], first, obs=[], arrays=[])
    var = var if var == "intersection" else known
    assert_same(x_of(first, var), x_of([*early, late], var))
