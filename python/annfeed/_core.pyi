from collections.abc import Callable, Iterable
from typing import Any, Literal, NoReturn, Protocol, Self, TypeAlias, TypedDict, final

import numpy as np
from numpy.typing import NDArray

from annfeed.types import LoaderStats

VERSION: str
KERNELS: str
AMPLE_CHUNKS: int
MAX_DIMS: int
PROBE_ROWS: int

# dtype, data, offsets (strings only), missing
_Values: TypeAlias = tuple[str, bytearray, bytearray | None, bytearray | None]
_Match: TypeAlias = str | tuple[str | None, str | None] | None  # a value, a range, or missing
_Condition: TypeAlias = tuple[tuple[str, ...], tuple[_Match, ...]]
_Filter: TypeAlias = tuple[tuple[_Condition, ...], tuple[_Condition, ...]]  # where, exclude
# The row names, then each column.
_Frame: TypeAlias = list[_Values]
# name, dtype, nullable, missing is NaN, categories, ordered
_Column: TypeAlias = tuple[str | None, str, bool, bool, _Values | None, bool]
# layout, dtype, shape
_Description: TypeAlias = tuple[Literal["dense", "csr", "csc"], str, list[int]]
# dtype, a C-contiguous array
_Array: TypeAlias = tuple[str, NDArray[Any]]
# shape, values; for CSR also indices, indptr
_Parts: TypeAlias = tuple[tuple[int, ...], *tuple[_Array, ...]]
_Names: TypeAlias = tuple[str, ...] | None
# data, indices, indptr, indptr is int64, canonical
_Sparse: TypeAlias = tuple[Buffer, Buffer, Buffer, bool, bool]
# int64 row numbers, obs
_Window: TypeAlias = tuple[bytearray, _Frame | None]
# A Buffer, bytearray or _Sparse for each output; rows; offset in the window; the window (with its
# first batch only); the controls
_Batch: TypeAlias = tuple[list[Any], int, int, _Window | None, _Batch | None]
_Place: TypeAlias = bytes | Store
# kind, key, offset, size, version, file, condition: see include/annfeed/store.h
_Asked: TypeAlias = tuple[
    Literal["find", "read", "list", "put", "remove", "survey"],
    bytes,
    int,
    int,
    int,
    bytes,
    Literal["always", "absent", "version"],
]
# name, what returns the blocks, version, origin, genes
_Stream: TypeAlias = tuple[
    bytes, Callable[[], Iterable[tuple[Any, ...]]], str | None, _Place | None, object
]
# source, x, label
_Input: TypeAlias = tuple[_Place | _Stream, str, bytes | None]
# Is given phase, done, total, fraction.
_Progress: TypeAlias = Callable[[str, int, int, float], None]
# message, is a warning
_Notices: TypeAlias = list[tuple[str, bool]]

class _Summary(TypedDict):
    rows: int
    added_rows: int
    genes: int
    datasets: int
    renamed_rows: int
    bytes: int
    seed: int
    resumed: bool
    dropped: list[tuple[str, str, int]]  # input, rule, rows

@final
class Buffer:
    @property
    def dtype_name(self) -> str: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...

@final
class Store:
    def __new__(cls, name: str, token: int, can_list: bool, /) -> Self: ...

# Only its first answer counts, and dropping it without one fails it.
@final
class Request:
    def answer(self, exists: bool, size: int, version: int, data: Any, /) -> None: ...
    def fail(self, message: str, is_refused: bool, /) -> None: ...
    def is_cancelled(self) -> bool: ...

@final
class Table:
    def mask(self, rules: _Filter, /) -> bytearray: ...
    def columns(self) -> list[_Column]: ...
    def row_count(self) -> int: ...
    def read(self, first: int, count: int, /) -> _Frame: ...

@final
class Dataset:
    def describe(self) -> _Description: ...
    def open_var(self) -> Table | None: ...
    def open_row_names(self) -> Table | None: ...

