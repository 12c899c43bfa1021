#include "shuffle/passes/outputs.h"

#include <math.h>

#include "shuffle/plan/settings.h"

#define MAX_CHUNK_BYTES ((double)AF_GIB)

enum {
    MAX_SHARD_CHUNKS = 65536, /* keeps a shard's index, which is read whole, at 1 MiB */
    /* Every column has a chunk and a shard's index under way. These are for all of them. */
    OPEN_ROWS = 1 << 19,
    OPEN_CHUNKS = 1 << 19,
    FEWEST_OF_EITHER = 16,
};

typedef struct {
    const af_shuffle_job *job;
    int64_t rows;
    af_outputs *outputs;
} listing;

static int64_t clamp(double value, double most)
{
    return (int64_t)fmax(1, fmin(value, most));
}

/* A row of the matrix has `row_length` entries along the array's first axis, and `row_bytes` bytes
 * in all the matrix's arrays; both on average. */
static af_array_format matrix_format(const listing *list, annfeed_dtype dtype, double row_length,
                                     double row_bytes)
{
    const annfeed_shuffle_options *options = &list->job->options;
    row_bytes = fmax(row_bytes, 1);
    double chunk_rows = fmin((double)af_min(af_chunk_rows(options, row_bytes), list->rows),
                             MAX_CHUNK_BYTES / row_bytes);
    double shard_rows = options->shard_rows ? (double)options->shard_rows
                                            : (double)options->shard_bytes / row_bytes;
    int64_t chunk = clamp(chunk_rows * row_length, MAX_CHUNK_BYTES);
    /* Some to spare where the length is an estimate, to avoid a second, nearly empty shard. */
    double chunks =
        ceil((double)list->rows * row_length / (double)chunk * (row_length == 1 ? 1 : 1.05));
    return (af_array_format){
        .dtype = dtype,
        .ndim = 1,
        .chunk_rows = chunk,
        .shard_chunks = clamp(fmin(shard_rows / chunk_rows, chunks), MAX_SHARD_CHUNKS),
        .encoding = list->job->encoding,
        .bypasses_cache = list->job->budget.bypasses_cache,
    };
}

static annfeed_status add(const listing *list, af_output_kind kind, size_t field, char *path,
                          af_array_format format, annfeed_error *error)
{
    list->outputs->items[list->outputs->count++] =
        (af_output_array){kind, field, path, .format = format};
    return path ? ANNFEED_OK : af_fail_memory(error);
}

static annfeed_status add_matrix(const listing *list, size_t number, annfeed_error *error)
{
    const af_shuffle_job *job = list->job;
    const af_row_field *field = &job->fields.items[number];
    const af_joined_matrix *joined = &job->join.matrices[field->owner];
    const annfeed_matrix *about = &joined->stack->about;
    if (field->role == AF_FIELD_DENSE) {
        af_array_format format = matrix_format(list, about->dtype, 1,
                                               (double)field->row_items * (double)field->item_size);
        format.ndim = about->ndim;
        memcpy(format.shape, about->shape, sizeof format.shape);
        return add(list, AF_OUTPUT_ROWS, number, af_copy_string(joined->path), format, error);
    }
    annfeed_dtype index_dtype =
        about->shape[1] <= UINT16_MAX ? ANNFEED_UINT16 : about->indices_dtype;
    double length = (double)job->items[number] / (double)job->order.rows;
    double bytes = length * (double)(field->item_size + annfeed_dtype_size(index_dtype));
    AF_TRY(add(list, AF_OUTPUT_ITEMS, number, af_path_join(joined->path, "data"),
               matrix_format(list, about->dtype, length, bytes), error));
    AF_TRY(add(list, AF_OUTPUT_ITEMS, number + 1, af_path_join(joined->path, "indices"),
               matrix_format(list, index_dtype, length, bytes), error));
    return add(list, AF_OUTPUT_POINTERS, number, af_path_join(joined->path, "indptr"),
               af_column_format(ANNFEED_INT64, list->rows + 1), error);
}

/* Strings count by the length of the one in which a typical byte lies, so that a few long ones
 * among short ones matter even where they come together. */
