/* A summary as a JSON object. What differs between a collection's datasets is null. */
#include "info/summary.h"

static void write_description(cli_json *json, const cli_matrix_summary *matrix)
{
    cli_json_string(json, "layout", cli_summary_layout(matrix));
    cli_json_open(json, "shape", '[');
    cli_json_integer(json, NULL, matrix->matrix.shape[0]);
    if (matrix->shapes_differ)
        cli_json_literal(json, NULL, "null");
    for (int axis = 1; !matrix->shapes_differ && axis < matrix->matrix.ndim; axis++)
        cli_json_integer(json, NULL, matrix->matrix.shape[axis]);
    cli_json_close(json, ']');
    cli_json_string(json, "dtype", cli_summary_dtype(matrix));
    if (cli_summary_counts_nonzeros(matrix))
        cli_json_integer(json, "nnz", matrix->matrix.nnz);
    cli_json_string(json, "storage", matrix->storage_differs ? NULL : matrix->storage);
}

static void write_matrix(cli_json *json, const cli_matrix_summary *matrix)
{
    cli_json_open(json, NULL, '{');
    cli_json_string(json, "element", matrix->element);
    cli_json_integer(json, "datasets", (int64_t)matrix->datasets);
    if (matrix->problem)
        cli_json_string(json, "problem", matrix->problem);
    else
        write_description(json, matrix);
    cli_json_close(json, '}');
}

void cli_summary_write_label(cli_json *json, const annfeed_values *values, int64_t index)
{
    if (values->dtype == ANNFEED_STRING)
        cli_json_sized_string(json, NULL, (const char *)values->data + values->offsets[index],
                              (size_t)(values->offsets[index + 1] - values->offsets[index]));
    else if (values->dtype >= ANNFEED_DATETIME_S)
        cli_json_string(json, NULL, cli_summary_number(values, index).text);
    else
        cli_json_literal(json, NULL, cli_summary_number(values, index).text);
}

static void write_categories(cli_json *json, const annfeed_values *categories)
{
    cli_json_open(json, "categories", '[');
    for (int64_t i = 0; i < categories->length; i++)
        cli_summary_write_label(json, categories, i);
    cli_json_close(json, ']');
}

static void write_column(cli_json *json, const annfeed_column *column)
{
    cli_json_open(json, NULL, '{');
    cli_json_string(json, "name", column->name);
    if (column->kind == ANNFEED_COLUMN_CATEGORICAL) {
        cli_json_string(json, "type", "categorical");
        cli_json_bool(json, "ordered", column->ordered);
        write_categories(json, &column->categories);
    } else {
        cli_json_string(json, "type", annfeed_dtype_name(column->dtype));
        cli_json_bool(json, "nullable", column->kind == ANNFEED_COLUMN_NULLABLE);
    }
    cli_json_close(json, '}');
}

void cli_summary_print_json(const cli_summary *summary, cli_json *json)
{
    cli_json_string(json, "format", annfeed_file_format(summary->file));
    cli_json_bool(json, "collection", annfeed_file_is_collection(summary->file));
    cli_json_integer(json, "datasets", (int64_t)annfeed_file_dataset_count(summary->file));
    cli_json_integer(json, "rows", annfeed_table_row_count(summary->obs));
    cli_json_open(json, "matrices", '[');
    for (size_t i = 0; i < summary->matrix_count; i++)
        write_matrix(json, &summary->matrices[i]);
    cli_json_close(json, ']');
    cli_json_open(json, "obs", '[');
    for (size_t i = 0; i < annfeed_table_column_count(summary->obs); i++)
        write_column(json, annfeed_table_column(summary->obs, i));
    cli_json_close(json, ']');
}
