#include "shuffle/join_genes.h"

#include <inttypes.h>
#include <stdio.h>

#include "array/gather.h"

/* The lists that make up one gene space: one from each part that has any. */
typedef struct {
    size_t count;
    size_t base_count; /* the first ones, from the collection that is appended to */
    af_gene_input *lists;
    af_var_input *tables;
} contributions;

typedef struct {
    const af_inputs *inputs;
    const annfeed_shuffle_options *options;
    af_names *warnings;
    contributions given;
} aligning;

static void contribute(aligning *work, const af_part *part, const char *label,
                       const af_gene_list *list, const char *var)
{
    contributions *given = &work->given;
    given->lists[given->count] = (af_gene_input){.label = label, .list = list};
    given->tables[given->count++] =
        (af_var_input){part->owner.tree, part->owner.root, var, NULL, part->is_base};
    given->base_count += part->is_base;
}

/* Columns without names are called by their numbers, as anndata calls them. */
static annfeed_status number_columns(af_matrix_share *share, annfeed_error *error)
{
    if (share->matrix.about.shape[1] > AF_MAX_LIST_ITEMS)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "%s: it has %" PRId64
                       " columns, and the limit for X is %d; leave it in obsm",
                       share->matrix.label, share->matrix.about.shape[1], AF_MAX_LIST_ITEMS);
    af_values names = AF_STRINGS;
    annfeed_status status = ANNFEED_OK;
    for (int64_t i = 0; i < share->matrix.about.shape[1]; i++) {
        char text[24];
        (void)snprintf(text, sizeof text, "%" PRId64, i);
        AF_CHECK(af_values_append(&names, af_text_bytes(text), error));
    }
    annfeed_values view = af_values_view(&names);
    AF_CHECK(af_gene_list_copy(&view, view.length, &share->list, error));
done:
    af_values_free(&names);
    return status;
}

static annfeed_status merge_var(const aligning *work, af_gene_space *space, annfeed_error *error)
{
    const contributions *given = &work->given;
    size_t count = 0;
    for (size_t i = 0; i < given->count; i++) {
        /* A collection's datasets have the same var, but an append keeps what one has gained. */
        bool repeated = count > 0 && !given->tables[i].is_base &&
                        given->tables[count - 1].tree == given->tables[i].tree;
        if (given->tables[i].name && !repeated) {
            given->tables[count] = given->tables[i];
            given->tables[count++].map = given->lists[i].map;
        }
    }
    annfeed_values names = af_values_view(&space->genes.names);
    return af_var_merge(&names, given->tables, count, work->options->merge,
                        count == 1 || given->base_count > 0, &work->options->observer, &space->var,
                        error);
}

static annfeed_status settle(aligning *work, const annfeed_values *wanted, af_gene_space *space,
                             annfeed_error *error)
{
    contributions *given = &work->given;
    size_t leaders = given->base_count ? given->base_count : given->count;
    if (wanted && !given->base_count)
        AF_TRY(
            af_genes_subset(given->lists, leaders, wanted, &space->genes, work->warnings, error));
    else
        AF_TRY(af_genes_join(given->lists, leaders,
                             &(annfeed_source_options){.join = ANNFEED_GENES_UNION}, &space->genes,
                             work->warnings, error));
    for (size_t i = leaders; i < given->count; i++)
        AF_TRY(af_genes_follow(&space->genes, &given->lists[i], work->warnings, error));
    return merge_var(work, space, error);
}

static annfeed_status map_matrix(af_joined_matrix *joined, af_genes *genes, af_names *warnings,
                                 annfeed_error *error)
{
    for (size_t i = 0; i < joined->stack.part_count; i++) {
        af_gene_input input = {.label = joined->shares[i].matrix.label,
                               .list = &joined->shares[i].list};
        if (joined->shares[i].present)
            AF_TRY(af_genes_follow(genes, &input, warnings, error));
        joined->stack.parts[i].genes = input.map;
    }
    return ANNFEED_OK;
}

static annfeed_status settle_by_matrix(aligning *work, af_joined_matrix *joined,
                                       const annfeed_values *wanted, af_gene_space *space,
                                       annfeed_error *error)
{
    work->given.count = work->given.base_count = 0;
    for (size_t i = 0; i < work->inputs->part_count; i++) {
        af_matrix_share *share = &joined->shares[i];
        if (!share->present)
            continue;
        if (!share->var)
            AF_TRY(number_columns(share, error));
        contribute(work, &work->inputs->parts[i], share->matrix.label, &share->list, share->var);
    }
    return settle(work, wanted, space, error);
}

static annfeed_status settle_without_x(aligning *work, af_join *join, annfeed_error *error)
{
    AF_TRY(AF_NEW(join->lists_without_x, join->part_count, error));
    for (size_t i = 0; i < join->part_count; i++) {
        const af_part *part = &work->inputs->parts[i];
        af_gene_list *list = &join->lists_without_x[i];
        AF_TRY(af_gene_list_open(part->owner.tree, part->owner.root, "var", -1, list, error));
        contribute(work, part, list->var->label, list, "var");
    }
    return settle(work, work->options->genes, &join->main, error);
}

static annfeed_status align(aligning *work, af_join *join, annfeed_error *error)
{
    if (af_join_x(join))
        AF_TRY(settle_by_matrix(work, join->matrices, work->options->genes, &join->main, error));
    else
        AF_TRY(settle_without_x(work, join, error));
    for (size_t i = 0; i < join->matrix_paths.count; i++) {
        af_joined_matrix *joined = &join->matrices[i];
        bool is_raw = strcmp(joined->path, "raw/X") == 0;
        if (is_raw)
            AF_TRY(settle_by_matrix(work, joined, NULL, &join->raw, error));
        /* Where raw/X becomes X, a layer can have genes that X lacks. */
        if (!af_starts_with(joined->path, "obsm/"))
            AF_TRY(map_matrix(joined, is_raw ? &join->raw.genes : &join->main.genes, work->warnings,
                              error));
    }
    return ANNFEED_OK;
}

annfeed_status af_join_genes(const af_inputs *inputs, const annfeed_shuffle_options *options,
                             af_join *join, af_names *warnings, annfeed_error *error)
{
    aligning work = {.inputs = inputs, .options = options, .warnings = warnings};
    annfeed_status status;
    AF_CHECK(AF_NEW(work.given.lists, inputs->part_count, error));
    AF_CHECK(AF_NEW(work.given.tables, inputs->part_count, error));
    AF_CHECK(align(&work, join, error));
    if (options->genes && inputs->has_base)
        af_notify(&options->observer, false,
                  "the list of genes is not used: an append keeps the collection's genes");
done:
    free(work.given.lists);
    free(work.given.tables);
    return status;
}
