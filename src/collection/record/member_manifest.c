#include "collection/record/member_manifest.h"

#include "array/json.h"
#include "array/zarr/document.h"

json_object *af_manifest_members(const af_node *group)
{
    return af_json_member(af_node_attribute(group, "annfeed"), AF_MANIFEST_MEMBERS);
}

annfeed_status af_check_provenance(af_location dataset, const char *only, annfeed_error *error)
{
    af_node node;
    annfeed_status status = af_tree_node(dataset.tree, dataset.root, "", &node, error);
    json_object *paths =
        af_json_member(af_node_attribute(&node, "annfeed"), AF_MANIFEST_PROVENANCE);
    for (size_t i = 0; i < af_json_length(paths) && status == ANNFEED_OK; i++) {
        const char *path = af_json_text_at(paths, i);
        af_node_kind kind = AF_NODE_ARRAY;
        if (!only || strcmp(path, only) == 0)
            status = af_tree_kind(dataset.tree, dataset.root, path, &kind, error);
        if (status == ANNFEED_OK && kind == AF_NODE_ABSENT)
            status =
                af_fail(error, ANNFEED_ERROR_CORRUPT,
                        "%s: %s%s%s: it is missing, as after uns was replaced and not added to "
                        "(to go on without what it told of the inputs, remove the dataset's "
                        "attribute \"annfeed\")",
                        dataset.tree->label, dataset.root, *dataset.root ? "/" : "", path);
    }
    af_node_free(&node);
    return status;
}

static annfeed_status add_if_absent(af_location location, const char *group, const char *member,
                                    af_names *lost, annfeed_error *error)
{
    char *path;
    af_node_kind kind;
    AF_TRY(AF_KEEP(path, af_path_join(group, member), error));
    annfeed_status status = af_tree_kind(location.tree, location.root, path, &kind, error);
    if (status == ANNFEED_OK && kind == AF_NODE_ABSENT)
        status = af_names_add(lost, path, error);
    free(path);
    return status;
}

annfeed_status af_list_lost(af_location location, const char *group, af_names *lost,
                            annfeed_error *error)
{
    af_node node;
    annfeed_status status = af_tree_node(location.tree, location.root, group, &node, error);
    json_object *members = af_manifest_members(&node);
    for (size_t i = 0; i < af_json_length(members) && status == ANNFEED_OK; i++)
        status = add_if_absent(location, group, af_json_text_at(members, i), lost, error);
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
