"""Data, settings and checks that the tests of scvi-tools' models share."""

import numpy as np
import pandas as pd
import pytest

import support

_EXPECTED_WARNINGS = pytest.mark.filterwarnings(
    "ignore:.*isinstance.treespec, LeafSpec",
    "ignore:GPU available but not used",
    "ignore:The inplace keyword in DataFrame",  # from mudata
    "ignore:The given NumPy array is not writable",  # from scvi-tools' own loader
    "ignore:The lr scheduler dict contains",  # from totalVI's training plan
    "ignore:SCANVI sampler is not available",
    "ignore:Some proteins have all 0 counts in some batches",
)
MARKS = [_EXPECTED_WARNINGS, pytest.mark.usefixtures("in_tmp_path")]


def studies():
    """Two files whose categories differ, and are not in sorted order."""
    return [
        support.make_adata(
            150,
            seed=seed,
            obs={
                "donor": pd.Categorical(donors * 75, donors),
                "kind": ["T", "B", "NK"] * 50,
                "lane": np.arange(150) % 4 + seed,
                "sex": pd.Categorical(["m"] * 70 + ["f"] * 80),
                "mito": np.linspace(0, 1, 150) ** (seed + 1),
                "age": np.arange(150) % 7,
                "size": np.linspace(200, 900, 150, dtype="float32"),
            },
        )
        for seed, donors in enumerate([["z", "b"], ["a", "z"]])
    ]


ALL_KEYS = {
    "batch_key": "donor",
    "labels_key": "kind",
    "categorical_covariate_keys": ["lane", "sex"],
}
NUMBER_KEYS = {"continuous_covariate_keys": ["mito", "age"], "size_factor_key": "size"}
SMALL = {"n_hidden": 16, "encode_covariates": True}
ONE_EPOCH = {"max_epochs": 1, "log_every_n_steps": 1}


def joined(paths):
    """The files in memory, with the categories in the order in which they come."""
    adata = support.concat([support.read(path) for path in paths])
    adata.obs["donor"] = pd.Categorical(adata.obs["donor"], ["z", "b", "a"])
    return adata


def embed(model, data):
    return model.get_latent_representation(dataloader=data.inference_dataloader())


def assert_tensors_as_in_memory(scvi, data, model):
    """The model was made from all the cells, as an AnnData or a MuData."""
    (expected,) = scvi.dataloaders.AnnDataLoader(model.adata_manager, batch_size=data.n_obs)
    batches = list(data.inference_dataloader())
    assert batches[0].keys() == expected.keys()
    for name, tensor in expected.items():
        found = np.concatenate([batch[name] for batch in batches])
        np.testing.assert_array_equal(found, tensor, err_msg=name)
        assert found.dtype in (np.float32, np.int64)
