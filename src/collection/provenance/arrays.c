#include "collection/provenance/arrays.h"

#include "array/json.h"
#include "array/zarr/document.h"
#include "collection/record/member_manifest.h"

/* Goes down by the groups' lists of members, where they have any. That tells a lost array from one
 * that never was, and asks a server for nothing that is not there. */
annfeed_status af_provenance_find(af_location location, const char *path, bool *found,
                                  annfeed_error *error)
{
    const char *const steps[] = {"", "uns", AF_PROVENANCE, path};
    const char *const members[] = {"uns", "annfeed", strrchr(path, '/') + 1, ""};
    bool is_listed = false;
    *found = true;
    for (size_t i = 0; i < AF_COUNT(steps) && *found; i++) {
        af_node node;
        AF_TRY(af_tree_node(location.tree, location.root, steps[i], &node, error));
        json_object *listed = af_manifest_members(&node);
        bool is_lost = is_listed && node.kind == AF_NODE_ABSENT;
        is_listed = af_json_find_text(listed, members[i]) >= 0;
        *found = node.kind == (steps[i] == path ? AF_NODE_ARRAY : AF_NODE_GROUP) &&
                 (listed ? is_listed : i > 0 || !location.tree->cannot_list);
        af_node_free(&node);
        if (is_lost)
            return af_fail_lost(location, steps[i], error);
    }
    return *found ? ANNFEED_OK : af_check_provenance(location, path, error);
}

annfeed_status af_provenance_open(af_location location, const char *path, annfeed_dtype dtype,
                                  int ndim, int64_t length, af_array **array, annfeed_error *error)
{
    bool found;
    AF_TRY(af_provenance_find(location, path, &found, error));
    if (!found)
        return ANNFEED_OK;
    AF_TRY(af_tree_array(location.tree, location.root, path, array, error));
    if ((*array)->dtype == dtype && (*array)->ndim == ndim && (*array)->shape[ndim - 1] == length)
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_CORRUPT,
                   "%s: it no longer fits the dataset, as after rows or genes were added or "
                   "removed; " AF_START_AGAIN,
                   (*array)->label);
}
