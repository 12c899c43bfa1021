/* Zarr data or an HDF5 file that is not on a disk. The caller moves its bytes, through a table of
 * functions. A file has the key "", and is looked for first if the store's name ends like one. */
#ifndef ANNFEED_STORE_H
#define ANNFEED_STORE_H

#include "annfeed/common.h"

typedef struct annfeed_store annfeed_store;

typedef enum {
    /* Answer `exists`, `size` and `version`; and, if it costs no more, `bytes` with the object's
     * last `size` bytes, or all of a shorter one. */
    ANNFEED_REQUEST_FIND,
    /* Answer `exists`, `version` and `bytes` with exactly that range. */
    ANNFEED_REQUEST_READ,
    /* Answer `bytes` with the names one level below the key, each followed by a zero byte. */
    ANNFEED_REQUEST_LIST,
    /* Store the contents of `file` in one step. An unmet condition is ANNFEED_ERROR_REFUSED. */
    ANNFEED_REQUEST_PUT,
    /* Delete the key and all below it, those named zarr.json first. Nothing there is no error. */
    ANNFEED_REQUEST_REMOVE,
    /* Answer `version` with a number that changes when any object below the key does, and `exists`
     * with whether the store can tell that. If not, a shuffle that reads it cannot be resumed. */
    ANNFEED_REQUEST_SURVEY,
} annfeed_request_kind;

typedef enum {
    ANNFEED_PUT_ALWAYS,
    ANNFEED_PUT_IF_ABSENT,
    ANNFEED_PUT_IF_VERSION,
} annfeed_put_condition;

/* It lasts until it is answered. */
typedef struct {
    annfeed_request_kind kind;
    const char *key; /* parts joined by "/", none of them ".."; "" is the store's root */
    uint64_t offset;
    uint64_t size;
    uint64_t version; /* the one to read or replace */
    const char *file; /* a local path */
    annfeed_put_condition condition;
} annfeed_request;

typedef struct {
    annfeed_status status;
    const char *message; /* of a failure: the cause and what to do, and no credentials */
    bool exists;
    uint64_t size;
    uint64_t version; /* any number that changes when the object does */
    const void *bytes;
    size_t byte_count;
} annfeed_answer;

/* Called from any thread, also in a forked child. Time-outs and retries are the caller's. */
typedef struct {
    /* Starts on a request, without waiting. Some thread must answer it, exactly once. */
    void (*submit)(void *context, annfeed_request *request);
    /* Asked by a thread before it submits, and ten times a second while it waits. True fails its
     * call with ANNFEED_ERROR_CANCELLED. May be NULL. */
    bool (*interrupted)(void *context);
    /* Once nothing uses the store, though cancelled requests may be unanswered. May be NULL. */
    void (*release)(void *context);
    bool can_list;
} annfeed_store_table;

/* `name` stands for the store in messages and in a collection's record of its inputs. If this call
 * fails, `release` is not called. */
ANNFEED_API annfeed_status annfeed_store_create(const char *name, const annfeed_store_table *table,
                                                void *context, annfeed_store **store,
                                                annfeed_error *error);
ANNFEED_API void annfeed_store_free(annfeed_store *store);

/* Copies what it needs of the answer, and frees the request. */
ANNFEED_API void annfeed_request_answer(annfeed_request *request, const annfeed_answer *answer);

/* Whether nobody waits for it any more, so that any answer will do. */
ANNFEED_API bool annfeed_request_is_cancelled(const annfeed_request *request);

#endif
