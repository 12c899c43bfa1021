#include "array/scatter.h"

#include "array/prefetch.h"
#include "array/segments.h"
#include "array/shared_chunk.h"

enum {
    LEAST_PREFETCHED = 16, /* pieces at a time */
    MOST_PREFETCHED = 64,
};

typedef struct {
    af_reader *reader;
    const af_array *array;
    af_output output;
    enum {
        ITEMS,
        COUNTS,
        INDICES
    } kind;
    int64_t skipped_items; /* of each row, before its strip */
} scatter;

/* The pieces that remain, numbered so that the open chunk starts at `base`. */
typedef struct {
    af_piece *next;
    af_piece *end;
    int64_t base;
    const af_piece *prefetched; /* the end of those whose targets have been; or NULL */
} piece_queue;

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
static void prefetch_targets(piece_queue *queue, int64_t end, size_t size)
{
    const af_piece *first =
        queue->prefetched && queue->prefetched > queue->next ? queue->prefetched : queue->next;
    if (first == queue->end || first->first >= end)
        return;
    const af_piece *last = first + af_min(queue->end - first, MOST_PREFETCHED), *piece = first;
    for (; piece < last && (piece->first < end || piece - first < LEAST_PREFETCHED); piece++) {
        __builtin_prefetch(piece->target, 1);
        __builtin_prefetch((const uint8_t *)piece->target + (size_t)piece->count * size, 1);
    }
    queue->prefetched = piece;
}

/* False if they do not fit. The piece is then wide, with what it had before. */
static bool copy_as_counts(const scatter *job, af_piece *piece, int64_t done, int64_t first,
                           int64_t count)
{
    bool inexact = false;
    af_copy_items(&job->reader->span, first, count, (uint16_t *)piece->target + done,
                  (af_output){ANNFEED_UINT16, job->output.streaming, .inexact = &inexact});
    if (!inexact)
        return true;
    af_finish_streaming();
    af_cast(piece->target, ANNFEED_UINT16, piece->wide_target, job->output.dtype, done);
    piece->target = piece->wide_target;
    piece->wide_target = NULL;
    return false;
}

