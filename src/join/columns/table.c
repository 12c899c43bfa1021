#include "join/columns/table.h"

#include "base/suggestions.h"

enum {
    LISTED_BYTES = 400 /* of column names in one warning */
};

static annfeed_status warn_of_text(const af_table_column *column, af_names *warnings,
                                   annfeed_error *error)
{
    const af_common_type *type = &column->type;
    if (type->dtype != ANNFEED_STRING || !type->with_numbers)
        return ANNFEED_OK;
    if (type->with_times)
        return af_names_print(warnings, error,
                              "column \"%s\" holds dates or durations in %s and other values "
                              "elsewhere, so all of it is read as text",
                              column->about.name, type->with_times->label);
    if (type->with_strings)
        return af_names_print(
            warnings, error,
            "column \"%s\" holds numbers in %s and text in %s, so all of it is read as text",
            column->about.name, type->with_numbers->label, type->with_strings->label);
    return af_names_print(
        warnings, error,
        "column \"%s\" holds integers in %s that are too long to share a type with "
        "the numbers of the other inputs, so all of it is read as text",
        column->about.name, type->with_long_integers->label);
}

/* The first frame that has the column, or the first with rows that lacks it; else NULL. */
static const af_dataframe *first_frame(const af_table_column *column, bool having)
{
    for (const af_column_part *part = column->parts; part < column->parts + column->part_count;
         part++) {
        if (having ? !!part->column : !part->column && part->frame && part->frame->row_count > 0)
            return part->frame;
    }
    return NULL;
}

/* Columns that one input lacks and another has share a warning. */
static annfeed_status warn_of_gaps(const annfeed_table *table, af_names *warnings,
                                   annfeed_error *error)
{
    af_buffer list = {0};
    annfeed_status status = ANNFEED_OK;
    for (size_t first = 0, end = 0; first < table->names.count; first = end) {
        const af_dataframe *having = first_frame(&table->columns[first], true);
        const af_dataframe *lacking = first_frame(&table->columns[first], false);
        for (list.size = 0; end < table->names.count && list.size < LISTED_BYTES; end++) {
            const af_table_column *column = &table->columns[end];
            const af_dataframe *also_lacking = first_frame(column, false);
            if (!also_lacking && lacking)
                continue;
            if (also_lacking != lacking || first_frame(column, true) != having)
                break;
            const char *pieces[] = {list.size ? ", \"" : "\"", column->about.name, "\""};
            for (size_t i = 0; i < AF_COUNT(pieces); i++)
                AF_CHECK(af_buffer_append(&list, pieces[i], strlen(pieces[i]), error));
        }
        if (lacking)
            AF_CHECK(af_names_print(
                warnings, error,
                "%s lacks columns that are in %s, so its rows get missing values in %.*s",
                lacking->input, having->input, (int)list.size, (const char *)list.data));
    }
done:
    af_buffer_free(&list);
    return status;
}

/* With nobody to warn, a column must not go missing. */
static annfeed_status warn_of_omissions(const af_dataframe *frame, af_names *warnings,
                                        annfeed_error *error)
{
    for (size_t i = 0; frame && i < frame->omissions.count; i++) {
        if (!warnings)
            return af_fail(error, ANNFEED_ERROR_FORMAT, "not every column can be read: %s",
                           frame->omissions.items[i]);
        AF_TRY(af_names_include(warnings, frame->omissions.items[i], error));
    }
    return ANNFEED_OK;
}

static annfeed_status give_defaults(af_table_column *column, annfeed_error *error)
{
    for (size_t i = 0; i < column->part_count && !column->elsewhere.exists; i++) {
        if (column->parts[i].column)
            column->elsewhere = column->parts[i].column->elsewhere;
    }
    if (!column->elsewhere.exists)
        return ANNFEED_OK;
    AF_TRY(AF_NEW(column->defaults, column->part_count, error));
    annfeed_values value = {ANNFEED_BOOL, 1, .data = &column->elsewhere.value};
    for (size_t i = 0; i < column->part_count; i++) {
        af_column_part *part = &column->parts[i];
        if (part->column || !part->frame)
            continue;
        part->column = &column->defaults[i];
        AF_TRY(af_column_in_memory(part->frame->label,
                                   &(annfeed_column){.kind = ANNFEED_COLUMN_PLAIN}, &value,
                                   part->frame->row_count, &column->defaults[i], error));
    }
    return ANNFEED_OK;
}

