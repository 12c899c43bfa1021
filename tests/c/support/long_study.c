#include "support/long_study.h"

#include <stdio.h>
#include <unistd.h>

#include "array/zarr/writer.h"
#include "load/loader.h"
#include "support/outcome.h"
#include "support/packed_chunks.h"
#include "support/scratch_dir.h"
#include "support/zarr_store.h"

enum {
    ROWS = 2200,
    ROW_ITEMS = 250,
    ITEMS = ROWS * ROW_ITEMS,
    GENE_STEP = 3,
    GENES = ROW_ITEMS * GENE_STEP,
    SHORT_CHUNK_ITEMS = 50000,
};

static float values[ITEMS];

static int32_t gene_of(int64_t item)
{
    return (int32_t)(item % ROW_ITEMS * GENE_STEP + item / ROW_ITEMS % GENE_STEP);
}

static void write_group(const char *node, const char *kind, const char *more)
{
    char path[64];
    (void)snprintf(path, sizeof path, LONG_STUDY "/%s/zarr.json", node);
    write_json(path, "{'zarr_format':3,'node_type':'group','attributes':{'encoding-type':'%s',%s}}",
               kind, more);
}

/* Takes the chunk as its first codec left it. */
static void write_chunk(const char *name, int number, af_buffer *chunk)
{
    char path[64];
    (void)snprintf(path, sizeof path, LONG_STUDY "/%s/c/%d", name, number);
    uint32_t checksum = af_crc32c(0, af_buffer_bytes(chunk));
    assert_int_equal(af_buffer_append(chunk, &checksum, sizeof checksum, NULL), ANNFEED_OK);
    scratch_write(path, chunk->data, chunk->size);
}

/* Both types have four bytes. */
static void write_vector(const char *name, annfeed_dtype dtype, const void *items, int count,
                         int chunk_items, af_encoding_step step)
{
    annfeed_error error;
    char path[64];
    (void)snprintf(path, sizeof path, LONG_STUDY "/%s/zarr.json", name);
    char *codec = af_zarr_describe_step(&step, dtype);
    write_json(path,
               "{'zarr_format':3,'node_type':'array','shape':[%d],'data_type':'%s'," V3_CHUNKS(
                   "[%d]") ",'chunk_key_encoding':'default','fill_value':0,'codecs':['bytes',%s,'"
                           "crc32c']}",
               count, annfeed_dtype_name(dtype), chunk_items, codec);
    free(codec);
    af_encoder *encoder;
    assert_succeeds(af_encoder_create(&encoder, &error));
    for (int first = 0; items && first < count; first += chunk_items) {
        af_buffer chunk = {0};
        af_bytes bytes = {(const uint8_t *)items + 4 * (size_t)first, 4 * (size_t)chunk_items};
        assert_succeeds(
            af_encode(encoder, &(af_encoding){{step}, 1}, bytes, dtype, &chunk, &error));
        write_chunk(name, first / chunk_items, &chunk);
        af_buffer_free(&chunk);
    }
    af_encoder_free(encoder);
}

static void draw_older_values(int chunk_items)
{
    for (int first = 0; first < ITEMS; first += chunk_items) {
        packed_example example = build_packed((packed_design){
            ANNFEED_FLOAT32, (size_t)chunk_items, LANES_UINT16, 3, first > 0, 20, true});
        memcpy(values + first, example.items.data, example.items.size);
        write_chunk("X/data", first / chunk_items, &example.chunk);
        packed_example_free(&example);
    }
}

/* Mostly small counts; a few rows make their segments wide, or Blosc frames. */
static void draw_values(void)
{
    for (int i = 0; i < ITEMS; i++) {
        float rare = i % 20011 == 0 ? 0.5F : i % 30011 == 0 ? 1e6F : 0;
        values[i] = (float)draw_below(i % 50 ? 4 : 300) + rare;
    }
}

