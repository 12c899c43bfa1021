#include "shuffle/join.h"

#include "array/gather.h"
#include "shuffle/join_genes.h"

typedef struct {
    const af_inputs *inputs;
    const annfeed_shuffle_options *options;
    af_join *join;
    af_names warnings;
} joining;

const af_joined_matrix *af_join_x(const af_join *join)
{
    return af_names_find(&join->matrix_paths, "X") == 0 ? join->matrices : NULL;
}

static annfeed_status check_name(const char *label, const char *element, const char *name,
                                 const char *option, annfeed_error *error)
{
    annfeed_error cause = {.message = "that name is reserved for the index"};
    if (strcmp(name, "_index") != 0 && af_zarr_check_name(name, &cause) == ANNFEED_OK)
        return ANNFEED_OK;
    return af_fail(
        error, ANNFEED_ERROR_FORMAT,
        "%s: %s\"%s\" cannot be stored in Zarr: %s; rename it, or choose what to keep with %s",
        label, element, name, cause.message, option);
}

/* The part's element that goes to `path` in the output, or NULL. */
static const char *element_for(const af_part *part, const char *path)
{
    if (strcmp(path, "X") == 0)
        return part->x;
    bool has = af_names_find(&part->matrices, path) >= 0 || af_names_find(&part->frames, path) >= 0;
    return has ? path : NULL;
}

static const af_part *first_part(const af_inputs *inputs, const char *path, bool having)
{
    for (const af_part *part = inputs->parts; part < inputs->parts + inputs->part_count; part++) {
        if ((element_for(part, path) != NULL) == having)
            return part;
    }
    return NULL;
}

/* As anndata.concat, but a collection never loses its raw to an append. */
static annfeed_status admit(joining *work, const char *path, af_names *paths, annfeed_error *error)
{
    const af_part *having = first_part(work->inputs, path, true);
    const af_part *lacking = first_part(work->inputs, path, false);
    const char *label = having->owner.tree->label;
    if (strcmp(path, "X") == 0 && lacking)
        return af_fail(error, ANNFEED_ERROR_MISMATCH,
                       "%s: X: there is no such matrix, but %s has one; give inputs of one kind",
                       lacking->owner.tree->label, label);
    if (strchr(path, '/'))
        AF_TRY(check_name(label, "the array ", strchr(path, '/') + 1, "arrays=", error));
    bool kept = !lacking || having->is_base || strcmp(path, "raw/X") != 0;
    if (lacking)
        AF_TRY(af_names_adopt(
            &work->warnings,
            af_format("%s is in %s but not in %s, so %s", path, label, lacking->owner.tree->label,
                      kept ? "rows without it are filled with NaN or zeros" : "raw is left out"),
            error));
    return kept ? af_names_add(paths, path, error) : ANNFEED_OK;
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
    for (const af_part *part = inputs->parts; part < inputs->parts + inputs->part_count; part++) {
        for (size_t i = 0; i < part->matrices.count; i++)
            AF_CHECK(af_names_include(&matrices, part->matrices.items[i], error));
        for (size_t i = 0; i < part->frames.count; i++)
            AF_CHECK(af_names_include(&frames, part->frames.items[i], error));
    }
    for (size_t i = 0; i < matrices.count; i++)
        AF_CHECK(admit(work, matrices.items[i], &work->join->matrix_paths, error));
    for (size_t i = 0; i < frames.count; i++) {
        const char *path = frames.items[i];
        if (af_names_find(&matrices, path) >= 0)
            AF_CHECK(af_fail(error, ANNFEED_ERROR_MISMATCH,
                             "%s: %s is a data frame in some inputs and an array in others; choose "
                             "what to keep with arrays=",
                             first_part(inputs, path, true)->owner.tree->label, path));
        AF_CHECK(admit(work, path, &work->join->table_paths, error));
    }
done:
    af_names_free(&matrices);
    af_names_free(&frames);
    return status;
}

static annfeed_status open_share(const af_part *part, const char *name, af_worker *worker,
                                 af_matrix_share *share, annfeed_error *error)
{
    af_element element;
    annfeed_status status;
    AF_CHECK(af_element_find(part->owner, name, &element, error));
    AF_CHECK(af_matrix_open(part->owner.tree, element.path, &share->matrix, error));
    const annfeed_matrix *about = &share->matrix.about;
    AF_CHECK(af_dataframe_check_rows(part->obs, element.path, about->shape[0], error));
    if (element.var && about->ndim != 2)
        AF_CHECK(
            af_fail(error, ANNFEED_ERROR_FORMAT,
                    "%s: it has %d dimensions, and only obsm may have other than 2; move it there",
                    share->matrix.label, about->ndim));
    if (element.var)
        AF_CHECK(af_gene_list_open(part->owner.tree, part->owner.root, element.var, about->shape[1],
                                   &share->list, error));
    AF_CHECK(af_sample_matrix(worker, &share->matrix, &share->sample, error));
    share->var = element.var;
    share->present = true;
done:
    af_element_free(&element);
    return status;
}

