/* The codecs that can be written, from and to their Zarr v3 metadata. */
#include <blosc.h>
#include <stdio.h>
#include <zstd.h>

#include "array/zarr/writer.h"
#include "array/zarr/zarr_array.h"

/* Not snappy, which most builds of Blosc cannot read. */
static const char *const BLOSC_COMPRESSORS[] = {"zstd", "lz4", "lz4hc", "blosclz", "zlib"};
static const char *const SHUFFLES[] = {"noshuffle", "shuffle", "bitshuffle"};

enum {
    DEFAULT_LEVEL = 5, /* of Blosc and gzip in zarr-python, as are the other defaults here */
    MAX_LEVEL = 9,
};

/* Leaves `value` if the setting is absent. */
static annfeed_status read_number(json_object *codec, const char *name, int least, int most,
                                  int *value, annfeed_error *error)
{
    json_object *stated = af_zarr_setting(codec, name);
    if (!stated)
        return ANNFEED_OK;
    int64_t number = json_object_get_int64(stated);
    if (!json_object_is_type(stated, json_type_int) || number < least || number > most)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "%s cannot be written with %s %.200s; give a whole number from %d to %d",
                       af_zarr_name(codec), name, af_json_show(stated), least, most);
    *value = (int)number;
    return ANNFEED_OK;
}

static annfeed_status read_choice(json_object *codec, const char *name, const char *const *choices,
                                  size_t count, int *choice, annfeed_error *error)
{
    json_object *stated = af_zarr_setting(codec, name);
    if (!stated)
        return ANNFEED_OK;
    af_names names = {(char **)choices, count};
    *choice = (int)af_names_find(&names, af_json_text(stated));
    if (*choice >= 0)
        return ANNFEED_OK;
    char known[64];
    return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                   "%s cannot be written with %s %.200s; choose from %s", af_zarr_name(codec), name,
                   af_json_show(stated), af_names_join(&names, known, sizeof known));
}

static annfeed_status read_blosc(json_object *codec, af_encoding_step *step, annfeed_error *error)
{
    *step = (af_encoding_step){AF_CODEC_BLOSC, DEFAULT_LEVEL, .shuffle = BLOSC_SHUFFLE};
    int compressor = 0;
    int block_size = 0;
    AF_TRY(read_choice(codec, "cname", BLOSC_COMPRESSORS, AF_COUNT(BLOSC_COMPRESSORS), &compressor,
                       error));
    AF_TRY(read_choice(codec, "shuffle", SHUFFLES, AF_COUNT(SHUFFLES), &step->shuffle, error));
    AF_TRY(read_number(codec, "clevel", 0, MAX_LEVEL, &step->level, error));
    AF_TRY(read_number(codec, "blocksize", 0, INT32_MAX, &block_size, error));
    (void)snprintf(step->compressor, sizeof step->compressor, "%s", BLOSC_COMPRESSORS[compressor]);
    step->block_size = (size_t)block_size;
    return ANNFEED_OK;
}

static annfeed_status read_step(json_object *codec, af_encoding_step *step, annfeed_error *error)
{
    if (af_zarr_is(codec, "blosc"))
        return read_blosc(codec, step, error);
    if (af_zarr_is(codec, "zstd")) {
        *step = (af_encoding_step){
            AF_CODEC_ZSTD, .checksum = json_object_get_boolean(af_zarr_setting(codec, "checksum"))};
        return read_number(codec, "level", ZSTD_minCLevel(), ZSTD_maxCLevel(), &step->level, error);
    }
    if (af_zarr_is(codec, "gzip")) {
        *step = (af_encoding_step){AF_CODEC_GZIP, .level = DEFAULT_LEVEL};
        return read_number(codec, "level", 0, MAX_LEVEL, &step->level, error);
    }
    *step = AF_CRC32C;
    if (af_zarr_is(codec, "crc32c"))
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                   "the codec %.200s cannot be written; choose from blosc, zstd, gzip, crc32c",
                   *af_zarr_name(codec) ? af_zarr_name(codec) : af_json_show(codec));
}

static annfeed_status add_step(af_encoding *encoding, af_encoding_step step, annfeed_error *error)
{
    if (encoding->count == AF_MAX_CODECS)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "more than %d codecs are chained, counting the checksum; give fewer",
                       AF_MAX_CODECS);
    encoding->steps[encoding->count++] = step;
    return ANNFEED_OK;
}

static annfeed_status read_steps(json_object *codecs, af_encoding *encoding, annfeed_error *error)
{
    *encoding = (af_encoding){0};
    for (size_t i = 0; i < af_json_length(codecs); i++) {
        af_encoding_step step;
        AF_TRY(read_step(json_object_array_get_idx(codecs, i), &step, error));
        AF_TRY(add_step(encoding, step, error));
    }
    bool is_checked =
        encoding->count > 0 && encoding->steps[encoding->count - 1].kind == AF_CODEC_CRC32C;
    return is_checked ? ANNFEED_OK : add_step(encoding, AF_CRC32C, error);
}

annfeed_status af_zarr_parse_encoding(const char *json, af_encoding *encoding, annfeed_error *error)
{
    json_object *codecs = json_tokener_parse(json);
    annfeed_status status;
    if (json_object_is_type(codecs, json_type_array))
        status = read_steps(codecs, encoding, error);
    else
        status = af_fail(error, ANNFEED_ERROR_ARGUMENT,
                         "the compressors %.200s are not a JSON list; write them as in [{\"name\": "
                         "\"zstd\", \"configuration\": {\"level\": 3}}]",
                         json);
    json_object_put(codecs);
    return status;
}

char *af_zarr_describe_step(const af_encoding_step *step, annfeed_dtype dtype)
{
    switch (step->kind) {
    case AF_CODEC_BLOSC:
        return af_format("{\"name\":\"blosc\",\"configuration\":{\"typesize\":%zu,\"cname\":\"%s\","
                         "\"clevel\":%d,\"shuffle\":\"%s\",\"blocksize\":%zu}}",
                         af_blosc_type_size(dtype), step->compressor, step->level,
                         SHUFFLES[step->shuffle], step->block_size);
    case AF_CODEC_ZSTD:
        return af_format("{\"name\":\"zstd\",\"configuration\":{\"level\":%d,\"checksum\":%s}}",
                         step->level, step->checksum ? "true" : "false");
    case AF_CODEC_GZIP:
        return af_format("{\"name\":\"gzip\",\"configuration\":{\"level\":%d}}", step->level);
    case AF_CODEC_PACKED:
        return af_copy_string("{\"name\":\"" AF_ZARR_PACKED "\"}");
    default:
        return af_copy_string("{\"name\":\"crc32c\"}");
    }
}
