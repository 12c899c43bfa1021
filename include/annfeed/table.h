/* Tables (obs, var) that are read on demand, and the frames read from them. */
#ifndef ANNFEED_TABLE_H
#define ANNFEED_TABLE_H

#include "annfeed/common.h"

/* The data frames of one or more datasets, stacked, with one type for each column. */
typedef struct annfeed_table annfeed_table;

/* Some rows of a table, in memory. */
typedef struct annfeed_frame annfeed_frame;

typedef enum {
    ANNFEED_COLUMN_PLAIN,
    ANNFEED_COLUMN_NULLABLE,    /* its values carry `missing` */
    ANNFEED_COLUMN_CATEGORICAL, /* its values are int32 codes; -1 is missing */
} annfeed_column_kind;

typedef struct {
    const char *name;
    annfeed_column_kind kind;
    annfeed_dtype dtype;
    bool missing_is_nan;       /* nullable strings: pandas' "str" rather than "string" */
    bool ordered;              /* categorical */
    annfeed_values categories; /* categorical */
} annfeed_column;

ANNFEED_API int64_t annfeed_table_row_count(const annfeed_table *table);
ANNFEED_API size_t annfeed_table_column_count(const annfeed_table *table);
ANNFEED_API const annfeed_column *annfeed_table_column(const annfeed_table *table, size_t column);

/* Describes the row names, which are always strings. Its name is NULL when they have none. */
ANNFEED_API const annfeed_column *annfeed_table_index(const annfeed_table *table);

ANNFEED_API annfeed_status annfeed_table_read(const annfeed_table *table, int64_t first_row,
                                              int64_t row_count, annfeed_frame **frame,
                                              annfeed_error *error);
ANNFEED_API void annfeed_table_free(annfeed_table *table);

ANNFEED_API annfeed_values annfeed_frame_index(const annfeed_frame *frame);
ANNFEED_API annfeed_values annfeed_frame_column(const annfeed_frame *frame, size_t column);
ANNFEED_API void annfeed_frame_free(annfeed_frame *frame);

/* A date or a duration, as pandas prints it. */
ANNFEED_API void annfeed_format_time(int64_t time, annfeed_dtype dtype, char text[64]);

#endif