static annfeed_status open_part_shares(void *context, int64_t number, af_worker *worker,
                                       annfeed_error *error)
{
    const joining *work = context;
    const af_part *part = &work->inputs->parts[number];
    for (size_t i = 0; i < work->join->matrix_paths.count; i++) {
        af_joined_matrix *joined = &work->join->matrices[i];
        const char *element = element_for(part, joined->path);
        if (element)
            AF_TRY(open_share(part, element, worker, &joined->shares[number], error));
    }
    return ANNFEED_OK;
}

static annfeed_status open_matrices(joining *work, af_crew *crew, annfeed_error *error)
{
    af_join *join = work->join;
    AF_TRY(AF_NEW(join->matrices, join->matrix_paths.count, error));
    for (size_t i = 0; i < join->matrix_paths.count; i++) {
        af_joined_matrix *joined = &join->matrices[i];
        joined->path = join->matrix_paths.items[i];
        AF_TRY(AF_NEW(joined->shares, join->part_count, error));
        AF_TRY(AF_NEW(joined->stack.parts, join->part_count, error));
        joined->stack.part_count = join->part_count;
        for (size_t part = 0; part < join->part_count; part++)
            joined->stack.parts[part].matrix = &joined->shares[part].matrix;
    }
    return af_crew_run(crew, (int64_t)join->part_count, open_part_shares, work, error);
}

/* Narrower embeddings are padded, as anndata.concat does. */
static annfeed_status pad(af_joined_matrix *joined, int64_t *width, annfeed_error *error)
{
    *width = 0;
    for (size_t i = 0; i < joined->stack.part_count; i++)
        *width = af_max(*width, joined->shares[i].matrix.about.shape[1]);
    for (size_t i = 0; i < joined->stack.part_count && *width <= AF_MAX_LIST_ITEMS; i++) {
        af_matrix_share *share = &joined->shares[i];
        int64_t own = share->matrix.about.shape[1];
        if (share->matrix.about.ndim != 2 || own == *width)
            continue;
        AF_TRY(AF_NEW(share->padding.targets, own, error));
        for (; share->padding.kept < own; share->padding.kept++)
            share->padding.targets[share->padding.kept] = (int32_t)share->padding.kept;
        joined->stack.parts[i].genes = &share->padding;
    }
    return ANNFEED_OK;
}

static annfeed_status stack_matrix(const joining *work, af_joined_matrix *joined,
                                   annfeed_error *error)
{
    const af_gene_space *space =
        strcmp(joined->path, "raw/X") ? &work->join->main : &work->join->raw;
    int64_t width = space->genes.names.length;
    if (af_starts_with(joined->path, "obsm/"))
        AF_TRY(pad(joined, &width, error));
    const af_matrix *like = NULL;
    for (size_t i = 0; i < joined->stack.part_count; i++) {
        const af_matrix_share *share = &joined->shares[i];
        if (share->present && (!like || share->matrix.about.layout != ANNFEED_DENSE))
            like = &share->matrix;
    }
    for (size_t i = 0; like && i < joined->stack.part_count; i++) {
        annfeed_matrix form = like->about;
        form.shape[1] = form.ndim == 2 ? width : form.shape[1];
        if (!joined->shares[i].present)
            AF_TRY(af_matrix_blank(like->label, form, work->inputs->parts[i].obs->row_count,
                                   &joined->shares[i].matrix, error));
    }
    AF_TRY(af_stack_join(&joined->stack, width, error));
    annfeed_matrix *about = &joined->stack.about;
    if (about->layout != ANNFEED_DENSE && about->dtype == ANNFEED_FLOAT16)
        about->dtype = ANNFEED_FLOAT32; /* SciPy, and so anndata, cannot hold the former */
    return ANNFEED_OK;
}

