/* Pass one. Rows are taken in until a load is full, sorted by key, and spilled as one run. */
#include <inttypes.h>

#include "base/sort.h"
#include "shuffle/inputs/text_rows.h"
#include "shuffle/passes/loads.h"
#include "shuffle/passes/read_rows.h"
#include "shuffle/repeats/fingerprints.h"

enum {
    PIECES_PER_RANGE = 2,
    PIECES_PER_REMOTE_RANGE = 16,
    PACKETS_PER_TASK = 2,
    MAX_RANGE_ROWS = 16384
};

typedef struct {
    const af_shuffle_job *job;
    af_parallel *parallel;
    af_spill_writer *spill;
    uint32_t *suffixes;
    af_rows *filled;
    int64_t filling_tasks;
    const af_rows *rows; /* those being spilled */
    int64_t task_rows;

    pthread_mutex_t mutex;
    af_buffer pending; /* af_row_range, the next one last */
    bool full;         /* a range found no room */
    int64_t *items;    /* so far, as in the job */
} distributing;

/* A range waits for a server a few times, however long it is. The stored bytes that all threads
 * hold for theirs stay under half a load. */
static size_t range_bytes(const af_shuffle_job *job, size_t part)
{
    const af_budget *budget = &job->budget;
    size_t usual = PIECES_PER_RANGE * budget->piece_bytes;
    size_t longer = af_min_size(PIECES_PER_REMOTE_RANGE * budget->piece_bytes,
                                budget->load_bytes / 2 / (size_t)budget->threads);
    for (size_t i = 0; i < job->join.matrix_paths.count; i++) {
        if (job->join.matrices[i].stack->parts[part].matrix->values->is_remote)
            return af_max_size(usual, longer);
    }
    return usual;
}

/* Each range decodes whole chunks of a dense matrix, so it should take all their rows. */
static int64_t range_rows(const af_shuffle_job *job, size_t part)
{
    double row_bytes = job->budget.row_bytes[part];
    int64_t rows = (int64_t)((double)range_bytes(job, part) / row_bytes);
    int64_t chunk_rows = 1;
    for (size_t i = 0; i < job->join.matrix_paths.count; i++) {
        const af_matrix *matrix = job->join.matrices[i].stack->parts[part].matrix;
        const af_array *array = matrix->values;
        double chunks_bytes =
            (double)array->chunk_shape[0] * (double)af_array_stored_bytes(array, array->row_items);
        bool dominates = chunks_bytes * 4 > row_bytes * (double)array->chunk_shape[0];
        if (matrix->about.layout == ANNFEED_DENSE && !af_array_is_raw(array) && dominates)
            chunk_rows = af_max(chunk_rows, array->chunk_shape[0]);
    }
    int64_t most =
        (int64_t)((double)job->budget.rows_bytes * job->budget.load_count / 3 / row_bytes);
    rows = af_max(af_min(rows, MAX_RANGE_ROWS) / chunk_rows, 1) * chunk_rows;
    return af_max(af_min(rows, af_min(most, AF_MAX_GROUP_ROWS)), 1);
}

static annfeed_status push(distributing *work, af_row_range range, annfeed_error *error)
{
    return af_buffer_append(&work->pending, &range, sizeof range, error);
}

static bool pop(distributing *work, af_row_range *range)
{
    if (work->pending.size == 0)
        return false;
    work->pending.size -= sizeof *range;
    memcpy(range, work->pending.data + work->pending.size, sizeof *range);
    return true;
}

/* Leaves the range its first `count` rows, and returns the rest. */
static af_row_range cut_range(af_row_range *range, int64_t count)
{
    af_row_range rest = {range->part, range->first + count, range->count - count,
                         range->suffixes ? range->suffixes + count : NULL};
    range->count = count;
    return rest;
}

static annfeed_status list_ranges(distributing *work, int64_t first, int64_t end,
                                  annfeed_error *error)
{
    const af_inputs *inputs = &work->job->inputs;
    while (end > first) {
        size_t part =
            (size_t)af_find_interval(inputs->starts, (int64_t)inputs->part_count, end - 1);
        int64_t step = range_rows(work->job, part);
        int64_t last = af_stored_row(&inputs->kept, end - 1);
        int64_t aligned = last - (last - inputs->parts[part].first_stored) % step;
        int64_t start = af_max(first, af_kept_before(&inputs->kept, aligned));
        const uint32_t *suffixes = work->suffixes ? work->suffixes + (start - first) : NULL;
        AF_TRY(push(work, (af_row_range){part, start, end - start, suffixes}, error));
        end = start;
    }
    return ANNFEED_OK;
}

/* Only the offsets of a matrix's rows are read before they have their room, but all of their text
 * is. So what holds more text than foreseen is left for later. */
