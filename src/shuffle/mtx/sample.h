/* One 10x mtx sample as a stream of rows, with the names that scanpy's read_10x_mtx gives. */
#ifndef AF_SHUFFLE_MTX_SAMPLE_H
#define AF_SHUFFLE_MTX_SAMPLE_H

#include "shuffle/mtx/by_cell.h"
#include "tenx/mtx_files.h"

typedef struct {
    annfeed_row_stream stream;
    af_names paths; /* by af_mtx_file */
    af_names names; /* the same in messages */
    const char *x;  /* borrowed */
    char *label;
    char *version;

    af_mtx_workplace workplace; /* to be set before the stream is opened */
    /* Set by a reading, which then ends early and is of no use. The next one sorts. */
    bool is_out_of_order;
} af_mtx_sample;

/* Completes one that has the four members after its stream. It must not move afterwards. */
AF_MUST_USE annfeed_status af_mtx_sample_finish(af_mtx_sample *sample, annfeed_error *error);

/* NULL for any other stream. */
af_mtx_sample *af_mtx_sample_of(const annfeed_row_stream *stream);
void af_mtx_sample_free(af_mtx_sample *sample); /* accepts NULL */

#endif
