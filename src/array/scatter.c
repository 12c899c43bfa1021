#include "array/scatter.h"

#include "array/prefetch.h"
#include "array/segments.h"
#include "array/shared_chunk.h"

enum {
    LEAST_PREFETCHED = 16, /* pieces at a time */
    MOST_PREFETCHED = 64,
};

/* The pieces that remain, numbered so that the open chunk starts at `base`. */
typedef struct {
    af_piece *next;
    af_piece *end;
    int64_t base;
} piece_queue;

/* Wanted items whose segments have been read, and are still to be decoded. */
typedef struct {
    int64_t chunk;
    int64_t first;
    int64_t end;
    piece_queue queue;
} segment_run;

typedef struct {
    af_reader *reader;
    const af_array *array;
    af_output output;
    enum {
        ITEMS,
        COUNTS,
        INDICES
    } kind;
    const af_piece *prefetched;         /* the end of the pieces whose targets have been; or NULL */
    segment_run runs[AF_SEGMENT_ROOMS]; /* each in that room of the reader */
    size_t run_count;
} scatter;

static int64_t piece_end(const af_piece *piece)
{
    return piece->first + piece->count;
}

/* Drops the pieces that are done by `position`; returns the next item wanted, or INT64_MAX. */
static int64_t next_wanted(piece_queue *queue, int64_t position)
{
    while (queue->next < queue->end &&
           (queue->next->count == 0 || piece_end(queue->next) <= position))
        queue->next++;
    return queue->next < queue->end ? af_max(position, queue->next->first) : INT64_MAX;
}

/* Where the wanted items end, before `limit` and before any gap longer than `gap`. */
static int64_t wanted_end(const piece_queue *queue, int64_t limit, int64_t gap)
{
    int64_t end = piece_end(queue->next);
    for (const af_piece *piece = queue->next + 1;
         piece < queue->end && piece->first < limit && piece->first - end <= gap; piece++)
        end = piece_end(piece);
    return af_min(end, limit);
}

/* Each target is likely to miss the TLB. Asked for together, those misses overlap. */
static void prefetch_targets(scatter *job, const piece_queue *queue, int64_t end)
{
    size_t size = job->kind == COUNTS ? sizeof(uint16_t) : annfeed_dtype_size(job->output.dtype);
    const af_piece *first =
        job->prefetched && job->prefetched > queue->next ? job->prefetched : queue->next;
    if (first == queue->end || first->first >= end)
        return;
    const af_piece *last = first + af_min(queue->end - first, MOST_PREFETCHED), *piece = first;
    for (; piece < last && (piece->first < end || piece - first < LEAST_PREFETCHED); piece++) {
        __builtin_prefetch(piece->target, 1);
        __builtin_prefetch((const uint8_t *)piece->target + (size_t)piece->count * size, 1);
    }
    job->prefetched = piece;
}

/* False if they do not fit. The piece is then wide, with what it had before. */
static bool copy_as_counts(const scatter *job, const af_span *span, af_piece *piece, int64_t done,
                           int64_t first, int64_t count)
{
    bool inexact = false;
    af_copy_items(span, first, count, (uint16_t *)piece->target + done,
                  (af_output){ANNFEED_UINT16, job->output.streaming, .inexact = &inexact});
    if (!inexact)
        return true;
    af_finish_streaming();
    af_cast(piece->target, ANNFEED_UINT16, piece->wide_target, job->output.dtype, done);
    piece->target = piece->wide_target;
    piece->wide_target = NULL;
    return false;
}

/* Copies what the span has of the items from `first` to `end`, and returns the next one wanted. */
static int64_t copy_overlaps(scatter *job, const af_span *span, piece_queue *queue, int64_t first,
                             int64_t end)
{
    end = af_min(queue->base + span->first + span->count, end);
    size_t size = annfeed_dtype_size(job->output.dtype);
    if (job->output.streaming)
        prefetch_targets(job, queue, end);
    for (af_piece *piece = queue->next; piece < queue->end && piece->first < end; piece++) {
        int64_t from = af_max(piece->first, first);
        int64_t count = af_min(piece_end(piece), end) - from;
        if (count <= 0)
            continue;
        if (job->kind == COUNTS && piece->wide_target &&
            copy_as_counts(job, span, piece, from - piece->first, from - queue->base, count))
            continue;
        void *target = (uint8_t *)piece->target + (size_t)(from - piece->first) * size;
        if (job->kind == INDICES)
            af_copy_indices(span, from - queue->base, count, target, job->output, &piece->check);
        else
            af_copy_items(span, from - queue->base, count, target, job->output);
    }
    return next_wanted(queue, end);
}

