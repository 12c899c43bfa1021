#include "shuffle/stream/read_stream.h"

#include "dataset/file.h"
#include "mudata/names.h"
#include "shuffle/stream/carried_notes.h"
#include "shuffle/stream/element_writer.h"
#include "shuffle/stream/token_rows.h"

/* The first that a path begins with is its parent. */
static const char *const GROUPS[] = {"uns/annfeed", "raw",  "layers", "obsm", "obsp",
                                     "varm",        "varp", "uns",    "mod",  "obsmap"};

typedef struct {
    af_stream_tree *tree;
    af_chunk_keeper *keeper;
    af_names paths;
    af_buffer writers; /* an af_element_writer * for each path; NULL if that is only named */
    af_token_rows token_rows;
} reading;

static af_element_writer **writer_at(const reading *work, size_t number)
{
    return (af_element_writer **)work->writers.data + number;
}

/* The length of the path of the group that an element is a member of. */
static size_t parent_length(const char *path)
{
    const char *own = af_within_modality(path) ? af_within_modality(path) : path;
    for (size_t i = 0; i < AF_COUNT(GROUPS); i++) {
        if (af_starts_with(own, GROUPS[i]) && own[strlen(GROUPS[i])] == '/')
            return (size_t)(own - path) + strlen(GROUPS[i]);
    }
    return (size_t)(own - path) - (own > path);
}

static annfeed_status include_group(reading *work, const char *path, annfeed_error *error);

/* Also the groups on its way. */
static annfeed_status add_path(reading *work, const char *path, af_element_place *place,
                               annfeed_error *error)
{
    const char *group = "";
    size_t length = parent_length(path);
    if (length > 0) {
        char *parent;
        AF_TRY(AF_KEEP(parent, af_format("%.*s", (int)length, path), error));
        annfeed_status status = include_group(work, parent, error);
        int64_t number = af_names_find(&work->paths, parent);
        free(parent);
        AF_TRY(status);
        group = work->paths.items[number];
    }
    AF_TRY(af_buffer_append(&work->writers, &(af_element_writer *){NULL},
                            sizeof(af_element_writer *), error));
    AF_TRY(af_names_add(&work->paths, path, error));
    path = work->paths.items[work->paths.count - 1];
    *place =
        (af_element_place){work->tree, work->keeper, path, group, path + length + (length > 0)};
    return ANNFEED_OK;
}

static annfeed_status include_group(reading *work, const char *path, annfeed_error *error)
{
    af_element_place place;
    if (af_names_find(&work->paths, path) >= 0)
        return ANNFEED_OK;
    AF_TRY(add_path(work, path, &place, error));
    return af_stream_tree_add_group(work->tree, place.group, place.name,
                                    af_copy_string("{\"encoding-type\": \"dict\"}"), error);
}

static bool is_only_named(const annfeed_row_block *block)
{
    return block->matrix.ndim <= 0 && block->column_count == 0;
}

static annfeed_status begin_element(reading *work, const annfeed_row_block *block,
                                    annfeed_error *error)
{
    bool is_group =
        af_names_find(&(af_names){(char **)GROUPS, AF_COUNT(GROUPS)}, block->element) >= 0;
    if (is_only_named(block) && (is_group || parent_length(block->element) > 0))
        return include_group(work, block->element, error);
    if (is_only_named(block))
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "it must be a matrix or a data frame");
    af_element_place place;
    AF_TRY(add_path(work, block->element, &place, error));
    if (is_group || !*place.name || strchr(place.name, '/'))
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "no element of an AnnData has such a name");
    return af_element_writer_open(place, block, writer_at(work, work->paths.count - 1), error);
}

static annfeed_status add_block(reading *work, const annfeed_row_block *block, annfeed_error *error)
{
    if (af_names_find(&work->paths, block->element) < 0)
        AF_TRY(begin_element(work, block, error));
    af_element_writer *writer =
        *writer_at(work, (size_t)af_names_find(&work->paths, block->element));
    if (writer)
        return af_element_writer_extend(writer, block, error);
    if (is_only_named(block))
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_ARGUMENT, "it is a group, or was only named before");
}

static annfeed_status add_lists(reading *work, const annfeed_row_block *block, annfeed_error *error)
{
    annfeed_row_block rows = {.element = block->element};
    int64_t first = 0;
    do {
        AF_TRY(af_token_rows_convert(&work->token_rows, block, first, &rows.matrix, error));
        AF_TRY(add_block(work, &rows, error));
    } while ((first += rows.matrix.shape[0]) < block->list_count);
    work->tree->counts.markers = work->token_rows.markers;
    return ANNFEED_OK;
}

static annfeed_status put_block(reading *work, const annfeed_row_block *block, annfeed_error *error)
{
    return af_in_context((block->tokens.starts ? add_lists : add_block)(work, block, error), error,
                         "%s: %s", work->tree->tree.label, block->element);
}

static annfeed_status finish_elements(reading *work, annfeed_error *error)
{
    for (size_t i = 0; i < work->paths.count; i++) {
        af_element_writer **writer = writer_at(work, i);
        if (*writer)
            AF_TRY(af_in_context(af_element_writer_finish(*writer, error), error, "%s",
                                 work->tree->tree.label));
        af_element_writer_free(*writer);
        *writer = NULL;
    }
    return ANNFEED_OK;
}

