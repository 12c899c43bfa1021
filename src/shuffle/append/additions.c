#include "shuffle/append/additions.h"

#include "array/zarr/document.h"
#include "collection/commit/root.h"
#include "shuffle/append/additions_survey.h"
#include "store/disk.h"

typedef struct {
    const af_inputs *inputs;
    const af_joined *join;
    const af_parallel *parallel;
    af_buffer *lists; /* one for each dataset */
} search;

static annfeed_status survey_dataset(void *context, int64_t number, af_thread_tools *tools,
                                     annfeed_error *error)
{
    (void)tools;
    const search *work = context;
    return af_survey_additions(&work->inputs->parts[number], work->join, work->parallel,
                               &work->lists[number], error);
}

/* Adds the attributes to an object. Sets `clash` to one that it has with another value. */
static annfeed_status add_attributes(json_object *to, json_object *attributes, const char **clash,
                                     annfeed_error *error)
{
    json_object_object_foreach(attributes, name, value)
    {
        json_object *held;
        if (json_object_object_get_ex(to, name, &held)) {
            /* NaN equals itself only as text. */
            if (!json_object_equal(held, value) &&
                strcmp(af_json_show(held), af_json_show(value)) != 0)
                *clash = name;
        } else if (json_object_object_add(to, name, json_object_get(value)) != 0) {
            json_object_put(value);
            return af_fail_memory(error);
        }
    }
    return ANNFEED_OK;
}

static annfeed_status reconcile(const af_tree *tree, af_addition *first, const af_addition *other,
                                annfeed_error *error)
{
    const char *clash = NULL;
    if (!first->attributes)
        first->attributes = json_object_get(other->attributes);
    else if (other->attributes)
        AF_TRY(add_attributes(first->attributes, other->attributes, &clash, error));
    if (!clash && first->kind == other->kind && first->hash == other->hash)
        return ANNFEED_OK;
    return af_fail(
        error, ANNFEED_ERROR_REFUSED,
        "%s: %s/%s: an append cannot keep %s%s, since an earlier dataset has another, and "
        "the rows of both will be mixed; make them agree, or give each its own name",
        tree->label, other->dataset, other->path, clash ? "its attribute " : "it",
        clash ? clash : "");
}

/* Takes over those of a dataset's additions that are the first of their path. */
static annfeed_status merge(af_additions *all, af_dictionary *paths, af_buffer *list,
                            annfeed_error *error)
{
    af_addition *items = (af_addition *)list->data;
    for (size_t i = 0; i < list->size / sizeof *items; i++) {
        int32_t number;
        AF_TRY(af_dictionary_add(paths, af_text_bytes(items[i].path), &number, error));
        if ((size_t)number < all->list.size / sizeof *items) {
            AF_TRY(reconcile(all->old, (af_addition *)all->list.data + number, &items[i], error));
        } else {
            AF_TRY(af_buffer_append(&all->list, &items[i], sizeof *items, error));
            all->bytes += items[i].bytes;
            items[i] = (af_addition){0};
        }
    }
    return ANNFEED_OK;
}

annfeed_status af_additions_find(const af_inputs *inputs, const af_joined *join,
                                 af_parallel *parallel, af_additions *additions,
                                 annfeed_error *error)
{
    *additions = (af_additions){.old = inputs->items[0].file->tree};
    size_t count = inputs->base_parts;
    search work = {inputs, join, .parallel = parallel};
    af_dictionary paths = {.keys = AF_STRINGS};
    AF_TRY(AF_NEW(work.lists, count, error));
    annfeed_status status = af_parallel_run(parallel, (int64_t)count, survey_dataset, &work, error);
    for (size_t i = 0; i < count; i++) {
        if (status == ANNFEED_OK)
            status = merge(additions, &paths, &work.lists[i], error);
        af_addition_list_free(&work.lists[i]);
    }
    af_dictionary_free(&paths);
    free(work.lists);
    return status;
}

typedef struct {
    const char *folder;
    af_store *written; /* that folder */
    af_parallel *parallel;
    const af_addition *addition;
    af_buffer block;
} writing;

static annfeed_status put_document(const writing *work, const char *key, json_object *document,
                                   annfeed_error *error)
{
    const char *text;
    AF_TRY(AF_KEEP(text, json_object_to_json_string_ext(document, JSON_C_TO_STRING_NOSLASHESCAPE),
                   error));
    return af_disk_put(work->folder, key, af_text_bytes(text), error);
}

