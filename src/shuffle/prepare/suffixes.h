/* Gives the repeated names of one partition their suffixes. */
#ifndef AF_SHUFFLE_PREPARE_SUFFIXES_H
#define AF_SHUFFLE_PREPARE_SUFFIXES_H

#include "extsort/sorter.h"

/* A record is a name's hash and an int64. Partition p has two buckets: 2p holds (name, row) for its
 * rows, and 2p + 1 holds (BASE, K) for each row that is called BASE-K. */
typedef struct {
    uint64_t words[2];
} af_name_hash;

#define AF_NAME_HASH_DTYPE ANNFEED_COMPLEX128 /* for its size */

/* The most that one distinct name of a partition takes in memory. */
#define AF_BYTES_PER_NAME 128

/* Is given some renamed rows, which ascend. */
typedef annfeed_status af_suffix_sink(void *context, af_thread_tools *tools, const int64_t *rows,
                                      const uint32_t *suffixes, int64_t count,
                                      annfeed_error *error);

/* Room is made for `expected` distinct names at first. A name keeps track of `window` suffixes at a
 * time, at a bit each. */
AF_MUST_USE annfeed_status af_suffixes_assign(const af_sorter *names, af_thread_tools *tools,
                                              int64_t partition, int64_t expected, int64_t window,
                                              af_suffix_sink *sink, void *context,
                                              annfeed_error *error);

#endif
