#include "shuffle/inputs/joined.h"

#include <strings.h>

#include "base/option_names.h"
#include "mudata/names.h"

typedef struct {
    const af_inputs *inputs;
    const annfeed_shuffle_options *options;
    af_joined *join;
    af_names warnings;
} joining;

const af_joined_matrix *af_joined_x(const af_joined *join)
{
    return af_names_find(&join->matrix_paths, "X") == 0 ? join->matrices : NULL;
}

bool af_joined_names_are_column(const af_joined *join)
{
    const annfeed_table *obs = join->tables[0];
    const char *name = annfeed_table_index(obs)->name;
    for (size_t i = 0; name && i < obs->part_count; i++) {
        if (!af_dataframe_column(obs->frames[i], name))
            return false;
    }
    return name != NULL;
}

static annfeed_status fail_name(const char *label, const char *element, const char *name,
                                const char *cause, const char *option, annfeed_error *error)
{
    return af_fail(
        error, ANNFEED_ERROR_FORMAT,
        "%s: %s \"%s\" cannot be stored in Zarr: %s; rename it, or choose what to keep with %s",
        label, element, name, cause, option);
}

const char *af_part_element(const af_input_part *part, const char *path)
{
    if (strcmp(path, "X") == 0)
        return part->x;
    bool has = af_names_find(&part->matrices, path) >= 0 || af_names_find(&part->frames, path) >= 0;
    return has ? path : NULL;
}

static const af_input_part *first_part(const af_inputs *inputs, const char *path, bool having)
{
    for (const af_input_part *part = inputs->parts; part < inputs->parts + inputs->part_count;
         part++) {
        if ((af_part_element(part, path) != NULL) == having)
            return part;
    }
    return NULL;
}

/* As anndata.concat, but raw stays if it is asked for by name, or the collection has it. */
static annfeed_status keep_or_warn(joining *work, const char *path, af_names *paths,
                                   annfeed_error *error)
{
    const af_input_part *having = first_part(work->inputs, path, true);
    const af_input_part *lacking = first_part(work->inputs, path, false);
    const char *label = having->owner.tree->label;
    if (strcmp(path, "X") == 0 && lacking)
        return af_fail(error, ANNFEED_ERROR_MISMATCH,
                       "%s: X: there is no such matrix, but %s has one; give inputs of one kind",
                       lacking->owner.tree->label, label);
    const char *name = strchr(path, '/');
    annfeed_error cause;
    if (name && af_zarr_check_name(name + 1, &cause) != ANNFEED_OK) {
        if (work->options->arrays.only || having->images)
            return fail_name(label, "the array", name + 1, cause.message,
                             af_option_name(AF_OPTION_ARRAYS), error);
        return af_names_print(&work->warnings, error,
                              "%s: %s is left out, since %s; rename it to keep it", label, path,
                              cause.message);
    }
    if (!lacking || having->is_base || work->options->arrays.only || strcmp(path, "raw/X") != 0)
        return af_names_add(paths, path, error);
    return af_names_print(&work->warnings, error,
                          "%s is in %s but not in %s, so raw is left out; name it in "
                          "%s to keep it, with empty rows there",
                          path, label, lacking->owner.tree->label,
                          af_option_name(AF_OPTION_ARRAYS));
}

static annfeed_status add_x_mark(af_joined *join, const af_input_part *part, const char *mark,
                                 annfeed_error *error)
{
    AF_TRY(af_names_include(&join->x_marks, mark, error));
    const char *first = join->x_marks.items[0];
    if (strcasecmp(mark, first) == 0)
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_MISMATCH,
                   "%s: its X is the modality \"%.*s\", and that of the data before it is "
                   "\"%.*s\"; choose the same one with %s, or give them the same name",
                   part->owner.tree->label, AF_SHOW(af_marked_modality(mark)),
                   AF_SHOW(af_marked_modality(first)), af_option_name(AF_OPTION_X));
}

