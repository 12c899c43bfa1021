/* An array's codecs and sharding, from their v2 and v3 metadata. */
#include "array/zarr/zarr_array.h"

#define NUMCODECS_PREFIX "numcodecs."

/* By numcodecs' names, which v2 uses. In v3 they take the prefix, unless they are core codecs or
 * ours. */
static const struct {
    const char *name;
    af_codec_kind kind;
    bool is_core;
} BYTE_CODECS[] = {
    {"blosc", AF_CODEC_BLOSC, true},         {"zstd", AF_CODEC_ZSTD, true},
    {"gzip", AF_CODEC_GZIP, true},           {"crc32c", AF_CODEC_CRC32C, true},
    {"zlib", AF_CODEC_ZLIB, false},          {"lz4", AF_CODEC_LZ4, false},
    {"shuffle", AF_CODEC_SHUFFLE, false},    {"fletcher32", AF_CODEC_FLETCHER32, false},
    {AF_ZARR_PACKED, AF_CODEC_PACKED, true},
};

static annfeed_status fail_codec(const char *name, annfeed_error *error)
{
    return af_zarr_fail_unsupported(error, "codec", *name ? name : "without a name",
                                    "with Blosc, zstd or gzip and no filters");
}

static bool find_byte_codec(const char *name, bool must_be_core, af_codec_kind *kind)
{
    for (size_t i = 0; i < AF_COUNT(BYTE_CODECS); i++) {
        if (strcmp(name, BYTE_CODECS[i].name) == 0 && (BYTE_CODECS[i].is_core || !must_be_core)) {
            *kind = BYTE_CODECS[i].kind;
            return true;
        }
    }
    return false;
}

/* `item_size` is that of a shuffle which states none. */
static annfeed_status add_byte_codec(af_codec_chain *chain, af_codec_kind kind,
                                     json_object *settings, int64_t item_size, annfeed_error *error)
{
    af_codec codec = {.kind = kind};
    if (kind == AF_CODEC_CRC32C && af_json_says(settings, "location", "start"))
        return fail_codec("crc32c with its checksum at the start", error);
    if (kind == AF_CODEC_SHUFFLE) {
        json_object *stated = af_json_member(settings, "elementsize");
        if (stated && (!af_json_count(stated, &item_size) || item_size > INT32_MAX))
            return af_zarr_fail_invalid(error, "shuffle size", stated);
        if (item_size <= 1)
            return ANNFEED_OK;
        codec.item_size = (size_t)item_size;
    }
    return af_codec_chain_add(chain, codec, error);
}

static bool has_variable_length(const af_zarr_array *array)
{
    return array->base.stored_item_size == 0;
}

static bool is_string_codec(const char *name)
{
    return strcmp(name, "vlen-utf8") == 0 || strcmp(name, "vlen-bytes") == 0;
}

static annfeed_status add_v2_codec(af_zarr_array *array, json_object *codec, annfeed_error *error)
{
    enum {
        NUMCODECS_SHUFFLE_SIZE = 4
    };
    const char *name = af_json_text(af_json_member(codec, "id"));
    if (af_zarr_is_filter(name))
        return af_zarr_add_filter(&array->base, name, codec, error);
    af_codec_kind kind;
    if (!find_byte_codec(name, false, &kind))
        return fail_codec(name, error);
    return add_byte_codec(&array->base.codecs, kind, codec, NUMCODECS_SHUFFLE_SIZE, error);
}

annfeed_status af_zarr_codecs_v2(af_zarr_array *array, json_object *filters,
                                 json_object *compressor, annfeed_error *error)
{
    size_t count = af_json_length(filters);
    if ((filters && !json_object_is_type(filters, json_type_array)) ||
        (has_variable_length(array) && count == 0))
        return af_zarr_fail_invalid(error, "list of filters", filters);
    size_t at = 0;
    if (has_variable_length(array)) {
        json_object *first = json_object_array_get_idx(filters, at++);
        const char *name = af_json_text(af_json_member(first, "id"));
        if (!is_string_codec(name))
            return af_zarr_fail_unsupported(error, "object codec", name, "as strings");
        if (strcmp(name, "vlen-bytes") == 0)
            array->text_form = AF_TEXT_BYTES;
    }
    for (; at < count; at++)
        AF_TRY(add_v2_codec(array, json_object_array_get_idx(filters, at), error));
    return compressor ? add_v2_codec(array, compressor, error) : ANNFEED_OK;
}

