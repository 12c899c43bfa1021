"""Parquet files give the cells that they were made from."""

import datetime
import logging

import numpy as np
import pandas as pd
import pytest

import annfeed
import shuffled
import support
import token_files
from annfeed._preshuffle import parquet_rows
from annfeed.errors import CorruptDataError, FormatError, MismatchError, PathNotFoundError
from token_files import NAMES, as_table, make_cells, pa, write


def parquet(files, **arguments):
    return annfeed.Parquet(files, **{"names": NAMES, "obs_names": "barcode"} | arguments)


def shuffle(source, folder, name="out.zarr", **arguments):
    shuffled.shuffle(source, folder / name, **arguments)
    return shuffled.read_collection(folder / name)


def replaced(table, name, column):
    return table.set_column(table.schema.get_field_index(name), name, column)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study") / "data"
    cells = token_files.write_study(folder)
    (folder / "README.md").write_text("not Parquet")
    (folder / "_partial.parquet").write_text("left by a writer")
    return folder, cells


@pytest.mark.parametrize("step", [1, -1])
def test_text_that_is_categorical_in_one_file_only_keeps_its_values(tmp_path, step):
    drugs = [["z", "z", "a", "a", None, None], ["m", "a", None, "b"]][::step]
    for number, texts in enumerate(drugs):
        lists = {"genes": [[3]] * len(texts), "expressions": [[1.0]] * len(texts)}
        pd.DataFrame(lists | {"drug": texts}).to_parquet(tmp_path / f"{number}.parquet")
    source = parquet(tmp_path / "*.parquet", obs_names=None)
    found = shuffle(source, tmp_path, shuffle=False).obs["drug"]
    codes, categories = pd.factorize(pd.Series([*drugs[0], *drugs[1]]))
    assert (list(found.cat.codes), list(found.cat.categories)) == (list(codes), list(categories))


def test_files_like_tahoes_give_their_cells_and_report_markers(study, tmp_path, caplog):
    folder, cells = study
    genes = pd.DataFrame(
        {
            "gene_symbol": [name.lower() for name in NAMES.values()],
            "ensembl_id": NAMES.values(),
            "token_id": list(NAMES),
        }
    )
    genes.to_parquet(tmp_path / "gene_metadata.parquet")
    with caplog.at_level(logging.INFO, "annfeed"):
        found = shuffle([parquet(folder, names=tmp_path / "gene_metadata.parquet")], tmp_path)
    shuffled.assert_same_rows(found, cells)
    obs = found.obs.loc[cells.obs_names]
    pd.testing.assert_frame_equal(obs[["drug", "dose"]], cells.obs, check_names=False)
    assert list(obs["src_path"][::60]) == [str(folder / f"train-{n}.parquet") for n in range(3)]
    assert list(found.var["gene_symbol"]) == list(genes["gene_symbol"])
    assert "180 markers were dropped: tokens below 3" in caplog.text


def test_a_choice_for_a_parquet_holds_for_all_its_files(study, tmp_path):
    folder, cells = study
    symbols = [f"s{column // 2}" for column in range(cells.n_vars)]
    genes = pd.DataFrame(
        {"token_id": list(NAMES), "ensembl_id": cells.var_names, "symbol": symbols}
    )
    source = parquet(folder, names=genes)
    found = shuffle([source], tmp_path, var_names={source: "symbol"}, repeated_genes="sum")
    assert list(found.var_names) == symbols[::2]
    support.assert_same_matrix(found[cells.obs_names].X, cells.X[:, ::2] + cells.X[:, 1::2])


@pytest.mark.parametrize("tokens", [pa.list_(pa.int64()), pa.large_list(pa.uint16())])
def test_files_like_x_atlas_give_their_cells(tmp_path, tokens):
    cells = make_cells(dtype="float64")
    cells.X.data /= 3
    table = as_table(cells, first_token=0, marker=False)
    table = replaced(table, "genes", table["genes"].cast(tokens))
    path = write(
        table.rename_columns(["ids", "counts", *table.column_names[2:]]), tmp_path / "x.pq"
    )
    source = parquet(path, genes="ids", values="counts", names=list(NAMES.values()))
    shuffled.assert_same_rows(shuffle(source, tmp_path), cells)


