/* Checks what the arrays mean together, with the readers that the loader uses. */
#include <inttypes.h>

#include "anndata/columns/dataframe.h"
#include "anndata/sparse.h"
#include "dataset/elements.h"
#include "verify/verify.h"

enum {
    WINDOW_ROWS = 16384
};

/* Numbers the rows of a window, in the leader's first buffer. */
static annfeed_status begin_window(af_parallel *parallel, int64_t first, int64_t count,
                                   int64_t **rows, annfeed_error *error)
{
    af_buffer *buffer = &af_parallel_leader(parallel)->buffers[0];
    AF_TRY(af_buffer_resize_items(buffer, count, sizeof **rows, error));
    *rows = (int64_t *)buffer->data;
    af_count_from(first, count, *rows);
    return af_parallel_report(parallel, error);
}

static annfeed_status check_pointers(af_parallel *parallel, const af_matrix *matrix,
                                     bool has_absent_indices, annfeed_error *error)
{
    af_thread_tools *tools = af_parallel_leader(parallel);
    AF_TRY(af_buffer_resize_items(&tools->buffers[1], WINDOW_ROWS, sizeof(af_row_slot), error));
    int64_t total = af_line_count(&matrix->about);
    for (int64_t first = 0; first < total; first += WINDOW_ROWS) {
        int64_t count = af_min(WINDOW_ROWS, total - first);
        int64_t *lines;
        AF_TRY(begin_window(parallel, first, count, &lines, error));
        af_row_slot *slots = (af_row_slot *)tools->buffers[1].data;
        AF_TRY(af_sparse_measure(&tools->reader, matrix, lines, count, slots, error));
        if (has_absent_indices)
            AF_TRY(af_sparse_check_stored(&tools->reader, matrix, slots, count, error));
    }
    return ANNFEED_OK;
}

annfeed_status af_verify_sparse(af_inspection *inspection, const char *path, annfeed_error *error)
{
    af_matrix matrix;
    annfeed_status status = af_matrix_open(inspection->location.tree, path, &matrix, error);
    if (status == ANNFEED_OK)
        status = af_verify_judge_child(
            inspection, path, "indptr",
            check_pointers(inspection->parallel, &matrix,
                           af_names_find(&inspection->incomplete, matrix.indices->label) >= 0,
                           error),
            error);
    af_matrix_free(&matrix);
    return af_verify_judge(inspection, path, status, error);
}

static annfeed_status check_column(af_inspection *inspection, const char *path, const char *name,
                                   annfeed_error *error)
{
    annfeed_status status;
    af_dataframe *frame;
    af_nullable_values entries = {0};
    AF_TRY(af_dataframe_open(inspection->location.tree, path, "",
                             (annfeed_selection){.only = true, .names = &name, .count = 1}, &frame,
                             error));
    const af_column *column = af_dataframe_column(frame, name);
    int64_t total = column->kind == ANNFEED_COLUMN_CATEGORICAL ? frame->row_count : 0;
    status = ANNFEED_OK;
    for (int64_t first = 0; first < total; first += WINDOW_ROWS) {
        int64_t count = af_min(WINDOW_ROWS, total - first);
        int64_t *rows;
        AF_CHECK(begin_window(inspection->parallel, first, count, &rows, error));
        AF_CHECK(af_column_read(&af_parallel_leader(inspection->parallel)->reader, column, rows,
                                count, &entries, error));
    }
done:
    af_nullable_free(&entries);
    af_dataframe_release(frame);
    return status;
}

annfeed_status af_verify_dataframe(af_inspection *inspection, const char *path,
                                   annfeed_error *error)
{
    annfeed_status status;
    af_dataframe *frame;
    AF_CHECK(af_dataframe_open(inspection->location.tree, path, "", AF_NO_COLUMNS, &frame, error));
    for (size_t i = 0; i < frame->available.count; i++) {
        const char *name = frame->available.items[i];
        AF_CHECK(af_verify_judge_child(inspection, path, name,
                                       check_column(inspection, path, name, error), error));
    }
done:
    af_dataframe_release(frame);
    return af_verify_judge(inspection, path, status, error);
}

