#include "shuffle/stream/streams.h"

#include <inttypes.h>

#include "base/random.h"
#include "shuffle/mtx/sample.h"
#include "shuffle/stream/read_stream.h"
#include "shuffle/stream/stream_file.h"

bool af_has_streams(const annfeed_shuffle_input *inputs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (inputs[i].stream)
            return true;
    }
    return false;
}

/* NULL if the stream has none, or they are not read yet. */
static af_stream_genes *genes_of(const af_streams *streams, const annfeed_row_stream *stream)
{
    af_stream_genes *all = (af_stream_genes *)streams->genes.data;
    for (size_t i = streams->genes.size / sizeof *all; stream->genes && i-- > 0;) {
        if (all[i].given == stream->genes)
            return &all[i];
    }
    return NULL;
}

static annfeed_status include_genes(af_streams *streams, const annfeed_row_stream *stream,
                                    annfeed_error *error)
{
    if (!stream->genes || genes_of(streams, stream))
        return ANNFEED_OK;
    af_stream_genes unread = {.given = stream->genes};
    AF_TRY(af_buffer_append(&streams->genes, &unread, sizeof unread, error));
    return af_read_stream_genes(stream, genes_of(streams, stream), error);
}

annfeed_status af_streams_list(const annfeed_shuffle_input *inputs, size_t count,
                               const char *folder, af_streams *streams, annfeed_error *error)
{
    *streams = (af_streams){.folder = folder};
    AF_TRY(AF_NEW(streams->trees, count, error));
    AF_TRY(AF_NEW(streams->inputs, count, error));
    memcpy(streams->inputs, inputs, count * sizeof *inputs);
    streams->count = count;
    for (size_t i = 0; i < count; i++) {
        if (inputs[i].stream && !inputs[i].stream->name)
            return af_fail(error, ANNFEED_ERROR_ARGUMENT, "input %zu: a stream needs a name", i);
        if (inputs[i].stream)
            AF_TRY(include_genes(streams, inputs[i].stream, error));
    }
    return ANNFEED_OK;
}

/* Puts the same stream after it, to be read again. */
static annfeed_status repeat_input(af_streams *streams, size_t number, annfeed_error *error)
{
    size_t moved = streams->count - number;
    void *grown;
    AF_TRY(AF_KEEP(
        grown, af_reallocate(streams->inputs, streams->count + 1, sizeof *streams->inputs), error));
    streams->inputs = grown;
    AF_TRY(AF_KEEP(
        grown, af_reallocate(streams->trees, streams->count + 1, sizeof(af_stream_tree *)), error));
    streams->trees = grown;
    memmove(streams->inputs + number + 1, streams->inputs + number,
            moved * sizeof *streams->inputs);
    streams->trees[streams->count++] = NULL; /* as are all after `number` */
    return ANNFEED_OK;
}

/* NULL when out of memory. */
static char *path_of(const af_streams *streams, size_t number)
{
    return af_format("%s/" AF_STREAM_FILE "-%zu", streams->folder, number);
}

static uint64_t version_of(const af_streams *streams, size_t number)
{
    const annfeed_row_stream *stream = streams->inputs[number].stream;
    uint64_t layout = af_hash(streams->trees[number]->genes_hash, af_text_bytes(ANNFEED_VERSION));
    return stream->version ? af_hash(layout, af_text_bytes(stream->version)) : layout;
}

static void release(af_stream_tree **tree)
{
    af_tree_release(*tree ? &(*tree)->tree : NULL);
    *tree = NULL;
}

static annfeed_status begin_tree(af_streams *streams, size_t number, annfeed_error *error)
{
    const annfeed_shuffle_input *input = &streams->inputs[number];
    AF_TRY(af_stream_tree_create(input->label ? input->label : input->stream->name,
                                 &streams->trees[number], error));
    const af_stream_genes *genes = genes_of(streams, input->stream);
    if (genes) {
        streams->trees[number]->tree.var_holder = af_tree_retain(&genes->var->tree);
        streams->trees[number]->genes_hash = genes->hash;
    }
    return ANNFEED_OK;
}

