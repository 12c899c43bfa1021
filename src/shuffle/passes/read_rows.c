#include "shuffle/passes/read_rows.h"

#include <inttypes.h>
#include <stdio.h>

#include "kernel/transform.h"

typedef struct {
    const af_shuffle_job *job;
    af_thread_tools *tools;
    const af_row_range *range;
    int64_t *numbers;   /* within the part */
    af_row_slot *slots; /* range->count for each matrix */
    annfeed_frame **frames;
    int64_t *items; /* in each field */
} reading;

static af_row_request request_for(const reading *work, size_t matrix)
{
    int64_t count = work->range->count;
    return (af_row_request){work->range->part, work->numbers, count,
                            work->slots + matrix * (size_t)count, NULL};
}

static af_nullable_values *entries_of(const reading *work, const af_row_field *field)
{
    return &work->frames[field->owner]->columns[field->column];
}

static annfeed_status add_suffixes(af_values *names, const uint32_t *suffixes, annfeed_error *error)
{
    annfeed_values old = af_values_view(names);
    af_values renamed = AF_STRINGS;
    af_buffer name = {0};
    annfeed_status status = ANNFEED_OK;
    for (int64_t i = 0; i < old.length; i++) {
        char suffix[16] = "";
        if (suffixes[i])
            (void)snprintf(suffix, sizeof suffix, "-%" PRIu32, suffixes[i]);
        name.size = 0;
        AF_CHECK(af_buffer_append(&name, af_item(&old, i).data, af_item(&old, i).size, error));
        AF_CHECK(af_buffer_append(&name, suffix, strlen(suffix), error));
        AF_CHECK(af_values_append(&renamed, af_buffer_bytes(&name), error));
    }
done:
    af_buffer_free(&name);
    af_values_free(names);
    *names = renamed;
    return status;
}

/* Reads the columns, and learns how much room each varying field needs. */
static annfeed_status measure(reading *work, const af_row_field *field, int64_t *items,
                              annfeed_error *error)
{
    const af_joined *join = &work->job->join;
    af_reader *reader = &work->tools->reader;
    const af_row_range *range = work->range;
    if (af_row_field_is_of_matrix(field)) {
        af_row_request request = request_for(work, field->owner);
        if (field->role != AF_FIELD_INDICES)
            AF_TRY(af_stack_measure(reader, join->matrices[field->owner].stack, &request, error));
        for (int64_t i = 0; i < range->count; i++)
            *items += request.slots[i].length;
    } else if (field->role != AF_FIELD_MASK && field->role != AF_FIELD_NOTE) {
        af_nullable_values *entries = entries_of(work, field);
        AF_TRY(af_table_read_column(reader, join->tables[field->owner], field->column, range->part,
                                    work->numbers, range->count, entries, error));
        if (range->suffixes && field == &work->job->fields.items[work->job->fields.names])
            AF_TRY(add_suffixes(&entries->values, range->suffixes, error));
        *items = (int64_t)entries->values.data.size;
    }
    return ANNFEED_OK;
}

/* Writes the offsets, closing the gaps behind rows that lost genes or repeats. */
static void close_gaps(const af_row_request *request, const af_row_field *field,
                       af_row_field_rows *target)
{
    target->offsets[0] = 0;
    for (int64_t i = 0; i < request->count; i++) {
        const af_row_slot *slot = &request->slots[i];
        void *from = field->role == AF_FIELD_INDICES ? slot->indices : slot->values;
        void *to = target->items + (size_t)target->offsets[i] * field->item_size;
        if (to != from)
            memmove(to, from, (size_t)slot->length * field->item_size);
        target->offsets[i + 1] = target->offsets[i] + slot->length;
    }
}

static void sum_rows(const af_row_request *request, annfeed_dtype dtype)
{
    for (af_row_slot *slot = request->slots; slot < request->slots + request->count; slot++) {
        slot->kept = af_kept_sum(slot->values, dtype, slot->length);
        if (!slot->has_total)
            slot->total = af_sum(slot->values, dtype, slot->length);
    }
}

