#include "shuffle/passes/dataset_writer.h"

#include <inttypes.h>

#include "array/zarr/stamp.h"
#include "base/sort.h"
#include "shuffle/passes/outputs.h"

/* Entries of one array, counted from the first that this load adds. */
typedef struct {
    af_output_array *output;
    int64_t first;
    int64_t end;
    int64_t earlier; /* the array's entries before this load */
    double turn;     /* how far into the load it starts */
} piece;

struct af_dataset_writer {
    const af_shuffle_job *job;
    int64_t dataset;
    af_destination to;
    af_outputs outputs;
    int64_t rows_written;

    /* For the load at hand. */
    const af_rows *rows;
    int64_t **pointers;     /* for each sparse matrix: where each row starts among all its items */
    int64_t *items_written; /* for each sparse matrix, before this load */
    af_buffer pieces;
};

static annfeed_status write_frame(af_destination to, const char *path, const annfeed_table *table,
                                  const char *index, annfeed_error *error)
{
    AF_TRY(af_write_frame_group(to, path, index, &table->names, error));
    for (size_t i = 0; i < table->names.count; i++)
        AF_TRY(af_write_column_group(to, path, annfeed_table_column(table, i), error));
    return ANNFEED_OK;
}

/* These two add the path of each node to `nodes`. */
static annfeed_status write_elements(const af_dataset_writer *writer, af_names *nodes,
                                     annfeed_error *error)
{
    const af_joined *join = &writer->job->join;
    af_destination to = writer->to;
    AF_TRY(af_names_add(nodes, "var", error));
    AF_TRY(af_var_write(join->main.var, to, "var", error));
    if (join->raw.var) {
        AF_TRY(af_names_add(nodes, "raw/var", error));
        AF_TRY(af_var_write(join->raw.var, to, "raw/var", error));
    }
    for (size_t i = 0; i < join->modality_vars.count; i++) {
        AF_TRY(af_names_add(nodes, join->modality_vars.items[i], error));
        AF_TRY(af_var_write(join->modalities[i].var, to, join->modality_vars.items[i], error));
    }
    for (size_t i = 0; i < join->x_marks.count; i++) {
        AF_TRY(af_write_group(to, join->x_marks.items[i], "dict", nodes, error));
        AF_TRY(af_names_add(nodes, join->x_marks.items[i], error));
    }
    for (size_t i = 0; i < join->table_paths.count; i++) {
        AF_TRY(af_names_add(nodes, join->table_paths.items[i], error));
        AF_TRY(write_frame(to, join->table_paths.items[i], join->tables[i],
                           af_output_index(writer->job, i), error));
    }
    for (size_t i = 0; i < join->matrix_paths.count; i++) {
        const annfeed_matrix *about = &join->matrices[i].stack->about;
        AF_TRY(af_names_add(nodes, join->matrices[i].path, error));
        if (about->layout != ANNFEED_DENSE)
            AF_TRY(af_write_sparse_group(to, join->matrices[i].path, ANNFEED_CSR,
                                         af_dataset_length(&writer->job->order, writer->dataset),
                                         about->shape[1], error));
    }
    return af_row_notes_write(join, writer->dataset == 0, to, nodes, error);
}

static annfeed_status write_container(af_destination to, const char *path, const char *encoding,
                                      af_names *nodes, annfeed_error *error)
{
    AF_TRY(af_write_group(to, path, encoding, nodes, error));
    return af_names_add(nodes, path, error);
}

/* From the inside out, since a group lists its members. */
static annfeed_status write_groups(const af_dataset_writer *writer, annfeed_error *error)
{
    static const char *const mappings[] = {"layers", "obsm", "obsp", "varm", "varp", "uns"};
    annfeed_status status;
    af_destination to = writer->to;
    af_names nodes = {0};
    AF_CHECK(write_elements(writer, &nodes, error));
    for (size_t i = 0; i < AF_COUNT(mappings); i++)
        AF_CHECK(write_container(to, mappings[i], "dict", &nodes, error));
    if (writer->job->join.raw.var) {
        AF_CHECK(write_container(to, "raw/varm", "dict", &nodes, error));
        AF_CHECK(write_container(to, "raw", "raw", &nodes, error));
    }
    status = af_write_group(to, "", "anndata", &nodes, error);
done:
    af_names_free(&nodes);
    return status;
}

