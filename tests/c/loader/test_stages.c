/* The stage interface: several stages, several outputs, and inputs other than X. */
#include "annfeed/annfeed.h"
#include "load/transform/stage.h"
#include "support/outcome.h"

enum {
    ROWS = 90,
    LONGEST = 4,
    INPUTS = 2,
};

static annfeed_error error;
static unsigned replaced_inputs; /* a bit for each */

static const char *const SUMS[INPUTS] = {"sums/x", "sums/layer"};
static const char *const NEGATED[INPUTS] = {"negated/x", "negated/layer"};
static size_t output_count; /* of each stage: the sums, and perhaps the negated values */

static struct {
    int32_t values[ROWS * LONGEST];
    int32_t indices[ROWS * LONGEST];
    int32_t indptr[ROWS + 1];
} stored[INPUTS];

static annfeed_status sum_and_negate(const af_stage_task *task, annfeed_error *unused)
{
    (void)unused;
    const annfeed_matrix *negated = task->outputs[1];
    for (int64_t row = task->first; row < task->end; row++) {
        const af_row_slot *slot = af_stage_slot(task, row);
        const int32_t *values = slot->values;
        int64_t sum = 0;
        for (int64_t i = 0; i < slot->length; i++) {
            sum += values[i];
            if (negated)
                ((int64_t *)negated->values)[((int32_t *)negated->indptr)[row] + i] = -values[i];
        }
        ((int64_t *)task->outputs[0]->values)[row] = sum;
    }
    return ANNFEED_OK;
}

/* The linker takes this in place of the library's own. */
annfeed_status af_declare_value_stage(af_stage *stage, annfeed_error *unused)
{
    (void)unused;
    annfeed_matrix sums = {.dtype = ANNFEED_INT64, .ndim = 1, .shape = {ROWS}};
    stage->outputs[0] = (af_stage_output){SUMS[stage->input], .form = sums};
    stage->outputs[1] = (af_stage_output){NEGATED[stage->input], .form = stage->source->x.about};
    stage->outputs[1].form.dtype = ANNFEED_INT64;
    stage->output_count = output_count;
    stage->replaces_input = replaced_inputs >> stage->input & 1;
    stage->run = sum_and_negate;
    return ANNFEED_OK;
}

static annfeed_source *make_source(int input)
{
    int32_t nnz = 0;
    for (int32_t row = 0; row < ROWS; row++) {
        for (int32_t i = 0; i < (row + input) % (LONGEST + 1); i++, nnz++) {
            stored[input].indices[nnz] = 2 * i + row % 2;
            stored[input].values[nnz] = 1000 * input + 7 * row + i + 1;
        }
        stored[input].indptr[row + 1] = nnz;
    }
    annfeed_matrix matrix = {.layout = ANNFEED_CSR,
                             .dtype = ANNFEED_INT32,
                             .ndim = 2,
                             .shape = {ROWS, (int64_t)2 * LONGEST},
                             .nnz = nnz,
                             .values = stored[input].values,
                             .indices_dtype = ANNFEED_INT32,
                             .indices = stored[input].indices,
                             .indptr_dtype = ANNFEED_INT32,
                             .indptr = stored[input].indptr};
    annfeed_dataset *dataset;
    annfeed_source *source;
    assert_succeeds(annfeed_dataset_wrap("counts", &matrix, NULL, &dataset, &error));
    assert_succeeds(annfeed_source_create(&dataset, 1, NULL, &source, &error));
    annfeed_dataset_free(dataset);
    return source;
}

static const annfeed_matrix *named(const annfeed_loader *loader, const annfeed_batch *batch,
                                   const char *name)
{
    for (size_t i = 0; i < annfeed_loader_output_count(loader); i++) {
        if (strcmp(annfeed_loader_output(loader, i)->name, name) == 0)
            return annfeed_batch_output(batch, i);
    }
    return NULL;
}

static void check_input(const annfeed_loader *loader, const annfeed_batch *batch, int input)
{
    const annfeed_matrix *kept = named(loader, batch, input ? "arrays/0" : "X");
    const annfeed_matrix *sums = named(loader, batch, SUMS[input]);
    const annfeed_matrix *negated = named(loader, batch, NEGATED[input]);
    assert_int_equal(kept == NULL, replaced_inputs >> input & 1);
    assert_int_equal(negated != NULL, output_count == 2);
    for (int64_t place = 0; place < sums->shape[0]; place++) {
        const int32_t *ends = &stored[input].indptr[annfeed_batch_rows(batch)[place]];
        int64_t sum = 0;
        for (int32_t at = ends[0]; at < ends[1]; at++) {
            int32_t value = stored[input].values[at];
            sum += value;
            if (kept) {
                int32_t found = ((int32_t *)kept->indptr)[place] + at - ends[0];
                assert_int_equal(((int32_t *)kept->values)[found], value);
            }
            if (negated) {
                int32_t found = ((int32_t *)negated->indptr)[place] + at - ends[0];
                assert_int_equal(((int64_t *)negated->values)[found], -value);
                assert_int_equal(((int32_t *)negated->indices)[found], stored[input].indices[at]);
            }
        }
        assert_int_equal(((int64_t *)sums->values)[place], sum);
    }
}

/* The batches are checked last, so that none may share memory with a later one. */
static void check_epoch(int threads)
{
    annfeed_source *sources[INPUTS] = {make_source(0), make_source(1)};
    annfeed_loader_options options = {.threads = threads, .arrays = sources + 1, .array_count = 1};
    annfeed_plan_options order = {
        .end_row = ROWS, .shuffle = true, .chunk_size = 3, .preload_nchunks = 6, .batch_size = 9};
    annfeed_loader *loader;
    annfeed_plan *plan;
    annfeed_epoch *epoch;
    annfeed_batch *batches[ROWS / 9];
    assert_succeeds(annfeed_loader_create(sources[0], &options, &loader, &error));
    assert_succeeds(annfeed_plan_create(&order, &plan, &error));
    assert_succeeds(annfeed_epoch_begin(loader, plan, &epoch, &error));
    for (size_t i = 0; i < AF_COUNT(batches); i++)
        assert_succeeds(annfeed_epoch_next(epoch, &batches[i], &error));
    annfeed_epoch_free(epoch);
    for (size_t i = 0; i < AF_COUNT(batches); i++) {
        for (int input = 0; input < INPUTS; input++)
            check_input(loader, batches[i], input);
        annfeed_batch_free(batches[i]);
    }
    annfeed_plan_free(plan);
    annfeed_loader_free(loader);
    for (int input = 0; input < INPUTS; input++)
        annfeed_source_free(sources[input]);
}

static void each_stages_outputs_arrive_by_name_beside_or_in_place_of_its_input(void **state)
{
    (void)state;
    for (output_count = 1; output_count <= 2; output_count++) {
        for (replaced_inputs = 0; replaced_inputs < 1U << INPUTS; replaced_inputs++) {
            check_epoch(1);
            check_epoch(3);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_stages_outputs_arrive_by_name_beside_or_in_place_of_its_input),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
