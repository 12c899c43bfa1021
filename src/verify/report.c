/* Tells damage from other failures, and reports each piece of it once. */
#include "anndata/matrix.h"
#include "verify/verify.h"

bool af_is_damage(annfeed_status status)
{
    return status == ANNFEED_ERROR_CORRUPT || status == ANNFEED_ERROR_FORMAT ||
           status == ANNFEED_ERROR_IO;
}

static bool has_damage_within(const af_inspection *inspection, const char *path)
{
    for (size_t i = 0; i < inspection->damaged.count; i++) {
        const char *damaged = inspection->damaged.items[i];
        if (!*path || (af_starts_with(damaged, path) && strchr("/", damaged[strlen(path)])))
            return true;
    }
    return false;
}

/* These may hold anything, also what annfeed has no reader for; outside a collection, so may obsm.
 */
static bool may_hold_anything(const af_inspection *inspection, const char *path)
{
    static const char *const groups[] = {"uns/", "obsp/", "varm/", "varp/", "raw/varm/"};
    path += strlen(inspection->location.root);
    path += *path == '/';
    if (af_starts_with(path, "mod/") && strchr(path + strlen("mod/"), '/'))
        path = strchr(path + strlen("mod/"), '/') + 1;
    bool found = !*inspection->location.root && af_starts_with(path, "obsm/");
    for (size_t i = 0; i < AF_COUNT(groups); i++)
        found |= af_starts_with(path, groups[i]);
    return found;
}

/* Outside a collection such an array does no harm. If it is X, the attempt to load it tells. */
static bool is_beyond_limits(const af_inspection *inspection, const char *path)
{
    const char *excess;
    return !*inspection->location.root &&
           af_find_excess(inspection->location.tree, path, "", &excess, NULL) == ANNFEED_OK &&
           excess;
}

annfeed_status af_verify_report(af_inspection *inspection, const char *path, const char *message,
                                annfeed_error *error)
{
    inspection->summary->problems++;
    af_notify(inspection->observer, true, "%s", message);
    return af_names_include(&inspection->damaged, path, error);
}

annfeed_status af_verify_judge(af_inspection *inspection, const char *path, annfeed_status status,
                               annfeed_error *error)
{
    if (!af_is_damage(status))
        return status;
    if (status == ANNFEED_ERROR_FORMAT &&
        (may_hold_anything(inspection, path) || is_beyond_limits(inspection, path))) {
        af_notify(inspection->observer, false, "not checked: %s", error->message);
        return ANNFEED_OK;
    }
    return has_damage_within(inspection, path)
               ? ANNFEED_OK
               : af_verify_report(inspection, path, error->message, error);
}

annfeed_status af_verify_judge_child(af_inspection *inspection, const char *parent,
                                     const char *child, annfeed_status status, annfeed_error *error)
{
    if (status == ANNFEED_OK)
        return ANNFEED_OK;
    char *path;
    AF_TRY(AF_KEEP(path, af_path_join(parent, child), error));
    status = af_verify_judge(inspection, path, status, error);
    free(path);
    return status;
}
