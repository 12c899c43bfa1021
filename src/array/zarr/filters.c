/* numcodecs' filters on numbers, from their settings. Those whose result would depend on the
 * version of NumPy, or that take the bytes for another type, are refused. */
#include "array/zarr/zarr_array.h"

typedef struct {
    const char *name;
    af_codec_kind kind;
    const char *decoded; /* the settings that name the two types; NULL if nothing is to be undone */
    const char *encoded;
} filter;

static const filter FILTERS[] = {
    {"astype", AF_CODEC_ASTYPE, "decode_dtype", "encode_dtype"},
    {"bitround", AF_CODEC_ASTYPE, NULL, NULL},
    {"delta", AF_CODEC_DELTA, "dtype", "astype"},
    {"fixedscaleoffset", AF_CODEC_SCALE, "dtype", "astype"},
    {"quantize", AF_CODEC_ASTYPE, "dtype", "astype"},
};

static const filter *find_filter(const char *name)
{
    for (size_t i = 0; i < AF_COUNT(FILTERS); i++) {
        if (strcmp(name, FILTERS[i].name) == 0)
            return &FILTERS[i];
    }
    return NULL;
}

bool af_zarr_is_filter(const char *name)
{
    return find_filter(name) != NULL;
}

/* "float32", "<f4" or "f4". A setting that is missing leaves the type. */
static bool read_type(json_object *settings, const char *name, annfeed_dtype *dtype)
{
    json_object *stated = name ? af_json_member(settings, name) : NULL;
    const char *text = af_json_text(stated);
    if (!stated || af_dtype_parse(text, dtype))
        return *dtype != ANNFEED_STRING;
    text += *text == '<' || *text == '|';
    return strlen(text) == 2 && af_dtype_find(text[0], (size_t)(text[1] - '0'), dtype);
}

static bool read_number(json_object *settings, const char *name, double *number)
{
    json_object *stated = af_json_member(settings, name);
    *number = json_object_get_double(stated);
    return json_object_is_type(stated, json_type_int) ||
           json_object_is_type(stated, json_type_double);
}

static bool is_wide_float(annfeed_dtype dtype)
{
    return dtype == ANNFEED_FLOAT32 || dtype == ANNFEED_FLOAT64;
}

static bool can_compute(af_codec *codec, json_object *settings)
{
    bool from_integers = af_dtype_is_integer(codec->encoded);
    annfeed_dtype common = af_dtype_promote(codec->decoded, codec->encoded);
    if (codec->kind == AF_CODEC_SCALE)
        return (from_integers || is_wide_float(codec->encoded)) &&
               read_number(settings, "scale", &codec->scale) &&
               read_number(settings, "offset", &codec->offset);
    if (codec->kind == AF_CODEC_DELTA && af_dtype_is_integer(codec->decoded))
        return from_integers && af_dtype_is_integer(common);
    return codec->kind != AF_CODEC_DELTA || (is_wide_float(common) && common == codec->decoded);
}

annfeed_status af_zarr_add_filter(af_array *array, const char *name, json_object *settings,
                                  annfeed_error *error)
{
    const filter *found = find_filter(name);
    const af_codec_chain *chain = &array->codecs;
    const af_codec *last = chain->count ? &chain->steps[chain->count - 1] : NULL;
    bool has_numbers =
        last ? af_codec_takes_numbers(last->kind)
             : !array->big_endian && array->stored_item_size == annfeed_dtype_size(array->dtype);
    annfeed_dtype given = last ? last->encoded : array->dtype;
    af_codec codec = {.kind = found->kind, .decoded = given, .encoded = given};
    if (!has_numbers || !read_type(settings, found->decoded, &codec.decoded) ||
        !read_type(settings, found->encoded, &codec.encoded) || codec.decoded != given ||
        !can_compute(&codec, settings))
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "the codec %s is not supported with these types or in this place: %.200s; "
                       "rewrite the array without filters",
                       name, af_json_show(settings));
    if (codec.kind == AF_CODEC_ASTYPE && codec.encoded == given)
        return ANNFEED_OK;
    return af_codec_chain_add(&array->codecs, codec, error);
}
