"""Rows that are chosen, and obs that is harmonised, inside the shuffle."""

import json
import logging
from unittest import mock

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import zarr

import annfeed
import program
import shuffled
import support
from annfeed._preshuffle.reporter import Reporter
from annfeed.errors import FormatError, RefusedError

pytestmark = pytest.mark.filterwarnings("ignore:Observation names are not unique")
ANNBATCH = {"encoding-type": "annbatch-preshuffled", "encoding-version": "0.1.0"}
TISSUES = ["lung", "blood", "a,b=c:d & e"]


def study(seed, rows=300, layout="csr", donor="donor"):
    rng = np.random.default_rng(seed)
    x = (rng.poisson(2, (rows, 20)) * (rng.random((rows, 20)) < 0.5)).astype(np.float32)
    obs = {
        "tissue": pd.Categorical(rng.choice(TISSUES, rows), TISSUES),
        donor: pd.Categorical(rng.choice([f"d{seed}{n}" for n in range(3)], rows)),
        "mito": rng.random(rows).astype(np.float32) * 30,
        "doublet": rng.random(rows) < 0.1,
    }
    if layout != "dense":
        x = sp.csr_matrix(x).asformat(layout)
        x.data[::7] = 0  # which stay stored, and are no genes
    obs = pd.DataFrame(obs, index=[f"cell{row}" for row in range(rows)])
    return ad.AnnData(x, obs, pd.DataFrame(index=[f"gene{n}" for n in range(20)]))


def source_rows(path):
    return np.concatenate([d.uns["annfeed"]["src_row"] for d in shuffled.read_datasets(path)])


def record_of(path):
    return json.loads((path / "zarr.json").read_text())["attributes"]["annfeed"]


def passes(adata):
    obs, x = adata.obs, sp.csr_matrix(adata.X).toarray()
    by_obs = obs.tissue.isin(TISSUES[::2]) & (obs.mito < 20) & ~obs.doublet
    return by_obs.to_numpy() & ((x > 0).sum(1) >= 7) & (x.sum(1) >= 15)


RULES = {
    "where": {"tissue": TISSUES[::2], "mito": slice(None, 20)},
    "exclude": {"doublet": True},
    "min_genes": 7,
    "min_counts": 15,
}


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    adatas = [study(0, 5000), study(1, layout="csc"), study(2, layout="dense")]
    return adatas, shuffled.write_inputs(adatas, tmp_path_factory.mktemp("studies"))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shuffle": False, "threads": 1},
        {"groupby": "donor", "dataset_size": 700, "memory": "128KB"},
        {"var_subset": ["gene3", "gene4"], "obs": ["donor"]},
    ],
)
def test_the_result_is_that_of_inputs_that_anndata_filtered(studies, tmp_path, options):
    adatas, paths = studies
    kept = [passes(adata) for adata in adatas]
    filtered = [adata[rows].copy() for adata, rows in zip(adatas, kept, strict=True)]
    shuffled.shuffle(shuffled.write_inputs(filtered, tmp_path), tmp_path / "theirs", **options)
    shuffled.shuffle(paths, tmp_path / "ours", **RULES, **options)
    with support.quietly():
        ours, theirs = (shuffled.read_collection(tmp_path / name) for name in ("ours", "theirs"))
    assert ours.obs_names.str.contains("-").any()
    pd.testing.assert_frame_equal(*(a.obs.drop(columns="src_path") for a in (ours, theirs)))
    support.assert_same_matrix(ours.X, theirs.X)
    numbers = source_rows(tmp_path / "ours")
    for path, rows in zip(paths, kept, strict=True):
        own = (ours.obs.src_path == str(path)).to_numpy()
        np.testing.assert_array_equal(np.sort(numbers[own]), np.flatnonzero(rows))
    assert list(ours.obs_names.str.split("-").str[0]) == [f"cell{n}" for n in numbers]


