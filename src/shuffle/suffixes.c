#include "shuffle/suffixes.h"

#include "base/dictionary.h"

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
} repeated_name;

typedef struct {
    const af_sorter *names;
    af_worker *worker;
    int64_t partition;
    int64_t window;
    af_suffix_sink *sink;
    void *context;

    af_dictionary distinct; /* numbered in the order of their first rows */
    af_buffer links;        /* int32 for each of those: its place in `repeated`, or -1 */
    af_buffer repeated;
    uint8_t *marks;
    int64_t met; /* distinct names so far, while assigning */
    int64_t batch_count;
    int64_t rows[BATCH_ROWS];
    uint32_t suffixes[BATCH_ROWS];
} assigning;

static af_bytes key_of(const af_records *records, int64_t i)
{
    const af_name_hash *hashes = records->fields[0];
    return (af_bytes){(const uint8_t *)&hashes[i], sizeof *hashes};
}

/* NULL unless that number is of a repeated name. */
static repeated_name *repeated_at(const assigning *work, int32_t number)
{
    int32_t link = number < 0 ? -1 : ((const int32_t *)work->links.data)[number];
    return link < 0 ? NULL : (repeated_name *)work->repeated.data + link;
}

static annfeed_status count_repeats(void *context, const af_records *records, annfeed_error *error)
{
    assigning *work = context;
    int64_t known = work->distinct.keys.length;
    AF_TRY(af_buffer_resize_items(&work->links, known + records->count, sizeof(int32_t), error));
    int32_t *links = (int32_t *)work->links.data;
    for (int64_t i = 0; i < records->count; i++) {
        int32_t number;
        AF_TRY(af_dictionary_add(&work->distinct, key_of(records, i), &number, error));
        if (number == known) {
            links[known++] = -1;
            continue;
        }
        if (links[number] < 0) {
            repeated_name name = {0};
            links[number] = (int32_t)(work->repeated.size / sizeof name);
            AF_TRY(af_buffer_append(&work->repeated, &name, sizeof name, error));
        }
        repeated_at(work, number)->repeats++;
    }
    return ANNFEED_OK;
}

static annfeed_status count_taken(void *context, const af_records *records, annfeed_error *error)
{
    (void)error;
    assigning *work = context;
    for (int64_t i = 0; i < records->count; i++) {
        repeated_name *name =
            repeated_at(work, af_dictionary_find(&work->distinct, key_of(records, i)));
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
        const repeated_name *name =
            repeated_at(work, af_dictionary_find(&work->distinct, key_of(records, i)));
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
    return af_sorter_visit(work->names, work->worker, 2 * work->partition + 1, 2, mark_taken, work,
                           error);
}

static annfeed_status find_taken(assigning *work, annfeed_error *error)
{
    AF_TRY(af_sorter_visit(work->names, work->worker, 2 * work->partition + 1, 1, count_taken, work,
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
    return work->sink(work->context, work->worker, work->rows, work->suffixes, count, error);
}

static annfeed_status assign(void *context, const af_records *records, annfeed_error *error)
{
    assigning *work = context;
    const int64_t *rows = records->fields[1];
    for (int64_t i = 0; i < records->count; i++) {
        int32_t number = af_dictionary_find(&work->distinct, key_of(records, i));
        if (number == work->met) {
            work->met++;
            continue;
        }
        repeated_name *name = repeated_at(work, number);
        if (!name)
            return af_spill_fail(work->names->name, error);
        AF_TRY(next_suffix(work, name, error));
        work->rows[work->batch_count] = rows[i];
        work->suffixes[work->batch_count] = (uint32_t)name->last;
        if (++work->batch_count == BATCH_ROWS)
            AF_TRY(flush(work, error));
    }
    return ANNFEED_OK;
}

annfeed_status af_suffixes_assign(const af_sorter *names, af_worker *worker, int64_t partition,
                                  int64_t window, af_suffix_sink *sink, void *context,
                                  annfeed_error *error)
{
    assigning work = {
        names, worker, partition, window, sink, context, .distinct.keys.dtype = AF_NAME_HASH_DTYPE};
    annfeed_status status;
    AF_CHECK(af_sorter_visit(names, worker, 2 * partition, 1, count_repeats, &work, error));
    if (work.repeated.size > 0) {
        AF_CHECK(find_taken(&work, error));
        AF_CHECK(af_sorter_visit(names, worker, 2 * partition, 2, assign, &work, error));
        AF_CHECK(flush(&work, error));
    }
done:
    af_dictionary_free(&work.distinct);
    af_buffer_free(&work.links);
    af_buffer_free(&work.repeated);
    free(work.marks);
    return status;
}
