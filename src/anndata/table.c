#include "anndata/table.h"

#include <math.h>

enum {
    SCANNED_ROWS = 4096,
    MAX_SCANNED_CATEGORIES = 65536
};

/* What the parts of one column have in common. */
typedef struct {
    annfeed_dtype dtype;
    bool any_categorical;
    bool all_categorical;
    bool all_ordered;
    bool may_be_missing;
    bool missing_is_nan;
    const af_dataframe *with_strings;
    const af_dataframe *with_numbers;
} survey;

static survey survey_parts(const annfeed_table *table, const af_column_part *parts)
{
    survey found = {.dtype = ANNFEED_BOOL,
                    .all_categorical = true,
                    .all_ordered = true,
                    .missing_is_nan = true};
    bool has_floats = false;
    for (size_t i = 0; i < table->part_count; i++) {
        const af_column *column = parts[i].column;
        found.may_be_missing |= column ? column->kind != ANNFEED_COLUMN_PLAIN : !!table->frames[i];
        if (!column)
            continue;
        annfeed_dtype dtype = af_column_dtype(column);
        found.any_categorical |= column->kind == ANNFEED_COLUMN_CATEGORICAL;
        found.all_categorical &= column->kind == ANNFEED_COLUMN_CATEGORICAL;
        if (column->kind == ANNFEED_COLUMN_CATEGORICAL && column->categories.length == 0)
            continue; /* its type says nothing */
        found.all_ordered &= column->ordered;
        found.dtype = af_dtype_promote(found.dtype, dtype);
        has_floats |= af_dtype_has_nan(dtype);
        if (dtype == ANNFEED_STRING && column->kind == ANNFEED_COLUMN_NULLABLE)
            found.missing_is_nan &= column->missing_is_nan;
        *(dtype == ANNFEED_STRING ? &found.with_strings : &found.with_numbers) = table->frames[i];
    }
    found.may_be_missing |= has_floats;
    return found;
}

static annfeed_status add_categories(af_table_column *joined, af_column_part *part,
                                     annfeed_error *error)
{
    annfeed_values own = af_values_view(&part->column->categories);
    af_cells converted = {.values.dtype = own.dtype};
    annfeed_status status;
    if (own.length == 0)
        return ANNFEED_OK;
    int64_t known = joined->categories.keys.length;
    bool same_codes = true;
    AF_CHECK(af_values_extend(&converted.values, &own, error));
    AF_CHECK(af_cells_convert(&converted, joined->categories.keys.dtype, error));
    AF_CHECK(AF_NEW(part->codes, own.length, error));
    own = af_values_view(&converted.values);
    for (int32_t code = 0; code < own.length; code++) {
        AF_CHECK(
            af_dictionary_add(&joined->categories, af_item(&own, code), &part->codes[code], error));
        same_codes &= part->codes[code] == code;
        /* The joined order must contradict no input's, nor invent one between new categories. */
        joined->about.ordered &= code == 0 ? known == 0 || part->codes[0] < known
                                           : part->codes[code] > part->codes[code - 1];
    }
    if (same_codes) {
        free(part->codes);
        part->codes = NULL;
    }
done:
    af_cells_free(&converted);
    return status;
}

/* Categories keep the order in which they are first met, so earlier codes never change. */
static annfeed_status join_categories(const annfeed_table *table, const survey *found,
                                      af_table_column *joined, annfeed_error *error)
{
    bool has_categories = found->with_strings || found->with_numbers;
    joined->about.kind = ANNFEED_COLUMN_CATEGORICAL;
    joined->about.dtype = ANNFEED_INT32;
    joined->about.ordered = found->all_ordered;
    joined->categories.keys.dtype = found->dtype;
    for (size_t i = 0; i < table->part_count; i++) {
        const af_column *column = joined->parts[i].column;
        if (column && !has_categories) {
            joined->categories.keys.dtype = column->categories.dtype;
            joined->about.ordered &= column->ordered;
        } else if (column) {
            AF_TRY(add_categories(joined, &joined->parts[i], error));
        }
    }
    joined->about.categories = af_values_view(&joined->categories.keys);
    return ANNFEED_OK;
}

