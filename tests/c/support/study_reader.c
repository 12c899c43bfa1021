#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/values.h"
#include "support/studies.h"

#define HERE ((annfeed_folders){(const char *[]){"."}, 1})

typedef enum {
    X,
    DOUBLE,
    PLACE,
    MATRIX_COUNT
} matrix_id;

typedef struct {
    const study_reading *how;
    size_t path_count;
    int64_t gene_count;
    annfeed_source *sources[MATRIX_COUNT];
    int times_seen[2 * STUDY_ROWS];
    bool is_exact;
} pass;

static bool expect(pass *self, bool holds)
{
    self->is_exact &= holds;
    return holds;
}

static bool is_named(annfeed_values names, int64_t index, const char *prefix, int64_t number)
{
    char name[32];
    (void)snprintf(name, sizeof name, "%s%" PRId64, prefix, number);
    return names.dtype == ANNFEED_STRING && index >= 0 && index < names.length &&
           af_compare_bytes(af_item(&names, index), af_text_bytes(name)) == 0;
}

static bool has_number(annfeed_values values, int64_t index, int64_t number)
{
    return values.dtype == ANNFEED_INT64 && ((const int64_t *)values.data)[index] == number;
}

static bool has_column(const annfeed_table *table, size_t column, const char *name)
{
    return table && column < annfeed_table_column_count(table) &&
           strcmp(annfeed_table_column(table, column)->name, name) == 0;
}

static double expected_value(const pass *self, matrix_id id, int64_t row, int64_t column)
{
    if (id != X)
        return id == PLACE ? study_place(row, column) : 2 * study_value(row, column);
    const annfeed_loader_options *options = &self->how->options;
    double value = study_value(row, column);
    double total = 0;
    for (int64_t gene = 0; gene < self->gene_count; gene++)
        total += study_value(row, gene);
    if (options->normalize_total > 0 && total > 0)
        value *= options->normalize_total / total;
    return options->log1p ? log1p(value) : value;
}

static void check_row(pass *self, matrix_id id, const annfeed_matrix *matrix, int64_t at,
                      int64_t row)
{
    int64_t width = id == PLACE ? PLACE_WIDTH : self->gene_count;
    if (!expect(self, matrix->dtype == ANNFEED_FLOAT32 && matrix->shape[1] == width))
        return;
    const float *values = matrix->values;
    const int32_t *indptr = matrix->indptr;
    float found[STUDY_GENES + STUDY_SHIFT] = {0};
    if (matrix->layout == ANNFEED_DENSE)
        memcpy(found, values + at * width, (size_t)width * sizeof *found);
    else
        for (int32_t i = indptr[at]; i < indptr[at + 1]; i++)
            found[((const int32_t *)matrix->indices)[i]] += values[i];
    double tolerance = self->how->options.log1p ? 1e-5 : 0;
    for (int64_t column = 0; column < width; column++)
        expect(self, fabs(found[column] - expected_value(self, id, row, column)) <= tolerance);
}

static void check_obs(pass *self, const annfeed_frame *obs, int64_t at, int64_t row)
{
    const annfeed_table *table = annfeed_source_obs(self->sources[X]);
    if (!expect(self, has_column(table, 0, "label") && has_column(table, 1, "count")))
        return;
    annfeed_values labels = annfeed_table_column(table, 0)->categories;
    annfeed_values codes = annfeed_frame_column(obs, 0);
    annfeed_values counts = annfeed_frame_column(obs, 1);
    expect(self, is_named(annfeed_frame_index(obs), at, "cell", row));
    expect(self, codes.dtype == ANNFEED_INT32 && labels.length == 3 &&
                     is_named(labels, ((const int32_t *)codes.data)[at], "kind", row % 3));
    expect(self, counts.missing && counts.missing[at] == (row % 5 == 0) &&
                     (counts.missing[at] || has_number(counts, at, row)));
}

static void check_batch(pass *self, const annfeed_batch *batch)
{
    annfeed_window window = annfeed_batch_window(batch);
    for (int64_t at = 0; at < annfeed_batch_matrix(batch)->shape[0]; at++) {
        int64_t row = annfeed_batch_rows(batch)[at];
        self->times_seen[row]++;
        check_row(self, X, annfeed_batch_matrix(batch), at, row);
        for (matrix_id id = DOUBLE; self->how->arrays && id < MATRIX_COUNT; id++)
            check_row(self, id, annfeed_batch_array(batch, id - DOUBLE), at, row);
        if (self->how->obs)
            check_obs(self, window.obs, window.offset + at, row);
        if (self->how->codes)
            expect(self, annfeed_batch_codes(batch, 0)[at] == row % 3);
    }
}

