/* A batch: where its arrays lie in a slab, and what it shares with the rest of its window. */
#ifndef AF_LOAD_BATCH_H
#define AF_LOAD_BATCH_H

#include "anndata/sparse.h"
#include "annfeed/loader.h"
#include "load/slab.h"

/* Less output than this is better left in the cache for the consumer. */
#define AF_STREAMING_BYTES (8 * AF_MIB)

/* A window's row numbers and obs, in the order they are handed out. */
typedef struct {
    af_references references;
    int64_t row_count;
    int64_t *rows;
    annfeed_frame *obs;
    size_t code_columns;
    int64_t *codes; /* column after column */
} af_annotations;

struct annfeed_batch {
    af_slab *slab;        /* NULL once no matrix lies in it */
    af_slab *transformed; /* holds the values of X once they are transformed; else NULL */
    af_annotations *annotations;
    int64_t offset; /* within the window */
    size_t matrix_count;
    annfeed_matrix matrices[]; /* X, then the further arrays */
};

/* With room for `capacity` rows. */
AF_MUST_USE annfeed_status af_annotations_create(int64_t capacity, af_annotations **annotations,
                                                 annfeed_error *error);
void af_annotations_release(af_annotations *annotations); /* accepts NULL */

/* The room that a batch's arrays take, given its shape, types and nnz. */
size_t af_batch_bytes(const annfeed_matrix *matrix);

/* The part of that which its values take. */
size_t af_batch_value_bytes(const annfeed_matrix *matrix);

static inline int64_t af_batch_row_start(const annfeed_matrix *matrix, int64_t row)
{
    if (matrix->layout == ANNFEED_DENSE)
        return row * af_row_items(matrix);
    return matrix->indptr_dtype == ANNFEED_INT32 ? ((const int32_t *)matrix->indptr)[row]
                                                 : ((const int64_t *)matrix->indptr)[row];
}

/* Puts the arrays at `memory`, and points the slot of each row at its place in them. Row i has
 * slots[slot_of_row[i]]. */
void af_batch_place(annfeed_matrix *matrix, uint8_t *memory, af_row_slot *slots,
                    const int64_t *slot_of_row);

/* Once the rows are read: writes the row pointers, closing the gaps behind rows that shrank. */
void af_batch_seal(annfeed_matrix *matrix, const af_row_slot *slots, const int64_t *slot_of_row);

#endif
