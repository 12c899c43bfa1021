#include "collection/commit/output_checks.h"

#include <errno.h>
#include <sys/stat.h>

#include "array/zarr/document.h"
#include "base/option_names.h"
#include "store/disk.h"

static annfeed_status refuse(const char *output, const char *cause, annfeed_error *error)
{
    return af_fail(error, ANNFEED_ERROR_REFUSED, "%s: %s; choose another output", output, cause);
}

static annfeed_status refuse_existing(const char *output, annfeed_error *error)
{
    return af_fail(error, ANNFEED_ERROR_REFUSED,
                   "%s: it exists already; choose another output, or give %s to add to a "
                   "collection",
                   output, af_option_name(AF_OPTION_APPEND));
}

/* Why a folder that is no collection, and holds `name`, cannot become one. */
static const char *objection_to(const af_root *root, const char *name)
{
    if (af_names_find(&root->entries, ".zgroup") >= 0)
        return "it is a Zarr v2 store, and a collection is Zarr v3";
    if (af_dataset_number(name, ".h5ad") >= 0)
        return "it is a folder of h5ad files, which cannot be appended to";
    if (af_dataset_number(name, "") >= 0)
        return "it is a collection that was never finished, and has no journal to resume from";
    return "it is neither empty nor a collection";
}

static bool is_owned(const af_journal *journals, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++) {
        if (af_journal_owns(&journals[i], name))
            return true;
    }
    return false;
}

/* While a shuffle is at work, the consolidated list decides; in another writer's collection, it
 * must then hide nothing that readers see at other times. */
static annfeed_status refuse_unlisted(const char *output, const af_root *root,
                                      const af_journal *journals, size_t count,
                                      annfeed_error *error)
{
    for (size_t i = 0; root->is_consolidated && !af_root_recorded(root) && i < root->entries.count;
         i++) {
        const char *name = root->entries.items[i];
        if (af_is_dataset(name) && af_names_find(&root->members, name) < 0 &&
            !is_owned(journals, count, name))
            return af_fail(error, ANNFEED_ERROR_REFUSED,
                           "%s: its consolidated metadata omits %s; remove that dataset, or run "
                           "zarr.consolidate_metadata to keep it",
                           output, name);
    }
    return ANNFEED_OK;
}

annfeed_status af_check_output_contents(const char *output, const af_root *root,
                                        const af_journal *journals, size_t count,
                                        annfeed_error *error)
{
    json_object *attributes = af_root_attributes(root);
    int64_t format = af_recorded_count(root->document, "zarr_format");
    if (root->document && (format != 3 || !af_json_says(root->document, "node_type", "group")))
        return refuse(output, "it is not a Zarr v3 group", error);
    if (af_root_is_collection(root)) {
        if (af_check_collection_version(output, attributes, error) == ANNFEED_OK)
            return refuse_unlisted(output, root, journals, count, error);
        if (error)
            error->status = ANNFEED_ERROR_REFUSED;
        return ANNFEED_ERROR_REFUSED;
    }
    if (af_json_member(attributes, "encoding-type"))
        return refuse(output, "it is AnnData, not a collection; give it as an input instead",
                      error);
    for (size_t i = 0; i < root->entries.count; i++) {
        const char *name = root->entries.items[i];
        bool is_document = root->document && strcmp(name, AF_NODE_FILE) == 0;
        if (!is_document && strcmp(name, AF_WORK_FOLDER) != 0 && !is_owned(journals, count, name))
            return refuse(output, objection_to(root, name), error);
    }
    return ANNFEED_OK;
}

/* `look` is stat or lstat. */
static annfeed_status examine(const char *path, int (*look)(const char *, struct stat *),
                              bool *is_folder, annfeed_error *error)
{
    struct stat facts;
    int number = look(path, &facts) == 0 ? 0 : errno;
    *is_folder = number == 0 && S_ISDIR(facts.st_mode);
    return number == 0 || af_status_of_errno(number) == ANNFEED_ERROR_NOT_FOUND
               ? ANNFEED_OK
               : af_disk_fail(number, "examine", path, error);
}

annfeed_status af_check_output_path(const char *output, bool append, annfeed_error *error)
{
    struct stat facts;
    if (*output == '\0')
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "the output's path is empty");
    const char *rest = strstr(output, "://"); /* which may hold credentials */
    if (rest && lstat(output, &facts) != 0)
        return af_fail(
            error, ANNFEED_ERROR_ARGUMENT,
            "%.*s://...: only the Python package writes to URLs; use that, or give a folder",
            (int)(rest - output), output);
    if (lstat(output, &facts) != 0)
        return errno == ENOENT ? ANNFEED_OK : af_disk_fail(errno, "create", output, error);
    bool is_folder;
    AF_TRY(examine(output, stat, &is_folder, error));
    if (!is_folder)
        return refuse(output, "it exists already, and is not a folder", error);
    char *work;
    AF_TRY(AF_KEEP(work, af_path_join(output, AF_WORK_FOLDER), error));
    bool has_work;
    annfeed_status status = examine(work, lstat, &has_work, error);
    free(work);
    if (status != ANNFEED_OK || has_work)
        return status;
    if (!append)
        return refuse_existing(output, error);
    af_root root = {0};
    status = af_root_read(output, &root, error);
    if (status == ANNFEED_OK)
        status = af_check_output_contents(output, &root, NULL, 0, error);
    af_root_free(&root);
    return status;
}

annfeed_status af_check_may_write(const char *output, bool append, const af_root *root,
                                  const af_journal *journal, annfeed_error *error)
{
    bool is_collection = af_root_is_collection(root);
    if (!append && (is_collection || (root->document && !journal->exists)))
        return refuse_existing(output, error);
    for (size_t i = 0; is_collection && i < root->members.count; i++) {
        const char *name = root->members.items[i];
        if (af_journal_owns(journal, name))
            return af_fail(error, ANNFEED_ERROR_REFUSED,
                           "%s: another tool has made %s part of the collection, though it is from "
                           "an unfinished append and repeats rows; remove %s to %s, run "
                           "zarr.consolidate_metadata, and run the same command again",
                           output, name, af_journal_dataset(journal, 0).text,
                           af_journal_dataset(journal, journal->count - 1).text);
    }
    return ANNFEED_OK;
}
