#include "shuffle/passes/loads.h"

/* The tasks that fill one load and those that write out the one before it. */
typedef struct {
    const af_pass *pass;
    void *context;
    af_rows *filled;
    int64_t filling;
    int64_t writing;
    _Atomic int64_t filling_ended;
} round_of_tasks;

annfeed_status af_loads_provide(const af_shuffle_job *job, af_loads *loads, annfeed_error *error)
{
    for (int i = 0; i < job->budget.load_count; i++) {
        if (!loads->rows[i])
            AF_TRY(af_rows_create(&job->fields, job->budget.rows_bytes, &loads->rows[i], error));
    }
    return ANNFEED_OK;
}

void af_loads_free(af_loads *loads)
{
    for (size_t i = 0; i < AF_COUNT(loads->rows); i++)
        af_rows_free(loads->rows[i]);
    *loads = (af_loads){0};
}

/* The two kinds take turns evenly. A quarter of the writing is left for last, to keep the other
 * threads busy while one sorts. */
static int64_t filling_before(const round_of_tasks *round, int64_t task)
{
    int64_t mixed = af_max(round->filling + round->writing - round->writing / 4, 1);
    return af_divide_up(af_min(task, mixed) * round->filling, mixed);
}

static annfeed_status run_task(void *context, int64_t task, af_thread_tools *tools,
                               annfeed_error *error)
{
    round_of_tasks *round = context;
    int64_t earlier = filling_before(round, task);
    if (filling_before(round, task + 1) == earlier)
        return round->pass->write(round->context, task - earlier, tools, error);
    AF_TRY(round->pass->fill(round->context, earlier, tools, error));
    if (++round->filling_ended == round->filling)
        af_rows_sort(round->filled);
    return ANNFEED_OK;
}

annfeed_status af_pass_run(const af_pass *pass, void *context, af_parallel *parallel,
                           const af_loads *loads, annfeed_error *error)
{
    bool has_two = loads->rows[1] != NULL;
    int64_t writing = 0;
    for (size_t turn = 0;; turn ^= has_two) {
        round_of_tasks round = {pass, context, loads->rows[turn], .writing = writing};
        af_rows_clear(round.filled);
        AF_TRY(pass->plan_filling(context, round.filled, &round.filling, error));
        if (round.filling == AF_NO_MORE_LOADS)
            return af_parallel_run(parallel, writing, pass->write, context, error);
        AF_TRY(af_parallel_run(parallel, round.filling + writing, run_task, &round, error));
        AF_TRY(pass->plan_writing(context, round.filled, &writing, error));
        if (!has_two) {
            AF_TRY(af_parallel_run(parallel, writing, pass->write, context, error));
            writing = 0;
        }
    }
}
