/* Starts windows as there is room for them, and hands out their batches in order. */
#include <inttypes.h>
#include <unistd.h>

#include "base/system.h"
#include "load/window_slot.h"

enum {
    DIRECT_SLOTS = 4,
    DIRECT_FETCHERS = 8,
    REMOTE_FETCHERS = 64,
};
#define FETCHER_UNCONVERTED_BYTES (2 * AF_MIB)

/* A plan's next window is measured ahead of those that are held, so that its serial steps keep no
 * thread waiting. Fetchers run further ahead while that takes little memory. */
static bool has_room(const annfeed_epoch *epoch)
{
    int64_t open = epoch->started - epoch->consumed;
    int64_t each = epoch->loader->fetched_window_bytes;
    return open < epoch->slot_count &&
           (open <= AF_WINDOWS_HELD ||
            (each > 0 && open - AF_WINDOWS_HELD < (int64_t)AF_FETCH_AHEAD_BYTES / each));
}

/* Called when the consumer asks for a batch, not when it takes one: by then it has usually let go
 * of the batches before, whose memory the new window can use. */
static void advance_windows(annfeed_epoch *epoch)
{
    int64_t total = epoch->plan ? annfeed_plan_window_count(epoch->plan) : 0;
    for (; epoch->started < total && has_room(epoch); epoch->started++)
        af_window_slot_submit(af_window_slot_prepare(epoch, (int)af_min(total, AF_WINDOWS_HELD)));
    while (epoch->admitted < af_min(epoch->started, epoch->consumed + AF_WINDOWS_HELD))
        af_window_slot_clear_for_lay_out(&epoch->slots[epoch->admitted++ % epoch->slot_count]);
}

static annfeed_status check_plan(const annfeed_loader *loader, const annfeed_plan *plan,
                                 annfeed_error *error)
{
    int64_t rows = loader->source->x.about.shape[0];
    if (plan->order.options.population->end_row > rows)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "the plan needs %" PRId64 " rows, but there are %" PRId64,
                       plan->order.options.population->end_row, rows);
    /* The size of sparse rows is known only once a window has measured them. */
    double row_bytes = 0;
    for (size_t m = 0; m < loader->input_count; m++) {
        const af_stack *stack = &loader->inputs[m].source->x;
        if (stack->about.layout == ANNFEED_DENSE)
            row_bytes += (double)af_stack_mean_row_bytes(stack);
    }
    int64_t capacity = annfeed_plan_window_capacity(plan);
    return af_loader_check_memory(loader,
                                  (int)af_min(annfeed_plan_window_count(plan), AF_WINDOWS_HELD),
                                  capacity, (double)capacity * row_bytes, error);
}

/* With weights or classes, the mask may hold rows that are never drawn. */
static annfeed_status check_rows(annfeed_loader *loader, const annfeed_population *population,
                                 annfeed_error *error)
{
    if (loader->has_checked_rows || population->mask.count == 0 ||
        !af_population_is_uniform(population))
        return ANNFEED_OK;
    for (size_t i = 0; i < loader->stage_count; i++) {
        const af_stage *stage = &loader->stages[i];
        if (stage->check_rows)
            AF_TRY(stage->check_rows(stage, &population->mask, error));
    }
    loader->has_checked_rows = true;
    return ANNFEED_OK;
}

static int reader_count(const annfeed_epoch *epoch)
{
    return epoch->loader->options.threads + epoch->fetcher_count;
}

static annfeed_status start_threads(annfeed_epoch *epoch, annfeed_error *error)
{
    annfeed_loader *loader = epoch->loader;
    AF_TRY(AF_NEW(epoch->readers, reader_count(epoch), error));
    for (int i = loader->options.threads; i < reader_count(epoch); i++)
        epoch->readers[i].unconverted_bytes = FETCHER_UNCONVERTED_BYTES;
    AF_TRY(af_pool_create(loader->options.threads, &epoch->pool, error));
    AF_TRY(af_slab_pool_create(&epoch->fetched_slabs, error));
    if (epoch->fetcher_count > 0)
        AF_TRY(af_pool_create(epoch->fetcher_count, &epoch->fetchers, error));
    if (loader->stage_count > 0)
        AF_TRY(af_transform_queue_create(loader, epoch->pool, &epoch->queue, error));
    return ANNFEED_OK;
}

