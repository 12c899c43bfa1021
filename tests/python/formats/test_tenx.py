"""10x Genomics' h5 files and mtx folders give what scanpy reads from them."""

import gzip
import logging
import os

import h5py
import numpy as np
import pandas as pd
import pytest

import annfeed
import program
import servers
import shuffled
import support
import tenx
from annfeed.errors import CorruptDataError, FormatError, RefusedError

pytestmark = pytest.mark.filterwarnings("ignore:Variable names are not unique")
RUN = tenx.make_run()
ANTIBODIES = f"mod/{tenx.ANTIBODY}/X"


@pytest.fixture(scope="module")
def scanpy():
    return pytest.importorskip("scanpy", reason="needs scanpy")


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out.zarr"


@pytest.fixture
def folder(tmp_path):
    return tenx.write_mtx(RUN, tmp_path / "run", packed=False)


@pytest.fixture
def read_run(scanpy, tmp_path):
    """What scanpy reads of RUN. Before 1.12 it takes version 3 only packed, and 2 only unpacked."""

    def read(version=3, **options):
        folder = tenx.write_mtx(RUN, tmp_path / "for_scanpy", version=version, packed=version == 3)
        return scanpy.read_10x_mtx(folder, make_unique=False, **options)

    return read


def copied(paths, output, **arguments):
    shuffled.shuffle(paths, output, shuffle=False, **arguments)
    return shuffled.read_collection(output)


def assert_same(found, expected):
    support.assert_same_matrix(found.X, expected.X)
    assert found.X.dtype == expected.X.dtype
    assert list(found.obs_names) == list(expected.obs_names)
    for frames in (found.var, expected.var), (found.obs.drop(columns="src_path"), expected.obs):
        assert frames[0].reset_index().to_dict("split") == frames[1].reset_index().to_dict("split")


def assert_h5_gives(path, expected, output, x="X"):
    loader = support.make_loader().add_paths([path], x=x)
    assert list(loader.var.index) == list(expected.var_names)
    support.assert_streams(loader, expected.X)
    assert_same(copied([path], output, x=x), expected)


def test_h5_gives_the_genes(scanpy, tmp_path, output):
    path = tenx.write_h5(RUN, tmp_path / "run.h5")
    assert_h5_gives(path, scanpy.read_10x_h5(path), output)
    listed = program.cells_of(program.run("info", path).stdout)
    assert listed["format"] == ["10x h5"]
    assert {"X", ANTIBODIES, "mod/hg19/X", "mod/mm10/X"} <= set(listed)
    assert "no problems" in program.run("verify", path).stdout


def test_other_features_count_for_no_total(scanpy, tmp_path):
    path = tenx.write_h5(RUN, tmp_path / "run.h5")
    expected = scanpy.read_10x_h5(path).X.toarray()
    expected *= 100 / np.maximum(expected.sum(1, keepdims=True), 1)
    for batch in support.make_loader(normalize_total=100, dense=True).add_paths([path]):
        np.testing.assert_allclose(batch["X"], expected[batch["index"]], rtol=1e-5)


@pytest.mark.parametrize("write", [tenx.write_h5, tenx.write_mtx])
@pytest.mark.parametrize("rule", [{"min_genes": 10}, {"min_counts": 1500}])
def test_other_features_are_reported_and_pass_no_cell(tmp_path, output, caplog, write, rule):
    genes = RUN.counts.toarray()[:, np.array(RUN.features["feature_type"]) == tenx.GENE]
    passes = ((genes > 0).sum(1) >= rule.get("min_genes", 0)) & (
        genes.sum(1) >= rule.get("min_counts", 0)
    )
    with caplog.at_level(logging.INFO, "annfeed"):
        found = copied([write(RUN, tmp_path / "run")], output, **rule)
    np.testing.assert_array_equal(found.X.toarray(), genes[passes])
    assert f"left out of the collection: mod/{tenx.ANTIBODY}" in caplog.text


