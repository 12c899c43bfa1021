#include "shuffle/stream/stream_tree.h"

#include "array/zarr/document.h"
#include "base/random.h"
#include "codec/packed/packed.h"

typedef struct {
    af_array array;
    af_stream_tree *tree; /* retained */
    const af_stream_chunk *chunks;
} stream_array;

static const af_stream_chunk *chunks_of(const af_stream_node *node, size_t *count)
{
    *count = node->chunks.size / sizeof(af_stream_chunk);
    return (const af_stream_chunk *)node->chunks.data;
}

af_encoding af_stream_encoding(annfeed_dtype dtype)
{
    af_encoding encoding = {{AF_BLOSC_LZ4, AF_CRC32C}, 2};
    if (af_can_pack(dtype))
        encoding.steps[0] = (af_encoding_step){.kind = AF_CODEC_PACKED};
    return encoding;
}

static annfeed_status locate(const af_array *array, int64_t number, af_read_tally *tally,
                             af_chunk_place *place, annfeed_error *error)
{
    (void)tally, (void)error;
    const stream_array *self = (const stream_array *)array;
    const af_stream_chunk *chunk = &self->chunks[number];
    if (array->dtype == ANNFEED_STRING) {
        place->kind = AF_CHUNK_FETCHED;
    } else if (chunk->home == AF_KEPT_IN_FILE) {
        place->kind = AF_CHUNK_STORED;
        place->object = self->tree->file;
        place->offset = chunk->offset;
        place->size = chunk->size;
    } else {
        place->kind = AF_CHUNK_IN_MEMORY;
        place->memory = chunk->memory;
    }
    return ANNFEED_OK;
}

static annfeed_status fetch_strings(const af_array *array, int64_t number, af_chunk_place *place,
                                    af_buffer *stored, annfeed_error *error)
{
    const stream_array *self = (const stream_array *)array;
    const af_stream_chunk *chunk = &self->chunks[number];
    if (chunk->home == AF_KEPT_IN_FILE)
        return af_object_read_into(&self->tree->file, chunk->offset, chunk->size, stored, NULL,
                                   error);
    place->skipped_codecs = UINT32_MAX;
    stored->size = 0;
    return af_buffer_append(stored, chunk->memory, chunk->size, error);
}

static annfeed_status parse_strings(const af_array *array, af_bytes rest, int64_t count,
                                    af_read_tally *tally, af_values *strings, annfeed_error *error)
{
    (void)array, (void)tally;
    for (int64_t i = 0; i < count; i++) {
        if (rest.size < sizeof(uint32_t) || rest.size - sizeof(uint32_t) < af_load32(rest.data))
            return af_fail(error, ANNFEED_ERROR_CORRUPT, "its strings are cut short");
        size_t size = af_load32(af_take(&rest, sizeof(uint32_t)).data);
        AF_TRY(af_values_append(strings, af_take(&rest, size), error));
    }
    return ANNFEED_OK;
}

static void destroy_array(af_array *array)
{
    af_tree_release(&((stream_array *)array)->tree->tree);
    free(array);
}

static const af_array_backend ARRAY_BACKEND = {locate, fetch_strings, parse_strings, destroy_array};

static const af_stream_node *find(const af_stream_tree *tree, const char *path)
{
    for (size_t i = 0; i < af_stream_node_count(tree); i++) {
        if (strcmp(af_stream_node_at(tree, i)->path, path) == 0)
            return af_stream_node_at(tree, i);
    }
    return NULL;
}

static af_tree *holder_of(af_tree *tree, const char *path)
{
    return tree->var_holder && af_lies_in(path, "var") ? tree->var_holder : tree;
}

static annfeed_status describe_node(af_tree *tree, const char *path, af_node *node,
                                    annfeed_error *error)
{
    const af_stream_node *found = find((af_stream_tree *)holder_of(tree, path), path);
    if (!found)
        return ANNFEED_OK;
    node->kind = found->form.ndim ? AF_NODE_ARRAY : AF_NODE_GROUP;
    return found->form.ndim ? ANNFEED_OK
                            : af_document_parse(af_text_bytes(found->attributes), tree->label,
                                                &node->attributes, error);
}

static annfeed_status list_children(af_tree *tree, const char *path, af_names *children,
                                    annfeed_error *error)
{
    const af_stream_tree *self = (af_stream_tree *)holder_of(tree, path);
    if (tree->var_holder && !*path)
        AF_TRY(af_names_add(children, "var", error));
    int64_t start = (int64_t)strlen(path) + (*path != '\0');
    for (size_t i = 0; i < af_stream_node_count(self); i++) {
        const af_stream_node *node = af_stream_node_at(self, i);
        if (*node->path && node->form.name_start == start && af_starts_with(node->path, path))
            AF_TRY(af_names_add(children, node->path + start, error));
    }
    af_names_sort(children);
    return ANNFEED_OK;
}

