#include "join/columns/matches.h"

#include <errno.h>
#include <math.h>
#include <strings.h>

#include "anndata/columns/times.h"
#include "base/suggestions.h"

static const char *label_of(const af_column_matcher *matcher)
{
    const af_table_column *column = &matcher->table->columns[matcher->column];
    const af_column_part *part = column->parts + column->part_count - 1;
    while (!part->column)
        part--;
    return part->frame->label;
}

static const char *elsewhere(const annfeed_table *table)
{
    const af_dataframe *first = table->frames[0];
    const af_dataframe *last = table->frames[table->part_count - 1];
    bool has_others = first && last && strcmp(first->input, last->input) != 0;
    return has_others ? ", nor in any other input" : "";
}

annfeed_status af_matcher_open(const annfeed_table *table, const char *name,
                               af_column_matcher *matcher, annfeed_error *error)
{
    AF_TRY(af_table_require(table, (annfeed_selection){true, &name, 1}, error));
    int64_t column = af_names_find(&table->names, name);
    const af_table_column *joined = &table->columns[column];
    *matcher = (af_column_matcher){table, (size_t)column, &joined->about, joined->type.dtype,
                                   .listed.keys = AF_STRINGS};
    return ANNFEED_OK;
}

static bool is_categorical(const af_column_matcher *matcher)
{
    return matcher->about->kind == ANNFEED_COLUMN_CATEGORICAL;
}

/* Text in categories that have an order of their own. */
static bool orders_by_code(const af_column_matcher *matcher)
{
    return matcher->about->ordered && matcher->dtype == ANNFEED_STRING;
}

static af_exact_number exact_integer(af_wide_integer whole)
{
    double nearest = (double)whole;
    return (af_exact_number){nearest, (double)(whole - (af_wide_integer)nearest)};
}

static af_exact_number exact_real(double real)
{
    return (af_exact_number){.nearest = real + 0.0}; /* which makes the two zeros one */
}

static af_comparable comparable_at(const annfeed_values *values, int64_t index)
{
    af_bytes item = af_item(values, index);
    char kind = af_dtype_kind(values->dtype);
    if (kind == 'S')
        return (af_comparable){.text = item};
    if (af_dtype_is_time(values->dtype))
        return (af_comparable){.number = exact_integer((int64_t)af_load64(item.data))};
    if (kind == 'f') {
        double real;
        af_cast(item.data, values->dtype, &real, ANNFEED_FLOAT64, 1);
        return (af_comparable){.number = exact_real(real)};
    }
    int64_t whole;
    af_cast(item.data, values->dtype, &whole, ANNFEED_INT64, 1);
    return (af_comparable){.number =
                               kind == 'u' ? exact_integer((uint64_t)whole) : exact_integer(whole)};
}

/* Bytes that are equal where the values are. */
static af_bytes key_of(const af_column_matcher *matcher, const af_comparable *value)
{
    return matcher->dtype == ANNFEED_STRING
               ? value->text
               : (af_bytes){(const uint8_t *)&value->number, sizeof value->number};
}

static bool parse_time(const char *text, annfeed_dtype dtype, af_exact_number *number)
{
    af_wide_integer time;
    double fraction;
    if (!af_parse_time(text, dtype, &time, &fraction))
        return false;
    *number = exact_integer(time);
    number->rest += fraction;
    return true;
}

/* False unless it is all digits, and fits in 64 bits. */
static bool parse_integer(const char *text, af_exact_number *number)
{
    char *end;
    errno = 0;
    *number = strchr(text, '-') ? exact_integer(strtoll(text, &end, 10))
                                : exact_integer(strtoull(text, &end, 10));
    return errno == 0 && end != text && !*end;
}

/* As in NumPy, a number is first rounded to a column of floats, so that 0.1 finds 0.1. */
static bool parse_number(const char *text, annfeed_dtype dtype, af_exact_number *number)
{
    char kind = af_dtype_kind(dtype), *end;
    if (af_dtype_is_time(dtype))
        return parse_time(text, dtype, number);
    bool is_true = strcasecmp(text, "true") == 0;
    *number = exact_integer(is_true);
    if (is_true || strcasecmp(text, "false") == 0)
        return true;
    double real = strtod(text, &end);
    if (kind == 'f') {
        uint64_t rounded;
        af_cast(&real, ANNFEED_FLOAT64, &rounded, dtype, 1);
        *number = comparable_at(&(annfeed_values){dtype, 1, .data = &rounded}, 0).number;
    } else if (!parse_integer(text, number)) {
        *number = exact_real(real);
    }
    return end != text && !*end && !isnan(real) && kind != 'c';
}