annfeed_status af_check_absent_indices(const af_array *array, int64_t chunk, int64_t first,
                                       int64_t count, annfeed_error *error)
{
    int64_t start = chunk * array->chunk_items;
    if (af_min(first + count, start + array->chunk_items) - af_max(first, start) < 2)
        return ANNFEED_OK;
    return af_fail(
        error, ANNFEED_ERROR_CORRUPT,
        "it is missing, and its fill value would repeat an index within a row or column");
}

static annfeed_status copy_run(scatter *job, size_t number, annfeed_error *error)
{
    segment_run *run = &job->runs[number];
    int64_t base = run->queue.base;
    af_span span;
    for (int64_t position = run->first; position < run->end;
         position = copy_overlaps(job, &span, &run->queue, position, run->end))
        AF_TRY(af_decode_segments(job->reader->decoder, &job->reader->segment_rooms[number].packed,
                                  position - base, run->end - base, job->kind == INDICES, &span,
                                  error));
    return ANNFEED_OK;
}

static annfeed_status copy_runs(scatter *job, annfeed_error *error)
{
    for (size_t i = 0; i < job->run_count; i++)
        AF_TRY(af_in_chunk(copy_run(job, i, error), job->array, job->runs[i].chunk, error));
    job->run_count = 0;
    return ANNFEED_OK;
}

/* Several runs are read before any is written, since a system call waits for all streaming stores.
 */
static annfeed_status read_runs(scatter *job, int64_t chunk, piece_queue *queue, int64_t end,
                                annfeed_error *error)
{
    af_reader *reader = job->reader;
    int64_t base = queue->base;
    for (int64_t first = next_wanted(queue, base), until; first < end;
         first = next_wanted(queue, until)) {
        until = wanted_end(queue, end, reader->packed.segment_items);
        AF_TRY(af_in_chunk(af_segments_read(reader, first - base, until - base,
                                            &reader->segment_rooms[job->run_count], error),
                           job->array, chunk, error));
        job->runs[job->run_count++] = (segment_run){chunk, first, until, *queue};
        if (job->run_count == AF_SEGMENT_ROOMS)
            AF_TRY(copy_runs(job, error));
    }
    return ANNFEED_OK;
}

/* Where the items end that are best read together with the one at `position`. */
static int64_t read_end(const scatter *job, const piece_queue *queue, int64_t position, int64_t end)
{
    size_t size = annfeed_dtype_size(job->array->dtype);
    return job->reader->method == AF_READ_RAW
               ? wanted_end(queue, af_min(end, position + (int64_t)(AF_RAW_READ_BYTES / size)),
                            (int64_t)(AF_BRIDGED_GAP_BYTES / size))
               : end;
}

/* Goes span by span, not piece by piece, so that repeated rows cost no second decoding. */
static annfeed_status copy_spans(scatter *job, int64_t chunk, bool is_shared, piece_queue *queue,
                                 int64_t end, annfeed_error *error)
{
    af_reader *reader = job->reader;
    int64_t base = queue->base;
    bool is_open = false;
    if (is_shared)
        AF_TRY(af_shared_chunk_open(reader, chunk, &is_open, error));
    if (!is_open)
        AF_TRY(af_reader_open_located(reader, chunk, end - base, error));
    reader->reads_indices = job->kind == INDICES;
    if (reader->reads_indices && reader->method == AF_READ_FILL) {
        for (const af_piece *piece = queue->next; piece < queue->end && piece->first < end; piece++)
            AF_TRY(af_check_absent_indices(job->array, chunk, piece->first, piece->count, error));
    }
    for (int64_t position = next_wanted(queue, base), until = 0; position < end;
         position = copy_overlaps(job, &reader->span, queue, position, end)) {
        if (position >= until)
            until = read_end(job, queue, position, end);
        AF_TRY(af_reader_seek(reader, position - base, until - base, error));
    }
    return ANNFEED_OK;
}