static annfeed_status fit_text(distributing *work, af_thread_tools *tools, af_row_range *range,
                               annfeed_error *error)
{
    const af_shuffle_job *job = work->job;
    const af_kept_rows *kept = &job->inputs.kept;
    int64_t stored = af_stored_row(kept, range->first);
    int64_t first = stored - job->inputs.parts[range->part].first_stored;
    int64_t count = af_stored_row(kept, range->first + range->count - 1) + 1 - stored;
    int64_t most = (int64_t)((PIECES_PER_RANGE + 1) * job->budget.piece_bytes);
    for (int64_t before = 0; count != before;) {
        before = count;
        int64_t used = 0;
        for (size_t i = 0; i < job->fields.count; i++) {
            const af_row_field *field = &job->fields.items[i];
            int64_t room = most;
            if (field->role == AF_FIELD_TEXT)
                AF_TRY(af_fit_text_rows(&tools->reader, job->join.tables[field->owner],
                                        field->column, range->part, first, &count, &room, error));
            used += most - room;
        }
        if (count == before && used > most)
            count = af_max(count * most / used, 1);
    }
    count = af_kept_before(kept, stored + count) - range->first;
    if (count == range->count)
        return ANNFEED_OK;
    pthread_mutex_lock(&work->mutex);
    annfeed_status status = push(work, cut_range(range, count), error);
    pthread_mutex_unlock(&work->mutex);
    return status;
}

static int64_t squared_lengths(const int64_t *offsets, int64_t count)
{
    int64_t sum = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t units = (offsets[i + 1] - offsets[i]) / AF_TEXT_UNIT;
        sum += units * units;
    }
    return sum;
}

static annfeed_status note_result(distributing *work, af_row_range range, const af_row_group *group,
                                  annfeed_error *error)
{
    work->full |= !group;
    if (!group)
        return push(work, range, error);
    const af_row_fields *fields = &work->job->fields;
    for (size_t i = 0; i < fields->count; i++) {
        const int64_t *offsets = group->fields[i].offsets;
        work->items[i] += offsets ? offsets[group->count] : 0;
        if (offsets && fields->items[i].role == AF_FIELD_TEXT)
            work->items[fields->count + i] += squared_lengths(offsets, group->count);
    }
    af_parallel_advance(work->parallel, range.count);
    return ANNFEED_OK;
}

/* Each task fills the load up to its own mark. */
static annfeed_status take_ranges(void *context, int64_t task, af_thread_tools *tools,
                                  annfeed_error *error)
{
    distributing *work = context;
    size_t mark = work->job->budget.load_bytes / (size_t)work->filling_tasks * (size_t)(task + 1);
    for (;;) {
        af_row_range range;
        af_row_group *group;
        pthread_mutex_lock(&work->mutex);
        bool has_work = !work->full && af_rows_charged(work->filled) < mark && pop(work, &range);
        pthread_mutex_unlock(&work->mutex);
        if (!has_work)
            return ANNFEED_OK;
        AF_TRY(af_parallel_check(work->parallel, error));
        AF_TRY(fit_text(work, tools, &range, error));
        AF_TRY(af_read_row_range(work->job, tools, &range, work->filled, &group, error));
        if (group)
            AF_TRY(af_fingerprints_write(work->job, tools, range.part, range.first, group,
                                         work->spill, error));
        pthread_mutex_lock(&work->mutex);
        annfeed_status status = note_result(work, range, group, error);
        pthread_mutex_unlock(&work->mutex);
        AF_TRY(status);
    }
}

/* For a range that is too large even on its own. */
static annfeed_status halve_next_range(distributing *work, annfeed_error *error)
{
    af_row_range head;
    if (!pop(work, &head))
        return ANNFEED_OK;
    const af_inputs *inputs = &work->job->inputs;
    if (head.count == 1)
        return af_fail(error, ANNFEED_ERROR_MEMORY,
                       "%s: row %" PRId64 " alone is too large for the memory budget; raise it",
                       inputs->parts[head.part].owner.tree->label,
                       af_stored_row(&inputs->kept, head.first) -
                           inputs->parts[head.part].first_stored);
    AF_TRY(push(work, cut_range(&head, head.count / 2), error));
    return push(work, head, error);
}

/* A packet ends with its bucket, or once it is a piece in size. */
static int64_t packet_end(const distributing *work, int64_t first, int64_t end, int64_t bucket)
{
    const af_shuffle_job *job = work->job;
    for (int64_t low = first; end - low > 1;) {
        int64_t middle = low + (end - low) / 2;
        *(af_bucket_of_key(&job->order, work->rows->keys[middle]) == bucket ? &low : &end) = middle;
    }
    size_t fixed = 0;
    for (size_t i = 0; i < job->fields.count; i++)
        fixed += job->fields.items[i].row_items == AF_VARYING
                     ? sizeof(int64_t)
                     : af_row_bytes(work->rows, first, i).size;
    for (size_t bytes = 0; first < end && bytes <= job->budget.piece_bytes; first++) {
        bytes += fixed;
        for (size_t i = 0; i < job->fields.count; i++)
            bytes += job->fields.items[i].row_items == AF_VARYING
                         ? af_row_bytes(work->rows, first, i).size
                         : 0;
    }
    return first;
}