static annfeed_status add_all(reading *work, const annfeed_row_stream *stream, void *reader,
                              af_parallel *parallel, annfeed_error *error)
{
    AF_TRY(af_stream_tree_add_group(work->tree, "", "",
                                    af_copy_string("{\"encoding-type\": \"anndata\"}"), error));
    for (;;) {
        annfeed_row_block block = {0};
        AF_TRY(stream->next(reader, &block, error));
        work->tree->counts.is_followed = block.is_followed && !stream->version;
        if (!block.element)
            return finish_elements(work, error);
        AF_TRY(put_block(work, &block, error));
        if (strcmp(block.element, "obs") == 0 && block.column_count > 0) {
            work->tree->counts.rows += block.values[0].length;
            af_parallel_advance(parallel, block.values[0].length);
        }
        AF_TRY(af_parallel_report(parallel, error));
    }
}

/* The tree is being read meanwhile, and a file that has grown would count as changed. */
static annfeed_status put_note(void *context, const annfeed_row_block *block, annfeed_error *error)
{
    reading *work = context;
    AF_TRY(put_block(work, block, error));
    return af_chunk_keeper_flush(work->keeper, error);
}

static annfeed_status add_notes(reading *work, const annfeed_row_stream *stream,
                                annfeed_folders allowed, annfeed_error *error)
{
    annfeed_file *origin;
    annfeed_status status =
        af_file_open(stream->origin_store, stream->origin, allowed, &origin, error);
    /* Then only the stream can read it. */
    if (status == ANNFEED_ERROR_FORMAT || status == ANNFEED_ERROR_NOT_FOUND)
        return ANNFEED_OK;
    AF_TRY(status);
    AF_CHECK(af_chunk_keeper_flush(work->keeper, error));
    AF_CHECK(af_carry_notes(origin, &work->tree->tree, put_note, work, error));
    status = finish_elements(work, error);
done:
    annfeed_file_free(origin);
    return status;
}

annfeed_status af_read_stream(const annfeed_row_stream *stream, af_stream_target target,
                              annfeed_error *error)
{
    void *reader = stream->context;
    if (stream->open)
        AF_TRY(stream->open(stream->context, &reader, error));
    reading work = {target.tree, target.keeper, .token_rows.genes = target.genes};
    annfeed_status status = add_all(&work, stream, reader, target.parallel, error);
    if (stream->close)
        stream->close(reader);
    if (status == ANNFEED_OK && (stream->origin || stream->origin_store))
        status = add_notes(&work, stream, target.allowed, error);
    for (size_t i = 0; i < work.paths.count; i++)
        af_element_writer_free(*writer_at(&work, i));
    af_buffer_free(&work.writers);
    af_names_free(&work.paths);
    af_token_rows_free(&work.token_rows);
    return status;
}

static annfeed_status give_once(void *waiting, annfeed_row_block *block, annfeed_error *error)
{
    (void)error;
    *block = *(annfeed_row_block *)waiting;
    *(annfeed_row_block *)waiting = (annfeed_row_block){0};
    return ANNFEED_OK;
}

/* Release the tree also after a failure. */
static annfeed_status read_into_memory(const annfeed_row_stream *stream, af_stream_tree **tree,
                                       annfeed_error *error)
{
    annfeed_shuffle_options all_in_memory = {.memory = UINT64_MAX, .threads = 1};
    af_stream_target target = {0};
    annfeed_status status;
    AF_CHECK(af_stream_tree_create(stream->name, tree, error));
    AF_CHECK(af_parallel_create(1, NULL, &target.parallel, error));
    AF_CHECK(af_chunk_keeper_create(&all_in_memory, target.parallel, &target.keeper, error));
    af_chunk_keeper_begin(target.keeper, target.tree = *tree, NULL, false, false);
    AF_CHECK(af_read_stream(stream, target, error));
    status = af_chunk_keeper_end(target.keeper, 0, error);
done:
    af_chunk_keeper_free(target.keeper);
    af_parallel_free(target.parallel);
    return status;
}

annfeed_status af_read_stream_genes(const annfeed_row_stream *stream, af_stream_genes *genes,
                                    annfeed_error *error)
{
    const annfeed_stream_genes *given = genes->given = stream->genes;
    annfeed_row_block var = {"var", .column_count = given->column_count, given->columns,
                             given->values};
    AF_TRY(read_into_memory(&(annfeed_row_stream){stream->name, .next = give_once, .context = &var},
                            &genes->var, error));
    return af_in_context(af_stream_genes_index(genes, error), error, "%s", stream->name);
}

annfeed_status af_stream_as_file(af_stream_tree *tree, annfeed_file **file, annfeed_error *error)
{
    AF_TRY(AF_NEW(*file, 1, error));
    (*file)->tree = af_tree_retain(&tree->tree);
    AF_TRY(af_list_datasets(*file, &(af_names){0}, error));
    return af_file_view_mudata(*file, error);
}

annfeed_status annfeed_file_open_stream(const annfeed_row_stream *stream, annfeed_file **file,
                                        annfeed_error *error)
{
    *file = NULL;
    if (!stream->name || stream->genes)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "a stream that is opened as a file needs a name, and gives its own var");
    af_stream_tree *tree = NULL;
    annfeed_status status = read_into_memory(stream, &tree, error);
    if (status == ANNFEED_OK)
        status = af_stream_as_file(tree, file, error);
    af_tree_release(tree ? &tree->tree : NULL);
    if (status != ANNFEED_OK) {
        annfeed_file_free(*file);
        *file = NULL;
    }
    return status;
}
