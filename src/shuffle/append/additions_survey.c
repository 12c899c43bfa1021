#include "shuffle/append/additions_survey.h"

#include "array/json.h"
#include "array/zarr/change.h"
#include "array/zarr/document.h"
#include "base/random.h"
#include "collection/commit/root.h"
#include "collection/provenance/provenance.h"

/* What anndata's encodings put in a group: its members, and attributes beside the usual ones. */
static const struct {
    const char *prefix;
    const char *members[4];
    const char *attributes[3];
} ENCODINGS[] = {
    {"csr_matrix", {"data", "indices", "indptr"}, {"shape"}},
    {"csc_matrix", {"data", "indices", "indptr"}, {"shape"}},
    {"categorical", {"codes", "categories"}, {"ordered"}},
    {"nullable-", {"values", "mask"}, {"na-value"}},
    {"dataframe", {0}, {"_index", "column-order"}},
    {"", {0}, {0}},
};

typedef struct {
    const af_input_part *part;
    const af_joined *join;
    const af_parallel *parallel;
    af_store *store;
    af_dictionary rewritten; /* the paths of those nodes, as far as they are known yet */
    af_buffer *list;
    af_buffer block;
    af_addition *summed;
} survey;

bool af_is_node_file(const af_object *file)
{
    return strcmp(strrchr(file->key, '/') + 1, AF_NODE_FILE) == 0;
}

static annfeed_status refuse(const survey *work, const char *path, const char *cause,
                             annfeed_error *error)
{
    return af_fail(error, ANNFEED_ERROR_REFUSED, "%s/%s: an append cannot keep it, since %s",
                   work->part->owner.root, path, cause);
}

/* Also the groups on its way. */
static annfeed_status expect(survey *work, const char *parent, const char *name,
                             annfeed_error *error)
{
    char *path;
    AF_TRY(AF_KEEP(path, af_as_zarr_path(af_path_join(parent, name)), error));
    annfeed_status status = ANNFEED_OK;
    for (size_t end = strlen(path); end > 0 && status == ANNFEED_OK; end--) {
        if (strchr("/", path[end]))
            status = af_dictionary_add(&work->rewritten, (af_bytes){(const uint8_t *)path, end},
                                       NULL, error);
    }
    free(path);
    return status;
}

static annfeed_status add(survey *work, af_addition_kind kind, const char *path,
                          json_object *attributes, annfeed_error *error)
{
    af_addition next = {kind, .dataset = work->part->owner.root};
    AF_TRY(af_buffer_append(work->list, &next, sizeof next, error));
    work->summed = (af_addition *)(work->list->data + work->list->size) - 1;
    work->summed->attributes = json_object_get(attributes);
    return AF_KEEP(work->summed->path, af_copy_string(path), error);
}

static bool is_about_genes(const char *path)
{
    return af_starts_with(path, "varm/") || af_starts_with(path, "varp/") ||
           af_starts_with(path, "raw/varm/");
}

static annfeed_status check_has_no_rows(survey *work, const af_object *file, annfeed_error *error)
{
    json_object *document;
    AF_TRY(af_document_read(file, &work->block, error));
    AF_TRY(af_document_parse(af_buffer_bytes(&work->block), file->key, &document, error));
    json_object *shape = af_json_member(document, "shape");
    shape = shape ? shape : af_json_member(af_json_member(document, "attributes"), "shape");
    bool has_rows =
        af_json_length(shape) > 0 &&
        json_object_get_int64(json_object_array_get_idx(shape, 0)) == work->part->obs->row_count;
    json_object_put(document);
    return has_rows ? refuse(work, work->summed->path,
                             "it has an entry for each row, and would not move with them; put it "
                             "in obs or obsm, or in uns if it is not about the rows",
                             error)
                    : ANNFEED_OK;
}

static annfeed_status sum_file(void *context, const af_object *file, annfeed_error *error)
{
    survey *work = context;
    af_addition *sum = work->summed;
    if (af_is_node_file(file) && !af_starts_with(sum->path, "uns/") && !is_about_genes(sum->path))
        AF_TRY(check_has_no_rows(work, file, error));
    sum->hash = af_hash(sum->hash, af_text_bytes(file->key + strlen(sum->dataset)));
    sum->bytes += file->size;
    for (uint64_t at = 0; at < file->size; at += AF_FILE_BLOCK_BYTES) {
        AF_TRY(af_parallel_check(work->parallel, error));
        AF_TRY(af_object_read_into(file, at, af_min_size(AF_FILE_BLOCK_BYTES, file->size - at),
                                   &work->block, NULL, error));
        sum->hash = af_hash(sum->hash, af_buffer_bytes(&work->block));
    }
    return ANNFEED_OK;
}

