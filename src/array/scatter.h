/* Reads chosen parts of an array straight to their targets, decoding each chunk once. Messages
 * name the array. */
#ifndef AF_ARRAY_SCATTER_H
#define AF_ARRAY_SCATTER_H

#include "array/reader.h"

/* A run of items and where it goes. */
typedef struct {
    int64_t first;
    int64_t count;
    void *target;
    af_index_check check; /* used when reading column indices */
    void *wide_target;    /* see af_scatter_counts */
} af_piece;

/* Items from .. until - 1 of a one-dimensional array, which are whole chunks. */
typedef struct {
    int64_t from;
    int64_t until;
} af_chunk_run;

#define AF_ALL_CHUNKS ((af_chunk_run){0, INT64_MAX})

/* For one-dimensional arrays. The pieces lie within the array, in an order in which neither their
 * starts nor their ends decrease; they may repeat or be empty. With more dimensions, items are
 * numbered chunk by chunk, with any padding. */
AF_MUST_USE annfeed_status af_scatter_items(af_reader *reader, const af_array *array,
                                            af_piece *pieces, int64_t count, af_output output,
                                            annfeed_error *error);

/* The same for what the pieces have in some chunks, as uint16. A piece with an item that would not
 * come back from that bit for bit is written as `output` says, to its `wide_target`. That then
 * becomes its `target`, and NULL. */
AF_MUST_USE annfeed_status af_scatter_counts(af_reader *reader, const af_array *array,
                                             af_piece *pieces, int64_t count, af_chunk_run chunks,
                                             af_output output, annfeed_error *error);

/* Likewise for column indices, as `output` says: the findings on each piece are left in its
 * `check`. */
AF_MUST_USE annfeed_status af_scatter_indices(af_reader *reader, const af_array *array,
                                              af_piece *pieces, int64_t count, af_chunk_run chunks,
                                              af_output output, annfeed_error *error);

/* A writer leaves out a chunk of indices only if all are the fill value, so that no line has two
 * of them. Takes one line's items. The message does not name the array or the chunk. */
AF_MUST_USE annfeed_status af_check_absent_indices(const af_array *array, int64_t chunk,
                                                   int64_t first, int64_t count,
                                                   annfeed_error *error);

/* Reads items first .. first + count - 1 of a one-dimensional array. */
AF_MUST_USE annfeed_status af_read_items(af_reader *reader, const af_array *array, int64_t first,
                                         int64_t count, annfeed_dtype dtype, void *target,
                                         annfeed_error *error);

/* As af_scatter_items for at least one piece of a chunk, whose items are numbered from 0. Call it
 * between af_reader_begin_array and af_reader_end_array. */
AF_MUST_USE annfeed_status af_scatter_chunk(af_reader *reader, const af_array *array, int64_t chunk,
                                            af_piece *pieces, int64_t count, af_output output,
                                            annfeed_error *error);

/* scatter_rows.c */

/* Writes row rows[i] of an array of any shape to targets[i]. Rows ascend, and may repeat. */
AF_MUST_USE annfeed_status af_scatter_rows(af_reader *reader, const af_array *array,
                                           const int64_t *rows, void *const *targets, int64_t count,
                                           af_output output, annfeed_error *error);

/* Positions on the second axis. An array of one dimension has one. */
typedef struct {
    int64_t first;
    int64_t count;
} af_strip;

/* The same for a strip of those rows that cuts no chunk. */
AF_MUST_USE annfeed_status af_scatter_strip(af_reader *reader, const af_array *array,
                                            const int64_t *rows, void *const *targets,
                                            int64_t count, af_strip strip, af_output output,
                                            annfeed_error *error);

#endif
