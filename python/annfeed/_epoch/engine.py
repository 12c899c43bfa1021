"""The C library's loader, made to suit the data, the transforms and this process."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

from annfeed import _core
from annfeed._epoch.delivery import Assembler, HandedOut, deliver
from annfeed._epoch.position import Run
from annfeed._epoch.transforms import Transforms
from annfeed._inputs.join import Joined
from annfeed._outputs.destination import Destination
from annfeed.samplers._epoch_counter import current_worker
from annfeed.types import LoaderOutput, LoaderStats


@dataclass
class Engine:
    destination: Destination
    transforms: Transforms
    threads: int  # 0 for this process's share of the cores
    direct_io: bool | None
    return_index: bool
    _loader: _core.Loader | None = None
    _made_for: object = None
    _handed: HandedOut = field(default_factory=HandedOut)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the library's loader, which is made again when needed."""
        return vars(self) | {"_loader": None}

    def forget_data(self) -> None:
        self._loader = None

    def prepare(
        self, joined: Joined
    ) -> tuple[_core.Loader, Callable[[Run], Iterator[LoaderOutput[Any]]]]:
        """Return the loader on which to start an epoch, and what then delivers its batches."""
        loader = self._get_loader(joined)
        outputs = dict(loader.outputs())
        sender = self.destination.sender(outputs, dense={"X"} if self.transforms.dense else set())
        makers = {name: self.destination.maker(form) for name, form in outputs.items()}
        assemble = Assembler(joined, makers, return_index=self.return_index).assemble
        return loader, partial(deliver, sender=sender, assemble=assemble, handed=self._handed)

    def stats(self, joined: Joined) -> LoaderStats:
        stats = (self._loader or self._get_loader(joined)).stats()
        if not self.destination.on_gpu:  # There a batch counts once it is sent.
            stats["rows"], stats["batches"] = self._handed.rows, self._handed.batches
        return stats

    def _get_loader(self, joined: Joined) -> _core.Loader:
        # DataLoader workers share the cores, and a forked one does not take over its parent's pool.
        workers, transforms = current_worker().total, self.transforms
        if self.destination.lacks_64_bits():
            transforms = transforms.without_float64(joined.source.describe()[1])
        if self._loader is None or self._made_for != (workers, transforms):
            threads = self.threads or max(1, _core.default_threads() // (workers or 1))
            self._loader = self._make_loader(joined, transforms, threads)
            self._made_for, self._handed = (workers, transforms), HandedOut()
        return self._loader

    def _make_loader(self, joined: Joined, transforms: Transforms, threads: int) -> _core.Loader:
        to, on_gpu = self.destination
        # Sparse rows travel to a GPU as they are, and are made dense there.
        options: dict[str, Any] = asdict(transforms) | {"dense": transforms.dense and not on_gpu}
        options["array_names"] = tuple(joined.arrays)
        if self.direct_io is not None:
            options["direct_io" if self.direct_io else "buffered_io"] = True
        sources = joined.source, *joined.arrays.values()
        is_dense = transforms.dense or joined.source.describe()[0] == "dense"
        has_sparse = not is_dense or any(each.describe()[0] != "dense" for each in sources[1:])
        options["narrow"] = self.destination.widens(has_sparse_output=has_sparse)
        loader = _core.Loader(sources, threads, to is not None or on_gpu, pinned=on_gpu, **options)
        if to is None and transforms.dtype == "float16" and not is_dense:
            raise ValueError(
                f"{'CuPy' if on_gpu else 'SciPy'} has no sparse float16: use dense=True, "
                "to='torch' or float32"
            )
        return loader