static annfeed_status read_matrix(const reading *work, const af_row_field *field,
                                  af_row_field_rows *target, annfeed_error *error)
{
    const af_joined_matrix *joined = &work->job->join.matrices[field->owner];
    const af_stack *stack = joined->stack;
    af_reader *reader = &work->tools->reader;
    af_row_request request = request_for(work, field->owner);
    bool sparse = field->role == AF_FIELD_VALUES;
    for (size_t i = 0, at = 0; i < (size_t)request.count; at += (size_t)request.slots[i++].length) {
        request.slots[i].values = target->items + at * field->item_size;
        request.slots[i].indices = sparse ? target[1].items + at * field[1].item_size : NULL;
        request.slots[i].has_total = false;
    }
    af_row_format format = {.index_dtype = stack->about.indices_dtype, .canonical = true};
    const af_totals *totals = &joined->shares[request.part].totals;
    format.sums_repeats = format.wants_totals = joined->keeps_totals;
    format.has_stored_totals = joined->keeps_totals && totals->total;
    if (format.has_stored_totals)
        AF_TRY(af_totals_read(reader, totals, request.rows, request.count, request.slots, error));
    AF_TRY(af_stack_read(reader, stack, &request, format, error));
    if (joined->keeps_totals)
        sum_rows(&request, field->dtype);
    for (int i = 0; sparse && i < 2; i++)
        close_gaps(&request, &field[i], &target[i]);
    return ANNFEED_OK;
}

static void copy_column(const af_nullable_values *entries, const af_row_field *field,
                        af_row_field_rows *target)
{
    annfeed_values view = af_nullable_view(entries);
    af_bytes bytes =
        field->role == AF_FIELD_MASK ? af_buffer_bytes(&entries->missing) : af_all_bytes(&view);
    memcpy(target->items, bytes.data, bytes.size);
    if (field->role == AF_FIELD_TEXT)
        memcpy(target->offsets, view.offsets, (size_t)(view.length + 1) * sizeof *view.offsets);
}

static annfeed_status fill_note(const reading *work, const af_row_field *field,
                                af_row_field_rows *target, annfeed_error *error)
{
    const af_row_notes *notes = &work->job->join.notes;
    const af_row_note *note = &notes->items[field->column];
    af_row_request request = request_for(work, note->matrix);
    return af_row_note_fill(&work->tools->reader, notes, note, &request, work->range->suffixes,
                            target->items, error);
}

static annfeed_status fill(const reading *work, af_row_group *group, annfeed_error *error)
{
    const af_shuffle_job *job = work->job;
    for (size_t i = 0; i < job->fields.count; i++) {
        const af_row_field *field = &job->fields.items[i];
        if (field->role == AF_FIELD_NOTE)
            AF_TRY(fill_note(work, field, &group->fields[i], error));
        else if (!af_row_field_is_of_matrix(field))
            copy_column(entries_of(work, field), field, &group->fields[i]);
        else if (field->role != AF_FIELD_INDICES)
            AF_TRY(read_matrix(work, field, &group->fields[i], error));
    }
    AF_TRY(af_classes_find(&job->classes, work->frames[0], group->count, &work->tools->buffers[2],
                           group->keys, error));
    for (int64_t i = 0; i < group->count; i++)
        group->keys[i] = af_key_of_row(&job->order, work->range->first + i, group->keys[i]);
    return ANNFEED_OK;
}

static annfeed_status prepare(reading *work, annfeed_error *error)
{
    const af_shuffle_job *job = work->job;
    af_buffer *buffers = work->tools->buffers;
    int64_t count = work->range->count;
    work->tools->reader.unconverted_bytes = job->options.memory / 8 / (size_t)job->budget.threads;
    AF_TRY(af_buffer_resize_items(&buffers[0], count, sizeof *work->numbers, error));
    AF_TRY(af_buffer_resize_items(&buffers[1], count,
                                  job->join.matrix_paths.count * sizeof *work->slots, error));
    work->numbers = (int64_t *)buffers[0].data;
    work->slots = (af_row_slot *)buffers[1].data;
    af_list_stored_rows(&job->inputs, work->range->part, work->range->first, count, work->numbers);
    AF_TRY(AF_NEW(work->items, job->fields.count, error));
    AF_TRY(AF_NEW(work->frames, job->join.table_paths.count, error));
    for (size_t i = 0; i < job->join.table_paths.count; i++)
        AF_TRY(af_frame_create(job->join.tables[i], &work->frames[i], error));
    return ANNFEED_OK;
}

annfeed_status af_read_row_range(const af_shuffle_job *job, af_thread_tools *tools,
                                 const af_row_range *range, af_rows *rows, af_row_group **group,
                                 annfeed_error *error)
{
    *group = NULL;
    reading work = {.job = job, .tools = tools, .range = range};
    annfeed_status status;
    AF_CHECK(prepare(&work, error));
    for (size_t i = 0; i < job->fields.count; i++)
        AF_CHECK(measure(&work, &job->fields.items[i], &work.items[i], error));
    *group = af_rows_add(rows, range->count, work.items);
    if (*group)
        AF_CHECK(fill(&work, *group, error));
done:
    for (size_t i = 0; work.frames && i < job->join.table_paths.count; i++)
        annfeed_frame_free(work.frames[i]);
    free(work.frames);
    free(work.items);
    return status;
}
