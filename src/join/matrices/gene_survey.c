#include "join/matrices/gene_survey.h"

#include <inttypes.h>

#include "base/option_names.h"
#include "base/sort.h"

enum {
    NOT_SHARED = INT32_MIN, /* as a number of holders, which later lists cannot make up for */
};

static int32_t *holders_of(const af_gene_survey *survey)
{
    return (int32_t *)survey->holders.data;
}

static annfeed_status describe_difference(const af_gene_input *first, const af_gene_input *other,
                                          annfeed_values a, annfeed_values b, annfeed_error *error)
{
    int64_t at = 0;
    while (at < a.length && at < b.length &&
           af_compare_bytes(af_item(&a, at), af_item(&b, at)) == 0)
        at++;
    af_bytes expected = at < a.length ? af_item(&a, at) : af_text_bytes("(none)");
    af_bytes found = at < b.length ? af_item(&b, at) : af_text_bytes("(none)");
    return af_fail(
        error, ANNFEED_ERROR_MISMATCH,
        "%s: its var differs from that of %s: %" PRId64 " genes against %" PRId64
        ", and gene %" PRId64 " is \"%.*s\" against \"%.*s\"; %s",
        other->label, first->label, b.length, a.length, at, AF_SHOW(found), AF_SHOW(expected),
        "align them by name with var=\"union\", var=\"intersection\" or a list of genes");
}

static annfeed_status fail_differing(const af_gene_input *first, const af_gene_input *other,
                                     annfeed_error *error)
{
    af_values a = AF_STRINGS;
    af_values b = AF_STRINGS;
    annfeed_status status;
    AF_CHECK(af_gene_list_read(first->list, &a, error));
    AF_CHECK(af_gene_list_read(other->list, &b, error));
    status = describe_difference(first, other, af_values_view(&a), af_values_view(&b), error);
done:
    af_values_free(&a);
    af_values_free(&b);
    return status;
}

static annfeed_status check_unique(const char *label, const af_values *names, annfeed_error *error)
{
    annfeed_values view = af_values_view(names);
    af_name_examples repeated = {0};
    AF_TRY(af_find_repeated_names(&view, &repeated, error));
    return repeated.count > 0 ? af_fail_repeated_genes(label, &repeated, error) : ANNFEED_OK;
}

bool af_survey_has_repeats(const af_gene_survey *survey)
{
    return survey->counted_lists > 0 &&
           survey->first_length < af_survey_list(survey, 0)->list->length;
}

bool af_survey_is_original(const af_gene_survey *survey, const af_gene_list *list)
{
    return survey->is_closed && list->fingerprint[0] == survey->original &&
           af_survey_has_repeats(survey);
}

annfeed_status af_survey_check_names(af_gene_survey *survey, const char *label,
                                     const af_values *names, annfeed_error *error)
{
    const af_gene_input *first = af_survey_list(survey, 0);
    if (af_survey_has_repeats(survey)) {
        af_values repeating = AF_STRINGS;
        annfeed_status status = af_gene_list_read(first->list, &repeating, error);
        if (status == ANNFEED_OK)
            status = check_unique(first->label, &repeating, error);
        af_values_free(&repeating);
        AF_TRY(status);
    }
    return check_unique(label, names, error);
}

static annfeed_status report_disjoint(const af_gene_survey *survey, const char *label,
                                      const annfeed_values *names, af_names *warnings,
                                      annfeed_error *error)
{
    annfeed_values known = af_values_view(&survey->known.keys);
    char *text;
    AF_TRY(AF_KEEP(
        text,
        af_format("%s has no gene in common with %s: one has names like \"%.*s\", the "
                  "other like \"%.*s\"; are symbols and ids being mixed? To name genes by a column "
                  "of var, shuffle with %s",
                  label, survey->is_closed ? "the collection" : af_survey_list(survey, 0)->label,
                  AF_SHOW(af_item(names, 0)), AF_SHOW(af_item(&known, 0)),
                  af_option_name(AF_OPTION_VAR_NAMES)),
        error));
    annfeed_status status = ANNFEED_ERROR_MISMATCH;
    if (survey->is_closed && !survey->adds_genes)
        af_error_set(error, status, "%s", text);
    else
        status = af_names_add(warnings, text, error);
    free(text);
    return status;
}

