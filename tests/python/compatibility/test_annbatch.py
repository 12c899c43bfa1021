"""A script written for annbatch finds the same interface."""

import inspect
import operator

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import zarr

import annfeed
import support
from support import make_adata, quietly

# annbatch's defaults for these are its own functions, whether it has CuPy, Zarr objects, and a
# count that does not shrink for wide rows. Ours let an append keep the collection's shards.
OWN_DEFAULTS = {"n_obs_per_chunk", "load_adata", "preload_to_gpu", "zarr_compressor", "compressors"}
OWN_DEFAULTS |= {"shard_size"}
ADDED = {"threads", "x", "obs", "arrays", "encoding", "memory", "tmp_dir", "weights", "tokens"}
ADDED |= {"mask", "missing", "measured", "transform", "images"}
ADDED |= {"where", "exclude", "min_genes", "min_counts", "rename_obs", "assign"}
ADDED |= {"dense", "dtype", "normalize_total", "log1p", "codes", "direct_io"}
ADDED |= {"thin", "scale", "clip", "missing_value"}
ADDED |= {"var", "storage_options", "client", "allow_repeats", "allow_files", "gene_order"}
ADDED |= {"var_names", "repeated_genes", "dtype", "new_genes"}


def parameters(library, name):
    found = inspect.signature(operator.attrgetter(name)(library)).parameters.values()
    return [(p.name, p.kind, None if p.name in OWN_DEFAULTS else p.default) for p in found]


def public_names(library, name):
    """Return what a class has from its own library, leaving out what it inherits from torch."""
    classes = operator.attrgetter(name)(library).__mro__
    own = [vars(base) for base in classes if base.__module__.startswith(library.__name__)]
    return {name for members in own for name in members if not name.startswith("_")}


@pytest.fixture(params=["annfeed", "annbatch"])
def library(request):
    return annfeed if request.param == "annfeed" else request.getfixturevalue("annbatch")


def public_interface(annbatch):
    """Yield the dotted name of every class and function that annbatch exports, and its members."""
    for prefix, module in [
        ("", annbatch),
        ("samplers.", annbatch.samplers),
        ("abc.", annbatch.abc),
    ]:
        for name in module.__all__:
            yield prefix + name
            if inspect.isclass(getattr(module, name)):
                yield from (
                    f"{prefix}{name}.{member}" for member in public_names(annbatch, prefix + name)
                )


def test_every_public_name_is_there_with_the_same_signature(annbatch):
    names = [*public_interface(annbatch), "abc.Sampler._sample"]
    assert {"write_sharded", "Loader.add_adata", "samplers.ClassSampler.mask"} < set(names)
    for name in names:
        ours, theirs = (operator.attrgetter(name)(library) for library in (annfeed, annbatch))
        if isinstance(theirs, property):
            assert isinstance(ours, property), name
            assert ours.fset or not theirs.fset, name
        elif callable(theirs):
            expected = parameters(annbatch, name)
            added = ADDED - {parameter[0] for parameter in expected}
            assert [p for p in parameters(annfeed, name) if p[0] not in added] == expected, name


def test_abstract_methods_and_typed_dicts_are_the_same(annbatch):
    assert annfeed.abc.Sampler.__abstractmethods__ == annbatch.abc.Sampler.__abstractmethods__
    for name in "LoadRequest", "LoaderOutput":
        ours, theirs = getattr(annfeed.types, name), getattr(annbatch.types, name)
        added = {"counts", "measured", "tokens", "layers", "obsm", "raw", "mod", "codes"}
        added |= {"control", "controls"}
        assert [key for key in ours.__annotations__ if key not in added] == [
            *theirs.__annotations__
        ]


def test_a_new_loader_has_the_same_defaults(library):
    loader = library.Loader[np.ndarray, np.ndarray](preload_to_gpu=False)
    sampler = loader.batch_sampler
    assert type(sampler) is library.samplers.SequentialSampler
    assert (sampler.batch_size, sampler.shuffle, sampler.mask) == (1, False, slice(0, None))
    assert (loader.n_obs, loader.var) == (0, None)
    [first, *_] = sampler.sample(20_000)
    assert list(first["requests"]) == [
        slice(start, start + 512) for start in range(0, 512 * 32, 512)
    ]


def class_sampler(library, **arguments):
    defaults = {"classes": pd.Categorical(list("aabb")), "num_samples": 4}
    return library.samplers.ClassSampler(2, 2, 2, **defaults | arguments)


