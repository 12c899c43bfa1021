#include "mudata/aligned.h"

#include <math.h>

#include "anndata/computed.h"
#include "anndata/matrix.h"
#include "array/gather.h"
#include "array/scatter.h"
#include "base/sort.h"
#include "kernel/row.h"

/* Rows in another order come from all over an array, so a small one stays decoded. */
#define MAX_KEPT_BYTES (64 * AF_MIB)

enum {
    CHUNK_ROWS = 512,
    CHUNK_ITEMS = 1 << 16,
};

typedef struct {
    af_cell_map *map;
    af_array *stored;
    double fill;
    /* Of CSR: where each stored row starts, and each cell's; both end with the number of items. */
    int64_t *stored_starts;
    int64_t *starts;
    int64_t *cells; /* of CSC: that of each row */
} alignment;

static void free_alignment(void *context)
{
    alignment *self = context;
    af_cell_map_release(self->map);
    af_array_free(self->stored);
    free(self->stored_starts);
    free(self->starts);
    free(self->cells);
    free(self);
}

static annfeed_status begin(af_cell_map *map, alignment **self, annfeed_error *error)
{
    AF_TRY(AF_NEW(*self, 1, error));
    af_retain(&map->references);
    (*self)->map = map;
    return ANNFEED_OK;
}

static af_sharing keeping(const alignment *self)
{
    const af_array *stored = self->stored;
    double bytes = (double)stored->shape[0] * (double)stored->row_items *
                   (double)annfeed_dtype_size(stored->dtype);
    return (af_sharing){{stored}, bytes <= MAX_KEPT_BYTES, .before = -1, .after = INT64_MAX};
}

/* The rows of some cells, ascending, and for each which of those cells it is. */
typedef struct {
    int64_t count;
    int64_t rows[CHUNK_ROWS];
    int64_t places[CHUNK_ROWS];
} wanted_rows;

static annfeed_status list_rows(const af_cell_map *map, int64_t first, int64_t count,
                                wanted_rows *wanted, annfeed_error *error)
{
    wanted->count = 0;
    for (int64_t i = 0; i < count; i++) {
        bool has = map->rows[first + i] >= 0;
        wanted->rows[i] = has ? map->rows[first + i] : map->own_cells;
        wanted->count += has;
    }
    return af_sort_keys(wanted->rows, wanted->places, count, error);
}

static annfeed_status read_numbers(const void *context, af_reader *reader, int64_t first,
                                   int64_t count, af_values *items, annfeed_error *error)
{
    const alignment *self = context;
    size_t size = annfeed_dtype_size(items->dtype);
    uint8_t fill[AF_MAX_ITEM_SIZE];
    af_cast(&self->fill, ANNFEED_FLOAT64, fill, items->dtype, 1);
    af_fill_items(items->data.data, items->length, fill, size);
    wanted_rows wanted;
    void *targets[CHUNK_ROWS];
    AF_TRY(list_rows(self->map, first, count, &wanted, error));
    for (int64_t i = 0; i < wanted.count; i++)
        targets[i] = items->data.data + (size_t)(wanted.places[i] * self->stored->row_items) * size;
    af_sharing sharing = keeping(self);
    reader->sharing = &sharing;
    af_cast_check check = {0};
    af_output output = {items->dtype, .is_checked = items->dtype != self->stored->dtype};
    output.check = output.is_checked ? &check : NULL;
    AF_TRY(
        af_scatter_rows(reader, self->stored, wanted.rows, targets, wanted.count, output, error));
    if (!check.failed)
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_MISMATCH,
                   "it needs NaN for the cells that its modality lacks, but float64 would round "
                   "its whole number of about %g; make it a column of obs, or leave it out",
                   check.misfit);
}

