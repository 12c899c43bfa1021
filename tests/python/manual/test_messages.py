"""Every message that the troubleshooting page quotes is one that annfeed gives."""

import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import annfeed
import support
import tenx
from annfeed.samplers import ClassSampler
from manual import ROOT

QUOTED = re.findall(r'^### "(.+)"$', (ROOT / "docs/guides/faq.md").read_text("utf-8"), re.M)


def study(name="a", **arguments):
    return support.write(support.make_adata(**arguments), ".", name=name)


def other(**arguments):
    return study("b", seed=1, **arguments)


def build(*inputs, **arguments):
    return annfeed.DatasetCollection("atlas.zarr").add_adatas(inputs, **arguments)


def load(*paths, x="X", var=None, **arguments):
    return next(iter(annfeed.Loader(**arguments).add_paths(paths, x=x, var=var)))


def load_a_cut_file():
    path = study()
    path.write_bytes(path.read_bytes()[:5000])
    load(path)


def load_mtx():
    tenx.write_mtx(tenx.make_run(), Path("run"))
    load("run")


def load_a_link_to_another_folder():
    Path("inner").mkdir()
    with h5py.File(shutil.copy(study(), "inner"), "r+") as file:
        del file["X"]
        file["X"] = h5py.ExternalLink(Path("a.h5ad").resolve(), "X")
    load("inner/a.h5ad")


def label_by_shared_barcodes():
    adatas = [support.make_adata(seed=seed) for seed in (0, 1)]
    adatas[1].obs_names = adatas[0].obs_names
    build(*adatas).add_obs(adatas[1].obs["number"].rename("new"))


def load_sorted_labels():
    labels = pd.Categorical(np.repeat(list("abcd"), 2000))
    load(study(n_obs=8000, obs={"label": labels}), shuffle=True, chunk_size=512, preload_nchunks=2)


def sample_scattered_classes():
    classes = pd.Categorical(["B", "T"] * 50)
    load(study(), batch_sampler=ClassSampler(10, 2, 10, classes=classes, num_samples=20))


def resume_on_other_data():
    state = annfeed.Loader().add_paths(study()).state_dict()
    annfeed.Loader().add_paths(other(n_obs=50)).load_state_dict(state)


FRACTIONS = np.random.default_rng(0).random((100, 20))
CAUSES = {
    "there is no such matrix": lambda: load(study(), x="layers/counts"),
    "the DatasetCollection is empty": lambda: annfeed.DatasetCollection("absent.zarr").mask(),
    "the data is damaged": load_a_cut_file,
    "a 10x mtx matrix": load_mtx,
    "it is not read": load_a_link_to_another_folder,
    "its var differs": lambda: load(study(), other(n_var=10)),
    "has no gene in common": lambda: build(study(), other(genes=["ENSG1", "ENSG2"])),
    "its var repeats": lambda: build(study(), other(genes=["gene1", "gene1"])),
    "listed genes": lambda: load(study(), var=["gene1", "absent"]),
    "counts and normalised": lambda: build(study(), other(X=FRACTIONS)),
    "lacks columns": lambda: build(study(), other(obs={"age": 1})),
    "the column": lambda: build(study(), where={"label": "NKK"}),
    "so they would be doubled": lambda: build(study()).add_adatas("a.h5ad"),
    "of its genes are not": lambda: build(study()).add_adatas(other(n_var=30)),
    "has names that may be": label_by_shared_barcodes,
    "variable genes": lambda: annfeed.highly_variable_genes(
        study(X=FRACTIONS * np.inf), 5, "seurat"
    ),
    "batches will be": load_sorted_labels,
    "but thin needs": lambda: load(study(X=FRACTIONS), thin=0.5),
    "entries, but": lambda: load(study(), mask=np.ones(50, bool)),
    "these classes": sample_scattered_classes,
    "this state is": resume_on_other_data,
}
# These need another build, a full disk, large data or a further process, so they are looked up.
SOURCES = {
    "it is damaged, or too new": "src/array/hdf5/session.c",
    "it is stored by columns": "src/anndata/transpose.c",
    "URLs need obstore": "python/annfeed/_private_apis/obstore_extension.py",
    "it exists already": "src/collection/commit/output_checks.c",
    "too little space": "src/collection/commit/space.c",
    "this collection is unfinished": "src/dataset/file.c",
    "but this process may use": "src/load/loader.c",
    "the ranks would repeat": "python/annfeed/samplers/_agreement.py",
}


def first_complaint(cause):
    """pytest's settings raise warnings too."""
    with pytest.raises((annfeed.AnnfeedError, ValueError, UserWarning)) as caught:
        cause()
    return str(caught.value)


def with_strings_joined(source):
    return re.sub(r'"\s+f?"', "", (ROOT / source).read_text("utf-8"))


@pytest.mark.parametrize("start", CAUSES | SOURCES)
def test_a_quoted_message_is_given(start, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [quoted] = [text for text in QUOTED if text.startswith(start)]
    given = (
        first_complaint(CAUSES[start]) if start in CAUSES else with_strings_joined(SOURCES[start])
    )
    assert re.search(".+".join(map(re.escape, quoted.split("…"))), given)


def test_no_quoted_message_goes_unchecked():
    assert not [text for text in QUOTED if not text.startswith((*CAUSES, *SOURCES))]