static bool admits(const af_gene_survey *survey, af_bytes name)
{
    return survey->adds_genes &&
           (survey->admitted.keys.length == 0 || af_dictionary_find(&survey->admitted, name) >= 0);
}

static annfeed_status count_names(af_gene_survey *survey, const char *label, annfeed_values names,
                                  af_names *warnings, annfeed_error *error)
{
    int64_t before = survey->known.keys.length;
    bool is_open = survey->counted_lists < survey->open_lists;
    bool shares_any = false;
    for (int64_t i = 0; i < names.length; i++) {
        int32_t number = af_dictionary_find(&survey->known, af_item(&names, i));
        shares_any |= number >= 0;
        if (number < 0 && (is_open || admits(survey, af_item(&names, i)))) {
            AF_TRY(af_dictionary_add(&survey->known, af_item(&names, i), &number, error));
            AF_TRY(af_buffer_append(&survey->holders, &(int32_t){0}, sizeof(int32_t), error));
        }
        if (number >= 0)
            holders_of(survey)[number]++;
    }
    if (is_open)
        survey->open_length = survey->known.keys.length;
    if (survey->counted_lists++ == 0)
        survey->first_length = survey->known.keys.length;
    return before > 0 && names.length > 0 && !shares_any && !survey->is_of_frames
               ? report_disjoint(survey, label, &names, warnings, error)
               : ANNFEED_OK;
}

annfeed_status af_survey_count(af_gene_survey *survey, af_names *warnings, annfeed_error *error)
{
    af_values names = AF_STRINGS;
    annfeed_status status = ANNFEED_OK;
    survey->known.keys.dtype = ANNFEED_STRING;
    while (survey->counted_lists < af_survey_list_count(survey)) {
        const af_gene_input *input = af_survey_list(survey, survey->counted_lists);
        AF_CHECK(af_gene_list_read(input->list, &names, error));
        if (survey->counted_lists > 0)
            AF_CHECK(af_survey_check_names(survey, input->label, &names, error));
        AF_CHECK(count_names(survey, input->label, af_values_view(&names), warnings, error));
    }
done:
    af_values_free(&names);
    return status;
}

bool af_survey_keeps_first(const af_gene_survey *survey)
{
    return survey->open_lists <= 1 && survey->known.keys.length == survey->open_length &&
           survey->how != ANNFEED_GENES_LISTED &&
           !(survey->how == ANNFEED_GENES_INTERSECTION && survey->is_restricted);
}

annfeed_status af_survey_add(af_gene_survey *survey, af_gene_input input, af_names *warnings,
                             annfeed_error *error)
{
    if (!input.list->named) {
        survey->unnamed = input.label;
        return ANNFEED_OK;
    }
    if (survey->original && survey->is_closed)
        AF_TRY(af_survey_count(survey, warnings, error));
    if (af_survey_is_original(survey, input.list))
        return ANNFEED_OK;
    int32_t number;
    survey->fingerprints.keys.dtype = ANNFEED_STRING;
    AF_TRY(af_dictionary_add(&survey->fingerprints, af_gene_list_key(input.list), &number, error));
    if ((size_t)number < af_survey_list_count(survey))
        return ANNFEED_OK;
    AF_TRY(af_buffer_append(&survey->lists, &input, sizeof input, error));
    survey->open_lists += !survey->is_closed;
    if (number > 0 && survey->how == ANNFEED_GENES_MATCH)
        return fail_differing(af_survey_list(survey, 0), &input, error);
    return number > 0 || survey->how == ANNFEED_GENES_LISTED
               ? af_survey_count(survey, warnings, error)
               : ANNFEED_OK;
}

