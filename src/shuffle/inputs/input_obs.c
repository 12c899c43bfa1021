#include "shuffle/inputs/input_obs.h"

#include "base/option_names.h"
#include "base/suggestions.h"

static const char *new_name(annfeed_renames renames, const char *name)
{
    for (size_t i = 0; i < renames.count; i++) {
        if (strcmp(renames.items[i].from, name) == 0)
            return renames.items[i].to;
    }
    return name;
}

static bool is_wanted(annfeed_selection columns, const char *name)
{
    return !columns.only ||
           af_names_find(&(af_names){(char **)columns.names, columns.count}, name) >= 0;
}

static annfeed_status list_stored_names(annfeed_renames renames, annfeed_selection columns,
                                        af_names *stored, annfeed_error *error)
{
    for (size_t i = 0; columns.only && i < columns.count; i++) {
        const char *name = columns.names[i];
        if (strcmp(new_name(renames, name), name) == 0)
            AF_TRY(af_names_add(stored, name, error));
        for (size_t at = 0; at < renames.count; at++) {
            if (strcmp(renames.items[at].to, name) == 0)
                AF_TRY(af_names_add(stored, renames.items[at].from, error));
        }
    }
    return ANNFEED_OK;
}

/* A column with the name of the index would be stored in its place. */
static annfeed_status check_free(const af_dataframe *obs, const char *name, af_option option,
                                 annfeed_error *error)
{
    bool is_source = strcmp(name, AF_SOURCE_COLUMN) == 0;
    if (!is_source && !(obs->index_name && strcmp(name, obs->index_name) == 0))
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_ARGUMENT, "%s: %s cannot change \"%s\", which %s; %s",
                   obs->label, af_option_name(option), name,
                   is_source ? "names each row's input" : "is the name of its index",
                   "choose another name");
}

static annfeed_status check_rename(const af_dataframe *obs, annfeed_renames renames,
                                   annfeed_rename rename, annfeed_error *error)
{
    if (af_names_find(&obs->available, rename.from) < 0 || strcmp(rename.from, rename.to) == 0)
        return ANNFEED_OK;
    bool is_source = strcmp(rename.from, AF_SOURCE_COLUMN) == 0;
    AF_TRY(check_free(obs, is_source ? rename.from : rename.to, AF_OPTION_RENAME_OBS, error));
    for (size_t i = 0; i < obs->available.count; i++) {
        const char *other = obs->available.items[i];
        if (strcmp(other, rename.from) != 0 && strcmp(new_name(renames, other), rename.to) == 0)
            return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                           "%s: with %s both \"%s\" and \"%s\" would be called \"%s\"; give one of "
                           "them another name",
                           obs->label, af_option_name(AF_OPTION_RENAME_OBS), rename.from, other,
                           rename.to);
    }
    return ANNFEED_OK;
}

static annfeed_status rename_all(annfeed_renames renames, af_names *names, annfeed_error *error)
{
    for (char **name = names->items; name < names->items + names->count; name++) {
        const char *chosen = new_name(renames, *name);
        if (chosen == *name)
            continue;
        char *copy;
        AF_TRY(AF_KEEP(copy, af_copy_string(chosen), error));
        free(*name);
        *name = copy;
    }
    return ANNFEED_OK;
}

static annfeed_status set_source_aside(af_dataframe *obs, af_names *set_aside, annfeed_error *error)
{
    int64_t own = af_names_find(&obs->names, AF_SOURCE_COLUMN);
    if (own < 0)
        return ANNFEED_OK;
    char **name = &obs->names.items[own];
    do {
        char *longer;
        AF_TRY(AF_KEEP(longer, af_format("original_%s", *name), error));
        free(*name);
        *name = longer;
    } while (af_names_find(&obs->available, *name) >= 0);
    return af_names_include(set_aside, *name, error);
}

