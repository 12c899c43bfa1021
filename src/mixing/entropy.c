#include "annfeed/mixing.h"

#include <math.h>

#include "base/arithmetic.h"
#include "base/dictionary.h"
#include "base/dtype.h"
#include "base/random.h"
#include "join/columns/table.h"

enum {
    BLOCK = ANNFEED_MIXING_BLOCK,
    ROWS_A_READ = 128 * BLOCK,
    MAX_LABELS = 1000000,
    MISSING = -1,
};

typedef struct {
    int64_t rows;
    int32_t in_block;
} tally;

struct annfeed_mixing {
    annfeed_mixing_summary summary;
    annfeed_table *table;
    af_dictionary values; /* of a column that is not categorical */
    af_buffer tallies;    /* that of MISSING, then one for each label met so far */
    int64_t *counts;
    int strip_filled;
};

static bool is_categorical(const annfeed_mixing *mixing)
{
    return annfeed_table_column(mixing->table, 0)->kind == ANNFEED_COLUMN_CATEGORICAL;
}

/* What a label on `count` of a block's rows adds to its entropy, times those rows. */
static double information(int64_t count, int64_t rows)
{
    return count > 0 ? (double)count * log2((double)rows / (double)count) : 0;
}

static double log_choose(int64_t all, int64_t chosen)
{
    int sign;
    return lgamma_r((double)all + 1, &sign) - lgamma_r((double)chosen + 1, &sign) -
           lgamma_r((double)(all - chosen) + 1, &sign);
}

/* After a uniform shuffle, a label's count in a block is hypergeometric. */
static double expected_information(int64_t count, int64_t block, int64_t rows)
{
    const double negligible = 1e-18;
    double mean = (double)count * (double)block / (double)rows;
    double log_ways = log_choose(rows, block);
    double sum = 0;
    for (int64_t k = af_max(1, block - (rows - count)); k <= af_min(count, block); k++) {
        double chance = exp(log_choose(count, k) + log_choose(rows - count, block - k) - log_ways);
        sum += chance * information(k, block);
        if ((double)k > mean && chance < negligible)
            break;
    }
    return sum;
}

static annfeed_status find_label(annfeed_mixing *mixing, const annfeed_values *column, int64_t row,
                                 int32_t *label, annfeed_error *error)
{
    if (is_categorical(mixing))
        *label = ((const int32_t *)column->data)[row];
    else if (column->missing && column->missing[row])
        *label = MISSING;
    else
        AF_TRY(af_dictionary_add(&mixing->values, af_item(column, row), label, error));
    if (mixing->values.keys.length > MAX_LABELS)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "it has over a million distinct values; choose a column of labels, such as "
                       "a cell type or a batch");
    while (mixing->tallies.size <= (size_t)(*label + 1) * sizeof(tally))
        AF_TRY(af_buffer_append(&mixing->tallies, &(tally){0}, sizeof(tally), error));
    return ANNFEED_OK;
}

static int64_t strip_row(const annfeed_mixing_summary *summary, int place)
{
    return (int64_t)((place + 0.5) / summary->strip_length * (double)summary->rows);
}

static annfeed_status add_block(annfeed_mixing *mixing, annfeed_values block, int64_t first_row,
                                annfeed_error *error)
{
    annfeed_mixing_summary *summary = &mixing->summary;
    int32_t labels[BLOCK];
    for (int64_t i = 0; i < block.length; i++) {
        AF_TRY(find_label(mixing, &block, i, &labels[i], error));
        ((tally *)mixing->tallies.data)[labels[i] + 1].in_block++;
        if (mixing->strip_filled < summary->strip_length &&
            first_row + i == strip_row(summary, mixing->strip_filled))
            summary->strip[mixing->strip_filled++] = labels[i];
    }
    for (int64_t i = 0; i < block.length; i++) {
        tally *label = (tally *)mixing->tallies.data + labels[i] + 1;
        summary->entropy += information(label->in_block, block.length) / (double)summary->rows;
        *label = (tally){.rows = label->rows + label->in_block};
    }
    return ANNFEED_OK;
}

