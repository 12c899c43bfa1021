/* Finds the column of gene names in a sheet, below any title and header. */
#include "annfeed/gene_file.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/arithmetic.h"
#include "base/dictionary.h"
#include "base/names.h"
#include "gene_file/sheet.h"
#include "gene_file/text_file.h"

enum {
    MAX_TITLE_ROWS = 8,
    WORD_SIZE = 48,
};

struct annfeed_gene_file {
    af_dictionary names;
    char account[1024];
};

/* Where the names are. */
typedef struct {
    int64_t title_rows;
    bool has_header;
    int64_t column;
} layout;

/* How surely a heading stands above genes. */
typedef enum {
    NO_HEADING,
    ANY_HEADING,
    GENE_HEADING,
} heading;

static bool is_in(const char *words, const char *word)
{
    char padded[WORD_SIZE + 2];
    (void)snprintf(padded, sizeof padded, " %s ", word);
    return strstr(words, padded) != NULL;
}

/* Whether the word is "gene", "genesymbol", "ensemblgeneid" or the like. */
static bool names_genes(const char *word)
{
    static const char *const parts[] = {
        "gene",     "feature", "symbol", "ensembl", "entrez",   "hgnc",     "mgi", "marker", "hvg",
        "external", "stable",  "list",   "name",    "approved", "official", "id",  "s",
    };
    size_t count = 0;
    while (*word) {
        size_t i = 0;
        while (i < AF_COUNT(parts) && !af_starts_with(word, parts[i]))
            i++;
        if (i == AF_COUNT(parts) || (count++ == 0 && strlen(parts[i]) < 3))
            return false;
        word += strlen(parts[i]);
    }
    return count > 0;
}

/* The words must leave out real genes, such as IDS and VARS. */
static heading heading_of(af_bytes cell)
{
    char word[WORD_SIZE] = {0};
    size_t length = 0;
    for (size_t i = 0; i < cell.size && length + 1 < sizeof word; i++) {
        uint8_t byte = cell.data[i];
        if (!strchr(" _-.:()", byte))
            word[length++] = (char)(byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte);
    }
    if (is_in(" x 0 v1 id index name names list varnames value column1 unnamed0 rownames ", word))
        return ANY_HEADING;
    return names_genes(word) ? GENE_HEADING : NO_HEADING;
}

static bool consists_of(af_bytes cell, const char *characters)
{
    for (size_t i = 0; i < cell.size; i++)
        if (!strchr(characters, cell.data[i]))
            return false;
    return cell.size > 0;
}

static bool is_whole_number(af_bytes cell)
{
    return consists_of(cell, "0123456789");
}

static bool is_number(af_bytes cell)
{
    return consists_of(cell, "0123456789.,+-eE") && cell.data[0] != 'e' && cell.data[0] != 'E';
}

static bool recurs_below(const af_sheet *sheet, int64_t row, int64_t column)
{
    for (int64_t below = row + 1; below < sheet->rows; below++)
        if (af_compare_bytes(af_sheet_cell(sheet, below, column),
                             af_sheet_cell(sheet, row, column)) == 0)
            return true;
    return false;
}

/* The first column with a gene heading, or -1. A word that recurs, like "marker", is a value. */
static int64_t gene_column(const af_sheet *sheet, int64_t row)
{
    for (int64_t column = 0; column < af_sheet_width(sheet, row); column++)
        if (heading_of(af_sheet_cell(sheet, row, column)) == GENE_HEADING)
            return column > 0 && recurs_below(sheet, row, column) ? -1 : column;
    return -1;
}

static bool heads_a_table(const af_sheet *sheet, int64_t row)
{
    return row + 1 < sheet->rows && af_sheet_width(sheet, row) > 1 && gene_column(sheet, row) >= 0;
}

static bool is_header(const af_sheet *sheet, int64_t row)
{
    af_bytes first = af_sheet_cell(sheet, row, 0);
    bool is_last = row + 1 == sheet->rows;
    if (first.size == 0)
        return !is_last || heading_of(af_sheet_cell(sheet, row, 1)) != NO_HEADING;
    /* Genes that are numbered, not named, start at 0 too. */
    if (is_whole_number(first) && !is_last && is_whole_number(af_sheet_cell(sheet, row + 1, 0)))
        return false;
    return heading_of(first) != NO_HEADING || heads_a_table(sheet, row);
}

/* Cells that were merged over several headings are saved with empty ones after them. */
static bool groups_headings(const af_sheet *sheet, int64_t row)
{
    if (!heads_a_table(sheet, row + 1))
        return false;
    int64_t column = gene_column(sheet, row + 1);
    return column == 0 ||
           (column < af_sheet_width(sheet, row) && af_sheet_cell(sheet, row, column).size == 0);
}

/* Prose, or a row that groups a table's headings, is a title only above a header: without one it
 * might be a name. */
static void find_header(const af_sheet *sheet, layout *found)
{
    for (int64_t row = 0; row < af_min(sheet->rows, MAX_TITLE_ROWS); row++) {
        if (is_header(sheet, row)) {
            *found = (layout){.title_rows = row, .has_header = true};
            return;
        }
        af_bytes first = af_sheet_cell(sheet, row, 0);
        if (!memchr(first.data, ' ', first.size) && !groups_headings(sheet, row))
            return;
    }
}

static int64_t first_row(layout where)
{
    return where.title_rows + where.has_header;
}

