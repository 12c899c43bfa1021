/* The entries of a CSC matrix, sorted on disk into buckets of consecutive rows. */
#ifndef AF_SHUFFLE_PREPARE_ROW_BUCKETS_H
#define AF_SHUFFLE_PREPARE_ROW_BUCKETS_H

#include "anndata/matrix.h"
#include "extsort/sorter.h"

/* The fields of an entry. */
enum {
    AF_ENTRY_ROW,    /* uint32, counted within the bucket */
    AF_ENTRY_COLUMN, /* int32 */
    AF_ENTRY_VALUE,
    AF_ENTRY_FIELDS
};

/* The caller sets the sorter's threads, folder and name, and the two limits. */
typedef struct {
    af_sorter sorter;
    int row_bits;         /* no bucket has more than 2^row_bits rows */
    int64_t most_entries; /* a bucket with more must be read several times */
    int64_t *first_rows;  /* of each bucket, then the row count; for the caller to free */
} af_row_buckets;

/* Checks every pointer and index. Advances the progress by half the rows, rounded down. */
AF_MUST_USE annfeed_status af_row_buckets_fill(af_row_buckets *buckets, uint64_t memory,
                                               const af_matrix *matrix, annfeed_error *error);

#endif
