/* The entries of a CSC matrix, sorted on disk into bands of consecutive rows. */
#ifndef AF_SHUFFLE_PREPARE_ROW_BUCKETS_H
#define AF_SHUFFLE_PREPARE_ROW_BUCKETS_H

#include "anndata/matrix.h"
#include "extsort/sorter.h"

/* The fields of an entry. */
enum {
    AF_BAND_ROW,    /* uint32, counted within the band */
    AF_BAND_COLUMN, /* int32 */
    AF_BAND_VALUE,
    AF_BAND_FIELDS
};

/* The caller sets the sorter's threads, folder and name, and the two limits. */
typedef struct {
    af_sorter sorter;     /* a bucket for each band */
    int row_bits;         /* no band has more than 2^row_bits rows */
    int64_t most_entries; /* a band with more must be read several times */
    int64_t *first_rows;  /* of each band, then the row count; for the caller to free */
} af_row_buckets;

/* Checks every pointer and index. Advances the progress by half the rows, rounded down. */
AF_MUST_USE annfeed_status af_row_buckets_fill(af_row_buckets *bands, uint64_t memory,
                                               const af_matrix *matrix, annfeed_error *error);

#endif
