#include "shuffle/plan/classes.h"

#include <math.h>

#include "base/sort.h"

enum {
    BYTES_PER_CLASS = 96,
    MIN_CLASS_MEMORY = 1 << 24
};

/* Bits that order as the number does; false for a missing one. */
static bool ordered_bits(af_bytes item, annfeed_dtype dtype, uint64_t *bits)
{
    const uint64_t sign = (uint64_t)1 << 63;
    if (af_dtype_is_time(dtype)) {
        *bits = af_load64(item.data) ^ sign;
        return *bits != 0; /* NaT is the least */
    }
    if (!af_dtype_has_nan(dtype)) {
        af_cast(item.data, dtype, bits, ANNFEED_UINT64, 1);
        *bits ^= af_dtype_kind(dtype) == 'i' ? sign : 0;
        return true;
    }
    double value;
    af_cast(item.data, dtype, &value, ANNFEED_FLOAT64, 1);
    value += 0.0; /* -0 is 0 */
    *bits = af_load64(&value);
    *bits = *bits & sign ? ~*bits : *bits | sign;
    return !isnan(value);
}

/* Bytes that order, and differ, as the rows' classes do. */
static annfeed_status make_key(const af_classes *classes, const annfeed_frame *obs, int64_t row,
                               af_buffer *key, annfeed_error *error)
{
    key->size = 0;
    for (size_t i = 0; i < classes->column_count; i++) {
        annfeed_values column = af_nullable_view(&obs->columns[classes->columns[i]]);
        af_bytes item = af_item(&column, row);
        uint8_t missing = column.missing && column.missing[row];
        uint64_t bits = 0;
        if (column.dtype != ANNFEED_STRING) {
            bool are_codes =
                classes->obs->columns[classes->columns[i]].about.kind == ANNFEED_COLUMN_CATEGORICAL;
            /* As unsigned numbers, codes have the missing one last. */
            missing |= !ordered_bits(item, are_codes ? ANNFEED_UINT32 : column.dtype, &bits);
            bits = __builtin_bswap64(bits);
            item = (af_bytes){(const uint8_t *)&bits, sizeof bits};
        }
        AF_TRY(af_buffer_append(key, &missing, 1, error));
        AF_TRY(af_buffer_append(key, item.data, missing ? 0 : item.size, error));
        AF_TRY(af_buffer_append(key, "", 1, error));
    }
    return ANNFEED_OK;
}

typedef struct {
    af_classes *classes;
    const af_kept_rows *kept;
    annfeed_frame *frame;
    af_buffer sizes; /* int64, by key number */
} counting;

static annfeed_status count_rows(counting *work, af_thread_tools *tools, const af_table_scan *scan,
                                 af_parallel *parallel, annfeed_error *error)
{
    af_classes *classes = work->classes;
    for (size_t i = 0; i < classes->column_count; i++)
        AF_TRY(af_read_kept(&tools->reader, work->kept, scan, classes->columns[i],
                            &work->frame->columns[classes->columns[i]], error));
    int64_t count = work->frame->columns[classes->columns[0]].values.length;
    af_parallel_advance(parallel, count);
    for (int64_t row = 0; row < count; row++) {
        int32_t number;
        int64_t none = 0;
        AF_TRY(make_key(classes, work->frame, row, &tools->buffers[0], error));
        AF_TRY(
            af_dictionary_add(&classes->keys, af_buffer_bytes(&tools->buffers[0]), &number, error));
        if ((size_t)number == work->sizes.size / sizeof none)
            AF_TRY(af_buffer_append(&work->sizes, &none, sizeof none, error));
        ((int64_t *)work->sizes.data)[number]++;
    }
    return ANNFEED_OK;
}

static annfeed_status count_all(counting *work, af_parallel *parallel, uint64_t memory,
                                annfeed_error *error)
{
    const annfeed_table *obs = work->classes->obs;
    const af_values *keys = &work->classes->keys.keys;
    for (af_table_scan scan = {.table = obs}; af_table_scan_next(&scan);) {
        AF_TRY(count_rows(work, af_parallel_leader(parallel), &scan, parallel, error));
        if (keys->data.size + (size_t)keys->length * BYTES_PER_CLASS >
            af_max_size(memory, MIN_CLASS_MEMORY))
            return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                           "%s: groupby gives more classes than the memory budget holds; group "
                           "by a column with fewer values",
                           obs->frames[scan.part]->label);
        AF_TRY(af_parallel_report(parallel, error));
    }
    return ANNFEED_OK;
}

static annfeed_status rank_classes(af_classes *classes, const int64_t *sizes, annfeed_error *error)
{
    annfeed_values keys = af_values_view(&classes->keys.keys);
    int32_t *sorted;
    classes->count = keys.length;
    AF_TRY(AF_NEW(classes->ranks, keys.length, error));
    AF_TRY(AF_NEW(classes->starts, keys.length + 1, error));
    AF_TRY(AF_NEW(sorted, keys.length, error));
    for (int32_t i = 0; i < keys.length; i++)
        sorted[i] = i;
    af_sort_by_keys(sorted, (size_t)keys.length, af_compare_items, &keys);
    for (int32_t rank = 0; sizes && rank < keys.length; rank++) {
        classes->ranks[sorted[rank]] = rank;
        classes->starts[rank + 1] = classes->starts[rank] + sizes[sorted[rank]];
    }
    free(sorted);
    return ANNFEED_OK;
}

annfeed_status af_classes_count(af_parallel *parallel, uint64_t memory, const annfeed_table *obs,
                                const af_kept_rows *kept, annfeed_selection groupby,
                                af_classes *classes, annfeed_error *error)
{
    *classes = (af_classes){obs, .keys.keys = AF_STRINGS,
                            .column_count = groupby.only ? groupby.count : 0};
    if (classes->column_count == 0) {
        AF_TRY(af_dictionary_add(&classes->keys, af_text_bytes(""), NULL, error));
        return rank_classes(classes,
                            (int64_t[]){af_kept_before(kept, annfeed_table_row_count(obs))}, error);
    }
    AF_TRY(AF_NEW(classes->columns, groupby.count, error));
    for (size_t i = 0; i < groupby.count; i++)
        classes->columns[i] = (size_t)af_names_find(&obs->names, groupby.names[i]);
    counting work = {.classes = classes, .kept = kept};
    annfeed_status status;
    AF_CHECK(af_frame_create(obs, &work.frame, error));
    AF_CHECK(count_all(&work, parallel, memory, error));
    AF_CHECK(rank_classes(classes, (const int64_t *)work.sizes.data, error));
done:
    annfeed_frame_free(work.frame);
    af_buffer_free(&work.sizes);
    return status;
}

annfeed_status af_classes_find(const af_classes *classes, const annfeed_frame *obs, int64_t count,
                               af_buffer *scratch, int64_t *ranks, annfeed_error *error)
{
    memset(ranks, 0, (size_t)count * sizeof *ranks);
    for (int64_t row = 0; classes->column_count > 0 && row < count; row++) {
        AF_TRY(make_key(classes, obs, row, scratch, error));
        int32_t number = af_dictionary_find(&classes->keys, af_buffer_bytes(scratch));
        if (number < 0)
            return af_fail(
                error, ANNFEED_ERROR_CHANGED,
                "an input's obs changed while it was being shuffled; run the command again");
        ranks[row] = classes->ranks[number];
    }
    return ANNFEED_OK;
}

void af_classes_free(af_classes *classes)
{
    free(classes->columns);
    af_dictionary_free(&classes->keys);
    free(classes->ranks);
    free(classes->starts);
    *classes = (af_classes){0};
}
