#include "anndata/promise.h"

#include "array/zarr/document.h"

json_object *af_promised_members(const af_node *group)
{
    return af_json_member(af_node_attribute(group, "annfeed"), AF_PROMISED_MEMBERS);
}

static annfeed_status add_if_absent(af_location location, const char *group, const char *member,
                                    af_names *lost, annfeed_error *error)
{
    char *path;
    AF_TRY(AF_KEEP(path, af_path_join(group, member), error));
    af_node node;
    annfeed_status status = af_tree_node(location.tree, location.root, path, &node, error);
    if (status == ANNFEED_OK && node.kind == AF_NODE_ABSENT)
        status = af_names_add(lost, path, error);
    af_node_free(&node);
    free(path);
    return status;
}

annfeed_status af_list_lost(af_location location, const char *group, af_names *lost,
                            annfeed_error *error)
{
    af_node node;
    annfeed_status status = af_tree_node(location.tree, location.root, group, &node, error);
    json_object *members = af_promised_members(&node);
    for (size_t i = 0; i < af_json_length(members) && status == ANNFEED_OK; i++)
        status = add_if_absent(location, group, af_json_text(json_object_array_get_idx(members, i)),
                               lost, error);
    af_node_free(&node);
    return status;
}

annfeed_status af_fail_lost(af_location location, const char *path, annfeed_error *error)
{
    return af_fail(error, ANNFEED_ERROR_CORRUPT,
                   "%s: %s%s%s: it is missing, though annfeed wrote it (if it was removed on "
                   "purpose, remove its group's attribute \"annfeed\" too)",
                   location.tree->label, location.root, *location.root ? "/" : "", path);
}

annfeed_status af_check_not_lost(af_location location, const char *element, annfeed_error *error)
{
    annfeed_status status;
    af_names lost = {0};
    char *group;
    AF_TRY(AF_KEEP(group, af_format("%.*s", (int)strcspn(element, "/"), element), error));
    AF_CHECK(af_list_lost(location, "", &lost, error));
    AF_CHECK(af_list_lost(location, group, &lost, error));
    if (af_names_find(&lost, group) >= 0)
        status = af_fail_lost(location, group, error);
    else if (af_names_find(&lost, element) >= 0)
        status = af_fail_lost(location, element, error);
done:
    af_names_free(&lost);
    free(group);
    return status;
}