static annfeed_status warn_of_doubtful_codes(const annfeed_table *table,
                                             const af_column_part *parts, af_names *warnings,
                                             annfeed_error *error)
{
    for (const af_column_part *part = parts; part < parts + table->part_count; part++) {
        if (part->column && part->column->may_count_from_one)
            AF_TRY(af_names_adopt(
                warnings,
                af_format("%s: they are read as counting from 0, but may count from 1 if R wrote "
                          "them, and then every label is the next category's; check the labels, "
                          "and give the column an `ordered` attribute if they are right",
                          part->column->values->label),
                error));
    }
    return ANNFEED_OK;
}

static annfeed_status join_column(annfeed_table *table, size_t number, af_names *warnings,
                                  annfeed_error *error)
{
    af_table_column *joined = &table->columns[number];
    const char *name = joined->about.name = table->names.items[number];
    AF_TRY(AF_NEW(joined->parts, table->part_count, error));
    for (size_t i = 0; i < table->part_count; i++)
        joined->parts[i].column =
            table->frames[i] ? af_dataframe_column(table->frames[i], name) : NULL;

    if (warnings)
        AF_TRY(warn_of_doubtful_codes(table, joined->parts, warnings, error));
    survey found = survey_parts(table, joined->parts);
    if (warnings && found.with_strings && found.with_numbers)
        AF_TRY(af_names_adopt(warnings,
                              af_format("column \"%s\" holds numbers in %s and text in %s, so all "
                                        "of it is read as text",
                                        name, found.with_numbers->label, found.with_strings->label),
                              error));
    if (found.all_categorical)
        return join_categories(table, &found, joined, error);
    bool needs_marks = found.may_be_missing && !af_dtype_has_nan(found.dtype);
    joined->about.kind = needs_marks ? ANNFEED_COLUMN_NULLABLE : ANNFEED_COLUMN_PLAIN;
    joined->about.dtype = found.dtype;
    joined->about.missing_is_nan = found.missing_is_nan;
    return ANNFEED_OK;
}

/* False for a missing value. The two zeros of a float are one category. */
static bool category_of(const annfeed_values *values, int64_t row, af_bytes *key)
{
    static const uint8_t zero[AF_MAX_ITEM_SIZE];
    double number = 0;
    *key = af_item(values, row);
    if (af_dtype_has_nan(values->dtype))
        af_cast(key->data, values->dtype, &number, ANNFEED_FLOAT64, 1);
    if (af_dtype_kind(values->dtype) == 'f' && number == 0)
        key->data = zero;
    return !isnan(number) && !(values->missing && values->missing[row]);
}

/* Stops early once the categories number more than `limit`. */
static annfeed_status add_values_as_categories(af_table_column *joined, const af_column *column,
                                               int64_t limit, annfeed_error *error)
{
    af_reader reader = {0};
    af_cells plain = {0};
    int64_t rows[SCANNED_ROWS];
    int64_t total = column->values->shape[0];
    annfeed_status status = ANNFEED_OK;
    for (int64_t first = 0; first < total && joined->categories.keys.length <= limit;
         first += SCANNED_ROWS) {
        int64_t count = af_min(SCANNED_ROWS, total - first);
        af_count_from(first, count, rows);
        AF_CHECK(af_column_read_as(&reader, column, rows, count, joined->categories.keys.dtype,
                                   &plain, error));
        annfeed_values view = af_cells_view(&plain);
        for (int64_t i = 0; i < count; i++) {
            af_bytes key;
            if (category_of(&view, i, &key))
                AF_CHECK(af_dictionary_add(&joined->categories, key, NULL, error));
        }
    }
done:
    af_cells_free(&plain);
    af_reader_free(&reader);
    return status;
}

static annfeed_status keep_categories(const annfeed_table *table, af_table_column *joined,
                                      int64_t limit, annfeed_error *error)
{
    joined->categories.keys.dtype = joined->about.dtype;
    for (af_column_part *part = joined->parts; part < joined->parts + table->part_count; part++) {
        if (part->column && part->column->kind == ANNFEED_COLUMN_CATEGORICAL) {
            limit += part->column->categories.length;
            AF_TRY(add_categories(joined, part, error));
        } else if (part->column) {
            AF_TRY(add_values_as_categories(joined, part->column, limit, error));
        }
        if (joined->categories.keys.length > limit)
            return ANNFEED_OK;
    }
    joined->about.kind = ANNFEED_COLUMN_CATEGORICAL;
    joined->about.dtype = ANNFEED_INT32;
    joined->about.categories = af_values_view(&joined->categories.keys);
    return ANNFEED_OK;
}