def test_info_does_not_count_the_values_of_other_features(tmp_path):
    mixed = tenx.write_h5(RUN, tmp_path / "mixed.h5")
    plain = tenx.write_old_h5({"hg19": RUN}, tmp_path / "plain.h5")
    assert '"nnz"' not in program.run("info", "--json", mixed).stdout
    assert f'"nnz": {RUN.counts.nnz}' in program.run("info", "--json", plain).stdout


@pytest.mark.parametrize(("column", "name"), [("genome", "mm10"), ("feature_types", tenx.ANTIBODY)])
def test_x_chooses_a_genome_or_a_type(scanpy, tmp_path, output, column, name):
    path = tenx.write_h5(RUN, tmp_path / "run.h5")
    whole = scanpy.read_10x_h5(path, gex_only=False)
    assert_h5_gives(path, whole[:, whole.var[column] == name].copy(), output, f"mod/{name}/X")


def test_a_matrix_of_probes(scanpy, tmp_path, output):
    run = tenx.make_run()
    run.features |= {"gene_id": [f"G{i // 2}" for i in range(40)], "filtered": np.arange(40) < 25}
    path = tenx.write_h5(run, tmp_path / "probes.h5")
    with h5py.File(path, "a") as file:
        file["matrix/filtered_barcodes"] = np.arange(60) % 3 == 0
    assert_h5_gives(path, scanpy.read_10x_h5(path), output)


def test_h5_of_version_2(scanpy, tmp_path, output):
    one = tenx.write_old_h5({"hg19": RUN}, tmp_path / "one.h5")
    assert_h5_gives(one, scanpy.read_10x_h5(one), tmp_path / "one.zarr")
    two = tenx.write_old_h5({"hg19": RUN, "mm10": tenx.make_run(50, 30, 1)}, tmp_path / "two.h5")
    for use in annfeed.Loader().add_paths, annfeed.DatasetCollection(output).add_adatas:
        with pytest.raises(FormatError, match=r"two.h5.*several genomes.*x=.*mod/hg19/X, mod/mm10"):
            use([two])
    assert_h5_gives(two, scanpy.read_10x_h5(two, genome="mm10"), output, "mod/mm10/X")


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("barcodes", lambda old: old[1:], "59 rows but X has 60"),
        ("features/name", lambda old: old[1:], "name: it has 39 items"),
        ("features/feature_type", lambda old: old[1:], "feature_type: it has 39 items"),
        ("indices", lambda old: old + 1, "an index outside 0 to 39"),
        ("shape", lambda old: old[:1], "not two sizes"),
    ],
)
def test_a_damaged_h5(tmp_path, name, change, cause):
    path = tenx.write_h5(RUN, tmp_path / "run.h5")
    with h5py.File(path, "a") as file:
        file["matrix"][name] = change(file["matrix"].pop(name)[:])
    with pytest.raises(CorruptDataError, match=f"run.h5.*{cause}"):
        list(support.make_loader().add_paths([path]))


@pytest.mark.parametrize(("version", "packed"), [(3, True), (3, False), (2, False)])
def test_mtx(read_run, tmp_path, output, version, packed):
    folder = tenx.write_mtx(RUN, tmp_path / "run", version=version, packed=packed)
    expected = read_run(version)
    found = copied([folder], output)
    assert_same(found, expected)
    assert set(found.obs["src_path"]) == {str(folder)}


def test_x_chooses_a_type_of_an_mtx(read_run, folder, output):
    with pytest.raises(FormatError, match=f"no such matrix.*it has: X, {ANTIBODIES}"):
        copied([folder], output, x="raw/X")
    whole = read_run(gex_only=False)
    expected = whole[:, whole.var["feature_types"] == tenx.ANTIBODY].copy()
    assert_same(copied([folder], output, x=ANTIBODIES), expected)


