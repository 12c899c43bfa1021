"""The sampler that a loader's arguments ask for."""

from typing import Any

from annfeed.abc import Sampler
from annfeed.samplers._chunked import RandomSampler, SequentialSampler

SAMPLER_DEFAULTS: dict[str, Any] = {"chunk_size": 512, "preload_nchunks": 32, "batch_size": 1}


def choose_sampler(sampler: Sampler | None, **arguments: Any) -> Sampler:
    given = {name: value for name, value in arguments.items() if value is not None}
    if sampler is not None:
        if given:
            raise ValueError(f"batch_sampler decides {', '.join(given)}: give them to the sampler")
        return sampler
    rng = given.pop("rng", None)
    if given.pop("shuffle", False):
        return RandomSampler(**(SAMPLER_DEFAULTS | given), rng=rng)
    in_order = SequentialSampler(**(SAMPLER_DEFAULTS | given))
    if rng is not None:  # It still seeds the draws of transforms.
        in_order.rng = rng
    return in_order
