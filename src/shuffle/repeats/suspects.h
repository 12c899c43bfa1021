/* Finds the origins that may repeat another, from the fingerprints of pass one. Each origin's
 * lowest on a block of genes are its probes, and it is suspected if another has all or a real part
 * of them. */
#ifndef AF_SHUFFLE_REPEATS_SUSPECTS_H
#define AF_SHUFFLE_REPEATS_SUSPECTS_H

#include "shuffle/plan/job.h"
#include "shuffle/repeats/containment.h"

/* Appends af_origin_pair, of different inputs. They are in the order of the later origin and then
 * of the earlier, and may repeat. */
AF_MUST_USE annfeed_status af_find_suspects(const af_shuffle_job *job, const af_origins *origins,
                                            af_buffer *pairs, annfeed_error *error);

#endif
