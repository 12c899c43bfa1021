/* Takes each row through the steps, and writes its sequence. */
#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "load/tokens/tokenizer.h"

enum {
    IDS,
    MASK,
    VALUES,
};

/* A row before its padding. */
typedef struct {
    int64_t *ids;
    bool *mask;
    float *values;
} sequence;

/* Enough for every step on the longest row of the task. */
static size_t capacity_for(const af_stage_task *task, const af_tokenizer *tokenizer)
{
    const annfeed_tokens *options = &tokenizer->options;
    int64_t most = af_max(af_max(options->length, options->bins), AF_LEAST_TOKEN_CAPACITY);
    most = af_max(most, (int64_t)(options->fill ? tokenizer->id_count : tokenizer->shared_count));
    for (int64_t row = task->first; row < task->end; row++)
        most = af_max(most, af_stage_slot(task, row)->length);
    most += (int64_t)options->first_count;
    /* An odd number of lines, so that the arrays do not all start in the same sets of the cache. */
    return af_round_up((size_t)most + AF_TOKEN_SLACK, 1024) + AF_LINE_BYTES / sizeof(uint32_t) * 5;
}

static void *next_array(uint8_t **memory, size_t capacity, size_t size)
{
    void *array = *memory;
    *memory += capacity * size;
    return array;
}

static annfeed_status make_room(const af_stage_task *task, af_token_row *row, sequence *line,
                                annfeed_error *error)
{
    size_t capacity = row->capacity = capacity_for(task, row->tokenizer);
    size_t item_bytes = 4 * sizeof(double) + (5 + AF_TOKEN_SPARES) * sizeof(float) +
                        sizeof(uint16_t) + sizeof(bool);
    af_buffer *buffer = &task->scratch->values;
    AF_TRY(af_buffer_resize(buffer, capacity * item_bytes + AF_LINE_BYTES, error));
    uint8_t *memory = buffer->data + -(uintptr_t)buffer->data % AF_LINE_BYTES;
#define PLACE(array) ((array) = next_array(&memory, capacity, sizeof *(array)))
    PLACE(row->genes.columns);
    PLACE(row->genes.ids);
    PLACE(row->genes.amounts);
    PLACE(row->values);
    PLACE(row->order);
    for (size_t i = 0; i < AF_COUNT(row->spare); i++)
        PLACE(row->spare[i]);
    for (size_t i = 0; i < AF_COUNT(row->wide_spare); i++)
        PLACE(row->wide_spare[i]);
    PLACE(line->ids);
    PLACE(line->values);
    PLACE(row->counts);
    PLACE(line->mask);
#undef PLACE
    row->chosen_ids = line->ids + row->tokenizer->options.first_count;
    row->chosen_values = line->values + row->tokenizer->options.first_count;
    return ANNFEED_OK;
}

static void move_gene(af_expressed *genes, size_t from, size_t to)
{
    genes->columns[to] = genes->columns[from];
    genes->ids[to] = genes->ids[from];
    genes->amounts[to] = genes->amounts[from];
}

/* A dense row has NaN for the genes that its input lacks. */
static void drop_unmeasured(af_token_row *row)
{
    af_expressed *genes = &row->genes;
    size_t kept = 0;
    for (size_t i = 0; i < genes->count; i++) {
        move_gene(genes, i, kept);
        kept += row->measured[genes->columns[i]] || !isnan(genes->amounts[i]);
    }
    genes->count = kept;
}

static void take_genes(const af_stage_task *task, int64_t number, af_token_row *row)
{
    af_sparse_row stored = af_stage_row(task, number);
    if (task->input->layout == ANNFEED_DENSE) {
        stored.indices = NULL;
    } else if (stored.index_dtype != ANNFEED_INT32) {
        af_cast(stored.indices, stored.index_dtype, row->spare[0], ANNFEED_INT32, stored.length);
        stored.indices = row->spare[0];
    }
    if (stored.dtype != ANNFEED_FLOAT32 && stored.dtype != ANNFEED_FLOAT64) {
        annfeed_dtype exact =
            annfeed_dtype_size(stored.dtype) < sizeof(float) ? ANNFEED_FLOAT32 : ANNFEED_FLOAT64;
        af_cast(stored.values, stored.dtype, row->wide_spare[0], exact, stored.length);
        stored.values = row->wide_spare[0];
        stored.dtype = exact;
    }
    af_kernels->take_expressed(&stored, row->tokenizer->id_of, &row->genes);
    if (row->measured && task->input->layout == ANNFEED_DENSE)
        drop_unmeasured(row);
}

