"""Rows are not doubled by accident, and inputs that merely resemble each other are taken."""

import json
import shutil
from functools import partial
from pathlib import Path

import anndata as ad
import numpy as np
import pytest
import scipy.sparse as sp

import support
from annfeed import DatasetCollection
from annfeed._preshuffle.reporter import Reporter
from annfeed.errors import RefusedError
from shuffled import digest, shuffle, write_inputs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# Far more values than are sampled.
STUDY = support.make_adata(1500, 200, density=0.6)
OTHER = support.make_adata(1500, 150, seed=1)


def with_x(x):
    return ad.AnnData(x, obs=STUDY.obs.copy(), var=STUDY.var.copy())


def annotated():
    adata = STUDY.copy()
    adata.obs["cluster"] = 1
    adata.obsm["pca"] = np.ones((adata.n_obs, 2))
    return adata


def with_one_value_changed():
    adata = STUDY.copy()
    adata.X.data[adata.X.nnz // 4] += 1
    return adata


def with_other_genes_expressed():
    adata = STUDY.copy()
    adata.X.indices[:] = (adata.X.indices + 1) % adata.n_vars
    return adata


def renamed(adata):
    adata = adata.copy()
    adata.obs_names = [f"other{number}" for number in range(adata.n_obs)]
    return adata


def reordered(adata):
    return adata[np.random.default_rng(0).permutation(adata.n_obs)].copy()


def renamed_with_each_row_changed():
    adata = STUDY.copy()
    adata.X.data[adata.X.indptr[:-1] + 20] += 1
    return renamed(reordered(adata))


COPIES = {
    "h5ad": STUDY.copy,
    "zarr2": STUDY.copy,
    "zarr3": annotated,
    "csc": lambda: with_x(STUDY.X.tocsc()),
    "dense": lambda: with_x(STUDY.X.toarray()),
    "float64": lambda: with_x(STUDY.X.astype("float64")),
}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Its inputs are gone, and it has only some of their genes."""
    folder = tmp_path_factory.mktemp("original")
    paths = write_inputs([STUDY, OTHER], folder)
    shuffle(paths, folder / "atlas.zarr", dataset_size=2000, var_subset=STUDY.var_names[5:])
    for path in paths:
        path.unlink()
    return folder / "atlas.zarr"


@pytest.fixture
def path(original, tmp_path):
    return shutil.copytree(original, tmp_path / "atlas.zarr")


@pytest.mark.parametrize("form", COPIES)
def test_a_copy_in_any_form_is_refused(form, path, tmp_path):
    copy = support.write(COPIES[form](), tmp_path, form if "zarr" in form else "h5ad", "copy")
    before = digest(path)
    with pytest.raises(RefusedError, match=r"copy.* repeats the rows of .*input0.*allow_repeats"):
        shuffle(copy, path)
    assert digest(path) == before
    with pytest.raises(RefusedError, match="earlier among the inputs"):
        shuffle([copy, STUDY], tmp_path / "new.zarr")
    assert not (tmp_path / "new.zarr").exists()


def with_stored_zeros(adata):
    rows, columns = np.nonzero(adata.X.toarray() != 1000)
    x = sp.csr_matrix((adata.X.toarray()[rows, columns], (rows, columns)), adata.shape)
    assert x.nnz > adata.X.nnz
    return ad.AnnData(x, obs=adata.obs, var=adata.var)


def with_more_genes(adata):
    more = support.make_adata(adata.n_obs, genes=[f"more{i}" for i in range(70)], seed=3)
    more.obs_names = adata.obs_names
    return ad.concat([adata, more], axis=1)


PARTS = {
    "stored zeros": lambda: with_stored_zeros(STUDY),
    "fewer genes": lambda: STUDY[:, ::-3].copy(),
    "other genes": lambda: with_more_genes(STUDY[:, 120:]),
    "some rows": lambda: STUDY[100:400].copy(),
    "one row": lambda: STUDY[[700]].copy(),
    "dense corner": lambda: with_x(STUDY.X.toarray())[:50, 150:].copy(),
    "more rows": lambda: ad.concat([STUDY, support.make_adata(99, 200, seed=4)]),
}


@pytest.mark.parametrize("part", PARTS)
def test_other_zeros_genes_or_extent_do_not_hide_a_copy(part, path, tmp_path):
    copy = renamed(reordered(PARTS[part]()))
    before = digest(path)
    with pytest.raises(RefusedError, match=r"rows of .*input0.*already in the collection"):
        shuffle(copy, path)
    assert digest(path) == before
    unrelated = support.make_adata(40, genes=[f"peak{i}" for i in range(90)], seed=5)
    for inputs in [STUDY, unrelated, copy], [copy, STUDY]:
        with pytest.raises(RefusedError, match="earlier among the inputs"):
            shuffle(inputs, tmp_path / "new.zarr")


def test_rows_of_several_studies_of_a_collection_are_a_copy(path):
    with pytest.raises(RefusedError, match=r"repeats \d+ of the rows of .*input0.*, which are"):
        shuffle(DatasetCollection(path).to_anndata()[::20].copy(), path)


def test_a_resumed_run_refuses_a_copy(path, tmp_path, monkeypatch):
    def interrupt(self, stage, done, total, fraction):
        if stage == "finishing":
            raise KeyboardInterrupt

    copy, before = support.write(renamed(STUDY[:300].copy()), tmp_path), digest(path)
    with monkeypatch.context() as patch:
        patch.setattr(Reporter, "progress", interrupt)
        with pytest.raises(KeyboardInterrupt):
            shuffle(copy, path, allow_repeats=True)
    with pytest.raises(RefusedError, match="doubled"):
        shuffle(copy, path)
    assert digest(path) == before


def test_a_late_refusal_leaves_a_store_ready_for_the_next_run(s3):
    study, other = support.make_adata(30, 60, density=0.6), support.make_adata(9, 60, seed=1)
    collection = DatasetCollection(url := s3.new_url(), storage_options=s3.options())
    with pytest.raises(RefusedError, match="come earlier"):
        collection.add_adatas([study, renamed(study[:20].copy())])
    assert collection.is_empty
    collection.add_adatas([study])
    with pytest.raises(RefusedError, match="already in the collection"):
        collection.add_adatas([renamed(study[:20].copy())])
    assert collection.add_adatas([other]).n_obs == 39
    assert not [key for key in s3.keys(url) if key.startswith(".annfeed")]


def drawn(rows, columns, values, seed):
    x = np.random.default_rng(seed).choice(values, (rows, columns)).astype("float32")
    return support.make_adata(X=x)


DISTINCT = {
    "halves": lambda: (STUDY[:700].copy(), STUDY[700:].copy()),
    "twins": lambda: (STUDY[:30].copy(), renamed(STUDY[26:50])),
    "technical duplicates": lambda: (STUDY[:760].copy(), STUDY[740:].copy()),
    "other variants": lambda: (STUDY[:, :100].copy(), STUDY[:, 100:].copy()),
    "few variants in common": lambda: (STUDY[:, :102].copy(), STUDY[:, 98:].copy()),
    "empty rows": lambda: (STUDY, with_x(sp.csr_matrix(STUDY.shape))),
    "constant rows": lambda: (drawn(30, 50, [1], 0), drawn(10, 50, [1], 1)),
    "few possible rows": lambda: (drawn(3000, 8, [0, 1], 0), drawn(30, 8, [0, 1], 1)),
    "one value a row": lambda: (with_ones(50), with_ones(30)),
}


def with_ones(rows):
    return support.make_adata(X=sp.eye(rows, 50, format="csr"))


@pytest.mark.parametrize("kind", DISTINCT)
def test_inputs_that_agree_in_names_or_by_chance_are_taken(kind, tmp_path):
    first, second = DISTINCT[kind]()
    assert shuffle([first, second], tmp_path / "new.zarr").n_obs == first.n_obs + second.n_obs


@pytest.mark.parametrize("form", ["h5ad", "csc", "dense"])
@pytest.mark.parametrize("change", [renamed, reordered])
def test_a_copy_with_other_names_or_order_is_refused(form, change, path, tmp_path):
    copy = support.write(change(COPIES[form]()), tmp_path, "h5ad", "copy")
    with pytest.raises(RefusedError, match=r"copy.* repeats the rows of .*input0"):
        shuffle(copy, path)
    assert len(DatasetCollection(path).obs()) == 3000
    assert not (path / ".annfeed").exists()
    with pytest.raises(RefusedError, match="earlier among the inputs"):
        shuffle([copy, STUDY], tmp_path / "new.zarr")
    assert len(shuffle([copy, STUDY], tmp_path / "new.zarr", allow_repeats=True).obs()) == 3000


def test_a_collection_of_an_earlier_input_is_a_copy(path, tmp_path):
    shuffle(renamed(STUDY), tmp_path / "shuffled.zarr")
    for copy in tmp_path / "shuffled.zarr", tmp_path / "shuffled.zarr/dataset_0":
        with pytest.raises(RefusedError, match=r"rows of .*input0"):
            shuffle(copy, path)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_matrix])
def test_inputs_of_one_shape_are_read_once(layout, tmp_path):
    def bytes_read(output, **arguments):
        before = read_so_far()
        shuffle(paths, tmp_path / output, **arguments)
        return read_so_far() - before

    def read_so_far():
        return int(Path("/proc/self/io").read_text().split()[1])

    values = np.random.default_rng(0).integers(1, 9, (3, 2000, 500)).astype("float32")
    paths = write_inputs([ad.AnnData(layout(each)) for each in values], tmp_path)
    assert bytes_read("a.zarr") < 1.2 * bytes_read("b.zarr", allow_repeats=True)


@pytest.mark.parametrize("make", [with_other_genes_expressed, renamed_with_each_row_changed])
def test_an_input_whose_rows_differ_anywhere_is_taken(make, path, tmp_path):
    assert len(shuffle(make(), path).obs()) == 4500
    assert len(shuffle([STUDY, make()], tmp_path / "new.zarr").obs()) == 3000


OVERLAPS = {
    "two cuts": (lambda: (STUDY[:800], STUDY[700:]), 100),
    "renamed, with other genes": (lambda: (STUDY[:900, :150], renamed(STUDY[600:, 50:])), 300),
    "few rows": (lambda: (STUDY[:40], STUDY[30:90]), 10),
    "one value changed": (lambda: (STUDY, with_one_value_changed()), 1499),
}


@pytest.mark.parametrize("kind", OVERLAPS)
def test_inputs_that_share_a_real_part_are_refused(kind, tmp_path):
    make, shared = OVERLAPS[kind]
    inputs = [adata.copy() for adata in make()]
    for order in inputs, inputs[::-1]:
        with pytest.raises(RefusedError, match=f"repeats {shared} of the rows.*allow_repeats=True"):
            shuffle(order, tmp_path / "new.zarr")


def test_an_unfiltered_part_of_a_filtered_study_is_refused(tmp_path):
    shuffle(STUDY, tmp_path / "a.zarr", min_genes=120)
    shared = (STUDY.X[:400].getnnz(axis=1) >= 120).sum()
    with pytest.raises(RefusedError, match=f"repeats {shared} of the rows"):
        shuffle(STUDY[:400].copy(), tmp_path / "a.zarr")


def test_an_overlap_at_the_end_of_large_inputs_is_estimated(tmp_path):
    x = np.random.default_rng(0).integers(1, 100, (130_000, 16), dtype="uint8")
    with pytest.raises(RefusedError, match=r"repeats about (9[89]|10[01])\d\d of the rows"):
        shuffle([ad.AnnData(x[:70_000]), ad.AnnData(x[60_000:])], tmp_path / "a.zarr")


@pytest.mark.parametrize(("haplotypes", "samples"), [(8, 2), (12, 2), (40, 100)])
def test_people_with_the_same_haplotypes_are_taken(haplotypes, samples, tmp_path):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        pool = rng.integers(2, size=(haplotypes, 200), dtype="int8")
        x = pool[rng.integers(haplotypes, size=(5 * haplotypes + samples, 2))].sum(axis=1)
        people = support.make_adata(X=x)
        inputs = [people[samples:].copy(), people[:samples].copy()]
        assert shuffle(inputs, tmp_path / f"{seed}.zarr").n_obs == people.n_obs


def test_names_tell_a_copy_where_values_could_agree_by_chance(tmp_path):
    cohort, pair = renamed(STUDY[[*range(60), *range(20)]]), slice(30, 32)
    with pytest.raises(RefusedError, match="repeats the rows"):
        shuffle([cohort, cohort[pair].copy()], tmp_path / "a.zarr")
    assert shuffle([cohort, STUDY[pair].copy()], tmp_path / "a.zarr").n_obs == 82


def test_repeats_are_taken_when_allowed_and_stay(path, tmp_path):
    assert len(shuffle([STUDY, STUDY], path, allow_repeats=True).obs()) == 6000
    assert len(shuffle(support.make_adata(1, 200, seed=2), path).obs()) == 6001
    assert len(shuffle(path, tmp_path / "again.zarr").obs()) == 6001
    with pytest.raises(RefusedError):
        shuffle(STUDY, path)


def test_a_collection_is_known_by_its_inputs(path, original, tmp_path):
    with pytest.raises(RefusedError, match="doubled"):
        shuffle(DatasetCollection(original), path)
    with pytest.raises(RefusedError, match="doubled"):
        shuffle([OTHER, original], tmp_path / "new.zarr", var_subset=STUDY.var_names[5:])


def test_an_older_record_is_enough(path):
    document = json.loads((path / "zarr.json").read_text())
    for entry in document["attributes"]["annfeed"]["inputs"]:
        del entry["names"]
    (path / "zarr.json").write_text(json.dumps(document))
    with pytest.raises(RefusedError, match="doubled"):
        shuffle(STUDY, path)
    assert len(shuffle(renamed_with_each_row_changed(), path).obs()) == 4500


def test_what_annbatch_added_is_known_by_its_rows(annbatch, tmp_path):
    adatas = [support.make_adata(30, seed=seed) for seed in range(3)]
    paths = write_inputs(adatas, tmp_path)
    annbatch.DatasetCollection(tmp_path / "a.zarr").add_adatas(paths[:2], shuffle_chunk_size=5)
    collection = shuffle(paths[2], tmp_path / "a.zarr")
    with pytest.raises(RefusedError, match=r"rows of .*input1"):
        collection.add_adatas(adatas[1])


def images(x, seed):
    pixels = np.random.default_rng(seed).random((8, 2, 3, 3))
    return ad.AnnData(x, shape=None if x is not None else (8, 2), obsm={"images": pixels})


PLACEHOLDERS = {
    "no X": None,
    "empty X": sp.csr_matrix((8, 2)),
    "ones": np.ones((8, 1)),
    "row numbers": np.arange(8.0)[:, None],
    "columns of ones": np.ones((8, 30)),
    "sparse ones": sp.csr_matrix(np.ones((8, 3))),
    "column numbers": np.tile(np.arange(30.0), (8, 1)),
}


def one_hot(seed):
    letters = np.random.default_rng(seed).integers(4, size=(8, 10))
    return ad.AnnData(sp.csr_matrix(np.eye(4)[letters].reshape(8, -1)))


WITH_ONE_SAMPLE = {name: partial(images, x) for name, x in PLACEHOLDERS.items()} | {
    "one-hot": one_hot
}


@pytest.mark.parametrize("kind", WITH_ONE_SAMPLE)
def test_a_file_that_was_written_anew_is_taken_once(kind, tmp_path):
    for seed in range(2):
        file = support.write(WITH_ONE_SAMPLE[kind](seed), tmp_path, "h5ad", "piece")
        assert shuffle(file, tmp_path / "a.zarr").n_obs == 8 * (seed + 1)
    with pytest.raises(RefusedError, match="doubled"):
        shuffle(file, tmp_path / "a.zarr")


@pytest.mark.parametrize("kind", ["one-hot", "row numbers", "columns of ones"])
def test_filtered_inputs_with_one_sample_are_told_apart(kind, tmp_path):
    adatas = [WITH_ONE_SAMPLE[kind](seed) for seed in (0, 1, 0)]
    for adata, kept in zip(adatas, [range(5), range(5), range(4, 8)], strict=True):
        adata.obs["kept"] = np.isin(np.arange(8), kept)
    first, second, copy = write_inputs(adatas, tmp_path)
    assert shuffle([first, second], tmp_path / "a.zarr", where={"kept": [True]}).n_obs == 10
    with pytest.raises(RefusedError, match=r"rows of .*input0"):
        shuffle(copy, tmp_path / "a.zarr", where={"kept": [True]})


@pytest.mark.parametrize("x", PLACEHOLDERS.values(), ids=list(PLACEHOLDERS))
def test_beside_a_placeholder_in_x_the_other_arrays_decide(x, tmp_path):
    first, second, copy = write_inputs([images(x, seed) for seed in (0, 1, 0)], tmp_path)
    collection = shuffle([first, second], tmp_path / "a.zarr")
    with pytest.raises(RefusedError, match=r"rows of .*input0"):
        collection.add_adatas(copy)


@pytest.mark.parametrize("form", ["float64", "csc", "dense"])
def test_a_copy_is_found_among_inputs_that_had_one_path(form, tmp_path):
    for study in renamed_with_each_row_changed(), STUDY:
        shuffle(support.write(study, tmp_path, "h5ad", "download"), tmp_path / "a.zarr")
    copy = support.write(renamed(reordered(COPIES[form]())), tmp_path, "h5ad", "copy")
    with pytest.raises(RefusedError, match=r"copy.* repeats the rows of .*download"):
        shuffle(copy, tmp_path / "a.zarr")
    assert len(shuffle(with_other_genes_expressed(), tmp_path / "a.zarr").obs()) == 4500


@pytest.mark.parametrize("change", [ad.AnnData.copy, lambda adata: renamed(reordered(adata))])
def test_a_whole_collection_saved_as_one_file_is_a_copy(change, path, original, tmp_path):
    collection, before = DatasetCollection(path), digest(path)
    export = change(collection.to_anndata())
    (saved,) = write_inputs([export], tmp_path)
    for repeat in export, saved:
        with pytest.raises(RefusedError, match=r"rows of .*input0.*, which are already"):
            collection.add_adatas([repeat])
    assert digest(path) == before
    with pytest.raises(RefusedError, match="come earlier"):
        shuffle([saved, original], tmp_path / "both.zarr")
    export.X.data += 1
    assert collection.add_adatas([export]).n_obs == 2 * export.n_obs
