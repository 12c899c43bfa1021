#include "store/store.h"

#include <inttypes.h>

#include "base/arithmetic.h"
#include "base/system.h"

/* Timing such a read, and asking whether it waited, would add a tenth to it. */
#define SMALL_READ_BYTES (8 * AF_KIB)
#define UNWATCHED_READS 7

static _Thread_local const atomic_bool *abandoned;

void af_store_give_up_when(const atomic_bool *flag)
{
    abandoned = flag;
}

bool af_store_is_given_up(void)
{
    return abandoned && *abandoned;
}

af_store *af_store_retain(af_store *store)
{
    af_retain(&store->references);
    return store;
}

void af_store_release(af_store *store)
{
    if (store && af_release(&store->references)) {
        af_reach_release(store->reach);
        store->table->destroy(store);
    }
}

/* Keys are built from names that files supply, and must not lead out of the store. */
static annfeed_status check_key(const char *key, annfeed_error *error)
{
    if (strlen(key) >= AF_MAX_KEY)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "the name \"%.60s...\" is longer than %d bytes; rename the element", key,
                       AF_MAX_KEY - 1);
    for (const char *dots = strstr(key, ".."); dots; dots = strstr(dots + 1, "..")) {
        if ((dots == key || dots[-1] == '/') && (dots[2] == '\0' || dots[2] == '/'))
            return af_fail(error, ANNFEED_ERROR_FORMAT,
                           "the name \"%s\" has a \"..\" part; rename the element", key);
    }
    return ANNFEED_OK;
}

static annfeed_status name_object(af_store *store, const char *key, af_object *object,
                                  annfeed_error *error)
{
    *object = (af_object){.store = store};
    AF_TRY(check_key(key, error));
    memcpy(object->key, key, strlen(key) + 1);
    return ANNFEED_OK;
}

annfeed_status af_store_find(af_store *store, const char *key, af_object *object,
                             annfeed_error *error)
{
    AF_TRY(name_object(store, key, object, error));
    AF_TRY(store->table->find(object, error));
    return store->reach && object->exists ? af_reach_check_key(store->reach, key, error)
                                          : ANNFEED_OK;
}

annfeed_status af_store_find_tail(af_store *store, const char *key, uint64_t size,
                                  af_object *object, af_buffer *tail, af_read_tally *tally,
                                  annfeed_error *error)
{
    tail->size = 0;
    AF_TRY(name_object(store, key, object, error));
    AF_TRY(store->table->find_with_tail ? store->table->find_with_tail(object, size, tail, error)
                                        : af_store_find(store, key, object, error));
    if (tally)
        tally->bytes += (int64_t)tail->size;
    size = size < object->size ? size : object->size;
    if (!object->exists || tail->size == size)
        return ANNFEED_OK;
    return af_object_read_into(object, object->size - size, size, tail, tally, error);
}

/* macOS leaves such a file in each folder that it has shown, and on some disks beside each file. A
 * folder of such a name may be a column. */
static annfeed_status is_note(af_store *store, const char *prefix, const char *name, bool *is,
                              annfeed_error *error)
{
    *is = false;
    if (strcmp(name, ".DS_Store") != 0 && !af_starts_with(name, "._"))
        return ANNFEED_OK;
    char *key;
    af_object file;
    AF_TRY(AF_KEEP(key, af_path_join(prefix, name), error));
    annfeed_status status = af_store_find(store, key, &file, error);
    *is = status == ANNFEED_OK && file.exists;
    free(key);
    return status;
}

annfeed_status af_store_list(af_store *store, const char *prefix, af_names *children,
                             annfeed_error *error)
{
    size_t first = children->count;
    AF_TRY(check_key(prefix, error));
    AF_TRY(store->table->list(store, prefix, children, error));
    for (size_t i = children->count; i-- > first;) {
        bool is_left_out;
        AF_TRY(is_note(store, prefix, children->items[i], &is_left_out, error));
        if (is_left_out) {
            free(children->items[i]);
            children->items[i] = children->items[--children->count];
        }
    }
    af_names_sort(children);
    return ANNFEED_OK;
}

annfeed_status af_visit_files(af_store *store, const char *parent, const char *name,
                              af_file_visitor *visit, void *context, annfeed_error *error)
{
    annfeed_status status;
    af_object file;
    af_names children = {0};
    char *key;
    AF_TRY(AF_KEEP(key, af_path_join(parent, name), error));
    AF_CHECK(af_store_find(store, key, &file, error));
    AF_CHECK(file.exists ? visit(context, &file, error)
                         : af_store_list(store, key, &children, error));
    for (size_t i = 0; i < children.count; i++)
        AF_CHECK(af_visit_files(store, key, children.items[i], visit, context, error));
done:
    af_names_free(&children);
    free(key);
    return status;
}

const char *af_object_name(const af_object *object)
{
    return object->key[0] ? object->key : "the file";
}

annfeed_status af_object_fail_changed(const af_object *object, annfeed_error *error)
{
    return af_fail(error, ANNFEED_ERROR_CHANGED,
                   "%s was changed, replaced or deleted while it was open; open the data again "
                   "once nothing is writing to it",
                   af_object_name(object));
}

/* A file that took another's place may have its size and date, but has both a new number and a new
 * status time. Either alone proves nothing: FUSE mounts renumber the files that nobody has open,
 * and chmod or a new hard link moves the status time. */
bool af_object_is_same(const af_object *a, const af_object *b)
{
    return a->exists == b->exists && a->version == b->version &&
           (a->file_number == b->file_number || a->status_time == b->status_time);
}