/* Why a node that is not written anew cannot be copied either; or NULL. */
static const char *obstacle(const survey *work, const char *path, bool is_in_frame)
{
    const af_var *var = af_starts_with(path, "raw/") ? work->join->raw.var : work->join->main.var;
    if (is_in_frame)
        return "its table does not list it as a column; add it to the table's attribute "
               "column-order, or delete it";
    if (af_starts_with(path, "obsp/"))
        return "it relates the rows of one dataset, which the append spreads over all; save it "
               "elsewhere and delete it";
    if (af_starts_with(path, "obsm/") || af_starts_with(path, "layers/") ||
        strcmp(path, "X") == 0 || strcmp(path, "raw") == 0)
        return "it is of a kind that cannot move with its rows; store it as an array of numbers or "
               "a data frame in obsm, or save it elsewhere and delete it";
    if (is_about_genes(path) && !af_var_suits_base(var))
        return "the genes that it describes would change, as new ones are added or the datasets do "
               "not all have the same genes; move it to var or uns";
    return NULL;
}

static annfeed_status take_rewritten(survey *work, const char *path, json_object *attributes,
                                     annfeed_error *error)
{
    size_t known = 0;
    while (!af_starts_with(af_json_text(af_json_member(attributes, "encoding-type")),
                           ENCODINGS[known].prefix))
        known++;
    for (const char *const *name = ENCODINGS[known].members; *name; name++)
        AF_TRY(expect(work, path, *name, error));
    if (af_json_says(attributes, "encoding-type", "dataframe")) {
        json_object *columns = af_json_member(attributes, "column-order");
        AF_TRY(expect(work, path, af_json_text(af_json_member(attributes, "_index")), error));
        AF_TRY(expect(work, path, af_json_text(columns), error)); /* R's list of one */
        for (size_t i = 0; i < af_json_length(columns); i++)
            AF_TRY(expect(work, path, af_json_text_at(columns, i), error));
    }
    if (!attributes)
        return ANNFEED_OK;
    for (const char *const *name = ENCODINGS[known].attributes; *name; name++)
        json_object_object_del(attributes, *name);
    json_object_object_del(attributes, "encoding-type");
    json_object_object_del(attributes, "encoding-version");
    return json_object_object_length(attributes) > 0
               ? add(work, AF_ADDED_ATTRIBUTES, path, attributes, error)
               : ANNFEED_OK;
}

/* In any of Zarr's ways to name chunks: c, c.0.1, 0 or 0.1. */
static bool is_chunk_key(const char *name)
{
    name += name[0] == 'c' && strchr(".", name[1]);
    return name[strspn(name, "0123456789.")] == '\0';
}

static annfeed_status visit(survey *work, const char *parent, const char *name, bool is_in_frame,
                            annfeed_error *error);

static annfeed_status visit_members(survey *work, const char *key, const char *path, bool is_array,
                                    bool is_frame, annfeed_error *error)
{
    af_names names = {0};
    annfeed_status status;
    AF_CHECK(af_parallel_check(work->parallel, error));
    AF_CHECK(af_store_list(work->store, key, &names, error));
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        if (strcmp(name, AF_NODE_FILE) != 0 && !(is_array && is_chunk_key(name)))
            AF_CHECK(visit(work, path, name, is_frame, error));
    }
done:
    af_names_free(&names);
    return status;
}

