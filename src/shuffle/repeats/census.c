#include "shuffle/repeats/census.h"

#include "base/random.h"
#include "shuffle/repeats/value_sum.h"

enum {
    SKETCHED_BYTES = 512 /* from the middle of a row, since an image's edge may be blank */
};

typedef struct {
    const af_census *census;
    af_parallel *parallel;
    /* If sums are wanted by row: those of one part, for one label and one kind of matrix. */
    _Atomic uint64_t *row_sums;
    int64_t part;
    int32_t label;
    bool takes_x;
} summing_input;

annfeed_status af_census_add(af_census *census, af_bytes label, int64_t rows, int32_t *number,
                             annfeed_error *error)
{
    AF_TRY(af_dictionary_add(&census->labels, label, number, error));
    if ((size_t)*number == census->rows.size / sizeof rows)
        AF_TRY(af_buffer_append(&census->rows, &(int64_t){0}, sizeof rows, error));
    ((int64_t *)census->rows.data)[*number] += rows;
    census->all_rows += rows;
    return ANNFEED_OK;
}

const af_column *af_census_labels(const af_census *census, size_t part)
{
    const af_shuffle_job *job = census->job;
    if (!census->input->file->is_collection)
        return NULL;
    const af_column *column = af_dataframe_column(job->inputs.parts[part].obs, AF_SOURCE_COLUMN);
    for (size_t i = 0; i < job->join.matrix_paths.count; i++) {
        if (job->join.matrices[i].stack->parts[part].matrix->about.layout == ANNFEED_CSC)
            return NULL;
    }
    return column && af_column_dtype(column) == ANNFEED_STRING ? column : NULL;
}

static annfeed_status count_labels(af_census *census, size_t part, af_parallel *parallel,
                                   annfeed_error *error)
{
    const af_inputs *inputs = &census->job->inputs;
    af_column_scan scan = {.column = af_census_labels(census, part)};
    annfeed_status status = ANNFEED_OK;
    while (scan.column && af_column_scan_next(&scan, &status, error)) {
        AF_CHECK(af_parallel_report(parallel, error));
        annfeed_values labels = af_nullable_view(&scan.entries);
        for (int64_t i = 0; i < labels.length; i++) {
            if (af_is_kept(&inputs->kept, inputs->parts[part].first_stored + scan.rows[i]))
                AF_CHECK(af_census_add(census, af_item(&labels, i), 1, &(int32_t){0}, error));
        }
    }
done:
    af_column_scan_free(&scan);
    return status;
}

annfeed_status af_census_count(af_census *census, af_parallel *parallel, annfeed_error *error)
{
    for (size_t i = 0; i < census->input->part_count; i++)
        AF_TRY(count_labels(census, census->input->first_part + i, parallel, error));
    return ANNFEED_OK;
}

static annfeed_status sum_part(void *context, int64_t task, af_thread_tools *tools,
                               annfeed_error *error)
{
    const summing_input *work = context;
    const af_census *census = work->census;
    const af_joined *join = &census->job->join;
    bool is_collection = census->input->file->is_collection;
    size_t part = census->input->first_part + (size_t)(work->part + task);
    const af_column *column = af_census_labels(census, part);
    if (is_collection && !column)
        return ANNFEED_OK;
    for (size_t i = 0; i < join->matrix_paths.count; i++) {
        bool is_x = &join->matrices[i] == af_joined_x(join);
        bool by_row = work->row_sums != NULL;
        if (by_row && is_x != work->takes_x)
            continue;
        const af_stack *stack = join->matrices[i].stack;
        bool *is_summed;
        AF_TRY(af_find_summed_genes(stack, &is_summed, error));
        af_value_sum summing = {stack->parts[part],
                                i,
                                work->label == AF_ALL_LABELS ? NULL : column,
                                &census->labels,
                                by_row ? work->row_sums : census->sums[!is_x],
                                by_row,
                                work->label,
                                &stack->about,
                                is_summed,
                                &census->job->inputs.kept,
                                census->job->inputs.parts[part].first_stored};
        annfeed_status status = af_sum_matrix(&summing, work->parallel, tools, error);
        free(is_summed);
        AF_TRY(status);
    }
    return ANNFEED_OK;
}

annfeed_status af_census_sum(af_census *census, int32_t label, af_parallel *parallel, uint64_t *sum,
                             annfeed_error *error)
{
    if (!census->sums[0]) {
        for (size_t i = 0; i < AF_COUNT(census->sums); i++)
            AF_TRY(AF_NEW(census->sums[i], census->labels.keys.length, error));
        AF_TRY(af_parallel_run(parallel, (int64_t)census->input->part_count, sum_part,
                               &(summing_input){census, .parallel = parallel}, error));
    }
    int64_t end = label == AF_ALL_LABELS ? census->labels.keys.length : label + 1;
    *sum = 0;
    for (size_t i = 0; i < AF_COUNT(census->sums) && *sum == 0; i++) {
        for (int64_t each = af_max(label, 0); each < end; each++)
            *sum += census->sums[i][each];
    }
    return ANNFEED_OK;
}

