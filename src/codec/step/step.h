/* One step of decoding, as the decoder sees each codec. */
#ifndef AF_CODEC_STEP_STEP_H
#define AF_CODEC_STEP_STEP_H

#include "codec/step/chain.h"
#include "kernel/set.h"

#define AF_CHECKSUM_BYTES 4
#define AF_DAMAGED_STREAM "the compressed data is damaged or cut short"

/* The libraries' state and scratch memory, each part made on first use. */
typedef struct {
    struct ZSTD_DCtx_s *zstd;
    struct libdeflate_decompressor *deflate;
    af_buffer block;   /* one that is still filtered */
    af_buffer padded;  /* a Blosc 2 chunk that is not yet in C order */
    af_buffer offsets; /* of those chunks */
} af_contexts;

/* What a step's output may measure. */
typedef struct {
    size_t limit;
    bool exact; /* it must reach the limit */
} af_size_rule;

typedef struct {
    af_codec codec;
    const char *name; /* for messages */
    af_contexts *contexts;
    af_size_rule size;
    af_buffer *output;
} af_step;

/* Replaces `bytes` by their decoded form: a part of them, or the contents of the step's output. */
typedef annfeed_status af_undo(const af_step *step, af_bytes *bytes, annfeed_error *error);

#define af_step_fail(step, error, cause)                                                           \
    af_fail((error), ANNFEED_ERROR_CORRUPT, "%s: %s", (step)->name, (cause))

AF_MUST_USE annfeed_status af_step_check_size(const af_step *step, uint64_t size,
                                              annfeed_error *error);

/* Fails if not even the best compression of that kind turns `size` bytes into so few. */
AF_MUST_USE annfeed_status af_step_check_ratio(const af_step *step, af_codec_kind kind,
                                               size_t stored, uint64_t size, annfeed_error *error);

/* Checks a decoded size, and only then gives the step's output that size. */
AF_MUST_USE annfeed_status af_step_reserve(const af_step *step, uint64_t size,
                                           annfeed_error *error);

/* Sets the size without keeping the contents, or taking more memory than that. */
AF_MUST_USE annfeed_status af_scratch_resize(af_buffer *scratch, size_t size, annfeed_error *error);

typedef enum {
    AF_EXPANDED,
    AF_EXPAND_NEEDS_ROOM,
    AF_EXPAND_DAMAGED,
    AF_EXPAND_NO_MEMORY,
} af_expand_result;

/* Decompresses a whole stream. `size` holds the room in `target`, and then the bytes written. */
typedef af_expand_result af_expand(af_contexts *contexts, af_bytes stream, uint8_t *target,
                                   size_t *size);

/* Undoes a codec whose streams need not state their size, with more room until there is enough. */
AF_MUST_USE annfeed_status af_step_expand(const af_step *step, af_expand *expand, af_bytes *bytes,
                                          annfeed_error *error);

/* Undoes a stream that must fill `size` bytes exactly. */
AF_MUST_USE annfeed_status af_step_expand_into(const af_step *step, af_expand *expand,
                                               af_bytes stream, uint8_t *target, size_t size,
                                               annfeed_error *error);

static inline uint32_t af_load_big32(const uint8_t *bytes)
{
    return __builtin_bswap32(af_load32(bytes));
}

static inline uint64_t af_load_big64(const uint8_t *bytes)
{
    return __builtin_bswap64(af_load64(bytes));
}

#endif