void long_study_write(long_storage storage)
{
    static int32_t indices[ITEMS], indptr[ROWS + 1];
    for (int i = 0; i < ITEMS; i++)
        indices[i] = gene_of(i);
    for (int row = 0; row <= ROWS; row++)
        indptr[row] = row * ROW_ITEMS;
    if (access(LONG_STUDY, F_OK) == 0)
        scratch_remove(LONG_STUDY);
    write_group("", "anndata", "'encoding-version':'0.1.0'");
    write_group("X", "csr_matrix", "'encoding-version':'0.1.0','shape':[2200,750]");
    write_group("var", "dataframe", "'encoding-version':'0.2.0','_index':'id','column-order':[]");
    write_vector("var/id", ANNFEED_INT32, indptr, GENES, GENES, AF_BLOSC_LZ4);
    bool is_older = storage == IN_OLDER_TALL_CHUNKS;
    int chunk_items = storage == IN_SEGMENTS ? SHORT_CHUNK_ITEMS : is_older ? ITEMS / 2 : ITEMS;
    af_encoding_step step =
        storage == IN_ONE_BLOSC_CHUNK ? AF_BLOSC_LZ4 : (af_encoding_step){.kind = AF_CODEC_PACKED};
    if (is_older)
        draw_older_values(chunk_items);
    else
        draw_values();
    write_vector("X/data", ANNFEED_FLOAT32, is_older ? NULL : values, ITEMS, chunk_items, step);
    write_vector("X/indices", ANNFEED_INT32, indices, ITEMS, chunk_items, step);
    write_vector("X/indptr", ANNFEED_INT32, indptr, ROWS + 1, ROWS + 1, AF_BLOSC_LZ4);
}

static bool holds_its_rows(const annfeed_batch *batch)
{
    const annfeed_matrix *matrix = annfeed_batch_matrix(batch);
    bool is_exact = matrix->nnz == matrix->shape[0] * ROW_ITEMS;
    for (size_t at = 0; is_exact && at < (size_t)matrix->shape[0]; at++) {
        float found[ROW_ITEMS];
        int32_t genes[ROW_ITEMS];
        size_t first = at * ROW_ITEMS;
        af_cast((const uint8_t *)matrix->values + first * annfeed_dtype_size(matrix->dtype),
                matrix->dtype, found, ANNFEED_FLOAT32, ROW_ITEMS);
        af_cast((const uint8_t *)matrix->indices +
                    first * annfeed_dtype_size(matrix->indices_dtype),
                matrix->indices_dtype, genes, ANNFEED_INT32, ROW_ITEMS);
        int64_t start = annfeed_batch_rows(batch)[at] * ROW_ITEMS;
        for (int i = 0; i < ROW_ITEMS; i++)
            is_exact &= found[i] == values[start + i] && genes[i] == gene_of(start + i);
    }
    return is_exact;
}

annfeed_status long_study_read(long_reading *reading, annfeed_error *error)
{
    annfeed_status status;
    annfeed_source *source = NULL;
    annfeed_loader *loader = NULL;
    annfeed_plan *plan = NULL;
    annfeed_epoch *epoch = NULL;
    int64_t rows = reading->is_scattered ? 40 : ROWS, seen = 0;
    annfeed_plan_options order = {.end_row = ROWS,
                                  .batch_size = 8,
                                  .chunk_size = reading->is_scattered ? 1 : rows,
                                  .preload_nchunks = reading->is_scattered ? 8 : 1,
                                  .shuffle = true,
                                  .num_samples = rows};
    reading->is_exact = true;
    AF_CHECK(annfeed_source_open((const char *[]){LONG_STUDY}, 1,
                                 &(annfeed_dataset_options){.obs.only = true}, NULL, &source,
                                 error));
    AF_CHECK(annfeed_loader_create(source, &reading->options, &loader, error));
    AF_CHECK(annfeed_plan_create(&order, &plan, error));
    AF_CHECK(annfeed_epoch_begin(loader, plan, &epoch, error));
    for (annfeed_batch *batch;
         (status = annfeed_epoch_next(epoch, &batch, error)) == ANNFEED_OK && batch;) {
        reading->is_exact &= holds_its_rows(batch);
        seen += annfeed_batch_matrix(batch)->shape[0];
        annfeed_batch_free(batch);
    }
    AF_CHECK(status);
    reading->is_exact &= seen == rows;
    reading->has_kept_chunks = source->x.parts[0].matrix->values->kept_chunks.entries != NULL;
    reading->has_widened_cache = loader->has_widened_cache;
done:
    annfeed_epoch_free(epoch);
    annfeed_plan_free(plan);
    annfeed_loader_free(loader);
    annfeed_source_free(source);
    return status;
}
