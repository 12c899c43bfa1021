/* Puts a chunk of a virtual dataset together. It starts as the fill value, and the mappings are
 * copied over it in their order, so that the last one wins as it does in libhdf5. */
#include "array/hdf5/linked/virtual.h"

#include "array/gather.h"
#include "array/scatter.h"
#include "kernel/row.h"

enum {
    MAX_PIECES = 16384
};

/* A chunk of strings is one of these for each, and then the text. */
typedef struct {
    size_t offset;
    size_t size;
} text_place;

typedef struct {
    const af_array *array;
    int64_t first_row;
    int64_t rows;
    af_buffer *chunk;
    af_reader reader;
    af_buffer scratch; /* pieces of numbers, or positions of strings */
} assembly;

/* Items that are neighbours in both arrays. */
typedef struct {
    int64_t from; /* in the source, counted chunk by chunk and with any padding */
    int64_t to;   /* in our chunk */
    int64_t count;
} item_run;

static item_run find_run(const assembly *job, const af_hdf5_mapping *mapping, int64_t item,
                         int64_t end)
{
    int64_t position[ANNFEED_MAX_DIMS];
    item_run run = {.count = af_min(af_hdf5_find_item(&mapping->to, item, position), end - item)};
    run.to = position[0] - job->first_row;
    for (int axis = 1; axis < job->array->ndim; axis++)
        run.to = run.to * job->array->shape[axis] + position[axis];

    const af_array *source = &mapping->source->array;
    run.count = af_min(run.count, af_hdf5_find_item(&mapping->from, item, position));
    int64_t chunk = 0;
    for (int axis = 0; axis < source->ndim; axis++) {
        int64_t length = source->chunk_shape[axis];
        chunk = chunk * source->grid[axis] + position[axis] / length;
        run.from = run.from * length + position[axis] % length;
        if (axis == source->ndim - 1)
            run.count = af_min(run.count, length - position[axis] % length);
    }
    run.from += chunk * source->chunk_items;
    return run;
}

static int compare_pieces(const void *a, const void *b)
{
    int64_t left = ((const af_piece *)a)->first;
    int64_t right = ((const af_piece *)b)->first;
    return (left > right) - (left < right);
}

static annfeed_status read_pieces(assembly *job, const af_array *source, annfeed_error *error)
{
    af_piece *pieces = (af_piece *)job->scratch.data;
    size_t count = job->scratch.size / sizeof *pieces;
    job->scratch.size = 0;
    if (af_array_tiles_per_band(source) > 1)
        qsort(pieces, count, sizeof *pieces, compare_pieces);
    return af_scatter_items(&job->reader, source, pieces, (int64_t)count,
                            (af_output){.dtype = job->array->dtype}, error);
}

static annfeed_status copy_numbers(assembly *job, const af_hdf5_mapping *mapping, int64_t item,
                                   int64_t end, annfeed_error *error)
{
    size_t size = job->array->stored_item_size;
    while (item < end) {
        item_run run = find_run(job, mapping, item, end);
        for (item += run.count; item < end;) {
            item_run next = find_run(job, mapping, item, end);
            if (next.from != run.from + run.count || next.to != run.to + run.count)
                break;
            run.count += next.count;
            item += next.count;
        }
        af_piece piece = {.first = run.from,
                          .count = run.count,
                          .target = job->chunk->data + (size_t)run.to * size};
        AF_TRY(af_buffer_append(&job->scratch, &piece, sizeof piece, error));
        if (item == end || job->scratch.size == MAX_PIECES * sizeof piece)
            AF_TRY(read_pieces(job, &mapping->source->array, error));
    }
    return ANNFEED_OK;
}

static annfeed_status set_string(assembly *job, int64_t row, af_bytes text, annfeed_error *error)
{
    if (job->chunk->size + text.size > AF_MAX_CHUNK_BYTES)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "its strings make a chunk of more than %zu GiB; " AF_HDF5_WRITE_WHOLE,
                       AF_MAX_CHUNK_BYTES / AF_GIB);
    ((text_place *)job->chunk->data)[row] = (text_place){job->chunk->size, text.size};
    return af_buffer_append(job->chunk, text.data, text.size, error);
}

