#include "shuffle/inputs/var_column.h"

#include "base/dictionary.h"

void af_var_column_free(af_var_column *column)
{
    af_values_free(&column->categories);
    af_nullable_free(&column->entries);
}

/* `origins` has each joined gene's row in `own`, or -1. */
static annfeed_status align_entries(const af_nullable_values *own, const int64_t *origins,
                                    int64_t count, af_var_column *column, annfeed_error *error)
{
    static const int32_t no_code[4] = {-1};
    static const uint8_t zero[AF_MAX_ITEM_SIZE];
    annfeed_values from = af_nullable_view(own);
    af_nullable_values *to = &column->entries;
    bool has_codes = column->about.kind == ANNFEED_COLUMN_CATEGORICAL;
    af_bytes blank = {has_codes ? (const uint8_t *)no_code : zero, annfeed_dtype_size(from.dtype)};
    bool has_gaps = false;
    to->values.dtype = column->about.dtype = from.dtype;
    for (int64_t gene = 0; gene < count; gene++) {
        int64_t row = origins[gene];
        uint8_t missing = row < 0 || (from.missing && from.missing[row]);
        AF_TRY(af_values_append(&to->values, missing ? blank : af_item(&from, row), error));
        AF_TRY(af_buffer_append(&to->missing, &missing, 1, error));
        has_gaps |= missing;
    }
    if (af_dtype_has_nan(from.dtype)) {
        column->about.kind = ANNFEED_COLUMN_PLAIN;
        af_nullable_missing_to_nan(to);
    } else if (has_gaps && column->about.kind == ANNFEED_COLUMN_PLAIN) {
        column->about.kind = ANNFEED_COLUMN_NULLABLE;
        column->about.missing_is_nan = true;
    }
    if (column->about.kind != ANNFEED_COLUMN_NULLABLE)
        to->missing.size = 0;
    return ANNFEED_OK;
}

annfeed_status af_var_column_read(const af_column *stored, const int64_t *origins, int64_t count,
                                  af_var_column *column, annfeed_error *error)
{
    af_reader reader = {0};
    af_nullable_values own = {0};
    column->about = (annfeed_column){
        .kind = stored->kind, .missing_is_nan = stored->missing_is_nan, .ordered = stored->ordered};
    column->stored_kind = stored->kind;
    column->categories.dtype = stored->categories.dtype;
    annfeed_values categories = af_values_view(&stored->categories);
    annfeed_status status;
    AF_CHECK(af_values_extend(&column->categories, &categories, error));
    AF_CHECK(af_column_read(&reader, stored, NULL, 0, &own, error));
    AF_CHECK(align_entries(&own, origins, count, column, error));
done:
    af_nullable_free(&own);
    af_reader_free(&reader);
    return status;
}

/* Its values in a given type, whatever its encoding, with every missing one marked. */
static annfeed_status plain_copy(const af_var_column *column, annfeed_dtype dtype,
                                 af_nullable_values *copy, annfeed_error *error)
{
    annfeed_values values = af_nullable_view(&column->entries);
    annfeed_values categories = af_values_view(&column->categories);
    copy->values.dtype = values.dtype;
    AF_TRY(af_values_extend(&copy->values, &values, error));
    AF_TRY(af_buffer_append(&copy->missing, values.missing, column->entries.missing.size, error));
    if (column->about.kind == ANNFEED_COLUMN_CATEGORICAL)
        AF_TRY(af_nullable_expand(copy, &categories, error));
    AF_TRY(af_nullable_convert(copy, dtype, error));
    if (af_dtype_has_nan(dtype))
        af_nullable_missing_to_nan(copy);
    return af_nullable_mark(copy, false, error);
}

static annfeed_dtype value_dtype(const af_var_column *column)
{
    return column->about.kind == ANNFEED_COLUMN_CATEGORICAL ? column->categories.dtype
                                                            : column->about.dtype;
}

annfeed_status af_var_column_compare(af_var_column *first, const af_var_column *other,
                                     annfeed_error *error)
{
    annfeed_dtype dtype = af_dtype_promote(value_dtype(first), value_dtype(other));
    af_nullable_values copies[2] = {0};
    annfeed_status status;
    AF_CHECK(plain_copy(first, dtype, &copies[0], error));
    AF_CHECK(plain_copy(other, dtype, &copies[1], error));
    annfeed_values a = af_nullable_view(&copies[0]);
    annfeed_values b = af_nullable_view(&copies[1]);
    for (int64_t i = 0; i < a.length && !first->differs; i++)
        first->differs = a.missing[i] != b.missing[i] ||
                         (!a.missing[i] && af_compare_bytes(af_item(&a, i), af_item(&b, i)) != 0);
done:
    af_nullable_free(&copies[0]);
    af_nullable_free(&copies[1]);
    return status;
}