static annfeed_status append_row_sums(af_census *census, summing_input work, annfeed_error *error)
{
    int64_t rows =
        census->job->inputs.parts[census->input->first_part + (size_t)work.part].obs->row_count;
    AF_TRY(AF_NEW(work.row_sums, rows, error));
    annfeed_status status = af_parallel_run(work.parallel, 1, sum_part, &work, error);
    for (int64_t row = 0; status == ANNFEED_OK && row < rows; row++) {
        uint64_t sum = work.row_sums[row];
        if (sum != 0)
            status = af_buffer_append(&census->row_sums, &sum, sizeof sum, error);
    }
    free((void *)work.row_sums);
    return status;
}

static int compare_sums(const void *a, const void *b)
{
    return (af_load64(a) > af_load64(b)) - (af_load64(a) < af_load64(b));
}

annfeed_status af_census_sum_rows(af_census *census, int32_t label, af_parallel *parallel,
                                  annfeed_error *error)
{
    af_buffer *sums = &census->row_sums;
    if (sums->size > 0 && census->row_sums_label == label)
        return ANNFEED_OK;
    sums->size = 0;
    census->row_sums_label = label;
    for (int pass = 0; pass < 2 && sums->size == 0; pass++) {
        summing_input work = {census, parallel, .label = label, .takes_x = pass == 0};
        for (; work.part < (int64_t)census->input->part_count; work.part++)
            AF_TRY(append_row_sums(census, work, error));
    }
    if (sums->size > 0)
        qsort(sums->data, sums->size / sizeof(uint64_t), sizeof(uint64_t), compare_sums);
    return ANNFEED_OK;
}

annfeed_status af_census_want_sketches(af_census *census, annfeed_error *error)
{
    return census->sketches ? ANNFEED_OK
                            : AF_NEW(census->sketches, census->labels.keys.length + 1, error);
}

/* The first field has the values of the first matrix. */
static uint64_t hash_row(const af_row_fields *fields, const af_row_group *group, int64_t row)
{
    af_bytes values = af_group_bytes(fields, group, row, 0);
    size_t size = af_min_size(values.size, SKETCHED_BYTES);
    return af_hash(values.size, (af_bytes){values.data + (values.size - size) / 2, size});
}

static void add_to_sketch(af_sketch *sketch, uint64_t sum, int64_t rows)
{
    sketch->sum += sum;
    sketch->rows += rows;
}

annfeed_status af_census_sketch(const af_census *census, af_reader *reader, size_t part,
                                int64_t first, const af_row_group *group, annfeed_error *error)
{
    af_sketch *of_all = af_census_sketch_of(census, AF_ALL_LABELS);
    if (!of_all)
        return ANNFEED_OK;
    const af_column *column = af_census_labels(census, part);
    int64_t *rows = NULL;
    af_nullable_values entries = {0};
    annfeed_status status = ANNFEED_OK;
    if (column) {
        AF_CHECK(AF_NEW(rows, group->count, error));
        af_list_stored_rows(&census->job->inputs, part, first, group->count, rows);
        AF_CHECK(
            af_column_read_as(reader, column, rows, group->count, ANNFEED_STRING, &entries, error));
    }
    annfeed_values labels = af_nullable_view(&entries);
    uint64_t sum = 0;
    int64_t count = 0;
    for (int64_t i = 0; i < group->count; i++) {
        int32_t label = column ? af_dictionary_find(&census->labels, af_item(&labels, i)) : 0;
        if (label < 0)
            continue;
        uint64_t hash = hash_row(&census->job->fields, group, i);
        add_to_sketch(&of_all[label - AF_ALL_LABELS], hash, 1);
        sum += hash;
        count++;
    }
    add_to_sketch(of_all, sum, count);
done:
    af_nullable_free(&entries);
    free(rows);
    return status;
}

/* Of a file's first matrix, if that is sparse; else -1. */
static int64_t stored_values(const af_census *census)
{
    const af_joined *join = &census->job->join;
    if (census->input->file->is_collection || join->matrix_paths.count == 0)
        return -1;
    const af_matrix *matrix = join->matrices[0].stack->parts[census->input->first_part].matrix;
    return matrix->about.layout == ANNFEED_DENSE ? -1 : matrix->values->shape[0];
}

bool af_census_may_match(const af_census *a, int32_t a_label, const af_census *b, int32_t b_label)
{
    const af_sketch *of_a = af_census_sketch_of(a, a_label);
    const af_sketch *of_b = af_census_sketch_of(b, b_label);
    if (of_a->rows == af_census_rows(a, a_label) && of_b->rows == af_census_rows(b, b_label))
        return of_a->sum == of_b->sum;
    /* Workers, or an interrupted run, have read some of the rows. */
    int64_t counts[] = {stored_values(a), stored_values(b)};
    return counts[0] < 0 || counts[1] < 0 || counts[0] == counts[1];
}

void af_census_free(af_census *census)
{
    af_dictionary_free(&census->labels);
    af_buffer_free(&census->rows);
    af_buffer_free(&census->row_sums);
    free(census->sketches);
    free((void *)census->sums[0]);
    free((void *)census->sums[1]);
}
