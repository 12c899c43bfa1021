/* Finds the files that an HDF5 file names. They are read through stores, like any input: so only
 * regular files are opened, and one that changes is noticed. */
#include <errno.h>
#include <limits.h>
#include <sys/stat.h>

#include "array/hdf5/linked/named.h"
#include "base/lock.h"

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Where to look, in libhdf5's order. For an absolute name that is not there, it would go on to look
 * for the last part alone, which may well be another source's. */
static annfeed_status list_places(const af_hdf5_file *file, const char *name, af_names *places,
                                  annfeed_error *error)
{
    if (*name == '/')
        return af_names_add(places, name, error);
    const char *path = file->object.store->root;
    AF_TRY(af_names_adopt(places, af_format("%.*s%s", (int)(base_name(path) - path), path, name),
                          error));
    AF_TRY(af_names_add(places, name, error));
    char *real = realpath(path, NULL);
    annfeed_status status = ANNFEED_OK;
    if (real)
        status = af_names_adopt(
            places, af_format("%.*s%s", (int)(base_name(real) - real), real, name), error);
    free(real);
    return status;
}

/* For files whose numbers differ, as FUSE mounts change them. */
static bool is_same_file(const char *a, const char *b)
{
    char real[2][PATH_MAX];
    return realpath(a, real[0]) && realpath(b, real[1]) && strcmp(real[0], real[1]) == 0;
}

static annfeed_status choose_place(const af_names *places, bool must_agree, const char **chosen,
                                   annfeed_error *error)
{
    struct stat first = {0};
    *chosen = NULL;
    for (size_t i = 0; i < places->count && (must_agree || !*chosen); i++) {
        struct stat facts;
        int number = stat(places->items[i], &facts) == 0 ? 0 : errno;
        if (number == ENOENT || number == ENOTDIR || (number != 0 && *chosen))
            continue;
        if (number != 0)
            return af_fail_system(error, number, "%s", places->items[i]);
        if (!*chosen) {
            *chosen = places->items[i];
            first = facts;
        } else if ((first.st_dev != facts.st_dev || first.st_ino != facts.st_ino) &&
                   !is_same_file(*chosen, places->items[i])) {
            return af_fail(error, ANNFEED_ERROR_FORMAT,
                           "%s: the name could also mean %s, another file; rename the wrong one, "
                           "or work in another folder",
                           *chosen, places->items[i]);
        }
    }
    if (!*chosen)
        return af_fail(error, ANNFEED_ERROR_NOT_FOUND, "%s: no such file; put the file there",
                       places->items[0]);
    if (!S_ISREG(first.st_mode))
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "%s: it is not a regular file; put the file there", *chosen);
    return ANNFEED_OK;
}

static annfeed_status open_store(af_hdf5_file *file, const char *name, bool is_hdf5,
                                 af_store **store, char **path, annfeed_error *error)
{
    annfeed_status status;
    af_names places = {0};
    const char *chosen;
    if (file->object.store->is_remote)
        return af_fail(error, ANNFEED_ERROR_REFUSED,
                       "%s: a file on a server may not take values from another file; copy both to "
                       "a disk, or " AF_HDF5_WRITE_WHOLE,
                       name);
    file->tree.names_other_files = true;
    AF_CHECK(list_places(file, name, &places, error));
    /* libhdf5 looks for raw files in the current folder alone, so it could choose another. */
    AF_CHECK(choose_place(&places, !is_hdf5, &chosen, error));
    AF_CHECK(af_reach_check_named(file->tree.reach, chosen, is_hdf5, error));
    AF_CHECK(AF_KEEP(*path, af_copy_string(chosen), error));
    status = af_in_context(af_store_open_local(chosen, store, error), error, "%s", chosen);
done:
    af_names_free(&places);
    return status;
}

static annfeed_status open_other(af_hdf5_file *file, const char *name, af_hdf5_file **named,
                                 annfeed_error *error)
{
    af_store *store = NULL;
    char *path = NULL;
    af_tree *tree = NULL;
    annfeed_status status = open_store(file, name, true, &store, &path, error);
    if (status == ANNFEED_OK)
        status = af_tree_open_hdf5(store, path, &tree, error);
    if (status == ANNFEED_OK) /* a chain of files gets no further than its first */
        tree->reach = af_reach_retain(file->tree.reach);
    *named = (af_hdf5_file *)tree;
    af_store_release(store);
    free(path);
    return status;
}

annfeed_status af_hdf5_open_named(af_hdf5_file *file, const char *name, af_hdf5_file **named,
                                  annfeed_error *error)
{
    if (strcmp(name, ".") != 0)
        return open_other(file, name, named, error);
    *named = (af_hdf5_file *)af_tree_retain(&file->tree);
    return ANNFEED_OK;
}

/* Finds the file of that name, or else keeps `opened` as that, unless it is NULL. */
static annfeed_status find_linked(af_hdf5_file *file, const char *name, af_tree *opened,
                                  af_hdf5_file **linked, annfeed_error *error)
{
    annfeed_status status = ANNFEED_OK;
    af_lock(AF_LOCK_HDF5);
    int64_t number = af_names_find(&file->link_names, name);
    if (number < 0 && opened) {
        number = (int64_t)file->link_names.count;
        AF_CHECK(af_buffer_resize_items(&file->linked_files, number + 1, sizeof(af_tree *), error));
        AF_CHECK(af_names_add(&file->link_names, name, error));
        ((af_tree **)file->linked_files.data)[number] = af_tree_retain(opened);
    }
    *linked = number < 0 ? NULL : (af_hdf5_file *)((af_tree **)file->linked_files.data)[number];
done:
    af_unlock(AF_LOCK_HDF5);
    return status;
}

annfeed_status af_hdf5_open_linked(af_hdf5_file *file, const char *name, af_hdf5_file **linked,
                                   annfeed_error *error)
{
    AF_TRY(find_linked(file, name, NULL, linked, error));
    if (*linked)
        return ANNFEED_OK;
    af_hdf5_file *opened;
    AF_TRY(open_other(file, name, &opened, error));
    opened->is_linked = true;
    annfeed_status status = find_linked(file, name, &opened->tree, linked, error);
    af_tree_release(&opened->tree);
    return status;
}

void af_hdf5_close_linked(af_hdf5_file *file)
{
    for (size_t i = 0; i < file->link_names.count; i++)
        af_tree_release(((af_tree **)file->linked_files.data)[i]);
    af_names_free(&file->link_names);
    af_buffer_free(&file->linked_files);
}

annfeed_status af_hdf5_find_raw_file(af_hdf5_file *file, const char *name, af_object *object,
                                     char **path, annfeed_error *error)
{
    AF_TRY(open_store(file, name, false, &object->store, path, error));
    return af_in_context(af_store_find(object->store, "", object, error), error, "%s", *path);
}
