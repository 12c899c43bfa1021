/* Names are told apart by 128-bit hashes, which are sorted into partitions on disk. One round is
 * enough: a new name ends in its own "-N", so those made from different names never meet. */
#include "shuffle/prepare/renames.h"

#include "base/random.h"
#include "base/sort.h"
#include "shuffle/inputs/text_rows.h"
#include "shuffle/prepare/suffixes.h"

#define RESULT_NAME "renames"

enum {
    MAX_SUFFIX_DIGITS = 10,
    MIN_PARTITION_NAMES = 512,
    CACHED_PARTITION_NAMES = 30000,
    FEW_PARTITIONS = 1024,
    PARTITIONS_PER_THREAD = 16, /* in one run of the result */
    WINDOW_PER_NAME = 64
};

typedef struct {
    const annfeed_table *table;
    const af_kept_rows *kept;
    const int64_t *segment_starts;
    int64_t segment_count;
    af_sorter names;
    int64_t partition_count;
    int64_t window;
    int64_t first_partition; /* of this run */
    af_spill_writer *result;
    _Atomic int64_t count;
} finding;

/* The K of a name BASE-K as we would write it, or 0. */
static int64_t split_suffix(af_bytes name, af_bytes *base)
{
    size_t at = name.size;
    int64_t suffix = 0;
    for (int64_t unit = 1; at > 0 && name.size - at < MAX_SUFFIX_DIGITS; at--, unit *= 10) {
        if (name.data[at - 1] < '0' || name.data[at - 1] > '9')
            break;
        suffix += (name.data[at - 1] - '0') * unit;
    }
    if (suffix == 0 || suffix > UINT32_MAX || at == 0 || name.data[at - 1] != '-' ||
        name.data[at] == '0')
        return 0;
    *base = (af_bytes){name.data, at - 1};
    return suffix;
}

/* Returns the first bucket of the name's partition. */
static uint32_t add_record(const finding *work, af_records *records, af_bytes name, int64_t number)
{
    af_name_hash hash = {{af_hash(1, name), af_hash(2, name)}};
    ((af_name_hash *)records->fields[0])[records->count] = hash;
    ((int64_t *)records->fields[1])[records->count++] = number;
    return 2 * (uint32_t)((hash.words[1] >> 32) * (uint64_t)work->partition_count >> 32);
}

static void add_names(const finding *work, const annfeed_values *names, int64_t first_row,
                      af_records *records, uint32_t *buckets)
{
    buckets += records->count;
    for (int64_t i = 0, number = af_kept_before(work->kept, first_row); i < names->length; i++) {
        if (!af_is_kept(work->kept, first_row + i))
            continue;
        af_bytes name = af_item(names, i);
        *buckets++ = add_record(work, records, name, number++);
        int64_t suffix = split_suffix(name, &name);
        if (suffix > 0)
            *buckets++ = add_record(work, records, name, suffix) + 1;
    }
}

static annfeed_status hash_piece(void *context, int64_t piece, af_thread_tools *tools,
                                 af_records *records, uint32_t *buckets, annfeed_error *error)
{
    const finding *work = context;
    const annfeed_table *table = work->table;
    int64_t piece_rows = work->names.piece_records / 2;
    int64_t end = af_min((piece + 1) * piece_rows, annfeed_table_row_count(table));
    af_nullable_values entries = {0};
    annfeed_status status = ANNFEED_OK;
    for (int64_t row = piece * piece_rows; row < end; row += entries.values.length) {
        int64_t part = af_find_interval(table->starts, (int64_t)table->part_count, row);
        AF_CHECK(af_parallel_check(work->names.parallel, error));
        AF_CHECK(af_read_some_names(&tools->reader, table, (size_t)part, row - table->starts[part],
                                    af_min(end, table->starts[part + 1]) - row, &entries, error));
        annfeed_values names = af_nullable_view(&entries);
        add_names(work, &names, row, records, buckets);
    }
done:
    af_nullable_free(&entries);
    return status;
}

static annfeed_status file_by_segment(void *context, af_thread_tools *tools, const int64_t *rows,
                                      const uint32_t *suffixes, int64_t count, annfeed_error *error)
{
    finding *work = context;
    work->count += count;
    for (int64_t first = 0, length; first < count; first += length) {
        int64_t segment = af_find_interval(work->segment_starts, work->segment_count, rows[first]);
        length = 1 + af_find_interval(rows + first, count - first,
                                      work->segment_starts[segment + 1] - 1);
        AF_TRY(af_spill_pack(tools, rows + first, length, ANNFEED_INT64, error));
        AF_TRY(af_spill_pack(tools, suffixes + first, length, ANNFEED_UINT32, error));
        AF_TRY(af_spill_add(work->result, tools, segment, error));
    }
    return ANNFEED_OK;
}

