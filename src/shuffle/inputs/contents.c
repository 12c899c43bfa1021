#include "shuffle/inputs/contents.h"

#include "anndata/matrix.h"
#include "base/option_names.h"
#include "collection/record/member_manifest.h"
#include "mudata/names.h"
#include "mudata/view.h"
#include "shuffle/inputs/input_obs.h"

enum {
    LISTED_NAMES = 512 /* more than a message can show */
};

typedef struct {
    const annfeed_shuffle_options *options;
    af_names columns;  /* of obs, if only some are kept */
    af_names arrays;   /* likewise, by the names that the part at hand stores them under */
    af_names offered;  /* arrays that some new input has */
    af_names left_out; /* of the new inputs */
    af_names renamed;  /* their own columns called src_path, by the new names */
    af_names warnings;
} survey;

static bool is_chosen(const survey *found, const char *element)
{
    return !found->options->arrays.only || af_names_find(&found->arrays, element) >= 0;
}

static const char *full_name(const char *array)
{
    return strcmp(array, "raw") == 0 ? "raw/X" : array;
}

static annfeed_status find_chosen(survey *found, af_location location, annfeed_error *error)
{
    annfeed_selection arrays = found->options->arrays;
    af_names_free(&found->arrays);
    for (size_t i = 0; arrays.only && i < arrays.count; i++) {
        char *stored;
        const char *name = full_name(arrays.names[i]);
        if (af_within_modality(name))
            AF_TRY(af_find_stored(location, name, &stored, error));
        else
            stored = af_copy_string(name);
        AF_TRY(af_names_adopt(&found->arrays, stored, error));
    }
    return ANNFEED_OK;
}

/* By the name that the user chose it by, if any. */
static annfeed_status offer(survey *found, const char *element, annfeed_error *error)
{
    for (size_t i = 0; i < found->arrays.count; i++) {
        if (strcmp(found->arrays.items[i], element) == 0)
            AF_TRY(af_names_include(&found->offered, full_name(found->options->arrays.names[i]),
                                    error));
    }
    char *name;
    AF_TRY(AF_KEEP(name, af_shown_name(element), error));
    annfeed_status status = af_names_include(&found->offered, name, error);
    free(name);
    return status;
}

/* What the base has beside its rows is dealt with in additions.c. */
static annfeed_status leave_out(survey *found, const af_input_part *part, const char *element,
                                annfeed_error *error)
{
    return part->is_base ? ANNFEED_OK : af_names_include(&found->left_out, element, error);
}

/* Files of images have obsm alone, and need no X. With counts anywhere, the user must say where;
 * but not for the collection that is appended to, which may have kept a raw beside its images. */
static annfeed_status needs_x(af_location location, bool is_base, bool *needed,
                              annfeed_error *error)
{
    af_names matrices = {0};
    annfeed_status status = af_list_matrices(location, &matrices, error);
    *needed = matrices.count == 0 || location.tree->why_no_x;
    for (size_t i = 0; i < matrices.count; i++)
        *needed |= !af_starts_with(matrices.items[i], "obsm/") &&
                   !(is_base && strcmp(matrices.items[i], "raw/X") == 0);
    af_names_free(&matrices);
    return status;
}

static annfeed_status find_x(af_input_part *part, af_location location, const char *x,
                             annfeed_error *error)
{
    bool needed = true;
    part->owner = location;
    if (strcmp(x, "X") == 0)
        AF_TRY(needs_x(location, part->is_base, &needed, error));
    if (!needed)
        return ANNFEED_OK;
    AF_TRY(af_element_find(location, x, &part->chosen, error));
    part->owner.root = part->chosen.owner;
    const char *own = part->chosen.own;
    af_matrix matrix = {0};
    annfeed_status status = part->chosen.is_frame
                                ? ANNFEED_OK
                                : af_matrix_open(location.tree, part->chosen.path, &matrix, error);
    /* X has two dimensions; images stay in obsm. */
    if (part->chosen.is_frame || matrix.about.ndim == 2 || !af_starts_with(own, "obsm/"))
        part->x = strcmp(own, "raw.X") ? own : "raw/X";
    else
        part->images = own;
    af_matrix_free(&matrix);
    return status;
}

static annfeed_status sort_element(survey *found, af_input_part *part, const char *element,
                                   af_names *list, annfeed_error *error)
{
    if (!part->is_base)
        AF_TRY(offer(found, element, error));
    if (part->x && strcmp(element, part->x) == 0)
        return ANNFEED_OK;
    bool has_genes = part->x && !af_starts_with(part->x, "obsm/"); /* those of its layers */
    if (strcmp(element, "X") == 0 || (af_starts_with(element, "layers/") && !has_genes))
        return leave_out(found, part, element, error);
    bool is_needed = part->is_base || (part->images && strcmp(element, part->images) == 0);
    if (!is_needed && !is_chosen(found, element))
        return ANNFEED_OK;
    return af_names_add(list, element, error);
}

