#include "join/matrices/join.h"

#include "collection/provenance/provenance.h"
#include "mudata/names.h"

static annfeed_status add_paths(annfeed_join *join, annfeed_selection arrays, annfeed_error *error)
{
    AF_TRY(af_names_add(&join->paths, "X", error));
    for (size_t i = 0; i < arrays.count; i++) {
        const char *path = arrays.names[i];
        const char *own = af_within_modality(path) ? af_within_modality(path) : path;
        if (strcmp(own, "raw/X") != 0 && !af_starts_with(own, "layers/") &&
            !af_starts_with(own, "obsm/") && (own == path || strcmp(own, "X") != 0))
            return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                           "an array is \"layers/NAME\", \"obsm/NAME\" or \"raw/X\", or one of "
                           "those or \"X\" after \"mod/NAME/\", not \"%s\"",
                           path);
        AF_TRY(af_names_add(&join->paths, path, error));
    }
    return ANNFEED_OK;
}

/* A modality's X and layers share their genes. Those, and a data frame's columns, are united
 * whatever is asked for X, as a collection has them. */
static annfeed_status create_spaces(annfeed_join *join, annfeed_error *error)
{
    AF_TRY(AF_NEW(join->own_spaces, join->paths.count, error));
    AF_TRY(AF_NEW(join->surveys, AF_SPACE_OWN + join->paths.count, error));
    join->space_count = AF_SPACE_OWN + join->paths.count;
    af_names tables = {0};
    annfeed_status status = ANNFEED_OK;
    for (size_t path = 0; path < join->paths.count; path++) {
        const char *name = join->paths.items[path];
        bool has_genes = af_has_modality_genes(name);
        AF_CHECK(af_names_adopt(&tables, has_genes ? af_modality_var(name) : af_copy_string(name),
                                error));
        join->own_spaces[path] = AF_SPACE_OWN + (size_t)af_names_find(&tables, tables.items[path]);
        join->surveys[AF_SPACE_OWN + path] =
            (af_gene_survey){.how = ANNFEED_GENES_UNION, .is_of_frames = !has_genes};
    }
done:
    af_names_free(&tables);
    return status;
}

/* As in anndata, a choice of genes holds for the layers, and raw keeps all of its own. */
static annfeed_status set_rules(annfeed_join *join, const annfeed_source_options *options,
                                annfeed_error *error)
{
    if ((unsigned)options->join > ANNFEED_GENES_LISTED)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "unknown way to join genes");
    bool is_listed = options->join == ANNFEED_GENES_LISTED;
    if (is_listed && (options->genes.dtype != ANNFEED_STRING || options->genes.length < 1))
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "the list of genes holds no names");
    for (size_t space = 0; space < AF_SPACE_NONE; space++)
        join->surveys[space].how =
            is_listed && space != AF_SPACE_X ? ANNFEED_GENES_UNION : options->join;
    join->zero_missing = options->zero_missing;
    join->surveys[AF_SPACE_X].keeps_unknown = is_listed && options->zero_missing;
    join->surveys[AF_SPACE_X].listed = AF_STRINGS;
    if (is_listed)
        AF_TRY(af_values_extend(&join->surveys[AF_SPACE_X].listed, &options->genes, error));
    for (size_t i = 0; i < options->codes.count; i++)
        AF_TRY(af_names_add(&join->codes, options->codes.names[i], error));
    return ANNFEED_OK;
}

annfeed_status annfeed_join_create(const annfeed_source_options *options, annfeed_selection arrays,
                                   annfeed_join **join, annfeed_error *error)
{
    static const annfeed_source_options defaults;
    AF_TRY(AF_NEW(*join, 1, error));
    annfeed_status status = add_paths(*join, arrays, error);
    if (status == ANNFEED_OK)
        status = create_spaces(*join, error);
    if (status == ANNFEED_OK)
        status = set_rules(*join, options ? options : &defaults, error);
    if (status != ANNFEED_OK) {
        annfeed_join_free(*join);
        *join = NULL;
    }
    return status;
}

annfeed_status af_join_close_genes(annfeed_join *join, bool adds, const annfeed_values *listed,
                                   annfeed_error *error)
{
    for (af_gene_survey *survey = join->surveys; survey < join->surveys + join->space_count;
         survey++) {
        survey->is_closed = af_survey_list_count(survey) > 0;
        survey->adds_genes = adds;
    }
    af_gene_survey *x = &join->surveys[AF_SPACE_X];
    if (!adds || !listed)
        return ANNFEED_OK;
    x->adds_genes = listed->length > 0;
    x->admitted.keys = AF_STRINGS;
    return af_dictionary_add_all(&x->admitted, listed, error);
}

size_t af_join_space(const annfeed_join *join, size_t path)
{
    const char *name = join->paths.items[path];
    size_t own = join->own_spaces[path];
    if (af_has_modality_genes(name) || af_survey_list_count(&join->surveys[own]) > 0)
        return own;
    if (af_starts_with(name, "obsm/") || af_within_modality(name))
        return AF_SPACE_NONE;
    if (strcmp(name, "raw/X") == 0)
        return AF_SPACE_RAW;
    return path == 0 || af_survey_list_count(&join->surveys[AF_SPACE_X]) > 0 ? AF_SPACE_X
                                                                             : AF_SPACE_LAYERS;
}

