/* The option `narrow`. Rows are read as usual, but into a thread's own memory, from where each goes
 * to its place as uint16 if it can. A batch's type is settled once all its rows have been seen. */
#ifndef AF_LOAD_NARROW_H
#define AF_LOAD_NARROW_H

#include "join/matrices/stack.h"

/* So that a request's rows are still in a cache when they are narrowed. */
#define AF_NARROW_REQUEST_BYTES (2 * AF_MIB)

/* What is narrowed of one matrix. */
typedef struct {
    bool indices;
    bool values;
} af_narrowing;

/* What could be, given the matrix's types and width. */
af_narrowing af_possible_narrowing(const annfeed_matrix *about);

/* As af_stack_read. The slots point at room for uint16 indices, if those are narrowed, and for
 * values of the stack's type. */
AF_MUST_USE annfeed_status af_narrow_read(af_reader *reader, const af_stack *stack,
                                          const af_row_request *request, af_row_format format,
                                          af_narrowing narrowing, annfeed_error *error);

/* Gives a batch's matrix the narrowest type that holds all its values, and puts its rows end to end
 * if that is a new one. Row i has slots[slot_of_row[i]], which follows it. */
void af_narrow_values(annfeed_matrix *matrix, af_row_slot *slots, const int64_t *slot_of_row);

#endif
