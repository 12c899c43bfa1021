/* A piece is a fixed number of stored entries, wherever the columns begin and end. Buckets start
 * out with equal numbers of rows; if that crowds the entries into a few, those are cut up and the
 * sorting is repeated. */
#include "shuffle/prepare/row_buckets.h"

#include "anndata/sparse.h"
#include "base/sort.h"

enum {
    COLUMNS_PER_READ = 256,
    MOST_RECUTS = 3,
    READS_PER_SORT = 4, /* what sorting costs, in readings of all buckets */
    CUTS_PER_LIMIT = 8  /* new buckets aim this far below most_entries */
};

typedef struct {
    af_row_buckets *buckets;
    af_sorter *sorter;
    const af_matrix *matrix;
    bool is_recut;
    af_values first_columns; /* int64, of each piece */
    int64_t entry_count;
} bucketing;

typedef struct {
    int64_t count;
    int64_t numbers[COLUMNS_PER_READ];
    af_row_slot slots[COLUMNS_PER_READ];
} column_batch;

static annfeed_status measure(const bucketing *work, af_thread_tools *tools, int64_t first,
                              column_batch *batch, annfeed_error *error)
{
    batch->count = af_min(COLUMNS_PER_READ, work->matrix->about.shape[1] - first);
    af_count_from(first, batch->count, batch->numbers);
    AF_TRY(af_parallel_check(work->sorter->parallel, error));
    return af_sparse_measure(&tools->reader, work->matrix, batch->numbers, batch->count,
                             batch->slots, error);
}

static annfeed_status cut_pieces(void *context, int64_t task, af_thread_tools *tools,
                                 annfeed_error *error)
{
    (void)task;
    bucketing *work = context;
    af_values *firsts = &work->first_columns;
    column_batch batch = {0};
    for (int64_t first = 0; first < work->matrix->about.shape[1]; first += batch.count) {
        AF_TRY(measure(work, tools, first, &batch, error));
        for (int64_t i = 0; i < batch.count; i++) {
            af_bytes column = {(const uint8_t *)&batch.numbers[i], sizeof(int64_t)};
            work->entry_count = batch.slots[i].start + batch.slots[i].length;
            while (firsts->length < af_divide_up(work->entry_count, work->sorter->piece_records))
                AF_TRY(af_values_append(firsts, column, error));
        }
    }
    return ANNFEED_OK;
}

/* Cuts the columns down to the entries that continue the piece first .. end - 1, and aims them. */
static void aim_columns(const bucketing *work, column_batch *batch, int64_t first, int64_t end,
                        int64_t *rows, af_records *records)
{
    size_t value_size = annfeed_dtype_size(work->matrix->about.dtype);
    int32_t *columns = records->fields[AF_ENTRY_COLUMN];
    int64_t used = 0;
    for (; used < batch->count && first + records->count < end; used++) {
        af_row_slot *slot = &batch->slots[used];
        int64_t at = records->count;
        slot->length = af_max(af_min(slot->start + slot->length, end) - first - at, 0);
        slot->start = first + at;
        slot->indices = rows + at;
        slot->values = (uint8_t *)records->fields[AF_ENTRY_VALUE] + (size_t)at * value_size;
        for (int64_t i = 0; i < slot->length; i++)
            columns[at + i] = (int32_t)batch->numbers[used];
        records->count += slot->length;
    }
    batch->count = used;
}

static void find_buckets(const bucketing *work, const int64_t *rows, const af_records *records,
                         uint32_t *numbers)
{
    uint32_t *bucket_rows = records->fields[AF_ENTRY_ROW];
    const int64_t *first_rows = work->buckets->first_rows;
    int bits = work->buckets->row_bits;
    for (int64_t i = 0, bucket = 0, count = records->count; i < count; i++) {
        if (!work->is_recut)
            bucket = rows[i] >> bits;
        else if (rows[i] < first_rows[bucket] || rows[i] >= first_rows[bucket + 1])
            bucket = af_find_interval(first_rows, work->sorter->bucket_count, rows[i]);
        numbers[i] = (uint32_t)bucket;
        bucket_rows[i] = (uint32_t)(rows[i] - first_rows[bucket]);
    }
}

