/* The stage that keeps each molecule with some chance. It changes its input where that lies, and so
 * what every later stage sees. */
#include <math.h>

#include "kernel/thinning/binomial.h"
#include "load/transform/stage.h"

#define LARGEST_COUNT 0x1p53
#define LEFT_OUT_COLUMN (-1) /* stands for all the genes that the source leaves out */

enum {
    SAMPLED_ROWS = 32,
    SAMPLED_DATASETS = 1024,
};

/* A stretch of a row, as it is stored. */
typedef struct {
    const af_stage *stage;
    int64_t row; /* in the source */
    annfeed_dtype dtype;
    uint8_t *values;
} stretch;

static bool is_count(double value)
{
    return value >= 0 && value <= LARGEST_COUNT && value == (double)(int64_t)value;
}

/* The NaN in a dense row stands for a gene that was not measured. */
static annfeed_status read_count(stretch part, size_t at, double *count, annfeed_error *error)
{
    af_cast(part.values + at * annfeed_dtype_size(part.dtype), part.dtype, count, ANNFEED_FLOAT64,
            1);
    if (isnan(*count) ? part.stage->source->x.about.layout == ANNFEED_DENSE : is_count(*count))
        return ANNFEED_OK;
    return af_stage_fail(part.stage, part.row, error,
                         "has the value %.9g, but thin needs counts, which are whole and not "
                         "negative; load the raw counts, as with x=\"layers/counts\", or leave "
                         "such rows out with a mask",
                         *count);
}

static annfeed_status thin_one(stretch part, const af_thinning_block *block, size_t at,
                               annfeed_error *error)
{
    double count;
    AF_TRY(read_count(part, at, &count, error));
    if (count > 0 && block->binomial->chance < 1) {
        count = (double)af_draw_binomial(block->binomial, (int64_t)count, block->key,
                                         block->columns[at]);
        af_cast(&count, ANNFEED_FLOAT64, part.values + at * annfeed_dtype_size(part.dtype),
                part.dtype, 1);
    }
    return ANNFEED_OK;
}

static annfeed_status thin_floats(stretch part, af_thinning_block *block, annfeed_error *error)
{
    block->values = (float *)part.values;
    for (size_t i = 0, left = af_kernels->thin(block); i < left; i++) {
        size_t at = block->others[i];
        float count = block->values[at];
        if (is_count(count))
            block->values[at] = (float)af_draw_binomial(block->binomial, (int64_t)count, block->key,
                                                        block->columns[at]);
        else
            AF_TRY(thin_one(part, block, at, error));
    }
    return ANNFEED_OK;
}

static void convert(const void *values, annfeed_dtype from, size_t count, void *target,
                    annfeed_dtype to)
{
    af_span span = {.dtype = from, .count = (int64_t)count, .items = values};
    af_copy_items(&span, 0, span.count, target, (af_output){.dtype = to});
}

static annfeed_status thin_block(stretch part, af_thinning_block *block, annfeed_error *error)
{
    bool keeps_all = block->binomial->chance == 1;
    if (part.dtype == ANNFEED_FLOAT32 && !keeps_all)
        return thin_floats(part, block, error);
    uint16_t counts[AF_THINNING_BLOCK];
    if (!af_kernels->to_counts(part.values, part.dtype, block->count, counts)) {
        for (size_t at = 0; at < block->count; at++)
            AF_TRY(thin_one(part, block, at, error));
    } else if (!keeps_all) {
        float floats[AF_THINNING_BLOCK];
        convert(counts, ANNFEED_UINT16, block->count, floats, ANNFEED_FLOAT32);
        AF_TRY(thin_floats((stretch){part.stage, part.row, ANNFEED_FLOAT32, (uint8_t *)floats},
                           block, error));
        (void)af_kernels->to_counts(floats, ANNFEED_FLOAT32, block->count, counts);
        convert(counts, ANNFEED_UINT16, block->count, part.values, part.dtype);
    }
    return ANNFEED_OK;
}

static const int32_t *columns_of(const af_stage_task *task, af_sparse_row row, int64_t first,
                                 size_t count, int32_t *room)
{
    if (task->input->layout == ANNFEED_DENSE) {
        for (size_t i = 0; i < count; i++)
            room[i] = (int32_t)(first + (int64_t)i);
        return room;
    }
    if (row.index_dtype == ANNFEED_INT32)
        return (const int32_t *)row.indices + first;
    af_cast((const uint8_t *)row.indices + (size_t)first * annfeed_dtype_size(row.index_dtype),
            row.index_dtype, room, ANNFEED_INT32, (int64_t)count);
    return room;
}

static annfeed_status thin_values(const af_stage_task *task, int64_t number,
                                  af_thinning_block *block, annfeed_error *error)
{
    af_sparse_row row = af_stage_row(task, number);
    stretch part = {task->stage, task->rows[number], row.dtype, NULL};
    for (int64_t first = 0; first < row.length; first += AF_THINNING_BLOCK) {
        part.values = (uint8_t *)row.values + (size_t)first * annfeed_dtype_size(row.dtype);
        block->count = (size_t)af_min(row.length - first, AF_THINNING_BLOCK);
        block->columns = columns_of(task, row, first, block->count, block->room);
        AF_TRY(thin_block(part, block, error));
    }
    return ANNFEED_OK;
}

