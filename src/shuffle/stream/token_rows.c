#include "shuffle/stream/token_rows.h"

#include "base/sort.h"
#include "kernel/kernel.h"

enum {
    CACHED_ITEMS = 1 << 14
};

typedef struct {
    int64_t count;
    const int64_t *tokens;
    const uint8_t *values;
    size_t value_size;
} token_row;

/* Gives the row's tokens as int64. Those above its range end up as one that no gene has. */
static annfeed_status widen_tokens(af_token_rows *self, const annfeed_lists *lists, int64_t start,
                                   token_row *row, annfeed_error *error)
{
    const void *tokens =
        (const uint8_t *)lists->items + (size_t)start * annfeed_dtype_size(lists->dtype);
    if (lists->dtype == ANNFEED_INT64) {
        row->tokens = tokens;
        return ANNFEED_OK;
    }
    AF_TRY(af_buffer_resize_items(&self->wide, row->count, sizeof(int64_t), error));
    int64_t *wide = (int64_t *)self->wide.data;
    af_cast(tokens, lists->dtype, wide, ANNFEED_INT64, row->count);
    for (int64_t i = 0; lists->dtype == ANNFEED_UINT64 && i < row->count; i++)
        wide[i] = wide[i] < 0 ? INT64_MAX : wide[i];
    row->tokens = wide;
    return ANNFEED_OK;
}

static annfeed_status find_row(af_token_rows *self, const annfeed_row_block *block, int64_t number,
                               token_row *row, annfeed_error *error)
{
    const int64_t *tokens = block->tokens.starts + number;
    const int64_t *values = block->token_values.starts + number;
    if (tokens[0] < 0 || values[0] < 0 || tokens[1] < tokens[0] || values[1] < values[0])
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "the starts of lists must ascend from 0");
    row->count = tokens[1] - tokens[0];
    if (row->count != values[1] - values[0])
        return af_fail(error, ANNFEED_ERROR_CORRUPT,
                       "row %" PRId64 " lists %" PRId64 " genes but %" PRId64
                       " values; the two lists of a row must have the same length",
                       self->rows, row->count, values[1] - values[0]);
    row->value_size = annfeed_dtype_size(block->token_values.dtype);
    row->values = (const uint8_t *)block->token_values.items + (size_t)values[0] * row->value_size;
    return widen_tokens(self, &block->tokens, tokens[0], row, error);
}

static void drop_leading_markers(af_token_rows *self, token_row *row)
{
    for (; row->count > 0 && *row->tokens < self->genes->first_token; row->count--) {
        row->tokens++;
        row->values += row->value_size;
        self->markers++;
    }
}

/* Needs no table and no branch, so compilers vectorise it. */
static bool subtract_first_token(af_stream_genes genes, token_row row, int32_t *restrict columns)
{
    uint64_t all_bits = 0;
    for (int64_t i = 0; i < row.count; i++) {
        uint64_t place = (uint64_t)row.tokens[i] - (uint64_t)genes.first_token;
        all_bits |= place;
        columns[i] = (int32_t)place;
    }
    int32_t falls = 0;
    for (int64_t i = 1; i < row.count; i++)
        falls |= columns[i] <= columns[i - 1];
    return all_bits <= INT32_MAX && !falls && columns[row.count - 1] < genes.count;
}

/* The usual row: every token is a gene's, and their columns ascend. False for any other. */
static bool map_in_order(af_stream_genes genes, token_row row, int32_t *restrict columns)
{
    if (genes.are_consecutive && row.count > 0)
        return subtract_first_token(genes, row, columns);
    int32_t last = -1;
    for (int64_t i = 0; i < row.count; i++) {
        int32_t column = columns[i] = af_token_column(&genes, row.tokens[i]);
        if (column <= last)
            return false;
        last = column;
    }
    return true;
}

/* Also drops the markers from the row's count. */
static annfeed_status map_and_sort(af_token_rows *self, token_row *row, int32_t *columns,
                                   uint8_t *values, annfeed_error *error)
{
    AF_TRY(af_buffer_resize_items(&self->sorting, row->count, 4 * sizeof(int64_t), error));
    int64_t *keys = (int64_t *)self->sorting.data, *origins = keys + row->count, kept = 0;
    for (int64_t i = 0; i < row->count; i++) {
        keys[kept] = af_token_column(self->genes, row->tokens[i]);
        if (keys[kept] >= 0)
            origins[kept++] = i;
        else if (row->tokens[i] >= self->genes->first_token)
            return af_fail(error, ANNFEED_ERROR_MISMATCH,
                           "row %" PRId64 " has the token %" PRId64
                           ", which is not among the genes' names; give a name for every token",
                           self->rows, row->tokens[i]);
    }
    af_sort_pairs(keys, origins, kept, origins + row->count);
    for (int64_t i = 0; i < kept; i++) {
        columns[i] = (int32_t)keys[i];
        memcpy(values + (size_t)i * row->value_size,
               row->values + (size_t)origins[i] * row->value_size, row->value_size);
    }
    self->markers += row->count - kept;
    row->count = kept;
    return ANNFEED_OK;
}

static annfeed_status add_row(af_token_rows *self, token_row row, annfeed_matrix *matrix,
                              annfeed_error *error)
{
    drop_leading_markers(self, &row);
    int64_t room = matrix->nnz + row.count;
    AF_TRY(af_buffer_resize_items(&self->indices, room, sizeof(int32_t), error));
    AF_TRY(af_buffer_resize_items(&self->values, room, row.value_size, error));
    int32_t *columns = (int32_t *)self->indices.data + matrix->nnz;
    uint8_t *values = self->values.data + (size_t)matrix->nnz * row.value_size;
    if (!map_in_order(*self->genes, row, columns))
        AF_TRY(map_and_sort(self, &row, columns, values, error));
    else if (row.count > 0)
        memcpy(values, row.values, (size_t)row.count * row.value_size);
    matrix->nnz += row.count;
    matrix->shape[0]++;
    self->rows++;
    return af_buffer_append(&self->indptr, &matrix->nnz, sizeof matrix->nnz, error);
}

annfeed_status af_token_rows_convert(af_token_rows *self, const annfeed_row_block *block,
                                     int64_t first, annfeed_matrix *matrix, annfeed_error *error)
{
    if (!self->genes || !block->token_values.starts || !af_dtype_is_integer(block->tokens.dtype) ||
        (unsigned)block->token_values.dtype >= ANNFEED_STRING)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "tokens must be integers, with numbers as values, in a stream with genes");
    *matrix = (annfeed_matrix){.layout = ANNFEED_CSR,
                               .dtype = block->token_values.dtype,
                               .ndim = 2,
                               .shape = {0, self->genes->count},
                               .indices_dtype = ANNFEED_INT32,
                               .indptr_dtype = ANNFEED_INT64};
    self->indptr.size = 0;
    AF_TRY(af_buffer_append(&self->indptr, &matrix->nnz, sizeof matrix->nnz, error));
    for (int64_t i = first; i < block->list_count && matrix->nnz < CACHED_ITEMS; i++) {
        token_row row;
        AF_TRY(find_row(self, block, i, &row, error));
        AF_TRY(add_row(self, row, matrix, error));
    }
    matrix->indptr = self->indptr.data;
    matrix->indices = self->indices.data;
    matrix->values = self->values.data;
    return ANNFEED_OK;
}

void af_token_rows_free(af_token_rows *self)
{
    af_buffer *buffers[] = {&self->indptr, &self->indices, &self->values, &self->wide,
                            &self->sorting};
    for (size_t i = 0; i < AF_COUNT(buffers); i++)
        af_buffer_free(buffers[i]);
}
