/* The arrays of a dataset that grow with its rows: where each lies, its format, its source. */
#ifndef AF_SHUFFLE_PASSES_OUTPUTS_H
#define AF_SHUFFLE_PASSES_OUTPUTS_H

#include "shuffle/plan/job.h"

typedef enum {
    AF_OUTPUT_ROWS,     /* an entry for each row */
    AF_OUTPUT_ITEMS,    /* a sparse matrix's values or indices, end to end */
    AF_OUTPUT_POINTERS, /* where each of its rows ends */
} af_output_kind;

typedef struct {
    af_output_kind kind;
    size_t field;
    char *path;
    af_array_format format;
    af_column_default elsewhere; /* of a column */
    af_array_writer *writer;
    int64_t written; /* along the first axis */
} af_output_array;

typedef struct {
    af_output_array *items;
    size_t count;
} af_outputs;

/* The child of that table's frame which holds the row names. */
const char *af_output_index(const af_shuffle_job *job, size_t table);

/* Without writers yet. What a failed call leaves can be freed. */
AF_MUST_USE annfeed_status af_outputs_list(const af_shuffle_job *job, int64_t rows,
                                           af_outputs *outputs, annfeed_error *error);
void af_outputs_free(af_outputs *outputs);

#endif
