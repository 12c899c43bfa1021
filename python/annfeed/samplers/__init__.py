"""The built-in samplers."""

from annfeed.samplers._chunked import RandomSampler, SequentialSampler

__all__ = ["RandomSampler", "SequentialSampler"]