/* Reads the chunk in the way that reads least. Some of it may be left for copy_runs. */
static annfeed_status scatter_chunk(scatter *job, int64_t chunk, piece_queue *queue,
                                    annfeed_error *error)
{
    const af_array *array = job->array;
    int64_t base = queue->base, first = af_max(queue->next->first - base, 0);
    int64_t end = wanted_end(queue, base + array->chunk_items, INT64_MAX);
    AF_TRY(af_in_chunk(af_reader_locate(job->reader, array, chunk, error), array, chunk, error));
    bool is_shared = af_chunk_is_shared(job->reader, chunk, first, end - base), is_open = false;
    if (!is_shared && af_array_has_segments(array)) {
        int64_t each = af_segment_items(array->chunk_items);
        if (first >= each || wanted_end(queue, end, each) - base + each < array->chunk_items)
            AF_TRY(af_in_chunk(af_segments_open(job->reader, chunk, &is_open, error), array, chunk,
                               error));
    }
    if (is_open)
        return read_runs(job, chunk, queue, end, error);
    AF_TRY(copy_runs(job, error));
    return af_in_chunk(copy_spans(job, chunk, is_shared, queue, end, error), array, chunk, error);
}

static annfeed_status scatter_pieces(scatter *job, af_piece *pieces, int64_t count,
                                     af_chunk_run chunks, annfeed_error *error)
{
    piece_queue queue = {pieces, pieces + count, 0};
    int64_t chunk_items = job->array->chunk_items;
    if (job->array->is_remote && count > 0) {
        int64_t items = 0;
        for (int64_t i = 0; i < count; i++)
            items += pieces[i].count;
        AF_TRY(af_prefetch(job->reader, job->array, pieces->first, piece_end(&pieces[count - 1]),
                           items, error));
    }
    annfeed_status status = ANNFEED_OK;
    af_reader_begin_array(job->reader);
    for (int64_t position = next_wanted(&queue, chunks.from);
         position < chunks.until && status == ANNFEED_OK;
         position = next_wanted(&queue, queue.base + chunk_items)) {
        queue.base = position - position % chunk_items;
        int64_t chunk = position / chunk_items;
        int64_t following = queue.next - pieces + 1;
        if (count > 1 && following < count && pieces[following].count > 0)
            af_segment_index_prefetch(&job->array->segment_index,
                                      pieces[following].first / chunk_items);
        status = scatter_chunk(job, chunk, &queue, error);
    }
    if (status == ANNFEED_OK)
        status = copy_runs(job, error);
    return af_reader_end_array(job->reader, job->array, status, error);
}

annfeed_status af_scatter_items(af_reader *reader, const af_array *array, af_piece *pieces,
                                int64_t count, af_output output, annfeed_error *error)
{
    return scatter_pieces(&(scatter){reader, array, output, .kind = ITEMS}, pieces, count,
                          AF_ALL_CHUNKS, error);
}

annfeed_status af_scatter_counts(af_reader *reader, const af_array *array, af_piece *pieces,
                                 int64_t count, af_chunk_run chunks, af_output output,
                                 annfeed_error *error)
{
    return scatter_pieces(&(scatter){reader, array, output, .kind = COUNTS}, pieces, count, chunks,
                          error);
}

annfeed_status af_scatter_indices(af_reader *reader, const af_array *array, af_piece *pieces,
                                  int64_t count, af_chunk_run chunks, af_output output,
                                  annfeed_error *error)
{
    return scatter_pieces(&(scatter){reader, array, output, .kind = INDICES}, pieces, count, chunks,
                          error);
}

annfeed_status af_read_items(af_reader *reader, const af_array *array, int64_t first, int64_t count,
                             annfeed_dtype dtype, void *target, annfeed_error *error)
{
    af_piece piece = {.first = first, .count = count, .target = target};
    return af_scatter_items(reader, array, &piece, 1, (af_output){.dtype = dtype}, error);
}

annfeed_status af_scatter_chunk(af_reader *reader, const af_array *array, int64_t chunk,
                                af_piece *pieces, int64_t count, af_output output,
                                annfeed_error *error)
{
    scatter job = {reader, array, output, .kind = ITEMS};
    AF_TRY(scatter_chunk(&job, chunk, &(piece_queue){pieces, pieces + count, 0}, error));
    return copy_runs(&job, error);
}
