/* What marks a collection, and what it says about itself: its record, the "annfeed" entry of its
 * root's attributes. docs/internals/format.md describes both. */
#ifndef AF_COLLECTION_RECORD_SCHEMA_H
#define AF_COLLECTION_RECORD_SCHEMA_H

#include "annfeed/shuffle.h"
#include "array/tree.h"
#include "array/zarr/change.h"

#define AF_COLLECTION_ENCODING "annbatch-preshuffled"
#define AF_COLLECTION_VERSION "0.1.0"
#define AF_FORMAT_VERSION 1        /* of what annfeed adds to that */
#define AF_PACKED_FORMAT_VERSION 2 /* of a packed collection, whose segments 1 does not know */
#define AF_DATASET_NUMBERS INT64_C(1000000000000000000) /* those of up to 18 digits */
#define AF_MAX_DATASETS 100000 /* also ends the guessing, as a server may answer every path */

/* The record's members. */
#define AF_RECORD_FORMAT_VERSION "format_version"
#define AF_RECORD_ENCODING "encoding"
#define AF_RECORD_SEED "seed"
#define AF_RECORD_SHUFFLED "shuffled"
#define AF_RECORD_GROUPBY "groupby"
#define AF_RECORD_LAYOUT "layout"
#define AF_RECORD_ROWS "rows"
#define AF_RECORD_DATASET_ROWS "dataset_rows"
#define AF_RECORD_KEEPS_TOTALS "keeps_totals"
#define AF_RECORD_ORIGINAL_GENES "original_genes"
#define AF_RECORD_INPUTS "inputs"
#define AF_RECORD_EARLIER "earlier"
#define AF_RECORD_INPUT_COUNT "input_count" /* of an earlier version */
#define AF_RECORD_FOREIGN "foreign"         /* likewise */
#define AF_RECORD_DATASETS "datasets"
#define AF_RECORD_STAMPS "stamps"

/* Those of its layout. */
#define AF_LAYOUT_CHUNK_ROWS "chunk_rows"
#define AF_LAYOUT_SHARD_ROWS "shard_rows"
#define AF_LAYOUT_SHARD_BYTES "shard_bytes"
#define AF_LAYOUT_COMPRESSORS "compressors"

/* Those of each of its inputs, beside the rows. */
#define AF_SOURCE_COLUMN "src_path" /* of obs: each row's AF_INPUT_PATH */
#define AF_INPUT_PATH "path"
#define AF_INPUT_LOCATION "location"
#define AF_INPUT_X "x"
#define AF_INPUT_SOURCE_ROWS "source_rows"
#define AF_INPUT_FIRST_ROW "first_row"
#define AF_INPUT_CONTENT "content"
#define AF_INPUT_NAMES "names"
#define AF_INPUT_MEASURED "measured"

/* The N of "dataset_N" followed by `suffix`, or -1. */
int64_t af_dataset_number(const char *name, const char *suffix);

/* These take a root's attributes, or NULL. */
static inline bool af_marks_collection(json_object *attributes)
{
    return af_json_says(attributes, "encoding-type", AF_COLLECTION_ENCODING);
}

/* Borrowed, or NULL. */
static inline json_object *af_record_in(json_object *attributes)
{
    return af_json_member(attributes, "annfeed");
}

/* The list of names with which annfeed last committed the collection, borrowed; or NULL. */
static inline json_object *af_recorded_datasets(json_object *attributes)
{
    return af_json_member(af_record_in(attributes), AF_RECORD_DATASETS);
}

/* Fails unless this version of annfeed knows the layout of a collection with these attributes. */
AF_MUST_USE annfeed_status af_check_collection_version(const char *path, json_object *attributes,
                                                       annfeed_error *error);

/* A count that the record, or another of the collection's documents, states; else -1. */
int64_t af_recorded_count(json_object *object, const char *name);

/* Portable, unless the record says otherwise. */
annfeed_encoding af_recorded_encoding(json_object *record);

/* Sets the members from format_version to dataset_rows. */
AF_MUST_USE annfeed_status af_record_set_facts(json_object *record,
                                               const annfeed_shuffle_options *options, int64_t rows,
                                               int64_t dataset_rows, annfeed_error *error);

/* For an append: lists what the collection was before it, after what it was before earlier ones.
 * From these a split can be made again that keeps the old rows in their parts. */
AF_MUST_USE annfeed_status af_record_set_earlier(json_object *record, json_object *base,
                                                 int64_t rows, size_t input_count,
                                                 annfeed_error *error);

#endif
