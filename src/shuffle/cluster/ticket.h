/* All that a shuffle has settled which a worker cannot tell from the inputs and options. */
#ifndef AF_SHUFFLE_CLUSTER_TICKET_H
#define AF_SHUFFLE_CLUSTER_TICKET_H

#include "shuffle/cluster/worker_dirs.h"

typedef struct {
    uint64_t fingerprint;
    uint64_t seed;
    uint64_t memory;
    uint64_t encoding;
    int64_t dataset_rows;
    uint64_t has_base;
    uint64_t has_plan; /* else it is only for taking in streams */
} af_ticket_numbers;

/* The zero value can be freed, as can what a failed call leaves. */
typedef struct {
    af_ticket_numbers numbers;
    char *origin; /* the folder that relative paths start from; the others are absolute */
    char *scratch;
    char *streams;
    af_worker_dirs dirs;
    json_object *base_layout;
} af_ticket;

AF_MUST_USE annfeed_status af_ticket_write(const af_shuffle_job *job, const af_worker_dirs *dirs,
                                           af_buffer *bytes, annfeed_error *error);
AF_MUST_USE annfeed_status af_ticket_read(annfeed_ticket given, af_ticket *ticket,
                                          annfeed_error *error);
void af_ticket_free(af_ticket *ticket);

/* A path of the shuffle's as an absolute one, for the caller to free; NULL if out of memory. */
char *af_ticket_resolve(const af_ticket *ticket, const char *path);

#endif
