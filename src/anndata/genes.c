#include "anndata/genes.h"

#include <inttypes.h>

#include "base/dictionary.h"
#include "base/sort.h"

enum {
    EXAMPLE_COUNT = 5,
    EXAMPLES_SIZE = 512
};

typedef struct {
    af_gene_input **distinct; /* the first input with each list */
    size_t distinct_count;
    const annfeed_source_options *options;
    bool stored_order; /* of listed genes */
    af_genes *genes;
    af_names *warnings;
    af_values names;     /* of the list at hand */
    af_dictionary known; /* every name in any list */
    af_buffer holders;   /* int64 for each known name: how many lists have it */
} joining;

static annfeed_status add_example(af_names *examples, af_bytes name, annfeed_error *error)
{
    if (examples->count > EXAMPLE_COUNT)
        return ANNFEED_OK;
    return af_names_adopt(examples,
                          examples->count == EXAMPLE_COUNT ? af_copy_string("...")
                                                           : af_format("%.*s", AF_SHOW(name)),
                          error);
}

static annfeed_status fail_differing(joining *join, annfeed_error *error)
{
    const af_gene_input *first = join->distinct[0];
    const af_gene_input *other = join->distinct[1];
    AF_TRY(af_gene_list_read(first->list, &join->genes->names, error));
    AF_TRY(af_gene_list_read(other->list, &join->names, error));
    annfeed_values a = af_values_view(&join->genes->names);
    annfeed_values b = af_values_view(&join->names);
    int64_t at = 0;
    while (at < a.length && at < b.length &&
           af_compare_bytes(af_item(&a, at), af_item(&b, at)) == 0)
        at++;
    af_bytes expected = at < a.length ? af_item(&a, at) : af_text_bytes("(none)");
    af_bytes found = at < b.length ? af_item(&b, at) : af_text_bytes("(none)");
    return af_fail(error, ANNFEED_ERROR_MISMATCH,
                   "%s: its var differs from that of %s: %" PRId64 " genes against %" PRId64
                   ", and gene %" PRId64 " is \"%.*s\" against \"%.*s\"; align them by name with "
                   "var=\"union\", var=\"intersection\" or a list of genes",
                   other->label, first->label, b.length, a.length, at, AF_SHOW(found),
                   AF_SHOW(expected));
}

static annfeed_status check_unique(const char *label, const annfeed_values *names,
                                   annfeed_error *error)
{
    af_dictionary seen = {.keys = AF_STRINGS};
    af_names repeated = {0};
    annfeed_status status = ANNFEED_OK;
    for (int64_t i = 0; i < names->length; i++) {
        int64_t before = seen.keys.length;
        AF_CHECK(af_dictionary_add(&seen, af_item(names, i), NULL, error));
        if (seen.keys.length == before)
            AF_CHECK(add_example(&repeated, af_item(names, i), error));
    }
    char text[EXAMPLES_SIZE];
    if (repeated.count > 0)
        status = af_fail(error, ANNFEED_ERROR_MISMATCH,
                         "%s: its var repeats gene names (%s), so it cannot be aligned with other "
                         "gene lists; make them unique first, as with var_names_make_unique()",
                         label, af_names_join(&repeated, text, sizeof text));
done:
    af_names_free(&repeated);
    af_dictionary_free(&seen);
    return status;
}

static annfeed_status warn_disjoint(const char *label, const annfeed_values *names,
                                    const char *other_label, const annfeed_values *others,
                                    af_names *warnings, annfeed_error *error)
{
    return af_names_adopt(
        warnings,
        af_format("%s has no gene in common with %s: one has names like \"%.*s\", the other like "
                  "\"%.*s\"; are symbols and ids being mixed?",
                  label, other_label, AF_SHOW(af_item(names, 0)), AF_SHOW(af_item(others, 0))),
        error);
}

static annfeed_status survey_list(joining *join, const af_gene_input *input, annfeed_error *error)
{
    AF_TRY(af_gene_list_read(input->list, &join->names, error));
    annfeed_values names = af_values_view(&join->names);
    if (join->distinct_count > 1)
        AF_TRY(check_unique(input->label, &names, error));
    int64_t before = join->known.keys.length;
    for (int64_t i = 0; i < names.length; i++) {
        int32_t number;
        int64_t none = 0;
        AF_TRY(af_dictionary_add(&join->known, af_item(&names, i), &number, error));
        if ((size_t)number == join->holders.size / sizeof none)
            AF_TRY(af_buffer_append(&join->holders, &none, sizeof none, error));
        ((int64_t *)join->holders.data)[number]++;
    }
    annfeed_values known = af_values_view(&join->known.keys);
    if (before > 0 && names.length > 0 && known.length == before + names.length)
        return warn_disjoint(input->label, &names, join->distinct[0]->label, &known, join->warnings,
                             error);
    return ANNFEED_OK;
}

