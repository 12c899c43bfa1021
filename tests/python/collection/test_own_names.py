"""Labels reach the right rows when studies share barcodes."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import zarr

import annfeed
import shuffled
from annfeed import DatasetCollection

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# The names of each study; the last one's are the subject.
STUDIES = {
    "the same": ["A B C D", "A B C D"],
    "10x": ["A-1 B-1 C-1 D-1", "A-1 B-1 E-1", "A-1 E-1 C-1"],
    "with and without a suffix": ["A B", "A-1 C-1", "C-1 B-1"],
    "made unique before": ["A B C", "A B B-1"],
    "one looks renamed": ["A B", "B", "A B-1"],
    "ten before": ["A B"] * 10 + ["A B C"],
}


def build(folder, studies, **options):
    """X holds each row's study and its number there, counted from 1."""
    adatas = [
        ad.AnnData(
            np.float32([[study + 1, row + 1] for row in range(len(names.split()))]),
            obs=pd.DataFrame({"name": names.split()}, index=names.split()),
        )
        for study, names in enumerate(studies)
    ]
    paths = shuffled.write_inputs(adatas, folder)
    return DatasetCollection(folder / "c.zarr").add_adatas(paths, **options), paths, adatas[-1]


@pytest.mark.parametrize("case", STUDIES)
def test_own_names_are_refused_until_their_input_is_named(case, tmp_path):
    collection, paths, study = build(tmp_path, STUDIES[case])
    frame, names = study.to_df().add_prefix("x")[::-1], list(study.obs_names)
    for call in (
        lambda: collection.add_obs(frame),
        lambda: collection.add_obsm("copy", frame),
        lambda: collection.to_anndata(names),
    ):
        with pytest.raises(ValueError, match=f"{paths[-1].name}.*src_path=.*collection_names=True"):
            call()
    collection.add_obs(frame, src_path=paths[-1]).add_obsm("copy", frame, src_path=str(paths[-1]))
    whole = collection.to_anndata()
    expected = np.where(whole.X[:, :1] == len(paths), whole.X, np.nan)
    np.testing.assert_array_equal(whole.obs[["x0", "x1"]], expected)
    np.testing.assert_array_equal(whole.obsm["copy"], expected)
    np.testing.assert_array_equal(collection.to_anndata(names, src_path=paths[-1]).X, study.X)
    assert list(collection.to_anndata(names, collection_names=True).obs_names) == names


def test_a_column_and_an_array_are_filled_study_by_study(tmp_path, monkeypatch):
    monkeypatch.setattr("annfeed._collection.streams._BLOCK_ITEMS", 4)
    collection, paths, study = build(tmp_path, ["A B C D"] * 3, dataset_size=5)

    def add(number, label, **options):
        columns = {"kind": pd.Categorical([label] * 4), "text": label, "number": number}
        frame = pd.DataFrame(columns, study.obs_names)
        collection.add_obs(frame, src_path=paths[number], **options)
        frame = pd.DataFrame({"a": ord(label), "b": [1, 2, 3, 4]}, study.obs_names)
        collection.add_obsm("place", frame, src_path=paths[number], **options)

    add(0, "z")
    add(1, "y")
    with pytest.raises(annfeed.errors.RefusedError, match=r"obs/kind.*overwrite=True"):
        add(1, "x")
    with pytest.raises(annfeed.errors.RefusedError, match=r"obsm/place.*overwrite=True"):
        collection.add_obsm("place", study.to_df(), src_path=paths[0])
    with pytest.raises(annfeed.errors.RefusedError, match="no dense array of 1 columns"):
        collection.add_obsm("place", study.to_df()["0"], src_path=paths[2], overwrite=True)
    assert collection.obs()["kind"].isna().sum() == 4
    add(2, "z")
    add(1, "x", overwrite=True)
    whole = collection.to_anndata()
    numbers = whole.X[:, 0].astype(int) - 1
    labels = ["zxz"[number] for number in numbers]
    assert list(whole.obs["kind"]) == list(whole.obs["text"]) == labels
    assert list(whole.obs["kind"].cat.categories) == ["z", "y", "x"]
    assert list(whole.obs["number"]) == list(numbers)
    np.testing.assert_array_equal(whole.obsm["place"].T, [list(map(ord, labels)), whole.X[:, 1]])


def test_subsets_of_the_collection_work_unless_an_input_had_those_names(tmp_path):
    collection, *_ = build(tmp_path, ["A-1 B-1 C-1", "A-1 B-1 D-1"])
    for names in "A-1 B-1 C-1", "A-1-1 B-1-1 D-1", "A-1 B-1-1", "A-1 A-1-1", "C-1", "D-1":
        assert list(collection.to_anndata(names.split()).obs_names) == names.split()
    for names in "A-1", "A-1 D-1":
        with pytest.raises(ValueError, match="collection_names"):
            collection.to_anndata(names.split())