bool af_object_is(const af_object *a, const af_object *b)
{
    return af_object_is_same(a, b) && a->store == b->store && strcmp(a->key, b->key) == 0;
}

bool af_object_holds(const af_object *object, uint64_t offset, uint64_t size)
{
    return object->exists && offset <= object->size && size <= object->size - offset;
}

static annfeed_status check_range(const af_object *object, uint64_t offset, uint64_t size,
                                  annfeed_error *error)
{
    if (af_object_holds(object, offset, size))
        return ANNFEED_OK;
    /* A file that is still being written is not a damaged one. */
    AF_TRY(af_object_check(object, error));
    if (!object->exists)
        return af_fail(error, ANNFEED_ERROR_CORRUPT, "%s is missing", af_object_name(object));
    return af_fail(error, ANNFEED_ERROR_CORRUPT,
                   "%s is cut short: it has %" PRIu64 " bytes, and %" PRIu64
                   " are needed from offset %" PRIu64,
                   af_object_name(object), object->size, size, offset);
}

static void count_read(af_read_tally *tally, size_t size, int64_t start, bool was_slow)
{
    if (!tally)
        return;
    tally->bytes += (int64_t)size;
    tally->nanoseconds += af_nanoseconds() - start;
    tally->watched_reads++;
    tally->slow_reads += was_slow;
}

/* Takes either `read` or a series. */
static annfeed_status read_with(af_store_read *read, af_read_series *series,
                                const af_object *object, uint64_t offset, size_t size, void *target,
                                af_read_tally *tally, annfeed_error *error)
{
    AF_TRY(check_range(object, offset, size, error));
    if (size == 0)
        return ANNFEED_OK;
    bool was_slow = false;
    int64_t start = tally ? af_nanoseconds() : 0;
    AF_TRY(!series ? read(object, offset, size, target, &was_slow, error)
                   : object->store->table->read_in_series(series, offset, size, target, &was_slow,
                                                          error));
    count_read(tally, size, start, was_slow);
    return ANNFEED_OK;
}

annfeed_status af_object_read(const af_object *object, uint64_t offset, size_t size, void *target,
                              af_read_tally *tally, annfeed_error *error)
{
    return read_with(object->store->table->read, NULL, object, offset, size, target, tally, error);
}

annfeed_status af_object_read_direct(const af_object *object, uint64_t offset, size_t size,
                                     void *target, af_read_tally *tally, annfeed_error *error)
{
    const af_store_table *table = object->store->table;
    return read_with(table->read_direct ? table->read_direct : table->read, NULL, object, offset,
                     size, target, tally, error);
}

annfeed_status af_object_read_all(const af_read *reads, size_t count, af_read_tally *tally,
                                  annfeed_error *error)
{
    size_t size = 0;
    for (const af_read *read = reads; read < reads + count; size += read++->size)
        AF_TRY(check_range(read->object, read->offset, read->size, error));
    int64_t start = af_nanoseconds();
    AF_TRY(reads->object->store->table->read_all(reads, count, error));
    count_read(tally, size, start, true);
    return ANNFEED_OK;
}

annfeed_status af_object_read_into(const af_object *object, uint64_t offset, uint64_t size,
                                   af_buffer *target, af_read_tally *tally, annfeed_error *error)
{
    AF_TRY(check_range(object, offset, size, error));
    AF_TRY(af_buffer_resize_items(target, (int64_t)size, 1, error));
    return af_object_read(object, offset, target->size, target->data, tally, error);
}

annfeed_status af_object_read_next(af_read_series *series, const af_object *object, uint64_t offset,
                                   uint64_t size, af_buffer *target, af_read_tally *tally,
                                   annfeed_error *error)
{
    if (!object->store->table->read_in_series)
        return af_object_read_into(object, offset, size, target, tally, error);
    if (!series->holds_file || !af_object_is(&series->object, object)) {
        AF_TRY(af_read_series_end(series, error));
        series->object = *object;
    }
    AF_TRY(check_range(object, offset, size, error));
    AF_TRY(af_buffer_resize_items(target, (int64_t)size, 1, error));
    if (size <= SMALL_READ_BYTES && series->unwatched > 0) {
        series->unwatched--;
        tally->bytes += (int64_t)size;
        tally->nanoseconds += series->nanoseconds_each;
        return object->store->table->read_in_series(series, offset, size, target->data, NULL,
                                                    error);
    }
    int64_t before = tally->nanoseconds;
    AF_TRY(read_with(NULL, series, object, offset, target->size, target->data, tally, error));
    series->nanoseconds_each = tally->nanoseconds - before;
    series->unwatched = size <= SMALL_READ_BYTES && tally->slow_reads == 0 ? UNWATCHED_READS : 0;
    return ANNFEED_OK;
}

annfeed_status af_read_series_end(af_read_series *series, annfeed_error *error)
{
    return series->holds_file ? series->object.store->table->end_series(series, error) : ANNFEED_OK;
}

void af_object_readahead(const af_object *object, uint64_t offset, uint64_t size,
                         af_read_tally *tally)
{
    if (size == 0 || !object->store->table->readahead || !af_object_holds(object, offset, size))
        return;
    int64_t start = af_nanoseconds();
    bool is_pending = object->store->table->readahead(object, offset, size);
    if (tally) {
        tally->nanoseconds += af_nanoseconds() - start;
        tally->watched_reads++;
        tally->slow_reads += is_pending;
    }
}

annfeed_status af_object_check(const af_object *object, annfeed_error *error)
{
    af_object now;
    AF_TRY(af_store_find(object->store, object->key, &now, error));
    if (!af_object_is_same(&now, object))
        return af_object_fail_changed(object, error);
    return ANNFEED_OK;
}
