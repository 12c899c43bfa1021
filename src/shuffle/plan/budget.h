/* How a shuffle divides its memory and its work. All but `threads` and `spills_lightly` is settled
 * by the inputs and the memory alone, so that a run can be taken up on another machine. */
#ifndef AF_SHUFFLE_PLAN_BUDGET_H
#define AF_SHUFFLE_PLAN_BUDGET_H

#include "shuffle/plan/row_fields.h"

#define AF_TEXT_CHUNK_BYTES (256 * AF_KIB) /* what a written chunk of strings stays near */
#define AF_TEXT_UNIT 64                    /* bytes, in which the lengths of strings are squared */

/* The zero value can be freed. */
typedef struct {
    size_t rows_bytes;  /* the most that rows may take */
    size_t load_bytes;  /* what a run of pass one or a bucket of pass two aims for */
    size_t piece_bytes; /* what one thread handles at a time */
    int threads;
    bool spills_lightly; /* the spill will stay in the page cache, so its size matters little */

    double *row_bytes; /* for each part: in memory, by estimate */
    int64_t dataset_rows;
    int64_t bucket_rows;
    int64_t segment_count;   /* pass one is journalled a segment at a time */
    int64_t *segment_starts; /* then the row count */
    uint64_t output_bytes;
    uint64_t scratch_bytes;
} af_budget;

/* `dataset_rows` is 0 to go by the options. They have their defaults filled in. */
AF_MUST_USE annfeed_status af_budget_make(const af_inputs *inputs, const af_joined *join,
                                          const af_row_fields *fields,
                                          const annfeed_shuffle_options *options,
                                          int64_t dataset_rows, af_thread_tools *tools,
                                          af_budget *budget, annfeed_error *error);
void af_budget_free(af_budget *budget);

#endif