/* The index is the column without a name. */
static annfeed_status find_parts(const annfeed_table *table, af_table_column *column,
                                 annfeed_error *error)
{
    const char *name = column->about.name;
    AF_TRY(AF_NEW(column->parts, table->part_count, error));
    column->part_count = table->part_count;
    for (size_t i = 0; i < table->part_count; i++) {
        const af_dataframe *frame = column->parts[i].frame = table->frames[i];
        if (frame)
            column->parts[i].column = name ? af_dataframe_column(frame, name) : &frame->index;
    }
    AF_TRY(give_defaults(column, error));
    return af_common_type_find(column->parts, column->part_count, &column->type, error);
}

static annfeed_status join_column(annfeed_table *table, size_t number, bool as_codes,
                                  annfeed_error *error)
{
    af_table_column *column = &table->columns[number];
    column->about.name = table->names.items[number];
    AF_TRY(find_parts(table, column, error));
    af_categories_drop(column);
    if (column->type.all_categorical || column->type.has_categories)
        AF_TRY(af_categories_unite(column, true, error));
    if (as_codes && column->about.kind != ANNFEED_COLUMN_CATEGORICAL)
        AF_TRY(af_categories_sort_values(column, error));
    return ANNFEED_OK;
}

static bool same_name(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

static annfeed_status join_index(annfeed_table *table, annfeed_error *error)
{
    af_table_column *index = &table->columns[table->names.count];
    AF_TRY(find_parts(table, index, error));
    index->type.dtype = ANNFEED_STRING;
    af_categories_drop(index);
    bool first = true;
    for (size_t i = 0; i < table->part_count; i++) {
        const af_dataframe *frame = table->frames[i];
        if (!frame)
            continue;
        index->about.name =
            first || same_name(index->about.name, frame->index_name) ? frame->index_name : NULL;
        first = false;
    }
    return ANNFEED_OK;
}

static annfeed_status list_columns(annfeed_table *table, annfeed_selection codes,
                                   annfeed_error *error)
{
    for (size_t i = 0; i < table->part_count && !codes.only; i++) {
        const af_dataframe *frame = table->frames[i];
        for (size_t at = 0; frame && at < frame->names.count; at++)
            AF_TRY(af_names_include(&table->names, frame->names.items[at], error));
    }
    for (size_t at = 0; codes.only && at < codes.count; at++) {
        for (size_t i = 0; i < table->part_count; i++) {
            if (table->frames[i] && af_dataframe_column(table->frames[i], codes.names[at]))
                AF_TRY(af_names_include(&table->names, codes.names[at], error));
        }
    }
    return AF_NEW(table->columns, af_table_width(table), error);
}

annfeed_status af_table_create(size_t count, annfeed_table **table, annfeed_error *error)
{
    AF_TRY(AF_NEW(*table, 1, error));
    AF_TRY(AF_NEW((*table)->frames, count, error));
    (*table)->part_count = count;
    return AF_NEW((*table)->starts, count + 1, error);
}

annfeed_status af_table_join(annfeed_table *table, const int64_t *starts, annfeed_selection codes,
                             af_names *warnings, annfeed_error *error)
{
    for (size_t i = 0; i < table->part_count; i++) {
        int64_t rows = starts ? starts[i + 1] - starts[i] : table->frames[i]->row_count;
        if (!af_add_fits(table->starts[i], rows, &table->starts[i + 1]))
            return af_fail(error, ANNFEED_ERROR_CORRUPT, "%s: it is impossibly long",
                           table->frames[i]->label);
        AF_TRY(warn_of_omissions(table->frames[i], warnings, error));
    }
    AF_TRY(list_columns(table, codes, error));
    for (size_t column = 0; column < table->names.count; column++) {
        AF_TRY(join_column(table, column, codes.only, error));
        if (warnings)
            AF_TRY(warn_of_text(&table->columns[column], warnings, error));
    }
    if (warnings)
        AF_TRY(warn_of_gaps(table, warnings, error));
    return join_index(table, error);
}

annfeed_status af_table_require(const annfeed_table *table, annfeed_selection columns,
                                annfeed_error *error)
{
    const af_dataframe *frame = NULL;
    for (size_t i = 0; i < table->part_count && !frame; i++)
        frame = table->frames[i];
    for (size_t i = 0; frame && columns.only && i < columns.count; i++) {
        if (af_names_find(&table->names, columns.names[i]) >= 0)
            continue;
        char available[1024];
        af_suggestions found = {.wanted = af_text_bytes(columns.names[i])};
        for (size_t part = 0; part < table->part_count; part++) {
            if (table->frames[part])
                af_suggest_names(&found, &table->frames[part]->available);
        }
        bool is_near = found.count > 0 && found.items[0].distance <= found.wanted.size / 3 + 1;
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "%s: there is no column \"%s\"%s; choose among: %s%s%s", frame->label,
                       columns.names[i], table->part_count > 1 ? ", nor in any other input" : "",
                       af_names_join(&frame->available, available, sizeof available),
                       is_near ? "; the nearest is " : "", is_near ? found.items[0].text : "");
    }
    return ANNFEED_OK;
}