annfeed_status af_dataset_writer_open(const af_shuffle_job *job, int64_t dataset, af_destination to,
                                      af_dataset_writer **writer, annfeed_error *error)
{
    AF_TRY(AF_NEW(*writer, 1, error));
    af_dataset_writer *self = *writer;
    *self = (af_dataset_writer){.job = job, .dataset = dataset, .to = to};
    AF_TRY(AF_NEW(self->pointers, job->join.matrix_paths.count, error));
    AF_TRY(AF_NEW(self->items_written, job->join.matrix_paths.count, error));
    AF_TRY(write_groups(self, error));
    AF_TRY(af_outputs_list(job, af_dataset_length(&job->order, dataset), &self->outputs, error));
    for (af_output_array *output = self->outputs.items;
         output < self->outputs.items + self->outputs.count; output++) {
        AF_TRY(
            af_array_writer_open(to.folder, output->path, &output->format, &output->writer, error));
        annfeed_values zero = {ANNFEED_INT64, 1, .data = &(int64_t){0}};
        if (output->kind == AF_OUTPUT_POINTERS)
            AF_TRY(
                af_array_writer_put(output->writer, to.encoder, output->written++, &zero, error));
    }
    return ANNFEED_OK;
}

static const af_row_field *field_of(const af_dataset_writer *writer, const af_output_array *output)
{
    return &writer->job->fields.items[output->field];
}

/* Chunks of a sparse matrix begin and end anywhere within rows. */
static annfeed_status gather_items(const af_dataset_writer *writer, const piece *part,
                                   af_buffer *items, annfeed_error *error)
{
    const af_row_field *field = field_of(writer, part->output);
    const int64_t *pointers = writer->pointers[field->owner];
    annfeed_dtype dtype = part->output->format.dtype;
    size_t size = annfeed_dtype_size(dtype);
    AF_TRY(af_buffer_resize_items(items, part->end - part->first, size, error));
    uint8_t *target = items->data;
    int64_t item = pointers[0] + part->first;
    int64_t end = pointers[0] + part->end;
    for (int64_t rank = af_find_interval(pointers, writer->rows->count, item); item < end; rank++) {
        af_bytes row = af_row_bytes(writer->rows, rank, part->output->field);
        int64_t count = af_min(pointers[rank + 1], end) - item;
        const uint8_t *source = row.data + (size_t)(item - pointers[rank]) * field->item_size;
        af_cast(source, field->dtype, target, dtype, count);
        target += (size_t)count * size;
        item += count;
    }
    return ANNFEED_OK;
}

static annfeed_status gather_rows(const af_dataset_writer *writer, const piece *part,
                                  af_buffer *buffers, annfeed_values *values, annfeed_error *error)
{
    const af_row_field *field = field_of(writer, part->output);
    AF_TRY(af_rows_gather(writer->rows, part->output->field, part->first, part->end, &buffers[0],
                          &buffers[1], error));
    values->data = buffers[0].data;
    if (field->role == AF_FIELD_TEXT) {
        values->offsets = (const int64_t *)buffers[1].data;
        return ANNFEED_OK;
    }
    values->length *= field->row_items;
    if (values->dtype != field->dtype) {
        AF_TRY(af_buffer_resize_items(&buffers[1], values->length,
                                      annfeed_dtype_size(values->dtype), error));
        af_cast(values->data, field->dtype, buffers[1].data, values->dtype, values->length);
        values->data = buffers[1].data;
    }
    return ANNFEED_OK;
}

annfeed_status af_dataset_writer_write(const af_dataset_writer *writer, int64_t number,
                                       af_thread_tools *tools, annfeed_error *error)
{
    const piece *part = (const piece *)writer->pieces.data + number;
    const af_output_array *output = part->output;
    annfeed_values values = {.dtype = output->format.dtype, .length = part->end - part->first};
    if (output->kind == AF_OUTPUT_POINTERS) {
        values.data = writer->pointers[field_of(writer, output)->owner] + part->first + 1;
    } else if (output->kind == AF_OUTPUT_ITEMS) {
        AF_TRY(gather_items(writer, part, &tools->buffers[0], error));
        values.data = tools->buffers[0].data;
    } else {
        AF_TRY(gather_rows(writer, part, tools->buffers, &values, error));
    }
    return af_array_writer_put(output->writer, tools->encoder, part->earlier + part->first, &values,
                               error);
}

static void find_pointers(af_dataset_writer *writer, af_rows *rows, size_t number)
{
    const af_row_field *field = &rows->fields->items[number];
    int64_t *pointers = writer->pointers[field->owner] = af_rows_take_table(rows);
    pointers[0] = writer->items_written[field->owner];
    for (int64_t rank = 0; rank < rows->count; rank++)
        pointers[rank + 1] =
            pointers[rank] + (int64_t)(af_row_bytes(rows, rank, number).size / field->item_size);
    writer->items_written[field->owner] = pointers[rows->count];
}