static void copy_overlaps(const scatter *job, piece_queue *queue, int64_t first, int64_t end)
{
    const af_span *span = &job->reader->span;
    size_t size = annfeed_dtype_size(job->output.dtype);
    if (job->output.streaming)
        prefetch_targets(queue, end, job->kind == COUNTS ? sizeof(uint16_t) : size);
    for (af_piece *piece = queue->next; piece < queue->end && piece->first < end; piece++) {
        int64_t from = af_max(piece->first, first);
        int64_t count = af_min(piece_end(piece), end) - from;
        if (count <= 0)
            continue;
        if (job->kind == COUNTS && piece->wide_target &&
            copy_as_counts(job, piece, from - piece->first, from - queue->base, count))
            continue;
        void *target = (uint8_t *)piece->target + (size_t)(from - piece->first) * size;
        if (job->kind == INDICES)
            af_copy_indices(span, from - queue->base, count, target, job->output, &piece->check);
        else
            af_copy_items(span, from - queue->base, count, target, job->output);
    }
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

/* Opens the chunk in the way that reads least. The wanted items end at `end`. */
static annfeed_status open_chunk(const scatter *job, int64_t chunk, const piece_queue *queue,
                                 int64_t end, annfeed_error *error)
{
    af_reader *reader = job->reader;
    const af_array *array = job->array;
    int64_t first = af_max(queue->next->first - queue->base, 0);
    bool is_open = false;
    AF_TRY(af_reader_locate(reader, array, chunk, error));
    if (af_chunk_is_shared(reader, chunk, first, end - queue->base))
        AF_TRY(af_shared_chunk_open(reader, chunk, &is_open, error));
    if (!is_open && af_array_has_segments(array)) {
        int64_t each = af_segment_items(array->chunk_items);
        int64_t run_end = wanted_end(queue, end, each) - queue->base;
        if (first >= each || run_end + each < array->chunk_items)
            AF_TRY(af_segments_open(reader, chunk, &is_open, error));
    }
    return is_open ? ANNFEED_OK : af_reader_open_located(reader, chunk, end - queue->base, error);
}

/* Where the items end that are best read together with the one at `position`. */
static int64_t read_end(const scatter *job, const piece_queue *queue, int64_t position, int64_t end)
{
    size_t size = annfeed_dtype_size(job->array->dtype);
    if (job->reader->method == AF_READ_RAW)
        return wanted_end(queue, af_min(end, position + (int64_t)(AF_RAW_READ_BYTES / size)),
                          (int64_t)(AF_BRIDGED_GAP_BYTES / size));
    return job->reader->method == AF_READ_SEGMENTS
               ? wanted_end(queue, end, job->reader->packed.segment_items)
               : end;
}

/* Goes span by span, not piece by piece, so that repeated rows cost no second decoding. */
static annfeed_status copy_spans(const scatter *job, int64_t chunk, piece_queue *queue,
                                 annfeed_error *error)
{
    af_reader *reader = job->reader;
    int64_t base = queue->base;
    int64_t end = wanted_end(queue, base + job->array->chunk_items, INT64_MAX);
    AF_TRY(open_chunk(job, chunk, queue, end, error));
    reader->reads_indices = job->kind == INDICES;
    if (reader->reads_indices && reader->method == AF_READ_FILL) {
        for (const af_piece *piece = queue->next; piece < queue->end && piece->first < end; piece++)
            AF_TRY(af_check_absent_indices(job->array, chunk, piece->first, piece->count, error));
    }
    for (int64_t position = next_wanted(queue, base), until = 0; position < end;) {
        if (position >= until)
            until = read_end(job, queue, position, end);
        AF_TRY(af_reader_seek(reader, position - base, until - base, error));
        int64_t span_end = af_min(base + reader->span.first + reader->span.count, end);
        copy_overlaps(job, queue, position, span_end);
        position = next_wanted(queue, span_end);
    }
    return ANNFEED_OK;
}

static annfeed_status scatter_pieces(const scatter *job, af_piece *pieces, int64_t count,
                                     af_chunk_run chunks, annfeed_error *error)
{
    piece_queue queue = {pieces, pieces + count, .base = 0};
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
        status = af_in_chunk(copy_spans(job, chunk, &queue, error), job->array, chunk, error);
    }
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

/* One chunk's share of a row: equal runs of items that are contiguous in both. */
typedef struct {
    int64_t origin[ANNFEED_MAX_DIMS];
    int64_t extent[ANNFEED_MAX_DIMS];
    int run_axis; /* the axes from here on lie within a run */
    int64_t run_items;
    int64_t run_count;
} tile;

static tile describe_tile(const af_array *array, int64_t number)
{
    tile result = {.run_axis = array->ndim, .run_items = 1, .run_count = 1};
    bool contiguous = true;
    for (int axis = array->ndim - 1; axis > 0; axis--) {
        int64_t length = array->chunk_shape[axis];
        result.origin[axis] = number % array->grid[axis] * length;
        result.extent[axis] = af_min(length, array->shape[axis] - result.origin[axis]);
        number /= array->grid[axis];
        *(contiguous ? &result.run_items : &result.run_count) *= result.extent[axis];
        result.run_axis = contiguous ? axis : result.run_axis;
        contiguous &= length == array->shape[axis];
    }
    return result;
}

/* The offsets of a run within its row of the chunk, and within the array's row. */
static void place_run(const af_array *array, const tile *part, int64_t run, int64_t *in_chunk,
                      int64_t *in_row)
{
    *in_chunk = *in_row = 0;
    for (int64_t axis = array->ndim - 1, chunk_stride = 1, row_stride = 1; axis > 0; axis--) {
        int64_t step = 0;
        if (axis < part->run_axis) {
            step = run % part->extent[axis];
            run /= part->extent[axis];
        }
        *in_chunk += step * chunk_stride;
        *in_row += (part->origin[axis] + step) * row_stride;
        chunk_stride *= array->chunk_shape[axis];
        row_stride *= array->shape[axis];
    }
}

/* All the rows are in one band, the chunks that share their rows. */
static annfeed_status scatter_tile(const scatter *job, int64_t number, const int64_t *rows,
                                   void *const *targets, int64_t count, annfeed_error *error)
{
    const af_array *array = job->array;
    tile part = describe_tile(array, number);
    AF_TRY(af_buffer_resize_items(&job->reader->pieces, count,
                                  (size_t)part.run_count * sizeof(af_piece), error));
    af_piece *pieces = (af_piece *)job->reader->pieces.data;
    piece_queue queue = {pieces, pieces, .base = 0};
    int64_t band = rows[0] / array->chunk_shape[0];
    int64_t chunk_row_items = array->chunk_items / array->chunk_shape[0];
    size_t size = annfeed_dtype_size(job->output.dtype);
    for (int64_t first = 0, end = 0; first < count; first = end) {
        while (end < count && rows[end] == rows[first])
            end++;
        int64_t row_start = (rows[first] - band * array->chunk_shape[0]) * chunk_row_items;
        for (int64_t run = 0; run < part.run_count; run++) {
            int64_t in_chunk;
            int64_t in_row;
            place_run(array, &part, run, &in_chunk, &in_row);
            in_row -= job->skipped_items;
            for (int64_t i = first; i < end; i++)
                *queue.end++ = (af_piece){.first = row_start + in_chunk,
                                          .count = part.run_items,
                                          .target = (uint8_t *)targets[i] + (size_t)in_row * size};
        }
    }
    int64_t chunk = band * af_array_tiles_per_band(array) + number;
    return af_in_chunk(copy_spans(job, chunk, &queue, error), array, chunk, error);
}

annfeed_status af_scatter_strip(af_reader *reader, const af_array *array, const int64_t *rows,
                                void *const *targets, int64_t count, af_strip strip,
                                af_output output, annfeed_error *error)
{
    scatter job = {reader, array, output, .kind = ITEMS};
    int64_t band_rows = array->chunk_shape[0];
    int64_t tiles = af_array_tiles_per_band(array), first_tile = 0;
    if (array->ndim > 1 && strip.count < array->shape[1]) {
        int64_t tiles_across = tiles / array->grid[1];
        first_tile = strip.first / array->chunk_shape[1] * tiles_across;
        tiles = af_divide_up(strip.count, array->chunk_shape[1]) * tiles_across;
        job.skipped_items = strip.first * (array->row_items / array->shape[1]);
    }
    if (count > 0 && strip.first == 0) /* also for the strips that follow */
        AF_TRY(af_prefetch(reader, array, rows[0], rows[count - 1] + 1, count, error));
    /* Threads that start at different tiles decode kept ones side by side. */
    int64_t turn = count > 0 && af_chunks_are_kept(reader, array) ? rows[0] : 0;
    annfeed_status status = ANNFEED_OK;
    af_reader_begin_array(reader);
    for (int64_t first = 0, end = 0; first < count; first = end) {
        int64_t band_end = rows[first] - rows[first] % band_rows + band_rows;
        while (end < count && rows[end] < band_end)
            end++;
        for (int64_t number = 0; number < tiles; number++)
            AF_CHECK(scatter_tile(&job, first_tile + (number + turn % tiles) % tiles, rows + first,
                                  targets + first, end - first, error));
    }
done:
    return af_reader_end_array(reader, array, status, error);
}

annfeed_status af_scatter_rows(af_reader *reader, const af_array *array, const int64_t *rows,
                               void *const *targets, int64_t count, af_output output,
                               annfeed_error *error)
{
    af_strip whole = {0, array->ndim > 1 ? array->shape[1] : 1};
    return af_scatter_strip(reader, array, rows, targets, count, whole, output, error);
}
