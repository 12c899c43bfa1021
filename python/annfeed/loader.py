"""The loader."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from types import GenericAlias
from typing import TYPE_CHECKING, Any, Literal

from annfeed import _arguments
from annfeed._adding import AddsData
from annfeed._epoch import mixing, position
from annfeed._epoch.description import describe_loader
from annfeed._epoch.engine import Engine
from annfeed._epoch.state import load_state, save_state
from annfeed._epoch.transforms import Transforms, of_arrays
from annfeed._frameworks import accelerate_loader
from annfeed._frameworks.torch_base import IterableDataset
from annfeed._inputs.join import Extras, LoaderData
from annfeed._outputs.destination import Destination
from annfeed.samplers._choice import choose_sampler
from annfeed.samplers._distributed import innermost, set_epoch
from annfeed.samplers._epoch_counter import current_worker
from annfeed.samplers._planned import PlannedSampler

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from numpy.typing import ArrayLike

    from annfeed._epoch.images import Images
    from annfeed.abc import Sampler
    from annfeed.tokens import Tokenizer
    from annfeed.types import LoaderOutput, LoaderStats


class Loader(AddsData, IterableDataset):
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

    def _name_rows(self) -> None:
        """Make this loader's data the one in which the sampler looks up names."""
        if isinstance(sampler := innermost(self._batch_sampler), PlannedSampler):
            sampler._serve(self._data)