static af_array_format column_format(const listing *list, size_t field, annfeed_dtype dtype)
{
    const af_shuffle_job *job = list->job;
    int64_t columns = af_max((int64_t)job->fields.count, 1);
    double length = (double)job->items[job->fields.count + field] * AF_TEXT_UNIT * AF_TEXT_UNIT /
                    fmax((double)job->items[field], 1);
    af_array_format format = af_column_format(dtype, INT32_MAX);
    int64_t most = af_min(format.chunk_rows, list->rows);
    int64_t share = af_max(OPEN_ROWS / columns, FEWEST_OF_EITHER);
    format.chunk_rows = clamp(AF_TEXT_CHUNK_BYTES / fmax(length, 1), (double)af_min(most, share));
    format.shard_chunks =
        af_min(af_min(format.shard_chunks, af_divide_up(list->rows, format.chunk_rows)),
               af_max(OPEN_CHUNKS / columns, FEWEST_OF_EITHER));
    return format;
}

static annfeed_status add_column(const listing *list, size_t number, annfeed_error *error)
{
    const af_joined *join = &list->job->join;
    const af_row_field *field = &list->job->fields.items[number];
    if (field->role == AF_FIELD_NOTE)
        return add(list, AF_OUTPUT_ROWS, number,
                   af_copy_string(join->notes.items[field->column].path),
                   af_column_format(field->dtype, list->rows), error);
    const annfeed_column *column = annfeed_table_column(join->tables[field->owner], field->column);
    bool is_mask = field->role == AF_FIELD_MASK;
    const char *child = is_mask ? "mask" : af_column_values_child(column);
    char *path = af_column_path(join->table_paths.items[field->owner], column->name, child);
    AF_TRY(add(list, AF_OUTPUT_ROWS, number, path,
               column_format(list, number, is_mask ? ANNFEED_BOOL : af_column_stored_dtype(column)),
               error));
    list->outputs->items[list->outputs->count - 1].elsewhere =
        join->tables[field->owner]->columns[field->column].elsewhere;
    return ANNFEED_OK;
}

/* Names that were made unique are no longer the column's values. */
static bool names_are_column(const af_shuffle_job *job)
{
    return af_joined_names_are_column(&job->join) && af_renames_count(job->renames) == 0;
}

const char *af_output_index(const af_shuffle_job *job, size_t table)
{
    const annfeed_table *frame = job->join.tables[table];
    const char *name = annfeed_table_index(frame)->name;
    return table == 0 && names_are_column(job) ? name : af_index_child(name, &frame->names);
}

annfeed_status af_outputs_list(const af_shuffle_job *job, int64_t rows, af_outputs *outputs,
                               annfeed_error *error)
{
    const af_row_fields *fields = &job->fields;
    const af_joined *join = &job->join;
    listing list = {job, rows, outputs};
    *outputs = (af_outputs){0};
    AF_TRY(AF_NEW(outputs->items,
                  fields->count + join->matrix_paths.count + join->table_paths.count, error));
    for (size_t i = 0; i < fields->count; i++) {
        const af_row_field *field = &fields->items[i];
        if (field->role != AF_FIELD_INDICES && i != fields->names)
            AF_TRY(af_row_field_is_of_matrix(field) ? add_matrix(&list, i, error)
                                                    : add_column(&list, i, error));
    }
    /* anndata demands that a frame in obsm has the index of obs. */
    for (size_t i = names_are_column(job); i < join->table_paths.count; i++)
        AF_TRY(add(&list, AF_OUTPUT_ROWS, fields->names,
                   af_path_join(join->table_paths.items[i], af_output_index(job, i)),
                   column_format(&list, fields->names, ANNFEED_STRING), error));
    return ANNFEED_OK;
}

void af_outputs_free(af_outputs *outputs)
{
    for (size_t i = 0; i < outputs->count; i++) {
        af_array_writer_free(outputs->items[i].writer);
        free(outputs->items[i].path);
    }
    free(outputs->items);
    *outputs = (af_outputs){0};
}