annfeed_status af_table_read_column(af_reader *reader, const annfeed_table *table, size_t column,
                                    size_t part, const int64_t *rows, int64_t count,
                                    af_nullable_values *entries, annfeed_error *error)
{
    const af_table_column *joined = &table->columns[column];
    const annfeed_column *about = &joined->about;
    if (about->kind == ANNFEED_COLUMN_CATEGORICAL)
        return af_categories_read_codes(reader, joined, part, rows, count, entries, error);
    const af_column *stored =
        af_part_has_values(&joined->parts[part]) ? joined->parts[part].column : NULL;
    /* A number among the row names is written as anndata writes it, whatever the other parts are.
     */
    bool is_index = column == table->names.count;
    if (stored)
        AF_TRY(af_column_read_as(reader, stored, rows, count,
                                 is_index ? ANNFEED_STRING : af_column_dtype(stored), entries,
                                 error));
    else
        AF_TRY(af_nullable_blank(entries, about->dtype, count, error));
    AF_TRY(af_table_convert(joined, &joined->parts[part], entries, error));
    if (about->kind == ANNFEED_COLUMN_NULLABLE || af_dtype_has_nan(about->dtype))
        AF_TRY(af_nullable_mark(entries, !stored && table->frames[part], error));
    if (af_dtype_has_nan(about->dtype))
        af_nullable_missing_to_nan(entries);
    return ANNFEED_OK;
}

bool af_table_scan_next(af_table_scan *scan)
{
    const int64_t *starts = scan->table->starts;
    int64_t first = scan->rows[0] + scan->count;
    for (; scan->part < scan->table->part_count; scan->part++, first = 0) {
        scan->count = af_min(starts[scan->part + 1] - starts[scan->part] - first, AF_SCANNED_ROWS);
        af_count_from(first, scan->count, scan->rows);
        if (scan->count > 0)
            return true;
    }
    return false;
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
        af_categories_drop(column);
        for (size_t part = 0; column->defaults && part < column->part_count; part++)
            af_column_free(&column->defaults[part]);
        free(column->defaults);
        free(column->parts);
    }
    for (size_t part = 0; part < table->part_count; part++)
        af_dataframe_release(table->frames[part]);
    free(table->columns);
    af_names_free(&table->names);
    free(table->starts);
    free(table->frames);
    free(table);
}