@final
class File:
    def __new__(cls, place: _Place, allow_files: _Names = None, /) -> Self: ...
    def format(self) -> str: ...
    def is_collection(self) -> bool: ...
    def dataset_names(self) -> list[str]: ...
    def has_matrix(self, index: int, element: str, /) -> bool: ...
    def matrices(self, index: int, /) -> list[str]: ...
    def open_dataset(self, index: int, x: str, obs: _Names, /) -> Dataset: ...
    def open_obs(self, columns: _Names, /) -> Table | None: ...
    # The fields of each annfeed_record_version; then each input's path and set of measured genes.
    def record(
        self,
    ) -> tuple[
        list[tuple[int, int, bool, list[str], int, bool]], list[tuple[str, int]], list[int]
    ]: ...
    def check_row_order(self) -> None: ...
    def check_gene_order(self) -> None: ...
    @staticmethod
    def awaits_collection(place: _Place, /) -> bool: ...
    @staticmethod
    def of_stream(stream: _Stream, /) -> File: ...

@final
class Join:
    def __new__(
        cls, how: str, genes: _Names, arrays: _Names, codes: _Names, zero_missing: bool = False, /
    ) -> Self: ...
    # X, then each of the arrays. After an error the join is of no more use.
    def add(self, datasets: tuple[Dataset | None, ...], /) -> None: ...
    def check(self) -> None: ...
    def sources(self) -> list[Source]: ...

@final
class Source:
    def describe(self) -> _Description: ...
    def genes(self) -> _Values | None: ...
    def obs(self) -> Table | None: ...
    def codes(self) -> Table | None: ...
    def measured_rows(self) -> bytearray: ...
    def warnings(self) -> list[str]: ...

_Optional: TypeAlias = NDArray[Any] | None

@final
class NameList:
    def __new__(cls, capacity: int, /) -> Self: ...
    def add(self, names: tuple[str, ...], /) -> None: ...
    def take(self, names: tuple[str, ...], /) -> bytearray: ...
    def find_renamed(self, names: tuple[str, ...], /) -> int: ...

# first_row, end_row, then the bool mask, float64 weights, int32 classes and float64 class weights;
# for sets also the int32 group, match and fallback of each class, and the size of a set
@final
class Population:
    def __new__(cls, first_row: int, end_row: int, /, *arrays: _Optional) -> Self: ...
    @staticmethod
    def shortest_runs(first_row: int, end_row: int, /, *arrays: _Optional) -> bytearray: ...
    @staticmethod
    def unmatched_classes(first_row: int, end_row: int, /, *arrays: _Optional) -> bytearray: ...

@final
class Plan:
    def __new__(
        cls,
        population: Population,
        batch_size: int,
        chunk_size: int,
        preload_nchunks: int,
        shuffle: bool,
        drop_last: bool,
        replacement: bool,
        one_class_per_batch: bool,
        num_samples: int,
        seed: int,
        epoch: int,
    ) -> Self: ...
    def share(self, count: int, equal: bool, index: int, /) -> Plan: ...
    def rest(self, count: int, equal: bool, batches: int, /) -> Plan: ...
    @staticmethod
    def shuffled_places(seed: int, places: object, /) -> None: ...
    def batch_count(self) -> int: ...
    def window_capacity(self) -> int: ...
    def window_count(self) -> int: ...
    def window_rows(self, window: int, /) -> bytearray: ...

@final
class Loader:
    def __new__(
        cls,
        sources: tuple[Source, ...],
        threads: int,
        canonical: bool,
        /,
        *,
        transforms: tuple[dict[str, Any], ...] = ...,
        direct_io: bool = ...,
        buffered_io: bool = ...,
        array_names: _Names = ...,
        narrow: bool = ...,
        pinned: bool = ...,
        tokens: dict[str, Any] = ...,
        measured: bool = ...,
    ) -> Self: ...
    def outputs(self) -> list[tuple[str, _Description]]: ...
    def stats(self) -> LoaderStats: ...

@final
class Epoch:
    def __new__(cls, loader: Loader, plan: Plan = ..., /) -> Self: ...
    def __iter__(self) -> Self: ...
    def __next__(self) -> _Batch: ...
    def has_room(self) -> bool: ...
    def at_hand(self) -> int: ...
    def submit(self, rows: NDArray[np.int64], batch_sizes: NDArray[np.int64], /) -> None: ...
    def seed(self, seed: int, next_batch: int, /) -> None: ...
    def close(self) -> None: ...

# task, status, message
_Outcome: TypeAlias = tuple[int, int, bytes]

class _Runner(Protocol):
    def start(self, ticket: bytes, tasks: list[int], /) -> None: ...
    def wait(self) -> _Outcome | None: ...

