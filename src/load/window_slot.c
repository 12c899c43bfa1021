#include "load/window_slot.h"

#include "base/system.h"

static annfeed_status draw_rows(af_window_slot *place, annfeed_error *error)
{
    const annfeed_plan *plan = place->epoch->plan;
    af_window *window = &place->window;
    AF_TRY(af_labels_create(annfeed_plan_window_capacity(plan), &window->labels, error));
    int64_t count = annfeed_plan_window_rows(plan, place->number, window->labels->rows);
    window->labels->row_count = count;
    int64_t batch_size = plan->order.options.batch_size;
    return af_window_cut_batches(window, batch_size, NULL, af_divide_up(count, batch_size), error);
}

static annfeed_status run_step(af_window_slot *place, int64_t task, af_reader *reader,
                               annfeed_error *error)
{
    af_window *window = &place->window;
    switch (place->step) {
    case AF_ARRANGE:
        af_window_clear(&place->spent);
        if (place->epoch->plan)
            AF_TRY(draw_rows(place, error));
        return af_window_arrange(window, error);
    case AF_MEASURE:
        return af_window_measure(window, task, reader, error);
    case AF_PLAN_FETCH:
        return af_window_plan_fetch(window, place->epoch->fetched_slabs, error);
    case AF_FETCH:
        return af_window_fetch(window, task, reader, error);
    case AF_LAY_OUT:
        return af_window_lay_out(window, error);
    case AF_FILL:
        return af_window_fill(window, task, reader, error);
    default:
        af_window_seal(window, task);
        return ANNFEED_OK;
    }
}

static int64_t task_count(const af_window_slot *place)
{
    switch (place->step) {
    case AF_MEASURE:
        return af_window_measure_tasks(&place->window);
    case AF_PLAN_FETCH:
        return place->epoch->fetchers != NULL;
    case AF_FETCH:
        return place->window.fetch.piece_count;
    case AF_FILL:
        return af_window_fill_tasks(&place->window);
    case AF_SEAL:
        return af_window_seal_tasks(&place->window);
    default:
        return 1;
    }
}

static bool is_with_fetchers(const af_window_slot *place)
{
    return place->epoch->fetchers && place->step < AF_LAY_OUT;
}

static void run_task(void *context, int64_t task, int worker)
{
    af_window_slot *place = context;
    if (place->outcome.failed)
        return;
    annfeed_loader *loader = place->epoch->loader;
    af_reader *reader =
        &place->epoch->readers[worker + is_with_fetchers(place) * loader->options.threads];
    af_store_give_up_when(&reader->abandoned);
    annfeed_error error;
    int64_t start = af_nanoseconds();
    af_outcome_note(&place->outcome, run_step(place, task, reader, &error), &error);
    int64_t spent = af_nanoseconds() - start;
    if (is_with_fetchers(place))
        reader->tally.nanoseconds = spent;
    af_loader_record_work(loader, &reader->tally, spent);
}

/* A window is measured before its predecessor is filled, so that the disk works a window ahead of
 * the decoder and no worker waits for a step that only one can do. */
static int64_t priority(const af_window_slot *place)
{
    if (place->step == AF_SEAL)
        return INT64_MIN;
    return place->step == AF_FILL ? 2 * place->number : 2 * place->number - 3;
}

static void queue_step(af_window_slot *place)
{
    annfeed_epoch *epoch = place->epoch;
    place->job.task_count = task_count(place);
    place->job.priority = priority(place);
    af_pool_submit(is_with_fetchers(place) ? epoch->fetchers : epoch->pool, &place->job);
}

void af_window_slot_clear_for_lay_out(af_window_slot *place)
{
    if (atomic_exchange(&place->half_cleared, true))
        queue_step(place);
}

void af_window_slot_submit(af_window_slot *place)
{
    annfeed_epoch *epoch = place->epoch;
    while (!place->outcome.failed && place->step < AF_STEP_COUNT && task_count(place) == 0)
        place->step++;
    if (place->outcome.failed || place->step == AF_STEP_COUNT) {
        if (!place->outcome.failed && epoch->queue)
            af_transform_queue_add(epoch->queue, place->number, &place->window);
        af_latch_open(&epoch->built[place->number % epoch->slot_count]);
    } else if (place->step == AF_LAY_OUT) {
        af_window_slot_clear_for_lay_out(place);
    } else {
        queue_step(place);
    }
}

static void finish_step(void *context, int worker)
{
    (void)worker;
    af_window_slot *place = context;
    if (place->step++ == AF_FILL)
        af_window_drop_ranges(&place->window);
    af_window_slot_submit(place);
}

af_window_slot *af_window_slot_prepare(annfeed_epoch *epoch, int windows_held)
{
    af_window_slot *place = &epoch->slots[epoch->started % epoch->slot_count];
    af_latch_close(&epoch->built[epoch->started % epoch->slot_count]);
    *place = (af_window_slot){
        .epoch = epoch,
        .window = {.loader = epoch->loader, .windows_held = windows_held},
        .spent = place->window,
        .number = epoch->started,
        .job = {.run = run_task, .finish = finish_step, .context = place},
    };
    return place;
}
