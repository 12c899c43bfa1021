"""The loader."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import GenericAlias
from typing import TYPE_CHECKING, Any, Literal, Self

from annfeed import _arguments
from annfeed._epoch import mixing, position
from annfeed._epoch.description import describe_loader
from annfeed._epoch.engine import Engine
from annfeed._epoch.state import load_state, save_state
from annfeed._epoch.transforms import Transforms, of_arrays
from annfeed._frameworks import accelerate_loader
from annfeed._frameworks.torch_base import IterableDataset
from annfeed._inputs import files, objects
from annfeed._inputs.join import Extras, GeneJoin, LoaderData
from annfeed._outputs.destination import Destination
from annfeed.collection import DatasetCollection
from annfeed.samplers._choice import choose_sampler
from annfeed.samplers._distributed import innermost, set_epoch
from annfeed.samplers._epoch_counter import current_worker
from annfeed.samplers._planned import PlannedSampler

if TYPE_CHECKING:
    import anndata
    import mudata
    import numpy as np
    import pandas as pd
    import zarr
    from numpy.typing import ArrayLike

    from annfeed._arguments import PathLike
    from annfeed._epoch.images import Images
    from annfeed._inputs.input import Input
    from annfeed.abc import Sampler
    from annfeed.tokens import Tokenizer
    from annfeed.types import BackingArray_T, LoaderOutput, LoaderStats

GeneChoice = Literal["union", "intersection"] | Iterable[str] | None


class Loader(IterableDataset):
    """Streams batches from any number of datasets, stacked in the order they were added.

    Each `iter()` takes the sampler's next epoch and starts threads, which read one window of
    `chunk_size * preload_nchunks` rows ahead. A batch is a dict of `X`, `obs`, `var` and `index`.
    `X` is sparse (CSR) unless every dataset is dense. A call that fails to add data leaves the
    loader as it was, and an open iterator finishes on the data that it started with.

    Where torch is installed this is an `IterableDataset`: under `DataLoader(batch_size=None)` the
    workers share out each epoch. It can be pickled, and then opens its files again.

    Args:
        batch_sampler: Chooses the rows, in place of `chunk_size`, `preload_nchunks`, `shuffle`,
            `batch_size`, `drop_last`, `rng` and `mask`.
        chunk_size: Neighbouring rows that are read together; 512 by default.
        preload_nchunks: Chunks in a window, whose rows are mixed; 32 by default.
        shuffle: Use a `RandomSampler` rather than a `SequentialSampler`.
        return_index: Give each batch the numbers of its rows.
        batch_size: Rows in a batch; 1 by default. Only an epoch's last batch can be short.
        preload_to_gpu: Send X, `arrays` and `codes` to the current GPU, one batch ahead; `dense`
            is then done there. With `to=None` they are CuPy's. Not for DataLoader workers. This
            has not yet run on a GPU, and is unverified.
        drop_last: Leave out a last batch that is short.
        to: None gives a `scipy.sparse.csr_matrix` or a NumPy array, "torch" a tensor, and "jax" an
            array or a `jax.experimental.sparse.CSR`; the last two get sparse rows sorted and free
            of repeats. None of them copies, unless the library cannot
            compute with the stored type.
        rng: Gives the seed of the shuffle, which is drawn here, once.
        threads: Decoding threads; by default the cores that this process may use, shared among the
            training processes on this machine. The order of rows does not depend on it.
        arrays: Further arrays for each batch, row for row with X and as they are stored:
            "layers/NAME", "obsm/NAME" and "raw/X" give `batch["layers"]["NAME"]` and so on.
            "X" gives `batch["counts"]`, and "mod/NAME/X" `batch["mod"]["NAME"]`.
            A dict gives each its own transforms, such as `{"layers/spliced": {"log1p": True}}`.
        dense: Make a sparse X dense.
        dtype: Convert X to "float32", "float16", "float64" or, for torch and JAX, "bfloat16".
            Without it, the next two give float32 unless X is float64.
        normalize_total: Scale each row of X to this sum, counting the genes that `var` leaves out.
            A row whose sum is 0 stays as it is.
        log1p: Replace each value x of X by log(1 + x), after any scaling.
        codes: Columns of obs to give as integers in `batch["codes"]`; see `categories`. They need
            not be among the columns of `batch["obs"]`.
        direct_io: Whether to read local matrices past the page cache. By default that is done for
            data larger than memory, while the disk is fast.
        mask: The rows to load: a slice, booleans, row numbers, or a Series of booleans by row name.
        thin: First of all, keep each molecule with this chance, or one drawn from (low, high).
        scale: After log1p, (x - mean) / std, from arrays or Series by gene. X must be dense.
        clip: Then hold each value between -clip and clip.
        missing_value: A stored number, such as -1, that `scale` replaces by the mean.
        images: Channels, crops, flips and turns for an X of images; `scale` then goes by channel.
        measured: Give `batch["measured"]`: like X, and False where a row's input lacks the gene.
        transform: Makes each batch into what the loop gets, in order, on a thread of its own.
        tokens: A rule from `annfeed.tokens`, for `batch["tokens"]` in place of X.

    Example:
        >>> loader = Loader(batch_size=4096, shuffle=True).add_paths(["a.h5ad", "b.zarr"])
        >>> for batch in loader:
        ...     train(batch["X"], batch["obs"]["cell_type"])
    """

    def __class_getitem__(cls, parameters: Any) -> GenericAlias:
        """Allow annotations such as `Loader[zarr.Array, np.ndarray]`, as annbatch does."""
        return GenericAlias(cls, parameters)

    def __init__(
        self,
        *,
        batch_sampler: Sampler | None = None,
        chunk_size: int | None = None,
        preload_nchunks: int | None = None,
        shuffle: bool | None = None,
        return_index: bool = False,
        batch_size: int | None = None,
        preload_to_gpu: bool = False,
        drop_last: bool | None = None,
        to: Literal["torch", "jax"] | None = None,
        rng: np.random.Generator | None = None,
        threads: int | None = None,
        arrays: Iterable[str] | Mapping[str, Mapping[str, Any] | None] = (),
        dense: bool = False,
        dtype: Any = None,
        normalize_total: float | None = None,
        log1p: bool = False,
        codes: Iterable[str] = (),
        direct_io: bool | None = None,
        mask: slice | ArrayLike | None = None,
        thin: float | tuple[float, float] | None = None,
        scale: tuple[Any, Any] | None = None,
        clip: float | None = None,
        missing_value: float | None = None,
        images: Images | None = None,
        measured: bool = False,
        transform: Callable[[LoaderOutput[Any]], Any] | None = None,
        tokens: Tokenizer | None = None,
    ) -> None:
        destination = Destination(to, bool(preload_to_gpu))
        destination.check()
        self._batch_sampler = choose_sampler(
            batch_sampler,
            chunk_size=chunk_size,
            preload_nchunks=preload_nchunks,
            batch_size=batch_size,
            drop_last=drop_last,
            shuffle=shuffle,
            rng=rng,
            mask=mask,
        )
        threads = _arguments.positive_or_0("threads", threads)
        transforms = Transforms.parse(
            to,
            dense=dense,
            dtype=dtype,
            normalize_total=normalize_total,
            log1p=log1p,
            thin=thin,
            scale=scale,
            clip=clip,
            missing_value=missing_value,
            images=images,
        )
        self._data = LoaderData(Extras.parse(arrays, codes))
        self._engine = Engine(
            destination,
            transforms,
            of_arrays(to, arrays),
            threads,
            direct_io,
            return_index,
            transform,
            tokens,
            _arguments.flag("measured", measured),
        )
        self._has_collection = False
        self._tracker = position.track(self._batch_sampler)
        self._mixing = mixing.MixingCheck()
        self._accelerate = accelerate_loader.AccelerateEpochs()
        self._name_rows()

    def __repr__(self) -> str:
        return describe_loader(self)

    def __len__(self) -> int:
        """Return the number of batches in an epoch."""
        accelerate_loader.refuse_stock_trainer(self)
        return self.batch_sampler.n_batches(self.n_obs)

    def __iter__(self) -> Iterator[LoaderOutput[Any]]:
        """Start the next epoch. Its threads stop when the iterator ends or is closed or dropped."""
        self._accelerate.check(self._batch_sampler)
        self._accelerate.refuse_padding(self.batch_sampler, self.n_obs)
        if not current_worker().total:
            return self._start()
        self._tracker.counter.note_loader(self)
        return self._once_asked(self._start())

    def _once_asked(self, batches: Iterator[LoaderOutput[Any]]) -> Iterator[LoaderOutput[Any]]:
        # An error from a persistent worker's iter() would kill it, and not reach the user.
        self._tracker.counter.refuse_changes()
        # It has begun while others may still have been busy with the pass before.
        yield from self._start() if self._tracker.is_overtaken() else batches

    def _start(self) -> Iterator[LoaderOutput[Any]]:
        engine, deliver = self._engine.prepare(self._data.joined())
        self._mixing.check(self._data, self.batch_sampler)
        return deliver(self._tracker.start(engine, self.n_obs))

    def set_epoch(self, epoch: int) -> None:
        """Make every `iter()` give this epoch, until this is called again.

        A position loaded for the same epoch is kept.
        """
        self._move_to(self._accelerate.epoch_to_set(self._batch_sampler, epoch))
        self._accelerate.refuse_padding(self.batch_sampler, self.n_obs)

    def _move_to(self, epoch: int | None) -> None:
        if epoch is None:
            return
        set_epoch(self._batch_sampler, epoch)
        self._tracker.leave_other_epochs(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Return the position after the batches handed out so far, as a small JSON-ready dict.

        Once an epoch's iterator has ended, that is the start of the next pass, whose epoch a
        `set_epoch` decides. With built-in samplers, one rank's state serves all ranks, and any
        other number of them.
        """
        self._move_to(self._accelerate.epoch_to_save(self.batch_sampler))
        return save_state(self._tracker, self._data.joined().identity)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take a state's seed, and make the next `iter()` go on from its position.

        Raises:
            ValueError: The state is for other data or other sampler arguments.
        """
        self._name_rows()
        load_state(self._tracker, self._data.joined().identity, state)
        epoch = state["position"].get("epoch")
        self._accelerate.note_state(epoch)
        if current_worker().total:
            self._tracker.counter.note_state(epoch, len(self))

    @property
    def n_obs(self) -> int:
        """The number of rows in all datasets."""
        return self._data.n_obs

    @property
    def n_var(self) -> int:
        """The length of a batch's second axis."""
        return self._engine.width(self._data.joined())

    @property
    def var(self) -> pd.DataFrame | None:
        """The first dataset's var; names only for collections and joined genes; None for obsm."""
        return self._data.joined().var if self._data.inputs else None

    def var_of(self, array: str) -> pd.DataFrame | None:
        """Return the var of one of `arrays`; for a data frame, its index names the columns."""
        return self._data.var_of(array)

    @property
    def categories(self) -> dict[str, pd.Index[Any]]:
        """For each column in `codes`, the value that each code stands for, in all datasets.

        Stored categories keep their order, and later datasets add theirs at the end. The values of
        a column that is not categorical are sorted.
        """
        return dict(self._data.joined().categories)

    @property
    def batch_sampler(self) -> Sampler:
        """The sampler that chooses the rows."""
        self._name_rows()
        return self._batch_sampler

    @property
    def dataset_type(self) -> type:
        """The class of the first dataset; for a path, the one that anndata would back it with."""
        return self._data.inputs[0].matrix_type()

    def stats(self) -> LoaderStats:
        """Return totals over the epochs since data was last added."""
        return self._engine.stats(self._data.joined())

    def add_paths(
        self,
        paths: PathLike | Iterable[PathLike],
        *,
        x: str | Mapping[Any, str] = "X",
        obs: Iterable[str] | None = None,
        var: GeneChoice = None,
        missing: Literal["zero"] | None = None,
        storage_options: Mapping[str, Any] | None = None,
        allow_files: _arguments.AllowFiles = None,
    ) -> Self:
        """Add h5ad or h5mu files, Zarr stores or collections, which are read where they lie.

        Args:
            paths: One or several: paths, URLs or Zarr groups.
            x: The matrix: "X", "raw/X", "layers/NAME" or "obsm/NAME", perhaps after "mod/NAME/".
                A dict gives one for each path, and "X" for the paths that it leaves out.
            obs: The obs columns to load; all by default. With `[]`, batches have no obs.
            var: How to join gene lists that differ: "union" (an absent gene is zero, or NaN if X
                is dense), "intersection", or the names to keep, in order. It holds for all the
                loader's data until a later call changes it. By default they must be identical.
            missing: With "zero", each gene in `var` has its column even if no input has it, and
                absent genes are zero in a dense X too. It holds for all the loader's data.
            storage_options: For URLs: the keyword arguments of `obstore.store.from_url`.
            allow_files: Folders from which the files may take values. Without them, an h5ad
                reaches only HDF5 files in its own folder or below.
        """
        join = self._data.join.changed(var, missing)
        arrays, allowed = self._data.extras.arrays, _arguments.folders(allow_files)
        inputs = files.from_paths(paths, x, obs, arrays, storage_options, allowed)
        return self._add(inputs, join)

    def use_collection(
        self,
        collection: DatasetCollection | PathLike,
        *,
        load_adata: Callable[[zarr.Group], anndata.AnnData] | None = None,
        x: str = "X",
        obs: Iterable[str] | None = None,
        var: GeneChoice = None,
        missing: Literal["zero"] | None = None,
    ) -> Self:
        """Add the datasets of a collection. A loader takes one collection this way.

        Args:
            collection: The collection, or its path, URL or Zarr group.
            load_adata: Makes an AnnData of each dataset's group, to be given to `add_adatas`.
                By default X and obs are streamed from the files, and var holds the gene names.
            x: As for `add_paths`; not together with `load_adata`.
            obs: Likewise.
            var: As for `add_paths`.
            missing: Likewise.
        """
        if not isinstance(collection, DatasetCollection):
            collection = DatasetCollection(collection, mode="r")
        collection._require_datasets()
        if self._has_collection:
            raise RuntimeError(
                "this loader already has a collection, and two that were shuffled apart do not mix "
                "well: shuffle them into one, or give both to add_paths"
            )
        options: dict[str, Any] = {"var": var, "missing": missing}
        if load_adata is None:
            place: Any = collection
            self.add_paths(place, x=x, obs=obs, **options, allow_files=collection._allowed)
        elif x != "X" or obs is not None:
            raise ValueError("load_adata chooses the matrix and obs itself: leave out x and obs")
        else:
            loaded = [(group, load_adata(group)) for group in collection]
            if self._engine.transforms.normalize_total:
                objects.check_totals_are_kept(loaded)
            self.add_adatas(
                [adata for _, adata in loaded], **options, allow_files=collection._allowed
            )
        self._has_collection = True
        return self

    def add_adata(
        self,
        adata: anndata.AnnData | mudata.MuData,
        *,
        x: str = "X",
        var: GeneChoice = None,
        missing: Literal["zero"] | None = None,
        allow_files: _arguments.AllowFiles = None,
    ) -> Self:
        """Add an AnnData or a MuData; see `add_dataset` for X, and `add_paths` for the rest."""
        return self.add_adatas([adata], x=x, var=var, missing=missing, allow_files=allow_files)

    def add_adatas(
        self,
        adatas: Iterable[anndata.AnnData | mudata.MuData],
        *,
        x: str = "X",
        var: GeneChoice = None,
        missing: Literal["zero"] | None = None,
        allow_files: _arguments.AllowFiles = None,
    ) -> Self:
        """Add several AnnData objects; see `add_adata`."""
        numbered = enumerate(adatas, start=len(self._data.inputs))
        arrays, allowed = self._data.extras.arrays, _arguments.folders(allow_files)
        inputs = [objects.from_adata(*pair, x, arrays, allowed) for pair in numbered]
        if not inputs:
            raise ValueError("adatas is empty: give at least one AnnData")
        return self._add(inputs, self._data.join.changed(var, missing))

    def add_dataset(
        self,
        dataset: BackingArray_T,
        obs: pd.DataFrame | None = None,
        var: pd.DataFrame | None = None,
        *,
        allow_files: _arguments.AllowFiles = None,
    ) -> Self:
        """Add a matrix, or an array of more dimensions whose first axis is the rows.

        Args:
            dataset: A `zarr.Array`, `h5py.Dataset` or anndata sparse dataset, which is read from
                where it lies; or a NumPy array or SciPy sparse matrix. C-ordered arrays and CSR
                matrices are not copied, and must not change during an epoch.
            obs: A row for each of its rows. Give it for all datasets or for none.
            var: A row for each of its columns, the same for all datasets.
            allow_files: As for `add_paths`.
        """
        return self.add_datasets([dataset], [obs], [var], allow_files=allow_files)

    def add_datasets(
        self,
        datasets: Sequence[BackingArray_T],
        obs: Sequence[pd.DataFrame | None] | None = None,
        var: Sequence[pd.DataFrame | None] | None = None,
        *,
        allow_files: _arguments.AllowFiles = None,
    ) -> Self:
        """Add several matrices, each with its obs and var; see `add_dataset`."""
        nothing = [None] * len(datasets)
        obs, var = nothing if obs is None else obs, nothing if var is None else var
        if not len(datasets) == len(obs) == len(var):
            raise ValueError("obs and var must each have one frame for every dataset")
        numbered = enumerate(zip(datasets, obs, var, strict=True), start=len(self._data.inputs))
        allowed = _arguments.folders(allow_files)
        return self._add(
            [
                objects.from_matrix(
                    number, matrix, rows, columns, gives_obs=rows is not None, allowed=allowed
                )
                for number, (matrix, rows, columns) in numbered
            ]
        )

    def _add(self, inputs: list[Input], join: GeneJoin | None = None) -> Self:
        if inputs:
            self._data.add(inputs, join)
            self._engine.forget_data()
            self._tracker.counter.note_change()
        return self

    def _name_rows(self) -> None:
        """Make this loader's data the one in which the sampler looks up names."""
        if isinstance(sampler := innermost(self._batch_sampler), PlannedSampler):
            sampler._serve(self._data)
