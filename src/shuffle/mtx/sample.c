#include "shuffle/mtx/sample.h"

#include "base/option_names.h"
#include "base/random.h"
#include "shuffle/mtx/cell_rows.h"
#include "shuffle/mtx/table.h"
#include "store/disk.h"
#include "tenx/features.h"

enum {
    BLOCK_BARCODES = 1 << 14
};

enum {
    SYMBOL,
    ID,
    TYPE
};

static const annfeed_column COLUMNS[] = {
    [SYMBOL] = {.dtype = ANNFEED_STRING},
    [ID] = {"gene_ids", .dtype = ANNFEED_STRING},
    [TYPE] = {"feature_types", .dtype = ANNFEED_STRING},
};

typedef struct {
    af_mtx_sample *sample;
    enum {
        VAR,
        MATRIX,
        OBS,
        OTHER_TYPES,
        END
    } step;
    af_mtx_entries entries;
    af_cell_rows rows;
    af_mtx_table table; /* of the features, then of the barcodes */
    af_features features;
    bool has_types;
    af_names left_out;                    /* the other types of features, as elements */
    size_t named;                         /* of those */
    af_values columns[AF_COUNT(COLUMNS)]; /* of the block at hand */
    annfeed_values views[AF_COUNT(COLUMNS)];
} reading;

static annfeed_status describe_files(const af_mtx_sample *sample, char **version,
                                     annfeed_error *error)
{
    uint64_t hash = 0;
    for (size_t file = 0; file < AF_MTX_FILES; file++) {
        af_disk_usage usage;
        AF_TRY(af_disk_measure(sample->paths.items[file], "", &usage, error));
        hash = af_hash(af_random(hash, usage.version), af_text_bytes(sample->names.items[file]));
    }
    return AF_KEEP(*version, af_format("%" PRIx64 " %s", hash, sample->x), error);
}

static annfeed_status check_unchanged(const af_mtx_sample *sample, annfeed_error *error)
{
    char *version;
    AF_TRY(describe_files(sample, &version, error));
    bool is_same = strcmp(version, sample->version) == 0;
    free(version);
    return is_same ? ANNFEED_OK
                   : af_fail(error, ANNFEED_ERROR_CHANGED,
                             "%s: it changed while it was being read; run the command again",
                             sample->label);
}

static annfeed_status open_table(reading *self, af_mtx_file file, annfeed_error *error)
{
    const af_mtx_entries *entries = &self->entries;
    const char *name = self->sample->names.items[file];
    bool has_cells = file == AF_MTX_BARCODES;
    int64_t expected = has_cells ? entries->cells : entries->features, rows;
    af_mtx_table_close(&self->table);
    AF_TRY(af_mtx_table_open(self->sample->paths.items[file], name, expected, &self->table, &rows,
                             error));
    if (rows == expected)
        return ANNFEED_OK;
    if (!has_cells && rows == entries->cells)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "%s: line %" PRId64 ": it has a column for each of the %" PRId64
                       " features in %s, where 10x has a row; write the matrix transposed",
                       entries->name, entries->header_line, rows, name);
    return af_fail(error, ANNFEED_ERROR_CORRUPT,
                   "%s: it lists %" PRId64 " %s, but line %" PRId64 " of %s announces %" PRId64
                   ", as when a file is cut or belongs to another sample",
                   name, rows, has_cells ? "barcodes" : "features", entries->header_line,
                   entries->name, expected);
}

