"""Images that the loader crops, mirrors, turns and scales, against the same steps in NumPy."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import anndata
import numpy as np

import annfeed
from bench.data.grow.images import IMAGES
from bench.harness import cache
from bench.harness.measure import in_turns
from bench.harness.report import TIMES, Outcome, at_least, rate_table

_CHANNELS, _CROP = [2, 3, 4], 96
_MEAN, _STD = np.full((2, len(_CHANNELS), 1, 1), 0.25, np.float32)
_SECONDS_A_TURN = 0.5
_OURS, _NUMPY = "images=", "NumPy as transform="


def _in_numpy(rng: np.random.Generator, batch: Any) -> Any:
    result = np.empty((len(batch["X"]), len(_CHANNELS), _CROP, _CROP), np.float32)
    for image, target in zip(batch["X"], result, strict=True):
        top, left = rng.integers(image.shape[-1] - _CROP + 1, size=2)
        crop = image[_CHANNELS, top : top + _CROP, left : left + _CROP]
        target[:] = np.rot90(crop[..., :: (1, -1)[rng.integers(2)]], int(rng.integers(4)), (1, 2))
        target -= _MEAN
        target /= _STD
    return result


def _rate(loader: annfeed.Loader) -> float:
    rows, start = 0, time.perf_counter()
    while (seconds := time.perf_counter() - start) < _SECONDS_A_TURN:
        for _ in loader:
            pass
        rows += loader.n_obs
    return rows / seconds


def run(folder: Path, rows: int, rounds: int) -> Outcome:
    crops = IMAGES.learn(sorted((folder / IMAGES.folder).glob("*.h5ad")))
    pixels = IMAGES.draw(crops, rows, np.random.default_rng(0))
    adata = anndata.AnnData(shape=(rows, 0), obsm={"images": pixels})
    images = annfeed.Images(channels=_CHANNELS, crop=_CROP, flip=True, turn=True)
    make: Callable[..., annfeed.Loader] = partial(
        annfeed.Loader, batch_size=64, chunk_size=16, preload_nchunks=16, shuffle=True
    )
    loaders = {
        "as stored": make(),
        _OURS: make(images=images, scale=(_MEAN.ravel(), _STD.ravel())),
        _NUMPY: make(transform=partial(_in_numpy, np.random.default_rng(0))),
    }
    with cache.scratch() as scratch:
        collection = annfeed.DatasetCollection(scratch / "images.zarr").add_adatas([adata])
        for loader in loaders.values():
            loader.use_collection(collection, x="obsm/images", obs=[])
        rates = in_turns(rounds, lambda: {name: _rate(each) for name, each in loaders.items()})
    gain = median(rates[_OURS]) / median(rates[_NUMPY])
    return Outcome(
        f"{rows:,} images of {' x '.join(map(str, pixels.shape[1:]))} float16 to scaled float32 "
        f"crops of {len(_CHANNELS)} x {_CROP} x {_CROP}; portable, warm cache\n\n"
        + rate_table("images/s", "epoch", rates, dict.fromkeys(rates, rows)),
        [at_least(f"{_OURS}, against {_NUMPY}", gain, 2, TIMES)],
        {"rates": rates},
    )