/* A gene that several columns make has the rank of the first that has one. */
static annfeed_status rank_genes(const af_gene_list *list, const af_values *column_ranks,
                                 af_values *ranks, annfeed_error *error)
{
    af_buffer genes = {0};
    annfeed_status status;
    AF_CHECK(af_values_resize(ranks, list->length, error));
    if (list->length < list->width)
        AF_CHECK(af_gene_list_read_columns(list, &genes, error));
    int32_t *of_gene = memset(ranks->data.data, -1, ranks->data.size);
    for (int64_t column = 0; column < list->width; column++) {
        int64_t gene = genes.size > 0 ? ((const int32_t *)genes.data)[column] : column;
        if (gene >= 0 && of_gene[gene] < 0)
            of_gene[gene] = ((const int32_t *)column_ranks->data.data)[column];
    }
done:
    af_buffer_free(&genes);
    return status;
}

annfeed_status af_survey_restrict(af_gene_survey *survey, af_gene_input input,
                                  const af_values *ranks, bool is_first, annfeed_error *error)
{
    af_values names = AF_STRINGS;
    af_values gene_ranks = {.dtype = ANNFEED_INT32};
    annfeed_status status;
    AF_CHECK(rank_genes(input.list, ranks, &gene_ranks, error));
    AF_CHECK(af_survey_count(survey, NULL, error)); /* at most the first list is left to count */
    AF_CHECK(af_gene_list_read(input.list, &names, error));
    AF_CHECK(af_survey_check_names(survey, input.label, &names, error));
    annfeed_values own = af_values_view(&names);
    annfeed_values given = af_values_view(&gene_ranks);
    for (int64_t i = 0; i < own.length; i++) {
        int32_t number = af_dictionary_find(&survey->known, af_item(&own, i));
        if (number >= 0 && ((const int32_t *)given.data)[i] < 0)
            holders_of(survey)[number] = NOT_SHARED;
    }
    survey->is_restricted = true;
    survey->first_ranks.dtype = ANNFEED_INT32;
    if (is_first)
        status = af_values_extend(&survey->first_ranks, &given, error);
done:
    af_values_free(&gene_ranks);
    af_values_free(&names);
    return status;
}

static bool is_shared(const af_gene_survey *survey, int64_t number)
{
    return holders_of(survey)[number] == (int64_t)survey->counted_lists;
}

static annfeed_status check_listed(const af_gene_survey *survey, af_names *warnings,
                                   annfeed_error *error)
{
    annfeed_values listed = af_values_view(&survey->listed);
    af_name_examples unknown = {0};
    for (int64_t i = 0; i < listed.length; i++) {
        if (af_dictionary_find(&survey->known, af_item(&listed, i)) < 0)
            af_add_example(&unknown, af_item(&listed, i));
        else if (!warnings)
            return ANNFEED_OK;
    }
    annfeed_values known = af_values_view(&survey->known.keys);
    af_bytes sample = known.length ? af_item(&known, 0) : af_text_bytes("");
    if (unknown.count == listed.length)
        return af_fail(error, ANNFEED_ERROR_MISMATCH,
                       "%s: none of the listed genes (%s) is in its var or any other input's; "
                       "use names like \"%.*s\"",
                       af_survey_list(survey, 0)->label, unknown.text, AF_SHOW(sample));
    if (unknown.count == 0 || survey->keeps_unknown)
        return ANNFEED_OK;
    return af_names_print(warnings, error,
                          "%" PRId64 " of the %" PRId64
                          " listed genes are in no input and are left out: %s",
                          unknown.count, listed.length, unknown.text);
}

