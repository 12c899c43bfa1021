"""Cell images: real crops, each turned, moved, dimmed and given fresh noise."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from bench.data.grow import Recipe
from bench.harness.workload import Sizes

_ELEMENT = "obsm/single_cell_images"
_SIDE = 128
_MASKS, _STAINS = 2, 3
_GENERATED = 200
_FARTHEST_MOVE = 12
# These two count float16 steps, of which 1,024 halve a value.
_MOST_DIMMING = 512
_NOISE = 16


def _generate(rng: np.random.Generator) -> NDArray[np.float16]:
    """Masks of a nucleus and of its cell, and grainy stains within the cell."""
    y, x = np.mgrid[:_SIDE, :_SIDE] - _SIDE / 2
    distance = np.hypot(x / rng.uniform(18, 32), y / rng.uniform(18, 32))
    masks = np.stack([distance < 1, distance < 1.5])
    stains = np.exp(-distance) * rng.uniform(0.6, 1, (_STAINS, _SIDE, _SIDE)) * masks[1]
    return np.concatenate([masks, stains]).astype(np.float16)


def _learn(sources: list[Path]) -> NDArray[np.float16]:
    if not sources:
        rng = np.random.default_rng(0)
        return np.stack([_generate(rng) for _ in range(_GENERATED)])
    with h5py.File(sources[0]) as file:
        return np.asarray(file[_ELEMENT], np.float16)


def _draw(crops: NDArray[np.float16], rows: int, rng: np.random.Generator) -> Any:
    images = np.empty((rows, *crops.shape[1:]), np.float16)
    # A positive float's bits grow with its logarithm, so to subtract from them is to scale it.
    for image in images.view(np.uint16):
        crop = np.rot90(crops[rng.integers(len(crops))], int(rng.integers(4)), axes=(1, 2))
        move = rng.integers(-_FARTHEST_MOVE, _FARTHEST_MOVE + 1, 2)
        image[:] = np.roll(crop[:, :: rng.choice([-1, 1])], move, axis=(1, 2)).view(np.uint16)
        stains = image[_MASKS:]
        steps = rng.bit_generator.random_raw(stains.size // 4).view(np.uint16) & (_NOISE - 1)
        dimming = rng.integers(_MOST_DIMMING, size=(len(stains), 1, 1), dtype=np.uint16)
        stains -= np.minimum(stains, steps.reshape(stains.shape) + dimming)
    return images


IMAGES = Recipe("images", 30_000, 2_048, 6, _learn, _draw, Sizes(256, 64, 32), _ELEMENT)
