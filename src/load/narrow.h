/* The option `narrow`. Rows are decoded to uint16 directly, unless their genes or types must
 * change. Those take a detour: they are read as usual, into a thread's own memory, and narrowed
 * from there if they can be. A batch's type is settled once all its rows are there, and so does not
 * depend on their way.
 */
#ifndef AF_LOAD_NARROW_H
#define AF_LOAD_NARROW_H

#include "join/matrices/stack.h"

/* So that rows on a detour are still in a cache when they are narrowed. */
#define AF_NARROW_REQUEST_BYTES (4 * AF_MIB)

/* What is narrowed of one of a loader's inputs. */
typedef struct {
    bool indices;
    bool values;
} af_narrowing;

/* By the matrix's types and width. */
void af_narrow_where_possible(const annfeed_matrix *about, af_narrowing *narrowing);

/* The room that a batch's counts take, beyond af_batch_bytes. */
size_t af_narrow_bytes(const annfeed_matrix *matrix, const af_narrowing *narrowing);

/* After af_batch_place, if values are narrowed: points the slots into that room. */
void af_narrow_place(const annfeed_matrix *matrix, af_row_slot *slots, const int64_t *slot_of_row);

/* Whether that part's rows are stored as they are wanted, but for their types and their order. */
bool af_narrows_directly(const af_stack *stack, size_t number);

/* As af_stack_read. A row whose values do not fit moves to its `wide_values`, which become NULL. If
 * values are narrowed directly, and without stored totals, `chunks` may be as for
 * af_sparse_read_counts. */
AF_MUST_USE annfeed_status af_narrow_read(af_reader *reader, const af_stack *stack,
                                          const af_row_request *request, af_chunk_run chunks,
                                          af_row_format format, af_narrowing narrowing,
                                          annfeed_error *error);

/* Before af_batch_seal, if values are narrowed: gives the matrix, and each of its rows, the
 * narrowest type that holds all of them. */
void af_narrow_settle(annfeed_matrix *matrix, af_row_slot *slots, const int64_t *slot_of_row);

#endif
