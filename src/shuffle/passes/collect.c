/* Pass two. A bucket's packets are loaded, its rows ranked, and the dataset's arrays extended. */
#include "base/sort.h"
#include "shuffle/passes/dataset_writer.h"
#include "shuffle/passes/loads.h"

typedef struct {
    const af_shuffle_job *job;
    af_parallel *parallel;
    af_dataset_writer *writer;
    int64_t end_bucket;
    int64_t rows_in_writing;

    /* The load being filled. */
    af_rows *rows;
    int64_t bucket;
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
static int64_t lower_high(const collecting *work)
{
    size_t packet_count = work->packets.size / sizeof(af_spill_packet);
    const af_rows *rows = work->rows;
    if (rows->count == 1)
        return rows->keys[0] + (rows->keys[0] + 1 < work->high);
    double share = 0.9 * (double)work->packets_loaded / (double)packet_count;
    return rows->keys[af_max((int64_t)(share * (double)rows->count), 1)];
}

static annfeed_status plan_loading(void *context, af_rows *rows, int64_t *tasks,
                                   annfeed_error *error)
{
    collecting *work = context;
    *tasks = AF_NO_MORE_LOADS;
    if (work->bucket == work->end_bucket)
        return ANNFEED_OK;
    work->rows = rows;
    work->full = false;
    work->packets_loaded = 0;
    work->packets.size = 0;
    for (int64_t segment = 0; segment < work->job->budget.segment_count; segment++)
        AF_TRY(af_spill_list(work->job->segments[segment], work->bucket, &work->packets, error));
    *tasks = (int64_t)(work->packets.size / sizeof(af_spill_packet));
    return ANNFEED_OK;
}

/* A bucket is one load as a rule; several, each reading all its packets, if the rows are larger
 * than foreseen. */
static annfeed_status plan_writing(void *context, af_rows *rows, int64_t *tasks,
                                   annfeed_error *error)
{
    collecting *work = context;
    af_parallel_advance(work->parallel, work->rows_in_writing);
    work->rows_in_writing = *tasks = 0;
    if (work->full && rows->count == 0)
        return af_fail(error, ANNFEED_ERROR_MEMORY,
                       "the rows are too large for the memory budget; raise it");
    if (work->full) {
        work->high = lower_high(work);
        return ANNFEED_OK;
    }
    bool ends_bucket = work->high == INT64_MAX;
    work->bucket += ends_bucket;
    work->low = ends_bucket ? 0 : work->high;
    work->high = INT64_MAX;
    work->rows_in_writing = rows->count;
    return af_dataset_writer_extend(work->writer, rows, tasks, error);
}

static annfeed_status write_piece(void *context, int64_t task, af_thread_tools *tools,
                                  annfeed_error *error)
{
    return af_dataset_writer_write(((collecting *)context)->writer, task, tools, error);
}

annfeed_status af_collect(const af_shuffle_job *job, af_parallel *parallel, const af_loads *loads,
                          int64_t dataset, const char *folder, annfeed_error *error)
{
    static const af_pass pass = {plan_loading, plan_writing, load_packet, write_piece};
    collecting work = {.job = job,
                       .parallel = parallel,
                       .end_bucket = af_first_bucket(&job->order, dataset + 1),
                       .bucket = af_first_bucket(&job->order, dataset),
                       .high = INT64_MAX};
    af_destination to = {folder, af_parallel_leader(parallel)->encoder};
    annfeed_status status;
    AF_CHECK(af_dataset_writer_open(job, dataset, to, &work.writer, error));
    AF_CHECK(af_pass_run(&pass, &work, parallel, loads, error));
    af_parallel_advance(parallel, work.rows_in_writing);
    AF_CHECK(af_dataset_writer_finish(work.writer, error));
done:
    af_dataset_writer_free(work.writer);
    af_buffer_free(&work.packets);
    return status;
}
