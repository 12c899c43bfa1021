#include "shuffle/prepare/suffixes.h"

enum {
    BATCH_ROWS = 4096
};

/* Its suffixes are at most repeats + taken, so no higher one matters. */
typedef struct {
    int64_t repeats;
    int64_t taken;
    int64_t last;    /* the last suffix tried */
    int64_t base;    /* bit i of its marks says that suffix base + 1 + i is taken */
    size_t marks_at; /* in bytes */
    bool met;        /* its first row, while assigning */
} repeated_name;

enum {
    UNUSED,
    SINGLE,
    REPEATED /* plus the name's place among the repeated ones */
};

typedef struct {
    af_name_hash hash;
    uint32_t state;
} name_slot;

typedef struct {
    const af_sorter *names;
    af_thread_tools *tools;
    int64_t partition;
    int64_t window;
    af_suffix_sink *sink;
    void *context;

    /* Not an af_dictionary: these keys are hashes already, and their number is known closely. */
    name_slot *slots;
    int64_t slot_count;
    int64_t distinct;
    af_buffer repeated;
    uint8_t *marks;
    int64_t batch_count;
    int64_t rows[BATCH_ROWS];
    uint32_t suffixes[BATCH_ROWS];
} assigning;

/* The name's slot, or the unused one where it belongs. */
static name_slot *find_slot(const assigning *work, const af_name_hash *hash)
{
    name_slot *slot = work->slots + ((hash->words[0] >> 32) * (uint64_t)work->slot_count >> 32);
    while (slot->state != UNUSED && memcmp(&slot->hash, hash, sizeof *hash) != 0)
        slot = slot + 1 == work->slots + work->slot_count ? work->slots : slot + 1;
    return slot;
}

static annfeed_status resize_table(assigning *work, int64_t slot_count, annfeed_error *error)
{
    name_slot *slots;
    AF_TRY(AF_KEEP(slots,
                   slot_count > INT32_MAX ? NULL : af_allocate((size_t)slot_count, sizeof *slots),
                   error));
    name_slot *old = work->slots;
    int64_t old_count = work->slot_count;
    work->slots = slots;
    work->slot_count = slot_count;
    for (int64_t i = 0; i < old_count; i++)
        if (old[i].state != UNUSED)
            *find_slot(work, &old[i].hash) = old[i];
    free(old);
    return ANNFEED_OK;
}

/* NULL unless that record is of a repeated name. */
static repeated_name *find_repeated(const assigning *work, const af_records *records, int64_t i)
{
    uint32_t state = find_slot(work, (const af_name_hash *)records->fields[0] + i)->state;
    return state < REPEATED ? NULL : (repeated_name *)work->repeated.data + (state - REPEATED);
}

static annfeed_status count_repeats(void *context, const af_records *records, annfeed_error *error)
{
    assigning *work = context;
    const af_name_hash *hashes = records->fields[0];
    for (int64_t i = 0; i < records->count; i++) {
        if (work->distinct >= work->slot_count / 4 * 3)
            AF_TRY(resize_table(work, 2 * work->slot_count, error));
        name_slot *slot = find_slot(work, &hashes[i]);
        if (slot->state == UNUSED) {
            *slot = (name_slot){hashes[i], SINGLE};
            work->distinct++;
        } else if (slot->state == SINGLE) {
            repeated_name name = {.repeats = 1};
            slot->state = REPEATED + (uint32_t)(work->repeated.size / sizeof name);
            AF_TRY(af_buffer_append(&work->repeated, &name, sizeof name, error));
        } else {
            ((repeated_name *)work->repeated.data)[slot->state - REPEATED].repeats++;
        }
    }
    return ANNFEED_OK;
}

static annfeed_status count_taken(void *context, const af_records *records, annfeed_error *error)
{
    (void)error;
    assigning *work = context;
    for (int64_t i = 0; i < records->count; i++) {
        repeated_name *name = find_repeated(work, records, i);
        if (name)
            name->taken++;
    }
    return ANNFEED_OK;
}

static size_t mark_bytes(const assigning *work, const repeated_name *name)
{
    int64_t bits = name->taken == 0 ? 0 : af_min(name->repeats + name->taken, work->window);
    return (size_t)af_divide_up(bits, 8);
}

