/* The rows of a table of barcodes or features, one at a time, however it was saved. Messages name
 * the file. */
#ifndef AF_SHUFFLE_MTX_TABLE_H
#define AF_SHUFFLE_MTX_TABLE_H

#include "gene_file/csv.h"
#include "shuffle/mtx/lines.h"

/* The columns that count, in their usual order. A barcode is an id. */
typedef enum {
    AF_MTX_ID,
    AF_MTX_SYMBOL,
    AF_MTX_TYPE,
    AF_MTX_ROLES
} af_mtx_role;

enum {
    AF_MTX_TABLE_COLUMNS = 16 /* no further one is looked at */
};

/* The zero value can be closed, as can what a failed call leaves. */
typedef struct {
    /* The row at hand: its fields, which are "" where it has none. */
    const char *fields[AF_MTX_TABLE_COLUMNS];
    int width;
    int line; /* 0 after the last */

    const char *path, *name; /* borrowed */
    af_lines lines;
    af_csv csv;
    size_t next_field;
    int columns[AF_MTX_ROLES];
} af_mtx_table;

/* Sets `rows` to how many it has. Where that is a few more than `expected`, and the last of those
 * looks like a header, they are passed over and not counted. */
AF_MUST_USE annfeed_status af_mtx_table_open(const char *path, const char *name, int64_t expected,
                                             af_mtx_table *table, int64_t *rows,
                                             annfeed_error *error);
AF_MUST_USE annfeed_status af_mtx_table_next(af_mtx_table *table, annfeed_error *error);
void af_mtx_table_close(af_mtx_table *table);

/* Whether its letters and digits, in lower case, are that word. */
bool af_is_spelled(const char *text, const char *word);

static inline const char *af_mtx_table_field(const af_mtx_table *table, af_mtx_role role)
{
    return table->fields[table->columns[role]];
}

#endif
