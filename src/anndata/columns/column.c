#include "anndata/columns/column.h"

#include <inttypes.h>

#include "anndata/columns/times.h"
#include "array/gather.h"
#include "array/scatter.h"
#include "base/arithmetic.h"
#include "base/option_names.h"

#define R_MISSING INT32_MIN     /* an integer NA */
#define SURVEYED_ROWS (1 << 20) /* a later code that does not fit is an error when it is read */

static annfeed_status fail_unsupported(const af_tree *tree, const char *path, const char *cause,
                                       const char *detail, annfeed_error *error)
{
    return af_fail(error, ANNFEED_ERROR_FORMAT,
                   "%s: %s: this column cannot be read: %s%s; choose the columns to use with %s",
                   tree->label, path, cause, detail, af_option_name(AF_OPTION_OBS));
}

static annfeed_status open_vector(af_tree *tree, const char *path, const char *child,
                                  af_array **array, annfeed_error *error)
{
    AF_TRY(af_tree_array(tree, path, child, array, error));
    if ((*array)->ndim != 1)
        return fail_unsupported(tree, path, "it has more than one dimension", "", error);
    return ANNFEED_OK;
}

static annfeed_status open_nullable(af_tree *tree, const char *path, const af_node *node,
                                    af_column *column, annfeed_error *error)
{
    column->kind = ANNFEED_COLUMN_NULLABLE;
    column->missing_is_nan = strcmp(af_node_text(node, "na-value"), "NaN") == 0;
    AF_TRY(open_vector(tree, path, "values", &column->values, error));
    AF_TRY(open_vector(tree, path, "mask", &column->mask, error));
    if (column->mask->shape[0] != column->values->shape[0] || column->mask->dtype == ANNFEED_STRING)
        return af_fail(error, ANNFEED_ERROR_CORRUPT, "%s: it is not one boolean for each value",
                       column->mask->label);
    return ANNFEED_OK;
}

/* Any encoding but the categorical ones. */
static annfeed_status open_values(af_tree *tree, const char *path, const af_node *node,
                                  af_column *column, annfeed_error *error)
{
    const char *encoding = af_node_text(node, "encoding-type");
    if (node->kind == AF_NODE_ABSENT)
        return af_fail(error, ANNFEED_ERROR_CORRUPT, "%s: %s: it is listed but not there",
                       tree->label, path);
    if (node->kind == AF_NODE_ARRAY)
        return open_vector(tree, path, "", &column->values, error);
    if (af_starts_with(encoding, "nullable-"))
        return open_nullable(tree, path, node, column, error);
    return fail_unsupported(tree, path, "its encoding is ", *encoding ? encoding : "not given",
                            error);
}

static bool is_ordered(const af_node *node)
{
    json_object *ordered = af_node_attribute(node, "ordered");
    if (json_object_is_type(ordered, json_type_array)) /* R has no scalars */
        ordered = json_object_array_get_idx(ordered, 0);
    return json_object_get_boolean(ordered);
}

/* The last step of making a column categorical. */
static annfeed_status accept_categories(af_column *column, const char *label, annfeed_error *error)
{
    annfeed_values view = af_values_view(&column->categories);
    for (int64_t i = 0; af_dtype_has_nan(view.dtype) && i < view.length; i++) {
        if (af_is_nan(&view, i))
            return af_fail(error, ANNFEED_ERROR_CORRUPT,
                           "%s: category %" PRId64 " is NaN, where a missing value must have the "
                           "code -1; leave the column out, or write it again",
                           label, i);
    }
    column->kind = ANNFEED_COLUMN_CATEGORICAL;
    return af_values_share(&column->categories, &column->shared, error);
}