static annfeed_status warn_of_mixed_values(joining *work, annfeed_error *error)
{
    const af_joined_matrix *x = af_join_x(work->join);
    const char *whole = NULL;
    const char *fractional = NULL;
    for (size_t i = 0; x && i < work->join->part_count; i++) {
        const af_matrix_share *share = &x->shares[i];
        whole = !whole && share->sample.has_whole_numbers_only ? share->matrix.label : whole;
        fractional = !fractional && share->sample.has_fractions ? share->matrix.label : fractional;
    }
    if (!whole || !fractional)
        return ANNFEED_OK;
    return af_names_adopt(
        &work->warnings,
        af_format("counts and normalised values are being mixed: %s holds whole "
                  "numbers and %s holds fractions; choose each file's matrix with x=",
                  whole, fractional),
        error);
}

static annfeed_status open_frame(const af_part *part, const char *path, af_dataframe **frame,
                                 annfeed_error *error)
{
    if (strcmp(path, "obs") == 0) {
        *frame = af_dataframe_retain(part->obs);
    } else {
        /* A frame without columns makes all of them missing. */
        bool has = element_for(part, path) != NULL;
        AF_TRY(af_dataframe_open(part->owner.tree, part->owner.root, has ? path : "obs",
                                 (annfeed_selection){.only = !has}, frame, error));
        AF_TRY(af_dataframe_check_rows(part->obs, path, (*frame)->row_count, error));
    }
    for (size_t i = 0; i < (*frame)->names.count; i++)
        AF_TRY(check_name((*frame)->label, "the column ", (*frame)->names.items[i],
                          *frame == part->obs ? "obs=" : "arrays=", error));
    return ANNFEED_OK;
}

static annfeed_status join_table(joining *work, size_t number, annfeed_error *error)
{
    const af_inputs *inputs = work->inputs;
    annfeed_table **table = &work->join->tables[number];
    af_dataframe **frames;
    AF_TRY(AF_NEW(frames, inputs->part_count, error));
    annfeed_status status;
    for (size_t i = 0; i < inputs->part_count; i++)
        AF_CHECK(open_frame(&inputs->parts[i], work->join->table_paths.items[number], &frames[i],
                            error));
    AF_CHECK(
        af_table_create(frames, inputs->starts, inputs->part_count, &work->warnings, table, error));
    AF_CHECK(af_table_keep_categories(*table, inputs->has_base, error));
done:
    for (size_t i = 0; i < inputs->part_count; i++)
        af_dataframe_release(frames[i]);
    free(frames);
    return status;
}

annfeed_status af_join_inputs(const af_inputs *inputs, const annfeed_shuffle_options *options,
                              af_crew *crew, af_join *join, annfeed_error *error)
{
    *join = (af_join){.part_count = inputs->part_count};
    joining work = {.inputs = inputs, .options = options, .join = join};
    annfeed_status status;
    AF_CHECK(name_elements(&work, error));
    AF_CHECK(AF_NEW(join->tables, join->table_paths.count, error));
    for (size_t i = 0; i < join->table_paths.count; i++)
        AF_CHECK(join_table(&work, i, error));
    AF_CHECK(af_table_require(join->tables[0], options->obs, error));
    AF_CHECK(af_table_require(join->tables[0], options->groupby, error));
    AF_CHECK(open_matrices(&work, crew, error));
    AF_CHECK(af_join_genes(inputs, options, join, &work.warnings, error));
    for (size_t i = 0; i < join->matrix_paths.count; i++)
        AF_CHECK(stack_matrix(&work, &join->matrices[i], error));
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
        af_matrix_free(&joined->shares[part].matrix);
        af_gene_list_free(&joined->shares[part].list);
        free(joined->shares[part].padding.targets);
    }
    free(joined->shares);
    af_stack_free(&joined->stack);
}

void af_join_free(af_join *join)
{
    for (size_t i = 0; join->matrices && i < join->matrix_paths.count; i++)
        free_matrix(&join->matrices[i], join->part_count);
    for (size_t i = 0; join->tables && i < join->table_paths.count; i++)
        annfeed_table_free(join->tables[i]);
    for (size_t i = 0; join->lists_without_x && i < join->part_count; i++)
        af_gene_list_free(&join->lists_without_x[i]);
    af_gene_space *spaces[] = {&join->main, &join->raw};
    for (size_t i = 0; i < AF_COUNT(spaces); i++) {
        af_genes_free(&spaces[i]->genes);
        af_var_free(spaces[i]->var);
    }
    free(join->lists_without_x);
    free(join->matrices);
    free(join->tables);
    af_names_free(&join->matrix_paths);
    af_names_free(&join->table_paths);
    *join = (af_join){0};
}
