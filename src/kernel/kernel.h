/* Row kernels: the one pass from decoded bytes to their place in a batch. The hot cases have
 * versions for each processor (set.h). No pointer needs any alignment beyond its item's, sources
 * none at all, and nothing is read or written outside the given items. */
#ifndef AF_KERNEL_KERNEL_H
#define AF_KERNEL_KERNEL_H

#include "base/dtype.h"
#include "base/memory.h"

#define AF_LINE_BYTES 64 /* of the caches */

/* Numbers that are still the gaps between them, in whole blocks (unpack.h) of 16-bit lanes with a
 * cache line to spare after them. */
typedef struct {
    uint16_t *lanes; /* NULL once they have been added up in place */
    size_t block_count;
    uint16_t before; /* what the first is added to */
    size_t position; /* how far copying has got, and the number before that */
    uint16_t reached;
} af_gaps;

/* Decoded numbers, either whole or still split into byte planes by a byte shuffle, so that
 * undoing it costs no pass of its own. */
typedef struct {
    annfeed_dtype dtype;
    int64_t first; /* the number, within its chunk, of the span's first item */
    int64_t count;
    const uint8_t *items; /* NULL when planar */
    /* planes[b][i] is byte b of item first + i. A NULL plane is all zeros. */
    const uint8_t *planes[AF_MAX_ITEM_SIZE];
    af_gaps *gaps; /* or NULL. With them, only af_copy_indices can read the items */
} af_span;

/* The findings on conversions between types of real numbers. */
typedef struct {
    bool may_round; /* a float, to a narrower one */
    bool failed;
    double misfit; /* the first value that did not fit */
} af_cast_check;

/* How items are written. Streaming stores bypass the cache, for output that this core will not
 * read again; call af_finish_streaming before anything reads that output. */
typedef struct {
    annfeed_dtype dtype;
    bool streaming;
    bool is_checked;
    union {            /* so that all of this is passed in two registers */
        bool *inexact; /* or NULL. For uint16: set unless each item would come back bit for bit */
        af_cast_check *check; /* with `is_checked` */
    };
} af_output;

/* The findings on one row's column indices, carried from one piece of the row to the next. */
typedef struct {
    int64_t width;     /* valid indices are in [0, width) */
    int64_t previous;  /* the last index seen; start a row at -1 */
    bool unsorted;     /* some index was not above the one before it */
    bool out_of_range; /* judged before any narrowing; the rest is then meaningless */
} af_index_check;

/* Writes items first .. first + count - 1, numbered as span->first is, converted as af_cast does.
 */
void af_copy_items(const af_span *span, int64_t first, int64_t count, void *target,
                   af_output output);

/* The same for column indices of any integer type, to uint16, int32 or int64, checking each. The
 * width is at most 65,536 for the first, and INT32_MAX for the second. */
void af_copy_indices(const af_span *span, int64_t first, int64_t count, void *target,
                     af_output output, af_index_check *check);

void af_finish_streaming(void);

/* Converts between any two numeric types. Where NumPy's promotion leads from one to the other the
 * result is NumPy's; integers narrow by wrapping, and no input is undefined behaviour. */
void af_cast(const void *source, annfeed_dtype from, void *target, annfeed_dtype to, int64_t count);

/* Adds the findings on what af_cast has written. */
void af_check_cast(const void *source, annfeed_dtype from, const void *target, annfeed_dtype to,
                   int64_t count, af_cast_check *check);

/* Adds to `sum` as SciPy does: integers wrap, and booleans are or-ed. False if it overflowed. */
bool af_add_item(annfeed_dtype dtype, void *sum, const void *item);

/* CRC-32C (Castagnoli). Start with 0, or continue from an earlier result. */
uint32_t af_crc32c(uint32_t crc, af_bytes bytes);

#endif
