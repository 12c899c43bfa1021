/* A batch: where its arrays lie in a slab, and what it shares with the rest of its window. */
#ifndef AF_LOAD_BATCH_H
#define AF_LOAD_BATCH_H

#include "anndata/sparse.h"
#include "annfeed/loader.h"
#include "load/slab.h"

/* Less output than this is better left in the cache for the consumer. */
#define AF_STREAMING_BYTES (8 * AF_MIB)

#define AF_BATCH_ALIGNMENT 64

/* A window's row numbers, obs and codes, in the order they are handed out. */
typedef struct af_annotations {
    af_references references;
    int64_t row_count;
    int64_t *rows;
    annfeed_frame *obs;
    size_t code_columns;
    int64_t *codes; /* column after column */
} af_annotations;

struct annfeed_batch {
    af_slab *slab;        /* holds the inputs; NULL once only stages needed them */
    af_slab *transformed; /* holds the outputs of stages; or NULL */
    af_annotations *annotations;
    annfeed_batch *control; /* once it is handed out; or NULL */
    int64_t offset;         /* within the window */
    size_t input_count;
    size_t output_count;
    annfeed_matrix matrices[]; /* the outputs, then the inputs that stages replace */
};

/* With room for `capacity` rows. */
AF_MUST_USE annfeed_status af_annotations_create(int64_t capacity, af_annotations **annotations,
                                                 annfeed_error *error);
void af_annotations_release(af_annotations *annotations); /* accepts NULL */

/* The room that a batch's arrays take, given its shape, types and nnz. */
size_t af_batch_bytes(const annfeed_matrix *matrix);

/* The part of that which its values take. */
size_t af_batch_value_bytes(const annfeed_matrix *matrix);

/* Puts the arrays at `memory`, and points the slot of each row at its place in them. Row i has
 * slots[slot_of_row[i]]. */
void af_batch_place(annfeed_matrix *matrix, uint8_t *memory, af_row_slot *slots,
                    const int64_t *slot_of_row);

/* Once the rows are read: writes the row pointers, closing the gaps behind rows that shrank. The
 * slots follow their rows. */
void af_batch_seal(annfeed_matrix *matrix, af_row_slot *slots, const int64_t *slot_of_row);

#endif