def test_real_numbers_and_repeated_entries(scanpy, tmp_path, output):
    rng = np.random.default_rng(0)
    values = (rng.normal(size=400) * 10.0 ** rng.integers(-25, 25, 400)).tolist()
    forms = ["{!r}", "{:.15e}", "{:.3f}", "{:.0f}", "{:.4E}"]
    entries = [f"{i % 8 + 1} {i // 8 + 1} {forms[i % 5].format(v)}" for i, v in enumerate(values)]
    entries += ["1 55 2.5", "2 55 1", "1 55 4"]
    folder = tenx.write_mtx(RUN, tmp_path / "run", entries=entries, field="real")
    assert_same(copied([folder], output), scanpy.read_10x_mtx(folder, make_unique=False))


@pytest.mark.parametrize("order", ["random", "one late", "crowded"])
def test_entries_in_any_order(scanpy, tmp_path, output, order):
    """They fill many windows of the sort; crowded, one bucket is larger than a window."""
    run = tenx.make_run(700, 200)
    entries = tenx.entry_lines(run) * 2
    if order == "one late":
        entries = sorted(entries, key=lambda line: int(line.split()[1]))
        entries.append(entries.pop(0))
    else:
        entries += [f"1 {cell} 1" for cell in range(1, 41)] * 1000 * (order == "crowded")
        np.random.default_rng(0).shuffle(entries)
    folder = tenx.write_mtx(run, tmp_path / "run", entries=entries)
    expected = scanpy.read_10x_mtx(folder, make_unique=False)
    assert_same(copied([folder], output, memory="512KB"), expected)


def test_samples_with_prefixes(scanpy, tmp_path, output):
    folder, prefixes = tmp_path / "GSE1", ["GSM1_a_", "GSM2."]
    for seed, prefix in enumerate(prefixes):
        tenx.write_mtx(tenx.make_run(seed=seed), folder, prefix=prefix)
    matrices = [folder / f"{prefix}matrix.mtx.gz" for prefix in prefixes]
    matrices[0].with_suffix("").write_bytes(gzip.decompress(matrices[0].read_bytes()))
    expected = [scanpy.read_10x_mtx(folder, prefix=each, make_unique=False) for each in prefixes]
    found = copied([folder], output)
    for matrix, sample in zip(matrices, expected, strict=True):
        support.assert_same_matrix(found.X[found.obs["src_path"].values == str(matrix)], sample.X)
    assert_same(copied([matrices[1]], tmp_path / "one.zarr"), expected[1])


def test_h5_and_mtx_of_one_reference_join(tmp_path, folder, output):
    runs = [RUN, tenx.make_run(seed=1)]
    program.run("shuffle", folder, tenx.write_h5(runs[1], tmp_path / "b.h5"), "-o", output)
    found = shuffled.read_collection(output)
    are_genes = np.array(RUN.features["feature_type"]) == tenx.GENE
    assert list(found.var_names) == list(np.array(RUN.features["name"])[are_genes])
    for run in runs:
        support.assert_same_matrix(found[run.barcodes].X, run.counts[:, are_genes].astype("f4"))
    with pytest.raises(RefusedError, match="allow_repeats"):
        shuffled.shuffle([tenx.write_h5(RUN, tmp_path / "a.h5")], output)


@pytest.mark.parametrize("rule", [{"var_names": "gene_ids"}, {"repeated_genes": "sum"}])
def test_both_forms_are_harmonised_alike(scanpy, read_run, tmp_path, folder, output, rule):
    run = tenx.make_run(features=30, seed=1)
    paths = [folder, tenx.write_h5(run, tmp_path / "other.h5")]
    found = copied(paths, output, gene_order="frequency", **rule).to_df()
    for sample in read_run(), scanpy.read_10x_h5(paths[1]):
        names = sample.var.get(rule.get("var_names"), sample.var_names).to_numpy()
        expected = sample.to_df().T.groupby(names).sum().T
        np.testing.assert_array_equal(found.loc[expected.index, expected.columns], expected)


