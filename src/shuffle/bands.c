/* A piece is a fixed number of stored entries, wherever the columns begin and end. */
#include "shuffle/bands.h"

#include "anndata/sparse.h"

enum {
    COLUMNS_PER_READ = 256
};

typedef struct {
    af_sorter *bands;
    const af_matrix *matrix;
    int band_bits;
    af_values first_columns; /* int64, of each piece */
    int64_t entry_count;
} banding;

typedef struct {
    int64_t count;
    int64_t numbers[COLUMNS_PER_READ];
    af_row_slot slots[COLUMNS_PER_READ];
} column_batch;

static annfeed_status measure(const banding *work, af_worker *worker, int64_t first,
                              column_batch *batch, annfeed_error *error)
{
    batch->count = af_min(COLUMNS_PER_READ, work->matrix->about.shape[1] - first);
    af_count_from(first, batch->count, batch->numbers);
    AF_TRY(af_crew_check(work->bands->crew, error));
    return af_sparse_measure(&worker->reader, work->matrix, batch->numbers, batch->count,
                             batch->slots, error);
}

static annfeed_status cut_pieces(void *context, int64_t task, af_worker *worker,
                                 annfeed_error *error)
{
    (void)task;
    banding *work = context;
    af_values *firsts = &work->first_columns;
    column_batch batch;
    for (int64_t first = 0; first < work->matrix->about.shape[1]; first += batch.count) {
        AF_TRY(measure(work, worker, first, &batch, error));
        for (int64_t i = 0; i < batch.count; i++) {
            af_bytes column = {(const uint8_t *)&batch.numbers[i], sizeof(int64_t)};
            work->entry_count = batch.slots[i].start + batch.slots[i].length;
            while (firsts->length < af_divide_up(work->entry_count, work->bands->piece_records))
                AF_TRY(af_values_append(firsts, column, error));
        }
    }
    return ANNFEED_OK;
}

/* Cuts the columns down to the entries that continue the piece first .. end - 1, and aims them. */
static void aim_columns(const banding *work, column_batch *batch, int64_t first, int64_t end,
                        int64_t *rows, af_records *records)
{
    size_t value_size = annfeed_dtype_size(work->matrix->about.dtype);
    int32_t *columns = records->fields[AF_BAND_COLUMN];
    int64_t used = 0;
    for (; used < batch->count && first + records->count < end; used++) {
        af_row_slot *slot = &batch->slots[used];
        int64_t at = records->count;
        slot->length = af_max(af_min(slot->start + slot->length, end) - first - at, 0);
        slot->start = first + at;
        slot->indices = rows + at;
        slot->values = (uint8_t *)records->fields[AF_BAND_VALUE] + (size_t)at * value_size;
        for (int64_t i = 0; i < slot->length; i++)
            columns[at + i] = (int32_t)batch->numbers[used];
        records->count += slot->length;
    }
    batch->count = used;
}

static annfeed_status read_piece(void *context, int64_t piece, af_worker *worker,
                                 af_records *records, uint32_t *buckets, annfeed_error *error)
{
    const banding *work = context;
    const af_matrix *matrix = work->matrix;
    int64_t first = piece * work->bands->piece_records;
    int64_t count = af_min(work->bands->piece_records, work->entry_count - first);
    AF_TRY(af_buffer_resize_items(&worker->buffers[1], count, sizeof(int64_t), error));
    int64_t *rows = (int64_t *)worker->buffers[1].data;
    column_batch batch;
    for (int64_t column = ((const int64_t *)work->first_columns.data.data)[piece];
         records->count < count; column += batch.count) {
        if (column == matrix->about.shape[1])
            return af_fail(error, ANNFEED_ERROR_CHANGED,
                           "%s: it changed while it was being read; run the command again",
                           matrix->label);
        AF_TRY(measure(work, worker, column, &batch, error));
        aim_columns(work, &batch, first, first + count, rows, records);
        AF_TRY(af_sparse_read(&worker->reader, matrix, batch.numbers, batch.count, batch.slots,
                              ANNFEED_INT64, (af_output){.dtype = matrix->about.dtype}, error));
    }
    uint32_t *band_rows = records->fields[AF_BAND_ROW];
    int bits = work->band_bits;
    for (int64_t i = 0; i < count; i++) {
        buckets[i] = (uint32_t)(rows[i] >> bits);
        band_rows[i] = (uint32_t)rows[i] & ((1U << bits) - 1);
    }
    return ANNFEED_OK;
}

annfeed_status af_bands_fill(af_sorter *bands, uint64_t memory, const af_matrix *matrix,
                             int band_bits, annfeed_error *error)
{
    const annfeed_matrix *about = &matrix->about;
    bands->field_count = AF_BAND_FIELDS;
    bands->dtypes[AF_BAND_ROW] = ANNFEED_UINT32;
    bands->dtypes[AF_BAND_COLUMN] = ANNFEED_INT32;
    bands->dtypes[AF_BAND_VALUE] = about->dtype;
    bands->bucket_count = af_divide_up(about->shape[0], (int64_t)1 << band_bits);
    if (about->shape[1] > INT32_MAX || bands->bucket_count > INT32_MAX)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "%s: this CSC matrix is too large to transpose; store it as CSR",
                       matrix->label);
    af_sorter_plan(bands, memory, about->nnz);
    banding work = {bands, matrix, band_bits, .first_columns.dtype = ANNFEED_INT64};
    annfeed_status status = af_crew_run(bands->crew, 1, cut_pieces, &work, error);
    if (status == ANNFEED_OK)
        status = af_sorter_fill(bands, work.first_columns.length, read_piece, &work,
                                about->shape[0] / 2, error);
    af_values_free(&work.first_columns);
    return status;
}
