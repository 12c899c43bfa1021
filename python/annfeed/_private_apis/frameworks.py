"""Private names of torch, JAX and the frameworks for training. None of them is imported."""

import sys
import traceback
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any, Self

_DATALOADERS = "torch.utils.data.dataloader", "torchdata.stateful_dataloader.stateful_dataloader"


def _frames(*modules: str) -> list[FrameType]:
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return [frame for frame in frames if frame.f_globals.get("__name__", "").startswith(modules)]


def _callers(*modules: str) -> list[Any]:
    """Return the objects whose methods, in these modules or below, led here; the nearest first.

    DataLoader, Accelerate and scvi-tools do not tell a dataset who is driving it.
    """
    return [frame.f_locals.get("self") for frame in _frames(*modules)]


def torch_starting_iterator() -> Any:
    """Return the DataLoader's iterator that is starting its workers, or None."""
    return next((found for found in _callers(*_DATALOADERS) if hasattr(found, "_workers")), None)


def torch_worker_pids(iterator: Any) -> list[int]:
    return [worker.pid for worker in iterator._workers]


def torch_prefetch(iterator: Any) -> int | None:
    """Return the batches that each worker is asked for ahead; None if they are not in turn."""
    return iterator._prefetch_factor if getattr(iterator, "_in_order", True) else None


def torchdata_resumes_after() -> int:
    """Return the batches that an unfinished pass has had, if its workers are being restored."""
    states = (getattr(found, "next_iter_state", None) for found in _callers(*_DATALOADERS))
    state = next(filter(None, states), None)
    if state is None or state["_iterator_finished"]:
        return 0
    return int(state["_snapshot"]["_snapshot_step"] + state["_steps_since_snapshot"])


class TorchBatchHook:
    """Stands in for the method with which a DataLoader's iterator gets each batch."""

    def __init__(self, iterator: Any) -> None:
        # A cycle would keep the workers running after their iterator is dropped.
        self.iterator = weakref.proxy(iterator)
        self._original: Any = weakref.WeakMethod(iterator._next_data)
        iterator._next_data = self

    @classmethod
    def of(cls, iterator: Any) -> Self:
        return iterator._next_data if isinstance(iterator._next_data, cls) else cls(iterator)

    def __call__(self) -> Any:
        return self.around(self._original(), self.iterator._num_yielded)

    def around(self, next_batch: Callable[[], Any], taken: int) -> Any:
        raise NotImplementedError


def torch_store(*, prefixed: bool) -> Any:
    """Return the process group's store of keys, or the server's or file's store under that."""
    store = sys.modules["torch.distributed.distributed_c10d"]._get_default_store()
    return store if prefixed else store._underlying_non_prefix_store


def torch_collectives() -> int:
    """Return how many collective operations the process group has run."""
    with suppress(RuntimeError):  # Not every backend counts them.
        return int(sys.modules["torch.distributed"].group.WORLD._get_sequence_number_for_group())
    return 0


def jax_store() -> tuple[int, Any] | None:
    """Return the rank and the client of the store of keys; None outside a distributed run."""
    state = getattr(sys.modules.get("jax._src.distributed"), "global_state", None)
    return None if state is None or state.client is None else (state.process_id, state.client)


def accelerate_wrappers() -> dict[str, Any]:
    """Return Accelerate's wrappers among the callers, by the name of their class."""
    return {type(found).__name__: found for found in _callers("accelerate.data_loader")}


def accelerate_drops_last(dispatcher: Any) -> bool:
    return bool(dispatcher._drop_last)


def lightning_batch_counts(trainer: Any) -> Any:
    """Return the training loop's counts of batches: `current` for the epoch, and `total`."""
    return trainer.fit_loop.epoch_loop.batch_progress


def lightning_reopen_epoch(trainer: Any) -> None:
    """In a resumed run, undo the end of an epoch that `max_steps` or `should_stop` cut short.

    Likewise of a whole one that a run with `max_steps` is about to end again, and so count twice.
    """
    loop, batches = trainer.fit_loop, lightning_batch_counts(trainer)
    epochs = loop.epoch_progress
    has_ended = (
        epochs.current.ready == epochs.current.processed
        and batches.current.ready == batches.current.completed > 0
    )
    if loop.is_resuming and has_ended and (loop.restarting or not batches.is_last_batch):
        for count in epochs.current, epochs.total:
            count.processed = count.completed = count.started - 1
        loop.restarting = True


def scvi_argument(method: str, name: str) -> Any:
    """Return an argument of the method of scvi-tools' models that led here, or None."""
    frames = (frame for frame in _frames("scvi.model") if frame.f_code.co_name == method)
    return next((frame.f_locals[name] for frame in frames if name in frame.f_locals), None)


def scvi_is_splitting() -> bool:
    """Whether a model's `train` is dividing its own AnnData, to train on that."""
    return any(_frames("scvi.dataloaders._data_splitting"))


def scvi_model() -> Any:
    """Return the model of scvi-tools that asks for a batch, itself or by its trainer; or None."""
    callers = _callers("scvi.model", "scvi.external", "lightning.pytorch.trainer")
    models = (getattr(found, "_model", found) for found in callers)
    return next((model for model in models if hasattr(model, "get_state_registry")), None)


class TransformersStart:
    """For a Trainer that knows the epoch and the batch at which it resumes."""

    _start: tuple[int, ...] | None = None

    def _init_training_state(self, *args: Any, **kwargs: Any) -> Any:
        counted = super()._init_training_state(*args, **kwargs)  # type: ignore[misc]
        return self._start or counted


def transformers_arguments(trainer: Any) -> list[str]:
    """Return the names of the inputs that a Trainer's model takes."""
    trainer._set_signature_columns_if_needed()
    return list(trainer._signature_columns)


def transformers_batch_size(trainer: Any) -> int:
    """Return the rows of a training batch, which `auto_find_batch_size` may have lowered."""
    return int(trainer._train_batch_size)


def transformers_batches_again(loader: Any) -> bool:
    """Whether a Trainer asks through a DataLoader that takes the loader's batches for rows."""
    if "transformers.trainer" not in sys.modules or not any(_callers("transformers.trainer")):
        return False
    batching = (found for found in _callers(*_DATALOADERS) if getattr(found, "batch_size", None))
    return any(getattr(each.dataset, "dataset", each.dataset) is loader for each in batching)


@contextmanager
def scvi_training_from(model: Any, datamodule: Any) -> Iterator[None]:
    """Make a model's `train` take this data module, in place of splitting its own AnnData."""
    model._data_splitter_cls = lambda *_, **__: datamodule
    try:
        yield
    finally:
        del model._data_splitter_cls


def scvi_forget_anndata(model: Any) -> None:
    """Keep a model from working on its own AnnData when a method is given no data."""
    model._adata = None