def test_genes_come_in_the_order_of_names_and_markers_may_lie_anywhere(tmp_path):
    table = pa.table({"genes": [[7, 0, 900, -1], [], [2]], "expressions": [[1, 9, 2, 9], [], [9]]})
    names = pd.Series({900: "b", 7: "a", 8: "c"})
    source = annfeed.Parquet(write(table, tmp_path / "few.parquet"), names=names)
    found = shuffle(source, tmp_path, shuffle=False)
    assert found.to_df().to_dict("split") == {
        "index": ["few-0", "few-1", "few-2"],
        "columns": ["b", "a", "c"],
        "data": [[2, 1, 0], [0, 0, 0], [0, 0, 0]],
    }


def test_consecutive_tokens_may_come_in_any_order_and_around_markers(tmp_path):
    genes = [[3, 5], [5, 3], [3, 1, 5], [3, 4 - 2**32], [1]]
    values = [[1, 2], [2, 1], [1, 9, 2], [1, 9], [9]]
    path = write(pa.table({"genes": genes, "expressions": values}), tmp_path / "few.parquet")
    found = shuffle(annfeed.Parquet(path, {3: "a", 4: "b", 5: "c"}), tmp_path, shuffle=False)
    assert found.X.toarray().tolist() == [[1, 0, 2]] * 3 + [[1, 0, 0], [0, 0, 0]]


def test_batches_and_row_groups_do_not_change_the_result(tmp_path):
    cells = make_cells(300)
    table = as_table(cells)
    table = replaced(table, "dose", pa.array([*range(299), None]))
    results = []
    for rows, memory in (7, None), (300, "64KB"), (7, "64KB"):
        path = write(table, tmp_path / "cells.parquet", row_group_size=rows)
        results.append(shuffle(parquet(path), tmp_path, f"{rows}{memory}.zarr", memory=memory))
        shuffled.assert_same_rows(results[-1], cells)
        pd.testing.assert_frame_equal(results[-1].obs, results[0].obs)


