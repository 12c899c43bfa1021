/* Compares the values of one column with what a condition names. */
#ifndef AF_JOIN_COLUMNS_MATCHES_H
#define AF_JOIN_COLUMNS_MATCHES_H

#include "annfeed/row_filter.h"
#include "join/columns/table.h"

enum {
    AF_UNLISTED = -2,
    AF_LISTED_MISSING = -1
};

/* Holds every 64-bit integer, which a long double does not on Apple's processors. Equal numbers
 * have equal bytes. */
typedef struct {
    double nearest;
    double rest;
} af_exact_number;

/* A value, in a form that orders as the column does. */
typedef struct {
    af_bytes text;
    af_exact_number number;
} af_comparable;

/* An annfeed_match in the column's type. */
typedef struct {
    const annfeed_match *given;
    int32_t listed; /* its number among the values named, or AF_LISTED_MISSING */
    af_comparable start;
    af_comparable stop;
} af_match;

/* The zero value can be freed. */
typedef struct {
    const annfeed_table *table;
    size_t column;
    const annfeed_column *about;
    annfeed_dtype dtype;  /* of its values or categories */
    af_dictionary listed; /* the values named */
    af_buffer seen;       /* a boolean for each of those */
    int32_t *of_category; /* the same numbers */
    af_nullable_values entries;
    annfeed_values block; /* the rows at hand */
    af_buffer numbers;    /* int32: their numbers among the values named */
} af_column_matcher;

/* Fails, naming the nearest, if the table has no such column. */
AF_MUST_USE annfeed_status af_matcher_open(const annfeed_table *table, const char *name,
                                           af_column_matcher *matcher, annfeed_error *error);

/* Borrows `given`. All are added before the first row is read. */
AF_MUST_USE annfeed_status af_matcher_add(af_column_matcher *matcher, const annfeed_match *given,
                                          af_match *match, annfeed_error *error);

/* Makes ascending rows of one part the rows at hand. */
AF_MUST_USE annfeed_status af_matcher_read(af_column_matcher *matcher, af_reader *reader,
                                           size_t part, const int64_t *rows, int64_t count,
                                           annfeed_error *error);

static inline int32_t af_matcher_listed(const af_column_matcher *matcher, int64_t row)
{
    return ((const int32_t *)matcher->numbers.data)[row];
}

bool af_matcher_holds(const af_column_matcher *matcher, const af_match *match, int64_t row);

/* Fails, naming the nearest, if the match names a category or a text that the column lacks. Reads
 * the column only if the rows so far did not have it. */
AF_MUST_USE annfeed_status af_matcher_check_known(af_column_matcher *matcher, af_reader *reader,
                                                  const af_match *match, annfeed_error *error);
void af_matcher_free(af_column_matcher *matcher);

#endif