/* A sum takes the place of the first of its genes. */
static void sum_shared_ids(af_token_row *row)
{
    af_expressed *genes = &row->genes;
    uint32_t *ends = row->spare[0]; /* for each such id, one more than its place */
    memset(ends, 0, row->tokenizer->shared_count * sizeof *ends);
    size_t kept = 0;
    for (size_t i = 0; i < genes->count; i++) {
        int32_t shared = row->tokenizer->shared_of[genes->columns[i]];
        if (shared >= 0 && ends[shared]) {
            genes->amounts[ends[shared] - 1] += genes->amounts[i];
            continue;
        }
        move_gene(genes, i, kept++);
        if (shared >= 0)
            ends[shared] = (uint32_t)kept;
    }
    genes->count = kept;
}

/* Rounds the amounts to the values, and fails unless they can be counts or the like. */
static annfeed_status check_amounts(const af_stage_task *task, int64_t number, af_token_row *row,
                                    annfeed_error *error)
{
    const af_expressed *genes = &row->genes;
    if (af_kernels->round_amounts(genes->amounts, genes->count, row->values))
        return ANNFEED_OK;
    size_t at = 0;
    while (genes->amounts[at] > 0 && row->values[at] <= FLT_MAX)
        at++;
    return af_stage_fail(task->stage, task->rows[number], error,
                         "has the value %g in column %" PRIu32 ", but tokens need values of 0 or "
                         "more that fit in float32; give the counts as x",
                         genes->amounts[at], genes->columns[at]);
}

static bool can_be_scaled(const af_token_row *row)
{
    return row->transform.scale > 0 && row->transform.scale <= DBL_MAX;
}

static annfeed_status find_values(const af_stage_task *task, int64_t number, af_token_row *row,
                                  annfeed_error *error)
{
    AF_TRY(check_amounts(task, number, row, error));
    if (row->tokenizer->shared_count) {
        sum_shared_ids(row);
        AF_TRY(check_amounts(task, number, row, error));
    }
    const af_transform *transform = &row->transform;
    if (!can_be_scaled(row))
        return af_stage_fail(task->stage, task->rows[number], error,
                             "cannot be normalised, since its sum is negative or not finite; give "
                             "the counts as x, or leave out normalize_total");
    if (!row->tokenizer->options.bins && af_changes_values(row))
        (void)af_transform_values(row->values, ANNFEED_FLOAT32, (int64_t)row->genes.count,
                                  transform, row->values);
    return ANNFEED_OK;
}

/* The usual row of counts is ranked where it lies. False, with nothing done, for any other. */
static bool rank_as_stored(const af_stage_task *task, int64_t number, af_token_row *row)
{
    af_sparse_row stored = af_stage_row(task, number);
    size_t count = (size_t)stored.length;
    if (task->input->layout == ANNFEED_DENSE || stored.index_dtype != ANNFEED_INT32 ||
        row->tokenizer->shared_count > 0 || row->tokenizer->options.fill ||
        af_ranks_by_values(row) || !can_be_scaled(row) ||
        !af_suits_rank_table(row, stored.values, stored.dtype, count))
        return false;
    af_rank_by_table(row, stored.indices, count);
    return true;
}

static annfeed_status choose_tokens(const af_stage_task *task, int64_t number, af_token_row *row,
                                    annfeed_error *error)
{
    row->key = task->stage->draws ? af_stage_key(task, number, AF_DRAW_TOKENS) : 0;
    row->transform = af_stage_transform(task, number, (af_output){.dtype = ANNFEED_FLOAT32});
    if (rank_as_stored(task, number, row))
        return ANNFEED_OK;
    AF_TRY(af_stage_measured(task, number, &row->measured, error));
    take_genes(task, number, row);
    AF_TRY(find_values(task, number, row, error));
    if (row->tokenizer->options.bins)
        af_bin_values(row);
    af_choose_genes(row);
    return ANNFEED_OK;
}

/* Returns the number of tokens. */
static size_t put_together(af_token_row *row, sequence line)
{
    const annfeed_tokens *options = &row->tokenizer->options;
    size_t first = options->first_count, end = first + row->chosen;
    size_t filled = options->fill ? af_choose_unexpressed(row, line.ids + end) : 0;
    memset(line.values + end, 0, filled * sizeof *line.values);
    end += filled;
    for (size_t i = 0; i < first + options->last_count; i++) {
        size_t at = i < first ? i : end++;
        line.ids[at] = row->tokenizer->specials[i];
        line.values[at] = options->pad_value;
    }
    memset(line.mask, true, end);
    return end;
}

