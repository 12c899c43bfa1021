#include "join/columns/categories.h"

#include "array/gather.h"
#include "collection/provenance/provenance.h"

enum {
    MAX_NEW_VALUES = 65536
};

static void forget_codes(af_column_part *part)
{
    free(part->borrows_codes ? NULL : part->codes);
    *part = (af_column_part){.frame = part->frame, .column = part->column};
}

void af_categories_drop(af_table_column *column)
{
    for (size_t i = 0; column->parts && i < column->part_count; i++)
        forget_codes(&column->parts[i]);
    af_dictionary_free(&column->categories);
    const af_common_type *type = &column->type;
    bool needs_marks = type->may_be_missing && !af_dtype_has_nan(type->dtype);
    column->categories.keys.dtype = type->dtype;
    column->about = (annfeed_column){
        .name = column->about.name,
        .kind = needs_marks ? ANNFEED_COLUMN_NULLABLE : ANNFEED_COLUMN_PLAIN,
        .dtype = type->dtype,
        .missing_is_nan = type->missing_is_nan,
    };
}

static void make_categorical(af_table_column *column, bool ordered)
{
    column->about = (annfeed_column){.name = column->about.name,
                                     .kind = ANNFEED_COLUMN_CATEGORICAL,
                                     .dtype = ANNFEED_INT32,
                                     .ordered = ordered,
                                     .categories = af_values_view(&column->categories.keys)};
}

static bool is_categorical(const af_column_part *part)
{
    return part->column && part->column->kind == ANNFEED_COLUMN_CATEGORICAL;
}

annfeed_status af_table_convert(const af_table_column *column, const af_column_part *part,
                                af_nullable_values *entries, annfeed_error *error)
{
    annfeed_status status = af_common_type_convert(&column->type, entries, error);
    return status == ANNFEED_ERROR_MISMATCH
               ? af_in_context(status, error, "%s/%s", part->frame->label, column->about.name)
               : status;
}

/* False for a missing value. The two zeros of a float are one category. */
static bool category_of(const annfeed_values *values, int64_t row, af_bytes *key)
{
    static const uint8_t zero[AF_MAX_ITEM_SIZE];
    double number = 1;
    *key = af_item(values, row);
    if (af_dtype_kind(values->dtype) == 'f')
        af_cast(key->data, values->dtype, &number, ANNFEED_FLOAT64, 1);
    if (number == 0)
        key->data = zero;
    return !af_is_nan(values, row) && !(values->missing && values->missing[row]);
}

/* Looking back over more parts than the list has items would cost more than it saves. */
static bool borrow_codes(const af_table_column *column, af_column_part *part)
{
    int64_t reach = af_min(part - column->parts, part->column->categories.length);
    for (const af_column_part *other = part - reach; other < part; other++) {
        if (is_categorical(other) && other->column->shared == part->column->shared) {
            part->codes = other->codes;
            return part->borrows_codes = true;
        }
    }
    return false;
}

/* Sets the part's codes. Without `adding`, a category that the column lacks gets -1. */
static annfeed_status map_categories(af_table_column *column, af_column_part *part, bool adding,
                                     annfeed_error *error)
{
    annfeed_values own = af_values_view(&part->column->categories);
    if (own.length == 0 || borrow_codes(column, part))
        return ANNFEED_OK;
    af_nullable_values converted = {.values.dtype = own.dtype};
    annfeed_status status;
    bool same_codes = true;
    if (own.dtype != column->type.dtype) {
        AF_CHECK(af_values_extend(&converted.values, &own, error));
        AF_CHECK(af_table_convert(column, part, &converted, error));
        own = af_values_view(&converted.values);
    }
    AF_CHECK(AF_NEW(part->codes, own.length, error));
    for (int32_t code = 0; code < own.length; code++) {
        af_bytes key;
        category_of(&own, code, &key);
        if (adding)
            AF_CHECK(af_dictionary_add(&column->categories, key, &part->codes[code], error));
        else
            part->codes[code] = af_dictionary_find(&column->categories, key);
        same_codes &= part->codes[code] == code;
    }
    if (same_codes) {
        free(part->codes);
        part->codes = NULL;
    }
done:
    af_nullable_free(&converted);
    return status;
}

/* The joined order must not contradict the part's. A new category goes last, which only a part
 * that has it right after the last one so far can justify. */
