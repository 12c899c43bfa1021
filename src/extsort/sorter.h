/* Sorts any number of small records into buckets on disk, stably and in bounded memory. */
#ifndef AF_EXTSORT_SORTER_H
#define AF_EXTSORT_SORTER_H

#include "extsort/spill.h"

#define AF_MAX_FIELDS 3

/* An array for each field. */
typedef struct {
    int64_t count;
    void *fields[AF_MAX_FIELDS];
} af_records;

/* Appends the records of one piece, and sets buckets[i] for record i. It may use up to 8 bytes of
 * the thread's buffers for each record. */
typedef annfeed_status af_record_source(void *context, int64_t piece, af_thread_tools *tools,
                                        af_records *records, uint32_t *buckets,
                                        annfeed_error *error);

typedef annfeed_status af_record_visitor(void *context, const af_records *records,
                                         annfeed_error *error);

/* The caller sets the first part, and zeroes the rest. */
typedef struct {
    af_parallel *parallel;
    const char *folder;
    const char *name;
    size_t field_count;
    annfeed_dtype dtypes[AF_MAX_FIELDS];
    int64_t bucket_count; /* at most INT32_MAX */

    int64_t piece_records; /* the most that a piece may have; even */
    int64_t *starts;       /* the records before each bucket, then all of them */
    af_spill *spill;
} af_sorter;

/* Sets piece_records, for about that many records in all. */
void af_sorter_plan(af_sorter *sorter, uint64_t memory, int64_t records);

/* Takes in all pieces, advancing the threads by `progress` in all. */
AF_MUST_USE annfeed_status af_sorter_fill(af_sorter *sorter, int64_t piece_count,
                                          af_record_source *source, void *context, int64_t progress,
                                          annfeed_error *error);

/* Shows a bucket's records, a few at a time, in the order of the pieces; only the first
 * `field_count` fields are read. For the threads' tasks. The visitor may use the tools. */
AF_MUST_USE annfeed_status af_sorter_visit(const af_sorter *sorter, af_thread_tools *tools,
                                           int64_t bucket, size_t field_count,
                                           af_record_visitor *visitor, void *context,
                                           annfeed_error *error);

/* Empties the sorter and removes its file. Passes on `status`, that of the work so far. */
AF_MUST_USE annfeed_status af_sorter_end(af_sorter *sorter, annfeed_status status,
                                         annfeed_error *error);

/* Part `index` of `total`, cut into `count` near-equal whole parts. */
static inline int64_t af_even_share(int64_t total, int64_t index, int64_t count)
{
    return total / count + (index < total % count);
}

/* Replaces how many records each key has by where they start, the first of them at `first`. */
static inline void af_counts_to_starts(int64_t *counts, int64_t length, int64_t first)
{
    for (int64_t key = 0; key < length; key++) {
        first += counts[key];
        counts[key] = first - counts[key];
    }
}

/* Copies one item. With the size known, each case is a single move. */
static inline void af_move_item(void *targets, int64_t to, const void *sources, int64_t from,
                                size_t size)
{
    uint8_t *target = (uint8_t *)targets + (size_t)to * size;
    const uint8_t *source = (const uint8_t *)sources + (size_t)from * size;
    if (size == 4)
        memcpy(target, source, 4);
    else if (size == 8)
        memcpy(target, source, 8);
    else if (size == 16)
        memcpy(target, source, 16);
    else
        memcpy(target, source, size);
}

#endif