def test_h5_at_a_url(scanpy, tmp_path, output, web):
    path = tenx.write_h5(RUN, tmp_path / "run.h5")
    assert_h5_gives(web.url(path), scanpy.read_10x_h5(path), output)


def test_the_real_samples(scanpy, real_data, tmp_path):
    for name in "v2.h5", "v3.h5":
        path = real_data / "tenx" / name
        assert_h5_gives(path, scanpy.read_10x_h5(path), tmp_path / f"{name}.zarr")
    path = real_data / "tenx/v3_mtx"
    assert_same(copied([path], tmp_path / "mtx.zarr"), scanpy.read_10x_mtx(path))


def test_the_loader_says_to_preshuffle_mtx(folder):
    for path in folder, folder / "matrix.mtx":
        with pytest.raises(FormatError, match=r"10x mtx.*preshuffle it"):
            annfeed.Loader().add_paths([path])


@pytest.mark.parametrize(
    "save",
    [
        lambda table: table.to_csv(),
        lambda table: table.to_csv(sep=";", index=False, header=False, quoting=1),
        lambda table: "\ufeff" + table.to_csv(sep="\t", index=False, lineterminator="\r\n") + "\n",
        lambda table: table.to_csv(sep="\t", index=False, header=False, lineterminator="\r")[:-1],
        lambda table: table.to_csv(sep="\t", index=False, header=False).encode("utf-16"),
        lambda table: "Run 1\n\n" + table.rename(columns={0: "Gene ID"}).to_csv(index=False),
    ],
)
def test_tables_as_people_save_them(tmp_path, folder, output, save):
    expected = copied([folder], tmp_path / "plain.zarr")
    for path in folder.glob("*.tsv"):
        saved = save(pd.read_csv(path, sep="\t", header=None))
        path.write_bytes(saved if isinstance(saved, bytes) else saved.encode())
    del expected.obs["src_path"]
    assert_same(copied([folder], output), expected)


@pytest.mark.parametrize("index_label", [None, False], ids=["pandas", "R"])
def test_a_header_says_which_column_is_which(tmp_path, folder, output, index_label):
    expected = copied([folder], tmp_path / "plain.zarr")
    types = [name.replace(" ", "\N{NO-BREAK SPACE}") for name in RUN.features["feature_type"]]
    var = pd.DataFrame({"feature_types": types, "gene_ids": RUN.features["id"]})
    var.set_axis(RUN.features["name"]).to_csv(folder / "features.csv", index_label=index_label)
    (folder / "features.tsv").unlink()
    pd.testing.assert_frame_equal(copied([folder], output).var, expected.var)


def replaced(number, line):
    return lambda lines: [*lines[: number - 1], line, *lines[number:]]


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("matrix.mtx", lambda lines: lines[:50], r"line 51: the file ends after 47 of the \d+"),
        ("matrix.mtx", lambda lines: [*lines[:50], b"3 7"], 'line 51: "3 7" is not a feature, a'),
        ("matrix.mtx", lambda lines: [*lines, b"1 60 1"], r"line \d+: it goes on after the"),
        ("matrix.mtx", replaced(9, b"41 2 1"), "line 9: feature 41 of cell 2 is outside"),
        ("matrix.mtx", replaced(9, b"1 0 1"), "line 9: feature 1 of cell 0 is outside"),
        ("matrix.mtx", replaced(9, b"1 2 1,5"), 'line 9: "1 2 1,5" is not'),
        ("matrix.mtx", replaced(3, b"60 40 5"), "line 3: .* transposed"),
        ("matrix.mtx", replaced(3, b"40 99999999999 5"), "line 3: .* the limits are"),
        ("matrix.mtx", replaced(1, b"%%MatrixMarket matrix array real general"), "line 1: .* kind"),
        ("matrix.mtx", lambda lines: [], "line 1: the file is empty"),
        ("barcodes.tsv", lambda lines: lines[1:], "it lists 59 barcodes, but line 3 of .* 60"),
        ("barcodes.tsv", lambda lines: [*lines, b"AAAA-1"], "it lists 61 barcodes"),
        ("barcodes.tsv", replaced(1, b"barcode"), "it lists 59 barcodes"),
        ("features.tsv", lambda lines: lines[1:], "it lists 39 features"),
        ("features.tsv", replaced(40, b"ENSG39\tge"), "line 40: this feature has no type"),
        ("features.tsv", replaced(2, b"ENSG1\tg\xe8ne\tCustom"), "line 2: this is not UTF-8"),
    ],
)
def test_bad_mtx_leaves_the_collection_as_it_was(tmp_path, folder, output, name, change, cause):
    shuffled.shuffle([tenx.write_mtx(tenx.make_run(seed=1), tmp_path / "sound")], output)
    before = shuffled.digest(output)
    path = folder / name
    path.write_bytes(b"\n".join(change(path.read_bytes().splitlines())))
    with pytest.raises((CorruptDataError, FormatError), match=f"run/{name}: {cause}"):
        shuffled.shuffle([folder], output)
    assert shuffled.digest(output) == before