static int64_t added_entries(const af_dataset_writer *writer, const af_output_array *output)
{
    if (output->kind != AF_OUTPUT_ITEMS)
        return writer->rows->count;
    return writer->items_written[field_of(writer, output)->owner] - output->written;
}

/* Pieces meet between chunks, so that each task encodes chunks of its own. */
static annfeed_status cut_pieces(af_dataset_writer *writer, af_output_array *output,
                                 annfeed_error *error)
{
    const af_row_field *field = field_of(writer, output);
    size_t entry_bytes = sizeof(int32_t);
    if (field->role == AF_FIELD_TEXT)
        entry_bytes = AF_TEXT_CHUNK_BYTES / (size_t)output->format.chunk_rows;
    if (field->role == AF_FIELD_DENSE)
        entry_bytes = (size_t)field->row_items * field->item_size;
    if (entry_bytes == 0)
        return ANNFEED_OK;
    int64_t chunk = output->format.chunk_rows;
    int64_t step =
        af_max((int64_t)(writer->job->budget.piece_bytes / entry_bytes) / chunk, 1) * chunk;
    int64_t count = added_entries(writer, output);
    for (piece next = {output, .earlier = output->written}; next.first < count;
         next.first = next.end) {
        next.turn = (double)next.first / (double)count;
        next.end = af_min(next.first + step - (output->written + next.first) % step, count);
        AF_TRY(af_buffer_append(&writer->pieces, &next, sizeof next, error));
    }
    return ANNFEED_OK;
}

/* The arrays take turns, since a file system lets one thread at a time write to a file. */
static int compare_turns(const void *first, const void *second)
{
    const piece *a = first;
    const piece *b = second;
    int order = (a->turn > b->turn) - (a->turn < b->turn);
    return order ? order : (a->output > b->output) - (a->output < b->output);
}

annfeed_status af_dataset_writer_extend(af_dataset_writer *writer, af_rows *rows,
                                        int64_t *piece_count, annfeed_error *error)
{
    af_outputs *outputs = &writer->outputs;
    *piece_count = 0;
    if (rows->count == 0)
        return ANNFEED_OK;
    writer->rows = rows;
    writer->pieces.size = 0;
    for (size_t i = 0; i < rows->fields->count; i++) {
        if (rows->fields->items[i].role == AF_FIELD_VALUES)
            find_pointers(writer, rows, i);
    }
    for (size_t i = 0; i < outputs->count; i++)
        AF_TRY(cut_pieces(writer, &outputs->items[i], error));
    *piece_count = (int64_t)(writer->pieces.size / sizeof(piece));
    qsort(writer->pieces.data, (size_t)*piece_count, sizeof(piece), compare_turns);
    for (size_t i = 0; i < outputs->count; i++)
        outputs->items[i].written += added_entries(writer, &outputs->items[i]);
    writer->rows_written += rows->count;
    return ANNFEED_OK;
}

annfeed_status af_dataset_writer_finish(af_dataset_writer *writer, annfeed_error *error)
{
    int64_t expected = af_dataset_length(&writer->job->order, writer->dataset);
    if (writer->rows_written != expected)
        return af_fail(error, ANNFEED_ERROR_IO,
                       AF_SPILL_DAMAGE " (it gave %" PRId64 " rows of %" PRId64
                                       "); run the same command again",
                       writer->rows_written, expected);
    for (size_t i = 0; i < writer->outputs.count; i++) {
        const af_output_array *output = &writer->outputs.items[i];
        AF_TRY(af_finish_column(writer->to, output->writer, output->format.dtype, output->written,
                                output->elsewhere, error));
    }
    uint64_t order;
    AF_TRY(af_row_order_of(writer->to.folder, &order, error));
    AF_TRY(af_write_array(writer->to, af_copy_string(AF_ROW_ORDER),
                          (annfeed_values){ANNFEED_UINT64, 1, .data = &order}, error));
    return af_stamp_dataset(writer->to.folder, error);
}

void af_dataset_writer_free(af_dataset_writer *writer)
{
    if (!writer)
        return;
    af_outputs_free(&writer->outputs);
    af_buffer_free(&writer->pieces);
    free(writer->pointers);
    free(writer->items_written);
    free(writer);
}