static annfeed_status rename_partition(void *context, int64_t task, af_thread_tools *tools,
                                       annfeed_error *error)
{
    finding *work = context;
    int64_t partition = work->first_partition + task;
    int64_t rows = annfeed_table_row_count(work->table);
    AF_TRY(af_suffixes_assign(&work->names, tools, partition, rows / work->partition_count,
                              work->window, file_by_segment, work, error));
    af_parallel_advance(work->names.parallel,
                        af_even_share(rows - rows / 2, partition, work->partition_count));
    return ANNFEED_OK;
}

/* Tables that fit the core's cache are quickest, until there are so many that packets get small. */
static void plan(finding *work, uint64_t memory)
{
    int64_t rows = annfeed_table_row_count(work->table);
    int64_t affordable =
        (int64_t)(memory / 2 / AF_BYTES_PER_NAME) / af_parallel_size(work->names.parallel);
    affordable = af_min(af_max(affordable, MIN_PARTITION_NAMES), INT32_MAX / 4);
    int64_t names = af_min(affordable, af_max(CACHED_PARTITION_NAMES, rows / FEW_PARTITIONS));
    work->partition_count = af_min(rows / names + 1, INT32_MAX / 2);
    work->window = affordable * WINDOW_PER_NAME;
    work->names.bucket_count = 2 * work->partition_count;
    af_sorter_plan(&work->names, memory, 2 * rows);
}

static annfeed_status write_result(finding *work, annfeed_error *error)
{
    af_sorter *names = &work->names;
    int64_t rows = annfeed_table_row_count(work->table);
    AF_TRY(af_sorter_fill(names, af_divide_up(rows, names->piece_records / 2), hash_piece, work,
                          rows / 2, error));
    AF_TRY(af_spill_create(names->folder, RESULT_NAME, work->segment_count, &work->result, error));
    int64_t step = (int64_t)af_parallel_size(names->parallel) * PARTITIONS_PER_THREAD;
    for (; work->first_partition < work->partition_count; work->first_partition += step) {
        AF_TRY(af_parallel_run(names->parallel,
                               af_min(step, work->partition_count - work->first_partition),
                               rename_partition, work, error));
        AF_TRY(af_spill_end_run(work->result, error));
    }
    int64_t count = work->count;
    return af_spill_finish(work->result, (af_bytes){(const uint8_t *)&count, sizeof count}, error);
}

annfeed_status af_renames_open(const char *scratch, af_renames **renames, annfeed_error *error)
{
    return af_spill_reopen(scratch, RESULT_NAME, sizeof(int64_t), renames, error);
}

annfeed_status af_renames_find(af_parallel *parallel, uint64_t memory, const char *scratch,
                               const annfeed_table *table, const af_kept_rows *kept,
                               const int64_t *segment_starts, int64_t segment_count,
                               af_renames **renames, annfeed_error *error)
{
    if (af_renames_open(scratch, renames, NULL) == ANNFEED_OK) {
        af_parallel_advance(parallel, annfeed_table_row_count(table));
        return ANNFEED_OK;
    }
    finding work = {
        table, kept, segment_starts, segment_count,
        .names = {parallel, scratch, "names", 2, .dtypes = {AF_NAME_HASH_DTYPE, ANNFEED_INT64}}};
    plan(&work, memory);
    annfeed_status status = write_result(&work, error);
    af_spill_writer_free(work.result);
    AF_TRY(af_sorter_end(&work.names, status, error));
    return af_renames_open(scratch, renames, error);
}

int64_t af_renames_count(const af_renames *renames)
{
    return (int64_t)af_load64(af_spill_note(renames).data);
}

static annfeed_status read_packet(af_thread_tools *tools, const af_spill_packet *packet,
                                  int64_t first_row, int64_t row_count, uint32_t *suffixes,
                                  annfeed_error *error)
{
    af_section sections[2];
    AF_TRY(af_spill_load(tools, packet, sections, AF_COUNT(sections), error));
    for (size_t i = 0; i < AF_COUNT(sections); i++) {
        af_buffer *items = &tools->buffers[i];
        AF_TRY(af_buffer_resize_items(items, sections[0].count, sizeof(int64_t), error));
        AF_TRY(af_spill_unpack(tools, &sections[i], 0, sections[0].count, items->data, error));
    }
    const int64_t *rows = (const int64_t *)tools->buffers[0].data;
    for (int64_t i = 0; i < sections[0].count; i++) {
        if (rows[i] < first_row || rows[i] - first_row >= row_count)
            return af_spill_fail(RESULT_NAME, error);
        suffixes[rows[i] - first_row] = ((const uint32_t *)tools->buffers[1].data)[i];
    }
    return ANNFEED_OK;
}

annfeed_status af_renames_read(const af_renames *renames, af_thread_tools *tools, int64_t segment,
                               int64_t first_row, int64_t row_count, uint32_t *suffixes,
                               annfeed_error *error)
{
    af_buffer list = {0};
    annfeed_status status = af_spill_list(renames, segment, &list, error);
    const af_spill_packet *packets = (const af_spill_packet *)list.data;
    for (size_t i = 0; status == ANNFEED_OK && i < list.size / sizeof *packets; i++)
        status = read_packet(tools, &packets[i], first_row, row_count, suffixes, error);
    af_buffer_free(&list);
    return status;
}