/* Whole numbers beside names number the rows, unless they are the genes' own: Entrez IDs. */
static bool numbers_the_rows(const af_sheet *sheet, layout where)
{
    int64_t top = first_row(where);
    for (int64_t row = top; row < sheet->rows; row++)
        if (!is_whole_number(af_sheet_cell(sheet, row, 0)))
            return false;
    af_bytes second = af_sheet_cell(sheet, top, 1);
    if (second.size == 0)
        return false;
    bool has_numbers = is_number(second);
    if (!where.has_header)
        return !has_numbers && af_sheet_cell(sheet, top, 0).size == 1;
    /* R's write.table gives its row names no heading. */
    if (af_sheet_width(sheet, top - 1) < af_sheet_width(sheet, top))
        return true;
    if (heading_of(af_sheet_cell(sheet, top - 1, 0)) == GENE_HEADING)
        return false;
    return !has_numbers || gene_column(sheet, top - 1) > 0 ||
           heading_of(af_sheet_cell(sheet, top - 1, 1)) != NO_HEADING;
}

static int64_t choose_column(const af_sheet *sheet, layout where)
{
    if (!where.has_header)
        return numbers_the_rows(sheet, where);
    int64_t named = gene_column(sheet, where.title_rows);
    if (numbers_the_rows(sheet, where))
        return af_max(named, 1);
    af_bytes first = af_sheet_cell(sheet, where.title_rows, 0);
    /* A vector from R or pandas, whatever its rows are called. */
    if (first.size == 0 && heading_of(af_sheet_cell(sheet, where.title_rows, 1)) == ANY_HEADING &&
        !is_number(af_sheet_cell(sheet, first_row(where), 1)))
        return 1;
    return first.size == 0 || heading_of(first) != NO_HEADING ? 0 : named;
}

static void AF_PRINTF(2, 3) account_for(annfeed_gene_file *file, const char *format, ...)
{
    size_t used = strlen(file->account);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(file->account + used, sizeof file->account - used, format, arguments);
    va_end(arguments);
}

static void give_account(annfeed_gene_file *file, const af_sheet *sheet, layout where,
                         bool is_table, int64_t taken)
{
    int64_t count = file->names.keys.length;
    account_for(file, "%" PRId64 " gene%s", count, count == 1 ? "" : "s");
    if (is_table)
        account_for(file, " from column %" PRId64, where.column + 1);
    if (where.has_header) {
        int64_t last = af_sheet_width(sheet, where.title_rows) - 1;
        af_bytes above = af_sheet_cell(sheet, where.title_rows, af_min(where.column, last));
        account_for(file, ", under the header '%.*s'", AF_SHOW(above));
    }
    if (where.title_rows > 0)
        account_for(file, ", after the title '%.*s'", AF_SHOW(af_sheet_cell(sheet, 0, 0)));
    int64_t nameless = is_table ? sheet->rows - first_row(where) - taken : 0;
    if (nameless > 0)
        account_for(file, "; rows that are empty there: %" PRId64, nameless);
    if (taken > count)
        account_for(file, "; repeats left out: %" PRId64, taken - count);
}

static annfeed_status take_names(annfeed_gene_file *file, const af_sheet *sheet,
                                 annfeed_error *error)
{
    layout where = {0};
    find_header(sheet, &where);
    int64_t top = first_row(where);
    if (top == sheet->rows)
        return ANNFEED_OK;
    bool one_line = top + 1 == sheet->rows &&
                    (!where.has_header ||
                     (af_sheet_width(sheet, top - 1) == 1 && !numbers_the_rows(sheet, where)));
    where.column = one_line ? 0 : choose_column(sheet, where);
    int64_t end = one_line ? af_sheet_width(sheet, top) : where.column + 1;
    int64_t taken = 0;
    bool is_table = false;
    for (int64_t row = top; row < sheet->rows; row++) {
        is_table |= !one_line && af_sheet_width(sheet, row) > 1;
        for (int64_t column = where.column; column < end; column++) {
            af_bytes name = af_sheet_cell(sheet, row, column);
            if (name.size > 0)
                AF_TRY(af_dictionary_add(&file->names, name, NULL, error));
            taken += name.size > 0;
        }
    }
    give_account(file, sheet, where, is_table, taken);
    return ANNFEED_OK;
}

static annfeed_status read_names(const char *path, annfeed_gene_file *file, annfeed_error *error)
{
    char *text;
    AF_TRY(af_text_file_read(path, &text, error));
    af_sheet sheet;
    annfeed_status status;
    AF_CHECK(af_sheet_parse(text, &sheet, error));
    AF_CHECK(take_names(file, &sheet, error));
    if (file->names.keys.length == 0)
        status =
            af_fail(error, ANNFEED_ERROR_FORMAT, "it lists no genes%s; put a name on each line",
                    sheet.rows > 0 ? ", only a header" : "");
done:
    af_sheet_free(&sheet);
    free(text);
    return status;
}

annfeed_status annfeed_gene_file_read(const char *path, annfeed_gene_file **file,
                                      annfeed_error *error)
{
    AF_TRY(AF_NEW(*file, 1, error));
    (*file)->names.keys = AF_STRINGS;
    annfeed_status status = af_in_context(read_names(path, *file, error), error, "%s", path);
    if (status != ANNFEED_OK) {
        annfeed_gene_file_free(*file);
        *file = NULL;
    }
    return status;
}

void annfeed_gene_file_free(annfeed_gene_file *file)
{
    if (file)
        af_dictionary_free(&file->names);
    free(file);
}

annfeed_values annfeed_gene_file_names(const annfeed_gene_file *file)
{
    return af_values_view(&file->names.keys);
}

const char *annfeed_gene_file_account(const annfeed_gene_file *file)
{
    return file->account;
}