static annfeed_status name_elements(joining *work, annfeed_error *error)
{
    const af_inputs *inputs = work->inputs;
    af_names matrices = {0};
    af_names frames = {0};
    annfeed_status status;
    AF_CHECK(af_names_add(&work->join->table_paths, "obs", error));
    if (first_part(inputs, "X", true))
        AF_CHECK(af_names_add(&matrices, "X", error));
    for (const af_input_part *part = inputs->parts; part < inputs->parts + inputs->part_count;
         part++) {
        for (size_t i = 0; i < part->matrices.count; i++)
            AF_CHECK(af_names_include(&matrices, part->matrices.items[i], error));
        for (size_t i = 0; i < part->frames.count; i++)
            AF_CHECK(af_names_include(&frames, part->frames.items[i], error));
        for (size_t i = 0; i < part->x_marks.count; i++)
            AF_CHECK(add_x_mark(work->join, part, part->x_marks.items[i], error));
    }
    for (size_t i = 0; i < matrices.count; i++)
        AF_CHECK(keep_or_warn(work, matrices.items[i], &work->join->matrix_paths, error));
    for (size_t i = 0; i < frames.count; i++) {
        const char *path = frames.items[i];
        if (af_names_find(&matrices, path) >= 0)
            AF_CHECK(af_fail(error, ANNFEED_ERROR_MISMATCH,
                             "%s: %s is a data frame in some inputs and an array in others; choose "
                             "what to keep with %s",
                             first_part(inputs, path, true)->owner.tree->label, path,
                             af_option_name(AF_OPTION_ARRAYS)));
        AF_CHECK(keep_or_warn(work, path, &work->join->table_paths, error));
    }
done:
    af_names_free(&matrices);
    af_names_free(&frames);
    return status;
}

static annfeed_status warn_of_mixed_values(joining *work, annfeed_error *error)
{
    const af_joined_matrix *x = af_joined_x(work->join);
    const char *whole = NULL;
    const char *fractional = NULL;
    for (size_t i = 0; x && i < work->join->part_count; i++) {
        const af_matrix_share *share = &x->shares[i];
        const char *label = share->dataset->matrix.label;
        whole = !whole && share->sample.has_whole_numbers_only ? label : whole;
        fractional = !fractional && share->sample.has_fractions ? label : fractional;
    }
    if (!whole || !fractional)
        return ANNFEED_OK;
    return af_names_print(&work->warnings, error,
                          "counts and normalised values are being mixed: %s holds whole "
                          "numbers and %s holds fractions; choose each file's matrix with %s",
                          whole, fractional, af_option_name(AF_OPTION_X));
}

static bool is_named_in_obs(const annfeed_shuffle_options *options, const char *column)
{
    af_names grouping = {(char **)options->groupby.names, options->groupby.count};
    return options->obs.only || af_names_find(&grouping, column) >= 0;
}

static annfeed_status omit_unstorable(const joining *work, const af_input_part *part,
                                      af_dataframe *frame, annfeed_error *error)
{
    bool is_obs = frame == part->obs;
    for (size_t i = frame->names.count; i-- > 0;) {
        annfeed_error cause;
        const char *name = frame->names.items[i];
        annfeed_status status = af_check_column_name(name, &cause);
        if (status == ANNFEED_ERROR_MEMORY)
            return af_fail_memory(error);
        if (status == ANNFEED_OK)
            continue;
        if (part->is_base || (is_obs && is_named_in_obs(work->options, name)))
            return fail_name(frame->label, "the column", name, cause.message,
                             af_option_name(is_obs ? AF_OPTION_OBS : AF_OPTION_ARRAYS), error);
        AF_TRY(af_dataframe_omit(frame, i, cause.message, "rename it", error));
    }
    return ANNFEED_OK;
}

static annfeed_status open_frame(const af_input_part *part, const char *path, af_dataframe **frame,
                                 annfeed_error *error)
{
    if (strcmp(path, "obs") == 0) {
        *frame = af_dataframe_retain(part->obs);
        return ANNFEED_OK;
    }
    /* A frame without columns makes all of them missing. */
    bool has = af_part_element(part, path) != NULL;
    AF_TRY(af_dataframe_open(part->owner.tree, part->owner.root, has ? path : "obs",
                             (annfeed_selection){.only = !has}, frame, error));
    return af_dataframe_check_rows(part->obs, path, (*frame)->row_count, error);
}

/* Whether `inner` would be stored in the place of `outer`, or within it where there is no room. */
static bool collides(const annfeed_column *outer, const char *inner)
{
    size_t at = 0;
    while (outer->name[at] &&
           (outer->name[at] == inner[at] ||
            (inner[at] && strchr("/\\", inner[at]) && strchr("/\\", outer->name[at]))))
        at++;
    if (outer->name[at] || !strchr("/\\", inner[at]))
        return false;
    static const char *const parts[] = {"codes", "categories", "values", "mask"};
    bool taken = !inner[at] || outer->kind == ANNFEED_COLUMN_PLAIN;
    for (size_t i = 0; i < AF_COUNT(parts) && !taken; i++)
        taken = af_starts_with(inner + at + 1, parts[i]);
    return taken;
}