static void choose_reading(annfeed_epoch *epoch)
{
    const annfeed_loader *loader = epoch->loader;
    const annfeed_population *drawn = epoch->plan ? epoch->plan->order.options.population : NULL;
    double rows = (double)af_max(loader->source->x.about.shape[0], 1);
    af_direct_io_choose(&epoch->direct_io, loader,
                        drawn ? (double)(drawn->end_row - drawn->mask.first_row) / rows : 1);
    bool is_direct = epoch->direct_io.is_on;
    epoch->fetcher_count = loader->is_remote ? REMOTE_FETCHERS : is_direct ? DIRECT_FETCHERS : 0;
    epoch->slot_count = loader->is_remote ? AF_MAX_WINDOWS_OPEN
                        : is_direct       ? DIRECT_SLOTS
                                          : AF_WINDOWS_HELD + (epoch->plan != NULL);
}

annfeed_status annfeed_epoch_begin(annfeed_loader *loader, const annfeed_plan *plan,
                                   annfeed_epoch **epoch, annfeed_error *error)
{
    *epoch = NULL;
    if (plan) {
        AF_TRY(check_plan(loader, plan, error));
        AF_TRY(check_rows(loader, plan->order.options.population, error));
    }
    annfeed_epoch *self;
    AF_TRY(AF_NEW(self, 1, error));
    af_retain(&loader->references);
    self->loader = loader;
    self->plan = plan ? af_plan_retain(plan) : NULL;
    self->process = getpid();
    self->returned_at = af_nanoseconds();
    choose_reading(self);
    for (int i = 0; i < self->slot_count; i++)
        af_latch_init(&self->built[i]);
    annfeed_status status = start_threads(self, error);
    if (status != ANNFEED_OK) {
        annfeed_epoch_free(self);
        return status;
    }
    advance_windows(self);
    *epoch = self;
    return ANNFEED_OK;
}

static annfeed_status check_process(const annfeed_epoch *epoch, annfeed_error *error)
{
    if (epoch->process == getpid())
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                   "this epoch began before the process was forked, and its threads stayed "
                   "behind; begin a new one");
}

bool annfeed_epoch_has_room(const annfeed_epoch *epoch)
{
    return !epoch->plan && has_room(epoch);
}

static annfeed_status copy_window(af_window *window, const int64_t *rows,
                                  const int64_t *batch_sizes, int64_t batch_count,
                                  annfeed_error *error)
{
    int64_t count = 0;
    for (int64_t i = 0; i < batch_count; i++) {
        if (batch_sizes[i] < 0 || !af_add_fits(count, batch_sizes[i], &count))
            return af_fail(error, ANNFEED_ERROR_ARGUMENT, "a batch cannot have %" PRId64 " rows",
                           batch_sizes[i]);
    }
    AF_TRY(af_annotations_create(count, &window->annotations, error));
    window->annotations->row_count = count;
    int64_t total = window->loader->source->x.about.shape[0];
    for (int64_t i = 0; i < count; i++) {
        int64_t row = window->annotations->rows[i] = rows[i];
        if (row < 0 || row >= total)
            return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                           "row %" PRId64 " was asked for, but there are %" PRId64 " rows", row,
                           total);
    }
    return af_window_cut_batches(window, 0, batch_sizes, batch_count, error);
}

annfeed_status annfeed_epoch_submit(annfeed_epoch *epoch, const int64_t *rows,
                                    const int64_t *batch_sizes, int64_t batch_count,
                                    annfeed_error *error)
{
    AF_TRY(check_process(epoch, error));
    /* Not has_room, which a fetcher may have made false since the caller asked. */
    if (epoch->plan || epoch->started - epoch->consumed == epoch->slot_count)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "this epoch has no room for a window");
    if (batch_count <= 0)
        return ANNFEED_OK;
    af_window_slot *slot = af_window_slot_prepare(epoch, AF_WINDOWS_HELD);
    annfeed_status status = copy_window(&slot->window, rows, batch_sizes, batch_count, error);
    if (status == ANNFEED_OK)
        status = af_window_key_rows(&slot->window, epoch->seed, epoch->batch_number, error);
    if (status != ANNFEED_OK) {
        af_window_clear(&slot->window);
        af_window_clear(&slot->spent);
        return status;
    }
    epoch->started++;
    epoch->batch_number += batch_count;
    af_window_slot_submit(slot);
    advance_windows(epoch);
    return ANNFEED_OK;
}

void annfeed_epoch_seed(annfeed_epoch *epoch, uint64_t seed, int64_t next_batch)
{
    epoch->seed = seed;
    epoch->batch_number = next_batch;
}

