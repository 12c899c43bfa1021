/* The entries of a CSC matrix, sorted on disk into bands of consecutive rows. */
#ifndef AF_SHUFFLE_BANDS_H
#define AF_SHUFFLE_BANDS_H

#include "anndata/matrix.h"
#include "shuffle/sorter.h"

/* The fields of an entry. */
enum {
    AF_BAND_ROW,    /* uint32, counted within the band */
    AF_BAND_COLUMN, /* int32 */
    AF_BAND_VALUE,
    AF_BAND_FIELDS
};

/* Fills a sorter whose crew, folder and name are set, with a bucket for each 2^band_bits rows.
 * Checks every pointer and index. Advances the crew by half the rows, rounded down. */
AF_MUST_USE annfeed_status af_bands_fill(af_sorter *bands, uint64_t memory, const af_matrix *matrix,
                                         int band_bits, annfeed_error *error);

#endif
