/* Visits every node. Readers pass over a folder that has lost its metadata, so the folders are
 * listed too. */
#include "anndata/matrix.h"
#include "array/json.h"
#include "array/zarr/document.h"
#include "collection/record/member_manifest.h"
#include "verify/verify.h"

/* Links can make a tree endless. */
enum {
    MAX_DEPTH = 64,
    MAX_NODES = 1000000,
};

typedef struct {
    af_inspection *inspection;
    af_tree *tree;
    int64_t nodes_left;
} walk;

/* For an entry of a group's folder. The tree `lists` it if it has metadata, or if the root's
 * consolidated metadata has a copy. */
static annfeed_status check_entry(const af_inspection *inspection, const char *path, bool lists,
                                  annfeed_error *error)
{
    af_store *store = inspection->location.tree->root->store;
    af_object object;
    AF_TRY(af_store_find(store, path, &object, error));
    if (object.exists) /* a plain file */
        return ANNFEED_OK;
    if (strcmp(inspection->location.tree->format, "zarr v2") == 0)
        return lists ? ANNFEED_OK
                     : af_fail(error, ANNFEED_ERROR_CORRUPT, "its .zarray or .zgroup is missing");
    json_object *document;
    AF_TRY(af_document_load(store, path, "zarr.json", &object, &document, error));
    json_object_put(document);
    return object.exists ? ANNFEED_OK
                         : af_fail(error, ANNFEED_ERROR_CORRUPT, "its zarr.json is missing");
}

/* Of a collection's root, only the datasets that will not be visited are looked at. */
static annfeed_status check_folder(af_inspection *inspection, const char *folder,
                                   const af_names *children, bool is_root, annfeed_error *error)
{
    const af_object *zarr = inspection->location.tree->root;
    if (!zarr || zarr->store->cannot_list)
        return ANNFEED_OK;
    const char *label = inspection->location.tree->label;
    af_names entries = {0};
    char *path = NULL;
    annfeed_status status =
        af_in_context(af_store_list(zarr->store, folder, &entries, error), error, "%s", label);
    AF_CHECK(af_verify_judge(inspection, folder, status, error));
    for (size_t i = 0; i < entries.count; i++) {
        const char *name = entries.items[i];
        bool lists = af_names_find(children, name) >= 0;
        if (is_root ? lists || af_dataset_number(name, "") < 0 : *name == '.')
            continue;
        free(path);
        AF_CHECK(AF_KEEP(path, af_path_join(folder, name), error));
        status = af_in_context(check_entry(inspection, path, lists, error), error, "%s: %s", label,
                               path);
        AF_CHECK(af_verify_judge(inspection, path, status, error));
    }
done:
    af_names_free(&entries);
    free(path);
    return status;
}

annfeed_status af_verify_root(af_inspection *root, const af_names *datasets, const af_names *lost,
                              annfeed_error *error)
{
    /* Beside the listed datasets may lie half-written or half-deleted ones of an append. */
    if (!root->location.tree->is_consolidated)
        AF_TRY(check_folder(root, "", datasets, true, error));
    for (size_t i = 0; i < lost->count; i++) {
        annfeed_status status = af_fail_lost_dataset(root->location.tree, lost->items[i], error);
        AF_TRY(af_verify_judge(root, lost->items[i], status, error));
    }
    return ANNFEED_OK;
}

static annfeed_status add_subject(af_inspection *inspection, af_subject_kind kind, const char *path,
                                  int64_t index_width, annfeed_error *error)
{
    af_subject subject = {kind, af_copy_string(path), index_width};
    annfeed_status status = subject.path ? ANNFEED_OK : af_fail_memory(error);
    if (status == ANNFEED_OK)
        status = af_buffer_append(&inspection->subjects, &subject, sizeof subject, error);
    if (status != ANNFEED_OK)
        free(subject.path);
    return status;
}

static annfeed_status visit_array(af_inspection *inspection, const char *path, int64_t index_width,
                                  annfeed_error *error)
{
    af_array *array;
    AF_TRY(af_tree_array(inspection->location.tree, path, "", &array, error));
    if (!af_add_fits(inspection->chunk_count, af_chunk_count(array), &inspection->chunk_count))
        inspection->chunk_count = INT64_MAX;
    af_array_free(array);
    return add_subject(inspection, AF_SUBJECT_ARRAY, path, index_width, error);
}

