/* Parses a Matrix Market file of features by cells. Messages name the file and the line. */
#ifndef AF_SHUFFLE_MTX_ENTRIES_H
#define AF_SHUFFLE_MTX_ENTRIES_H

#include "extsort/sorter.h"
#include "shuffle/mtx/lines.h"

/* The fields of entries as af_records: two int32 from 0, and a float32. */
enum {
    AF_MTX_CELL,
    AF_MTX_FEATURE,
    AF_MTX_VALUE,
    AF_MTX_FIELDS
};

/* The zero value can be closed, as can what a failed call leaves. */
typedef struct {
    const char *name;               /* borrowed */
    int64_t features, cells, count; /* as the header says */
    int64_t header_line;
    int64_t left;
    bool has_values;

    af_lines lines;
    const char *at, *end;
    int64_t line;
} af_mtx_entries;

/* Reads the header. */
AF_MUST_USE annfeed_status af_mtx_entries_open(const char *path, const char *name,
                                               af_mtx_entries *entries, annfeed_error *error);

/* Gives the next `most`, or all that are left. With the last, it checks that the file ends. */
AF_MUST_USE annfeed_status af_mtx_entries_read(af_mtx_entries *entries, int64_t most,
                                               af_records *records, annfeed_error *error);
void af_mtx_entries_close(af_mtx_entries *entries);

#endif