annfeed_status af_column_set_categories(af_reader *reader, af_tree *tree, const char *parent,
                                        const char *name, af_column *column, annfeed_error *error)
{
    if (!af_dtype_is_integer(column->values->dtype) || column->shared)
        return af_fail(error, ANNFEED_ERROR_CORRUPT, "%s: category codes are not integers",
                       column->values->label);
    char *path = NULL;
    af_node node = {0};
    af_column categories = {0};
    annfeed_status status;
    AF_CHECK(AF_KEEP(path, af_path_join(parent, name), error));
    AF_CHECK(af_tree_node(tree, path, "", &node, error));
    AF_CHECK(open_values(tree, path, &node, &categories, error));
    AF_CHECK(af_read_categories(reader, categories.values, &column->categories, error));
    AF_CHECK(af_times_to_seconds(categories.values, &column->categories, error));
    AF_CHECK(accept_categories(column, categories.values->label, error));
    column->ordered |= is_ordered(&node);
done:
    af_column_free(&categories);
    af_node_free(&node);
    free(path);
    return status;
}

typedef struct {
    int64_t highest;
    bool has_zero;
    bool has_r_missing;
} code_survey;

static annfeed_status survey_codes(af_reader *reader, const af_column *column, code_survey *found,
                                   annfeed_error *error)
{
    *found = (code_survey){.highest = -1};
    int64_t count = af_min(column->values->shape[0], SURVEYED_ROWS);
    int64_t *codes;
    annfeed_status status;
    AF_TRY(AF_NEW(codes, count, error));
    AF_CHECK(af_read_items(reader, column->values, 0, count, ANNFEED_INT64, codes, error));
    for (int64_t i = 0; i < count; i++) {
        found->highest = af_max(found->highest, codes[i]);
        found->has_zero |= codes[i] == 0;
        found->has_r_missing |= codes[i] == R_MISSING;
    }
done:
    free(codes);
    return status;
}

annfeed_status af_column_drop_foreign_categories(af_reader *reader, af_column *column,
                                                 annfeed_error *error)
{
    code_survey codes;
    AF_TRY(survey_codes(reader, column, &codes, error));
    if (codes.highest >= column->categories.length) {
        af_shared_values_release(column->shared);
        *column = (af_column){.values = column->values, .mask = column->mask};
    }
    return ANNFEED_OK;
}

static annfeed_status read_order_array(af_reader *reader, af_tree *tree, const char *path,
                                       af_column *column, annfeed_error *error)
{
    af_array *array = NULL;
    annfeed_status status = open_vector(tree, path, "ordered", &array, error);
    if (status == ANNFEED_OK && array->shape[0] == 1 && array->dtype != ANNFEED_STRING)
        status = af_read_items(reader, array, 0, 1, ANNFEED_BOOL, &column->ordered, error);
    af_array_free(array);
    return status;
}

/* For a column without the attribute `ordered`. The versions of anndataR that store an array of
 * that name instead also store a factor's own codes, which count from 1. */
static annfeed_status notice_r_codes(af_reader *reader, af_tree *tree, const char *path,
                                     af_column *column, annfeed_error *error)
{
    af_node_kind order;
    AF_TRY(af_tree_kind(tree, path, "ordered", &order, error));
    bool is_from_r = order == AF_NODE_ARRAY;
    if (is_from_r)
        AF_TRY(read_order_array(reader, tree, path, column, error));
    code_survey codes;
    AF_TRY(survey_codes(reader, column, &codes, error));
    column->counts_from_one =
        !codes.has_zero &&
        (is_from_r || codes.highest == column->categories.length || codes.has_r_missing);
    return ANNFEED_OK;
}

