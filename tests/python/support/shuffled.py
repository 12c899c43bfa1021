"""Preshuffling small inputs, and comparing the collection with anndata.concat."""

import hashlib

import numpy as np
import pandas as pd

import annfeed
import support


def write_inputs(adatas, folder, prefix="input"):
    return [support.write(a, folder, name=f"{prefix}{i}") for i, a in enumerate(adatas)]


def shuffle(paths, output, seed=0, **arguments):
    collection = annfeed.DatasetCollection(output)
    return collection.add_adatas(paths, rng=np.random.default_rng(seed), **arguments)


def shuffle_adatas(adatas, folder, **arguments):
    """Return the collection as stock anndata reads it."""
    shuffle(write_inputs(adatas, folder), folder / "out.zarr", **arguments)
    return read_collection(folder / "out.zarr")


def read_datasets(path):
    folders = sorted(path.glob("dataset_*"), key=lambda folder: int(folder.name.split("_")[1]))
    return [support.read(folder) for folder in folders]


def read_collection(path):
    datasets = read_datasets(path)
    return datasets[0] if len(datasets) == 1 else support.concat(datasets, merge="same")


def assert_same_rows(actual, expected):
    """Compare everything that has a row for each cell, but obs, whatever the order of rows."""
    assert sorted(actual.obs_names) == sorted(expected.obs_names)
    assert list(actual.var_names) == list(expected.var_names)
    rows = expected.obs_names.get_indexer(actual.obs_names)
    pairs = [(actual.raw.X, expected.raw.X)] if expected.raw is not None else []
    if expected.X is not None:
        pairs.append((actual.X, expected.X))
    for kind in "layers", "obsm":
        found, wanted = getattr(actual, kind), getattr(expected, kind)
        assert set(found) == set(wanted)
        pairs += [(found[key], wanted[key]) for key in wanted if key is not None]
    for found, wanted in pairs:
        if isinstance(wanted, pd.DataFrame):
            pd.testing.assert_frame_equal(found, wanted.iloc[rows])
        else:
            support.assert_same_matrix(found, wanted[rows])
            # anndata widens float32 where it fills in, which changes no value.
            assert (found.dtype.name, wanted.dtype.name) in [
                (wanted.dtype.name,) * 2,
                ("float32", "float64"),
            ]


def assert_same_obs(actual, expected):
    found = actual.obs.drop(columns="src_path")
    pd.testing.assert_frame_equal(found, expected.obs.loc[found.index], check_column_type=False)


def digest(path):
    """Of every file's name and bytes."""
    files = sorted(file for file in path.rglob("*") if file.is_file())
    return {str(f.relative_to(path)): hashlib.sha256(f.read_bytes()).hexdigest() for f in files}
