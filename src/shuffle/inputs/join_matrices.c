/* Hands a shuffle's matrices to the join, and settles the var that goes with the result. */
#include "shuffle/inputs/joined.h"

#include <inttypes.h>
#include <stdio.h>

#include "array/gather.h"
#include "array/json.h"
#include "base/option_names.h"
#include "collection/record/schema.h"
#include "mudata/names.h"
#include "shuffle/inputs/gene_frequency.h"

#define LARGE_CHUNK_BYTES (8 * AF_MIB)

typedef struct {
    const af_inputs *inputs;
    const annfeed_shuffle_options *options;
    af_joined *join;
    af_parallel *parallel;
    size_t first_array; /* among the matrices: 1, or 0 without an X */
    annfeed_join *joiner;
    const annfeed_dataset *numbered; /* the first X whose columns had no names */
} joining;

static bool has_large_chunks(const af_matrix_share *share)
{
    const af_array *values = share->dataset->matrix.values;
    return values->shape[0] > 0 && values->row_items > 0 && !af_array_is_raw(values) &&
           af_array_stored_bytes(values, values->chunk_items) > LARGE_CHUNK_BYTES;
}

/* The collection that is appended to keeps its genes as they are. */
static annfeed_status rename_genes(const joining *work, const af_input *input,
                                   const af_input_part *part, annfeed_dataset *dataset,
                                   annfeed_error *error)
{
    /* Half the memory is for rows, of which none are read while the genes are joined. */
    size_t room =
        work->options->memory / 8 / work->join->part_count / work->join->matrix_paths.count;
    const char *column = dataset->element.modality_var ? NULL : input->given.var_names;
    return part->is_base ? ANNFEED_OK
                         : af_gene_list_rename(&dataset->genes, part->owner.tree, part->owner.root,
                                               dataset->element.var, column,
                                               work->options->repeated_genes, room, error);
}

static void forget_gene_names(const af_joined *join)
{
    for (size_t i = 0; i < join->matrix_paths.count; i++) {
        af_matrix_share *shares = join->matrices[i].shares;
        for (af_matrix_share *share = shares; share < shares + join->part_count; share++) {
            if (share->dataset)
                af_gene_list_forget(&share->dataset->genes);
        }
    }
}

static annfeed_status open_share(const joining *work, const af_input *input,
                                 const af_input_part *part, const char *name,
                                 af_thread_tools *tools, af_matrix_share *share,
                                 annfeed_error *error)
{
    AF_TRY(af_dataset_open_stored(input->file, part->owner, name, &share->dataset, error));
    const annfeed_dataset *dataset = share->dataset;
    AF_TRY(af_dataframe_check_rows(part->obs, dataset->element.path, dataset->matrix.about.shape[0],
                                   error));
    if (dataset->element.var && dataset->matrix.about.ndim < 2)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "%s: it has one dimension, and so no genes; move it to obsm",
                       dataset->matrix.label);
    if (dataset->element.var) {
        AF_TRY(rename_genes(work, input, part, share->dataset, error));
        AF_TRY(af_totals_open(dataset, &share->totals, error));
        AF_TRY(af_adopt_gene_sets(share->dataset, error));
    }
    return has_large_chunks(share)
               ? ANNFEED_OK
               : af_sample_values(tools, &dataset->matrix, &share->sample, error);
}

/* One at a time, since the memory might not hold a chunk for each thread. */
static annfeed_status sample_large_chunks(void *context, int64_t task, af_thread_tools *tools,
                                          annfeed_error *error)
{
    (void)task;
    const af_joined *join = context;
    for (size_t i = 0; i < join->matrix_paths.count; i++) {
        af_matrix_share *shares = join->matrices[i].shares;
        for (af_matrix_share *share = shares; share < shares + join->part_count; share++) {
            if (share->dataset && has_large_chunks(share))
                AF_TRY(af_sample_values(tools, &share->dataset->matrix, &share->sample, error));
        }
    }
    return ANNFEED_OK;
}

static annfeed_status open_shares(void *context, int64_t number, af_thread_tools *tools,
                                  annfeed_error *error)
{
    const joining *work = context;
    const af_input *input = &work->inputs->items[number];
    for (size_t at = input->first_part; at < input->first_part + input->part_count; at++) {
        const af_input_part *part = &work->inputs->parts[at];
        if (input->given.var_names && (!part->x || af_starts_with(part->x, "obsm/")))
            return af_fail(
                error, ANNFEED_ERROR_ARGUMENT,
                "%s: the columns of its matrix are not genes, so they cannot be named by %s",
                input->given.label, af_option_name(AF_OPTION_VAR_NAMES));
        for (size_t i = 0; i < work->join->matrix_paths.count; i++) {
            af_joined_matrix *joined = &work->join->matrices[i];
            const char *element = af_part_element(part, joined->path);
            if (element)
                AF_TRY(open_share(work, input, part, element, tools, &joined->shares[at], error));
        }
    }
    return ANNFEED_OK;
}