def test_a_class_sampler_knows_its_last_row_and_leaves_out_a_class_of_weight_nan(library):
    sampler = class_sampler(library, class_weights=[np.nan, 1])
    assert sampler.mask == slice(0, 4)
    parts = [part for request in sampler.sample(4) for part in request["requests"]]
    assert {(part.start, part.stop) for part in parts} == {(2, 4)}


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda lib: lib.Loader(chunk_size=0), ValueError),
        (lambda lib: lib.Loader(preload_nchunks=-1), ValueError),
        (lambda lib: lib.Loader(shuffle=True, rng="seed"), TypeError),
        (
            lambda lib: lib.Loader(batch_sampler=lib.Loader().batch_sampler, shuffle=False),
            ValueError,
        ),
        (lambda lib: lib.Loader().n_var, ValueError),
        (lambda lib: lib.Loader().dataset_type, IndexError),
        (lambda lib: next(iter(lib.Loader())), ValueError),
        (lambda lib: lib.Loader().add_adatas([]), ValueError),
        (lambda lib: lib.Loader().add_dataset("X"), TypeError),
        (lambda lib: lib.Loader().add_dataset(np.ones((1, 1)), var=["gene"]), TypeError),
        (lambda lib: lib.Loader().add_datasets([np.ones((1, 2)), np.ones((1, 3))]), ValueError),
        (lambda lib: lib.samplers.RandomSampler(2, 2, 2, num_samples=0), ValueError),
        (lambda lib: lib.samplers.RandomSampler(2, 2, 2, num_samples=9).validate(8), ValueError),
        (lambda lib: lib.samplers.RandomSampler(2, 2, 2, mask=slice(0, 9)).validate(8), ValueError),
        (lambda lib: lib.samplers.RandomSampler(2, 2, 2, mask=slice(8, 9)).validate(8), ValueError),
        (lambda lib: lib.samplers.RandomSampler(2, 2, 2, mask=slice(-1, None)), ValueError),
        (lambda lib: lib.samplers.RandomSampler(2, 2, 2, mask=slice(4, 4)), ValueError),
        (lambda lib: lib.samplers.RandomSampler(2, 2, 2, mask=slice(0, 4, -1)), ValueError),
        (lambda lib: class_sampler(lib, classes=["a", "a"]), TypeError),
        (lambda lib: class_sampler(lib, classes=pd.Categorical(["a", "a", None])), ValueError),
        (lambda lib: class_sampler(lib, classes=pd.Categorical(["a", "a", "b"])), ValueError),
        (lambda lib: class_sampler(lib, class_weights=[1]), ValueError),
        (lambda lib: class_sampler(lib, class_weights=[0, -1]), ValueError),
        (lambda lib: class_sampler(lib, class_weights=pd.Series([1, 1])), TypeError),
        (lambda lib: class_sampler(lib, class_weights=[0, 1], mask=slice(0, 2)), ValueError),
        (lambda lib: class_sampler(lib).validate(5), ValueError),
        (
            lambda lib: lib.samplers.DistributedSampler(class_sampler(lib), dist_info="mpi"),
            ValueError,
        ),
        (
            lambda lib: lib.samplers.DistributedSampler(class_sampler(lib), dist_info="torch"),
            RuntimeError,
        ),
        (lambda lib: lib.DatasetCollection(7), TypeError),
        (lambda lib: lib.DatasetCollection(zarr.group(), is_collection_h5ad=True), ValueError),
    ],
)
@pytest.mark.usefixtures("torch")
def test_bad_arguments_raise_the_same_types(library, call, error):
    with pytest.raises(error):
        call(library)


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"to": "tensorflow"}, ValueError),
        ({"threads": 0}, ValueError),
        ({"batch_size": 0}, ValueError),
        ({"batch_size": 2.5}, TypeError),
    ],
)
def test_arguments_that_cannot_work_are_refused_at_once(arguments, error):
    with pytest.raises(error, match=next(iter(arguments))):
        annfeed.Loader(**arguments)


@pytest.mark.parametrize("layout", ["csr", "dense"])
def test_both_libraries_give_the_same_batches_of_a_collection(annbatch, layout, tmp_path):
    inputs = [
        support.write(make_adata(70, layout=layout, seed=seed), tmp_path, name=str(seed))
        for seed in range(2)
    ]
    path = tmp_path / "collection.zarr"

    def epoch(library):
        loader = library.Loader(
            batch_size=16, chunk_size=8, preload_nchunks=4, return_index=True, preload_to_gpu=False
        )
        return list(loader.use_collection(library.DatasetCollection(path)))

    with quietly():
        annbatch.DatasetCollection(path).add_adatas(inputs, dataset_size=80, shuffle_chunk_size=10)
        expected = epoch(annbatch)
    for ours, theirs in zip(epoch(annfeed), expected, strict=True):
        assert type(ours["X"]) is type(theirs["X"])
        assert ours["X"].dtype == theirs["X"].dtype
        support.assert_same_matrix(ours["X"], theirs["X"])
        np.testing.assert_array_equal(ours["index"], theirs["index"], strict=True)
        pd.testing.assert_frame_equal(ours["obs"], theirs["obs"])
        pd.testing.assert_frame_equal(ours["var"], theirs["var"])


@pytest.mark.parametrize("layout", ["csr", "dense"])
def test_write_sharded_gives_annbatchs_shapes_and_a_checksum(annbatch, layout, tmp_path):
    adata = make_adata(70, layout=layout, obs={})
    ours, theirs = zarr.open_group(tmp_path / "ours.zarr", mode="w"), zarr.group()
    annfeed.write_sharded(ours, adata, n_obs_per_chunk=8, shard_size=30)
    with quietly():
        annbatch.write_sharded(theirs, adata, n_obs_per_chunk=8, shard_size=30)
    for name in ["X"] if layout == "dense" else ["X/data", "X/indices"]:
        actual, expected = ours[name], theirs[name]
        assert (actual.chunks, actual.shards) == (expected.chunks, expected.shards)
        assert actual.dtype == expected.dtype
        assert actual.compressors == (*expected.compressors, zarr.codecs.Crc32cCodec())
    X = ours["X"] if layout == "dense" else ad.io.sparse_dataset(ours["X"])
    loader = annbatch.Loader(batch_size=128, preload_to_gpu=False).add_dataset(X)
    [batch] = loader
    support.assert_same_matrix(batch["X"], adata.X)


@pytest.mark.parametrize(
    "size", ["42", "5 bytes", "1KB", "1.5 g", "3MiB", "2 kilobytes", "1 tebibyte"]
)
def test_sizes_mean_what_they_do_to_annbatch(annbatch, size):
    assert annfeed._preshuffle.settings.byte_count("size", size) == annbatch.io.parse_size(
        size, binary=True
    )
