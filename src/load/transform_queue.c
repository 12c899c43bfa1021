#include "load/transform_queue.h"

#include <inttypes.h>
#include <math.h>

#include "base/latch.h"
#include "base/system.h"
#include "kernel/kernel.h"

#define MIN_GROUP_BYTES (4 * AF_MIB)
#define TASK_BYTES (512 * AF_KIB)

enum {
    GROUPS_AHEAD = 2,
    GROUPS_HELD = GROUPS_AHEAD + 1, /* with the one that the consumer has */
};

typedef struct {
    annfeed_batch *batch;
    int64_t first;
    int64_t end;
} row_range;

/* Threads own it from its start until it is done; the consumer after that. */
typedef struct {
    af_transform_queue *queue;
    af_window *window;
    int64_t first; /* batches of that window */
    int64_t end;
    bool streaming;
    af_buffer tasks; /* row_range */
    af_job job;
    af_latch done;
    af_outcome outcome;
} batch_group;

struct af_transform_queue {
    annfeed_loader *loader;
    af_pool *pool;
    af_stage_scratch *scratch; /* one for each thread */
    batch_group groups[GROUPS_AHEAD];

    pthread_mutex_t mutex;               /* for the next five */
    af_window *waiting[AF_WINDOWS_HELD]; /* built, and with batches in no group yet */
    int64_t next_window;
    int64_t next_batch;
    int64_t started;  /* groups */
    int64_t released; /* groups that the consumer has asked beyond */

    int64_t consumed; /* groups whose last batch has been taken */
    int64_t taken;    /* batches of the group after those */
};

/* Returns the room that its values take. As a double that cannot overflow. */
static double size_output(annfeed_matrix *output, const annfeed_matrix *input)
{
    annfeed_dtype dtype = output->dtype;
    if (output->layout != ANNFEED_DENSE)
        *output = *input;
    else if (!af_multiply_fits(output->shape[0], af_row_items(output), &output->nnz))
        output->nnz = INT64_MAX;
    output->dtype = dtype;
    double bytes = (double)output->nnz * (double)annfeed_dtype_size(dtype);
    return ceil(bytes / AF_BATCH_ALIGNMENT) * AF_BATCH_ALIGNMENT;
}

static double size_outputs(const annfeed_loader *loader, annfeed_batch *batch)
{
    double bytes = 0;
    for (size_t s = 0; s < loader->stage_count; s++) {
        const af_stage *stage = &loader->stages[s];
        for (size_t i = 0; i < stage->output_count; i++)
            bytes += size_output(&batch->matrices[stage->outputs[i].matrix],
                                 af_batch_input(loader, batch, stage->input));
    }
    return bytes;
}

static annfeed_status run_stage(const batch_group *self, const af_stage *stage, row_range range,
                                int thread, annfeed_error *error)
{
    const af_window *window = self->window;
    af_stage_task task = {.stage = stage,
                          .first = range.first,
                          .end = range.end,
                          .rows = annfeed_batch_rows(range.batch),
                          .keys = window->keys ? window->keys + range.batch->offset : NULL,
                          .input = af_batch_input(window->loader, range.batch, stage->input),
                          .slots = window->inputs[stage->input].slots,
                          .slot_of_row = window->slot_of_position + range.batch->offset,
                          .streaming = self->streaming,
                          .scratch = &self->queue->scratch[thread]};
    for (size_t i = 0; i < stage->output_count; i++)
        task.outputs[i] = &range.batch->matrices[stage->outputs[i].matrix];
    return stage->run(&task, error);
}

static void run_task(void *context, int64_t number, int thread)
{
    batch_group *self = context;
    annfeed_loader *loader = self->queue->loader;
    row_range range = ((const row_range *)self->tasks.data)[number];
    annfeed_error error;
    int64_t start = af_nanoseconds();
    annfeed_status status = ANNFEED_OK;
    for (size_t i = 0; i < loader->stage_count && status == ANNFEED_OK; i++)
        status = run_stage(self, &loader->stages[i], range, thread, &error);
    af_finish_streaming();
    af_count(&loader->work_nanoseconds, af_nanoseconds() - start);
    af_outcome_note(&self->outcome, status, &error);
}

