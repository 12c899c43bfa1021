/* Deals a stream's rows out to the datasets of a collection, and commits them. */
#include "annfeed/annotate.h"

#include <inttypes.h>

#include "anndata/columns/dataframe.h"
#include "annotate/block_writer.h"
#include "annotate/members.h"
#include "base/arithmetic.h"
#include "collection/commit/change_commit.h"
#include "store/remote.h"

#define COUNT_ADVICE "; give one for each row, in stored order"

typedef struct {
    const char *path;
    const annfeed_row_stream *stream;
    const annfeed_annotate_options *options;
    af_transaction *transaction;
    af_parallel *parallel;
    annfeed_file *file;
    int64_t *lengths; /* of the datasets */
    int64_t rows;
    af_change change;
    char *folder;

    void *reader;
    annfeed_row_block block;
    uint64_t form;
    int64_t block_rows;
    int64_t taken; /* of those */
    int64_t given; /* by the stream so far */
} annotation;

static annfeed_status open_collection(annotation *self, annfeed_error *error)
{
    annfeed_file_free(self->file);
    AF_TRY(af_file_open(self->options->store, self->path, self->options->allow_files, &self->file,
                        error));
    const annfeed_file *file = self->file;
    if (!file->is_collection || file->names.count == 0 ||
        strcmp(annfeed_file_format(file), "zarr v3") != 0 || file->tree->root->store->is_archive)
        return af_fail(error, ANNFEED_ERROR_REFUSED,
                       "%s: only a Zarr collection with rows, in a folder or an object store, can "
                       "be added to; preshuffle it into one",
                       self->path);
    return ANNFEED_OK;
}

static annfeed_status count_rows(annotation *self, annfeed_error *error)
{
    AF_TRY(AF_NEW(self->lengths, self->file->names.count, error));
    for (size_t i = 0; i < self->file->names.count; i++) {
        af_location dataset = self->file->datasets[i];
        af_dataframe *obs;
        AF_TRY(af_dataframe_open(dataset.tree, dataset.root, "obs", AF_NO_COLUMNS, &obs, error));
        self->rows += self->lengths[i] = obs->row_count;
        af_dataframe_release(obs);
    }
    return ANNFEED_OK;
}

/* At the stream's end the block has no element. */
static annfeed_status read_block(annotation *self, annfeed_error *error)
{
    annfeed_row_block *block = &self->block;
    annfeed_error failure = {0};
    *block = (annfeed_row_block){0};
    self->block_rows = self->taken = 0;
    annfeed_status status = self->stream->next(self->reader, block, &failure);
    if (status != ANNFEED_OK)
        return af_fail(error, status, "%s", failure.message);
    if (!block->element)
        return ANNFEED_OK;
    uint64_t form;
    AF_TRY(af_in_context(af_block_check(block, &self->block_rows, &form, error), error, "%s",
                         block->element));
    if (self->change.group && form != self->form)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "%s: the block at row %" PRId64 " has another type or other columns than "
                       "the first; give all the same",
                       block->element, self->given);
    self->form = form;
    self->given += self->block_rows;
    if (self->given > self->rows)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "%s: more entries were given than the %" PRId64 " rows" COUNT_ADVICE,
                       block->element, self->rows);
    return af_parallel_report(self->parallel, error);
}

static annfeed_status require_block(annotation *self, annfeed_error *error)
{
    AF_TRY(read_block(self, error));
    return self->block.element
               ? ANNFEED_OK
               : af_fail(error, ANNFEED_ERROR_ARGUMENT,
                         "%s: %" PRId64 " entries were given for %" PRId64 " rows" COUNT_ADVICE,
                         self->stream->name, self->given, self->rows);
}

static annfeed_status write_dataset(annotation *self, size_t number, annfeed_error *error)
{
    annfeed_status status;
    af_location dataset = self->file->datasets[number];
    af_block_writer writer = {0};
    char *folder;
    AF_TRY(AF_KEEP(folder, af_path_join(self->folder, dataset.root), error));
    af_destination to = {folder, af_parallel_leader(self->parallel)->encoder};
    AF_CHECK(af_block_writer_open(&writer, to, &self->block, self->lengths[number], error));
    for (int64_t left = self->lengths[number]; left > 0;) {
        if (self->taken == self->block_rows)
            AF_CHECK(require_block(self, error));
        int64_t rows = af_min(left, self->block_rows - self->taken);
        AF_CHECK(af_block_writer_put(&writer, &self->block, self->taken, rows, error));
        af_parallel_advance(self->parallel, rows);
        self->taken += rows;
        left -= rows;
    }
    AF_CHECK(af_block_writer_finish(&writer, error));
    status = af_enter_members(self->file, dataset, &self->change, folder, error);
done:
    af_block_writer_free(&writer);
    free(folder);
    return status;
}

static annfeed_status write_datasets(annotation *self, annfeed_error *error)
{
    af_parallel_begin_phase(self->parallel, "writing", self->rows, 1);
    AF_TRY(require_block(self, error));
    AF_TRY(
        af_name_members(self->file, &self->block, self->options->overwrite, &self->change, error));
    if (self->options->store)
        AF_TRY(af_check_same_dimensions(self->file, &self->block, error));
    AF_TRY(af_change_open(self->transaction, &self->change, &self->folder, error));
    for (size_t i = 0; i < self->file->names.count; i++)
        AF_TRY(write_dataset(self, i, error));
    while (self->block.element) /* which fails at a row too many */
        AF_TRY(read_block(self, error));
    return ANNFEED_OK;
}

static annfeed_status write_and_commit(annotation *self, annfeed_error *error)
{
    const annfeed_row_stream *stream = self->stream;
    annfeed_error failure = {0};
    self->reader = stream->context;
    annfeed_status status =
        stream->open ? stream->open(stream->context, &self->reader, &failure) : ANNFEED_OK;
    if (status != ANNFEED_OK)
        return af_fail(error, status, "%s", failure.message);
    status = write_datasets(self, error);
    if (stream->close)
        stream->close(self->reader);
    AF_TRY(status);
    return af_change_commit(self->transaction, &self->change, error);
}

annfeed_status annfeed_annotate(const char *collection, const annfeed_row_stream *stream,
                                const annfeed_annotate_options *options, annfeed_error *error)
{
    static const annfeed_annotate_options defaults;
    options = options ? options : &defaults;
    annotation self = {options->store ? options->store->name : collection, stream,
                       .options = options};
    annfeed_shuffle_options writing = {.append = true,
                                       .store = options->store,
                                       .tmp_dir = options->tmp_dir,
                                       .observer = options->observer};
    annfeed_status status;
    /* First to refuse what cannot be locked, and then as it is under the lock. */
    AF_CHECK(open_collection(&self, error));
    AF_CHECK(af_transaction_begin(self.path, &writing, &self.transaction, error));
    AF_CHECK(open_collection(&self, error));
    AF_CHECK(count_rows(&self, error));
    AF_CHECK(af_parallel_create(1, &options->observer, &self.parallel, error));
    status = af_in_context(write_and_commit(&self, error), error, "%s", self.path);
done:
    if (status != ANNFEED_OK && self.folder)
        af_change_discard(self.transaction, NULL);
    af_transaction_end(self.transaction);
    af_parallel_free(self.parallel);
    annfeed_file_free(self.file);
    af_change_free(&self.change);
    free(self.lengths);
    free(self.folder);
    return status;
}
