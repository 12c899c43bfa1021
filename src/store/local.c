/* A folder, or one file, of the local file system. Read with pread: a mapping would turn a file
 * that is cut while open into a signal. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/platform.h"
#include "base/random.h"
#include "base/system.h"
#include "store/descriptors.h"
#include "store/store.h"

#define MAX_PATH_SIZE (PATH_MAX + AF_MAX_KEY)
#define CACHED_READ_NANOSECONDS 100000 /* plus one for each byte */

typedef struct {
    af_store base;
    uint64_t root_hash;
    atomic_bool lacks_nowait;
    atomic_bool lacks_direct;
} local_store;

static void path_of(const af_store *store, const char *key, char path[MAX_PATH_SIZE])
{
    (void)snprintf(path, MAX_PATH_SIZE, "%s%s%s", store->root, *key ? "/" : "", key);
}

static bool means_absent(int number)
{
    return af_status_of_errno(number) == ANNFEED_ERROR_NOT_FOUND;
}

static uint64_t hash_time(struct timespec time)
{
    return af_random((uint64_t)time.tv_sec, (uint64_t)time.tv_nsec);
}

/* The path is part of the version, since many files can have one size and date. */
static void describe(af_object *object, const struct stat *facts)
{
    const local_store *store = (const local_store *)object->store;
    uint64_t path_hash = af_hash(store->root_hash, af_text_bytes(object->key));
    object->exists = true;
    object->size = (uint64_t)facts->st_size;
    object->version = af_random(af_random(path_hash, object->size), hash_time(facts->st_mtim));
    object->file_number = af_random((uint64_t)facts->st_dev, (uint64_t)facts->st_ino);
    object->status_time = hash_time(facts->st_ctim);
}

static annfeed_status find(af_object *object, annfeed_error *error)
{
    char path[MAX_PATH_SIZE];
    path_of(object->store, object->key, path);
    struct stat facts;
    if (stat(path, &facts) != 0) {
        int number = means_absent(errno) && lstat(path, &facts) == 0 ? 0 : errno;
        if (number != 0 && !means_absent(number))
            return af_fail_system(error, number, "cannot look up %s", af_object_name(object));
        /* Data kept elsewhere and not fetched must not pass for a chunk of fill values. */
        if (number == 0 && S_ISLNK(facts.st_mode))
            return af_fail(error, ANNFEED_ERROR_CORRUPT, "%s is a link to a missing file",
                           af_object_name(object));
    } else if (S_ISREG(facts.st_mode)) {
        describe(object, &facts);
    }
    return ANNFEED_OK;
}

static annfeed_status fail_call(const af_object *object, int number, const char *verb,
                                annfeed_error *error)
{
    if (means_absent(number) || number == ESTALE)
        return af_object_fail_changed(object, error);
    return af_fail_system(error, number, "cannot %s %s", verb, af_object_name(object));
}

static annfeed_status check_version(const af_object *object, int number, annfeed_error *error)
{
    struct stat facts;
    if (fstat(number, &facts) != 0)
        return fail_call(object, errno, "examine", error);
    af_object now = *object;
    describe(&now, &facts);
    if (!af_object_is_same(&now, object))
        return af_object_fail_changed(object, error);
    /* No links means deleted, unless the file system does not count them. */
    return facts.st_nlink > 0 ? ANNFEED_OK : af_object_check(object, error);
}

static annfeed_status acquire(const af_object *object, bool is_direct, af_descriptor *descriptor,
                              annfeed_error *error)
{
    if (af_descriptor_borrow(object, is_direct, descriptor))
        return ANNFEED_OK;
    char path[MAX_PATH_SIZE];
    path_of(object->store, object->key, path);
    /* A FIFO may have taken the file's place, and opening one waits for a writer. */
    int number = af_descriptor_open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (number < 0)
        return fail_call(object, errno, "open", error);
    annfeed_status status = check_version(object, number, error);
    if (status == ANNFEED_OK && af_file_set_reading(number, is_direct) != 0)
        status = fail_call(object, errno, "open", error);
    if (status == ANNFEED_OK)
        *descriptor = af_descriptor_adopt(object, is_direct, number);
    else
        (void)close(number);
    return status;
}

/* As af_file_read_cached, which is not asked again once it could not tell. */
static ssize_t read_cached(local_store *store, int number, uint64_t offset, size_t size,
                           void *target)
{
    if (atomic_load_explicit(&store->lacks_nowait, memory_order_relaxed))
        return -1;
    ssize_t count = af_file_read_cached(number, offset, size, target);
    if (count < 0)
        atomic_store_explicit(&store->lacks_nowait, true, memory_order_relaxed);
    return count;
}

static annfeed_status read_waiting(const af_object *object, int number, uint64_t offset,
                                   size_t size, uint8_t *target, annfeed_error *error)
{
    for (size_t filled = 0; filled < size;) {
        ssize_t count = pread(number, target + filled, af_min_size(size - filled, AF_GIB),
                              (off_t)(offset + filled));
        if (count > 0)
            filled += (size_t)count;
        else if (count == 0)
            return af_object_fail_changed(object, error);
        else if (errno != EINTR)
            return fail_call(object, errno, "read", error);
    }
    return ANNFEED_OK;
}

