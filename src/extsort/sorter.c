/* A load is one piece for each thread. Each thread first orders its piece by bucket; then the
 * buckets are shared out, and each is gathered from all pieces into packets of one run. */
#include "extsort/sorter.h"

#include "store/disk.h"

enum {
    SOURCE_BYTES = 8,
    MIN_PIECE_RECORDS = 1024,
    AMPLE_PIECE_RECORDS = 1 << 17,
    AMPLE_PACKET_RECORDS = 4096,
    MAX_PACKET_RECORDS = 1 << 15,
    PACKETS_PER_PIECE = 8
};

typedef struct {
    af_records arrived;
    af_records sorted;
    uint32_t *buckets; /* then each record's place in `sorted` */
    uint32_t *starts;  /* of the buckets in `sorted`, with a spare entry */
} piece_slot;

typedef struct {
    af_sorter *sorter;
    af_record_source *source;
    void *context;
    af_spill_writer *writer;
    piece_slot *slots;
    int64_t first_piece; /* of this load */
    int64_t load_pieces;
} filling;

static size_t field_size(const af_sorter *sorter, size_t field)
{
    return annfeed_dtype_size(sorter->dtypes[field]);
}

void af_sorter_plan(af_sorter *sorter, uint64_t memory, int64_t records)
{
    size_t bytes = SOURCE_BYTES + sizeof(uint32_t);
    for (size_t field = 0; field < sorter->field_count; field++)
        bytes += 2 * field_size(sorter, field);
    int threads = af_parallel_size(sorter->parallel);
    /* A quarter of the memory is left for packets and for decoding the input. */
    int64_t affordable = (int64_t)(memory / 4 * 3 / bytes) / threads;
    int64_t ample =
        af_max(AMPLE_PIECE_RECORDS, sorter->bucket_count * AMPLE_PACKET_RECORDS / threads);
    int64_t most = af_min(af_min(affordable, ample), af_min(records / threads + 2, INT32_MAX));
    sorter->piece_records = af_max(most, MIN_PIECE_RECORDS) / 2 * 2;
}

static int64_t packet_records(const af_sorter *sorter)
{
    return af_min(sorter->piece_records / PACKETS_PER_PIECE, MAX_PACKET_RECORDS);
}

static annfeed_status allocate_records(const af_sorter *sorter, int64_t count, af_records *records,
                                       annfeed_error *error)
{
    for (size_t field = 0; field < sorter->field_count; field++)
        AF_TRY(AF_KEEP(records->fields[field],
                       af_reallocate(NULL, (size_t)count, field_size(sorter, field)), error));
    return ANNFEED_OK;
}

static void free_records(af_records *records)
{
    for (size_t field = 0; field < AF_MAX_FIELDS; field++)
        free(records->fields[field]);
}

static annfeed_status allocate_slot(const af_sorter *sorter, piece_slot *slot, annfeed_error *error)
{
    AF_TRY(allocate_records(sorter, sorter->piece_records, &slot->arrived, error));
    AF_TRY(allocate_records(sorter, sorter->piece_records, &slot->sorted, error));
    AF_TRY(AF_NEW(slot->buckets, sorter->piece_records, error));
    return AF_NEW(slot->starts, sorter->bucket_count + 2, error);
}

static annfeed_status order_piece(void *context, int64_t task, af_thread_tools *tools,
                                  annfeed_error *error)
{
    filling *work = context;
    const af_sorter *sorter = work->sorter;
    piece_slot *slot = &work->slots[task];
    af_records arrived = slot->arrived;
    uint32_t *places = slot->buckets;
    uint32_t *starts = slot->starts;
    AF_TRY(work->source(work->context, work->first_piece + task, tools, &arrived, places, error));
    memset(starts, 0, (size_t)(sorter->bucket_count + 2) * sizeof *starts);
    for (int64_t i = 0; i < arrived.count; i++)
        starts[places[i] + 2]++;
    for (int64_t bucket = 0; bucket < sorter->bucket_count; bucket++)
        starts[bucket + 2] += starts[bucket + 1];
    for (int64_t i = 0; i < arrived.count; i++)
        places[i] = starts[places[i] + 1]++;
    for (size_t field = 0; field < sorter->field_count; field++) {
        size_t size = field_size(sorter, field);
        void *sorted = slot->sorted.fields[field];
        const void *items = arrived.fields[field];
        for (int64_t i = 0, count = arrived.count; i < count; i++)
            af_move_item(sorted, places[i], items, i, size);
    }
    return ANNFEED_OK;
}

/* Packs one field of the bucket's records first .. end - 1, counted over the load's pieces. */
static annfeed_status pack_field(const filling *work, af_thread_tools *tools, int64_t bucket,
                                 size_t field, int64_t first, int64_t end, annfeed_error *error)
{
    size_t size = field_size(work->sorter, field);
    af_buffer *gathered = &tools->buffers[0];
    gathered->size = 0;
    int64_t before = 0;
    for (const piece_slot *slot = work->slots; before < end; slot++) {
        int64_t count = slot->starts[bucket + 1] - slot->starts[bucket];
        int64_t from = af_max(first - before, 0);
        int64_t to = af_min(end - before, count);
        const uint8_t *items = slot->sorted.fields[field];
        if (from < to)
            AF_TRY(af_buffer_append(gathered, items + (size_t)(slot->starts[bucket] + from) * size,
                                    (size_t)(to - from) * size, error));
        before += count;
    }
    return af_spill_pack(tools, gathered->data, end - first, work->sorter->dtypes[field], error);
}

