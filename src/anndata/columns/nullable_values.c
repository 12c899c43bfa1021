#include "anndata/columns/nullable_values.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "anndata/columns/times.h"
#include "kernel/kernel.h"

enum {
    NUMBER_TEXT_SIZE = 96
};

static const uint8_t ZERO[AF_MAX_ITEM_SIZE];

annfeed_values af_nullable_view(const af_nullable_values *entries)
{
    annfeed_values view = af_values_view(&entries->values);
    view.missing = entries->missing.size ? entries->missing.data : NULL;
    return view;
}

void af_nullable_free(af_nullable_values *entries)
{
    af_values_free(&entries->values);
    af_buffer_free(&entries->missing);
}

annfeed_status af_nullable_blank(af_nullable_values *entries, annfeed_dtype dtype, int64_t length,
                                 annfeed_error *error)
{
    af_values *values = &entries->values;
    af_values_reset(values, dtype);
    entries->missing.size = 0;
    AF_TRY(af_values_resize(values, length, error));
    memset(values->data.data, 0, values->data.size);
    if (dtype == ANNFEED_STRING) {
        AF_TRY(af_buffer_resize_items(&values->offsets, length + 1, sizeof(int64_t), error));
        memset(values->offsets.data, 0, values->offsets.size);
    }
    return ANNFEED_OK;
}

annfeed_status af_nullable_mark(af_nullable_values *entries, bool missing, annfeed_error *error)
{
    if (entries->missing.size > 0)
        return ANNFEED_OK;
    AF_TRY(af_buffer_resize(&entries->missing, (size_t)entries->values.length, error));
    memset(entries->missing.data, missing, entries->missing.size);
    return ANNFEED_OK;
}

/* The fewest digits that give the value back in its own type. */
static void format_float(double value, annfeed_dtype dtype, char *text)
{
    int digits = 0;
    for (double parsed = NAN; parsed != value && digits < 17; digits++) {
        uint8_t narrow[AF_MAX_ITEM_SIZE];
        (void)snprintf(text, NUMBER_TEXT_SIZE, "%.*e", digits, value);
        parsed = strtod(text, NULL);
        af_cast(&parsed, ANNFEED_FLOAT64, narrow, dtype, 1);
        af_cast(narrow, dtype, &parsed, ANNFEED_FLOAT64, 1);
    }
    const char *exponent_text = strchr(text, 'e');
    long exponent = exponent_text ? strtol(exponent_text + 1, NULL, 10) : INT32_MAX;
    if (exponent >= -4 && exponent < 16) {
        int decimals = digits - 1 - (int)exponent;
        (void)snprintf(text, NUMBER_TEXT_SIZE, "%.*f", decimals > 1 ? decimals : 1,
                       strtod(text, NULL));
    }
}

static void format_number(const void *item, annfeed_dtype dtype, bool as_label, char *text)
{
    union {
        int64_t whole;
        uint64_t natural;
        double parts[2];
    } number = {0};
    char kind = af_dtype_kind(dtype);
    af_cast(item, dtype, &number, strchr("fc", kind) ? ANNFEED_COMPLEX128 : ANNFEED_INT64, 1);
    if (af_dtype_is_time(dtype))
        annfeed_format_time(number.whole, dtype, text);
    else if (kind == 'b')
        (void)snprintf(text, NUMBER_TEXT_SIZE, "%s", number.whole ? "True" : "False");
    else if (kind == 'i')
        (void)snprintf(text, NUMBER_TEXT_SIZE, "%" PRId64, number.whole);
    else if (kind == 'u')
        (void)snprintf(text, NUMBER_TEXT_SIZE, "%" PRIu64, number.natural);
    else if (as_label && number.parts[1] == 0 && number.parts[0] == floor(number.parts[0]) &&
             fabs(number.parts[0]) < 0x1p64)
        (void)snprintf(text, NUMBER_TEXT_SIZE, "%.0f", number.parts[0] + 0.0); /* -0 is 0 */
    else if (kind == 'f')
        format_float(number.parts[0], dtype, text);
    else
        (void)snprintf(text, NUMBER_TEXT_SIZE, "(%.17g%+.17gj)", number.parts[0], number.parts[1]);
}

