/* The parts of disk.h that sync, remove and measure all that is below a path. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/platform.h"
#include "base/random.h"
#include "store/descriptors.h"
#include "store/disk.h"

/* Visits what a folder holds, in order of name, and then the folder. */
typedef struct walker {
    annfeed_status (*visit)(const struct walker *walk, const char *path, const struct stat *facts,
                            annfeed_error *error);
    bool follows_links;
    bool needs_all;    /* else what is missing is skipped */
    bool takes_notes;  /* the files that af_store_list leaves out */
    const char *first; /* a name that is taken ahead of its turn as well, or NULL */
    af_disk_usage *usage;
    size_t root_size;
} walker;

static annfeed_status walk_below(const walker *walk, const char *parent, const char *name,
                                 annfeed_error *error);

static annfeed_status list(const char *folder, bool with_notes, af_names *names,
                           annfeed_error *error)
{
    af_store *store = NULL;
    annfeed_status status = af_store_open_local(folder, &store, error);
    if (status == ANNFEED_OK)
        status = (with_notes ? store->table->list : af_store_list)(store, "", names, error);
    af_names_sort(names);
    af_store_release(store);
    return af_in_context(status, error, "%s", folder);
}

annfeed_status af_disk_list(const char *folder, af_names *names, annfeed_error *error)
{
    return list(folder, false, names, error);
}

static annfeed_status walk_folder(const walker *walk, const char *path, annfeed_error *error)
{
    if (walk->first)
        AF_TRY(walk_below(walk, path, walk->first, error));
    af_names names = {0};
    annfeed_status status = list(path, walk->takes_notes, &names, error);
    for (size_t i = 0; i < names.count && status == ANNFEED_OK; i++)
        status = walk_below(walk, path, names.items[i], error);
    af_names_free(&names);
    return status;
}

static annfeed_status walk_below(const walker *walk, const char *parent, const char *name,
                                 annfeed_error *error)
{
    annfeed_status status = ANNFEED_OK;
    char *path;
    AF_TRY(AF_KEEP(path, af_path_join(parent, name), error));
    struct stat facts;
    if ((walk->follows_links ? stat(path, &facts) : lstat(path, &facts)) == 0) {
        if (S_ISDIR(facts.st_mode))
            AF_CHECK(walk_folder(walk, path, error));
        status = walk->visit(walk, path, &facts, error);
    } else if (walk->needs_all || af_status_of_errno(errno) != ANNFEED_ERROR_NOT_FOUND) {
        status = af_disk_fail(errno, "examine", path, error);
    }
done:
    free(path);
    return status;
}

/* Flushing the drive is slow, and serves all that was synced before, so only the last sync of each
 * step does it. */
static annfeed_status sync_one(const char *path, bool is_folder, bool is_last, annfeed_error *error)
{
    int descriptor = af_descriptor_open(path, O_RDONLY | O_NONBLOCK);
    int number = descriptor < 0 ? errno : 0;
    if (descriptor >= 0) {
        do {
            number = fsync(descriptor) == 0 ? 0 : errno;
            if (is_last && af_file_flush_drive(descriptor) != 0)
                number = errno;
        } while (number == EINTR);
        (void)close(descriptor);
    }
    /* Some file systems have nothing to sync, and a parent folder may be closed to readers. */
    if (number == 0 || number == EINVAL || number == ENOTSUP || (is_folder && number == EACCES))
        return ANNFEED_OK;
    return af_disk_fail(number, "sync", path, error);
}

annfeed_status af_disk_sync_entries(const char *folder, annfeed_error *error)
{
    return sync_one(folder, true, true, error);
}

static annfeed_status sync_parent(const char *parent, const char *name, annfeed_error *error)
{
    char *path;
    AF_TRY(AF_KEEP(path, af_path_join(parent, name), error));
    annfeed_status status = af_disk_sync_entries(af_disk_split(path).folder, error);
    free(path);
    return status;
}

