/* Pass two. A bucket's packets are loaded, its rows ranked, and the dataset's arrays extended. */
#include "base/sort.h"
#include "shuffle/passes/dataset_writer.h"

typedef struct {
    const af_shuffle_job *job;
    af_rows *rows;
    af_buffer packets; /* af_spill_packet */
    int64_t low;       /* the keys being loaded: from here, and below `high` */
    int64_t high;
    _Atomic int64_t packets_loaded;
    atomic_bool full;
} collecting;

/* The rows of a packet that are wanted. */
typedef struct {
    af_section *sections;
    int64_t first;
    int64_t count;
    int64_t *items; /* in each varying field */
} packet_slice;

static int64_t keys_below(const int64_t *keys, int64_t count, int64_t key)
{
    return keys[0] >= key ? 0 : af_find_interval(keys, count, key - 1) + 1;
}

/* Leaves the keys in the thread's first buffer, and each varying field's offsets in its second. */
static annfeed_status choose_rows(const collecting *work, af_thread_tools *tools,
                                  packet_slice *slice, annfeed_error *error)
{
    const af_row_fields *fields = &work->job->fields;
    const af_section *section = slice->sections;
    AF_TRY(af_buffer_resize_items(&tools->buffers[0], section->count, sizeof(int64_t), error));
    int64_t *keys = (int64_t *)tools->buffers[0].data;
    AF_TRY(af_spill_unpack(tools, section, 0, section->count, keys, error));
    slice->first = keys_below(keys, section->count, work->low);
    slice->count = keys_below(keys, section->count, work->high) - slice->first;

    AF_TRY(af_buffer_resize_items(&tools->buffers[1], slice->count + 1,
                                  fields->varying_count * sizeof(int64_t), error));
    int64_t *offsets = (int64_t *)tools->buffers[1].data;
    for (size_t i = 0; i < fields->count; i++) {
        section++;
        if (fields->items[i].row_items != AF_VARYING)
            continue;
        AF_TRY(af_spill_unpack(tools, section++, slice->first, slice->count + 1, offsets, error));
        slice->items[i] = offsets[slice->count] - offsets[0];
        offsets += slice->count + 1;
    }
    return ANNFEED_OK;
}

static annfeed_status unpack_rows(const af_row_fields *fields, af_thread_tools *tools,
                                  const packet_slice *slice, af_row_group *group,
                                  annfeed_error *error)
{
    const int64_t *offsets = (const int64_t *)tools->buffers[1].data;
    const af_section *section = slice->sections + 1;
    memcpy(group->keys, (int64_t *)tools->buffers[0].data + slice->first,
           (size_t)slice->count * sizeof(int64_t));
    for (size_t i = 0; i < fields->count; i++, section++) {
        af_row_field_rows *target = &group->fields[i];
        int64_t first = slice->first * fields->items[i].row_items;
        int64_t count = slice->count * fields->items[i].row_items;
        if (target->offsets) {
            first = offsets[0];
            count = slice->items[i];
            for (int64_t row = 0; row <= slice->count; row++)
                target->offsets[row] = *offsets++ - first;
            section++;
        }
        AF_TRY(af_spill_unpack(tools, section, first, count, target->items, error));
    }
    return ANNFEED_OK;
}

static annfeed_status load_packet(void *context, int64_t number, af_thread_tools *tools,
                                  annfeed_error *error)
{
    collecting *work = context;
    const af_row_fields *fields = &work->job->fields;
    if (work->full)
        return ANNFEED_OK;
    packet_slice slice = {0};
    annfeed_status status;
    AF_CHECK(AF_NEW(slice.sections, af_section_count(fields), error));
    AF_CHECK(AF_NEW(slice.items, fields->count, error));
    AF_CHECK(af_spill_load(tools, (const af_spill_packet *)work->packets.data + number,
                           slice.sections, af_section_count(fields), error));
    AF_CHECK(choose_rows(work, tools, &slice, error));
    af_row_group *group = slice.count ? af_rows_add(work->rows, slice.count, slice.items) : NULL;
    if (group)
        AF_CHECK(unpack_rows(fields, tools, &slice, group, error));
    if (group || slice.count == 0)
        work->packets_loaded++;
    else
        work->full = true;
done:
    free(slice.sections);
    free(slice.items);
    return status;
}

/* After a load that did not fit: a lower bound on the keys, judged by the rows that did. */
static int64_t lower_high(const collecting *work, int64_t packet_count)
{
    const af_rows *rows = work->rows;
    if (rows->count == 1)
        return rows->keys[0] + (rows->keys[0] + 1 < work->high);
    double share = 0.9 * (double)work->packets_loaded / (double)packet_count;
    return rows->keys[af_max((int64_t)(share * (double)rows->count), 1)];
}

/* One load as a rule; several, each reading all its packets, if the rows are larger than foreseen.
 */
static annfeed_status write_bucket(collecting *work, af_parallel *parallel,
                                   af_dataset_writer *writer, annfeed_error *error)
{
    int64_t packet_count = (int64_t)(work->packets.size / sizeof(af_spill_packet));
    work->low = 0;
    work->high = INT64_MAX;
    while (work->low < INT64_MAX) {
        af_rows_clear(work->rows);
        work->full = false;
        work->packets_loaded = 0;
        AF_TRY(af_parallel_run(parallel, packet_count, load_packet, work, error));
        af_rows_sort(work->rows);
        if (work->full && work->rows->count == 0)
            return af_fail(error, ANNFEED_ERROR_MEMORY,
                           "the rows are too large for the memory budget; raise it");
        if (work->full) {
            work->high = lower_high(work, packet_count);
            continue;
        }
        AF_TRY(af_dataset_writer_extend(writer, parallel, work->rows, error));
        af_parallel_advance(parallel, work->rows->count);
        work->low = work->high;
        work->high = INT64_MAX;
    }
    return ANNFEED_OK;
}

annfeed_status af_collect(const af_shuffle_job *job, af_parallel *parallel, af_rows *rows,
                          int64_t dataset, const char *folder, annfeed_error *error)
{
    collecting work = {.job = job, .rows = rows};
    af_dataset_writer *writer;
    af_destination to = {folder, af_parallel_leader(parallel)->encoder};
    annfeed_status status;
    AF_CHECK(af_dataset_writer_open(job, dataset, to, &writer, error));
    for (int64_t bucket = af_first_bucket(&job->order, dataset);
         bucket < af_first_bucket(&job->order, dataset + 1); bucket++) {
        work.packets.size = 0;
        for (int64_t segment = 0; segment < job->budget.segment_count; segment++)
            AF_CHECK(af_spill_list(job->segments[segment], bucket, &work.packets, error));
        AF_CHECK(write_bucket(&work, parallel, writer, error));
    }
    AF_CHECK(af_dataset_writer_finish(writer, error));
done:
    af_dataset_writer_free(writer);
    af_buffer_free(&work.packets);
    return status;
}
