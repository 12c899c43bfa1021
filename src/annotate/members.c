#include "annotate/members.h"

#include "anndata/write/metadata.h"
#include "array/json.h"
#include "array/zarr/stamp.h"
#include "collection/commit/root.h"
#include "collection/record/member_manifest.h"
#include "shuffle/inputs/inputs.h"
#include "store/disk.h"

#define COLUMNS "column-order"
#define OBSM "obsm/"

static bool is_about_obs(const af_change *change)
{
    return strcmp(change->group, "obs") == 0;
}

/* R writes a list of one as that one. */
static annfeed_status list_columns(json_object *attributes, af_names *columns, annfeed_error *error)
{
    json_object *listed = af_json_member(attributes, COLUMNS);
    return *af_json_text(listed) ? af_names_add(columns, af_json_text(listed), error)
                                 : af_json_add_texts(listed, columns, error);
}

static annfeed_status check_not_own(const annfeed_file *file, const char *name,
                                    annfeed_error *error)
{
    const char *use = NULL;
    if (strcmp(name, AF_SOURCE_COLUMN) == 0 || strcmp(name, "original_" AF_SOURCE_COLUMN) == 0)
        use = "annfeed notes there where each row came from";
    if (af_json_find_text(af_json_member(file->record, AF_RECORD_GROUPBY), name) >= 0)
        use = "the rows are grouped by that column";
    if (use)
        return af_fail(error, ANNFEED_ERROR_REFUSED, "%s; rename or drop your column", use);
    return af_check_column_name(name, error);
}

/* Whether what has that name in obs is a column, and nothing else. */
static annfeed_status is_only_column(af_location dataset, const char *name, bool *is_only,
                                     annfeed_error *error)
{
    af_node obs;
    af_names columns = {0};
    annfeed_status status = af_tree_node(dataset.tree, dataset.root, "obs", &obs, error);
    if (status == ANNFEED_OK)
        status = list_columns(obs.attributes, &columns, error);
    *is_only = af_names_find(&columns, name) >= 0 && !af_json_says(obs.attributes, "_index", name);
    for (size_t i = 0; i < columns.count; i++)
        *is_only &= !af_starts_with(columns.items[i], name) ||
                    strspn(columns.items[i] + strlen(name), "/\\") == 0;
    af_names_free(&columns);
    af_node_free(&obs);
    return status;
}

static annfeed_status check_free(af_location dataset, const char *name, bool overwrite,
                                 af_change *change, annfeed_error *error)
{
    char *path;
    af_node_kind kind;
    AF_TRY(AF_KEEP(path, af_path_join(change->group, name), error));
    annfeed_status status = af_tree_kind(dataset.tree, dataset.root, path, &kind, error);
    free(path);
    if (status != ANNFEED_OK || kind == AF_NODE_ABSENT)
        return status;
    bool may_go = true;
    if (is_about_obs(change))
        AF_TRY(is_only_column(dataset, name, &may_go, error));
    if (!may_go)
        return af_fail(error, ANNFEED_ERROR_REFUSED,
                       "the row names or other columns are stored under that name; choose another");
    change->replaces = true;
    return overwrite ? ANNFEED_OK
                     : af_fail(error, ANNFEED_ERROR_REFUSED,
                               "it exists already; choose another name, or give overwrite=True to "
                               "replace it");
}

static annfeed_status add_name(const annfeed_file *file, const char *name, bool overwrite,
                               af_change *change, annfeed_error *error)
{
    if (af_zarr_check_name(name, error) != ANNFEED_OK)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "a name must be 1 to 255 bytes of text without slashes; choose another");
    if (af_names_find(&change->names, name) >= 0)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "it is given twice; rename or drop one");
    if (is_about_obs(change))
        AF_TRY(check_not_own(file, name, error));
    for (size_t i = 0; i < file->names.count; i++)
        AF_TRY(check_free(file->datasets[i], name, overwrite, change, error));
    return af_names_add(&change->names, name, error);
}

annfeed_status af_name_members(const annfeed_file *file, const annfeed_row_block *block,
                               bool overwrite, af_change *change, annfeed_error *error)
{
    bool is_matrix = block->matrix.ndim > 0;
    if (is_matrix ? !af_starts_with(block->element, OBSM)
                  : strcmp(block->element, "obs") != 0 || block->column_count < 2)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "%s: only columns of obs and matrices in obsm can be added", block->element);
    change->group = is_matrix ? "obsm" : "obs";
    for (size_t i = 1; i < (is_matrix ? 2 : block->column_count); i++) {
        const char *name = is_matrix ? block->element + strlen(OBSM) : block->columns[i].name;
        name = name ? name : "";
        AF_TRY(af_in_context(add_name(file, name, overwrite, change, error), error, "%s/%s",
                             change->group, name));
    }
    return ANNFEED_OK;
}

