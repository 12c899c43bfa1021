/* The result of a join: a source for X and for each further array. */
#include <inttypes.h>

#include "array/gather.h"
#include "base/option_names.h"
#include "join/matrices/join.h"
#include "join/matrices/source.h"
#include "mudata/names.h"

typedef struct {
    annfeed_join *join;
    size_t path;
    annfeed_source *source;
    annfeed_source *x; /* which collects the warnings of all */
    af_genes **genes;  /* for each space */
} joining;

static const char *name_of(const joining *work)
{
    return work->join->paths.items[work->path];
}

static const char *input_label(const joining *work, size_t input)
{
    const annfeed_dataset *x = af_join_dataset(work->join, input, 0);
    return x->tree ? x->tree->label : x->matrix.label;
}

static annfeed_status settle_genes(joining *work, annfeed_error *error)
{
    size_t space = af_join_space(work->join, work->path);
    annfeed_source *source = work->source;
    if (space == AF_SPACE_NONE)
        return af_genes_settle(NULL, &source->genes, NULL, error);
    if (!work->genes[space])
        AF_TRY(af_genes_settle(&work->join->surveys[space], &work->genes[space], &work->x->warnings,
                               error));
    source->genes = work->genes[space];
    af_retain(&source->genes->references);
    source->gene_names = af_values_view(&source->genes->names);
    return ANNFEED_OK;
}

static int64_t kept_genes(const af_stack_part *part)
{
    return part->genes ? part->genes->kept : af_column_count(&part->matrix->about);
}

static annfeed_status map_genes(const joining *work, size_t input, annfeed_error *error)
{
    size_t space = af_join_space(work->join, work->path);
    const annfeed_dataset *dataset = work->source->datasets[input];
    af_stack_part *part = &work->source->x.parts[input];
    AF_TRY(af_genes_map(work->source->genes, &work->join->surveys[space],
                        (af_gene_input){dataset->matrix.label, &dataset->genes}, &part->genes,
                        &work->x->warnings, error));
    /* Where raw/X stands for X, a layer can lack some of its genes. */
    int64_t lacking =
        space == AF_SPACE_X ? kept_genes(&work->x->x.parts[input]) - kept_genes(part) : 0;
    if (lacking <= 0 || !dataset->genes.named)
        return ANNFEED_OK;
    return af_names_print(&work->x->warnings, error,
                          "%s lacks %" PRId64 " genes of the matrix that %s names, so "
                          "they are filled with NaN or zeros",
                          dataset->matrix.label, lacking, af_option_name(AF_OPTION_X));
}

/* Narrower embeddings are padded, as anndata.concat does. */
static annfeed_status pad(const joining *work, int64_t *width, annfeed_error *error)
{
    af_stack *stack = &work->source->x;
    const af_matrix *narrow = NULL;
    for (size_t i = 0; i < stack->part_count; i++) {
        if (stack->parts[i].matrix)
            *width = af_max(*width, af_column_count(&stack->parts[i].matrix->about));
    }
    for (size_t i = 0; i < stack->part_count && *width <= AF_MAX_LIST_ITEMS; i++) {
        const af_matrix *matrix = stack->parts[i].matrix;
        if (!matrix || matrix->about.ndim > 2 || af_column_count(&matrix->about) == *width)
            continue;
        narrow = narrow ? narrow : matrix;
        AF_TRY(af_genes_pad(work->source->genes, af_column_count(&matrix->about),
                            &stack->parts[i].genes, error));
    }
    if (!narrow)
        return ANNFEED_OK;
    return af_names_print(&work->x->warnings, error,
                          "%s has %" PRId64 " columns and another input has %" PRId64
                          ", so the rest is filled with NaN or zeros",
                          narrow->label, af_column_count(&narrow->about), *width);
}

/* A sparse one if there is any, so that what stands in for a missing one is sparse too. */
static const af_stack_part *model_part(const af_stack *stack)
{
    const af_stack_part *like = NULL;
    for (const af_stack_part *part = stack->parts; part < stack->parts + stack->part_count;
         part++) {
        if (part->matrix && (!like || part->matrix->about.layout != ANNFEED_DENSE))
            like = part;
    }
    return like;
}

static annfeed_status fail_absent(const joining *work, annfeed_error *error)
{
    const annfeed_dataset *x = af_join_dataset(work->join, 0, 0);
    af_names names = {0};
    char text[1024];
    annfeed_status status = ANNFEED_OK;
    if (x->tree && x->element.owner && !x->tree->cannot_list)
        status = af_list_shown((af_location){x->tree, x->element.owner}, &names, error);
    if (status == ANNFEED_OK)
        status = af_fail(error, ANNFEED_ERROR_FORMAT,
                         "%s: %s: there is no such matrix%s; take it out of arrays=%s%s",
                         input_label(work, 0), name_of(work),
                         work->source->dataset_count > 1 ? ", nor in any other input" : "",
                         names.count > 0 ? ", or choose among: " : "",
                         names.count > 0 ? af_names_join(&names, text, sizeof text) : "");
    af_names_free(&names);
    return status;
}

