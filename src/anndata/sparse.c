#include "anndata/sparse.h"

#include <inttypes.h>

#include "array/gather.h"
#include "array/scatter.h"
#include "kernel/row.h"

#define MAX_ROW_VALUES (1 << 28) /* not of a CSC column, which may hold every row */
#define MAX_PROBED_CHUNKS 256

static const char *line_noun(const af_matrix *matrix)
{
    return matrix->about.layout == ANNFEED_CSC ? "column" : "row";
}

/* The result lasts until the reader's next use. */
static annfeed_status read_pointers(af_reader *reader, const af_matrix *matrix,
                                    const int64_t *lines, int64_t count, const int64_t **pointers,
                                    annfeed_error *error)
{
    AF_TRY(af_gather(reader, matrix->indptr, lines, count, &reader->gathered, error));
    af_values_reset(&reader->converted, ANNFEED_INT64);
    AF_TRY(af_values_resize(&reader->converted, count, error));
    af_cast(reader->gathered.data.data, reader->gathered.dtype, reader->converted.data.data,
            ANNFEED_INT64, count);
    *pointers = (const int64_t *)reader->converted.data.data;
    return ANNFEED_OK;
}

static annfeed_status fail_pointer(const af_matrix *matrix, int64_t line, const char *cause,
                                   annfeed_error *error)
{
    return af_fail(error, ANNFEED_ERROR_CORRUPT, "%s: %s %" PRId64 ": indptr %s", matrix->label,
                   line_noun(matrix), line, cause);
}

/* A lost chunk of pointers reads as zeros, which look like empty lines. They are real only if
 * all earlier pointers are zero too and the last is not; a few probes tell. */
static annfeed_status check_zero_pointer(af_reader *reader, const af_matrix *matrix, int64_t line,
                                         annfeed_error *error)
{
    const int64_t *pointer;
    for (int64_t distance = 1; distance <= line; distance *= 2) {
        AF_TRY(read_pointers(reader, matrix, &(int64_t){line + 1 - distance}, 1, &pointer, error));
        if (*pointer != 0)
            return fail_pointer(matrix, line, "has fallen back to 0", error);
    }
    int64_t last = af_line_count(&matrix->about);
    AF_TRY(read_pointers(reader, matrix, &last, 1, &pointer, error));
    return *pointer != 0 ? ANNFEED_OK
                         : fail_pointer(matrix, line, "ends at 0 although there is data", error);
}

static int compare_indices(const void *first, const void *second)
{
    int64_t a = *(const int64_t *)first;
    int64_t b = *(const int64_t *)second;
    return (a > b) - (a < b);
}

/* Whether an index comes twice among the first `count`. */
static annfeed_status find_repeat(af_reader *reader, const af_matrix *matrix, int64_t count,
                                  bool *found, annfeed_error *error)
{
    *found = count > af_stored_width(matrix);
    if (*found || count > MAX_ROW_VALUES)
        return ANNFEED_OK;
    int64_t *indices;
    AF_TRY(AF_NEW(indices, count, error));
    annfeed_status status =
        af_read_items(reader, matrix->indices, 0, count, ANNFEED_INT64, indices, error);
    qsort(indices, (size_t)count, sizeof *indices, compare_indices);
    for (int64_t i = 1; i < count; i++)
        *found |= indices[i] == indices[i - 1];
    free(indices);
    return status;
}

/* If the first chunk of pointers is lost, its lines look empty, and the next has all their values.
 */
static annfeed_status check_first_chunk(af_reader *reader, const af_matrix *matrix,
                                        annfeed_error *error)
{
    const af_array *indptr = matrix->indptr;
    int64_t chunk = 0;
    int64_t most = af_min(indptr->grid[0], MAX_PROBED_CHUNKS);
    for (bool is_absent = true; is_absent && chunk < most; chunk += is_absent)
        AF_TRY(af_reader_probe(reader, indptr, chunk, &is_absent, error));
    int64_t line = chunk * indptr->chunk_items - 1;
    if (line <= 0 || chunk == most)
        return ANNFEED_OK;
    const int64_t *end;
    bool has_repeat = false;
    AF_TRY(read_pointers(reader, matrix, &(int64_t){line + 1}, 1, &end, error));
    if (*end > 1 && *end <= matrix->about.nnz)
        AF_TRY(find_repeat(reader, matrix, *end, &has_repeat, error));
    return has_repeat
               ? fail_pointer(matrix, line,
                              "has lost a chunk, which gives it the indices of those before it",
                              error)
               : ANNFEED_OK;
}

