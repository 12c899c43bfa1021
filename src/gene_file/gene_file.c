/* Takes gene names from a list, or from one column of a table. Titles and headings are taken too:
 * names that no input has are reported and left out later, whereas a lost gene would go unseen. */
#include "annfeed/gene_file.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "base/dictionary.h"
#include "base/option_names.h"
#include "gene_file/csv.h"

enum {
    EVERY_COLUMN = -1,
    NO_COLUMN = -2,
};

struct annfeed_gene_file {
    af_dictionary names;
    char account[64];
};

typedef struct {
    const af_csv_field *first, *end;
    int width;
    int wide_rows;  /* those that go beyond the first column */
    int header_row; /* the first that reaches the last column */
} table;

static table measure(const af_csv *csv)
{
    table all = {.first = (const af_csv_field *)csv->fields.data};
    all.end = all.first + csv->fields.size / sizeof *all.first;
    for (const af_csv_field *at = all.first; at < all.end; at++) {
        all.wide_rows += at->column > 0 && (at + 1 == all.end || at[1].row != at->row);
        if (at->column >= all.width) {
            all.width = at->column + 1;
            all.header_row = at->row;
        }
    }
    return all;
}

/* NULL unless exactly one column has the heading. */
static const af_csv_field *find_heading(table all, const char *heading)
{
    const af_csv_field *found = NULL;
    for (const af_csv_field *at = all.first; at < all.end; at++) {
        if (at->row != all.header_row || strcasecmp(at->text, heading) != 0)
            continue;
        if (found)
            return NULL;
        found = at;
    }
    return found;
}

static bool is_number(const char *text)
{
    if (strcmp(text, "NA") == 0 || strcmp(text, "#N/A") == 0) /* R's and Excel's missing number */
        return true;
    return !strchr("eE", *text) && text[strspn(text, "0123456789.,+-eE%")] == '\0';
}

/* The one column that holds more words than numbers, beside row numbers and scores. */
static annfeed_status find_words(table all, long *column, annfeed_error *error)
{
    int *surplus;
    AF_TRY(AF_NEW(surplus, all.width, error));
    for (const af_csv_field *at = all.first; at < all.end; at++)
        surplus[at->column] += is_number(at->text) ? -1 : 1;
    int count = 0;
    for (int i = 0; i < all.width; i++)
        if (surplus[i] > 0)
            *column = count++ == 0 ? i : NO_COLUMN;
    free(surplus);
    return ANNFEED_OK;
}

static annfeed_status ask_for_column(table all, const char *wanted, annfeed_error *error)
{
    char list[sizeof error->message] = "";
    size_t used = 0;
    const af_csv_field *at = all.first;
    while (at->row < all.header_row)
        at++;
    for (int i = 0; i < all.width && used < sizeof list; i++)
        used += (size_t)snprintf(list + used, sizeof list - used, "%s%d '%.40s'", i ? ", " : "",
                                 i + 1, at->column == i ? at++->text : "");
    return af_fail(error, ANNFEED_ERROR_FORMAT, "%s; give %s one of these numbers or headings: %s",
                   wanted ? "there is not exactly one such column"
                          : "cannot tell which column holds the genes",
                   af_option_name(AF_OPTION_GENES_COLUMN), list);
}

static annfeed_status take_names(table all, const char *wanted, annfeed_gene_file *file,
                                 annfeed_error *error)
{
    long number = wanted && !wanted[strspn(wanted, "0123456789")] ? strtol(wanted, NULL, 10) : 0;
    const af_csv_field *heading = find_heading(all, wanted ? wanted : "gene");
    if (number && heading && heading->column != number - 1)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "%ld is the number of one column and the heading of another; head the "
                       "genes' column with the word gene",
                       number);
    long column = heading ? heading->column : number ? number - 1 : NO_COLUMN;
    if (!wanted && !heading && all.wide_rows < 2)
        column = EVERY_COLUMN;
    else if (!wanted && !heading)
        AF_TRY(find_words(all, &column, error));
    if (column == NO_COLUMN || column >= all.width)
        return ask_for_column(all, wanted, error);
    for (const af_csv_field *at = all.first; at < all.end; at++)
        if (at != heading && (column == EVERY_COLUMN || at->column == column))
            AF_TRY(af_dictionary_add(&file->names, af_text_bytes(at->text), NULL, error));
    int64_t count = file->names.keys.length;
    (void)snprintf(file->account, sizeof file->account,
                   column == EVERY_COLUMN || all.width == 1 ? "%" PRId64 " name%s"
                                                            : "%" PRId64 " name%s from column %ld",
                   count, count == 1 ? "" : "s", column + 1);
    return ANNFEED_OK;
}

annfeed_status annfeed_gene_file_read_column(const char *path, const char *column,
                                             annfeed_gene_file **file, annfeed_error *error)
{
    AF_TRY(AF_NEW(*file, 1, error));
    (*file)->names.keys = AF_STRINGS;
    af_csv csv = {0};
    annfeed_status status = af_csv_read(path, &csv, error);
    if (status == ANNFEED_OK && csv.fields.size > 0)
        status = take_names(measure(&csv), column, *file, error);
    if (status == ANNFEED_OK && (*file)->names.keys.length == 0)
        status = af_fail(error, ANNFEED_ERROR_FORMAT, "it lists no genes; put a name on each line");
    af_buffer_free(&csv.text);
    af_buffer_free(&csv.fields);
    if (status != ANNFEED_OK) {
        annfeed_gene_file_free(*file);
        *file = NULL;
    }
    return af_in_context(status, error, "%s", path);
}

annfeed_status annfeed_gene_file_read(const char *path, annfeed_gene_file **file,
                                      annfeed_error *error)
{
    return annfeed_gene_file_read_column(path, NULL, file, error);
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
