/* Fill values: what a chunk that is not stored holds. */
#include <math.h>

#include "array/zarr/zarr_array.h"

static bool is_number(json_object *value)
{
    return json_object_is_type(value, json_type_int) ||
           json_object_is_type(value, json_type_double) ||
           json_object_is_type(value, json_type_boolean);
}

static bool parse_integer(json_object *value, annfeed_dtype dtype, uint8_t *fill)
{
    if (!is_number(value))
        return false;
    double number = json_object_get_double(value);
    if (number != floor(number) || number < -0x1p63 || number > 0x1p64)
        return false;
    size_t size = annfeed_dtype_size(dtype);
    bool is_signed = af_dtype_kind(dtype) == 'i';
    uint64_t largest = dtype == ANNFEED_BOOL ? 1 : UINT64_MAX >> (64 - 8 * size + is_signed);
    uint64_t bits =
        number < 0 ? (uint64_t)json_object_get_int64(value) : json_object_get_uint64(value);
    memcpy(fill, &bits, size);
    return number < 0 ? is_signed && ~bits <= largest : bits <= largest;
}

static void store_float(double number, size_t size, uint8_t *fill)
{
    annfeed_dtype dtype = ANNFEED_FLOAT64;
    af_dtype_find('f', size, &dtype);
    af_cast(&number, ANNFEED_FLOAT64, fill, dtype, 1);
}

/* "0x7fc00000": the bits themselves. */
static bool parse_bits(const char *text, size_t size, uint8_t *fill)
{
    if (strncmp(text, "0x", 2) != 0 || strlen(text + 2) != 2 * size ||
        strspn(text + 2, "0123456789abcdefABCDEF") != 2 * size)
        return false;
    uint64_t bits = strtoull(text + 2, NULL, 16);
    memcpy(fill, &bits, size);
    return true;
}

static bool parse_float(json_object *value, size_t size, uint8_t *fill)
{
    const char *text = af_json_text(value);
    if (is_number(value))
        store_float(json_object_get_double(value), size, fill);
    else if (strcmp(text, "NaN") == 0)
        store_float(NAN, size, fill);
    else if (strcmp(text, "Infinity") == 0)
        store_float(INFINITY, size, fill);
    else if (strcmp(text, "-Infinity") == 0)
        store_float(-INFINITY, size, fill);
    else
        return parse_bits(text, size, fill);
    return true;
}

static bool parse_number(json_object *value, annfeed_dtype dtype, uint8_t *fill)
{
    size_t size = annfeed_dtype_size(dtype);
    if (af_dtype_is_time(dtype) && strcmp(af_json_text(value), "NaT") == 0)
        return memcpy(fill, &(int64_t){INT64_MIN}, size);
    if (af_dtype_is_time(dtype))
        return parse_integer(value, ANNFEED_INT64, fill);
    if (!af_dtype_has_nan(dtype))
        return parse_integer(value, dtype, fill);
    if (af_dtype_kind(dtype) == 'f')
        return parse_float(value, size, fill);
    size /= 2;
    if (af_json_length(value) != 2)
        return parse_float(value, size, fill);
    return parse_float(json_object_array_get_idx(value, 0), size, fill) &&
           parse_float(json_object_array_get_idx(value, 1), size, fill + size);
}

static bool decode_base64_in_place(char *text)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    size_t length = strspn(text, digits);
    if (text[length + strspn(text + length, "=")] != '\0')
        return false;
    size_t size = 0;
    unsigned bits = 0;
    unsigned bit_count = 0;
    for (size_t i = 0; i < length; i++) {
        bits = bits << 6 | (unsigned)(strchr(digits, text[i]) - digits);
        bit_count += 6;
        if (bit_count >= 8) {
            bit_count -= 8;
            text[size++] = (char)(bits >> bit_count);
        }
    }
    text[size] = '\0';
    return true;
}

static annfeed_status parse_string(af_zarr_array *array, json_object *value, annfeed_error *error)
{
    /* zarr-python 2 wrote 0 for any type, and zarr-python 3 reads that as the text "0". */
    bool is_text = json_object_is_type(value, json_type_string);
    bool is_bytes = array->text_form == AF_TEXT_BYTES;
    if (!is_text && !json_object_is_type(value, json_type_int))
        return af_zarr_fail_invalid(error, "fill value", value);
    if (!is_text && is_bytes)
        return ANNFEED_OK;
    AF_TRY(AF_KEEP(array->base.fill_string,
                   af_copy_string(is_text ? af_json_text(value) : af_json_show(value)), error));
    if (is_bytes && !decode_base64_in_place(array->base.fill_string))
        return af_zarr_fail_invalid(error, "fill value", value);
    return ANNFEED_OK;
}

annfeed_status af_zarr_fill(af_zarr_array *array, json_object *value, annfeed_error *error)
{
    if (!value)
        return ANNFEED_OK; /* null reads as zero */
    if (array->base.dtype == ANNFEED_STRING)
        return parse_string(array, value, error);
    if (!parse_number(value, array->base.dtype, array->base.fill))
        return af_zarr_fail_invalid(error, "fill value", value);
    return ANNFEED_OK;
}