/* Objects of one kind have one name, and a number would come again in another call. */
static annfeed_status finish_label(af_streams *streams, size_t number, annfeed_error *error)
{
    af_stream_tree *tree = streams->trees[number];
    if (streams->inputs[number].label)
        return ANNFEED_OK;
    free(tree->tree.label);
    return AF_KEEP(tree->tree.label,
                   af_format("%s-%012" PRIx64, streams->inputs[number].stream->name,
                             af_stream_tree_hash(tree) >> 16),
                   error);
}

annfeed_status af_streams_load(af_streams *streams, size_t number, annfeed_error *error)
{
    char *path;
    annfeed_status status;
    AF_CHECK(AF_KEEP(path, path_of(streams, number), error));
    AF_CHECK(begin_tree(streams, number, error));
    AF_CHECK(af_stream_file_load(path, version_of(streams, number), streams->trees[number], error));
    status = finish_label(streams, number, error);
done:
    if (status != ANNFEED_OK)
        release(&streams->trees[number]);
    free(path);
    return status;
}

annfeed_status af_streams_load_unversioned(af_streams *streams, annfeed_error *error)
{
    for (size_t i = 0; i < streams->count; i++) {
        if (!streams->inputs[i].stream || streams->inputs[i].stream->version)
            continue;
        AF_TRY(af_streams_load(streams, i, error));
        if (streams->trees[i]->counts.is_followed)
            AF_TRY(repeat_input(streams, i, error));
    }
    return ANNFEED_OK;
}

bool af_streams_awaits(const af_streams *streams, size_t number)
{
    return streams->inputs[number].stream && !streams->trees[number];
}

typedef struct {
    af_streams *streams;
    const annfeed_shuffle_options *options;
    af_parallel *parallel;
    af_chunk_keeper *keeper;
} intake;

static annfeed_status read_once(const intake *work, size_t number, annfeed_error *error)
{
    af_streams *streams = work->streams;
    const annfeed_row_stream *stream = streams->inputs[number].stream;
    char *path;
    annfeed_status status;
    AF_CHECK(AF_KEEP(path, path_of(streams, number), error));
    AF_CHECK(begin_tree(streams, number, error));
    af_stream_tree *tree = streams->trees[number];
    af_chunk_keeper_begin(work->keeper, tree, path, work->options->runner.start, stream->version);
    af_stream_target target = {tree, work->keeper, work->parallel, work->options->allow_files,
                               genes_of(streams, stream)};
    AF_CHECK(af_read_stream(stream, target, error));
    AF_CHECK(af_chunk_keeper_end(work->keeper, version_of(streams, number), error));
    AF_CHECK(finish_label(streams, number, error));
    if (tree->counts.is_followed)
        status = repeat_input(streams, number, error);
done:
    free(path);
    return status;
}

/* Only the reading of an mtx file shows whether it needs a sort, which nearly none does. */
static annfeed_status read_one(const intake *work, size_t number, annfeed_error *error)
{
    af_streams *streams = work->streams;
    af_mtx_sample *sample = af_mtx_sample_of(streams->inputs[number].stream);
    if (sample)
        sample->workplace =
            (af_mtx_workplace){work->parallel, streams->folder, work->options->memory};
    AF_TRY(read_once(work, number, error));
    if (!sample || !sample->is_out_of_order)
        return ANNFEED_OK;
    release(&streams->trees[number]);
    return read_once(work, number, error);
}

static annfeed_status begin_intake(intake *work, annfeed_error *error)
{
    AF_TRY(af_parallel_create(1, &work->options->observer, &work->parallel, error));
    af_parallel_begin_phase(work->parallel, AF_STREAM_PHASE, 0, 0);
    return af_chunk_keeper_create(work->options, work->parallel, &work->keeper, error);
}