static annfeed_status copy_strings(assembly *job, const af_hdf5_mapping *mapping, int64_t item,
                                   int64_t end, annfeed_error *error)
{
    int64_t count = end - item;
    AF_TRY(af_buffer_resize_items(&job->scratch, count, sizeof(int64_t), error));
    int64_t *positions = (int64_t *)job->scratch.data;
    for (int64_t i = 0; i < count; i++)
        positions[i] = find_run(job, mapping, item + i, end).from;
    af_values *gathered = &job->reader.gathered;
    AF_TRY(af_gather(&job->reader, &mapping->source->array, positions, count, gathered, error));
    annfeed_values strings = af_values_view(gathered);
    for (int64_t i = 0; i < count; i++)
        AF_TRY(
            set_string(job, find_run(job, mapping, item + i, end).to, af_item(&strings, i), error));
    return ANNFEED_OK;
}

static annfeed_status start_chunk(assembly *job, annfeed_error *error)
{
    const af_array *array = job->array;
    int64_t count = job->rows * array->row_items;
    if (array->dtype != ANNFEED_STRING) {
        AF_TRY(af_buffer_resize_items(job->chunk, count, array->stored_item_size, error));
        af_fill_items(job->chunk->data, count, array->fill, array->stored_item_size);
        return ANNFEED_OK;
    }
    AF_TRY(af_buffer_resize_items(job->chunk, count, sizeof(text_place), error));
    AF_TRY(set_string(job, 0, af_text_bytes(array->fill_string ? array->fill_string : ""), error));
    text_place *places = (text_place *)job->chunk->data;
    for (int64_t i = 1; i < count; i++)
        places[i] = places[0];
    return ANNFEED_OK;
}

annfeed_status af_hdf5_assemble(const af_hdf5_dataset *dataset, int64_t chunk,
                                af_chunk_place *place, af_buffer *stored, annfeed_error *error)
{
    annfeed_status status = ANNFEED_OK;
    const af_array *array = &dataset->array;
    assembly job = {.array = array, .first_row = chunk * array->chunk_shape[0], .chunk = stored};
    job.rows = af_min(array->chunk_shape[0], array->shape[0] - job.first_row);
    bool is_mapped = false;
    /* Otherwise only reading from this file would notice that its mappings have changed. */
    AF_TRY(af_object_check(&dataset->file->object, error));
    for (size_t i = 0; i < dataset->mapping_count; i++) {
        const af_hdf5_mapping *mapping = &dataset->mappings[i];
        int64_t item = af_hdf5_items_before(&mapping->to, job.first_row);
        int64_t end = af_hdf5_items_before(&mapping->to, job.first_row + job.rows);
        if (item == end)
            continue;
        if (af_store_is_given_up())
            AF_CHECK(af_fail(error, ANNFEED_ERROR_IO, "the read was abandoned"));
        if (!is_mapped)
            AF_CHECK(start_chunk(&job, error));
        is_mapped = true;
        AF_CHECK(af_in_context(array->dtype == ANNFEED_STRING
                                   ? copy_strings(&job, mapping, item, end, error)
                                   : copy_numbers(&job, mapping, item, end, error),
                               error, AF_HDF5_IN_SOURCE));
    }
    if (!is_mapped)
        place->kind = AF_CHUNK_ABSENT;
done:
    af_reader_free(&job.reader);
    af_buffer_free(&job.scratch);
    return status;
}

annfeed_status af_hdf5_assembled_strings(af_bytes assembled, int64_t count, af_values *strings,
                                         annfeed_error *error)
{
    for (size_t i = 0; i < (size_t)count; i++) {
        text_place text;
        memcpy(&text, assembled.data + i * sizeof text, sizeof text);
        AF_TRY(
            af_values_append(strings, (af_bytes){assembled.data + text.offset, text.size}, error));
    }
    return ANNFEED_OK;
}