static int compare_names(const void *a, const void *b)
{
    return af_compare_bytes(*(const af_bytes *)a, *(const af_bytes *)b);
}

/* Of the `wanted` names alone, unless that is NULL. */
static annfeed_status choose_union(const joining *join, const af_dictionary *wanted,
                                   af_dictionary *chosen, annfeed_error *error)
{
    annfeed_values known = af_values_view(&join->known.keys);
    af_bytes *sorted;
    AF_TRY(AF_NEW(sorted, known.length, error));
    for (int64_t i = 0; i < known.length; i++)
        sorted[i] = af_item(&known, i);
    if (join->distinct_count > 1)
        qsort(sorted, (size_t)known.length, sizeof *sorted, compare_names);
    annfeed_status status = ANNFEED_OK;
    for (int64_t i = 0; i < known.length && status == ANNFEED_OK; i++) {
        if (!wanted || af_dictionary_find(wanted, sorted[i]) >= 0)
            status = af_dictionary_add(chosen, sorted[i], NULL, error);
    }
    free(sorted);
    return status;
}

static annfeed_status choose_intersection(const joining *join, af_dictionary *chosen,
                                          annfeed_error *error)
{
    annfeed_values known = af_values_view(&join->known.keys);
    const int64_t *holders = (const int64_t *)join->holders.data;
    for (int64_t i = 0; holders && i < known.length; i++) {
        if (holders[i] == (int64_t)join->distinct_count)
            AF_TRY(af_dictionary_add(chosen, af_item(&known, i), NULL, error));
    }
    if (chosen->keys.length == 0)
        return af_fail(error, ANNFEED_ERROR_MISMATCH,
                       "%s: no gene in its var is in every other input too; name genes the same "
                       "way in all, or take their union",
                       join->distinct[0]->label);
    return ANNFEED_OK;
}

static annfeed_status choose_listed(const joining *join, af_dictionary *chosen,
                                    annfeed_error *error)
{
    const annfeed_values *listed = &join->options->genes;
    if (listed->dtype != ANNFEED_STRING || listed->length < 1)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "the list of genes holds no names");
    af_names examples = {0};
    int64_t unknown = 0;
    annfeed_status status = ANNFEED_OK;
    for (int64_t i = 0; i < listed->length; i++) {
        af_bytes name = af_item(listed, i);
        bool is_known = af_dictionary_find(&join->known, name) >= 0;
        unknown += !is_known;
        AF_CHECK(is_known ? af_dictionary_add(chosen, name, NULL, error)
                          : add_example(&examples, name, error));
    }
    char text[EXAMPLES_SIZE];
    af_names_join(&examples, text, sizeof text);
    annfeed_values known = af_values_view(&join->known.keys);
    af_bytes sample = known.length ? af_item(&known, 0) : af_text_bytes("");
    if (unknown == listed->length)
        status = af_fail(error, ANNFEED_ERROR_MISMATCH,
                         "%s: none of the listed genes (%s) is in its var or any other input's; "
                         "use names like \"%.*s\"",
                         join->distinct[0]->label, text, AF_SHOW(sample));
    else if (unknown > 0)
        status = af_names_adopt(join->warnings,
                                af_format("%" PRId64 " of the %" PRId64
                                          " listed genes are in no input and are left out: %s",
                                          unknown, listed->length, text),
                                error);
done:
    af_names_free(&examples);
    return status;
}

/* With a single list a name may repeat; all its columns are then kept, side by side. */
static annfeed_status spread_repeats(joining *join, af_gene_map *map, annfeed_error *error)
{
    annfeed_values names = af_values_view(&join->names);
    int64_t *places;
    AF_TRY(AF_NEW(places, 2 * names.length, error));
    int64_t *columns = places + names.length;
    for (int64_t i = 0; i < names.length; i++)
        places[i] = map->targets[i] < 0 ? INT32_MAX : map->targets[i];
    annfeed_status status = af_sort_keys(places, columns, names.length, error);
    af_values_reset(&join->genes->names, ANNFEED_STRING);
    for (int32_t i = 0; i < map->kept && status == ANNFEED_OK; i++) {
        map->targets[columns[i]] = i;
        status = af_values_append(&join->genes->names, af_item(&names, columns[i]), error);
    }
    free(places);
    return status;
}

