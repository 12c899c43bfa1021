#include "collection/record/schema.h"

#include "array/json.h"

static const char *const ENCODINGS[] = {
    [ANNFEED_ENCODING_PORTABLE] = "portable",
    [ANNFEED_ENCODING_PACKED] = "packed",
};

static const char *const ORDER_FACTS[] = {AF_RECORD_SEED, AF_RECORD_SHUFFLED, AF_RECORD_GROUPBY,
                                          NULL};

int64_t af_dataset_number(const char *name, const char *suffix)
{
    static const char prefix[] = "dataset_";
    if (strncmp(name, prefix, sizeof prefix - 1) != 0)
        return -1;
    const char *digits = name + sizeof prefix - 1;
    size_t count = strspn(digits, "0123456789");
    if (count == 0 || count > 18 || strcmp(digits + count, suffix) != 0)
        return -1;
    return strtoll(digits, NULL, 10);
}

annfeed_status af_check_collection_version(const char *path, json_object *attributes,
                                           annfeed_error *error)
{
    const char *version = af_json_text(af_json_member(attributes, "encoding-version"));
    if (strcmp(version, AF_COLLECTION_VERSION) != 0)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "%s: this collection has version \"%s\", and only " AF_COLLECTION_VERSION
                       " is known; upgrade annfeed",
                       path, version);
    json_object *stated = af_json_member(af_record_in(attributes), AF_RECORD_FORMAT_VERSION);
    int64_t number;
    if (stated && !(af_json_count(stated, &number) && number <= AF_PACKED_FORMAT_VERSION))
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "%s: this collection has annfeed format version %s, and the latest known is "
                       "%d; upgrade annfeed",
                       path, af_json_show(stated), AF_PACKED_FORMAT_VERSION);
    return ANNFEED_OK;
}

int64_t af_recorded_count(json_object *object, const char *name)
{
    int64_t count;
    return af_json_count(af_json_member(object, name), &count) ? count : -1;
}

annfeed_encoding af_recorded_encoding(json_object *record)
{
    bool is_packed = af_json_says(record, AF_RECORD_ENCODING, ENCODINGS[ANNFEED_ENCODING_PACKED]);
    return is_packed ? ANNFEED_ENCODING_PACKED : ANNFEED_ENCODING_PORTABLE;
}

static annfeed_status set_layout(json_object *record, const annfeed_shuffle_options *options,
                                 annfeed_error *error)
{
    json_object *layout = json_object_new_object();
    AF_TRY(af_json_set(record, AF_RECORD_LAYOUT, layout, error));
    if (options->chunk_rows)
        AF_TRY(af_json_set(layout, AF_LAYOUT_CHUNK_ROWS, json_object_new_int64(options->chunk_rows),
                           error));
    if (options->compressors)
        AF_TRY(af_json_set(layout, AF_LAYOUT_COMPRESSORS, json_tokener_parse(options->compressors),
                           error));
    return options->shard_rows ? af_json_set(layout, AF_LAYOUT_SHARD_ROWS,
                                             json_object_new_int64(options->shard_rows), error)
                               : af_json_set(layout, AF_LAYOUT_SHARD_BYTES,
                                             json_object_new_uint64(options->shard_bytes), error);
}

annfeed_status af_record_set_facts(json_object *record, const annfeed_shuffle_options *options,
                                   int64_t rows, int64_t dataset_rows, annfeed_error *error)
{
    annfeed_selection groupby = options->groupby;
    int version =
        options->encoding == ANNFEED_ENCODING_PACKED ? AF_PACKED_FORMAT_VERSION : AF_FORMAT_VERSION;
    AF_TRY(af_json_set(record, AF_RECORD_FORMAT_VERSION, json_object_new_int(version), error));
    AF_TRY(af_json_set(record, AF_RECORD_ENCODING, af_json_string(ENCODINGS[options->encoding]),
                       error));
    AF_TRY(af_json_set(record, AF_RECORD_SEED, json_object_new_uint64(options->seed), error));
    AF_TRY(af_json_set(record, AF_RECORD_SHUFFLED, json_object_new_boolean(!options->keep_order),
                       error));
    AF_TRY(af_json_set(record, AF_RECORD_GROUPBY,
                       af_json_strings(groupby.names, groupby.only ? groupby.count : 0), error));
    AF_TRY(set_layout(record, options, error));
    AF_TRY(af_json_set(record, AF_RECORD_ROWS, json_object_new_int64(rows), error));
    return af_json_set(record, AF_RECORD_DATASET_ROWS, json_object_new_int64(dataset_rows), error);
}

annfeed_status af_record_set_earlier(json_object *record, json_object *base, int64_t rows,
                                     size_t input_count, annfeed_error *error)
{
    json_object *list = json_object_new_array();
    AF_TRY(af_json_set(record, AF_RECORD_EARLIER, list, error));
    /* It differs once another tool has appended. What the record says then leads to no row. */
    int64_t recorded = af_recorded_count(base, AF_RECORD_ROWS);
    if (recorded != rows)
        base = NULL;
    json_object *earlier = af_json_member(base, AF_RECORD_EARLIER);
    for (size_t i = 0; i < af_json_length(earlier); i++)
        if (json_object_array_get_idx(earlier, i))
            AF_TRY(
                af_json_push(list, json_object_get(json_object_array_get_idx(earlier, i)), error));
    json_object *version = json_object_new_object();
    AF_TRY(af_json_push(list, version, error));
    for (const char *const *name = ORDER_FACTS; *name; name++)
        if (af_json_member(base, *name))
            AF_TRY(
                af_json_set(version, *name, json_object_get(af_json_member(base, *name)), error));
    if (recorded >= 0 && recorded != rows)
        AF_TRY(af_json_set(version, AF_RECORD_FOREIGN, json_object_new_boolean(true), error));
    AF_TRY(af_json_set(version, AF_RECORD_ROWS, json_object_new_int64(rows), error));
    return af_json_set(version, AF_RECORD_INPUT_COUNT, json_object_new_uint64(input_count), error);
}
