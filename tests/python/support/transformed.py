"""Checksums of transformed batches, to compare between processes with other kernels."""

import zlib

import annfeed


def checksums(cases):
    """Return one for each pair of the arguments of Loader and of add_paths."""
    found = []
    for transforms, inputs in cases:
        checksum = 0
        for batch in annfeed.Loader(batch_size=512, **transforms).add_paths(**inputs, obs=[]):
            checksum = zlib.crc32(batch["X"].data, checksum)
        found.append(checksum)
    return found