static annfeed_status add_map(af_genes *genes, const af_gene_list *list,
                              const annfeed_values *names, const af_dictionary *chosen,
                              annfeed_error *error)
{
    af_gene_map *map;
    AF_TRY(AF_NEW(map, 1, error));
    *map = (af_gene_map){.list = list, .next = genes->maps, .unchanged = !chosen};
    genes->maps = map;
    if (!chosen)
        return ANNFEED_OK;
    AF_TRY(AF_NEW(map->targets, names->length, error));
    for (int64_t i = 0; i < names->length; i++) {
        map->targets[i] = af_dictionary_find(chosen, af_item(names, i));
        map->kept += map->targets[i] >= 0;
    }
    return ANNFEED_OK;
}

static void note_if_unchanged(const af_genes *genes, af_gene_map *map, int64_t width)
{
    map->unchanged = width == genes->names.length;
    for (int64_t i = 0; i < width && map->unchanged; i++)
        map->unchanged = map->targets[i] == i;
}

/* False if no equal list has been mapped. */
static bool reuse_map(const af_genes *genes, af_gene_input *input)
{
    const af_gene_map *map = genes->maps;
    while (map && !af_gene_lists_equal(map->list, input->list))
        map = map->next;
    input->map = map && !map->unchanged ? map : NULL;
    return map != NULL;
}

static annfeed_status map_list(joining *join, const af_gene_list *list, const af_dictionary *chosen,
                               annfeed_error *error)
{
    AF_TRY(af_gene_list_read(list, &join->names, error));
    annfeed_values names = af_values_view(&join->names);
    AF_TRY(add_map(join->genes, list, &names, chosen, error));
    if (join->distinct_count == 1)
        AF_TRY(spread_repeats(join, join->genes->maps, error));
    note_if_unchanged(join->genes, join->genes->maps, names.length);
    return ANNFEED_OK;
}

static annfeed_status align(joining *join, annfeed_error *error)
{
    af_dictionary chosen = {.keys = AF_STRINGS};
    af_dictionary wanted = {.keys = AF_STRINGS};
    annfeed_status status;
    for (size_t i = 0; i < join->distinct_count; i++)
        AF_CHECK(survey_list(join, join->distinct[i], error));
    if (join->options->join == ANNFEED_GENES_LISTED)
        AF_CHECK(choose_listed(join, join->stored_order ? &wanted : &chosen, error));
    if (join->options->join == ANNFEED_GENES_UNION || join->stored_order)
        AF_CHECK(choose_union(join, join->stored_order ? &wanted : NULL, &chosen, error));
    if (join->options->join == ANNFEED_GENES_INTERSECTION)
        AF_CHECK(choose_intersection(join, &chosen, error));
    annfeed_values names = af_values_view(&chosen.keys);
    AF_CHECK(af_values_extend(&join->genes->names, &names, error));
    for (size_t i = 0; i < join->distinct_count; i++)
        AF_CHECK(map_list(join, join->distinct[i]->list, &chosen, error));
done:
    af_dictionary_free(&wanted);
    af_dictionary_free(&chosen);
    return status;
}

static af_gene_input *first_with_list(const joining *join, const af_gene_list *list)
{
    for (size_t i = 0; i < join->distinct_count; i++) {
        if (af_gene_lists_equal(join->distinct[i]->list, list))
            return join->distinct[i];
    }
    return NULL;
}

