/* Which of the inputs' stored rows a shuffle keeps. From the plan on, rows are numbered among the
 * kept ones, as if the others had never been there. */
#ifndef AF_SHUFFLE_INPUTS_KEPT_ROWS_H
#define AF_SHUFFLE_INPUTS_KEPT_ROWS_H

#include "join/columns/table.h"

/* The zero value keeps all, and can be freed. */
typedef struct {
    int64_t word_count;
    uint64_t *dropped; /* a bit for each stored row */
    int64_t *before;   /* the kept rows before each word */
} af_kept_rows;

/* It still keeps all. */
AF_MUST_USE annfeed_status af_kept_rows_create(int64_t stored, af_kept_rows *kept,
                                               annfeed_error *error);

/* From any thread. */
static inline void af_drop_row(af_kept_rows *kept, int64_t stored)
{
    __atomic_fetch_or(&kept->dropped[stored / 64], (uint64_t)1 << stored % 64, __ATOMIC_RELAXED);
}

static inline bool af_is_kept(const af_kept_rows *kept, int64_t stored)
{
    return !kept->dropped ||
           !(__atomic_load_n(&kept->dropped[stored / 64], __ATOMIC_RELAXED) >> stored % 64 & 1);
}

static inline af_bytes af_kept_rows_bytes(const af_kept_rows *kept)
{
    return (af_bytes){(const uint8_t *)kept->dropped, (size_t)kept->word_count * sizeof(uint64_t)};
}

/* After the last row is dropped, and before the next two are used. */
void af_kept_rows_number(af_kept_rows *kept);

/* How many rows before that stored one are kept. It may be the one past the last. */
int64_t af_kept_before(const af_kept_rows *kept, int64_t stored);

/* The stored row that has this number among the kept ones. */
int64_t af_stored_row(const af_kept_rows *kept, int64_t number);

/* Copies those of `rows` that are kept, which count from the stored row `origin`, to `target`.
 * Returns how many they are. */
int64_t af_take_kept(const af_kept_rows *kept, int64_t origin, const int64_t *rows, int64_t count,
                     int64_t *target);

/* Replaces `entries` by a column's values in the kept rows of the scan's block. */
AF_MUST_USE annfeed_status af_read_kept(af_reader *reader, const af_kept_rows *kept,
                                        const af_table_scan *scan, size_t column,
                                        af_nullable_values *entries, annfeed_error *error);
void af_kept_rows_free(af_kept_rows *kept);

#endif
