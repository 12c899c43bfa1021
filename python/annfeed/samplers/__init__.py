"""Samplers: which rows make up each batch."""

from annfeed.samplers._chunked import RandomSampler, SequentialSampler
from annfeed.samplers._classes import ClassSampler, WeightedClassSampler
from annfeed.samplers._distributed import DistributedSampler
from annfeed.samplers._sets import SetSampler

__all__ = [
    "ClassSampler",
    "DistributedSampler",
    "RandomSampler",
    "SequentialSampler",
    "SetSampler",
    "WeightedClassSampler",
]
