/* Rows in a fixed amount of memory, which both passes fill, sort and drain. Rows arrive in groups
 * and never move: sorting only ranks them, and they are gathered by rank on the way out. */
#ifndef AF_SHUFFLE_PLAN_ROWS_H
#define AF_SHUFFLE_PLAN_ROWS_H

#include <pthread.h>

#include "shuffle/plan/row_fields.h"

#define AF_MAX_GROUP_ROWS ((int64_t)1 << 20)

typedef struct {
    uint8_t *items;
    int64_t *offsets; /* of each row's items, then their end; NULL unless the field varies */
} af_row_field_rows;

typedef struct {
    size_t size;
    int64_t count;
    int64_t *keys; /* rows leave in the order of these, which are distinct */
    af_row_field_rows fields[];
} af_row_group;

typedef struct {
    const af_row_fields *fields;
    uint8_t *memory;
    size_t capacity;
    pthread_mutex_t mutex;
    size_t used;
    size_t charged; /* with what ranking the rows will take */
    int64_t count;

    /* By rank, once sorted. */
    int64_t *keys;
    int64_t *places;
} af_rows;

AF_MUST_USE annfeed_status af_rows_create(const af_row_fields *fields, size_t capacity,
                                          af_rows **rows, annfeed_error *error);
void af_rows_free(af_rows *rows);
void af_rows_clear(af_rows *rows);

/* What a row costs beyond its items. */
size_t af_rows_overhead(const af_row_fields *fields);

/* Room for `count` rows, with items[s] items in each varying field s; NULL if there is none. The
 * caller fills in the keys, offsets and items. Threads may add at once. */
af_row_group *af_rows_add(af_rows *rows, int64_t count, const int64_t *items);
size_t af_rows_charged(af_rows *rows);

void af_rows_sort(af_rows *rows);

/* One row's items in one field. */
static inline af_bytes af_group_bytes(const af_row_fields *fields, const af_row_group *group,
                                      int64_t row, size_t field)
{
    const af_row_field *about = &fields->items[field];
    const af_row_field_rows *part = &group->fields[field];
    int64_t first = part->offsets ? part->offsets[row] : row * about->row_items;
    int64_t count = part->offsets ? part->offsets[row + 1] - first : about->row_items;
    return (af_bytes){part->items + (size_t)first * about->item_size,
                      (size_t)count * about->item_size};
}

/* The same by rank. */
static inline af_bytes af_row_bytes(const af_rows *rows, int64_t rank, size_t field)
{
    const void *group = rows->memory + rows->places[rank] / AF_MAX_GROUP_ROWS;
    return af_group_bytes(rows->fields, group, rows->places[rank] % AF_MAX_GROUP_ROWS, field);
}

/* Replaces `items` by a field of the rows ranked first .. end - 1, and for a varying field
 * `offsets` by where each starts and the last ends. */
AF_MUST_USE annfeed_status af_rows_gather(const af_rows *rows, size_t field, int64_t first,
                                          int64_t end, af_buffer *items, af_buffer *offsets,
                                          annfeed_error *error);

/* Room for count + 1 numbers, until the rows are cleared. Once for each sparse matrix. */
int64_t *af_rows_take_table(af_rows *rows);

#endif
