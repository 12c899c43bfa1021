#include "gene_file/sheet.h"

#include <strings.h>

#define NO_DELIMITER '\r' /* which the text never holds */

typedef struct {
    const char *text;
    const char *at;
    char delimiter;
    af_buffer cell;
} scanner;

static const char *next_line(const char *at)
{
    at += strcspn(at, "\n");
    return *at ? at + 1 : at;
}

static bool is_comment_or_blank(const char *line)
{
    line += strspn(line, " \t");
    return strchr("#\n", *line) || strncmp(line, "```", 3) == 0;
}

/* Outside quotes. A tab wins, as cells between tabs often hold commas; else the first that comes.
 * A space counts only between quoted cells, as R's write.table has them. */
static char delimiter_of_line(const char *line)
{
    char first = 0;
    bool quoted = false;
    line += strspn(line, " ");
    const char *end = line + strcspn(line, "\n");
    while (end > line && strchr(" \t", end[-1]))
        end--;
    for (const char *at = line; at < end; at++) {
        quoted ^= *at == '"';
        if (quoted)
            continue;
        if (*at == '\t' && at > line)
            return '\t';
        if (at[0] == ' ' && at[1] == '#')
            break;
        if (!first && strchr(",;", *at))
            first = *at;
        if (!first && strncmp(at, "\" \"", 3) == 0)
            first = ' ';
    }
    return first;
}

/* The one that most lines use. */
static char vote_on_delimiter(const char *text)
{
    static const char candidates[] = "\t,; ";
    int64_t votes[sizeof candidates] = {0};
    for (const char *line = text; *line; line = next_line(line)) {
        const char *found = strchr(candidates, delimiter_of_line(line));
        if (found && *found && !is_comment_or_blank(line))
            votes[found - candidates]++;
    }
    size_t best = 0;
    for (size_t i = 1; candidates[i]; i++)
        best = votes[i] > votes[best] ? i : best;
    if (votes[best] == 0)
        return NO_DELIMITER;
    return candidates[best];
}

/* Excel may name the delimiter in a first line of its own. */
static void choose_delimiter(scanner *scan)
{
    const char *line = scan->at + (*scan->at == '"');
    if (strncasecmp(line, "sep=", 4) == 0 && !strchr("\n\"", line[4]) && (uint8_t)line[4] < 0x80) {
        scan->delimiter = line[4];
        scan->at = next_line(line);
    } else {
        scan->delimiter = vote_on_delimiter(scan->at);
    }
}

static annfeed_status fail_quote(const scanner *scan, const char *quote, annfeed_error *error)
{
    size_t line = 1;
    for (const char *at = scan->text; at < quote; at++)
        line += *at == '\n';
    return af_fail(error, ANNFEED_ERROR_FORMAT,
                   "line %zu: the quotes do not pair up; close or remove the one there", line);
}

static bool ends_cell(const scanner *scan)
{
    const char *at = scan->at;
    bool comment = *at == '#' && at > scan->text && strchr(" \t", at[-1]) && strchr(" \n", at[1]);
    return *at == '\0' || *at == '\n' || *at == scan->delimiter || comment;
}

static void skip_spaces(scanner *scan)
{
    while (!ends_cell(scan) && strchr(" \t", *scan->at))
        scan->at++;
}

static annfeed_status scan_quoted(scanner *scan, annfeed_error *error)
{
    const char *quote = scan->at++;
    for (; scan->at[0] != '"' || scan->at[1] == '"'; scan->at++) {
        if (*scan->at == '\0')
            return fail_quote(scan, quote, error);
        scan->at += *scan->at == '"';
        AF_TRY(af_buffer_append(&scan->cell, scan->at, 1, error));
    }
    scan->at++;
    skip_spaces(scan);
    return ends_cell(scan) ? ANNFEED_OK : fail_quote(scan, quote, error);
}

static af_bytes trimmed(af_bytes cell)
{
    while (cell.size > 0 && strchr(" \t\n", cell.data[cell.size - 1]))
        cell.size--;
    while (cell.size > 0 && strchr(" \t\n", cell.data[0]))
        cell = (af_bytes){cell.data + 1, cell.size - 1};
    return cell;
}

/* An apostrophe opens a quote, or alone keeps a spreadsheet from making a date of MARCH1. */
static af_bytes without_apostrophes(af_bytes cell)
{
    if (cell.size < 2 || cell.data[0] != '\'')
        return cell;
    return trimmed((af_bytes){cell.data + 1, cell.size - 1 - (cell.data[cell.size - 1] == '\'')});
}

static annfeed_status scan_cell(scanner *scan, af_bytes *cell, annfeed_error *error)
{
    AF_TRY(af_buffer_resize(&scan->cell, 0, error));
    skip_spaces(scan);
    /* ="MARCH1" is another guard against dates. */
    scan->at += strncmp(scan->at, "=\"", 2) == 0;
    if (*scan->at == '"')
        AF_TRY(scan_quoted(scan, error));
    for (; !ends_cell(scan); scan->at++)
        AF_TRY(af_buffer_append(&scan->cell, scan->at, 1, error));
    *cell = without_apostrophes(trimmed(af_buffer_bytes(&scan->cell)));
    return ANNFEED_OK;
}

static annfeed_status scan_row(scanner *scan, af_sheet *sheet, annfeed_error *error)
{
    int64_t before = sheet->cells.length;
    for (int64_t empty = 0;; scan->at++) {
        af_bytes cell;
        AF_TRY(scan_cell(scan, &cell, error));
        for (; cell.size > 0 && empty > 0; empty--)
            AF_TRY(af_values_append(&sheet->cells, af_text_bytes(""), error));
        if (cell.size > 0)
            AF_TRY(af_values_append(&sheet->cells, cell, error));
        else
            empty++;
        if (*scan->at != scan->delimiter)
            break;
    }
    if (sheet->cells.length == before)
        return ANNFEED_OK;
    AF_TRY(af_buffer_append(&sheet->ends, &sheet->cells.length, sizeof(int64_t), error));
    sheet->rows++;
    return ANNFEED_OK;
}

annfeed_status af_sheet_parse(const char *text, af_sheet *sheet, annfeed_error *error)
{
    *sheet = (af_sheet){.cells = AF_STRINGS};
    scanner scan = {.text = text, .at = text};
    choose_delimiter(&scan);
    annfeed_status status = ANNFEED_OK;
    for (; status == ANNFEED_OK && *scan.at; scan.at = next_line(scan.at))
        if (!is_comment_or_blank(scan.at))
            status = scan_row(&scan, sheet, error);
    af_buffer_free(&scan.cell);
    return status;
}

void af_sheet_free(af_sheet *sheet)
{
    af_values_free(&sheet->cells);
    af_buffer_free(&sheet->ends);
}

static int64_t first_cell(const af_sheet *sheet, int64_t row)
{
    return row > 0 ? ((const int64_t *)sheet->ends.data)[row - 1] : 0;
}

int64_t af_sheet_width(const af_sheet *sheet, int64_t row)
{
    return first_cell(sheet, row + 1) - first_cell(sheet, row);
}

af_bytes af_sheet_cell(const af_sheet *sheet, int64_t row, int64_t column)
{
    annfeed_values cells = af_values_view(&sheet->cells);
    return column < af_sheet_width(sheet, row) ? af_item(&cells, first_cell(sheet, row) + column)
                                               : af_text_bytes("");
}
