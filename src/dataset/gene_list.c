#include "dataset/gene_list.h"

#include <inttypes.h>

#include "array/gather.h"
#include "base/random.h"

static void take_fingerprint(af_gene_list *list, const af_values *names)
{
    annfeed_values view = af_values_view(names);
    af_bytes offsets = {(const uint8_t *)view.offsets, (size_t)(view.length + 1) * sizeof(int64_t)};
    for (uint64_t i = 0; i < AF_COUNT(list->fingerprint); i++)
        list->fingerprint[i] = af_hash(af_hash(i, offsets), af_all_bytes(&view));
    list->length = view.length;
    list->named = true;
}

annfeed_status af_gene_list_open(af_tree *tree, const char *parent, const char *var, int64_t width,
                                 af_gene_list *list, annfeed_error *error)
{
    *list = (af_gene_list){0};
    AF_TRY(af_dataframe_open(tree, parent, var, AF_NO_COLUMNS, &list->var, error));
    if (width >= 0 && list->var->row_count != width)
        return af_fail(error, ANNFEED_ERROR_CORRUPT,
                       "%s: it has %" PRId64 " rows but the matrix has %" PRId64 " columns",
                       list->var->label, list->var->row_count, width);
    af_reader reader = {0};
    annfeed_status status = af_check_list(&reader, list->var->index.values, error);
    af_reader_free(&reader);
    AF_TRY(status);
    af_values names = AF_STRINGS;
    status = af_gene_list_read(list, &names, error);
    if (status == ANNFEED_OK)
        take_fingerprint(list, &names);
    af_values_free(&names);
    return status;
}

annfeed_status af_gene_list_copy(const annfeed_values *names, int64_t width, af_gene_list *list,
                                 annfeed_error *error)
{
    *list = (af_gene_list){.given = AF_STRINGS};
    if (names->dtype != ANNFEED_STRING || names->length != width)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "there are %" PRId64 " gene names for %" PRId64
                       " columns; give one string for each",
                       names->length, width);
    AF_TRY(af_values_extend(&list->given, names, error));
    take_fingerprint(list, &list->given);
    return ANNFEED_OK;
}

annfeed_status af_gene_list_read(const af_gene_list *list, af_values *names, annfeed_error *error)
{
    af_values_reset(names, ANNFEED_STRING);
    if (!list->var) {
        annfeed_values given = af_values_view(&list->given);
        return af_values_extend(names, &given, error);
    }
    af_reader reader = {0};
    af_nullable_values entries = {.values = *names};
    annfeed_status status =
        af_column_read_as(&reader, &list->var->index, NULL, 0, ANNFEED_STRING, &entries, error);
    *names = entries.values;
    af_buffer_free(&entries.missing);
    af_reader_free(&reader);
    return status;
}

bool af_gene_lists_equal(const af_gene_list *a, const af_gene_list *b)
{
    return a->named == b->named && a->fingerprint[0] == b->fingerprint[0] &&
           a->fingerprint[1] == b->fingerprint[1];
}

void af_gene_list_free(af_gene_list *list)
{
    af_dataframe_release(list->var);
    af_values_free(&list->given);
    *list = (af_gene_list){0};
}
