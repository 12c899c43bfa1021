/* The general compressors, as steps of their own and for the streams within other codecs. */
#ifndef AF_CODEC_COMPRESSORS_COMPRESSORS_H
#define AF_CODEC_COMPRESSORS_COMPRESSORS_H

#include "codec/step/step.h"

#define AF_MAX_PLANE_BYTES (64 * AF_KIB) /* all of it is within reach of an LZ4 match */

void af_contexts_free(af_contexts *contexts);

af_undo af_undo_zstd;
af_undo af_undo_lz4;
af_undo af_undo_lz4_hdf5;

af_expand af_expand_zstd;
af_expand af_expand_gzip;
af_expand af_expand_zlib;
af_expand af_expand_lzf;
af_expand af_expand_blosclz;
af_expand af_expand_lz4; /* only a block that fills the room */

/* Whether a stream is the usual LZ4 encoding of `size` zero bytes. */
bool af_lz4_is_zeros(af_bytes stream, size_t size);

/* Writes that stream and returns its size; 0 if the zeros are few or the room is too small. */
size_t af_lz4_write_zeros(size_t size, uint8_t *target, size_t room);

/* Decodes a block's first `size` bytes, which must be all of it if `whole`. False for damage. */
bool af_lz4_decode(af_bytes stream, uint8_t *target, size_t size, bool whole);

/* Writes a plane as an LZ4 block, and returns its size; 0 if that nearly fills the
 * room, or more. */
size_t af_lz4_write(af_bytes plane, uint8_t *target, size_t room);

#endif
