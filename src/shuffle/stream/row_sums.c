#include "shuffle/stream/row_sums.h"

#include "anndata/sparse.h"
#include "array/scatter.h"
#include "collection/provenance/provenance.h"

enum {
    BLOCK_LINES = 256,
    BLOCK_ITEMS = 1 << 18 /* counted as if the matrix were dense */
};

/* Rows, or the columns of a CSC matrix. */
typedef struct {
    int64_t count;
    int64_t lines[BLOCK_LINES];
    void *targets[BLOCK_LINES];
    af_row_slot slots[BLOCK_LINES];
    af_buffer values;  /* double */
    af_buffer indices; /* int64 */
} block;

static annfeed_status read_block(af_reader *reader, const af_matrix *matrix, block *lines,
                                 annfeed_error *error)
{
    bool is_dense = matrix->about.layout == ANNFEED_DENSE;
    if (!is_dense)
        AF_TRY(af_sparse_measure(reader, matrix, lines->lines, lines->count, lines->slots, error));
    int64_t items = 0;
    for (af_row_slot *slot = lines->slots; slot < lines->slots + lines->count; slot++) {
        slot->length = is_dense ? matrix->values->row_items : slot->length;
        items += slot->length;
    }
    AF_TRY(af_buffer_resize_items(&lines->values, items + 1, sizeof(double), error));
    AF_TRY(af_buffer_resize_items(&lines->indices, items + 1, sizeof(int64_t), error));
    for (int64_t i = 0, at = 0; i < lines->count; at += lines->slots[i++].length) {
        lines->targets[i] = lines->slots[i].values = (double *)lines->values.data + at;
        lines->slots[i].indices = (int64_t *)lines->indices.data + at;
    }
    af_output output = {.dtype = ANNFEED_FLOAT64};
    return is_dense ? af_scatter_rows(reader, matrix->values, lines->lines, lines->targets,
                                      lines->count, output, error)
                    : af_sparse_read(reader, matrix, lines->lines, lines->count, lines->slots,
                                     ANNFEED_INT64, output, error);
}

static void add_block(const block *lines, bool by_column, double *sums)
{
    for (int64_t i = 0; i < lines->count; i++) {
        const af_row_slot *slot = &lines->slots[i];
        if (!by_column)
            sums[lines->lines[i]] += af_kept_sum(slot->values, ANNFEED_FLOAT64, slot->length);
        for (int64_t item = 0; by_column && item < slot->length; item++)
            sums[((const int64_t *)slot->indices)[item]] +=
                af_kept_sum((const double *)slot->values + item, ANNFEED_FLOAT64, 1);
    }
}

annfeed_status af_add_row_sums(af_reader *reader, const af_matrix *matrix, double *sums,
                               annfeed_error *error)
{
    const annfeed_matrix *about = &matrix->about;
    int64_t step = af_max(af_min(BLOCK_ITEMS / af_max(af_line_width(about), 1), BLOCK_LINES), 1);
    block *lines;
    AF_TRY(AF_NEW(lines, 1, error));
    annfeed_status status = ANNFEED_OK;
    for (int64_t first = 0; first < af_line_count(about); first += step) {
        lines->count = af_min(step, af_line_count(about) - first);
        af_count_from(first, lines->count, lines->lines);
        AF_CHECK(read_block(reader, matrix, lines, error));
        add_block(lines, about->layout == ANNFEED_CSC, sums);
    }
done:
    af_buffer_free(&lines->values);
    af_buffer_free(&lines->indices);
    free(lines);
    return status;
}