def test_renames_and_constants_serve_every_other_option(tmp_path):
    first, second = study(0, donor="donor_id"), study(1)
    path = support.write(first, tmp_path)
    day = pd.Timestamp("2024-05-01 12:00:00.5")
    collection = shuffled.shuffle(
        [path, second],
        tmp_path / "out",
        rename_obs={"donor_id": "donor"},
        assign={
            path: {"study": "A", "dose": 0.5, "day": day, "wait": pd.Timedelta("36h")},
            1: {
                "study": "B",
                "dose": 2,
                "day": day.floor("D"),
                "wait": pd.Timedelta(0),
                "note": None,
            },
        },
        where={"day": slice(np.datetime64("2024-05-01"), day + pd.Timedelta("1us"))},
        exclude={("study", "donor"): [("A", "d00"), ("B", "d11")]},
        groupby="study",
        obs=["donor", "dose", "day", "wait"],
    )
    obs = collection.obs()
    assert set(obs) == {"donor", "dose", "day", "wait", "study", "src_path"}
    assert list(obs.donor.cat.categories) == ["d01", "d02", "d10", "d12"]
    sizes = (first.obs.donor_id != "d00").sum(), (second.obs.donor != "d11").sum()
    assert list(obs.study) == ["A"] * sizes[0] + ["B"] * sizes[1]
    assert list(obs.dose) == [0.5] * sizes[0] + [2] * sizes[1]
    for number, where in enumerate([{"day": day}, {"wait": slice("1 days 11:59", "2 days")}]):
        copy = shuffled.shuffle(collection, tmp_path / f"copy{number}", where=where)
        assert list(copy.obs().study) == ["A"] * sizes[0]


def test_a_collection_is_judged_by_its_rows_first_totals(studies, tmp_path):
    adatas, paths = studies
    cut = shuffled.shuffle(paths[0], tmp_path / "cut", var_subset=["gene0"])
    shuffled.shuffle(cut, tmp_path / "out", min_counts=20)
    wanted = np.flatnonzero(adatas[0].X.sum(1) >= 20)
    np.testing.assert_array_equal(np.sort(source_rows(tmp_path / "out")), wanted)


def test_a_collection_that_lost_genes_does_not_guess_how_many_a_row_had(studies, tmp_path):
    adatas, paths = studies
    cut = shuffled.shuffle(paths[1], tmp_path / "cut", var_subset=adatas[1].var_names[1:])
    assert shuffled.shuffle(cut, tmp_path / "all", min_genes=1).n_obs == 300
    with pytest.raises(ValueError, match=r"cut.*was cut to some genes.*original inputs"):
        shuffled.shuffle(cut, tmp_path / "out", min_genes=7)


@pytest.mark.parametrize("layout", [sp.csr_matrix, sp.csc_matrix])
def test_an_entry_that_is_stored_twice_does_not_pass_for_two_genes(tmp_path, layout):
    adata = ad.AnnData(layout((np.ones(4), [0, 0, 1, 1], [0, 2, 4]), (2, 2)))
    path = support.write(adata, tmp_path)
    assert shuffled.shuffle(path, tmp_path / "one", min_genes=1).n_obs == 2
    with pytest.raises(FormatError, match=r"lists some of them twice.*sum_duplicates"):
        shuffled.shuffle(path, tmp_path / "two", min_genes=2)


@pytest.mark.parametrize("copies", [True, False])
def test_a_removed_study_no_longer_narrows_the_shared_genes(tmp_path, copies):
    inputs = [study(0, 9)[:, :6].copy(), study(1, 9)[:, :2].copy(), study(2, 9)[:, :4].copy()]
    paths = shuffled.write_inputs(inputs, tmp_path)
    given = shuffled.shuffle(paths, tmp_path / "whole") if copies else paths
    rest = shuffled.shuffle(given, tmp_path / "rest", exclude={"src_path": paths[1]})
    loader = support.make_loader().use_collection(rest, var="intersection")
    assert list(loader.var.index) == ["gene0", "gene1", "gene2", "gene3"]


def test_other_rows_of_named_pieces_can_be_appended(tmp_path):
    def add(seeds, **rules):
        pieces = annfeed.Pieces([study(seed, 40) for seed in seeds], name="mine")
        return shuffled.shuffle(pieces, tmp_path / "out", **rules)

    add([0, 1, 2], where={"tissue": "lung"})
    with pytest.raises(RefusedError, match="already in the collection"):
        add([2], where={"tissue": "lung"})
    origin = add([0, 1, 2], exclude={"tissue": "lung"}).origin()
    assert sorted(origin["src_row"]) == list(range(120))


def test_a_removed_study_is_forgotten_and_can_be_appended_again(studies, tmp_path):
    adatas, paths = studies
    whole = shuffled.shuffle(paths[1:], tmp_path / "whole")
    out = tmp_path / "out"
    copy = shuffled.shuffle(whole, out, exclude={"src_path": paths[1], "doublet": True})
    assert list(copy.measured().index) == [str(paths[2])]
    assert list(copy.obs().src_path.cat.categories) == [str(paths[2])]
    (entry,) = record_of(out)["inputs"]
    assert (entry["rows"], entry["source_rows"]) == ((~adatas[2].obs.doublet).sum(), 300)
    with pytest.raises(RefusedError, match="already in the collection"):
        shuffled.shuffle(paths[2], out)
    assert len(shuffled.shuffle(paths[1], out).obs()) == entry["rows"] + 300
    assert copy.verify()


