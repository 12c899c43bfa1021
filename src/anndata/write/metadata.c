#include "anndata/write/metadata.h"

#include "array/json.h"
#include "collection/provenance/provenance.h"
#include "collection/record/member_manifest.h"

/* A window takes a sliver of each chunk it touches, and names are the dearest to decode. */
enum {
    NUMBERS_PER_CHUNK = 4096,
    STRINGS_PER_CHUNK = 1024,
    CHUNKS_PER_SHARD = 4096
};

static annfeed_status set_encoding(json_object *attributes, const char *encoding,
                                   const char *version, annfeed_error *error)
{
    AF_TRY(af_json_set(attributes, "encoding-type", af_json_string(encoding), error));
    return af_json_set(attributes, "encoding-version", af_json_string(version), error);
}

typedef struct {
    const char *name; /* NULL ends a list */
    json_object *value;
} attribute;

/* Takes over the values. */
static annfeed_status write_group(af_destination to, const char *path, const char *encoding,
                                  const char *version, const attribute *more, annfeed_error *error)
{
    json_object *attributes = json_object_new_object();
    annfeed_status status = set_encoding(attributes, encoding, version, error);
    for (; more && more->name; more++) {
        if (status == ANNFEED_OK)
            status = af_json_set(attributes, more->name, more->value, error);
        else
            json_object_put(more->value);
    }
    if (status == ANNFEED_OK)
        status = af_zarr_write_group(to.folder, path, attributes, error);
    json_object_put(attributes);
    return status;
}

/* The node's name if it lies directly in the group; else NULL. */
static const char *name_within(const char *group, const char *node)
{
    const char *slash = strrchr(node, '/');
    size_t length = slash ? (size_t)(slash - node) : 0;
    if (strlen(group) != length || strncmp(group, node, length) != 0)
        return NULL;
    return slash ? slash + 1 : node;
}

/* The lists in uns are gone once a user replaces that, so the dataset has one of its own. */
static annfeed_status list_provenance(json_object *manifest, const af_names *nodes,
                                      annfeed_error *error)
{
    json_object *paths = json_object_new_array();
    AF_TRY(af_json_set(manifest, AF_MANIFEST_PROVENANCE, paths, error));
    for (size_t i = 0; i < nodes->count; i++) {
        if (af_is_listed_provenance(nodes->items[i]))
            AF_TRY(af_json_push(paths, af_json_string(nodes->items[i]), error));
    }
    return ANNFEED_OK;
}

annfeed_status af_write_group(af_destination to, const char *path, const char *encoding,
                              const af_names *nodes, annfeed_error *error)
{
    annfeed_status status;
    json_object *manifest = json_object_new_object();
    json_object *members = json_object_new_array();
    AF_CHECK(af_json_set(manifest, AF_MANIFEST_MEMBERS, members, error));
    for (size_t i = 0; i < nodes->count; i++) {
        const char *name = name_within(path, nodes->items[i]);
        if (name)
            AF_CHECK(af_json_push(members, af_json_string(name), error));
    }
    if (!*path)
        AF_CHECK(list_provenance(manifest, nodes, error));
    status = write_group(to, path, encoding, "0.1.0",
                         (attribute[]){{"annfeed", json_object_get(manifest)}, {0}}, error);
done:
    json_object_put(manifest);
    return status;
}

annfeed_status af_write_sparse_group(af_destination to, const char *path, annfeed_layout layout,
                                     int64_t rows, int64_t width, annfeed_error *error)
{
    json_object *shape = json_object_new_array();
    annfeed_status status;
    AF_CHECK(af_json_push(shape, json_object_new_int64(rows), error));
    AF_CHECK(af_json_push(shape, json_object_new_int64(width), error));
    status = write_group(to, path, layout == ANNFEED_CSC ? "csc_matrix" : "csr_matrix", "0.1.0",
                         (attribute[]){{"shape", json_object_get(shape)}, {0}}, error);
done:
    json_object_put(shape);
    return status;
}

af_array_format af_column_format(annfeed_dtype dtype, int64_t rows)
{
    bool is_text = dtype == ANNFEED_STRING;
    af_encoding_step zstd = {AF_CODEC_ZSTD, .level = 1};
    rows = af_max(rows, 1);
    int64_t chunk_rows = af_min(rows, is_text ? STRINGS_PER_CHUNK : NUMBERS_PER_CHUNK);
    return (af_array_format){
        .dtype = dtype,
        .ndim = 1,
        .chunk_rows = chunk_rows,
        .shard_chunks = af_min(af_divide_up(rows, chunk_rows), CHUNKS_PER_SHARD),
        .encoding = {{is_text ? zstd : AF_BLOSC_LZ4, AF_CRC32C}, 2},
    };
}

annfeed_status af_finish_column(af_destination to, af_array_writer *writer, annfeed_dtype dtype,
                                int64_t rows, af_column_default elsewhere, annfeed_error *error)
{
    json_object *attributes = json_object_new_object();
    annfeed_status status;
    AF_CHECK(set_encoding(attributes, dtype == ANNFEED_STRING ? "string-array" : "array", "0.2.0",
                          error));
    if (elsewhere.exists)
        AF_CHECK(af_json_set(attributes, AF_DEFAULT_ATTRIBUTE,
                             json_object_new_boolean(elsewhere.value), error));
    status = af_array_writer_finish(writer, to.encoder, rows, attributes, error);
done:
    json_object_put(attributes);
    return status;
}

