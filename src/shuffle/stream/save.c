/* The preshuffler reads an input several times, and from several machines, so a stream is first
 * saved as AnnData in Zarr. */
#include "shuffle/stream/element_writer.h"
#include "store/disk.h"

typedef struct {
    af_destination to;
    af_names paths;
    af_buffer writers; /* an af_element_writer * for each path */
} saving;

static af_element_writer **writer_at(const saving *work, size_t number)
{
    return (af_element_writer **)work->writers.data + number;
}

/* A backslash does no harm in this copy, and the preshuffler says what becomes of such a name. */
static annfeed_status check_member(const char *name, size_t length, annfeed_error *error)
{
    char *plain;
    AF_TRY(AF_KEEP(plain, af_format("%.*s", (int)length, name), error));
    for (char *at = plain; (at = strchr(at, '\\'));)
        *at = '_';
    annfeed_status status = af_zarr_check_name(plain, error);
    free(plain);
    return status;
}

/* An empty group has the preshuffler report the name, up to any slash, if a folder can have it. */
static annfeed_status write_name(af_destination to, const char *group, const char *member,
                                 annfeed_error *error)
{
    size_t length = strcspn(member, "/");
    annfeed_status status = check_member(member, length, error);
    if (status != ANNFEED_OK)
        return status == ANNFEED_ERROR_FORMAT ? ANNFEED_OK : status;
    char *path;
    AF_TRY(AF_KEEP(path, af_format("%s/%.*s", group, (int)length, member), error));
    status = af_write_group(to, path, "dict", &(af_names){0}, error);
    free(path);
    return status;
}

/* Also writes the group that the element lies in. */
static annfeed_status begin_element(saving *work, const annfeed_row_block *block,
                                    annfeed_error *error)
{
    static const char *const groups[] = {"raw", "layers", "obsm", "obsp", "varm", "varp", "uns"};
    const char *group = "", *member = block->element;
    for (size_t i = 0; i < AF_COUNT(groups) && !*group; i++) {
        if (af_starts_with(member, groups[i]) && member[strlen(groups[i])] == '/') {
            group = groups[i];
            member += strlen(group) + 1;
            AF_TRY(af_write_group(work->to, group, i == 0 ? "raw" : "dict", &(af_names){0}, error));
        }
    }
    if (*group && block->matrix.ndim == 0 && block->column_count == 0)
        return write_name(work->to, group, member, error);
    AF_TRY(check_member(member, strlen(member), error));
    if (block->matrix.ndim <= 0 && block->column_count == 0)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "it must be a matrix or a data frame");
    AF_TRY(af_buffer_append(&work->writers, &(af_element_writer *){NULL},
                            sizeof(af_element_writer *), error));
    AF_TRY(af_names_add(&work->paths, block->element, error));
    size_t last = work->paths.count - 1;
    return af_element_writer_open(work->to, work->paths.items[last], block, writer_at(work, last),
                                  error);
}

static annfeed_status save_block(saving *work, const annfeed_row_block *block, annfeed_error *error)
{
    if (af_names_find(&work->paths, block->element) < 0)
        AF_TRY(begin_element(work, block, error));
    int64_t number = af_names_find(&work->paths, block->element);
    return number < 0 ? ANNFEED_OK
                      : af_element_writer_extend(*writer_at(work, (size_t)number), block, error);
}

static annfeed_status save_all(saving *work, const annfeed_row_stream *stream, annfeed_error *error)
{
    AF_TRY(af_encoder_create(&work->to.encoder, error));
    AF_TRY(af_write_group(work->to, "", "anndata", &(af_names){0}, error));
    for (;;) {
        annfeed_row_block block = {0};
        AF_TRY(stream->next(stream->context, &block, error));
        if (!block.element)
            break;
        AF_TRY(af_in_context(save_block(work, &block, error), error, "%s: %s", stream->label,
                             block.element));
    }
    for (size_t i = 0; i < work->paths.count; i++)
        AF_TRY(af_element_writer_finish(*writer_at(work, i), error));
    return ANNFEED_OK;
}

annfeed_status annfeed_row_stream_save(const annfeed_row_stream *stream, const char *folder,
                                       annfeed_error *error)
{
    annfeed_error unheard;
    af_disk_usage usage;
    AF_TRY(af_disk_measure(folder, "", &usage, error));
    if (usage.exists)
        return af_fail(error, ANNFEED_ERROR_REFUSED, "%s: it exists; give a new folder", folder);
    saving work = {.to.folder = folder};
    annfeed_status status = save_all(&work, stream, error ? error : &unheard);
    for (size_t i = 0; i < work.paths.count; i++)
        af_element_writer_free(*writer_at(&work, i));
    af_buffer_free(&work.writers);
    af_names_free(&work.paths);
    af_encoder_free(work.to.encoder);
    if (status != ANNFEED_OK)
        (void)!af_disk_remove(folder, "", NULL);
    return status;
}
