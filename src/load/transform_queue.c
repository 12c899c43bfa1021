#include "load/transform_queue.h"

#include <inttypes.h>

#include "base/latch.h"
#include "base/system.h"
#include "load/transform/stage.h"

#define MIN_GROUP_BYTES (4 * AF_MIB)
#define TASK_BYTES (512 * AF_KIB)

enum {
    GROUPS_AHEAD = 2,
    GROUPS_HELD = GROUPS_AHEAD + 1, /* with the one that the consumer has */
};

/* Workers own it from its start until it is done; the consumer after that. */
typedef struct {
    af_transform_queue *queue;
    af_window *window;
    int64_t first; /* batches of that window */
    int64_t end;
    af_slab *slab;
    af_buffer tasks; /* af_stage_task */
    af_job job;
    af_latch done;
    af_outcome outcome;
} batch_group;

struct af_transform_queue {
    annfeed_loader *loader;
    af_pool *pool;
    af_stage_scratch *scratch; /* one for each worker */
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

/* As a double it cannot overflow. */
static double transformed_bytes(const annfeed_loader *loader, const annfeed_batch *batch)
{
    annfeed_matrix form = af_transformed_form(loader, batch);
    return (double)form.nnz * (double)annfeed_dtype_size(form.dtype);
}

static size_t room_for(const annfeed_loader *loader, const annfeed_batch *batch)
{
    annfeed_matrix form = af_transformed_form(loader, batch);
    return af_batch_value_bytes(&form);
}

static void run_task(void *context, int64_t number, int worker)
{
    batch_group *self = context;
    annfeed_error error;
    int64_t start = af_nanoseconds();
    annfeed_status status = af_transform_rows((const af_stage_task *)self->tasks.data + number,
                                              &self->queue->scratch[worker], &error);
    af_count(&self->queue->loader->work_nanoseconds, af_nanoseconds() - start);
    af_outcome_note(&self->outcome, status, &error);
}

static void end_group(void *context, int worker)
{
    (void)worker;
    batch_group *self = context;
    const annfeed_loader *loader = self->queue->loader;
    size_t used = 0;
    for (int64_t i = self->first; i < self->end && !self->outcome.failed; i++) {
        annfeed_batch *batch = self->window->batches[i];
        af_transform_complete(loader, batch, self->slab, self->slab->memory + used);
        used += af_batch_value_bytes(batch->matrices);
    }
    af_slab_release(self->slab);
    self->slab = NULL;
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

static annfeed_status add_tasks(batch_group *self, af_stage_task task, annfeed_error *error)
{
    const annfeed_matrix *matrix = task.batch->matrices;
    int64_t rows = matrix->shape[0];
    size_t touched = af_batch_bytes(matrix) + room_for(self->queue->loader, task.batch);
    int64_t step = af_divide_up(rows, (int64_t)(touched / TASK_BYTES) + 1);
    for (; task.first < rows; task.first = task.end) {
        task.end = af_min(task.first + step, rows);
        AF_TRY(af_buffer_append(&self->tasks, &task, sizeof task, error));
    }
    return ANNFEED_OK;
}

static annfeed_status lay_out(batch_group *self, double bytes, annfeed_error *error)
{
    const annfeed_loader *loader = self->queue->loader;
    AF_TRY(check_memory(self, bytes, error));
    annfeed_batch *const *batches = self->window->batches;
    size_t room = 0;
    for (int64_t i = self->first; i < self->end; i++)
        room += room_for(loader, batches[i]);
    af_slab_pool_begin_window(loader->transformed_slabs, room);
    AF_TRY(af_slab_take(loader->transformed_slabs, room, &self->slab, error));
    af_stage_task task = {self->window, .values = self->slab->memory,
                          .streaming = GROUPS_AHEAD * room > AF_STREAMING_BYTES};
    for (int64_t i = self->first; i < self->end; i++) {
        task.batch = batches[i];
        AF_TRY(add_tasks(self, task, error));
        task.values += room_for(loader, batches[i]);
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
    while (self->end < window->batch_count && bytes < MIN_GROUP_BYTES)
        bytes += transformed_bytes(queue->loader, window->batches[self->end++]);
    queue->next_batch = self->end;
    if (self->end == window->batch_count) {
        queue->waiting[queue->next_window++ % AF_WINDOWS_HELD] = NULL;
        queue->next_batch = 0;
    }
    self->outcome.failed = lay_out(self, bytes, &self->outcome.error) != ANNFEED_OK;
    self->job = (af_job){.run = run_task,
                         .finish = end_group,
                         .context = self,
                         .task_count = (int64_t)(self->tasks.size / sizeof(af_stage_task)),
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
        af_slab_release(queue->groups[i].slab);
        af_buffer_free(&queue->groups[i].tasks);
        af_latch_destroy(&queue->groups[i].done);
    }
    for (int i = 0; queue->scratch && i < queue->loader->options.threads; i++)
        af_stage_scratch_free(&queue->scratch[i]);
    pthread_mutex_destroy(&queue->mutex);
    free(queue->scratch);
    free(queue);
}
