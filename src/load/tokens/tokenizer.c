/* Checks the options for tokens, and makes the tables that rows are looked up in. */
#include "load/tokens/tokenizer.h"

#include <inttypes.h>
#include <math.h>

#include "base/sort.h"

enum {
    MAX_BINS = 1 << 16
};

#define refuse(error, ...) af_fail((error), ANNFEED_ERROR_ARGUMENT, "tokens: " __VA_ARGS__)

static annfeed_status check_options(const annfeed_tokens *options, annfeed_error *error)
{
    size_t specials = options->first_count + options->last_count;
    if ((unsigned)options->choice > ANNFEED_TOKENS_SAMPLED)
        return refuse(error, "the choice of genes is unknown");
    if (options->length <= (int64_t)specials)
        return refuse(error,
                      "a length of %" PRId64 " leaves no room for a gene beside the %zu special "
                      "tokens in first and last; give at least %zu",
                      options->length, specials, specials + 1);
    if (options->length > AF_MAX_SORTED)
        return refuse(error, "length must be at most %d", AF_MAX_SORTED);
    if (options->bins && (options->bins < 2 || options->bins > MAX_BINS))
        return refuse(error, "bins must be between 2 and %d, not %d", MAX_BINS, options->bins);
    if (options->divisors && options->choice != ANNFEED_TOKENS_RANKED)
        return refuse(error, "only ranked genes can have divisors");
    if (options->fill && options->choice == ANNFEED_TOKENS_SAMPLED)
        return refuse(error, "genes that are drawn with replacement leave no room to fill");
    return ANNFEED_OK;
}

static annfeed_status check_matrix(const annfeed_tokens *options, const af_stack *x,
                                   annfeed_error *error)
{
    int64_t width = x->about.shape[1];
    if (x->about.ndim != 2 || width > INT32_MAX || af_dtype_kind(x->about.dtype) == 'c')
        return refuse(error, "%s is not a matrix of real numbers with a column for each gene",
                      x->parts[0].matrix->label);
    bool ids_fit = (int64_t)options->id_count == width;
    if (!ids_fit || (options->divisors && (int64_t)options->divisor_count != width))
        return refuse(error,
                      "%s has %zu numbers, but the data has %" PRId64 " genes; give one for each",
                      ids_fit ? "divide_by" : "the vocabulary",
                      ids_fit ? options->divisor_count : options->id_count, width);
    return ANNFEED_OK;
}

/* Lists the columns that have an id, and those ids. */
static annfeed_status map_columns(af_tokenizer *self, const annfeed_tokens *options, int64_t *ids,
                                  int64_t *columns, int64_t *count, annfeed_error *error)
{
    for (size_t column = 0; column < options->id_count; column++) {
        int64_t id = options->ids[column];
        double divisor = options->divisors ? options->divisors[column] : 1;
        if (id < -1 || id > INT32_MAX)
            return refuse(error, "the vocabulary has the id %" PRId64 "; ids go from 0 to %d", id,
                          INT32_MAX);
        if (id >= 0 && (divisor <= 0 || isinf(divisor)))
            return refuse(error,
                          "divide_by has %g for the id %" PRId64 "; give a finite number above 0, "
                          "or NaN to leave the gene out",
                          divisor, id);
        self->id_of[column] = isnan(divisor) ? -1 : (int32_t)id;
        self->shared_of[column] = -1;
        if (self->id_of[column] >= 0) {
            ids[*count] = id;
            columns[(*count)++] = (int64_t)column;
        }
    }
    if (*count == 0)
        return refuse(error, "no gene of the data has an id in the vocabulary%s",
                      options->divisors ? " and a number in divide_by" : "");
    if (*count >= AF_MAX_SORTED)
        return refuse(error, "fewer than %d genes may have an id", AF_MAX_SORTED);
    return ANNFEED_OK;
}

/* Takes those lists, sorted by id. */
static annfeed_status number_ids(af_tokenizer *self, const int64_t *ids, const int64_t *columns,
                                 int64_t count, annfeed_error *error)
{
    for (int64_t i = 0; i < count; i++) {
        if (i == 0 || ids[i] != ids[i - 1]) {
            self->ids[self->id_count++] = (uint32_t)ids[i];
        } else {
            int64_t before = columns[i - 1];
            if (self->divisors && self->divisors[before] != self->divisors[columns[i]])
                return refuse(error,
                              "the genes with the id %" PRId64 " are summed, but divide_by has "
                              "both %g and %g for them; give one number for that id",
                              ids[i], self->divisors[before], self->divisors[columns[i]]);
            if (self->shared_of[before] < 0)
                self->shared_of[before] = (int32_t)self->shared_count++;
            self->shared_of[columns[i]] = self->shared_of[before];
        }
        self->place_of[columns[i]] = (uint32_t)self->id_count - 1;
    }
    return ANNFEED_OK;
}

static annfeed_status make_tables(af_tokenizer *self, const annfeed_tokens *options,
                                  annfeed_error *error)
{
    size_t width = self->width = options->id_count;
    AF_TRY(AF_NEW(self->id_of, width, error));
    AF_TRY(AF_NEW(self->ids, width, error));
    AF_TRY(AF_NEW(self->place_of, width, error));
    AF_TRY(AF_NEW(self->shared_of, width, error));
    if (options->divisors) {
        AF_TRY(AF_NEW(self->divisors, width, error));
        memcpy(self->divisors, options->divisors, width * sizeof *self->divisors);
    }
    int64_t *ids, count = 0;
    AF_TRY(AF_NEW(ids, 4 * width, error));
    int64_t *columns = ids + width;
    annfeed_status status;
    AF_CHECK(map_columns(self, options, ids, columns, &count, error));
    af_sort_pairs(ids, columns, count, columns + width);
    AF_CHECK(number_ids(self, ids, columns, count, error));
    if (options->choice == ANNFEED_TOKENS_RANKED && !options->random_ties && !options->bins)
        AF_CHECK(af_make_rank_table(self, columns, count, error));
done:
    free(ids);
    return status;
}

annfeed_status af_tokenizer_create(const annfeed_tokens *options, const annfeed_source *source,
                                   af_tokenizer **result, annfeed_error *error)
{
    AF_TRY(check_options(options, error));
    AF_TRY(check_matrix(options, &source->x, error));
    AF_TRY(AF_NEW(*result, 1, error));
    af_tokenizer *self = *result;
    self->options = *options;
    self->options.ids = self->options.first = self->options.last = NULL;
    self->options.divisors = NULL;
    size_t first = options->first_count, specials = first + options->last_count;
    self->room = (size_t)options->length - specials;
    AF_TRY(AF_NEW(self->specials, specials, error));
    for (size_t i = 0; i < specials; i++)
        self->specials[i] = i < first ? options->first[i] : options->last[i - first];
    return make_tables(self, options, error);
}

void af_tokenizer_free(void *tokenizer)
{
    af_tokenizer *self = tokenizer;
    if (!self)
        return;
    free(self->specials);
    free(self->id_of);
    free(self->divisors);
    free(self->ids);
    free(self->place_of);
    free(self->shared_of);
    free(self->ranks.starts);
    free(self->ranks.places);
    free(self->ranks.tokens);
    free(self);
}