static annfeed_status read_watching(const af_object *object, int number, uint64_t offset,
                                    size_t size, uint8_t *target, bool *was_slow,
                                    annfeed_error *error)
{
    ssize_t cached = read_cached((local_store *)object->store, number, offset, size, target);
    size_t filled = cached < 0 ? 0 : (size_t)cached;
    if (filled == size)
        return ANNFEED_OK;
    int64_t deadline = af_nanoseconds() + CACHED_READ_NANOSECONDS + (int64_t)size;
    AF_TRY(read_waiting(object, number, offset + filled, size - filled, target + filled, error));
    *was_slow = cached >= 0 || af_nanoseconds() > deadline;
    return ANNFEED_OK;
}

static annfeed_status read_in_series(af_read_series *series, uint64_t offset, size_t size,
                                     void *target, bool *was_slow, annfeed_error *error)
{
    const af_object *object = &series->object;
    if (!series->holds_file)
        AF_TRY(acquire(object, false, &series->file, error));
    int number = series->file.number;
    annfeed_status status =
        was_slow ? read_watching(object, number, offset, size, target, was_slow, error)
                 : read_waiting(object, number, offset, size, target, error);
    series->holds_file = status == ANNFEED_OK;
    if (!series->holds_file)
        af_descriptor_return(series->file, false);
    return status;
}

/* A write moves the time stamp before it changes a byte, so looking afterwards is enough. */
static annfeed_status end_series(af_read_series *series, annfeed_error *error)
{
    annfeed_status status = check_version(&series->object, series->file.number, error);
    af_descriptor_return(series->file, status == ANNFEED_OK);
    series->holds_file = false;
    return status;
}

static annfeed_status read_range(const af_object *object, uint64_t offset, size_t size,
                                 void *target, bool *was_slow, annfeed_error *error)
{
    af_read_series series = {.object = *object};
    AF_TRY(read_in_series(&series, offset, size, target, was_slow, error));
    return end_series(&series, error);
}

/* False for any failure, which an ordinary read then reports or gets around. */
static bool try_direct(const af_object *object, uint64_t offset, size_t size, void *target)
{
    local_store *store = (local_store *)object->store;
    af_descriptor file = {0};
    if (store->lacks_direct || acquire(object, true, &file, NULL) != ANNFEED_OK)
        return false;
    ssize_t count = pread(file.number, target, af_round_up(size, AF_DIRECT_BLOCK), (off_t)offset);
    if (count < 0 && errno == EINVAL)
        store->lacks_direct = true;
    bool is_read = count >= (ssize_t)size && check_version(object, file.number, NULL) == ANNFEED_OK;
    af_descriptor_return(file, is_read);
    return is_read;
}

static annfeed_status read_direct(const af_object *object, uint64_t offset, size_t size,
                                  void *target, bool *was_slow, annfeed_error *error)
{
    if (try_direct(object, offset, size, target))
        return ANNFEED_OK;
    return read_range(object, offset, size, target, was_slow, error);
}

static bool start_readahead(const af_object *object, uint64_t offset, uint64_t size)
{
    af_descriptor file = {0};
    if (acquire(object, false, &file, NULL) != ANNFEED_OK)
        return false; /* the read will report it */
    af_file_begin_read(file.number, offset, size);
    uint8_t last;
    bool is_pending =
        read_cached((local_store *)object->store, file.number, offset + size - 1, 1, &last) == 0;
    af_descriptor_return(file, true);
    return is_pending;
}

static annfeed_status fail_listing(const char *prefix, int number, annfeed_error *error)
{
    return af_fail_system(error, number, "cannot list %s", *prefix ? prefix : "the folder");
}

static annfeed_status add_entries(DIR *folder, const char *prefix, af_names *children,
                                  annfeed_error *error)
{
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry)
            return errno == 0 ? ANNFEED_OK : fail_listing(prefix, errno, error);
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            AF_TRY(af_names_add(children, entry->d_name, error));
    }
}

static annfeed_status list(af_store *store, const char *prefix, af_names *children,
                           annfeed_error *error)
{
    char path[MAX_PATH_SIZE];
    path_of(store, prefix, path);
    int number = af_descriptor_open(path, O_RDONLY | O_DIRECTORY);
    if (number < 0)
        return means_absent(errno) ? ANNFEED_OK : fail_listing(prefix, errno, error);
    DIR *folder = fdopendir(number);
    if (!folder) {
        annfeed_status status = fail_listing(prefix, errno, error);
        (void)close(number);
        return status;
    }
    annfeed_status status = add_entries(folder, prefix, children, error);
    (void)closedir(folder);
    return status;
}

static void destroy(af_store *store)
{
    af_descriptors_close(store);
    free(store->root);
    free(store);
}

annfeed_status af_store_open_local(const char *path, af_store **store, annfeed_error *error)
{
    static const af_store_table table = {.find = find,
                                         .read = read_range,
                                         .read_direct = read_direct,
                                         .read_in_series = read_in_series,
                                         .end_series = end_series,
                                         .readahead = start_readahead,
                                         .list = list,
                                         .destroy = destroy};
    *store = NULL;
    char folder[PATH_MAX] = "";
    if (path[0] != '/' && !getcwd(folder, sizeof folder)) {
        int number = errno;
        return af_fail_system(error, number, "cannot find the current folder");
    }
    if (strlen(folder) + 1 + strlen(path) >= PATH_MAX)
        return af_fail_system(error, ENAMETOOLONG, "cannot open it");
    local_store *local;
    AF_TRY(AF_NEW(local, 1, error));
    local->base.table = &table;
    local->base.root = af_path_join(folder, path);
    if (!local->base.root) {
        free(local);
        return af_fail_memory(error);
    }
    local->root_hash = af_hash(0, af_text_bytes(local->base.root));
    *store = &local->base;
    return ANNFEED_OK;
}
