/* Bytes by key and range. A store is shared between threads and survives fork(). Messages give
 * the cause and the key; the caller adds the file and element. */
#ifndef AF_STORE_STORE_H
#define AF_STORE_STORE_H

#include "base/memory.h"
#include "base/names.h"
#include "store/reach.h"

#define AF_MAX_KEY 1024
#define AF_DIRECT_BLOCK ((size_t)4096)

typedef struct af_store af_store;

/* One version of what a key holds. Plain data that can be copied and cached. */
typedef struct {
    af_store *store;
    bool exists;
    uint64_t size;
    uint64_t version; /* differs once the object is rewritten; compare with af_object_is_same */
    /* For a local file: its device and inode numbers, and when its status last changed. */
    uint64_t file_number;
    uint64_t status_time;
    char key[AF_MAX_KEY];
} af_object;

/* One thread's tally of its reads. */
typedef struct {
    int64_t bytes;
    int64_t nanoseconds;
    int64_t watched_reads;
    int64_t slow_reads; /* those that had to wait for a device, or would have without readahead */
} af_read_tally;

/* A descriptor in use; see descriptors.h. */
typedef struct {
    int number;
    struct af_descriptor_slot *slot; /* NULL if it is not in the pool */
} af_descriptor;

/* One thread's reads in a row. A file stays open between them, and its version is checked once,
 * after the last, which spares small reads a lock and a system call. The zero value is ready. */
typedef struct {
    bool holds_file;
    af_descriptor file;
    af_object object;
    /* After a small read that did not wait, so many are taken to be like it, and are not watched.
     */
    int unwatched;
    int64_t nanoseconds_each;
} af_read_series;

/* One of several reads that are made at once. */
typedef struct {
    const af_object *object;
    uint64_t offset;
    size_t size;
    void *target;
} af_read;

#define AF_READS_AT_ONCE 16

typedef annfeed_status af_store_read(const af_object *object, uint64_t offset, size_t size,
                                     void *target, bool *was_slow, annfeed_error *error);

typedef struct {
    /* Sets exists, size and version for object->key. */
    annfeed_status (*find)(af_object *object, annfeed_error *error);
    /* The same, and may put the object's last `size` bytes in `tail`. May be NULL. */
    annfeed_status (*find_with_tail)(af_object *object, uint64_t size, af_buffer *tail,
                                     annfeed_error *error);
    af_store_read *read;
    af_store_read *read_direct; /* or NULL */
    annfeed_status (*read_all)(const af_read *reads, size_t count,
                               annfeed_error *error); /* if remote */
    /* Both or neither. `series` holds that object's file, or none. `was_slow` may be NULL. */
    annfeed_status (*read_in_series)(af_read_series *series, uint64_t offset, size_t size,
                                     void *target, bool *was_slow, annfeed_error *error);
    annfeed_status (*end_series)(af_read_series *series, annfeed_error *error);
    /* True if the range is known to be still on its way. May be NULL. */
    bool (*readahead)(const af_object *object, uint64_t offset, uint64_t size);
    annfeed_status (*list)(af_store *store, const char *prefix, af_names *children,
                           annfeed_error *error);
    void (*destroy)(af_store *store);
} af_store_table;

/* The first member of each kind of store. */
struct af_store {
    const af_store_table *table;
    af_references references;
    char *root; /* of a local store: absolute, its links unresolved, and shorter than PATH_MAX */
    bool is_remote; /* every call waits for a server */
    bool cannot_list;
    bool is_archive; /* all of it lies in one file */
    af_reach *reach; /* of a folder that is an input: where its links may lead; retained */
};

/* Keys are paths below `path`, which is made absolute. If `path` is a file, its key is "". However
 * many stores are open, together they hold a bounded number of descriptors. */
AF_MUST_USE annfeed_status af_store_open_local(const char *path, af_store **store,
                                               annfeed_error *error);

af_store *af_store_retain(af_store *store);
void af_store_release(af_store *store); /* accepts NULL */

