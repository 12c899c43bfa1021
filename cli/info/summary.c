#include "info/summary.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static cli_matrix_summary *find_or_add(cli_summary *summary, const char *element)
{
    for (size_t i = 0; i < summary->matrix_count; i++)
        if (strcmp(summary->matrices[i].element, element) == 0)
            return &summary->matrices[i];
    size_t size = (summary->matrix_count + 1) * sizeof *summary->matrices;
    summary->matrices = cli_allocated(realloc(summary->matrices, size));
    cli_matrix_summary *added = &summary->matrices[summary->matrix_count++];
    *added = (cli_matrix_summary){.element = cli_allocated(strdup(element))};
    return added;
}

static bool same_row_shape(const annfeed_matrix *a, const annfeed_matrix *b)
{
    bool same = a->ndim == b->ndim;
    for (int axis = 1; same && axis < a->ndim; axis++)
        same = a->shape[axis] == b->shape[axis];
    return same;
}

/* Files can claim any size. */
static int64_t saturating_sum(int64_t a, int64_t b)
{
    int64_t sum = 0;
    return __builtin_add_overflow(a, b, &sum) ? INT64_MAX : sum;
}

static void add_element(void *context, const annfeed_element *element)
{
    cli_matrix_summary *total = find_or_add(context, element->element);
    const annfeed_matrix *matrix = &element->matrix;
    total->datasets++;
    total->shares_values |= element->shares_values;
    if (element->problem) {
        if (!total->problem)
            total->problem = cli_allocated(strdup(element->problem));
    } else if (!total->storage) {
        total->storage = cli_allocated(strdup(element->storage));
        total->matrix = *matrix;
    } else {
        total->layouts_differ |= total->matrix.layout != matrix->layout;
        total->shapes_differ |= !same_row_shape(&total->matrix, matrix);
        total->dtypes_differ |= total->matrix.dtype != matrix->dtype;
        total->storage_differs |= strcmp(total->storage, element->storage) != 0;
        total->matrix.shape[0] = saturating_sum(total->matrix.shape[0], matrix->shape[0]);
        total->matrix.nnz = saturating_sum(total->matrix.nnz, matrix->nnz);
    }
}

annfeed_status cli_summary_read(cli_paths path, annfeed_folders allowed, cli_summary *summary,
                                annfeed_error *error)
{
    *summary = (cli_summary){.path = path.items[0]};
    annfeed_status status = cli_open_file(path, allowed, &summary->file, error);
    for (size_t i = 0; status == ANNFEED_OK && i < annfeed_file_dataset_count(summary->file); i++)
        status = annfeed_file_visit_elements(summary->file, i, add_element, summary, error);
    if (status != ANNFEED_OK)
        return status;
    return annfeed_file_open_obs(summary->file, (annfeed_selection){0}, &summary->obs, error);
}

void cli_summary_free(cli_summary *summary)
{
    for (size_t i = 0; i < summary->matrix_count; i++) {
        free(summary->matrices[i].element);
        free(summary->matrices[i].problem);
        free(summary->matrices[i].storage);
    }
    free(summary->matrices);
    annfeed_table_free(summary->obs);
    annfeed_file_free(summary->file);
}

const char *cli_summary_layout(const cli_matrix_summary *matrix)
{
    static const char *const names[] = {
        [ANNFEED_DENSE] = "dense", [ANNFEED_CSR] = "csr", [ANNFEED_CSC] = "csc"};
    return matrix->layouts_differ ? NULL : names[matrix->matrix.layout];
}

const char *cli_summary_dtype(const cli_matrix_summary *matrix)
{
    return matrix->dtypes_differ ? NULL : annfeed_dtype_name(matrix->matrix.dtype);
}

bool cli_summary_counts_nonzeros(const cli_matrix_summary *matrix)
{
    return !matrix->layouts_differ && !matrix->shares_values &&
           matrix->matrix.layout != ANNFEED_DENSE;
}

/* The usual number of digits where that is exact, else all of them. */
static cli_figure format_real(double value, bool single)
{
    if (!isfinite(value))
        return cli_format("null");
    cli_figure brief = cli_format("%.*g", single ? 6 : 15, value);
    double parsed = single ? strtof(brief.text, NULL) : strtod(brief.text, NULL);
    return parsed == value ? brief : cli_format("%.*g", single ? 9 : 17, value);
}

#define ITEM(type) (((const type *)values->data)[index])

cli_figure cli_summary_number(const annfeed_values *values, int64_t index)
{
    cli_figure time;
    if (values->dtype >= ANNFEED_DATETIME_S) {
        annfeed_format_time(ITEM(int64_t), values->dtype, time.text);
        return time;
    }
    switch (values->dtype) {
    case ANNFEED_BOOL:
        return cli_format("%s", ITEM(uint8_t) ? "true" : "false");
    case ANNFEED_INT8:
        return cli_format("%" PRId8, ITEM(int8_t));
    case ANNFEED_INT16:
        return cli_format("%" PRId16, ITEM(int16_t));
    case ANNFEED_INT32:
        return cli_format("%" PRId32, ITEM(int32_t));
    case ANNFEED_INT64:
        return cli_format("%" PRId64, ITEM(int64_t));
    case ANNFEED_UINT8:
        return cli_format("%" PRIu8, ITEM(uint8_t));
    case ANNFEED_UINT16:
        return cli_format("%" PRIu16, ITEM(uint16_t));
    case ANNFEED_UINT32:
        return cli_format("%" PRIu32, ITEM(uint32_t));
    case ANNFEED_UINT64:
        return cli_format("%" PRIu64, ITEM(uint64_t));
    case ANNFEED_FLOAT32:
        return format_real(ITEM(float), true);
    case ANNFEED_FLOAT64:
        return format_real(ITEM(double), false);
    default:
        return cli_format("null");
    }
}
