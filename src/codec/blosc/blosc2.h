/* The parts of a Blosc 2 frame. What Blosc calls a chunk is one part of a frame; a whole frame is
 * one chunk to HDF5, and in messages. */
#ifndef AF_CODEC_BLOSC_BLOSC2_H
#define AF_CODEC_BLOSC_BLOSC2_H

#include "codec/step/step.h"

enum {
    AF_BLOSC2_CHUNK_HEADER_BYTES = 32,
    /* Chunks that have no blocks. */
    AF_BLOSC2_ZEROS = 1,
    AF_BLOSC2_NANS = 2,
    AF_BLOSC2_REPEATED = 3,
    AF_BLOSC2_UNINITIALISED = 4,
};

/* For what is sound but not supported. The format continues "the chunk uses". */
#define af_blosc2_refuse(error, format, ...)                                                       \
    af_fail((error), ANNFEED_ERROR_FORMAT,                                                         \
            "blosc2: the chunk uses " format ", which annfeed cannot decode; write the array "     \
            "again with hdf5plugin.Blosc2 or zstd",                                                \
            __VA_ARGS__)

af_undo af_undo_blosc2;

/* Decodes the chunk at the front of `stored`, which must make `size` bytes, and not 0. */
AF_MUST_USE annfeed_status af_blosc2_decode(const af_step *step, af_bytes stored, uint8_t *target,
                                            size_t size, annfeed_error *error);

/* Writes a chunk that has no blocks. Of `item`, NaNs need the size, and a repeated value all. */
AF_MUST_USE annfeed_status af_blosc2_fill(const af_step *step, int kind, af_bytes item,
                                          uint8_t *target, size_t size, annfeed_error *error);

/* An array cut into chunks, and each of those into blocks. All are in C order, and padded to their
 * full shape. */
typedef struct {
    int ndim;
    size_t shape[ANNFEED_MAX_DIMS];
    size_t chunk_shape[ANNFEED_MAX_DIMS];
    size_t block_shape[ANNFEED_MAX_DIMS];
    size_t item_size;
    size_t size; /* in bytes, without padding */
    size_t chunk_count;
} af_b2nd;

/* Parses a b2nd metalayer, for a frame whose chunks decode to `chunk_size` bytes. */
AF_MUST_USE annfeed_status af_b2nd_open(const af_step *step, af_bytes layer, size_t chunk_size,
                                        af_b2nd *array, annfeed_error *error);

/* Whether the only chunk is the array as it stands. */
bool af_b2nd_is_plain(const af_b2nd *array);

/* Copies the items of a decoded chunk to their places in the array. */
void af_b2nd_place(const af_b2nd *array, size_t chunk, const uint8_t *padded, uint8_t *target);

#endif