static annfeed_status check_nesting(const annfeed_table *table, annfeed_error *error)
{
    for (size_t inner = 0; inner < table->names.count; inner++) {
        const char *name = table->names.items[inner];
        for (size_t outer = 0; strpbrk(name, "/\\") && outer < table->names.count; outer++) {
            if (outer != inner && collides(annfeed_table_column(table, outer), name))
                return fail_name(table->frames[0]->label, "the column", name,
                                 "another column is in its place", af_option_name(AF_OPTION_OBS),
                                 error);
        }
    }
    return ANNFEED_OK;
}

static annfeed_status join_table(joining *work, const char *path, annfeed_table **table,
                                 annfeed_error *error)
{
    const af_inputs *inputs = work->inputs;
    AF_TRY(af_table_create(inputs->part_count, table, error));
    for (size_t i = 0; i < inputs->part_count; i++) {
        AF_TRY(open_frame(&inputs->parts[i], path, &(*table)->frames[i], error));
        AF_TRY(omit_unstorable(work, &inputs->parts[i], (*table)->frames[i], error));
    }
    AF_TRY(af_table_join(*table, NULL, AF_ALL_COLUMNS, &work->warnings, error));
    for (size_t i = 0; i < (*table)->names.count; i++)
        AF_TRY(af_categories_keep_codes(&(*table)->columns[i], inputs->base_parts, error));
    return check_nesting(*table, error);
}

annfeed_status af_join_inputs(const af_inputs *inputs, const annfeed_shuffle_options *options,
                              af_parallel *parallel, af_joined *join, annfeed_error *error)
{
    *join = (af_joined){.part_count = inputs->part_count};
    joining work = {.inputs = inputs, .options = options, .join = join};
    annfeed_status status;
    AF_CHECK(name_elements(&work, error));
    AF_CHECK(AF_NEW(join->tables, join->table_paths.count, error));
    for (size_t i = 0; i < join->table_paths.count; i++)
        AF_CHECK(join_table(&work, join->table_paths.items[i], &join->tables[i], error));
    AF_CHECK(af_table_require(join->tables[0], options->obs, error));
    AF_CHECK(af_table_require(join->tables[0], options->groupby, error));
    AF_CHECK(af_join_matrices(inputs, options, parallel, join, &work.warnings, error));
    AF_CHECK(af_row_notes_plan(inputs, join, af_parallel_leader(parallel), error));
    AF_CHECK(warn_of_mixed_values(&work, error));
    for (size_t i = 0; i < work.warnings.count; i++)
        af_notify(&options->observer, true, "%s", work.warnings.items[i]);
done:
    af_names_free(&work.warnings);
    return status;
}

static void free_matrix(af_joined_matrix *joined, size_t part_count)
{
    for (size_t part = 0; joined->shares && part < part_count; part++) {
        annfeed_dataset_free(joined->shares[part].dataset);
        af_totals_free(&joined->shares[part].totals);
    }
    free(joined->shares);
}

void af_joined_free_sources(af_joined *join)
{
    for (size_t i = 0; i < join->source_count; i++)
        annfeed_source_free(join->sources[i]);
    free(join->sources);
    join->sources = NULL;
    join->source_count = 0;
}

void af_joined_free(af_joined *join)
{
    af_row_notes_free(&join->notes, join->part_count);
    for (size_t i = 0; join->matrices && i < join->matrix_paths.count; i++)
        free_matrix(&join->matrices[i], join->part_count);
    for (size_t i = 0; join->tables && i < join->table_paths.count; i++)
        annfeed_table_free(join->tables[i]);
    af_gene_space *spaces[] = {&join->main, &join->raw};
    for (size_t i = 0; i < AF_COUNT(spaces); i++) {
        af_values_free(&spaces[i]->shared);
        af_var_free(spaces[i]->var);
    }
    for (size_t i = 0; i < join->modality_vars.count; i++)
        af_var_free(join->modalities[i].var);
    free(join->modalities);
    af_names_free(&join->modality_vars);
    af_names_free(&join->x_marks);
    af_joined_free_sources(join);
    free(join->matrices);
    free(join->tables);
    af_names_free(&join->matrix_paths);
    af_names_free(&join->table_paths);
    *join = (af_joined){0};
}
