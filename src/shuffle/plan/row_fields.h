/* A row, to the shuffle, is a bundle of fields: runs of numbers that move together and are
 * otherwise all alike, whether they are a matrix's values, a column's codes or a name's bytes. */
#ifndef AF_SHUFFLE_PLAN_ROW_FIELDS_H
#define AF_SHUFFLE_PLAN_ROW_FIELDS_H

#include "shuffle/inputs/joined.h"

#define AF_VARYING (-1)

typedef enum {
    AF_FIELD_DENSE,
    AF_FIELD_VALUES, /* of a sparse matrix; its indices are the next field */
    AF_FIELD_INDICES,
    AF_FIELD_COLUMN,
    AF_FIELD_TEXT,
    AF_FIELD_MASK,
    AF_FIELD_NOTE, /* its column is the number of the note */
} af_row_field_role;

typedef struct {
    af_row_field_role role;
    size_t owner;  /* the number of its matrix or table */
    size_t column; /* within that table */
    annfeed_dtype dtype;
    size_t item_size;
    int64_t row_items; /* or AF_VARYING */
} af_row_field;

typedef struct {
    af_row_field *items; /* for the owner to free */
    size_t count;
    size_t varying_count;
    size_t names; /* the field of the row names */
} af_row_fields;

AF_MUST_USE annfeed_status af_row_fields_list(const af_joined *join, af_row_fields *fields,
                                              annfeed_error *error);

static inline bool af_row_field_is_of_matrix(const af_row_field *field)
{
    return field->role <= AF_FIELD_INDICES;
}

#endif