static void describe_array(const af_stream_node *node, stream_array *self)
{
    af_array *array = &self->array;
    const af_stream_form *form = &node->form;
    array->dtype = form->dtype;
    array->stored_item_size = form->dtype == ANNFEED_STRING ? 0 : annfeed_dtype_size(form->dtype);
    array->ndim = form->ndim;
    array->trimmed = true;
    memcpy(array->shape, form->shape, sizeof form->shape);
    memcpy(array->chunk_shape, form->shape, sizeof form->shape);
    array->chunk_shape[0] = af_min(form->chunk_rows, form->shape[0]);
    size_t count;
    self->chunks = chunks_of(node, &count);
    af_encoding encoding = af_stream_encoding(form->dtype);
    for (size_t i = 0; i < count && array->codecs.count == 0; i++) {
        if (self->chunks[i].home == AF_KEPT_IN_FILE)
            array->codecs = af_encoding_chain(&encoding);
    }
}

static annfeed_status open_array(af_tree *tree, const char *path, af_array **array,
                                 annfeed_error *error)
{
    tree = holder_of(tree, path);
    const af_stream_node *node = find((af_stream_tree *)tree, path);
    if (!node || node->form.ndim == 0)
        return af_fail(error, ANNFEED_ERROR_FORMAT, "%s: %s: there is no such array", tree->label,
                       path);
    stream_array *self;
    AF_TRY(AF_NEW(self, 1, error));
    *array = &self->array;
    self->array.backend = &ARRAY_BACKEND;
    self->tree = (af_stream_tree *)af_tree_retain(tree);
    describe_array(node, self);
    AF_TRY(AF_KEEP(self->array.label, af_format("%s: %s", tree->label, path), error));
    return af_array_prepare(*array, error);
}

static void destroy_tree(af_tree *tree)
{
    af_stream_tree *self = (af_stream_tree *)tree;
    for (size_t i = 0, count; i < af_stream_node_count(self); i++) {
        af_stream_node *node = af_stream_node_at(self, i);
        const af_stream_chunk *chunks = chunks_of(node, &count);
        for (size_t j = 0; j < count; j++)
            free(chunks[j].home == AF_KEPT_IN_COPY ? (void *)chunks[j].memory : NULL);
        af_buffer_free(&node->chunks);
        free(node->attributes);
        free(node->path);
        free(node);
    }
    af_buffer_free(&self->nodes);
    af_tree_release(tree->var_holder);
    af_store_release(self->file.store);
    free(self);
}

static const af_tree_backend BACKEND = {describe_node, list_children, open_array, destroy_tree};

annfeed_status af_stream_tree_create(const char *label, af_stream_tree **tree, annfeed_error *error)
{
    AF_TRY(AF_NEW(*tree, 1, error));
    (*tree)->tree.backend = &BACKEND;
    (*tree)->tree.format = "stream";
    return AF_KEEP((*tree)->tree.label, af_copy_string(label), error);
}

annfeed_status af_stream_tree_add(af_stream_tree *tree, const char *parent, const char *name,
                                  af_stream_node **node, annfeed_error *error)
{
    AF_TRY(AF_NEW(*node, 1, error));
    annfeed_status status = af_buffer_append(&tree->nodes, node, sizeof(af_stream_node *), error);
    if (status != ANNFEED_OK) {
        free(*node);
        *node = NULL;
        return status;
    }
    AF_TRY(AF_KEEP((*node)->path, af_path_join(parent, name), error));
    (*node)->form.name_start = (int64_t)(strlen((*node)->path) - strlen(name));
    if (find(tree, (*node)->path) != *node)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "two of its parts would be called \"%s\"; rename one", (*node)->path);
    return ANNFEED_OK;
}

annfeed_status af_stream_tree_add_group(af_stream_tree *tree, const char *parent, const char *name,
                                        char *attributes, annfeed_error *error)
{
    af_stream_node *node;
    if (!attributes)
        return af_fail_memory(error);
    annfeed_status status = af_stream_tree_add(tree, parent, name, &node, error);
    if (status == ANNFEED_OK)
        node->attributes = attributes;
    else
        free(attributes);
    return status;
}

annfeed_status af_stream_tree_attach(af_stream_tree *tree, const char *path, annfeed_error *error)
{
    af_store *store = tree->file.store;
    if (!store)
        AF_TRY(af_in_context(af_store_open_local(path, &store, error), error, "%s", path));
    annfeed_status status = af_store_find(store, "", &tree->file, error);
    tree->file.store = store;
    return af_in_context(status, error, "%s", path);
}

uint64_t af_stream_tree_hash(const af_stream_tree *tree)
{
    uint64_t sum = tree->genes_hash;
    for (size_t i = 0; i < af_stream_node_count(tree); i++) {
        const af_stream_node *node = af_stream_node_at(tree, i);
        uint64_t hash = af_hash(0, (af_bytes){(const uint8_t *)&node->form, sizeof node->form});
        hash = af_hash(hash, af_text_bytes(node->form.ndim ? "" : node->attributes));
        sum += af_hash(hash, af_text_bytes(node->path));
    }
    return sum;
}

size_t af_stream_tree_bytes(const af_stream_tree *tree)
{
    size_t bytes = 0;
    for (size_t i = 0, count; i < af_stream_node_count(tree); i++) {
        const af_stream_chunk *chunks = chunks_of(af_stream_node_at(tree, i), &count);
        for (size_t j = 0; j < count; j++)
            bytes += sizeof *chunks + (chunks[j].home == AF_KEPT_IN_COPY ? chunks[j].size : 0);
    }
    return bytes;
}
