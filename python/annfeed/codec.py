"""The packed encoding as a Zarr codec, which Zarr finds by itself wherever annfeed is installed."""

from __future__ import annotations

import asyncio
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from zarr.abc.buffer import Buffer
from zarr.abc.codec import BytesBytesCodec

from annfeed import _core
from annfeed._registration import CODEC_NAME
from annfeed.errors import CorruptDataError, FormatError

if TYPE_CHECKING:
    from zarr.core.array_spec import ArraySpec


@dataclass(frozen=True)
class PackedCodec(BytesBytesCodec):
    """:doc:`The packed encoding </docs/internals/packed>` as a Zarr codec.

    It packs the bits of whole numbers and compresses anything else with Blosc, so it is lossless
    for any data. It must be the first of an array's compressors. Follow it with `Crc32cCodec`,
    without which damage can go unnoticed.
    """

    is_fixed_size = False

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        if data.get("name") != CODEC_NAME or data.get("configuration"):
            raise FormatError(
                f"{data} is not {CODEC_NAME} as this version knows it, without a configuration; "
                "upgrade annfeed"
            )
        return cls()

    def to_dict(self) -> dict[str, Any]:
        return {"name": CODEC_NAME}

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: ArraySpec) -> int:
        raise NotImplementedError("the size of a packed chunk depends on its values")

    def _encode_sync(self, chunk_data: Buffer, chunk_spec: ArraySpec) -> Buffer:
        dtype, size = _contents(chunk_spec)
        if size not in (None, len(chunk_data)):
            raise ValueError(f"{CODEC_NAME} must be the first of an array's compressors")
        return chunk_spec.prototype.buffer.from_bytes(_core.pack(_memory(chunk_data), dtype))

    def _decode_sync(self, chunk_data: Buffer, chunk_spec: ArraySpec) -> Buffer:
        try:
            items = _core.unpack(_memory(chunk_data), _contents(chunk_spec)[1])
        except CorruptDataError as error:
            # Zarr does not tell a codec which array or chunk it is working on.
            raise CorruptDataError(f"{error}; `annfeed verify` names the damaged files") from None
        return chunk_spec.prototype.buffer.from_bytes(items)

    async def _encode_single(self, chunk_data: Buffer, chunk_spec: ArraySpec) -> Buffer:
        return await asyncio.to_thread(self._encode_sync, chunk_data, chunk_spec)

    async def _decode_single(self, chunk_data: Buffer, chunk_spec: ArraySpec) -> Buffer:
        return await asyncio.to_thread(self._decode_sync, chunk_data, chunk_spec)


def _contents(chunk_spec: ArraySpec) -> tuple[str, int | None]:
    """Return the type and the bytes of a chunk. What is not numbers is bytes, of any length."""
    dtype = chunk_spec.dtype.to_native_dtype()
    if dtype.kind not in "biufc":
        return "uint8", None
    return dtype.name, math.prod(chunk_spec.shape) * dtype.itemsize


def _memory(buffer: Buffer) -> memoryview:
    return np.ascontiguousarray(buffer.as_numpy_array()).data
