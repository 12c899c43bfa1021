#include "join/columns/common_type.h"

#include <math.h>

/* What keeps numbers out of each 64-bit type. */
typedef struct {
    bool not_float;
    bool not_signed;
    bool not_unsigned;
} obstacles;

static void note_integer(uint64_t bits, bool is_negative, obstacles *found)
{
    uint64_t size = is_negative ? -bits : bits;
    found->not_float |= size > 0 && size >> __builtin_ctzll(size) >> 53 > 0;
    found->not_signed |= !is_negative && bits > INT64_MAX;
    found->not_unsigned |= is_negative;
}

static void note_float(const double parts[2], obstacles *found)
{
    double real = parts[0];
    bool is_whole = parts[1] == 0 && real == floor(real);
    found->not_signed |= !isnan(real) && !(is_whole && real >= -0x1p63 && real < 0x1p63);
    found->not_unsigned |= !isnan(real) && !(is_whole && real >= 0 && real < 0x1p64);
}

static void note_numbers(const annfeed_values *values, obstacles *found)
{
    bool are_floats = af_dtype_has_nan(values->dtype);
    bool are_signed = af_dtype_kind(values->dtype) == 'i';
    for (int64_t i = 0; i < values->length; i++) {
        union {
            int64_t whole;
            double parts[2];
        } number;
        if (values->missing && values->missing[i])
            continue;
        af_cast(af_item(values, i).data, values->dtype, &number,
                are_floats ? ANNFEED_COMPLEX128 : ANNFEED_INT64, 1);
        if (are_floats)
            note_float(number.parts, found);
        else
            note_integer((uint64_t)number.whole, are_signed && number.whole < 0, found);
    }
}

static annfeed_status note_column(const af_column *column, obstacles *found, annfeed_error *error)
{
    annfeed_values view = af_values_view(&column->categories);
    if (column->kind == ANNFEED_COLUMN_CATEGORICAL) {
        note_numbers(&view, found);
        return ANNFEED_OK;
    }
    af_column_scan scan = {.column = column};
    annfeed_status status = ANNFEED_OK;
    while (af_column_scan_next(&scan, &status, error)) {
        view = af_nullable_view(&scan.entries);
        note_numbers(&view, found);
    }
    af_column_scan_free(&scan);
    return status;
}

static bool is_long_integer(annfeed_dtype dtype)
{
    return dtype == ANNFEED_INT64 || dtype == ANNFEED_UINT64;
}

static annfeed_status avoid_rounding(const af_column_part *parts, size_t count,
                                     af_common_type *type, annfeed_error *error)
{
    obstacles found = {0};
    for (const af_column_part *part = parts; part < parts + count && !found.not_float; part++) {
        if (part->column && is_long_integer(af_column_dtype(part->column)))
            AF_TRY(note_column(part->column, &found, error));
        type->with_long_integers = found.not_float ? part->frame : NULL;
    }
    if (!found.not_float)
        return ANNFEED_OK;
    for (const af_column_part *part = parts; part < parts + count; part++) {
        if (part->column && af_column_dtype(part->column) != ANNFEED_STRING)
            AF_TRY(note_column(part->column, &found, error));
    }
    type->numbers = !found.not_signed     ? ANNFEED_INT64
                    : !found.not_unsigned ? ANNFEED_UINT64
                                          : ANNFEED_STRING;
    return ANNFEED_OK;
}

static void note_part(const af_column_part *part, af_common_type *type)
{
    const af_column *column = part->column;
    type->may_be_missing |= column ? column->kind != ANNFEED_COLUMN_PLAIN : !!part->frame;
    type->all_categorical &= !column || column->kind == ANNFEED_COLUMN_CATEGORICAL;
    if (column)
        type->dtype = af_column_dtype(column); /* stays if no part has values */
    if (!af_part_has_values(part))
        return;
    type->has_categories |= column->kind == ANNFEED_COLUMN_CATEGORICAL;
    type->may_be_missing |= af_dtype_has_nan(type->dtype);
    if (type->dtype == ANNFEED_STRING) {
        type->missing_is_nan &= column->kind != ANNFEED_COLUMN_NULLABLE || column->missing_is_nan;
        type->with_strings = part->frame;
    } else {
        type->numbers =
            type->with_numbers ? af_dtype_promote(type->numbers, type->dtype) : type->dtype;
        type->with_times = af_dtype_is_time(type->dtype) ? part->frame : type->with_times;
        type->with_numbers = part->frame;
    }
}

annfeed_status af_common_type_find(const af_column_part *parts, size_t count, af_common_type *type,
                                   annfeed_error *error)
{
    *type =
        (af_common_type){.numbers = ANNFEED_BOOL, .all_categorical = true, .missing_is_nan = true};
    for (size_t i = 0; i < count; i++)
        note_part(&parts[i], type);
    if (af_dtype_has_nan(type->numbers))
        AF_TRY(avoid_rounding(parts, count, type, error));
    if (type->with_strings || type->with_numbers)
        type->dtype = type->with_strings ? ANNFEED_STRING : type->numbers;
    return ANNFEED_OK;
}

annfeed_status af_common_type_convert(const af_common_type *type, af_nullable_values *entries,
                                      annfeed_error *error)
{
    annfeed_dtype own = entries->values.dtype;
    if (own == type->dtype)
        return ANNFEED_OK;
    if (af_dtype_is_time(own))
        return af_nullable_convert(entries, type->dtype, error);
    if (type->numbers != ANNFEED_STRING)
        AF_TRY(af_nullable_convert(entries, type->numbers, error));
    else /* the widest of its kind, so that a fraction has one spelling and True is 1 */
        AF_TRY(af_nullable_convert(
            entries, af_dtype_promote(own, af_dtype_has_nan(own) ? ANNFEED_FLOAT64 : ANNFEED_UINT8),
            error));
    return type->dtype == ANNFEED_STRING ? af_nullable_to_labels(entries, error) : ANNFEED_OK;
}
