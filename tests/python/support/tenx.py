"""Writing a run as Cell Ranger does."""

import gzip
from dataclasses import dataclass

import h5py
import numpy as np
import scipy.sparse as sp

GENE, ANTIBODY = "Gene Expression", "Antibody Capture"


@dataclass
class Run:
    counts: sp.csr_matrix  # cells by features; the indices of each row descend
    barcodes: list[str]
    features: dict[str, list[str]]


def make_run(cells=60, features=40, seed=0, density=0.3):
    """Antibodies lie between the genes of two genomes, a symbol repeats, and cells are empty."""
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, 300, (cells, features)) * (rng.random((cells, features)) < density)
    counts[[0, cells // 2, -1]] = 0
    flipped = sp.csr_matrix(counts[:, ::-1].astype("int32"))
    flipped.indices = features - 1 - flipped.indices
    numbers = range(features)
    columns = {
        "id": [f"ENSG{i}" for i in numbers],
        "name": [f"gene{3 if i == 5 else i}" for i in numbers],
        "feature_type": [ANTIBODY if i % 10 > 7 else GENE for i in numbers],
        "genome": ["" if i % 10 > 7 else "hg19" if i < 20 else "mm10" for i in numbers],
    }
    return Run(flipped, [f"AC{seed}G{i}-1" for i in range(cells)], columns)


def _write_group(group, run, arrays):
    counts = run.counts
    numbers = {"data": counts.data, "indices": counts.indices.astype("int64")}
    numbers |= {"indptr": counts.indptr.astype("int64"), "shape": counts.shape[::-1]}
    for name, values in numbers.items():
        group.create_dataset(name, data=values, compression="gzip", shuffle=True)
    for name, values in {"barcodes": run.barcodes, **arrays}.items():
        group[name] = np.array(values, "S" if isinstance(values[0], str) else None)


def write_h5(run, path):
    arrays = {f"features/{name}": values for name, values in run.features.items()}
    with h5py.File(path, "w") as file:
        _write_group(file.create_group("matrix"), run, arrays | {"features/_all_tag_keys": ["a"]})
    return path


def write_old_h5(genomes, path):
    with h5py.File(path, "w") as file:
        for genome, run in genomes.items():
            arrays = {"genes": run.features["id"], "gene_names": run.features["name"]}
            _write_group(file.create_group(genome), run, arrays)
    return path


def entry_lines(run):
    entries = run.counts.tocoo()
    columns = (entries.col + 1).tolist(), (entries.row + 1).tolist(), entries.data.tolist()
    return [f"{feature} {cell} {value}" for feature, cell, value in zip(*columns, strict=True)]


def write_mtx(run, folder, *, prefix="", version=3, packed=True, entries=None, field="integer"):
    entries = entry_lines(run) if entries is None else entries
    cells, features = run.counts.shape
    header = [f"%%MatrixMarket matrix coordinate {field} general", "%a comment"]
    columns = [run.features[name] for name in ("id", "name", "feature_type")[:version]]
    files = {
        "matrix.mtx": [*header, f"{features} {cells} {len(entries)}", *entries],
        "features.tsv" if version == 3 else "genes.tsv": map("\t".join, zip(*columns, strict=True)),
        "barcodes.tsv": run.barcodes,
    }
    folder.mkdir(exist_ok=True)
    for name, lines in files.items():
        text = "".join(f"{line}\n" for line in lines).encode()
        path = folder / f"{prefix}{name}{'.gz' * packed}"
        path.write_bytes(gzip.compress(text, 1) if packed else text)
    return folder
