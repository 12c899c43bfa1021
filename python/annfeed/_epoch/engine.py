"""The C library's loader, made to suit the data, the transforms and this process."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from annfeed import _core
from annfeed._epoch.delivery import Assembler, HandedOut, deliver
from annfeed._epoch.position import Run
from annfeed._epoch.transform_thread import Transform
from annfeed._epoch.transforms import Transforms
from annfeed._inputs.join import Joined
from annfeed._outputs.destination import Destination
from annfeed.samplers._epoch_counter import current_worker
from annfeed.tokens import Tokenizer
from annfeed.types import LoaderOutput, LoaderStats


@dataclass
class Engine:
    destination: Destination
    transforms: Transforms
    array_transforms: dict[str, Transforms]
    threads: int  # 0 for this process's share of the cores
    direct_io: bool | None
    return_index: bool
    transform: Transform | None
    tokens: Tokenizer | None
    measured: bool
    _loader: _core.Loader | None = None
    _made_for: object = None
    _handed: HandedOut = field(default_factory=HandedOut)

    def __post_init__(self) -> None:
        if self.direct_io not in (None, True, False):
            raise TypeError(f"direct_io must be True, False or None, not {self.direct_io!r}")
        if self.transform is not None and not callable(self.transform):
            raise TypeError(f"transform must be a function of a batch, not {self.transform!r}")
        if not isinstance(self.tokens, Tokenizer | None):
            raise TypeError(
                "tokens must be one of the rules in annfeed.tokens, such as "
                f"Ranked(vocabulary, length=2048), not a {type(self.tokens).__name__}"
            )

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
        dense = {
            name for name, each in self._transforms_for(joined).items() if each.can_densify_on_gpu
        }
        sender = self.destination.sender(outputs, dense=dense)
        makers = {name: self.destination.maker(form) for name, form in outputs.items()}
        assemble = Assembler(joined, makers, return_index=self.return_index).assemble
        return loader, partial(
            deliver, sender=sender, assemble=assemble, handed=self._handed, transform=self.transform
        )

    def stats(self, joined: Joined) -> LoaderStats:
        stats = (self._loader or self._get_loader(joined)).stats()
        if not self.destination.on_gpu:  # There a batch counts once it is sent.
            stats["rows"], stats["batches"] = self._handed.rows, self._handed.batches
        return stats

    def width(self, joined: Joined) -> int:
        """Return the length of a batch's second axis."""
        shape = joined.source.describe()[2]
        if self.transforms.images is not None:
            shape = dict(self._get_loader(joined).outputs())["X"][2]
        return shape[1] if len(shape) > 1 else 1

    def _transforms_for(self, joined: Joined) -> dict[str, Transforms]:
        """Return those of X and of each array, by the name of its output."""
        asked = {"X": self.transforms, **self.array_transforms}
        chosen = {name: asked.get(name) or Transforms.parse(None) for name in joined.sources}
        if self.destination.lacks_64_bits():
            for name, source in joined.sources.items():
                if name in asked:
                    chosen[name] = chosen[name].without_float64(source.describe()[1])
        return chosen

    def _get_loader(self, joined: Joined) -> _core.Loader:
        # DataLoader workers share the cores, and a forked one does not take over its parent's pool.
        workers = current_worker().total
        made_for = workers, self.destination.lacks_64_bits()
        if self._loader is None or self._made_for != made_for:
            threads = self.threads or max(1, _core.default_threads() // (workers or 1))
            self._loader = self._make_loader(joined, threads)
            self._made_for, self._handed = made_for, HandedOut()
        return self._loader

    def _make_loader(self, joined: Joined, threads: int) -> _core.Loader:
        to, on_gpu = self.destination
        transforms, sources = self._transforms_for(joined), joined.sources
        options: dict[str, Any] = {"array_names": tuple(sources)[1:], "measured": self.measured}
        # Sparse rows travel to a GPU as they are, and are made dense there.
        options["transforms"] = tuple(
            each.options(sources[name])
            | ({"dense": False} if on_gpu and each.can_densify_on_gpu else {})
            for name, each in transforms.items()
        )
        if self.tokens is not None:
            options["tokens"] = self.tokens._options(joined.var)
        if self.direct_io is not None:
            options["direct_io" if self.direct_io else "buffered_io"] = True
        sparse = [
            each
            for name, each in transforms.items()
            if not each.dense and sources[name].describe()[0] != "dense"
        ]
        options["narrow"] = self.destination.widens(has_sparse_output=bool(sparse))
        canonical = to is not None or on_gpu
        loader = _core.Loader((*sources.values(),), threads, canonical, pinned=on_gpu, **options)
        if to is None and any(each.dtype == "float16" for each in sparse):
            raise ValueError(
                f"{'CuPy' if on_gpu else 'SciPy'} has no sparse float16: use dense=True, "
                "to='torch' or float32"
            )
        return loader