@pytest.mark.parametrize("name", ["matrix.mtx.gz", "barcodes.tsv.gz"])
@pytest.mark.parametrize("kept", [100, -3])
def test_a_cut_gzip_file(tmp_path, output, name, kept):
    path = tenx.write_mtx(RUN, tmp_path / "run") / name
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(CorruptDataError, match=rf"{name}: line \d+: the gzip file is cut short"):
        shuffled.shuffle([path.parent], output)
    assert not output.exists()


def test_a_table_that_is_missing_or_lies_elsewhere(tmp_path, folder, output):
    moved = (folder / "barcodes.tsv").rename(tmp_path / "private")
    with pytest.raises(FileNotFoundError, match="no table of barcodes beside it"):
        shuffled.shuffle([folder], output)
    (folder / "barcodes.tsv").symlink_to(moved)
    with pytest.raises(RefusedError, match="private"):
        shuffled.shuffle([folder], output)
    assert list(copied([folder], output, allow_files=[tmp_path]).obs_names) == RUN.barcodes


def test_a_second_run_does_not_read_a_sample_again(tmp_path, output):
    first = tenx.write_mtx(tenx.make_run(700, 200), tmp_path / "first", packed=False)
    second = tenx.write_mtx(tenx.make_run(50, 200, seed=1), tmp_path / "second")
    expected = copied([first, second], tmp_path / "whole.zarr")
    with pytest.raises(FileNotFoundError):
        copied([first, tmp_path / "typo"], output, memory="64KB")
    matrix = first / "matrix.mtx"
    facts = matrix.stat()
    matrix.write_bytes(b"?" * facts.st_size)
    os.utime(matrix, ns=(facts.st_atime_ns, facts.st_mtime_ns))
    support.assert_same_matrix(copied([first, second], output, memory="64KB").X, expected.X)


def test_workers_read_the_samples(tmp_path, output, monkeypatch):
    distributed = pytest.importorskip("distributed", reason="needs dask.distributed")
    monkeypatch.chdir(tmp_path)
    tenx.write_mtx(RUN, tmp_path / "GSE1", prefix="a_", entries=tenx.entry_lines(RUN)[::-1])
    tenx.write_mtx(tenx.make_run(seed=1), tmp_path / "GSE1", prefix="b_")
    paths = ["GSE1", tenx.write_h5(tenx.make_run(seed=2), tmp_path / "c.h5")]
    with (
        servers.dask_cluster(tmp_path, processes=False, protocol="tcp://") as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        shuffled.shuffle(paths, output, client=client)
    shuffled.shuffle(paths, tmp_path / "here.zarr")
    assert shuffled.digest(output) == shuffled.digest(tmp_path / "here.zarr")
