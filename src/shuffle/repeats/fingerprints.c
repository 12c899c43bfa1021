#include "shuffle/repeats/fingerprints.h"

#include "shuffle/repeats/containment.h"
#include "shuffle/repeats/row_hash.h"

enum {
    HASHED_VALUES = 24,
    PACKET_ROWS = 1024,
    CACHE_LINE = 64,
    RUN_ITEMS = 8 /* that are converted together */
};

typedef struct {
    uint64_t hash;
    int32_t values;
} block_sum;

typedef struct {
    const af_shuffle_job *job;
    const af_row_group *group;
    af_gene_blocks blocks;
    block_sum *sums; /* of the row at hand, for each block */
    int32_t full_sums;
} hashing;

/* Adds the run that begins at `first`, backwards; of a dense row if there are no indices. */
static void add_run(hashing *work, const af_row_field *field, af_bytes values,
                    const uint8_t *indices, int64_t first)
{
    double run[RUN_ITEMS];
    int64_t count = af_min(RUN_ITEMS, (int64_t)(values.size / field->item_size) - first);
    af_cast(values.data + (size_t)first * field->item_size, field->dtype, run, ANNFEED_FLOAT64,
            count);
    for (int64_t i = count - 1; i >= 0; i--) {
        int64_t column = first + i;
        if (indices)
            column = field[1].dtype == ANNFEED_INT32 ? ((const int32_t *)indices)[column]
                                                     : ((const int64_t *)indices)[column];
        int32_t block = work->blocks.of_gene ? work->blocks.of_gene[column] : 0;
        if (block < 0 || work->sums[block].values == HASHED_VALUES)
            continue;
        uint64_t hash = af_value_hash(field->owner, column, run[i]);
        work->sums[block].hash += hash;
        work->sums[block].values += hash != 0;
        work->full_sums += work->sums[block].values == HASHED_VALUES;
    }
}

static void prefetch_end(af_bytes items)
{
    for (size_t back = 0; back < items.size && back / CACHE_LINE < 3; back += CACHE_LINE)
        __builtin_prefetch(items.data + items.size - 1 - back);
}

/* A sparse row is taken from its end, since texts often begin alike, and a dense one from here and
 * there, since much of an image may be blank. An odd step meets every place below a power of 2. */
static void add_field(hashing *work, size_t number, int64_t row)
{
    const af_row_fields *fields = &work->job->fields;
    const af_row_field *field = &fields->items[number];
    af_bytes values = af_group_bytes(fields, work->group, row, number);
    bool is_dense = field->role == AF_FIELD_DENSE;
    const uint8_t *indices =
        is_dense ? NULL : af_group_bytes(fields, work->group, row, number + 1).data;
    if (!is_dense && row + 1 < work->group->count) {
        prefetch_end(af_group_bytes(fields, work->group, row + 1, number));
        prefetch_end(af_group_bytes(fields, work->group, row + 1, number + 1));
    }
    int64_t runs = af_divide_up((int64_t)(values.size / field->item_size), RUN_ITEMS);
    int64_t places = is_dense ? 1 : runs;
    while (places < runs)
        places *= 2;
    int64_t step = (int64_t)((double)places * 0.382) | 1;
    for (int64_t i = 1; i <= places && work->full_sums < work->blocks.count; i++) {
        int64_t run = is_dense ? i * step & (places - 1) : runs - i;
        if (run < runs)
            add_run(work, field, values, indices, run * RUN_ITEMS);
    }
}

static annfeed_status add_row(hashing *work, size_t matrices, int64_t row, uint64_t tag,
                              af_buffer *found, annfeed_error *error)
{
    const af_row_fields *fields = &work->job->fields;
    work->full_sums = 0;
    for (size_t i = 0; i < fields->count && fields->items[i].owner < matrices &&
                       af_row_field_is_of_matrix(&fields->items[i]);
         i++) {
        if (fields->items[i].role != AF_FIELD_INDICES)
            add_field(work, i, row);
    }
    for (int32_t block = 0; block < work->blocks.count; block++) {
        block_sum sum = work->sums[block];
        af_fingerprint next = {sum.hash >> 1 | (sum.values < AF_RICH_VALUES ? AF_POOR_BIT : 0),
                               tag | ((uint64_t)block & AF_BLOCK_BITS)};
        if (sum.values > 0)
            AF_TRY(af_buffer_append(found, &next, sizeof next, error));
        work->sums[block] = (block_sum){0};
    }
    return ANNFEED_OK;
}

annfeed_status af_fingerprints_write(const af_shuffle_job *job, af_thread_tools *tools, size_t part,
                                     int64_t first_kept, const af_row_group *group,
                                     af_spill_writer *spill, annfeed_error *error)
{
    if (job->inputs.count < 2)
        return ANNFEED_OK;
    hashing work = {job, group, .blocks = job->gene_blocks};
    size_t matrices = af_compared_matrices(&job->join);
    af_buffer *found = &tools->buffers[0];
    AF_TRY(AF_NEW(work.sums, work.blocks.count, error));
    annfeed_status status = ANNFEED_OK;
    for (int64_t first = 0; first < group->count; first += PACKET_ROWS) {
        int64_t rows[PACKET_ROWS], count = af_min(PACKET_ROWS, group->count - first);
        uint64_t tags[PACKET_ROWS];
        af_list_stored_rows(&job->inputs, part, first_kept + first, count, rows);
        AF_CHECK(af_read_origin_tags(&job->inputs, &tools->reader, part, rows, count, tags, error));
        found->size = 0;
        for (int64_t i = 0; i < count; i++)
            AF_CHECK(add_row(&work, matrices, first + i, tags[i], found, error));
        if (found->size == 0)
            continue;
        AF_CHECK(af_spill_pack_as(tools, found->data, (int64_t)(found->size / sizeof(uint64_t)),
                                  ANNFEED_UINT64, (af_packing){AF_SMALL_NONE, true}, error));
        AF_CHECK(af_spill_add(spill, tools, af_fingerprint_bucket(&job->order), error));
    }
done:
    free(work.sums);
    return status;
}

static annfeed_status visit_packet(af_thread_tools *tools, const af_spill_packet *packet,
                                   af_fingerprint_visitor *visit, void *context,
                                   annfeed_error *error)
{
    af_section section;
    af_buffer *found = &tools->buffers[0];
    AF_TRY(af_spill_load(tools, packet, &section, 1, error));
    AF_TRY(af_buffer_resize_items(found, section.count, sizeof(uint64_t), error));
    AF_TRY(af_spill_unpack(tools, &section, 0, section.count, found->data, error));
    for (size_t i = 0; i < found->size / sizeof(af_fingerprint); i++)
        AF_TRY(visit(context, ((const af_fingerprint *)found->data)[i], error));
    return ANNFEED_OK;
}

annfeed_status af_fingerprints_visit(const af_shuffle_job *job, af_parallel *parallel,
                                     af_fingerprint_visitor *visit, void *context,
                                     annfeed_error *error)
{
    af_buffer list = {0};
    annfeed_status status = ANNFEED_OK;
    for (int64_t segment = 0; segment < job->budget.segment_count; segment++) {
        list.size = 0;
        AF_CHECK(af_parallel_report(parallel, error));
        AF_CHECK(af_spill_list(job->segments[segment], af_fingerprint_bucket(&job->order), &list,
                               error));
        for (size_t i = 0; i < list.size / sizeof(af_spill_packet); i++)
            AF_CHECK(visit_packet(af_parallel_leader(parallel),
                                  (const af_spill_packet *)list.data + i, visit, context, error));
    }
done:
    af_buffer_free(&list);
    return status;
}