/* A total also counts the genes that are left out. Thinning their sum is as thinning each. */
static annfeed_status thin_row(const af_stage_task *task, int64_t number, af_thinning_block *block,
                               annfeed_error *error)
{
    af_row_slot *slot = af_stage_slot(task, number);
    annfeed_dtype dtype = task->input->dtype;
    if (!slot->has_total || block->binomial->chance == 1)
        return thin_values(task, number, block, error);
    double left_out = round(slot->total - af_kept_sum(slot->values, dtype, slot->length));
    AF_TRY(thin_values(task, number, block, error));
    if (left_out > 0 && left_out <= LARGEST_COUNT)
        left_out = (double)af_draw_binomial(block->binomial, (int64_t)left_out, block->key,
                                            LEFT_OUT_COLUMN);
    slot->total = af_kept_sum(slot->values, dtype, slot->length) + left_out;
    return ANNFEED_OK;
}

static annfeed_status thin_rows(const af_stage_task *task, annfeed_error *error)
{
    const annfeed_transforms *asked = task->stage->transforms;
    af_binomial of_row = {0};
    af_thinning_block block = {.binomial = task->stage->state ? task->stage->state : &of_row};
    for (int64_t row = task->first; row < task->end; row++) {
        if (row + 1 < task->end) { /* slots lie far apart, and may span two cache lines */
            __builtin_prefetch(&af_stage_slot(task, row + 1)->length);
            __builtin_prefetch(&af_stage_slot(task, row + 1)->has_total);
        }
        /* A row has one chance in all its matrices, whose molecules go their own ways. */
        uint64_t key = af_stage_key(task, row, AF_DRAW_THINNING);
        double share = (double)(af_random(key, 0) >> 11) * 0x1p-53;
        if (!task->stage->state)
            af_kernels->tabulate_binomial(&of_row,
                                          asked->thin + share * (asked->thin_up_to - asked->thin));
        block.key = af_random(key, 1 + task->stage->input);
        AF_TRY(thin_row(task, row, &block, error));
    }
    return ANNFEED_OK;
}

static annfeed_status check_batch(const af_stage *stage, const annfeed_batch *batch,
                                  annfeed_error *error)
{
    const annfeed_matrix *x = annfeed_batch_matrix(batch);
    stretch part = {stage, annfeed_batch_rows(batch)[0], x->dtype, x->values};
    double count;
    for (size_t at = 0; at < (size_t)af_min(x->nnz, AF_THINNING_BLOCK); at++)
        AF_TRY(read_count(part, at, &count, error));
    return ANNFEED_OK;
}

/* Some of the chosen rows from all over, and the first in each dataset. Returns their number. */
static int64_t choose_sample(const annfeed_source *source, const af_mask *chosen, int64_t *rows)
{
    int64_t count = 0;
    for (int64_t i = 0; i < SAMPLED_ROWS; i++)
        af_mask_select(chosen, chosen->count * i / SAMPLED_ROWS, 1, &rows[count++]);
    size_t datasets = af_min_size(source->dataset_count, SAMPLED_DATASETS);
    for (size_t i = 0; i < datasets; i++) {
        int64_t start = source->starts[source->dataset_count * i / datasets];
        int64_t low = 0, high = chosen->count - 1, row;
        while (low < high) {
            int64_t middle = low + (high - low) / 2;
            af_mask_select(chosen, middle, 1, &row);
            if (row < start)
                low = middle + 1;
            else
                high = middle;
        }
        af_mask_select(chosen, low, 1, &rows[count++]);
    }
    return count;
}

/* Data that is no counts at all is refused at once, and not when an epoch gets to it. */
static annfeed_status check_sample(const af_stage *stage, const af_mask *chosen,
                                   annfeed_error *error)
{
    const annfeed_source *source = stage->source;
    int64_t rows[SAMPLED_ROWS + SAMPLED_DATASETS], ones[AF_COUNT(rows)];
    int64_t count = choose_sample(source, chosen, rows);
    for (int64_t i = 0; i < count; i++)
        ones[i] = 1;
    annfeed_loader *loader = NULL;
    annfeed_epoch *epoch = NULL;
    annfeed_loader_options options = {.threads = 1, .canonical = true, .buffered_io = true};
    annfeed_status status;
    AF_CHECK(annfeed_loader_create((annfeed_source *)source, &options, &loader, error));
    AF_CHECK(annfeed_epoch_begin(loader, NULL, &epoch, error));
    status = annfeed_epoch_submit(epoch, rows, ones, count, error);
    for (int64_t i = 0; i < count && status == ANNFEED_OK; i++) {
        annfeed_batch *batch;
        AF_CHECK(annfeed_epoch_next(epoch, &batch, error));
        status = check_batch(stage, batch, error);
        annfeed_batch_free(batch);
    }
done:
    annfeed_epoch_free(epoch);
    annfeed_loader_free(loader);
    return status;
}

annfeed_status af_declare_thinning_stage(af_stage *stage, annfeed_error *error)
{
    double low = stage->transforms->thin, high = stage->transforms->thin_up_to;
    if (low == 0 && high == 0)
        return ANNFEED_OK;
    high = high == 0 ? low : high;
    if (!(low >= 0 && low <= high && high <= 1))
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "thin must be between 0 and 1, and a range must ascend");
    AF_TRY(af_stage_needs_real_numbers(stage, error));
    if (low == high) {
        AF_TRY(AF_KEEP(stage->state, af_allocate(1, sizeof(af_binomial)), error));
        stage->free_state = free;
        af_kernels->tabulate_binomial(stage->state, low);
    }
    stage->needs.sums_repeats = stage->draws = true;
    stage->check_rows = check_sample;
    stage->run = thin_rows;
    return ANNFEED_OK;
}
