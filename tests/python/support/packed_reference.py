"""A decoder that follows docs/internals/packed.md and shares nothing with the library."""

import struct

import numcodecs
import numpy as np

BLOCK = 32
LANES = [np.dtype("<u2"), np.dtype("<i2"), np.dtype("<i4")]
WIDTHS = np.array([*range(13), 16, 24, 32])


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


def checked(content):
    return bytes(numcodecs.get_codec({"id": "crc32c"}).decode(bytes(content)))


def holds_blosc(segment):
    return segment[:2] == b"\3\0"


def decode_segment(content, count, dtype):
    if holds_blosc(content):
        return np.frombuffer(numcodecs.Blosc().decode(content[2:]), dtype).reshape(count)
    cursor = Cursor(content)
    (form,) = cursor.fields("<H")
    lane, has_gaps, longs = LANES[form % 4], form & 4, form >> 3
    assert lane.itemsize == 2 or dtype.itemsize >= 4
    base, before = cursor.numbers(2, lane.itemsize)
    block_count = -(-count // BLOCK)
    codes = cursor.numbers(-(-block_count // 2), 1)
    widths = WIDTHS[np.column_stack([codes % 16, codes // 16]).ravel()[:block_count]]
    assert widths.max() <= 8 * lane.itemsize
    blocks = [decode_block(cursor.take(4 * width), width) for width in widths.tolist()]
    positions, addends = cursor.numbers(longs, 2), cursor.numbers(longs, lane.itemsize)
    short_patches = cursor.numbers(len(cursor.rest), 1)

    x = np.concatenate(blocks)[:count] + base
    places = np.cumsum(short_patches % 64)
    np.add.at(x, places, short_patches // 64 << widths[places // BLOCK])
    np.add.at(x, positions, addends)
    if has_gaps:
        x = before + np.cumsum(x)
    elif form % 4 == 1 and before:
        x[x % 2**16 == before] = -1
    x = x.astype(lane)
    return x.astype(np.uint8).view(dtype) if dtype.kind == "b" else x.astype(dtype)


def segments_of(chunk):
    """Return the type, and each segment with its number of items."""
    cursor = Cursor(chunk)
    method, kind, size, zero, count = cursor.fields("<BcBBI")
    assert (method, zero) == (2, 0)
    each = min(max(32 * -(-count // 1024), 512), 8192)
    lengths = np.diff(cursor.numbers(-(-count // each), 4), prepend=0)
    cursor.take(4)
    checked(chunk[: len(chunk) - len(cursor.rest)])
    segments = [
        (checked(cursor.take(length)), min(each, count - number * each))
        for number, length in enumerate(lengths.tolist())
    ]
    assert cursor.rest == bytes(16)
    return np.dtype(f"<{kind.decode()}{size}"), segments


def decode(chunk):
    """Return the items of a chunk without its checksum."""
    dtype, segments = segments_of(chunk)
    return np.concatenate([np.empty(0, dtype), *(decode_segment(*s, dtype) for s in segments)])