static void end_group(void *context, int thread)
{
    (void)thread;
    batch_group *self = context;
    const annfeed_loader *loader = self->queue->loader;
    bool keeps_inputs = self->outcome.failed;
    for (size_t i = 0; i < loader->input_count; i++)
        keeps_inputs |= loader->inputs[i].is_handed_out;
    for (int64_t i = self->first; i < self->end && !keeps_inputs; i++) {
        af_slab_release(self->window->batches[i]->slab);
        self->window->batches[i]->slab = NULL;
    }
    af_latch_open(&self->done);
}

static annfeed_status check_memory(const batch_group *self, double bytes, annfeed_error *error)
{
    const annfeed_loader *loader = self->queue->loader;
    double windows = (double)self->window->windows_held * (double)self->window->bytes;
    if (GROUPS_HELD * bytes + windows <= (double)loader->memory_limit)
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_MEMORY,
                   "a transformed batch of %" PRId64 " rows takes %.0f MB and %d exist at a time, "
                   "beside %.0f MB of windows, but this process may use only %.0f MB; lower "
                   "batch_size, or choose fewer genes or a smaller dtype",
                   self->window->batches[self->first]->matrices[0].shape[0], bytes / 1e6,
                   GROUPS_HELD, windows / 1e6, (double)loader->memory_limit / 1e6);
}

/* Gives the outputs of its stages their memory, and cuts its rows into tasks. */
static annfeed_status add_batch(batch_group *self, annfeed_batch *batch, uint8_t **memory,
                                annfeed_error *error)
{
    const annfeed_loader *loader = self->queue->loader;
    size_t touched = 0;
    for (size_t s = 0; s < loader->stage_count; s++) {
        const af_stage *stage = &loader->stages[s];
        touched += af_batch_bytes(af_batch_input(loader, batch, stage->input));
        for (size_t i = 0; i < stage->output_count; i++) {
            annfeed_matrix *output = &batch->matrices[stage->outputs[i].matrix];
            output->values = *memory;
            *memory += af_batch_value_bytes(output);
            touched += af_batch_value_bytes(output);
        }
    }
    int64_t rows = batch->matrices[0].shape[0];
    int64_t step = af_divide_up(rows, (int64_t)(touched / TASK_BYTES) + 1);
    for (int64_t first = 0; first < rows; first += step) {
        row_range range = {batch, first, af_min(first + step, rows)};
        AF_TRY(af_buffer_append(&self->tasks, &range, sizeof range, error));
    }
    return ANNFEED_OK;
}

static annfeed_status lay_out(batch_group *self, double bytes, annfeed_error *error)
{
    AF_TRY(check_memory(self, bytes, error));
    af_slab_pool *pool = self->queue->loader->transformed_slabs;
    af_slab *slab;
    af_slab_pool_begin_window(pool, (size_t)bytes);
    AF_TRY(af_slab_take(pool, (size_t)bytes, &slab, error));
    self->streaming = GROUPS_AHEAD * (size_t)bytes > AF_STREAMING_BYTES;
    uint8_t *memory = slab->memory;
    for (int64_t i = self->first; i < self->end; i++) {
        if (i > self->first) /* the first has the reference that came with the slab */
            af_retain(&slab->references);
        self->window->batches[i]->transformed = slab;
        AF_TRY(add_batch(self, self->window->batches[i], &memory, error));
    }
    return ANNFEED_OK;
}

