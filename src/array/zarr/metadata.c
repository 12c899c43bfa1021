/* From an array's metadata document to its description. */
#include "array/zarr/zarr_array.h"

static annfeed_status read_shapes(af_zarr_array *array, json_object *shape,
                                  json_object *chunk_shape, annfeed_error *error)
{
    af_array *base = &array->base;
    size_t rank = af_json_length(shape);
    if (rank > ANNFEED_MAX_DIMS)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "it has %zu dimensions, and the limit is %d; reshape it", rank,
                       ANNFEED_MAX_DIMS);
    array->rank = (int)rank;
    base->ndim = rank > 0 ? (int)rank : 1;
    for (int axis = 0; axis < base->ndim; axis++) {
        base->shape[axis] = base->chunk_shape[axis] = array->chunks_per_object[axis] = 1;
        base->axis_order[axis] = axis;
    }
    if (!af_json_counts(shape, array->rank, base->shape))
        return af_zarr_fail_invalid(error, "shape", shape);
    if (!af_json_counts(chunk_shape, array->rank, base->chunk_shape))
        return af_zarr_fail_invalid(error, "chunk shape", chunk_shape);
    return ANNFEED_OK;
}

static annfeed_status read_separator(af_zarr_array *array, json_object *separator,
                                     annfeed_error *error)
{
    const char *fallback = array->keys_start_with_c ? "/" : ".";
    const char *text = separator ? af_json_text(separator) : fallback;
    if (strcmp(text, "/") != 0 && strcmp(text, ".") != 0)
        return af_zarr_fail_invalid(error, "key separator", separator);
    array->key_separator = text[0];
    return ANNFEED_OK;
}

static annfeed_status read_order(af_array *array, json_object *order, annfeed_error *error)
{
    if (strcmp(af_json_text(order), "C") == 0)
        return ANNFEED_OK;
    if (strcmp(af_json_text(order), "F") != 0)
        return af_zarr_fail_invalid(error, "order", order);
    array->transposed = array->ndim > 1;
    for (int axis = 0; axis < array->ndim; axis++)
        array->axis_order[axis] = array->ndim - 1 - axis;
    return ANNFEED_OK;
}

annfeed_status af_zarr_describe_v2(af_zarr_array *array, json_object *document, int64_t field,
                                   annfeed_error *error)
{
    AF_TRY(read_shapes(array, af_json_member(document, "shape"), af_json_member(document, "chunks"),
                       error));
    AF_TRY(read_order(&array->base, af_json_member(document, "order"), error));
    AF_TRY(field < 0 ? af_zarr_type_v2(array, af_json_member(document, "dtype"), error)
                     : af_zarr_choose_field(array, document, field, error));
    AF_TRY(read_separator(array, af_json_member(document, "dimension_separator"), error));
    AF_TRY(af_zarr_codecs_v2(array, af_json_member(document, "filters"),
                             af_json_member(document, "compressor"), error));
    return field < 0 ? af_zarr_fill(array, af_json_member(document, "fill_value"), error)
                     : ANNFEED_OK;
}

static bool may_be_ignored(const char *name, json_object *value)
{
    static const char *const known[] = {
        "zarr_format",
        "node_type",
        "shape",
        "data_type",
        "chunk_grid",
        "fill_value",
        "codecs",
        "chunk_key_encoding",
        "attributes",
        "dimension_names",
        "storage_transformers",
    };
    if (af_names_find(&(af_names){(char **)known, AF_COUNT(known)}, name) >= 0)
        return true;
    if (strcmp(name, "consolidated_metadata") == 0 &&
        (!value || af_json_says(value, "kind", "inline")))
        return true;
    json_object *must_understand = af_json_member(value, "must_understand");
    return json_object_is_type(must_understand, json_type_boolean) &&
           !json_object_get_boolean(must_understand);
}

/* An extension can change what a node means, unless it says that it does not. */
annfeed_status af_zarr_refuse_extensions(json_object *document, annfeed_error *error)
{
    json_object_iter member;
    json_object_object_foreachC(document, member)
    {
        if (!may_be_ignored(member.key, member.val))
            return af_fail(error, ANNFEED_ERROR_FORMAT,
                           "the extension %.200s is not supported, and does not set "
                           "must_understand to false; rewrite the element without it",
                           member.key);
    }
    json_object *transformers = af_json_member(document, "storage_transformers");
    if (af_json_length(transformers) > 0)
        return af_zarr_fail_unsupported(error, "storage transformer",
                                        af_zarr_name(json_object_array_get_idx(transformers, 0)),
                                        "without it");
    if (transformers && !json_object_is_type(transformers, json_type_array))
        return af_zarr_fail_invalid(error, "list of storage transformers", transformers);
    return ANNFEED_OK;
}

static annfeed_status read_grid(af_zarr_array *array, json_object *shape, json_object *grid,
                                annfeed_error *error)
{
    if (af_zarr_is(grid, ""))
        return af_zarr_fail_invalid(error, "chunk grid", grid);
    if (!af_zarr_is(grid, "regular"))
        return af_zarr_fail_unsupported(error, "chunk grid", af_zarr_name(grid),
                                        "with chunks of one size");
    return read_shapes(array, shape, af_zarr_setting(grid, "chunk_shape"), error);
}

static annfeed_status read_key_encoding(af_zarr_array *array, json_object *encoding,
                                        annfeed_error *error)
{
    if (af_zarr_is(encoding, ""))
        return af_zarr_fail_invalid(error, "chunk key encoding", encoding);
    array->keys_start_with_c = af_zarr_is(encoding, "default");
    if (!array->keys_start_with_c && !af_zarr_is(encoding, "v2"))
        return af_zarr_fail_unsupported(error, "chunk key encoding", af_zarr_name(encoding),
                                        "with the default one");
    return read_separator(array, af_zarr_setting(encoding, "separator"), error);
}

annfeed_status af_zarr_describe_v3(af_zarr_array *array, json_object *document,
                                   annfeed_error *error)
{
    AF_TRY(af_zarr_refuse_extensions(document, error));
    AF_TRY(read_grid(array, af_json_member(document, "shape"),
                     af_json_member(document, "chunk_grid"), error));
    AF_TRY(af_zarr_type_v3(array, af_json_member(document, "data_type"), error));
    AF_TRY(read_key_encoding(array, af_json_member(document, "chunk_key_encoding"), error));
    AF_TRY(af_zarr_codecs_v3(array, af_json_member(document, "codecs"), error));
    return af_zarr_fill(array, af_json_member(document, "fill_value"), error);
}
