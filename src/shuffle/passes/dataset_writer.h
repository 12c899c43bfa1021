/* Writes one AnnData group, a load of rows at a time, encoding on all threads. */
#ifndef AF_SHUFFLE_PASSES_DATASET_WRITER_H
#define AF_SHUFFLE_PASSES_DATASET_WRITER_H

#include "shuffle/plan/job.h"

typedef struct af_dataset_writer af_dataset_writer;

/* What a failed call leaves must be freed. */
AF_MUST_USE annfeed_status af_dataset_writer_open(const af_shuffle_job *job, int64_t dataset,
                                                  af_destination to, af_dataset_writer **writer,
                                                  annfeed_error *error);

/* Appends sorted rows. */
AF_MUST_USE annfeed_status af_dataset_writer_extend(af_dataset_writer *writer,
                                                    af_parallel *parallel, af_rows *rows,
                                                    annfeed_error *error);

/* Fails unless the dataset has all its rows. */
AF_MUST_USE annfeed_status af_dataset_writer_finish(af_dataset_writer *writer,
                                                    annfeed_error *error);
void af_dataset_writer_free(af_dataset_writer *writer);

#endif
