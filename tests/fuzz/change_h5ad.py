"""Change single bytes of small h5ad files, stream each result, and count crashes and hangs.

libhdf5 reads part of a file's metadata, and cannot be fuzzed with our own parsers: it is not built
for it, and trusts too much. This measures what the checks in front of it let through.
"""

import argparse
import mmap
import os
import resource
import signal
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import scipy.sparse as sp

import annfeed

OUTCOMES = ("not run", "read", "refused", "wrong exception", "crash", "hang")
HANG_SECONDS = 20
BLOCK = 16
MOST_BYTES = 4 << 30  # libhdf5 reserves what a root header claims, and `make` has malloc fill it

Change = tuple[int, int]


def write_samples(folder: Path) -> list[Path]:
    rng = np.random.default_rng(0)
    values = rng.poisson(0.5, (12, 6)).astype("float32")
    columns = {
        "label": pd.Categorical(rng.choice(["B", "T"], 12)),
        "kept": rng.random(12) < 0.5,
        "count": pd.array([None, *range(11)], "Int32"),
    }
    obs = pd.DataFrame(columns, index=pd.Index([f"cell{row}" for row in range(12)], dtype=object))
    var = pd.DataFrame(index=pd.Index(list("abcdef"), dtype=object))
    sparse, dense = (ad.AnnData(X, obs, var) for X in (sp.csr_matrix(values), values))
    paths = [folder / f"{name}.h5ad" for name in ("sparse", "gzip", "dense", "latest", "elsewhere")]
    sparse.write_h5ad(paths[0])
    sparse.write_h5ad(paths[1], compression="gzip")
    dense.write_h5ad(paths[2])
    with h5py.File(paths[3], "w", libver=("v110", "v110")) as file:
        ad.io.write_elem(file, "/", sparse, dataset_kwargs={"compression": "lzf"})
    sparse.write_h5ad(paths[4])
    move_elsewhere(paths[4], paths[0])
    return paths


def move_elsewhere(path: Path, twin: Path) -> None:
    """Make one array virtual, one external and one element a link."""
    with h5py.File(path, "r+", libver=("earliest", "v110")) as file:
        data, indices = (file["X"].pop(name)[...] for name in ("data", "indices"))
        source = h5py.VirtualSource(str(twin), "X/data", data.shape)
        layout = h5py.VirtualLayout(data.shape, data.dtype)
        layout[:3], layout[3:] = source[:3], source[3:]
        file["X"].create_virtual_dataset("data", layout)
        file["X"].create_dataset("indices", data=indices, external=str(path.with_suffix(".bin")))
        del file["var"]
        file["var"] = h5py.ExternalLink(str(twin), "var")


def draw_changes(contents: bytes, count: int, seed: int) -> list[Change]:
    """Flip one bit or several, away from the zeros that pad most of a small file."""
    rng = np.random.default_rng(seed)
    places = [at for at in range(len(contents)) if any(contents[at - at % BLOCK :][:BLOCK])]
    masks = np.where(
        rng.random(count) < 0.5, 1 << rng.integers(0, 8, count), rng.integers(1, 256, count)
    )
    return [
        (int(at), contents[at] ^ int(mask))
        for at, mask in zip(rng.choice(places, count), masks, strict=True)
    ]


def stream(path: Path) -> str:
    try:
        for _ in annfeed.Loader(batch_size=64, to=None, threads=1).add_paths(
            path, allow_files=path.parent
        ):
            break
    except annfeed.AnnfeedError as error:
        named = path.name in str(error) and not isinstance(error, MemoryError)
        return "refused" if named else "wrong exception"
    except Exception:
        return "wrong exception"
    return "read"


def outcomes(original: Path, changes: Sequence[Change], folder: Path) -> Iterator[str]:
    """Try the changes in a child process, and in another after each that ends one."""
    contents = original.read_bytes()
    path = folder / "changed.h5ad"
    results = mmap.mmap(-1, len(changes))
    while (first := results.find(b"\0", 0)) >= 0:
        if (child := os.fork()) == 0:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
            warnings.simplefilter("ignore")
            for number, (at, value) in enumerate(changes[first:], first):
                path.write_bytes(contents[:at] + bytes([value]) + contents[at + 1 :])
                signal.alarm(HANG_SECONDS)
                results[number] = OUTCOMES.index(stream(path))
            os._exit(0)
        if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            failure = "hang" if status == -signal.SIGALRM else "crash"
            results[results.find(b"\0", 0)] = OUTCOMES.index(failure)
    return (OUTCOMES[code] for code in results[:])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="default: five that anndata writes")
    parser.add_argument("--changes", type=int, default=2500, help="for each file")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    failed = False
    with tempfile.TemporaryDirectory() as folder:
        for original in arguments.files or write_samples(Path(folder)):
            if stream(original) != "read":
                parser.error(f"{original} cannot be read as it is")
            changes = draw_changes(original.read_bytes(), arguments.changes, arguments.seed)
            results = list(outcomes(original, changes, Path(folder)))
            print(f"{original.name}: {dict(Counter(results))}", flush=True)
            for (at, value), result in zip(changes, results, strict=True):
                if result not in ("read", "refused"):
                    print(f"  {result}: byte {at} set to {value}", flush=True)
                    failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