static annfeed_status parse(const af_column_matcher *matcher, const char *text,
                            af_comparable *value, annfeed_error *error)
{
    *value = (af_comparable){.text = af_text_bytes(text)};
    if (matcher->dtype == ANNFEED_STRING || parse_number(text, matcher->dtype, &value->number))
        return ANNFEED_OK;
    char kind = af_dtype_kind(matcher->dtype);
    return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                   "%s: the column \"%s\" holds %s, which cannot be compared with \"%s\"; give %s",
                   label_of(matcher), matcher->about->name, annfeed_dtype_name(matcher->dtype),
                   text,
                   kind == 'M'   ? "a date without a time zone, such as 2024-05-01 12:00:00"
                   : kind == 'm' ? "a duration such as 2 days 12:00:00"
                   : kind == 'b' ? "true or false"
                   : kind == 'c' ? "another column"
                                 : "a number");
}

static annfeed_status suggest_values(af_suggestions *found, const annfeed_values *values,
                                     annfeed_error *error)
{
    af_nullable_values texts = {.values.dtype = values->dtype};
    annfeed_status status;
    AF_CHECK(af_values_extend(&texts.values, values, error));
    AF_CHECK(af_nullable_convert(&texts, ANNFEED_STRING, error));
    annfeed_values view = af_values_view(&texts.values);
    for (int64_t i = 0; i < view.length; i++) {
        if (!values->missing || !values->missing[i])
            af_suggest(found, af_item(&view, i));
    }
done:
    af_nullable_free(&texts);
    return status;
}

static annfeed_status fail_unknown(const af_column_matcher *matcher, af_suggestions *found,
                                   annfeed_error *error)
{
    if (is_categorical(matcher))
        AF_TRY(suggest_values(found, &matcher->about->categories, error));
    return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                   "%s: the column \"%s\" has no value \"%.*s\"%s; %s", label_of(matcher),
                   matcher->about->name, AF_SHOW(found->wanted), elsewhere(matcher->table),
                   af_suggestions_text(found));
}

static annfeed_status parse_bound(const af_column_matcher *matcher, const char *text,
                                  af_comparable *bound, annfeed_error *error)
{
    if (!text)
        return ANNFEED_OK;
    AF_TRY(parse(matcher, text, bound, error));
    if (orders_by_code(matcher)) {
        const af_dictionary *categories = &matcher->table->columns[matcher->column].categories;
        int32_t code = af_dictionary_find(categories, bound->text);
        bound->number = exact_integer(code);
        return code >= 0 ? ANNFEED_OK
                         : fail_unknown(matcher, &(af_suggestions){.wanted = bound->text}, error);
    }
    if (matcher->dtype != ANNFEED_STRING || !parse_number(text, ANNFEED_FLOAT64, &bound->number))
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                   "%s: the column \"%s\" is read as text, which does not order as the number %s "
                   "does; list the values, or store numbers in every input",
                   label_of(matcher), matcher->about->name, text);
}

annfeed_status af_matcher_add(af_column_matcher *matcher, const annfeed_match *given,
                              af_match *match, annfeed_error *error)
{
    *match = (af_match){given, .listed = AF_LISTED_MISSING};
    if (given->is_range) {
        AF_TRY(parse_bound(matcher, given->start, &match->start, error));
        return parse_bound(matcher, given->stop, &match->stop, error);
    }
    if (!given->value)
        return ANNFEED_OK;
    af_comparable value;
    AF_TRY(parse(matcher, given->value, &value, error));
    AF_TRY(af_dictionary_add(&matcher->listed, key_of(matcher, &value), &match->listed, error));
    bool is_new = (size_t)match->listed == matcher->seen.size;
    return is_new ? af_buffer_append(&matcher->seen, "", 1, error) : ANNFEED_OK;
}

