/* Brings a window's stored bytes into memory before it is decoded, in pieces that many threads can
 * wait for at once. For where the page cache does not do that: remote stores, and direct I/O. */
#ifndef AF_LOAD_FETCH_H
#define AF_LOAD_FETCH_H

#include "load/slab.h"
#include "store/ranges.h"

/* The zero value is empty. */
typedef struct {
    af_slab *slab;
    size_t bytes;
    af_buffer pieces;
    int64_t piece_count;
} af_fetch;

/* Gives the ranges their memory, which holds their bytes once all pieces are read. Ranges that
 * would pass `limit` get none. A forked child must not use the pool. */
AF_MUST_USE annfeed_status af_fetch_plan(af_fetch *fetch, af_ranges *lists, size_t list_count,
                                         size_t limit, af_slab_pool *pool, annfeed_error *error);

/* Sets `list` to the number of the list that the piece belongs to. */
AF_MUST_USE annfeed_status af_fetch_piece(const af_fetch *fetch, int64_t number,
                                          af_read_tally *tally, size_t *list, annfeed_error *error);

void af_fetch_free(af_fetch *fetch);

#endif