static annfeed_status read_epoch(pass *self, int64_t rows, annfeed_error *error)
{
    annfeed_status status;
    annfeed_loader *loader = NULL;
    annfeed_plan *plan = NULL;
    annfeed_epoch *epoch = NULL;
    annfeed_loader_options options = self->how->options;
    options.threads = options.threads ? options.threads : 1;
    options.arrays = &self->sources[DOUBLE];
    options.array_count = self->how->arrays ? MATRIX_COUNT - DOUBLE : 0;
    annfeed_plan_options order = {
        .end_row = rows, .batch_size = 4, .chunk_size = 2, .preload_nchunks = 4, .shuffle = true};
    AF_CHECK(annfeed_loader_create(self->sources[X], &options, &loader, error));
    AF_CHECK(annfeed_plan_create(&order, &plan, error));
    AF_CHECK(annfeed_epoch_begin(loader, plan, &epoch, error));
    for (annfeed_batch *batch;
         (status = annfeed_epoch_next(epoch, &batch, error)) == ANNFEED_OK && batch;) {
        check_batch(self, batch);
        annfeed_batch_free(batch);
    }
    for (int64_t row = 0; status == ANNFEED_OK && row < rows; row++)
        expect(self, self->times_seen[row] == 1);
done:
    annfeed_epoch_free(epoch);
    annfeed_plan_free(plan);
    annfeed_loader_free(loader);
    return status;
}

static annfeed_status read_var(pass *self, annfeed_error *error)
{
    annfeed_status status;
    annfeed_file *file = NULL;
    annfeed_dataset *dataset = NULL;
    annfeed_table *var = NULL;
    annfeed_frame *frame = NULL;
    AF_CHECK(annfeed_file_open_allowing(self->how->paths[0], HERE, &file, error));
    AF_CHECK(annfeed_dataset_open(file, 0, &(annfeed_dataset_options){.obs.only = true}, &dataset,
                                  error));
    AF_CHECK(annfeed_dataset_open_var(dataset, &var, error));
    if (!expect(self, has_column(var, 0, "length")))
        goto done;
    AF_CHECK(annfeed_table_read(var, 0, STUDY_GENES, &frame, error));
    for (int64_t gene = 0; gene < STUDY_GENES; gene++)
        expect(self, is_named(annfeed_frame_index(frame), gene, "gene", gene) &&
                         has_number(annfeed_frame_column(frame, 0), gene, gene));
done:
    annfeed_frame_free(frame);
    annfeed_table_free(var);
    annfeed_dataset_free(dataset);
    annfeed_file_free(file);
    return status;
}

static annfeed_status open_source(pass *self, matrix_id id, annfeed_error *error)
{
    static const char *const elements[] = {"X", "layers/double", "obsm/place"};
    annfeed_dataset_options contents = {elements[id], .obs.only = id != X || !self->how->obs,
                                        .allow_files = HERE};
    annfeed_source_options joining = {
        .join = self->path_count > 1 && id != PLACE ? ANNFEED_GENES_UNION : ANNFEED_GENES_MATCH,
        .codes = {true, (const char *[]){"label"}, id == X && self->how->codes}};
    return annfeed_source_open(self->how->paths, self->path_count, &contents, &joining,
                               &self->sources[id], error);
}

annfeed_status study_read(const study_reading *reading, bool *is_exact, annfeed_error *error)
{
    annfeed_status status = ANNFEED_OK;
    bool has_both = reading->paths[1] != NULL;
    pass self = {reading, has_both ? 2 : 1, STUDY_GENES + has_both * STUDY_SHIFT, .is_exact = true};
    int64_t rows = (int64_t)self.path_count * STUDY_ROWS;
    for (matrix_id id = X; id < (reading->arrays ? MATRIX_COUNT : DOUBLE); id++)
        AF_CHECK(open_source(&self, id, error));
    const annfeed_values *genes = annfeed_source_genes(self.sources[X]);
    for (int64_t gene = 0; gene < self.gene_count; gene++)
        expect(&self, genes && is_named(*genes, gene, "gene", gene));
    if (expect(&self, annfeed_source_matrix(self.sources[X]).shape[0] == rows))
        AF_CHECK(read_epoch(&self, rows, error));
    if (reading->var)
        status = read_var(&self, error);
done:
    for (matrix_id id = X; id < MATRIX_COUNT; id++)
        annfeed_source_free(self.sources[id]);
    *is_exact = self.is_exact;
    return status;
}
