#include "shuffle/stream/stream_genes.h"

#include "array/gather.h"
#include "base/random.h"

static annfeed_status find_span(af_stream_genes *genes, annfeed_error *error)
{
    const int64_t *tokens = genes->given->tokens;
    int64_t last = genes->first_token = tokens[0];
    for (int64_t i = 1; i < genes->count; i++) {
        genes->first_token = af_min(genes->first_token, tokens[i]);
        last = af_max(last, tokens[i]);
    }
    uint64_t distance = (uint64_t)last - (uint64_t)genes->first_token;
    if (distance >= AF_MAX_LIST_ITEMS)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "the genes' tokens run from %" PRId64 " to %" PRId64
                       ", and may differ by less than %d; number them more closely",
                       genes->first_token, last, AF_MAX_LIST_ITEMS);
    genes->span = distance + 1;
    return ANNFEED_OK;
}

annfeed_status af_stream_genes_index(af_stream_genes *genes, annfeed_error *error)
{
    const int64_t *tokens = genes->given->tokens;
    genes->count = genes->given->values[0].length;
    if (genes->count < 1 || !tokens)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "no token has a name; give at least one");
    AF_TRY(find_span(genes, error));
    AF_TRY(AF_NEW(genes->numbers, genes->span, error));
    genes->are_consecutive = true;
    for (int64_t i = 0; i < genes->count; i++) {
        genes->are_consecutive &= tokens[i] - genes->first_token == i;
        int32_t *number = &genes->numbers[tokens[i] - genes->first_token];
        if (*number)
            return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                           "the token %" PRId64 " is named twice; give each token one name",
                           tokens[i]);
        *number = (int32_t)i + 1;
    }
    af_bytes bytes = {(const uint8_t *)tokens, (size_t)genes->count * sizeof *tokens};
    genes->hash = af_hash(af_stream_tree_hash(genes->var), bytes);
    return ANNFEED_OK;
}

void af_stream_genes_free(af_stream_genes *genes)
{
    af_tree_release(genes->var ? &genes->var->tree : NULL);
    free(genes->numbers);
}
