"""The loaders under test. Each is imported only in the process that measures it."""

import importlib
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bench.data.values import backed
from bench.harness.workload import Workload

Batch = tuple[Any, Any]  # a SciPy CSR matrix or a NumPy array, and a label for each row


@dataclass(frozen=True)
class Feed:
    """An open loader."""

    epoch: Callable[[], Iterable[Any]]
    burst: int  # rows that come ready together, so that a rate holds only over multiples of them
    settings: str
    unpack: Callable[[Any], Batch] = tuple  # the consumer's own work on what an epoch yields
    blocked: Callable[[], float] = float  # seconds so far without a batch ready, if it can tell


@dataclass(frozen=True)
class Contender:
    name: str
    format: str
    packages: tuple[str, ...]
    open: Callable[[Workload, int], Feed]  # with that many worker processes, if it uses any
    # It runs under torch's DataLoader, and is slow enough to need a limit on its time.
    uses_workers: bool = False
    reads_anything: bool = True  # or else only a sparse X

    def import_packages(self) -> None:
        for package in (*self.packages, "pandas", "scipy.sparse"):
            importlib.import_module(package)


def arguments(workload: Workload, seed: int = 0, **others: Any) -> dict[str, Any]:
    """Those that annfeed's Loader and annbatch's have in common."""
    usual = {"shuffle": True, "rng": np.random.default_rng(seed), "to": None}
    return asdict(workload.sizes) | usual | others


def feed_of(loader: Iterable[Any], workload: Workload) -> Feed:
    def unpack(batch: Any) -> Batch:
        return batch["X"], batch["obs"][workload.obs_column].array

    return Feed(lambda: loader, workload.sizes.window_rows, str(workload.sizes), unpack)


def annfeed_loader(workload: Workload, **others: Any) -> Any:
    import annfeed

    loader = annfeed.Loader(**arguments(workload, **others))
    return loader.add_paths(workload.paths, x=workload.element, obs=[workload.obs_column])


def _open_annfeed(workload: Workload, _workers: int, **others: Any) -> Feed:
    loader = annfeed_loader(workload, **others)
    return replace(feed_of(loader, workload), blocked=lambda: loader.stats()["wait_seconds"])


def use_zarrs() -> None:
    import zarr

    zarr.config.set({"codec_pipeline.path": "zarrs.ZarrsCodecPipeline"})


def annbatch_loader(workload: Workload, seed: int = 0, **others: Any) -> Any:
    """As annbatch's README advises for a local disk: zarrs, one obs column, no worker processes."""
    use_zarrs()
    return annbatch_on(workload.paths[0], workload, seed, **others)


def annbatch_on(
    collection: Any, workload: Workload, seed: int = 0, *, row_names: bool = True, **others: Any
) -> Any:
    import annbatch
    import anndata
    import pandas as pd

    def obs(group: Any) -> Any:
        if row_names:
            return anndata.io.read_elem(group["obs"])[[workload.obs_column]]
        labels = anndata.io.read_elem(group["obs"][workload.obs_column])
        return pd.DataFrame({workload.obs_column: labels})

    groups = list(annbatch.DatasetCollection(collection, mode="r"))
    loader = annbatch.Loader(**arguments(workload, seed, **others), preload_to_gpu=False)
    loader.add_datasets(
        [backed(group[workload.element]) for group in groups],
        [obs(group) for group in groups],
    )
    return loader


def _open_annbatch(workload: Workload, _workers: int) -> Feed:
    return feed_of(annbatch_loader(workload), workload)


def _open_annbatch_direct(workload: Workload, workers: int) -> Feed:
    import zarr

    zarr.config.set({"codec_pipeline.direct_io": True})
    return _open_annbatch(workload, workers)


def _open_peer(module: str, workload: Workload, workers: int, **settings: Any) -> Feed:
    feed: Feed = importlib.import_module(module).open_feed(workload, workers, **settings)
    return feed


def _annfeed(format: str) -> Contender:
    return Contender(f"annfeed-{format}", format, ("annfeed.loader",), _open_annfeed)


def _peer(
    name: str, format: str, module: str, *, reads_anything: bool = True, **settings: Any
) -> Contender:
    module = f"bench.loading.peers.{module}"
    return Contender(
        name, format, (module,), partial(_open_peer, module, **settings), True, reads_anything
    )


def _forcing(name: str, *, direct_io: bool) -> tuple[Contender, ...]:
    opener = partial(_open_annfeed, direct_io=direct_io)
    ours = ANNFEED_PACKED, ANNFEED_PORTABLE
    return tuple(replace(each, name=f"{each.name}-{name}", open=opener) for each in ours)


ANNFEED_PACKED = _annfeed("packed")
ANNFEED_PORTABLE = _annfeed("portable")
ANNFEED_DIRECT = _forcing("direct", direct_io=True)
ANNFEED_BUFFERED = _forcing("buffered", direct_io=False)
ANNFEED_H5AD = _annfeed("h5ad")
ANNFEED_GZIP = _annfeed("gzip")
ANNFEED_DROP_IN = Contender("annfeed-drop-in", "annbatch", ("annfeed.loader",), _open_annfeed)
ANNBATCH = Contender("annbatch", "annbatch", ("annbatch", "zarrs"), _open_annbatch)
ANNBATCH_DIRECT = replace(ANNBATCH, name="annbatch-direct", open=_open_annbatch_direct)
# The block size that scDataset's README gives for performance, and then annfeed's.
SCDATASET = _peer("scdataset", "h5ad", "scdataset", block_size=16)
SCDATASET_H5AD = _peer("scdataset-h5ad", "h5ad", "scdataset")
SCDATASET_GZIP = _peer("scdataset-gzip", "gzip", "scdataset")
MAPPED_COLLECTION = _peer("mappedcollection", "h5ad", "mapped_collection")
SCDL = _peer("scdl", "scdl", "scdl", reads_anything=False)
CELLSTREAM = replace(_peer("cellstream", "cellstream", "cellstream"), uses_workers=False)
