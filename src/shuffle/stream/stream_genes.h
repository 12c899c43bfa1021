/* The var that several streams share, held once, and the column of each of its tokens. */
#ifndef AF_SHUFFLE_STREAM_STREAM_GENES_H
#define AF_SHUFFLE_STREAM_STREAM_GENES_H

#include "annfeed/row_stream.h"
#include "shuffle/stream/stream_tree.h"

/* The zero value can be freed, as can what a failed call leaves. */
typedef struct {
    const annfeed_stream_genes *given; /* borrowed */
    af_stream_tree *var;               /* holds nothing else */
    int64_t count;
    int64_t first_token;  /* the smallest */
    uint64_t span;        /* of the tokens from there on */
    int32_t *numbers;     /* for each of those its column + 1, or 0 */
    bool are_consecutive; /* each token is the first plus its column */
    uint64_t hash;
} af_stream_genes;

/* Fills in all but `var`, which must be there. */
AF_MUST_USE annfeed_status af_stream_genes_index(af_stream_genes *genes, annfeed_error *error);
void af_stream_genes_free(af_stream_genes *genes);

/* Negative if the token names no gene. */
static inline int32_t af_token_column(const af_stream_genes *genes, int64_t token)
{
    uint64_t place = (uint64_t)token - (uint64_t)genes->first_token;
    return place < genes->span ? genes->numbers[place] - 1 : -1;
}

#endif