@final
class ShuffleWorker:
    # The settings are those of `shuffle`.
    def __new__(
        cls, inputs: tuple[_Input, ...], output: _Place, ticket: bytes, /, **settings: Any
    ) -> Self: ...
    def run(self, task: int, /) -> _Outcome: ...

def annotate(
    place: _Place,
    stream: _Stream,
    overwrite: bool,
    progress: _Progress,
    notices: _Notices,
    allow_files: _Names,
    /,
) -> None: ...
def default_threads() -> int: ...
def useful_openers(local_path: bytes | None, /) -> int: ...
def unbind_thread() -> None: ...
def decode_strings(
    data: bytearray, offsets: bytearray, first: int, out: NDArray[np.object_], /
) -> None: ...
def has_column(dataset: Dataset, name: str, /) -> bool: ...
def memory_limit() -> int: ...
def open_matrix(place: _Place, element: str, genes: _Names, allow_files: _Names, /) -> Dataset: ...
def pack(items: bytes | memoryview, dtype: str, /) -> bytes: ...
def parse_size(text: str, /) -> int: ...

# Each column, the row names first, is its name followed by the fields of encoding.Column.
def set_obs(
    dataset: Dataset, label: str, columns: tuple[tuple[Any, ...], ...], codes_only: bool, /
) -> None: ...

# Waits, without the GIL, for a request to the store with some token; None once that store is gone.
def take_request() -> tuple[int, tuple[Request, _Asked] | None]: ...
def unpack(chunk: bytes | memoryview, size: int | None, /) -> bytes: ...
def run_program(arguments: list[bytes], /) -> NoReturn: ...
def shuffle(
    inputs: tuple[_Input, ...],
    output: _Place,
    progress: _Progress,
    notices: _Notices,
    runner: _Runner | None,
    /,
    *,
    keep_order: bool,
    seed: int | None,
    groupby: _Names,
    genes: _Names,
    obs: _Names,
    arrays: _Names,
    merge: str,
    chunk_rows: int,
    shard_rows: int,
    shard_bytes: int,
    dataset_rows: int,
    dataset_bytes: int,
    compressors: str | None,
    encoding: str,
    memory: int,
    threads: int,
    tmp_dir: bytes | None,
    choosing: tuple[_Filter, int, float],  # with min_genes and min_counts
    # The renames, and the constants of each input.
    obs_changes: tuple[tuple[tuple[str, str], ...], tuple[tuple[tuple[str, Any], ...], ...]],
    allow_repeats: bool,
    allow_files: tuple[str, ...],
    gene_order: str,
    # var_names of each input, repeated_genes, dtype, whether to add new genes
    harmonising: tuple[tuple[str | None, ...], str, str | None, bool],
) -> _Summary: ...

# The source, a mask, threads, progress, notices and a runner.
_StatsCall: TypeAlias = tuple[Source, object, int, _Progress, _Notices, object]
# The named columns, and for each column that makes the groups their codes.
_Statistics: TypeAlias = tuple[list[tuple[str, _Values]], list[_Values]]

def gene_stats(
    call: _StatsCall,
    normalize_total: float,
    log1p: bool,
    median_nonzero: bool,
    missing_value: float,
    /,
) -> _Statistics: ...
def cell_stats(call: _StatsCall, sets: tuple[str, ...], members: bytes, /) -> _Statistics: ...
def variable_genes(
    call: _StatsCall, flavor: str, n_top_genes: int, span: float, normalize_total: float, /
) -> _Statistics: ...
def stats_section(
    call: _StatsCall, job: bytes, first_row: int, mask_rows: int, /
) -> _Statistics: ...

# Chooses the GPU for which loaders that are `pinned` pin their memory.
def pin_for_gpu(driver: str, index: int, /) -> None: ...

# Takes int32 labels, and returns the fields of annfeed_mixing_verdict.
def judge_mixing(probes: list[bytes], sampling: tuple[int, int, int], /) -> tuple[int, ...]: ...

# Returns rows, arrays, chunks, chunks without a checksum, bytes.
def verify(
    place: _Place, threads: int, progress: _Progress, notices: _Notices, allow_files: _Names, /
) -> tuple[int, int, int, int, int]: ...
def wrap_matrix(label: str, genes: _Names, parts: _Parts, /) -> Dataset: ...
