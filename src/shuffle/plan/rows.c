#include "shuffle/plan/rows.h"

#include "base/pages.h"
#include "base/sort.h"

enum {
    ALIGNMENT = 16,
    RANKING_TABLES = 4,
    PREFETCH_DISTANCE = 8
};

/* Arrays of a number for each row, made after the last group. */
static size_t table_count(const af_row_fields *fields)
{
    size_t sparse = 0;
    for (size_t i = 0; i < fields->count; i++)
        sparse += fields->items[i].role == AF_FIELD_VALUES;
    return RANKING_TABLES + sparse;
}

size_t af_rows_overhead(const af_row_fields *fields)
{
    return (table_count(fields) + fields->varying_count + 1) * sizeof(int64_t);
}

annfeed_status af_rows_create(const af_row_fields *fields, size_t capacity, af_rows **rows,
                              annfeed_error *error)
{
    AF_TRY(AF_NEW(*rows, 1, error));
    af_rows *self = *rows;
    pthread_mutex_init(&self->mutex, NULL);
    self->fields = fields;
    self->capacity = af_min_size(capacity, INT64_MAX / AF_MAX_GROUP_ROWS / 2);
    self->memory = af_map_pages(&self->capacity);
    if (self->memory)
        return ANNFEED_OK;
    af_rows_free(self);
    *rows = NULL;
    return af_fail(error, ANNFEED_ERROR_MEMORY,
                   "the system refuses %zu MB for rows; give a lower memory budget",
                   capacity / 1000000);
}

void af_rows_free(af_rows *rows)
{
    if (!rows)
        return;
    af_unmap_pages(rows->memory, rows->capacity);
    pthread_mutex_destroy(&rows->mutex);
    free(rows);
}

void af_rows_clear(af_rows *rows)
{
    rows->used = rows->charged = 0;
    rows->count = 0;
}

/* Advances `size` past an array; gives its address if there is a group yet. */
static void *carve(af_row_group *group, size_t *size, int64_t count, size_t item_size)
{
    void *start = group ? (uint8_t *)group + *size : NULL;
    size_t bytes;
    bool fits = af_multiply_fits(count, item_size, &bytes) && bytes < SIZE_MAX / 4;
    *size = fits ? af_min_size(*size + af_round_up(bytes, ALIGNMENT), SIZE_MAX / 4) : SIZE_MAX / 4;
    return start;
}

static size_t lay_out(const af_row_fields *fields, int64_t count, const int64_t *items,
                      af_row_group *group)
{
    size_t size = af_round_up(sizeof *group + fields->count * sizeof *group->fields, ALIGNMENT);
    int64_t *keys = carve(group, &size, count, sizeof *keys);
    for (size_t i = 0; i < fields->count; i++) {
        const af_row_field *field = &fields->items[i];
        af_row_field_rows part = {0};
        if (field->row_items == AF_VARYING) {
            part.offsets = carve(group, &size, count + 1, sizeof *part.offsets);
            part.items = carve(group, &size, items[i], field->item_size);
        } else {
            part.items = carve(group, &size, count, (size_t)field->row_items * field->item_size);
        }
        if (group)
            group->fields[i] = part;
    }
    if (group) {
        group->size = size;
        group->count = count;
        group->keys = keys;
    }
    return size;
}

af_row_group *af_rows_add(af_rows *rows, int64_t count, const int64_t *items)
{
    size_t size = lay_out(rows->fields, count, items, NULL);
    size_t charge = size + (size_t)(count + 1) * table_count(rows->fields) * sizeof(int64_t);
    af_row_group *group = NULL;
    pthread_mutex_lock(&rows->mutex);
    if (charge <= rows->capacity - rows->charged) {
        group = (void *)(rows->memory + rows->used);
        rows->used += size;
        rows->charged += charge;
        rows->count += count;
    }
    pthread_mutex_unlock(&rows->mutex);
    if (group)
        lay_out(rows->fields, count, items, group);
    return group;
}

size_t af_rows_charged(af_rows *rows)
{
    pthread_mutex_lock(&rows->mutex);
    size_t charged = rows->charged;
    pthread_mutex_unlock(&rows->mutex);
    return charged;
}

int64_t *af_rows_take_table(af_rows *rows)
{
    int64_t *table = (void *)(rows->memory + rows->used);
    rows->used += (size_t)(rows->count + 1) * sizeof *table;
    return table;
}

void af_rows_sort(af_rows *rows)
{
    size_t end = rows->used;
    rows->keys = af_rows_take_table(rows);
    rows->places = af_rows_take_table(rows);
    for (size_t at = 0, rank = 0; at < end;) {
        const af_row_group *group = (const void *)(rows->memory + at);
        memcpy(rows->keys + rank, group->keys, (size_t)group->count * sizeof *group->keys);
        af_count_from((int64_t)at * AF_MAX_GROUP_ROWS, group->count, rows->places + rank);
        rank += (size_t)group->count;
        at += group->size;
    }
    af_sort_pairs(rows->keys, rows->places, rows->count, (void *)(rows->memory + rows->used));
}

annfeed_status af_rows_gather(const af_rows *rows, size_t field, int64_t first, int64_t end,
                              af_buffer *items, af_buffer *offsets, annfeed_error *error)
{
    const af_row_field *about = &rows->fields->items[field];
    int64_t total = (end - first) * about->row_items;
    if (about->row_items == AF_VARYING) {
        AF_TRY(af_buffer_resize_items(offsets, end - first + 1, sizeof(int64_t), error));
        int64_t *offset = (int64_t *)offsets->data;
        *offset = total = 0;
        for (int64_t rank = first; rank < end; rank++)
            *++offset = total += (int64_t)(af_row_bytes(rows, rank, field).size / about->item_size);
    }
    AF_TRY(af_buffer_resize_items(items, total, about->item_size, error));
    uint8_t *target = items->data;
    for (int64_t rank = first; rank < end; rank++) {
        if (rank + PREFETCH_DISTANCE < end)
            __builtin_prefetch(af_row_bytes(rows, rank + PREFETCH_DISTANCE, field).data);
        af_bytes row = af_row_bytes(rows, rank, field);
        memcpy(target, row.data, row.size);
        target += row.size;
    }
    return ANNFEED_OK;
}