static annfeed_status read_strings(const void *context, af_reader *reader, int64_t first,
                                   int64_t count, af_values *items, annfeed_error *error)
{
    const alignment *self = context;
    wanted_rows wanted;
    int64_t ranks[CHUNK_ROWS];
    AF_TRY(list_rows(self->map, first, count, &wanted, error));
    AF_TRY(af_gather(reader, self->stored, wanted.rows, wanted.count, &reader->gathered, error));
    annfeed_values strings = af_values_view(&reader->gathered);
    for (int64_t i = 0; i < count; i++)
        ranks[wanted.places[i]] = i;
    for (int64_t i = 0; i < count; i++)
        AF_TRY(af_values_append(
            items, ranks[i] < wanted.count ? af_item(&strings, ranks[i]) : af_text_bytes(""),
            error));
    return ANNFEED_OK;
}

static annfeed_status check_rows(const af_cell_map *map, const char *label, int64_t rows,
                                 annfeed_error *error)
{
    if (rows == map->own_cells)
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_CORRUPT,
                   "%s: it has %" PRId64 " rows but its modality has %" PRId64 " cells", label,
                   rows, map->own_cells);
}

annfeed_status af_align_rows(af_cell_map *map, double fill, af_array **array, annfeed_error *error)
{
    af_array *stored = *array;
    alignment *self;
    AF_TRY(check_rows(map, stored->label, stored->shape[0], error));
    AF_TRY(begin(map, &self, error));
    self->stored = stored;
    self->fill = fill;
    int64_t shape[ANNFEED_MAX_DIMS];
    memcpy(shape, stored->shape, sizeof shape);
    shape[0] = map->cells;
    af_computation computation = {stored->dtype == ANNFEED_STRING ? read_strings : read_numbers,
                                  free_alignment, self, CHUNK_ROWS};
    bool is_whole = af_dtype_is_integer(stored->dtype) || stored->dtype == ANNFEED_BOOL;
    return af_array_compute(stored->label,
                            is_whole && isnan(fill) ? ANNFEED_FLOAT64 : stored->dtype, stored->ndim,
                            shape, computation, array, error);
}

static annfeed_status find_starts(alignment *self, const af_matrix *matrix, annfeed_error *error)
{
    const af_cell_map *map = self->map;
    AF_TRY(AF_NEW(self->stored_starts, map->own_cells + 1, error));
    AF_TRY(AF_NEW(self->starts, map->cells + 1, error));
    int64_t *stored = self->stored_starts;
    af_reader reader = {0};
    annfeed_status status =
        af_read_items(&reader, matrix->indptr, 0, map->own_cells + 1, ANNFEED_INT64, stored, error);
    af_reader_free(&reader);
    AF_TRY(status);
    bool is_sound = stored[0] == 0 && stored[map->own_cells] == matrix->about.nnz;
    for (int64_t row = 0; row < map->own_cells; row++)
        is_sound &= stored[row] <= stored[row + 1];
    if (!is_sound)
        return af_fail(error, ANNFEED_ERROR_CORRUPT,
                       "%s: indptr does not ascend from 0 to the length of the data",
                       matrix->label);
    for (int64_t cell = 0; cell < map->cells; cell++) {
        int64_t row = map->rows[cell];
        self->starts[cell + 1] = self->starts[cell] + (row < 0 ? 0 : stored[row + 1] - stored[row]);
    }
    return ANNFEED_OK;
}

static int compare_pieces(const void *a, const void *b)
{
    int64_t first = ((const af_piece *)a)->first, second = ((const af_piece *)b)->first;
    return (first > second) - (first < second);
}

/* The values or indices of CSR, with the rows in the order of the cells. */
static annfeed_status read_items(const void *context, af_reader *reader, int64_t first,
                                 int64_t count, af_values *items, annfeed_error *error)
{
    const alignment *self = context;
    const int64_t *starts = self->starts;
    size_t size = annfeed_dtype_size(items->dtype);
    for (int64_t cell = af_find_interval(starts, self->map->cells, first), item = first;
         item < first + count; cell++) {
        int64_t length = af_min(starts[cell + 1], first + count) - item;
        if (length <= 0)
            continue;
        af_piece piece = {self->stored_starts[self->map->rows[cell]] + item - starts[cell], length,
                          .target = items->data.data + (size_t)(item - first) * size};
        AF_TRY(af_buffer_append(&reader->pieces, &piece, sizeof piece, error));
        item += length;
    }
    size_t pieces = reader->pieces.size / sizeof(af_piece);
    qsort(reader->pieces.data, pieces, sizeof(af_piece), compare_pieces);
    af_sharing sharing = keeping(self);
    reader->sharing = &sharing;
    return af_scatter_items(reader, self->stored, (af_piece *)reader->pieces.data, (int64_t)pieces,
                            (af_output){.dtype = items->dtype}, error);
}