static annfeed_status pack_packet(const distributing *work, int64_t first, int64_t end,
                                  af_thread_tools *tools, annfeed_error *error)
{
    const af_rows *rows = work->rows;
    af_buffer *items = &tools->buffers[0];
    af_buffer *offsets = &tools->buffers[1];
    AF_TRY(af_spill_pack(tools, rows->keys + first, end - first, ANNFEED_INT64, error));
    for (size_t i = 0; i < rows->fields->count; i++) {
        const af_row_field *field = &rows->fields->items[i];
        AF_TRY(af_rows_gather(rows, i, first, end, items, offsets, error));
        if (field->row_items == AF_VARYING)
            AF_TRY(af_spill_pack(tools, offsets->data, end - first + 1, ANNFEED_INT64, error));
        bool is_sparse = field->role == AF_FIELD_VALUES || field->role == AF_FIELD_INDICES;
        af_packing packing = {is_sparse
                                  ? af_small_kind_of(field->dtype, field->role == AF_FIELD_INDICES)
                                  : AF_SMALL_NONE,
                              is_sparse && work->job->budget.spills_lightly};
        AF_TRY(af_spill_pack_as(tools, items->data, (int64_t)(items->size / field->item_size),
                                field->dtype, packing, error));
    }
    return ANNFEED_OK;
}

static annfeed_status spill_rows(void *context, int64_t task, af_thread_tools *tools,
                                 annfeed_error *error)
{
    const distributing *work = context;
    int64_t last = af_min((task + 1) * work->task_rows, work->rows->count);
    for (int64_t first = task * work->task_rows, end; first < last; first = end) {
        int64_t bucket = af_bucket_of_key(&work->job->order, work->rows->keys[first]);
        end = packet_end(work, first, last, bucket);
        AF_TRY(pack_packet(work, first, end, tools, error));
        AF_TRY(af_spill_add(work->spill, tools, bucket, error));
    }
    return ANNFEED_OK;
}

static annfeed_status plan_reading(void *context, af_rows *rows, int64_t *tasks,
                                   annfeed_error *error)
{
    (void)error;
    distributing *work = context;
    const af_budget *budget = &work->job->budget;
    work->filled = rows;
    work->full = false;
    work->filling_tasks = (int64_t)(budget->load_bytes / budget->piece_bytes / PIECES_PER_RANGE);
    *tasks = work->pending.size > 0 ? work->filling_tasks : AF_NO_MORE_LOADS;
    return ANNFEED_OK;
}

static annfeed_status plan_spilling(void *context, af_rows *rows, int64_t *tasks,
                                    annfeed_error *error)
{
    distributing *work = context;
    *tasks = 0;
    if (rows->count == 0)
        return halve_next_range(work, error);
    size_t pieces = rows->used / work->job->budget.piece_bytes;
    work->rows = rows;
    work->task_rows = af_divide_up(rows->count, (int64_t)pieces / PACKETS_PER_TASK + 1);
    *tasks = af_divide_up(rows->count, work->task_rows);
    return af_spill_end_run(work->spill, error);
}

annfeed_status af_distribute(const af_shuffle_job *job, af_parallel *parallel,
                             const af_loads *loads, int64_t segment, af_spill_writer *spill,
                             annfeed_error *error)
{
    static const af_pass pass = {plan_reading, plan_spilling, take_ranges, spill_rows};
    int64_t first = job->budget.segment_starts[segment];
    int64_t end = job->budget.segment_starts[segment + 1];
    distributing work = {.job = job, .parallel = parallel, .spill = spill};
    pthread_mutex_init(&work.mutex, NULL);
    annfeed_status status;
    AF_CHECK(AF_NEW(work.items, 2 * job->fields.count, error));
    if (af_renames_count(job->renames) > 0) {
        AF_CHECK(AF_NEW(work.suffixes, end - first, error));
        AF_CHECK(af_renames_read(job->renames, af_parallel_leader(parallel), segment, first,
                                 end - first, work.suffixes, error));
    }
    AF_CHECK(list_ranges(&work, first, end, error));
    AF_CHECK(af_pass_run(&pass, &work, parallel, loads, error));
    af_bytes note = {(const uint8_t *)work.items, 2 * job->fields.count * sizeof *work.items};
    AF_CHECK(af_spill_finish(work.spill, note, error));
done:
    af_buffer_free(&work.pending);
    pthread_mutex_destroy(&work.mutex);
    free(work.suffixes);
    free(work.items);
    return status;
}
