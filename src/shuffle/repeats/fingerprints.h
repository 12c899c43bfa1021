/* A fingerprint is a hash of a few of a row's values on one block of genes. Pass one leaves them in
 * a bucket of its spill, so they are there too if a worker or an interrupted run read the rows. */
#ifndef AF_SHUFFLE_REPEATS_FINGERPRINTS_H
#define AF_SHUFFLE_REPEATS_FINGERPRINTS_H

#include "shuffle/plan/job.h"

/* Is set in the hash of a row that is not rich, so that the lowest hashes are of rich rows. */
#define AF_POOR_BIT ((uint64_t)1 << 63)

typedef struct {
    uint64_t hash;
    uint64_t tag; /* that of the row's origin, with the block in AF_BLOCK_BITS */
} af_fingerprint;

/* It follows the buckets of the rows. */
static inline int64_t af_fingerprint_bucket(const af_order *order)
{
    return af_first_bucket(order, af_dataset_count(order));
}

/* From any thread, with all its buffers. The group begins at the kept row `first_kept`. */
AF_MUST_USE annfeed_status af_fingerprints_write(const af_shuffle_job *job, af_thread_tools *tools,
                                                 size_t part, int64_t first_kept,
                                                 const af_row_group *group, af_spill_writer *spill,
                                                 annfeed_error *error);

typedef annfeed_status af_fingerprint_visitor(void *context, af_fingerprint fingerprint,
                                              annfeed_error *error);

/* After pass one; in no fixed order. */
AF_MUST_USE annfeed_status af_fingerprints_visit(const af_shuffle_job *job, af_parallel *parallel,
                                                 af_fingerprint_visitor *visit, void *context,
                                                 annfeed_error *error);

#endif