@pytest.mark.parametrize("kind", ["none", "text", "dictionary"])
def test_the_slices_of_a_batch_keep_rows_and_labels_together(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(parquet_rows, "_SLICE_BYTES", 500)
    labels = [f"label-{row}" for row in range(300)]
    groups = []
    for first in range(0, 300, 100):
        values = [[row + 1] for row in range(first, first + 100)]
        texts = pa.array(labels[first : first + 100])
        columns = {
            "none": {},
            "text": {"label": texts},
            "dictionary": {"label": pa.DictionaryArray.from_arrays(np.int8(range(100)), texts)},
        }
        groups.append(pa.table({"genes": [[3]] * 100, "expressions": values} | columns[kind]))
    path = write(pa.concat_tables(groups), tmp_path / "a.parquet", row_group_size=100)
    found = shuffle(parquet(path, obs_names=None), tmp_path, shuffle=False)
    assert list(found.X.data) == list(range(1, 301))
    assert list(found.obs_names) == [f"a-{row}" for row in range(300)]
    assert kind == "none" or list(found.obs["label"]) == labels


def test_a_null_in_a_later_slice_is_reported_with_its_row(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_rows, "_SLICE_BYTES", 500)
    table = pa.table({"genes": [[3]] * 200, "expressions": [[1]] * 199 + [[None]]})
    with pytest.raises(CorruptDataError, match="row 199 has a null"):
        shuffle(parquet(write(table, tmp_path / "a.parquet"), obs_names=None), tmp_path)


def test_one_huge_row_group_is_read_in_batches_within_the_budget(tmp_path):
    rows, length, memory = 4000, 1000, 32 << 20
    starts = np.arange(rows + 1, dtype="int32") * length
    lists = pa.ListArray.from_arrays(starts, np.tile(np.arange(length), rows))
    table = pa.table({"genes": lists, "expressions": lists})
    path = write(table, tmp_path / "tall.parquet", row_group_size=rows)
    before, most = pa.total_allocated_bytes(), 0
    file = parquet_rows.File.at(path, None)
    for _ in parquet_rows.Rows(file, "genes", "expressions", None, 0, memory, 0)():
        most = max(most, pa.total_allocated_bytes() - before)
    assert 0 < most < memory / 2 < table.nbytes / 2


def test_columns_keep_their_types_and_missing_values(tmp_path, caplog):
    day = datetime.date(2020, 1, 2)
    columns = {
        "few": ["a", "a", None, "a"],
        "many": ["a", "b", None, "d"],
        "count": [1, None, 3, 4],
        "flag": [True, False, None, True],
        "share": [0.5, None, 1.0, 2.0],
        "day": [day, day, None, day],
        "level": pa.DictionaryArray.from_arrays([1, 0, 1, None], ["z", "y"], ordered=True),
        "nested": [[1.0]] * 4,
    }
    table = pa.table({"genes": [[3]] * 4, "expressions": [[1.0]] * 4} | columns)
    source = parquet(write(table, tmp_path / "a.parquet"), obs_names=None)
    with caplog.at_level(logging.INFO, "annfeed"):
        obs = shuffled.shuffle(source, tmp_path / "out.zarr", shuffle=False).obs()
    assert "left out of the collection: obsm/nested" in caplog.text
    kinds = [str(obs[name].dtype) for name in ("few", "count", "flag", "share", "level")]
    assert kinds == ["category", "Int64", "boolean", "float64", "category"]
    assert obs["many"].dtype != "category"
    assert obs["level"].cat.ordered
    obs["day"] = obs["day"].dt.date
    for name in list(columns)[:-1]:
        assert [None if pd.isna(each) else each for each in obs[name]] == table[name].to_pylist()


def test_the_index_that_pandas_stored_names_the_rows(tmp_path):
    cells = make_cells()
    as_table(cells).to_pandas().set_index("barcode").to_parquet(tmp_path / "a.parquet")
    found = shuffle(parquet(tmp_path / "a.parquet", obs_names=None), tmp_path)
    shuffled.assert_same_rows(found, cells)


def test_parquet_joins_other_inputs_and_files_without_rows(study, tmp_path):
    folder, cells = study
    other = make_cells(seed=9)[:, 5:].copy()
    empty = write(as_table(other).slice(0, 0), tmp_path / "empty.parquet")
    inputs = [parquet([folder / "train-*.parquet", empty]), other]
    found = shuffle(inputs, tmp_path, assign={0: {"study": "A"}, 1: {"study": "B"}})
    assert found.obs["study"].value_counts().to_dict() == {"A": 180, "B": 60}
    expected = support.concat([cells, other], join="outer")[:, found.var_names]
    shuffled.assert_same_rows(found, expected)


def test_urls_of_files_folders_and_patterns(study, s3, web, tmp_path):
    folder, cells = study
    url = s3.upload(folder)
    for number, files in enumerate([url, f"{url}/train-*.parquet"]):
        found = shuffle(parquet(files), tmp_path, f"{number}.zarr", storage_options=s3.options())
        shuffled.assert_same_rows(found, cells)
    urls = [web.url(path) for path in sorted(folder.glob("train-*"))]
    shuffled.assert_same_rows(shuffle(parquet(urls), tmp_path, memory="256KB"), cells)
    with pytest.raises(PathNotFoundError, match=r"lost\.parquet"):
        shuffle(parquet(f"{url}/lost.parquet"), tmp_path, storage_options=s3.options())


def test_a_resumed_run_reads_only_the_files_that_are_new_or_changed(tmp_path, monkeypatch):
    cells = token_files.write_study(tmp_path / "data", files=4)
    read, plain, stops = [], parquet_rows.Rows.__call__, [3]

    def spy(rows):
        number = int(rows.file.label[-9])
        if number in stops:
            raise KeyboardInterrupt
        read.append(number)
        return plain(rows)

    monkeypatch.setattr(parquet_rows.Rows, "__call__", spy)
    with pytest.raises(KeyboardInterrupt):
        shuffle(parquet(tmp_path / "data"), tmp_path)
    stops.clear()
    write(as_table(cells[60:120]), tmp_path / "data" / "train-1.parquet", row_group_size=5)
    shuffled.assert_same_rows(shuffle(parquet(tmp_path / "data"), tmp_path), cells)
    assert read == [0, 1, 2, 1, 3]


def with_row_20(name, value):
    def change(table):
        rows = table[name].to_pylist()
        rows[20] = value(rows[20])
        return replaced(table, name, pa.array(rows, table[name].type))

    return change


@pytest.mark.parametrize(
    ("change", "error", "cause"),
    [
        (
            with_row_20("genes", lambda row: row[1:]),
            CorruptDataError,
            r"row 20 lists \d+ genes but",
        ),
        (
            with_row_20("genes", lambda row: [*row[1:], 43]),
            MismatchError,
            "row 20 has the token 43",
        ),
        (
            with_row_20("genes", lambda row: [*row[:-1], row[-1] + 2**32]),
            MismatchError,
            "row 20 has the token 42949",
        ),
        (with_row_20("genes", lambda _: None), CorruptDataError, 'row 20 has a null.*"genes"'),
        (
            with_row_20("expressions", lambda row: [*row[1:], None]),
            CorruptDataError,
            "row 20 has a null",
        ),
        (with_row_20("barcode", lambda _: None), CorruptDataError, 'row 20 has a null.*"barcode"'),
        (lambda table: table.drop_columns("genes"), FormatError, 'column "genes".*expressions'),
        (lambda table: table.drop_columns("barcode"), FormatError, 'no column "barcode"'),
        (lambda table: replaced(table, "genes", table["drug"]), FormatError, "lists of integers"),
        (None, CorruptDataError, "cut short"),
    ],
)
def test_a_bad_file_is_named_and_leaves_the_collection_alone(tmp_path, change, error, cause):
    output = tmp_path / "out.zarr"
    shuffled.shuffle([make_cells(seed=1)], output)
    before = shuffled.digest(output)
    table = as_table(make_cells())
    path = write(change(table) if change else table, tmp_path / "bad.parquet")
    if not change:
        path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(error, match=rf"bad\.parquet: .*{cause}"):
        shuffled.shuffle(parquet(path), output, memory="64KB")
    assert shuffled.digest(output) == before


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ({}, "names is empty"),
        ({"a": 3}, "'a' as a token"),
        ({3: "a", 4: None}, "token 4 needs a string"),
        (pd.Series(["a", "b"], [3, 3]), "token 3 is named twice"),
        ({0: "a", 2**40: "b"}, "number them more closely"),
        (pd.DataFrame({"id": [3], "name": ["a"]}), "give one of them as token_column"),
    ],
)
def test_unusable_names_are_explained(study, tmp_path, names, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        shuffle(parquet(study[0], names=names), tmp_path)


def test_a_bare_path_is_pointed_to_the_class(tmp_path):
    pd.DataFrame({"genes": [[3]], "expressions": [[1.0]]}).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(annfeed.FormatError, match=r"a\.parquet: .*annfeed\.Parquet"):
        annfeed.DatasetCollection(tmp_path / "out").add_adatas(tmp_path / "a.parquet")


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (list("abcde"), "token 1 .* a marker, but names takes it for a gene"),
        ("genes.csv", "read this one with pandas"),
    ],
)
def test_names_in_the_wrong_form_are_refused(tmp_path, names, message):
    rows = {"genes": [[1, 3, 4], [1, 4]], "expressions": [[-2.0, 5, 1], [-2.0, 2]]}
    pd.DataFrame(rows).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(ValueError, match=message):
        shuffle(annfeed.Parquet(tmp_path / "a.parquet", names), tmp_path)
