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
    """Streams batches of rows, such as cells, from data that need not fit in memory.

    Make a loader, give it data with `add_paths` or another of the methods below, and loop over it.
    Each loop is one epoch, and `len(loader)` is the number of its batches. A batch is a dict with
    :doc:`these keys </docs/reference/python>`, whose `X` is sparse (CSR) unless all the data is
    dense. :doc:`The guide </docs/guides/loading>` explains how the rows are read.

    Several inputs are stacked in the order in which you add them. A call that fails to add data
    leaves the loader as it was, and a loop that is running finishes on the data that it started
    with. Where torch is installed, a loader is an `IterableDataset`, and under
    `DataLoader(batch_size=None)` the workers share out each epoch. A loader can be pickled, and
    then opens its files again.

    Example:
        >>> loader = annfeed.Loader(batch_size=4096, shuffle=True, dense=True, log1p=True)
        >>> loader.add_paths("atlas.zarr", obs=["cell_type"])
        >>> for batch in loader:
        ...     cells, labels = batch["X"], batch["obs"]["cell_type"]

    Args:
        batch_size: Rows in a batch. Only the last batch of an epoch can be short. Default: 1.
        shuffle: Whether to give the rows in a new random order in each epoch, as a `RandomSampler`
            does. By default they come in stored order.
        chunk_size: The number of neighbouring rows that are read together, as one chunk. Larger
            chunks read faster. Default: 512.
        preload_nchunks: The number of chunks whose rows are mixed, as one window. More chunks mix
            better and take more memory, since one window is read ahead. Default: 32.
        drop_last: Whether to leave out the last batch if it is short. By default it is kept.
        rng: A NumPy generator that makes the order repeatable. The seed is drawn from it once, when
            the loader is made.
        mask: The rows to load, as a slice, booleans or row numbers. A Series of booleans is matched
            by row name. Default: all rows.
        batch_sampler: A :doc:`sampler </docs/guides/sampling>` that chooses the rows. It takes the
            place of the seven arguments above.
        return_index: Whether to give the numbers of a batch's rows as `batch["index"]`.
        codes: Columns of `obs` to give as integers in `batch["codes"]`. `Loader.categories` says
            what each integer stands for. The columns need not be in `batch["obs"]`.
        arrays: Further arrays to read row for row with `X`, such as `"layers/NAME"`, `"obsm/NAME"`,
            `"raw/X"` or `"mod/NAME/X"`. `"X"` gives the untransformed matrix as `batch["counts"]`.
            They come as they are stored, unless a dict gives each its own transforms, as in
            `{"layers/spliced": {"log1p": True}}`.
        measured: Whether to give `batch["measured"]`, which is False wherever a row's input lacks
            the gene.
        thin: The chance with which each molecule is kept, as if the cell had been sequenced less
            deeply. With `(low, high)`, each row draws its chance from that range. This is the first
            of :doc:`the transforms </docs/guides/transforms>`.
        normalize_total: The sum to which each row of `X` is scaled. The sum includes the genes that
            `var` leaves out.
        log1p: Whether to replace each value x by log(1 + x), after `normalize_total`.
        dense: Whether to make a sparse `X` dense.
        scale: A pair `(mean, std)` of arrays or Series by gene. After `log1p`, each value x becomes
            (x - mean) / std. `X` must be dense.
        clip: A limit that holds each value between `-clip` and `clip`, after `scale`.
        missing_value: A stored number that marks a missing value, such as -1 in genotypes. `scale`
            replaces it by the mean.
        dtype: The type of `X`, which is `"float32"`, `"float16"`, `"float64"` or, for torch and
            JAX, `"bfloat16"`. By default `X` keeps its stored type, and transforms that make
            fractions give float32 unless it is float64.
        images: An `Images` that crops, flips and turns an `X` of images. `scale` then goes by
            channel.
        tokens: A rule such as `Ranked`, which gives
            :doc:`sequences of gene ids </docs/guides/tokens>` as `batch["tokens"]`, in place of
            `X`.
        transform: Your own function, which turns each batch into what the loop gets. It runs on a
            thread of its own, and takes the batches in order.
        to: `"torch"` gives tensors, and `"jax"` gives JAX's arrays or
            `jax.experimental.sparse.CSR`. Their sparse rows are sorted and free of repeats. By
            default you get a `scipy.sparse.csr_matrix` or a NumPy array. Nothing is copied, unless
            the library cannot compute with the stored type.
        preload_to_gpu: Whether to send `X`, `arrays` and `codes` to
            :doc:`the current GPU </docs/guides/gpu>`, one batch ahead. `dense` is then done there,
            and with `to=None` you get CuPy's arrays. It does not work in the workers of a
            `DataLoader`. It has not yet run on a GPU, and is unverified.
        threads: The number of threads that read and decode. It does not change the order of the
            rows. By default the cores that this process may use are shared among the training
            processes on this machine.
        direct_io: Whether to read local matrices past the system's page cache. By default the
            loader does so for data that is larger than memory, as long as the disk is fast.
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
        """Make every loop over the loader give this epoch, until you set another.

        A position that you loaded for the same epoch is kept.

        Args:
            epoch: The number of the epoch, counted from 0.
        """
        self._move_to(self._accelerate.epoch_to_set(self._batch_sampler, epoch))
        self._accelerate.refuse_padding(self.batch_sampler, self.n_obs)

    def _move_to(self, epoch: int | None) -> None:
        if epoch is None:
            return
        set_epoch(self._batch_sampler, epoch)
        self._tracker.leave_other_epochs(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Return the position after the batches handed out so far, to save in a checkpoint.

        It is a small dict that JSON can hold. Once an epoch's loop has ended, the position is the
        start of the next loop, whose epoch `set_epoch` can still choose. With the built-in
        samplers, one rank's state serves all ranks, and also another number of them.
        """
        self._move_to(self._accelerate.epoch_to_save(self.batch_sampler))
        return save_state(self._tracker, self._data.joined().identity)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop go on from a saved position, with the seed that was saved.

        Args:
            state: What `Loader.state_dict` returned.

        Raises:
            ValueError: The state is for other data, or for other arguments of the sampler.
        """
        self._name_rows()
        load_state(self._tracker, self._data.joined().identity, state)
        epoch = state["position"].get("epoch")
        self._accelerate.note_state(epoch)
        if current_worker().total:
            self._tracker.counter.note_state(epoch, len(self))

    @property
    def n_obs(self) -> int:
        """The number of rows in all the data."""
        return self._data.n_obs

    @property
    def n_var(self) -> int:
        """The length of a batch's second axis, which is usually the number of genes."""
        return self._engine.width(self._data.joined())

    @property
    def var(self) -> pd.DataFrame | None:
        """The data frame that describes the columns of `X`.

        It is the first input's `var`. For a collection, and for genes that were joined, it has only
        the names. For a matrix in `obsm` it is None.
        """
        return self._data.joined().var if self._data.inputs else None

    def var_of(self, array: str) -> pd.DataFrame | None:
        """Return the `var` of a further array.

        For a data frame in `obsm`, its index names the columns.

        Args:
            array: One of the loader's `arrays`, such as `"mod/prot/X"`.
        """
        return self._data.var_of(array)

    @property
    def categories(self) -> dict[str, pd.Index[Any]]:
        """For each column in `codes`, the `pandas.Index` that its codes point into.

        One index holds for all the data. :doc:`The loader's rules </docs/reference/loader>` give
        its order.
        """
        return dict(self._data.joined().categories)

    @property
    def batch_sampler(self) -> Sampler:
        """The sampler that chooses the rows."""
        self._name_rows()
        return self._batch_sampler

    @property
    def dataset_type(self) -> type:
        """The class of the first matrix, or for a path the one that anndata would back it with."""
        return self._data.inputs[0].matrix_type()

    def stats(self) -> LoaderStats:
        """Return a `LoaderStats`, with totals over the epochs since data was last added."""
        return self._engine.stats(self._data.joined())

    def _name_rows(self) -> None:
        """Make this loader's data the one in which the sampler looks up names."""
        if isinstance(sampler := innermost(self._batch_sampler), PlannedSampler):
            sampler._serve(self._data)
