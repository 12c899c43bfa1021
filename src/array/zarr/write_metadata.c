/* The names and the zarr.json of new groups and arrays. */
#include <inttypes.h>
#include <stdio.h>

#include "array/json.h"
#include "array/zarr/document.h"
#include "array/zarr/writer.h"
#include "base/names.h"
#include "base/utf8.h"
#include "store/disk.h"

#define LITTLE_ENDIAN_BYTES "{\"name\":\"bytes\",\"configuration\":{\"endian\":\"little\"}}"

enum {
    MAX_NAME_BYTES = 255,
    TYPE_TEXT_BYTES = 128,
    SHAPE_TEXT_BYTES = ANNFEED_MAX_DIMS * sizeof ",9223372036854775807",
};

static const char *fault_of_name(const char *name)
{
    size_t size = strlen(name);
    if (size == 0)
        return "is empty";
    if (strpbrk(name, "/\\"))
        return "holds a slash or a backslash";
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return "is only dots";
    if (strcmp(name, "zarr.json") == 0)
        return "is reserved";
    if (size > MAX_NAME_BYTES)
        return "is longer than 255 bytes";
    return af_utf8_valid_size(af_text_bytes(name)) < size ? "is not UTF-8" : NULL;
}

annfeed_status af_zarr_check_name(const char *name, annfeed_error *error)
{
    const char *fault = fault_of_name(name);
    return fault ? af_fail(error, ANNFEED_ERROR_FORMAT, "Zarr cannot store a name that %s", fault)
                 : ANNFEED_OK;
}

/* `members` is the JSON text of all but the format and the attributes. */
static annfeed_status write_node(const char *folder, const char *members, json_object *attributes,
                                 annfeed_error *error)
{
    const char *shown = "{}";
    if (attributes)
        AF_TRY(AF_KEEP(shown,
                       json_object_to_json_string_ext(attributes, JSON_C_TO_STRING_NOSLASHESCAPE),
                       error));
    char *text;
    AF_TRY(AF_KEEP(text, af_format("{\"zarr_format\":3,%s,\n\"attributes\":%s}\n", members, shown),
                   error));
    annfeed_status status = af_disk_put(folder, "zarr.json", af_text_bytes(text), error);
    free(text);
    return status;
}

annfeed_status af_zarr_write_group(const char *parent, const char *name, json_object *attributes,
                                   annfeed_error *error)
{
    AF_TRY(af_disk_make_folder(parent, name, error));
    char *folder;
    AF_TRY(AF_KEEP(folder, af_path_join(parent, name), error));
    annfeed_status status = write_node(folder, "\"node_type\":\"group\"", attributes, error);
    free(folder);
    return status;
}

/* The array's other axes after `rows`, none shorter than `least`. */
static const char *show_shape(const af_array_format *format, int64_t rows, int64_t least,
                              char text[SHAPE_TEXT_BYTES])
{
    int length = snprintf(text, SHAPE_TEXT_BYTES, "%" PRId64, rows);
    for (int axis = 1; axis < format->ndim; axis++)
        length += snprintf(text + length, (size_t)(SHAPE_TEXT_BYTES - length), ",%" PRId64,
                           af_max(format->shape[axis], least));
    return text;
}

static const char *show_zero(annfeed_dtype dtype)
{
    switch (af_dtype_kind(dtype)) {
    case 'b':
        return "false";
    case 'f':
        return "0.0";
    case 'c':
        return "[0.0,0.0]";
    case 'S':
        return "\"\"";
    default:
        return "0";
    }
}

static const char *show_type(annfeed_dtype dtype, char text[TYPE_TEXT_BYTES])
{
    const char *name = annfeed_dtype_name(dtype);
    const char *unit = strchr(name, '[');
    if (!unit)
        (void)snprintf(text, TYPE_TEXT_BYTES, "\"%s\"", name);
    else
        (void)snprintf(
            text, TYPE_TEXT_BYTES,
            "{\"name\":\"numpy.%.*s\",\"configuration\":{\"unit\":\"%.*s\",\"scale_factor\":1}}",
            (int)(unit - name), name, (int)strlen(unit) - 2, unit + 1);
    return text;
}

/* NULL when out of memory, as is the next. */
static char *show_codecs(const af_array_format *format)
{
    char *codecs = af_copy_string(format->dtype == ANNFEED_STRING
                                      ? "{\"name\":\"vlen-utf8\",\"configuration\":{}}"
                                      : LITTLE_ENDIAN_BYTES);
    for (int i = 0; codecs && i < format->encoding.count; i++) {
        char *step = af_zarr_describe_step(&format->encoding.steps[i], format->dtype);
        char *longer = step ? af_format("%s,%s", codecs, step) : NULL;
        free(step);
        free(codecs);
        codecs = longer;
    }
    return codecs;
}

static char *show_array(const af_array_format *format)
{
    char *codecs = show_codecs(format);
    if (!codecs)
        return NULL;
    char shape[SHAPE_TEXT_BYTES];
    char type[TYPE_TEXT_BYTES];
    char shard[SHAPE_TEXT_BYTES];
    char chunk[SHAPE_TEXT_BYTES];
    char *members = af_format(
        "\"node_type\":\"array\",\"shape\":[%s],\"data_type\":%s,\"fill_value\":%s,\n"
        "\"chunk_grid\":{\"name\":\"regular\",\"configuration\":{\"chunk_shape\":[%s]}},\n"
        "\"chunk_key_encoding\":{\"name\":\"default\",\"configuration\":{\"separator\":\"/\"}},\n"
        "\"codecs\":[{\"name\":\"sharding_indexed\",\"configuration\":{\"chunk_shape\":[%s],\n"
        " \"codecs\":[%s],\n"
        " \"index_codecs\":[" LITTLE_ENDIAN_BYTES ",{\"name\":\"crc32c\"}],\n"
        " \"index_location\":\"end\"}}]",
        show_shape(format, format->shape[0], 0, shape), show_type(format->dtype, type),
        show_zero(format->dtype),
        show_shape(format, format->chunk_rows * format->shard_chunks, 1, shard),
        show_shape(format, format->chunk_rows, 1, chunk), codecs);
    free(codecs);
    return members;
}

static annfeed_status mark_all_stored(json_object *attributes, annfeed_error *error)
{
    if (!json_object_is_type(af_json_member(attributes, "annfeed"), json_type_object))
        AF_TRY(af_json_set(attributes, "annfeed", json_object_new_object(), error));
    return af_json_set(af_json_member(attributes, "annfeed"), "all_chunks_stored",
                       json_object_new_boolean(true), error);
}

annfeed_status af_zarr_write_array_metadata(const char *folder, const af_array_format *format,
                                            json_object *attributes, annfeed_error *error)
{
    annfeed_status status;
    char *members = NULL;
    json_object *marked = NULL;
    if (!attributes)
        AF_CHECK(AF_KEEP(marked, json_object_new_object(), error));
    else if (json_object_deep_copy(attributes, &marked, NULL) != 0)
        AF_CHECK(af_fail_memory(error));
    AF_CHECK(mark_all_stored(marked, error));
    AF_CHECK(AF_KEEP(members, show_array(format), error));
    AF_CHECK(write_node(folder, members, marked, error));
done:
    free(members);
    json_object_put(marked);
    return status;
}