/* A key that holds nothing, or only other keys, is no error: `exists` is false. A key with a ".."
 * part is refused. The object borrows the store. */
AF_MUST_USE annfeed_status af_store_find(af_store *store, const char *key, af_object *object,
                                         annfeed_error *error);

/* The same, and reads the object's last `size` bytes, or all of a shorter one: with one request,
 * where the store can. `tally` may be NULL. */
AF_MUST_USE annfeed_status af_store_find_tail(af_store *store, const char *key, uint64_t size,
                                              af_object *object, af_buffer *tail,
                                              af_read_tally *tally, annfeed_error *error);

/* Adds the names one level below `prefix`, sorted, without the notes that macOS leaves there. */
AF_MUST_USE annfeed_status af_store_list(af_store *store, const char *prefix, af_names *children,
                                         annfeed_error *error);

typedef annfeed_status af_file_visitor(void *context, const af_object *file, annfeed_error *error);

/* Calls `visit` for the file `parent`/`name`, or for each file below that, in order. */
AF_MUST_USE annfeed_status af_visit_files(af_store *store, const char *parent, const char *name,
                                          af_file_visitor *visit, void *context,
                                          annfeed_error *error);

/* Whether two objects of one key are the same version. */
bool af_object_is_same(const af_object *a, const af_object *b);

/* The same for any two. */
bool af_object_is(const af_object *a, const af_object *b);

bool af_object_holds(const af_object *object, uint64_t offset, uint64_t size);

/* Reads exactly that range of that version. A range past the end is ANNFEED_ERROR_CORRUPT, and an
 * object that has changed or gone is ANNFEED_ERROR_CHANGED. `tally` may be NULL. */
AF_MUST_USE annfeed_status af_object_read(const af_object *object, uint64_t offset, size_t size,
                                          void *target, af_read_tally *tally, annfeed_error *error);

/* The same past the page cache, if the store has one and the system allows it. For that, `offset`
 * and `target` are multiples of AF_DIRECT_BLOCK, and there is room up to the end of a block. */
AF_MUST_USE annfeed_status af_object_read_direct(const af_object *object, uint64_t offset,
                                                 size_t size, void *target, af_read_tally *tally,
                                                 annfeed_error *error);

/* Up to AF_READS_AT_ONCE reads, none empty, from one remote store, in the time of one. */
AF_MUST_USE annfeed_status af_object_read_all(const af_read *reads, size_t count,
                                              af_read_tally *tally, annfeed_error *error);

/* As af_object_read, into a buffer, which is sized only once the range is known to exist. */
AF_MUST_USE annfeed_status af_object_read_into(const af_object *object, uint64_t offset,
                                               uint64_t size, af_buffer *target,
                                               af_read_tally *tally, annfeed_error *error);

/* The same, with a tally. The bytes count only once af_read_series_end has succeeded. */
AF_MUST_USE annfeed_status af_object_read_next(af_read_series *series, const af_object *object,
                                               uint64_t offset, uint64_t size, af_buffer *target,
                                               af_read_tally *tally, annfeed_error *error);
AF_MUST_USE annfeed_status af_read_series_end(af_read_series *series, annfeed_error *error);

/* Says that the range will be read soon, so that the store can start on it. Waits only while
 * the device's queue is full. `tally` may be NULL. */
void af_object_readahead(const af_object *object, uint64_t offset, uint64_t size,
                         af_read_tally *tally);

/* Fails with ANNFEED_ERROR_CHANGED unless the key still holds this version. */
AF_MUST_USE annfeed_status af_object_check(const af_object *object, annfeed_error *error);

/* From now on, this thread stops waiting for a server, or inflating, once the flag is set. */
void af_store_give_up_when(const atomic_bool *flag);
bool af_store_is_given_up(void);

/* For messages: the key, or "the file" where that is "". */
const char *af_object_name(const af_object *object);
AF_MUST_USE annfeed_status af_object_fail_changed(const af_object *object, annfeed_error *error);

#endif
