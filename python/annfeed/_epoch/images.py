"""What is done to each image of a matrix."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np

from annfeed import _arguments
from annfeed._text import call_text

_FLIPS = {False: (0, 0), True: (1, 1), "horizontal": (1, 0), "vertical": (0, 1)}


class Images:
    """Says how a loader crops, mirrors and turns images.

    Give it to `Loader` as `images`, for `X` or for one of the further `arrays`. The steps are taken
    in the order of the arguments. Each row makes new random draws in each epoch, which follow from
    the loader's seed.

    A row has the shape (channels, height, width), or (height, width) alone. Any axes of depth lie
    before the height.

    Example:
        >>> training = annfeed.Images(channels=[2, 3, 4], crop=96, flip=True, turn=True)
        >>> loader = annfeed.Loader(batch_size=64, shuffle=True, images=training)

    Args:
        channels: The numbers of the channels to keep, in the order that you want. Default: all.
        crop: The side of a square, or `(height, width)`, to cut from a random place.
        center: Whether to crop the middle instead, as you would for validation.
        flip: `"horizontal"` or `"vertical"` mirrors the image with a chance of one half. True does
            so in each of the two directions.
        turn: Whether to make 0, 1, 2 or 3 quarter turns, all equally likely. The image or its crop
            must be square.
        channels_last: Whether a row has the shape (height, width, channels). It then stays so.
    """

    def __init__(
        self,
        *,
        channels: Iterable[int] | None = None,
        crop: int | tuple[int, int] | None = None,
        center: bool = False,
        flip: bool | Literal["horizontal", "vertical"] = False,
        turn: bool = False,
        channels_last: bool = False,
    ) -> None:
        if not isinstance(flip, bool | np.bool_ | str) or flip not in _FLIPS:
            raise ValueError(f"flip must be True, False, 'horizontal' or 'vertical', not {flip!r}")
        if center and crop is None:
            raise ValueError("center says where to crop, so it needs crop")
        self._given: dict[str, Any] = {
            "channels": () if channels is None else _channels(channels),
            "crop": () if crop is None else _sides(crop),
            "center": _arguments.flag("center", center),
            "flip": flip,
            "turn": _arguments.flag("turn", turn),
            "channels_last": _arguments.flag("channels_last", channels_last),
        }

    def __repr__(self) -> str:
        return call_text(self, lambda: {name: each for name, each in self._given.items() if each})


def channel_count(images: Images | None, shape: Sequence[int]) -> int | None:
    """Return how many channels a batch has, from the shape of the stored matrix; None for genes."""
    if len(shape) < 4:
        return None if images is None else 1
    given = (images or Images())._given
    return len(given["channels"]) or shape[-1 if given["channels_last"] else 1]


def library_options(images: Images) -> tuple[Any, ...]:
    channels, crop, center, flip, turn, channels_last = images._given.values()
    numbers = np.array(channels, np.int64).tobytes()
    return numbers, channels_last, *(crop or (0, 0)), center, *_FLIPS[flip], turn


def _channels(given: Any) -> tuple[int, ...]:
    numbers = np.array(list(given) if isinstance(given, Iterable) else None)
    if numbers.ndim != 1 or numbers.dtype.kind not in "iu":
        raise TypeError(f"channels must list at least one number, such as [0, 2], not {given!r}")
    return tuple(map(operator.index, numbers))


def _sides(crop: Any) -> tuple[int, ...]:
    sides = crop if isinstance(crop, tuple | list) and len(crop) == 2 else (crop, crop)
    return tuple(_arguments.positive("crop", side) for side in sides)
