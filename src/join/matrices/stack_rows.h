/* What the readers of a stack's sparse and dense rows share. */
#ifndef AF_JOIN_MATRICES_STACK_ROWS_H
#define AF_JOIN_MATRICES_STACK_ROWS_H

#include "join/matrices/stack.h"
#include "kernel/row.h"

typedef struct {
    af_reader *reader;
    const af_stack *stack;
    const af_stack_part *part;
    const af_row_request *request;
    af_row_format format;
    af_cast_check *check; /* or NULL */
} af_row_job;

static inline af_output af_job_output(const af_row_job *job, bool streaming)
{
    return (af_output){job->stack->about.dtype, streaming, job->check != NULL, .check = job->check};
}

static inline af_sparse_row af_row_in_slot(const af_row_job *job, const af_row_slot *slot)
{
    return (af_sparse_row){job->format.index_dtype, job->stack->about.dtype, slot->indices,
                           slot->values, slot->length};
}

/* A row's total is noted from the sum of what this gives for each part of its stored values. */
double af_sum_for_total(const af_row_job *job, const void *values, int64_t count);
void af_note_total(const af_row_job *job, double sum, af_row_slot *slot);

/* Renumbers and sorts a sparse row in its place. `next` is the one that follows, or itself. */
AF_MUST_USE annfeed_status af_tidy_row(const af_row_job *job, af_row_slot *slot,
                                       const af_row_slot *next, annfeed_error *error);

/* For dense rows that become sparse. */
AF_MUST_USE annfeed_status af_measure_dense_rows(const af_row_job *job, annfeed_error *error);

AF_MUST_USE annfeed_status af_read_dense_rows(const af_row_job *job, annfeed_error *error);

#endif
