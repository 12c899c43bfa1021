/* The transforms of X, in one pass from a window's batch to fresh memory. */
#ifndef AF_LOAD_TRANSFORM_STAGE_H
#define AF_LOAD_TRANSFORM_STAGE_H

#include "load/window.h"

/* One worker's. The zero value is ready. */
typedef struct {
    af_buffer values;
    af_buffer zeros; /* part of a dense row, all zero between uses */
} af_stage_scratch;

void af_stage_scratch_free(af_stage_scratch *scratch);

/* What a batch's X will be. A sparse result shares its indices and row pointers. */
annfeed_matrix af_transformed_form(const annfeed_loader *loader, const annfeed_batch *batch);

/* Some rows of a batch of a built window, and where the values of all its rows go. */
typedef struct {
    const af_window *window;
    const annfeed_batch *batch;
    int64_t first;
    int64_t end;
    uint8_t *values;
    bool streaming;
} af_stage_task;

AF_MUST_USE annfeed_status af_transform_rows(const af_stage_task *task, af_stage_scratch *scratch,
                                             annfeed_error *error);

/* Once all its rows are transformed: makes the result, which lies in `slab`, the batch's X. */
void af_transform_complete(const annfeed_loader *loader, annfeed_batch *batch, af_slab *slab,
                           uint8_t *values);

#endif
