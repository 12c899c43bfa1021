#include "collection/commit/root.h"

#include "array/json.h"
#include "array/zarr/catalog.h"
#include "base/arithmetic.h"
#include "store/disk.h"

#define LIST_START "{\"kind\":\"inline\",\"must_understand\":false,\"metadata\":{"
#define FLUSH_BYTES (256 * AF_KIB)

static annfeed_status add_if_node(af_store *store, const char *name, af_names *nodes,
                                  annfeed_error *error)
{
    if (strcmp(name, AF_NODE_FILE) == 0)
        return ANNFEED_OK;
    char *key;
    af_object document;
    AF_TRY(AF_KEEP(key, af_path_join(name, AF_NODE_FILE), error));
    annfeed_status status = af_store_find(store, key, &document, error);
    free(key);
    AF_TRY(status);
    return document.exists ? af_names_add(nodes, name, error) : ANNFEED_OK;
}

static annfeed_status read_document(af_store *store, af_root *root, annfeed_error *error)
{
    annfeed_status status;
    af_catalog catalog = {0};
    AF_TRY(af_store_find(store, AF_NODE_FILE, &root->source, error));
    if (root->source.exists)
        AF_CHECK(af_catalog_load(&root->source, &catalog, error));
    root->is_consolidated = catalog.exists;
    AF_CHECK(catalog.exists ? af_catalog_root(&catalog, &root->document, error)
                            : af_document_load(store, "", AF_NODE_FILE, &(af_object){0},
                                               &root->document, error));
    status = af_catalog_list(&catalog, "", &root->members, error);
done:
    af_catalog_free(&catalog);
    return status;
}

annfeed_status af_root_read_in(af_store *store, af_root *root, annfeed_error *error)
{
    af_root_free(root);
    AF_TRY(read_document(store, root, error));
    if (root->document)
        json_object_object_del(root->document, AF_CONSOLIDATED);
    AF_TRY(af_store_list(store, "", &root->entries, error));
    if (store->is_remote && (root->is_consolidated || !root->document))
        return ANNFEED_OK;
    for (size_t i = 0; i < root->entries.count; i++)
        AF_TRY(add_if_node(store, root->entries.items[i], &root->nodes, error));
    for (size_t i = 0; i < root->nodes.count && !root->is_consolidated; i++)
        AF_TRY(af_names_add(&root->members, root->nodes.items[i], error));
    return ANNFEED_OK;
}

annfeed_status af_root_read(const char *folder, af_root *root, annfeed_error *error)
{
    af_store *store = NULL;
    annfeed_status status = af_store_open_local(folder, &store, error);
    if (status == ANNFEED_OK)
        status = af_root_read_in(store, root, error);
    af_store_release(store);
    return af_in_context(status, error, "%s", folder);
}

void af_root_free(af_root *root)
{
    json_object_put(root->document);
    af_names_free(&root->entries);
    af_names_free(&root->nodes);
    af_names_free(&root->members);
    *root = (af_root){0};
}

json_object *af_root_attributes(const af_root *root)
{
    json_object *attributes = af_json_member(root->document, "attributes");
    return json_object_is_type(attributes, json_type_object) ? attributes : NULL;
}

bool af_root_is_collection(const af_root *root)
{
    return af_marks_collection(af_root_attributes(root));
}

json_object *af_root_recorded(const af_root *root)
{
    return af_root_is_collection(root) ? af_recorded_datasets(af_root_attributes(root)) : NULL;
}

bool af_is_dataset(const char *name)
{
    return af_dataset_number(name, "") >= 0;
}

int64_t af_highest_dataset(const af_names *names)
{
    int64_t highest = -1;
    for (size_t i = 0; i < names->count; i++)
        highest = af_max(highest, af_dataset_number(names->items[i], ""));
    return highest;
}

annfeed_status af_root_mark(af_root *root, json_object *record, annfeed_error *error)
{
    if (!root->document)
        AF_TRY(AF_KEEP(root->document, json_object_new_object(), error));
    if (!af_root_attributes(root))
        AF_TRY(af_json_set(root->document, "attributes", json_object_new_object(), error));
    AF_TRY(af_json_set(root->document, "zarr_format", json_object_new_int(3), error));
    AF_TRY(af_json_set(root->document, "node_type", af_json_string("group"), error));
    json_object *to = af_root_attributes(root);
    AF_TRY(af_json_set(to, "encoding-type", af_json_string(AF_COLLECTION_ENCODING), error));
    AF_TRY(af_json_set(to, "encoding-version", af_json_string(AF_COLLECTION_VERSION), error));
    return af_json_set(to, "annfeed", json_object_get(record), error);
}

/* The new zarr.json, written a node at a time: with thousands of datasets it is large. */
typedef struct {
    af_store *store;
    af_disk_file file;
    uint64_t written;
    af_buffer pending;
    bool has_nodes;
    af_change hidden;
} root_draft;

