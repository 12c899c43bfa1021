#include "shuffle/mtx/table.h"

#include <ctype.h>

#include "base/utf8.h"

enum {
    MAX_HEADER_ROWS = 8
};

typedef struct {
    const char *word;
    af_mtx_role role; /* AF_MTX_ROLES if the word does not tell */
    bool is_sure;     /* no gene or cell is called so */
} heading;

static const heading HEADINGS[] = {
    {"barcode", AF_MTX_ID, true},
    {"barcodes", AF_MTX_ID, true},
    {"cellbarcode", AF_MTX_ID, true},
    {"cellid", AF_MTX_ID, true},
    {"geneid", AF_MTX_ID, true},
    {"geneids", AF_MTX_ID, true},
    {"ensemblid", AF_MTX_ID, true},
    {"featureid", AF_MTX_ID, true},
    {"id", AF_MTX_ID, false},
    {"symbol", AF_MTX_SYMBOL, true},
    {"genename", AF_MTX_SYMBOL, true},
    {"genesymbol", AF_MTX_SYMBOL, true},
    {"genesymbols", AF_MTX_SYMBOL, true},
    {"featurename", AF_MTX_SYMBOL, true},
    {"name", AF_MTX_SYMBOL, false},
    {"featuretype", AF_MTX_TYPE, true},
    {"featuretypes", AF_MTX_TYPE, true},
    {"type", AF_MTX_TYPE, false},
    {"cell", AF_MTX_ROLES, false},
    {"cells", AF_MTX_ROLES, false},
    {"gene", AF_MTX_ROLES, false},
    {"genes", AF_MTX_ROLES, false},
    {"feature", AF_MTX_ROLES, false},
    {"features", AF_MTX_ROLES, false},
    {"index", AF_MTX_ROLES, false},
    {"x", AF_MTX_ROLES, false},
    {"v1", AF_MTX_ROLES, false},
    {"0", AF_MTX_ROLES, false},
};

bool af_is_spelled(const char *text, const char *word)
{
    for (; *text; text++) {
        if (isalnum((unsigned char)*text) && tolower((unsigned char)*text) != *word++)
            return false;
    }
    return !*word;
}

/* Or NULL. */
static const heading *find_heading(const char *text)
{
    for (const heading *each = HEADINGS; each < HEADINGS + AF_COUNT(HEADINGS); each++) {
        if (af_is_spelled(text, each->word))
            return each;
    }
    return NULL;
}

static bool has_heading(const af_mtx_table *self, bool must_be_sure)
{
    for (int column = 0; column < self->width; column++) {
        const heading *found = find_heading(self->fields[column]);
        if (found && (found->is_sure || !must_be_sure))
            return true;
    }
    return false;
}

static size_t field_count(const af_mtx_table *self)
{
    return self->csv.fields.size / sizeof(af_csv_field);
}

/* Leaves no fields only at the end. UTF-16 cannot be cut at a line feed's byte, so is read whole.
 */
static annfeed_status split_more(af_mtx_table *self, annfeed_error *error)
{
    af_csv *csv = &self->csv;
    self->next_field = csv->fields.size = 0;
    while (self->lines.file && csv->fields.size == 0) {
        af_bytes text;
        AF_TRY(af_in_context(af_lines_next(&self->lines, &text, error), error, "line %d",
                             csv->rows + 1));
        bool is_whole = csv->rows == 0 && af_is_utf16(text);
        csv->text.size = 0;
        AF_TRY(af_buffer_append(&csv->text, text.data, text.size, error));
        if (is_whole || text.size == 0)
            af_lines_close(&self->lines);
        AF_TRY(is_whole ? af_csv_read(self->path, csv, error) : af_csv_split(csv, error));
        if (csv->rows > INT32_MAX / 2)
            return af_fail(error, ANNFEED_ERROR_FORMAT, "it has over %d lines; split the sample",
                           INT32_MAX / 2);
    }
    return ANNFEED_OK;
}

static annfeed_status read_row(af_mtx_table *self, annfeed_error *error)
{
    if (self->next_field == field_count(self))
        AF_TRY(split_more(self, error));
    const af_csv_field *fields = (const af_csv_field *)self->csv.fields.data;
    for (int column = 0; column < AF_MTX_TABLE_COLUMNS; column++)
        self->fields[column] = "";
    self->width = 0;
    self->line = field_count(self) ? fields[self->next_field].row + 1 : 0;
    for (; self->next_field < field_count(self) && fields[self->next_field].row < self->line;
         self->next_field++) {
        const af_csv_field *field = &fields[self->next_field];
        if (field->column >= AF_MTX_TABLE_COLUMNS)
            continue;
        self->width = field->column + 1;
        af_bytes text = af_text_bytes(self->fields[field->column] = field->text);
        if (af_utf8_valid_size(text) < text.size)
            return af_fail(error, ANNFEED_ERROR_FORMAT,
                           "line %d: this is not UTF-8; save the table in that encoding",
                           self->line);
    }
    return ANNFEED_OK;
}