static annfeed_status spill_bucket(void *context, int64_t bucket, af_thread_tools *tools,
                                   annfeed_error *error)
{
    filling *work = context;
    af_sorter *sorter = work->sorter;
    int64_t count = 0;
    for (int64_t i = 0; i < work->load_pieces; i++)
        count += work->slots[i].starts[bucket + 1] - work->slots[i].starts[bucket];
    sorter->starts[bucket + 1] += count;
    for (int64_t first = 0, end; first < count; first = end) {
        end = af_min(first + packet_records(sorter), count);
        for (size_t field = 0; field < sorter->field_count; field++)
            AF_TRY(pack_field(work, tools, bucket, field, first, end, error));
        AF_TRY(af_spill_add(work->writer, tools, bucket, error));
    }
    return ANNFEED_OK;
}

static annfeed_status spill_loads(filling *work, int64_t piece_count, int64_t progress,
                                  annfeed_error *error)
{
    af_parallel *parallel = work->sorter->parallel;
    for (; work->first_piece < piece_count; work->first_piece += work->load_pieces) {
        work->load_pieces = af_min(af_parallel_size(parallel), piece_count - work->first_piece);
        AF_TRY(af_parallel_run(parallel, work->load_pieces, order_piece, work, error));
        AF_TRY(af_parallel_run(parallel, work->sorter->bucket_count, spill_bucket, work, error));
        AF_TRY(af_spill_end_run(work->writer, error));
        for (int64_t i = 0; i < work->load_pieces; i++)
            af_parallel_advance(parallel,
                                af_even_share(progress, work->first_piece + i, piece_count));
    }
    af_parallel_advance(parallel, piece_count == 0 ? progress : 0);
    return af_spill_finish(work->writer, af_text_bytes(""), error);
}

annfeed_status af_sorter_fill(af_sorter *sorter, int64_t piece_count, af_record_source *source,
                              void *context, int64_t progress, annfeed_error *error)
{
    filling work = {.sorter = sorter, .source = source, .context = context};
    int64_t slot_count = af_min(af_parallel_size(sorter->parallel), piece_count);
    annfeed_status status;
    AF_CHECK(AF_NEW(sorter->starts, sorter->bucket_count + 1, error));
    AF_CHECK(AF_NEW(work.slots, slot_count, error));
    for (int64_t i = 0; i < slot_count; i++)
        AF_CHECK(allocate_slot(sorter, &work.slots[i], error));
    AF_CHECK(
        af_spill_create(sorter->folder, sorter->name, sorter->bucket_count, &work.writer, error));
    AF_CHECK(spill_loads(&work, piece_count, progress, error));
    for (int64_t bucket = 0; bucket < sorter->bucket_count; bucket++)
        sorter->starts[bucket + 1] += sorter->starts[bucket];
    AF_CHECK(af_spill_reopen(sorter->folder, sorter->name, 0, &sorter->spill, error));
done:
    af_spill_writer_free(work.writer);
    for (int64_t i = 0; work.slots && i < slot_count; i++) {
        free_records(&work.slots[i].arrived);
        free_records(&work.slots[i].sorted);
        free(work.slots[i].buckets);
        free(work.slots[i].starts);
    }
    free(work.slots);
    af_parallel_rest(sorter->parallel);
    return status;
}

static annfeed_status load_packet(const af_sorter *sorter, af_thread_tools *tools,
                                  const af_spill_packet *packet, size_t field_count,
                                  af_records *records, annfeed_error *error)
{
    af_section sections[AF_MAX_FIELDS];
    AF_TRY(af_parallel_check(sorter->parallel, error));
    AF_TRY(af_spill_load(tools, packet, sections, sorter->field_count, error));
    records->count = sections[0].count;
    if (records->count > packet_records(sorter))
        return af_spill_fail(sorter->name, error);
    for (size_t field = 0; field < field_count; field++)
        AF_TRY(af_spill_unpack(tools, &sections[field], 0, records->count, records->fields[field],
                               error));
    return ANNFEED_OK;
}

annfeed_status af_sorter_visit(const af_sorter *sorter, af_thread_tools *tools, int64_t bucket,
                               size_t field_count, af_record_visitor *visitor, void *context,
                               annfeed_error *error)
{
    int64_t left = sorter->starts[bucket + 1] - sorter->starts[bucket];
    if (left == 0)
        return ANNFEED_OK;
    af_buffer list = {0};
    af_records records = {0};
    annfeed_status status;
    AF_CHECK(allocate_records(sorter, packet_records(sorter), &records, error));
    AF_CHECK(af_spill_list(sorter->spill, bucket, &list, error));
    const af_spill_packet *packets = (const af_spill_packet *)list.data;
    for (size_t i = 0; i < list.size / sizeof *packets; i++) {
        AF_CHECK(load_packet(sorter, tools, &packets[i], field_count, &records, error));
        left -= records.count;
        if (left < 0)
            break;
        AF_CHECK(visitor(context, &records, error));
    }
    if (left != 0) /* the tables of packets have no checksum */
        status = af_spill_fail(sorter->name, error);
done:
    free_records(&records);
    af_buffer_free(&list);
    return status;
}

annfeed_status af_sorter_end(af_sorter *sorter, annfeed_status status, annfeed_error *error)
{
    af_spill_free(sorter->spill);
    free(sorter->starts);
    sorter->spill = NULL;
    sorter->starts = NULL;
    annfeed_status removed =
        af_disk_remove(sorter->folder, sorter->name, status == ANNFEED_OK ? error : NULL);
    return status == ANNFEED_OK ? removed : status;
}
