"""The loaders under test. Each is imported only in the process that measures it."""

import importlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.workload import Workload

Batches = Iterable[dict[str, Any]]


@dataclass(frozen=True)
class Contender:
    name: str
    packages: tuple[str, ...]
    open: Callable[[Workload, bool], Batches]  # the flag asks for row numbers in each batch

    def import_packages(self) -> None:
        for package in (*self.packages, "pandas", "scipy.sparse"):
            importlib.import_module(package)


def _loader_arguments(workload: Workload, return_index: bool) -> dict[str, Any]:
    return {
        "batch_size": workload.batch_size,
        "chunk_size": workload.chunk_size,
        "preload_nchunks": workload.preload_nchunks,
        "shuffle": True,
        "rng": np.random.default_rng(0),
        "to": None,
        "return_index": return_index,
    }


def _open_annfeed(workload: Workload, return_index: bool) -> Batches:
    import annfeed

    loader = annfeed.Loader(**_loader_arguments(workload, return_index))
    return loader.add_paths([workload.path], obs=[workload.obs_column])


def use_zarrs() -> None:
    import zarr

    zarr.config.set({"codec_pipeline.path": "zarrs.ZarrsCodecPipeline"})


def _open_annbatch(workload: Workload, return_index: bool) -> Batches:
    """As annbatch's README advises for a local disk: zarrs, and only the obs column in use."""
    import annbatch
    import anndata

    def load(group: Any) -> anndata.AnnData:
        obs = anndata.io.read_elem(group["obs"])[[workload.obs_column]]
        return anndata.AnnData(X=anndata.io.sparse_dataset(group["X"]), obs=obs)

    use_zarrs()
    loader = annbatch.Loader(**_loader_arguments(workload, return_index), preload_to_gpu=False)
    collection = annbatch.DatasetCollection(workload.path, mode="r")
    return loader.use_collection(collection, load_adata=load)


ANNFEED = Contender("annfeed", ("annfeed",), _open_annfeed)
ANNBATCH = Contender("annbatch", ("annbatch", "zarrs", "anndata", "zarr"), _open_annbatch)
CONTENDERS = (ANNFEED, ANNBATCH)