static void start_group(af_transform_queue *queue, af_window *window)
{
    batch_group *self = &queue->groups[queue->started % GROUPS_AHEAD];
    af_latch_close(&self->done);
    self->window = window;
    self->first = self->end = queue->next_batch;
    self->tasks.size = 0;
    double bytes = 0;
    while (self->end < window->batch_count &&
           (bytes < MIN_GROUP_BYTES || self->end % af_window_sides(window) != 0))
        bytes += size_outputs(queue->loader, window->batches[self->end++]);
    queue->next_batch = self->end;
    if (self->end == window->batch_count) {
        queue->waiting[queue->next_window++ % AF_WINDOWS_HELD] = NULL;
        queue->next_batch = 0;
    }
    self->outcome.failed = lay_out(self, bytes, &self->outcome.error) != ANNFEED_OK;
    self->job = (af_job){.run = run_task,
                         .finish = end_group,
                         .context = self,
                         .task_count = (int64_t)(self->tasks.size / sizeof(row_range)),
                         .priority = INT64_MIN + 1 + queue->started++};
    if (self->outcome.failed || self->job.task_count == 0)
        end_group(self, 0);
    else
        af_pool_submit(queue->pool, &self->job);
}

static void start_groups(af_transform_queue *queue)
{
    af_window *window;
    while (queue->started - queue->released < GROUPS_AHEAD &&
           (window = queue->waiting[queue->next_window % AF_WINDOWS_HELD]))
        start_group(queue, window);
}

void af_transform_queue_add(af_transform_queue *queue, int64_t number, af_window *window)
{
    pthread_mutex_lock(&queue->mutex);
    queue->waiting[number % AF_WINDOWS_HELD] = window;
    start_groups(queue);
    pthread_mutex_unlock(&queue->mutex);
}

/* A group is released only now, by when the consumer has usually let go of the one before it, whose
 * memory the next can use. */
bool af_transform_queue_wait(af_transform_queue *queue, int64_t deadline)
{
    if (queue->taken > 0)
        return true;
    pthread_mutex_lock(&queue->mutex);
    queue->released = queue->consumed;
    start_groups(queue);
    pthread_mutex_unlock(&queue->mutex);
    return af_latch_wait(&queue->groups[queue->consumed % GROUPS_AHEAD].done, deadline);
}

annfeed_status af_transform_queue_take(af_transform_queue *queue, annfeed_error *error)
{
    const batch_group *current = &queue->groups[queue->consumed % GROUPS_AHEAD];
    AF_TRY(af_outcome_status(&current->outcome, error));
    if (++queue->taken == current->end - current->first) {
        queue->consumed++;
        queue->taken = 0;
    }
    return ANNFEED_OK;
}

int64_t af_transform_queue_at_hand(const af_transform_queue *queue)
{
    const batch_group *current = &queue->groups[queue->consumed % GROUPS_AHEAD];
    return queue->taken > 0 ? current->end - current->first - queue->taken : 0;
}

annfeed_status af_transform_queue_create(annfeed_loader *loader, af_pool *pool,
                                         af_transform_queue **queue, annfeed_error *error)
{
    AF_TRY(AF_NEW(*queue, 1, error));
    af_transform_queue *self = *queue;
    self->loader = loader;
    self->pool = pool;
    pthread_mutex_init(&self->mutex, NULL);
    for (size_t i = 0; i < GROUPS_AHEAD; i++) {
        self->groups[i].queue = self;
        af_latch_init(&self->groups[i].done);
    }
    return AF_NEW(self->scratch, loader->options.threads, error);
}

void af_transform_queue_free(af_transform_queue *queue)
{
    if (!queue)
        return;
    for (size_t i = 0; i < GROUPS_AHEAD; i++) {
        af_buffer_free(&queue->groups[i].tasks);
        af_latch_destroy(&queue->groups[i].done);
    }
    for (int i = 0; queue->scratch && i < queue->loader->options.threads; i++) {
        af_buffer_free(&queue->scratch[i].values);
        af_buffer_free(&queue->scratch[i].zeros);
        af_buffer_free(&queue->scratch[i].measured);
    }
    pthread_mutex_destroy(&queue->mutex);
    free(queue->scratch);
    free(queue);
}