annfeed_status af_survey_check(af_gene_survey *survey, af_names *warnings, annfeed_error *error)
{
    if (af_survey_keeps_first(survey))
        return ANNFEED_OK;
    if (survey->unnamed)
        return af_fail(error, ANNFEED_ERROR_MISMATCH,
                       "%s: its columns have no names, so they cannot be chosen or aligned by "
                       "name; give it a var, or leave out %s",
                       survey->unnamed, af_option_name(AF_OPTION_GENES));
    if (survey->how == ANNFEED_GENES_LISTED)
        return check_listed(survey, warnings, error);
    bool leaves_any = survey->how != ANNFEED_GENES_INTERSECTION;
    for (int64_t i = 0; i < survey->first_length && !leaves_any; i++)
        leaves_any = is_shared(survey, i);
    if (leaves_any)
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_MISMATCH,
                   "%s: no gene in its var is in every other input too; name genes the same way "
                   "in all, or take their union",
                   af_survey_list(survey, 0)->label);
}

static int compare_ranks(const void *a, const void *b, void *ranks)
{
    int32_t first = ((const int32_t *)ranks)[*(const int32_t *)a];
    int32_t second = ((const int32_t *)ranks)[*(const int32_t *)b];
    return (first > second) - (first < second);
}

static void sort_numbers(af_buffer *numbers, af_number_order *compare, void *keys)
{
    af_sort_by_keys((int32_t *)numbers->data, numbers->size / sizeof(int32_t), compare, keys);
}

annfeed_status af_survey_shared(const af_gene_survey *survey, af_buffer *numbers,
                                annfeed_error *error)
{
    for (int32_t i = 0; i < survey->first_length; i++) {
        if (is_shared(survey, i))
            AF_TRY(af_buffer_append(numbers, &i, sizeof i, error));
    }
    if (survey->first_ranks.length > 0)
        sort_numbers(numbers, compare_ranks, survey->first_ranks.data.data);
    return ANNFEED_OK;
}

/* In the order of the list, each once. */
static annfeed_status choose_listed(const af_gene_survey *survey, af_buffer *numbers,
                                    annfeed_error *error)
{
    annfeed_values listed = af_values_view(&survey->listed);
    af_dictionary chosen = {.keys.dtype = ANNFEED_INT32};
    annfeed_status status = ANNFEED_OK;
    for (int64_t i = 0; i < listed.length; i++) {
        int32_t number = af_dictionary_find(&survey->known, af_item(&listed, i));
        if (number >= 0)
            AF_CHECK(af_dictionary_add(&chosen, (af_bytes){(const uint8_t *)&number, sizeof number},
                                       NULL, error));
    }
    if (survey->keeps_stored_order)
        AF_CHECK(af_dictionary_sort(&chosen, error));
    status = af_buffer_append(numbers, chosen.keys.data.data, chosen.keys.data.size, error);
done:
    af_dictionary_free(&chosen);
    return status;
}

annfeed_status af_survey_choose(const af_gene_survey *survey, af_buffer *numbers,
                                annfeed_error *error)
{
    bool is_listed = survey->how == ANNFEED_GENES_LISTED;
    if (survey->how == ANNFEED_GENES_INTERSECTION)
        return af_survey_shared(survey, numbers, error);
    if (is_listed)
        AF_TRY(choose_listed(survey, numbers, error));
    for (int32_t i = 0; !is_listed && i < survey->known.keys.length; i++)
        AF_TRY(af_buffer_append(numbers, &i, sizeof i, error));
    annfeed_values known = af_values_view(&survey->known.keys);
    af_buffer sorted = *numbers; /* genes that were added stay at the end */
    sorted.size -= (size_t)(known.length - survey->open_length) * sizeof(int32_t);
    if (survey->open_lists > 1 && !survey->is_of_frames &&
        (!is_listed || survey->keeps_stored_order))
        sort_numbers(&sorted, af_compare_items, &known);
    return ANNFEED_OK;
}

void af_survey_free(af_gene_survey *survey)
{
    af_values_free(&survey->listed);
    af_dictionary_free(&survey->fingerprints);
    af_buffer_free(&survey->lists);
    af_dictionary_free(&survey->admitted);
    af_dictionary_free(&survey->known);
    af_buffer_free(&survey->holders);
    af_values_free(&survey->first_ranks);
    *survey = (af_gene_survey){0};
}