bool af_is_nan(const annfeed_values *values, int64_t index)
{
    double number = 0;
    if (af_dtype_is_time(values->dtype))
        return (int64_t)af_load64(af_item(values, index).data) == AF_NAT;
    if (af_dtype_has_nan(values->dtype))
        af_cast(af_item(values, index).data, values->dtype, &number, ANNFEED_FLOAT64, 1);
    return isnan(number);
}

static annfeed_status mark_nan(af_nullable_values *entries, annfeed_error *error)
{
    annfeed_values numbers = af_values_view(&entries->values);
    if (!af_dtype_has_nan(numbers.dtype))
        return ANNFEED_OK;
    AF_TRY(af_nullable_mark(entries, false, error));
    for (int64_t i = 0; i < numbers.length; i++)
        entries->missing.data[i] = entries->missing.data[i] || af_is_nan(&numbers, i);
    return ANNFEED_OK;
}

static annfeed_status format_numbers(af_nullable_values *entries, bool as_labels,
                                     af_values *strings, annfeed_error *error)
{
    AF_TRY(mark_nan(entries, error));
    annfeed_values numbers = af_nullable_view(entries);
    for (int64_t i = 0; i < numbers.length; i++) {
        char text[NUMBER_TEXT_SIZE] = "";
        if (!numbers.missing || !numbers.missing[i])
            format_number(af_item(&numbers, i).data, numbers.dtype, as_labels, text);
        AF_TRY(af_values_append(strings, af_text_bytes(text), error));
    }
    return ANNFEED_OK;
}

static annfeed_status replace_values(af_nullable_values *entries, af_values *values,
                                     annfeed_status status)
{
    af_values_free(status == ANNFEED_OK ? &entries->values : values);
    if (status == ANNFEED_OK)
        entries->values = *values;
    return status;
}

annfeed_status af_nullable_convert(af_nullable_values *entries, annfeed_dtype dtype,
                                   annfeed_error *error)
{
    const af_values *from = &entries->values;
    if (from->dtype == dtype)
        return ANNFEED_OK;
    af_values to = {.dtype = dtype};
    if (dtype == ANNFEED_STRING)
        return replace_values(entries, &to, format_numbers(entries, false, &to, error));
    if (af_dtype_is_time(dtype))
        return af_refine_times(&entries->values, dtype, error);
    if (!af_dtype_has_nan(dtype))
        AF_TRY(mark_nan(entries, error));
    AF_TRY(af_values_resize(&to, from->length, error));
    af_cast(af_values_view(from).data, from->dtype, to.data.data, dtype, from->length);
    return replace_values(entries, &to, ANNFEED_OK);
}

annfeed_status af_nullable_to_labels(af_nullable_values *entries, annfeed_error *error)
{
    af_values to = AF_STRINGS;
    return replace_values(entries, &to, format_numbers(entries, true, &to, error));
}

annfeed_status af_nullable_expand(af_nullable_values *entries, const annfeed_values *categories,
                                  annfeed_error *error)
{
    const int32_t *codes = (const int32_t *)entries->values.data.data;
    af_bytes blank = {ZERO, annfeed_dtype_size(categories->dtype)};
    af_values expanded = {.dtype = categories->dtype};
    annfeed_status status = af_nullable_mark(entries, false, error);
    for (int64_t i = 0; i < entries->values.length && status == ANNFEED_OK; i++) {
        entries->missing.data[i] = codes[i] < 0;
        status = af_values_append(&expanded, codes[i] < 0 ? blank : af_item(categories, codes[i]),
                                  error);
    }
    return replace_values(entries, &expanded, status);
}

void af_nullable_missing_to_nan(af_nullable_values *entries)
{
    annfeed_dtype dtype = entries->values.dtype;
    size_t size = annfeed_dtype_size(dtype);
    uint8_t nan[AF_MAX_ITEM_SIZE];
    if (af_dtype_is_time(dtype))
        memcpy(nan, &(int64_t){AF_NAT}, size);
    else
        af_cast(&(double){NAN}, ANNFEED_FLOAT64, nan, dtype, 1);
    for (size_t i = 0; i < entries->missing.size; i++) {
        if (entries->missing.data[i])
            memcpy(entries->values.data.data + i * size, nan, size);
    }
    entries->missing.size = 0;
}
