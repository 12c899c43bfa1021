/* The options of a shuffle, checked and completed. */
#ifndef AF_SHUFFLE_PLAN_SETTINGS_H
#define AF_SHUFFLE_PLAN_SETTINGS_H

#include "shuffle/plan/job.h"

#define AF_DEFAULT_SHARD_BYTES AF_GIB

/* Sets job->options, all but a missing seed, encoding or layout, and a portable job->encoding. */
AF_MUST_USE annfeed_status af_settle_options(const annfeed_shuffle_input *inputs, size_t count,
                                             const annfeed_shuffle_options *given,
                                             af_shuffle_job *job, annfeed_error *error);

/* Completes both, given job->base_layout and the record of the collection that is appended to;
 * either may be NULL. */
AF_MUST_USE annfeed_status af_settle_layout(af_shuffle_job *job, json_object *base_entry,
                                            const char *output, annfeed_error *error);

/* Changes with anything that the work in the journal depends on. */
uint64_t af_job_fingerprint(const af_shuffle_job *job);

/* The rows in a stored chunk. By default wide rows have fewer, since a chunk is read and checked
 * whole however little of it is wanted. */
int64_t af_chunk_rows(const annfeed_shuffle_options *options, double row_bytes);

#endif