annfeed_status af_table_keep_categories(annfeed_table *table, bool appending, annfeed_error *error)
{
    for (size_t number = 0; number < table->names.count; number++) {
        af_table_column *joined = &table->columns[number];
        const af_column *first = joined->parts[0].column;
        bool wanted = joined->about.dtype == ANNFEED_STRING
                          ? survey_parts(table, joined->parts).any_categorical
                          : appending && first && first->categories.length > 0;
        if (wanted && joined->about.kind != ANNFEED_COLUMN_CATEGORICAL)
            AF_TRY(keep_categories(table, joined, MAX_SCANNED_CATEGORIES, error));
    }
    return ANNFEED_OK;
}

annfeed_status af_table_categorise(annfeed_table *table, annfeed_error *error)
{
    for (af_table_column *joined = table->columns; joined < table->columns + table->names.count;
         joined++) {
        if (joined->about.kind == ANNFEED_COLUMN_CATEGORICAL)
            continue;
        AF_TRY(keep_categories(table, joined, INT32_MAX, error));
        if (!survey_parts(table, joined->parts).any_categorical)
            AF_TRY(af_dictionary_sort(&joined->categories, error));
        joined->about.categories = af_values_view(&joined->categories.keys);
    }
    return ANNFEED_OK;
}

static bool same_name(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

static annfeed_status join_index(annfeed_table *table, annfeed_error *error)
{
    af_table_column *joined = &table->columns[table->names.count];
    AF_TRY(AF_NEW(joined->parts, table->part_count, error));
    bool first = true;
    for (size_t i = 0; i < table->part_count; i++) {
        const af_dataframe *frame = table->frames[i];
        if (!frame)
            continue;
        joined->parts[i].column = &frame->index;
        joined->about.name =
            first || same_name(joined->about.name, frame->index_name) ? frame->index_name : NULL;
        first = false;
    }
    survey found = survey_parts(table, joined->parts);
    joined->about.kind = found.may_be_missing ? ANNFEED_COLUMN_NULLABLE : ANNFEED_COLUMN_PLAIN;
    joined->about.dtype = ANNFEED_STRING;
    joined->about.missing_is_nan = found.missing_is_nan;
    return ANNFEED_OK;
}

static annfeed_status build(annfeed_table *table, af_dataframe *const *frames,
                            const int64_t *starts, size_t count, af_names *warnings,
                            annfeed_error *error)
{
    AF_TRY(AF_NEW(table->frames, count, error));
    AF_TRY(AF_NEW(table->starts, count + 1, error));
    memcpy(table->starts, starts, (count + 1) * sizeof *starts);
    table->part_count = count;
    for (size_t i = 0; i < count; i++) {
        table->frames[i] = af_dataframe_retain(frames[i]);
        for (size_t at = 0; frames[i] && at < frames[i]->names.count; at++)
            AF_TRY(af_names_include(&table->names, frames[i]->names.items[at], error));
    }
    AF_TRY(AF_NEW(table->columns, af_table_width(table), error));
    for (size_t column = 0; column < table->names.count; column++)
        AF_TRY(join_column(table, column, warnings, error));
    return join_index(table, error);
}

annfeed_status af_table_create(af_dataframe *const *frames, const int64_t *starts, size_t count,
                               af_names *warnings, annfeed_table **table, annfeed_error *error)
{
    AF_TRY(AF_NEW(*table, 1, error));
    annfeed_status status = build(*table, frames, starts, count, warnings, error);
    if (status != ANNFEED_OK) {
        annfeed_table_free(*table);
        *table = NULL;
    }
    return status;
}

annfeed_status af_table_require(const annfeed_table *table, annfeed_selection columns,
                                annfeed_error *error)
{
    const af_dataframe *frame = NULL;
    for (size_t i = 0; i < table->part_count && !frame; i++)
        frame = table->frames[i];
    for (size_t i = 0; frame && columns.only && i < columns.count; i++) {
        char available[1024];
        if (af_names_find(&table->names, columns.names[i]) < 0)
            return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                           "%s: there is no column \"%s\"%s; choose among: %s", frame->label,
                           columns.names[i],
                           table->part_count > 1 ? ", nor in any other input" : "",
                           af_names_join(&frame->available, available, sizeof available));
    }
    return ANNFEED_OK;
}

