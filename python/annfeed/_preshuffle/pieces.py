"""AnnData objects that are made one at a time, as inputs of a shuffle."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from annfeed._arguments import is_instance
from annfeed._inputs.modalities import is_mudata

if TYPE_CHECKING:
    import anndata

    from annfeed._preshuffle.row_stream import Block

_END = object()


class Pieces:
    """AnnData objects that are made one at a time, as inputs of `DatasetCollection.add_adatas`.

    Only one of them is held at a time. They are joined as separate inputs are, so their genes and
    columns may differ.

    Example:
        >>> studies = (anndata.read_h5ad(path) for path in ["study1.h5ad", "study2.h5ad"])
        >>> annfeed.DatasetCollection("pieces.zarr").add_adatas(annfeed.Pieces(studies))

    Args:
        iterable: What gives the objects, such as a generator.
        name: The `src_path` of all their rows, which is also kept as the attribute `name`. By
            default each piece gets one that is made from its content.
    """

    def __init__(self, iterable: Iterable[anndata.AnnData], *, name: str | None = None) -> None:
        if _is_piece(iterable):
            raise TypeError("Pieces takes an iterable of AnnData; give a single one as it is")
        if not isinstance(name, str | None):
            raise TypeError(f"name must be a string, not {type(name).__name__}")
        self._iterable = iterable
        self.name = name


class PieceReader:
    """Each call gives the blocks of the next piece, and then says whether another follows."""

    def __init__(self, pieces: Pieces, blocks_of: Callable[[Any], Iterable[Block]]) -> None:
        self._label = pieces.name or "Pieces"
        self._rest = iter(pieces._iterable)
        self._blocks_of = blocks_of
        self._ahead: list[Any] = []
        self._count = 0

    def __call__(self) -> Iterator[Block]:
        if self._count == 0 and not self._fetch():
            raise ValueError(
                f"{self._label}: it gave no AnnData; a generator can be used only once"
            )
        self._count += 1
        yield from self._blocks_of(self._ahead.pop())
        if self._fetch():
            yield None, "followed", ()

    def _fetch(self) -> bool:
        piece: Any = next(self._rest, _END)
        if piece is _END:
            return False
        if not _is_piece(piece):
            raise TypeError(
                f"{self._label}: piece {self._count} is a {type(piece).__name__}, not an AnnData; "
                "give other inputs beside the pieces, in a list"
            )
        self._ahead.append(piece)
        return True


def listed(inputs: Iterator[Any]) -> list[Any]:
    """From its first AnnData on, an iterator is pieces, since a list would hold them all."""
    found: list[Any] = []
    for each in inputs:
        if _is_piece(each):
            return [*found, Pieces(_resumed([each], inputs))]
        found.append(each)
    return found


def _resumed(first: list[Any], rest: Iterator[Any]) -> Iterator[Any]:
    """Unlike itertools.chain, this lets go of the first."""
    yield first.pop()
    yield from rest


def _is_piece(value: object) -> bool:
    return is_instance(value, "anndata", "AnnData") or is_mudata(value)
