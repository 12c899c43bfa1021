#include "anndata/transpose.h"

#include <inttypes.h>

#include "anndata/sparse.h"

typedef struct {
    int64_t count;
    int64_t *numbers;
    af_row_slot *slots;
    int32_t *rows;
    uint8_t *values;
} columns;

static annfeed_status read_columns(af_reader *reader, const af_matrix *matrix, columns *all,
                                   annfeed_error *error)
{
    const annfeed_matrix *about = &matrix->about;
    size_t size = annfeed_dtype_size(about->dtype);
    int64_t count = all->count = about->shape[1];
    AF_TRY(AF_NEW(all->numbers, count, error));
    AF_TRY(AF_NEW(all->slots, count, error));
    AF_TRY(AF_NEW(all->rows, about->nnz, error));
    AF_TRY(AF_NEW(all->values, (size_t)about->nnz * size, error));
    af_count_from(0, count, all->numbers);
    AF_TRY(af_sparse_measure(reader, matrix, all->numbers, count, all->slots, error));
    for (af_row_slot *slot = all->slots; slot < all->slots + count; slot++) {
        slot->indices = all->rows + slot->start;
        slot->values = all->values + (size_t)slot->start * size;
    }
    return af_sparse_read(reader, matrix, all->numbers, count, all->slots, ANNFEED_INT32,
                          (af_output){.dtype = about->dtype}, error);
}

/* A counting sort. `indptr` has one spare entry, so that it can double as the write positions. */
static void sort_by_row(const columns *all, annfeed_matrix *csr)
{
    int64_t *indptr = csr->indptr;
    size_t size = annfeed_dtype_size(csr->dtype);
    for (int64_t i = 0; i < csr->nnz; i++)
        indptr[(int64_t)all->rows[i] + 2]++;
    for (int64_t row = 0; row < csr->shape[0]; row++)
        indptr[row + 2] += indptr[row + 1];
    for (int32_t column = 0; column < all->count; column++) {
        const af_row_slot *slot = &all->slots[column];
        for (int64_t i = slot->start; i < slot->start + slot->length; i++) {
            int64_t place = indptr[all->rows[i] + 1]++;
            ((int32_t *)csr->indices)[place] = column;
            memcpy((uint8_t *)csr->values + (size_t)place * size, all->values + (size_t)i * size,
                   size);
        }
    }
}

static annfeed_status replace(af_matrix *matrix, const columns *all, annfeed_error *error)
{
    annfeed_matrix csr = matrix->about;
    csr.layout = ANNFEED_CSR;
    csr.nnz = 0;
    for (int64_t column = 0; column < all->count; column++)
        csr.nnz += all->slots[column].length;
    csr.indices_dtype = ANNFEED_INT32;
    csr.indptr_dtype = ANNFEED_INT64;
    csr.values = af_allocate((size_t)csr.nnz, annfeed_dtype_size(csr.dtype));
    csr.indices = af_allocate((size_t)csr.nnz, sizeof(int32_t));
    csr.indptr = af_allocate((size_t)csr.shape[0] + 2, sizeof(int64_t));
    if (!csr.values || !csr.indices || !csr.indptr) {
        free(csr.values);
        free(csr.indices);
        free(csr.indptr);
        return af_fail_memory(error);
    }
    sort_by_row(all, &csr);
    af_matrix old = *matrix;
    annfeed_status status = af_matrix_wrap(old.label, &csr, true, matrix, error);
    af_matrix_free(&old);
    return status;
}

annfeed_status af_transpose_in_memory(af_matrix *matrix, uint64_t limit, annfeed_error *error)
{
    const annfeed_matrix *about = &matrix->about;
    double bytes = (double)about->nnz * (double)(annfeed_dtype_size(about->dtype) + 4) +
                   8 * ((double)about->shape[0] + (double)about->shape[1]);
    if (bytes > (double)limit || af_max(about->shape[0], about->shape[1]) > INT32_MAX)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "%s: it is stored by columns (CSC), and at %.0f MB is too large to turn "
                       "into rows in memory; preshuffle it with `annfeed shuffle`, or rewrite it "
                       "as CSR",
                       matrix->label, bytes / 1e6);
    af_reader reader = {0};
    columns all = {0};
    annfeed_status status = read_columns(&reader, matrix, &all, error);
    if (status == ANNFEED_OK)
        status = replace(matrix, &all, error);
    af_reader_free(&reader);
    free(all.numbers);
    free(all.slots);
    free(all.rows);
    free(all.values);
    return status;
}