/* Times can be read. Where the loader needs what cannot, later checks fail. */
static annfeed_status visit_foreign(const walk *self, const char *path, annfeed_error *error)
{
    annfeed_status status = visit_array(self->inspection, path, -1, error);
    if (status != ANNFEED_ERROR_FORMAT)
        return status;
    af_notify(self->inspection->observer, false,
              "not checked: %s: %s: it holds neither numbers nor strings", self->tree->label, path);
    return ANNFEED_OK;
}

/* -1 if the matrix cannot be opened, which is reported with its structure. */
static annfeed_status find_index_width(af_inspection *inspection, const char *path, int64_t *width,
                                       annfeed_error *error)
{
    af_matrix matrix;
    annfeed_status status = af_matrix_open(inspection->location.tree, path, &matrix, error);
    *width = status == ANNFEED_OK ? af_stored_width(&matrix) : -1;
    af_matrix_free(&matrix);
    return af_verify_judge(inspection, path, af_unless_malformed(status), error);
}

static annfeed_status check_members(af_inspection *inspection, const char *path,
                                    const af_node *group, const af_names *children,
                                    annfeed_error *error)
{
    json_object *members = af_manifest_members(group);
    af_location location = {inspection->location.tree, path};
    for (size_t i = 0; i < af_json_length(members); i++) {
        const char *name = af_json_text_at(members, i);
        if (af_names_find(children, name) < 0)
            AF_TRY(af_verify_judge_child(inspection, path, name,
                                         af_fail_lost(location, name, error), error));
    }
    return ANNFEED_OK;
}

static annfeed_status visit(walk *self, const char *path, int depth, int64_t index_width,
                            annfeed_error *error);

/* NOLINTNEXTLINE(misc-no-recursion): at most MAX_DEPTH deep */
static annfeed_status visit_group(walk *self, const char *path, const af_node *node, int depth,
                                  annfeed_error *error)
{
    annfeed_status status;
    af_inspection *inspection = self->inspection;
    af_names children = {0};
    int64_t index_width = -1;
    if (af_node_is_matrix(node)) {
        AF_TRY(add_subject(inspection, AF_SUBJECT_SPARSE, path, -1, error));
        AF_TRY(find_index_width(inspection, path, &index_width, error));
    } else if (strcmp(af_node_text(node, "encoding-type"), "dataframe") == 0) {
        AF_TRY(add_subject(inspection, AF_SUBJECT_DATAFRAME, path, -1, error));
    }
    AF_CHECK(af_tree_list(self->tree, path, "", &children, error));
    AF_CHECK(check_folder(inspection, path, &children, false, error));
    AF_CHECK(check_members(inspection, path, node, &children, error));
    for (size_t i = 0; i < children.count && self->nodes_left >= 0; i++) {
        char *child;
        AF_CHECK(AF_KEEP(child, af_path_join(path, children.items[i]), error));
        status = visit(self, child, depth + 1,
                       strcmp(children.items[i], "indices") == 0 ? index_width : -1, error);
        free(child);
        AF_CHECK(status);
    }
done:
    af_names_free(&children);
    return status;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static annfeed_status visit(walk *self, const char *path, int depth, int64_t index_width,
                            annfeed_error *error)
{
    annfeed_status status;
    af_node node = {0};
    AF_TRY(af_parallel_report(self->inspection->parallel, error));
    self->nodes_left = depth > MAX_DEPTH ? -1 : self->nodes_left - 1;
    if (self->nodes_left < 0)
        AF_CHECK(af_fail(error, ANNFEED_ERROR_CORRUPT,
                         "%s: %.200s: its groups go on without end, as when a link makes a loop",
                         self->tree->label, path));
    AF_CHECK(af_tree_node(self->tree, path, "", &node, error));
    if (node.kind == AF_NODE_ABSENT && depth == 0)
        AF_CHECK(af_fail_lost_dataset(self->tree, path, error));
    else if (node.has_foreign_type)
        AF_CHECK(visit_foreign(self, path, error));
    else if (node.kind == AF_NODE_GROUP || node.kind == AF_NODE_RECORDS)
        AF_CHECK(visit_group(self, path, &node, depth, error));
    else if (af_node_is_matrix(&node)) /* any array but the stand-in for None */
        AF_CHECK(visit_array(self->inspection, path, index_width, error));
done:
    af_node_free(&node);
    return af_verify_judge(self->inspection, path, status, error);
}

annfeed_status af_verify_walk(af_inspection *inspection, annfeed_error *error)
{
    walk self = {inspection, inspection->location.tree, MAX_NODES};
    const char *root = inspection->location.root;
    AF_TRY(visit(&self, root, 0, -1, error));
    return af_verify_judge(inspection, root, af_check_provenance(inspection->location, NULL, error),
                           error);
}
