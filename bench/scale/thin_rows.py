"""Thin rows whose contents follow from their numbers, so that results can be checked alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_FEWEST, _MOST = 4, 12  # non-zeros in a row
_GENES_A_PLACE = 256  # a row's first non-zero is among the first so many genes, and so on
GENES = _MOST * _GENES_A_PLACE
TYPES_A_FILE = 8
_TYPE_LISTS = 40
_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)
_HEX_PAIRS = np.stack([_HEX.repeat(16), np.tile(_HEX, 16)], axis=1).view(np.uint16).ravel()

Numbers = NDArray[np.uint32]


@dataclass(frozen=True)
class Design:
    rows: int
    rows_a_file: int
    gene_shift: int = 0  # by which every second file's list of genes starts later

    @property
    def files(self) -> int:
        return -(-self.rows // self.rows_a_file)

    def first_gene(self, file: Any) -> Any:
        return file % 2 * self.gene_shift


def first_type(file: Any) -> Any:
    return file % _TYPE_LISTS


def _hashes(numbers: Numbers) -> Numbers:
    mixed = numbers * np.uint32(2654435761)
    return (mixed ^ mixed >> 15) * np.uint32(2246822519)


def lengths(numbers: Numbers) -> NDArray[np.int32]:
    return (_FEWEST + numbers % (_MOST - _FEWEST + 1)).astype(np.int32)


def non_zeros(numbers: Numbers) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """The rows' columns within their own file, and their values."""
    counts = lengths(numbers)
    starts = (np.cumsum(counts) - counts).astype(np.uint32)
    places = np.arange(counts.sum(), dtype=np.uint32) - starts.repeat(counts)
    bits = _hashes(numbers).repeat(counts) >> places + 8
    columns = places * _GENES_A_PLACE + (bits & _GENES_A_PLACE - 1)
    return columns.view(np.int32), ((bits >> 8 & 15) + 1).view(np.int32).astype(np.float32)


def type_codes(numbers: Numbers) -> NDArray[np.int8]:
    return ((_hashes(numbers) >> 24) % TYPES_A_FILE).astype(np.int8)


def names(numbers: Numbers) -> NDArray[np.bytes_]:
    return _HEX_PAIRS[numbers.astype(">u4").view(np.uint8)].view("S8")


class Tally:
    """Checks batches against the design."""

    def __init__(self, design: Design) -> None:
        self._design = design
        self._seen = np.zeros(design.rows, bool)
        self._rows = 0
        self._all_right = True

    def add(self, batch: Mapping[str, Any]) -> None:
        x, obs = batch["X"], batch["obs"]
        numbers = obs["number"].to_numpy()
        files = numbers // self._design.rows_a_file
        columns, values = non_zeros(numbers)
        if self._design.gene_shift:
            columns = columns + self._design.first_gene(files).repeat(lengths(numbers))
        labels = obs["cell_type"].array
        types = np.array([int(name.removeprefix("type")) for name in labels.categories.tolist()])
        self._all_right &= (
            np.array_equal(np.diff(x.indptr), lengths(numbers))
            and np.array_equal(x.indices, columns)
            and np.array_equal(x.data, values)
            and np.array_equal(types[labels.codes], first_type(files) + type_codes(numbers))
            and "".join(obs.index.to_numpy(object).tolist()).encode() == names(numbers).tobytes()
        )
        self._seen[numbers] = True
        self._rows += len(numbers)

    def is_exact(self) -> bool:
        """Whether every row has come once, and was right."""
        return self._all_right and self._rows == self._design.rows and bool(self._seen.all())