static bool keeps_order(const af_column_part *part, int64_t known)
{
    if (!part->column->ordered)
        return false;
    for (int64_t i = 0; part->codes && !part->borrows_codes && i < part->column->categories.length;
         i++) {
        int32_t before = i > 0 ? part->codes[i - 1] : -1;
        if (part->codes[i] <= before || (part->codes[i] >= known && part->codes[i] != before + 1))
            return false;
    }
    return true;
}

/* Keeps in `earliest` the lowest generation of each category. */
static annfeed_status note_generation(af_buffer *earliest, int32_t code, int64_t generation,
                                      annfeed_error *error)
{
    if (!earliest->data || (size_t)code == earliest->size / sizeof generation)
        return af_buffer_append(earliest, &generation, sizeof generation, error);
    int64_t *known = (int64_t *)earliest->data + code;
    *known = af_min(*known, generation);
    return ANNFEED_OK;
}

/* Stops early once the categories number more than `limit`. `earliest` may be NULL. */
static annfeed_status add_values(af_table_column *column, const af_column_part *part, int64_t limit,
                                 af_buffer *earliest, annfeed_error *error)
{
    af_column_scan scan = {.column = part->column};
    af_array *stored = NULL;
    af_values generations = {0};
    annfeed_status status = ANNFEED_OK;
    const af_dataframe *frame = part->frame;
    if (earliest && frame->tree)
        AF_CHECK(af_generation_open((af_location){frame->tree, frame->owner}, frame->row_count,
                                    &stored, error));
    while (column->categories.keys.length <= limit && af_column_scan_next(&scan, &status, error)) {
        AF_CHECK(af_table_convert(column, part, &scan.entries, error));
        annfeed_values view = af_nullable_view(&scan.entries);
        if (stored)
            AF_CHECK(af_gather(&scan.reader, stored, scan.rows, view.length, &generations, error));
        for (int64_t i = 0; i < view.length; i++) {
            af_bytes key;
            int32_t code;
            if (!category_of(&view, i, &key))
                continue;
            AF_CHECK(af_dictionary_add(&column->categories, key, &code, error));
            if (earliest)
                AF_CHECK(note_generation(
                    earliest, code, stored ? ((int64_t *)generations.data.data)[i] : 0, error));
        }
    }
done:
    af_values_free(&generations);
    af_array_free(stored);
    af_column_scan_free(&scan);
    return status;
}

annfeed_status af_categories_unite(af_table_column *column, bool may_stay_plain,
                                   annfeed_error *error)
{
    const af_values *keys = &column->categories.keys;
    int64_t room = may_stay_plain ? MAX_NEW_VALUES : INT32_MAX;
    bool ordered = keys->length == 0;
    for (af_column_part *part = column->parts; part < column->parts + column->part_count; part++) {
        int64_t known = keys->length;
        if (is_categorical(part)) {
            AF_TRY(map_categories(column, part, true, error));
            if (af_part_has_values(part) || !column->type.has_categories)
                ordered &= keeps_order(part, known);
        } else if (part->column) {
            AF_TRY(add_values(column, part, known + room, NULL, error));
            room -= keys->length - known;
            ordered &= keys->length == known;
        }
        if (room < 0) {
            af_categories_drop(column);
            return ANNFEED_OK;
        }
    }
    make_categorical(column, ordered);
    return ANNFEED_OK;
}

annfeed_status af_categories_sort_values(af_table_column *column, annfeed_error *error)
{
    af_column_part *end = column->parts + column->part_count;
    af_buffer earliest = {0};
    annfeed_status status;
    for (af_column_part *part = column->parts; part < end; part++) {
        if (af_part_has_values(part))
            AF_CHECK(add_values(column, part, INT32_MAX, &earliest, error));
    }
    AF_CHECK(
        af_dictionary_sort_in_groups(&column->categories, (const int64_t *)earliest.data, error));
    for (af_column_part *part = column->parts; part < end; part++) {
        if (is_categorical(part))
            AF_CHECK(map_categories(column, part, false, error));
    }
    make_categorical(column, false);
done:
    af_buffer_free(&earliest);
    return status;
}

static bool sort_alike(annfeed_dtype a, annfeed_dtype b)
{
    return a == b || (!strchr("Sc", af_dtype_kind(a)) && !strchr("Sc", af_dtype_kind(b)));
}