static annfeed_status sort_other(survey *found, af_input_part *part, const char *element,
                                 annfeed_error *error)
{
    af_node node = {0};
    if (af_starts_with(element, "obsm/"))
        AF_TRY(af_tree_node(part->owner.tree, part->owner.root, element, &node, error));
    bool is_frame = strcmp(af_node_text(&node, "encoding-type"), "dataframe") == 0;
    af_node_free(&node);
    if (is_frame)
        return sort_element(found, part, element, &part->frames, error);
    if (af_is_x_mark(element) && part->x && strcmp(part->x, "X") == 0)
        return af_names_add(&part->x_marks, element, error);
    bool is_ours = strcmp(element, "uns/annfeed") == 0 || af_starts_with(element, AF_MODALITY_NOTE);
    return is_ours ? ANNFEED_OK : leave_out(found, part, element, error);
}

static annfeed_status sort_matrix(survey *found, af_input_part *part, const char *element,
                                  annfeed_error *error)
{
    annfeed_status status = ANNFEED_OK;
    bool is_foreign = af_starts_with(element, "mod/");
    const char *excess = NULL;
    if (!is_foreign && !part->is_base && !found->options->arrays.only)
        AF_TRY(af_find_excess(part->owner.tree, part->owner.root, element, &excess, error));
    if (excess)
        return af_names_print(&found->warnings, error,
                              "%s: %s is left out, since a collection cannot hold an array with %s",
                              part->owner.tree->label, element, excess);
    if (!is_foreign && (part->is_base || is_chosen(found, element)))
        status = af_lacks_numbers(part->owner, element, &is_foreign, error);
    if (status == ANNFEED_ERROR_FORMAT && error && !part->is_base) {
        annfeed_error cause = *error;
        return af_fail(error, status, "%s, or choose what to keep with %s", cause.message,
                       af_option_name(AF_OPTION_ARRAYS));
    }
    AF_TRY(status);
    return is_foreign ? leave_out(found, part, element, error)
                      : sort_element(found, part, element, &part->matrices, error);
}

static annfeed_status list_contents(survey *found, const af_input *input, af_input_part *part,
                                    annfeed_error *error)
{
    static const char *const groups[] = {"layers", "obsm", "obsp",     "varm",
                                         "varp",   "uns",  "raw/varm", "raw.varm"};
    af_names matrices = {0};
    af_names all = {0};
    annfeed_status status;
    AF_CHECK(af_list_matrices(part->owner, &matrices, error));
    for (size_t i = 0; i < matrices.count; i++)
        AF_CHECK(sort_matrix(found, part, matrices.items[i], error));
    for (size_t i = 0; i < AF_COUNT(groups); i++)
        AF_CHECK(af_list_children(part->owner, "", groups[i], &all, error));
    if (input->given.stream) /* an mtx sample only names them, where a 10x file has matrices */
        AF_CHECK(af_list_children(part->owner, "", "mod", &all, error));
    for (size_t i = 0; i < all.count; i++) {
        if (af_names_find(&matrices, all.items[i]) < 0)
            AF_CHECK(sort_other(found, part, all.items[i], error));
    }
done:
    af_names_free(&matrices);
    af_names_free(&all);
    return status;
}

/* An array that a dataset has lost would pass for one that it never had, and be filled in. */
static annfeed_status check_complete(const survey *found, af_location location, bool is_base,
                                     annfeed_error *error)
{
    static const char *const groups[] = {"", "layers", "obsm", "raw"};
    af_names lost = {0};
    annfeed_status status = ANNFEED_OK;
    for (size_t i = 0; i < AF_COUNT(groups); i++)
        AF_CHECK(af_list_lost(location, groups[i], &lost, error));
    for (size_t i = 0; i < lost.count; i++) {
        const char *path = lost.items[i];
        if (is_base || !strchr(path, '/') || is_chosen(found, path))
            AF_CHECK(af_fail_lost(location, path, error));
    }
done:
    af_names_free(&lost);
    return status;
}

/* Rows need their class and their source, whichever columns are chosen. */
static annfeed_status choose_columns(survey *found, annfeed_error *error)
{
    const annfeed_selection lists[] = {found->options->obs, found->options->groupby};
    for (const annfeed_selection *list = lists; list < lists + AF_COUNT(lists); list++) {
        for (size_t i = 0; list->only && i < list->count; i++)
            AF_TRY(af_names_include(&found->columns, list->names[i], error));
    }
    return af_names_include(&found->columns, AF_SOURCE_COLUMN, error);
}

/* Of a 10x file: the other kinds of features. */
static annfeed_status list_surroundings(survey *found, af_location file, const af_input_part *part,
                                        annfeed_error *error)
{
    af_names all = {0};
    annfeed_status status;
    AF_CHECK(af_list_children(file, "", "mod", &all, error));
    for (size_t i = 0; i < all.count; i++) {
        if (strcmp(all.items[i], part->owner.root) != 0)
            AF_CHECK(leave_out(found, part, all.items[i], error));
    }
done:
    af_names_free(&all);
    return status;
}