static annfeed_status assign(af_dataframe *obs, annfeed_constants constants,
                             annfeed_selection columns, annfeed_error *error)
{
    for (size_t i = 0; i < constants.count; i++) {
        const annfeed_constant *constant = &constants.items[i];
        AF_TRY(check_free(obs, constant->column, AF_OPTION_ASSIGN, error));
        AF_TRY(af_names_include(&obs->available, constant->column, error));
        if (is_wanted(columns, constant->column))
            AF_TRY(af_dataframe_set_constant(obs, constant->column, constant->value, error));
    }
    return ANNFEED_OK;
}

annfeed_status af_input_obs_open(const af_input *input, const af_input_part *part,
                                 annfeed_renames renames, annfeed_selection columns,
                                 af_names *set_aside, af_dataframe **obs, annfeed_error *error)
{
    renames.count = part->is_base ? 0 : renames.count;
    af_names stored = {0};
    annfeed_status status;
    AF_CHECK(list_stored_names(renames, columns, &stored, error));
    AF_CHECK(af_dataframe_open(part->owner.tree, part->owner.root, "obs",
                               columns.only ? af_only(&stored) : columns, obs, error));
    for (size_t i = 0; i < renames.count; i++)
        AF_CHECK(check_rename(*obs, renames, renames.items[i], error));
    AF_CHECK(rename_all(renames, &(*obs)->names, error));
    AF_CHECK(rename_all(renames, &(*obs)->available, error));
    AF_CHECK(assign(*obs, input->given.assign, columns, error));
    /* A collection's rows already say where they came from. */
    if (!is_wanted(columns, AF_SOURCE_COLUMN) || af_keeps_sources(input, *obs))
        goto done;
    if (set_aside)
        AF_CHECK(set_source_aside(*obs, set_aside, error));
    const char *label = input->given.label;
    annfeed_values text = {ANNFEED_STRING, 1, label,
                           .offsets = (int64_t[]){0, (int64_t)strlen(label)}};
    status = af_dataframe_set_constant(*obs, AF_SOURCE_COLUMN, text, error);
done:
    af_names_free(&stored);
    return status;
}

/* An input that already has the new name needs none, so one dict can serve every append. */
static annfeed_status check_used(const af_inputs *inputs, annfeed_rename rename,
                                 annfeed_error *error)
{
    const af_input_part *lacking = NULL;
    for (size_t i = inputs->base_parts; i < inputs->part_count && !lacking; i++) {
        if (af_names_find(&inputs->parts[i].obs->available, rename.to) < 0)
            lacking = &inputs->parts[i];
    }
    af_suggestions found = {.wanted = af_text_bytes(rename.from)};
    for (size_t i = inputs->base_parts; lacking && i < inputs->part_count; i++) {
        af_location owner = inputs->parts[i].owner;
        af_dataframe *stored;
        AF_TRY(af_dataframe_open(owner.tree, owner.root, "obs", AF_NO_COLUMNS, &stored, error));
        lacking = af_names_find(&stored->available, rename.from) < 0 ? lacking : NULL;
        af_suggest_names(&found, &stored->available);
        af_dataframe_release(stored);
    }
    if (!lacking)
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                   "%s: %s names the column \"%s\", which no input has; %s", lacking->obs->label,
                   af_option_name(AF_OPTION_RENAME_OBS), rename.from, af_suggestions_text(&found));
}

annfeed_status af_check_renames_used(const af_inputs *inputs, annfeed_renames renames,
                                     annfeed_error *error)
{
    for (size_t i = 0; i < renames.count; i++) {
        const annfeed_rename *rename = &renames.items[i];
        if (strcmp(new_name(renames, rename->from), rename->to) != 0)
            return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                           "%s gives the column \"%s\" two names; leave one out",
                           af_option_name(AF_OPTION_RENAME_OBS), rename->from);
        AF_TRY(check_used(inputs, *rename, error));
    }
    return ANNFEED_OK;
}