static annfeed_status read_piece(void *context, int64_t piece, af_thread_tools *tools,
                                 af_records *records, uint32_t *numbers, annfeed_error *error)
{
    const bucketing *work = context;
    const af_matrix *matrix = work->matrix;
    int64_t first = piece * work->sorter->piece_records;
    int64_t count = af_min(work->sorter->piece_records, work->entry_count - first);
    AF_TRY(af_buffer_resize_items(&tools->buffers[1], count, sizeof(int64_t), error));
    int64_t *rows = (int64_t *)tools->buffers[1].data;
    column_batch batch = {0};
    for (int64_t column = ((const int64_t *)work->first_columns.data.data)[piece];
         records->count < count; column += batch.count) {
        if (column == matrix->about.shape[1])
            return af_fail(error, ANNFEED_ERROR_CHANGED,
                           "%s: it changed while it was being read; run the command again",
                           matrix->label);
        AF_TRY(measure(work, tools, column, &batch, error));
        aim_columns(work, &batch, first, first + count, rows, records);
        AF_TRY(af_sparse_read(&tools->reader, matrix, batch.numbers, batch.count, batch.slots,
                              ANNFEED_INT64, (af_output){.dtype = matrix->about.dtype}, error));
    }
    find_buckets(work, rows, records, numbers);
    return ANNFEED_OK;
}

static annfeed_status sort_entries(bucketing *work, uint64_t memory, annfeed_error *error)
{
    const annfeed_matrix *about = &work->matrix->about;
    af_sorter_plan(work->sorter, memory, about->nnz);
    af_values_reset(&work->first_columns, ANNFEED_INT64);
    AF_TRY(af_parallel_run(work->sorter->parallel, 1, cut_pieces, work, error));
    return af_sorter_fill(work->sorter, work->first_columns.length, read_piece, work,
                          work->is_recut ? 0 : about->shape[0] / 2, error);
}

/* Into how many buckets to cut one. */
static int64_t cut_count(const af_row_buckets *buckets, int64_t bucket)
{
    int64_t entries = buckets->sorter.starts[bucket + 1] - buckets->sorter.starts[bucket];
    return af_min(entries / (buckets->most_entries / CUTS_PER_LIMIT) + 1,
                  buckets->first_rows[bucket + 1] - buckets->first_rows[bucket]);
}

static bool is_worth_recutting(const af_row_buckets *buckets)
{
    const int64_t *starts = buckets->sorter.starts;
    double reread = 0;
    for (int64_t bucket = 0; bucket < buckets->sorter.bucket_count; bucket++) {
        int64_t entries = starts[bucket + 1] - starts[bucket];
        int64_t readings = af_min(entries / buckets->most_entries, cut_count(buckets, bucket) - 1);
        reread += (double)entries * (double)readings;
    }
    return reread > READS_PER_SORT * (double)starts[buckets->sorter.bucket_count];
}

static annfeed_status recut(af_row_buckets *buckets, annfeed_error *error)
{
    int64_t count = 0;
    for (int64_t bucket = 0; bucket < buckets->sorter.bucket_count; bucket++)
        count += cut_count(buckets, bucket);
    int64_t *first_rows;
    AF_TRY(AF_NEW(first_rows, count + 1, error));
    for (int64_t bucket = 0, *first = first_rows; bucket < buckets->sorter.bucket_count; bucket++) {
        int64_t rows = buckets->first_rows[bucket + 1] - buckets->first_rows[bucket];
        for (int64_t cut = 0, cuts = cut_count(buckets, bucket); cut < cuts; cut++, first++)
            first[1] = first[0] + af_even_share(rows, cut, cuts);
    }
    free(buckets->first_rows);
    buckets->first_rows = first_rows;
    buckets->sorter.bucket_count = count;
    return af_sorter_end(&buckets->sorter, ANNFEED_OK, error);
}

annfeed_status af_row_buckets_fill(af_row_buckets *buckets, uint64_t memory,
                                   const af_matrix *matrix, annfeed_error *error)
{
    const annfeed_matrix *about = &matrix->about;
    af_sorter *sorter = &buckets->sorter;
    sorter->field_count = AF_ENTRY_FIELDS;
    sorter->dtypes[AF_ENTRY_ROW] = ANNFEED_UINT32;
    sorter->dtypes[AF_ENTRY_COLUMN] = ANNFEED_INT32;
    sorter->dtypes[AF_ENTRY_VALUE] = about->dtype;
    sorter->bucket_count = af_divide_up(about->shape[0], (int64_t)1 << buckets->row_bits);
    if (about->shape[1] > INT32_MAX || sorter->bucket_count > INT32_MAX / 2)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "%s: this CSC matrix is too large to transpose; store it as CSR",
                       matrix->label);
    AF_TRY(AF_NEW(buckets->first_rows, sorter->bucket_count + 1, error));
    for (int64_t bucket = 0; bucket <= sorter->bucket_count; bucket++)
        buckets->first_rows[bucket] = af_min(bucket << buckets->row_bits, about->shape[0]);
    bucketing work = {buckets, sorter, matrix, .is_recut = false};
    annfeed_status status;
    AF_CHECK(sort_entries(&work, memory, error));
    for (int round = 0; round < MOST_RECUTS && is_worth_recutting(buckets); round++) {
        work.is_recut = true;
        AF_CHECK(recut(buckets, error));
        AF_CHECK(sort_entries(&work, memory, error));
    }
done:
    af_values_free(&work.first_columns);
    return status;
}
