/* Cuts rows into chunks and encodes them. */
#include "array/zarr/writer.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>

#include "array/zarr/shard_writer.h"
#include "base/names.h"
#include "base/utf8.h"
#include "store/disk.h"

/* A chunk before compression. For strings that is vlen-utf8: a count, then each size and text. */
typedef struct {
    int64_t number;
    int64_t rows; /* 0: none */
    af_buffer bytes;
} open_chunk;

struct af_array_writer {
    char *folder;
    af_array_format format;
    int64_t row_items;
    af_shard_writer *shards;
    atomic_int_fast64_t rows_put;
    pthread_mutex_t mutex;
    open_chunk unfinished[2];
};

/* What one call works with. */
typedef struct {
    af_array_writer *writer;
    af_encoder *encoder;
    open_chunk chunk;
    af_chunk_run run;
} putting;

static annfeed_status count_row_items(const af_array_format *format, int64_t *row_items,
                                      annfeed_error *error)
{
    bool fits = true;
    *row_items = 1;
    for (int axis = 1; axis < format->ndim; axis++)
        fits &= af_multiply_fits(*row_items, format->shape[axis], row_items);
    int32_t chunk_items;
    int64_t shard_rows;
    if (fits && format->chunk_rows > 0 && format->shard_chunks > 0 &&
        af_multiply_fits(format->chunk_rows, *row_items, &chunk_items) &&
        af_multiply_fits(format->chunk_rows, format->shard_chunks, &shard_rows))
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                   "shards of %" PRId64 " chunks of %" PRId64
                   " rows are empty or too large; choose other sizes",
                   format->shard_chunks, format->chunk_rows);
}

annfeed_status af_array_writer_open(const char *parent, const char *name,
                                    const af_array_format *format, af_array_writer **writer,
                                    annfeed_error *error)
{
    annfeed_status status;
    af_array_writer *self;
    *writer = NULL;
    AF_TRY(AF_NEW(self, 1, error));
    pthread_mutex_init(&self->mutex, NULL);
    self->format = *format;
    AF_CHECK(AF_KEEP(self->folder, af_path_join(parent, name), error));
    AF_CHECK(af_in_context(count_row_items(format, &self->row_items, error), error, "%s", name));
    AF_CHECK(af_shard_writer_create(self->folder, format->ndim, format->shard_chunks,
                                    format->bypasses_cache, &self->shards, error));
    AF_CHECK(af_disk_make_folder(parent, name, error));
    *writer = self;
    return ANNFEED_OK;
done:
    af_array_writer_free(self);
    return status;
}

void af_array_writer_free(af_array_writer *writer)
{
    if (!writer)
        return;
    af_shard_writer_free(writer->shards);
    for (size_t i = 0; i < AF_COUNT(writer->unfinished); i++)
        af_buffer_free(&writer->unfinished[i].bytes);
    pthread_mutex_destroy(&writer->mutex);
    free(writer->folder);
    free(writer);
}

/* zarr-python refuses a whole chunk for one byte that is not UTF-8, so those become \xNN. */
static annfeed_status append_string(af_buffer *chunk, af_bytes text, annfeed_error *error)
{
    uint32_t size = 0;
    size_t start = chunk->size;
    AF_TRY(af_buffer_append(chunk, &size, sizeof size, error));
    for (size_t done = 0; done < text.size;) {
        size_t valid = af_utf8_valid_size((af_bytes){text.data + done, text.size - done});
        AF_TRY(af_buffer_append(chunk, text.data + done, valid, error));
        done += valid;
        if (done < text.size) {
            char escape[sizeof "\\xff"];
            (void)snprintf(escape, sizeof escape, "\\x%02x", text.data[done++]);
            AF_TRY(af_buffer_append(chunk, escape, strlen(escape), error));
        }
    }
    size = (uint32_t)(chunk->size - start - sizeof size);
    memcpy(chunk->data + start, &size, sizeof size);
    return ANNFEED_OK;
}

static annfeed_status append_items(const af_array_writer *writer, const annfeed_values *items,
                                   af_buffer *chunk, annfeed_error *error)
{
    if (items->dtype != ANNFEED_STRING)
        return af_buffer_append(chunk, items->data, af_all_bytes(items).size, error);
    uint32_t count = (uint32_t)(writer->format.chunk_rows * writer->row_items);
    if (chunk->size == 0)
        AF_TRY(af_buffer_append(chunk, &count, sizeof count, error));
    for (int64_t i = 0; i < items->length; i++)
        AF_TRY(append_string(chunk, af_item(items, i), error));
    return ANNFEED_OK;
}

static annfeed_status pad(const af_array_writer *writer, open_chunk *chunk, annfeed_error *error)
{
    annfeed_dtype dtype = writer->format.dtype;
    size_t zero_size = dtype == ANNFEED_STRING ? sizeof(uint32_t) : annfeed_dtype_size(dtype);
    size_t size =
        (size_t)((writer->format.chunk_rows - chunk->rows) * writer->row_items) * zero_size;
    AF_TRY(af_buffer_resize(&chunk->bytes, chunk->bytes.size + size, error));
    memset(chunk->bytes.data + chunk->bytes.size - size, 0, size);
    return ANNFEED_OK;
}

/* Swaps the call's chunk with the unfinished one of that number and length, or, for a length of 0,
 * with a free place. */
