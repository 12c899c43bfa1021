"""Writes thin rows as anndata would, uncompressed, but a block at a time."""

from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from bench.harness.cache import cached, digest
from bench.harness.processes import on_all_cores
from bench.harness.progress import say
from bench.scale import thin_rows
from bench.scale.thin_rows import GENES, TYPES_A_FILE, Design

_ROWS_A_WRITE = 1 << 16
_TEXT = h5py.string_dtype()
_ENCODING_VERSIONS = {"anndata": "0.1.0", "csr_matrix": "0.1.0"}


def _marked(node: Any, encoding: str, **more: Any) -> Any:
    version = _ENCODING_VERSIONS.get(encoding, "0.2.0")
    node.attrs.update({"encoding-type": encoding, "encoding-version": version, **more})
    return node


def _frame(file: h5py.File, name: str, columns: list[str]) -> Any:
    order = {"column-order": np.array(columns, _TEXT)}
    return _marked(file.create_group(name), "dataframe", _index="_index", **order)


def _store_series(group: h5py.Group, name: str, prefix: str, first: int, count: int) -> None:
    texts = [f"{prefix}{number:05}" for number in range(first, first + count)]
    _marked(group.create_dataset(name, data=texts, dtype=_TEXT), "string-array")


def _store_obs(file: h5py.File, numbers: thin_rows.Numbers, first_type: int) -> None:
    obs = _frame(file, "obs", ["cell_type", "number"])
    _marked(obs.create_dataset("number", data=numbers), "array")
    types = _marked(obs.create_group("cell_type"), "categorical", ordered=False)
    _marked(types.create_dataset("codes", data=thin_rows.type_codes(numbers)), "array")
    _store_series(types, "categories", "type", first_type, TYPES_A_FILE)
    names = _marked(obs.create_dataset("_index", numbers.shape, _TEXT), "string-array")
    for start in range(0, len(numbers), _ROWS_A_WRITE):
        block = slice(start, start + _ROWS_A_WRITE)
        names[block] = thin_rows.names(numbers[block]).astype(object)


def _store_x(file: h5py.File, numbers: thin_rows.Numbers) -> None:
    x = _marked(file.create_group("X"), "csr_matrix", shape=(len(numbers), GENES))
    pointers = np.append(0, np.cumsum(thin_rows.lengths(numbers)))
    x["indptr"] = pointers.astype(np.int32 if pointers[-1] < 2**31 else np.int64)
    indices = x.create_dataset("indices", (pointers[-1],), np.int32)
    data = x.create_dataset("data", indices.shape, np.float32)
    for start in range(0, len(numbers), _ROWS_A_WRITE):
        end = min(start + _ROWS_A_WRITE, len(numbers))
        place = slice(pointers[start], pointers[end])
        indices[place], data[place] = thin_rows.non_zeros(numbers[start:end])


def _write_file(folder: Path, design: Design, number: int) -> None:
    first = number * design.rows_a_file
    numbers = np.arange(first, min(first + design.rows_a_file, design.rows), dtype=np.uint32)
    with h5py.File(folder / f"{number:05}.h5ad", "w") as file:
        _marked(file, "anndata")
        _store_series(_frame(file, "var", []), "_index", "gene", design.first_gene(number), GENES)
        _store_obs(file, numbers, thin_rows.first_type(number))
        _store_x(file, numbers)


def _write(design: Design, folder: Path) -> None:
    say(f"writing {design.rows:,} rows in {design.files:,} files")
    folder.mkdir()
    on_all_cores(partial(_write_file, folder, design), range(design.files))


def folder_of(design: Design) -> Path:
    name = f"thin-{design.rows}-{design.files}-{design.gene_shift}"
    return cached(f"{name}-{digest(__file__, thin_rows.__file__)}", partial(_write, design))