def test_a_frame_may_have_the_rows_that_were_dropped(tmp_path):
    collection, paths, study = build(tmp_path, ["A B C", "A B C"], min_counts=4)
    assert sorted(collection.obs().index) == ["B", "C", "C-1"]
    with pytest.raises(ValueError, match="src_path="):
        collection.add_obs(study.obs["name"].rename("new"))
    obs = collection.add_obs(study.obs["name"].rename("new"), src_path=paths[1]).obs()
    assert obs["new"].dropna().to_dict() == {"B": "B", "C-1": "C"}
    with pytest.raises(ValueError, match="'A', which no row"):
        collection.to_anndata(["A", "B"], src_path=paths[1])


def test_a_dropped_row_does_not_hide_whose_names_they_are(tmp_path):
    collection, paths, study = build(tmp_path, ["C B A", "A B"])
    collection = DatasetCollection(tmp_path / "d.zarr").add_adatas(
        collection, exclude={("name", "src_path"): [("A", paths[1])]}
    )
    with pytest.raises(ValueError, match="collection_names"):
        collection.add_obs(study.obs["name"].rename("new"))


def test_own_names_outlast_the_study_that_had_them_first(tmp_path):
    collection, paths, study = build(tmp_path, STUDIES["the same"])
    copy = DatasetCollection(tmp_path / "d.zarr")
    copy.add_adatas(collection, exclude={"src_path": paths[0]})
    np.testing.assert_array_equal(copy.to_anndata(study.obs_names, src_path=paths[1]).X, study.X)


def test_a_name_that_only_looks_renamed_is_not_taken_for_another(tmp_path):
    collection, paths, _ = build(tmp_path, ["A B", "A B-1"])
    assert collection.to_anndata(["B-1"], src_path=paths[1]).X.tolist() == [[2, 2]]
    for name in "B", "A-1":
        with pytest.raises(ValueError, match=f"no row of .* such as '{name}'"):
            collection.to_anndata([name], src_path=paths[1])


def test_a_dropped_row_may_have_had_a_name_that_the_shuffle_made(tmp_path):
    studies = ["A B", "B", "A B-1"]
    collection, paths, study = build(tmp_path, studies, exclude={"name": "B-1"})
    with pytest.raises(ValueError, match="src_path="):
        collection.add_obs(study.obs["name"].rename("new"))
    obs = collection.add_obs(study.obs["name"].rename("new"), src_path=paths[2]).obs()
    assert obs["new"].dropna().to_dict() == {"A-1": "A"}


def test_own_names_outlast_appends_and_merges(tmp_path):
    rng, names = np.random.default_rng(0), ["A", "A-1", "A-2", "A-1-1", "é", "é-1"]
    studies = [" ".join(rng.choice(names, 4, replace=False)) for _ in range(4)]
    first, paths, _ = build(tmp_path, studies)
    left, right, both = (DatasetCollection(tmp_path / f"{name}.zarr") for name in "lrb")
    left.add_adatas(paths[0]).add_adatas(paths[1])
    both.add_adatas([left, right.add_adatas(paths[2:])])
    for collection in first, both:
        for number, (path, study) in enumerate(zip(paths, studies, strict=True)):
            found = collection.to_anndata(study.split(), src_path=path).X
            assert found.tolist() == [[number + 1, row + 1] for row in range(4)]


@pytest.mark.parametrize("is_copied", [False, True])
def test_without_the_record_a_doubtful_name_is_refused(tmp_path, is_copied):
    collection, paths, _ = build(tmp_path, ["A B", "A B-1 C"])
    notes = zarr.open_group(tmp_path / "c.zarr" / "dataset_0/uns/annfeed")
    del notes["suffix_length"], notes.attrs["annfeed"]
    if is_copied:
        collection = DatasetCollection(tmp_path / "d.zarr").add_adatas(collection)
    for name in "A", "B":
        with pytest.raises(ValueError, match=f"does not record .*'{name}'.*collection_names=True"):
            collection.to_anndata([name], src_path=paths[1])
        with pytest.raises(ValueError, match="collection_names=True"):
            collection.to_anndata([name])
    assert collection.to_anndata(["B-1", "C"], src_path=paths[1]).X.tolist() == [[2, 2], [2, 3]]


def test_bad_arguments(tmp_path):
    collection, paths, _ = build(tmp_path, ["A B C", "A B B"])
    for rows, options, error, text in [
        (["C"], {}, ValueError, "no row of .* such as 'C'"),
        (["B"], {}, ValueError, "several rows"),
        (["A"], {"src_path": "other.h5ad"}, ValueError, "other.h5ad"),
        (["A"], {"src_path": paths}, TypeError, "one path"),
        (["A"], {"collection_names": True}, ValueError, "not both"),
        ([0], {}, TypeError, "rows has none"),
    ]:
        with pytest.raises(error, match=text):
            collection.to_anndata(rows, **{"src_path": paths[1]} | options)
    with pytest.raises(TypeError, match="an array has none"):
        collection.add_obsm("new", np.ones((6, 2)), src_path=paths[1])


def test_named_pieces_are_listed_once(tmp_path):
    pieces = annfeed.Pieces(
        [ad.AnnData(np.full((2, 2), value)) for value in (1.0, 2.0)], name="lung"
    )
    assert repr(DatasetCollection(tmp_path / "c.zarr").add_adatas(pieces)).endswith("inputs: lung")
