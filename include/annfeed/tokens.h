/* Tokens: a loader can hand out each row of X as a sequence of gene ids, for a transformer. */
#ifndef ANNFEED_TOKENS_H
#define ANNFEED_TOKENS_H

#include "annfeed/common.h"

/* Which of a row's expressed genes become tokens, and in what order. */
typedef enum {
    ANNFEED_TOKENS_FIRST,   /* in the order of the columns, as many as fit */
    ANNFEED_TOKENS_SUBSET,  /* likewise; but if not all fit, a uniform sample in random order */
    ANNFEED_TOKENS_RANKED,  /* the highest first */
    ANNFEED_TOKENS_SAMPLED, /* drawn with replacement, in proportion to log1p of the value */
} annfeed_token_choice;

/* A sequence is `first`, the genes, `last` and then padding. Its outputs "tokens/ids" (int64),
 * "tokens/mask" (bool, false for padding) and "tokens/values" (float32) have `length` columns. A
 * gene's value is the row's after the transforms of X. One that is negative or not finite is
 * an error. The arrays are copied. */
typedef struct {
    annfeed_token_choice choice;
    int64_t length;

    /* For each column its id, or -1 to leave it out. Columns with one id are summed. */
    const int64_t *ids;
    size_t id_count;
    /* Or NULL. For each column, what its value is divided by for ranking; NaN leaves it out. */
    const double *divisors;
    size_t divisor_count;

    const int64_t *first;
    size_t first_count;
    const int64_t *last;
    size_t last_count;
    int64_t pad;
    float pad_value; /* also that of `first` and `last` */

    /* Replaces each value by its bin, from 1 to bins - 1, among the quantiles of its row. */
    int bins;
    /* Equal ranks come in random order, not by id. A value that equals several edges gets any of
     * their bins, not the lowest. */
    bool random_ties;
    /* Goes on with the unexpressed genes that the row's input measured, whose value is 0: in
     * random order, unless ties of ranks go by id. */
    bool fill;
} annfeed_tokens;

#endif
