/* Writes Zarr v3 groups and sharded arrays into a folder. Nothing is synced here. The bytes written
 * depend on the data alone, not on how it was divided among calls or on their timing. */
#ifndef AF_ARRAY_ZARR_WRITER_H
#define AF_ARRAY_ZARR_WRITER_H

#include <json.h>

#include "base/values.h"
#include "codec/encoder.h"

/* Parses a JSON list of Zarr v3 bytes-to-bytes codecs, and ends it with crc32c unless it does so
 * itself. What cannot be written is ANNFEED_ERROR_ARGUMENT, by name. */
AF_MUST_USE annfeed_status af_zarr_parse_encoding(const char *json, af_encoding *encoding,
                                                  annfeed_error *error);

/* Fails with ANNFEED_ERROR_FORMAT, giving the cause, unless a node can have this name: not empty,
 * no "/" or "\", not ".", ".." or "zarr.json", at most 255 bytes of UTF-8. */
AF_MUST_USE annfeed_status af_zarr_check_name(const char *name, annfeed_error *error);

/* Makes the folder and its zarr.json. `attributes` is a JSON object, borrowed, or NULL. */
AF_MUST_USE annfeed_status af_zarr_write_group(const char *parent, const char *name,
                                               json_object *attributes, annfeed_error *error);

/* Chunks and shards are cut along the first axis only. */
typedef struct {
    annfeed_dtype dtype;
    int ndim;
    int64_t shape[ANNFEED_MAX_DIMS]; /* shape[0] is given when the array is finished */
    int64_t chunk_rows;
    int64_t shard_chunks;
    af_encoding encoding;
    bool bypasses_cache; /* its files are not to stay in the page cache */
} af_array_format;

/* The Zarr v3 codec for a step, as JSON text that the caller frees; NULL when out of
 * memory. */
char *af_zarr_describe_step(const af_encoding_step *step, annfeed_dtype dtype);

AF_MUST_USE annfeed_status af_zarr_write_array_metadata(const char *folder,
                                                        const af_array_format *format,
                                                        json_object *attributes,
                                                        annfeed_error *error);

/* Holds no descriptor between calls, and at most two unfinished chunks. */
typedef struct af_array_writer af_array_writer;

AF_MUST_USE annfeed_status af_array_writer_open(const char *parent, const char *name,
                                                const af_array_format *format,
                                                af_array_writer **writer, annfeed_error *error);

/* Stores whole rows from `first_row` on; items->length counts items, not rows. Threads may call
 * this at once with different rows, in roughly ascending order: each encodes its own chunks, and
 * what is ahead of its turn waits in memory without blocking the caller. Calls that share a chunk
 * must come in order, and not at once. */
AF_MUST_USE annfeed_status af_array_writer_put(af_array_writer *writer, af_encoder *encoder,
                                               int64_t first_row, const annfeed_values *items,
                                               annfeed_error *error);

/* Writes the last chunk, the last shard's index and zarr.json; fails unless exactly `rows` rows
 * were put. The attributes, borrowed or NULL, gain {"annfeed": {"all_chunks_stored": true}}. */
AF_MUST_USE annfeed_status af_array_writer_finish(af_array_writer *writer, af_encoder *encoder,
                                                  int64_t rows, json_object *attributes,
                                                  annfeed_error *error);
void af_array_writer_free(af_array_writer *writer);

#endif