/* `document` is NULL for a plain file or folder. */
static annfeed_status visit_node(survey *work, const char *key, const char *path,
                                 json_object *document, bool is_in_frame, annfeed_error *error)
{
    json_object *attributes = af_json_member(document, "attributes");
    attributes = json_object_is_type(attributes, json_type_object) ? attributes : NULL;
    if (attributes)
        json_object_object_del(attributes, "annfeed");
    bool is_array = af_json_says(document, "node_type", "array");
    bool is_frame = af_json_says(attributes, "encoding-type", "dataframe");
    bool is_mapping = !is_array && (af_json_says(attributes, "encoding-type", "dict") ||
                                    af_json_says(attributes, "encoding-type", ""));
    if (af_starts_with(path, AF_PROVENANCE "/") || (is_array && strcmp(path, AF_PROVENANCE) == 0))
        return refuse(work, path,
                      "annfeed writes " AF_PROVENANCE " anew; move it to another place in uns",
                      error);
    if (!*path || af_dictionary_find(&work->rewritten, af_text_bytes(path)) >= 0) {
        AF_TRY(take_rewritten(work, path, attributes, error));
        return visit_members(work, key, path, is_array, is_frame, error);
    }
    /* anndata's way to say that there is no X, or no raw. */
    if (af_json_says(attributes, "encoding-type", "null") && !strchr(path, '/'))
        return ANNFEED_OK;
    if (af_json_says(attributes, "encoding-type", AF_REPLACED_ENCODING))
        return ANNFEED_OK;
    const char *cause = document ? obstacle(work, path, is_in_frame) : NULL;
    if (cause)
        return refuse(work, path, cause, error);
    af_object file = {0};
    if (!document)
        AF_TRY(af_store_find(work->store, key, &file, error));
    if (file.exists || !is_mapping) {
        AF_TRY(add(work, AF_ADDED_FILES, path, NULL, error));
        return af_visit_files(work->store, key, "", sum_file, work, error);
    }
    if (document)
        AF_TRY(add(work, AF_ADDED_GROUP, path, attributes, error));
    return visit_members(work, key, path, false, false, error);
}

static annfeed_status visit(survey *work, const char *parent, const char *name, bool is_in_frame,
                            annfeed_error *error)
{
    char *path = NULL;
    char *key = NULL;
    af_object source;
    json_object *document = NULL;
    annfeed_status status;
    AF_CHECK(AF_KEEP(path, af_path_join(parent, name), error));
    if (af_is_provenance(path))
        goto done;
    AF_CHECK(AF_KEEP(key, af_path_join(work->part->owner.root, path), error));
    AF_CHECK(af_document_load(work->store, key, AF_NODE_FILE, &source, &document, error));
    status = visit_node(work, key, path, document, is_in_frame, error);
done:
    json_object_put(document);
    free(key);
    free(path);
    return status;
}

static annfeed_status expect_elements(survey *work, annfeed_error *error)
{
    static const char *const always[] = {"obs",  "var",  "layers", "obsm",
                                         "obsp", "varm", "varp",   AF_PROVENANCE};
    const af_input_part *part = work->part;
    for (size_t i = 0; i < AF_COUNT(always); i++)
        AF_TRY(expect(work, "", always[i], error));
    if (part->x)
        AF_TRY(expect(work, "", part->x, error));
    for (size_t i = 0; i < part->frames.count; i++)
        AF_TRY(expect(work, "", part->frames.items[i], error));
    for (size_t i = 0; i < part->matrices.count; i++)
        AF_TRY(expect(work, "", part->matrices.items[i], error));
    for (size_t i = 0; i < work->join->modality_vars.count; i++)
        AF_TRY(expect(work, "", work->join->modality_vars.items[i], error));
    for (size_t i = 0; i < part->x_marks.count; i++)
        AF_TRY(expect(work, "", part->x_marks.items[i], error));
    if (af_names_find(&part->matrices, "raw/X") < 0)
        return ANNFEED_OK;
    AF_TRY(expect(work, "raw", "var", error));
    return expect(work, "raw", "varm", error);
}

annfeed_status af_survey_additions(const af_input_part *part, const af_joined *join,
                                   const af_parallel *parallel, af_buffer *list,
                                   annfeed_error *error)
{
    af_tree *tree = part->owner.tree;
    survey work = {part, join, parallel, tree->root->store, {.keys = AF_STRINGS}, .list = list};
    annfeed_status status = expect_elements(&work, error);
    if (status == ANNFEED_OK)
        status = af_in_context(visit(&work, "", "", false, error), error, "%s", tree->label);
    af_dictionary_free(&work.rewritten);
    af_buffer_free(&work.block);
    return status;
}

void af_addition_list_free(af_buffer *list)
{
    af_addition *items = (af_addition *)list->data;
    for (size_t i = 0; i < list->size / sizeof *items; i++) {
        free(items[i].path);
        json_object_put(items[i].attributes);
    }
    af_buffer_free(list);
}