static annfeed_status fill_in_absent(const joining *work, int64_t width, annfeed_error *error)
{
    annfeed_source *source = work->source;
    const af_stack_part *like = model_part(&source->x);
    if (!like)
        return fail_absent(work, error);
    annfeed_matrix form = af_joined_form(like, width);
    const char *lacking = NULL;
    bool is_modality = af_has_modality_genes(name_of(work));
    for (size_t i = 0; i < source->dataset_count; i++) {
        if (source->datasets[i])
            continue;
        lacking = lacking ? lacking : input_label(work, i);
        int64_t rows = af_join_dataset(work->join, i, 0)->matrix.about.shape[0];
        char *label;
        AF_TRY(AF_KEEP(label, af_format("%s: %s", input_label(work, i), name_of(work)), error));
        form.shape[0] = rows;
        annfeed_status status =
            is_modality && form.layout == ANNFEED_DENSE
                ? annfeed_dataset_wrap(label, &form, NULL, &source->datasets[i], error)
                : af_dataset_blank(label, form, rows, &source->datasets[i], error);
        free(label);
        AF_TRY(status);
        source->datasets[i]->is_absent_modality = is_modality;
        source->x.parts[i].matrix = &source->datasets[i]->matrix;
    }
    if (!lacking)
        return ANNFEED_OK;
    char *shown;
    AF_TRY(AF_KEEP(shown, af_shown_name(name_of(work)), error));
    annfeed_status status = af_names_print(&work->x->warnings, error,
                                           "%s is not in %s, so its rows are filled with %szeros",
                                           shown, lacking, is_modality ? "" : "NaN or ");
    free(shown);
    return status;
}

/* A dense collection has NaN for unmeasured genes, also where its inputs would give zeros. */
static annfeed_status open_gene_sets(annfeed_source *source, annfeed_error *error)
{
    bool wants_zeros = source->x.about.layout != ANNFEED_DENSE || source->x.fills_zeros;
    for (size_t i = 0; i < source->dataset_count && wants_zeros; i++) {
        const annfeed_matrix *own = &source->datasets[i]->matrix.about;
        bool has_zeros = source->datasets[i]->element.modality_var != NULL;
        if (own->layout == ANNFEED_DENSE && af_dtype_has_nan(own->dtype) && !has_zeros)
            AF_TRY(af_gene_sets_open(source->datasets[i], &source->x.parts[i].gene_sets, error));
    }
    return ANNFEED_OK;
}

static annfeed_status stack_matrices(joining *work, annfeed_error *error)
{
    annfeed_source *source = work->source;
    size_t count = work->join->input_count;
    AF_TRY(AF_NEW(source->datasets, count, error));
    AF_TRY(AF_NEW(source->starts, count + 1, error));
    AF_TRY(AF_NEW(source->x.parts, count, error));
    source->dataset_count = source->x.part_count = count;
    AF_TRY(settle_genes(work, error));
    for (size_t i = 0; i < count; i++) {
        annfeed_dataset *dataset = source->datasets[i] = af_join_dataset(work->join, i, work->path);
        if (!dataset)
            continue;
        af_retain(&dataset->references);
        source->x.parts[i].matrix = &dataset->matrix;
        if (source->genes->named)
            AF_TRY(map_genes(work, i, error));
    }
    int64_t width = source->genes->names.length;
    size_t space = af_join_space(work->join, work->path);
    if (space == AF_SPACE_NONE)
        AF_TRY(pad(work, &width, error));
    source->x.fills_zeros =
        space < AF_SPACE_NONE ? work->join->zero_missing : af_has_modality_genes(name_of(work));
    AF_TRY(fill_in_absent(work, width, error));
    AF_TRY(af_stack_join(&source->x, width, error)); /* also checks that the sum below fits */
    for (size_t i = 0; i < count; i++)
        source->starts[i + 1] = source->starts[i] + source->datasets[i]->matrix.about.shape[0];
    return open_gene_sets(source, error);
}

static annfeed_status build(joining *work, annfeed_source **sources, annfeed_error *error)
{
    const annfeed_join *join = work->join;
    if (join->input_count == 0)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "there is no dataset to read");
    for (size_t path = 0; path < join->paths.count; path++)
        AF_TRY(AF_NEW(sources[path], 1, error));
    work->x = sources[0];
    for (size_t i = 0; i < join->warnings.count; i++)
        AF_TRY(af_names_add(&work->x->warnings, join->warnings.items[i], error));
    for (; work->path < join->paths.count; work->path++) {
        work->source = sources[work->path];
        AF_TRY(stack_matrices(work, error));
    }
    return af_source_join_obs(work->x, af_only(&join->codes), error);
}

annfeed_status annfeed_join_sources(annfeed_join *join, annfeed_source **sources,
                                    annfeed_error *error)
{
    joining work = {.join = join};
    memset((void *)sources, 0, join->paths.count * sizeof(annfeed_source *));
    AF_TRY(AF_NEW(work.genes, join->space_count, error));
    annfeed_status status = build(&work, sources, error);
    for (size_t space = 0; space < join->space_count; space++)
        af_genes_release(work.genes[space]);
    free((void *)work.genes);
    for (size_t path = 0; status != ANNFEED_OK && path < join->paths.count; path++) {
        annfeed_source_free(sources[path]);
        sources[path] = NULL;
    }
    join->needs_trial = status != ANNFEED_OK;
    return status;
}
