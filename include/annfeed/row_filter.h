/* Choosing rows by their obs: the one rule behind a shuffle's filter and a collection's mask. */
#ifndef ANNFEED_ROW_FILTER_H
#define ANNFEED_ROW_FILTER_H

#include "annfeed/table.h"

/* What one column may hold. Each text is read in the column's type: "lung", "0.5", "true",
 * "2024-05-01 12:00:00" or "2 days 00:00:00". The zero value stands for a missing value. */
typedef struct {
    const char *value;
    bool is_range;     /* then `value` is not used. No range holds a missing value. */
    const char *start; /* the first that it holds, or NULL */
    const char *stop;  /* the first beyond it, or NULL */
} annfeed_match;

/* A row meets it if, for one of the alternatives, each of the columns matches. */
typedef struct {
    const char *const *columns;
    size_t column_count;
    const annfeed_match *matches; /* column_count for each alternative */
    size_t alternative_count;
} annfeed_condition;

typedef struct {
    const annfeed_condition *items;
    size_t count;
} annfeed_conditions;

typedef struct {
    annfeed_conditions where;   /* a row must meet all of these */
    annfeed_conditions exclude; /* and none of these */
} annfeed_row_filter;

/* Sets a byte for each row of the table: 1 if the filter keeps it, else 0. An unknown column is an
 * error, and so is a category or a text that the column does not have. */
ANNFEED_API annfeed_status annfeed_table_mask(const annfeed_table *table, annfeed_row_filter filter,
                                              uint8_t *mask, annfeed_error *error);

#endif