static annfeed_status add_transpose(af_zarr_array *array, json_object *codec, annfeed_error *error)
{
    af_array *base = &array->base;
    if (base->codecs.count > 0) /* which would then see the items in NumPy's choice of order */
        return fail_codec("transpose after a filter", error);
    json_object *stated = af_zarr_setting(codec, "order");
    int64_t order[ANNFEED_MAX_DIMS];
    if (!af_json_counts(stated, array->rank, order))
        return af_zarr_fail_invalid(error, "axis order", stated);
    int earlier[ANNFEED_MAX_DIMS];
    bool used[ANNFEED_MAX_DIMS] = {0};
    memcpy(earlier, base->axis_order, sizeof earlier);
    base->transposed = false;
    for (int axis = 0; axis < array->rank; axis++) {
        if (order[axis] >= array->rank || used[order[axis]])
            return af_zarr_fail_invalid(error, "axis order", stated);
        used[order[axis]] = true;
        base->axis_order[axis] = earlier[order[axis]];
        base->transposed |= base->axis_order[axis] != axis;
    }
    return ANNFEED_OK;
}

static annfeed_status read_endian(json_object *codec, bool *big_endian, annfeed_error *error)
{
    json_object *endian = af_zarr_setting(codec, "endian");
    *big_endian = strcmp(af_json_text(endian), "big") == 0;
    if (endian && !*big_endian && strcmp(af_json_text(endian), "little") != 0)
        return af_zarr_fail_invalid(error, "byte order", endian);
    return ANNFEED_OK;
}

static annfeed_status add_serializer(af_zarr_array *array, json_object *codec, annfeed_error *error)
{
    if (is_string_codec(af_zarr_name(codec)) != has_variable_length(array))
        return af_zarr_fail_invalid(error, "codec for its data type", codec);
    bool big_endian;
    AF_TRY(read_endian(codec, &big_endian, error));
    if (big_endian && array->base.codecs.count > 0)
        return fail_codec("bytes in big-endian order after a filter", error);
    if (big_endian)
        af_zarr_set_big_endian(array);
    return ANNFEED_OK;
}

/* Of an item, after any filters. */
static int64_t serialized_size(const af_array *array)
{
    size_t size = array->stored_item_size;
    for (int i = 0; i < array->codecs.count && af_codec_takes_numbers(array->codecs.steps[i].kind);
         i++)
        size = annfeed_dtype_size(array->codecs.steps[i].encoded);
    return (int64_t)size;
}

static const char *without_prefix(const char *name)
{
    return name + (af_starts_with(name, NUMCODECS_PREFIX) ? strlen(NUMCODECS_PREFIX) : 0);
}

/* Transpositions and filters, then one codec that turns items into bytes, then codecs on bytes. */
static annfeed_status add_v3_codecs(af_zarr_array *array, json_object *codecs, annfeed_error *error)
{
    bool has_bytes = false;
    for (size_t i = 0; i < af_json_length(codecs); i++) {
        json_object *codec = json_object_array_get_idx(codecs, i);
        const char *name = af_zarr_name(codec);
        bool makes_bytes = af_zarr_is(codec, "bytes") || is_string_codec(name);
        af_codec_kind kind = AF_CODEC_BLOSC;
        const char *bare = without_prefix(name);
        bool takes_bytes = find_byte_codec(bare, bare == name, &kind);
        bool is_filter = bare != name && af_zarr_is_filter(bare);
        if (af_zarr_is(codec, "sharding_indexed"))
            return fail_codec("sharding_indexed inside a shard or after another codec", error);
        if (!makes_bytes && !takes_bytes && !is_filter && !af_zarr_is(codec, "transpose"))
            return fail_codec(name, error);
        if (takes_bytes != has_bytes)
            return af_zarr_fail_invalid(error, "order of codecs", codecs);
        json_object *settings = af_json_member(codec, "configuration");
        if (takes_bytes)
            AF_TRY(add_byte_codec(&array->base.codecs, kind, settings,
                                  serialized_size(&array->base), error));
        else if (is_filter)
            AF_TRY(af_zarr_add_filter(&array->base, bare, settings, error));
        else
            AF_TRY(makes_bytes ? add_serializer(array, codec, error)
                               : add_transpose(array, codec, error));
        has_bytes |= makes_bytes;
    }
    return has_bytes ? ANNFEED_OK : af_zarr_fail_invalid(error, "list of codecs", codecs);
}

