/* A Zarr array of either version, and the steps that fill it in from its metadata document.
 * Messages give the cause, for the caller to prefix. */
#ifndef AF_ARRAY_ZARR_ZARR_ARRAY_H
#define AF_ARRAY_ZARR_ZARR_ARRAY_H

#include "array/array.h"
#include "array/zarr/document.h"

#define AF_ZARR_PACKED "annfeed.packed"

/* Where a chunk lies in its shard: offset and size, as two uint64. */
#define AF_SHARD_ENTRY_SIZE 16

typedef enum {
    AF_TEXT_UTF8,
    AF_TEXT_BYTES, /* read as UTF-8 too, but the fill value is in Base64 */
    AF_TEXT_UTF32_LITTLE,
    AF_TEXT_UTF32_BIG,
} af_text_form;

typedef struct {
    int64_t entry_count; /* 0 if the array is not sharded */
    bool at_start;
    bool big_endian;
    bool has_checksum;
} af_shard_index_form;

typedef struct {
    af_array base;
    char *path;
    af_object metadata; /* the version that was read; its store is retained */
    int rank;           /* base.ndim, but 0 for a scalar */
    af_text_form text_form;
    size_t text_size; /* of a string of fixed length */
    bool all_chunks_stored;
    struct {
        uint64_t dataset;
        uint32_t path;
        uint32_t form;
        bool differs_in_document;
    } stamp; /* see stamp.h */

    /* Each stored object is a shard, or else one chunk. */
    bool keys_start_with_c;
    char key_separator;
    int64_t chunks_per_object[ANNFEED_MAX_DIMS];
    af_shard_index_form index;
    af_codec_chain shard_codecs; /* applied to a whole shard, index and all */
    af_cache_owner shards;
} af_zarr_array;

/* chunks.c */
extern const af_array_backend af_zarr_array_backend;

/* metadata.c. `field` is -1 unless the array is one field of records. */
AF_MUST_USE annfeed_status af_zarr_describe_v2(af_zarr_array *array, json_object *document,
                                               int64_t field, annfeed_error *error);
AF_MUST_USE annfeed_status af_zarr_describe_v3(af_zarr_array *array, json_object *document,
                                               annfeed_error *error);

/* Fails if a v3 node has an unknown field that may not be ignored. */
AF_MUST_USE annfeed_status af_zarr_refuse_extensions(json_object *document, annfeed_error *error);

/* types.c. The fill value needs the type. */
AF_MUST_USE annfeed_status af_zarr_type_v2(af_zarr_array *array, json_object *type,
                                           annfeed_error *error);
AF_MUST_USE annfeed_status af_zarr_type_v3(af_zarr_array *array, json_object *type,
                                           annfeed_error *error);
void af_zarr_set_big_endian(af_zarr_array *array);
bool af_zarr_has_foreign_type(json_object *document); /* of either version; see af_node */

/* records.c. These take a v2 document. Choosing a field needs the shapes, and sets the type. */
bool af_zarr_has_fields(json_object *document);
AF_MUST_USE annfeed_status af_zarr_list_fields(json_object *document, af_names *names,
                                               annfeed_error *error);
int64_t af_zarr_find_field(json_object *document, const char *name); /* or -1 */
AF_MUST_USE annfeed_status af_zarr_choose_field(af_zarr_array *array, json_object *document,
                                                int64_t field, annfeed_error *error);

/* fill.c */
AF_MUST_USE annfeed_status af_zarr_fill(af_zarr_array *array, json_object *value,
                                        annfeed_error *error);

/* codecs.c. These need the type and the shapes. */
AF_MUST_USE annfeed_status af_zarr_codecs_v2(af_zarr_array *array, json_object *filters,
                                             json_object *compressor, annfeed_error *error);
AF_MUST_USE annfeed_status af_zarr_codecs_v3(af_zarr_array *array, json_object *codecs,
                                             annfeed_error *error);

/* filters.c, by numcodecs' names. */
bool af_zarr_is_filter(const char *name);
AF_MUST_USE annfeed_status af_zarr_add_filter(af_array *array, const char *name,
                                              json_object *settings, annfeed_error *error);

/* strings.c: the backend's parse_strings. */
AF_MUST_USE annfeed_status af_zarr_parse_strings(const af_array *array, af_bytes decoded,
                                                 int64_t count, af_read_tally *tally,
                                                 af_values *strings, annfeed_error *error);

/* In v3 a codec, type or grid is a name, or an object with a name and a configuration. */
static inline const char *af_zarr_name(json_object *extension)
{
    json_object *name = af_json_member(extension, "name");
    return af_json_text(name ? name : extension);
}

static inline json_object *af_zarr_setting(json_object *extension, const char *name)
{
    return af_json_member(af_json_member(extension, "configuration"), name);
}

static inline bool af_zarr_is(json_object *extension, const char *name)
{
    return strcmp(af_zarr_name(extension), name) == 0;
}

#define af_zarr_fail_invalid(error, what, value)                                                   \
    af_fail((error), ANNFEED_ERROR_CORRUPT, "its metadata has an invalid %s: %.200s", (what),      \
            af_json_show(value))

#define af_zarr_fail_unsupported(error, what, name, advice)                                        \
    af_fail((error), ANNFEED_ERROR_FORMAT, "the %s %.200s is not supported; rewrite the array %s", \
            (what), (name), (advice))

#endif