static void end_intake(intake *work)
{
    af_chunk_keeper_free(work->keeper);
    af_parallel_free(work->parallel);
}

annfeed_status af_streams_take_in(af_streams *streams, const annfeed_shuffle_options *options,
                                  annfeed_error *error)
{
    intake work = {streams, .options = options};
    annfeed_status status;
    AF_CHECK(begin_intake(&work, error));
    for (size_t i = 0; i < streams->count; i++) {
        const annfeed_row_stream *stream = streams->inputs[i].stream;
        AF_CHECK(af_parallel_report(work.parallel, error));
        if (!stream || (stream->version && af_streams_load(streams, i, error) == ANNFEED_OK))
            continue;
        if (!stream->version || !options->runner.start)
            AF_CHECK(read_one(&work, i, error));
    }
done:
    end_intake(&work);
    return status;
}

annfeed_status af_streams_write(const af_streams *streams, size_t number, const char *folder,
                                const annfeed_shuffle_options *options, annfeed_error *error)
{
    if (!af_streams_awaits(streams, number) || !streams->inputs[number].stream->version)
        return af_fail(error, ANNFEED_ERROR_REFUSED,
                       "a worker finds no stream with a version as input %zu; give it the inputs "
                       "of the shuffle",
                       number);
    af_streams there = *streams;
    there.folder = folder;
    intake work = {&there, .options = options};
    annfeed_status status = begin_intake(&work, error);
    if (status == ANNFEED_OK)
        status = read_one(&work, number, error);
    end_intake(&work);
    release(&there.trees[number]);
    return status;
}

void af_streams_report(const af_streams *streams, const annfeed_observer *observer)
{
    for (size_t first = 0, end; first < streams->count; first = end) {
        const annfeed_row_stream *stream = streams->inputs[first].stream;
        const af_stream_genes *genes = stream ? genes_of(streams, stream) : NULL;
        int64_t markers = genes ? streams->trees[first]->counts.markers : 0;
        for (end = first + 1; genes && end < streams->count && streams->inputs[end].stream &&
                              streams->inputs[end].stream->genes == stream->genes;
             end++)
            markers += streams->trees[end]->counts.markers;
        if (markers > 0)
            af_notify(observer, false,
                      "%s%s: %" PRId64 " markers were dropped: tokens below %" PRId64
                      ", the smallest that names a gene",
                      stream->name, end > first + 1 ? " and the files after it" : "", markers,
                      genes->first_token);
    }
}

bool af_streams_spare_files(const af_streams *streams, annfeed_status failure, uint64_t memory)
{
    /* The files are not synced, so the damage may be theirs. */
    if (!streams->folder || (streams->are_in_use && failure == ANNFEED_ERROR_CORRUPT))
        return false;
    for (size_t i = 0; i < streams->count; i++) {
        const annfeed_row_stream *stream = streams->inputs[i].stream;
        char *path = stream && !stream->version ? path_of(streams, i) : NULL;
        if (path)
            (void)!af_disk_remove(path, "", NULL);
        free(path);
    }
    bool was_stopped = failure == ANNFEED_ERROR_CANCELLED || failure == ANNFEED_ERROR_IO;
    af_disk_usage usage;
    return af_disk_measure(streams->folder, "", &usage, NULL) == ANNFEED_OK &&
           usage.bytes > (was_stopped ? 0 : memory / AF_STREAM_MEMORY_DIVISOR);
}

void af_streams_close(af_streams *streams)
{
    for (size_t i = 0; streams->trees && i < streams->count; i++)
        release(&streams->trees[i]);
    free(streams->trees);
    streams->trees = NULL;
}

void af_streams_free(af_streams *streams)
{
    af_streams_close(streams);
    for (size_t i = 0; i < streams->genes.size / sizeof(af_stream_genes); i++)
        af_stream_genes_free((af_stream_genes *)streams->genes.data + i);
    af_buffer_free(&streams->genes);
    free(streams->inputs);
    *streams = (af_streams){0};
}