/* Columns without names are called by their numbers, as anndata calls them. */
static annfeed_status number_columns(joining *work, annfeed_dataset *x, annfeed_error *error)
{
    int64_t width = x->matrix.about.shape[1];
    work->numbered = work->numbered ? work->numbered : x;
    if (width > AF_MAX_LIST_ITEMS)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "%s: it has %" PRId64
                       " columns, and the limit for X is %d; leave it in obsm",
                       x->matrix.label, width, AF_MAX_LIST_ITEMS);
    if (width != work->numbered->matrix.about.shape[1])
        return af_fail(error, ANNFEED_ERROR_MISMATCH,
                       "%s: it has %" PRId64 " columns and %s has %" PRId64
                       ", with no names to align them by; choose matrices with the same columns",
                       x->matrix.label, width, work->numbered->matrix.label,
                       work->numbered->matrix.about.shape[1]);
    af_values names = AF_STRINGS;
    annfeed_status status = ANNFEED_OK;
    for (int64_t i = 0; i < width; i++) {
        char text[24];
        (void)snprintf(text, sizeof text, "%" PRId64, i);
        AF_CHECK(af_values_append(&names, af_text_bytes(text), error));
    }
    annfeed_values view = af_values_view(&names);
    AF_CHECK(af_gene_list_copy(&view, width, &x->genes, error));
done:
    af_values_free(&names);
    return status;
}

/* An empty matrix with the part's genes. What a failed call leaves must be freed. */
static annfeed_status stand_in_for_x(const af_input_part *part, annfeed_dataset **x,
                                     annfeed_error *error)
{
    AF_TRY(AF_NEW(*x, 1, error));
    annfeed_dataset *self = *x;
    self->tree = af_tree_retain(part->owner.tree);
    self->element.var = "var";
    AF_TRY(af_gene_list_open(part->owner.tree, part->owner.root, "var", -1, &self->genes, error));
    annfeed_matrix form = {.layout = ANNFEED_CSR,
                           .dtype = ANNFEED_BOOL,
                           .ndim = 2,
                           .shape = {0, self->genes.length},
                           .indices_dtype = ANNFEED_INT32,
                           .indptr_dtype = ANNFEED_INT32};
    return af_matrix_blank(self->genes.var->label, form, part->obs->row_count, &self->matrix,
                           error);
}

static annfeed_status add_part(joining *work, size_t number, annfeed_dataset **datasets,
                               annfeed_error *error)
{
    const af_joined *join = work->join;
    const af_input_part *part = &work->inputs->parts[number];
    if (number > 0 && part[-1].is_base && !part->is_base)
        AF_TRY(af_join_close_genes(work->joiner, work->options->add_new_genes, work->options->genes,
                                   error));
    for (size_t i = 0; i < join->matrix_paths.count; i++)
        datasets[i + 1 - work->first_array] = join->matrices[i].shares[number].dataset;
    if (af_joined_x(join)) {
        if (!datasets[0]->genes.named)
            AF_TRY(number_columns(work, datasets[0], error));
        return annfeed_join_add(work->joiner, datasets, error);
    }
    annfeed_status status = stand_in_for_x(part, &datasets[0], error);
    if (status == ANNFEED_OK)
        status = annfeed_join_add(work->joiner, datasets, error);
    annfeed_dataset_free(datasets[0]);
    return status;
}

