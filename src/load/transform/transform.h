/* The finishing stage: the transforms of X, in one pass from a window's batch to fresh memory. */
#ifndef AF_LOAD_TRANSFORM_TRANSFORM_H
#define AF_LOAD_TRANSFORM_TRANSFORM_H

#include "load/window.h"

/* One worker's. The zero value is ready. */
typedef struct {
    af_buffer values;
    af_buffer zeros; /* part of a dense row, all zero between uses */
} af_finish_scratch;

void af_finish_scratch_free(af_finish_scratch *scratch);

/* What a batch's X will be. A sparse result shares its indices and row pointers. */
annfeed_matrix af_finished_form(const annfeed_loader *loader, const annfeed_batch *batch);

/* Some rows of a batch of a built window, and where the values of all its rows go. */
typedef struct {
    const af_window *window;
    const annfeed_batch *batch;
    int64_t first;
    int64_t end;
    uint8_t *values;
    bool streaming;
} af_finish_task;

AF_MUST_USE annfeed_status af_finish_rows(const af_finish_task *task, af_finish_scratch *scratch,
                                          annfeed_error *error);

/* Once all its rows are finished: makes the result, which lies in `slab`, the batch's X. */
void af_finish_batch(const annfeed_loader *loader, annfeed_batch *batch, af_slab *slab,
                     uint8_t *values);

#endif
