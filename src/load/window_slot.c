#include "load/window_slot.h"

#include "base/system.h"

static annfeed_status draw_rows(af_window_slot *slot, annfeed_error *error)
{
    const annfeed_plan *plan = slot->epoch->plan;
    af_window *window = &slot->window;
    AF_TRY(af_annotations_create(annfeed_plan_window_capacity(plan), &window->annotations, error));
    int64_t count = annfeed_plan_window_rows(plan, slot->number, window->annotations->rows);
    window->annotations->row_count = count;
    window->has_controls = annfeed_plan_has_controls(plan);
    int64_t batch_size = plan->order.options.batch_size;
    AF_TRY(af_window_cut_batches(window, batch_size, NULL, af_divide_up(count, batch_size), error));
    return af_window_key_rows(window, plan->order.row_key,
                              af_window_sides(window) * af_plan_first_batch(plan, slot->number),
                              error);
}

static annfeed_status run_step(af_window_slot *slot, int64_t task, af_reader *reader,
                               annfeed_error *error)
{
    if (slot->step == AF_ARRANGE) {
        af_window_clear(&slot->spent);
        if (slot->epoch->plan)
            AF_TRY(draw_rows(slot, error));
    }
    return af_window_run(&slot->window, slot->step, task, reader, error);
}

static bool is_with_fetchers(const af_window_slot *slot)
{
    return slot->window.fetches && slot->step < AF_LAY_OUT;
}

static void run_task(void *context, int64_t task, int thread)
{
    af_window_slot *slot = context;
    if (slot->outcome.failed)
        return;
    annfeed_loader *loader = slot->epoch->loader;
    af_reader *reader =
        &slot->epoch->readers[thread + is_with_fetchers(slot) * loader->options.threads];
    af_store_give_up_when(&reader->abandoned);
    annfeed_error error;
    int64_t start = af_nanoseconds();
    af_outcome_note(&slot->outcome, run_step(slot, task, reader, &error), &error);
    int64_t spent = af_nanoseconds() - start;
    if (is_with_fetchers(slot))
        reader->tally.nanoseconds = spent;
    af_loader_record_work(loader, &reader->tally, spent);
}

/* A window is measured before its predecessor is filled, so that the disk works a window ahead of
 * the decoding and no decoder waits for a step that only one can do. */
static int64_t priority(const af_window_slot *slot)
{
    if (slot->step == AF_SEAL)
        return INT64_MIN;
    return slot->step == AF_FILL ? 2 * slot->number : 2 * slot->number - 3;
}

static void queue_step(af_window_slot *slot)
{
    annfeed_epoch *epoch = slot->epoch;
    slot->job.task_count = af_window_task_count(&slot->window, slot->step);
    slot->job.priority = priority(slot);
    slot->queued_at = af_nanoseconds();
    af_pool_submit(is_with_fetchers(slot) ? epoch->fetchers : epoch->pool, &slot->job);
}

void af_window_slot_clear_for_lay_out(af_window_slot *slot)
{
    if (atomic_exchange(&slot->half_cleared, true))
        queue_step(slot);
}

void af_window_slot_submit(af_window_slot *slot)
{
    annfeed_epoch *epoch = slot->epoch;
    while (!slot->outcome.failed && slot->step < AF_STEP_COUNT &&
           af_window_task_count(&slot->window, slot->step) == 0)
        slot->step++;
    if (slot->outcome.failed || slot->step == AF_STEP_COUNT) {
        if (!slot->outcome.failed && epoch->queue)
            af_transform_queue_add(epoch->queue, slot->number, &slot->window);
        af_latch_open(&epoch->built[slot->number % epoch->slot_count]);
    } else if (slot->step == AF_LAY_OUT) {
        af_window_slot_clear_for_lay_out(slot);
    } else {
        queue_step(slot);
    }
}

static void end_step(void *context, int thread)
{
    (void)thread;
    af_window_slot *slot = context;
    if (slot->step == AF_FETCH && !slot->epoch->loader->is_remote)
        af_direct_io_note(&slot->epoch->direct_io, slot->window.fetch.bytes, slot->queued_at,
                          af_nanoseconds());
    if (slot->step++ == AF_FILL)
        af_window_drop_ranges(&slot->window);
    af_window_slot_submit(slot);
}

af_window_slot *af_window_slot_prepare(annfeed_epoch *epoch, int windows_held)
{
    af_window_slot *slot = &epoch->slots[epoch->started % epoch->slot_count];
    af_latch_close(&epoch->built[epoch->started % epoch->slot_count]);
    *slot = (af_window_slot){
        .epoch = epoch,
        .window = {.loader = epoch->loader,
                   .fetched_slabs = epoch->fetched_slabs,
                   .windows_held = windows_held,
                   .fetches = epoch->loader->is_remote || epoch->direct_io.is_on},
        .spent = slot->window,
        .number = epoch->started,
        .job = {.run = run_task, .finish = end_step, .context = slot},
    };
    epoch->loader->fetches = slot->window.fetches;
    return slot;
}