static int32_t look_up(af_column_matcher *matcher, const annfeed_values *values, int64_t index)
{
    if ((values->missing && values->missing[index]) || af_is_nan(values, index))
        return AF_LISTED_MISSING;
    if (matcher->seen.size == 0)
        return AF_UNLISTED;
    af_comparable value = comparable_at(values, index);
    int32_t number = af_dictionary_find(&matcher->listed, key_of(matcher, &value));
    if (number < 0)
        return AF_UNLISTED;
    matcher->seen.data[number] = true;
    return number;
}

static annfeed_status look_up_categories(af_column_matcher *matcher, annfeed_error *error)
{
    const annfeed_values *categories = &matcher->about->categories;
    if (!is_categorical(matcher) || matcher->of_category)
        return ANNFEED_OK;
    AF_TRY(AF_NEW(matcher->of_category, categories->length, error));
    for (int64_t code = 0; code < categories->length; code++)
        matcher->of_category[code] = look_up(matcher, categories, code);
    return ANNFEED_OK;
}

annfeed_status af_matcher_read(af_column_matcher *matcher, af_reader *reader, size_t part,
                               const int64_t *rows, int64_t count, annfeed_error *error)
{
    AF_TRY(look_up_categories(matcher, error));
    AF_TRY(af_table_read_column(reader, matcher->table, matcher->column, part, rows, count,
                                &matcher->entries, error));
    AF_TRY(af_buffer_resize_items(&matcher->numbers, count, sizeof(int32_t), error));
    matcher->block = af_nullable_view(&matcher->entries);
    const int32_t *codes = matcher->block.data;
    int32_t *numbers = (int32_t *)matcher->numbers.data;
    for (int64_t i = 0; i < count; i++)
        numbers[i] = !matcher->of_category ? look_up(matcher, &matcher->block, i)
                     : codes[i] < 0        ? AF_LISTED_MISSING
                                           : matcher->of_category[codes[i]];
    return ANNFEED_OK;
}

static bool precedes(const af_column_matcher *matcher, af_comparable a, af_comparable b)
{
    if (matcher->dtype == ANNFEED_STRING && !orders_by_code(matcher))
        return af_compare_bytes(a.text, b.text) < 0;
    return a.number.nearest != b.number.nearest ? a.number.nearest < b.number.nearest
                                                : a.number.rest < b.number.rest;
}

bool af_matcher_holds(const af_column_matcher *matcher, const af_match *match, int64_t row)
{
    int32_t listed = af_matcher_listed(matcher, row);
    if (!match->given->is_range)
        return listed == match->listed;
    if (listed == AF_LISTED_MISSING)
        return false;
    af_comparable value = is_categorical(matcher) && !orders_by_code(matcher)
                              ? comparable_at(&matcher->about->categories,
                                              ((const int32_t *)matcher->block.data)[row])
                              : comparable_at(&matcher->block, row);
    return (!match->given->start || !precedes(matcher, value, match->start)) &&
           (!match->given->stop || precedes(matcher, value, match->stop));
}

annfeed_status af_matcher_check_known(af_column_matcher *matcher, af_reader *reader,
                                      const af_match *match, annfeed_error *error)
{
    bool has_labels = matcher->dtype == ANNFEED_STRING ||
                      (is_categorical(matcher) && matcher->dtype != ANNFEED_BOOL);
    AF_TRY(look_up_categories(matcher, error));
    if (!has_labels || match->listed < 0 || matcher->seen.data[match->listed])
        return ANNFEED_OK;
    af_suggestions found = {.wanted = af_text_bytes(match->given->value)};
    for (af_table_scan scan = {.table = matcher->table};
         !is_categorical(matcher) && af_table_scan_next(&scan);) {
        AF_TRY(af_matcher_read(matcher, reader, scan.part, scan.rows, scan.count, error));
        if (matcher->seen.data[match->listed])
            return ANNFEED_OK;
        AF_TRY(suggest_values(&found, &matcher->block, error));
    }
    return fail_unknown(matcher, &found, error);
}

void af_matcher_free(af_column_matcher *matcher)
{
    af_dictionary_free(&matcher->listed);
    af_buffer_free(&matcher->seen);
    free(matcher->of_category);
    af_nullable_free(&matcher->entries);
    af_buffer_free(&matcher->numbers);
}