/* Writes a row of that output: `count` items, which have a line of room after them, and padding. */
static void write_padded(const af_stage_task *task, size_t output, int64_t number, void *items,
                         size_t count, const void *pad)
{
    const annfeed_matrix *matrix = task->outputs[output];
    size_t size = annfeed_dtype_size(matrix->dtype), total = (size_t)matrix->shape[1] * size;
    uint8_t *target = (uint8_t *)matrix->values + (size_t)number * total;
    /* Padding goes with the items up to the end of a cache line, which is then streamed whole. */
    size_t used = count * size;
    size_t done = af_min_size(used + -(uintptr_t)(target + used) % AF_LINE_BYTES, total);
    af_fill_items((uint8_t *)items + used, (int64_t)((done - used) / size), pad, size);
    af_span span = {.dtype = matrix->dtype, .count = (int64_t)(done / size), .items = items};
    af_copy_items(&span, 0, span.count, target,
                  (af_output){.dtype = matrix->dtype, .streaming = task->streaming});
    if (task->streaming) {
        uint64_t pattern;
        af_fill_items(&pattern, (int64_t)(sizeof pattern / size), pad, size);
        size_t lines = (total - done) / AF_LINE_BYTES;
        af_kernels->stream_pattern(target + done, lines, pattern);
        done += lines * AF_LINE_BYTES;
    }
    af_fill_items(target + done, (int64_t)((total - done) / size), pad, size);
}

static annfeed_status tokenize_rows(const af_stage_task *task, annfeed_error *error)
{
    af_token_row row = {.tokenizer = task->stage->state};
    const annfeed_tokens *options = &row.tokenizer->options;
    sequence line;
    AF_TRY(make_room(task, &row, &line, error));
    for (int64_t number = task->first; number < task->end; number++) {
        bool has_next = number + 1 < task->end && task->input->layout != ANNFEED_DENSE;
        row.genes.next = has_next ? af_stage_row(task, number + 1) : (af_sparse_row){0};
        AF_TRY(choose_tokens(task, number, &row, error));
        size_t count = put_together(&row, line);
        write_padded(task, IDS, number, line.ids, count, &options->pad);
        write_padded(task, MASK, number, line.mask, count, &(bool){false});
        write_padded(task, VALUES, number, line.values, count, &options->pad_value);
    }
    return ANNFEED_OK;
}

static void add_output(af_stage *stage, const char *name, annfeed_dtype dtype)
{
    annfeed_matrix form = {.layout = ANNFEED_DENSE, .dtype = dtype, .ndim = 2};
    form.shape[0] = stage->source->x.about.shape[0];
    form.shape[1] = stage->options->tokens->length;
    stage->outputs[stage->output_count++] = (af_stage_output){.name = name, .form = form};
}

annfeed_status af_declare_token_stage(af_stage *stage, annfeed_error *error)
{
    const annfeed_tokens *options = stage->options->tokens;
    if (!options || stage->input > 0)
        return ANNFEED_OK;
    annfeed_dtype dtype = stage->transforms->dtype;
    if (stage->transforms->dense || stage->transforms->mean || (dtype && dtype != ANNFEED_FLOAT32))
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "tokens take the place of X, and their values are float32; leave out dense, "
                       "scale and dtype");
    af_tokenizer *tokenizer = NULL;
    annfeed_status status = af_tokenizer_create(options, stage->source, &tokenizer, error);
    stage->state = tokenizer;
    stage->free_state = af_tokenizer_free;
    AF_TRY(status);
    bool is_ranked = options->choice == ANNFEED_TOKENS_RANKED;
    stage->draws = options->random_ties ||
                   (!is_ranked && (options->fill || options->choice != ANNFEED_TOKENS_FIRST));
    stage->needs.sums_repeats = true;
    /* Draws and sums go by the order of the columns, so as not to depend on that in the file. */
    stage->needs.canonical = !is_ranked || stage->draws || tokenizer->shared_count > 0;
    stage->needs_measured = options->fill || stage->source->x.about.layout == ANNFEED_DENSE;
    stage->replaces_input = true;
    add_output(stage, "tokens/ids", ANNFEED_INT64);
    add_output(stage, "tokens/mask", ANNFEED_BOOL);
    add_output(stage, "tokens/values", ANNFEED_FLOAT32);
    stage->run = tokenize_rows;
    return ANNFEED_OK;
}
