#include "array/hdf5/linked/selection.h"

enum {
    MAX_BLOCKS = 1 << 20
};

#define MAX_POSITION ((hsize_t)1 << 57)

static annfeed_status fail_kind(const char *kind, annfeed_error *error)
{
    return af_fail(error, ANNFEED_ERROR_FORMAT,
                   "it maps %s, which annfeed cannot follow; " AF_HDF5_WRITE_WHOLE, kind);
}

static annfeed_status fail_damaged(annfeed_error *error)
{
    return af_fail(error, ANNFEED_ERROR_CORRUPT, "it maps an impossible region");
}

static annfeed_status add_comb(af_hdf5_axis *axis, hsize_t start, hsize_t stride, hsize_t count,
                               hsize_t block, annfeed_error *error)
{
    stride = count == 1 ? block : stride;
    if (start > MAX_POSITION || count == 0 || block == 0 || block > stride ||
        stride > MAX_POSITION / count)
        return fail_damaged(error);
    af_hdf5_comb comb = {(int64_t)start, (int64_t)stride, (int64_t)block, axis->length};
    if (stride == block)
        comb.stride = comb.block = (int64_t)(count * block);
    axis->length += (int64_t)(count * block);
    axis->end = (int64_t)(start + (count - 1) * stride + block);
    return af_buffer_append(&axis->combs, &comb, sizeof comb, error);
}

static annfeed_status read_regular(hid_t space, af_hdf5_selection *selection, annfeed_error *error)
{
    hsize_t start[ANNFEED_MAX_DIMS], stride[ANNFEED_MAX_DIMS];
    hsize_t count[ANNFEED_MAX_DIMS], block[ANNFEED_MAX_DIMS];
    if (H5Sget_regular_hyperslab(space, start, stride, count, block) < 0)
        return fail_damaged(error);
    for (int i = 0; i < selection->ndim; i++) {
        if (count[i] == H5S_UNLIMITED || block[i] == H5S_UNLIMITED)
            return fail_kind("a region of unlimited size", error);
        AF_TRY(add_comb(&selection->axes[i], start[i], stride[i], count[i], block[i], error));
    }
    return ANNFEED_OK;
}

typedef struct {
    hsize_t first;
    hsize_t last;
} interval;

static int compare_intervals(const void *a, const void *b)
{
    hsize_t left = ((const interval *)a)->first;
    hsize_t right = ((const interval *)b)->first;
    return (left > right) - (left < right);
}

static annfeed_status add_union(af_hdf5_axis *axis, interval *intervals, size_t count,
                                annfeed_error *error)
{
    qsort(intervals, count, sizeof *intervals, compare_intervals);
    for (size_t i = 0; i < count;) {
        interval run = intervals[i];
        for (i++; i < count && intervals[i].first <= run.last + 1; i++)
            run.last = intervals[i].last > run.last ? intervals[i].last : run.last;
        AF_TRY(add_comb(axis, run.first, 1, 1, run.last - run.first + 1, error));
    }
    return ANNFEED_OK;
}

/* Lists of rows or columns. The blocks lie within the product of their shadows on the axes, so they
 * are that product if they have as many items. */
static annfeed_status read_blocks(hid_t space, af_hdf5_selection *selection, annfeed_error *error)
{
    size_t count = (size_t)H5Sget_select_hyper_nblocks(space);
    size_t ndim = (size_t)selection->ndim;
    if (count > MAX_BLOCKS)
        return fail_kind("a region of more than 2^20 blocks", error);
    annfeed_status status;
    hsize_t *corners = NULL;
    interval *intervals = NULL;
    AF_CHECK(AF_NEW(corners, 2 * ndim * count, error));
    AF_CHECK(AF_NEW(intervals, count, error));
    H5Sget_select_hyper_blocklist(space, 0, count, corners);
    int64_t items = 1;
    bool fits = true;
    for (size_t axis = 0; axis < ndim; axis++) {
        for (size_t i = 0; i < count; i++)
            intervals[i] =
                (interval){corners[2 * i * ndim + axis], corners[(2 * i + 1) * ndim + axis]};
        AF_CHECK(add_union(&selection->axes[axis], intervals, count, error));
        fits &= af_multiply_fits(items, selection->axes[axis].length, &items);
    }
    if (!fits || items != H5Sget_select_npoints(space))
        status = fail_kind("a region that is not the same columns in each of its rows", error);
done:
    free(corners);
    free(intervals);
    return status;
}