static annfeed_status exchange(putting *put, int64_t number, int64_t rows, annfeed_error *error)
{
    af_array_writer *writer = put->writer;
    bool found = false;
    pthread_mutex_lock(&writer->mutex);
    for (size_t i = 0; i < AF_COUNT(writer->unfinished) && !found; i++) {
        open_chunk held = writer->unfinished[i];
        found = held.rows == rows && (rows == 0 || held.number == number);
        if (found) {
            writer->unfinished[i] = put->chunk;
            put->chunk = held;
        }
    }
    pthread_mutex_unlock(&writer->mutex);
    return found ? ANNFEED_OK
                 : af_fail(error, ANNFEED_ERROR_ARGUMENT,
                           "%s: the rows of chunk %" PRId64 " came out of order", writer->folder,
                           number);
}

static annfeed_status encode(putting *put, af_bytes chunk, annfeed_error *error)
{
    const af_array_format *format = &put->writer->format;
    af_chunk_run *run = &put->run;
    size_t start = run->bytes.size;
    AF_TRY(af_in_context(
        af_encode(put->encoder, &format->encoding, chunk, format->dtype, &run->bytes, error), error,
        "%s", put->writer->folder));
    uint64_t size = run->bytes.size - start;
    run->count++;
    return af_buffer_append(&run->sizes, &size, sizeof size, error);
}

/* Takes rows that lie within one chunk. */
static annfeed_status put_part(putting *put, int64_t first_row, int64_t rows,
                               const annfeed_values *items, annfeed_error *error)
{
    int64_t chunk_rows = put->writer->format.chunk_rows;
    int64_t number = first_row / chunk_rows;
    int64_t earlier = first_row % chunk_rows;
    if (rows == chunk_rows && items->dtype != ANNFEED_STRING)
        return encode(put, af_all_bytes(items), error);
    if (earlier > 0)
        AF_TRY(exchange(put, number, earlier, error));
    else
        put->chunk.bytes.size = 0;
    AF_TRY(append_items(put->writer, items, &put->chunk.bytes, error));
    if (earlier + rows == chunk_rows)
        return encode(put, af_buffer_bytes(&put->chunk.bytes), error);
    put->chunk.number = number;
    put->chunk.rows = earlier + rows;
    return exchange(put, number, 0, error);
}

static putting begin_putting(af_array_writer *writer, af_encoder *encoder, int64_t first_row)
{
    af_buffer *spare = af_encoder_spare(encoder);
    af_chunk_run run = {.first = first_row / writer->format.chunk_rows,
                        .bytes = {spare->data, 0, spare->capacity}};
    *spare = (af_buffer){0};
    return (putting){writer, encoder, .run = run};
}

static void end_putting(putting *put)
{
    *af_encoder_spare(put->encoder) = put->run.bytes;
    af_buffer_free(&put->chunk.bytes);
    af_buffer_free(&put->run.sizes);
}

annfeed_status af_array_writer_put(af_array_writer *writer, af_encoder *encoder, int64_t first_row,
                                   const annfeed_values *items, annfeed_error *error)
{
    if (writer->row_items == 0)
        return ANNFEED_OK;
    annfeed_status status = ANNFEED_OK;
    const af_array_format *format = &writer->format;
    int64_t end = first_row + items->length / writer->row_items;
    putting put = begin_putting(writer, encoder, first_row);
    for (int64_t row = first_row; row < end;) {
        int64_t rows = af_min(format->chunk_rows - row % format->chunk_rows, end - row);
        annfeed_values part =
            af_slice(items, (row - first_row) * writer->row_items, rows * writer->row_items);
        AF_CHECK(put_part(&put, row, rows, &part, error));
        row += rows;
        bool ends_shard = row % (format->chunk_rows * format->shard_chunks) == 0;
        if (put.run.count > 0 && (ends_shard || row == end))
            AF_CHECK(af_shard_writer_add(writer->shards, &put.run, error));
    }
    writer->rows_put += end - first_row;
done:
    end_putting(&put);
    return status;
}

static annfeed_status end_chunks(af_array_writer *writer, af_encoder *encoder, int64_t rows,
                                 annfeed_error *error)
{
    annfeed_status status;
    int64_t last_rows = rows % writer->format.chunk_rows;
    putting put = begin_putting(writer, encoder, rows);
    put.run.ends_array = true;
    if (last_rows > 0) {
        AF_CHECK(exchange(&put, put.run.first, last_rows, error));
        AF_CHECK(pad(writer, &put.chunk, error));
        AF_CHECK(encode(&put, af_buffer_bytes(&put.chunk.bytes), error));
    }
    AF_CHECK(af_shard_writer_add(writer->shards, &put.run, error));
done:
    end_putting(&put);
    return status;
}

annfeed_status af_array_writer_finish(af_array_writer *writer, af_encoder *encoder, int64_t rows,
                                      json_object *attributes, annfeed_error *error)
{
    if (writer->row_items > 0) {
        if (writer->rows_put == rows)
            AF_TRY(end_chunks(writer, encoder, rows, error));
        if (!af_shard_writer_is_complete(writer->shards))
            return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                           "%s: the %" PRId64 " rows given are not each of its %" PRId64
                           " rows once",
                           writer->folder, (int64_t)writer->rows_put, rows);
    }
    writer->format.shape[0] = rows;
    return af_zarr_write_array_metadata(writer->folder, &writer->format, attributes, error);
}
