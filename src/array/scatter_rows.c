/* Cuts rows of an array of any shape into the pieces that each chunk has of them. */
#include "array/prefetch.h"
#include "array/scatter.h"
#include "array/shared_chunk.h"

typedef struct {
    af_reader *reader;
    const af_array *array;
    af_output output;
    int64_t skipped_items; /* of each row, before its strip */
} strip_job;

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
static annfeed_status scatter_tile(const strip_job *job, int64_t number, const int64_t *rows,
                                   void *const *targets, int64_t count, annfeed_error *error)
{
    const af_array *array = job->array;
    tile part = describe_tile(array, number);
    AF_TRY(af_buffer_resize_items(&job->reader->pieces, count,
                                  (size_t)part.run_count * sizeof(af_piece), error));
    af_piece *pieces = (af_piece *)job->reader->pieces.data;
    af_piece *next = pieces;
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
                *next++ = (af_piece){.first = row_start + in_chunk,
                                     .count = part.run_items,
                                     .target = (uint8_t *)targets[i] + (size_t)in_row * size};
        }
    }
    int64_t chunk = band * af_array_tiles_per_band(array) + number;
    return af_scatter_chunk(job->reader, array, chunk, pieces, next - pieces, job->output, error);
}

annfeed_status af_scatter_strip(af_reader *reader, const af_array *array, const int64_t *rows,
                                void *const *targets, int64_t count, af_strip strip,
                                af_output output, annfeed_error *error)
{
    strip_job job = {reader, array, output, 0};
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
