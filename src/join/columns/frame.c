#include "join/columns/frame.h"

#include <inttypes.h>

#include "base/sort.h"

enum {
    ROWS_PER_READ = 65536
};

annfeed_status af_frame_create(const annfeed_table *table, annfeed_frame **frame,
                               annfeed_error *error)
{
    size_t width = af_table_width(table);
    AF_TRY(AF_KEEP(*frame, af_allocate(1, sizeof **frame + width * sizeof(af_nullable_values)),
                   error));
    (*frame)->width = width;
    for (size_t column = 0; column < width; column++)
        (*frame)->columns[column].values.dtype = table->columns[column].about.dtype;
    return ANNFEED_OK;
}

static annfeed_status make_room_for_strings(af_values *strings, size_t column,
                                            annfeed_frame *const *pieces, int64_t piece_count,
                                            const int64_t *places, annfeed_error *error)
{
    int64_t *offsets = (int64_t *)strings->offsets.data;
    for (int64_t piece = 0; piece < piece_count; piece++) {
        annfeed_values from = af_nullable_view(&pieces[piece]->columns[column]);
        for (int64_t i = 0; i < from.length; i++)
            offsets[*places++ + 1] = from.offsets[i + 1] - from.offsets[i];
    }
    for (int64_t row = 0; row < strings->length; row++)
        offsets[row + 1] += offsets[row];
    return af_buffer_resize(&strings->data, (size_t)offsets[strings->length], error);
}

static void place_values(const annfeed_values *from, const int64_t *places, af_nullable_values *to)
{
    uint8_t *data = to->values.data.data;
    const uint8_t *items = from->data;
    size_t size = annfeed_dtype_size(from->dtype);
    if (from->dtype == ANNFEED_STRING) {
        const int64_t *offsets = (const int64_t *)to->values.offsets.data;
        for (int64_t i = 0; i < from->length; i++)
            memcpy(data + offsets[places[i]], items + from->offsets[i],
                   (size_t)(from->offsets[i + 1] - from->offsets[i]));
    } else if (size == sizeof(int32_t)) { /* the usual size; a constant one needs no call */
        for (int64_t i = 0; i < from->length; i++)
            memcpy(data + (size_t)places[i] * sizeof(int32_t), items + (size_t)i * sizeof(int32_t),
                   sizeof(int32_t));
    } else {
        for (int64_t i = 0; i < from->length; i++)
            memcpy(data + (size_t)places[i] * size, items + (size_t)i * size, size);
    }
    for (int64_t i = 0; from->missing && i < from->length; i++)
        to->missing.data[places[i]] = from->missing[i];
}

annfeed_status af_frame_place(annfeed_frame *frame, size_t column, annfeed_frame *const *pieces,
                              int64_t piece_count, const int64_t *places, annfeed_error *error)
{
    af_nullable_values *entries = &frame->columns[column];
    int64_t row_count = 0;
    bool has_marks = false;
    for (int64_t piece = 0; piece < piece_count; piece++) {
        row_count += pieces[piece]->columns[column].values.length;
        has_marks |= pieces[piece]->columns[column].missing.size > 0;
    }
    AF_TRY(af_nullable_blank(entries, entries->values.dtype, row_count, error));
    if (has_marks)
        AF_TRY(af_nullable_mark(entries, false, error));
    if (entries->values.dtype == ANNFEED_STRING)
        AF_TRY(make_room_for_strings(&entries->values, column, pieces, piece_count, places, error));
    for (int64_t piece = 0; piece < piece_count; piece++) {
        annfeed_values from = af_nullable_view(&pieces[piece]->columns[column]);
        place_values(&from, places, entries);
        places += from.length;
    }
    return ANNFEED_OK;
}

/* Column by column, so that a stored chunk is decoded once however small the cache is. */
static annfeed_status read_range(af_reader *reader, const annfeed_table *table, size_t column,
                                 int64_t first, int64_t end, af_nullable_values *all,
                                 annfeed_error *error)
{
    int64_t *rows = NULL;
    af_nullable_values some = {0};
    annfeed_status status;
    AF_CHECK(AF_NEW(rows, af_min(end - first, ROWS_PER_READ), error));
    for (int64_t count; first < end; first += count) {
        size_t part = (size_t)af_find_interval(table->starts, (int64_t)table->part_count, first);
        count = af_min(af_min(end, table->starts[part + 1]) - first, ROWS_PER_READ);
        af_count_from(first - table->starts[part], count, rows);
        AF_CHECK(af_table_read_column(reader, table, column, part, rows, count, &some, error));
        annfeed_values view = af_values_view(&some.values);
        AF_CHECK(af_values_extend(&all->values, &view, error));
        AF_CHECK(af_buffer_append(&all->missing, some.missing.data, some.missing.size, error));
    }
done:
    af_nullable_free(&some);
    free(rows);
    return status;
}

annfeed_status annfeed_table_read(const annfeed_table *table, int64_t first_row, int64_t row_count,
                                  annfeed_frame **frame, annfeed_error *error)
{
    *frame = NULL;
    int64_t total = annfeed_table_row_count(table);
    if (first_row < 0 || row_count < 0 || row_count > total - first_row)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "cannot read %" PRId64 " rows from row %" PRId64 " of a table of %" PRId64,
                       row_count, first_row, total);
    af_reader reader = {0};
    annfeed_status status = af_frame_create(table, frame, error);
    for (size_t column = 0; status == ANNFEED_OK && column < af_table_width(table); column++)
        status = read_range(&reader, table, column, first_row, first_row + row_count,
                            &(*frame)->columns[column], error);
    af_reader_free(&reader);
    if (status != ANNFEED_OK) {
        annfeed_frame_free(*frame);
        *frame = NULL;
    }
    return status;
}

annfeed_values annfeed_frame_index(const annfeed_frame *frame)
{
    return af_nullable_view(&frame->columns[frame->width - 1]);
}

annfeed_values annfeed_frame_column(const annfeed_frame *frame, size_t column)
{
    return column < frame->width - 1 ? af_nullable_view(&frame->columns[column])
                                     : (annfeed_values){0};
}

void annfeed_frame_free(annfeed_frame *frame)
{
    for (size_t column = 0; frame && column < frame->width; column++)
        af_nullable_free(&frame->columns[column]);
    free(frame);
}
