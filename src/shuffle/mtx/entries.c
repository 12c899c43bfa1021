#include "shuffle/mtx/entries.h"

#include <strings.h>

#include "array/gather.h"
#include "shuffle/mtx/numbers.h"

static const char *skip_blanks(const char *at)
{
    while (*at == ' ' || *at == '\t')
        at++;
    return at;
}

static bool ends_line(char letter)
{
    return letter == '\n' || letter == '\r';
}

/* From `at` to the end of its line. */
static af_bytes rest_of_line(const char *at)
{
    size_t size = 0;
    while (!ends_line(at[size]))
        size++;
    return (af_bytes){(const uint8_t *)at, size};
}

static void leave_line(af_mtx_entries *self, const char *line_end)
{
    self->at = line_end + 1;
    self->at += *line_end == '\r' && self->at < self->end && *self->at == '\n';
    self->line++;
}

/* Leaves `at` at `end` only where the file ends. */
static annfeed_status refill(af_mtx_entries *self, annfeed_error *error)
{
    af_bytes text;
    if (self->at != self->end)
        return ANNFEED_OK;
    AF_TRY(af_lines_next(&self->lines, &text, error));
    self->at = (const char *)text.data;
    self->end = self->at + text.size;
    return ANNFEED_OK;
}

/* Goes on to the first letter of a line that is neither empty nor a comment. */
static annfeed_status find_content(af_mtx_entries *self, annfeed_error *error)
{
    for (;;) {
        AF_TRY(refill(self, error));
        if (self->at == self->end)
            return ANNFEED_OK;
        self->at = skip_blanks(self->at);
        if (*self->at != '%' && !ends_line(*self->at))
            return ANNFEED_OK;
        leave_line(self, self->at + rest_of_line(self->at).size);
    }
}

/* Takes the next word off the line if it is this one, in any case. */
static bool take_word(const char **at, const char *word)
{
    const char *start = skip_blanks(*at);
    size_t size = strlen(word);
    bool is_there = rest_of_line(start).size >= size && strncasecmp(start, word, size) == 0;
    *at = is_there ? start + size : *at;
    return is_there;
}

static annfeed_status read_banner(af_mtx_entries *self, annfeed_error *error)
{
    AF_TRY(refill(self, error));
    if (self->at == self->end)
        return af_fail(error, ANNFEED_ERROR_CORRUPT, "the file is empty");
    const char *at = self->at;
    (void)take_word(&at, "\xef\xbb\xbf");
    if (!take_word(&at, "%%MatrixMarket"))
        return af_fail(
            error, ANNFEED_ERROR_FORMAT,
            "it does not start with %%%%MatrixMarket; check that this is the right file");
    bool is_sparse = take_word(&at, "matrix") && take_word(&at, "coordinate");
    self->has_values = take_word(&at, "integer") || take_word(&at, "unsigned-integer") ||
                       take_word(&at, "real") || take_word(&at, "double");
    if (!is_sparse || !(self->has_values || take_word(&at, "pattern")) ||
        !take_word(&at, "general"))
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "\"%.*s\" is not the kind of matrix that 10x writes; write it as "
                       "\"coordinate integer general\" or \"coordinate real general\"",
                       AF_SHOW(rest_of_line(self->at)));
    leave_line(self, at + rest_of_line(at).size);
    return ANNFEED_OK;
}

/* A whole number and the blanks after it. Passes NULL on. */
static const char *take_whole(const char *at, int64_t *number)
{
    at = at ? af_parse_whole(at, number) : NULL;
    return at && (*at == ' ' || *at == '\t' || ends_line(*at)) ? skip_blanks(at) : NULL;
}

