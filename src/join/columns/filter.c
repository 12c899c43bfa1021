#include "join/columns/filter.h"

#include "join/columns/matches.h"

typedef struct {
    size_t width;
    af_column_matcher *columns;
    size_t match_count;
    af_match *matches;
    af_dictionary exact; /* the alternatives without a range, by their values' numbers */
    af_buffer ranged;    /* size_t: where each of the others begins among the matches */
    int32_t *key;
} rule;

struct af_filter {
    size_t required; /* the first rules */
    size_t count;
    rule *rules;
};

static af_bytes key_bytes(const rule *self)
{
    return (af_bytes){(const uint8_t *)self->key, self->width * sizeof *self->key};
}

static annfeed_status add_alternative(rule *self, const annfeed_match *given, size_t first,
                                      annfeed_error *error)
{
    bool has_range = false;
    for (size_t i = 0; i < self->width; i++) {
        af_match *match = &self->matches[first + i];
        AF_TRY(af_matcher_add(&self->columns[i], &given[first + i], match, error));
        has_range |= match->given->is_range;
        self->key[i] = match->listed;
    }
    return has_range ? af_buffer_append(&self->ranged, &first, sizeof first, error)
                     : af_dictionary_add(&self->exact, key_bytes(self), NULL, error);
}

static annfeed_status make_rule(const annfeed_table *table, const annfeed_condition *given,
                                rule *self, annfeed_error *error)
{
    if (given->column_count == 0)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "a condition must name at least one column");
    AF_TRY(AF_NEW(self->columns, given->column_count, error));
    self->width = given->column_count;
    self->match_count = self->width * given->alternative_count;
    self->exact.keys = AF_STRINGS;
    AF_TRY(AF_NEW(self->matches, self->match_count, error));
    AF_TRY(AF_NEW(self->key, self->width, error));
    for (size_t i = 0; i < self->width; i++)
        AF_TRY(af_matcher_open(table, given->columns[i], &self->columns[i], error));
    for (size_t first = 0; first < self->match_count; first += self->width)
        AF_TRY(add_alternative(self, given->matches, first, error));
    return ANNFEED_OK;
}

annfeed_status af_filter_create(const annfeed_table *table, annfeed_row_filter given,
                                af_filter **filter, annfeed_error *error)
{
    AF_TRY(AF_NEW(*filter, 1, error));
    af_filter *self = *filter;
    AF_TRY(AF_NEW(self->rules, af_rule_count(given), error));
    self->required = given.where.count;
    self->count = af_rule_count(given);
    for (size_t i = 0; i < self->count; i++)
        AF_TRY(make_rule(table, af_rule_at(given, i), &self->rules[i], error));
    return ANNFEED_OK;
}

static bool is_met(rule *self, int64_t row)
{
    bool is_listed = self->exact.keys.length > 0;
    for (size_t i = 0; i < self->width && is_listed; i++)
        is_listed = (self->key[i] = af_matcher_listed(&self->columns[i], row)) != AF_UNLISTED;
    bool met = is_listed && af_dictionary_find(&self->exact, key_bytes(self)) >= 0;
    const size_t *firsts = (const size_t *)self->ranged.data;
    for (size_t at = 0; at < self->ranged.size / sizeof *firsts && !met; at++) {
        met = true;
        for (size_t i = 0; i < self->width && met; i++)
            met = af_matcher_holds(&self->columns[i], &self->matches[firsts[at] + i], row);
    }
    return met;
}

annfeed_status af_filter_apply(af_filter *filter, af_reader *reader, const af_table_scan *scan,
                               uint8_t *kept, int64_t *dropped, annfeed_error *error)
{
    memset(kept, true, (size_t)scan->count);
    for (size_t number = 0; number < filter->count; number++) {
        rule *self = &filter->rules[number];
        for (size_t i = 0; i < self->width; i++)
            AF_TRY(af_matcher_read(&self->columns[i], reader, scan->part, scan->rows, scan->count,
                                   error));
        for (int64_t row = 0; row < scan->count; row++) {
            if (!kept[row] || is_met(self, row) == (number < filter->required))
                continue;
            kept[row] = false;
            if (dropped)
                dropped[number]++;
        }
    }
    return ANNFEED_OK;
}

annfeed_status af_filter_check_known(af_filter *filter, af_reader *reader, annfeed_error *error)
{
    for (rule *self = filter->rules; self < filter->rules + filter->count; self++) {
        for (size_t i = 0; i < self->match_count; i++)
            AF_TRY(af_matcher_check_known(&self->columns[i % self->width], reader,
                                          &self->matches[i], error));
    }
    return ANNFEED_OK;
}

void af_filter_free(af_filter *filter)
{
    if (!filter)
        return;
    for (size_t number = 0; number < filter->count; number++) {
        rule *self = &filter->rules[number];
        for (size_t i = 0; i < self->width; i++)
            af_matcher_free(&self->columns[i]);
        free(self->columns);
        free(self->matches);
        af_dictionary_free(&self->exact);
        af_buffer_free(&self->ranged);
        free(self->key);
    }
    free(filter->rules);
    free(filter);
}

annfeed_status annfeed_table_mask(const annfeed_table *table, annfeed_row_filter filter,
                                  uint8_t *mask, annfeed_error *error)
{
    af_filter *rules = NULL;
    af_reader reader = {0};
    annfeed_status status;
    AF_CHECK(af_filter_create(table, filter, &rules, error));
    for (af_table_scan scan = {.table = table}; af_table_scan_next(&scan); mask += scan.count)
        AF_CHECK(af_filter_apply(rules, &reader, &scan, mask, NULL, error));
    status = af_filter_check_known(rules, &reader, error);
done:
    af_filter_free(rules);
    af_reader_free(&reader);
    return status;
}
