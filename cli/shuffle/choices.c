#include "shuffle/choices.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "output/text.h"

/* Zeroed. */
static void *allocate(cli_choices *choices, size_t count, size_t size)
{
    void *memory = cli_allocated(calloc(count + 1, size));
    cli_list_add(&choices->allocations, memory);
    return memory;
}

/* Copies the text up to the first of `ends` that no backslash precedes, and moves past it. */
static char *take_until(cli_choices *choices, const char **text, const char *ends)
{
    char *word = allocate(choices, strlen(*text), 1);
    for (char *next = word; **text && !strchr(ends, **text);) {
        *text += **text == '\\';
        if (**text)
            *next++ = *(*text)++;
    }
    return word;
}

static bool take_sign(const char **text, const char *sign)
{
    bool is_next = strncmp(*text, sign, strlen(sign)) == 0;
    *text += is_next ? strlen(sign) : 0;
    return is_next;
}

static bool take_match(cli_choices *choices, const char **text, annfeed_match *match)
{
    const char **target = take_sign(text, "=")    ? &match->value
                          : take_sign(text, ">=") ? &match->start
                          : take_sign(text, "<")  ? &match->stop
                                                  : NULL;
    match->is_range = target != &match->value;
    bool is_empty = **text == '\0' || **text == '&';
    if (!target || (match->is_range && (is_empty || **text == '=')))
        return false;
    *target = is_empty ? NULL : take_until(choices, text, "&");
    return true;
}

static annfeed_condition parse_condition(cli_choices *choices, const char *flag, const char *given)
{
    const char **columns = (const char **)allocate(choices, strlen(given), sizeof *columns);
    annfeed_match *matches = allocate(choices, strlen(given), sizeof *matches);
    size_t count = 0;
    const char *text = given;
    do {
        columns[count] = take_until(choices, &text, "=<>&");
        if (!*columns[count] || !take_match(choices, &text, &matches[count++]))
            CLI_REFUSE("%s takes COLUMN=VALUE, COLUMN>=START or COLUMN<STOP, or several joined by "
                       "&, not '%s'; in a value, write & as \\&",
                       flag, given);
    } while (take_sign(&text, "&"));
    return (annfeed_condition){columns, count, matches, 1};
}

/* Values of the same columns are alternatives, while every bound must hold. */
static bool are_alternatives(const annfeed_condition *a, const annfeed_condition *b)
{
    bool has_value = false;
    for (size_t i = 0; i < a->column_count; i++) {
        if (a->column_count != b->column_count || strcmp(a->columns[i], b->columns[i]) != 0)
            return false;
        has_value |= !a->matches[i].is_range || !b->matches[i].is_range;
    }
    return has_value;
}

static annfeed_conditions parse_conditions(cli_choices *choices, const char *flag, cli_list given)
{
    annfeed_condition *items = allocate(choices, given.count, sizeof *items);
    size_t count = 0;
    for (size_t i = 0; i < given.count; i++) {
        annfeed_condition next = parse_condition(choices, flag, given.items[i]);
        annfeed_condition *group = items;
        while (group < items + count && !are_alternatives(group, &next))
            group++;
        size_t size = next.column_count * sizeof *next.matches;
        if (group == items + count)
            items[count++] = (annfeed_condition){next.columns, next.column_count,
                                                 allocate(choices, given.count - i, size), 0};
        memcpy((char *)group->matches + group->alternative_count++ * size, next.matches, size);
    }
    return (annfeed_conditions){items, count};
}

static annfeed_renames parse_renames(cli_choices *choices)
{
    annfeed_rename *items = allocate(choices, choices->renames.count, sizeof *items);
    for (size_t i = 0; i < choices->renames.count; i++) {
        const char *text = choices->renames.items[i];
        items[i].from = take_until(choices, &text, "=");
        if (!*items[i].from || !take_sign(&text, "=") || !*text)
            CLI_REFUSE("--rename-obs takes OLD=NEW, not '%s'", choices->renames.items[i]);
        items[i].to = take_until(choices, &text, "");
    }
    return (annfeed_renames){items, choices->renames.count};
}