/* A table with one column has only names, and one with two has only genes. */
static annfeed_status read_feature(reading *self, af_bytes choice, annfeed_error *error)
{
    const char *id = af_mtx_table_field(&self->table, AF_MTX_ID);
    const char *symbol = af_mtx_table_field(&self->table, AF_MTX_SYMBOL);
    const char *type = af_mtx_table_field(&self->table, AF_MTX_TYPE);
    if (self->features.count == 0)
        self->has_types &= *type != '\0';
    if (self->has_types && !*type)
        return af_fail(error, ANNFEED_ERROR_CORRUPT, "this feature has no type, as the others do");
    bool is_gene = !self->has_types || af_is_spelled(type, "geneexpression");
    af_bytes texts[] = {[SYMBOL] = af_text_bytes(*symbol ? symbol : id),
                        [ID] = af_text_bytes(id),
                        [TYPE] = af_text_bytes(is_gene ? AF_GENE_EXPRESSION : type)};
    AF_TRY(af_features_add(&self->features, texts[TYPE], af_text_bytes(""), error));
    for (size_t i = 0; i < AF_COUNT(texts) && af_compare_bytes(texts[TYPE], choice) == 0; i++)
        AF_TRY(af_values_append(&self->columns[i], texts[i], error));
    return ANNFEED_OK;
}

static annfeed_status fail_choice(const reading *self, annfeed_error *error)
{
    const af_names *types = &self->features.types;
    af_names choices = {0};
    char text[1024];
    annfeed_status status;
    for (size_t i = 0; i < types->count; i++)
        AF_CHECK(strcmp(types->items[i], AF_GENE_EXPRESSION) == 0
                     ? af_names_add(&choices, "X", error)
                     : af_names_print(&choices, error, "mod/%s/X", types->items[i]));
    const char *x = self->sample->x;
    status =
        af_fail(error, ANNFEED_ERROR_FORMAT, "%s: %s: %s; choose one with %s (it has: %s)",
                self->sample->label, x, strcmp(x, "X") ? "there is no such matrix" : AF_NO_GENES,
                af_option_name(AF_OPTION_X), af_names_join(&choices, text, sizeof text));
done:
    af_names_free(&choices);
    return status;
}

static annfeed_status read_features(reading *self, annfeed_error *error)
{
    const char *matrix = self->sample->x;
    af_bytes choice = af_take_choice(&matrix);
    const char *path = self->sample->paths.items[AF_MTX_FEATURES];
    self->has_types = strstr(strrchr(path, '/'), "features") != NULL; /* else it is of version 2 */
    AF_TRY(open_table(self, AF_MTX_FEATURES, error));
    for (int64_t i = 0; i < self->entries.features; i++) {
        AF_TRY(af_mtx_table_next(&self->table, error));
        AF_TRY(af_in_context(read_feature(self, choice, error), error, "%s: line %d",
                             self->table.name, self->table.line));
    }
    for (size_t i = 0; i < self->features.types.count; i++) {
        const char *type = self->features.types.items[i];
        if (af_compare_bytes(af_text_bytes(type), choice) != 0 && !strchr(type, '/'))
            AF_TRY(af_names_print(&self->left_out, error, "mod/%s", type));
    }
    AF_TRY(AF_NEW(self->rows.places, self->features.count, error));
    self->rows.width = af_features_choose(&self->features, choice, self->rows.places);
    return self->rows.width > 0 && strcmp(matrix, "X") == 0 ? ANNFEED_OK : fail_choice(self, error);
}

static void give_frame(reading *self, const char *element, size_t columns, annfeed_row_block *block)
{
    for (size_t i = 0; i < columns; i++)
        self->views[i] = af_values_view(&self->columns[i]);
    *block = (annfeed_row_block){element, .column_count = columns, .columns = COLUMNS,
                                 .values = self->views};
}

/* The tables are checked first, which bounds what the header can make a sort set aside. */
static annfeed_status give_var(reading *self, annfeed_row_block *block, annfeed_error *error)
{
    af_mtx_sample *sample = self->sample;
    AF_TRY(af_mtx_entries_open(sample->paths.items[AF_MTX_MATRIX],
                               sample->names.items[AF_MTX_MATRIX], &self->entries, error));
    AF_TRY(read_features(self, error));
    AF_TRY(open_table(self, AF_MTX_BARCODES, error));
    const af_mtx_workplace *workplace = sample->is_out_of_order ? &sample->workplace : NULL;
    AF_TRY(af_by_cell_open(&self->entries, workplace, &self->rows.source, error));
    give_frame(self, "var", self->has_types ? TYPE + 1 : TYPE, block);
    self->step = MATRIX;
    return ANNFEED_OK;
}