def test_an_append_filters_only_new_rows_and_may_bring_others_of_a_file(studies, tmp_path):
    adatas, paths = studies
    out = tmp_path / "out"
    collection = shuffled.shuffle(paths[1], out, where={"tissue": "lung"})
    held_out = set(collection.obs().index[collection.split()[1]])
    with pytest.raises(RefusedError, match="already in the collection"):
        shuffled.shuffle(paths[1], out, where={"mito": slice(29, None)})
    shuffled.shuffle(paths[1], out, exclude={"tissue": "lung"})
    obs = collection.obs()
    assert list(obs.tissue.cat.categories) == TISSUES
    assert list(obs.index) == list(adatas[1].obs_names[source_rows(out)])
    assert len(obs) == 300
    assert set(obs.index[collection.split()[1] & (obs.tissue == "lung")]) == held_out
    assert list(collection.measured().index) == [str(paths[1])]


def test_a_reordered_copy_is_still_a_repeat(studies, tmp_path):
    adatas, paths = studies
    copy = support.write(adatas[1][::-1].copy(), tmp_path)
    with pytest.raises(RefusedError, match="earlier among the inputs"):
        shuffled.shuffle([paths[1], copy], tmp_path / "out", **RULES)


@pytest.mark.parametrize(
    ("change", "resumes"),
    [
        ({}, True),
        ({"min_genes": 8}, False),
        ({"assign": {0: {"study": "B"}}}, False),
        ({"rename_obs": {"donor": "person"}}, False),
    ],
)
def test_only_the_same_choices_resume(studies, tmp_path, caplog, change, resumes):
    def stop(self, phase, *_):
        if phase == "finishing":
            raise KeyboardInterrupt

    given = RULES | {"assign": {0: {"study": "A"}}}
    with mock.patch.object(Reporter, "progress", stop), pytest.raises(KeyboardInterrupt):
        shuffled.shuffle(studies[1][0], tmp_path / "out", **given)
    with caplog.at_level(logging.INFO, "annfeed"), support.quietly():
        shuffled.shuffle(studies[1][0], tmp_path / "out", **given | change)
    assert ("resuming" in caplog.text) == resumes
    blood = (studies[0][0].obs.tissue == "blood").sum()
    assert f"dropped from {studies[1][0]}: {blood:,} by where tissue, " in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": {"tisue": "lung"}}, 'no column "tisue".*nearest is tissue'),
        ({"exclude": {"tissue": "Lung"}}, 'input2.*no value "Lung".*nearest are "lung"'),
        ({"min_genes": 21}, "no row is left: .*input1.* loses 300 to min_genes"),
        ({"min_counts": -1}, "must not be negative"),
        ({"rename_obs": {"mito": "donor"}}, 'input1.*both "mito" and "donor"'),
        ({"rename_obs": {"donr": "person"}}, 'input1.*"donr".*nearest are "donor"'),
        ({"rename_obs": {"donor": "src_path"}}, "names each row's input"),
        ({"assign": {"other.h5ad": {"study": "A"}}}, "assign names .*other.h5ad"),
        ({"assign": {2: {"study": "A"}}}, "assign names input 2"),
        ({"assign": {"a": {"s": "A"}, "./a": {"s": "B"}}}, "assign names .*a twice"),
        ({"assign": {0: {"s": "A"}}, "exclude": {"s": "A"}}, 'input2.*no column "s".*assign='),
    ],
)
def test_a_wrong_choice_leaves_the_collection_untouched(studies, tmp_path, options, message):
    shuffled.shuffle(study(3, 10), tmp_path / "out")
    before = shuffled.digest(tmp_path / "out")
    with pytest.raises(ValueError, match=message):
        shuffled.shuffle(studies[1][1:], tmp_path / "out", **options)
    assert shuffled.digest(tmp_path / "out") == before