/* A number only if nothing is lost by that, so "007" and "1.10" stay text. */
static annfeed_values parse_value(cli_choices *choices, const char *given)
{
    int64_t *numbers = allocate(choices, 2, sizeof *numbers);
    annfeed_values value = {ANNFEED_INT64, *given != '\0', .data = numbers};
    *numbers = strtoll(given, NULL, 10);
    if (!*given || strcmp(cli_format("%" PRId64, *numbers).text, given) == 0)
        return value;
    double real = strtod(given, NULL);
    bool is_true = strcasecmp(given, "true") == 0;
    if (is_true || strcasecmp(given, "false") == 0) {
        value.dtype = ANNFEED_BOOL;
        memcpy(numbers, &is_true, sizeof is_true);
    } else if (isfinite(real) && (strcmp(cli_format("%.15g", real).text, given) == 0 ||
                                  strcmp(cli_format("%.1f", real).text, given) == 0)) {
        value.dtype = ANNFEED_FLOAT64;
        memcpy(numbers, &real, sizeof real);
    } else {
        value = (annfeed_values){ANNFEED_STRING, 1, take_until(choices, &given, ""),
                                 .offsets = numbers};
        numbers[0] = 0;
        numbers[1] = (int64_t)strlen(value.data);
    }
    return value;
}

static annfeed_constant parse_constant(cli_choices *choices, const char *given, const char *text)
{
    const char *column = take_until(choices, &text, ":=");
    if (*text == ':')
        CLI_REFUSE("--assign %s: '%s' is not one of the inputs", given, column);
    if (!*column || !take_sign(&text, "="))
        CLI_REFUSE("--assign takes [FILE:]COLUMN=VALUE, not '%s'", given);
    return (annfeed_constant){column, parse_value(choices, text)};
}

static void add_constant(cli_choices *choices, annfeed_shuffle_input *input,
                         annfeed_constant constant)
{
    size_t count = input->assign.count;
    annfeed_constant *items = allocate(choices, count + 1, sizeof *items);
    for (size_t i = 0; i < count; i++)
        items[i] = input->assign.items[i];
    items[count] = constant;
    input->assign = (annfeed_constants){items, count + 1};
}

/* A path may hold a ':' of its own, so each is tried as the divider. */
static void assign(cli_choices *choices, const char *given, cli_input_index *index)
{
    bool found = false;
    for (const char *sign = strchr(given, ':'); sign && !found; sign = strchr(sign + 1, ':')) {
        char *file = allocate(choices, (size_t)(sign - given), 1);
        memcpy(file, given, (size_t)(sign - given));
        size_t count;
        const cli_named_input *named = cli_find_inputs(index, file, &count);
        for (size_t i = 0; i < count; i++)
            add_constant(choices, named[i].input, parse_constant(choices, given, sign + 1));
        found = count > 0;
    }
    if (found)
        return;
    annfeed_constant constant = parse_constant(choices, given, given);
    size_t count;
    if (strchr(strchr(given, '=') + 1, '=') && cli_find_inputs(index, constant.column, &count))
        CLI_REFUSE("--assign %s: put a colon after the file, as in FILE:COLUMN=VALUE", given);
    for (size_t i = 0; i < index->count; i++)
        add_constant(choices, &index->inputs[i], constant);
}

void cli_parse_threshold(const char *name, const char *value, void *threshold)
{
    char *end;
    double number = strtod(value, &end);
    if (end == value || *end || !isfinite(number) || number < 0)
        CLI_REFUSE("%s takes a number that is not negative, not '%s'", name, value);
    *(double *)threshold = number;
}

void cli_choices_apply(cli_choices *choices, cli_input_index *index,
                       annfeed_shuffle_options *options)
{
    options->filter.where = parse_conditions(choices, "--where", choices->where);
    options->filter.exclude = parse_conditions(choices, "--exclude", choices->exclude);
    options->rename_obs = parse_renames(choices);
    for (size_t i = 0; i < choices->constants.count; i++)
        assign(choices, choices->constants.items[i], index);
}

void cli_choices_free(cli_choices *choices)
{
    for (size_t i = 0; i < choices->allocations.count; i++)
        free((void *)choices->allocations.items[i]);
    const cli_list lists[] = {choices->where, choices->exclude, choices->renames,
                              choices->constants, choices->allocations};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        free((void *)lists[i].items);
}
