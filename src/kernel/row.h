/* Kernels that reshape one row which is already in memory. */
#ifndef AF_KERNEL_ROW_H
#define AF_KERNEL_ROW_H

#include "base/memory.h"

typedef struct {
    annfeed_dtype index_dtype; /* int32 or int64 */
    annfeed_dtype dtype;
    void *indices;
    void *values;
    int64_t length;
} af_sparse_row;

/* Starts to bring a row that is wanted soon from memory. */
void af_row_prefetch(af_sparse_row row);

/* Replaces each index i by map[i] and drops the entries that map to -1, in place. Returns whether
 * the result is strictly ascending. `next` is only prefetched, and may be empty. */
bool af_row_remap(af_sparse_row *row, const int32_t *map, af_sparse_row next);

/* Sorts by index and sums repeats in their stored order, in place, as SciPy's sum_duplicates:
 * integers wrap, booleans are or-ed, zeros stay. Sets `overflowed` if a sum did. */
AF_MUST_USE annfeed_status af_row_canonicalize(af_sparse_row *row, af_buffer *scratch,
                                               bool *overflowed, annfeed_error *error);

/* The same for a row that is nearly sorted. False if it is not, and the rest is still to do. */
bool af_row_merge_strays(af_sparse_row *row, bool *overflowed);

/* NaN counts as non-zero, and -0.0 as zero. */
int64_t af_count_nonzero(const void *dense, annfeed_dtype dtype, int64_t width);

/* Writes the non-zeros of `dense`, which has the row's dtype and starts at column `first`, and sets
 * the row's length. On entry that length is the room there is; false if it is too little. */
bool af_row_sparsify(const void *dense, int64_t first, int64_t width, af_sparse_row *row);

/* Writes a row without repeats to `dense`, which starts at column `first`. */
void af_row_spread(const af_sparse_row *row, int64_t first, void *dense);

/* Undoes that, to zeros. */
void af_row_wipe(const af_sparse_row *row, int64_t first, void *dense);

/* Without its first `count` entries. */
af_sparse_row af_row_after(af_sparse_row row, int64_t count);

/* Splits off the entries below that column, which must come before all others. */
af_sparse_row af_row_take_below(af_sparse_row *row, int64_t column);

/* Where the columns of a dense row go. */
typedef struct {
    const int32_t *targets; /* of each column, or -1 */
    af_bytes summed;        /* int32: the columns that share their target, ascending */
    annfeed_dtype dtype;
    int64_t items; /* of a column */
} af_column_map;

/* `source` has `count` columns from `first` on. A row's columns come in order, from 0. False if a
 * sum overflowed. */
bool af_place_columns(const void *source, int64_t first, int64_t count, const af_column_map *map,
                      void *target);

/* Writes `count` copies of one item. */
void af_fill_items(void *target, int64_t count, const void *item, size_t item_size);

/* The real numbers above zero. It may stop once it has found `enough`. */
int64_t af_count_positive(const void *values, annfeed_dtype dtype, int64_t count, int64_t enough);

#endif