annfeed_status af_mtx_table_next(af_mtx_table *table, annfeed_error *error)
{
    return af_in_context(read_row(table, error), error, "%s", table->name);
}

static annfeed_status start_after(af_mtx_table *self, int64_t skipped, annfeed_error *error)
{
    af_mtx_table_close(self);
    *self = (af_mtx_table){.path = self->path, .name = self->name};
    AF_TRY(af_in_context(af_lines_open(self->path, &self->lines, error), error, "%s", self->name));
    for (int64_t i = 0; i < skipped; i++)
        AF_TRY(af_mtx_table_next(self, error));
    return ANNFEED_OK;
}

/* Counts the rows down to and with the header, and those after it. */
static annfeed_status count_rows(af_mtx_table *self, int64_t expected, int64_t *above,
                                 int64_t *rows, annfeed_error *error)
{
    bool may_be_header[MAX_HEADER_ROWS] = {false};
    int64_t count = 0;
    AF_TRY(start_after(self, 0, error));
    AF_TRY(af_mtx_table_next(self, error));
    for (*above = 0; self->line; count++) {
        if (count < MAX_HEADER_ROWS)
            may_be_header[count] = has_heading(self, false);
        if (count < MAX_HEADER_ROWS && has_heading(self, true))
            *above = count + 1;
        AF_TRY(af_mtx_table_next(self, error));
    }
    int64_t surplus = count - expected;
    if (surplus > 0 && surplus <= MAX_HEADER_ROWS && may_be_header[surplus - 1])
        *above = surplus;
    *rows = count - *above;
    return ANNFEED_OK;
}

/* Below a header, pandas numbers the rows from 0 and R from 1, in a column before the others. */
static annfeed_status find_numbering(af_mtx_table *self, int64_t above, int64_t rows,
                                     bool *is_numbered, annfeed_error *error)
{
    *is_numbered = true;
    AF_TRY(start_after(self, above, error));
    for (int64_t row = 0, first = 0; *is_numbered && row < rows; row++) {
        AF_TRY(af_mtx_table_next(self, error));
        char *end;
        int64_t number = strtoll(self->fields[0], &end, 10);
        first = row == 0 ? number == 1 : first;
        *is_numbered = end != self->fields[0] && !*end && number == first + row && *self->fields[1];
    }
    return ANNFEED_OK;
}

/* Gives the roles that a header names their columns. R leaves out the heading of the row names. */
static annfeed_status read_header(af_mtx_table *self, int64_t above, int *columns,
                                  annfeed_error *error)
{
    AF_TRY(start_after(self, above, error));
    int width = self->width;
    for (int column = width; column-- > 0;) {
        const heading *found = find_heading(self->fields[column]);
        if (found && found->role < AF_MTX_ROLES)
            columns[found->role] = column;
    }
    AF_TRY(af_mtx_table_next(self, error));
    for (int role = 0; role < AF_MTX_ROLES; role++)
        columns[role] += columns[role] >= 0 && self->width == width + 1;
    return ANNFEED_OK;
}

/* The other roles take the other columns, in order. */
static void fill_roles(int *columns, int next)
{
    for (int role = 0; role < AF_MTX_ROLES; role++) {
        while (next == columns[AF_MTX_ID] || next == columns[AF_MTX_SYMBOL] ||
               next == columns[AF_MTX_TYPE])
            next++;
        columns[role] = columns[role] < 0 ? next : columns[role];
    }
}

annfeed_status af_mtx_table_open(const char *path, const char *name, int64_t expected,
                                 af_mtx_table *table, int64_t *rows, annfeed_error *error)
{
    *table = (af_mtx_table){.path = path, .name = name};
    int64_t above;
    int columns[AF_MTX_ROLES] = {-1, -1, -1};
    bool is_numbered = false;
    AF_TRY(count_rows(table, expected, &above, rows, error));
    if (above > 0) {
        AF_TRY(read_header(table, above, columns, error));
        AF_TRY(find_numbering(table, above, *rows, &is_numbered, error));
    }
    fill_roles(columns, is_numbered);
    AF_TRY(start_after(table, above, error));
    memcpy(table->columns, columns, sizeof columns);
    return ANNFEED_OK;
}

void af_mtx_table_close(af_mtx_table *table)
{
    af_lines_close(&table->lines);
    af_buffer_free(&table->csv.text);
    af_buffer_free(&table->csv.fields);
}