/* Takes all genes, or the wanted ones, in their stored order or else in that of `wanted`. */
static annfeed_status make_sources(joining *work, const annfeed_values *wanted,
                                   bool keeps_stored_order, annfeed_error *error)
{
    af_joined *join = work->join;
    annfeed_source_options rules = {.join = wanted ? ANNFEED_GENES_LISTED : ANNFEED_GENES_UNION,
                                    .genes = wanted ? *wanted : (annfeed_values){0}};
    annfeed_selection arrays = {true,
                                (const char *const *)join->matrix_paths.items + work->first_array,
                                join->matrix_paths.count - work->first_array};
    AF_TRY(annfeed_join_create(&rules, arrays, &work->joiner, error));
    work->joiner->surveys[AF_SPACE_X].keeps_stored_order = keeps_stored_order;
    json_object *original =
        af_json_member(work->inputs->items[0].file->record, AF_RECORD_ORIGINAL_GENES);
    join->original_genes = work->joiner->surveys[AF_SPACE_X].original =
        strtoull(af_json_text(original), NULL, 16);
    work->joiner->tracks_shared_genes = true;
    AF_TRY(AF_NEW(join->sources, arrays.count + 1, error));
    join->source_count = arrays.count + 1;
    annfeed_dataset **datasets;
    AF_TRY(AF_NEW(datasets, join->source_count, error));
    annfeed_status status = ANNFEED_OK;
    for (size_t part = 0; part < join->part_count; part++)
        AF_CHECK(add_part(work, part, datasets, error));
    AF_CHECK(annfeed_join_sources(work->joiner, join->sources, error));
    const af_gene_survey *survey = &work->joiner->surveys[AF_SPACE_X];
    if (!join->original_genes && wanted && af_survey_has_repeats(survey))
        join->original_genes = af_survey_list(survey, 0)->list->fingerprint[0];
done:
    free(datasets);
    return status;
}

/* Joins again, since the genes can be counted only once they are aligned. */
static annfeed_status order_by_frequency(joining *work, af_reader *reader, annfeed_error *error)
{
    af_joined *join = work->join;
    bool is_embedding = work->numbered && join->sources[0]->x.about.layout == ANNFEED_DENSE;
    if (!af_joined_x(join) || join->sources[0]->gene_names.length == 0 || is_embedding) {
        af_notify(&work->options->observer, false,
                  "the columns are not put in a new order: they are not genes");
        return ANNFEED_OK;
    }
    af_values names = AF_STRINGS;
    annfeed_status status;
    AF_CHECK(af_genes_by_frequency(reader, join->sources[0], &names, error));
    af_joined_free_sources(join);
    annfeed_join_free(work->joiner);
    work->joiner = NULL;
    annfeed_values ordered = af_values_view(&names);
    status = make_sources(work, &ordered, false, error);
done:
    af_values_free(&names);
    return status;
}

/* Without an X, var names the channels of the images, which stay as they are. */
static annfeed_status check_channels(const joining *work, annfeed_error *error)
{
    const af_joined *join = work->join;
    for (size_t part = 0; !af_joined_x(join) && part < join->part_count; part++) {
        const af_stack_part *genes = &join->sources[0]->x.parts[part];
        for (size_t i = 0; genes->genes && i < join->matrix_paths.count; i++) {
            const af_matrix *images = join->matrices[i].stack->parts[part].matrix;
            if (images->about.ndim > 2 && images->about.shape[1] == genes->matrix->about.shape[1])
                return af_fail(error, ANNFEED_ERROR_MISMATCH,
                               "%s: var names its channels, which cannot be chosen or aligned; "
                               "give all inputs the same var, and no list of genes",
                               images->label);
        }
    }
    return ANNFEED_OK;
}

static annfeed_status open_var(void *tables, int64_t number, af_thread_tools *tools,
                               annfeed_error *error)
{
    (void)tools;
    af_var_input *var = (af_var_input *)tables + number;
    return af_dataframe_open(var->tree, var->parent, var->name, AF_NO_COLUMNS, &var->frame, error);
}

static annfeed_status merge_var(const joining *work, const annfeed_source *source,
                                af_gene_space *space, annfeed_error *error)
{
    af_var_input *tables;
    AF_TRY(AF_NEW(tables, source->dataset_count, error));
    size_t count = 0;
    for (size_t i = 0; i < source->dataset_count; i++) {
        const af_input_part *part = &work->inputs->parts[i];
        const char *name = source->datasets[i]->element.var;
        /* A collection's datasets have the same var, but an append keeps what one has gained. */
        af_tree *tree = part->owner.tree;
        tree = tree->var_holder ? tree->var_holder : tree;
        bool repeated = count > 0 && !part->is_base && tables[count - 1].tree == tree;
        if (name && !repeated)
            tables[count++] =
                (af_var_input){tree,          part->owner.root,
                               name,          source->x.parts[i].genes,
                               part->is_base, af_gene_list_is_renamed(&source->datasets[i]->genes),
                               NULL};
    }
    annfeed_status status =
        af_parallel_run_ordered(work->parallel, (int64_t)count, open_var, tables, error);
    if (status == ANNFEED_OK)
        status = af_var_merge(&source->gene_names, tables, count, work->options->merge,
                              count == 1 || tables[0].is_base, &work->options->observer,
                              &space->var, error);
    for (size_t i = 0; i < count; i++)
        af_dataframe_release(tables[i].frame);
    free(tables);
    return status;
}