static annfeed_status look_up_codes(af_reader *reader, const af_table_column *joined,
                                    const af_column *column, const int64_t *rows, int64_t count,
                                    af_cells *cells, annfeed_error *error)
{
    af_cells plain = {0};
    annfeed_status status;
    AF_CHECK(af_column_read_as(reader, column, rows, count, joined->categories.keys.dtype, &plain,
                               error));
    AF_CHECK(af_cells_blank(cells, ANNFEED_INT32, count, error));
    annfeed_values view = af_cells_view(&plain);
    for (int64_t i = 0; i < count; i++) {
        af_bytes key;
        ((int32_t *)cells->values.data.data)[i] =
            category_of(&view, i, &key) ? af_dictionary_find(&joined->categories, key) : -1;
    }
done:
    af_cells_free(&plain);
    return status;
}

static annfeed_status read_codes(af_reader *reader, const af_column_part *part, const int64_t *rows,
                                 int64_t count, af_cells *cells, annfeed_error *error)
{
    if (part->column)
        AF_TRY(af_column_read(reader, part->column, rows, count, cells, error));
    else
        AF_TRY(af_cells_blank(cells, ANNFEED_INT32, count, error));
    int32_t *codes = (int32_t *)cells->values.data.data;
    for (int64_t i = 0; i < count && !part->column; i++)
        codes[i] = -1;
    for (int64_t i = 0; i < count && part->codes; i++)
        codes[i] = codes[i] < 0 ? -1 : part->codes[codes[i]];
    return ANNFEED_OK;
}

annfeed_status af_table_read_column(af_reader *reader, const annfeed_table *table, size_t column,
                                    size_t part, const int64_t *rows, int64_t count,
                                    af_cells *cells, annfeed_error *error)
{
    const annfeed_column *about = &table->columns[column].about;
    const af_column *stored = table->columns[column].parts[part].column;
    if (about->kind == ANNFEED_COLUMN_CATEGORICAL && stored && stored->kind != about->kind)
        return look_up_codes(reader, &table->columns[column], stored, rows, count, cells, error);
    if (about->kind == ANNFEED_COLUMN_CATEGORICAL)
        return read_codes(reader, &table->columns[column].parts[part], rows, count, cells, error);
    if (stored && stored->kind == ANNFEED_COLUMN_CATEGORICAL && stored->categories.length == 0)
        stored = NULL;
    if (stored)
        AF_TRY(af_column_read_as(reader, stored, rows, count, about->dtype, cells, error));
    else
        AF_TRY(af_cells_blank(cells, about->dtype, count, error));
    if (about->kind == ANNFEED_COLUMN_NULLABLE || af_dtype_has_nan(about->dtype))
        AF_TRY(af_cells_mark(cells, !stored && table->frames[part], error));
    if (af_dtype_has_nan(about->dtype))
        af_cells_missing_to_nan(cells);
    return ANNFEED_OK;
}

int64_t annfeed_table_row_count(const annfeed_table *table)
{
    return table->starts[table->part_count];
}

size_t annfeed_table_column_count(const annfeed_table *table)
{
    return table->names.count;
}

const annfeed_column *annfeed_table_column(const annfeed_table *table, size_t column)
{
    return column < table->names.count ? &table->columns[column].about : NULL;
}

const annfeed_column *annfeed_table_index(const annfeed_table *table)
{
    return &table->columns[table->names.count].about;
}

void annfeed_table_free(annfeed_table *table)
{
    if (!table)
        return;
    for (size_t i = 0; table->columns && i < af_table_width(table); i++) {
        af_table_column *column = &table->columns[i];
        for (size_t part = 0; column->parts && part < table->part_count; part++)
            free(column->parts[part].codes);
        free(column->parts);
        af_dictionary_free(&column->categories);
    }
    for (size_t part = 0; part < table->part_count; part++)
        af_dataframe_release(table->frames[part]);
    free(table->columns);
    af_names_free(&table->names);
    free(table->starts);
    free(table->frames);
    free(table);
}