static annfeed_status find_cells(alignment *self, annfeed_error *error)
{
    AF_TRY(AF_NEW(self->cells, self->map->own_cells, error));
    for (int64_t cell = 0; cell < self->map->cells; cell++) {
        if (self->map->rows[cell] >= 0)
            self->cells[self->map->rows[cell]] = cell;
    }
    return ANNFEED_OK;
}

/* The indices of CSC. One that is out of range stays so. */
static annfeed_status read_cells(const void *context, af_reader *reader, int64_t first,
                                 int64_t count, af_values *items, annfeed_error *error)
{
    const alignment *self = context;
    int64_t *rows = (int64_t *)items->data.data;
    AF_TRY(af_read_items(reader, self->stored, first, count, ANNFEED_INT64, rows, error));
    for (int64_t i = 0; i < count; i++)
        rows[i] = rows[i] >= 0 && rows[i] < self->map->own_cells ? self->cells[rows[i]] : -1;
    return ANNFEED_OK;
}

/* Takes over `stored`, which is one of the matrix's arrays. */
static annfeed_status align_part(af_cell_map *map, af_matrix *matrix, af_array **stored,
                                 af_array **array, annfeed_error *error)
{
    bool is_csc = matrix->about.layout == ANNFEED_CSC;
    alignment *self;
    AF_TRY(begin(map, &self, error));
    annfeed_status status = is_csc ? find_cells(self, error) : find_starts(self, matrix, error);
    const af_array *like = self->stored = *stored;
    *stored = NULL;
    if (status == ANNFEED_OK && stored != &matrix->indptr)
        return af_array_compute(
            like->label, is_csc ? ANNFEED_INT64 : like->dtype, 1, like->shape,
            (af_computation){is_csc ? read_cells : read_items, free_alignment, self, CHUNK_ITEMS},
            array, error);
    if (status == ANNFEED_OK) {
        status = af_array_wrap(like->label, ANNFEED_INT64, 1, &(int64_t){map->cells + 1},
                               self->starts, true, array, error);
        self->starts = NULL;
    }
    free_alignment(self);
    return status;
}

annfeed_status af_align_sparse(af_cell_map *map, af_tree *file, const char *path, const char *child,
                               af_array **array, annfeed_error *error)
{
    af_matrix matrix;
    annfeed_status status;
    AF_CHECK(af_matrix_open(file, path, &matrix, error));
    AF_CHECK(check_rows(map, matrix.label, matrix.about.shape[0], error));
    af_array **stored = strcmp(child, "data") == 0      ? &matrix.values
                        : strcmp(child, "indices") == 0 ? &matrix.indices
                                                        : &matrix.indptr;
    bool changes = matrix.about.layout == ANNFEED_CSC
                       ? stored == &matrix.indices
                       : stored == &matrix.indptr || !map->keeps_order;
    status = changes ? align_part(map, &matrix, stored, array, error)
                     : af_tree_array(file, path, child, array, error);
done:
    af_matrix_free(&matrix);
    return status;
}

static annfeed_status read_marks(const void *context, af_reader *reader, int64_t first,
                                 int64_t count, af_values *items, annfeed_error *error)
{
    (void)reader, (void)error;
    const alignment *self = context;
    for (int64_t i = 0; i < count; i++)
        items->data.data[i] = (af_row_of_cell(self->map, first + i) < 0) == (self->fill != 0);
    return ANNFEED_OK;
}

annfeed_status af_mark_cells(af_cell_map *map, const char *label, bool has, af_array **array,
                             annfeed_error *error)
{
    alignment *self;
    AF_TRY(begin(map, &self, error));
    self->fill = !has;
    return af_array_compute(label, ANNFEED_BOOL, 1, &map->cells,
                            (af_computation){read_marks, free_alignment, self, CHUNK_ITEMS}, array,
                            error);
}