bool af_var_column_lacks(const af_var_column *column, int64_t gene)
{
    annfeed_values values = af_nullable_view(&column->entries);
    if (column->about.kind == ANNFEED_COLUMN_CATEGORICAL)
        return ((const int32_t *)values.data)[gene] < 0;
    return (values.missing && values.missing[gene]) || af_is_nan(&values, gene);
}

/* A new category has no place in an order. */
static annfeed_status fill_codes(af_var_column *column, const af_var_column *other,
                                 annfeed_values offered, int64_t first, annfeed_error *error)
{
    af_dictionary known = {.keys.dtype = offered.dtype};
    annfeed_values categories = af_values_view(&column->categories);
    int32_t *codes = (int32_t *)column->entries.values.data.data;
    annfeed_status status;
    AF_CHECK(af_dictionary_add_all(&known, &categories, error));
    for (int64_t gene = first; gene < offered.length; gene++) {
        if (codes[gene] >= 0 || af_var_column_lacks(other, gene))
            continue;
        codes[gene] = af_dictionary_find(&known, af_item(&offered, gene));
        if (codes[gene] < 0 && !column->about.ordered) {
            AF_CHECK(af_dictionary_add(&known, af_item(&offered, gene), &codes[gene], error));
            AF_CHECK(af_values_append(&column->categories, af_item(&offered, gene), error));
        }
    }
done:
    af_dictionary_free(&known);
    return status;
}

/* Aligns the column anew, from its own values followed by the offered ones. */
static annfeed_status fill_values(af_var_column *column, const af_var_column *other,
                                  annfeed_values offered, int64_t first, annfeed_error *error)
{
    af_nullable_values both = {0};
    int64_t *origins = NULL;
    annfeed_status status;
    AF_CHECK(AF_NEW(origins, offered.length, error));
    AF_CHECK(plain_copy(column, offered.dtype, &both, error));
    AF_CHECK(af_values_extend(&both.values, &offered, error));
    AF_CHECK(af_buffer_append(&both.missing, offered.missing, (size_t)offered.length, error));
    for (int64_t gene = 0; gene < offered.length; gene++) {
        bool takes =
            gene >= first && af_var_column_lacks(column, gene) && !af_var_column_lacks(other, gene);
        origins[gene] = takes ? offered.length + gene : gene;
    }
    af_nullable_free(&column->entries);
    column->about.kind = column->stored_kind;
    status = align_entries(&both, origins, offered.length, column, error);
done:
    af_nullable_free(&both);
    free(origins);
    return status;
}

annfeed_status af_var_column_fill(af_var_column *column, const af_var_column *other, int64_t first,
                                  annfeed_error *error)
{
    bool has_codes = column->about.kind == ANNFEED_COLUMN_CATEGORICAL;
    annfeed_dtype dtype = af_dtype_promote(value_dtype(column), value_dtype(other));
    if (dtype != value_dtype(column) && (has_codes || dtype == ANNFEED_STRING))
        return ANNFEED_OK;
    af_nullable_values offered = {0};
    annfeed_status status = plain_copy(other, dtype, &offered, error);
    if (status == ANNFEED_OK)
        status = (has_codes ? fill_codes : fill_values)(column, other, af_nullable_view(&offered),
                                                        first, error);
    af_nullable_free(&offered);
    return status;
}

annfeed_status af_var_column_write(af_destination to, const char *frame, const char *name,
                                   const af_var_column *column, annfeed_error *error)
{
    annfeed_column about = column->about;
    about.name = name;
    about.categories = af_values_view(&column->categories);
    annfeed_values values = af_values_view(&column->entries.values);
    AF_TRY(af_write_column_group(to, frame, &about, error));
    AF_TRY(af_write_array(to, af_column_path(frame, name, af_column_values_child(&about)), values,
                          error));
    if (about.kind != ANNFEED_COLUMN_NULLABLE)
        return ANNFEED_OK;
    annfeed_values mask = {ANNFEED_BOOL, values.length, .data = column->entries.missing.data};
    return af_write_array(to, af_column_path(frame, name, "mask"), mask, error);
}
