/* Single files and folders. What descends into folders is in disk_tree.c. */
#include "store/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/platform.h"
#include "store/descriptors.h"

annfeed_status af_disk_fail(int number, const char *verb, const char *path, annfeed_error *error)
{
    if (number != ENOSPC && number != EDQUOT)
        return af_fail_system(error, number, "cannot %s %s", verb, path);
    return af_fail(error, ANNFEED_ERROR_IO,
                   "cannot %s %s: %s; free some space and run the same command again", verb, path,
                   strerror(number));
}

/* Returns an errno value, or 0. */
static int make_one_folder(const char *path)
{
    if (mkdir(path, 0777) == 0)
        return 0;
    int number = errno;
    struct stat facts;
    if (stat(path, &facts) != 0)
        return number == EEXIST && errno != ENOENT ? errno : number;
    return S_ISDIR(facts.st_mode) ? 0 : number;
}

static int make_with_parents(char *path)
{
    int number = make_one_folder(path);
    char *slash = strrchr(path, '/');
    if (number != ENOENT || !slash || slash == path)
        return number;
    *slash = '\0';
    const char *suffix = strrchr(path, '.');
    number = suffix && strcmp(suffix, AF_DISK_GRANT) == 0 ? ENOENT : make_with_parents(path);
    *slash = '/';
    return number != 0 ? number : make_one_folder(path);
}

af_disk_place af_disk_split(char *path)
{
    for (size_t size = strlen(path); size > 1 && path[size - 1] == '/'; size--)
        path[size - 1] = '\0';
    char *slash = strrchr(path, '/');
    if (!slash)
        return (af_disk_place){".", path};
    *slash = '\0';
    return (af_disk_place){slash == path ? "/" : path, slash + 1};
}

/* Of a folder that is there. A Mac's disk takes "Batch" for "batch", so that one column would be
 * written over the other. Numbered folders cannot be mistaken, and may be too many to list. */
static annfeed_status check_spelling(af_disk_place place, annfeed_error *error)
{
    if (!place.name[strspn(place.name, "0123456789")])
        return ANNFEED_OK;
    af_names names = {0};
    annfeed_status status = af_disk_list(place.folder, &names, error);
    if (status == ANNFEED_OK && names.count > 0 && af_names_find(&names, place.name) < 0)
        status = af_fail(error, ANNFEED_ERROR_REFUSED,
                         "%s: this disk cannot tell \"%s\" from another name there that differs "
                         "only in case; rename or leave out one of the two",
                         place.folder, place.name);
    af_names_free(&names);
    return status;
}

annfeed_status af_disk_make_folder(const char *parent, const char *name, annfeed_error *error)
{
    char *path;
    AF_TRY(AF_KEEP(path, af_path_join(parent, name), error));
    bool was_there = *name && access(path, F_OK) == 0;
    int number = make_with_parents(path);
    annfeed_status status = number != 0 ? af_disk_fail(number, "make the folder", path, error)
                            : was_there ? check_spelling(af_disk_split(path), error)
                                        : ANNFEED_OK;
    free(path);
    return status;
}

annfeed_status af_disk_open(const char *parent, const char *name, bool truncate, af_disk_file *file,
                            annfeed_error *error)
{
    *file = (af_disk_file){0};
    char *path;
    AF_TRY(AF_KEEP(path, af_path_join(parent, name), error));
    int descriptor = af_descriptor_open(path, O_RDWR | O_CREAT | (truncate ? O_TRUNC : 0));
    if (descriptor >= 0) {
        *file = (af_disk_file){path, descriptor};
        return ANNFEED_OK;
    }
    annfeed_status status = af_disk_fail(errno, "create", path, error);
    free(path);
    return status;
}

annfeed_status af_disk_write(const af_disk_file *file, uint64_t offset, af_bytes bytes,
                             annfeed_error *error)
{
    for (size_t written = 0; written < bytes.size;) {
        ssize_t count =
            pwrite(file->descriptor, bytes.data + written,
                   af_min_size(bytes.size - written, AF_GIB), (off_t)(offset + written));
        if (count > 0)
            written += (size_t)count;
        else if (count == 0 || errno != EINTR)
            return af_disk_fail(count == 0 ? ENOSPC : errno, "write", file->path, error);
    }
    return ANNFEED_OK;
}

void af_disk_begin_sync(const af_disk_file *file, uint64_t offset, uint64_t size)
{
    af_file_begin_write(file->descriptor, offset, size);
}

void af_disk_uncache_behind(const af_disk_file *file, uint64_t size)
{
    uint64_t under_way = 3 * AF_WRITE_BACK_BYTES;
    if (size > under_way)
        af_file_uncache(file->descriptor, 0, size - under_way);
}

annfeed_status af_disk_close(af_disk_file *file, annfeed_error *error)
{
    annfeed_status status = ANNFEED_OK;
    if (file->path && close(file->descriptor) != 0 && errno != EINTR)
        status = af_disk_fail(errno, "write", file->path, error);
    free(file->path);
    *file = (af_disk_file){0};
    return status;
}

annfeed_status af_disk_close_after(af_disk_file *file, annfeed_status status, annfeed_error *error)
{
    annfeed_status closed = af_disk_close(file, status == ANNFEED_OK ? error : NULL);
    return status != ANNFEED_OK ? status : closed;
}

annfeed_status af_disk_put(const char *parent, const char *name, af_bytes bytes,
                           annfeed_error *error)
{
    af_disk_file file;
    AF_TRY(af_disk_open(parent, name, true, &file, error));
    return af_disk_close_after(&file, af_disk_write(&file, 0, bytes, error), error);
}

annfeed_status af_disk_rename(const char *parent, const char *from, const char *to,
                              annfeed_error *error)
{
    annfeed_status status = ANNFEED_OK;
    char *source = af_path_join(parent, from);
    char *target = af_path_join(parent, to);
    if (!source || !target)
        status = af_fail_memory(error);
    else if (rename(source, target) != 0)
        status = af_disk_fail(errno, "create", target, error);
    free(source);
    free(target);
    return status;
}

annfeed_status af_disk_remove_if_empty(const char *folder, annfeed_error *error)
{
    if (rmdir(folder) == 0 || errno == ENOENT || errno == ENOTEMPTY || errno == EEXIST)
        return ANNFEED_OK;
    return af_disk_fail(errno, "remove", folder, error);
}

annfeed_status af_disk_resolve(const char *text, char **path, annfeed_error *error)
{
    *path = realpath(text, NULL);
    return *path || (errno != ENOMEM && errno != EIO) ? ANNFEED_OK
                                                      : af_disk_fail(errno, "find", text, error);
}

annfeed_status af_disk_find_space(const char *path, af_disk_space *space, annfeed_error *error)
{
    struct stat facts;
    if (stat(path, &facts) != 0)
        return af_disk_fail(errno, "examine", path, error);
    space->device = (uint64_t)facts.st_dev;
    struct statvfs volume;
    if (statvfs(path, &volume) != 0 || volume.f_blocks == 0 ||
        !af_multiply_fits(volume.f_bavail, volume.f_frsize, &space->free_bytes))
        space->free_bytes = UINT64_MAX;
    return ANNFEED_OK;
}