static annfeed_status survey_genes(annfeed_join *join, af_gene_survey *survey,
                                   const annfeed_dataset *dataset, annfeed_error *error)
{
    af_gene_input input = {dataset->matrix.label, &dataset->genes};
    bool is_first = af_survey_list_count(survey) == 0;
    AF_TRY(af_survey_add(survey, input, &join->warnings, error));
    if (survey->how != ANNFEED_GENES_INTERSECTION && !join->tracks_shared_genes)
        return ANNFEED_OK;
    af_values ranks = {0};
    annfeed_status status = af_shared_genes_read(dataset, &ranks, error);
    if (status == ANNFEED_OK && ranks.length > 0)
        status = af_survey_restrict(survey, input, &ranks, is_first, error);
    af_values_free(&ranks);
    return status;
}

/* Whether rows of these two are sure to stack, given that their genes can be joined. */
static bool stacks_like(const annfeed_dataset *dataset, const annfeed_dataset *earlier, bool pads)
{
    const annfeed_matrix *a = &dataset->matrix.about;
    const annfeed_matrix *b = &earlier->matrix.about;
    bool adapts = (dataset->genes.named && earlier->genes.named) || (pads && a->ndim == 2);
    for (int axis = 1 + adapts; a->ndim == b->ndim && axis < a->ndim; axis++) {
        if (a->shape[axis] != b->shape[axis])
            return false;
    }
    return a->ndim == b->ndim;
}

static annfeed_status take_in(annfeed_join *join, size_t path, annfeed_error *error)
{
    size_t input = join->input_count - 1;
    const annfeed_dataset *dataset = af_join_dataset(join, input, path);
    const annfeed_dataset *earlier = NULL;
    for (size_t i = input; i-- > 0 && !earlier;)
        earlier = af_join_dataset(join, i, path);
    size_t space = af_join_space(join, path);
    if (space == AF_SPACE_NONE && dataset->genes.named)
        space = join->own_spaces[path];
    if (join->surveys[space].is_of_frames && earlier &&
        earlier->genes.named != dataset->genes.named)
        return af_fail(error, ANNFEED_ERROR_MISMATCH,
                       "%s: it is a data frame in some inputs and an array in others; make it one "
                       "of the two in all",
                       dataset->matrix.label);
    join->needs_trial |= !earlier || !stacks_like(dataset, earlier, space == AF_SPACE_NONE);
    if (path > 0 && space == AF_SPACE_X) {
        join->needs_trial |=
            !af_gene_lists_equal(&dataset->genes, &af_join_dataset(join, input, 0)->genes);
        return ANNFEED_OK;
    }
    return space == AF_SPACE_NONE ? ANNFEED_OK
                                  : survey_genes(join, &join->surveys[space], dataset, error);
}

static annfeed_status note_columns(annfeed_join *join, const annfeed_dataset *dataset,
                                   annfeed_error *error)
{
    for (size_t i = 0; dataset->wanted_obs.count && i < dataset->obs->names.count; i++)
        AF_TRY(af_names_include(&join->columns, dataset->obs->names.items[i], error));
    for (size_t i = 0; i < dataset->wanted_obs.count; i++)
        join->needs_trial |= af_names_find(&join->columns, dataset->wanted_obs.items[i]) < 0;
    return ANNFEED_OK;
}

annfeed_status annfeed_join_add(annfeed_join *join, annfeed_dataset *const *datasets,
                                annfeed_error *error)
{
    if (!datasets[0])
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "every input needs a dataset for X");
    AF_TRY(af_buffer_append(&join->datasets, datasets,
                            join->paths.count * sizeof(annfeed_dataset *), error));
    join->input_count++;
    for (size_t path = 0; path < join->paths.count; path++) {
        if (datasets[path])
            af_retain(&datasets[path]->references);
    }
    for (size_t path = 0; path < join->paths.count; path++) {
        if (datasets[path])
            AF_TRY(take_in(join, path, error));
    }
    return note_columns(join, datasets[0], error);
}

annfeed_status annfeed_join_check(annfeed_join *join, annfeed_error *error)
{
    for (size_t space = 0; space < join->space_count; space++)
        AF_TRY(af_survey_check(&join->surveys[space], NULL, error));
    if (!join->needs_trial)
        return ANNFEED_OK;
    annfeed_source **sources;
    AF_TRY(AF_NEW(sources, join->paths.count, error));
    annfeed_status status = annfeed_join_sources(join, sources, error);
    for (size_t path = 0; path < join->paths.count; path++)
        annfeed_source_free(sources[path]);
    free(sources);
    return status;
}

void annfeed_join_free(annfeed_join *join)
{
    if (!join)
        return;
    for (size_t space = 0; space < join->space_count; space++)
        af_survey_free(&join->surveys[space]);
    free(join->surveys);
    free(join->own_spaces);
    for (size_t i = 0; i < join->datasets.size / sizeof(annfeed_dataset *); i++)
        annfeed_dataset_free(((annfeed_dataset **)join->datasets.data)[i]);
    af_buffer_free(&join->datasets);
    af_names_free(&join->paths);
    af_names_free(&join->codes);
    af_names_free(&join->columns);
    af_names_free(&join->warnings);
    free(join);
}