static annfeed_status read_sizes(af_mtx_entries *self, annfeed_error *error)
{
    AF_TRY(find_content(self, error));
    if (self->at == self->end)
        return af_fail(error, ANNFEED_ERROR_CORRUPT, "the file ends before the matrix's sizes");
    const char *at = take_whole(take_whole(self->at, &self->features), &self->cells);
    if (!(at = take_whole(at, &self->count)) || !ends_line(*at))
        return af_fail(error, ANNFEED_ERROR_CORRUPT,
                       "\"%.*s\" is not the numbers of features, cells and entries",
                       AF_SHOW(rest_of_line(self->at)));
    if (self->features > AF_MAX_LIST_ITEMS || self->cells > INT32_MAX)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "it has %" PRId64 " features and %" PRId64 " cells, and the limits are %d "
                       "and %d; split it",
                       self->features, self->cells, AF_MAX_LIST_ITEMS, INT32_MAX);
    if (self->count > 0 && (self->features == 0 || self->cells == 0))
        return af_fail(error, ANNFEED_ERROR_CORRUPT, "it has entries, but no place for any");
    self->header_line = self->line;
    self->left = self->count;
    leave_line(self, at);
    return ANNFEED_OK;
}

static annfeed_status check_end(af_mtx_entries *self, annfeed_error *error)
{
    if (self->left > 0)
        return ANNFEED_OK;
    AF_TRY(find_content(self, error));
    if (self->at == self->end)
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_CORRUPT,
                   "it goes on after the %" PRId64 " entries that its header announces",
                   self->count);
}

static annfeed_status read_header(const char *path, af_mtx_entries *self, annfeed_error *error)
{
    AF_TRY(af_lines_open(path, &self->lines, error));
    AF_TRY(read_banner(self, error));
    AF_TRY(read_sizes(self, error));
    return check_end(self, error);
}

annfeed_status af_mtx_entries_open(const char *path, const char *name, af_mtx_entries *entries,
                                   annfeed_error *error)
{
    *entries = (af_mtx_entries){name, .line = 1};
    return af_in_context(read_header(path, entries, error), error, "%s: line %" PRId64, name,
                         entries->line);
}

static const char *take_value(const char *text, double *value)
{
    int64_t whole;
    const char *at = af_parse_whole(text, &whole);
    *value = (double)whole;
    if (at && ends_line(*at))
        return at;
    at = af_parse_real(text, value);
    return at ? skip_blanks(at) : NULL;
}

static annfeed_status read_entry(af_mtx_entries *self, const af_records *records, int64_t number,
                                 annfeed_error *error)
{
    int64_t feature = 0, cell = 0;
    double value = 1;
    const char *at = take_whole(take_whole(self->at, &feature), &cell);
    at = at && self->has_values ? take_value(at, &value) : at;
    if (!at || !ends_line(*at))
        return af_fail(error, ANNFEED_ERROR_CORRUPT, "\"%.*s\" is not a feature, a cell and %s",
                       AF_SHOW(rest_of_line(self->at)), self->has_values ? "a value" : "no more");
    if (feature < 1 || feature > self->features || cell < 1 || cell > self->cells)
        return af_fail(error, ANNFEED_ERROR_CORRUPT,
                       "feature %" PRId64 " of cell %" PRId64
                       " is outside the matrix, whose header "
                       "has features 1 to %" PRId64 " and cells 1 to %" PRId64,
                       feature, cell, self->features, self->cells);
    ((int32_t *)records->fields[AF_MTX_CELL])[number] = (int32_t)(cell - 1);
    ((int32_t *)records->fields[AF_MTX_FEATURE])[number] = (int32_t)(feature - 1);
    ((float *)records->fields[AF_MTX_VALUE])[number] = (float)value;
    leave_line(self, at);
    return ANNFEED_OK;
}

static annfeed_status read_entries(af_mtx_entries *self, const af_records *records,
                                   annfeed_error *error)
{
    for (int64_t i = 0; i < records->count; i++, self->left--) {
        if (self->at == self->end || !af_is_digit(*self->at))
            AF_TRY(find_content(self, error));
        if (self->at == self->end)
            return af_fail(error, ANNFEED_ERROR_CORRUPT,
                           "the file ends after %" PRId64 " of the %" PRId64
                           " entries that its header announces",
                           self->count - self->left, self->count);
        AF_TRY(read_entry(self, records, i, error));
    }
    return check_end(self, error);
}

annfeed_status af_mtx_entries_read(af_mtx_entries *entries, int64_t most, af_records *records,
                                   annfeed_error *error)
{
    records->count = af_min(most, entries->left);
    return af_in_context(read_entries(entries, records, error), error, "%s: line %" PRId64,
                         entries->name, entries->line);
}

void af_mtx_entries_close(af_mtx_entries *entries)
{
    af_lines_close(&entries->lines);
}
