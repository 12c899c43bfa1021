/* An annfeed_row_filter, applied to a table. Its rules are those of `where`, then of `exclude`. */
#ifndef AF_JOIN_COLUMNS_FILTER_H
#define AF_JOIN_COLUMNS_FILTER_H

#include "annfeed/row_filter.h"
#include "join/columns/table.h"

typedef struct af_filter af_filter;

static inline size_t af_rule_count(annfeed_row_filter filter)
{
    return filter.where.count + filter.exclude.count;
}

static inline const annfeed_condition *af_rule_at(annfeed_row_filter filter, size_t rule)
{
    size_t required = filter.where.count;
    return rule < required ? &filter.where.items[rule] : &filter.exclude.items[rule - required];
}

/* Borrows both. What a failed call leaves must be freed. For one thread at a time. */
AF_MUST_USE annfeed_status af_filter_create(const annfeed_table *table, annfeed_row_filter given,
                                            af_filter **filter, annfeed_error *error);

/* Sets a boolean for each row of the scan's block. `dropped` is NULL, or has a count for each rule,
 * to which a row is added if that rule is the first to drop it. */
AF_MUST_USE annfeed_status af_filter_apply(af_filter *filter, af_reader *reader,
                                           const af_table_scan *scan, uint8_t *kept,
                                           int64_t *dropped, annfeed_error *error);

/* Fails if a rule names a category or a text that no row has. Cheapest after the last block. */
AF_MUST_USE annfeed_status af_filter_check_known(af_filter *filter, af_reader *reader,
                                                 annfeed_error *error);
void af_filter_free(af_filter *filter);

#endif