annfeed_status af_column_open(af_reader *reader, af_tree *tree, const char *frame, const char *name,
                              af_column *column, annfeed_error *error)
{
    *column = (af_column){0};
    char *path = NULL;
    af_node node = {0};
    annfeed_status status;
    AF_CHECK(AF_KEEP(path, af_path_join(frame, name), error));
    if (tree->root) /* zarr-python stores a column named a\b at a/b */
        af_as_zarr_path(path);
    AF_CHECK(af_tree_node(tree, path, "", &node, error));
    if (strcmp(af_node_text(&node, "encoding-type"), "categorical") == 0) {
        column->ordered = is_ordered(&node);
        AF_CHECK(open_vector(tree, path, "codes", &column->values, error));
        AF_CHECK(af_column_set_categories(reader, tree, path, "categories", column, error));
        if (!af_node_attribute(&node, "ordered"))
            AF_CHECK(notice_r_codes(reader, tree, path, column, error));
        goto done;
    }
    AF_CHECK(open_values(tree, path, &node, column, error));
    json_object *elsewhere = af_node_attribute(&node, AF_DEFAULT_ATTRIBUTE);
    column->elsewhere = (af_column_default){json_object_is_type(elsewhere, json_type_boolean),
                                            json_object_get_boolean(elsewhere)};
    /* anndata 0.7 points from the codes to the categories, from the root or from the frame. */
    const char *target = af_node_text(&node, "categories");
    if (*target)
        AF_CHECK(af_column_set_categories(reader, tree, *target == '/' ? "" : frame,
                                          target + (*target == '/'), column, error));
done:
    af_node_free(&node);
    free(path);
    return status;
}

static bool suits_column(annfeed_dtype dtype)
{
    return (unsigned)dtype <= ANNFEED_STRING || af_dtype_is_time(dtype);
}

annfeed_status af_column_in_memory(const char *label, const annfeed_column *about,
                                   const annfeed_values *values, int64_t rows, af_column *column,
                                   annfeed_error *error)
{
    *column = (af_column){.kind = about->kind,
                          .origin = values ? AF_COLUMN_IN_MEMORY : AF_COLUMN_ROW_NUMBERS,
                          .in_memory.values.dtype = values ? values->dtype : ANNFEED_INT64,
                          .categories.dtype = about->categories.dtype,
                          .ordered = about->ordered,
                          .missing_is_nan = about->missing_is_nan};
    AF_TRY(af_array_wrap(label, ANNFEED_INT8, 1, &rows, NULL, false, &column->values, error));
    if (!values)
        return ANNFEED_OK;
    bool is_categorical = about->kind == ANNFEED_COLUMN_CATEGORICAL;
    if ((values->length != rows && values->length != 1) ||
        (unsigned)about->kind > ANNFEED_COLUMN_CATEGORICAL || !suits_column(values->dtype) ||
        (is_categorical &&
         (!af_dtype_is_integer(values->dtype) || !suits_column(about->categories.dtype))))
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "%s: it is not a number, string or code for each of %" PRId64 " rows", label,
                       rows);
    AF_TRY(af_values_extend(&column->in_memory.values, values, error));
    if (about->kind == ANNFEED_COLUMN_NULLABLE && values->missing)
        AF_TRY(af_buffer_append(&column->in_memory.missing, values->missing, (size_t)values->length,
                                error));
    if (!is_categorical)
        return ANNFEED_OK;
    AF_TRY(af_values_extend(&column->categories, &about->categories, error));
    return accept_categories(column, label, error);
}

void af_column_free(af_column *column)
{
    af_array_free(column->values);
    af_array_free(column->mask);
    af_nullable_free(&column->in_memory);
    if (!column->shared)
        af_values_free(&column->categories);
    af_shared_values_release(column->shared);
    *column = (af_column){0};
}

annfeed_dtype af_column_dtype(const af_column *column)
{
    if (column->kind == ANNFEED_COLUMN_CATEGORICAL)
        return column->categories.dtype;
    return column->origin == AF_COLUMN_STORED ? column->values->dtype
                                              : column->in_memory.values.dtype;
}

static annfeed_status read_in_memory(const af_column *column, const int64_t *rows, int64_t count,
                                     af_nullable_values *entries, annfeed_error *error)
{
    annfeed_values in_memory = af_nullable_view(&column->in_memory);
    af_values_reset(&entries->values, in_memory.dtype);
    count = rows ? count : column->values->shape[0];
    for (int64_t i = 0, length; i < count; i += length) {
        int64_t row = rows ? rows[i] : i;
        annfeed_values run = {.dtype = ANNFEED_INT64, .length = length = 1, .data = &row};
        while (rows && in_memory.length > 1 && i + length < count &&
               rows[i + length] == row + length)
            length++;
        if (column->origin == AF_COLUMN_IN_MEMORY)
            run = af_slice(&in_memory, in_memory.length > 1 ? row : 0, length);
        AF_TRY(af_values_extend(&entries->values, &run, error));
        if (run.missing)
            AF_TRY(af_buffer_append(&entries->missing, run.missing, (size_t)length, error));
    }
    return ANNFEED_OK;
}