static annfeed_status join_lists(joining *join, af_gene_input *inputs, size_t count,
                                 annfeed_error *error)
{
    const af_gene_input *unnamed = NULL;
    AF_TRY(AF_NEW(join->distinct, count, error));
    for (af_gene_input *input = inputs; input < inputs + count; input++) {
        input->map = NULL;
        if (!input->list->named)
            unnamed = input;
        else if (!first_with_list(join, input->list))
            join->distinct[join->distinct_count++] = input;
    }
    join->genes->named = join->distinct_count > 0;
    if (join->distinct_count <= 1 && join->options->join != ANNFEED_GENES_LISTED) {
        if (!join->genes->named)
            return ANNFEED_OK;
        AF_TRY(af_gene_list_read(join->distinct[0]->list, &join->genes->names, error));
        return add_map(join->genes, join->distinct[0]->list, NULL, NULL, error);
    }
    if (join->options->join == ANNFEED_GENES_MATCH)
        return fail_differing(join, error);
    if (unnamed)
        return af_fail(error, ANNFEED_ERROR_MISMATCH,
                       "%s: its columns have no names, so they cannot be chosen or aligned by "
                       "name; give it a var, or leave out var=",
                       unnamed->label);
    AF_TRY(align(join, error));
    for (af_gene_input *input = inputs; input < inputs + count; input++)
        reuse_map(join->genes, input);
    return ANNFEED_OK;
}

static annfeed_status run_join(joining join, af_gene_input *inputs, size_t count,
                               annfeed_error *error)
{
    *join.genes = (af_genes){.names = AF_STRINGS};
    join.names = join.known.keys = AF_STRINGS;
    annfeed_status status = join_lists(&join, inputs, count, error);
    free(join.distinct);
    af_values_free(&join.names);
    af_dictionary_free(&join.known);
    af_buffer_free(&join.holders);
    return status;
}

annfeed_status af_genes_join(af_gene_input *inputs, size_t count,
                             const annfeed_source_options *options, af_genes *genes,
                             af_names *warnings, annfeed_error *error)
{
    return run_join((joining){.options = options, .genes = genes, .warnings = warnings}, inputs,
                    count, error);
}

annfeed_status af_genes_subset(af_gene_input *inputs, size_t count, const annfeed_values *wanted,
                               af_genes *genes, af_names *warnings, annfeed_error *error)
{
    annfeed_source_options options = {.join = ANNFEED_GENES_LISTED, .genes = *wanted};
    joining join = {
        .options = &options, .stored_order = true, .genes = genes, .warnings = warnings};
    return run_join(join, inputs, count, error);
}

static annfeed_status warn_left_out(const af_genes *genes, const af_gene_input *input,
                                    const annfeed_values *names, af_names *warnings,
                                    annfeed_error *error)
{
    const af_gene_map *map = genes->maps;
    annfeed_values joined = af_values_view(&genes->names);
    if (map->kept == 0 && joined.length > 0)
        return warn_disjoint(input->label, names, "the collection", &joined, warnings, error);
    af_names examples = {0};
    annfeed_status status = ANNFEED_OK;
    for (int64_t i = 0; i < names->length; i++) {
        if (map->targets[i] < 0)
            AF_CHECK(add_example(&examples, af_item(names, i), error));
    }
    char text[EXAMPLES_SIZE];
    status = af_names_adopt(
        warnings,
        af_format("%s: %" PRId64 " of its genes are not in the collection and are left out: %s",
                  input->label, names->length - map->kept,
                  af_names_join(&examples, text, sizeof text)),
        error);
done:
    af_names_free(&examples);
    return status;
}

annfeed_status af_genes_follow(af_genes *genes, af_gene_input *input, af_names *warnings,
                               annfeed_error *error)
{
    if (reuse_map(genes, input))
        return ANNFEED_OK;
    af_values own = AF_STRINGS;
    af_dictionary chosen = {.keys = AF_STRINGS};
    annfeed_values joined = af_values_view(&genes->names);
    annfeed_status status;
    AF_CHECK(af_gene_list_read(input->list, &own, error));
    annfeed_values names = af_values_view(&own);
    AF_CHECK(check_unique(input->label, &names, error));
    AF_CHECK(af_in_context(check_unique("the genes it is to join", &joined, error), error, "%s",
                           input->label));
    AF_CHECK(af_dictionary_add_all(&chosen, &joined, error));
    AF_CHECK(add_map(genes, input->list, &names, &chosen, error));
    note_if_unchanged(genes, genes->maps, names.length);
    reuse_map(genes, input);
    if (warnings && genes->maps->kept < names.length)
        AF_CHECK(warn_left_out(genes, input, &names, warnings, error));
done:
    af_dictionary_free(&chosen);
    af_values_free(&own);
    return status;
}

void af_genes_free(af_genes *genes)
{
    for (af_gene_map *map = genes->maps, *next; map; map = next) {
        next = map->next;
        free(map->targets);
        free(map);
    }
    af_values_free(&genes->names);
    *genes = (af_genes){0};
}