/* Unites the categories again, after the values of a plain base in the order of their codes. */
static annfeed_status begin_with(af_table_column *column, af_table_column *base,
                                 annfeed_error *error)
{
    AF_TRY(af_categories_sort_values(base, error));
    if (base->categories.keys.length == 0)
        return ANNFEED_OK;
    af_categories_drop(column);
    af_nullable_values values = {.values = base->categories.keys};
    annfeed_status status = af_common_type_convert(&column->type, &values, error);
    base->categories.keys = values.values;
    af_buffer_free(&values.missing);
    AF_TRY(status);
    annfeed_values view = af_values_view(&base->categories.keys);
    AF_TRY(af_dictionary_add_all(&column->categories, &view, error));
    return af_categories_unite(column, false, error);
}

annfeed_status af_categories_keep_codes(af_table_column *column, size_t base_count,
                                        annfeed_error *error)
{
    af_table_column base = {.about.name = column->about.name, .part_count = base_count};
    AF_TRY(af_common_type_find(column->parts, base_count, &base.type, error));
    if (column->type.all_categorical || !(base.type.with_strings || base.type.with_numbers))
        return ANNFEED_OK;
    bool is_plain = column->about.kind != ANNFEED_COLUMN_CATEGORICAL;
    if (base.type.has_categories)
        return is_plain ? af_categories_unite(column, false, error) : ANNFEED_OK;
    if (is_plain && sort_alike(base.type.dtype, column->type.dtype))
        return ANNFEED_OK;      /* the generations keep the order */
    base.parts = column->parts; /* of which none gets codes, having no categories */
    af_categories_drop(&base);
    annfeed_status status = begin_with(column, &base, error);
    af_categories_drop(&base);
    return status;
}

annfeed_status af_categories_keep_only(af_table_column *column, const bool *used,
                                       annfeed_error *error)
{
    af_dictionary all = column->categories;
    annfeed_values keys = af_values_view(&all.keys);
    column->categories = (af_dictionary){.keys.dtype = keys.dtype};
    annfeed_status status = ANNFEED_OK;
    for (int64_t code = 0; code < keys.length; code++) {
        if (used[code])
            AF_CHECK(af_dictionary_add(&column->categories, af_item(&keys, code), NULL, error));
    }
    for (af_column_part *part = column->parts; part < column->parts + column->part_count; part++) {
        forget_codes(part);
        if (is_categorical(part))
            AF_CHECK(map_categories(column, part, false, error));
    }
done:
    make_categorical(column, column->about.ordered);
    af_dictionary_free(&all);
    return status;
}

static annfeed_status look_up_codes(af_reader *reader, const af_table_column *column,
                                    const af_column *stored, const int64_t *rows, int64_t count,
                                    af_nullable_values *entries, annfeed_error *error)
{
    af_nullable_values plain = {0};
    annfeed_status status;
    AF_CHECK(af_column_read(reader, stored, rows, count, &plain, error));
    AF_CHECK(af_common_type_convert(&column->type, &plain, error));
    AF_CHECK(af_nullable_blank(entries, ANNFEED_INT32, count, error));
    annfeed_values view = af_nullable_view(&plain);
    for (int64_t i = 0; i < count; i++) {
        af_bytes key;
        ((int32_t *)entries->values.data.data)[i] =
            category_of(&view, i, &key) ? af_dictionary_find(&column->categories, key) : -1;
    }
done:
    af_nullable_free(&plain);
    return status;
}

annfeed_status af_categories_read_codes(af_reader *reader, const af_table_column *column,
                                        size_t number, const int64_t *rows, int64_t count,
                                        af_nullable_values *entries, annfeed_error *error)
{
    const af_column_part *part = &column->parts[number];
    if (part->column && !is_categorical(part))
        return look_up_codes(reader, column, part->column, rows, count, entries, error);
    if (part->column)
        AF_TRY(af_column_read(reader, part->column, rows, count, entries, error));
    else
        AF_TRY(af_nullable_blank(entries, ANNFEED_INT32, count, error));
    int32_t *codes = (int32_t *)entries->values.data.data;
    for (int64_t i = 0; i < count && !part->column; i++)
        codes[i] = -1;
    for (int64_t i = 0; i < count && part->codes; i++)
        codes[i] = codes[i] < 0 ? -1 : part->codes[codes[i]];
    return ANNFEED_OK;
}