static annfeed_status read_vector(af_reader *reader, af_array *array, const int64_t *rows,
                                  int64_t count, af_values *values, annfeed_error *error)
{
    AF_TRY(rows ? af_gather(reader, array, rows, count, values, error)
                : af_read_all(reader, array, values, error));
    return af_times_to_seconds(array, values, error);
}

static annfeed_status check_codes(const af_column *column, const int64_t *rows,
                                  af_nullable_values *entries, annfeed_error *error)
{
    AF_TRY(af_nullable_convert(entries, ANNFEED_INT64, error));
    int64_t *codes = (int64_t *)entries->values.data.data;
    int64_t first = column->counts_from_one;
    for (int64_t i = 0; i < entries->values.length; i++) {
        if (codes[i] == -1 || (first == 1 && codes[i] == R_MISSING))
            codes[i] = -1;
        else if (codes[i] >= first && codes[i] - first < column->categories.length)
            codes[i] -= first;
        else
            return af_fail(
                error, ANNFEED_ERROR_CORRUPT,
                "%s: row %" PRId64 ": code %" PRId64 " is not one of the %" PRId64 " categories",
                column->values->label, rows ? rows[i] : i, codes[i], column->categories.length);
    }
    return af_nullable_convert(entries, ANNFEED_INT32, error);
}

annfeed_status af_column_read(af_reader *reader, const af_column *column, const int64_t *rows,
                              int64_t count, af_nullable_values *entries, annfeed_error *error)
{
    entries->missing.size = 0;
    AF_TRY(column->origin == AF_COLUMN_STORED
               ? read_vector(reader, column->values, rows, count, &entries->values, error)
               : read_in_memory(column, rows, count, entries, error));
    if (column->kind == ANNFEED_COLUMN_CATEGORICAL)
        return check_codes(column, rows, entries, error);
    if (column->mask) {
        AF_TRY(read_vector(reader, column->mask, rows, count, &reader->gathered, error));
        AF_TRY(af_nullable_mark(entries, false, error));
        af_cast(af_values_view(&reader->gathered).data, reader->gathered.dtype,
                entries->missing.data, ANNFEED_BOOL, entries->values.length);
    }
    return ANNFEED_OK;
}

annfeed_status af_column_read_as(af_reader *reader, const af_column *column, const int64_t *rows,
                                 int64_t count, annfeed_dtype dtype, af_nullable_values *entries,
                                 annfeed_error *error)
{
    AF_TRY(af_column_read(reader, column, rows, count, entries, error));
    if (column->kind == ANNFEED_COLUMN_CATEGORICAL) {
        annfeed_values categories = af_values_view(&column->categories);
        AF_TRY(af_nullable_expand(entries, &categories, error));
    }
    return af_nullable_convert(entries, dtype, error);
}

bool af_column_scan_next(af_column_scan *scan, annfeed_status *status, annfeed_error *error)
{
    int64_t count = af_min(AF_SCANNED_ROWS, scan->column->values->shape[0] - scan->next);
    if (count == 0)
        return false;
    af_array *values = scan->column->values;
    if (scan->column->origin == AF_COLUMN_STORED && values->dtype == ANNFEED_STRING) {
        int64_t room = AF_MIB;
        *status = af_fit_strings(&scan->reader, values, scan->next, &count, &room, error);
        if (*status != ANNFEED_OK)
            return false;
    }
    af_count_from(scan->next, count, scan->rows);
    scan->next += count;
    *status = af_column_read_as(&scan->reader, scan->column, scan->rows, count,
                                af_column_dtype(scan->column), &scan->entries, error);
    return *status == ANNFEED_OK;
}

void af_column_scan_free(af_column_scan *scan)
{
    af_nullable_free(&scan->entries);
    af_reader_free(&scan->reader);
}