static af_window_slot *slot_to_consume(annfeed_epoch *epoch)
{
    return &epoch->slots[epoch->consumed % epoch->slot_count];
}

static bool wait_for_batch(annfeed_epoch *epoch, int64_t deadline)
{
    if (epoch->next_batch == 0 &&
        !af_latch_wait(&epoch->built[epoch->consumed % epoch->slot_count], deadline))
        return false;
    return !epoch->queue || slot_to_consume(epoch)->outcome.failed ||
           af_transform_queue_wait(epoch->queue, deadline);
}

/* True once the next batch is ready or has failed, or there is none. */
static bool wait_until(annfeed_epoch *epoch, int64_t now, int64_t deadline)
{
    af_count(&epoch->loader->consumer_nanoseconds, now - epoch->returned_at);
    epoch->returned_at = now;
    advance_windows(epoch);
    if (epoch->consumed == epoch->started || (epoch->next_batch > 0 && !epoch->queue))
        return true;
    bool ready = wait_for_batch(epoch, deadline);
    epoch->returned_at = af_nanoseconds();
    af_count(&epoch->loader->wait_nanoseconds, epoch->returned_at - now);
    return ready;
}

bool annfeed_epoch_wait(annfeed_epoch *epoch, double seconds)
{
    if (check_process(epoch, NULL) != ANNFEED_OK)
        return true;
    int64_t now = af_nanoseconds();
    double limited = seconds > 1e9 ? 1e9 : seconds;
    return wait_until(epoch, now, now + (limited > 0 ? (int64_t)(limited * 1e9) : 0));
}

int64_t annfeed_epoch_at_hand(const annfeed_epoch *epoch)
{
    if (epoch->next_batch == 0)
        return 0;
    const af_window *window = &epoch->slots[epoch->consumed % epoch->slot_count].window;
    int64_t ready = epoch->queue ? af_transform_queue_at_hand(epoch->queue)
                                 : window->batch_count - epoch->next_batch;
    return ready / af_window_sides(window);
}

static annfeed_status take_batch(annfeed_epoch *epoch, af_window *window, annfeed_batch **batch,
                                 annfeed_error *error)
{
    if (epoch->queue)
        AF_TRY(af_transform_queue_take(epoch->queue, error));
    *batch = window->batches[epoch->next_batch];
    window->batches[epoch->next_batch++] = NULL;
    af_count(&epoch->loader->rows, (*batch)->matrices[0].shape[0]);
    return ANNFEED_OK;
}

annfeed_status annfeed_epoch_next(annfeed_epoch *epoch, annfeed_batch **batch, annfeed_error *error)
{
    *batch = NULL;
    AF_TRY(check_process(epoch, error));
    while (!wait_until(epoch, af_nanoseconds(), INT64_MAX / 2)) {
    }
    if (epoch->consumed == epoch->started)
        return ANNFEED_OK;
    af_window_slot *slot = slot_to_consume(epoch);
    AF_TRY(af_outcome_status(&slot->outcome, error));
    AF_TRY(take_batch(epoch, &slot->window, batch, error));
    if (slot->window.has_controls) /* They were transformed together, so this cannot fail. */
        AF_TRY(take_batch(epoch, &slot->window, &(*batch)->control, error));
    if (epoch->next_batch == slot->window.batch_count) {
        epoch->consumed++;
        epoch->next_batch = 0;
    }
    af_count(&epoch->loader->batches, 1);
    return ANNFEED_OK;
}

void annfeed_epoch_free(annfeed_epoch *epoch)
{
    /* A forked child has neither the threads nor any assurance about what they were changing. */
    if (!epoch || epoch->process != getpid())
        return;
    for (int i = 0; epoch->readers && i < reader_count(epoch); i++)
        epoch->readers[i].abandoned = true;
    /* Fetchers hand work to the decoders, so they stop first. */
    af_pool_free(epoch->fetchers);
    af_pool_free(epoch->pool);
    af_transform_queue_free(epoch->queue);
    for (int i = 0; i < epoch->slot_count; i++) {
        af_window_clear(&epoch->slots[i].window);
        af_window_clear(&epoch->slots[i].spent);
        af_latch_destroy(&epoch->built[i]);
    }
    for (int i = 0; epoch->readers && i < reader_count(epoch); i++)
        af_reader_free(&epoch->readers[i]);
    free(epoch->readers);
    af_slab_pool_close(epoch->fetched_slabs);
    annfeed_plan_free(epoch->plan);
    annfeed_loader_free(epoch->loader);
    free(epoch);
}
