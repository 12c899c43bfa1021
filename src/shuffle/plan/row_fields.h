/* A row, to the shuffle, is a bundle of strands: runs of numbers that move together and are
 * otherwise all alike, whether they are a matrix's values, a column's codes or a name's bytes. */
#ifndef AF_SHUFFLE_PLAN_ROW_FIELDS_H
#define AF_SHUFFLE_PLAN_ROW_FIELDS_H

#include "shuffle/inputs/join.h"

#define AF_VARYING (-1)

typedef enum {
    AF_STRAND_DENSE,
    AF_STRAND_VALUES, /* of a sparse matrix; its indices are the next strand */
    AF_STRAND_INDICES,
    AF_STRAND_COLUMN,
    AF_STRAND_TEXT,
    AF_STRAND_MASK,
    AF_STRAND_NOTE, /* its column is the number of the note */
} af_strand_role;

typedef struct {
    af_strand_role role;
    size_t owner;  /* the number of its matrix or table */
    size_t column; /* within that table */
    annfeed_dtype dtype;
    size_t item_size;
    int64_t row_items; /* or AF_VARYING */
} af_strand;

/* The zero value can be freed. */
typedef struct {
    af_strand *items;
    size_t count;
    size_t varying_count;
    size_t names; /* the strand of the row names */
} af_strands;

AF_MUST_USE annfeed_status af_strands_list(const af_join *join, af_strands *strands,
                                           annfeed_error *error);
void af_strands_free(af_strands *strands);

static inline bool af_strand_is_of_matrix(const af_strand *strand)
{
    return strand->role <= AF_STRAND_INDICES;
}

#endif