/* Sets each slot's start, and its length to where it ends. No pointer is asked for twice. */
static annfeed_status read_bounds(af_reader *reader, const af_matrix *matrix, const int64_t *lines,
                                  int64_t count, af_row_slot *slots, annfeed_error *error)
{
    AF_TRY(af_buffer_resize_items(&reader->positions, count, 2 * sizeof(int64_t), error));
    int64_t *positions = (int64_t *)reader->positions.data, listed = 0;
    for (int64_t i = 0; i < count; i++) {
        if (listed == 0 || positions[listed - 1] < lines[i])
            positions[listed++] = lines[i];
        if (positions[listed - 1] == lines[i])
            positions[listed++] = lines[i] + 1;
        slots[i].start = listed - 2;
    }
    const int64_t *pointers;
    AF_TRY(read_pointers(reader, matrix, positions, listed, &pointers, error));
    for (int64_t i = 0; i < count; i++) {
        slots[i].length = pointers[slots[i].start + 1];
        slots[i].start = pointers[slots[i].start];
    }
    return ANNFEED_OK;
}

annfeed_status af_sparse_measure(af_reader *reader, const af_matrix *matrix, const int64_t *lines,
                                 int64_t count, af_row_slot *slots, annfeed_error *error)
{
    AF_TRY(read_bounds(reader, matrix, lines, count, slots, error));
    int64_t last_at_zero = -1;
    for (int64_t i = 0, end = 0; i < count; i++) {
        int64_t start = slots[i].start;
        int64_t earlier_end = i > 0 && lines[i] != lines[i - 1] ? end : 0;
        end = slots[i].length;
        if (start < earlier_end || end < start)
            return fail_pointer(matrix, lines[i], "decreases", error);
        if (lines[i] == 0 && start != 0)
            return fail_pointer(matrix, 0, "does not start at 0", error);
        if (end > matrix->about.nnz)
            return fail_pointer(matrix, lines[i], "points past the end of the data", error);
        slots[i].length = end - start;
        if (slots[i].length > MAX_ROW_VALUES && matrix->about.layout == ANNFEED_CSR)
            return af_fail(error, ANNFEED_ERROR_FORMAT,
                           "%s: row %" PRId64 " has %" PRId64 " values, and the limit is %d; "
                           "rewrite it with fewer columns",
                           matrix->label, lines[i], slots[i].length, MAX_ROW_VALUES);
        last_at_zero = end == 0 ? lines[i] : last_at_zero;
    }
    if (last_at_zero >= 0 && matrix->about.nnz > 0)
        AF_TRY(check_zero_pointer(reader, matrix, last_at_zero, error));
    bool follows_empty_lines =
        count > 0 && slots[0].start == 0 && (lines[0] > 0 || last_at_zero >= 0);
    return follows_empty_lines && matrix->about.nnz > 0 ? check_first_chunk(reader, matrix, error)
                                                        : ANNFEED_OK;
}

annfeed_status af_sparse_check_stored(af_reader *reader, const af_matrix *matrix,
                                      const af_row_slot *slots, int64_t count, annfeed_error *error)
{
    const af_array *indices = matrix->indices;
    int64_t probed = -1;
    bool is_absent = false;
    for (const af_row_slot *slot = slots; slot < slots + count; slot++) {
        for (int64_t chunk = slot->start / indices->chunk_items;
             slot->length > 1 && chunk * indices->chunk_items < slot->start + slot->length;
             chunk++) {
            if (chunk != probed)
                AF_TRY(af_reader_probe(reader, indices, probed = chunk, &is_absent, error));
            if (is_absent)
                AF_TRY(af_in_chunk(
                    af_check_absent_indices(indices, chunk, slot->start, slot->length, error),
                    indices, chunk, error));
        }
    }
    return ANNFEED_OK;
}

