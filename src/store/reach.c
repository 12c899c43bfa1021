#include "store/reach.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/option_names.h"
#include "base/random.h"

#define ALLOW_IT "if you trust it, add that folder to %s"

enum {
    REMEMBERED_KEYS = 128,
    CHECKSUM_DIGITS = 30, /* DVC's: an MD5 sum, less the two digits that name its folder */
};

struct af_reach {
    af_references references;
    char *home;
    af_names allowed;
    /* Hashes of keys that have passed, which saves a look at each folder of each chunk. */
    _Atomic uint64_t passed[REMEMBERED_KEYS];
};

static annfeed_status resolve(const char *path, char real[PATH_MAX], annfeed_error *error)
{
    int number = realpath(path, real) ? 0 : errno;
    return number ? af_fail_system(error, number, "%s: cannot resolve the path", path) : ANNFEED_OK;
}

static annfeed_status fill(af_reach *reach, const char *path, annfeed_folders allowed,
                           annfeed_error *error)
{
    char real[PATH_MAX];
    for (size_t i = 0; i < allowed.count; i++) {
        AF_TRY(af_in_context(resolve(allowed.paths[i], real, error), error, "allow_files"));
        AF_TRY(af_names_add(&reach->allowed, real, error));
    }
    AF_TRY(resolve(path, real, error));
    struct stat facts;
    int number = stat(real, &facts) == 0 ? 0 : errno;
    if (number != 0)
        return af_fail_system(error, number, "%s: cannot open it", path);
    if (!S_ISDIR(facts.st_mode))
        strrchr(real, '/')[1] = '\0';
    return AF_KEEP(reach->home, af_copy_string(real), error);
}

annfeed_status af_reach_create(const char *path, annfeed_folders allowed, af_reach **reach,
                               annfeed_error *error)
{
    AF_TRY(AF_NEW(*reach, 1, error));
    annfeed_status status = fill(*reach, path, allowed, error);
    if (status != ANNFEED_OK) {
        af_reach_release(*reach);
        *reach = NULL;
    }
    return status;
}

af_reach *af_reach_retain(af_reach *reach)
{
    if (reach)
        af_retain(&reach->references);
    return reach;
}

void af_reach_release(af_reach *reach)
{
    if (reach && af_release(&reach->references)) {
        af_names_free(&reach->allowed);
        free(reach->home);
        free(reach);
    }
}

static bool is_allowed(const af_reach *reach, const char *real)
{
    for (size_t i = 0; i < reach->allowed.count; i++) {
        if (af_lies_in(real, reach->allowed.items[i]))
            return true;
    }
    return false;
}

annfeed_status af_reach_check_named(const af_reach *reach, const char *path, bool is_hdf5,
                                    annfeed_error *error)
{
    char real[PATH_MAX];
    AF_TRY(resolve(path, real, error));
    if (reach && (is_allowed(reach, real) || (is_hdf5 && af_lies_in(real, reach->home))))
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_REFUSED, "%s: it is not read, because %s; " ALLOW_IT, real,
                   is_hdf5 ? "it lies outside the input's folder"
                           : "an input could name any of your files as raw storage",
                   af_option_name(AF_OPTION_ALLOW_FILES));
}

/* As git-annex, DVC and the Hugging Face cache link to their files. Only someone who has the
 * contents knows such a name, so the link itself must spell it. */
static bool names_by_checksum(const char *link, const char *real)
{
    char text[PATH_MAX] = "";
    const char *name = strrchr(real, '/');
    if (readlink(link, text, sizeof text - 1) < 0 || !strchr(text, '/') ||
        strcmp(strrchr(text, '/'), name) != 0)
        return false;
    for (; *name; name++) {
        if (strspn(name, "0123456789abcdef") >= CHECKSUM_DIGITS)
            return true;
    }
    return false;
}

static bool leads_to(const char *folder, const char *name, const char *original, size_t length)
{
    char path[2 * PATH_MAX];
    char real[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    return realpath(path, real) && strncmp(real, original, length) == 0 &&
           strcmp(real + length, name) == 0;
}

/* As `cp -rs` makes a store: the key and the root's document lead to their places in one other. */
static bool mirrors_a_store(const af_reach *reach, const char *key, const char *real)
{
    if (strlen(real) <= strlen(key))
        return false;
    size_t length = strlen(real) - strlen(key);
    return strcmp(real + length, key) == 0 && (leads_to(reach->home, "zarr.json", real, length) ||
                                               leads_to(reach->home, ".zgroup", real, length));
}

static annfeed_status check_link(const af_reach *reach, const char *path, const char *key,
                                 annfeed_error *error)
{
    char real[PATH_MAX];
    AF_TRY(resolve(path, real, error));
    if (af_lies_in(real, reach->home) || is_allowed(reach, real) || names_by_checksum(path, real) ||
        mirrors_a_store(reach, key, real))
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_REFUSED,
                   "%s is a link to %s, which is not read, because it lies outside the input's "
                   "folder; " ALLOW_IT,
                   key, real, af_option_name(AF_OPTION_ALLOW_FILES));
}

/* Checks the key that ends `path`, and starts at `key`, after its folders. */
static annfeed_status check_steps(af_reach *reach, const char *path, char *key,
                                  annfeed_error *error)
{
    uint64_t hash = af_hash(0, af_text_bytes(key));
    _Atomic uint64_t *slot = &reach->passed[hash % REMEMBERED_KEYS];
    if (atomic_load_explicit(slot, memory_order_relaxed) == hash)
        return ANNFEED_OK;
    char *slash = strrchr(key, '/');
    if (slash) {
        *slash = '\0';
        annfeed_status status = check_steps(reach, path, key, error);
        *slash = '/';
        AF_TRY(status);
    }
    struct stat facts;
    int number = lstat(path, &facts) == 0 ? 0 : errno;
    if (number != 0)
        return af_fail_system(error, number, "cannot look up %s", key);
    if (S_ISLNK(facts.st_mode))
        AF_TRY(check_link(reach, path, key, error));
    atomic_store_explicit(slot, hash, memory_order_relaxed);
    return ANNFEED_OK;
}

annfeed_status af_reach_check_key(af_reach *reach, const char *key, annfeed_error *error)
{
    char *path;
    AF_TRY(AF_KEEP(path, af_format("%s/%s", reach->home, key), error));
    annfeed_status status = check_steps(reach, path, path + strlen(reach->home) + 1, error);
    free(path);
    return status;
}