annfeed_status af_hdf5_read_selection(hid_t space, af_hdf5_selection *selection,
                                      annfeed_error *error)
{
    H5S_sel_type kind = H5Sget_select_type(space);
    selection->is_empty =
        kind == H5S_SEL_NONE || (kind == H5S_SEL_HYPERSLABS && H5Sget_select_npoints(space) == 0);
    if (kind == H5S_SEL_ALL || selection->is_empty)
        return ANNFEED_OK;
    int ndim = H5Sget_simple_extent_ndims(space);
    if (kind != H5S_SEL_HYPERSLABS || ndim < 1 || ndim > ANNFEED_MAX_DIMS)
        return fail_kind("single items, or too many dimensions", error);
    selection->ndim = ndim;
    return H5Sis_regular_hyperslab(space) > 0 ? read_regular(space, selection, error)
                                              : read_blocks(space, selection, error);
}

annfeed_status af_hdf5_fit_selection(af_hdf5_selection *selection, const af_array *array,
                                     annfeed_error *error)
{
    selection->is_empty |= selection->ndim == 0 && array->shape[0] * array->row_items == 0;
    if (selection->is_empty)
        return ANNFEED_OK;
    if (selection->ndim == 0) {
        selection->ndim = array->ndim;
        for (int i = 0; i < array->ndim; i++)
            AF_TRY(add_comb(&selection->axes[i], 0, 1, 1, (hsize_t)array->shape[i], error));
    }
    selection->items = 1;
    for (int i = 0; i < selection->ndim; i++) {
        if (selection->ndim != array->ndim || selection->axes[i].end > array->shape[i])
            return af_fail(error, ANNFEED_ERROR_CORRUPT,
                           "the mapped region lies outside its shape");
        selection->items *= selection->axes[i].length;
    }
    return ANNFEED_OK;
}

/* The last comb that starts no later than a position, or than a count of positions. */
static const af_hdf5_comb *find_comb(const af_hdf5_axis *axis, int64_t value, bool is_position)
{
    const af_hdf5_comb *combs = (const af_hdf5_comb *)axis->combs.data;
    size_t low = 0;
    for (size_t high = axis->combs.size / sizeof *combs; high - low > 1;) {
        size_t middle = (low + high) / 2;
        if ((is_position ? combs[middle].start : combs[middle].before) <= value)
            low = middle;
        else
            high = middle;
    }
    return &combs[low];
}

int64_t af_hdf5_items_before(const af_hdf5_selection *selection, int64_t row)
{
    const af_hdf5_axis *rows = &selection->axes[0];
    if (selection->is_empty || row >= rows->end)
        return selection->items;
    const af_hdf5_comb *comb = find_comb(rows, row, true);
    if (row < comb->start)
        return 0;
    row -= comb->start;
    int64_t count =
        comb->before + row / comb->stride * comb->block + af_min(row % comb->stride, comb->block);
    if ((const uint8_t *)(comb + 1) < rows->combs.data + rows->combs.size)
        count = af_min(count, comb[1].before);
    return count * (selection->items / rows->length);
}

int64_t af_hdf5_find_item(const af_hdf5_selection *selection, int64_t item, int64_t *position)
{
    int64_t run = 0;
    for (int i = selection->ndim - 1; i >= 0; i--) {
        const af_hdf5_axis *axis = &selection->axes[i];
        const af_hdf5_comb *comb = find_comb(axis, item % axis->length, false);
        int64_t step = item % axis->length - comb->before;
        position[i] = comb->start + step / comb->block * comb->stride + step % comb->block;
        run = run ? run : comb->block - step % comb->block;
        item /= axis->length;
    }
    return run;
}

void af_hdf5_free_selection(af_hdf5_selection *selection)
{
    for (size_t i = 0; i < ANNFEED_MAX_DIMS; i++)
        af_buffer_free(&selection->axes[i].combs);
}