static annfeed_status add_rows(annfeed_mixing *mixing, int64_t first_row, annfeed_error *error)
{
    int64_t rows = af_min(ROWS_A_READ, mixing->summary.rows - first_row);
    annfeed_frame *frame;
    AF_TRY(annfeed_table_read(mixing->table, first_row, rows, &frame, error));
    annfeed_values column = annfeed_frame_column(frame, 0);
    annfeed_status status = ANNFEED_OK;
    for (int64_t at = 0; status == ANNFEED_OK && at < rows; at += BLOCK)
        status = add_block(mixing, af_slice(&column, at, af_min(BLOCK, rows - at)), first_row + at,
                           error);
    annfeed_frame_free(frame);
    return af_in_context(status, error, "%s/%s", mixing->table->frames[0]->label,
                         annfeed_table_column(mixing->table, 0)->name);
}

static void draw_strips(annfeed_mixing_summary *summary)
{
    af_permutation shuffle = af_permutation_make(af_mix(BLOCK), summary->rows);
    for (int place = 0; place < summary->strip_length; place++) {
        if (summary->strip[place] == MISSING)
            summary->strip[place] = (int32_t)summary->labels.length;
        int32_t label = 0;
        for (int64_t row = af_permute(&shuffle, place); row >= summary->counts[label]; label++)
            row -= summary->counts[label];
        summary->uniform_strip[place] = label;
    }
}

static annfeed_status conclude(annfeed_mixing *mixing, annfeed_error *error)
{
    annfeed_mixing_summary *summary = &mixing->summary;
    summary->labels = is_categorical(mixing) ? annfeed_table_column(mixing->table, 0)->categories
                                             : af_values_view(&mixing->values.keys);
    AF_TRY(AF_NEW(mixing->counts, summary->labels.length + 1, error));
    summary->counts = mixing->counts;
    int64_t rows = summary->rows;
    int64_t full_blocks = rows / BLOCK;
    for (int64_t i = 0; i < (int64_t)(mixing->tallies.size / sizeof(tally)); i++) {
        int64_t count = ((const tally *)mixing->tallies.data)[i].rows;
        mixing->counts[i > 0 ? i - 1 : summary->labels.length] = count;
        double sum = expected_information(count, rows % BLOCK, rows);
        if (full_blocks > 0)
            sum += (double)full_blocks * expected_information(count, BLOCK, rows);
        summary->uniform_entropy += sum / (double)rows;
    }
    if (rows > 0)
        draw_strips(summary);
    return ANNFEED_OK;
}

static annfeed_status measure(annfeed_mixing *mixing, const annfeed_file *file, const char *name,
                              annfeed_error *error)
{
    annfeed_selection only = {.only = true, .names = &name, .count = 1};
    AF_TRY(annfeed_file_open_obs(file, only, &mixing->table, error));
    annfeed_dtype dtype = annfeed_table_column(mixing->table, 0)->dtype;
    if (!is_categorical(mixing) && af_dtype_has_nan(dtype))
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "%s/%s: it holds %s numbers, not labels; choose a categorical, text, "
                       "boolean or integer column",
                       mixing->table->frames[0]->label, name, annfeed_dtype_name(dtype));
    mixing->values.keys.dtype = dtype;
    mixing->summary.rows = annfeed_table_row_count(mixing->table);
    mixing->summary.strip_length = (int)af_min(ANNFEED_MIXING_STRIP, mixing->summary.rows);
    for (int64_t row = 0; row < mixing->summary.rows; row += ROWS_A_READ)
        AF_TRY(add_rows(mixing, row, error));
    return conclude(mixing, error);
}

annfeed_status annfeed_mixing_measure(const annfeed_file *file, const char *column,
                                      annfeed_mixing **mixing, annfeed_error *error)
{
    AF_TRY(AF_NEW(*mixing, 1, error));
    annfeed_status status = measure(*mixing, file, column, error);
    if (status != ANNFEED_OK) {
        annfeed_mixing_free(*mixing);
        *mixing = NULL;
    }
    return status;
}

const annfeed_mixing_summary *annfeed_mixing_result(const annfeed_mixing *mixing)
{
    return &mixing->summary;
}

void annfeed_mixing_free(annfeed_mixing *mixing)
{
    if (!mixing)
        return;
    annfeed_table_free(mixing->table);
    af_dictionary_free(&mixing->values);
    af_buffer_free(&mixing->tallies);
    free(mixing->counts);
    free(mixing);
}
