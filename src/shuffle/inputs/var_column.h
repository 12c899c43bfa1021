/* One column of var, aligned to the joined genes. */
#ifndef AF_SHUFFLE_INPUTS_VAR_COLUMN_H
#define AF_SHUFFLE_INPUTS_VAR_COLUMN_H

#include "anndata/columns/column.h"
#include "anndata/write/metadata.h"

/* The zero value can be freed, as can what a failed call leaves. */
typedef struct {
    annfeed_column about;
    annfeed_column_kind stored_kind; /* before genes without a value needed marks */
    af_values categories;
    af_nullable_values entries;
    size_t holders; /* inputs that have it */
    bool differs;   /* between them */
    bool stays;     /* whatever the way to merge */
    bool is_of_base;
} af_var_column;

/* `origins` has the stored row of each of `count` genes, or -1. */
AF_MUST_USE annfeed_status af_var_column_read(const af_column *stored, const int64_t *origins,
                                              int64_t count, af_var_column *column,
                                              annfeed_error *error);

/* Sets `differs` in the first if their values do. */
AF_MUST_USE annfeed_status af_var_column_compare(af_var_column *first, const af_var_column *other,
                                                 annfeed_error *error);
bool af_var_column_lacks(const af_var_column *column, int64_t gene);

/* Gives the genes from `first` on that lack a value the other's, if the column can hold those. */
AF_MUST_USE annfeed_status af_var_column_fill(af_var_column *column, const af_var_column *other,
                                              int64_t first, annfeed_error *error);
AF_MUST_USE annfeed_status af_var_column_write(af_destination to, const char *frame,
                                               const char *name, const af_var_column *column,
                                               annfeed_error *error);
void af_var_column_free(af_var_column *column);

#endif
