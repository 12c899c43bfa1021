/* Splits a small text file into fields: a list, or a table with commas, semicolons or tabs. */
#ifndef AF_GENE_FILE_CSV_H
#define AF_GENE_FILE_CSV_H

#include "base/memory.h"

typedef struct {
    const char *text; /* without its quotes and the spaces around it */
    int row;
    int column;
} af_csv_field;

typedef struct {
    af_buffer text;
    af_buffer fields; /* those that are not empty, in the file's order */
    int rows;         /* that were split so far */
} af_csv;

/* `csv` starts as zero, and its buffers are to be freed even after a failure. */
AF_MUST_USE annfeed_status af_csv_read(const char *path, af_csv *csv, annfeed_error *error);

/* For a file that is read in parts: adds the fields of the whole lines that are in `text`. */
AF_MUST_USE annfeed_status af_csv_split(af_csv *csv, annfeed_error *error);

/* Whether a file starts like that, which only af_csv_read takes. */
bool af_is_utf16(af_bytes start);

#endif