static annfeed_status open_part(survey *found, const af_input *input, af_location location,
                                af_input_part *part, annfeed_error *error)
{
    const char *x = input->given.x ? input->given.x : "X";
    af_mudata_choose(&location, &x);
    AF_TRY(find_chosen(found, location, error));
    if (input->file->is_collection)
        AF_TRY(check_complete(found, location, part->is_base, error));
    AF_TRY(find_x(part, location, x, error));
    annfeed_selection columns = {found->options->obs.only && !part->is_base,
                                 (const char *const *)found->columns.items, found->columns.count};
    annfeed_selection obs = found->options->obs;
    bool keeps_own_source = !obs.only || af_names_find(&(af_names){(char **)obs.names, obs.count},
                                                       AF_SOURCE_COLUMN) >= 0;
    AF_TRY(af_input_obs_open(input, part, found->options->rename_obs, columns,
                             keeps_own_source ? &found->renamed : NULL, &part->obs, error));
    if (strcmp(part->owner.root, location.root) != 0)
        AF_TRY(list_surroundings(found, location, part, error));
    return list_contents(found, input, part, error);
}

static void free_findings(survey *found)
{
    af_names_free(&found->arrays);
    af_names_free(&found->offered);
    af_names_free(&found->left_out);
    af_names_free(&found->renamed);
    af_names_free(&found->warnings);
}

typedef struct {
    af_inputs *inputs;
    survey *surveys; /* one for each input */
} surveying;

static annfeed_status survey_input(void *context, int64_t number, af_thread_tools *tools,
                                   annfeed_error *error)
{
    (void)tools;
    const surveying *work = context;
    const af_input *input = &work->inputs->items[number];
    for (size_t i = 0; i < input->part_count; i++) {
        af_input_part *part = &work->inputs->parts[input->first_part + i];
        part->is_base = work->inputs->has_base && number == 0;
        AF_TRY(open_part(&work->surveys[number], input, input->file->datasets[i], part, error));
    }
    return ANNFEED_OK;
}

static annfeed_status add_findings(survey *found, const survey *own, annfeed_error *error)
{
    for (size_t i = 0; i < own->offered.count; i++)
        AF_TRY(af_names_include(&found->offered, own->offered.items[i], error));
    for (size_t i = 0; i < own->left_out.count && found->left_out.count < LISTED_NAMES; i++)
        AF_TRY(af_names_include(&found->left_out, own->left_out.items[i], error));
    for (size_t i = 0; i < own->renamed.count; i++)
        AF_TRY(af_names_include(&found->renamed, own->renamed.items[i], error));
    for (size_t i = 0; i < own->warnings.count; i++)
        AF_TRY(af_names_add(&found->warnings, own->warnings.items[i], error));
    return ANNFEED_OK;
}

/* Side by side, with the findings put together in the order of the inputs. */
static annfeed_status open_parts(survey *found, af_inputs *inputs, af_parallel *parallel,
                                 annfeed_error *error)
{
    surveying work = {inputs, NULL};
    AF_TRY(AF_NEW(inputs->parts, inputs->part_count, error));
    AF_TRY(AF_NEW(work.surveys, inputs->count, error));
    for (size_t i = 0; i < inputs->count; i++)
        work.surveys[i] = *found;
    annfeed_status status =
        af_parallel_run_ordered(parallel, (int64_t)inputs->count, survey_input, &work, error);
    for (survey *own = work.surveys; own < work.surveys + inputs->count; own++) {
        if (status == ANNFEED_OK)
            status = add_findings(found, own, error);
        free_findings(own);
    }
    free(work.surveys);
    return status;
}

static annfeed_status report(const survey *found, annfeed_error *error)
{
    char text[1024];
    annfeed_selection arrays = found->options->arrays;
    for (size_t i = 0; arrays.only && i < arrays.count; i++) {
        const char *name = full_name(arrays.names[i]);
        if (af_names_find(&found->offered, name) < 0)
            return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                           "no input has the array \"%s\"; choose among: %s", arrays.names[i],
                           af_names_join(&found->offered, text, sizeof text));
    }
    const annfeed_observer *observer = &found->options->observer;
    for (size_t i = 0; i < found->warnings.count; i++)
        af_notify(observer, true, "%s", found->warnings.items[i]);
    if (found->left_out.count > 0)
        af_notify(observer, false, "left out of the collection: %s",
                  af_names_join(&found->left_out, text, sizeof text));
    if (found->renamed.count > 0)
        af_notify(observer, false,
                  AF_SOURCE_COLUMN
                  " names each row's input, so an input's own column of that name is kept as %s",
                  af_names_join(&found->renamed, text, sizeof text));
    return ANNFEED_OK;
}

annfeed_status af_open_contents(af_inputs *inputs, const annfeed_shuffle_options *options,
                                af_parallel *parallel, annfeed_error *error)
{
    survey found = {.options = options};
    annfeed_status status;
    AF_CHECK(choose_columns(&found, error));
    AF_CHECK(open_parts(&found, inputs, parallel, error));
    AF_CHECK(af_check_renames_used(inputs, options->rename_obs, error));
    status = report(&found, error);
done:
    af_names_free(&found.columns);
    free_findings(&found);
    return status;
}
