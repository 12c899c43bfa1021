#include "shuffle/stream/stream_file.h"

#include "base/random.h"

/* Is followed by the three parts whose sizes it gives. The texts end with a zero. */
typedef struct {
    af_stream_form form;
    uint64_t path_size;
    uint64_t attributes_size;
    uint64_t chunks_size;
} node_head;

typedef struct {
    uint64_t size; /* of the description before it */
    uint64_t hash; /* of that and the version */
} ending;

static annfeed_status describe_node(const af_stream_node *node, af_buffer *bytes,
                                    annfeed_error *error)
{
    const char *attributes = node->attributes ? node->attributes : "";
    node_head head = {node->form, strlen(node->path) + 1, strlen(attributes) + 1,
                      node->chunks.size};
    AF_TRY(af_buffer_append(bytes, &head, sizeof head, error));
    AF_TRY(af_buffer_append(bytes, node->path, head.path_size, error));
    AF_TRY(af_buffer_append(bytes, attributes, head.attributes_size, error));
    return af_buffer_append(bytes, node->chunks.data, head.chunks_size, error);
}

annfeed_status af_stream_file_describe(const af_stream_tree *tree, uint64_t version,
                                       const af_disk_file *file, uint64_t offset,
                                       annfeed_error *error)
{
    af_buffer bytes = {0};
    annfeed_status status;
    AF_CHECK(af_buffer_append(&bytes, &tree->counts, sizeof tree->counts, error));
    for (size_t i = 0; i < af_stream_node_count(tree); i++)
        AF_CHECK(describe_node(af_stream_node_at(tree, i), &bytes, error));
    ending end = {bytes.size, af_hash(version, af_buffer_bytes(&bytes))};
    AF_CHECK(af_buffer_append(&bytes, &end, sizeof end, error));
    status = af_disk_write(file, offset, af_buffer_bytes(&bytes), error);
done:
    af_buffer_free(&bytes);
    return status;
}

static annfeed_status fail_unusable(annfeed_error *error)
{
    return af_fail(error, ANNFEED_ERROR_CORRUPT,
                   "this temporary file is missing, unfinished or from other work");
}

/* A file is not to be trusted with addresses. */
static bool lies_in_file(const af_stream_node *node)
{
    const af_stream_chunk *chunks = (const af_stream_chunk *)node->chunks.data;
    const af_stream_form *form = &node->form;
    int64_t count = (int64_t)(node->chunks.size / sizeof *chunks);
    bool is_empty = form->ndim == 0;
    for (int axis = 0; axis < af_min(form->ndim, ANNFEED_MAX_DIMS); axis++)
        is_empty |= form->shape[axis] <= 0;
    bool holds =
        is_empty ? count == 0
                 : form->chunk_rows > 0 && count == af_divide_up(form->shape[0], form->chunk_rows);
    for (int64_t i = 0; i < count; i++)
        holds &= chunks[i].home == AF_KEPT_IN_FILE;
    return holds;
}

static annfeed_status load_node(af_bytes *rest, af_stream_tree *tree, annfeed_error *error)
{
    node_head head;
    if (rest->size < sizeof head)
        return fail_unusable(error);
    memcpy(&head, af_take(rest, sizeof head).data, sizeof head);
    const uint64_t sizes[] = {head.path_size, head.attributes_size, head.chunks_size};
    const char *parts[AF_COUNT(sizes)];
    for (size_t i = 0; i < AF_COUNT(sizes); i++) {
        if (sizes[i] > rest->size || (i < 2 && !memchr(rest->data, 0, sizes[i])))
            return fail_unusable(error);
        parts[i] = (const char *)af_take(rest, sizes[i]).data;
    }
    af_stream_node *node;
    AF_TRY(af_stream_tree_add(tree, "", parts[0], &node, error));
    node->form = head.form;
    AF_TRY(AF_KEEP(node->attributes, af_copy_string(parts[1]), error));
    AF_TRY(af_buffer_append(&node->chunks, parts[2], head.chunks_size, error));
    if (lies_in_file(node))
        return ANNFEED_OK;
    node->chunks.size = 0;
    return fail_unusable(error);
}

static annfeed_status read_description(const af_object *file, uint64_t version, af_buffer *bytes,
                                       annfeed_error *error)
{
    ending end;
    if (!file->exists || file->size < sizeof end)
        return fail_unusable(error);
    uint64_t before = file->size - sizeof end;
    AF_TRY(af_object_read(file, before, sizeof end, &end, NULL, error));
    if (end.size > before || end.size < sizeof(af_stream_counts))
        return fail_unusable(error);
    AF_TRY(af_object_read_into(file, before - end.size, end.size, bytes, NULL, error));
    return af_hash(version, af_buffer_bytes(bytes)) == end.hash ? ANNFEED_OK : fail_unusable(error);
}

annfeed_status af_stream_file_load(const char *path, uint64_t version, af_stream_tree *tree,
                                   annfeed_error *error)
{
    af_buffer bytes = {0};
    annfeed_status status;
    AF_TRY(af_stream_tree_attach(tree, path, error));
    AF_CHECK(read_description(&tree->file, version, &bytes, error));
    af_bytes rest = af_buffer_bytes(&bytes);
    memcpy(&tree->counts, af_take(&rest, sizeof tree->counts).data, sizeof tree->counts);
    while (rest.size > 0)
        AF_CHECK(load_node(&rest, tree, error));
done:
    af_buffer_free(&bytes);
    return af_in_context(status, error, "%s", path);
}