/* Leaves *length if the frame is damaged. */
static annfeed_status measure_dataframe(af_inspection *inspection, const char *owner,
                                        const char *name, int64_t *length, annfeed_error *error)
{
    af_dataframe *frame;
    annfeed_status status =
        af_dataframe_open(inspection->location.tree, owner, name, AF_NO_COLUMNS, &frame, error);
    if (status == ANNFEED_OK)
        *length = frame->row_count;
    af_dataframe_release(frame);
    return af_verify_judge_child(inspection, owner, name, status, error);
}

/* The element at `path` must be as long as the frame that describes it along that axis. */
static annfeed_status compare(af_inspection *inspection, const char *path, int64_t length,
                              const char *owner, const char *frame, annfeed_error *error)
{
    int64_t expected = length;
    AF_TRY(measure_dataframe(inspection, owner, frame, &expected, error));
    if (length == expected)
        return ANNFEED_OK;
    af_error_set(error, ANNFEED_ERROR_CORRUPT,
                 "%s: %s: it has %" PRId64 " %s but %s lists %" PRId64,
                 inspection->location.tree->label, path, length,
                 strcmp(frame, "obs") == 0 ? "rows" : "columns", frame, expected);
    return af_verify_report(inspection, path, error->message, error);
}

/* What cannot be opened here, or in the next, was reported before or is of another kind. */
static annfeed_status compare_matrix(af_inspection *inspection, const char *name,
                                     annfeed_error *error)
{
    annfeed_status status;
    af_element element;
    af_matrix matrix = {0};
    AF_CHECK(af_element_find(inspection->location, name, &element, error));
    status = af_matrix_open(inspection->location.tree, element.path, &matrix, error);
    /* The loader would transpose CSC in memory, which may not fit. */
    if (status == ANNFEED_OK ? matrix.about.layout != ANNFEED_CSC : strcmp(name, "X") == 0) {
        annfeed_status added = af_names_add(&inspection->matrices, name, error);
        status = added == ANNFEED_OK ? status : added;
    }
    AF_CHECK(status);
    AF_CHECK(compare(inspection, element.path, matrix.about.shape[0], element.owner, "obs", error));
    if (element.var && matrix.about.ndim == 2)
        AF_CHECK(compare(inspection, element.path, matrix.about.shape[1], element.owner,
                         element.var, error));
done:
    af_matrix_free(&matrix);
    af_element_free(&element);
    return af_unless_malformed(status);
}

static annfeed_status compare_dataframe(af_inspection *inspection, const char *name,
                                        annfeed_error *error)
{
    af_location location = inspection->location;
    char *path;
    AF_TRY(AF_KEEP(path, af_path_join(location.root, name), error));
    af_dataframe *frame;
    annfeed_status status =
        af_dataframe_open(location.tree, path, "", AF_NO_COLUMNS, &frame, error);
    if (status == ANNFEED_OK)
        status = compare(inspection, path, frame->row_count, location.root, "obs", error);
    af_dataframe_release(frame);
    free(path);
    return af_unless_malformed(status);
}

annfeed_status af_verify_lengths(af_inspection *inspection, bool needs_x, annfeed_error *error)
{
    annfeed_status status;
    af_location location = inspection->location;
    af_names matrices = {0};
    af_names embeddings = {0};
    int64_t rows = 0;
    AF_CHECK(measure_dataframe(inspection, location.root, "obs", &rows, error));
    if (!af_add_fits(inspection->summary->rows, rows, &inspection->summary->rows))
        inspection->summary->rows = INT64_MAX;
    AF_CHECK(af_list_matrices(location, &matrices, error));
    if (needs_x && af_names_find(&matrices, "X") < 0)
        AF_CHECK(af_verify_judge_child(inspection, location.root, "X",
                                       af_fail(error, ANNFEED_ERROR_CORRUPT,
                                               "%s: %s%sX: it is missing", location.tree->label,
                                               location.root, *location.root ? "/" : ""),
                                       error));
    for (size_t i = 0; i < matrices.count; i++)
        AF_CHECK(compare_matrix(inspection, matrices.items[i], error));
    AF_CHECK(af_list_children(location, "", "obsm", &embeddings, error));
    for (size_t i = 0; i < embeddings.count; i++)
        AF_CHECK(compare_dataframe(inspection, embeddings.items[i], error));
done:
    af_names_free(&matrices);
    af_names_free(&embeddings);
    return af_verify_judge(inspection, location.root, status, error);
}
