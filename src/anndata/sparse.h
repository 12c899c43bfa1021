/* Reads the lines of a sparse matrix, checking every pointer and index. */
#ifndef AF_ANNDATA_SPARSE_H
#define AF_ANNDATA_SPARSE_H

#include "anndata/matrix.h"
#include "array/scatter.h"

/* One row on its way from storage to memory. */
typedef struct {
    int64_t start;  /* in the stored data and indices */
    int64_t length; /* items */
    void *indices;  /* the targets, set between measuring and reading */
    void *values;
    void *wide_values; /* while `values` are narrowed to uint16: room for them in their own type */
    double total;      /* of all its stored values, if asked for and genes are renumbered */
    double kept;       /* see provenance.h */
    int32_t gene_set;  /* see measured.h; only if a stage needs it */
    bool has_total;
    bool unsorted; /* the indices do not strictly ascend */
} af_row_slot;

/* Sets each slot's start and length. Lines ascend, and may repeat. */
AF_MUST_USE annfeed_status af_sparse_measure(af_reader *reader, const af_matrix *matrix,
                                             const int64_t *lines, int64_t count,
                                             af_row_slot *slots, annfeed_error *error);

/* Fails where af_sparse_read would for an absent chunk of indices, and reads none. */
AF_MUST_USE annfeed_status af_sparse_check_stored(af_reader *reader, const af_matrix *matrix,
                                                  const af_row_slot *slots, int64_t count,
                                                  annfeed_error *error);

/* Writes the measured lines to their targets, and sets `unsorted`. Those of a matrix whose view
 * leaves out columns end up shorter. */
AF_MUST_USE annfeed_status af_sparse_read(af_reader *reader, const af_matrix *matrix,
                                          const int64_t *lines, int64_t count, af_row_slot *slots,
                                          annfeed_dtype index_dtype, af_output output,
                                          annfeed_error *error);

/* The same for a matrix without such a view, with values as uint16. A row whose values do not fit
 * moves to its `wide_values`, which become NULL. Only those chunks are read: lines that start
 * before them go on from an earlier call. */
AF_MUST_USE annfeed_status af_sparse_read_counts(af_reader *reader, const af_matrix *matrix,
                                                 const int64_t *lines, int64_t count,
                                                 af_row_slot *slots, af_chunk_run chunks,
                                                 annfeed_dtype index_dtype, af_output output,
                                                 annfeed_error *error);

#endif