def test_inputs_without_paths_are_told_apart(tmp_path):
    first, second, third = study(1, 10), study(2, 20), study(3, 30)
    second.layers["doubled"] = second.X * 2
    for adata in second, third:
        adata.var["id"], adata.var_names = adata.var_names, adata.var_names.str.upper()
    one, two = annfeed.Pieces([first]), annfeed.Pieces([second])
    result = shuffled.shuffle(
        [one, two, third],
        tmp_path / "out",
        shuffle=False,
        arrays=[],
        x={two: "layers/doubled"},
        var_names={two: "id", 2: "id"},
        assign={one: {"s": "A"}, two: {"s": "B"}, 2: {"s": "C"}},
    ).to_anndata(var=first.var_names)
    assert "".join(result.obs.s) == "A" * 10 + "B" * 20 + "C" * 30
    expected = sp.vstack([first.X, second.X * 2, third.X])
    np.testing.assert_array_equal(result.X.toarray(), expected.toarray())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"assign": {"study": "A"}}, "a dict of its columns.*for 'study' it has 'A'"),
        ({"where": {"doublet": np.arange(10) > 4}}, "not a boolean for each row"),
        ({"var_subset": np.arange(20) > 4}, r"not booleans.*var.index\[booleans\]"),
    ],
)
def test_a_choice_of_the_wrong_form_is_shown_the_right_one(tmp_path, options, message):
    with pytest.raises(TypeError, match=message):
        shuffled.shuffle(study(1, 10), tmp_path / "out", **options)


def test_a_file_is_not_taken_for_the_column_to_assign(studies, tmp_path):
    path = studies[1][1]
    flags = "-o", tmp_path / "out", "--assign", f"{path}=study=A"
    assert "FILE:COLUMN=VALUE" in program.run("shuffle", path, *flags, status=2).stderr


def test_a_collection_without_source_rows_gets_unknown_ones(studies, tmp_path):
    old = zarr.open_group(tmp_path / "old", mode="w", attributes=ANNBATCH)
    adata = study(3, 10)
    adata.obs["src_path"] = "earlier.h5ad"
    ad.io.write_elem(old, "dataset_0", adata)
    with support.quietly():
        obs = shuffled.shuffle([tmp_path / "old", studies[1][1]], tmp_path / "out").obs()
    is_old = (obs.src_path == "earlier.h5ad").to_numpy()
    np.testing.assert_array_equal(source_rows(tmp_path / "out") < 0, is_old)


def test_the_flags_choose_as_the_arguments_do(studies, tmp_path):
    adatas, paths = studies
    flags = ["--where", "tissue=lung", "--where", r"tissue=a,b=c:d \& e", "--where", "mito>=0"]
    flags += ["--where", "mito<20", "--exclude", "doublet=true", "--exclude", "n=2&who=d00"]
    flags += ["--min-genes", 7, "--min-counts", 15, "--rename-obs", "donor=who", "--assign", "n=1"]
    flags += ["--assign", f"{paths[0]}:n=2", "--assign", "lot=007", "--assign", "url=a:b=c"]
    summary = program.run_json("shuffle", *paths, "-o", tmp_path / "out", *flags)
    obs = annfeed.DatasetCollection(tmp_path / "out").obs()
    kept = [(passes(adata) & (adata.obs.donor != "d00")).sum() for adata in adatas]
    assert obs.n.value_counts().to_dict() == {2: kept[0], 1: kept[1] + kept[2]}
    assert (set(obs.lot), set(obs.url)) == ({"007"}, {"a:b=c"})
    dropped = pd.DataFrame(summary["dropped"])
    assert list(dropped.groupby("input").rows.sum() + kept) == [5000, 300, 300]
    rules = "where tissue; where mito; exclude doublet; exclude n, who; min_genes; min_counts"
    assert "; ".join(dropped.rule[:6]) == rules
    text = program.run("shuffle", paths[1], "-o", tmp_path / "text", "--min-genes", 7).stdout
    few = ((adatas[1].X > 0).sum(1) < 7).sum()
    assert program.cells_of(text)["dropped"] == [f"{few} from {paths[1]}, by min_genes"]


@pytest.mark.parametrize(
    "flags",
    [
        ("--where", "tissue"),
        ("--where", "mito<=3"),
        ("--exclude", "tissue=B & T"),
        ("--rename-obs", "donor"),
        ("--assign", "other.h5ad:study=A"),
        ("--min-counts", "-1"),
    ],
)
def test_a_malformed_flag_is_wrong_usage(studies, tmp_path, flags):
    result = program.run("shuffle", studies[1][1], "-o", tmp_path / "out", *flags, status=2)
    assert flags[0] in result.stderr
    assert flags[1] in result.stderr