static annfeed_status flush(root_draft *draft, annfeed_error *error)
{
    if (draft->written + draft->pending.size > AF_MAX_ROOT_BYTES)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "its metadata would take more than %zu MiB, which is the limit; build a "
                       "collection with a larger dataset_size",
                       AF_MAX_ROOT_BYTES / AF_MIB);
    AF_TRY(af_disk_write(&draft->file, draft->written, af_buffer_bytes(&draft->pending), error));
    draft->written += draft->pending.size;
    draft->pending.size = 0;
    return ANNFEED_OK;
}

static annfeed_status add_text(root_draft *draft, const char *text, annfeed_error *error)
{
    if (draft->pending.size >= FLUSH_BYTES)
        AF_TRY(flush(draft, error));
    return af_buffer_append(&draft->pending, text, strlen(text), error);
}

static annfeed_status add_json(root_draft *draft, json_object *value, int style,
                               annfeed_error *error)
{
    const char *text =
        value ? json_object_to_json_string_ext(value, style | JSON_C_TO_STRING_NOSLASHESCAPE)
              : NULL;
    if (!text)
        return af_fail_memory(error);
    return add_text(draft, text, error);
}

/* Lets more members follow in the object that was just added. */
static void reopen_object(root_draft *draft)
{
    draft->pending.size--;
    if (draft->pending.data[draft->pending.size - 1] == '\n')
        draft->pending.size--;
}

static void hide_columns(const af_change *change, json_object *document)
{
    json_object *columns = af_json_member(af_json_member(document, "attributes"), "column-order");
    for (size_t i = af_json_length(columns); i-- > 0;) {
        if (af_names_find(&change->names, af_json_text_at(columns, i)) >= 0)
            json_object_array_del_idx(columns, i, 1);
    }
}

static annfeed_status add_entry(void *context, const char *path, json_object *document,
                                annfeed_error *error)
{
    root_draft *draft = context;
    if (af_change_has_path(&draft->hidden, path))
        return ANNFEED_OK;
    if (af_change_is_group(&draft->hidden, path))
        hide_columns(&draft->hidden, document);
    AF_TRY(add_text(draft, draft->has_nodes ? ",\n" : "\n", error));
    draft->has_nodes = true;
    json_object *key = af_json_string(path);
    annfeed_status status = add_json(draft, key, JSON_C_TO_STRING_PLAIN, error);
    json_object_put(key);
    AF_TRY(status);
    AF_TRY(add_text(draft, ":", error));
    json_object_object_del(document, AF_CONSOLIDATED);
    AF_TRY(add_json(draft, document, JSON_C_TO_STRING_PLAIN, error));
    if (!af_json_says(document, "node_type", "group"))
        return ANNFEED_OK;
    /* Without an empty list of its own, zarr-python would look for a group's members on disk. */
    reopen_object(draft);
    return add_text(draft, ",\"" AF_CONSOLIDATED "\":" LIST_START "}}}", error);
}

static annfeed_status add_root(root_draft *draft, json_object *document, annfeed_error *error)
{
    AF_TRY(add_json(draft, document, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED, error));
    if (af_document_is_small_enough(af_buffer_bytes(&draft->pending)))
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_FORMAT,
                   "its attributes, which list the inputs, would be too large to read; shuffle the "
                   "inputs into several collections, and load those together");
}

static annfeed_status add_list(root_draft *draft, const af_names *members, annfeed_error *error)
{
    reopen_object(draft);
    AF_TRY(add_text(draft, ",\n  \"" AF_CONSOLIDATED "\": " LIST_START, error));
    for (size_t i = 0; i < members->count; i++)
        AF_TRY(af_visit_nodes(draft->store, "", members->items[i], add_entry, draft, error));
    return add_text(draft, "}}\n}", error);
}

annfeed_status af_root_write(const char *folder, const af_root *root, const af_names *members,
                             annfeed_error *error)
{
    annfeed_status status;
    root_draft draft = {0};
    AF_CHECK(af_store_open_local(folder, &draft.store, error));
    AF_CHECK(af_change_read(af_root_attributes(root), &draft.hidden, error));
    AF_CHECK(af_disk_open(folder, AF_ROOT_DRAFT, true, &draft.file, error));
    AF_CHECK(af_in_context(add_root(&draft, root->document, error), error, "%s", folder));
    if (members)
        AF_CHECK(af_in_context(add_list(&draft, members, error), error, "%s", folder));
    AF_CHECK(flush(&draft, error));
    AF_CHECK(af_disk_close(&draft.file, error));
    AF_CHECK(af_disk_sync(folder, AF_ROOT_DRAFT, error));
    status = af_disk_rename(folder, AF_ROOT_DRAFT, AF_NODE_FILE, error);
done:
    af_disk_close(&draft.file, NULL);
    af_buffer_free(&draft.pending);
    af_change_free(&draft.hidden);
    af_store_release(draft.store);
    return status;
}