annfeed_status af_check_same_dimensions(const annfeed_file *file, const annfeed_row_block *block,
                                        annfeed_error *error)
{
    for (size_t i = 0; block->matrix.ndim > 0 && i < file->names.count; i++) {
        af_location dataset = file->datasets[i];
        af_node_kind kind;
        af_array *old;
        AF_TRY(af_tree_kind(dataset.tree, dataset.root, block->element, &kind, error));
        if (kind != AF_NODE_ARRAY)
            continue;
        AF_TRY(af_tree_array(dataset.tree, dataset.root, block->element, &old, error));
        int ndim = old->ndim;
        af_array_free(old);
        if (ndim != block->matrix.ndim)
            return af_fail(error, ANNFEED_ERROR_REFUSED,
                           "%s: it has %d dimensions, and in an object store only an array with as "
                           "many can replace it; choose another name",
                           block->element, ndim);
    }
    return ANNFEED_OK;
}

static annfeed_status set_list(json_object *owner, const char *key, af_names *names,
                               const af_change *change, annfeed_error *error)
{
    for (size_t i = 0; i < change->names.count; i++)
        AF_TRY(af_names_include(names, change->names.items[i], error));
    return af_json_set(owner, key, af_json_strings((const char *const *)names->items, names->count),
                       error);
}

static annfeed_status list_members(json_object *attributes, const af_change *change,
                                   annfeed_error *error)
{
    annfeed_status status;
    af_names names = {0};
    json_object *ours = af_json_member(attributes, "annfeed");
    json_object *manifest = af_json_member(ours, AF_MANIFEST_MEMBERS);
    if (is_about_obs(change)) {
        AF_CHECK(list_columns(attributes, &names, error));
        AF_CHECK(set_list(attributes, COLUMNS, &names, change, error));
    } else if (manifest) {
        AF_CHECK(af_json_add_texts(manifest, &names, error));
        AF_CHECK(set_list(ours, AF_MANIFEST_MEMBERS, &names, change, error));
    }
    status = ANNFEED_OK;
done:
    af_names_free(&names);
    return status;
}

static annfeed_status write_group(af_location dataset, const af_change *change, const char *folder,
                                  annfeed_error *error)
{
    af_node group;
    annfeed_status status;
    AF_CHECK(af_tree_node(dataset.tree, dataset.root, change->group, &group, error));
    if (group.kind == AF_NODE_ABSENT && !is_about_obs(change)) {
        status = af_write_group((af_destination){.folder = folder}, change->group, "dict",
                                &(af_names){0}, error);
        goto done;
    }
    if (group.kind != AF_NODE_GROUP || !group.attributes)
        AF_CHECK(af_fail(error, ANNFEED_ERROR_FORMAT,
                         "%s/%s: it is not stored as anndata does today; preshuffle the collection "
                         "again",
                         dataset.root, change->group));
    AF_CHECK(list_members(group.attributes, change, error));
    status = af_zarr_write_group(folder, change->group, group.attributes, error);
done:
    af_node_free(&group);
    return status;
}

/* Consolidated metadata of its own would hide the new members from stock readers. */
static annfeed_status unconsolidate(af_location dataset, json_object *document, const char *folder,
                                    annfeed_error *error)
{
    if (!af_json_member(document, AF_CONSOLIDATED))
        return ANNFEED_OK;
    return af_in_context(
        af_zarr_write_group(folder, "", af_json_member(document, "attributes"), error), error, "%s",
        dataset.root);
}

/* The root's word counts first, as it does for readers. */
static const char *stamp_for(const annfeed_file *file, af_location dataset, json_object *document)
{
    int64_t place =
        af_json_find_text(af_json_member(file->record, AF_RECORD_DATASETS), dataset.root);
    if (place >= 0)
        return af_json_text_at(af_json_member(file->record, AF_RECORD_STAMPS), (size_t)place);
    return af_json_text(af_stamp_of(af_json_member(document, "attributes")));
}

annfeed_status af_enter_members(const annfeed_file *file, af_location dataset,
                                const af_change *change, const char *folder, annfeed_error *error)
{
    annfeed_status status;
    json_object *document;
    AF_TRY(af_document_load(dataset.tree->root->store, dataset.root, AF_NODE_FILE, &(af_object){0},
                            &document, error));
    AF_CHECK(write_group(dataset, change, folder, error));
    AF_CHECK(af_stamp_change(folder, change, stamp_for(file, dataset, document), error));
    status = unconsolidate(dataset, document, folder, error);
done:
    json_object_put(document);
    return status;
}
