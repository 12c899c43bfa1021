/* Element types, by their v2 and v3 names. */
#include <ctype.h>
#include <stdio.h>

#include "array/zarr/zarr_array.h"

static annfeed_status fail_type(json_object *type, annfeed_error *error)
{
    if (!type)
        return af_zarr_fail_invalid(error, "data type", type);
    return af_zarr_fail_unsupported(error, "data type", af_json_show(type),
                                    "as numbers or strings");
}

/* A size of 0 means variable length. */
static void set_text(af_zarr_array *array, af_text_form form, size_t size)
{
    array->base.dtype = ANNFEED_STRING;
    array->base.stored_item_size = array->text_size = size;
    array->text_form = form;
}

void af_zarr_set_big_endian(af_zarr_array *array)
{
    if (array->base.dtype != ANNFEED_STRING)
        array->base.big_endian = array->base.stored_item_size > 1;
    else if (array->text_form == AF_TEXT_UTF32_LITTLE)
        array->text_form = AF_TEXT_UTF32_BIG;
}

/* pandas has the first four units, and turns the others into seconds. */
static annfeed_status set_time(af_zarr_array *array, json_object *type, bool is_date,
                               const char *unit, annfeed_error *error)
{
    static const char *const units[] = {"s", "ms", "us", "ns", "m", "h", "D", "W"};
    static const int64_t seconds[] = {0, 0, 0, 0, 60, 3600, 86400, 604800};
    int64_t at = af_names_find(&(af_names){(char **)units, AF_COUNT(units)}, unit);
    if (at < 0)
        return fail_type(type, error);
    array->base.unit_seconds = seconds[at];
    array->base.dtype =
        (is_date ? ANNFEED_DATETIME_S : ANNFEED_TIMEDELTA_S) + (unsigned)(seconds[at] ? 0 : at);
    array->base.stored_item_size = sizeof(int64_t);
    return ANNFEED_OK;
}

/* NumPy's notation: a byte order, a kind and a size, as in "<f4" or "|S12". */
annfeed_status af_zarr_type_v2(af_zarr_array *array, json_object *type, annfeed_error *error)
{
    const char *text = af_json_text(type);
    if (strcmp(text, "|O") == 0) {
        set_text(array, AF_TEXT_UTF8, 0);
        return ANNFEED_OK;
    }
    if (strlen(text) < 3 || !strchr("<>|", text[0]) || !isdigit((unsigned char)text[2]))
        return fail_type(type, error);
    char *end;
    unsigned long size = strtoul(text + 2, &end, 10);
    char unit[3];
    bool is_time = strchr("Mm", text[1]) && sscanf(text + 2, "8[%2[^]]]", unit) == 1;
    if (!is_time && (*end != '\0' || size == 0 || size > INT32_MAX))
        return fail_type(type, error);
    if (is_time)
        AF_TRY(set_time(array, type, text[1] == 'M', unit, error));
    else if (text[1] == 'S')
        set_text(array, AF_TEXT_BYTES, size);
    else if (text[1] == 'U')
        set_text(array, AF_TEXT_UTF32_LITTLE, size * sizeof(uint32_t));
    else if (af_dtype_find(text[1], size, &array->base.dtype))
        array->base.stored_item_size = size;
    else
        return fail_type(type, error);
    if (text[0] == '>')
        af_zarr_set_big_endian(array);
    return ANNFEED_OK;
}

static annfeed_status set_fixed_text(af_zarr_array *array, json_object *type, af_text_form form,
                                     int64_t unit, annfeed_error *error)
{
    int64_t size;
    if (!af_json_count(af_zarr_setting(type, "length_bytes"), &size) || size == 0 ||
        size % unit != 0)
        return af_zarr_fail_invalid(error, "data type", type);
    set_text(array, form, (size_t)size);
    return ANNFEED_OK;
}

annfeed_status af_zarr_type_v3(af_zarr_array *array, json_object *type, annfeed_error *error)
{
    if (af_zarr_is(type, "fixed_length_utf32"))
        return set_fixed_text(array, type, AF_TEXT_UTF32_LITTLE, sizeof(uint32_t), error);
    if (af_zarr_is(type, "null_terminated_bytes"))
        return set_fixed_text(array, type, AF_TEXT_BYTES, 1, error);
    bool is_date = af_zarr_is(type, "numpy.datetime64");
    if ((is_date || af_zarr_is(type, "numpy.timedelta64")) &&
        json_object_get_int64(af_zarr_setting(type, "scale_factor")) == 1)
        return set_time(array, type, is_date, af_json_text(af_zarr_setting(type, "unit")), error);
    if (af_zarr_is(type, "string"))
        set_text(array, AF_TEXT_UTF8, 0);
    else if (af_zarr_is(type, "bytes") || af_zarr_is(type, "variable_length_bytes"))
        set_text(array, AF_TEXT_BYTES, 0);
    else if (af_dtype_parse(af_zarr_name(type), &array->base.dtype))
        array->base.stored_item_size = annfeed_dtype_size(array->base.dtype);
    else
        return fail_type(type, error);
    return ANNFEED_OK;
}

bool af_zarr_has_foreign_type(json_object *document)
{
    const char *v2 = af_json_text(af_json_member(document, "dtype"));
    const char *v3 = af_zarr_name(af_json_member(document, "data_type"));
    if (af_zarr_has_fields(document))
        return af_json_length(af_json_member(document, "shape")) > 1; /* else its fields open */
    return strpbrk(v2, "MmV") || af_starts_with(v3, "struct") || af_starts_with(v3, "numpy.") ||
           strcmp(v3, "raw_bytes") == 0;
}