/* The copy of one of our nodes must not claim the original's place. */
static annfeed_status unmark(const writing *work, const char *key, annfeed_error *error)
{
    af_object source;
    json_object *document;
    AF_TRY(af_document_load(work->written, "", key, &source, &document, error));
    json_object *attributes = af_json_member(document, "attributes");
    annfeed_status status = ANNFEED_OK;
    if (af_json_member(attributes, "annfeed")) {
        json_object_object_del(attributes, "annfeed");
        status = put_document(work, key, document, error);
    }
    json_object_put(document);
    return status;
}

static annfeed_status copy_file(void *context, const af_object *file, annfeed_error *error)
{
    writing *work = context;
    const char *key = file->key + strlen(work->addition->dataset) + 1;
    const char *slash = strrchr(key, '/');
    af_disk_file copy = {0};
    char *parent;
    annfeed_status status;
    AF_TRY(AF_KEEP(parent, af_format("%.*s", slash ? (int)(slash - key) : 0, key), error));
    AF_CHECK(af_disk_make_folder(work->folder, parent, error));
    AF_CHECK(af_disk_open(work->folder, key, true, &copy, error));
    for (uint64_t at = 0; at < file->size; at += AF_FILE_BLOCK_BYTES) {
        AF_CHECK(af_parallel_report(work->parallel, error));
        AF_CHECK(af_object_read_into(file, at, af_min_size(AF_FILE_BLOCK_BYTES, file->size - at),
                                     &work->block, NULL, error));
        AF_CHECK(af_disk_write(&copy, at, af_buffer_bytes(&work->block), error));
    }
    AF_CHECK(af_disk_close(&copy, error));
    if (af_is_node_file(file))
        status = unmark(work, key, error);
done:
    af_disk_close(&copy, NULL);
    free(parent);
    return status;
}

/* Where an element is now stored without that part, as a column without codes, the element itself
 * gets them. */
static annfeed_status restore_attributes(const writing *work, annfeed_error *error)
{
    char *path;
    af_object source;
    json_object *document = NULL;
    const char *clash = NULL;
    annfeed_status status;
    AF_TRY(AF_KEEP(path, af_copy_string(work->addition->path), error));
    for (char *end = path + strlen(path); !document && end; end = strrchr(path, '/')) {
        *end = '\0';
        AF_CHECK(af_document_load(work->written, path, AF_NODE_FILE, &source, &document, error));
    }
    json_object *attributes = af_json_member(document, "attributes");
    if (attributes)
        AF_CHECK(add_attributes(attributes, work->addition->attributes, &clash, error));
    if (!attributes || clash)
        AF_CHECK(af_fail(error, ANNFEED_ERROR_REFUSED,
                         "an append cannot keep its attribute %s, which the element now needs "
                         "itself; give it another name",
                         clash ? clash : ""));
    status = put_document(work, source.key, document, error);
done:
    json_object_put(document);
    free(path);
    return status;
}

static annfeed_status write_addition(writing *work, af_store *old, annfeed_error *error)
{
    const af_addition *addition = work->addition;
    if (addition->kind == AF_ADDED_ATTRIBUTES)
        return restore_attributes(work, error);
    if (addition->kind == AF_ADDED_GROUP)
        return af_zarr_write_group(work->folder, addition->path, addition->attributes, error);
    return af_visit_files(old, addition->dataset, addition->path, copy_file, work, error);
}

annfeed_status af_additions_write(const af_additions *additions, af_parallel *parallel,
                                  const char *folder, annfeed_error *error)
{
    const af_addition *items = (const af_addition *)additions->list.data;
    writing work = {folder, .parallel = parallel};
    annfeed_status status = ANNFEED_OK;
    for (size_t i = 0; i < additions->list.size / sizeof *items; i++) {
        work.addition = &items[i];
        if (!work.written)
            AF_CHECK(af_store_open_local(folder, &work.written, error));
        AF_CHECK(af_in_context(write_addition(&work, additions->old->root->store, error), error,
                               "%s: %s/%s", additions->old->label, items[i].dataset,
                               items[i].path));
    }
done:
    af_store_release(work.written);
    af_buffer_free(&work.block);
    return status;
}
