#include "dataset/frame_matrix.h"

#include <math.h>

#include "anndata/computed.h"
#include "base/sort.h"

enum {
    CHUNK_ROWS = 256
};

static void place_column(annfeed_values column, size_t number, size_t width, af_values *items)
{
    size_t size = annfeed_dtype_size(items->dtype);
    for (int64_t row = 0; row < column.length; row++) {
        uint8_t *target = items->data.data + ((size_t)row * width + number) * size;
        if (column.missing && column.missing[row])
            af_cast(&(double){NAN}, ANNFEED_FLOAT64, target, items->dtype, 1);
        else
            memcpy(target, af_item(&column, row).data, size);
    }
}

static annfeed_status read_rows(const void *context, af_reader *reader, int64_t first,
                                int64_t count, af_values *items, annfeed_error *error)
{
    const af_dataframe *frame = context;
    int64_t rows[CHUNK_ROWS];
    af_nullable_values entries = {0};
    annfeed_status status = ANNFEED_OK;
    af_count_from(first, count, rows);
    for (size_t i = 0; i < frame->names.count; i++) {
        AF_CHECK(af_column_read_as(reader, &frame->columns[i], rows, count, items->dtype, &entries,
                                   error));
        place_column(af_nullable_view(&entries), i, frame->names.count, items);
    }
done:
    af_nullable_free(&entries);
    return status;
}

static void release(void *frame)
{
    af_dataframe_release(frame);
}

static annfeed_status survey_columns(const af_dataframe *frame, annfeed_dtype *common,
                                     af_values *names, annfeed_error *error)
{
    *common = ANNFEED_BOOL;
    if (frame->omissions.count > 0)
        return af_fail(error, ANNFEED_ERROR_FORMAT, "%s", frame->omissions.items[0]);
    for (size_t i = 0; i < frame->names.count; i++) {
        const af_column *column = &frame->columns[i];
        annfeed_dtype dtype = af_column_dtype(column);
        if (column->kind == ANNFEED_COLUMN_CATEGORICAL || dtype >= ANNFEED_STRING)
            return af_fail(error, ANNFEED_ERROR_FORMAT,
                           "%s: its column \"%s\" does not hold numbers, so it cannot be read as "
                           "a matrix; move that column to obs",
                           frame->label, frame->names.items[i]);
        bool needs_nan = column->kind == ANNFEED_COLUMN_NULLABLE && !af_dtype_has_nan(dtype);
        *common = af_dtype_promote(*common, needs_nan ? ANNFEED_FLOAT64 : dtype);
        AF_TRY(af_values_append(names, af_text_bytes(frame->names.items[i]), error));
    }
    return ANNFEED_OK;
}

annfeed_status af_frame_matrix_open(af_tree *tree, const char *path, af_matrix *matrix,
                                    af_gene_list *columns, annfeed_error *error)
{
    af_dataframe *frame;
    AF_TRY(af_dataframe_open(tree, "", path, AF_ALL_COLUMNS, &frame, error));
    *matrix = (af_matrix){.about = {.layout = ANNFEED_DENSE,
                                    .ndim = 2,
                                    .shape = {frame->row_count, (int64_t)frame->names.count}}};
    annfeed_matrix *about = &matrix->about;
    af_values names = AF_STRINGS;
    annfeed_status status;
    AF_CHECK(survey_columns(frame, &about->dtype, &names, error));
    annfeed_values view = af_values_view(&names);
    AF_CHECK(af_gene_list_copy(&view, view.length, columns, error));
    AF_CHECK(AF_KEEP(matrix->label, af_copy_string(frame->label), error));
    status = af_array_compute(
        frame->label, about->dtype, about->ndim, about->shape,
        (af_computation){read_rows, release, af_dataframe_retain(frame), CHUNK_ROWS},
        &matrix->values, error);
done:
    af_values_free(&names);
    af_dataframe_release(frame);
    return status;
}
