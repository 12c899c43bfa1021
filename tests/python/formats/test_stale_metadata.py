"""Consolidated metadata that is out of date is not believed where the store can be listed."""

import shutil
from collections import Counter

import anndata as ad
import numpy as np
import pytest
import zarr

import annfeed
import shuffled
import support


def consolidate(path, below=None):
    with support.quietly():
        zarr.consolidate_metadata(path, below)


def put(path, name, element):
    """Write as a user does who knows nothing of the consolidated metadata."""
    parent, _, child = name.rpartition("/")
    with support.quietly():
        group = zarr.open_group(path / parent, mode="r+", use_consolidated=False)
        ad.io.write_elem(group, child, element)


class CountingStore(zarr.storage.WrapperStore):
    """A store that annfeed takes for a remote one."""

    def __init__(self, store):
        super().__init__(store)
        self.reads = Counter()

    async def get(self, key, *arguments, **options):
        self.reads[key] += 1
        return await super().get(key, *arguments, **options)


def served(path):
    return zarr.open_group(CountingStore(zarr.storage.LocalStore(path)), use_consolidated=False)


def zipped(path):
    return shutil.make_archive(path, "zip", path)


@pytest.mark.parametrize("reach", [str, zipped, served])
@pytest.mark.parametrize(("file_format", "below"), [("zarr2", ""), ("zarr3", ""), ("zarr3", "obs")])
def test_what_was_rewritten_added_or_removed_is_seen(tmp_path, file_format, below, reach):
    adata = support.make_adata(12, 12)
    adata.layers["old"] = adata.X
    path = support.write(adata, tmp_path, file_format)
    consolidate(path, below)
    del adata.layers["old"]
    shutil.rmtree(path / "layers/old")
    adata.obsm["new"] = np.arange(24.0).reshape(12, 2)
    adata.obs["label"] = adata.obs["label"].cat.as_ordered()
    adata.obs["more"] = np.arange(12) / 2
    put(path, "X", adata.X.tocsc())
    put(path, "obs", adata.obs)
    put(path, "obsm/new", adata.obsm["new"])
    support.assert_streams(support.make_loader().add_paths(reach(path)), adata.X, adata.obs)
    shuffled.shuffle([reach(path)], tmp_path / "out.zarr")
    shuffled.assert_same_rows(shuffled.read_collection(tmp_path / "out.zarr"), adata)


def test_a_server_is_asked_for_each_document_once(tmp_path):
    group = served(support.write(support.make_adata(), tmp_path, "zarr3"))
    annfeed.Loader().add_paths(group)
    assert group.store.reads["X/zarr.json"] == group.store.reads["obs/label/zarr.json"] == 1


def test_a_web_server_gives_the_nodes_own_documents(web, tmp_path):
    adata = support.make_adata(12, 12)
    path = support.write(adata, tmp_path, "zarr3")
    consolidate(path)
    put(path, "X", adata.X.tocsc())
    support.assert_streams(support.make_loader().add_paths(web.url(path)), adata.X)
    (path / "obs/number/zarr.json").unlink()
    with pytest.raises(annfeed.CorruptDataError, match=r"lists it, but obs/number/zarr\.json is"):
        annfeed.Loader().add_paths(web.url(path))


def test_a_dataset_added_to_another_writers_collection_is_never_lost(tmp_path):
    adatas = [support.make_adata(10, seed=seed) for seed in range(3)]
    path = support.write_collection(adatas[:1], tmp_path / "theirs.zarr")
    consolidate(path)
    put(path, "dataset_1", adatas[1])
    support.assert_streams(support.make_loader().add_paths(path), support.concat(adatas[:2]).X)
    more, before = support.write(adatas[2], tmp_path), shuffled.digest(path)
    with pytest.raises(annfeed.errors.RefusedError, match="omits dataset_1"):
        shuffled.shuffle(more, path)
    assert shuffled.digest(path) == before
    consolidate(path)
    shuffled.shuffle(more, path)
    shuffled.assert_same_rows(shuffled.read_collection(path), support.concat(adatas))
