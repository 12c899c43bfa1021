#include "shuffle/mtx/by_cell.h"

enum {
    MEMORY_DIVISOR = 4,
    ENTRY_BYTES = 12,
    MIN_ROOM = 1 << 14,
    MAX_ROOM = 1 << 21,
    MAX_BUCKET_CELLS = 1 << 16,
    AMPLE_BUCKETS = 1 << 12
};

static annfeed_status read_piece(void *context, int64_t piece, af_thread_tools *tools,
                                 af_records *records, uint32_t *buckets, annfeed_error *error)
{
    (void)piece, (void)tools;
    af_by_cell *self = context;
    AF_TRY(af_mtx_entries_read(self->entries, self->sorter.piece_records, records, error));
    const uint32_t *cells = records->fields[AF_MTX_CELL];
    for (int64_t i = 0; i < records->count; i++)
        buckets[i] = cells[i] / (uint32_t)self->bucket_cells;
    return ANNFEED_OK;
}

/* With even cells, a bucket fills half the window. */
static annfeed_status fill_buckets(af_by_cell *self, const af_mtx_workplace *workplace,
                                   annfeed_error *error)
{
    int64_t count = self->entries->count, cells = af_max(self->entries->cells, 1);
    uint64_t memory = workplace->memory / MEMORY_DIVISOR;
    self->room = af_max(af_min(af_min((int64_t)(memory / ENTRY_BYTES), count), MAX_ROOM), MIN_ROOM);
    int64_t buckets = af_min(count / (self->room / 2) + 1, AMPLE_BUCKETS);
    self->bucket_cells = af_min(af_divide_up(cells, buckets), MAX_BUCKET_CELLS);
    self->sorter = (af_sorter){workplace->parallel,
                               workplace->folder,
                               "mtx-entries",
                               AF_MTX_FIELDS,
                               {ANNFEED_INT32, ANNFEED_INT32, ANNFEED_FLOAT32},
                               .bucket_count = af_divide_up(cells, self->bucket_cells)};
    af_sorter_plan(&self->sorter, memory, count);
    AF_TRY(AF_NEW(self->places, self->bucket_cells, error));
    return af_sorter_fill(&self->sorter, af_divide_up(count, self->sorter.piece_records),
                          read_piece, self, 0, error);
}

annfeed_status af_by_cell_open(af_mtx_entries *entries, const af_mtx_workplace *workplace,
                               af_by_cell *by_cell, annfeed_error *error)
{
    *by_cell = (af_by_cell){.room = MIN_ROOM, .entries = entries};
    if (workplace)
        AF_TRY(fill_buckets(by_cell, workplace, error));
    for (int field = 0; field < AF_MTX_FIELDS; field++)
        AF_TRY(AF_KEEP(by_cell->window.fields[field],
                       af_allocate((size_t)by_cell->room, sizeof(int32_t)), error));
    return ANNFEED_OK;
}

static annfeed_status count_entries(void *context, const af_records *records, annfeed_error *error)
{
    (void)error;
    const af_by_cell *self = context;
    const int32_t *cells = records->fields[AF_MTX_CELL];
    for (int64_t i = 0; i < records->count; i++)
        self->places[cells[i] - self->bucket * self->bucket_cells]++;
    return ANNFEED_OK;
}

static annfeed_status place_entries(void *context, const af_records *records, annfeed_error *error)
{
    (void)error;
    const af_by_cell *self = context;
    const int32_t *cells = records->fields[AF_MTX_CELL];
    for (int64_t i = 0; i < records->count; i++) {
        int64_t place = self->places[cells[i] - self->bucket * self->bucket_cells]++ - self->first;
        for (int field = 0; field < AF_MTX_FIELDS && place >= 0 && place < self->room; field++)
            af_move_item(self->window.fields[field], place, records->fields[field], i,
                         sizeof(int32_t));
    }
    return ANNFEED_OK;
}

/* A bucket that is larger than the window is gone through once for each part. */
static annfeed_status next_sorted(af_by_cell *self, annfeed_error *error)
{
    const af_sorter *sorter = &self->sorter;
    self->first += self->window.count;
    self->window.count = 0;
    if (self->first == sorter->starts[sorter->bucket_count])
        return ANNFEED_OK;
    while (sorter->starts[self->bucket + 1] == self->first)
        self->bucket++;
    af_thread_tools *tools = af_parallel_leader(sorter->parallel);
    memset(self->places, 0, (size_t)self->bucket_cells * sizeof *self->places);
    AF_TRY(af_sorter_visit(sorter, tools, self->bucket, 1, count_entries, self, error));
    af_counts_to_starts(self->places, self->bucket_cells, sorter->starts[self->bucket]);
    self->window.count = af_min(sorter->starts[self->bucket + 1] - self->first, self->room);
    return af_sorter_visit(sorter, tools, self->bucket, AF_MTX_FIELDS, place_entries, self, error);
}

annfeed_status af_by_cell_next(af_by_cell *by_cell, annfeed_error *error)
{
    return by_cell->sorter.name
               ? next_sorted(by_cell, error)
               : af_mtx_entries_read(by_cell->entries, by_cell->room, &by_cell->window, error);
}

void af_by_cell_close(af_by_cell *by_cell)
{
    if (by_cell->sorter.name) /* a file that stays goes with its folder */
        (void)!af_sorter_end(&by_cell->sorter, ANNFEED_OK, NULL);
    for (int field = 0; field < AF_MTX_FIELDS; field++)
        free(by_cell->window.fields[field]);
    free(by_cell->places);
}