static annfeed_status merge_modality_vars(const joining *work, annfeed_error *error)
{
    af_joined *join = work->join;
    AF_TRY(AF_NEW(join->modalities, join->source_count, error));
    for (size_t i = 1; i < join->source_count; i++) {
        const char *path = work->joiner->paths.items[i];
        if (!af_has_modality_genes(path) || af_join_space(work->joiner, i) != AF_SPACE_OWN + i)
            continue;
        af_gene_space *space = &join->modalities[join->modality_vars.count];
        AF_TRY(af_names_adopt(&join->modality_vars, af_modality_var(path), error));
        space->genes = join->sources[i]->genes;
        AF_TRY(merge_var(work, join->sources[i], space, error));
    }
    return ANNFEED_OK;
}

static annfeed_status take_result(joining *work, annfeed_error *error)
{
    af_joined *join = work->join;
    const annfeed_source *x = join->sources[0];
    for (size_t i = 0; i < join->matrix_paths.count; i++) {
        af_stack *stack = &join->sources[i + 1 - work->first_array]->x;
        join->matrices[i].stack = stack;
        /* SciPy, and so anndata, cannot hold sparse float16. */
        if (stack->about.layout != ANNFEED_DENSE && stack->about.dtype == ANNFEED_FLOAT16)
            stack->about.dtype = ANNFEED_FLOAT32;
        const char *path = join->matrices[i].path;
        annfeed_dtype dtype;
        if (work->options->dtype && af_dtype_parse(work->options->dtype, &dtype) &&
            (strcmp(path, "X") == 0 || af_starts_with(path, "layers/")))
            AF_TRY(af_stack_choose_dtype(stack, dtype, work->inputs->base_parts, error));
    }
    AF_TRY(check_channels(work, error));
    int64_t raw = af_names_find(&work->joiner->paths, "raw/X");
    const annfeed_source *sources[] = {
        [AF_SPACE_X] = x, [AF_SPACE_RAW] = raw < 0 ? NULL : join->sources[raw]};
    af_gene_space *spaces[] = {[AF_SPACE_X] = &join->main, [AF_SPACE_RAW] = &join->raw};
    for (size_t i = 0; i < AF_COUNT(spaces) && sources[i]; i++) {
        spaces[i]->genes = sources[i]->genes;
        AF_TRY(af_genes_rank_shared(sources[i]->genes, &work->joiner->surveys[i],
                                    &spaces[i]->shared, error));
        af_survey_free(&work->joiner->surveys[i]); /* which holds the names a second time */
        AF_TRY(merge_var(work, sources[i], spaces[i], error));
    }
    return merge_modality_vars(work, error);
}

annfeed_status af_join_matrices(const af_inputs *inputs, const annfeed_shuffle_options *options,
                                af_parallel *parallel, af_joined *join, af_names *warnings,
                                annfeed_error *error)
{
    AF_TRY(AF_NEW(join->matrices, join->matrix_paths.count, error));
    for (size_t i = 0; i < join->matrix_paths.count; i++) {
        join->matrices[i].path = join->matrix_paths.items[i];
        AF_TRY(AF_NEW(join->matrices[i].shares, join->part_count, error));
    }
    joining work = {inputs, options, join, parallel, .first_array = af_joined_x(join) != NULL};
    annfeed_status status;
    AF_CHECK(af_parallel_run_ordered(parallel, (int64_t)inputs->count, open_shares, &work, error));
    AF_CHECK(af_parallel_run(parallel, 1, sample_large_chunks, join, error));
    AF_CHECK(make_sources(&work, inputs->has_base ? NULL : options->genes, true, error));
    for (size_t i = 0; i < join->sources[0]->warnings.count; i++)
        AF_CHECK(af_names_add(warnings, join->sources[0]->warnings.items[i], error));
    bool by_frequency = options->gene_order == ANNFEED_GENE_ORDER_FREQUENCY;
    if (by_frequency && !inputs->has_base)
        AF_CHECK(order_by_frequency(&work, &af_parallel_leader(parallel)->reader, error));
    forget_gene_names(join);
    AF_CHECK(take_result(&work, error));
    if (by_frequency && inputs->has_base)
        af_notify(&options->observer, false,
                  "the genes are not put in a new order: an append keeps the collection's");
    if (options->genes && inputs->has_base && !options->add_new_genes)
        af_notify(&options->observer, false,
                  "the list of genes is not used: an append keeps the collection's genes");
done:
    annfeed_join_free(work.joiner);
    return status;
}
