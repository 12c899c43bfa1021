#include "shuffle/passes/task.h"

#include <inttypes.h>
#include <stdio.h>

#include "shuffle/prepare/transpose.h"
#include "shuffle/repeats/fingerprints.h"

/* NULL unless the task's matrix is still CSC. */
static af_matrix *untransposed(const af_shuffle_job *job, af_shuffle_task task)
{
    size_t parts = job->join.part_count;
    size_t number = (size_t)task.number;
    annfeed_dataset *dataset = job->join.matrices[number / parts].shares[number % parts].dataset;
    return dataset && dataset->matrix.about.layout == ANNFEED_CSC ? &dataset->matrix : NULL;
}

int64_t af_task_count(const af_shuffle_job *job, af_task_phase phase)
{
    if (phase == AF_TAKING_IN)
        return (int64_t)job->streams.count;
    if (!job->streams.are_in_use && job->streams.count > 0)
        return 0;
    if (phase == AF_TRANSPOSING)
        return (int64_t)(job->join.matrix_paths.count * job->join.part_count);
    return phase == AF_READING ? job->budget.segment_count : af_dataset_count(&job->order);
}

int64_t af_task_rows(const af_shuffle_job *job, af_shuffle_task task)
{
    const int64_t *starts = job->budget.segment_starts;
    if (task.phase == AF_TAKING_IN)
        return 0;
    if (task.phase == AF_READING)
        return starts[task.number + 1] - starts[task.number];
    if (task.phase == AF_WRITING)
        return af_dataset_length(&job->order, task.number);
    const af_matrix *matrix = untransposed(job, task);
    return matrix ? matrix->about.shape[0] : 0;
}

af_result_name af_task_name(af_shuffle_task task)
{
    static const char *const kinds[AF_TASK_PHASE_COUNT] = {"transposed", "rows", "dataset",
                                                           AF_STREAM_FILE};
    af_result_name name;
    (void)snprintf(name.text, sizeof name.text, "%s-%" PRId64, kinds[task.phase], task.number);
    return name;
}

int64_t af_task_id(af_shuffle_task task)
{
    return task.number * AF_TASK_PHASE_COUNT + task.phase;
}

annfeed_status af_task_of_id(const af_shuffle_job *job, int64_t id, af_shuffle_task *task,
                             annfeed_error *error)
{
    *task = (af_shuffle_task){(af_task_phase)((uint64_t)id % AF_TASK_PHASE_COUNT),
                              id / AF_TASK_PHASE_COUNT};
    if (id < 0 || task->number >= af_task_count(job, task->phase))
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "this shuffle has no task %" PRId64, id);
    return ANNFEED_OK;
}

static size_t note_size(const af_shuffle_job *job)
{
    return 2 * job->fields.count * sizeof *job->items;
}

static void add_items(af_shuffle_job *job, const af_spill *segment)
{
    for (size_t i = 0; i < note_size(job) / sizeof *job->items; i++)
        job->items[i] += (int64_t)af_load64(af_spill_note(segment).data + i * sizeof *job->items);
}

static annfeed_status read_segment(af_shuffle_job *job, af_parallel *parallel,
                                   const af_loads *loads, af_spill_memory *memory,
                                   af_shuffle_task task, const char *folder, annfeed_error *error)
{
    af_result_name name = af_task_name(task);
    int64_t buckets = af_fingerprint_bucket(&job->order) + 1;
    af_spill **held = &job->segments[task.number];
    af_spill_writer *writer;
    annfeed_status status;
    AF_CHECK(af_spill_create(folder, name.text, buckets, &writer, error));
    af_spill_place(writer, memory, job->budget.bypasses_cache);
    AF_CHECK(af_distribute(job, parallel, loads, task.number, writer, error));
    if (af_spill_is_held(writer)) {
        AF_CHECK(af_spill_open_held(writer, held, error));
        add_items(job, *held);
    }
done:
    af_spill_writer_free(writer);
    return status;
}

annfeed_status af_task_perform(af_shuffle_job *job, af_parallel *parallel, af_loads *loads,
                               af_spill_memory *memory, af_shuffle_task task, const char *folder,
                               annfeed_error *error)
{
    af_result_name name = af_task_name(task);
    if (task.phase == AF_TAKING_IN)
        return af_streams_write(&job->streams, (size_t)task.number, folder, &job->options, error);
    if (task.phase == AF_TRANSPOSING) {
        const af_matrix *matrix = untransposed(job, task);
        af_parallel_rest(parallel);
        return matrix ? af_transpose_write(parallel, job->options.memory / AF_SURVEY_DIVISOR,
                                           folder, name.text, matrix, error)
                      : ANNFEED_OK;
    }
    AF_TRY(af_loads_provide(job, loads, error));
    return task.phase == AF_READING
               ? read_segment(job, parallel, loads, memory, task, folder, error)
               : af_collect(job, parallel, loads, task.number, folder, error);
}

static annfeed_status open_segment(af_shuffle_job *job, int64_t segment, const char *name,
                                   annfeed_error *error)
{
    af_spill **spill = &job->segments[segment];
    AF_TRY(af_spill_reopen(job->scratch, name, note_size(job), spill, error));
    if (job->budget.bypasses_cache)
        af_spill_read_directly(*spill);
    add_items(job, *spill);
    return ANNFEED_OK;
}

annfeed_status af_task_open_result(af_shuffle_job *job, af_shuffle_task task, annfeed_error *error)
{
    af_result_name name = af_task_name(task);
    if (task.phase == AF_TAKING_IN)
        return af_streams_awaits(&job->streams, (size_t)task.number)
                   ? af_streams_load(&job->streams, (size_t)task.number, error)
                   : ANNFEED_OK;
    if (task.phase == AF_READING)
        return job->segments[task.number] ? ANNFEED_OK
                                          : open_segment(job, task.number, name.text, error);
    af_matrix *matrix = untransposed(job, task);
    return matrix ? af_transpose_open(job->scratch, name.text, matrix, error) : ANNFEED_OK;
}
