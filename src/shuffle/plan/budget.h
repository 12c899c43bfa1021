/* How a shuffle divides its memory and its work. All but `threads` and the two flags is settled
 * by the inputs and the memory alone, so that a run can be taken up on another machine. */
#ifndef AF_SHUFFLE_PLAN_BUDGET_H
#define AF_SHUFFLE_PLAN_BUDGET_H

#include "shuffle/plan/row_fields.h"

#define AF_TEXT_CHUNK_BYTES (256 * AF_KIB) /* what a written chunk of strings stays near */
#define AF_TEXT_UNIT 64                    /* bytes, in which the lengths of strings are squared */

/* The zero value can be freed. */
typedef struct {
    int load_count;      /* 2, so that one is filled while the other is written; or 1 */
    size_t rows_bytes;   /* the most that each may take */
    size_t held_bytes;   /* for segments that stay in memory instead of being spilled */
    size_t load_bytes;   /* what a run of pass one or a bucket of pass two aims for */
    size_t piece_bytes;  /* what one thread handles at a time */
    int threads;         /* the most that the memory can afford, until the job settles on fewer */
    bool spills_lightly; /* the spill will stay in the page cache, so its size matters little */
    bool bypasses_cache; /* what is written would only crowd the page cache */

    double *row_bytes; /* for each part: in memory, by estimate */
    int64_t dataset_rows;
    int64_t bucket_rows;
    int64_t segment_count;   /* pass one is journalled a segment at a time */
    int64_t *segment_starts; /* then the row count */
    uint64_t output_bytes;
    uint64_t spill_bytes;   /* of all segments */
    uint64_t scratch_bytes; /* with those */
} af_budget;

/* `dataset_rows` is 0 to go by the options. They have their defaults filled in. */
AF_MUST_USE annfeed_status af_budget_make(const af_inputs *inputs, const af_joined *join,
                                          const af_row_fields *fields,
                                          const annfeed_shuffle_options *options,
                                          int64_t dataset_rows, af_parallel *parallel,
                                          af_budget *budget, annfeed_error *error);
void af_budget_free(af_budget *budget);

#endif