annfeed_status af_finish_array(af_destination to, af_array_writer *writer, annfeed_dtype dtype,
                               int64_t rows, annfeed_error *error)
{
    return af_finish_column(to, writer, dtype, rows, (af_column_default){0}, error);
}

annfeed_status af_write_array(af_destination to, char *path, annfeed_values items,
                              annfeed_error *error)
{
    af_array_format format = af_column_format(items.dtype, items.length);
    af_array_writer *writer = NULL;
    annfeed_status status;
    AF_CHECK(path ? ANNFEED_OK : af_fail_memory(error));
    AF_CHECK(af_array_writer_open(to.folder, path, &format, &writer, error));
    if (items.length > 0)
        AF_CHECK(af_array_writer_put(writer, to.encoder, 0, &items, error));
    status = af_finish_array(to, writer, items.dtype, items.length, error);
done:
    af_array_writer_free(writer);
    free(path);
    return status;
}

const char *af_index_child(const char *name, const af_names *columns)
{
    bool usable =
        name && af_zarr_check_name(name, NULL) == ANNFEED_OK && af_names_find(columns, name) < 0;
    return usable ? name : "_index";
}

const char *af_column_values_child(const annfeed_column *column)
{
    if (column->kind == ANNFEED_COLUMN_CATEGORICAL)
        return "codes";
    return column->kind == ANNFEED_COLUMN_NULLABLE ? "values" : "";
}

annfeed_dtype af_column_stored_dtype(const annfeed_column *column)
{
    if (column->kind != ANNFEED_COLUMN_CATEGORICAL || column->categories.length >= INT16_MAX)
        return column->dtype;
    return column->categories.length < INT8_MAX ? ANNFEED_INT8 : ANNFEED_INT16;
}

char *af_column_path(const char *frame, const char *column, const char *child)
{
    return af_as_zarr_path(af_format("%s/%s%s%s", frame, column, *child ? "/" : "", child));
}

annfeed_status af_check_column_name(const char *name, annfeed_error *error)
{
    if (strcmp(name, "_index") == 0)
        return af_fail(error, ANNFEED_ERROR_FORMAT, "that name is reserved for the index");
    char *path;
    AF_TRY(AF_KEEP(path, af_as_zarr_path(af_copy_string(name)), error));
    annfeed_status status = ANNFEED_OK;
    for (char *rest = path; rest && status == ANNFEED_OK;)
        status = af_zarr_check_name(strsep(&rest, "/"), error);
    free(path);
    return status;
}

/* A column named "a/b" is the member b of a group a, unless a column is that group already. */
static annfeed_status write_parents(af_destination to, const char *frame, const char *column,
                                    af_names *present, annfeed_error *error)
{
    char *path;
    AF_TRY(AF_KEEP(path, af_column_path(frame, column, ""), error));
    char *name = path + strlen(frame) + 1;
    annfeed_status status = ANNFEED_OK;
    for (char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (af_names_find(present, name) < 0) {
            AF_CHECK(af_zarr_write_group(to.folder, path, NULL, error));
            AF_CHECK(af_names_add(present, name, error));
        }
        *slash = '/';
    }
done:
    free(path);
    return status;
}

static annfeed_status write_all_parents(af_destination to, const char *frame,
                                        const af_names *columns, annfeed_error *error)
{
    af_names present = {0};
    annfeed_status status = ANNFEED_OK;
    for (size_t i = 0; i < columns->count; i++)
        AF_CHECK(
            af_names_adopt(&present, af_as_zarr_path(af_copy_string(columns->items[i])), error));
    for (size_t i = 0; i < columns->count; i++)
        AF_CHECK(write_parents(to, frame, columns->items[i], &present, error));
done:
    af_names_free(&present);
    return status;
}

annfeed_status af_write_frame_group(af_destination to, const char *path, const char *index_child,
                                    const af_names *columns, annfeed_error *error)
{
    AF_TRY(write_all_parents(to, path, columns, error));
    attribute more[] = {
        {"_index", af_json_string(index_child)},
        {"column-order", af_json_strings((const char *const *)columns->items, columns->count)},
        {0},
    };
    return write_group(to, path, "dataframe", "0.2.0", more, error);
}

static annfeed_status write_nullable_group(af_destination to, const char *path,
                                           const annfeed_column *column, annfeed_error *error)
{
    if (column->dtype != ANNFEED_STRING)
        return write_group(to, path,
                           column->dtype == ANNFEED_BOOL ? "nullable-boolean" : "nullable-integer",
                           "0.1.0", NULL, error);
    attribute more[] = {{"na-value", af_json_string(column->missing_is_nan ? "NaN" : "NA")}, {0}};
    return write_group(to, path, "nullable-string-array", "0.1.0", more, error);
}

annfeed_status af_write_column_group(af_destination to, const char *frame,
                                     const annfeed_column *column, annfeed_error *error)
{
    char *path = NULL;
    annfeed_status status;
    AF_CHECK(AF_KEEP(path, af_column_path(frame, column->name, ""), error));
    if (column->kind == ANNFEED_COLUMN_NULLABLE)
        AF_CHECK(write_nullable_group(to, path, column, error));
    if (column->kind != ANNFEED_COLUMN_CATEGORICAL)
        goto done;
    attribute more[] = {{"ordered", json_object_new_boolean(column->ordered)}, {0}};
    AF_CHECK(write_group(to, path, "categorical", "0.2.0", more, error));
    AF_CHECK(af_write_array(to, af_path_join(path, "categories"), column->categories, error));
done:
    free(path);
    return status;
}
