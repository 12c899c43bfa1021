/* Writes one AnnData group, a load of rows at a time, encoding on all threads. */
#ifndef AF_SHUFFLE_PASSES_DATASET_WRITER_H
#define AF_SHUFFLE_PASSES_DATASET_WRITER_H

#include "shuffle/plan/job.h"

typedef struct af_dataset_writer af_dataset_writer;

/* What a failed call leaves must be freed. */
AF_MUST_USE annfeed_status af_dataset_writer_open(const af_shuffle_job *job, int64_t dataset,
                                                  af_destination to, af_dataset_writer **writer,
                                                  annfeed_error *error);

/* Takes sorted rows to append, and cuts them into pieces. All earlier pieces must be written. */
AF_MUST_USE annfeed_status af_dataset_writer_extend(af_dataset_writer *writer, af_rows *rows,
                                                    int64_t *piece_count, annfeed_error *error);

/* Threads may write pieces at once, and should start them in order. */
AF_MUST_USE annfeed_status af_dataset_writer_write(const af_dataset_writer *writer, int64_t number,
                                                   af_thread_tools *tools, annfeed_error *error);

/* Fails unless the dataset has all its rows. */
AF_MUST_USE annfeed_status af_dataset_writer_finish(af_dataset_writer *writer,
                                                    annfeed_error *error);
void af_dataset_writer_free(af_dataset_writer *writer);

#endif
