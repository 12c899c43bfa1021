/* One request to a caller's store, from its submission until both sides are done with it. */
#ifndef AF_STORE_REQUEST_H
#define AF_STORE_REQUEST_H

#include "annfeed/store.h"
#include "store/store.h"

/* Where an answer goes. Its bytes must fill `target`, if there is one; else `bytes` takes them. */
typedef struct {
    bool exists;
    uint64_t size;
    uint64_t version;
    size_t byte_count;
    void *target;
    af_buffer *bytes; /* or NULL */
} af_reply;

/* Submits a request and waits. Once this returns, nothing more is written to the reply. */
AF_MUST_USE annfeed_status af_request_run(const annfeed_store_table *table, void *context,
                                          const annfeed_request *request, af_reply *reply,
                                          annfeed_error *error);

#endif
