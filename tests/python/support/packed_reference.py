"""A decoder of the packed codec that follows docs/packed.md and shares nothing with the library."""

import struct

import numcodecs
import numpy as np

SEGMENT, BLOCK = 8192, 128
LANES = [np.dtype("<u2"), np.dtype("<i2"), np.dtype("<i4")]


class Cursor:
    def __init__(self, content):
        self.rest = memoryview(content)

    def take(self, size):
        assert 0 <= size <= len(self.rest)
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken

    def fields(self, layout):
        return struct.unpack(layout, self.take(struct.calcsize(layout)))

    def numbers(self, count, size):
        return np.frombuffer(self.take(count * size), f"<u{size}").astype(np.int64)


def decode_block(content, width):
    bits = np.unpackbits(np.frombuffer(content, np.uint8), bitorder="little")
    return bits.reshape(BLOCK, width) @ (1 << np.arange(width, dtype=np.int64))


def decode_segment(content, count, dtype):
    cursor = Cursor(content)
    lanes, has_gaps, pair_count, longs, zero, base, before = cursor.fields("<BBHHHII")
    lane = LANES[lanes]
    assert zero == 0
    assert has_gaps in (0, 1)
    assert lane.itemsize == 2 or dtype.itemsize >= 4
    widths = cursor.numbers(-(-count // BLOCK), 1)
    pairs = cursor.numbers(3 * pair_count, 1).reshape(-1, 3)
    positions, addends = cursor.numbers(longs, 2), cursor.numbers(longs, lane.itemsize)
    assert widths.max() <= 8 * lane.itemsize
    blocks = [decode_block(cursor.take(16 * width), width) for width in widths.tolist()]
    assert not cursor.rest

    x = np.concatenate(blocks)[:count] + base
    places = np.cumsum(pairs[:, :2])
    high_bits = np.column_stack([pairs[:, 2] % 16, pairs[:, 2] // 16]).ravel()
    np.add.at(x, places, high_bits << widths[places // BLOCK])
    np.add.at(x, positions, addends)
    if has_gaps:
        x = before + np.cumsum(x)
    x = x.astype(lane)
    return x.astype(np.uint8).view(dtype) if dtype.kind == "b" else x.astype(dtype)


def decode(chunk):
    """Return the items of a chunk without its checksum."""
    cursor = Cursor(chunk)
    method, kind, size, zero, count = cursor.fields("<BcBBI")
    dtype = np.dtype(f"<{kind.decode()}{size}")
    assert zero == 0
    if method == 0:
        # numcodecs takes a result of no bytes for a failure.
        content = numcodecs.Blosc().decode(cursor.rest) if count else b""
        return np.frombuffer(content, dtype).reshape(count)
    assert method == 1
    lengths = np.diff(cursor.numbers(-(-count // SEGMENT), 4), prepend=0)
    segments = [
        decode_segment(cursor.take(length), min(SEGMENT, count - number * SEGMENT), dtype)
        for number, length in enumerate(lengths.tolist())
    ]
    assert cursor.rest == bytes(16)
    return np.concatenate([np.empty(0, dtype), *segments])