static annfeed_status begin_sync(const walker *walk, const char *path, const struct stat *facts,
                                 annfeed_error *error)
{
    (void)walk, (void)error; /* the sync itself will report a failure */
    int descriptor = S_ISREG(facts->st_mode) ? af_descriptor_open(path, O_RDONLY) : -1;
    if (descriptor >= 0) {
        af_file_begin_write(descriptor, 0, (uint64_t)facts->st_size);
        (void)close(descriptor);
    }
    return ANNFEED_OK;
}

static annfeed_status finish_sync(const walker *walk, const char *path, const struct stat *facts,
                                  annfeed_error *error)
{
    (void)walk;
    return sync_one(path, S_ISDIR(facts->st_mode), false, error);
}

annfeed_status af_disk_sync(const char *parent, const char *name, annfeed_error *error)
{
    /* With all files on their way, one commit of the file system's journal serves many. */
    AF_TRY(walk_below(&(walker){.visit = begin_sync}, parent, name, error));
    AF_TRY(walk_below(&(walker){.visit = finish_sync, .needs_all = true}, parent, name, error));
    return sync_parent(parent, name, error);
}

annfeed_status af_disk_replace(const char *parent, const char *name, af_bytes bytes,
                               annfeed_error *error)
{
    annfeed_status status;
    char *path = af_path_join(parent, name);
    char *partial = path ? af_format("%s" AF_DISK_PARTIAL, path) : NULL;
    AF_CHECK(partial ? ANNFEED_OK : af_fail_memory(error));
    AF_CHECK(af_disk_put("", partial, bytes, error));
    AF_CHECK(sync_one(partial, false, true, error));
    AF_CHECK(af_disk_rename("", partial, path, error));
    status = sync_parent("", path, error);
done:
    if (status != ANNFEED_OK && partial)
        (void)unlink(partial);
    free(partial);
    free(path);
    return status;
}

static annfeed_status remove_one(const walker *walk, const char *path, const struct stat *facts,
                                 annfeed_error *error)
{
    (void)walk;
    if ((S_ISDIR(facts->st_mode) ? rmdir(path) : unlink(path)) == 0 || errno == ENOENT)
        return ANNFEED_OK;
    return af_disk_fail(errno, "remove", path, error);
}

annfeed_status af_disk_remove_in_order(const char *parent, const char *name, const char *first,
                                       annfeed_error *error)
{
    walker walk = {remove_one, .takes_notes = true, .first = first};
    return walk_below(&walk, parent, name, error);
}

annfeed_status af_disk_remove(const char *parent, const char *name, annfeed_error *error)
{
    return af_disk_remove_in_order(parent, name, NULL, error);
}

static annfeed_status measure_one(const walker *walk, const char *path, const struct stat *facts,
                                  annfeed_error *error)
{
    (void)error;
    af_disk_usage *usage = walk->usage;
    usage->exists = true;
    if (!S_ISREG(facts->st_mode))
        return ANNFEED_OK;
    uint64_t parts[] = {(uint64_t)facts->st_size, (uint64_t)facts->st_mtim.tv_sec,
                        (uint64_t)facts->st_mtim.tv_nsec};
    usage->bytes += parts[0];
    usage->version = af_hash(usage->version, af_text_bytes(path + walk->root_size));
    usage->version = af_hash(usage->version, (af_bytes){(const uint8_t *)parts, sizeof parts});
    return ANNFEED_OK;
}

annfeed_status af_disk_measure(const char *parent, const char *name, af_disk_usage *usage,
                               annfeed_error *error)
{
    *usage = (af_disk_usage){0};
    char *path;
    AF_TRY(AF_KEEP(path, af_path_join(parent, name), error));
    walker walk = {measure_one, .follows_links = true, .usage = usage, .root_size = strlen(path)};
    annfeed_status status = walk_below(&walk, path, "", error);
    free(path);
    return status;
}