/* The grid's chunks become shards, and the array's chunks are those inside them. */
static annfeed_status divide_shards(af_zarr_array *array, json_object *stated, annfeed_error *error)
{
    af_array *base = &array->base;
    int64_t inner[ANNFEED_MAX_DIMS];
    if (!af_json_counts(stated, array->rank, inner))
        return af_zarr_fail_invalid(error, "inner chunk shape", stated);
    int64_t count = 1;
    for (int axis = 0; axis < array->rank; axis++) {
        int64_t outer = base->chunk_shape[axis];
        base->chunk_shape[axis] = inner[axis];
        if (base->shape[axis] == 0)
            continue;
        if (inner[axis] == 0 || outer == 0 || outer % inner[axis] != 0)
            return af_zarr_fail_invalid(error, "inner chunk shape", stated);
        array->chunks_per_object[axis] = outer / inner[axis];
        if (!af_multiply_fits(count, array->chunks_per_object[axis], &count) ||
            (uint64_t)count > AF_MAX_CHUNK_BYTES / AF_SHARD_ENTRY_SIZE)
            return af_fail(error, ANNFEED_ERROR_FORMAT,
                           "a shard's index takes more than %zu GiB; rewrite the array with fewer "
                           "chunks in a shard",
                           AF_MAX_CHUNK_BYTES / AF_GIB);
    }
    array->index.entry_count = count;
    return ANNFEED_OK;
}

static annfeed_status read_index_form(af_shard_index_form *index, json_object *sharding,
                                      annfeed_error *error)
{
    json_object *location = af_zarr_setting(sharding, "index_location");
    index->at_start = strcmp(af_json_text(location), "start") == 0;
    if (location && !index->at_start && strcmp(af_json_text(location), "end") != 0)
        return af_zarr_fail_invalid(error, "index location", location);
    json_object *codecs = af_zarr_setting(sharding, "index_codecs");
    size_t count = af_json_length(codecs);
    if (count == 0)
        return af_zarr_fail_invalid(error, "list of index codecs", codecs);
    for (size_t i = 0; i < count; i++) {
        json_object *codec = json_object_array_get_idx(codecs, i);
        if (i > 1 || !af_zarr_is(codec, i == 0 ? "bytes" : "crc32c"))
            return af_zarr_fail_unsupported(error, "shard index codec", af_zarr_name(codec),
                                            "with the default index codecs");
    }
    index->has_checksum = count == 2;
    return read_endian(json_object_array_get_idx(codecs, 0), &index->big_endian, error);
}

static annfeed_status add_shard_codec(af_zarr_array *array, json_object *codec,
                                      annfeed_error *error)
{
    const char *name = af_zarr_name(codec);
    const char *bare = without_prefix(name);
    af_codec_kind kind;
    if (!find_byte_codec(bare, bare == name, &kind) || kind == AF_CODEC_PACKED)
        return fail_codec(name, error);
    return add_byte_codec(&array->shard_codecs, kind, af_json_member(codec, "configuration"),
                          (int64_t)array->base.stored_item_size, error);
}

annfeed_status af_zarr_codecs_v3(af_zarr_array *array, json_object *codecs, annfeed_error *error)
{
    size_t count = af_json_length(codecs);
    json_object *first = count > 0 ? json_object_array_get_idx(codecs, 0) : NULL;
    if (!af_zarr_is(first, "sharding_indexed"))
        return add_v3_codecs(array, codecs, error);
    AF_TRY(divide_shards(array, af_zarr_setting(first, "chunk_shape"), error));
    AF_TRY(read_index_form(&array->index, first, error));
    for (size_t i = 1; i < count; i++)
        AF_TRY(add_shard_codec(array, json_object_array_get_idx(codecs, i), error));
    return add_v3_codecs(array, af_zarr_setting(first, "codecs"), error);
}