static annfeed_status mark_taken(void *context, const af_records *records, annfeed_error *error)
{
    (void)error;
    assigning *work = context;
    const int64_t *suffixes = records->fields[1];
    for (int64_t i = 0; i < records->count; i++) {
        const repeated_name *name = find_repeated(work, records, i);
        if (!name || suffixes[i] <= name->base)
            continue;
        size_t bit = (size_t)(suffixes[i] - name->base - 1);
        if (bit / 8 < mark_bytes(work, name))
            work->marks[name->marks_at + bit / 8] |= (uint8_t)(1U << bit % 8);
    }
    return ANNFEED_OK;
}

static annfeed_status read_marks(assigning *work, annfeed_error *error)
{
    return af_sorter_visit(work->names, work->tools, 2 * work->partition + 1, 2, mark_taken, work,
                           error);
}

static annfeed_status find_taken(assigning *work, annfeed_error *error)
{
    AF_TRY(af_sorter_visit(work->names, work->tools, 2 * work->partition + 1, 1, count_taken, work,
                           error));
    repeated_name *names = (repeated_name *)work->repeated.data;
    size_t size = 0;
    for (size_t i = 0; i < work->repeated.size / sizeof *names; i++) {
        names[i].marks_at = size;
        size += mark_bytes(work, &names[i]);
    }
    AF_TRY(AF_NEW(work->marks, size, error));
    return size > 0 ? read_marks(work, error) : ANNFEED_OK;
}

/* Moves name->last to the next free suffix. */
static annfeed_status next_suffix(assigning *work, repeated_name *name, annfeed_error *error)
{
    uint8_t *marks = work->marks + name->marks_at;
    size_t size = mark_bytes(work, name);
    for (bool taken = true; taken; name->last++) {
        if (size > 0 && (size_t)(name->last - name->base) == 8 * size) {
            name->base = name->last;
            memset(marks, 0, size);
            AF_TRY(read_marks(work, error));
        }
        size_t bit = (size_t)(name->last - name->base);
        taken = size > 0 && (marks[bit / 8] >> bit % 8 & 1);
    }
    if (name->last > UINT32_MAX)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "over 4 billion rows have the same name; give them distinct names");
    return ANNFEED_OK;
}

static annfeed_status flush(assigning *work, annfeed_error *error)
{
    int64_t count = work->batch_count;
    work->batch_count = 0;
    return work->sink(work->context, work->tools, work->rows, work->suffixes, count, error);
}

static annfeed_status assign(void *context, const af_records *records, annfeed_error *error)
{
    assigning *work = context;
    const int64_t *rows = records->fields[1];
    for (int64_t i = 0; i < records->count; i++) {
        repeated_name *name = find_repeated(work, records, i);
        if (!name)
            continue;
        if (!name->met) {
            name->met = true;
            continue;
        }
        AF_TRY(next_suffix(work, name, error));
        work->rows[work->batch_count] = rows[i];
        work->suffixes[work->batch_count] = (uint32_t)name->last;
        if (++work->batch_count == BATCH_ROWS)
            AF_TRY(flush(work, error));
    }
    return ANNFEED_OK;
}

annfeed_status af_suffixes_assign(const af_sorter *names, af_thread_tools *tools, int64_t partition,
                                  int64_t expected, int64_t window, af_suffix_sink *sink,
                                  void *context, annfeed_error *error)
{
    assigning work = {names, tools, partition, window, sink, context, .slots = NULL};
    annfeed_status status;
    AF_CHECK(resize_table(&work, 2 * expected + 4, error));
    AF_CHECK(af_sorter_visit(names, tools, 2 * partition, 1, count_repeats, &work, error));
    if (work.repeated.size > 0) {
        AF_CHECK(find_taken(&work, error));
        AF_CHECK(af_sorter_visit(names, tools, 2 * partition, 2, assign, &work, error));
        AF_CHECK(flush(&work, error));
    }
done:
    free(work.slots);
    af_buffer_free(&work.repeated);
    free(work.marks);
    return status;
}