static annfeed_status give_rows(reading *self, annfeed_row_block *block, annfeed_error *error)
{
    block->element = "X";
    AF_TRY(af_cell_rows_next(&self->rows, &block->matrix, error));
    self->sample->is_out_of_order = self->rows.is_out_of_order;
    /* So that no resumed run takes what was given so far for the sample. */
    self->sample->stream.version = self->rows.is_out_of_order ? "" : self->sample->version;
    if (self->rows.is_out_of_order)
        self->step = END;
    else if (self->rows.cell == self->entries.cells)
        self->step = OBS;
    return ANNFEED_OK;
}

static annfeed_status give_obs(reading *self, annfeed_row_block *block, annfeed_error *error)
{
    af_values *barcodes = &self->columns[0];
    af_values_reset(barcodes, ANNFEED_STRING);
    while (barcodes->length < BLOCK_BARCODES && self->step == OBS) {
        AF_TRY(af_mtx_table_next(&self->table, error));
        if (self->table.line)
            AF_TRY(af_values_append(
                barcodes, af_text_bytes(af_mtx_table_field(&self->table, AF_MTX_ID)), error));
        else
            self->step = self->left_out.count > 0 ? OTHER_TYPES : END;
    }
    give_frame(self, "obs", 1, block);
    return ANNFEED_OK;
}

static annfeed_status give_other_type(reading *self, annfeed_row_block *block, annfeed_error *error)
{
    (void)error;
    block->element = self->left_out.items[self->named++];
    self->step = self->named < self->left_out.count ? OTHER_TYPES : END;
    return ANNFEED_OK;
}

static annfeed_status give_next(void *reader, annfeed_row_block *block, annfeed_error *error)
{
    reading *self = reader;
    if (self->step == END)
        return check_unchanged(self->sample, error);
    return (self->step == VAR      ? give_var
            : self->step == MATRIX ? give_rows
            : self->step == OBS    ? give_obs
                                   : give_other_type)(self, block, error);
}

static annfeed_status begin_reading(void *context, void **reader, annfeed_error *error)
{
    reading *self;
    AF_TRY(AF_NEW(self, 1, error));
    self->sample = context;
    for (size_t i = 0; i < AF_COUNT(self->columns); i++)
        self->columns[i] = AF_STRINGS;
    *reader = self;
    return ANNFEED_OK;
}

static void end_reading(void *reader)
{
    reading *self = reader;
    af_cell_rows_free(&self->rows);
    af_mtx_entries_close(&self->entries);
    af_mtx_table_close(&self->table);
    af_features_free(&self->features);
    af_names_free(&self->left_out);
    for (size_t i = 0; i < AF_COUNT(self->columns); i++)
        af_values_free(&self->columns[i]);
    free(self);
}

annfeed_status af_mtx_sample_finish(af_mtx_sample *sample, annfeed_error *error)
{
    AF_TRY(describe_files(sample, &sample->version, error));
    sample->stream = (annfeed_row_stream){sample->label, begin_reading, give_next,
                                          end_reading,   sample,        .version = sample->version};
    return ANNFEED_OK;
}

af_mtx_sample *af_mtx_sample_of(const annfeed_row_stream *stream)
{
    return stream->open == begin_reading ? stream->context : NULL;
}

void af_mtx_sample_free(af_mtx_sample *sample)
{
    if (!sample)
        return;
    af_names_free(&sample->paths);
    af_names_free(&sample->names);
    free(sample->label);
    free(sample->version);
    free(sample);
}