static void keep_viewed_columns(const af_matrix *matrix, af_row_slot *slots, int64_t count,
                                annfeed_dtype index_dtype, annfeed_dtype dtype)
{
    af_finish_streaming();
    for (af_row_slot *slot = slots; slot < slots + count; slot++) {
        af_sparse_row row = {index_dtype, dtype, slot->indices, slot->values, slot->length};
        slot->unsorted = !af_row_remap(&row, matrix->view.places, row);
        slot->length = row.length;
    }
}

/* Leaves the reader's pieces aimed at the slots' values. */
static annfeed_status read_indices(af_reader *reader, const af_matrix *matrix, const int64_t *lines,
                                   int64_t count, af_row_slot *slots, af_chunk_run chunks,
                                   af_output output, annfeed_error *error)
{
    AF_TRY(af_buffer_resize_items(&reader->pieces, count, sizeof(af_piece), error));
    af_piece *pieces = (af_piece *)reader->pieces.data;
    int64_t width = af_stored_width(matrix);
    for (int64_t i = 0; i < count; i++) {
        af_index_check check = {width, .previous = -1};
        int64_t done = chunks.from - slots[i].start;
        if (done > 0) {
            af_cast((uint8_t *)slots[i].indices +
                        (size_t)(done - 1) * annfeed_dtype_size(output.dtype),
                    output.dtype, &check.previous, ANNFEED_INT64, 1);
            check.unsorted = slots[i].unsorted;
        }
        pieces[i] = (af_piece){slots[i].start, slots[i].length, slots[i].indices, check,
                               slots[i].wide_values};
    }
    AF_TRY(af_scatter_indices(reader, matrix->indices, pieces, count, chunks, output, error));
    for (int64_t i = 0; i < count; i++) {
        if (pieces[i].check.out_of_range)
            return af_fail(error, ANNFEED_ERROR_CORRUPT,
                           "%s: %s %" PRId64 ": indices holds an index outside 0 to %" PRId64,
                           matrix->label, line_noun(matrix), lines[i], width - 1);
        slots[i].unsorted = pieces[i].check.unsorted;
        pieces[i].target = slots[i].values;
    }
    return ANNFEED_OK;
}

/* All indices, then all values: one array's scratch at a time fits the core's cache. */
annfeed_status af_sparse_read(af_reader *reader, const af_matrix *matrix, const int64_t *lines,
                              int64_t count, af_row_slot *slots, annfeed_dtype index_dtype,
                              af_output output, annfeed_error *error)
{
    AF_TRY(read_indices(reader, matrix, lines, count, slots, AF_ALL_CHUNKS,
                        (af_output){index_dtype, .streaming = output.streaming}, error));
    AF_TRY(af_scatter_items(reader, matrix->values, (af_piece *)reader->pieces.data, count, output,
                            error));
    if (matrix->view.places)
        keep_viewed_columns(matrix, slots, count, index_dtype, output.dtype);
    return ANNFEED_OK;
}

annfeed_status af_sparse_read_counts(af_reader *reader, const af_matrix *matrix,
                                     const int64_t *lines, int64_t count, af_row_slot *slots,
                                     af_chunk_run chunks, annfeed_dtype index_dtype,
                                     af_output output, annfeed_error *error)
{
    AF_TRY(read_indices(reader, matrix, lines, count, slots, chunks,
                        (af_output){index_dtype, .streaming = output.streaming}, error));
    af_piece *pieces = (af_piece *)reader->pieces.data;
    AF_TRY(af_scatter_counts(reader, matrix->values, pieces, count, chunks, output, error));
    for (int64_t i = 0; i < count; i++) {
        slots[i].values = pieces[i].target;
        slots[i].wide_values = pieces[i].wide_target;
    }
    return ANNFEED_OK;
}
